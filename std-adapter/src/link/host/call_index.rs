//! Finds the API call that was in progress on a thread at a given time.
//!
//! A host record has no reference to its call. It belongs to the call with `start < time <= end`.

use std::cmp::Reverse;
use std::num::NonZeroU32;

use ascprof_core::code::ReportLevel;
use ascprof_core::time::Ticks;

use crate::base::Map;
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::parallel::map_items;
use crate::base::search::{CachedKeyMap, SearchCursor};
use crate::model::{ApiCall, ApiCallTable};

/// The levels whose calls enclose records, outermost first.
const LEVELS: [ReportLevel; 4] =
    [ReportLevel::ACL, ReportLevel::MODEL, ReportLevel::NODE, ReportLevel::HCCL];

/// The maximum nesting depth of calls of one level. Real dumps reach three or four.
const MAX_DEPTH: usize = 32;

/// The calls of one thread, for each of [`LEVELS`].
type ThreadCalls = [LevelCalls; LEVELS.len()];

/// The calls of each thread and level, sorted by start time.
pub(crate) struct CallIndex {
    threads: Map<u32, ThreadCalls>,
}

/// Collects calls in any order.
#[derive(Default)]
pub(super) struct CallIndexBuilder {
    threads: CachedKeyMap<u32, ThreadCalls>,
}

#[derive(Default)]
struct LevelCalls {
    intervals: Vec<CallInterval>,
    /// Index of the enclosing call for each entry of `intervals`. Empty if no calls overlap.
    parent_indices: Vec<Option<Id<CallInterval>>>,
}

#[derive(Clone, Copy)]
struct CallInterval {
    start: Ticks,
    /// `None` if the duration exceeds 32 bits.
    duration_ticks: Option<NonZeroU32>,
    call: Id<ApiCall>,
}

impl CallInterval {
    #[inline]
    fn get_end(&self, calls: &ApiCallTable) -> Ticks {
        match self.duration_ticks {
            Some(duration) => Ticks(self.start.0 + u64::from(duration.get())),
            None => calls.get(self.call).end,
        }
    }
}

impl CallIndexBuilder {
    #[inline]
    pub fn add_call(&mut self, call_id: Id<ApiCall>, call: &ApiCall, level: ReportLevel) {
        if let Some(level_index) = find_level_index(level)
            && call.start < call.end
        {
            let duration = u32::try_from(call.end.duration_since(call.start)).ok();
            let duration_ticks = duration.and_then(NonZeroU32::new);
            let interval = CallInterval { start: call.start, duration_ticks, call: call_id };
            self.threads.get_or_insert_with(call.thread_id, ThreadCalls::default)[level_index]
                .intervals
                .push_compact(interval);
        }
    }

    pub fn build(self, calls: &ApiCallTable) -> CallIndex {
        let mut threads: Map<_, _> = self.threads.into_entries().collect();
        let levels = threads.values_mut().flat_map(|thread| thread.iter_mut().zip(LEVELS));
        map_items(levels, |(level_calls, level)| level_calls.sort_calls(level, calls));
        CallIndex { threads }
    }
}

impl LevelCalls {
    fn sort_calls(&mut self, level: ReportLevel, calls: &ApiCallTable) {
        let Self { intervals, parent_indices } = self;
        if intervals.is_sorted_by(|previous, next| previous.get_end(calls) <= next.start) {
            return;
        }
        intervals.sort_by_key(|interval| (interval.start, Reverse(interval.get_end(calls))));
        if level == ReportLevel::NODE {
            *parent_indices = find_parent_indices(intervals, calls);
        } else {
            // At the other levels, only the outermost call is used.
            intervals.dedup_by(|next, previous| next.start < previous.get_end(calls));
        }
    }
}

#[inline]
fn find_level_index(level: ReportLevel) -> Option<usize> {
    LEVELS.iter().position(|&candidate| candidate == level)
}

fn find_parent_indices(
    intervals: &[CallInterval],
    calls: &ApiCallTable,
) -> Vec<Option<Id<CallInterval>>> {
    let mut parent_indices = Vec::with_capacity(intervals.len());
    let mut stack: Vec<Id<CallInterval>> = Vec::new();
    for (index, interval) in Id::enumerate(intervals) {
        while stack.pop_if(|top| intervals[*top].get_end(calls) <= interval.start).is_some() {}
        parent_indices.push(stack.last().copied());
        if stack.len() < MAX_DEPTH {
            stack.push(index);
        }
    }
    parent_indices
}

/// The table of API calls and its index.
#[derive(Clone, Copy)]
pub(super) struct IndexedCalls<'a> {
    pub table: &'a ApiCallTable,
    pub index: &'a CallIndex,
}

/// Looks up calls. It is fastest when the times of each thread are in ascending order.
pub(super) struct CallFinder<'a> {
    calls: IndexedCalls<'a>,
    threads: CachedKeyMap<u32, ThreadCallFinder<'a>>,
}

impl<'a> CallFinder<'a> {
    pub fn new(calls: IndexedCalls<'a>) -> Self {
        Self { calls, threads: CachedKeyMap::default() }
    }

    #[inline]
    pub fn select_thread(&mut self, thread_id: u32) -> &mut ThreadCallFinder<'a> {
        let IndexedCalls { table, index } = self.calls;
        self.threads.get_or_insert_with(thread_id, || ThreadCallFinder {
            table,
            levels: index.threads.get(&thread_id),
            cursors: Default::default(),
        })
    }
}

/// The calls of one thread, with a search cursor for each level.
pub(super) struct ThreadCallFinder<'a> {
    table: &'a ApiCallTable,
    levels: Option<&'a ThreadCalls>,
    cursors: [SearchCursor; LEVELS.len()],
}

impl<'a> ThreadCallFinder<'a> {
    /// Returns the innermost call of `level` that encloses `time`.
    #[inline(always)]
    pub fn find_call(&mut self, level: ReportLevel, time: Ticks) -> Option<Id<ApiCall>> {
        self.find_call_with_start(level, time).map(|(call, _)| call)
    }

    /// Like [`Self::find_call`], but also returns the start time of the call.
    #[inline(always)]
    pub fn find_call_with_start(
        &mut self,
        level: ReportLevel,
        time: Ticks,
    ) -> Option<(Id<ApiCall>, Ticks)> {
        let interval = self.find_interval(find_level_index(level)?, time)?;
        Some((interval.call, interval.start))
    }

    /// Returns the innermost call of any level that encloses `time`.
    pub fn find_innermost_call(&mut self, time: Ticks) -> Option<Id<ApiCall>> {
        let intervals = (0..LEVELS.len()).filter_map(|index| self.find_interval(index, time));
        intervals.max_by_key(|interval| interval.start).map(|interval| interval.call)
    }

    #[inline(always)]
    fn find_interval(&mut self, level_index: usize, time: Ticks) -> Option<&'a CallInterval> {
        let LevelCalls { intervals, parent_indices } = &self.levels?[level_index];
        let started_count =
            self.cursors[level_index].partition_point(intervals, |interval| interval.start < time);
        let mut index = started_count.checked_sub(1)?;
        while intervals[index].get_end(self.table) < time {
            index = (*parent_indices.get(index)?)?.index();
        }
        Some(&intervals[index])
    }
}
