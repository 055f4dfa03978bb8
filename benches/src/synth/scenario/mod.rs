//! Complete profiling runs of any size, written incrementally. Equal options give equal bytes.
//!
//! Each scenario takes a [`DumpConfig`](super::DumpConfig), which chooses the platform, the rank and the
//! slicing of files, and returns the directory of the dump.

mod causal;
mod concurrent;
mod eager;
mod graph;
mod parallel_job;
mod training;

use std::ops::Range;

pub use self::causal::CausalScenario;
pub use self::concurrent::ConcurrentStreams;
pub use self::eager::EagerScenario;
pub use self::graph::{GraphScenario, StepMarkScenario};
pub use self::parallel_job::{FaultKind, ParallelJobScenario, RankDump, RankFault};
pub use self::training::TrainingScenario;

/// Generates durations with SplitMix64. It is implemented here so that no library update changes
/// a dump.
struct DurationGenerator {
    state: u64,
}

impl DurationGenerator {
    fn new(seed: u64) -> Self {
        Self { state: seed }
    }

    /// Converts `micros` to nanoseconds, and adds a pseudorandom jitter of up to 10%.
    fn generate_nanos(&mut self, micros: u64) -> u64 {
        micros * 1000 + self.generate_bits() % (micros * 100 + 1)
    }

    /// Returns a uniformly distributed value in `range`.
    fn generate_real(&mut self, range: Range<f64>) -> f64 {
        range.start + (range.end - range.start) * (self.generate_bits() as f64 / u64::MAX as f64)
    }

    fn choose_item<T: Copy>(&mut self, items: &[T]) -> T {
        items[(self.generate_bits() % items.len() as u64) as usize]
    }

    fn generate_bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    }
}
