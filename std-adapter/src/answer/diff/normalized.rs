//! The times of a run, for one iteration on one device.

use std::collections::BTreeMap;

use super::estimate::Estimate;
use crate::analysis::kernels::KernelKey;
use crate::answer::JobSummary;

/// A time that is compared with its spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Metric<'a> {
    Computing,
    ExposedCommunication,
    Idle,
    AllKernels,
    OpType(&'a str),
    Kernel(&'a KernelKey),
}

impl Metric<'_> {
    /// In the order of [`TimeBreakdown::parts`](crate::analysis::breakdown::TimeBreakdown::parts).
    pub const PARTS: [Self; 3] = [Self::Computing, Self::ExposedCommunication, Self::Idle];
}

pub(super) type Estimates<'a> = BTreeMap<Metric<'a>, Estimate>;

/// A run whose times are scaled to the baseline's mix of work.
pub(super) struct NormalizedRun<'a> {
    pub job: &'a JobSummary,
    /// The number of steps or iterations of one device.
    pub iteration_count: f64,
    /// The times of each rank.
    pub devices: Vec<Estimates<'a>>,
    /// Their mean.
    pub mean: Estimates<'a>,
    /// The step numbers of each compared group of the first rank, in the baseline's order.
    pub step_groups: Vec<Vec<u64>>,
}

impl<'a> NormalizedRun<'a> {
    pub fn new(job: &'a JobSummary, iteration_count: f64, devices: Vec<Estimates<'a>>) -> Self {
        let mut mean = Estimates::new();
        for (&metric, &estimate) in devices.iter().flatten() {
            mean.entry(metric).or_default().add_correlated(estimate);
        }
        let device_count = devices.iter().filter(|device| !device.is_empty()).count();
        for estimate in mean.values_mut() {
            *estimate = estimate.scale(1.0 / device_count as f64);
        }
        Self { job, iteration_count, devices, mean, step_groups: Vec::new() }
    }

    /// Scales a sum over all devices and iterations, whose spread is unknown.
    pub fn scale_total(&self, total_ns: i64, call_count: u64) -> Estimate {
        let divisor = self.iteration_count * self.job.ranks.len() as f64;
        Estimate::from_time(total_ns as f64, call_count as f64).scale(1.0 / divisor.max(1.0))
    }

    /// Returns the median duration of the steps that `step_groups` has at `group_index`.
    pub fn estimate_median_step(&self, group_index: usize) -> Option<Estimate> {
        let steps = &self.job.steps;
        let indices = self
            .step_groups
            .get(group_index)?
            .iter()
            .filter_map(|number| steps.binary_search_by_key(number, |step| step.number).ok());
        Estimate::from_median(indices.map(|index| steps[index].duration_ns as f64).collect())
    }
}

/// Returns the time of one iteration, or of its kernels if the input has no start times.
pub(super) fn measure_iteration(estimates: &Estimates<'_>) -> f64 {
    let parts = Metric::PARTS.iter().filter_map(|part| estimates.get(part));
    let parts_ns = parts.map(|part| part.time_ns).reduce(|sum_ns, part_ns| sum_ns + part_ns);
    parts_ns.unwrap_or_else(|| get_time(estimates, Metric::AllKernels))
}

/// Returns by how much the device's busy time fell. Where the host limits a run, that time becomes
/// idle time, which is no regression.
pub(super) fn measure_busy_decrease<'a>([before, after]: [&Estimates<'a>; 2]) -> f64 {
    let parts = [Metric::Computing, Metric::ExposedCommunication];
    let decreases = parts.map(|part| get_time(before, part) - get_time(after, part));
    decreases.iter().sum::<f64>().max(0.0)
}

/// Returns the time of `metric` in nanoseconds, or 0 if it is absent.
pub(super) fn get_time<'a>(estimates: &Estimates<'a>, metric: Metric<'a>) -> f64 {
    estimates.get(&metric).map_or(0.0, |estimate| estimate.time_ns)
}

/// Returns for each rank of `job` the index of the rank of `baseline` that it is compared with.
///
/// That is the rank at the same fraction of the job, which is the same rank if the jobs have the
/// same size, and one of the same pipeline stage if only the data parallelism differs.
pub(super) fn pair_ranks(baseline: &JobSummary, job: &JobSummary) -> Vec<usize> {
    let baseline_fractions = list_rank_fractions(baseline);
    let fractions = list_rank_fractions(job).into_iter();
    let counts =
        fractions.map(|fraction| baseline_fractions.partition_point(|&other| other <= fraction));
    counts.map(|count| count.saturating_sub(1)).collect()
}

fn list_rank_fractions(job: &JobSummary) -> Vec<f64> {
    let ranks: Option<Vec<_>> = job.ranks.iter().map(|rank| rank.origin.rank).collect();
    let ranks = ranks
        .filter(|ranks| ranks.is_sorted_by(|left, right| left < right))
        .unwrap_or_else(|| (0..).take(job.ranks.len()).collect());
    let size = ranks.last().map_or(1.0, |&last| f64::from(last) + 1.0);
    ranks.into_iter().map(|rank| f64::from(rank) / size).collect()
}
