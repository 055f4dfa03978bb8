//! Computes the times of all ranks' operations from their dependencies.

use std::ops::Range;

use ascprof_core::code::HcclLinkType;
use ascprof_core::record::track::Tag;

use super::recording::{
    OperationKind, RANKS_PER_HOST, RankRecording, RingTransfer, SimulatedOperation,
};
use super::{DurationGenerator, FaultKind, ParallelJobScenario};
use crate::synth::KernelSpec;

// Drawn for each job. A share is relative to the computing time of the layers.
const LAYER_NANOS: Range<f64> = 3e6..12e6;
const TENSOR_TRANSFER_SHARE: Range<f64> = 0.1..0.4;
const DATA_TRANSFER_SHARE: Range<f64> = 0.1..0.4;
const INPUT_SHARE: Range<f64> = 0.02..0.08;

// Drawn for each host, chip or link.
const START_TIME_NANOS: Range<f64> = 1e6..100e6;
const CHIP_SLOWDOWN: Range<f64> = 0.99..1.01;
const HOST_SLOWDOWN: Range<f64> = 0.9..1.1;
const LINK_SPEED: Range<f64> = 0.95..1.05;
const FIRST_STEPS: [u32; 8] = [1, 1, 1, 1, 1, 1, 2, 3];

// Drawn for each operation.
const KERNEL_JITTER: Range<f64> = 0.95..1.05;
const HOST_JITTER: Range<f64> = 0.5..1.5;
const LINK_JITTER: Range<f64> = 0.9..1.1;
/// The time from the last transfer of a collective to its end on one member.
const END_SCATTER_NANOS: Range<f64> = 0.0..30e3;

const HCCS_BYTES_PER_MICRO: f64 = 19e3;
const ROCE_BYTES_PER_MICRO: f64 = 12e3;
const LAUNCH_NANOS: f64 = 40e3;
/// The latency from a launch to its task, and from a task to the return of a synchronization.
const LATENCY_NANOS: u64 = 10_000;
const TASK_GAP_NANOS: u64 = 1_500;
const ROW_COUNT: f64 = 4096.0;

/// A kernel, and its share of the time of a layer.
type KernelShare = (KernelSpec<'static>, f64);
static LAYER: [KernelShare; 3] = [
    (KernelSpec::vector("aclnnRmsNorm_RmsNorm", "RmsNorm"), 0.1),
    (KernelSpec::cube("aclnnMatmul_MatMulV2", "MatMulV2"), 0.7),
    (KernelSpec::vector("aclnnSwiGlu_SwiGlu", "SwiGlu"), 0.2),
];
static EXTRA_KERNEL: KernelSpec<'_> = KernelSpec::cube("aclnnBmm_BatchMatMul", "BatchMatMul");
static OPTIMIZER: KernelShare =
    (KernelSpec::vector("aclnnApplyAdamW_ApplyAdamW", "ApplyAdamW"), 0.2);

/// The communicators of one type of parallelism, which partition the ranks.
struct ParallelAxis {
    name: &'static str,
    stream: u16,
    /// The ranks of each communicator, in the order of its ring.
    rings: Vec<Vec<u32>>,
    transfer_bytes: u64,
    /// The relative speed of each rank's outgoing link.
    link_speeds: Vec<f64>,
    link_fault: FaultKind,
}

struct RankState {
    recording: RankRecording,
    chip_slowdown: f64,
    host_slowdown: f64,
    host_time: u64,
    /// The time at which the device becomes idle.
    device_time: u64,
}

struct JobSimulation<'a> {
    options: &'a ParallelJobScenario,
    random: DurationGenerator,
    ranks: Vec<RankState>,
    layer_nanos: f64,
    input_nanos: f64,
    /// The approximate duration of a healthy step.
    step_nanos: f64,
    step: u32,
}

/// Returns the operations of each rank.
pub(super) fn simulate_job(options: &ParallelJobScenario) -> Vec<RankRecording> {
    let mut random = DurationGenerator::new(options.seed);
    let rank_count = options.tensor_rank_count * options.data_rank_count;
    let layer_nanos = random.generate_real(LAYER_NANOS);
    let computing_nanos = layer_nanos * f64::from(options.layer_count);
    let [tensor_share, data_share, input_share] =
        [TENSOR_TRANSFER_SHARE, DATA_TRANSFER_SHARE, INPUT_SHARE]
            .map(|range| random.generate_real(range));
    let tensor_axis = ParallelAxis {
        name: "tp",
        stream: 8,
        rings: list_rings(rank_count, |rank| rank / options.tensor_rank_count),
        transfer_bytes: compute_transfer_bytes(tensor_share * layer_nanos),
        link_speeds: (0..rank_count).map(|_| random.generate_real(LINK_SPEED)).collect(),
        link_fault: FaultKind::TensorLink,
    };
    let data_axis = ParallelAxis {
        name: "dp",
        stream: 10,
        rings: list_rings(rank_count, |rank| rank % options.tensor_rank_count),
        transfer_bytes: compute_transfer_bytes(data_share * computing_nanos),
        link_speeds: (0..rank_count).map(|_| random.generate_real(LINK_SPEED)).collect(),
        link_fault: FaultKind::DataLink,
    };
    let mut simulation = JobSimulation {
        options,
        ranks: create_ranks(options, rank_count, &mut random),
        random,
        layer_nanos,
        input_nanos: input_share * computing_nanos,
        step_nanos: computing_nanos * (1.0 + tensor_share + data_share + input_share),
        step: 0,
    };
    for _ in 0..options.step_count {
        simulation.run_step(&tensor_axis, &data_axis);
    }
    simulation.ranks.into_iter().map(|state| state.recording).collect()
}

fn list_rings(rank_count: u32, get_ring_index: impl Fn(u32) -> u32) -> Vec<Vec<u32>> {
    let mut rings = vec![Vec::new(); rank_count as usize];
    for rank in 0..rank_count {
        rings[get_ring_index(rank) as usize].push(rank);
    }
    rings.retain(|ring| !ring.is_empty());
    rings
}

/// Returns the aligned size that HCCS transfers in `nanos`.
fn compute_transfer_bytes(nanos: f64) -> u64 {
    ((nanos / 1e3 * HCCS_BYTES_PER_MICRO) as u64).next_multiple_of(512)
}

fn create_ranks(
    options: &ParallelJobScenario,
    rank_count: u32,
    random: &mut DurationGenerator,
) -> Vec<RankState> {
    let mut ranks = Vec::new();
    let mut start_time = 0;
    for rank in 0..rank_count {
        if rank.is_multiple_of(RANKS_PER_HOST) {
            start_time = random.generate_real(START_TIME_NANOS) as u64;
        }
        let slowdown = options.get_slowdown(rank, &[FaultKind::SlowChip, FaultKind::LowClock]);
        ranks.push(RankState {
            recording: RankRecording {
                rank,
                start_time,
                first_step: random.choose_item(&FIRST_STEPS),
                clock_divisor: options.get_slowdown(rank, &[FaultKind::LowClock]),
                operations: Vec::new(),
            },
            chip_slowdown: slowdown * random.generate_real(CHIP_SLOWDOWN),
            host_slowdown: random.generate_real(HOST_SLOWDOWN),
            host_time: 0,
            device_time: 0,
        });
    }
    ranks
}

impl JobSimulation<'_> {
    fn run_step(&mut self, tensor_axis: &ParallelAxis, data_axis: &ParallelAxis) {
        self.step += 1;
        let ranks = 0..self.ranks.len() as u32;
        for rank in ranks.clone() {
            self.run_mark(rank, Tag::STEP_START);
            self.advance_host(rank, self.input_nanos);
            self.pause_host(rank, FaultKind::DataLoader, self.step_nanos);
        }
        for layer in 0..self.options.layer_count {
            for rank in ranks.clone() {
                self.run_layer(rank, layer);
            }
            self.run_all_reduces(tensor_axis);
        }
        self.run_all_reduces(data_axis);
        for rank in ranks {
            // The host reads the norm of the gradients.
            self.synchronize_device(rank);
            if self.step.is_multiple_of(2) {
                self.pause_host(rank, FaultKind::HostPause, 2.0 * self.step_nanos);
            }
            self.run_kernel(rank, &OPTIMIZER.0, [4096, 4096], OPTIMIZER.1);
            self.run_mark(rank, Tag::STEP_END);
            self.synchronize_device(rank);
        }
    }

    fn run_layer(&mut self, rank: u32, layer: u32) {
        let row_ratio = self.options.get_slowdown(rank, &[FaultKind::LargerShapes]);
        let shape = [(ROW_COUNT * row_ratio) as u32, 4096 + layer];
        for (spec, share) in &LAYER {
            self.run_kernel(rank, spec, shape, share * row_ratio);
        }
        let extra_share = self.options.get_slowdown(rank, &[FaultKind::ExtraKernels]) - 1.0;
        if extra_share > 0.0 {
            self.run_kernel(rank, &EXTRA_KERNEL, shape, extra_share);
        }
    }

    fn advance_host(&mut self, rank: u32, nanos: f64) {
        let state = &mut self.ranks[rank as usize];
        let jitter = self.random.generate_real(HOST_JITTER);
        state.host_time += (nanos * state.host_slowdown * jitter) as u64;
    }

    /// Adds the excess of a fault of `kind` over `affected_nanos` to the host's time.
    fn pause_host(&mut self, rank: u32, kind: FaultKind, affected_nanos: f64) {
        let excess = self.options.get_slowdown(rank, &[kind]) - 1.0;
        self.ranks[rank as usize].host_time += (excess * affected_nanos) as u64;
    }

    /// Advances the host to its next launch, and returns the start of that task.
    fn launch_task(&mut self, rank: u32) -> u64 {
        self.advance_host(rank, LAUNCH_NANOS);
        let state = &self.ranks[rank as usize];
        (state.host_time + LATENCY_NANOS).max(state.device_time + TASK_GAP_NANOS)
    }

    fn record_operation(&mut self, rank: u32, kind: OperationKind, time_range: Range<u64>) {
        let state = &mut self.ranks[rank as usize];
        state.device_time = time_range.end;
        let operation =
            SimulatedOperation { kind, step: self.step, launch_time: state.host_time, time_range };
        state.recording.operations.push(operation);
    }

    fn run_mark(&mut self, rank: u32, tag: Tag) {
        if self.options.has_step_marks {
            let start = self.launch_task(rank);
            self.record_operation(rank, OperationKind::StepMark(tag), start..start);
        }
    }

    fn run_kernel(
        &mut self,
        rank: u32,
        spec: &'static KernelSpec<'static>,
        shape: [u32; 2],
        layer_share: f64,
    ) {
        let start = self.launch_task(rank);
        let slowdown =
            self.ranks[rank as usize].chip_slowdown * self.random.generate_real(KERNEL_JITTER);
        let end = start + (layer_share * self.layer_nanos * slowdown) as u64;
        self.record_operation(rank, OperationKind::Kernel { spec, shape }, start..end);
    }

    fn synchronize_device(&mut self, rank: u32) {
        self.advance_host(rank, LAUNCH_NANOS);
        let RankState { host_time, device_time, .. } = self.ranks[rank as usize];
        let end = host_time.max(device_time) + LATENCY_NANOS;
        self.record_operation(rank, OperationKind::Synchronization, host_time..end);
        self.ranks[rank as usize].host_time = end;
    }

    /// An all-reduce ends when its slowest link has transferred after its last member arrived.
    fn run_all_reduces(&mut self, axis: &ParallelAxis) {
        for ring in &axis.rings {
            let starts: Vec<_> = ring.iter().map(|&rank| self.launch_task(rank)).collect();
            let transfers: Vec<_> =
                (0..ring.len()).map(|index| self.create_transfer(axis, ring, index)).collect();
            let durations =
                transfers.iter().map(|transfer| transfer.to_collective().min_duration_nanos());
            let shared_end = starts.iter().max().unwrap_or(&0) + durations.max().unwrap_or(0);
            for ((&rank, start), transfer) in ring.iter().zip(starts).zip(transfers) {
                let end = shared_end + self.random.generate_real(END_SCATTER_NANOS) as u64;
                self.record_operation(rank, OperationKind::AllReduce(transfer), start..end);
            }
        }
    }

    fn create_transfer(&mut self, axis: &ParallelAxis, ring: &[u32], index: usize) -> RingTransfer {
        let source = ring[index];
        let destination = ring[(index + 1) % ring.len()];
        let (link, bytes_per_micro) = if source / RANKS_PER_HOST == destination / RANKS_PER_HOST {
            (HcclLinkType::HCCS, HCCS_BYTES_PER_MICRO)
        } else {
            (HcclLinkType::ROCE, ROCE_BYTES_PER_MICRO)
        };
        let slowdown = self.options.get_slowdown(source, &[axis.link_fault, FaultKind::AllLinks])
            * self.options.get_slowdown(destination, &[FaultKind::AllLinks]);
        let speed = axis.link_speeds[source as usize] * self.random.generate_real(LINK_JITTER);
        RingTransfer {
            communicator: format!("{}_{}", axis.name, ring[0]),
            stream: axis.stream,
            member_index: index as u32,
            member_count: ring.len() as u32,
            link,
            bytes: axis.transfer_bytes,
            bytes_per_micro: (bytes_per_micro * speed / slowdown) as u64,
        }
    }
}
