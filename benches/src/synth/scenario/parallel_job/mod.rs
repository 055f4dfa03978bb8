//! A tensor- and data-parallel job whose ranks wait for each other, with at most one fault.

mod recording;
mod simulation;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use self::simulation::simulate_job;
use super::DurationGenerator;
use crate::synth::DumpConfig;

/// The extra time of a fault, as a fraction of the time that it affects.
const EXCESS_RANGE: Range<f64> = 0.1..0.5;
/// The bandwidth of a slow link, as a fraction of its healthy bandwidth.
const BANDWIDTH_RATIO_RANGE: Range<f64> = 0.2..0.6;

/// A job in which every time follows from its dependencies, so that lateness propagates from one
/// communicator to the next.
///
/// A step loads its input, runs its layers with a tensor-parallel all-reduce after each, then a
/// data-parallel all-reduce and the optimizer, and synchronizes. Each host has 8 ranks and its own
/// clock. Kernels, chips, hosts and links have independent noise.
#[derive(Clone, Copy, Debug)]
pub struct ParallelJobScenario {
    /// The number of consecutive ranks in a tensor-parallel communicator.
    pub tensor_rank_count: u32,
    /// The number of ranks in a data-parallel communicator.
    pub data_rank_count: u32,
    /// The number of steps. A quarter of the ranks start collection one or two steps late.
    pub step_count: u32,
    /// The number of layers. Each has three kernels with its own shapes.
    pub layer_count: u32,
    /// Whether the dumps have step marks.
    pub has_step_marks: bool,
    /// The fault, or `None` for a healthy job.
    pub fault: Option<RankFault>,
    /// The seed of the workload and the noise.
    pub seed: u64,
}

/// The fault of one rank.
#[derive(Clone, Copy, Debug)]
pub struct RankFault {
    /// The rank.
    pub rank: u32,
    /// What is slow.
    pub kind: FaultKind,
    /// The affected time with the fault, divided by that without it.
    pub slowdown: f64,
}

/// What is slow on a faulty rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// All kernels, at the nominal clock.
    SlowChip,
    /// All kernels, at a lower clock that the dump records.
    LowClock,
    /// The host, at the start of each step.
    DataLoader,
    /// The host, before the optimizer of every second step.
    HostPause,
    /// The kernels of the layers, which have more rows.
    LargerShapes,
    /// The layers, which have one more kernel.
    ExtraKernels,
    /// The link to the next rank of its tensor-parallel communicator.
    TensorLink,
    /// The link to the next rank of its data-parallel communicator.
    DataLink,
    /// All links from and to the rank.
    AllLinks,
}

/// One rank of a written job.
#[derive(Clone, Debug)]
pub struct RankDump {
    /// The directory of the dump.
    pub path: PathBuf,
    /// The clock of its host minus that of rank 0.
    pub clock_offset_nanos: i64,
}

impl ParallelJobScenario {
    /// Draws a job of 4 to 64 ranks. `seed % 5` selects a healthy job, or a fault of the kernels,
    /// the host, the amount of work or a link.
    pub fn from_seed(seed: u64) -> Self {
        use FaultKind::*;

        let mut random = DurationGenerator::new(!seed);
        let tensor_rank_count = random.choose_item(&[2, 4, 8]);
        let data_rank_count = random.choose_item(&[2, 3, 4, 6, 8]);
        let excess_slowdown = 1.0 + random.generate_real(EXCESS_RANGE);
        let link_slowdown = 1.0 / random.generate_real(BANDWIDTH_RATIO_RANGE);
        let fault = match seed % 5 {
            0 => None,
            1 => Some((random.choose_item(&[SlowChip, LowClock]), excess_slowdown)),
            2 => Some((random.choose_item(&[DataLoader, HostPause]), excess_slowdown)),
            3 => Some((random.choose_item(&[LargerShapes, ExtraKernels]), excess_slowdown)),
            _ => Some((random.choose_item(&[TensorLink, DataLink, AllLinks]), link_slowdown)),
        };
        let rank = random.generate_bits() as u32 % (tensor_rank_count * data_rank_count);
        Self {
            tensor_rank_count,
            data_rank_count,
            step_count: 6,
            layer_count: 2,
            has_step_marks: random.choose_item(&[true, true, true, false]),
            fault: fault.map(|(kind, slowdown)| RankFault { rank, kind, slowdown }),
            seed,
        }
    }

    /// Writes the dump of each rank under `parent`, and returns them by rank.
    pub fn write_dumps(&self, parent: &Path, setup: &DumpConfig) -> io::Result<Vec<RankDump>> {
        let recordings = simulate_job(self);
        let mut dumps = Vec::new();
        for recording in &recordings {
            dumps.push(RankDump {
                path: recording.write_dump(parent, setup)?,
                clock_offset_nanos: recording.start_time as i64 - recordings[0].start_time as i64,
            });
        }
        Ok(dumps)
    }

    /// Returns the slowdown of `rank` by a fault of one of `kinds`, or 1 if it has none.
    fn get_slowdown(&self, rank: u32, kinds: &[FaultKind]) -> f64 {
        let fault = self.fault.filter(|fault| fault.rank == rank && kinds.contains(&fault.kind));
        fault.map_or(1.0, |fault| fault.slowdown)
    }
}
