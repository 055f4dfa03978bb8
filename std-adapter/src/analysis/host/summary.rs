//! Merges the host's measurements of a job.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::calls::merge_call_totals;
use super::{
    HostCallTotal, HostMeasurement, HostOverhead, LaunchLatency, OverheadCost, ProcessMeasurement,
};
use crate::analysis::critical_path::{PathComposition, WhatIf};
use crate::analysis::idle::{GapSizeTotal, merge_gap_sizes};
use crate::analysis::totals::{NamedTotal, group_by_name};
use crate::base::statistics::{average_parts, divide_duration};

/// The host's effect on a job. Counts and lists of totals are sums over all devices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HostSummary {
    /// The composition of the critical path, averaged over the devices.
    pub critical_path_ns: Option<PathComposition>,
    /// The estimated times after a change, averaged over the devices.
    pub what_if: Option<WhatIf>,
    /// The latency of launches, if they were recorded.
    pub launch_latency: Option<LaunchLatency>,
    /// The number of kernels and collectives.
    pub operation_count: u64,
    /// The number of synchronizations that wait for exactly one new operation.
    pub blocking_launch_count: u64,
    /// The idle time by the duration of its gap, in ascending order.
    pub idle_by_gap_size: Vec<GapSizeTotal>,
    /// The idle time by the kernel or collective type that ends its gap.
    pub idle_by_next_kernel: Vec<NamedTotal>,
    /// The idle time in which the host was late, by what it did.
    pub idle_by_host_activity: Vec<NamedTotal>,
    /// The cost of each overhead that occurred. A saving is a mean over the devices.
    pub overheads: BTreeMap<HostOverhead, OverheadCost>,
    /// The API calls, by descending self time.
    pub calls: Vec<HostCallTotal>,
    /// The environment variables that slow every launch, as `NAME=VALUE`.
    pub slow_settings: BTreeSet<String>,
}

impl HostSummary {
    /// Returns `None` if `devices` is empty.
    pub(crate) fn merge(
        processes: Vec<ProcessMeasurement>,
        devices: &[&HostMeasurement],
    ) -> Option<Self> {
        if devices.is_empty() {
            return None;
        }
        let settings = processes.iter().flat_map(|process| &process.slow_settings);
        let slow_settings = settings.cloned().collect();
        let paths = devices.iter().filter_map(|device| device.critical_path_ns.as_ref());
        let estimates: Vec<_> = devices.iter().flat_map(|device| &device.what_if).collect();
        let latencies = devices.iter().filter_map(|device| device.launch_latency);
        Some(Self {
            critical_path_ns: average_parts(paths),
            what_if: WhatIf::compute_mean(&estimates),
            launch_latency: LaunchLatency::compute_mean(latencies),
            operation_count: sum_counts(devices, |device| device.operation_count),
            blocking_launch_count: sum_counts(devices, |device| device.blocking_launch_count),
            idle_by_gap_size: merge_gap_sizes(devices.iter().map(|device| &device.idle)),
            idle_by_next_kernel: merge_totals(devices, |device| &device.idle.by_next_kernel),
            idle_by_host_activity: merge_totals(devices, |device| &device.idle.by_host_activity),
            overheads: merge_overheads(devices),
            calls: merge_call_totals(processes.into_iter().flat_map(|process| process.calls)),
            slow_settings,
        })
    }
}

fn sum_counts(devices: &[&HostMeasurement], get_count: fn(&HostMeasurement) -> u64) -> u64 {
    devices.iter().map(|device| get_count(device)).fold(0, u64::saturating_add)
}

fn merge_totals(
    devices: &[&HostMeasurement],
    get_totals: fn(&HostMeasurement) -> &[NamedTotal],
) -> Vec<NamedTotal> {
    let totals = devices.iter().flat_map(|device| get_totals(device));
    group_by_name(totals.map(|total| (total.name.as_str(), total.time)))
}

fn merge_overheads(devices: &[&HostMeasurement]) -> BTreeMap<HostOverhead, OverheadCost> {
    let mut overheads = BTreeMap::<_, OverheadCost>::new();
    for (&overhead, cost) in devices.iter().flat_map(|device| &device.overheads) {
        let merged = overheads.entry(overhead).or_default();
        merged.time.merge(cost.time);
        merged.saving_ns = merged.saving_ns.saturating_add(cost.saving_ns);
    }
    for cost in overheads.values_mut() {
        cost.saving_ns = divide_duration(cost.saving_ns, devices.len());
    }
    overheads
}
