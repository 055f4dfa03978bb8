//! A profiling run with many concurrent streams and threads.

use std::io;
use std::path::{Path, PathBuf};

use super::DurationGenerator;
use crate::synth::{CollectiveSpec, CommunicatorSpec, DumpConfig, DumpWriter, KernelSpec};

const KERNELS_PER_FLUSH: u32 = 100_000;

/// Short kernels and collectives that many threads enqueue round-robin on many streams.
#[derive(Clone, Copy, Debug)]
pub struct ConcurrentStreams {
    /// The number of kernels.
    pub kernel_count: u32,
    /// The number of streams, and of host threads. Above 2,000 it needs expanded ids.
    pub stream_count: u16,
    /// Whether each kernel is followed by an all-reduce of a few bytes.
    pub has_collectives: bool,
    /// The seed of the durations.
    pub seed: u64,
}

impl Default for ConcurrentStreams {
    fn default() -> Self {
        Self { kernel_count: 1000, stream_count: 100, has_collectives: false, seed: 0 }
    }
}

impl ConcurrentStreams {
    /// Writes the dump under `parent`.
    pub fn write_dump(&self, parent: &Path, setup: DumpConfig) -> io::Result<PathBuf> {
        let mut dump = DumpWriter::create(parent, DumpConfig { sort_by_time: true, ..setup })?;
        let mut durations = DurationGenerator::new(self.seed);
        let first_thread = dump.host.thread_id;
        let all_reduce = CollectiveSpec::all_reduce(
            CommunicatorSpec { name: "losses", rank: 0, rank_count: 2, stream: 1 },
            4,
        );
        let mut now = 1_000_000;
        for (kernel_index, stream_index) in
            (0..self.kernel_count).zip((0..self.stream_count.max(1)).cycle())
        {
            dump.host.thread_id = first_thread + u32::from(stream_index);
            // On many streams, each kernel overlaps half of the others.
            let nanos = durations.generate_nanos(5 * u64::from(self.stream_count).max(1));
            dump.add_kernel(
                &KernelSpec::vector("Add_1", "Add"),
                2 + stream_index,
                now..now + nanos,
            );
            now += 10_000;
            if self.has_collectives {
                let end = now + all_reduce.min_duration_nanos() + durations.generate_nanos(5);
                dump.add_collective(&all_reduce, now..end);
                now = end + 10_000;
            }
            if kernel_index % KERNELS_PER_FLUSH == 0 {
                dump.device().flush();
            }
        }
        dump.finish()
    }
}
