//! Creates the steps of an imported device.

use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;

use crate::base::span::extend_interval;
use crate::dataset::{OwnedDataset, StepRow};

/// Creates a step without the times of the forward and backward pass.
pub(super) fn create_step(model_id: u64, number: u64, time_range: Range<Nanos>) -> StepRow {
    StepRow {
        model_id,
        number,
        time_range,
        forward_to_backward_ns: None,
        refresh_ns: None,
        data_loading_ns: None,
    }
}

/// The time from the first task that each of PyTorch's steps issued to the last, by device id and
/// step number.
#[derive(Default)]
pub(super) struct StepExtents(BTreeMap<(u16, u64), Range<Nanos>>);

impl StepExtents {
    #[inline]
    pub fn add_task(&mut self, device_id: u16, number: u64, time_range: &Range<Nanos>) {
        extend_interval(
            self.0.entry((device_id, number)).or_insert(time_range.clone()),
            time_range,
        );
    }

    /// Gives the steps to each device that has start times and no other steps.
    pub fn store_steps(self, dataset: &mut OwnedDataset) {
        for device in &mut dataset.devices {
            if device.steps.is_empty() && !device.lacks_start_times {
                let extents = self.0.range((device.device_id, 0)..=(device.device_id, u64::MAX));
                for (&(_, number), time_range) in extents {
                    device.steps.push(create_step(NO_ID.into(), number, time_range.clone()));
                    device.has_torch_steps = true;
                }
            }
        }
    }
}
