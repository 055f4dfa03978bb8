//! Measures the time that kernels lose to a lowered clock.

use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use crate::base::span::CoverageIndex;
use crate::dataset::{Activity, DeviceDataset};

/// A clock counts as lowered at this fraction of the nominal one, or less.
const MAX_LOWERED_RATIO: f64 = 0.95;

/// The time in which a device computed at a lowered clock. An idle device lowers it at no cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct FrequencyDrop {
    pub nominal_megahertz: u32,
    pub min_megahertz: u32,
    pub computing_ns: i64,
    /// The part of `computing_ns` that the nominal clock would save, if kernels scale with it.
    pub lost_ns: i64,
}

impl FrequencyDrop {
    pub fn from_device(device: &dyn DeviceDataset) -> Option<Self> {
        let rows: Vec<_> = device.frequencies()?.iter().filter(|row| row.megahertz > 0).collect();
        let max_megahertz = rows.iter().map(|row| row.megahertz).max();
        let nominal_megahertz = device.describe_hardware().megahertz.or(max_megahertz)?;
        let ends = rows.iter().skip(1).map(|row| row.time).chain([Nanos(i64::MAX)]);
        let mut lowered_ranges = Vec::<(u32, Range<Nanos>)>::new();
        for (row, end) in rows.iter().zip(ends) {
            if f64::from(row.megahertz) <= MAX_LOWERED_RATIO * f64::from(nominal_megahertz) {
                lowered_ranges.push((row.megahertz, row.time..end));
            }
        }
        lowered_ranges.first()?;

        let computing = CoverageIndex::new(device.activity_ranges(Activity::Computing));
        let mut total = Self {
            nominal_megahertz,
            min_megahertz: nominal_megahertz,
            computing_ns: 0,
            lost_ns: 0,
        };
        for (megahertz, time_range) in lowered_ranges {
            let computing_ns = computing.measure_within(&time_range);
            if computing_ns > 0 {
                let lost_share = 1.0 - f64::from(megahertz) / f64::from(nominal_megahertz);
                let lost_ns = (computing_ns as f64 * lost_share).round() as i64;
                total.min_megahertz = total.min_megahertz.min(megahertz);
                total.computing_ns = total.computing_ns.saturating_add(computing_ns);
                total.lost_ns = total.lost_ns.saturating_add(lost_ns);
            }
        }
        (total.computing_ns > 0).then_some(total)
    }
}
