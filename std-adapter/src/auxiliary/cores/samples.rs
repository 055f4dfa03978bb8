//! Sample-based collection: the utilization of each core over time, and its aggregate metrics.

use std::array;
use std::sync::{Arc, LazyLock};

use ascprof_core::pmu::{Core, Metric, MetricFormula, MetricPlan, MetricTerm, PmuCounters};
use ascprof_core::record::sample::{self, PmuSampleV6, SampleRecord};
use ascprof_core::time::Nanos;

use crate::auxiliary::arithmetic::{divide_or_zero, round_to_6_decimals};
use crate::auxiliary::sampler::{Sample, Sampler, SamplerReading, emit_counter, sample_table};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Result, StringId, Strings};
use crate::dump::{SourceRecords, get_sample_time, get_setting_prefix, is_sampled};
use crate::schema::{OutputProvider, compute_memory_bound};
use crate::select::LinkedView;
use crate::table::{Cell, Column, ColumnKind, Table, round_to_thousandths, table};
use crate::timeline::Track;

/// The collector's default sampling interval.
const DEFAULT_INTERVAL_MILLIS: u32 = 10;
const SORT_INDEX: u32 = 35;

/// The `Core ID` of each core.
static CORE_LABELS: LazyLock<[String; 256]> =
    LazyLock::new(|| array::from_fn(|core_id| format!("Core{core_id}")));

/// A value that is exported for each core.
struct CoreMetric {
    column_name: String,
    name: StringId,
    expression: MetricExpression,
}

enum MetricExpression {
    Term(MetricTerm),
    /// The raw count of a custom event.
    Counter {
        index: usize,
    },
}

impl CoreMetric {
    fn evaluate(&self, counters: &PmuCounters) -> f64 {
        match self.expression {
            MetricExpression::Term(ref term) => term.evaluate(counters),
            MetricExpression::Counter { index } => {
                counters.counts.get(index).map_or(0.0, |&count| count as f64)
            }
        }
    }

    fn metric(&self) -> Option<Metric> {
        match &self.expression {
            MetricExpression::Term(term) => Some(term.metric()),
            MetricExpression::Counter { .. } => None,
        }
    }

    /// Returns the factor that converts to the database's unit, where bandwidths are in bytes/s.
    fn get_database_scale(&self) -> f64 {
        match self.metric().map(|metric| metric.formula()) {
            Some(MetricFormula::Bandwidth { .. }) => f64::from(1 << 30),
            _ => 1.0,
        }
    }
}

/// Returns the metrics of `plan`, or the raw counts of `events` if it has none.
fn list_metrics(plan: &MetricPlan, events: &[u16], strings: &mut Strings) -> Vec<CoreMetric> {
    let mut metrics = Vec::new();
    for term in plan.terms() {
        let name = term.metric().short_name();
        metrics.push(CoreMetric {
            column_name: format!("{name}{}", term.metric().formula().unit_suffix()),
            name: strings.intern(name),
            expression: MetricExpression::Term(term.clone()),
        });
    }
    if metrics.is_empty() {
        for (index, event) in events.iter().enumerate() {
            let column_name = format!("r{event:x}");
            let name = strings.intern(&column_name);
            let expression = MetricExpression::Counter { index };
            metrics.push(CoreMetric { column_name, name, expression });
        }
    }
    metrics
}

/// The samples of all cores of one type.
struct CoreSamples {
    core_type: Core,
    core_type_label: StringId,
    total_time_label: StringId,
    hertz: u64,
    metrics: Vec<CoreMetric>,
    /// The length of the interval that precedes a core's first sample.
    interval_nanos: i64,
    /// A unit is a core.
    sampler: Sampler<PmuCounters>,
}

pub(crate) fn read_cube(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    read_samples(context, Core::Cube, |_| Core::Cube)
}

pub(crate) fn read_vector(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    read_samples(context, Core::Vector, |_| Core::Vector)
}

pub(crate) fn read_cube_and_vector(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let last_cube_core = context.directory.chip.last_cube_core_id;
    read_samples(context, Core::Cube, move |core_id| {
        if core_id > last_cube_core { Core::Vector } else { Core::Cube }
    })
}

/// Reads the source if the profiling mode of `mode_core_type` is sample-based.
fn read_samples(
    context: &mut ReaderContext<'_>,
    mode_core_type: Core,
    get_core_type: impl Fn(u8) -> Core + Copy + Send + Sync + 'static,
) -> Result<BoxedProvider> {
    let core_samples = if !is_sampled(context.directory, mode_core_type) {
        Vec::new()
    } else if context.directory.chip.has_wide_ids() {
        read_layout::<PmuSampleV6>(context, get_core_type)?
    } else {
        read_layout::<sample::PmuSample>(context, get_core_type)?
    };
    Ok(Box::new(core_samples))
}

fn read_layout<R: SampleRecord + Send + Sync + 'static>(
    context: &mut ReaderContext<'_>,
    get_core_type: impl Fn(u8) -> Core + Copy + Send + Sync + 'static,
) -> Result<Vec<CoreSamples>> {
    let records: Arc<SourceRecords<R>> = context.read_records()?.into();
    let mut core_samples = Vec::new();
    for core_type in [Core::Cube, Core::Vector] {
        let directory = context.directory.clone();
        let sampler = Sampler::from_records(context, records.clone(), move |record: &R| {
            let sample =
                record.decode_sample().filter(|sample| get_core_type(sample.core) == core_type)?;
            Some(SamplerReading::new(
                sample.core,
                get_sample_time(&directory, &sample),
                sample.counters,
            ))
        });
        if !sampler.is_empty() {
            core_samples.push(CoreSamples::new(
                context,
                core_type,
                sampler.include_early_samples(),
            ));
        }
    }
    Ok(core_samples)
}

impl CoreSamples {
    fn new(
        context: &mut ReaderContext<'_>,
        core_type: Core,
        sampler: Sampler<PmuCounters>,
    ) -> Self {
        let directory = context.directory;
        let settings = &directory.settings;
        let strings = &mut context.linked.strings;
        let (type_name, frequency_key, interval_key) = match core_type {
            Core::Cube => ("AIC", "aic_frequency", "aicore_sampling_interval"),
            Core::Vector => ("AIV", "aiv_frequency", "aiv_sampling_interval"),
        };
        let device_info = directory.info.get_first_element("DeviceInfo");
        let hertz = device_info.get_hertz(frequency_key).map_or(directory.core_hertz(), u64::from);
        let interval_millis = settings.get_number(interval_key).unwrap_or(DEFAULT_INTERVAL_MILLIS);
        let prefix = get_setting_prefix(core_type);
        let group = settings.get_text(&format!("{prefix}_metrics")).unwrap_or_default();
        let events = settings.get_event_codes(&format!("{prefix}_profiling_events"));
        let plan = MetricPlan::new(&directory.chip.pmu.to_sample_based(), &group, &events, hertz);
        let metrics = list_metrics(&plan, &events, strings);
        Self {
            core_type,
            core_type_label: strings.intern(type_name),
            total_time_label: strings.intern("total_time"),
            hertz,
            metrics,
            interval_nanos: i64::from(interval_millis) * 1_000_000,
            sampler,
        }
    }

    /// Returns the percentage of the time since the previous sample in which the core was busy.
    fn compute_utilization(&self, sample: &Sample<'_, PmuCounters>) -> f64 {
        let nanos = match sample.previous() {
            Some(previous) => sample.time.duration_since(previous.time),
            None => self.interval_nanos,
        };
        divide_or_zero(100.0 * sample.value.cycles as f64, self.hertz as f64 * nanos as f64 / 1e9)
    }

    /// Returns the id and the summed counters of each core that has selected samples.
    fn sum_counters(&self, view: &LinkedView<'_>) -> Vec<(u8, PmuCounters)> {
        let mut totals = Vec::new();
        for (core_id, range) in &self.sampler.units {
            let mut total = None::<PmuCounters>;
            self.sampler.for_each_sample(view, range.clone(), |sample| {
                total.get_or_insert_default().accumulate(&sample.value)
            });
            if let Some(total) = total {
                totals.push((*core_id as u8, total));
            }
        }
        totals
    }

    /// Returns the indices of the metrics of `memory_bound`, if all of them were collected.
    fn find_memory_bound_inputs(&self) -> Option<[usize; Metric::MEMORY_BOUND_OPERANDS.len()]> {
        let mut indices = [0; Metric::MEMORY_BOUND_OPERANDS.len()];
        for (index, alternatives) in indices.iter_mut().zip(Metric::MEMORY_BOUND_OPERANDS) {
            *index = self.metrics.iter().position(|candidate| {
                candidate.metric().is_some_and(|metric| alternatives.contains(&metric))
            })?;
        }
        Some(indices)
    }

    fn create_summary_table<'a>(&'a self, view: &LinkedView<'_>) -> Table<'a> {
        let mut rows = Vec::<(&str, Vec<f64>)>::new();
        for (core_id, total) in self.sum_counters(view) {
            let values =
                self.metrics.iter().map(|metric| round_to_thousandths(metric.evaluate(&total)));
            rows.push((&CORE_LABELS[usize::from(core_id)], values.collect()));
        }
        if !rows.is_empty() {
            let means = (0..self.metrics.len()).map(|index| {
                rows.iter().map(|(_, values)| values[index]).sum::<f64>() / rows.len() as f64
            });
            rows.push(("Average", means.collect()));
        }

        let mut columns = vec![
            Column::new("Device_id", ColumnKind::Integer),
            Column::new("Core ID", ColumnKind::Text),
        ];
        for metric in &self.metrics {
            columns.push(Column::new(metric.column_name.clone(), ColumnKind::Real));
        }
        let memory_bound_inputs = self.find_memory_bound_inputs();
        if memory_bound_inputs.is_some() {
            columns.push(Column::new("memory_bound", ColumnKind::Real));
        }
        let name = match self.core_type {
            Core::Cube => "ai_core_utilization",
            Core::Vector => "ai_vector_core_utilization",
        };
        Table::new(name, columns, rows.len(), move |row_index, cells| {
            let (label, values) = &rows[row_index];
            cells.extend([self.sampler.device.into(), Cell::Static(label)]);
            cells.extend(values.iter().map(|&value| Cell::Rounded(value)));
            if let Some(indices) = memory_bound_inputs {
                cells.push(compute_memory_bound(indices.map(|index| values[index])));
            }
        })
    }

    fn create_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> [Table<'a>; 2] {
        let start_time = view.linked.dump.primary_directory().start_time;
        let mut summary_rows = Vec::new();
        for (core_id, total) in self.sum_counters(view) {
            summary_rows.push((
                core_id,
                self.total_time_label,
                total.compute_core_time(1, 1, self.hertz),
            ));
            for metric in &self.metrics {
                let value = metric.evaluate(&total) * metric.get_database_scale();
                summary_rows.push((core_id, metric.name, value));
            }
        }
        [
            sample_table!("SAMPLE_PMU_TIMELINE", sample in self.sampler, view, {
                if sample.time < start_time {
                    return;
                }
            }
                "deviceId": Integer = self.sampler.device,
                "timestampNs": Time = sample.time,
                "totalCycle": Integer = sample.value.cycles,
                "usage": Numeric = self.compute_utilization(sample),
                "freq": Numeric = self.hertz as f64 / 1e6,
                "coreId": Integer = sample.unit,
                "coreType": Integer = Cell::from_string_id(self.core_type_label),
            ),
            table!("SAMPLE_PMU_SUMMARY", &(core_id, name, value) in summary_rows, {}
                "deviceId": Integer = self.sampler.device,
                "metric": Integer = Cell::from_string_id(name),
                "value": Numeric = value,
                "coreId": Integer = core_id,
                "coreType": Integer = Cell::from_string_id(self.core_type_label),
            ),
        ]
    }

    /// Returns the mean utilization of all cores for each sample index that all of them have, with
    /// the time of the last core's sample.
    fn compute_mean_utilization(&self, view: &LinkedView<'_>) -> Vec<(Nanos, f64)> {
        let mut points = Vec::<(Nanos, f64)>::new();
        let mut core_count = 0;
        for (_, range) in &self.sampler.units {
            let mut sample_count = 0;
            self.sampler.for_each_sample(view, range.clone(), |sample| {
                if core_count == 0 {
                    points.push((sample.time, self.compute_utilization(sample)));
                } else if let Some((time, sum)) = points.get_mut(sample_count) {
                    *time = sample.time;
                    *sum += self.compute_utilization(sample);
                }
                sample_count += 1;
            });
            if sample_count > 0 {
                points.truncate(sample_count);
                core_count += 1;
            }
        }
        for (_, sum) in &mut points {
            *sum /= f64::from(core_count);
        }
        points
    }

    /// Creates a track with a counter for each core, and a track with their mean.
    fn create_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> [Track<'a>; 2] {
        let name = "AI Core Utilization";
        let core_track = self.sampler.create_track(view, name, SORT_INDEX, move |sample, sink| {
            let percent = round_to_6_decimals(self.compute_utilization(sample));
            emit_counter!(sink, sample.time, ["Core ", sample.unit], "Utilization(%)" => percent);
        });
        let process = core_track.process.clone();
        let means = self.compute_mean_utilization(view);
        let mean_track = Track::new(process, Vec::new(), means, |&(time, mean), sink| {
            emit_counter!(sink, time, ["Average"], "Utilization(%)" => round_to_6_decimals(mean));
        });
        [core_track, mean_track]
    }
}

impl OutputProvider for Vec<CoreSamples> {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        self.iter().map(|samples| samples.create_summary_table(view)).collect()
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        self.iter().flat_map(|samples| samples.create_database_tables(view)).collect()
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let cube_samples = self.iter().filter(|samples| samples.core_type == Core::Cube);
        cube_samples.flat_map(|samples| samples.create_tracks(view)).collect()
    }
}
