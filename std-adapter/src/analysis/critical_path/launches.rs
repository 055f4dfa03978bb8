//! Relates the order of launches to the host's synchronizations and to the device's backlog.

use std::ops::Range;

use ascprof_core::time::Nanos;

use super::clock::SignedTime;
use super::node::{LaunchKind, OperationNode};
use crate::base::id::Id;
use crate::base::search::SearchCursor;
use crate::base::span::append_interval;
use crate::base::statistics::select_percentile;
use crate::dataset::ApiCallRow;

/// The number of queued operations from which a full queue may block a launch.
const FULL_QUEUE_LEN: usize = 512;

/// The recorded launches of a device, by time.
pub(super) struct LaunchOrder(Vec<(Nanos, Id<OperationNode>)>);

impl LaunchOrder {
    pub fn new(nodes: &[OperationNode]) -> Self {
        let mut launches = Vec::with_capacity(nodes.len());
        for (id, node) in Id::enumerate(nodes) {
            if node.launch_kind == LaunchKind::Recorded {
                launches.push((node.launch_time, id));
            }
        }
        launches.sort_by_key(|&(time, _)| time);
        Self(launches)
    }

    /// Makes each operation depend on the one launched before it, if that had ended at its start.
    pub fn add_dependencies(&self, nodes: &mut [OperationNode]) {
        for pair in self.0.windows(2) {
            let [previous_id, id] = [pair[0].1, pair[1].1];
            if previous_id < id && nodes[previous_id].end <= nodes[id].start {
                nodes[id].dependencies[OperationNode::LAUNCH_DEPENDENCY] = Some(previous_id);
            }
        }
    }

    /// Returns those of the sorted `calls` in which nothing was launched, without nested ones.
    /// Another thread's synchronization does not delay the launches that occur during it.
    pub fn select_blocking_calls(&self, calls: &[ApiCallRow]) -> Vec<ApiCallRow> {
        let mut cursor = SearchCursor::default();
        let mut blocking_calls = Vec::<ApiCallRow>::new();
        for call in calls {
            let next_index = cursor.partition_point(&self.0, |&(time, _)| time <= call.start);
            if self.0.get(next_index).is_some_and(|&(time, _)| time < call.end) {
                continue;
            }
            match blocking_calls.last_mut() {
                Some(last) if call.start < last.end => last.end = last.end.max(call.end),
                _ => blocking_calls.push(*call),
            }
        }
        blocking_calls
    }

    /// For each of the sorted `calls`, returns its end and the last operation to end of those that
    /// were launched before it.
    pub fn find_awaited_operations<'a>(
        &self,
        nodes: &[OperationNode],
        calls: impl Iterator<Item = &'a ApiCallRow>,
    ) -> Vec<(Id<OperationNode>, Nanos)> {
        let mut launches = self.0.iter().peekable();
        let mut awaited = Vec::new();
        for call in calls {
            let earlier = std::iter::from_fn(|| launches.next_if(|(time, _)| *time <= call.start));
            let last_id = earlier.map(|&(_, id)| id).max_by_key(|&id| nodes[id].end);
            awaited.extend(last_id.map(|id| (id, call.end)));
        }
        awaited
    }

    /// Returns the host time in which a full queue presumably blocked launches: the excess over the
    /// usual time between two launches, while many operations were queued.
    pub fn find_backpressure(&self, nodes: &[OperationNode]) -> Vec<Range<Nanos>> {
        let mut cursor = SearchCursor::default();
        let mut usual_intervals = Vec::new();
        let mut queued_ranges = Vec::new();
        for pair in self.0.windows(2) {
            let [(previous_time, _), (time, id)] = [pair[0], pair[1]];
            let started_count = cursor.partition_point(nodes, |node| node.start <= time);
            if id.index() >= started_count + FULL_QUEUE_LEN {
                queued_ranges.push(previous_time..time);
            } else {
                usual_intervals.push(time.duration_since(previous_time));
            }
        }
        let usual_ns = select_percentile(&mut usual_intervals, 90).unwrap_or(i64::MAX);
        let mut blocked_ranges = Vec::new();
        for range in queued_ranges {
            append_interval(&mut blocked_ranges, range.start..range.end.saturating_sub(usual_ns));
        }
        blocked_ranges
    }
}
