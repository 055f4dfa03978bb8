//! The idle time of a device over its run, so that ranks can be compared in a common period.

use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use crate::analysis::breakdown::{find_active_range, iter_idle_ranges};
use crate::base::span::CoverageIndex;
use crate::dataset::DeviceDataset;

const INTERVAL_COUNT: i64 = 128;

/// The field names are part of the serialized format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct IdleProfile {
    /// The start of the first operation.
    pub start_ns: i64,
    /// The end of the last operation.
    pub end_ns: i64,
    /// The idle time in each of equally long intervals.
    idle_ns: Vec<i64>,
}

impl IdleProfile {
    pub fn from_device(device: &dyn DeviceDataset) -> Option<Self> {
        let Range { start, end } = find_active_range(device)?;
        let mut profile = Self { start_ns: start.0, end_ns: end.0, idle_ns: Vec::new() };
        let idle_ranges: Vec<_> = iter_idle_ranges(device).cloned().collect();
        let coverage = CoverageIndex::new(&idle_ranges);
        for index in 0..INTERVAL_COUNT {
            let Range { start, end } = profile.get_interval(index);
            profile.idle_ns.push(coverage.measure_within(&(Nanos(start)..Nanos(end))));
        }
        Some(profile)
    }

    fn get_interval(&self, index: i64) -> Range<i64> {
        let length_ns = self.end_ns.saturating_sub(self.start_ns) / INTERVAL_COUNT + 1;
        let start_ns = self.start_ns.saturating_add(index.saturating_mul(length_ns));
        start_ns..start_ns.saturating_add(length_ns)
    }

    /// Estimates the idle time in `period`.
    pub(super) fn measure_within(&self, period: &Range<i64>) -> i64 {
        let mut total_ns = 0.0;
        for (index, &idle_ns) in (0..).zip(&self.idle_ns) {
            let Range { start, end } = self.get_interval(index);
            let overlap_ns = end.min(period.end).saturating_sub(start.max(period.start)).max(0);
            total_ns +=
                idle_ns as f64 * overlap_ns as f64 / end.saturating_sub(start).max(1) as f64;
        }
        total_ns as i64
    }
}
