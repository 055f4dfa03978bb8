//! Formats the main results of a job's summary as sentences.

use std::collections::BTreeSet;

use super::DisplayValue::{Bytes, Duration, Share};
use super::diagnosis::describe_roofline;
use super::host::list_host_lines;
use super::job::list_job_lines;
use crate::analysis::breakdown::{OuterTimes, TimeBreakdown};
use crate::analysis::repetition::StepGroup;
use crate::analysis::steps::{StepStatistics, StepTiming};
use crate::analysis::torch::MemoryPeak;
use crate::answer::JobSummary;
use crate::base::format_list;
use crate::base::statistics::{compute_ratio, sum_durations};
use crate::dataset::StepSource;

/// A total time and its named parts, in nanoseconds.
pub(super) struct NamedBreakdown {
    pub title: &'static str,
    pub parts: Vec<(&'static str, i64)>,
    pub total_ns: i64,
}

impl NamedBreakdown {
    fn from_activities(title: &'static str, breakdown: TimeBreakdown) -> Self {
        Self { title, parts: breakdown.to_named_parts(), total_ns: breakdown.total_ns() }
    }

    fn from_step_phases(step: StepTiming) -> Option<Self> {
        let phases = [
            ("data loading", step.data_loading_ns),
            ("FP/BP", Some(step.forward_to_backward_ns?)),
            ("refresh", step.refresh_ns),
        ];
        let parts = phases.iter().filter_map(|&(name, time_ns)| Some((name, time_ns?))).collect();
        Some(Self { title: "Step phases", parts, total_ns: step.duration_ns })
    }

    fn from_kernel_bounds(job: &JobSummary) -> Option<Self> {
        if job.bounds_ns.is_empty() {
            return None;
        }
        let mut parts: Vec<_> =
            job.bounds_ns.iter().map(|(bound, &time_ns)| (bound.name(), time_ns)).collect();
        let total_ns = job.kernel_ns();
        let unmeasured_ns = total_ns.saturating_sub(sum_durations(job.bounds_ns.values().copied()));
        if unmeasured_ns > 0 {
            parts.push(("not measured", unmeasured_ns));
        }
        Some(Self { title: "Kernel bounds", parts, total_ns })
    }

    pub fn format_sentence(&self) -> String {
        let parts: Vec<_> = self
            .parts
            .iter()
            .map(|&(name, time_ns)| {
                format!("{name} {}", Share(compute_ratio(time_ns, self.total_ns)))
            })
            .collect();
        format!("{}: {}", Duration(self.total_ns), parts.join(", "))
    }
}

/// Describes the devices, dumps and chips of `job` in one line.
pub fn describe_devices(job: &JobSummary) -> String {
    let origins = job.ranks.iter().map(|rank| &rank.origin);
    let chips =
        format_list(origins.clone().map(|origin| origin.chip.as_deref().unwrap_or("unnamed chip")));
    let dump_count = origins.map(|origin| &origin.path).collect::<BTreeSet<_>>().len();
    match &job.ranks[..] {
        [] => "no device".into(),
        [rank] => format!("{}, {chips}", rank.origin),
        ranks if dump_count == 1 => format!("{} devices, {chips}", ranks.len()),
        ranks => format!("{} devices in {dump_count} dumps, {chips}", ranks.len()),
    }
}

/// Describes one of several runs by the directory that contains its inputs, and its devices.
pub fn describe_run(run: &JobSummary) -> String {
    format!("{}: {}", run.find_common_path().display(), describe_devices(run))
}

/// Returns the topic and the text of each main result of `job`.
pub fn list_overview_lines(job: &JobSummary) -> Vec<(&'static str, String)> {
    let mut findings = Vec::new();
    if let Some(statistics) = &job.step_time {
        findings.push(("Step time", describe_step_time(statistics, job.step_source)));
        findings
            .extend(describe_step_groups(&job.step_groups).map(|text| ("Step structure", text)));
    }
    for breakdown in list_breakdowns(job) {
        findings.push((breakdown.title, breakdown.format_sentence()));
    }
    findings.extend(describe_outer_times(job).map(|text| ("Not counted", text)));
    findings.extend(describe_roofline(job).map(|text| ("Roofline", text)));
    findings.extend(list_host_lines(job));
    if let Some(peak) = job.torch.as_ref().and_then(|torch| torch.memory.first()) {
        findings.push(("Peak memory", describe_memory_peak(peak)));
    }
    findings.extend(list_job_lines(job));
    findings
}

pub(super) fn list_breakdowns(job: &JobSummary) -> Vec<NamedBreakdown> {
    let mean_step = job.step_time.map(|time| time.mean);
    let step_breakdown = mean_step.and_then(|step| step.split);
    let breakdowns = [
        step_breakdown.map(|breakdown| NamedBreakdown::from_activities("Mean step", breakdown)),
        mean_step.and_then(NamedBreakdown::from_step_phases),
        job.split.map(|breakdown| NamedBreakdown::from_activities("Whole run", breakdown)),
        NamedBreakdown::from_kernel_bounds(job),
    ];
    breakdowns.into_iter().flatten().collect()
}

/// Describes the start-up and shutdown, unless they are under 1% of the run.
fn describe_outer_times(job: &JobSummary) -> Option<String> {
    let OuterTimes { startup_ns, shutdown_ns, .. } = job.outside?;
    if startup_ns.saturating_add(shutdown_ns) < job.split?.total_ns() / 100 {
        return None;
    }
    Some(format!(
        "{} of start-up before the first kernel, {} of shutdown after the last",
        Duration(startup_ns),
        Duration(shutdown_ns)
    ))
}

/// Describes the largest `groups`, unless there is only one and it has no layer.
fn describe_step_groups(groups: &[StepGroup]) -> Option<String> {
    const MAX_GROUP_COUNT: usize = 3;
    if let [group] = groups {
        let layer = group.layer.as_ref()?;
        return Some(format!(
            "{} kernels, with {} layers of {} kernels and {} each",
            group.kernel_count,
            layer.count,
            layer.kernel_count,
            Duration(layer.kernel_ns),
        ));
    }
    let mut texts = Vec::new();
    for group in groups.iter().take(MAX_GROUP_COUNT) {
        let step_count = group.steps.len();
        let first_step = group.steps.first()?;
        texts.push(format!(
            "{step_count} like step {first_step} ({} kernels, {})",
            group.kernel_count,
            Duration(group.median_ns)
        ));
    }
    (!texts.is_empty()).then(|| format!("{} groups: {}", groups.len(), texts.join(", ")))
}

fn describe_step_time(statistics: &StepStatistics, source: Option<StepSource>) -> String {
    let noun = if source == Some(StepSource::Inferred) { "inferred steps" } else { "steps" };
    let median = Duration(statistics.median_ns);
    if statistics.count == 1 {
        return format!("{median} in the only step");
    }
    format!(
        "median {median} of {} {noun}, deviation {}; min {}, p95 {}, max {} (step {})",
        statistics.count,
        Duration(statistics.deviation_ns),
        Duration(statistics.min_ns),
        Duration(statistics.p95_ns),
        Duration(statistics.max_ns),
        statistics.slowest,
    )
}

fn describe_memory_peak(peak: &MemoryPeak) -> String {
    format!(
        "{} allocated and {} reserved, on {}",
        Bytes(peak.allocated_bytes),
        Bytes(peak.reserved_bytes),
        peak.origin,
    )
}
