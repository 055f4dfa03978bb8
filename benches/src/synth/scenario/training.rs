//! Eager training of a small transformer, on one rank of a job.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ascprof_core::code::{CopyDirection, ReportLevel, TensorDataType};
use ascprof_core::record::NO_ID;
use ascprof_core::record::host::TensorEntry;
use ascprof_core::record::track::Tag;

use super::DurationGenerator;
use crate::synth::{
    CollectiveSpec, CommunicatorSpec, DumpConfig, DumpWriter, KernelSpec, TaskType, create_tensor,
};

const COMPUTE_STREAM: u16 = 2;
const ACTIVATION_STREAM: u16 = 8;
const GRADIENT_STREAM: u16 = 12;
/// The idle time between two tasks of a stream.
const TASK_GAP_NANOS: u64 = 1_500;

const TOKEN_COUNT: u32 = 4096;
const HIDDEN_SIZE: u32 = 2048;

struct OperatorSpec {
    kernel: KernelSpec<'static>,
    duration_micros: u64,
    /// The output has the shape of the first input.
    input_shapes: &'static [&'static [u32]],
}

impl OperatorSpec {
    const fn new(
        kernel: KernelSpec<'static>,
        api: &'static str,
        block_count: u16,
        duration_micros: u64,
        input_shapes: &'static [&'static [u32]],
    ) -> Self {
        Self {
            kernel: KernelSpec { api_name: api, block_count, ..kernel },
            duration_micros,
            input_shapes,
        }
    }
}

const ACTIVATIONS: &[u32] = &[TOKEN_COUNT, HIDDEN_SIZE];
const WEIGHTS: &[u32] = &[HIDDEN_SIZE, HIDDEN_SIZE];

/// Defines an operator whose kernel is named `API_TYPE`.
macro_rules! op {
    ($constructor:path, $api:literal $op_type:literal $blocks:literal, $micros:literal, $inputs:expr) => {{
        let kernel = $constructor(concat!($api, "_", $op_type), $op_type);
        OperatorSpec::new(kernel, $api, $blocks, $micros, &$inputs)
    }};
}

const EMBED: &[OperatorSpec] = &[
    op!(KernelSpec::ai_cpu, "aclnnRandperm" "StatelessRandperm" 0, 90, [&[TOKEN_COUNT]]),
    op!(KernelSpec::vector, "aclnnEmbedding" "GatherV2" 48, 45, [ACTIVATIONS, &[TOKEN_COUNT]]),
];
const FORWARD: &[OperatorSpec] = &[
    op!(KernelSpec::vector, "aclnnRmsNorm" "RmsNorm" 48, 40, [ACTIVATIONS, &[HIDDEN_SIZE]]),
    op!(KernelSpec::cube, "aclnnMatmul" "MatMulV2" 24, 210, [ACTIVATIONS, WEIGHTS]),
    op!(KernelSpec::mix, "aclnnFlashAttentionScore" "FlashAttentionScore" 8, 330, [ACTIVATIONS; 3]),
    op!(KernelSpec::cube, "aclnnAddmm" "MatMulV3" 24, 420, [ACTIVATIONS, WEIGHTS, &[HIDDEN_SIZE]]),
    op!(KernelSpec::vector, "aclnnSwiGlu" "SwiGlu" 48, 65, [ACTIVATIONS]),
    op!(KernelSpec::vector, "aclnnAdd" "Add" 48, 25, [ACTIVATIONS; 2]),
];
const BACKWARD: &[OperatorSpec] = &[
    op!(KernelSpec::vector, "aclnnSwiGluGrad" "SwiGluGrad" 48, 95, [ACTIVATIONS; 2]),
    op!(KernelSpec::cube, "aclnnAddmm" "MatMulV3" 24, 440, [ACTIVATIONS, WEIGHTS, &[HIDDEN_SIZE]]),
    op!(KernelSpec::mix, "aclnnFlashAttentionScoreGrad" "FlashAttentionScoreGrad" 8, 760,
        [ACTIVATIONS; 6]),
    op!(KernelSpec::cube, "aclnnMatmul" "MatMulV2" 24, 220, [ACTIVATIONS, WEIGHTS]),
    op!(KernelSpec::vector, "aclnnRmsNormGrad" "RmsNormGrad" 48, 70,
        [ACTIVATIONS, ACTIVATIONS, &[HIDDEN_SIZE]]),
];
const UPDATE: &[OperatorSpec] =
    &[op!(KernelSpec::vector, "aclnnApplyAdamW" "ApplyAdamW" 96, 110, [WEIGHTS; 4])];

/// Eager training steps, designed for platform 5.
///
/// A step copies its batch to the device, runs each layer forward with a blocking all-gather, runs
/// each layer backward with an overlapping all-reduce, and updates the weights. The compute
/// stream's ids wrap around in the first step, and the core frequency drops halfway through.
///
/// Write one dump for each [`DumpConfig::rank`], with the same options, to get a whole job. Every
/// collective then ends at the same wall-clock time on all ranks.
#[derive(Clone, Copy, Debug)]
pub struct TrainingScenario {
    /// The number of steps. Each runs 2 kernels, and 12 more for each layer.
    pub step_count: u32,
    /// The number of layers.
    pub layer_count: u32,
    /// The number of ranks in the job. With one, there are no collectives.
    pub rank_count: u32,
    /// A rank whose kernels take 25% longer, so that the other ranks wait for it.
    pub slow_rank: Option<u32>,
    /// The seed of the durations.
    pub seed: u64,
}

impl Default for TrainingScenario {
    fn default() -> Self {
        Self { step_count: 3, layer_count: 2, rank_count: 2, slow_rank: None, seed: 0 }
    }
}

impl TrainingScenario {
    /// Writes the dump under `parent`.
    pub fn write_dump(&self, parent: &Path, setup: DumpConfig) -> io::Result<PathBuf> {
        let rank = setup.rank.unwrap_or(0);
        let max_rank = rank.max(self.slow_rank.unwrap_or(0));
        if max_rank >= self.rank_count {
            let message =
                format!("rank {max_rank} must be less than the rank count {}", self.rank_count);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let chip = setup.chip;
        let nominal_megahertz = setup.hardware.core_megahertz;
        let dump = DumpWriter::create(
            parent,
            DumpConfig { rank: Some(rank), sort_by_time: true, ..setup },
        )?;
        let start_time = 1_000_000;
        let mut writer = RankWriter {
            options: *self,
            rank,
            dump,
            durations: DurationGenerator::new(self.seed),
            current_time: start_time,
            slowest_time: start_time,
            all_reduce_end: 0,
        };
        writer.dump.device().set_next_task_id(COMPUTE_STREAM, 65_520);
        for step in 1..=self.step_count {
            if chip.has_frequency_log && (step == 1 || step == self.step_count / 2 + 1) {
                let megahertz =
                    if step == 1 { nominal_megahertz } else { nominal_megahertz * 11 / 12 };
                let time = writer.allocate_range(10_000).start;
                writer.dump.device().set_frequency("lpmFreqConv.data", megahertz, time);
            }
            writer.write_step(step.into());
        }
        writer.dump.finish()
    }
}

struct RankWriter {
    options: TrainingScenario,
    rank: u32,
    dump: DumpWriter,
    /// Generates the same values on every rank.
    durations: DurationGenerator,
    /// The time at which the compute stream becomes idle.
    current_time: u64,
    /// The `current_time` of the slowest rank, which every rank computes independently.
    slowest_time: u64,
    /// The end time of the last all-reduce.
    all_reduce_end: u64,
}

impl RankWriter {
    fn write_step(&mut self, step: u64) {
        self.write_mark(Tag::STEP_START, step);
        let size = 8 * u64::from(TOKEN_COUNT);
        let time_range = self.allocate_range(12_000);
        self.dump.add_memcpy(size, CopyDirection::HOST_TO_DEVICE, COMPUTE_STREAM, time_range);
        self.write_mstx_range(3 * step, "forward", |writer| {
            writer.write_kernels(EMBED);
            for _ in 0..writer.options.layer_count {
                writer.write_kernels(FORWARD);
                writer.gather_activations();
            }
        });
        self.write_mstx_range(3 * step + 1, "backward", |writer| {
            for _ in 0..writer.options.layer_count {
                writer.write_kernels(BACKWARD);
                writer.reduce_gradients();
            }
        });
        self.wait_until(self.all_reduce_end);
        for _ in 0..self.options.layer_count {
            self.write_kernels(UPDATE);
        }
        self.write_mark(Tag::STEP_END, step);

        let call_time = self.dump.host.current_time + 100;
        let return_time = self.allocate_range(20_000).end;
        self.dump.host.write_api_call(
            ReportLevel::ACL,
            "aclrtSynchronizeDevice",
            "",
            call_time..return_time,
        );
        let message = format!("step {step} done");
        self.dump.host.write_mstx(3 * step + 2, "trainer", &message, return_time..return_time);
        self.dump.host.current_time = return_time;
        self.allocate_range(150_000);
        self.dump.device().flush();
    }

    /// Allocates `nanos` on the compute stream of every rank.
    fn allocate_range(&mut self, nanos: u64) -> Range<u64> {
        self.allocate_skewed_range(nanos, nanos)
    }

    fn allocate_skewed_range(&mut self, rank_nanos: u64, slowest_nanos: u64) -> Range<u64> {
        let start = self.current_time;
        self.current_time += rank_nanos + TASK_GAP_NANOS;
        self.slowest_time += slowest_nanos + TASK_GAP_NANOS;
        start..start + rank_nanos
    }

    fn write_mark(&mut self, tag: Tag, step: u64) {
        let time = self.allocate_range(20).start;
        self.dump.add_step_mark(tag, NO_ID.into(), step, COMPUTE_STREAM, time);
    }

    fn write_mstx_range(&mut self, id: u64, name: &str, write_body: impl FnOnce(&mut Self)) {
        let begin = self.write_mstx_boundary(id);
        write_body(self);
        let end = self.write_mstx_boundary(id);
        self.dump.host.write_mstx(id, "default", name, begin..end);
    }

    fn write_mstx_boundary(&mut self, id: u64) -> u64 {
        let time = self.allocate_range(20).start;
        self.dump.add_mstx_boundary(id, COMPUTE_STREAM, time)
    }

    fn write_kernels(&mut self, operators: &[OperatorSpec]) {
        for &OperatorSpec { kernel, duration_micros, input_shapes } in operators {
            let inputs: Vec<TensorEntry> = input_shapes
                .iter()
                .map(|shape| create_tensor(TensorDataType::BF16, shape))
                .collect();
            let nanos = self.durations.generate_nanos(duration_micros);
            let slowest_nanos =
                if self.options.slow_rank.is_some() { nanos * 5 / 4 } else { nanos };
            let rank_nanos =
                if self.options.slow_rank == Some(self.rank) { slowest_nanos } else { nanos };
            let time_range = self.allocate_skewed_range(rank_nanos, slowest_nanos);
            let kernel = KernelSpec { inputs: &inputs, outputs: &inputs[..1], ..kernel };
            self.dump.add_kernel(&kernel, COMPUTE_STREAM, time_range);
        }
    }

    fn gather_activations(&mut self) {
        if let Some(group) = self.create_group("activations", ACTIVATION_STREAM) {
            // Only platform 5 runs collectives as contexts.
            let contexts = self.dump.setup.chip.platform == 5;
            let end = self.write_collective(&CollectiveSpec {
                uses_contexts: contexts,
                ..CollectiveSpec::all_gather(group, 1 << 20)
            });
            self.wait_until(end);
        }
    }

    fn reduce_gradients(&mut self) {
        if let Some(group) = self.create_group("gradients", GRADIENT_STREAM) {
            self.all_reduce_end =
                self.write_collective(&CollectiveSpec::all_reduce(group, 1 << 21));
        }
    }

    fn create_group(&self, name: &'static str, stream: u16) -> Option<CommunicatorSpec<'static>> {
        let size = self.options.rank_count;
        (size > 1).then_some(CommunicatorSpec { name, rank: self.rank, rank_count: size, stream })
    }

    /// Runs `collective` after the tasks already on the compute stream. Returns its end time.
    fn write_collective(&mut self, collective: &CollectiveSpec<'_>) -> u64 {
        let time_range = self.allocate_range(20);
        self.dump.add_task(TaskType::EVENT_RECORD, COMPUTE_STREAM, time_range);
        let earliest_start = self.all_reduce_end + TASK_GAP_NANOS;
        let end = self.slowest_time.max(earliest_start)
            + collective.min_duration_nanos()
            + self.durations.generate_nanos(5);
        self.dump.add_collective(collective, self.current_time.max(earliest_start)..end);
        end
    }

    /// Blocks the compute stream until `time`, which is the same on every rank.
    fn wait_until(&mut self, time: u64) {
        let time_range = self.allocate_skewed_range(
            time.saturating_sub(self.current_time),
            time.saturating_sub(self.slowest_time),
        );
        self.dump.add_task(TaskType::EVENT_WAIT, COMPUTE_STREAM, time_range);
    }
}
