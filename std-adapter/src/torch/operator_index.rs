//! Finds the range that issued an API call, a mark or an allocation.

use std::collections::BTreeMap;

use ascprof_core::code::ReportLevel;
use ascprof_core::time::{CounterClock, Nanos};

use super::queue::QueueOperation;
use super::ranges::{RangeTable, TorchRange};
use crate::base::id::Id;
use crate::base::nested_intervals::NestedIntervals;
use crate::base::parallel::map_chunks_mut;
use crate::base::search::{CachedKeyMap, SearchCursor};
use crate::model::{HostMark, HostModel};

/// Ranges and dequeues by thread id and time. It is as large as the ranges, so it is dropped after
/// linking.
pub(super) struct OperatorIndex<'a> {
    pub ranges: &'a RangeTable,
    pub thread_ranges: BTreeMap<u32, NestedIntervals<TorchRange>>,
    /// Sorted by thread id and start time.
    pub dequeues: &'a [QueueOperation],
}

impl OperatorIndex<'_> {
    pub fn create_finder(&self) -> OperatorFinder<'_> {
        OperatorFinder { index: self, threads: CachedKeyMap::default() }
    }

    /// Returns, for each of `marks`, the range that issued both its start and its end.
    pub fn find_mark_ranges(&self, marks: &[HostMark]) -> Vec<Option<Id<TorchRange>>> {
        let mut finder = self.create_finder();
        let range_ids = marks.iter().map(|mark| {
            let thread = finder.select_thread(mark.thread_id);
            let start_range = thread.find_issuing_range(mark.start)?;
            let end_range = thread.find_issuing_range(mark.end)?;
            (start_range == end_range).then_some(start_range)
        });
        range_ids.collect()
    }

    /// Returns the innermost issuing range of each API call; `None` if the call launched nothing.
    pub fn find_call_ranges(
        &self,
        host: &HostModel,
        clock: CounterClock,
    ) -> Vec<Option<Id<TorchRange>>> {
        let calls = &host.calls;
        let mut has_tasks = vec![false; calls.len()];
        for call in host.tasks.iter().filter_map(|host_task| host_task.call) {
            has_tasks[call.index()] = true;
        }
        let fallback_ranges = self.build_fallback_ranges();
        let mut call_ranges = vec![None; calls.len()];
        map_chunks_mut(&mut call_ranges, |first_index, chunk| {
            let mut finder = self.create_finder();
            let mut fallback_cursor = SearchCursor::default();
            for (call_id, range_id) in (first_index..).map(Id::new).zip(chunk) {
                if !has_tasks[call_id.index()] && calls.get_type(call_id).level != ReportLevel::NODE
                {
                    continue;
                }
                let call = calls.get(call_id);
                let time = clock.convert_timestamp(call.start);
                let thread = finder.select_thread(call.thread_id);
                *range_id = thread.find_issuing_range(time);
                if range_id.is_none() && thread.ranges.is_none() {
                    *range_id = fallback_ranges.find_innermost(time, &mut fallback_cursor);
                }
            }
        });
        call_ranges
    }

    /// Nests the ranges of all threads if there are no dequeues. In that case only the time links a
    /// launch on a thread without ranges to a range.
    fn build_fallback_ranges(&self) -> NestedIntervals<TorchRange> {
        let mut intervals = NestedIntervals::default();
        if self.dequeues.is_empty() {
            for (id, range) in Id::enumerate(&self.ranges.entries) {
                intervals.push(id, range.start..range.end);
            }
            intervals.close_all();
        }
        intervals
    }
}

/// Looks up ranges and dequeues. It is fastest when the times of each thread are in ascending order.
pub(super) struct OperatorFinder<'a> {
    index: &'a OperatorIndex<'a>,
    threads: CachedKeyMap<u32, ThreadOperatorFinder<'a>>,
}

impl<'a> OperatorFinder<'a> {
    #[inline]
    pub fn select_thread(&mut self, thread_id: u32) -> &mut ThreadOperatorFinder<'a> {
        let OperatorIndex { thread_ranges, dequeues, .. } = self.index;
        self.threads.get_or_insert_with(thread_id, || ThreadOperatorFinder {
            ranges: thread_ranges.get(&thread_id),
            dequeues: SearchCursor::default()
                .find_equal_range(dequeues, thread_id, |dequeue| dequeue.thread_id),
            range_cursor: SearchCursor::default(),
            dequeue_cursor: SearchCursor::default(),
        })
    }
}

/// The ranges and dequeues of one thread, each with a search cursor.
pub(super) struct ThreadOperatorFinder<'a> {
    ranges: Option<&'a NestedIntervals<TorchRange>>,
    dequeues: &'a [QueueOperation],
    range_cursor: SearchCursor,
    dequeue_cursor: SearchCursor,
}

impl<'a> ThreadOperatorFinder<'a> {
    /// Returns the innermost range that contains `time`.
    #[inline]
    pub fn find_range(&mut self, time: Nanos) -> Option<Id<TorchRange>> {
        self.ranges?.find_innermost(time, &mut self.range_cursor)
    }

    /// Returns the dequeue that contains `time`.
    #[inline]
    pub fn find_dequeue(&mut self, time: Nanos) -> Option<&'a QueueOperation> {
        let count =
            self.dequeue_cursor.partition_point(self.dequeues, |dequeue| dequeue.start <= time);
        self.dequeues[..count].last().filter(|dequeue| time <= dequeue.end)
    }

    /// Returns the range that issued the work at `time`, directly or through the task queue.
    #[inline]
    fn find_issuing_range(&mut self, time: Nanos) -> Option<Id<TorchRange>> {
        match self.find_dequeue(time) {
            Some(dequeue) => dequeue.issuing_range,
            None => self.find_range(time),
        }
    }
}
