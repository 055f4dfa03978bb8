//! Measures the work in each kind of step, with its spread, so that runs can be compared.

use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use super::breakdown::iter_idle_ranges;
use super::kernels::{Execution, KernelKey, KernelUsage};
use super::repetition::StepGroup;
use super::steps::{StepStatistics, StepTiming};
use crate::base::{DurationStats, IndexSet, Map};
use crate::dataset::DeviceDataset;

/// The first steps of a group are warm-up while they exceed its median by this factor.
const WARM_UP_RATIO: f64 = 1.5;

/// The sums from which the mean and the variance of a series of durations follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Moments {
    /// The number of kernel executions in all samples.
    pub call_count: u64,
    pub total_ns: i64,
    #[serde(with = "crate::base::wide_integer")]
    pub square_sum: u128,
}

impl Moments {
    fn add_sample(&mut self, duration_ns: i64, call_count: u64) {
        let square = u128::from(duration_ns.unsigned_abs()).pow(2);
        self.call_count += call_count;
        self.total_ns = self.total_ns.saturating_add(duration_ns);
        self.square_sum = self.square_sum.saturating_add(square);
    }
}

/// A time that each step has. An index refers to the kernels of the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepSeries {
    /// The part at this index of [`TimeBreakdown::parts`](super::breakdown::TimeBreakdown::parts).
    Part(u32),
    AllKernels,
    /// The kernels that have the op type of this kernel.
    OpType(u32),
    Kernel(u32),
}

/// The steps of one [`StepGroup`], without warm-up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct StepSet {
    /// The numbers of the steps.
    pub numbers: Vec<u64>,
    pub total_ns: i64,
    /// Each step is one sample of each series.
    pub series: Box<[(StepSeries, Moments)]>,
}

/// The idle time between each kernel and the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct GapStats {
    /// The number of gaps, including those of length 0.
    pub count: u64,
    /// The number of kernels and collectives, without the skipped executions.
    pub operation_count: u64,
    pub moments: Moments,
    pub median_ns: i64,
    pub p90_ns: i64,
}

impl GapStats {
    /// Returns `None` if `device` has no two operations with start times.
    pub(crate) fn from_device(device: &dyn DeviceDataset, skipped_count: u64) -> Option<Self> {
        let operation_count = device.operations()?.iter().count();
        let ranges = iter_idle_ranges(device);
        let mut gaps_ns: Vec<_> =
            ranges.map(|range| range.end.duration_since(range.start)).collect();
        let count = operation_count.saturating_sub(1).max(gaps_ns.len());
        let last_index = count.checked_sub(1)?;
        let mut moments = Moments::default();
        for &gap_ns in &gaps_ns {
            moments.add_sample(gap_ns, 0);
        }
        let zero_count = count - gaps_ns.len();
        let [median_ns, p90_ns] = [last_index / 2, last_index - count / 10].map(|index| {
            index.checked_sub(zero_count).map_or(0, |index| *gaps_ns.select_nth_unstable(index).1)
        });
        let operation_count = (operation_count as u64).saturating_sub(skipped_count);
        Some(Self { count: count as u64, operation_count, moments, median_ns, p90_ns })
    }
}

/// The kernels of a device, and their executions by start time.
pub(crate) struct KernelExecutions<'a> {
    pub kernels: &'a [(KernelKey, KernelUsage)],
    /// Each `group_index` refers to `kernels`.
    pub executions: &'a [Execution],
}

type TimedStep = (StepTiming, Range<usize>);

/// Measures each of `groups`. `steps` are the measured steps of the model `model_id`.
pub(crate) fn measure_step_sets(
    device: &dyn DeviceDataset,
    model_id: u64,
    steps: &[StepTiming],
    groups: &[StepGroup],
    table: &KernelExecutions<'_>,
) -> Vec<StepSet> {
    let mut group_indices = Map::default();
    for (index, group) in groups.iter().enumerate() {
        group_indices.extend(group.steps.iter().map(|&number| (number, index)));
    }
    // Steps without named kernels have no groups, and form one set.
    let mut members = vec![Vec::new(); groups.len().max(1)];
    let rows = device.steps().unwrap_or_default();
    let mut previous_end = 0;
    for (row, &step) in rows.iter().filter(|row| row.model_id == model_id).zip(steps) {
        let start = table.find_index(row.time_range.start).max(previous_end);
        previous_end = table.find_index(row.time_range.end).max(start);
        let index = if groups.is_empty() { Some(&0) } else { group_indices.get(&step.number) };
        if let Some(&index) = index {
            members[index].push((step, start..previous_end));
        }
    }
    let type_indices = table.index_op_types();
    let sets = members.iter().filter_map(|steps| skip_warm_up(steps));
    sets.map(|steps| table.measure_set(steps, &type_indices)).collect()
}

/// Returns `None` if `steps` is empty.
fn skip_warm_up(steps: &[TimedStep]) -> Option<&[TimedStep]> {
    let timings: Vec<_> = steps.iter().map(|(step, _)| *step).collect();
    let limit_ns = StepStatistics::from_steps(&timings)?.median_ns as f64 * WARM_UP_RATIO;
    let first_index = timings.iter().position(|step| step.duration_ns as f64 <= limit_ns)?;
    Some(&steps[first_index..])
}

impl KernelExecutions<'_> {
    fn find_index(&self, time: Nanos) -> usize {
        self.executions.partition_point(|execution| execution.start < time)
    }

    /// Returns for each kernel the index of the first kernel that has its op type.
    fn index_op_types(&self) -> Vec<u32> {
        let mut first_indices = Map::default();
        let names = self.kernels.iter().map(|(key, _)| key.op_type_or_name());
        names.zip(0..).map(|(name, index)| *first_indices.entry(name).or_insert(index)).collect()
    }

    fn measure_set(&self, steps: &[TimedStep], type_indices: &[u32]) -> StepSet {
        let mut set = StepSet { numbers: Vec::new(), total_ns: 0, series: Box::default() };
        let mut totals = Map::<StepSeries, Moments>::default();
        let mut kernel_times = Map::<u32, DurationStats>::default();
        let mut sums = Map::<StepSeries, DurationStats>::default();
        for (step, indices) in steps {
            set.numbers.push(step.number);
            set.total_ns = set.total_ns.saturating_add(step.duration_ns);
            for (part_ns, index) in step.split.iter().flat_map(|split| split.parts()).zip(0..) {
                totals.entry(StepSeries::Part(index)).or_default().add_sample(part_ns, 0);
            }
            for execution in &self.executions[indices.clone()] {
                let time = DurationStats::from_duration(execution.duration_ns);
                kernel_times.entry(execution.group_index).or_default().merge(time);
            }
            for (index, time) in kernel_times.drain() {
                let op_type = StepSeries::OpType(type_indices[index as usize]);
                for series in [StepSeries::AllKernels, op_type, StepSeries::Kernel(index)] {
                    sums.entry(series).or_default().merge(time);
                }
            }
            for (series, time) in sums.drain() {
                totals.entry(series).or_default().add_sample(time.total_ns, time.count);
            }
        }
        set.series = totals.into_iter().collect();
        set.series.sort_unstable();
        set
    }
}

/// The work of each device of a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RunWorkload {
    pub keys: IndexSet<KernelKey>,
    /// In the order of the job's ranks.
    pub devices: Vec<DeviceWorkload>,
}

/// The work of one device.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeviceWorkload {
    /// The index in [`RunWorkload::keys`] and the time of each kernel.
    pub kernels: Vec<(usize, DurationStats)>,
    /// By descending total time. Empty if there are no steps, or they were not measured.
    pub step_sets: Vec<StepSet>,
    pub gaps: Option<GapStats>,
}

impl RunWorkload {
    pub(crate) fn add_device(
        &mut self,
        kernels: &[(KernelKey, KernelUsage)],
        step_sets: Vec<StepSet>,
        gaps: Option<GapStats>,
    ) {
        let mut device =
            DeviceWorkload { kernels: Vec::with_capacity(kernels.len()), step_sets, gaps };
        for (key, usage) in kernels {
            let index = self.keys.get_index_of(key).unwrap_or_else(|| {
                let mut key = key.clone();
                // The first release serialized keys without inferred types.
                key.infer_op_type();
                self.keys.insert_full(key).0
            });
            device.kernels.push((index, usage.time));
        }
        self.devices.push(device);
    }

    /// Returns the key of the kernel at `index` of `device`.
    pub(crate) fn get_key(&self, device: &DeviceWorkload, index: u32) -> Option<&KernelKey> {
        self.keys.get_index(device.kernels.get(index as usize)?.0)
    }
}
