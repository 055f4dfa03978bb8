//! The mergeable measurements of one kernel and shape on one device.

use serde::{Deserialize, Serialize};

use super::distribution::DurationDistribution;
use crate::analysis::roofline::KernelWork;
use crate::base::DurationStats;
use crate::dataset::Pipe;

/// Mergeable sums over the executions of a kernel. The field names are serialized.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct KernelUsage {
    pub time: DurationStats,
    /// In the order of [`Pipe::ALL`].
    pub(super) pipes_ns: [i64; Pipe::ALL.len()],
    /// The duration of the executions without valid counters, which `pipes_ns` does not cover.
    pub(super) unmeasured_ns: i64,
    pub(super) distribution: Option<DurationDistribution>,
    pub(super) work: KernelWork,
    pub(super) properties: KernelProperties,
}

impl KernelUsage {
    /// Adds every field of `other` but the distribution.
    pub(super) fn add_sums(&mut self, other: &Self) {
        self.time.merge(other.time);
        self.unmeasured_ns = self.unmeasured_ns.saturating_add(other.unmeasured_ns);
        add_pipe_times(&mut self.pipes_ns, other.pipes_ns);
        self.work.merge(&other.work);
        self.properties.merge(&other.properties);
    }
}

#[inline]
pub(super) fn add_pipe_times(totals_ns: &mut [i64], pipes_ns: [i64; Pipe::ALL.len()]) {
    for (total_ns, busy_ns) in totals_ns.iter_mut().zip(pipes_ns) {
        *total_ns = total_ns.saturating_add(busy_ns);
    }
}

/// What the rules need to know about a kernel besides its times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct KernelProperties {
    /// Whether it only controls a collective.
    pub is_communication: bool,
    /// Whether it uses the cube unit, or nothing excludes that.
    pub may_use_cube: bool,
    /// A dimension that does not fill the cube unit's tiles.
    pub unaligned_dimension: Option<u64>,
    /// The block count and the core count, if the last wave of blocks leaves cores idle.
    pub partial_wave: Option<(u32, u32)>,
    /// The time saved if the same work were spread evenly over all cores.
    pub idle_core_ns: i64,
}

impl KernelProperties {
    fn merge(&mut self, other: &Self) {
        self.is_communication |= other.is_communication;
        self.may_use_cube |= other.may_use_cube;
        self.unaligned_dimension = self.unaligned_dimension.max(other.unaligned_dimension);
        self.partial_wave = self.partial_wave.max(other.partial_wave);
        self.idle_core_ns = self.idle_core_ns.saturating_add(other.idle_core_ns);
    }
}
