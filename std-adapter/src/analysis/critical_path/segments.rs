//! Follows the binding dependencies from the last operation back to the first.

use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use super::DependencyGraph;
use super::node::{LaunchKind, OperationNode};
use crate::base::id::Id;
use crate::base::search::SearchCursor;

/// What the critical path consists of in one time range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PathPart {
    /// A host thread works toward a launch.
    Host,
    /// A kernel runs.
    Kernel,
    /// A collective runs.
    Communication,
    /// A queued operation waits on the device: for its dispatch, a copy or an event.
    DeviceWait,
    /// An operation without a launch record has not started.
    Unknown,
}

impl PathPart {
    pub(super) const ALL: [Self; 5] =
        [Self::Host, Self::Kernel, Self::Communication, Self::DeviceWait, Self::Unknown];

    /// The display name.
    pub fn name(self) -> &'static str {
        ["host", "kernels", "communication", "device waits", "unknown"][self as usize]
    }
}

/// The time of each part that a critical path has. The sum is the length of the run.
pub type PathComposition = BTreeMap<PathPart, i64>;

/// Calls `add_segment` with the adjacent segments of the path, from the last to the first. The id
/// is that of the operation that runs in the segment, or that the segment delays.
pub(super) fn trace_path(
    graph: &DependencyGraph,
    mut add_segment: impl FnMut(PathPart, Id<OperationNode>, Range<Nanos>),
) {
    let Some(last) = Id::enumerate(&graph.nodes).max_by_key(|(_, node)| node.end) else { return };
    let origin = graph.nodes[0].start;
    let mut time = last.1.end;
    let mut next_id = Some(last.0);
    let mut cursor = SearchCursor::default();
    while let Some(id) = next_id {
        let node = &graph.nodes[id];
        let dependency = node.dependencies.iter().flatten().max_by_key(|&&id| graph.nodes[id].end);
        let is_launch_binding = node.has_launch()
            && dependency.is_none_or(|&other| {
                let delay_ns = graph.get_edge_delay(other, node);
                graph.nodes[other].end.saturating_add(delay_ns) < node.ready_time
            });
        next_id = match is_launch_binding {
            true => find_releasing_operation(graph, id, &mut cursor),
            false => dependency.copied(),
        };
        let previous_end = next_id.map_or(origin, |other| graph.nodes[other].end);
        let running_part =
            if node.is_communication { PathPart::Communication } else { PathPart::Kernel };
        let waiting_part = match node.launch_kind {
            LaunchKind::Unknown => PathPart::Unknown,
            _ => PathPart::DeviceWait,
        };
        let wait_start = if is_launch_binding { node.ready_time } else { previous_end };
        for (part, start) in [
            (running_part, node.start),
            (waiting_part, wait_start.max(previous_end)),
            (PathPart::Host, previous_end),
        ] {
            if start < time {
                add_segment(part, id, start..time);
                time = start;
            }
        }
    }
}

/// Returns the operation that the host last waited for before it launched `id`.
fn find_releasing_operation(
    graph: &DependencyGraph,
    id: Id<OperationNode>,
    cursor: &mut SearchCursor,
) -> Option<Id<OperationNode>> {
    let count = graph.count_prior_synchronizations(&graph.nodes[id], cursor);
    graph.synchronizations[..count].iter().rev().find_map(|synchronization| {
        let last_id = synchronization.last_operation?;
        (last_id < id && synchronization.time_range.start < graph.nodes[last_id].end)
            .then_some(last_id)
    })
}
