//! Follows the flows from torch ops to the device work that they issued.

use ascprof_core::time::Nanos;

use super::records::{TimelineRecords, TrackId};
use super::tasks::TaskClass;
use crate::base::Map;
use crate::dataset::{OwnedDataset, TorchOpRow};
use crate::import::attribution::{IssuedTask, OpAttribution, ThreadIntervals};

impl TimelineRecords {
    /// Adds the torch tasks, and PyTorch's steps to each device that has no others.
    pub fn add_torch_tasks(&mut self, dataset: &mut OwnedDataset) {
        if self.flow_ends.is_empty() {
            return;
        }
        let Self { torch_ops, modules, autograd_ops, .. } = self;
        let mut attribution =
            OpAttribution::new(torch_ops, modules, autograd_ops, &dataset.strings);
        let issuing_ops = self.follow_flows(&mut attribution.op_intervals);
        let tasks = self.tasks.iter().map(|task| {
            let is_synchronization = task.details.class == TaskClass::Synchronization;
            (task.track_id, &task.time_range, task.details.launch, is_synchronization)
        });
        let collectives = self.collectives.iter();
        let collectives = collectives
            .map(|slice| (slice.track_id, &slice.time_range, slice.details.launch, false));
        let issued_tasks = tasks.chain(collectives).filter_map(
            |(track_id, time_range, launch, is_synchronization)| {
                Some(IssuedTask {
                    op_index: *issuing_ops.get(&(track_id, time_range.start))?,
                    device_id: self.metadata.get_device_id(track_id.0),
                    time_range: time_range.clone(),
                    is_synchronization,
                    is_in_graph: launch.is_in_graph,
                })
            },
        );
        attribution.add_tasks(&self.torch_ops, issued_tasks, dataset);
    }

    /// Returns the index of the op at the start of each flow, by the track and time of its end.
    fn follow_flows(&self, ops: &mut ThreadIntervals<TorchOpRow>) -> Map<(TrackId, Nanos), usize> {
        let mut op_indices = Map::default();
        for start in &self.flow_starts {
            if let Some(op_index) = ops.find_innermost(start.track_id.1, start.time) {
                op_indices.insert(start.flow_id, op_index);
            }
        }
        let ends = self.flow_ends.iter();
        ends.filter_map(|end| Some(((end.track_id, end.time), *op_indices.get(&end.flow_id)?)))
            .collect()
    }
}
