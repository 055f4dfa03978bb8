//! Infers the dependencies between a device's operations and the host from their times.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use ascprof_core::time::Nanos;

use super::clock::{ClockOffsets, SignedTime};
use super::launches::LaunchOrder;
use super::node::{LaunchKind, OperationNode, SynchronizationNode, read_operations};
use crate::analysis::host::HostRecords;
use crate::base::id::Id;
use crate::base::parallel::join;
use crate::base::search::SearchCursor;
use crate::base::statistics::select_percentile;
use crate::dataset::{ApiCallRow, Dataset, DeviceDataset};

/// The launch latency if no operation was launched on an idle device.
const DEFAULT_LAUNCH_LATENCY_NS: i64 = 5_000;
const MAX_LAUNCH_LATENCY_NS: i64 = 100_000;

/// The time by which a launch on an idle stream may exceed the usual latency.
const LAUNCH_JITTER_NS: i64 = 20_000;

const MAX_DISPATCH_GAP_NS: i64 = 10_000;

/// An operation that starts this much later than its known dependencies allow has another one.
const MIN_UNEXPLAINED_WAIT_NS: i64 = 3_000;

/// The remaining clock error that is allowed between an operation and a synchronization.
const SYNCHRONIZATION_TOLERANCE_NS: i64 = 50_000;

/// The operations of a device and the host's synchronizations, with what each waited for.
pub(crate) struct DependencyGraph {
    /// By start time, which is a topological order.
    pub nodes: Vec<OperationNode>,
    /// Sorted and disjoint.
    pub(super) synchronizations: Vec<SynchronizationNode>,
    /// The host time that only passed because the device's queue was full.
    pub(super) backpressure: Vec<Range<Nanos>>,
    /// The usual time between two queued operations of a stream.
    dispatch_gap_ns: i64,
    offsets: ClockOffsets,
}

impl DependencyGraph {
    pub fn new(dataset: &dyn Dataset, device: &dyn DeviceDataset, records: &HostRecords) -> Self {
        let mut nodes = read_operations(device);
        let launches = LaunchOrder::new(&nodes);
        launches.add_dependencies(&mut nodes);
        let calls = launches.select_blocking_calls(&records.synchronizations);
        // A call does not name its device, so only a sole device is known to be awaited.
        let is_sole_device = dataset.list_devices().len() == 1;
        let device_calls = calls
            .iter()
            .filter(|call| is_sole_device && dataset.strings()[call.name].contains("Device"));
        let (offsets, backpressure) = join(
            || {
                ClockOffsets::estimate(
                    &nodes,
                    &launches.find_awaited_operations(&nodes, device_calls),
                )
            },
            || launches.find_backpressure(&nodes),
        );
        drop(launches);
        let mut graph =
            Self { nodes, synchronizations: Vec::new(), backpressure, dispatch_gap_ns: 0, offsets };
        graph.add_synchronizations(calls);
        let launch_latency_ns = graph.measure_latencies();
        graph.link_operations(launch_latency_ns);
        graph
    }

    pub fn count_operations(&self) -> usize {
        self.nodes.len()
    }

    pub fn has_launches(&self) -> bool {
        self.nodes.iter().any(OperationNode::has_launch)
    }

    /// Returns the number of synchronizations that wait for exactly one new operation.
    pub fn count_blocking_launches(&self) -> usize {
        self.synchronizations.iter().filter(|node| node.operation_count == 1).count()
    }

    /// Returns the greatest estimate of the host's time minus the device's, if there are launches.
    pub fn get_clock_skew(&self) -> Option<i64> {
        let has_records = self.nodes.iter().any(|node| node.launch_kind == LaunchKind::Recorded);
        self.offsets.find_extreme().filter(|_| has_records)
    }

    /// Returns the time of the launch of the operation at `index`, on the device's clock.
    #[inline]
    pub fn convert_launch_time(&self, index: usize) -> Nanos {
        let node = &self.nodes[index];
        node.launch_time.saturating_sub(self.offsets.get_offset(index)).min(node.start)
    }

    /// Returns the time from each recorded launch to the start of its operation.
    pub fn list_queue_times(&self) -> Vec<i64> {
        let mut times = Vec::with_capacity(self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            if node.launch_kind == LaunchKind::Recorded {
                times.push(node.start.duration_since(self.convert_launch_time(index)));
            }
        }
        times
    }

    /// Returns the host times of the synchronizations that wait for an operation.
    pub fn list_synchronization_ranges(&self) -> Vec<Range<Nanos>> {
        let waiting = self.synchronizations.iter().filter(|node| node.operation_count > 0);
        waiting.map(|node| node.call.start..node.call.end).collect()
    }

    /// Returns the number of synchronizations that returned before the launch of `node`.
    #[inline]
    pub(super) fn count_prior_synchronizations(
        &self,
        node: &OperationNode,
        cursor: &mut SearchCursor,
    ) -> usize {
        cursor.partition_point(&self.synchronizations, |other| other.call.end <= node.launch_time)
    }

    /// Returns the last synchronization call that returned before the launch of `node`.
    pub fn find_prior_synchronization(&self, node: &OperationNode) -> Option<ApiCallRow> {
        let count = self.count_prior_synchronizations(node, &mut SearchCursor::default());
        Some(self.synchronizations[..count].last()?.call)
    }

    /// Returns the least time from the end of `dependency` to the start of `node`.
    #[inline]
    pub(super) fn get_edge_delay(
        &self,
        dependency: Id<OperationNode>,
        node: &OperationNode,
    ) -> i64 {
        node.start.offset_from(self.nodes[dependency].end).min(self.dispatch_gap_ns)
    }

    fn add_synchronizations(&mut self, calls: Vec<ApiCallRow>) {
        let mut cursor = SearchCursor::default();
        let mut offset_ns = self.offsets.get_offset(0);
        for call in calls {
            let end = call.end.saturating_sub(offset_ns);
            let started_count = cursor.partition_point(&self.nodes, |node| node.start < end);
            offset_ns = self.offsets.get_offset(started_count.saturating_sub(1));
            self.synchronizations.push(SynchronizationNode {
                call,
                time_range: call.start.saturating_sub(offset_ns)
                    ..call.end.saturating_sub(offset_ns),
                last_operation: None,
                operation_count: 0,
            });
        }
    }

    /// Sets `dispatch_gap_ns`, and returns the usual latency of a launch on an idle device.
    fn measure_latencies(&mut self) -> i64 {
        let mut latencies = Vec::new();
        let mut dispatch_gaps = Vec::new();
        let mut busy_until = self.nodes.first().map_or(Nanos(0), |node| node.end);
        for (index, node) in self.nodes.iter().enumerate() {
            let launch_time = node.has_launch().then(|| self.convert_launch_time(index));
            if let Some(time) = launch_time.filter(|&time| time > busy_until) {
                latencies.push(node.start.duration_since(time));
            } else if let Some(id) = node.dependencies[OperationNode::STREAM_DEPENDENCY]
                && launch_time
                    .is_none_or(|time| self.nodes[id].end.duration_since(time) >= LAUNCH_JITTER_NS)
            {
                dispatch_gaps.push(node.start.duration_since(self.nodes[id].end));
            }
            busy_until = busy_until.max(node.end);
        }
        let dispatch_gap_ns = select_percentile(&mut dispatch_gaps, 50).unwrap_or(0);
        self.dispatch_gap_ns = dispatch_gap_ns.min(MAX_DISPATCH_GAP_NS);
        // A high latency includes a copy or an event, which is no operation.
        let latency_ns = select_percentile(&mut latencies, 25).unwrap_or(DEFAULT_LAUNCH_LATENCY_NS);
        latency_ns.min(MAX_LAUNCH_LATENCY_NS)
    }

    /// Sets the ready time of each operation, and links it to those it waited for and to the
    /// synchronization that waits for it.
    fn link_operations(&mut self, launch_latency_ns: i64) {
        let mut running = BinaryHeap::new();
        let mut last_ended = None::<(Nanos, Id<OperationNode>)>;
        let mut cursor = SearchCursor::default();
        let mut returned_count = 0;
        for index in 0..self.nodes.len() {
            let start = self.nodes[index].start;
            while running.peek().is_some_and(|&Reverse((end, _))| end <= start) {
                last_ended = running.pop().map(|Reverse(entry)| entry).max(last_ended);
            }
            if self.nodes[index].has_launch() {
                self.set_ready_time(index, launch_latency_ns);
            } else if let Some((idle_start, id)) = last_ended {
                self.nodes[index].dependencies[OperationNode::LAUNCH_DEPENDENCY] = Some(id);
                if running.is_empty() {
                    self.infer_launch(index, idle_start, returned_count);
                }
            }
            if let Some((end, id)) = last_ended {
                self.add_observed_dependency(index, end, id);
            }
            if self.nodes[index].has_launch() {
                let count = self.count_prior_synchronizations(&self.nodes[index], &mut cursor);
                self.nodes[index].follows_synchronization = count > returned_count;
                returned_count = returned_count.max(count);
            }
            self.assign_synchronization(index, returned_count);
            running.push(Reverse((self.nodes[index].end, Id::new(index))));
        }
    }

    fn set_ready_time(&mut self, index: usize, launch_latency_ns: i64) {
        let arrival = self.convert_launch_time(index).saturating_add(launch_latency_ns);
        let mut dependencies = self.nodes[index].dependencies.into_iter().flatten();
        let is_idle = dependencies.all(|id| self.nodes[id].end < arrival);
        let node = &mut self.nodes[index];
        let is_prompt = is_idle && node.start.duration_since(arrival) <= LAUNCH_JITTER_NS;
        node.ready_time = if is_prompt { node.start } else { arrival.min(node.start) };
    }

    /// Assumes that the operation at `index` was launched just before its start, if the host waited
    /// for the device until it became idle at `idle_start`, and returned before that start.
    fn infer_launch(&mut self, index: usize, idle_start: Nanos, returned_count: usize) {
        let node = &mut self.nodes[index];
        let gap_ns = node.start.duration_since(idle_start);
        let latest_return = node.start.saturating_add((gap_ns / 2).min(LAUNCH_JITTER_NS));
        let pending = &self.synchronizations[returned_count..];
        let count = pending.partition_point(|other| other.time_range.end <= latest_return);
        if let Some(last) = pending[..count].last()
            && gap_ns > MAX_DISPATCH_GAP_NS
            && idle_start <= last.time_range.end
        {
            node.launch_kind = LaunchKind::Inferred;
            let host_ns = node.start.duration_since(last.time_range.end);
            node.launch_time = last.call.end.saturating_add(host_ns);
        }
    }

    /// Adds the dependency on `id`, the last operation to end, if nothing else explains the wait.
    fn add_observed_dependency(&mut self, index: usize, end: Nanos, id: Id<OperationNode>) {
        let node = &self.nodes[index];
        let ends = node.dependencies.iter().flatten().map(|&other| self.nodes[other].end);
        let explained_time = ends.chain(node.has_launch().then_some(node.ready_time)).max();
        if explained_time.is_none_or(|time| end.duration_since(time) > MIN_UNEXPLAINED_WAIT_NS) {
            self.nodes[index].dependencies[OperationNode::OBSERVED_DEPENDENCY] = Some(id);
        }
    }

    /// Links the operation at `index` to the first synchronization that returns after its end.
    fn assign_synchronization(&mut self, index: usize, returned_count: usize) {
        let OperationNode { end, .. } = self.nodes[index];
        let earliest_return = end.saturating_sub(SYNCHRONIZATION_TOLERANCE_NS);
        let pending = &self.synchronizations[returned_count..];
        let mut cursor = SearchCursor::default();
        let waiting_index = returned_count
            + cursor.partition_point(pending, |other| other.time_range.end < earliest_return);
        if let Some(synchronization) = self.synchronizations.get_mut(waiting_index) {
            self.nodes[index].awaited_by = Some(Id::new(waiting_index));
            synchronization.operation_count += 1;
            if synchronization.last_operation.is_none_or(|last| self.nodes[last].end <= end) {
                synchronization.last_operation = Some(Id::new(index));
            }
        }
    }
}
