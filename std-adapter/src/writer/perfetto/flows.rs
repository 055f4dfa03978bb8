//! Converts flow events to Perfetto's flows.
//!
//! A Perfetto flow is a chain through all slices that have its id. A flow with several end points
//! would become a path from one end to the next, so each end point gets a separate flow.

use super::runs::{SortedRun, merge_runs};
use crate::base::grow::CompactGrowth;
use crate::base::parallel::sort_by_key;
use crate::timeline::FlowPhase;

/// Flow events, as records from [`encode_flow_point`].
pub type FlowRun = SortedRun<4>;

/// The index of the field of a [`FlowRun`] that contains the slice index.
pub const SLICE_INDEX_FIELD: usize = 3;

const START: u64 = FlowPhase::Start as u64;
const STEP: u64 = FlowPhase::Step as u64;

/// Returns the record of a flow event. `flow_key` identifies the event's category and id.
#[inline]
pub fn encode_flow_point(flow_key: u64, time: u64, phase: FlowPhase, slice_index: u64) -> [u64; 4] {
    [flow_key, time, phase as u64, slice_index]
}

/// Returns the indices of the source slice and the target slice of each flow.
pub fn connect_flows(runs: Vec<FlowRun>) -> Vec<[u32; 2]> {
    let mut edges = Vec::new();
    let mut current_key = 0;
    let mut origin = None;
    // Clock skew between host and device can put an end point before its start point.
    let mut early_ends = Vec::new();
    merge_runs(&runs, |[flow_key, _, phase, slice_index]| {
        let slice_index = slice_index as u32;
        if flow_key != current_key {
            current_key = flow_key;
            origin = None;
            early_ends.clear();
        }
        match (phase, origin) {
            (START, _) => {
                origin = Some(slice_index);
                for target_index in early_ends.drain(..) {
                    edges.push_compact([slice_index, target_index]);
                }
            }
            (STEP, Some(source_index)) => {
                origin = Some(slice_index);
                edges.push_compact([source_index, slice_index]);
            }
            (STEP, None) => {}
            (_, Some(source_index)) => edges.push_compact([source_index, slice_index]),
            (_, None) => early_ends.push(slice_index),
        }
    });
    edges
}

/// The flows of each slice.
#[derive(Default)]
pub struct FlowTable {
    /// Sorted `[slice_index, flow_index]` pairs, for the sources and for the targets.
    endpoints: [Vec<[u32; 2]>; 2],
}

impl FlowTable {
    /// Numbers `edges` from [`connect_flows`], except those from a slice to itself.
    pub fn new(mut edges: Vec<[u32; 2]>) -> Self {
        edges.retain(|[source_index, target_index]| source_index != target_index);
        // Flows are numbered in file order instead of key order, which also compresses better.
        sort_by_key(&mut edges, pack_pair);
        edges.truncate(u32::MAX as usize);
        let mut targets = Vec::with_capacity(edges.len());
        for (flow_index, [_, second_field]) in (0..=u32::MAX).zip(&mut edges) {
            let target_index = std::mem::replace(second_field, flow_index);
            targets.push([target_index, flow_index]);
        }
        sort_by_key(&mut targets, pack_pair);
        Self { endpoints: [edges, targets] }
    }

    /// Creates a cursor at the slice `first_slice_index`.
    pub fn create_cursor(&self, first_slice_index: u32) -> FlowCursor<'_> {
        let remaining = self.endpoints.each_ref().map(|endpoints| {
            &endpoints[endpoints.partition_point(|&[index, _]| index < first_slice_index)..]
        });
        FlowCursor { remaining }
    }
}

/// Returns an integer that has the order of a pair, and is faster to compare.
#[inline]
fn pack_pair(&[first, second]: &[u32; 2]) -> u64 {
    u64::from(first) << 32 | u64::from(second)
}

/// Reads a [`FlowTable`] in ascending order of slices, without skipping one that has flows.
pub struct FlowCursor<'a> {
    remaining: [&'a [[u32; 2]]; 2],
}

impl FlowCursor<'_> {
    /// Returns the index of the next flow that starts or ends at the slice `slice_index`.
    #[inline]
    pub fn pop_flow_index(&mut self, slice_index: u32) -> Option<u32> {
        for endpoints in &mut self.remaining {
            if let [[index, flow_index], rest @ ..] = *endpoints
                && *index == slice_index
            {
                *endpoints = rest;
                return Some(*flow_index);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::FlowPhase::{End, Start, Step};

    #[test]
    fn connects_each_point_to_latest_origin_or_first_start() {
        let points = [
            (7, 5, End),
            (7, 10, Start),
            (7, 10, End),
            (7, 20, Start),
            (7, 25, Step),
            (7, 30, End),
            (8, 1, End),
            (9, 1, Step),
            (9, 2, Start),
        ];
        let mut runs = Vec::new();
        for (slice_index, (flow_key, time, phase)) in (0..).zip(points) {
            runs.push(FlowRun::new(vec![encode_flow_point(flow_key, time, phase, slice_index)]));
        }
        assert_eq!(connect_flows(runs), [[1, 0], [1, 2], [3, 4], [4, 5]]);
    }
}
