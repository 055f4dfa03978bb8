//! Builds the lists of a diff from two normalized runs.

use super::change::{Measurement, MemoryChange, TimeChange, compute_growth, join_by_key};
use super::estimate::Estimate;
use super::normalized::{
    Metric, NormalizedRun, get_time, measure_busy_decrease, measure_iteration,
};
use crate::analysis::breakdown::TimeBreakdown;
use crate::analysis::totals::NamedTotal;
use crate::answer::JobSummary;
use crate::base::statistics::sum_durations;

/// A part is no regression if it grew by less than this fraction of the whole. The shortest
/// kernels vary too much between runs.
const NOISE_FLOOR_SHARE: f64 = 0.01;
/// A group of one step has no spread, so it is gated only from this fraction of the step time.
const MIN_SINGLE_STEP_SHARE: f64 = 0.1;

pub(super) const MEDIAN_STEP: &str = "median step";
pub(super) const ALL_KERNELS: &str = "all kernels";
const ALL_COLLECTIVES: &str = "all collectives";

pub(super) type RunPair<'a, 'b> = [&'b NormalizedRun<'a>; 2];

pub(super) fn compare_overall_times(runs: RunPair<'_, '_>) -> Vec<TimeChange> {
    let groups = runs[0].step_groups.iter().enumerate();
    let main_index =
        groups.rev().max_by_key(|(_, steps)| steps.len()).map_or(0, |(index, _)| index);
    let medians = runs.map(|run| measure_group(run, main_index));
    let mut changes = vec![TimeChange::new(MEDIAN_STEP, medians, Some(0.0))];
    let idle_floor_ns = NOISE_FLOOR_SHARE * measure_iteration(&runs[0].mean)
        + measure_busy_decrease(runs.map(|run| &run.mean));
    for (name, metric) in TimeBreakdown::NAMES.into_iter().zip(Metric::PARTS) {
        let sides = runs.map(|run| run.mean.get(&metric).copied().map(Measurement::from));
        changes.push(TimeChange::new(
            name,
            sides,
            (metric == Metric::Idle).then_some(idle_floor_ns),
        ));
    }
    let kernels = runs.map(|run| {
        let estimate = *run.mean.get(&Metric::AllKernels)?;
        Some(Measurement { count: Some(count_calls(&run.job.op_types)), ..estimate.into() })
    });
    changes.push(TimeChange::new(ALL_KERNELS, kernels, Some(0.0)));
    let collectives = runs.map(|run| {
        let totals = &run.job.collectives;
        let total_ns = sum_durations(totals.iter().map(|total| total.time.total_ns));
        (!totals.is_empty()).then(|| measure_total(run, total_ns, count_calls(totals)))
    });
    changes.push(TimeChange::new(ALL_COLLECTIVES, collectives, None));
    changes.retain(|change| change.before_ns.is_some() || change.after_ns.is_some());
    changes
}

fn count_calls(totals: &[NamedTotal]) -> u64 {
    totals.iter().map(|total| total.time.count).fold(0, u64::saturating_add)
}

fn measure_total(run: &NormalizedRun<'_>, total_ns: i64, count: u64) -> Measurement {
    Measurement { count: Some(count), ..run.scale_total(total_ns, count).into() }
}

fn measure_group(run: &NormalizedRun<'_>, group_index: usize) -> Option<Measurement> {
    let estimate = run.estimate_median_step(group_index)?;
    let median_ns = Some(estimate.time_ns.round() as i64);
    Some(Measurement { estimate, count: Some(estimate.sample_count), median_ns })
}

/// Compares the median step of each group, if there are several.
pub(super) fn compare_step_groups(runs: RunPair<'_, '_>) -> Vec<TimeChange> {
    let groups = &runs[0].step_groups;
    if groups.len() < 2 {
        return Vec::new();
    }
    let step_count: usize = groups.iter().map(Vec::len).sum();
    let total_ns = measure_iteration(&runs[0].mean) * step_count as f64;
    let mut changes = Vec::new();
    for (index, steps) in groups.iter().enumerate() {
        let Some(first_number) = steps.first() else { continue };
        let sides = runs.map(|run| measure_group(run, index));
        let is_gated = steps.len() > 1
            || sides[0]
                .is_some_and(|side| side.estimate.time_ns >= MIN_SINGLE_STEP_SHARE * total_ns);
        let min_delta_ns = is_gated.then(|| NOISE_FLOOR_SHARE * total_ns / steps.len() as f64);
        changes.push(TimeChange::new(format!("steps like {first_number}"), sides, min_delta_ns));
    }
    changes
}

/// Compares the steps whose numbers occur in both runs.
pub(super) fn compare_steps(runs: RunPair<'_, '_>) -> Vec<TimeChange> {
    let steps = runs.map(|run| {
        let steps = run.job.steps.iter().filter(|_| !run.step_groups.is_empty());
        steps.map(|step| (step.number, Estimate::from_time(step.duration_ns as f64, 0.0).into()))
    });
    let mut changes = join_by_key(steps, |number, sides| TimeChange::new(number, sides, None));
    changes.retain(|change| change.growth.is_some());
    changes
}

fn compute_kernel_floor(baseline: &NormalizedRun<'_>) -> Option<f64> {
    Some(NOISE_FLOOR_SHARE * get_time(&baseline.mean, Metric::AllKernels))
}

pub(super) fn compare_op_types(runs: RunPair<'_, '_>) -> Vec<TimeChange> {
    let op_types = runs.map(|run| {
        run.job.op_types.iter().filter_map(|total| {
            let estimate = *run.mean.get(&Metric::OpType(&total.name))?;
            Some((&total.name, Measurement { count: Some(total.time.count), ..estimate.into() }))
        })
    });
    let min_delta_ns = compute_kernel_floor(runs[0]);
    join_by_key(op_types, |name, sides| TimeChange::new(name, sides, min_delta_ns))
}

pub(super) fn compare_kernels(runs: RunPair<'_, '_>) -> Vec<TimeChange> {
    let kernels = runs.map(|run| {
        run.job.kernels.iter().filter_map(|kernel| {
            let measurement = Measurement {
                estimate: *run.mean.get(&Metric::Kernel(&kernel.key))?,
                count: Some(kernel.time.count),
                median_ns: kernel.spread.map(|spread| spread.median_ns),
            };
            Some((&kernel.key, measurement))
        })
    });
    let min_delta_ns = compute_kernel_floor(runs[0]);
    join_by_key(kernels, |key, sides| {
        let mut change = TimeChange::new(key.format_name(), sides, min_delta_ns);
        change.kernel = Some(key.clone());
        change
    })
}

/// The name, the total time in nanoseconds and the count of an entry of a job's list.
type JobTotal<'a> = (&'a str, i64, u64);

/// Compares the totals that `list_totals` returns. Returns none unless both runs recorded them.
pub(super) fn compare_totals<'a>(
    runs: RunPair<'a, '_>,
    list_totals: impl Fn(&'a JobSummary) -> Option<Vec<JobTotal<'a>>>,
) -> Vec<TimeChange> {
    let sides = runs.map(|run| {
        let totals = list_totals(run.job)?.into_iter();
        Some(totals.map(move |(name, total_ns, count)| (name, measure_total(run, total_ns, count))))
    });
    let [Some(before), Some(after)] = sides else { return Vec::new() };
    join_by_key([before, after], |name, sides| TimeChange::new(name, sides, None))
}

/// Compares the idle time by cause. The parts of a run sum to its idle time.
pub(super) fn compare_idle_causes(runs: RunPair<'_, '_>) -> Vec<TimeChange> {
    let sides = runs.map(|run| {
        let causes_ns = run.job.idle_causes_ns.as_ref()?;
        let total_ns = sum_durations(causes_ns.values().copied());
        let scale = get_time(&run.mean, Metric::Idle) / total_ns.max(1) as f64;
        Some(causes_ns.iter().filter(|&(_, &idle_ns)| idle_ns > 0).map(move |(cause, &idle_ns)| {
            (cause.name(), Estimate::from_time(idle_ns as f64 * scale, 0.0).into())
        }))
    });
    let [Some(before), Some(after)] = sides else { return Vec::new() };
    join_by_key([before, after], |name, sides| TimeChange::new(name, sides, None))
}

pub(super) fn compare_memory(runs: RunPair<'_, '_>) -> Vec<MemoryChange> {
    let mut changes = Vec::new();
    for (index, name) in ["peak allocated", "peak reserved"].into_iter().enumerate() {
        let [before_bytes, after_bytes] = runs.map(|run| {
            let peaks = run.job.torch.as_ref()?.memory.iter();
            peaks.map(|peak| [peak.allocated_bytes, peak.reserved_bytes][index]).max()
        });
        if before_bytes.or(after_bytes).is_some() {
            let growth = compute_growth(before_bytes, after_bytes);
            changes.push(MemoryChange { name, before_bytes, after_bytes, growth });
        }
    }
    changes
}
