//! Finds the longest idle time ranges of a device, and their causes on the host.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use super::breakdown::iter_idle_ranges;
use super::critical_path::{DependencyGraph, SignedTime};
use super::host::{HostActivity, HostRecords};
use crate::base::Strings;
use crate::base::search::SearchCursor;
use crate::dataset::{ApiCallRow, Dataset, DeviceDataset, LaunchSource, OperationRow, RowSource};

/// The number of gaps reported for each device.
const MAX_GAP_COUNT: usize = 5;

/// A time range in which neither an operator nor a collective ran.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IdleGap {
    /// The start time, relative to the start of collection.
    pub start_ns: i64,
    /// The duration.
    pub duration_ns: i64,
    /// The name of the next kernel or collective.
    pub next: Option<String>,
    /// Why that operation did not start earlier.
    #[serde(flatten)]
    pub cause: GapCause,
    /// The call in which the host waited for the device before it launched that operation.
    #[serde(default)]
    pub after_synchronization: Option<String>,
}

/// Why a device waited for its next operation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "cause", rename_all = "snake_case")]
pub enum GapCause {
    /// The host had not yet launched the operation for over half of the gap.
    LateLaunch {
        /// The outermost API call that queued it.
        call: String,
        /// The time from the start of the gap to the launch, without clock skew.
        late_ns: i64,
        /// Another call, a torch op or garbage collection that took over half of `late_ns`, on the
        /// launching thread or on the thread that feeds its queue.
        held_by: Option<String>,
    },
    /// The operation was already queued, and waited on the device, for example for a copy.
    Queued,
    /// The operation is part of a graph, whose executions are not linked to API calls.
    Graph,
    /// No operation follows, or it has no launch record.
    Unknown,
}

/// Relates the idle gaps of one device to the launches that end them.
pub(super) struct GapAnalyzer<'a> {
    pub graph: &'a DependencyGraph,
    pub strings: &'a Strings,
    /// The gaps, by start time.
    pub ranges: Vec<&'a Range<Nanos>>,
    records: &'a HostRecords,
    operations: RowSource<'a, OperationRow>,
    calls: RowSource<'a, ApiCallRow>,
    collection_start: Nanos,
}

impl<'a> GapAnalyzer<'a> {
    pub fn new(
        dataset: &'a dyn Dataset,
        device: &'a dyn DeviceDataset,
        records: &'a HostRecords,
        graph: &'a DependencyGraph,
    ) -> Self {
        Self {
            graph,
            strings: dataset.strings(),
            ranges: iter_idle_ranges(device).collect(),
            records,
            operations: device.operations().unwrap_or_default(),
            calls: dataset.api_calls().unwrap_or_default(),
            collection_start: device.collection_start(),
        }
    }

    /// Returns the longest gaps, by descending duration.
    pub fn find_longest(&self) -> Vec<IdleGap> {
        let mut sort_keys = Vec::with_capacity(MAX_GAP_COUNT + 1);
        for range in &self.ranges {
            let key = (Reverse(range.end.duration_since(range.start)), range.start, range.end);
            if sort_keys.get(MAX_GAP_COUNT - 1).is_none_or(|last_key| key < *last_key) {
                sort_keys.push(key);
                sort_keys.sort_unstable();
                sort_keys.truncate(MAX_GAP_COUNT);
            }
        }
        sort_keys.into_iter().map(|(_, start, end)| self.explain_gap(&(start..end))).collect()
    }

    /// Returns the gaps that overlap `time_range`.
    pub fn list_gaps(&self, time_range: Range<Nanos>) -> Vec<IdleGap> {
        let first_index = self.ranges.partition_point(|gap| gap.end <= time_range.start);
        let gaps = self.ranges[first_index..].iter().take_while(|gap| gap.start < time_range.end);
        gaps.map(|gap| self.explain_gap(gap)).collect()
    }

    /// Returns the index of the operation that ends `gap`, or the number of operations.
    #[inline]
    pub fn find_next_operation(&self, gap: &Range<Nanos>, cursor: &mut SearchCursor) -> usize {
        cursor.partition_point(&self.graph.nodes, |node| node.start < gap.end)
    }

    /// Returns the host time that kept the device idle in `gap`. It ends at the launch of the
    /// operation at `index`, and is empty if that launch was in time.
    #[inline]
    pub fn compute_host_delay(&self, gap: &Range<Nanos>, index: usize) -> Range<Nanos> {
        let node = &self.graph.nodes[index];
        let late_ns = node.ready_time.min(gap.end).duration_since(gap.start);
        node.launch_time.saturating_sub(late_ns)..node.launch_time
    }

    /// Returns the call that launched the operation at `index`. For an inferred launch, returns the
    /// synchronization before it.
    pub fn find_launch_call(&self, index: usize) -> Option<ApiCallRow> {
        match self.operations.get(index)?.launch {
            LaunchSource::ApiCall { call_index, .. } => self.calls.get(call_index),
            _ => self.graph.find_prior_synchronization(&self.graph.nodes[index]),
        }
    }

    /// Calls `add_time` with what the host did during `delay`, before the launch at `index`.
    pub fn attribute_delay(
        &self,
        index: usize,
        delay: Range<Nanos>,
        add_time: &mut impl FnMut(HostActivity, i64),
    ) {
        let Some(call) = self.find_launch_call(index) else {
            return add_time(HostActivity::Unrecorded, delay.end.duration_since(delay.start));
        };
        for (thread_id, range) in self.records.split_by_thread(&call, delay) {
            self.records.attribute_time(thread_id, range, add_time);
        }
    }

    fn explain_gap(&self, gap: &Range<Nanos>) -> IdleGap {
        let index = self.find_next_operation(gap, &mut SearchCursor::default());
        let next = self.graph.nodes.get(index);
        let cause = match self.operations.get(index).map(|operation| operation.launch) {
            Some(LaunchSource::ApiCall { .. }) => self.explain_launch(gap, index),
            Some(LaunchSource::Graph) => GapCause::Graph,
            Some(LaunchSource::Unknown) | None => GapCause::Unknown,
        };
        let synchronization = next
            .filter(|node| node.follows_synchronization && cause != GapCause::Queued)
            .and_then(|node| self.graph.find_prior_synchronization(node));
        IdleGap {
            start_ns: gap.start.duration_since(self.collection_start),
            duration_ns: gap.end.duration_since(gap.start),
            next: self.strings.get(next.and_then(|node| node.name)).map(String::from),
            cause,
            after_synchronization: synchronization.map(|call| self.strings[call.name].into()),
        }
    }

    fn explain_launch(&self, gap: &Range<Nanos>, index: usize) -> GapCause {
        let delay = self.compute_host_delay(gap, index);
        let late_ns = self.graph.convert_launch_time(index).min(gap.end).duration_since(gap.start);
        let half_gap_ns = gap.end.duration_since(gap.start) / 2;
        if delay.end.duration_since(delay.start) <= half_gap_ns {
            return GapCause::Queued;
        }
        let Some(launch) = self.find_launch_call(index) else { return GapCause::Unknown };
        let (call_name, call_start) = self.records.find_outermost_call(&launch);
        let mut times_ns = BTreeMap::<_, i64>::new();
        let before_call = delay.end.saturating_sub(late_ns)..call_start;
        self.attribute_delay(index, before_call, &mut |activity, duration_ns| {
            let total_ns = times_ns.entry(activity).or_default();
            *total_ns = total_ns.saturating_add(duration_ns);
        });
        times_ns.remove(&HostActivity::Unrecorded);
        let holder = times_ns.into_iter().find(|&(_, total_ns)| total_ns > late_ns / 2);
        GapCause::LateLaunch {
            call: self.strings[call_name].into(),
            late_ns,
            held_by: holder.map(|(activity, _)| activity.get_name(self.strings).into()),
        }
    }
}
