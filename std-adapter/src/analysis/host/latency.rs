//! Measures how long launches take on the host, and how long they wait for the device.

use serde::{Deserialize, Serialize};

use crate::analysis::critical_path::DependencyGraph;
use crate::base::parallel::{join, map_ranges};
use crate::base::statistics::{compute_mean, select_percentile};
use crate::dataset::{Dataset, DeviceDataset, LaunchSource};

/// The distributions over the launches of a device, or the means of those of several devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LaunchLatency {
    /// The duration of the innermost call that launches an operation.
    pub call: LatencyPercentiles,
    /// The time from a launch to the start of its operation, without clock skew.
    pub queue: LatencyPercentiles,
}

/// The percentiles of a set of durations, by nearest rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LatencyPercentiles {
    /// The 10th percentile.
    pub p10_ns: i64,
    /// The 50th percentile.
    pub median_ns: i64,
    /// The 90th percentile.
    pub p90_ns: i64,
    /// The maximum.
    pub max_ns: i64,
}

impl LatencyPercentiles {
    fn from_durations(mut durations: Vec<i64>) -> Option<Self> {
        Some(Self {
            p10_ns: select_percentile(&mut durations, 10)?,
            median_ns: select_percentile(&mut durations, 50)?,
            p90_ns: select_percentile(&mut durations, 90)?,
            max_ns: durations.into_iter().max()?,
        })
    }

    fn compute_mean(devices: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        Some(Self {
            p10_ns: compute_mean(devices.clone().map(|device| device.p10_ns))?,
            median_ns: compute_mean(devices.clone().map(|device| device.median_ns))?,
            p90_ns: compute_mean(devices.clone().map(|device| device.p90_ns))?,
            max_ns: devices.map(|device| device.max_ns).max()?,
        })
    }
}

impl LaunchLatency {
    /// Returns `None` if no operation of `device` has a launch record.
    pub(super) fn from_device(
        dataset: &dyn Dataset,
        device: &dyn DeviceDataset,
        graph: &DependencyGraph,
    ) -> Option<Self> {
        let (queue, call) = join(
            || LatencyPercentiles::from_durations(graph.list_queue_times()),
            || LatencyPercentiles::from_durations(list_call_durations(dataset, device)),
        );
        Some(Self { call: call?, queue: queue? })
    }

    pub(super) fn compute_mean(devices: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        Some(Self {
            call: LatencyPercentiles::compute_mean(devices.clone().map(|device| device.call))?,
            queue: LatencyPercentiles::compute_mean(devices.map(|device| device.queue))?,
        })
    }
}

fn list_call_durations(dataset: &dyn Dataset, device: &dyn DeviceDataset) -> Vec<i64> {
    let calls = dataset.api_calls().unwrap_or_default();
    let operations = device.operations().unwrap_or_default();
    let chunks = map_ranges(operations.index_count(), |indices| {
        let mut durations = Vec::new();
        for operation in operations.iter_range(indices) {
            if let LaunchSource::ApiCall { call_index, .. } = operation.launch {
                durations.extend(calls.get(call_index).map(|call| call.duration_ns()));
            }
        }
        durations
    });
    chunks.concat()
}
