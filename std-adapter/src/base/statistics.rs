//! Sums of durations. They are integers, so the result does not depend on the order of addition.

use std::collections::BTreeMap;
use std::num::Saturating;
use std::ops::Add;

use serde::{Deserialize, Serialize};

/// The count, sum and maximum of a set of durations. Sums saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DurationStats<T = i64> {
    /// The number of durations.
    pub count: u64,
    /// Their sum.
    pub total_ns: T,
    /// The longest duration.
    pub max_ns: T,
}

impl<T: Copy + Ord> DurationStats<T>
where
    Saturating<T>: Add<Output = Saturating<T>>,
{
    #[inline]
    pub(crate) fn from_duration(duration: T) -> Self {
        Self { count: 1, total_ns: duration, max_ns: duration }
    }

    #[inline]
    pub(crate) fn merge(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.total_ns = (Saturating(self.total_ns) + Saturating(other.total_ns)).0;
        self.max_ns = self.max_ns.max(other.max_ns);
    }
}

impl DurationStats {
    /// The mean duration, or 0 if `count` is 0.
    pub fn mean_ns(&self) -> i64 {
        divide_duration(self.total_ns, self.count)
    }
}

/// Returns the saturating sum of `durations`.
pub(crate) fn sum_durations(durations: impl IntoIterator<Item = i64>) -> i64 {
    durations.into_iter().fold(0, i64::saturating_add)
}

/// Returns the mean of `durations`, or `None` if there are none.
pub(crate) fn compute_mean(durations: impl Iterator<Item = i64> + Clone) -> Option<i64> {
    let count = durations.clone().count();
    (count > 0).then(|| divide_duration(sum_durations(durations), count))
}

/// Averages each part over `breakdowns`, in which an absent part is 0. The longest part absorbs the
/// rounding errors, so that the sum equals the mean of the sums. Returns `None` if there are none.
pub(crate) fn average_parts<'a, K: Copy + Ord + 'a>(
    breakdowns: impl Iterator<Item = &'a BTreeMap<K, i64>> + Clone,
) -> Option<BTreeMap<K, i64>> {
    let sums = breakdowns.clone().map(|parts| sum_durations(parts.values().copied()));
    let mut remainder_ns = compute_mean(sums)?;
    let count = breakdowns.clone().count();
    let mut means = BTreeMap::<K, i64>::new();
    for (&key, &part_ns) in breakdowns.flatten() {
        let total_ns = means.entry(key).or_default();
        *total_ns = total_ns.saturating_add(part_ns);
    }
    for part_ns in means.values_mut() {
        *part_ns = divide_duration(*part_ns, count);
        remainder_ns = remainder_ns.saturating_sub(*part_ns);
    }
    if let Some(longest_ns) = means.values_mut().max() {
        *longest_ns = longest_ns.saturating_add(remainder_ns);
    }
    Some(means)
}

/// Returns the percentile `percent` of `durations` by nearest rank, and reorders them.
pub(crate) fn select_percentile(durations: &mut [i64], percent: usize) -> Option<i64> {
    let index = (durations.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(*durations.select_nth_unstable(index).1)
}

/// Returns the lower median of `values`, which are reordered, or `None` if there are none.
pub(crate) fn find_median(values: &mut [i64]) -> Option<i64> {
    let index = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(index).1)
}

/// Returns the lower and the upper median of `sorted` without its entry at `index`. It must have
/// two entries or more.
#[inline]
pub(crate) fn get_median_without<T>(sorted: &[T], index: usize) -> [&T; 2] {
    let count = sorted.len() - 1;
    [(count - 1) / 2, count / 2].map(|other| &sorted[other + usize::from(other >= index)])
}

/// Divides `duration_ns` by `count`, or by 1 if `count` is 0.
pub(crate) fn divide_duration(duration_ns: i64, count: impl TryInto<i64>) -> i64 {
    duration_ns / count.try_into().unwrap_or(i64::MAX).max(1)
}

/// Returns `part / total`, or 0 if `total` is 0.
pub(crate) fn compute_ratio(part: i64, total: i64) -> f64 {
    if total == 0 { 0.0 } else { part as f64 / total as f64 }
}

/// Returns the bandwidth in GB/s, or 0 if `duration_ns` is not positive.
pub(crate) fn compute_bandwidth(byte_count: u64, duration_ns: f64) -> f64 {
    if duration_ns > 0.0 { byte_count as f64 / duration_ns } else { 0.0 }
}
