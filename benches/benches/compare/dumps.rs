//! The synthetic dumps of the comparison.

use std::io;
use std::path::{Path, PathBuf};

use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::scenario::{
    ConcurrentStreams, GraphScenario, StepMarkScenario, TrainingScenario,
};

/// Writes a dump under the given directory, and returns its path.
pub type WriteDump = Box<dyn Fn(&Path) -> io::Result<PathBuf>>;

pub struct DumpGenerator {
    pub name: &'static str,
    pub write: WriteDump,
}

impl DumpGenerator {
    pub fn new(name: &'static str, write: impl Fn(&Path) -> io::Result<PathBuf> + 'static) -> Self {
        Self { name, write: Box::new(write) }
    }
}

/// Lists the generators of complete profiling runs, small and large.
pub fn list_generators(seed: u64) -> Vec<DumpGenerator> {
    let small_training =
        TrainingScenario { step_count: 2, layer_count: 2, seed, ..TrainingScenario::default() };
    let large_training = TrainingScenario { step_count: 100, layer_count: 167, ..small_training };
    let graph = GraphScenario { step_count: 100, kernel_count: 2000, seed };
    let step_marks = StepMarkScenario { step_count: 100_000, seed };
    let many_streams = ConcurrentStreams {
        kernel_count: 400_000,
        stream_count: 2000,
        has_collectives: false,
        seed,
    };
    let many_collectives =
        ConcurrentStreams { kernel_count: 50_000, stream_count: 1, has_collectives: true, seed };
    vec![
        DumpGenerator::new("training, 50 kernels", move |parent| {
            small_training.write_dump(parent, DumpConfig::new(5))
        }),
        DumpGenerator::new("training, 200,000 kernels", move |parent| {
            large_training.write_dump(parent, DumpConfig::new(5))
        }),
        DumpGenerator::new("graph, 200,000 kernels, platform 7", move |parent| {
            graph.write_dump(parent, DumpConfig::new(7))
        }),
        DumpGenerator::new("100,000 iterations", move |parent| {
            step_marks.write_dump(parent, DumpConfig::new(5))
        }),
        DumpGenerator::new("2,000 streams and threads", move |parent| {
            many_streams.write_dump(parent, DumpConfig::new(5))
        }),
        DumpGenerator::new("50,000 short collectives", move |parent| {
            many_collectives.write_dump(parent, DumpConfig::new(5))
        }),
    ]
}
