//! The host time of each range's children, and the device time of the tasks that it issued.

use super::ranges::TorchRange;
use super::selection::{AttributedTask, TaskCategory};
use crate::base::id::Id;

#[derive(Clone, Copy, Default)]
pub(super) struct DeviceDuration {
    /// The time of all tasks.
    pub all_ns: i64,
    /// The time of AI Core kernels.
    pub ai_core_ns: i64,
}

impl DeviceDuration {
    fn accumulate(&mut self, other: Self) {
        self.all_ns = self.all_ns.saturating_add(other.all_ns);
        self.ai_core_ns = self.ai_core_ns.saturating_add(other.ai_core_ns);
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct RangeDeviceTime {
    /// The tasks that the range issued directly.
    pub exclusive: DeviceDuration,
    /// The tasks that the range and its descendants issued.
    pub inclusive: DeviceDuration,
}

pub(super) struct RangeDurations {
    /// The summed duration of the children of each range, in nanoseconds.
    child_durations: Vec<i64>,
    /// The entry of `device_times` for each range. Most ranges issue no task and have none.
    device_time_ids: Vec<Option<Id<RangeDeviceTime>>>,
    device_times: Vec<RangeDeviceTime>,
}

impl RangeDurations {
    pub fn new(ranges: &[TorchRange], tasks: &[AttributedTask]) -> Self {
        let mut durations = Self {
            child_durations: vec![0; ranges.len()],
            device_time_ids: vec![None; ranges.len()],
            device_times: Vec::new(),
        };
        for task in tasks {
            let all_ns = task.duration_ns();
            let ai_core_ns = if task.category == TaskCategory::AiCoreKernel { all_ns } else { 0 };
            let task_duration = DeviceDuration { all_ns, ai_core_ns };
            let device_time = durations.get_or_insert_device_time(task.range_id);
            device_time.exclusive.accumulate(task_duration);
            device_time.inclusive.accumulate(task_duration);
        }
        for (index, range) in ranges.iter().enumerate().rev() {
            let Some(parent) = range.parent else { continue };
            let child_duration = &mut durations.child_durations[parent.index()];
            *child_duration = child_duration.saturating_add(range.duration_ns());
            if let Some(id) = durations.device_time_ids[index] {
                let inclusive = durations.device_times[id].inclusive;
                durations.get_or_insert_device_time(parent).inclusive.accumulate(inclusive);
            }
        }
        durations
    }

    #[inline]
    pub fn get_child_duration_ns(&self, range_id: Id<TorchRange>) -> i64 {
        self.child_durations[range_id.index()]
    }

    #[inline]
    pub fn get_device_time(&self, range_id: Id<TorchRange>) -> RangeDeviceTime {
        self.device_time_ids[range_id.index()].map(|id| self.device_times[id]).unwrap_or_default()
    }

    fn get_or_insert_device_time(&mut self, range_id: Id<TorchRange>) -> &mut RangeDeviceTime {
        let id = *self.device_time_ids[range_id.index()]
            .get_or_insert_with(|| Id::push(&mut self.device_times, RangeDeviceTime::default()));
        &mut self.device_times[id]
    }
}
