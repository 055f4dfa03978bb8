//! Splits the time of a device into compute, communication and idle intervals.

use std::ops::Range;

use ascprof_core::code::EngineType;
use ascprof_core::time::Nanos;

use super::DeviceView;
use crate::base::parallel::run_ordered_on_ranges;
use crate::base::span::{append_interval, enclose_intervals, extend_interval, merge_intervals};
use crate::dataset::ActivityRanges;
use crate::model::{DeviceTask, HostTaskClass, LinkedDump};

/// Computes msprof's overlap analysis, which counts idle time from the first task to the last.
pub(super) fn compute_overlap(view: &DeviceView<'_>) -> ActivityRanges {
    let device = view.device;
    let mut tasks = TaskIntervals::default();
    run_ordered_on_ranges(
        view.tasks.len(),
        |indices, chunk: &mut TaskIntervals| chunk.add_tasks(view, indices.clone()),
        |chunk| tasks.append(chunk),
    );
    let collectives = view.hccl_operators.iter().map(|&id| &device.hccl_operators[id]);
    let communication = merge_intervals(collectives.map(|operator| {
        device.clock.convert_timestamp(operator.start)..device.clock.convert_timestamp(operator.end)
    }));
    ActivityRanges::new(tasks.computing, communication, tasks.bounds)
}

/// Returns the interval from the first bounding task of `view` to the last.
pub(super) fn find_task_time_range(view: &DeviceView<'_>) -> Option<Range<Nanos>> {
    let tasks = (0..view.tasks.len()).map(|index| &view.device.tasks[view.tasks.get(index)]);
    let mut bounding_tasks = tasks.filter(|task| is_bounding_task(view.linked, task));
    let first_and_last = [bounding_tasks.next(), bounding_tasks.next_back()].into_iter().flatten();
    enclose_intervals(first_and_last.map(|task| view.device.get_interval(task)))
}

/// The intervals of consecutive tasks.
#[derive(Default)]
struct TaskIntervals {
    /// The merged intervals of the operators.
    computing: Vec<Range<Nanos>>,
    /// The interval that encloses the tasks that satisfy [`is_bounding_task`].
    bounds: Option<Range<Nanos>>,
}

impl TaskIntervals {
    /// Adds the selected tasks at `indices`.
    fn add_tasks(&mut self, view: &DeviceView<'_>, indices: Range<usize>) {
        let DeviceView { linked, device, .. } = *view;
        for index in indices {
            let task = &device.tasks[view.tasks.get(index)];
            if linked.get_operator(task).is_some_and(|operator| !operator.drives_collective) {
                append_interval(&mut self.computing, device.get_interval(task));
            }
            if is_bounding_task(linked, task) {
                self.extend_bounds(device.get_interval(task));
            }
        }
    }

    /// Moves the intervals of `next`, whose tasks follow those of `self`, into `self`.
    fn append(&mut self, next: &mut Self) {
        for interval in next.computing.drain(..) {
            append_interval(&mut self.computing, interval);
        }
        if let Some(bounds) = next.bounds.take() {
            self.extend_bounds(bounds);
        }
    }

    #[inline]
    fn extend_bounds(&mut self, interval: Range<Nanos>) {
        extend_interval(self.bounds.get_or_insert(interval.clone()), &interval);
    }
}

/// Whether `task` extends the period in which idle time is counted. A profiling switch is not a
/// user task, and an FFTS+ task is longer than the kernel in its contexts.
fn is_bounding_task(linked: &LinkedDump, task: &DeviceTask) -> bool {
    match linked.get_host_task_type(task).map(|task_type| task_type.class) {
        Some(HostTaskClass::Kernel(engine)) => engine == EngineType::AI_CPU,
        Some(HostTaskClass::FftsPlus | HostTaskClass::Profiling) => false,
        _ => true,
    }
}
