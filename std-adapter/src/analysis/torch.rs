//! Sums device time by torch operator and by module, and finds the peak memory use.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::totals::group_by_name;
use crate::base::{DurationStats, IndexMap, StringId, Strings};
use crate::dataset::{Dataset, DeviceOrigin};

/// The totals of one or more PyTorch captures.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TorchSummary {
    /// The device time of each innermost operator, in descending order.
    pub operators: Vec<TorchTotal>,
    /// The device time of each innermost module class, in descending order.
    pub modules: Vec<TorchTotal>,
    /// The peak of each device. In a job's summary, by descending `allocated_bytes`.
    pub memory: Vec<MemoryPeak>,
}

/// The tasks and collectives that one operator or module class caused.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TorchTotal {
    /// The name of the operator or class.
    pub name: String,
    /// The number of tasks and collectives.
    pub count: u64,
    /// The sum of their durations.
    pub total_ns: i64,
}

impl TorchTotal {
    fn new(name: String, time: DurationStats) -> Self {
        Self { name, count: time.count, total_ns: time.total_ns }
    }
}

/// The peak use of PyTorch's allocator on one device.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemoryPeak {
    /// The device.
    #[serde(flatten)]
    pub origin: DeviceOrigin,
    /// The maximum total size of the tensors.
    pub allocated_bytes: i64,
    /// The maximum total size reserved from the driver.
    pub reserved_bytes: i64,
}

impl TorchSummary {
    /// Returns `None` if `dataset` has no PyTorch records.
    pub(crate) fn from_dataset(dataset: &dyn Dataset) -> Option<Self> {
        let mut operators = IndexMap::<StringId, DurationStats>::default();
        let mut modules = IndexMap::<StringId, DurationStats>::default();
        for task in dataset.torch_tasks()?.iter() {
            let time = DurationStats::from_duration(task.duration_ns);
            operators.entry(task.operator).or_default().merge(time);
            if let Some(module) = task.module {
                modules.entry(module).or_default().merge(time);
            }
        }
        Some(Self {
            operators: sort_totals(operators, dataset.strings()),
            modules: sort_totals(modules, dataset.strings()),
            memory: find_memory_peaks(dataset),
        })
    }

    /// Returns `None` if `captures` is empty.
    pub(crate) fn merge(captures: &[&Self]) -> Option<Self> {
        if captures.is_empty() {
            return None;
        }
        let mut memory: Vec<_> =
            captures.iter().flat_map(|capture| &capture.memory).cloned().collect();
        memory.sort_unstable();
        memory.sort_by_key(|peak| Reverse(peak.allocated_bytes));
        Some(Self {
            operators: merge_totals(captures.iter().flat_map(|capture| &capture.operators)),
            modules: merge_totals(captures.iter().flat_map(|capture| &capture.modules)),
            memory,
        })
    }
}

fn sort_totals(groups: IndexMap<StringId, DurationStats>, strings: &Strings) -> Vec<TorchTotal> {
    let mut totals: Vec<_> = groups
        .into_iter()
        .map(|(name, time)| TorchTotal::new(strings[name].into(), time))
        .collect();
    totals.sort_by_key(|total| Reverse(total.total_ns));
    totals
}

fn merge_totals<'a>(totals: impl Iterator<Item = &'a TorchTotal>) -> Vec<TorchTotal> {
    let groups = group_by_name(totals.map(|&TorchTotal { ref name, count, total_ns }| {
        (name.as_str(), DurationStats { count, total_ns, ..DurationStats::default() })
    }));
    groups.into_iter().map(|group| TorchTotal::new(group.name, group.time)).collect()
}

fn find_memory_peaks(dataset: &dyn Dataset) -> Vec<MemoryPeak> {
    let mut peaks = BTreeMap::new();
    for row in dataset.allocations().unwrap_or_default().iter() {
        let peak = peaks.entry(row.device_id).or_insert_with(|| MemoryPeak {
            origin: dataset.describe_device(row.device_id),
            allocated_bytes: row.allocated_bytes,
            reserved_bytes: row.reserved_bytes,
        });
        peak.allocated_bytes = peak.allocated_bytes.max(row.allocated_bytes);
        peak.reserved_bytes = peak.reserved_bytes.max(row.reserved_bytes);
    }
    peaks.into_values().collect()
}
