//! The PMU counters of kernels, and the metric columns that are derived from them.

use std::path::Path;

use ascprof_core::pmu::{
    Core, Metric, MetricFormula, MetricPlan, MetricTerm, PmuCounters, PmuReading, PmuRecord,
};
use ascprof_core::task::IdPacking;

use super::{DeviceModel, DeviceTask, Operator};
use crate::base::id::Id;
use crate::base::{StringId, Strings};
use crate::dump::{ResultDirectory, SourceRecords};
use crate::source::device::VECTOR_COUNTERS;

/// The PMU counters of one device. They remain in the mapped records, except for sums over blocks.
pub(crate) struct DevicePmu {
    pub records: Box<dyn PmuRecords>,
    pub id_packing: IdPacking,
    /// Indexed by device task.
    pub task_counters: Vec<Option<KernelCounters>>,
    /// The counters of the secondary core type of mix kernels.
    pub secondary_counters: Vec<SecondaryCoreCounters>,
    pub layout: PmuLayout,
}

/// PMU records of any layout.
pub(crate) trait PmuRecords: Send + Sync {
    fn decode_reading(&self, index: usize, packing: IdPacking) -> Option<PmuReading>;

    /// The file and offset of a record, if they are still known.
    fn locate_record(&self, _index: usize) -> Option<(&Path, u64)> {
        None
    }
}

impl<R: PmuRecord> PmuRecords for SourceRecords<R> {
    fn decode_reading(&self, index: usize, packing: IdPacking) -> Option<PmuReading> {
        self[index].decode_reading(packing)
    }

    fn locate_record(&self, index: usize) -> Option<(&Path, u64)> {
        Some(SourceRecords::get_location(self, index))
    }
}

impl<R: PmuRecord> PmuRecords for Vec<R> {
    fn decode_reading(&self, index: usize, packing: IdPacking) -> Option<PmuReading> {
        self[index].decode_reading(packing)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct KernelCounters {
    /// The record for the main kind of core.
    pub record: Id<PmuReading>,
    pub secondary: Option<Id<SecondaryCoreCounters>>,
    /// False if either kind of core has the overflow flag or an impossible cycle count.
    pub is_valid: bool,
}

impl KernelCounters {
    #[inline]
    pub fn new(record: usize) -> Self {
        Self { record: Id::new(record), secondary: None, is_valid: true }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SecondaryCoreCounters {
    pub counters: PmuCounters,
    /// The duration that the cores measured, on chips that report sums.
    pub duration_ticks: Option<u64>,
    /// The number of records in the sum. Without `ticks`, each record is one block.
    pub record_count: u32,
    /// Whether any of those records has the overflow flag.
    pub has_overflowed: bool,
}

impl SecondaryCoreCounters {
    #[inline]
    pub fn accumulate(&mut self, other: &Self) {
        self.counters.accumulate(&other.counters);
        self.record_count += other.record_count;
        self.has_overflowed |= other.has_overflowed;
    }
}

/// The counters of one core type during a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CoreCounters {
    /// The raw cycles and event counts.
    pub counters: PmuCounters,
    /// The busy time of the cores in nanoseconds; 0 if the block count is unknown.
    pub nanos: f64,
}

impl CoreCounters {
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        let PmuCounters { cycles, counts } = &self.counters;
        *cycles == 0 && self.nanos == 0.0 && counts.iter().fold(0, |bits, count| bits | count) == 0
    }
}

/// The metric columns of a device, and the parameters for computing them.
#[derive(Debug)]
pub(crate) struct PmuLayout {
    pub columns: Vec<PmuColumn>,
    /// The named metrics that are derived from a custom event list. Only `op_summary` has them.
    pub derived_columns: Vec<PmuColumn>,
    pub core_counts: [u32; 2],
    pub has_split_cores: bool,
    /// Whether records contain the core time, so that it is not computed from cycles.
    pub has_core_times: bool,
}

/// One value that is reported for each kernel.
#[derive(Debug)]
pub struct PmuColumn {
    /// Its heading in `op_summary`; `None` if its core type lacks the unit.
    pub heading: Option<String>,
    /// Its name in the database.
    pub name: StringId,
    /// The core type that it describes.
    pub core: Core,
    /// Whether the vendor declares the metric invalid on this chip. It is then `N/A` in `op_summary`.
    pub is_meaningless: bool,
    value: PmuExpression,
}

/// The unit of a [`PmuColumn`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PmuUnit {
    /// Nanoseconds.
    Time,
    /// An integer.
    Count,
    /// A ratio, GB/s or KB.
    Real,
}

#[derive(Debug)]
enum PmuExpression {
    Time,
    Cycles,
    Metric(MetricTerm),
    PipeTime(MetricTerm),
    Raw(usize),
}

impl PmuColumn {
    /// The metric, if the column is one.
    pub fn metric(&self) -> Option<Metric> {
        match &self.value {
            PmuExpression::Metric(term) => Some(term.metric()),
            _ => None,
        }
    }

    /// Whether it is the core's time multiplied by the next column, which is a pipe's ratio.
    pub(crate) fn is_pipe_time(&self) -> bool {
        matches!(self.value, PmuExpression::PipeTime(_))
    }

    /// Its unit.
    pub fn unit(&self) -> PmuUnit {
        match &self.value {
            PmuExpression::Time | PmuExpression::PipeTime(_) => PmuUnit::Time,
            PmuExpression::Cycles | PmuExpression::Raw(_) => PmuUnit::Count,
            PmuExpression::Metric(term) if term.metric().formula() == MetricFormula::Count => {
                PmuUnit::Count
            }
            PmuExpression::Metric(_) => PmuUnit::Real,
        }
    }

    /// Computes the value from the counters of `cores`: cube, then vector.
    #[inline(always)]
    pub fn evaluate(&self, cores: &[CoreCounters; 2]) -> f64 {
        let CoreCounters { counters, nanos } = &cores[self.core as usize];
        match &self.value {
            PmuExpression::Time => *nanos,
            PmuExpression::Cycles => counters.cycles as f64,
            PmuExpression::Metric(term) => term.evaluate(counters),
            PmuExpression::PipeTime(term) => term.evaluate(counters) * nanos,
            PmuExpression::Raw(slot) => {
                counters.counts.get(*slot).map_or(0.0, |&count| count as f64)
            }
        }
    }
}

/// Builds the metric columns of one core type.
struct PmuColumnBuilder<'a> {
    directory: &'a ResultDirectory,
    strings: &'a mut Strings,
    core: Core,
    prefix: &'static str,
}

impl PmuColumnBuilder<'_> {
    /// Creates a column whose heading is its prefixed `name` followed by `unit`.
    fn create_column(&mut self, name: &str, unit: &str, value: PmuExpression) -> PmuColumn {
        let name = format!("{}{name}", self.prefix);
        PmuColumn {
            heading: Some(format!("{name}{unit}")),
            name: self.strings.intern(&name),
            core: self.core,
            is_meaningless: false,
            value,
        }
    }

    /// Appends the columns for the settings whose keys start with `setting_prefix`.
    fn append_columns(&mut self, setting_prefix: &str, layout: &mut PmuLayout) {
        let time_heading = if self.core == Core::Cube { "aicore_time(us)" } else { "aiv_time(us)" };
        let time_column = self.create_column("total_time", "", PmuExpression::Time);
        layout.columns.push(PmuColumn { heading: Some(time_heading.into()), ..time_column });
        layout.columns.push(self.create_column("total_cycles", "", PmuExpression::Cycles));

        let directory = self.directory;
        let pmu_spec = directory.chip.pmu;
        let group =
            directory.settings.get_text(&format!("{setting_prefix}_metrics")).unwrap_or_default();
        let events =
            directory.settings.get_event_codes(&format!("{setting_prefix}_profiling_events"));
        let hertz = directory.core_hertz();
        let terms = MetricPlan::new(pmu_spec, &group, &events, hertz).terms().to_vec();
        for term in &terms {
            let name = term.metric().short_name();
            self.append_metric(name, term, layout.has_split_cores, &mut layout.columns);
        }
        if !terms.is_empty() {
            return;
        }

        // Custom events and the events of unknown groups are reported as raw counts.
        for (slot, code) in events.iter().enumerate() {
            layout.columns.push(self.create_column(
                &format!("r{code:x}"),
                "",
                PmuExpression::Raw(slot),
            ));
        }
        for &metric in Metric::ALL.iter() {
            if let Some(term) = MetricTerm::new(pmu_spec, metric, &events, hertz) {
                // Unlike a group, a custom list can have both a metric and its `_extra` variant.
                self.append_metric(
                    metric.name(),
                    &term,
                    layout.has_split_cores,
                    &mut layout.derived_columns,
                );
            }
        }
    }

    /// Appends the column of `term`, preceded by a time column if it is the ratio of a pipe.
    fn append_metric(
        &mut self,
        name: &str,
        term: &MetricTerm,
        has_split_cores: bool,
        columns: &mut Vec<PmuColumn>,
    ) {
        let metric = term.metric();
        let start_index = columns.len();
        if metric.formula() == MetricFormula::Pipe {
            let time_name = name.replace("_ratio", "_time");
            columns.push(self.create_column(
                &time_name,
                "(us)",
                PmuExpression::PipeTime(term.clone()),
            ));
        }
        columns.push(self.create_column(
            name,
            metric.formula().unit_suffix(),
            PmuExpression::Metric(term.clone()),
        ));
        for column in &mut columns[start_index..] {
            column.is_meaningless = !self.directory.chip.pmu.is_meaningful(metric);
            if !metric.is_measured_on(self.core, has_split_cores) {
                column.heading = None;
            }
        }
    }
}

impl PmuLayout {
    pub fn new(directory: &ResultDirectory, strings: &mut Strings) -> Self {
        let settings = &directory.settings;
        // On older chips, both core types share the columns unless they count different events.
        let split_cores = directory.chip.has_split_cores
            || directory.has_source(&VECTOR_COUNTERS)
                && settings.get_event_codes("aiv_profiling_events")
                    != settings.get_event_codes("ai_core_profiling_events");
        let core_types: &[_] = if split_cores {
            &[(Core::Cube, "aic_", "ai_core"), (Core::Vector, "aiv_", "aiv")]
        } else {
            &[(Core::Cube, "", "ai_core")]
        };
        let mut layout = Self {
            columns: Vec::new(),
            derived_columns: Vec::new(),
            core_counts: directory.get_core_counts(),
            has_split_cores: split_cores,
            has_core_times: directory.chip.has_wide_ids(),
        };
        for &(core, prefix, setting_prefix) in core_types {
            let mut builder = PmuColumnBuilder { directory, strings, core, prefix };
            builder.append_columns(setting_prefix, &mut layout);
        }
        layout
    }

    /// Returns the first cube core column that contains one of `metrics`.
    pub fn find_column(&self, metrics: &[Metric]) -> Option<&PmuColumn> {
        let mut cube_columns = self.columns.iter().filter(|column| column.core == Core::Cube);
        cube_columns.find(|column| column.metric().is_some_and(|metric| metrics.contains(&metric)))
    }
}

impl DeviceModel {
    #[inline]
    fn find_task_counters(&self, task: Id<DeviceTask>) -> Option<(&DevicePmu, KernelCounters)> {
        let pmu = self.pmu.as_ref()?;
        Some((pmu, pmu.task_counters[task.index()]?))
    }

    #[inline]
    pub fn has_counters(&self, task: Id<DeviceTask>) -> bool {
        self.find_task_counters(task).is_some()
    }

    /// Returns the cube and vector core counters of `task`, or `None` if they are absent or invalid.
    #[inline(always)]
    pub fn read_counters(
        &self,
        task: Id<DeviceTask>,
        operator: Option<&Operator>,
    ) -> Option<[CoreCounters; 2]> {
        let (pmu, kernel) = self.find_task_counters(task).filter(|(_, kernel)| kernel.is_valid)?;
        let primary = pmu.records.decode_reading(kernel.record.index(), pmu.id_packing)?;
        let primary_index = if pmu.layout.has_split_cores { primary.core as usize } else { 0 };
        let hertz = self.frequency.get_hertz(primary.end);
        let mut cores = [CoreCounters::default(); 2];
        cores[primary_index].nanos = if pmu.layout.has_core_times {
            self.clock.convert_duration_f64(primary.end.duration_since(primary.start))
        } else {
            let block_count = operator.map_or(0, |operator| operator.blocks);
            primary.counters.compute_core_time(
                block_count,
                pmu.layout.core_counts[primary.core as usize],
                hertz,
            )
        };
        cores[primary_index].counters = primary.counters;
        if let Some(secondary) = kernel.secondary.map(|id| &pmu.secondary_counters[id]) {
            let secondary_index = 1 - primary_index;
            // The host reports no block count at level 0 or for a directly launched kernel.
            let block_count = match operator.map_or(0, |operator| operator.mix_blocks) {
                0 => secondary.record_count,
                block_count => block_count,
            };
            cores[secondary_index].nanos = match secondary.duration_ticks {
                Some(ticks) => self.clock.convert_duration_f64(ticks),
                None => secondary.counters.compute_core_time(
                    block_count,
                    pmu.layout.core_counts[secondary_index],
                    hertz,
                ),
            };
            cores[secondary_index].counters = secondary.counters;
        }
        Some(cores)
    }
}

impl std::fmt::Debug for DevicePmu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pmu").field("layout", &self.layout).finish_non_exhaustive()
    }
}
