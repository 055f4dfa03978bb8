//! Finds the innermost of a thread's nested intervals at a given time.

use std::ops::Range;

use ascprof_core::time::Nanos;

use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::search::SearchCursor;

/// The intervals of one thread. An interval includes its end time.
#[derive(Debug)]
pub(crate) struct NestedIntervals<T> {
    /// The open intervals, outermost first.
    stack: Vec<OpenInterval<T>>,
    /// The times at which the innermost interval changes, in ascending order.
    transition_times: Vec<Nanos>,
    /// The innermost interval from each entry of `transition_times` on.
    innermost_ids: Vec<Option<Id<T>>>,
}

#[derive(Debug)]
struct OpenInterval<T> {
    id: Id<T>,
    end: Nanos,
}

impl<T> Default for NestedIntervals<T> {
    fn default() -> Self {
        Self { stack: Vec::new(), transition_times: Vec::new(), innermost_ids: Vec::new() }
    }
}

impl<T> NestedIntervals<T> {
    /// Adds `interval` and returns its parent. Intervals must be added in order of start time.
    pub fn push(&mut self, id: Id<T>, interval: Range<Nanos>) -> Option<Id<T>> {
        self.close_while(|end| end < interval.start);
        let parent = self.get_innermost_open();
        self.stack.push(OpenInterval { id, end: interval.end });
        self.record_transition(interval.start);
        parent
    }

    /// Closes the intervals that are still open.
    pub fn close_all(&mut self) {
        self.close_while(|_| true);
    }

    /// Returns the innermost interval that contains `time`. The search starts at `cursor`.
    #[inline]
    pub fn find_innermost(&self, time: Nanos, cursor: &mut SearchCursor) -> Option<Id<T>> {
        let count =
            cursor.partition_point(&self.transition_times, |&transition| transition <= time);
        *self.innermost_ids[..count].last()?
    }

    /// Returns the innermost open interval that ends at or after `time`.
    pub fn find_open_until(&self, time: Nanos) -> Option<Id<T>> {
        let count = self.stack.partition_point(|interval| interval.end >= time);
        self.stack[..count].last().map(|interval| interval.id)
    }

    fn get_innermost_open(&self) -> Option<Id<T>> {
        self.stack.last().map(|interval| interval.id)
    }

    /// Closes the innermost interval for as long as its end time satisfies `has_ended`.
    fn close_while(&mut self, has_ended: impl Fn(Nanos) -> bool) {
        while let Some(interval) = self.stack.pop_if(|interval| has_ended(interval.end)) {
            self.record_transition(interval.end.saturating_add(1));
        }
    }

    fn record_transition(&mut self, time: Nanos) {
        // Clamping keeps the times sorted if an interval ends after its parent.
        let time = self.transition_times.last().map_or(time, |&previous| previous.max(time));
        self.transition_times.push_compact(time);
        self.innermost_ids.push_compact(self.get_innermost_open());
    }
}
