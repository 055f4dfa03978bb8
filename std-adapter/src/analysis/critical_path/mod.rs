//! Finds the critical path through host threads and streams, and the effect of changes to it.

mod clock;
mod graph;
mod launches;
mod node;
mod replay;
mod segments;
mod what_if;

use std::ops::Range;

use ascprof_core::time::Nanos;

pub(crate) use self::clock::SignedTime;
pub(crate) use self::graph::DependencyGraph;
pub(crate) use self::node::LaunchKind;
pub(crate) use self::replay::Scenario;
use self::segments::trace_path;
pub use self::segments::{PathComposition, PathPart};
pub(crate) use self::what_if::WhatIfEstimator;
pub use self::what_if::{OpTypeEstimate, RunTimes, WhatIf};
use super::gaps::{GapAnalyzer, IdleGap};
use super::host::HostRecords;
use crate::base::StringId;
use crate::dataset::{Dataset, DeviceDataset};

/// One segment of a [`CriticalPath`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PathSegment {
    /// What happens in it.
    pub part: PathPart,
    /// Its times on the device's clock.
    pub time_range: Range<Nanos>,
    /// The operation that runs in it, or that it delays.
    pub operation: Option<StringId>,
    /// The stream of that operation. A collective has none.
    pub stream_id: Option<u32>,
    /// The thread, if `part` is [`PathPart::Host`].
    pub thread_id: Option<u32>,
}

/// The critical path and the idle gaps of one device, for display on a timeline.
pub struct CriticalPath<'a> {
    dataset: &'a dyn Dataset,
    device: &'a dyn DeviceDataset,
    records: HostRecords,
    graph: DependencyGraph,
}

impl<'a> CriticalPath<'a> {
    /// Infers the dependencies of `device`, which is one of the devices of `dataset`.
    pub fn new(dataset: &'a dyn Dataset, device: &'a dyn DeviceDataset) -> Self {
        let records = HostRecords::from_dataset(dataset);
        let graph = DependencyGraph::new(dataset, device, &records);
        Self { dataset, device, records, graph }
    }

    /// Returns the adjacent segments of the path, clipped to `time_range`, by start time.
    pub fn list_segments(&self, time_range: Range<Nanos>) -> Vec<PathSegment> {
        let analyzer = self.create_gap_analyzer();
        let operations = self.device.operations().unwrap_or_default();
        let mut segments = Vec::new();
        trace_path(&self.graph, |part, id, range| {
            let range = range.start.max(time_range.start)..range.end.min(time_range.end);
            if range.is_empty() {
                return;
            }
            let node = &self.graph.nodes[id];
            let segment = PathSegment {
                part,
                time_range: range.clone(),
                operation: node.name,
                stream_id: operations.get(id.index()).and_then(|row| row.stream_id),
                thread_id: None,
            };
            let launch = (part == PathPart::Host).then(|| analyzer.find_launch_call(id.index()));
            let Some(call) = launch.flatten() else { return segments.push(segment) };
            let offset_ns =
                node.launch_time.offset_from(self.graph.convert_launch_time(id.index()));
            let delay = range.start.saturating_add(offset_ns)..range.end.saturating_add(offset_ns);
            for (thread_id, Range { start, end }) in self.records.split_by_thread(&call, delay) {
                let time_range = start.saturating_sub(offset_ns)..end.saturating_sub(offset_ns);
                segments.push(PathSegment { time_range, thread_id: Some(thread_id), ..segment });
            }
        });
        segments.sort_by_key(|segment| segment.time_range.start);
        segments
    }

    /// Returns the idle gaps that overlap `time_range`, with their causes, by start time.
    pub fn list_gaps(&self, time_range: Range<Nanos>) -> Vec<IdleGap> {
        self.create_gap_analyzer().list_gaps(time_range)
    }

    fn create_gap_analyzer(&self) -> GapAnalyzer<'_> {
        GapAnalyzer::new(self.dataset, self.device, &self.records, &self.graph)
    }
}
