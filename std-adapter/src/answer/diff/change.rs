//! The rows of a diff.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::estimate::Estimate;
use crate::analysis::kernels::KernelKey;
use crate::base::statistics::compute_ratio;

/// One measured time in two runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TimeChange {
    /// The name of the measurement.
    pub name: String,
    /// The full key, if the measurement is of a kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<KernelKey>,
    /// The time in the first run, if present.
    pub before_ns: Option<i64>,
    /// The time in the second run, if present.
    pub after_ns: Option<i64>,
    /// The difference as a fraction of `before_ns`, if both times are present.
    pub growth: Option<f64>,
    /// The greatest difference that the runs' own spread explains, if it is known.
    pub margin_ns: Option<i64>,
    /// The number of calls on all devices, or of steps, in the first run.
    pub before_count: Option<u64>,
    /// The same in the second run.
    pub after_count: Option<u64>,
    /// The median of one call or step in the first run.
    pub before_median_ns: Option<i64>,
    /// The same in the second run.
    pub after_median_ns: Option<i64>,
    /// The number of calls that `before_ns` is the sum of.
    pub before_calls_per_iteration: Option<f64>,
    /// The number of calls that `after_ns` is the sum of.
    pub after_calls_per_iteration: Option<f64>,
    #[serde(skip)]
    gated_growth: Option<f64>,
}

/// One run's side of a [`TimeChange`].
#[derive(Clone, Copy)]
pub(super) struct Measurement {
    pub estimate: Estimate,
    pub count: Option<u64>,
    pub median_ns: Option<i64>,
}

impl From<Estimate> for Measurement {
    fn from(estimate: Estimate) -> Self {
        Self { estimate, count: None, median_ns: None }
    }
}

impl TimeChange {
    /// A change can be a regression only if it has a `min_delta_ns`, and grew by at least that.
    pub(super) fn new(
        name: impl ToString,
        measurements: [Option<Measurement>; 2],
        min_delta_ns: Option<f64>,
    ) -> Self {
        let [before, after] = measurements;
        let estimates = measurements.map(|side| Some(side?.estimate));
        let [before_ns, after_ns] = estimates.map(|side| Some(side?.time_ns.round() as i64));
        let [before_calls_per_iteration, after_calls_per_iteration] =
            estimates.map(|side| Some(side?.call_count).filter(|&count| count > 0.0));
        let pair = estimates[0].zip(estimates[1]);
        let margin_ns = pair.and_then(|(before, after)| before.compute_margin(&after));
        Self {
            name: name.to_string(),
            kernel: None,
            before_ns,
            after_ns,
            growth: compute_growth(before_ns, after_ns),
            margin_ns: margin_ns.map(|margin_ns| margin_ns.round() as i64),
            before_count: before.and_then(|side| side.count),
            after_count: after.and_then(|side| side.count),
            before_median_ns: before.and_then(|side| side.median_ns),
            after_median_ns: after.and_then(|side| side.median_ns),
            before_calls_per_iteration,
            after_calls_per_iteration,
            gated_growth: pair
                .and_then(|(before, after)| before.find_significant_growth(&after, min_delta_ns?)),
        }
    }

    /// `after_ns - before_ns`, where an absent time counts as 0.
    pub fn delta_ns(&self) -> i64 {
        self.after_ns.unwrap_or(0).saturating_sub(self.before_ns.unwrap_or(0))
    }

    /// The growth that a threshold applies to: that of the time, or else that of the median call.
    /// It is infinite if the time was 0, and `None` if the change is no regression at any threshold.
    pub fn gated_growth(&self) -> Option<f64> {
        self.gated_growth
    }

    /// Whether the runs' own spread explains the difference.
    pub fn is_within_spread(&self) -> bool {
        self.gated_growth.is_none()
            && self.margin_ns.is_some_and(|margin_ns| self.delta_ns().saturating_abs() <= margin_ns)
    }
}

/// The peak of one measure of memory in two runs, on the device where it is greatest.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MemoryChange {
    /// The name of the measure.
    pub name: &'static str,
    /// The size in the first run, if recorded.
    pub before_bytes: Option<i64>,
    /// The size in the second run, if recorded.
    pub after_bytes: Option<i64>,
    /// The difference as a fraction of `before_bytes`, if both sizes are recorded.
    pub growth: Option<f64>,
}

pub(super) fn compute_growth(before: Option<i64>, after: Option<i64>) -> Option<f64> {
    let (before, after) = before.zip(after)?;
    (before > 0).then(|| compute_ratio(after.saturating_sub(before), before))
}

/// Joins the measurements of two `runs` by key, and sorts them by descending absolute change.
pub(super) fn join_by_key<K: Ord>(
    runs: [impl IntoIterator<Item = (K, Measurement)>; 2],
    create_change: impl Fn(K, [Option<Measurement>; 2]) -> TimeChange,
) -> Vec<TimeChange> {
    let mut pairs = BTreeMap::<K, [Option<Measurement>; 2]>::new();
    for (run_index, measurements) in runs.into_iter().enumerate() {
        for (key, measurement) in measurements {
            pairs.entry(key).or_default()[run_index] = Some(measurement);
        }
    }
    let mut changes: Vec<_> =
        pairs.into_iter().map(|(key, sides)| create_change(key, sides)).collect();
    changes.sort_by_key(|change| Reverse(change.delta_ns().unsigned_abs()));
    changes
}
