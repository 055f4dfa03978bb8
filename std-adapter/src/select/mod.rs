//! The part of a profile from which outputs are generated: all of it, or a selection.

mod filter;
mod ids;
mod overlap;
mod undescribed;

use std::ops::Range;
use std::sync::OnceLock;

use ascprof_core::code::EngineType;
use ascprof_core::time::{CounterClock, Nanos, Ticks};

pub(crate) use self::ids::IdList;
pub(crate) use self::undescribed::TaskRole;
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::parallel::{get_or_compute, map_items, run_ordered_on_ranges};
use crate::base::search::find_first_tick;
use crate::base::span::{TimeWindows, enclose_intervals};
use crate::base::timing::Stage;
use crate::dataset::{ActivityRanges, Selection, StepRow};
use crate::dump::ResultDirectory;
use crate::model::{
    ApiCall, ApiCallRole, DeviceMark, DeviceModel, DeviceTask, HcclOperator, HcclTask, HostMark,
    Kernel, LinkedDump, Operator, PackedIteration, Step,
};

/// The selected calls, tasks, HCCL operators, iterations and marks.
///
/// Events before the start of collection are never selected.
#[derive(Debug)]
pub(crate) struct LinkedView<'p> {
    pub(crate) linked: &'p LinkedDump,
    calls: OnceLock<IdList<ApiCall>>,
    pub(crate) marks: Vec<Id<HostMark>>,
    pub(crate) devices: Vec<DeviceView<'p>>,
    /// The selected time ranges on any device; `None` if all times are selected.
    windows: Option<TimeWindows>,
    is_whole: bool,
    pub(crate) selection: Selection,
}

/// The selected part of one device. Each list has the order of the corresponding device list.
#[derive(Debug)]
pub struct DeviceView<'p> {
    pub(crate) linked: &'p LinkedDump,
    pub(crate) device: &'p DeviceModel,
    pub(crate) tasks: IdList<DeviceTask>,
    pub(crate) operations: Vec<Operation>,
    pub(crate) hccl_operators: Vec<Id<HcclOperator>>,
    pub(crate) hccl_tasks: IdList<HcclTask>,
    pub(crate) iterations: Vec<Id<PackedIteration>>,
    pub(crate) marks: Vec<Id<DeviceMark>>,
    pub(crate) windows: Option<TimeWindows>,
    /// The selected steps, if they were inferred to resolve the selection.
    pub(crate) inferred_steps: Option<Vec<StepRow>>,
    /// The activity of [`Self::list_all_operations`], unlike `overlap`, which is msprof's.
    pub(crate) activity: OnceLock<ActivityRanges>,
    overlap: OnceLock<ActivityRanges>,
    all_operations: OnceLock<Option<Vec<Operation>>>,
}

/// A row of `op_summary`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operation {
    pub id: OperationId,
    /// Nanoseconds since the end of the operation that started before it, selected or not.
    pub wait_ns: i64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum OperationId {
    Kernel(Id<DeviceTask>),
    HcclOperator(Id<HcclOperator>),
}

/// Iterates over the calls that ended after collection started, and the earlier calls inside a model
/// load. Searches only the blocks whose interval satisfies `block_predicate`.
fn iter_collected_calls(
    linked: &LinkedDump,
    block_predicate: impl Fn(&Range<Ticks>) -> bool,
) -> impl Iterator<Item = Id<ApiCall>> {
    let calls = &linked.host.calls;
    let directory = linked.dump.primary_directory();
    let start = find_first_tick(&directory.clock, directory.start_time);
    let mut model_loads: Vec<_> =
        calls.filter_by_type(|call_type| call_type.role == ApiCallRole::ModelLoad).collect();
    model_loads.sort_by_key(|load| (load.thread_id, load.start));
    let blocks = calls.iter_blocks().filter(move |(interval, _)| block_predicate(interval));
    let candidates =
        blocks.flat_map(move |(interval, ids)| ids.map(move |id| (id, interval.start >= start)));
    candidates.filter_map(move |(id, is_block_collected)| {
        if is_block_collected {
            return Some(id);
        }
        let call = calls.get(id);
        (call.end >= start || is_inside_model_load(&call, &model_loads)).then_some(id)
    })
}

/// Whether one of `model_loads`, which are sorted by thread and start time, encloses `call`.
fn is_inside_model_load(call: &ApiCall, model_loads: &[ApiCall]) -> bool {
    let end_index = model_loads
        .partition_point(|load| (load.thread_id, load.start) <= (call.thread_id, call.start));
    model_loads[..end_index]
        .last()
        .is_some_and(|load| load.thread_id == call.thread_id && call.end <= load.end)
}

fn collect_ids<T>(items: &[T], predicate: impl Fn(&T) -> bool) -> Vec<Id<T>> {
    let mut ids = Vec::with_capacity(items.len());
    ids.extend(Id::enumerate(items).filter(|(_, item)| predicate(item)).map(|(id, _)| id));
    ids
}

impl<'p> LinkedView<'p> {
    /// Selects the whole run.
    pub fn new(linked: &'p LinkedDump) -> Self {
        let _timer = Stage::Select.start_timer();
        let start = linked.dump.primary_directory().start_time;
        let devices = map_items(&linked.devices, |device| DeviceView::new(linked, device));
        let marks = collect_ids(&linked.host.marks, |mark| mark.start >= start);
        Self {
            linked,
            calls: OnceLock::new(),
            marks,
            devices,
            windows: None,
            is_whole: true,
            selection: Selection::default(),
        }
    }

    /// Iterates over the kernels, by device and start time.
    pub fn kernels(&self) -> impl Iterator<Item = Kernel<'p>> {
        self.devices.iter().flat_map(DeviceView::kernels)
    }

    /// Iterates over the iterations, by device and end time.
    pub fn iterations(&self) -> impl Iterator<Item = Step<'p>> {
        self.devices.iter().flat_map(DeviceView::iterations)
    }

    /// Whether the whole run is selected.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// Whether `time` is selected on `device`, or on the host if `device` is `None`.
    #[inline]
    pub fn contains_time(&self, device: Option<u16>, time: Nanos) -> bool {
        let windows = self.find_device(device).map_or(&self.windows, |device| &device.windows);
        windows.as_ref().is_none_or(|windows| windows.contains(time))
    }

    /// Returns the selected calls. The list is built lazily, because it is long and rarely needed.
    pub(crate) fn calls(&self) -> &IdList<ApiCall> {
        self.calls.get_or_init(|| iter_collected_calls(self.linked, |_| true).collect())
    }

    pub(crate) fn has_calls(&self) -> bool {
        match self.calls.get() {
            Some(calls) => !calls.is_empty(),
            None => iter_collected_calls(self.linked, |_| true).next().is_some(),
        }
    }

    pub(crate) fn find_device(&self, id: Option<u16>) -> Option<&DeviceView<'p>> {
        self.devices.iter().find(|view| Some(view.device.id) == id)
    }

    /// Returns the interval that encloses the selected time ranges; `None` if there are none.
    pub(crate) fn enclose_windows(&self) -> Option<Range<Nanos>> {
        enclose_intervals(self.windows.as_ref()?.0.iter().cloned())
    }

    /// Returns the union of the host's windows and `intervals`; `None` if all times are selected.
    pub(crate) fn extend_windows(
        &self,
        intervals: impl Iterator<Item = Range<Nanos>>,
    ) -> Option<TimeWindows> {
        Some(TimeWindows::new(self.windows.as_ref()?.0.iter().cloned().chain(intervals).collect()))
    }
}

impl<'p> DeviceView<'p> {
    fn new(linked: &'p LinkedDump, device: &'p DeviceModel) -> Self {
        let start = find_first_tick(
            &device.clock,
            linked.dump.devices()[device.directory_index].start_time,
        );
        let tasks = IdList::from_suffix(
            &device.tasks,
            |task| task.start >= start,
            |task| task.end >= start,
        );
        Self {
            linked,
            device,
            operations: collect_operations(linked, device, &tasks),
            tasks,
            hccl_operators: collect_ids(&device.hccl_operators, |_| true),
            hccl_tasks: IdList::from_suffix(
                &device.hccl_tasks,
                |hccl_task| device.tasks[hccl_task.task].start >= start,
                |_| false,
            ),
            iterations: collect_ids(&device.steps.iterations, |iteration| iteration.end >= start),
            marks: collect_ids(&device.marks, |mark| mark.start >= start),
            windows: None,
            inferred_steps: None,
            activity: OnceLock::new(),
            overlap: OnceLock::new(),
            all_operations: OnceLock::new(),
        }
    }

    /// The device's id.
    pub fn id(&self) -> u16 {
        self.device.id
    }

    /// The device's directory.
    pub fn directory(&self) -> &'p ResultDirectory {
        &self.linked.dump.devices()[self.device.directory_index]
    }

    /// Iterates over the selected tasks, by start time.
    pub(crate) fn iter_tasks(&self) -> impl Iterator<Item = &'p DeviceTask> {
        let device = self.device;
        self.tasks.iter().map(move |id| &device.tasks[id])
    }

    /// Iterates over the kernels, by start time.
    pub fn kernels(&self) -> impl Iterator<Item = Kernel<'p>> {
        let Self { linked, device, .. } = *self;
        self.operations.iter().filter_map(move |operation| match operation.id {
            OperationId::Kernel(id) => Some(Kernel { linked, device, id }),
            OperationId::HcclOperator(_) => None,
        })
    }

    /// Iterates over the iterations, by end time.
    pub fn iterations(&self) -> impl Iterator<Item = Step<'p>> {
        self.iterations.iter().map(|&id| self.get_step(id))
    }

    /// Whether a kernel or an HCCL operator starts in `interval`.
    pub(crate) fn has_operation_in(&self, interval: &Range<Ticks>) -> bool {
        self.operations.iter().any(|operation| match operation.id {
            OperationId::Kernel(id) => interval.contains(&self.device.tasks[id].start),
            OperationId::HcclOperator(id) => {
                interval.contains(&self.device.hccl_operators[id].start)
            }
        })
    }

    /// Returns the rows of `op_summary` and the work that the host did not describe, by start time.
    pub(crate) fn list_all_operations(&self) -> &[Operation] {
        let operations = get_or_compute(&self.all_operations, || self.add_undescribed_operations());
        operations.as_ref().unwrap_or(&self.operations)
    }

    /// Returns the time from the first task to the last, as msprof's overlap analysis bounds it.
    pub(crate) fn find_task_time_range(&self) -> Option<Range<Nanos>> {
        overlap::find_task_time_range(self)
    }

    /// Returns the compute, communication and idle intervals of msprof's overlap analysis.
    pub fn overlap(&self) -> &ActivityRanges {
        get_or_compute(&self.overlap, || overlap::compute_overlap(self))
    }

    #[inline]
    pub(crate) fn get_step(&self, id: Id<PackedIteration>) -> Step<'p> {
        Step::new(self.device, self.device.steps.get(id))
    }

    /// The core frequency in MHz at the start, at each change and at the end of collection.
    pub(crate) fn compute_frequency_samples(&self) -> Vec<(Nanos, u64)> {
        let directory = self.directory();
        let history = &self.device.frequency;
        if !directory.chip.has_frequency_log {
            return Vec::new();
        }
        let anchor = directory.clock.anchor();
        let mut sample_ticks = Vec::new();
        if !history.changes.is_empty() {
            sample_ticks.push(anchor);
        }
        let change_ticks = history.changes.iter().map(|&(ticks, _)| ticks);
        sample_ticks.extend(change_ticks.filter(|&ticks| ticks > anchor));

        let mut samples = vec![(directory.start_time, history.nominal_hertz)];
        for ticks in sample_ticks {
            let time = directory.clock.convert_timestamp(ticks);
            let hertz = history.get_hertz(ticks);
            if time < directory.start_time {
                samples[0] = (directory.start_time, hertz);
            } else {
                samples.push((time, hertz));
            }
        }
        if let Some(end_time) = directory.end_time {
            samples.push((end_time, history.get_hertz(Ticks(u64::MAX))));
        }
        samples.sort_by_key(|&(time, _)| time);
        samples.into_iter().map(|(time, hertz)| (time, hertz / 1_000_000)).collect()
    }
}

fn is_kernel(operator: &Operator) -> bool {
    match operator.engine {
        Some(EngineType::WRITE_BACK | EngineType::INVALID | EngineType::HCCL_AI_CPU) => false,
        Some(EngineType::COMMUNICATION) => operator.drives_collective,
        _ => true,
    }
}

/// Accumulates operations in order of start time, and computes their wait times.
#[derive(Default)]
struct OperationListBuilder {
    operations: Vec<Operation>,
    previous_end: Option<Nanos>,
}

impl OperationListBuilder {
    #[inline]
    fn push(&mut self, id: OperationId, interval: Range<Nanos>) {
        let wait = self.previous_end.map_or(0, |end| interval.start.duration_since(end));
        self.previous_end = Some(interval.end);
        self.operations.push_compact(Operation { id, wait_ns: wait });
    }

    fn push_hccl_operator(
        &mut self,
        clock: &CounterClock,
        id: Id<HcclOperator>,
        operator: &HcclOperator,
    ) {
        self.push(
            OperationId::HcclOperator(id),
            clock.convert_timestamp(operator.start)..clock.convert_timestamp(operator.end),
        );
    }
}

/// Collects the kernels among `tasks` and the HCCL operators of `device`, by start time.
fn collect_operations(
    linked: &LinkedDump,
    device: &DeviceModel,
    tasks: &IdList<DeviceTask>,
) -> Vec<Operation> {
    let mut builder = OperationListBuilder::default();
    let mut hccl_operators =
        Id::enumerate(&device.hccl_operators).filter(|(_, operator)| !operator.is_fused).peekable();
    run_ordered_on_ranges(
        tasks.len(),
        |range, kernels: &mut Vec<_>| {
            kernels.clear();
            for id in range.clone().map(|index| tasks.get(index)) {
                let task = &device.tasks[id];
                // A task with counters has a row even if the host does not describe its kernel.
                if linked.get_operator(task).map_or_else(|| device.has_counters(id), is_kernel) {
                    kernels.push((id, task.start, device.get_interval(task)));
                }
            }
        },
        |kernels| {
            for (task_id, start, interval) in kernels.drain(..) {
                while let Some((id, operator)) =
                    hccl_operators.next_if(|(_, operator)| operator.start < start)
                {
                    builder.push_hccl_operator(&device.clock, id, operator);
                }
                builder.push(OperationId::Kernel(task_id), interval);
            }
        },
    );
    for (id, operator) in hccl_operators {
        builder.push_hccl_operator(&device.clock, id, operator);
    }
    builder.operations
}
