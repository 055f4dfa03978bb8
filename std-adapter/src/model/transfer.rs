//! The tasks of an HCCL operator, and their bandwidth.

use super::{Collective, CollectiveStep, Device, Task};
use crate::base::id::Id;
use crate::base::statistics::compute_bandwidth;

/// A device task that belongs to an HCCL operator.
#[derive(Debug)]
pub(crate) struct Transfer {
    pub task: Id<Task>,
    pub collective: Id<Collective>,
    /// Absent at level 0.
    pub step: Option<Id<CollectiveStep>>,
    /// Whether it is on the main stream of its operator.
    pub is_master: bool,
}

impl Device {
    /// Returns the bandwidth of `hccl_task` in GB/s. `info` supplies the size.
    #[inline]
    pub fn bandwidth(&self, hccl_task: &Transfer, info: Option<&CollectiveStep>) -> f64 {
        if let Some(&bandwidth) = self.payload_rates.get(&hccl_task.task) {
            return bandwidth;
        }
        let nanos = self.clock.precise_duration(self.tasks[hccl_task.task].ticks());
        compute_bandwidth(info.map_or(0, |info| info.size), nanos)
    }
}
