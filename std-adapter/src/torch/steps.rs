//! The steps of the profiler's schedule on each device, and the breakdown of their time.

use std::ops::Range;

use ascprof_core::record::NO_ID;
use ascprof_core::step::Iteration;
use ascprof_core::time::Nanos;

use super::TorchRecords;
use super::ranges::{RangeTable, StepRange};
use super::selection::{AttributedTask, TorchSelection};
use crate::base::IndexMap;
use crate::base::parallel::map_ranges;
use crate::base::span::extend_interval;
use crate::dataset::Activity;
use crate::dataset::collective_name::is_pipeline_receive;
use crate::model::{DeviceModel, DeviceTask, HostModel, LinkedDump};
use crate::select::{DeviceView, LinkedView};

/// One step of the profiler's schedule on one device.
#[derive(Debug)]
pub(crate) struct ProfilerStep {
    /// `None` for the single step that represents a run without steps.
    pub number: Option<u64>,
    host_start_time: Option<Nanos>,
    /// From the start of the first task to the later of the last task's end and the end on the host.
    pub(super) interval: Range<Nanos>,
}

/// Returns the interval that encloses the `intervals` of each step, in order of first occurrence.
fn enclose_by_step<T: Ord + Copy>(
    intervals: impl Iterator<Item = (StepRange, Range<T>)>,
) -> IndexMap<StepRange, Range<T>> {
    let mut extents = IndexMap::default();
    for (step, interval) in intervals {
        extend_interval(extents.entry(step).or_insert(interval.clone()), &interval);
    }
    extents
}

/// Returns the steps that issued the `tasks` of one device, sorted by start time. Never empty.
pub(super) fn find_profiler_steps(
    ranges: &RangeTable,
    tasks: &[AttributedTask],
) -> Vec<ProfilerStep> {
    let chunk_extents = map_ranges(tasks.len(), |indices| {
        let tasks = tasks[indices].iter().filter(|task| !task.is_in_graph);
        enclose_by_step(
            tasks
                .filter_map(|task| Some((ranges.find_step(task.range_id)?, task.interval.clone()))),
        )
    });
    let extents = enclose_by_step(chunk_extents.into_iter().flatten());
    let mut steps = Vec::new();
    for (step, extent) in extents {
        let host_range = &ranges.entries[step.range_id];
        steps.push(ProfilerStep {
            number: Some(step.number),
            host_start_time: Some(host_range.start),
            interval: extent.start..extent.end.max(host_range.end),
        });
    }
    steps.sort_by_key(|step| {
        (step.interval.start, step.host_start_time, step.number, step.interval.end)
    });
    if steps.is_empty() {
        steps.push(ProfilerStep {
            number: None,
            host_start_time: ranges.entries.first().map(|range| range.start),
            interval: Nanos(i64::MIN)..Nanos(i64::MAX),
        });
    }
    steps
}

impl TorchRecords {
    /// Adds the profiler's steps as iterations to each device that has none. Such an iteration
    /// extends from the step's first task to its last.
    pub(super) fn synthesize_iterations(&self, linked: &mut LinkedDump) {
        for device in &mut linked.devices {
            if device.steps.iterations.is_empty() {
                self.append_step_iterations(&linked.host, device);
                device.steps.is_synthesized = true;
            }
        }
    }

    fn append_step_iterations(&self, host: &HostModel, device: &mut DeviceModel) {
        let chunk_extents = map_ranges(device.tasks.len(), |indices| {
            let tasks = device.tasks[indices].iter();
            enclose_by_step(tasks.filter_map(|task| {
                Some((self.find_issuing_step(host, task)?, task.start..task.end))
            }))
        });
        let mut extents = enclose_by_step(chunk_extents.into_iter().flatten());
        extents.sort_by_key(|_, extent| extent.end);
        for (step, extent) in extents {
            let iteration = Iteration {
                model: NO_ID.into(),
                number: step.number,
                start: extent.start,
                end: extent.end,
                forward_start: None,
                backward_end: None,
                data_augmentation: None,
            };
            device.steps.push(&iteration, std::iter::empty());
        }
    }

    /// Returns the step that launched `task`. `None` for a task of a graph.
    #[inline]
    fn find_issuing_step(&self, host: &HostModel, task: &DeviceTask) -> Option<StepRange> {
        let host_task = task.host_task.filter(|&id| host.get_task_type(id).model_id == NO_ID)?;
        let range_id = self.get_call_range(host.tasks[host_task].call?)?;
        self.ranges.find_step(range_id)
    }
}

/// A row of `step_trace_time`: the time of one device from the first kernel or collective of a step
/// to the last.
pub(super) struct StepTimeRow {
    pub device_id: u16,
    pub step_number: Option<u64>,
    /// In nanoseconds: computing, exposed communication, overlapped communication, all
    /// communication, idle time, stage time, bubble, exposed communication without the bubble, and
    /// the time from the step's start on the host to its start on the device.
    pub durations: [i64; 9],
}

#[derive(Clone, Default)]
struct StepAccumulator {
    computing_ns: i64,
    communication_ns: i64,
    exposed_ns: i64,
    /// The time of receives from another pipeline stage.
    bubble_ns: i64,
    /// The interval that encloses everything counted above.
    extent: Option<Range<Nanos>>,
}

/// Selects one sum of a [`StepAccumulator`].
type SumSelector = fn(&mut StepAccumulator) -> &mut i64;

const ACTIVITY_SUMS: [(Activity, SumSelector); 3] = [
    (Activity::Computing, |sums| &mut sums.computing_ns),
    (Activity::Communication, |sums| &mut sums.communication_ns),
    (Activity::ExposedCommunication, |sums| &mut sums.exposed_ns),
];

impl StepAccumulator {
    fn add_interval(&mut self, select_sum: SumSelector, interval: &Range<Nanos>) {
        let sum = select_sum(self);
        *sum = sum.saturating_add(interval.end.duration_since(interval.start));
        extend_interval(self.extent.get_or_insert(interval.clone()), interval);
    }

    /// Returns [`StepTimeRow::durations`], or `None` if no interval was added.
    fn compute_durations(self, step: &ProfilerStep) -> Option<[i64; 9]> {
        let Self { computing_ns, communication_ns, exposed_ns, bubble_ns, extent } = self;
        let extent = extent?;
        let extent_ns = extent.end.duration_since(extent.start);
        Some([
            computing_ns,
            exposed_ns,
            subtract_clamped(communication_ns, exposed_ns),
            communication_ns,
            subtract_clamped(subtract_clamped(extent_ns, computing_ns), exposed_ns),
            subtract_clamped(extent_ns, bubble_ns),
            bubble_ns,
            subtract_clamped(exposed_ns, bubble_ns),
            step.host_start_time.map_or(0, |start_time| extent.start.duration_since(start_time)),
        ])
    }
}

/// Returns `minuend - subtrahend`, or 0 if that is negative.
fn subtract_clamped(minuend: i64, subtrahend: i64) -> i64 {
    minuend.saturating_sub(subtrahend).max(0)
}

impl TorchSelection {
    /// Returns a row for each device of `view` and each step in which it was active.
    pub(super) fn compute_step_times(&self, view: &LinkedView<'_>) -> Vec<StepTimeRow> {
        let mut rows = Vec::new();
        for (device_index, device_view) in view.devices.iter().enumerate() {
            let device_id = device_view.id();
            let accumulators = self.accumulate_steps(device_view, device_index);
            for (step, accumulator) in self.steps[device_index].iter().zip(accumulators) {
                if let Some(durations) = accumulator.compute_durations(step) {
                    rows.push(StepTimeRow { device_id, step_number: step.number, durations });
                }
            }
        }
        rows
    }

    /// Adds each interval of the device to the step in which it starts.
    fn accumulate_steps(&self, view: &DeviceView<'_>, device_index: usize) -> Vec<StepAccumulator> {
        let DeviceView { linked, device, .. } = *view;
        let mut accumulators = vec![StepAccumulator::default(); self.steps[device_index].len()];
        for (activity, select_sum) in ACTIVITY_SUMS {
            for interval in view.overlap().get_intervals(activity).iter() {
                if let Some(step_index) = self.find_step_index(device_index, interval.start) {
                    accumulators[step_index].add_interval(select_sum, interval);
                }
            }
        }
        for &id in view.hccl_operators.iter() {
            let operator = &device.hccl_operators[id];
            if !is_pipeline_receive(&linked.strings[operator.name]) {
                continue;
            }
            let interval = device.clock.convert_timestamp(operator.start)
                ..device.clock.convert_timestamp(operator.end);
            if let Some(step_index) = self.find_step_index(device_index, interval.start) {
                accumulators[step_index].add_interval(|sums| &mut sums.bubble_ns, &interval);
            }
        }
        accumulators
    }
}
