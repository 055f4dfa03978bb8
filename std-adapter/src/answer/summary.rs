//! Reduces one dataset to mergeable totals.

use serde::{Deserialize, Serialize};

use crate::analysis::AnalysisOptions;
use crate::analysis::breakdown::{OuterTimes, TimeBreakdown, measure_activity};
use crate::analysis::critical_path::DependencyGraph;
use crate::analysis::frequency::FrequencyDrop;
use crate::analysis::gaps::IdleGap;
use crate::analysis::host::{DeviceContext, HostMeasurement, HostRecords, ProcessMeasurement};
use crate::analysis::idle::{IdleCause, IdleCauses};
use crate::analysis::job::{
    CommunicatorTraces, IdleProfile, RankInput, TransferStats, trace_collectives,
};
use crate::analysis::kernels::{KernelContext, KernelKey, KernelUsage, measure_kernels};
use crate::analysis::memory::MemoryGrowth;
use crate::analysis::repetition::{StepGroup, group_steps};
use crate::analysis::reported::ReportedTimes;
use crate::analysis::selection::SelectedDataset;
use crate::analysis::steps::{StepTiming, list_models, measure_steps};
use crate::analysis::torch::TorchSummary;
use crate::analysis::totals::{NamedTotal, measure_collectives};
use crate::analysis::workload::{GapStats, KernelExecutions, StepSet, measure_step_sets};
use crate::base::parallel::{join, map_items};
use crate::base::timing::Stage;
use crate::dataset::{Activity, Dataset, DeviceDataset, DeviceOrigin, ProcessInfo, StepSource};

/// The totals of one dataset: the input of [`JobSummary::merge`](super::JobSummary::merge).
///
/// A value that an earlier release serialized can be deserialized.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Summary {
    pub(super) devices: Vec<DeviceSummary>,
    pub(super) torch: Option<TorchSummary>,
    pub(super) is_damaged: bool,
    #[serde(default)]
    pub(super) invalid_counter_kernel_count: u64,
    #[serde(default)]
    pub(super) host: ProcessMeasurement,
    #[serde(default)]
    pub(super) process: ProcessInfo,
    #[serde(default)]
    pub(super) limitations: Vec<String>,
}

/// The field names are part of the serialized format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct DeviceSummary {
    pub origin: DeviceOrigin,
    /// The ids of the models that have steps. `steps` belong to the last.
    pub models: Vec<u64>,
    pub steps: Vec<StepTiming>,
    pub split: Option<TimeBreakdown>,
    pub communication_ns: i64,
    pub kernels: Box<[(KernelKey, KernelUsage)]>,
    #[serde(default)]
    pub kernel_context: KernelContext,
    #[serde(default)]
    pub frequency_drop: Option<FrequencyDrop>,
    #[serde(default)]
    pub memory_growth: Option<MemoryGrowth>,
    pub collectives: Vec<NamedTotal>,
    pub arrivals: CommunicatorTraces,
    pub gaps: Vec<IdleGap>,
    #[serde(default)]
    pub step_source: Option<StepSource>,
    #[serde(default)]
    pub step_groups: Vec<StepGroup>,
    #[serde(default)]
    pub outside: Option<OuterTimes>,
    #[serde(default)]
    pub host: Option<HostMeasurement>,
    #[serde(default)]
    pub step_sets: Vec<StepSet>,
    #[serde(default)]
    pub gap_stats: Option<GapStats>,
    #[serde(default)]
    pub platform: Option<u8>,
    #[serde(default)]
    pub transfers: TransferStats,
    #[serde(default)]
    pub idle_profile: Option<IdleProfile>,
    /// Whether `split` and `steps` are the exporter's totals.
    #[serde(default)]
    pub has_reported_times: bool,
}

impl Summary {
    /// Summarizes `dataset`, such as a [`View`](crate::View).
    pub fn of(dataset: &dyn Dataset) -> Self {
        Self::with_options(dataset, &AnalysisOptions::default())
    }

    /// Summarizes `dataset` with `options`.
    pub fn with_options(dataset: &dyn Dataset, options: &AnalysisOptions) -> Self {
        let _timer = Stage::Summary.start_timer();
        let dataset = &SelectedDataset::with_inferred_steps(dataset);
        let (torch, (devices, host)) = join(
            || TorchSummary::from_dataset(dataset),
            || {
                // This caches the activity ranges, which concurrent analyses would each compute.
                let (splits, host_records) = join(
                    || map_items(dataset.list_devices(), TimeBreakdown::from_device),
                    || HostRecords::from_dataset(dataset),
                );
                let inputs = dataset.list_devices().into_iter().zip(splits);
                let devices = map_items(inputs, |(device, split)| {
                    DeviceSummary::new(dataset, device, split, &host_records, options)
                });
                (devices, ProcessMeasurement::new(dataset, &host_records))
            },
        );
        Self {
            devices,
            torch,
            host,
            process: dataset.describe_process(),
            limitations: dataset.list_limitations(),
            is_damaged: dataset.is_damaged(),
            invalid_counter_kernel_count: dataset.count_invalid_counter_kernels(),
        }
    }
}

impl DeviceSummary {
    fn new(
        dataset: &dyn Dataset,
        device: &dyn DeviceDataset,
        split: Option<TimeBreakdown>,
        host_records: &HostRecords,
        options: &AnalysisOptions,
    ) -> Self {
        let strings = dataset.strings();
        let models = list_models(device);
        let model_id = models.last().copied();
        let ((steps, ((arrivals, transfers), collectives)), (measured_kernels, graph)) = join(
            || {
                join(
                    || {
                        model_id.map(|model_id| {
                            let steps = measure_steps(device, model_id);
                            (group_steps(device, strings, model_id, &steps), steps)
                        })
                    },
                    || (trace_collectives(device, strings), measure_collectives(device, strings)),
                )
            },
            || {
                join(
                    || measure_kernels(device, strings, options),
                    || split.map(|_| DependencyGraph::new(dataset, device, host_records)),
                )
            },
        );
        let (kernels, kernel_context, executions) = measured_kernels;
        let (step_groups, steps) = steps.unwrap_or_default();
        // Skipped executions would be missing from their steps, as would those without start times.
        let has_whole_steps =
            options.skip_count == 0 && (kernels.is_empty() || device.operations().is_some());
        let table = KernelExecutions { kernels: &kernels, executions: &executions };
        let skipped_count = options.skip_count.saturating_mul(kernels.len() as u64);
        let ((step_sets, gap_stats), host) = join(
            || {
                join(
                    || {
                        let model_id = model_id.filter(|_| has_whole_steps)?;
                        Some(measure_step_sets(device, model_id, &steps, &step_groups, &table))
                    },
                    || GapStats::from_device(device, skipped_count),
                )
            },
            || {
                let (TimeBreakdown { idle_ns, .. }, graph) = split.zip(graph.as_ref())?;
                let context = DeviceContext { idle_ns, model_id, kernels: &kernels, graph };
                Some(HostMeasurement::from_device(dataset, device, host_records, &context))
            },
        );
        let (host, gaps) = host.unzip();
        let mut summary = Self {
            platform: device.describe_hardware().platform,
            transfers,
            idle_profile: IdleProfile::from_device(device),
            has_reported_times: false,
            step_source: (!steps.is_empty()).then(|| device.step_source()),
            step_groups,
            outside: OuterTimes::from_device(device),
            origin: dataset.describe_device(device.device_id()),
            frequency_drop: FrequencyDrop::from_device(device),
            memory_growth: model_id
                .and_then(|model_id| MemoryGrowth::from_device(dataset, device, model_id)),
            models,
            steps,
            split,
            communication_ns: measure_activity(device, Activity::Communication),
            kernels: kernels.into(),
            kernel_context,
            collectives,
            arrivals,
            gaps: gaps.unwrap_or_default(),
            host,
            step_sets: step_sets.unwrap_or_default(),
            gap_stats,
        };
        if let (None, Some(reported)) = (split, ReportedTimes::from_device(device)) {
            summary.has_reported_times = true;
            summary.step_source = reported.steps.first().map(|_| StepSource::Torch);
            summary.steps = reported.steps;
            summary.split = Some(reported.split);
            summary.communication_ns = reported.communication_ns;
        }
        summary
    }

    /// Returns the idle time by cause, which is unknown without start times.
    pub fn attribute_idle_time(&self) -> Option<IdleCauses> {
        match &self.host {
            Some(host) => Some(host.idle.causes_ns.clone()),
            None => Some([(IdleCause::Unknown, self.split?.idle_ns)].into())
                .filter(|_| self.has_reported_times),
        }
    }

    pub fn create_rank_input<'a>(&'a self, process: &'a ProcessInfo) -> RankInput<'a> {
        RankInput {
            origin: &self.origin,
            process,
            platform: self.platform,
            frequency_drop: self.frequency_drop,
            split: self.split,
            steps: &self.steps,
            kernels: self.kernels.iter().map(|(key, usage)| (key, usage.time)).collect(),
            communicators: &self.arrivals,
            transfers: &self.transfers,
            idle_profile: self.idle_profile.as_ref(),
            idle_blocker: self.host.as_ref().and_then(|host| host.idle.by_host_activity.first()),
        }
    }
}
