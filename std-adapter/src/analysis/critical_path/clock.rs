//! Estimates the offset between the host's clock and a device's.
//!
//! An operation cannot start before its launch, which bounds the offset from below. A device
//! synchronization cannot return before the operations launched earlier have ended, which bounds it
//! from above. The estimate is the value nearest to 0 that satisfies both.

use ascprof_core::time::Nanos;

use super::node::{LaunchKind, OperationNode};
use crate::base::id::Id;

/// The number of consecutive operations that share one offset.
const BLOCK_LEN: usize = 256;

/// One launch in this many may be an outlier, and does not bound the offset.
const OUTLIER_PERIOD: usize = 128;

/// The clocks drift apart by at most 1 ns in this many.
const DRIFT_PERIOD_NS: i64 = 5_000;

/// Signed arithmetic on times, which saturates.
pub(crate) trait SignedTime {
    /// Returns `self` minus `origin`.
    fn offset_from(self, origin: Self) -> i64;

    /// Returns `self` minus `duration_ns`.
    fn saturating_sub(self, duration_ns: i64) -> Self;
}

impl SignedTime for Nanos {
    #[inline]
    fn offset_from(self, origin: Self) -> i64 {
        self.0.saturating_sub(origin.0)
    }

    #[inline]
    fn saturating_sub(self, duration_ns: i64) -> Self {
        Self(self.0.saturating_sub(duration_ns))
    }
}

/// The host's time minus the device's, for each block of operations.
pub(super) struct ClockOffsets(Vec<i64>);

impl ClockOffsets {
    /// Each of `awaited` is an operation, and a host time at which it had ended.
    pub fn estimate(nodes: &[OperationNode], awaited: &[(Id<OperationNode>, Nanos)]) -> Self {
        let block_times: Vec<_> = nodes.chunks(BLOCK_LEN).map(|block| block[0].start).collect();
        let mut lower_bounds: Vec<_> = nodes.chunks(BLOCK_LEN).map(compute_lower_bound).collect();
        let mut negated_upper_bounds = vec![0; block_times.len()];
        for &(id, host_time) in awaited {
            let bound = &mut negated_upper_bounds[id.index() / BLOCK_LEN];
            *bound = nodes[id].end.offset_from(host_time).max(*bound);
        }
        propagate_bounds(&mut lower_bounds, &block_times);
        propagate_bounds(&mut negated_upper_bounds, &block_times);
        let bounds = lower_bounds.into_iter().zip(negated_upper_bounds);
        Self(bounds.map(|(lower, negated_upper)| lower.max(-negated_upper)).collect())
    }

    /// Returns the offset near the operation at `index`.
    #[inline]
    pub fn get_offset(&self, index: usize) -> i64 {
        self.0.get(index / BLOCK_LEN).or(self.0.last()).copied().unwrap_or(0)
    }

    /// Returns the offset with the greatest magnitude.
    pub fn find_extreme(&self) -> Option<i64> {
        self.0.iter().copied().max_by_key(|offset| offset.unsigned_abs())
    }
}

fn compute_lower_bound(block: &[OperationNode]) -> i64 {
    let launched = block.iter().filter(|node| node.launch_kind == LaunchKind::Recorded);
    let mut bounds: Vec<_> =
        launched.map(|node| node.launch_time.offset_from(node.start)).collect();
    let Some(last_index) = bounds.len().checked_sub(1) else { return i64::MIN };
    let index = last_index - bounds.len() / OUTLIER_PERIOD;
    *bounds.select_nth_unstable(index).1
}

/// Raises each of the lower `bounds` to what the others imply, given the maximum drift.
fn propagate_bounds(bounds: &mut [i64], times: &[Nanos]) {
    let forward = (1..bounds.len()).map(|index| (index - 1, index));
    let backward = forward.clone().rev().map(|(earlier, later)| (later, earlier));
    for (source, target) in forward.chain(backward) {
        let drift_ns = times[target].offset_from(times[source]).saturating_abs() / DRIFT_PERIOD_NS;
        bounds[target] = bounds[target].max(bounds[source].saturating_sub(drift_ns));
    }
}
