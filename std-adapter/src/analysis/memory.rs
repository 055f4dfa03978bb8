//! Finds allocated memory that grows from step to step.

use serde::{Deserialize, Serialize};

use crate::dataset::{Dataset, DeviceDataset};

/// Two steps cannot tell a leak from the optimizer state that the first step allocates.
const MIN_STEP_COUNT: usize = 3;
/// The least increase between two steps that counts as growth.
const MIN_GROWTH_BYTES: i64 = 64 << 10;
/// Memory must grow in all steps but one of this many.
const TOLERANCE_DIVISOR: usize = 5;

/// The growth of the least allocated memory in each step, which excludes a step's own tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct MemoryGrowth {
    /// The median increase from one step to the next.
    pub bytes_per_step: i64,
    pub step_count: u64,
    pub first_bytes: i64,
    pub last_bytes: i64,
}

impl MemoryGrowth {
    /// Returns `None` unless memory grows in nearly every step of the model `model_id`.
    pub fn from_device(
        dataset: &dyn Dataset,
        device: &dyn DeviceDataset,
        model_id: u64,
    ) -> Option<Self> {
        let minima_bytes = list_step_minima(dataset, device, model_id)?;
        if minima_bytes.len() < MIN_STEP_COUNT {
            return None;
        }
        let mut increases_bytes: Vec<_> =
            minima_bytes.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
        increases_bytes.sort_unstable();
        let growth = Self {
            bytes_per_step: increases_bytes[(increases_bytes.len() - 1) / 2],
            step_count: minima_bytes.len() as u64,
            first_bytes: *minima_bytes.first()?,
            last_bytes: *minima_bytes.last()?,
        };
        let is_steady =
            increases_bytes[increases_bytes.len() / TOLERANCE_DIVISOR] >= MIN_GROWTH_BYTES;
        // Memory that is released now and then returns to its first level.
        let later_minima = &minima_bytes[minima_bytes.len() / 2..];
        let is_retained = later_minima.iter().all(|&bytes| bytes > growth.first_bytes);
        (is_steady && is_retained).then_some(growth)
    }
}

/// Returns the least allocated memory of each step that has an allocation or a release.
fn list_step_minima(
    dataset: &dyn Dataset,
    device: &dyn DeviceDataset,
    model_id: u64,
) -> Option<Vec<i64>> {
    let allocations = dataset.allocations()?;
    let mut rows = allocations.iter().filter(|row| row.device_id == device.device_id()).peekable();
    let mut minima_bytes = Vec::new();
    for step in device.steps()?.iter().filter(|step| step.model_id == model_id) {
        let mut min_bytes = None;
        while let Some(row) = rows.next_if(|row| row.time < step.time_range.end) {
            if row.time >= step.time_range.start {
                min_bytes = Some(row.allocated_bytes.min(min_bytes.unwrap_or(i64::MAX)));
            }
        }
        minima_bytes.extend(min_bytes);
    }
    Some(minima_bytes)
}
