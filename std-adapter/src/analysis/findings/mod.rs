//! Diagnoses a run: a verdict on what limits it, and findings ranked by the time they could save.
//!
//! A rule is a row of a table, and each file of rules has one table. Rules read the merged
//! measurements of all devices, never rows, so the result does not depend on where and in which
//! order the devices were summarized.

mod device_rules;
mod evidence;
mod fusion_rules;
mod host_rules;
mod job_rules;
mod kernel_rules;
mod verdict;

use std::cmp::Reverse;

use serde::Serialize;

pub use self::evidence::Evidence;
pub use self::verdict::Verdict;
use super::breakdown::TimeBreakdown;
use super::frequency::FrequencyDrop;
use super::fusion::FusibleSequence;
use super::host::HostSummary;
use super::idle::{IdleCause, IdleCauses};
use super::job::JobAnalysis;
use super::kernels::KernelTotal;
use super::memory::MemoryGrowth;
use crate::base::statistics::{compute_ratio, divide_duration, sum_durations};
use crate::dataset::DeviceOrigin;

/// A finding is omitted if its saving is less than this fraction of the run.
const MIN_SHARE: f64 = 0.01;
/// The number of subjects in the evidence of a finding.
const MAX_EVIDENCE_COUNT: usize = 10;

/// The rules that shorten kernels, which shortens the run only if the host keeps up.
const KERNEL_TIME_RULE_TABLES: &[&[Rule]] =
    &[kernel_rules::RULES, fusion_rules::RULES, device_rules::CLOCK_RULES];

const RULE_TABLES: &[&[Rule]] = &[
    // One table for each file of rules.
    device_rules::MEMORY_RULES,
    host_rules::RULES,
    job_rules::RULES,
];

/// A cause of lost time, and its remedy.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The name of the rule, such as `layout_conversion`.
    pub id: &'static str,
    /// One sentence on what was found.
    pub summary: String,
    /// An upper bound on the time saved in the whole run, averaged over the devices. `None` if the
    /// finding is not about time. Findings may overlap, so their savings do not add up.
    pub saving_ns: Option<i64>,
    /// `saving_ns` as a fraction of the run.
    pub share: Option<f64>,
    /// Whether the saving is kernel time in a run that the host limits. The run then gets shorter
    /// only by the launches that the change removes.
    pub is_limited_by_host: bool,
    /// What to do.
    pub action: &'static str,
    /// The measurements that support it, the most important first.
    pub evidence: Vec<Evidence>,
}

/// A row of a rule table.
struct Rule {
    id: &'static str,
    action: &'static str,
    detect: fn(&RuleInput<'_>) -> Option<Detection>,
}

/// The result of a rule that fires. The fields are those of [`Finding`].
struct Detection {
    summary: String,
    saving_ns: Option<i64>,
    evidence: Vec<Evidence>,
}

/// The merged measurements of a job.
pub(crate) struct RuleInput<'a> {
    /// The number of devices that have kernels or collectives.
    pub device_count: usize,
    pub job: &'a JobAnalysis,
    pub step_count: usize,
    pub idle_causes: Option<&'a IdleCauses>,
    pub host: Option<&'a HostSummary>,
    /// The mean over the devices.
    pub split: Option<TimeBreakdown>,
    /// The sums over all devices, by descending time.
    pub kernels: &'a [KernelTotal],
    /// The sums over all devices, by descending saving.
    pub sequences: &'a [FusibleSequence],
    /// The time in which only the AI CPU worked, summed over the devices if all have start times.
    pub exposed_ai_cpu_ns: Option<i64>,
    pub frequency_drops: Vec<(&'a DeviceOrigin, FrequencyDrop)>,
    pub memory_growths: Vec<(&'a DeviceOrigin, MemoryGrowth)>,
}

impl RuleInput<'_> {
    /// Converts a sum over all devices to the mean of one device.
    fn average_over_devices(&self, total_ns: i64) -> i64 {
        divide_duration(total_ns, self.device_count)
    }

    /// Returns the mean idle time in which the next operation had been launched.
    fn measure_queued_time(&self) -> i64 {
        self.idle_causes.and_then(|causes| causes.get(&IdleCause::Queued)).copied().unwrap_or(0)
    }

    /// Returns the kernel time of all devices.
    fn sum_kernel_time(&self) -> i64 {
        sum_durations(self.kernels.iter().map(|kernel| kernel.time.total_ns))
    }

    /// Returns the mean length of the run, or of its kernels if the input has no start times.
    fn measure_run(&self) -> i64 {
        match self.split {
            Some(split) => split.total_ns(),
            None => self.average_over_devices(self.sum_kernel_time()),
        }
    }
}

impl Rule {
    /// Returns the finding, unless the rule does not fire or saves too little.
    fn apply(&self, input: &RuleInput<'_>, is_limited_by_host: bool) -> Option<Finding> {
        let Self { id, action, detect } = *self;
        let Detection { summary, saving_ns, evidence } = detect(input)?;
        let run_ns = input.measure_run();
        // Kernels on parallel streams can sum to more than the run.
        let saving_ns = saving_ns.map(|saving_ns| saving_ns.min(run_ns));
        let share = saving_ns.map(|saving_ns| compute_ratio(saving_ns, run_ns));
        let finding =
            Finding { id, summary, saving_ns, share, is_limited_by_host, action, evidence };
        share.is_none_or(|share| share >= MIN_SHARE).then_some(finding)
    }
}

/// Returns the verdict, and the findings by descending saving. Those that the host limits follow
/// the others.
pub(crate) fn diagnose_run(input: &RuleInput<'_>) -> (Option<Verdict>, Vec<Finding>) {
    let verdict = Verdict::from_input(input);
    let is_host_bound = verdict == Some(Verdict::Host);
    let mut findings = Vec::new();
    for (tables, is_limited_by_host) in
        [(RULE_TABLES, false), (KERNEL_TIME_RULE_TABLES, is_host_bound)]
    {
        let rules = tables.iter().copied().flatten();
        findings.extend(rules.filter_map(|rule| rule.apply(input, is_limited_by_host)));
    }
    findings.sort_by_key(|finding| {
        (finding.saving_ns.is_none(), finding.is_limited_by_host, Reverse(finding.saving_ns))
    });
    (verdict, findings)
}
