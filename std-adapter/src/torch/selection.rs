//! The selected part of a capture: the device work of a view, and the ranges that issued it.

use std::ops::Range;

use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;

use super::TorchRecords;
use super::queue::QueueOperation;
use super::ranges::{RangeTable, TorchRange};
use super::steps::{ProfilerStep, find_profiler_steps};
use crate::base::IndexSet;
use crate::base::id::Id;
use crate::base::parallel::run_ordered_on_ranges;
use crate::base::span::TimeWindows;
use crate::model::ApiCallRole;
use crate::select::{DeviceView, LinkedView, OperationId};

/// A task or a collective, and the range that issued it.
#[derive(Debug)]
pub(super) struct AttributedTask {
    pub range_id: Id<TorchRange>,
    /// The index of the device in the view.
    pub device_index: usize,
    pub operation_id: OperationId,
    pub interval: Range<Nanos>,
    pub category: TaskCategory,
    /// A task of a graph is issued once and can then run in any step.
    pub is_in_graph: bool,
}

impl AttributedTask {
    #[inline]
    pub fn duration_ns(&self) -> i64 {
        self.interval.end.duration_since(self.interval.start)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskCategory {
    AiCoreKernel,
    /// Records an event or waits for one.
    Synchronization,
    /// Any other kernel, a copy or a collective.
    Other,
}

/// The part of PyTorch's records that a view selects.
#[derive(Debug)]
pub(crate) struct TorchSelection {
    pub(super) tasks: Vec<AttributedTask>,
    /// For each range, whether it starts in `windows` or issued one of `tasks`.
    is_range_selected: Vec<bool>,
    /// The selected host time. `None` selects all of it.
    windows: Option<TimeWindows>,
    /// The steps of each device of the view, sorted by start time. No list is empty.
    pub steps: Vec<Vec<ProfilerStep>>,
}

impl TorchSelection {
    pub fn new(view: &LinkedView<'_>, framework: &TorchRecords) -> Self {
        let ranges = &framework.ranges;
        let mut tasks = Vec::new();
        let mut steps = Vec::new();
        for (device_index, device_view) in view.devices.iter().enumerate() {
            let first_task_index = tasks.len();
            run_ordered_on_ranges(
                device_view.tasks.len(),
                |indices, chunk| {
                    append_device_tasks(
                        device_view,
                        indices.clone(),
                        device_index,
                        framework,
                        chunk,
                    )
                },
                |chunk| tasks.append(chunk),
            );
            append_collectives(device_view, device_index, framework, &mut tasks);
            steps.push(find_profiler_steps(ranges, &tasks[first_task_index..]));
        }
        let mut is_range_selected = flag_issuing_ranges(&ranges.entries, &tasks);
        let windows = compute_host_windows(view, ranges, &is_range_selected);
        for (is_selected, range) in is_range_selected.iter_mut().zip(&ranges.entries) {
            *is_selected = *is_selected || is_in_windows(windows.as_ref(), range.start);
        }
        Self { tasks, is_range_selected, windows, steps }
    }

    /// Whether a PyTorch event at `time` is selected.
    #[inline]
    pub(super) fn contains_time(&self, time: Nanos) -> bool {
        is_in_windows(self.windows.as_ref(), time)
    }

    #[inline]
    pub(super) fn contains_range(&self, id: Id<TorchRange>) -> bool {
        self.is_range_selected[id.index()]
    }

    #[inline]
    pub(super) fn contains_queue_operation(&self, operation: &QueueOperation) -> bool {
        match operation.issuing_range {
            Some(range_id) => self.contains_range(range_id),
            None => self.contains_time(operation.start),
        }
    }

    /// Returns the index in `steps[device_index]` of the step that contains `time`.
    #[inline]
    pub fn find_step_index(&self, device_index: usize, time: Nanos) -> Option<usize> {
        let steps = &self.steps[device_index];
        let index = steps.partition_point(|step| step.interval.start <= time).checked_sub(1)?;
        (time <= steps[index].interval.end).then_some(index)
    }
}

#[inline]
fn is_in_windows(windows: Option<&TimeWindows>, time: Nanos) -> bool {
    windows.is_none_or(|windows| windows.contains(time))
}

/// Appends the selected tasks of `view` at `indices` that have an issuing range to `tasks`.
fn append_device_tasks(
    view: &DeviceView<'_>,
    indices: Range<usize>,
    device_index: usize,
    framework: &TorchRecords,
    tasks: &mut Vec<AttributedTask>,
) {
    let DeviceView { linked, device, .. } = *view;
    let ai_core_name = linked.strings.find("AI_CORE");
    for id in indices.map(|index| view.tasks.get(index)) {
        let task = &device.tasks[id];
        let Some(call) = linked.find_issuing_call(task) else { continue };
        let Some(range_id) = framework.get_call_range(call) else { continue };
        let category = if matches!(linked.host.calls.get_type(call).role, ApiCallRole::Event) {
            TaskCategory::Synchronization
        } else if ai_core_name.is_some()
            && linked.get_engine_or_type_name(device, task) == ai_core_name
        {
            TaskCategory::AiCoreKernel
        } else {
            TaskCategory::Other
        };
        tasks.push(AttributedTask {
            range_id,
            device_index,
            operation_id: OperationId::Kernel(id),
            interval: device.get_interval(task),
            category,
            is_in_graph: linked.get_model_id(task) != NO_ID,
        });
    }
}

/// Appends the selected collectives of `view` that have an issuing range to `tasks`.
fn append_collectives(
    view: &DeviceView<'_>,
    device_index: usize,
    framework: &TorchRecords,
    tasks: &mut Vec<AttributedTask>,
) {
    let DeviceView { linked, device, .. } = *view;
    for &id in view.hccl_operators.iter() {
        let operator = &device.hccl_operators[id];
        // The time of a fused operator is counted through its kernel.
        if operator.is_fused {
            continue;
        }
        let call = linked.host.get_issuing_call(operator);
        let Some(range_id) = framework.get_call_range(call) else { continue };
        tasks.push(AttributedTask {
            range_id,
            device_index,
            operation_id: OperationId::HcclOperator(id),
            interval: device.clock.convert_timestamp(operator.start)
                ..device.clock.convert_timestamp(operator.end),
            category: TaskCategory::Other,
            is_in_graph: linked.host.get_hccl_operator_info(operator.call).model_id != NO_ID,
        });
    }
}

/// Returns, for each range, whether it or a descendant issued one of `tasks`.
fn flag_issuing_ranges(ranges: &[TorchRange], tasks: &[AttributedTask]) -> Vec<bool> {
    let mut is_issuing = vec![false; ranges.len()];
    for task in tasks {
        is_issuing[task.range_id.index()] = true;
    }
    for (index, range) in ranges.iter().enumerate().rev() {
        if let Some(parent) = range.parent {
            is_issuing[parent.index()] |= is_issuing[index];
        }
    }
    is_issuing
}

/// Extends the windows of `view` by the issuing ranges and by the completely selected steps. The
/// host runs ahead of the device, so these start before the selected device work.
fn compute_host_windows(
    view: &LinkedView<'_>,
    ranges: &RangeTable,
    is_issuing: &[bool],
) -> Option<TimeWindows> {
    let mut complete_steps = IndexSet::default();
    for iteration in view.iterations() {
        let device_id = Some(iteration.device);
        if view.contains_time(device_id, iteration.start)
            && view.contains_time(device_id, iteration.end)
        {
            complete_steps.insert(iteration.number);
        }
    }
    let included_ranges =
        Id::enumerate(&ranges.entries).filter(|&(id, _)| match ranges.find_step(id) {
            Some(step) if step.range_id == id => complete_steps.contains(&step.number),
            _ => is_issuing[id.index()],
        });
    view.extend_windows(included_ranges.map(|(_, range)| range.start..range.end.saturating_add(1)))
}
