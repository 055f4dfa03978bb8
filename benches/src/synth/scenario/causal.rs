//! A simulated host that feeds in-order streams, so that changing one cost moves everything after it.

use std::io;
use std::path::{Path, PathBuf};

use ascprof_core::code::ReportLevel;
use ascprof_core::record::NO_ID;
use ascprof_core::record::track::Tag;

use super::DurationGenerator;
use crate::synth::{CollectiveSpec, CommunicatorSpec, DumpConfig, DumpWriter, KernelSpec};

const COMPUTE_STREAM: u16 = 2;
const COMMUNICATOR: CommunicatorSpec<'static> =
    CommunicatorSpec { name: "gradients", rank: 0, rank_count: 2, stream: 8 };

const START_TIME_NANOS: u64 = 10_000_000;
/// The time from the return of a launch to the start of its task on an idle stream.
const LAUNCH_LATENCY_NANOS: u64 = 5_000;
const TASK_GAP_NANOS: u64 = 1_500;
/// The time from the end of a task to the start of one that waits for it on another stream.
const EVENT_LATENCY_NANOS: u64 = 4_000;
/// The time from the end of the last task to the return of a synchronization.
const WAKE_LATENCY_NANOS: u64 = 10_000;
/// It keeps task ids from wrapping around.
const MAX_LAYER_COUNT: u64 = 8_000;

/// The kernels of a layer, each with its duration in microseconds.
const LAYER: [(KernelSpec<'static>, u64); 4] = [
    (KernelSpec::vector("aclnnRmsNorm_RmsNorm", "RmsNorm"), 30),
    (KernelSpec::cube("aclnnMatmul_MatMulV2", "MatMulV2"), 240),
    (KernelSpec::vector("aclnnSwiGlu_SwiGlu", "SwiGlu"), 70),
    (KernelSpec::vector("aclnnAdd_Add", "Add"), 20),
];

/// Eager steps whose times follow from their dependencies.
///
/// A step prepares its input on the host, runs its layers with an all-reduce after each, runs one
/// more kernel when the all-reduces have ended, and synchronizes. A change of one option leaves all
/// other costs as they were, so two dumps show what that change gains.
#[derive(Clone, Copy, Debug)]
pub struct CausalScenario {
    /// The number of steps.
    pub step_count: u32,
    /// The number of layers, of four kernels each.
    pub layer_count: u32,
    /// The host's time before each launch, which itself takes 3 µs.
    pub launch_micros: u64,
    /// The host's time at the start of each step.
    pub input_micros: u64,
    /// The duration of an all-reduce, or `None` for a run without them.
    pub collective_micros: Option<u64>,
    /// Whether the next layer runs during an all-reduce. Otherwise it waits.
    pub overlaps_collectives: bool,
    /// The number of layers after which the host also synchronizes.
    pub synchronization_period: Option<u32>,
    /// The op type whose kernels take half their time.
    pub faster_op_type: Option<&'static str>,
    /// The time by which the device's clock is ahead of the host's. At most 10 ms either way.
    pub clock_skew_nanos: i64,
    /// The seed of the durations.
    pub seed: u64,
}

impl Default for CausalScenario {
    fn default() -> Self {
        Self {
            step_count: 4,
            layer_count: 12,
            launch_micros: 20,
            input_micros: 500,
            collective_micros: Some(200),
            overlaps_collectives: false,
            synchronization_period: None,
            faster_op_type: None,
            clock_skew_nanos: 0,
            seed: 0,
        }
    }
}

impl CausalScenario {
    /// Writes the dump under `parent`.
    pub fn write_dump(&self, parent: &Path, setup: DumpConfig) -> io::Result<PathBuf> {
        let layer_count = u64::from(self.step_count) * (u64::from(self.layer_count) + 1);
        if layer_count > MAX_LAYER_COUNT {
            let message = format!("{layer_count} layers exceed the limit of {MAX_LAYER_COUNT}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let mut simulation = Simulation {
            options: *self,
            dump: DumpWriter::create(parent, DumpConfig { sort_by_time: true, ..setup })?,
            durations: DurationGenerator::new(self.seed),
            compute_end: 0,
            collective_end: 0,
        };
        simulation.dump.host.current_time = START_TIME_NANOS;
        for step in 1..=self.step_count {
            simulation.run_step(step.into());
        }
        simulation.dump.finish()
    }
}

/// All times are on the host's clock, whose current value is that of the host's writer.
struct Simulation {
    options: CausalScenario,
    dump: DumpWriter,
    durations: DurationGenerator,
    /// The time at which the compute stream becomes idle.
    compute_end: u64,
    collective_end: u64,
}

impl Simulation {
    fn run_step(&mut self, step: u64) {
        self.run_mark(Tag::STEP_START, step);
        self.advance_host(self.options.input_micros);
        for layer in 1..=self.options.layer_count {
            for (kernel, micros) in &LAYER {
                self.run_kernel(kernel, *micros);
            }
            if let Some(micros) = self.options.collective_micros {
                self.run_collective(micros);
            }
            if !self.options.overlaps_collectives {
                self.wait_for_collectives();
            }
            if self
                .options
                .synchronization_period
                .is_some_and(|period| layer.is_multiple_of(period))
            {
                self.synchronize("aclrtSynchronizeStream", self.compute_end);
            }
        }
        self.wait_for_collectives();
        self.run_kernel(&KernelSpec::vector("aclnnApplyAdamW_ApplyAdamW", "ApplyAdamW"), 100);
        self.run_mark(Tag::STEP_END, step);
        self.synchronize("aclrtSynchronizeDevice", self.compute_end);
        self.dump.device().flush();
    }

    /// Returns the new time of the host.
    fn advance_host(&mut self, micros: u64) -> u64 {
        self.dump.host.current_time += self.durations.generate_nanos(micros);
        self.dump.host.current_time
    }

    /// Returns the start of the task that was just launched, if it follows one that ends at `end`.
    fn schedule_task(&self, end: u64) -> u64 {
        (self.dump.host.current_time + LAUNCH_LATENCY_NANOS).max(end + TASK_GAP_NANOS)
    }

    fn convert_to_device_time(&self, time: u64) -> u64 {
        time.saturating_add_signed(self.options.clock_skew_nanos)
    }

    fn run_mark(&mut self, tag: Tag, step: u64) {
        let task = self.dump.launch_step_mark(tag, COMPUTE_STREAM, self.dump.host.current_time);
        self.compute_end = self.schedule_task(self.compute_end);
        let time = self.convert_to_device_time(self.compute_end);
        self.dump.run_step_mark(task, tag, NO_ID.into(), step, time);
    }

    fn run_kernel(&mut self, kernel: &KernelSpec<'_>, micros: u64) {
        let host_time = self.advance_host(self.options.launch_micros);
        let task = self.dump.launch_kernel(kernel, COMPUTE_STREAM, host_time);
        let speedup = if self.options.faster_op_type == Some(kernel.op_type) { 2 } else { 1 };
        let start = self.schedule_task(self.compute_end);
        self.compute_end = start + self.durations.generate_nanos(micros) / speedup;
        let [start, end] = [start, self.compute_end].map(|time| self.convert_to_device_time(time));
        self.dump.run_kernel(kernel, task, start..end);
    }

    fn run_collective(&mut self, micros: u64) {
        let collective = CollectiveSpec::all_reduce(COMMUNICATOR, 1024);
        let host_time = self.advance_host(self.options.launch_micros);
        let tasks = self.dump.launch_collective(&collective, host_time..host_time);
        let start =
            self.schedule_task(self.collective_end).max(self.compute_end + EVENT_LATENCY_NANOS);
        self.collective_end = start + self.durations.generate_nanos(micros);
        let [start, end] =
            [start, self.collective_end].map(|time| self.convert_to_device_time(time));
        self.dump.run_collective(&collective, &tasks, start..end);
    }

    fn wait_for_collectives(&mut self) {
        self.compute_end = self.compute_end.max(self.collective_end + EVENT_LATENCY_NANOS);
    }

    fn synchronize(&mut self, api_name: &str, awaited_end: u64) {
        let host = &mut self.dump.host;
        let start = host.current_time;
        host.current_time = start.max(awaited_end) + WAKE_LATENCY_NANOS;
        host.write_api_call(ReportLevel::ACL, api_name, "", start..host.current_time);
    }
}
