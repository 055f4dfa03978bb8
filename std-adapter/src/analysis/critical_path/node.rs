//! The nodes of the dependency graph.

use std::ops::Range;

use ascprof_core::time::Nanos;

use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::parallel::run_ordered_on_ranges;
use crate::base::{Map, StringId};
use crate::dataset::{ApiCallRow, DeviceDataset, LaunchSource, OperationKind, OperationRow};

/// The time by which consecutive operations of one stream can appear to overlap.
const MAX_STREAM_OVERLAP_NS: i64 = 2_000;

/// What is known about the launch of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaunchKind {
    Recorded,
    /// There is no record, but a synchronization returned in the gap before the operation.
    Inferred,
    Graph,
    Unknown,
}

/// A kernel or collective. Its index is that of its [`OperationRow`].
#[derive(Clone, Debug)]
pub(crate) struct OperationNode {
    pub start: Nanos,
    pub end: Nanos,
    /// The time of the launch on the host's clock, if [`Self::has_launch`].
    pub launch_time: Nanos,
    /// The earliest start that the launch allows, on the device's clock.
    pub ready_time: Nanos,
    pub name: Option<StringId>,
    /// The previous operation of its stream, the one launched before it, and one that it was
    /// observed to wait for. All have a lower index.
    pub(super) dependencies: [Option<Id<OperationNode>>; 3],
    /// The synchronization that waits for it.
    pub(super) awaited_by: Option<Id<SynchronizationNode>>,
    pub launch_kind: LaunchKind,
    pub is_communication: bool,
    /// Whether it is the first operation that was launched after a synchronization.
    pub follows_synchronization: bool,
}

impl OperationNode {
    pub(super) const STREAM_DEPENDENCY: usize = 0;
    pub(super) const LAUNCH_DEPENDENCY: usize = 1;
    pub(super) const OBSERVED_DEPENDENCY: usize = 2;

    fn new(row: &OperationRow) -> Self {
        let (launch_kind, launch_time) = match row.launch {
            LaunchSource::ApiCall { time, .. } => (LaunchKind::Recorded, time),
            LaunchSource::Graph => (LaunchKind::Graph, row.start),
            LaunchSource::Unknown => (LaunchKind::Unknown, row.start),
        };
        Self {
            start: row.start,
            end: row.end.max(row.start),
            launch_time,
            ready_time: row.start,
            name: row.name,
            dependencies: [None; 3],
            awaited_by: None,
            launch_kind,
            is_communication: row.kind != OperationKind::Kernel,
            follows_synchronization: false,
        }
    }

    #[inline]
    pub fn has_launch(&self) -> bool {
        matches!(self.launch_kind, LaunchKind::Recorded | LaunchKind::Inferred)
    }
}

/// A call in which the host waited for the device and launched nothing.
#[derive(Clone, Debug)]
pub(super) struct SynchronizationNode {
    /// The call, on the host's clock.
    pub call: ApiCallRow,
    /// The same times on the device's clock.
    pub time_range: Range<Nanos>,
    /// The last operation to end of those that it waits for.
    pub last_operation: Option<Id<OperationNode>>,
    /// The number of operations that it waits for, and no earlier synchronization.
    pub operation_count: usize,
}

/// A sequence of operations that execute in order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ExecutionQueue {
    Stream(u32),
    Communicator(Option<u64>),
}

/// Returns the operations of `device`, each with the dependency on its stream.
pub(super) fn read_operations(device: &dyn DeviceDataset) -> Vec<OperationNode> {
    let rows = device.operations().unwrap_or_default();
    let collectives = device.collectives().unwrap_or_default();
    let groups: Map<_, _> = collectives.iter().map(|row| (Some(row.name), row.group)).collect();
    let mut nodes = Vec::<OperationNode>::with_capacity(rows.index_count());
    let mut last_ids = Map::default();
    run_ordered_on_ranges(
        rows.index_count(),
        |indices, chunk: &mut Vec<_>| {
            for row in rows.iter_range(indices.clone()) {
                let queue = match row.stream_id {
                    Some(stream_id) => ExecutionQueue::Stream(stream_id),
                    None => ExecutionQueue::Communicator(groups.get(&row.name).copied().flatten()),
                };
                chunk.push_compact((queue, OperationNode::new(&row)));
            }
        },
        |chunk| {
            for (queue, mut node) in chunk.drain(..) {
                let previous_id = last_ids.insert(queue, Id::<OperationNode>::new(nodes.len()));
                node.dependencies[OperationNode::STREAM_DEPENDENCY] = previous_id.filter(|&id| {
                    nodes[id].end.duration_since(node.start) <= MAX_STREAM_OVERLAP_NS
                });
                nodes.push(node);
            }
        },
    );
    nodes
}
