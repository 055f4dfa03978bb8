//! Measures the duration and time breakdown of each step.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::breakdown::TimeBreakdown;
use crate::base::search::SearchCursor;
use crate::base::span::CoverageIndex;
use crate::base::statistics::{compute_mean, sum_durations};
use crate::dataset::{Activity, DeviceDataset};

/// The times of one step, or the mean of several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepTiming {
    /// The step number. For a mean, that of the first step.
    pub number: u64,
    /// The duration.
    pub duration_ns: i64,
    /// The time breakdown, if tasks were recorded and the whole step is selected.
    pub split: Option<TimeBreakdown>,
    /// The time from the start of the forward pass to the end of the backward pass.
    pub forward_to_backward_ns: Option<i64>,
    /// The time from the end of the backward pass to the end of the step.
    pub refresh_ns: Option<i64>,
    /// The time from the end of the previous step to the start of the forward pass.
    pub data_loading_ns: Option<i64>,
}

impl StepTiming {
    pub(super) fn from_split(number: u64, split: TimeBreakdown) -> Self {
        Self {
            number,
            duration_ns: split.total_ns(),
            split: Some(split),
            forward_to_backward_ns: None,
            refresh_ns: None,
            data_loading_ns: None,
        }
    }

    /// Averages each field over the `steps` that have it.
    fn compute_mean(steps: &[Self]) -> Option<Self> {
        Some(Self {
            number: steps.first()?.number,
            duration_ns: compute_mean(steps.iter().map(|step| step.duration_ns))?,
            split: TimeBreakdown::compute_mean(steps.iter().filter_map(|step| step.split)),
            forward_to_backward_ns: compute_mean(
                steps.iter().filter_map(|step| step.forward_to_backward_ns),
            ),
            refresh_ns: compute_mean(steps.iter().filter_map(|step| step.refresh_ns)),
            data_loading_ns: compute_mean(steps.iter().filter_map(|step| step.data_loading_ns)),
        })
    }
}

/// The distribution of step durations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StepStatistics {
    /// The number of steps.
    pub count: usize,
    /// The sum.
    pub total_ns: i64,
    /// The minimum.
    pub min_ns: i64,
    /// The median.
    pub median_ns: i64,
    /// The 95th percentile, by nearest rank.
    pub p95_ns: i64,
    /// The maximum.
    pub max_ns: i64,
    /// The number of the longest step.
    pub slowest: u64,
    /// The standard deviation.
    pub deviation_ns: i64,
    /// The mean step.
    pub mean: StepTiming,
}

impl StepStatistics {
    /// Returns `None` if `steps` is empty.
    pub(crate) fn from_steps(steps: &[StepTiming]) -> Option<Self> {
        let mean = StepTiming::compute_mean(steps)?;
        let count = steps.len();
        let mut durations: Vec<_> = steps.iter().map(|step| step.duration_ns).collect();
        durations.sort_unstable();
        let mean_ns = mean.duration_ns as f64;
        let squared_errors = durations.iter().map(|&duration| (duration as f64 - mean_ns).powi(2));
        let count_above_p95 = count / 20;
        Some(Self {
            count,
            total_ns: sum_durations(durations.iter().copied()),
            min_ns: durations[0],
            median_ns: compute_median(&durations),
            p95_ns: durations[count - 1 - count_above_p95],
            max_ns: durations[count - 1],
            slowest: steps.iter().max_by_key(|step| step.duration_ns)?.number,
            deviation_ns: (squared_errors.sum::<f64>() / count as f64).sqrt() as i64,
            mean,
        })
    }
}

/// Returns the median of `sorted_ns`, which is not empty.
pub(super) fn compute_median(sorted_ns: &[i64]) -> i64 {
    sorted_ns[(sorted_ns.len() - 1) / 2].midpoint(sorted_ns[sorted_ns.len() / 2])
}

/// Returns the ids of the models that have steps, by ascending total step time.
pub(crate) fn list_models(device: &dyn DeviceDataset) -> Vec<u64> {
    let mut totals_ns = BTreeMap::<u64, i64>::new();
    for step in device.steps().unwrap_or_default().iter() {
        let total_ns = totals_ns.entry(step.model_id).or_default();
        *total_ns = total_ns.saturating_add(step.duration_ns());
    }
    let mut model_ids: Vec<_> = totals_ns.keys().copied().collect();
    model_ids.sort_by_key(|model_id| totals_ns[model_id]);
    model_ids
}

/// Measures the steps of the model `model_id`.
pub(crate) fn measure_steps(device: &dyn DeviceDataset, model_id: u64) -> Vec<StepTiming> {
    let computing = CoverageIndex::new(device.activity_ranges(Activity::Computing));
    let exposed = CoverageIndex::new(device.activity_ranges(Activity::ExposedCommunication));
    let has_operations = !computing.is_empty() || !exposed.is_empty();
    let rows = device.steps().unwrap_or_default();
    let mut computing_cursor = SearchCursor::default();
    let mut exposed_cursor = SearchCursor::default();
    let mut steps = Vec::new();
    for row in rows.iter().filter(|row| row.model_id == model_id) {
        let duration_ns = row.duration_ns();
        // The unselected part of a step would count as idle.
        let has_breakdown = has_operations
            && device.is_selected(row.time_range.start)
            && device.is_selected(row.time_range.end.saturating_add(-1));
        let split = has_breakdown.then(|| {
            let computing_ns =
                computing.measure_with_cursor(&row.time_range, &mut computing_cursor);
            let exposed_ns = exposed.measure_with_cursor(&row.time_range, &mut exposed_cursor);
            let idle_ns = duration_ns.saturating_sub(computing_ns).saturating_sub(exposed_ns);
            TimeBreakdown { computing_ns, exposed_communication_ns: exposed_ns, idle_ns }
        });
        steps.push(StepTiming {
            number: row.number,
            duration_ns,
            split,
            forward_to_backward_ns: row.forward_to_backward_ns,
            refresh_ns: row.refresh_ns,
            data_loading_ns: row.data_loading_ns,
        });
    }
    steps
}

/// Averages the `steps` that have the same number, and sorts them by number.
pub(crate) fn merge_steps(mut steps: Vec<StepTiming>) -> Vec<StepTiming> {
    steps.sort_by_key(|step| step.number);
    let groups = steps.chunk_by(|left, right| left.number == right.number);
    groups.filter_map(StepTiming::compute_mean).collect()
}
