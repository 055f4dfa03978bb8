//! The time ranges in which a device computed, communicated or was idle.

use std::ops::Range;

use ascprof_core::time::Nanos;

use super::{DeviceDataset, OperationKind};
use crate::base::parallel::{join, run_ordered_on_ranges};
use crate::base::span::{append_interval, enclose_intervals, merge_intervals, subtract_intervals};

/// The state of a device in the overlap analysis. The values are msprof's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// At least one operator ran.
    Computing = 0,
    /// At least one collective ran.
    Communication = 1,
    /// A collective ran, and no operator.
    ExposedCommunication = 2,
    /// Neither ran.
    Free = 3,
}

impl Activity {
    /// Every activity.
    pub const ALL: [Self; 4] =
        [Self::Computing, Self::Communication, Self::ExposedCommunication, Self::Free];
}

/// The sorted, disjoint time ranges of each [`Activity`].
#[derive(Debug, Default)]
pub struct ActivityRanges([Vec<Range<Nanos>>; 4]);

impl ActivityRanges {
    /// Returns the ranges of `activity`.
    pub fn get_intervals(&self, activity: Activity) -> &[Range<Nanos>] {
        &self.0[activity as usize]
    }

    /// Derives the ranges from the operations and collectives of `device`. Idle time is counted
    /// from the first of them to the last.
    pub fn from_device(device: &dyn DeviceDataset) -> Self {
        let Some(operations) = device.operations() else { return Self::default() };
        let mut computing = Vec::new();
        let mut communication = Vec::new();
        run_ordered_on_ranges(
            operations.index_count(),
            |indices, chunk: &mut [Vec<_>; 2]| {
                for operation in operations.iter_range(indices.clone()) {
                    let is_communication = operation.kind != OperationKind::Kernel;
                    let ranges = &mut chunk[usize::from(is_communication)];
                    append_interval(ranges, operation.start..operation.end);
                }
            },
            |chunk| {
                for (ranges, merged) in chunk.iter_mut().zip([&mut computing, &mut communication]) {
                    for range in ranges.drain(..) {
                        append_interval(merged, range);
                    }
                }
            },
        );
        let collectives = device.collectives().unwrap_or_default();
        communication
            .extend(collectives.iter().filter(|row| row.is_fused).map(|row| row.time_range));
        communication.sort_by_key(|range| range.start);
        Self::new(computing, merge_intervals(communication), None)
    }

    /// `computing` and `communication` are merged intervals. Idle time is counted in the interval
    /// that encloses them and `bounds`.
    pub(crate) fn new(
        computing: Vec<Range<Nanos>>,
        communication: Vec<Range<Nanos>>,
        bounds: Option<Range<Nanos>>,
    ) -> Self {
        let outer_intervals =
            [computing.first(), computing.last(), communication.first(), communication.last()];
        let total_interval =
            enclose_intervals(outer_intervals.into_iter().flatten().cloned().chain(bounds));
        let (free, exposed) = join(
            || {
                let gaps = subtract_intervals(total_interval.as_slice(), &communication);
                subtract_intervals(&gaps, &computing)
            },
            || subtract_intervals(&communication, &computing),
        );
        Self([computing, communication, exposed, free])
    }
}
