//! Sums durations by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::statistics::sum_durations;
use crate::base::{DurationStats, Strings};
use crate::dataset::DeviceDataset;

/// The durations of all executions that have one name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NamedTotal {
    /// The name, or `N/A`.
    pub name: String,
    /// The durations.
    #[serde(flatten)]
    pub time: DurationStats,
}

/// Merges the `entries` that have the same name, and sorts them by descending total time.
pub(crate) fn group_by_name<'a>(
    entries: impl Iterator<Item = (&'a str, DurationStats)>,
) -> Vec<NamedTotal> {
    let mut groups = BTreeMap::<_, DurationStats>::new();
    for (name, time) in entries {
        groups.entry(name).or_default().merge(time);
    }
    let mut totals: Vec<_> =
        groups.into_iter().map(|(name, time)| NamedTotal { name: name.into(), time }).collect();
    totals.sort_by_key(|total| Reverse(total.time.total_ns));
    totals
}

/// Returns the sum of `totals` in nanoseconds.
pub(crate) fn sum_totals(totals: &[NamedTotal]) -> i64 {
    sum_durations(totals.iter().map(|total| total.time.total_ns))
}

/// Returns the time of each type of collective, without those of fused operators.
pub(crate) fn measure_collectives(
    device: &dyn DeviceDataset,
    strings: &Strings,
) -> Vec<NamedTotal> {
    let collectives = device.collectives().unwrap_or_default();
    group_by_name(collectives.iter().filter(|row| !row.is_fused).map(|row| {
        let duration_ns = row.time_range.end.duration_since(row.time_range.start);
        (&strings[row.op_type], DurationStats::from_duration(duration_ns))
    }))
}
