//! Core counters, and the ratios, pipe times and bandwidths derived from them.
//!
//! A [`Metric`] has a formula, and a chip's [`events`] define its event codes. A [`MetricPlan`] binds the
//! metrics of one group to the collected counters, and evaluates them.

pub mod events;
pub mod l2;
mod metric;
mod plan;

use zerocopy::little_endian::U64;

pub use self::metric::{Metric, MetricFormula};
pub use self::plan::{MAX_TERMS, MetricPlan, MetricTerm};
use crate::frame::Record;
use crate::task::{IdPacking, TaskKey};
use crate::time::Ticks;

/// The maximum number of counters that any chip collects simultaneously.
pub const MAX_COUNTERS: usize = 10;

/// A core type. Cores that contain both units are treated as [`Core::Cube`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Core {
    /// The matrix cores: "AIC".
    Cube,
    /// The vector cores: "AIV".
    Vector,
}

/// The part of a kernel that a [`PmuReading`] covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// All blocks on the kernel's main core type.
    Main,
    /// All blocks of a mix kernel on its secondary core type.
    Secondary,
    /// One block. The sum of the blocks on the secondary core type equals [`Scope::Secondary`].
    Block,
    /// One block, on a chip that also reports the sums.
    RedundantBlock,
}

/// Cycles and event counts, in the order of the events in `sample.json`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PmuCounters {
    /// Core cycles, summed over blocks.
    pub cycles: u64,
    /// The event counts. Entries beyond the chip's counter count are 0.
    pub counts: [u64; MAX_COUNTERS],
}

impl PmuCounters {
    /// Creates counters from the `cycles` and `event_counts` fields of a record.
    #[inline]
    pub fn from_wire(cycles: U64, event_counts: &[U64]) -> Self {
        let counts =
            core::array::from_fn(|index| event_counts.get(index).map_or(0, |count| count.get()));
        Self { cycles: cycles.get(), counts }
    }

    /// Adds the counters of `block`, saturating on overflow.
    #[inline]
    pub fn accumulate(&mut self, block: &Self) {
        self.cycles = self.cycles.saturating_add(block.cycles);
        for (sum, count) in self.counts.iter_mut().zip(block.counts) {
            *sum = sum.saturating_add(count);
        }
    }

    /// Returns the busy time in nanoseconds of `block_count` blocks that ran in waves on
    /// `core_count` cores at `hertz`. Returns 0 if any argument is 0.
    #[inline]
    pub fn compute_core_time(&self, block_count: u32, core_count: u32, hertz: u64) -> f64 {
        if block_count == 0 || core_count == 0 || hertz == 0 {
            return 0.0;
        }
        let wave_count = block_count.div_ceil(core_count);
        self.cycles as f64 * 1e9 * f64::from(wave_count) / (hertz as f64 * f64::from(block_count))
    }
}

/// A PMU record, independent of the record layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PmuReading {
    /// The kernel's task key.
    pub key: TaskKey,
    /// The part of the kernel that was measured.
    pub scope: Scope,
    /// The core type that was measured.
    pub core: Core,
    /// Whether the hardware reported a counter overflow.
    pub overflowed: bool,
    /// The start time of the measurement.
    pub start: Ticks,
    /// The end time of the measurement.
    pub end: Ticks,
    /// The cycle and event counts.
    pub counters: PmuCounters,
}

/// A record layout that contains task-based PMU counters.
pub trait PmuRecord: Record {
    /// Decodes the reading. Returns `None` for another record type.
    fn decode_reading(&self, packing: IdPacking) -> Option<PmuReading>;
}
