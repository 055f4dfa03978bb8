//! The tasks, HCCL operators, iterations and marks of one device.

use std::num::NonZeroU64;
use std::ops::Range;

use ascprof_core::code::{ContextType, SqeType};
use ascprof_core::step::{Iteration, Span};
use ascprof_core::task::{TaskKey, TaskKind, TaskRun};
use ascprof_core::time::{CounterClock, Nanos, Ticks};

use super::{DevicePmu, HcclCall, HcclGroup, HcclTask, HostMark, HostTask, Subtask};
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::parallel::map_ranges;
use crate::base::{Map, StringId, Strings};

#[derive(Debug)]
pub(crate) struct DeviceModel {
    pub id: u16,
    /// The index of its directory in `Dump::devices`.
    pub directory_index: usize,
    pub clock: CounterClock,
    /// Sorted by start time.
    pub tasks: Vec<DeviceTask>,
    pub kind_names: TaskKindNames,
    pub pmu: Option<DevicePmu>,
    pub frequency: FrequencyHistory,
    /// Sorted by start time.
    pub hccl_operators: Vec<HcclOperator>,
    /// Sorted by device task.
    pub hccl_tasks: Vec<HcclTask>,
    /// The bandwidths of RDMA payloads, which are timed in groups of consecutive tasks.
    pub payload_bandwidths: Map<Id<DeviceTask>, f64>,
    pub steps: IterationTable,
    /// Sorted by start time.
    pub marks: Vec<DeviceMark>,
    /// The `globalTaskId` of `tasks[0]` if it has no host task. The ids of `marks` follow those of
    /// `tasks`.
    pub first_global_id: u64,
}

impl DeviceModel {
    #[inline]
    pub fn get_kind_name(&self, task: &DeviceTask) -> Option<StringId> {
        self.kind_names.0[TaskKindNames::get_slot_index(task.kind())]
    }

    /// The wall-clock start and end of a task.
    #[inline]
    pub fn get_interval(&self, task: &DeviceTask) -> Range<Nanos> {
        self.clock.convert_timestamp(task.start)..self.clock.convert_timestamp(task.end)
    }

    /// Returns the database id of `task`, which all executions of one host task share.
    #[inline]
    pub fn get_global_id(&self, task: Id<DeviceTask>) -> u64 {
        self.tasks[task]
            .subtask
            .map_or(self.first_global_id + task.index() as u64, |part| part.index() as u64)
    }
}

/// The names of the kinds of task that a device ran.
#[derive(Debug)]
pub(crate) struct TaskKindNames(Box<[Option<StringId>; Self::SLOT_COUNT]>);

impl TaskKindNames {
    const SLOT_COUNT: usize = 512;

    pub fn new(tasks: &[DeviceTask], strings: &mut Strings) -> Self {
        let mut names = Self(Box::new([None; Self::SLOT_COUNT]));
        let kinds_by_chunk = map_ranges(tasks.len(), |range| {
            let mut kinds = [None; Self::SLOT_COUNT];
            for task in &tasks[range] {
                kinds[Self::get_slot_index(task.kind())] = Some(task.kind());
            }
            kinds
        });
        for kind in kinds_by_chunk.into_iter().flatten().flatten() {
            names.0[Self::get_slot_index(kind)].get_or_insert_with(|| strings.intern_display(kind));
        }
        names
    }

    #[inline]
    fn get_slot_index(kind: TaskKind) -> usize {
        match kind {
            TaskKind::Task(sqe) => sqe.0.into(),
            TaskKind::Context(context_type) => Self::SLOT_COUNT / 2 + usize::from(context_type.0),
        }
    }
}

/// One execution of a task, or of one of its contexts.
#[derive(Clone, Debug)]
pub(crate) struct DeviceTask {
    pub start: Ticks,
    pub end: Ticks,
    pub id: u32,
    pub batch_id: u32,
    pub stream_id: u16,
    pub context: Option<u16>,
    /// The context type if `context` is set, and otherwise the SQE type.
    type_code: u8,
    /// The number of contexts that ran inside it, saturated at 255.
    pub context_count: u8,
    pub host_task: Option<Id<HostTask>>,
    pub subtask: Option<Id<Subtask>>,
}

impl DeviceTask {
    /// Creates a task that is not linked to a host task.
    #[inline]
    pub fn new(run: &TaskRun) -> Self {
        let TaskRun { key: TaskKey { stream, task: id, context }, kind, start, end, .. } = *run;
        let (TaskKind::Task(SqeType(type_code)) | TaskKind::Context(ContextType(type_code))) = kind;
        Self {
            start,
            end,
            id,
            batch_id: 0,
            stream_id: stream,
            context,
            type_code,
            context_count: 0,
            host_task: None,
            subtask: None,
        }
    }

    #[inline]
    pub fn kind(&self) -> TaskKind {
        match self.context {
            None => TaskKind::Task(SqeType(self.type_code)),
            Some(_) => TaskKind::Context(ContextType(self.type_code)),
        }
    }

    #[inline]
    pub fn duration_ticks(&self) -> u64 {
        self.end.duration_since(self.start)
    }

    /// Returns the context id, or `NO_ID` as msprof prints it.
    #[inline]
    pub fn context_id(&self) -> u32 {
        self.context.map_or(ascprof_core::record::NO_ID, u32::from)
    }
}

/// The core frequency over time.
#[derive(Debug, Default)]
pub(crate) struct FrequencyHistory {
    pub nominal_hertz: u64,
    /// The time and the new frequency in MHz of each change, sorted by time.
    pub changes: Vec<(Ticks, u32)>,
}

impl FrequencyHistory {
    #[inline]
    pub fn get_hertz(&self, time: Ticks) -> u64 {
        let change_count = self.changes.partition_point(|&(change_time, _)| change_time <= time);
        let last_change = self.changes[..change_count].last();
        last_change.map_or(self.nominal_hertz, |&(_, megahertz)| u64::from(megahertz) * 1_000_000)
    }
}

/// One execution of an HCCL operator. Its interval encloses its master tasks.
#[derive(Debug)]
pub(crate) struct HcclOperator {
    pub start: Ticks,
    pub end: Ticks,
    pub call: Id<HcclCall>,
    /// Unique on the device, and the same on every rank.
    pub name: StringId,
    pub group: Option<HcclGroup>,
    pub rank_count: u32,
    pub relay: Option<bool>,
    pub retry: Option<bool>,
    /// Whether it is the communication part of a fused operator (MC2), and not a separate operator.
    pub is_fused: bool,
}

/// The iterations of all models, sorted by end time.
#[derive(Debug, Default)]
pub(crate) struct IterationTable {
    pub iterations: Vec<PackedIteration>,
    spans: Vec<Span>,
    /// Whether the iterations are PyTorch's steps, and not marked on the device.
    pub is_synthesized: bool,
}

impl IterationTable {
    pub fn push(&mut self, iteration: &Iteration, spans: impl Iterator<Item = Span>) {
        let Iteration { model, number, start, end, forward_start, backward_end, data_augmentation } =
            *iteration;
        let marks =
            [forward_start.map(|time| time.0), backward_end.map(|time| time.0), data_augmentation];
        let marks = marks.map(|value| NonZeroU64::new(value?.wrapping_add(1)));
        let first_span = self.spans.len() as u32;
        for span in spans {
            self.spans.push_compact(span);
        }
        let spans = first_span..self.spans.len() as u32;
        self.iterations.push_compact(PackedIteration { model, number, start, end, marks, spans });
    }

    #[inline]
    pub fn get(&self, id: Id<PackedIteration>) -> (Iteration, &[Span]) {
        let PackedIteration { model, number, start, end, marks, ref spans } = self.iterations[id];
        let [forward, backward, data_augmentation] = marks.map(|value| Some(value?.get() - 1));
        let forward_start = forward.map(Ticks);
        let backward_end = backward.map(Ticks);
        let iteration =
            Iteration { model, number, start, end, forward_start, backward_end, data_augmentation };
        (iteration, &self.spans[spans.start as usize..spans.end as usize])
    }
}

/// An [`Iteration`] in two thirds of its size, because a dump can have millions.
#[derive(Debug)]
pub(crate) struct PackedIteration {
    pub model: u64,
    pub number: u64,
    pub start: Ticks,
    pub end: Ticks,
    /// `forward_start`, `backward_end` and `data_augmentation`, each plus 1.
    marks: [Option<NonZeroU64>; 3],
    spans: Range<u32>,
}

/// One execution of a user's mark or range on the device.
#[derive(Debug)]
pub(crate) struct DeviceMark {
    pub start: Ticks,
    pub end: Ticks,
    pub id: u64,
    pub model_id: u32,
    pub stream_id: u16,
    pub task_id: u32,
    pub host_mark: Option<Id<HostMark>>,
}
