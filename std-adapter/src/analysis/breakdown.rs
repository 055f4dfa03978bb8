//! Splits a device's time into computing, exposed communication and idle time.

use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use crate::base::span::enclose_intervals;
use crate::base::statistics::{compute_mean, sum_durations};
use crate::dataset::{Activity, DeviceDataset};

/// A time range of a device, in three disjoint parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TimeBreakdown {
    /// At least one operator ran.
    pub computing_ns: i64,
    /// A collective ran, and no operator.
    pub exposed_communication_ns: i64,
    /// Neither ran.
    pub idle_ns: i64,
}

impl TimeBreakdown {
    /// The display names of the [`parts`](Self::parts).
    pub const NAMES: [&str; 3] = ["computing", "exposed communication", "idle"];

    /// The parts, in the order of the fields.
    pub fn parts(&self) -> [i64; 3] {
        [self.computing_ns, self.exposed_communication_ns, self.idle_ns]
    }

    pub(crate) fn to_named_parts(self) -> Vec<(&'static str, i64)> {
        Self::NAMES.into_iter().zip(self.parts()).collect()
    }

    /// The sum of the parts.
    pub fn total_ns(&self) -> i64 {
        sum_durations(self.parts())
    }

    /// Measures the time from the first kernel or collective to the last. Returns `None` if
    /// there is none with a start time.
    pub(crate) fn from_device(device: &dyn DeviceDataset) -> Option<Self> {
        let computing_ns = measure_activity(device, Activity::Computing);
        let exposed_communication_ns = measure_activity(device, Activity::ExposedCommunication);
        if computing_ns == 0 && exposed_communication_ns == 0 {
            return None;
        }
        let idle_ns = sum_lengths(iter_idle_ranges(device));
        Some(Self { computing_ns, exposed_communication_ns, idle_ns })
    }

    pub(crate) fn compute_mean(breakdowns: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        Some(Self {
            computing_ns: compute_mean(breakdowns.clone().map(|time| time.computing_ns))?,
            exposed_communication_ns: compute_mean(
                breakdowns.clone().map(|time| time.exposed_communication_ns),
            )?,
            idle_ns: compute_mean(breakdowns.map(|time| time.idle_ns))?,
        })
    }
}

/// Returns the total time of `activity` in nanoseconds.
pub(crate) fn measure_activity(device: &dyn DeviceDataset, activity: Activity) -> i64 {
    sum_lengths(device.activity_ranges(activity).iter())
}

/// Returns the time from the start of the first kernel or collective to the end of the last.
pub(super) fn find_active_range(device: &dyn DeviceDataset) -> Option<Range<Nanos>> {
    let activities = [Activity::Computing, Activity::Communication];
    let range_lists = activities.map(|activity| device.activity_ranges(activity));
    let outer_ranges = range_lists.iter().flat_map(|ranges| [ranges.first(), ranges.last()]);
    enclose_intervals(outer_ranges.flatten().cloned())
}

/// Iterates over the idle time ranges, without those between two selected parts of the run.
pub(super) fn iter_idle_ranges(device: &dyn DeviceDataset) -> impl Iterator<Item = &Range<Nanos>> {
    let ranges = device.activity_ranges(Activity::Free).iter();
    ranges.filter(|range| device.is_selected(Nanos(range.start.0.midpoint(range.end.0))))
}

fn sum_lengths<'a>(ranges: impl Iterator<Item = &'a Range<Nanos>>) -> i64 {
    sum_durations(ranges.map(|range| range.end.duration_since(range.start)))
}

/// The time of a device's other tasks outside its first and last kernel or collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OuterTimes {
    /// The time from the first task to the first kernel or collective.
    pub startup_ns: i64,
    /// The time from the last kernel or collective to the last task.
    pub shutdown_ns: i64,
}

impl OuterTimes {
    pub(crate) fn from_device(device: &dyn DeviceDataset) -> Option<Self> {
        let tasks = device.task_time_range()?;
        let active = find_active_range(device)?;
        Some(Self {
            startup_ns: active.start.duration_since(tasks.start),
            shutdown_ns: tasks.end.duration_since(active.end),
        })
    }

    pub(crate) fn compute_mean(times: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        Some(Self {
            startup_ns: compute_mean(times.clone().map(|time| time.startup_ns))?,
            shutdown_ns: compute_mean(times.map(|time| time.shutdown_ns))?,
        })
    }
}
