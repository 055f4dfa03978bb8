//! Reduces the host's effect on one process and on each of its devices to mergeable totals.

use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use super::{HostCallTotal, HostOverhead, HostRecords, LaunchLatency};
use crate::analysis::critical_path::{
    DependencyGraph, PathComposition, Scenario, WhatIf, WhatIfEstimator,
};
use crate::analysis::gaps::{GapAnalyzer, IdleGap};
use crate::analysis::idle::IdleAttribution;
use crate::analysis::kernels::{KernelKey, KernelUsage, list_top_op_types};
use crate::base::DurationStats;
use crate::base::parallel::{join, map_items};
use crate::base::span::{merge_intervals, subtract_intervals};
use crate::dataset::{Dataset, DeviceDataset};

/// The number of APIs that are kept for each process.
const MAX_CALL_COUNT: usize = 128;

/// The number of op types whose speedup is estimated.
const ESTIMATED_OP_TYPE_COUNT: usize = 5;

type ValuePredicate = fn(u64) -> bool;

/// The variables that slow every launch, each with a predicate for such a value.
const SLOW_SETTINGS: [(&str, ValuePredicate); 3] = [
    ("ASCEND_GLOBAL_LOG_LEVEL", |level| level <= 1),
    ("ASCEND_LAUNCH_BLOCKING", |flag| flag == 1),
    ("ACLNN_CACHE_LIMIT", |entry_count| entry_count < 10_000),
];

/// The host's totals for one process. The field names are part of the serialized format.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ProcessMeasurement {
    pub calls: Vec<HostCallTotal>,
    /// Each is `NAME=VALUE`.
    pub slow_settings: Vec<String>,
}

impl ProcessMeasurement {
    pub fn new(dataset: &dyn Dataset, records: &HostRecords) -> Self {
        let mut calls = records.list_call_totals(dataset.strings());
        calls.truncate(MAX_CALL_COUNT);
        let environment = dataset.describe_process().environment;
        let mut slow_settings = Vec::new();
        for (name, is_slow) in SLOW_SETTINGS {
            let value = environment.get(name).and_then(|value| value.trim().parse().ok());
            if let Some(value) = value.filter(|&value| is_slow(value)) {
                slow_settings.push(format!("{name}={value}"));
            }
        }
        Self { calls, slow_settings }
    }
}

/// The cost of one [`HostOverhead`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OverheadCost {
    /// The durations on the host.
    #[serde(flatten)]
    pub time: DurationStats,
    /// The time by which the run would be shorter if it took no time on the host.
    pub saving_ns: i64,
}

/// The host's effect on one device. The field names are part of the serialized format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct HostMeasurement {
    pub idle: IdleAttribution,
    pub operation_count: u64,
    /// The number of synchronizations that wait for exactly one new operation.
    pub blocking_launch_count: u64,
    pub clock_skew_ns: Option<i64>,
    pub launch_latency: Option<LaunchLatency>,
    pub critical_path_ns: Option<PathComposition>,
    pub what_if: Option<WhatIf>,
    pub overheads: BTreeMap<HostOverhead, OverheadCost>,
}

/// The results of other analyses that the host's analysis of a device uses.
pub(crate) struct DeviceContext<'a> {
    pub idle_ns: i64,
    /// The model whose steps are reported.
    pub model_id: Option<u64>,
    pub kernels: &'a [(KernelKey, KernelUsage)],
    pub graph: &'a DependencyGraph,
}

impl HostMeasurement {
    /// Returns the measurement and the longest gaps of `device`.
    pub fn from_device(
        dataset: &dyn Dataset,
        device: &dyn DeviceDataset,
        records: &HostRecords,
        context: &DeviceContext<'_>,
    ) -> (Self, Vec<IdleGap>) {
        let graph = context.graph;
        let (estimator, gaps) = join(
            || WhatIfEstimator::new(graph, device, context.model_id),
            || GapAnalyzer::new(dataset, device, records, graph),
        );
        let ((idle, overheads, longest_gaps), ((critical_path_ns, launch_latency), what_if)) = join(
            || {
                let (idle, pauses) = IdleAttribution::from_gaps(&gaps, context.idle_ns);
                (idle, measure_overheads(records, graph, &estimator, pauses), gaps.find_longest())
            },
            || {
                join(
                    || {
                        join(
                            || estimator.measure_critical_path(),
                            || LaunchLatency::from_device(dataset, device, graph),
                        )
                    },
                    || {
                        let op_types = list_top_op_types(context.kernels, ESTIMATED_OP_TYPE_COUNT);
                        estimator.estimate_scenarios(&op_types, dataset.strings())
                    },
                )
            },
        );
        let measurement = Self {
            idle,
            operation_count: graph.count_operations() as u64,
            blocking_launch_count: graph.count_blocking_launches() as u64,
            clock_skew_ns: graph.get_clock_skew(),
            launch_latency,
            critical_path_ns,
            what_if,
            overheads,
        };
        (measurement, longest_gaps)
    }
}

fn measure_overheads(
    records: &HostRecords,
    graph: &DependencyGraph,
    estimator: &WhatIfEstimator<'_>,
    mut pauses: Vec<Range<Nanos>>,
) -> BTreeMap<HostOverhead, OverheadCost> {
    if !graph.has_launches() {
        return BTreeMap::new();
    }
    let synchronizations = graph.list_synchronization_ranges();
    let mut overheads: Vec<_> = records.iter_overheads().collect();
    pauses.sort_by_key(|pause| pause.start);
    pauses = merge_intervals(pauses);
    pauses.retain(|pause| {
        let pause_ns = pause.end.duration_since(pause.start);
        overheads.iter().all(|(_, ranges)| {
            let remainder = subtract_intervals(std::slice::from_ref(pause), ranges);
            measure_ranges(&remainder).total_ns > pause_ns / 2
        })
    });
    overheads.push((HostOverhead::Pause, &pauses));
    overheads.push((HostOverhead::Synchronization, &synchronizations));
    overheads.retain(|(_, ranges)| !ranges.is_empty());
    let costs = map_items(overheads, |(overhead, ranges)| {
        let scenario = match overhead {
            HostOverhead::Synchronization => Scenario::NoSynchronization,
            _ => Scenario::NoHostTime(ranges),
        };
        let saving_ns = estimator.estimate_saving(scenario);
        (overhead, OverheadCost { time: measure_ranges(ranges), saving_ns })
    });
    costs.into_iter().collect()
}

fn measure_ranges(ranges: &[Range<Nanos>]) -> DurationStats {
    let mut time = DurationStats::default();
    for range in ranges {
        time.merge(DurationStats::from_duration(range.end.duration_since(range.start)));
    }
    time
}
