//! Finds the task of a block, on chips with wide ids.

use std::ops::Range;

use ascprof_core::time::Ticks;

use crate::base::id::Id;
use crate::model::{DeviceModel, DeviceTask};

pub(super) struct BlockTaskFinder<'a> {
    device: &'a DeviceModel,
    /// The id, start and index of each task, sorted.
    sorted_tasks: Vec<(u32, Ticks, Id<DeviceTask>)>,
}

impl<'a> BlockTaskFinder<'a> {
    pub fn new(device: &'a DeviceModel) -> Self {
        let mut sorted_tasks: Vec<_> = Id::enumerate(&device.tasks)
            .map(|(index, task)| (task.id, task.start, index))
            .collect();
        sorted_tasks.sort_unstable();
        Self { device, sorted_tasks }
    }

    /// Returns the last execution of `task_id` that overlaps `ticks`.
    pub fn find_task(&self, task_id: u32, ticks: Range<Ticks>) -> Option<Id<DeviceTask>> {
        let tasks = &self.sorted_tasks;
        let end_index =
            tasks.partition_point(|&(id, start, _)| (id, start) <= (task_id, ticks.end));
        let &(id, _, index) = tasks[..end_index].last()?;
        (id == task_id && ticks.start <= self.device.tasks[index].end).then_some(index)
    }
}
