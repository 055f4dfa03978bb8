//! Nests the API calls of each thread, and sums their total and self time.

use std::cmp::Reverse;
use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use super::HostOverhead;
use super::records::NamedInterval;
use crate::base::grow::CompactGrowth;
use crate::base::parallel::run_ordered;
use crate::base::search::CachedKeyMap;
use crate::base::{DurationStats, Map, StringId, Strings};
use crate::dataset::{ApiCallRow, Dataset};

/// The number of calls for which one time window is used.
const WINDOW_CALL_COUNT: usize = 1 << 14;

/// A dataset without a time index reads all calls for each window, so their number is bounded.
const MAX_WINDOW_COUNT: usize = 64;

/// The executions of one API on the host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostCallTotal {
    /// The name of the API.
    pub name: String,
    /// The durations, including nested calls.
    #[serde(flatten)]
    pub time: DurationStats,
    /// The total duration without nested calls.
    pub self_ns: i64,
}

/// The results of [`scan_calls`].
#[derive(Default)]
pub(super) struct CallScan {
    usages: Map<StringId, CallUsage>,
    /// The calls that no other call encloses, by thread id and start time.
    pub outermost_calls: Map<u32, Vec<NamedInterval>>,
    /// The calls that are a [`HostOverhead`], in any order.
    pub overhead_calls: Vec<(HostOverhead, ApiCallRow)>,
}

#[derive(Clone, Copy)]
struct CallUsage {
    time: DurationStats,
    nested_ns: i64,
    overhead: Option<HostOverhead>,
}

/// Scans the calls that overlap `time_range` and satisfy `is_selected`.
pub(super) fn scan_calls(
    dataset: &dyn Dataset,
    time_range: &Range<Nanos>,
    is_selected: impl Fn(&ApiCallRow) -> bool + Sync,
) -> CallScan {
    let calls = dataset.api_calls().unwrap_or_default();
    let mut scan = CallScan::default();
    run_ordered(
        &split_into_windows(dataset, time_range),
        |window, (thread_calls, window_scan): &mut (CachedKeyMap<u32, Vec<_>>, CallScan)| {
            for indices in dataset.find_api_calls(window.start..=window.end) {
                for call in calls.iter_range(indices) {
                    if call.start < window.end && window.start <= call.end && is_selected(&call) {
                        thread_calls.get_or_insert_with(call.thread_id, Vec::new).push(call);
                    }
                }
            }
            // A call that starts before `window` was added by an earlier window, if there is one.
            let min_start =
                if window.start == time_range.start { Nanos(i64::MIN) } else { window.start };
            for (&thread_id, calls) in thread_calls.iter_mut() {
                window_scan.add_thread(thread_id, calls, min_start, dataset.strings());
                calls.clear();
            }
        },
        |(_, window_scan)| scan.append(std::mem::take(window_scan)),
    );
    scan
}

fn split_into_windows(dataset: &dyn Dataset, time_range: &Range<Nanos>) -> Vec<Range<Nanos>> {
    let index_ranges = dataset.find_api_calls(time_range.start..=time_range.end);
    let call_count: usize = index_ranges.iter().map(Range::len).sum();
    let window_count = call_count.div_ceil(WINDOW_CALL_COUNT).clamp(1, MAX_WINDOW_COUNT);
    let window_ns = time_range.end.duration_since(time_range.start) / window_count as i64;
    let mut windows = Vec::new();
    let mut start = time_range.start;
    for _ in 0..window_count {
        let end = start.saturating_add(window_ns.saturating_add(1)).min(time_range.end);
        if start < end {
            windows.push(start..end);
        }
        start = end;
    }
    windows
}

impl CallScan {
    /// Adds those of `calls` that start at or after `min_start`. The others may enclose them.
    fn add_thread(
        &mut self,
        thread_id: u32,
        calls: &mut [ApiCallRow],
        min_start: Nanos,
        strings: &Strings,
    ) {
        // A raw dump records calls on return, so they are already in this order.
        calls.sort_by_key(|call| (call.end, Reverse(call.start)));
        let mut outermost_calls = Vec::new();
        // Each enclosing call, with the total duration of its direct children.
        let mut stack = Vec::<(&ApiCallRow, i64)>::new();
        for call in calls.iter().rev() {
            while let Some((parent, nested_ns)) =
                stack.pop_if(|(parent, _)| call.start < parent.start)
            {
                self.add_call(parent, nested_ns, min_start, strings);
            }
            match stack.last_mut() {
                _ if call.start < min_start => {}
                Some((_, nested_ns)) => *nested_ns = nested_ns.saturating_add(call.duration_ns()),
                None => outermost_calls.push(NamedInterval::new(call.name, call.start..call.end)),
            }
            stack.push((call, 0));
        }
        for (call, nested_ns) in stack {
            self.add_call(call, nested_ns, min_start, strings);
        }
        if !outermost_calls.is_empty() {
            outermost_calls.reverse();
            self.outermost_calls.insert(thread_id, outermost_calls);
        }
    }

    #[inline]
    fn add_call(&mut self, call: &ApiCallRow, nested_ns: i64, min_start: Nanos, strings: &Strings) {
        let usage = self.usages.entry(call.name).or_insert_with(|| CallUsage {
            time: DurationStats::default(),
            nested_ns: 0,
            overhead: HostOverhead::from_name(&strings[call.name]),
        });
        usage.nested_ns = usage.nested_ns.saturating_add(nested_ns);
        if call.start >= min_start {
            usage.time.merge(DurationStats::from_duration(call.duration_ns()));
            if let Some(overhead) = usage.overhead {
                self.overhead_calls.push((overhead, *call));
            }
        }
    }

    /// Adds the scan of the next window.
    fn append(&mut self, mut next: Self) {
        for (name, usage) in next.usages {
            let merged = self.usages.entry(name).and_modify(|merged| {
                merged.time.merge(usage.time);
                merged.nested_ns = merged.nested_ns.saturating_add(usage.nested_ns);
            });
            merged.or_insert(usage);
        }
        for (thread_id, mut calls) in next.outermost_calls {
            self.outermost_calls.entry(thread_id).or_default().append_compact(&mut calls);
        }
        self.overhead_calls.append_compact(&mut next.overhead_calls);
    }

    /// Returns the total of each API, by descending self time.
    pub fn list_totals(&self, strings: &Strings) -> Vec<HostCallTotal> {
        merge_call_totals(self.usages.iter().map(|(&name, usage)| HostCallTotal {
            name: strings[name].into(),
            time: usage.time,
            self_ns: usage.time.total_ns.saturating_sub(usage.nested_ns).max(0),
        }))
    }
}

/// Merges the `totals` that have the same name, and sorts them by descending self time.
pub(super) fn merge_call_totals(totals: impl Iterator<Item = HostCallTotal>) -> Vec<HostCallTotal> {
    let mut totals: Vec<_> = totals.collect();
    totals.sort_unstable();
    totals.dedup_by(|next, merged| {
        let is_duplicate = next.name == merged.name;
        if is_duplicate {
            merged.time.merge(next.time);
            merged.self_ns = merged.self_ns.saturating_add(next.self_ns);
        }
        is_duplicate
    });
    totals.sort_by_key(|total| Reverse(total.self_ns));
    totals
}
