//! Recomputes the times of a dependency graph after a change.
//!
//! The host is one timeline, which only a synchronization ties to the device. An operation starts
//! when its launch and its dependencies allow, plus the wait that they did not explain in the
//! measured run. Without a change, that reproduces the measured times.

use std::ops::Range;

use ascprof_core::time::Nanos;

use super::DependencyGraph;
use super::clock::SignedTime;
use super::node::OperationNode;
use crate::base::search::SearchCursor;
use crate::base::span::{CoverageIndex, TimeWindows};

/// A change to a run.
#[derive(Clone, Copy)]
pub(crate) enum Scenario<'a> {
    Unchanged,
    /// The host takes no time. Synchronizations still order the operations.
    HostNeverLate,
    /// Collectives take no time.
    CollectivesFree,
    /// The kernels whose name has a true entry at its index take half their time.
    TwiceAsFast(&'a [bool]),
    /// These ranges of the host's time are removed.
    NoHostTime(&'a [Range<Nanos>]),
    /// The host never waits for the device.
    NoSynchronization,
}

impl Scenario<'_> {
    #[inline]
    pub(super) fn compute_duration(self, node: &OperationNode) -> i64 {
        let duration_ns = node.end.duration_since(node.start);
        match (self, node.name) {
            (Self::CollectivesFree, _) if node.is_communication => 0,
            (Self::TwiceAsFast(is_faster), Some(name))
                if is_faster.get(name.index()) == Some(&true) =>
            {
                duration_ns / 2
            }
            _ => duration_ns,
        }
    }
}

/// Returns the end time of each operation of `graph` in `scenario`.
pub(super) fn replay_graph(graph: &DependencyGraph, scenario: Scenario<'_>) -> Vec<Nanos> {
    let Some(origin) = graph.nodes.first().map(|node| node.start) else { return Vec::new() };
    let mut removed_ranges = graph.backpressure.clone();
    match scenario {
        Scenario::NoHostTime(ranges) => removed_ranges.extend_from_slice(ranges),
        Scenario::NoSynchronization => removed_ranges.extend(graph.list_synchronization_ranges()),
        _ => {}
    }
    // The first launch stays where it is, since the run starts with its operation.
    let first_launch = graph.nodes[0].launch_time;
    let removed_ranges: Vec<_> =
        TimeWindows::new(removed_ranges).clip_to(first_launch..Nanos(i64::MAX)).collect();
    let mut host = HostTimeline {
        graph,
        scenario,
        removed: CoverageIndex::new(&removed_ranges),
        removed_cursor: SearchCursor::default(),
        synchronization_cursor: SearchCursor::default(),
        awaited_ends: vec![origin; graph.synchronizations.len()],
        phases: vec![HostPhase { shift_ns: 0, barrier: origin }],
    };
    let mut ends = Vec::<Nanos>::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let mut measured_bound = origin;
        let mut bound = origin;
        if node.has_launch() {
            measured_bound = measured_bound.max(node.ready_time);
            bound = bound.max(host.compute_ready_time(node));
        }
        for &id in node.dependencies.iter().flatten() {
            let delay_ns = graph.get_edge_delay(id, node);
            measured_bound = measured_bound.max(graph.nodes[id].end.saturating_add(delay_ns));
            bound = bound.max(ends[id.index()].saturating_add(delay_ns));
        }
        let start = bound.saturating_add(node.start.duration_since(measured_bound));
        let end = start.saturating_add(scenario.compute_duration(node));
        if let Some(id) = node.awaited_by {
            host.awaited_ends[id.index()] = host.awaited_ends[id.index()].max(end);
        }
        ends.push(end);
    }
    ends
}

struct HostTimeline<'a> {
    graph: &'a DependencyGraph,
    scenario: Scenario<'a>,
    removed: CoverageIndex<'a>,
    removed_cursor: SearchCursor,
    synchronization_cursor: SearchCursor,
    /// For each synchronization, the last end of the operations that it waits for.
    awaited_ends: Vec<Nanos>,
    /// The phase before the first synchronization, and after each that has been replayed.
    phases: Vec<HostPhase>,
}

/// The host's time between two synchronizations.
#[derive(Clone, Copy)]
struct HostPhase {
    /// How much earlier than measured the host is, apart from the removed time.
    shift_ns: i64,
    /// The last end of the operations that earlier synchronizations waited for.
    barrier: Nanos,
}

impl HostTimeline<'_> {
    #[inline]
    fn compute_ready_time(&mut self, node: &OperationNode) -> Nanos {
        let phase_index = match self.scenario {
            Scenario::NoSynchronization => 0,
            _ => self.graph.count_prior_synchronizations(node, &mut self.synchronization_cursor),
        };
        while self.phases.len() <= phase_index {
            self.replay_synchronization();
        }
        let phase = self.phases[phase_index];
        match self.scenario {
            Scenario::HostNeverLate => phase.barrier,
            _ => self.remove_time(node.ready_time, node.launch_time).saturating_sub(phase.shift_ns),
        }
    }

    /// Returns `time` minus the removed time before `host_time`, the same event on the host.
    #[inline]
    fn remove_time(&mut self, time: Nanos, host_time: Nanos) -> Nanos {
        time.saturating_sub(self.removed.measure_before(host_time, &mut self.removed_cursor))
    }

    fn replay_synchronization(&mut self) {
        let index = self.phases.len() - 1;
        let graph = self.graph;
        let node = &graph.synchronizations[index];
        let HostPhase { shift_ns, barrier } = self.phases[index];
        let Range { start: measured_start, end: measured_end } = node.time_range;
        let start = self.remove_time(measured_start, node.call.start).saturating_sub(shift_ns);
        let (measured_release, release) = match node.last_operation {
            Some(id) => {
                (measured_start.max(graph.nodes[id].end), start.max(self.awaited_ends[index]))
            }
            None => (measured_start, start),
        };
        let end = release.saturating_add(measured_end.offset_from(measured_release));
        let shift_ns = self.remove_time(measured_end, node.call.end).offset_from(end);
        self.phases.push(HostPhase { shift_ns, barrier: barrier.max(self.awaited_ends[index]) });
    }
}
