//! A static graph that is loaded once and replayed, and the step marks of such a graph alone.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ascprof_core::code::{ReportLevel, TensorDataType};
use ascprof_core::record::NO_ID;
use ascprof_core::record::track::Tag;
use zerocopy::IntoBytes;

use super::DurationGenerator;
use crate::synth::{
    CollectiveSpec, CommunicatorSpec, DumpConfig, DumpWriter, HostWriter, KernelSpec, Retention,
    SubmittedTask, TaskType, create_tensor,
};

const MODEL_ID: u64 = 1;
const EXECUTE_STREAM: u16 = 1;
const REDUCE_STREAM: u16 = 4;
const FIRST_MODEL_STREAM: u16 = 10;
/// A static graph reuses its task ids, so they must not wrap around on any stream.
const KERNELS_PER_STREAM: u32 = 60_000;

/// A phase of an iteration.
#[derive(Clone, Copy)]
enum Phase {
    Mark(Tag, u16),
    GetNext,
    /// Repeated kernels with their durations in µs, and their fraction of the graph in fifths.
    Kernels(&'static [(KernelSpec<'static>, u64)], u32),
    AllReduce,
}

const GET_NEXT: &[(KernelSpec<'_>, u64)] = &[(KernelSpec::ai_cpu("data", "GetNext"), 300)];
const FORWARD: &[(KernelSpec<'_>, u64)] = &[
    (KernelSpec::cube("forward", "Conv2D"), 150),
    (KernelSpec::vector("forward", "Relu"), 20),
    (KernelSpec::mix("forward", "FusedMatMulGelu"), 110),
    (KernelSpec::vector("forward", "Add"), 30),
];
const BACKWARD: &[(KernelSpec<'_>, u64)] = &[
    (KernelSpec::vector("gradients", "ReluGrad"), 35),
    (KernelSpec::cube("gradients", "Conv2DBackpropInput"), 190),
    (KernelSpec::cube("gradients", "Conv2DBackpropFilter"), 240),
];
const UPDATE: &[(KernelSpec<'_>, u64)] = &[(KernelSpec::vector("optimizer", "ApplyMomentum"), 15)];

/// The phases between the model's start and end marks.
const ITERATION: &[Phase] = &[
    Phase::Mark(Tag::GET_NEXT, FIRST_MODEL_STREAM),
    Phase::GetNext,
    Phase::Mark(Tag(Tag::GET_NEXT.0 + 1), FIRST_MODEL_STREAM),
    Phase::Mark(Tag::FORWARD_START, FIRST_MODEL_STREAM),
    Phase::Kernels(FORWARD, 2),
    Phase::Kernels(BACKWARD, 2),
    Phase::Mark(Tag::BACKWARD_END, FIRST_MODEL_STREAM),
    Phase::Mark(Tag::ALL_REDUCE, REDUCE_STREAM),
    Phase::AllReduce,
    Phase::Mark(Tag(Tag::ALL_REDUCE.0 + 1), REDUCE_STREAM),
    Phase::Kernels(UPDATE, 1),
    Phase::Mark(Tag::ITERATION_END, FIRST_MODEL_STREAM),
];

/// A training graph, model 1, on any STARS platform.
#[derive(Clone, Copy, Debug)]
pub struct GraphScenario {
    /// The number of iterations.
    pub step_count: u32,
    /// The number of kernels per iteration, rounded up to a multiple of 5, excluding one GetNext.
    pub kernel_count: u32,
    /// The seed of the durations.
    pub seed: u64,
}

impl Default for GraphScenario {
    fn default() -> Self {
        Self { step_count: 4, kernel_count: 20, seed: 0 }
    }
}

/// The tasks that the host submitted when it loaded the graph.
enum GraphNode {
    Mark(SubmittedTask, Tag),
    Kernel { task: SubmittedTask, kernel: &'static KernelSpec<'static>, duration_micros: u64 },
    AllReduce(Vec<SubmittedTask>),
}

/// Allocates consecutive time ranges, 2 µs apart.
struct Schedule {
    current_time: u64,
}

impl Schedule {
    fn allocate_range(&mut self, nanos: u64) -> Range<u64> {
        let start = self.current_time + 2_000;
        self.current_time = start + nanos;
        start..self.current_time
    }
}

impl GraphScenario {
    /// Writes the dump under `parent`.
    pub fn write_dump(&self, parent: &Path, setup: DumpConfig) -> io::Result<PathBuf> {
        let rank = setup.rank.unwrap_or(0);
        let group = CommunicatorSpec {
            name: "world",
            rank,
            rank_count: rank.saturating_add(1).max(8),
            stream: REDUCE_STREAM,
        };
        let all_reduce = CollectiveSpec {
            name: "gradients/AllReduce",
            op_type: "HcomAllReduce",
            api_name: "",
            ..CollectiveSpec::all_reduce(group, 1 << 23)
        };
        let mut dump = DumpWriter::create(parent, DumpConfig { sort_by_time: true, ..setup })?;
        let graph = self.load_graph(&mut dump, &all_reduce);

        let mut durations = DurationGenerator::new(self.seed);
        let mut schedule = Schedule { current_time: dump.host.current_time + 1_000_000 };
        for step in 1..=self.step_count {
            let index = step.into();
            let call_range = schedule.allocate_range(20_000);
            dump.host.write_model_event("ModelExecute", MODEL_ID, step, call_range.start);
            dump.add_step_mark(Tag::MODEL_START, MODEL_ID, index, EXECUTE_STREAM, call_range.end);
            dump.add_task(TaskType::MODEL_EXECUTE, EXECUTE_STREAM, schedule.allocate_range(2_000));
            for node in &graph {
                match *node {
                    GraphNode::Mark(task, tag) => {
                        dump.run_step_mark(
                            task,
                            tag,
                            MODEL_ID,
                            index,
                            schedule.allocate_range(20).start,
                        );
                    }
                    GraphNode::Kernel { task, kernel, duration_micros } => {
                        let nanos = durations.generate_nanos(duration_micros);
                        dump.run_kernel(kernel, task, schedule.allocate_range(nanos));
                    }
                    GraphNode::AllReduce(ref tasks) => {
                        let nanos = all_reduce.min_duration_nanos() + durations.generate_nanos(40);
                        dump.run_collective(&all_reduce, tasks, schedule.allocate_range(nanos));
                    }
                }
            }
            let end_time = schedule.allocate_range(20).start;
            dump.add_step_mark(Tag::MODEL_END, MODEL_ID, index, EXECUTE_STREAM, end_time);
            let return_time = schedule.allocate_range(durations.generate_nanos(100)).start;
            dump.host.write_model_event("ModelExecute", MODEL_ID, step, return_time);
            dump.device().flush();
        }
        dump.finish()
    }

    fn load_graph(&self, dump: &mut DumpWriter, all_reduce: &CollectiveSpec<'_>) -> Vec<GraphNode> {
        dump.host.retention = Retention::Unaging;
        dump.host.write_model_event("ModelLoad", MODEL_ID, 0, 100_000);
        write_graph_id_map(&mut dump.host, 101_000);
        dump.host.current_time = 110_000;
        let mut kernel_index = 0;
        let mut graph = Vec::new();
        for &phase in ITERATION {
            let (kernels, kernel_count) = match phase {
                Phase::Mark(tag, stream) => {
                    graph.push(GraphNode::Mark(dump.launch_step_mark(tag, stream, 0), tag));
                    continue;
                }
                Phase::AllReduce => {
                    graph.push(GraphNode::AllReduce(dump.launch_collective(all_reduce, 0..0)));
                    continue;
                }
                Phase::GetNext => (GET_NEXT, 1),
                Phase::Kernels(kernels, fifths) => {
                    (kernels, self.kernel_count.div_ceil(5) * fifths)
                }
            };
            for &(ref kernel, duration_micros) in kernels.iter().cycle().take(kernel_count as usize)
            {
                let task = launch_graph_kernel(dump, kernel, kernel_index);
                graph.push(GraphNode::Kernel { task, kernel, duration_micros });
                kernel_index += 1;
            }
        }
        dump.host.write_model_event("ModelLoad", MODEL_ID, 0, dump.host.current_time + 1_000);
        dump.host.retention = Retention::Aging;
        graph
    }
}

fn launch_graph_kernel(
    dump: &mut DumpWriter,
    template: &KernelSpec<'_>,
    kernel_index: u32,
) -> SubmittedTask {
    let tensors = [create_tensor(TensorDataType::FLOAT16, &[32, 64, 56, 56]); 2];
    let name = format!("{}/{}-op{kernel_index}", template.name, template.op_type);
    let stream = FIRST_MODEL_STREAM + (kernel_index / KERNELS_PER_STREAM) as u16;
    let kernel = KernelSpec { name: &name, inputs: &tensors, outputs: &tensors[..1], ..*template };
    dump.launch_kernel(&kernel, stream, 0)
}

/// Writes the `graph_id_map` record: a header, the name, the graph id and the model id.
fn write_graph_id_map(host: &mut HostWriter, time: u64) {
    let name = host.dictionaries.intern_string("synthetic_graph").to_le_bytes();
    let header = host.build_header(ReportLevel::MODEL, "graph_id_map", time);
    let ids = [NO_ID, MODEL_ID as u32].map(u32::to_le_bytes);
    let mut record = [header.as_bytes(), &name, ids.as_flattened()].concat();
    record.resize(256, 0);
    host.append_bytes("additional.graph_id_map", &record[..]);
}

/// The step marks of a [`GraphScenario`] and nothing else, on any platform that has `ts_track`.
#[derive(Clone, Copy, Debug)]
pub struct StepMarkScenario {
    /// The number of iterations. Each has 9 marks.
    pub step_count: u32,
    /// The seed of the durations.
    pub seed: u64,
}

impl Default for StepMarkScenario {
    fn default() -> Self {
        Self { step_count: 10, seed: 0 }
    }
}

impl StepMarkScenario {
    /// Writes the dump under `parent`.
    pub fn write_dump(&self, parent: &Path, setup: DumpConfig) -> io::Result<PathBuf> {
        let mut dump = DumpWriter::create(parent, setup)?;
        let device = dump.device();
        let mut durations = DurationGenerator::new(self.seed);
        let mut now = 1_000_000;
        let mut phases = vec![Phase::Mark(Tag::MODEL_START, EXECUTE_STREAM)];
        phases.extend(ITERATION);
        phases.push(Phase::Mark(Tag::MODEL_END, EXECUTE_STREAM));
        for step in 1..=self.step_count {
            for (id, &phase) in (1..).zip(&phases) {
                let duration_micros = match phase {
                    Phase::Mark(tag, stream) => {
                        let task = SubmittedTask {
                            device: device.id,
                            stream,
                            id,
                            task_type: TaskType::MARK,
                        };
                        device.write_step_mark(task, tag, MODEL_ID, step.into(), now);
                        10
                    }
                    Phase::GetNext => 300,
                    Phase::Kernels(_, fifths) => 2_000 * u64::from(fifths),
                    Phase::AllReduce => 1_500,
                };
                now += durations.generate_nanos(duration_micros);
            }
            device.flush();
        }
        dump.finish()
    }
}
