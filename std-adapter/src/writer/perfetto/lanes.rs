//! Assigns the slices of a thread to lanes in which they nest.
//!
//! Perfetto has no event with a duration: an end event closes the last open slice of its track.
//! It orders events by time, and events with equal times by file order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::runs::{SortedRun, merge_runs};
use crate::base::grow::CompactGrowth;

/// Perfetto rejects slices that are nested much deeper.
const MAX_DEPTH: usize = 200;

/// Slices of one thread, as records from [`encode_slice`].
pub type SliceRun = SortedRun<3>;

/// The index of the field of a [`SliceRun`] that contains the slice index.
pub const SLICE_INDEX_FIELD: usize = 1;

/// The time and slice index of a begin or end event, by which Perfetto orders it.
type EventKey = (u64, u32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SlicePlacement {
    /// Lane 0 has all slices that nest. The slices of any other lane do not overlap.
    Lane(u32),
    /// The slice is an omitted placeholder. Its flows attach to the slice with this index.
    ReplacedBy(u32),
}

impl SlicePlacement {
    pub fn lane(self) -> Option<u32> {
        match self {
            Self::Lane(lane) => Some(lane),
            Self::ReplacedBy(_) => None,
        }
    }
}

/// Returns the record of a slice. `times` are below 2^63, and `slice_index` counts in file order.
///
/// A placeholder is an instant that only anchors a flow point. It is needed if no slice starts at
/// its time, so it sorts after those that do.
#[inline]
pub fn encode_slice(times: Range<u64>, slice_index: u64, is_placeholder: bool) -> [u64; 3] {
    [times.start << 1 | u64::from(is_placeholder), slice_index, times.end - times.start]
}

/// Places the slices of one thread, which it receives as runs in file order.
#[derive(Default)]
pub struct SlicePlacer {
    buffered_runs: Vec<SliceRun>,
    buffered_size: usize,
    /// The largest sort key of all slices so far.
    max_key: u64,
    /// The largest sort key of the slices that are no longer buffered.
    max_placed_key: u64,
    /// Whether any run started before the last slice of an earlier run.
    has_interleaved_runs: bool,
    /// Whether a slice starts before one that was already placed, which invalidates the result.
    pub has_late_slice: bool,
    allocator: LaneAllocator,
    /// The begin event of the last placed slice that is not a placeholder.
    last_begin: Option<EventKey>,
    placements: Vec<(u32, SlicePlacement)>,
}

impl SlicePlacer {
    /// Buffers `run`. If all runs were in time order and the earlier ones exceed
    /// `max_buffered_size` bytes, those are placed first, on the assumption that the order continues.
    pub fn add_run(&mut self, run: SliceRun, max_buffered_size: usize) {
        let Some(key_range) = &run.key_range else { return };
        self.has_late_slice |= *key_range.start() < self.max_placed_key;
        self.has_interleaved_runs |= *key_range.start() < self.max_key;
        if self.buffered_size > max_buffered_size && !self.has_interleaved_runs {
            self.place_buffered_runs();
        }
        self.max_key = self.max_key.max(*key_range.end());
        self.buffered_size += run.get_size_in_bytes();
        self.buffered_runs.push(run);
    }

    pub fn place_buffered_runs(&mut self) {
        let Self { buffered_runs, allocator, last_begin, placements, .. } = self;
        merge_runs(buffered_runs, |[sort_key, slice_index, duration]| {
            let start_time = sort_key >> 1;
            let is_placeholder = sort_key & 1 == 1;
            let slice_index = slice_index as u32;
            if !is_placeholder {
                *last_begin = Some((start_time, slice_index));
                let lane = allocator.allocate_lane(start_time..start_time + duration, slice_index);
                if lane > 0 {
                    placements.push_compact((slice_index, SlicePlacement::Lane(lane)));
                }
            } else if let Some((begin_time, begin_index)) = *last_begin
                && begin_time == start_time
            {
                placements.push_compact((slice_index, SlicePlacement::ReplacedBy(begin_index)));
            }
        });
        self.buffered_runs.clear();
        self.buffered_size = 0;
        self.max_placed_key = self.max_key;
    }

    /// Returns the index and placement of each slice that is not in lane 0.
    pub fn into_placements(mut self) -> Vec<(u32, SlicePlacement)> {
        self.place_buffered_runs();
        self.placements
    }
}

#[derive(Default)]
struct LaneAllocator {
    /// The ends of the open slices of lane 0, outermost first.
    open_ends: Vec<EventKey>,
    /// The end of the last slice of each other lane, with the lane.
    overflow_lanes: BinaryHeap<Reverse<(EventKey, u32)>>,
}

impl LaneAllocator {
    #[inline]
    fn allocate_lane(&mut self, interval: Range<u64>, slice_index: u32) -> u32 {
        // An instant opens no slice, so it fits in any lane.
        if interval.start == interval.end {
            return 0;
        }
        let begin = (interval.start, slice_index);
        let end = (interval.end, slice_index);
        while self.open_ends.pop_if(|open_end| *open_end < begin).is_some() {}
        let is_nested = self.open_ends.last().is_none_or(|&(end_time, _)| interval.end <= end_time);
        if is_nested && self.open_ends.len() < MAX_DEPTH {
            self.open_ends.push(end);
            return 0;
        }
        let lane = match self.overflow_lanes.peek() {
            Some(&Reverse((lane_end, lane))) if lane_end < begin => {
                self.overflow_lanes.pop();
                lane
            }
            _ => self.overflow_lanes.len() as u32 + 1,
        };
        self.overflow_lanes.push(Reverse((end, lane)));
        lane
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Returns a placer that has received `intervals` in runs of three.
    fn create_placer(intervals: &[Range<u64>], max_buffered_size: usize) -> SlicePlacer {
        let indexed_intervals = (0..).zip(intervals.iter().cloned());
        let records: Vec<_> = indexed_intervals
            .map(|(index, interval)| encode_slice(interval, index, false))
            .collect();
        let mut placer = SlicePlacer::default();
        for run_records in records.chunks(3) {
            placer.add_run(SliceRun::new(run_records.to_vec()), max_buffered_size);
        }
        placer
    }

    /// Returns the lane of each of `intervals`.
    fn assign_lanes(intervals: &[Range<u64>]) -> Vec<u32> {
        let mut lanes = vec![0; intervals.len()];
        for (slice_index, placement) in create_placer(intervals, usize::MAX).into_placements() {
            lanes[slice_index as usize] = placement.lane().unwrap();
        }
        lanes
    }

    proptest! {
        #[test]
        fn closes_every_slice_at_its_end_time(
            slices in prop::collection::vec((0..12u64, 1..8u64), 0..40),
        ) {
            let intervals: Vec<_> =
                slices.into_iter().map(|(start, duration)| start..start + duration).collect();
            let mut events = Vec::new();
            for (index, lane) in assign_lanes(&intervals).into_iter().enumerate() {
                let interval = &intervals[index];
                events.push((lane, interval.start, index, Some(interval.end)));
                events.push((lane, interval.end, index, None));
            }
            events.sort();
            let mut open_ends = Vec::new();
            for (_, time, _, end_time) in events {
                match end_time {
                    Some(end_time) => open_ends.push(end_time),
                    None => prop_assert_eq!(open_ends.pop(), Some(time)),
                }
            }
        }

        #[test]
        fn places_ordered_runs_early_with_equal_result(
            slices in prop::collection::vec((0..3u64, 1..8u64), 0..40),
        ) {
            let mut intervals = Vec::new();
            let mut start = 0;
            for (gap, duration) in slices {
                start += gap;
                intervals.push(start..start + duration);
            }
            let placer = create_placer(&intervals, 0);
            prop_assert!(!placer.has_late_slice);
            prop_assert_eq!(placer.buffered_runs.len(), intervals.len().min(1));
            let expected = create_placer(&intervals, usize::MAX).into_placements();
            prop_assert_eq!(placer.into_placements(), expected);
        }
    }

    #[test]
    fn keeps_nested_slices_in_first_lane() {
        let lanes = assign_lanes(&[0..10, 0..4, 4..10, 8..12, 12..20, 15..25]);
        assert_eq!(lanes, [0, 0, 0, 1, 0, 1]);
    }
}
