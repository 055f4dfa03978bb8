//! The C representation of results. `Pod` guarantees that they have no padding and no pointers.

use ascprof_core::collector::{Kernel, Stats};
use ascprof_core::pmu::{self, Core, Scope};
use ascprof_core::record::NO_ID;
use ascprof_core::step::{Iteration, Span, SpanKind};
use ascprof_core::task::{TaskKey, TaskKind, TaskRun};
use bytemuck::{Pod, Zeroable};

/// The value of a time or duration whose step mark is missing.
pub const ASCPROF_NO_TIME: u64 = 0xffff_ffff_ffff_ffff;
/// The context id of a whole task, and the model id of a framework step outside a graph.
pub const ASCPROF_NO_ID: u32 = 0xffff_ffff;
/// The maximum number of spans in one iteration.
pub const ASCPROF_MAX_SPANS: usize = 32;
/// The maximum number of counters of one core.
pub const ASCPROF_MAX_COUNTERS: usize = 10;
/// The maximum number of metrics in one group.
pub const ASCPROF_MAX_METRICS: usize = 10;
/// The buffer size for any metric name, including the NUL terminator.
pub const ASCPROF_NAME_SIZE: usize = 40;

/// The span kind of an all-reduce of gradients.
pub const ASCPROF_SPAN_ALL_REDUCE: u64 = 0;
/// The span kind of a fetch of input data.
pub const ASCPROF_SPAN_GET_NEXT: u64 = 1;

// cbindgen requires literals, so these constants duplicate those of the core.
const _: () = assert!(ASCPROF_NO_ID == NO_ID && ASCPROF_MAX_METRICS == pmu::MAX_TERMS);

/// Running statistics of durations. All fields are 0 if `count` is 0.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ascprof_stats {
    /// The number of durations.
    pub count: u64,
    /// The minimum duration.
    pub min: u64,
    /// The maximum duration.
    pub max: u64,
    /// The mean duration.
    pub mean: f64,
}

impl From<Stats> for ascprof_stats {
    fn from(stats: Stats) -> Self {
        Self { count: stats.count, min: stats.min, max: stats.max, mean: stats.mean() }
    }
}

/// A completed iteration.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ascprof_iteration {
    /// The model id, or `ASCPROF_NO_ID`.
    pub model: u64,
    /// The 1-based iteration number within the model, or the framework's step number.
    pub number: u64,
    /// The start time.
    pub start: u64,
    /// The end time.
    pub end: u64,
    /// The start time of the forward pass, or `ASCPROF_NO_TIME`.
    pub forward_start: u64,
    /// The end time of the backward pass, or `ASCPROF_NO_TIME`.
    pub backward_end: u64,
    /// The time from the latest iteration end to `forward_start`, or `ASCPROF_NO_TIME`.
    pub data_augmentation: u64,
    /// The statistics of the preceding iterations of the same model.
    pub earlier: ascprof_stats,
}

impl ascprof_iteration {
    pub(crate) fn new(iteration: &Iteration, earlier: Stats) -> Self {
        Self {
            model: iteration.model,
            number: iteration.number,
            start: iteration.start.0,
            end: iteration.end.0,
            forward_start: iteration.forward_start.map_or(ASCPROF_NO_TIME, |time| time.0),
            backward_end: iteration.backward_end.map_or(ASCPROF_NO_TIME, |time| time.0),
            data_augmentation: iteration.data_augmentation.unwrap_or(ASCPROF_NO_TIME),
            earlier: earlier.into(),
        }
    }
}

/// A time range within an iteration, delimited by two step marks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ascprof_span {
    /// `ASCPROF_SPAN_ALL_REDUCE` or `ASCPROF_SPAN_GET_NEXT`.
    pub kind: u64,
    /// The start time.
    pub start: u64,
    /// The end time.
    pub end: u64,
}

impl From<Span> for ascprof_span {
    fn from(Span { kind, start, end }: Span) -> Self {
        let kind = match kind {
            SpanKind::AllReduce => ASCPROF_SPAN_ALL_REDUCE,
            SpanKind::GetNext => ASCPROF_SPAN_GET_NEXT,
        };
        Self { kind, start: start.0, end: end.0 }
    }
}

/// Identifies a task. Task ids wrap and stream ids are reused, so a key is unique only within a
/// time range.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ascprof_key {
    /// The stream id. 0 on chips whose logs have no stream id.
    pub stream: u32,
    /// The task id.
    pub task: u32,
    /// The context id within an FFTS+ task, or `ASCPROF_NO_ID`.
    pub context: u32,
}

impl From<TaskKey> for ascprof_key {
    fn from(TaskKey { stream, task, context }: TaskKey) -> Self {
        Self { stream: stream.into(), task, context: context.map_or(ASCPROF_NO_ID, u32::from) }
    }
}

/// One execution of a task or of one of its contexts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ascprof_task {
    /// The task key.
    pub key: ascprof_key,
    /// The device's code for the type of the task (its SQE type), or of the context.
    pub kind: u32,
    /// The start time.
    pub start: u64,
    /// The end time.
    pub end: u64,
}

impl From<&TaskRun> for ascprof_task {
    fn from(run: &TaskRun) -> Self {
        let kind = match run.kind {
            TaskKind::Task(task_type) => task_type.0.into(),
            TaskKind::Context(subtask) => subtask.0.into(),
        };
        Self { key: run.key.into(), kind, start: run.start.0, end: run.end.0 }
    }
}

/// The PMU results of a kernel on one core type.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ascprof_kernel {
    /// The task key.
    pub key: ascprof_key,
    /// 1 for vector cores. 0 for cube cores and for cores that contain both units.
    pub on_vector: u8,
    /// 1 for the kernel's main core type. 0 for the secondary core type of a mix kernel.
    pub is_main: u8,
    /// 1 if the hardware reported a counter overflow. `metric_count` is then 0.
    pub overflowed: u8,
    /// The number of valid entries in `metrics` and `values`.
    pub metric_count: u8,
    /// The start time of the measurement.
    pub start: u64,
    /// The end time of the measurement.
    pub end: u64,
    /// Core cycles, summed over blocks.
    pub cycles: u64,
    /// The count of each configured event, summed over blocks.
    pub counts: [u64; ASCPROF_MAX_COUNTERS],
    /// Metric codes for `ascprof_metric_name`. They may change between library versions.
    pub metrics: [u32; ASCPROF_MAX_METRICS],
    /// The value of each metric.
    pub values: [f64; ASCPROF_MAX_METRICS],
}

impl From<&Kernel<'_>> for ascprof_kernel {
    fn from(kernel: &Kernel<'_>) -> Self {
        let reading = kernel.reading;
        let mut result = Self {
            key: reading.key.into(),
            on_vector: (reading.core == Core::Vector).into(),
            is_main: (reading.scope == Scope::Main).into(),
            overflowed: reading.overflowed.into(),
            start: reading.start.0,
            end: reading.end.0,
            cycles: reading.counters.cycles,
            counts: reading.counters.counts,
            ..Self::zeroed()
        };
        let slots = result.metrics.iter_mut().zip(&mut result.values);
        for ((code_slot, value_slot), (metric, value)) in slots.zip(kernel.metrics()) {
            *code_slot = metric as u32;
            *value_slot = value;
            result.metric_count += 1;
        }
        result
    }
}
