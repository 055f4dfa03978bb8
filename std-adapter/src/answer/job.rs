//! Merges the summaries of a job's dumps.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::Path;

use serde::Serialize;

use super::notes::{InputConditions, list_notes};
use super::runs::label_runs;
use super::summary::{DeviceSummary, Summary};
use crate::analysis::breakdown::{OuterTimes, TimeBreakdown};
use crate::analysis::findings::{Finding, RuleInput, Verdict, diagnose_run};
use crate::analysis::fusion::merge_sequences;
use crate::analysis::gaps::IdleGap;
use crate::analysis::host::{HostSummary, LaunchLatency};
use crate::analysis::idle::IdleCauses;
use crate::analysis::job::{JobAnalysis, Lateness, RankResult};
use crate::analysis::kernels::{
    KernelBound, KernelTotal, group_by_bound, group_by_op_type, merge_kernels,
};
use crate::analysis::repetition::{StepGroup, merge_step_groups};
use crate::analysis::roofline::Roofline;
use crate::analysis::steps::{StepStatistics, StepTiming, merge_steps};
use crate::analysis::torch::TorchSummary;
use crate::analysis::totals::{NamedTotal, group_by_name, sum_totals};
use crate::analysis::workload::RunWorkload;
use crate::base::statistics::{average_parts, sum_durations};
use crate::dataset::{DeviceOrigin, ProcessInfo, StepSource};

/// The summary of a job. Lists of totals are sums over all devices, by descending time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobSummary {
    /// What limits the run, if the input shows it.
    pub verdict: Option<Verdict>,
    /// What to change, by descending saving.
    pub findings: Vec<Finding>,
    /// The distribution of [`Self::steps`].
    pub step_time: Option<StepStatistics>,
    /// Where the steps come from. `inferred` if that applies to any device.
    pub step_source: Option<StepSource>,
    /// The steps of the first rank by structure, by descending total time.
    pub step_groups: Vec<StepGroup>,
    /// The time from the first kernel or collective to the last, averaged over the devices.
    pub split: Option<TimeBreakdown>,
    /// The start-up and shutdown around [`Self::split`], averaged over the devices.
    pub outside: Option<OuterTimes>,
    /// The idle time of [`Self::split`] by cause.
    pub idle_causes_ns: Option<IdleCauses>,
    /// The critical path, the estimates after changes, and the host's calls.
    pub host: Option<HostSummary>,
    /// The kernel time by the type of work that limits each kernel.
    pub bounds_ns: BTreeMap<KernelBound, i64>,
    /// The MFU, and the peaks that the shares of [`Self::kernels`] refer to.
    pub roofline: Roofline,
    /// The first of the [`stragglers`](JobAnalysis::stragglers).
    pub straggler: Option<DeviceOrigin>,
    /// The comparison of the ranks. Its fields are serialized as fields of this object.
    #[serde(flatten)]
    pub job: JobAnalysis,
    /// The summary of each run, if the inputs are of several. This summary then has only the ranks,
    /// and the sums over kernels and collectives.
    pub runs: Vec<JobSummary>,
    /// The results that the input cannot provide, with the reasons.
    pub notes: Vec<String>,
    /// The devices, by rank.
    pub ranks: Vec<RankSummary>,
    /// The time of each op type, or of each name if types are not recorded.
    pub op_types: Vec<NamedTotal>,
    /// The time of each collective type.
    pub collectives: Vec<NamedTotal>,
    /// The time of each kernel and shape.
    pub kernels: Vec<KernelTotal>,
    /// The PyTorch totals, if any dump is part of a capture.
    pub torch: Option<TorchSummary>,
    /// Each step, averaged over the devices that ran it.
    pub steps: Vec<StepTiming>,
    #[serde(skip)]
    pub(super) workload: RunWorkload,
}

/// One device of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RankSummary {
    /// The device.
    #[serde(flatten)]
    pub origin: DeviceOrigin,
    /// The distribution of its step durations.
    pub step_time: Option<StepStatistics>,
    /// The time from its first kernel or collective to its last.
    pub split: Option<TimeBreakdown>,
    /// The time in which a collective ran, overlapped with an operator or not.
    pub communication_ns: i64,
    /// Its arrival at collectives, relative to the other ranks.
    pub lateness: Option<Lateness>,
    /// Its clock minus that of the first rank, from the ends of their collectives.
    pub clock_offset_ns: Option<i64>,
    /// The idle time of [`Self::split`] by cause.
    pub idle_causes_ns: Option<IdleCauses>,
    /// The estimate of the host's clock minus the device's, where they differ most.
    pub clock_skew_ns: Option<i64>,
    /// The latency of its launches.
    pub launch_latency: Option<LaunchLatency>,
    /// Its longest idle gaps, by descending duration.
    pub gaps: Vec<IdleGap>,
}

impl JobSummary {
    /// Merges the `summaries` of a job's dumps. The result does not depend on their order.
    pub fn merge(summaries: Vec<Summary>) -> Self {
        let labels = label_runs(&summaries);
        let run_count = labels.iter().max().map_or(0, |label| label + 1);
        if run_count < 2 {
            return Self::merge_run(summaries, true);
        }
        let mut run_inputs = vec![Vec::new(); run_count];
        for (summary, label) in summaries.iter().zip(labels) {
            run_inputs[label].push(summary.clone());
        }
        let runs: Vec<_> =
            run_inputs.into_iter().map(|inputs| Self::merge_run(inputs, true)).collect();
        let Self { bounds_ns, op_types, collectives, kernels, torch, .. } =
            Self::merge_run(summaries, false);
        Self {
            notes: vec![format!(
                "The inputs are of {run_count} runs, which are summarized separately."
            )],
            ranks: runs.iter().flat_map(|run| run.ranks.clone()).collect(),
            runs,
            bounds_ns,
            op_types,
            collectives,
            kernels,
            torch,
            ..Self::merge_run(Vec::new(), false)
        }
    }

    fn merge_run(mut summaries: Vec<Summary>, should_compare_ranks: bool) -> Self {
        let conditions = InputConditions::from_summaries(&summaries);
        let captures: Vec<_> = summaries.iter().flat_map(|summary| &summary.torch).collect();
        let torch = TorchSummary::merge(&captures);
        let processes = summaries.iter_mut().map(|summary| take(&mut summary.host)).collect();
        let (mut devices, process_infos) = sort_devices(&mut summaries);
        let compared = devices.iter().zip(process_infos).filter(|_| should_compare_ranks);
        let inputs: Vec<_> =
            compared.map(|(device, process)| device.create_rank_input(process)).collect();
        let (analysis, results) = JobAnalysis::from_ranks(&inputs);
        let ranks = devices
            .iter_mut()
            .zip(results)
            .map(|(device, result)| RankSummary::new(device, result))
            .collect();

        let device_count = devices
            .iter()
            .filter(|device| !device.kernels.is_empty() || !device.collectives.is_empty())
            .count();
        let mut workload = RunWorkload::default();
        for device in &mut devices {
            device.arrivals.clear();
            workload.add_device(&device.kernels, take(&mut device.step_sets), device.gap_stats);
        }
        let kernels =
            merge_kernels(devices.iter_mut().flat_map(|device| take(&mut device.kernels)));
        let collectives = devices.iter().flat_map(|device| &device.collectives);
        let steps = merge_steps(devices.iter().flat_map(|device| &device.steps).copied().collect());
        // A summary of an earlier release has a split, and no measurement of the host.
        let timed_devices = devices.iter().filter(|device| device.split.is_some());
        let idle_causes: Option<Vec<_>> =
            timed_devices.clone().map(DeviceSummary::attribute_idle_time).collect();
        let measured_devices = timed_devices.filter(|device| !device.has_reported_times);
        let hosts: Option<Vec<_>> = measured_devices.map(|device| device.host.as_ref()).collect();
        let hosts = hosts.unwrap_or_default();
        let mut job = Self {
            verdict: None,
            findings: Vec::new(),
            step_time: StepStatistics::from_steps(&steps),
            split: TimeBreakdown::compute_mean(devices.iter().filter_map(|device| device.split)),
            step_source: devices.iter().filter_map(|device| device.step_source).max(),
            step_groups: merge_step_groups(devices.iter().map(|device| &device.step_groups[..])),
            outside: OuterTimes::compute_mean(devices.iter().filter_map(|device| device.outside)),
            idle_causes_ns: average_parts(idle_causes.unwrap_or_default().iter()),
            host: HostSummary::merge(processes, &hosts),
            bounds_ns: group_by_bound(&kernels),
            roofline: Roofline::new(
                &kernels,
                devices
                    .iter()
                    .filter(|device| !device.has_reported_times)
                    .map(|device| (&device.kernel_context, device.split)),
            ),
            straggler: analysis.stragglers.first().map(|straggler| straggler.origin.clone()),
            job: analysis,
            runs: Vec::new(),
            notes: Vec::new(),
            ranks,
            op_types: group_by_op_type(&kernels),
            collectives: group_by_name(collectives.map(|total| (total.name.as_str(), total.time))),
            kernels,
            torch,
            steps,
            workload,
        };
        let contexts = devices
            .iter()
            .filter(|device| !device.has_reported_times)
            .map(|device| &device.kernel_context);
        (job.verdict, job.findings) = diagnose_run(&RuleInput {
            device_count,
            job: &job.job,
            step_count: job.steps.len(),
            idle_causes: job.idle_causes_ns.as_ref(),
            host: job.host.as_ref(),
            split: job.split,
            kernels: &job.kernels,
            sequences: &merge_sequences(contexts.clone().flat_map(|context| &context.sequences)),
            exposed_ai_cpu_ns: contexts
                .map(|context| context.exposed_ai_cpu_ns)
                .collect::<Option<Vec<_>>>()
                .map(sum_durations),
            frequency_drops: collect_by_device(&devices, |device| device.frequency_drop),
            memory_growths: collect_by_device(&devices, |device| device.memory_growth),
        });
        job.notes = list_notes(&job, &devices, conditions);
        job
    }

    /// Returns the only input, or the directory that contains all inputs.
    pub(crate) fn find_common_path(&self) -> &Path {
        let mut paths = self.ranks.iter().map(|rank| Path::new(&rank.origin.path));
        let mut directory = paths.next().unwrap_or(Path::new(""));
        for path in paths {
            directory = directory
                .ancestors()
                .find(|ancestor| path.starts_with(ancestor))
                .unwrap_or(directory);
        }
        directory
    }

    /// The total time of all kernels on all devices.
    pub fn kernel_ns(&self) -> i64 {
        sum_totals(&self.op_types)
    }
}

/// Takes the devices of `summaries` in sorted order. Also returns the process of each.
fn sort_devices(summaries: &mut [Summary]) -> (Vec<DeviceSummary>, Vec<&ProcessInfo>) {
    let mut devices = Vec::new();
    for summary in summaries {
        devices.extend(summary.devices.drain(..).map(|device| (device, &summary.process)));
    }
    devices.sort_unstable();
    devices.into_iter().unzip()
}

/// Returns the origin and the value of each of `devices` that has one.
fn collect_by_device<T>(
    devices: &[DeviceSummary],
    get_value: impl Fn(&DeviceSummary) -> Option<T>,
) -> Vec<(&DeviceOrigin, T)> {
    devices.iter().filter_map(|device| Some((&device.origin, get_value(device)?))).collect()
}

impl RankSummary {
    /// Also corrects the split of `device` for the waits of its fused kernels.
    fn new(device: &mut DeviceSummary, result: RankResult) -> Self {
        if let Some(split) = &mut device.split {
            let wait_ns = result.fused_wait_ns.min(split.computing_ns).max(0);
            split.computing_ns -= wait_ns;
            split.exposed_communication_ns = split.exposed_communication_ns.saturating_add(wait_ns);
        }
        Self {
            origin: device.origin.clone(),
            step_time: StepStatistics::from_steps(&device.steps),
            split: device.split,
            communication_ns: device.communication_ns,
            lateness: result.lateness,
            clock_offset_ns: result.clock_offset_ns,
            idle_causes_ns: device.attribute_idle_time(),
            clock_skew_ns: device.host.as_ref().and_then(|host| host.clock_skew_ns),
            launch_latency: device.host.as_ref().and_then(|host| host.launch_latency),
            gaps: device.gaps.clone(),
        }
    }
}
