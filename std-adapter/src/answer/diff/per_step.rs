//! Normalizes runs to one step, with the baseline's mix of step groups.

use super::estimate::Estimate;
use super::normalized::{Estimates, Metric, NormalizedRun, get_time, pair_ranks};
use crate::analysis::workload::{DeviceWorkload, RunWorkload, StepSeries, StepSet};
use crate::answer::JobSummary;
use crate::dataset::StepSource;

/// In the cost of a match, disjoint kernels count as much as this squared log ratio of times.
const DISSIMILARITY_COST: f64 = 4.0;
/// The cost of a match falls by this much if both groups hold all steps of their runs. Otherwise a few
/// irregular steps could match the regular steps of a slower run.
const STEP_SHARE_REWARD: f64 = 0.5;
/// Two groups do not match if their dissimilarity exceeds that of the most similar two by this.
const MAX_EXCESS_DISSIMILARITY: f64 = 0.5;
/// Inferred steps have the same period if a kernel's calls in a step differ by less than this.
const MAX_CALL_RATIO: f64 = 1.25;

/// The mean step of a [`StepSet`].
struct MeanStep<'a> {
    set: &'a StepSet,
    /// Its fraction of the device's steps.
    step_share: f64,
    estimates: Estimates<'a>,
}

/// The step groups of one device.
struct MatchedDevice<'a> {
    /// The index of the baseline's device that it is compared with.
    baseline_index: usize,
    /// The counterpart of each group of that device.
    groups: Vec<Option<MeanStep<'a>>>,
}

/// Normalizes `jobs`, of which the first is the baseline. Returns `None` unless all have steps
/// that can be compared.
pub(super) fn normalize_steps<'a>(jobs: &[&'a JobSummary]) -> Option<Vec<NormalizedRun<'a>>> {
    let baseline = *jobs.first()?;
    let references = measure_groups(baseline)?;
    let mut matched_runs = Vec::new();
    for &job in jobs {
        let has_inferred_steps =
            [baseline, job].iter().any(|job| job.step_source == Some(StepSource::Inferred));
        let mut devices = Vec::new();
        for (groups, index) in measure_groups(job)?.into_iter().zip(pair_ranks(baseline, job)) {
            let reference = references.get(index)?;
            let groups = match_groups(reference, groups);
            if has_inferred_steps && !has_same_period(reference, &groups) {
                return None;
            }
            devices.push(MatchedDevice { baseline_index: index, groups });
        }
        matched_runs.push(devices);
    }
    let mut step_counts: Vec<Vec<_>> = references
        .iter()
        .map(|groups| groups.iter().map(|group| group.set.numbers.len()).collect())
        .collect();
    for device in matched_runs.iter().flatten() {
        for (count, group) in step_counts[device.baseline_index].iter_mut().zip(&device.groups) {
            *count *= usize::from(group.is_some());
        }
    }
    let runs = jobs.iter().zip(&matched_runs);
    runs.map(|(job, devices)| weight_run(job, devices, &step_counts)).collect()
}

/// Returns the groups of each device of `job`, or `None` if a device that ran kernels has none.
fn measure_groups(job: &JobSummary) -> Option<Vec<Vec<MeanStep<'_>>>> {
    let workload = &job.workload;
    let mut devices = Vec::new();
    for device in &workload.devices {
        if device.step_sets.is_empty() && !device.kernels.is_empty() {
            return None;
        }
        let sets = device.step_sets.iter();
        devices.push(sets.map(|set| MeanStep::new(workload, device, set)).collect());
    }
    Some(devices)
}

impl<'a> MeanStep<'a> {
    fn new(workload: &'a RunWorkload, device: &DeviceWorkload, set: &'a StepSet) -> Self {
        let estimates = set.series.iter().filter_map(|&(series, moments)| {
            let metric = match series {
                StepSeries::Part(index) => *Metric::PARTS.get(index as usize)?,
                StepSeries::AllKernels => Metric::AllKernels,
                StepSeries::OpType(index) => {
                    Metric::OpType(workload.get_key(device, index)?.op_type_or_name())
                }
                StepSeries::Kernel(index) => Metric::Kernel(workload.get_key(device, index)?),
            };
            Some((metric, Estimate::from_moments(moments, set.numbers.len() as u64)))
        });
        let step_count: usize = device.step_sets.iter().map(|set| set.numbers.len()).sum();
        let step_share = set.numbers.len() as f64 / step_count.max(1) as f64;
        Self { set, step_share, estimates: estimates.collect() }
    }

    /// Iterates over the calls in one step of each op type and kernel that both steps have.
    fn iter_shared_calls(&self, other: &Self) -> impl Iterator<Item = [f64; 2]> {
        let details = self.estimates.range(Metric::OpType("")..);
        details.filter_map(|(metric, estimate)| {
            Some([estimate.call_count, other.estimates.get(metric)?.call_count])
        })
    }

    /// Returns 0 if the steps call the same op types and kernels equally often, and 1 if they
    /// share none.
    fn compute_dissimilarity(&self, other: &Self) -> f64 {
        let shared_count: f64 =
            self.iter_shared_calls(other).map(|[own, other]| own.min(other)).sum();
        let totals = [self, other].map(|step| step.estimates.get(&Metric::AllKernels));
        // Each call is shared once as a kernel and once as an op type.
        let call_count: f64 = totals.iter().flatten().map(|total| total.call_count).sum();
        1.0 - shared_count / call_count.max(1.0)
    }

    fn compute_log_ratio(&self, other: &Self) -> f64 {
        let [own_ns, other_ns] =
            [self, other].map(|step| get_time(&step.estimates, Metric::Computing).max(1.0));
        (own_ns / other_ns).ln()
    }
}

/// Returns the member of `groups` that corresponds to each of `reference`.
fn match_groups<'a>(
    reference: &[MeanStep<'a>],
    groups: Vec<MeanStep<'a>>,
) -> Vec<Option<MeanStep<'a>>> {
    // The matrices are square. A row or a column without a group costs nothing.
    let size = reference.len().max(groups.len());
    let mut costs = vec![vec![0.0; size]; size];
    let mut dissimilarities = vec![vec![f64::INFINITY; size]; size];
    for (row, expected) in reference.iter().enumerate() {
        for (column, group) in groups.iter().enumerate() {
            let dissimilarity = expected.compute_dissimilarity(group);
            dissimilarities[row][column] = dissimilarity;
            costs[row][column] = DISSIMILARITY_COST * dissimilarity
                + expected.compute_log_ratio(group).powi(2)
                - STEP_SHARE_REWARD * expected.step_share.min(group.step_share);
        }
    }
    let columns = assign_columns(&costs);
    let assigned: Vec<_> =
        dissimilarities.iter().zip(&columns).map(|(row, &column)| row[column]).collect();
    let limit = assigned.iter().copied().fold(f64::INFINITY, f64::min) + MAX_EXCESS_DISSIMILARITY;
    let mut remaining: Vec<_> = groups.into_iter().map(Some).collect();
    let pairs = columns.into_iter().zip(assigned).take(reference.len());
    pairs
        .map(|(column, dissimilarity)| {
            remaining.get_mut(column)?.take_if(|_| dissimilarity <= limit)
        })
        .collect()
}

/// Returns a column for each row of the square matrix `costs`, by swapping while that is cheaper.
fn assign_columns(costs: &[Vec<f64>]) -> Vec<usize> {
    let mut columns: Vec<_> = (0..costs.len()).collect();
    for _ in 0..costs.len() {
        for first in 0..costs.len() {
            for second in first + 1..costs.len() {
                let kept = costs[first][columns[first]] + costs[second][columns[second]];
                let swapped = costs[first][columns[second]] + costs[second][columns[first]];
                if swapped < kept {
                    columns.swap(first, second);
                }
            }
        }
    }
    columns
}

/// Whether the main matched groups share no kernel, or call one equally often. Otherwise one run's
/// step is a multiple or a part of the other's.
fn has_same_period<'a>(reference: &[MeanStep<'a>], groups: &[Option<MeanStep<'a>>]) -> bool {
    let mut pairs = reference.iter().zip(groups);
    let main_pair = pairs.find_map(|(expected, group)| Some((expected, group.as_ref()?)));
    main_pair.is_none_or(|(expected, group)| {
        let calls = expected.iter_shared_calls(group);
        let ratios = calls.map(|[own, other]| own.max(other) / own.min(other));
        ratios.reduce(f64::min).is_none_or(|ratio| ratio < MAX_CALL_RATIO)
    })
}

/// Averages the groups of `devices` with the weights `step_counts`, which has the baseline's number
/// of steps by device and group. Returns `None` if no group is left.
fn weight_run<'a>(
    job: &'a JobSummary,
    devices: &[MatchedDevice<'a>],
    step_counts: &[Vec<usize>],
) -> Option<NormalizedRun<'a>> {
    let mut device_estimates = Vec::new();
    let mut step_groups = Vec::new();
    for device in devices {
        let counts = &step_counts[device.baseline_index];
        let total_count: usize = counts.iter().sum();
        let is_first_with_steps = step_groups.is_empty();
        let mut estimates = Estimates::new();
        for (group, &count) in device.groups.iter().zip(counts) {
            let Some(group) = group.as_ref().filter(|_| count > 0) else { continue };
            let weight = count as f64 / total_count as f64;
            for (&metric, estimate) in &group.estimates {
                estimates.entry(metric).or_default().add_independent(estimate.scale(weight));
            }
            if is_first_with_steps {
                step_groups.push(group.set.numbers.clone());
            }
        }
        device_estimates.push(estimates);
    }
    (!step_groups.is_empty()).then(|| NormalizedRun {
        step_groups,
        ..NormalizedRun::new(job, job.steps.len() as f64, device_estimates)
    })
}
