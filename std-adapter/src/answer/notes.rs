//! Lists the results that the input of a job cannot provide.

use std::collections::BTreeMap;

use ascprof_core::record::NO_ID;

use super::job::JobSummary;
use super::summary::{DeviceSummary, Summary};
use crate::base::strings::ABSENT;
use crate::base::{DisplayValue, format_list};

/// A smaller difference between the clocks of the host and a device gets no note.
const MIN_NOTED_SKEW_NS: i64 = 10_000;

/// The damage and the limitations of the inputs of a job.
pub(super) struct InputConditions {
    damaged_dump_count: usize,
    invalid_counter_kernel_count: u64,
    limitations: Vec<String>,
}

impl InputConditions {
    pub fn from_summaries(summaries: &[Summary]) -> Self {
        let kernel_counts = summaries.iter().map(|summary| summary.invalid_counter_kernel_count);
        Self {
            limitations: list_limitations(summaries),
            damaged_dump_count: summaries.iter().filter(|summary| summary.is_damaged).count(),
            invalid_counter_kernel_count: kernel_counts.fold(0, u64::saturating_add),
        }
    }
}

/// Returns each limitation once, with its ranks unless all inputs have it.
fn list_limitations(summaries: &[Summary]) -> Vec<String> {
    let mut ranks_by_text = BTreeMap::<_, Vec<_>>::new();
    for summary in summaries {
        for text in &summary.limitations {
            ranks_by_text
                .entry(text)
                .or_default()
                .push(summary.devices.first().and_then(|device| device.origin.rank));
        }
    }
    let texts = ranks_by_text.into_iter().map(|(text, ranks)| {
        if ranks.len() == summaries.len() || ranks.contains(&None) {
            return text.clone();
        }
        format!("Rank {}: {text}", format_list(ranks.into_iter().flatten()))
    });
    texts.collect()
}

/// Returns the notes of `job`, which was merged from `devices`.
pub(super) fn list_notes(
    job: &JobSummary,
    devices: &[DeviceSummary],
    conditions: InputConditions,
) -> Vec<String> {
    let InputConditions { damaged_dump_count, invalid_counter_kernel_count, limitations } =
        conditions;
    let model_lists = devices.iter().filter_map(|device| device.models.split_last());
    let reported_models = format_list(model_lists.clone().map(|(last, _)| format_model(*last)));
    let other_model_ids: Vec<_> = model_lists.flat_map(|(_, others)| others).copied().collect();
    let other_models = format_list(other_model_ids.iter().copied().map(format_model));
    let has_kernels = !job.kernels.is_empty();
    let is_subset = devices.iter().any(|device| device.kernel_context.is_subset);
    let has_lateness = job.ranks.iter().any(|rank| rank.lateness.is_some());
    let skews = job.ranks.iter().filter_map(|rank| rank.clock_skew_ns);
    let skew_ns = skews.map(i64::saturating_abs).max().unwrap_or(0);
    let rules: [(bool, &str); _] = [
        (
            damaged_dump_count > 0,
            &format!("Part of {damaged_dump_count} dump(s) is unreadable: totals may be too low."),
        ),
        (
            invalid_counter_kernel_count > 0,
            &format!(
                "{invalid_counter_kernel_count} kernel(s) have invalid counters: \
                 pipe times omit them, and durations are not affected."
            ),
        ),
        (
            job.step_time.is_none(),
            "No step times: none is marked, and no sequence of named kernels repeats. See --step-at.",
        ),
        (
            !other_model_ids.is_empty(),
            &format!(
                "Steps are those of {reported_models}. Select a model to see others: {other_models}."
            ),
        ),
        (
            job.step_time.is_some_and(|time| time.mean.forward_to_backward_ns.is_none()),
            "No FP/BP, refresh or data-loading shares: the steps have no FP and BP marks.",
        ),
        (job.split.is_none(), "No time split or idle gaps: no task is a known operator."),
        (!has_kernels && !is_subset, "No kernel times: no kernel was recorded."),
        (!has_kernels && is_subset, "No kernel times: the options exclude every kernel."),
        (
            has_kernels && is_subset,
            "Kernel totals and findings cover only the selected runs; steps and the split cover all.",
        ),
        (
            skew_ns >= MIN_NOTED_SKEW_NS,
            &format!(
                "The host's and the device's clocks differ by about {}: launch delays exclude that.",
                DisplayValue::Duration(skew_ns)
            ),
        ),
        (
            job.kernels.iter().any(|kernel| kernel.key.name == ABSENT),
            "Kernels called N/A have no names: the host's records of them are missing.",
        ),
        (
            job.kernels.iter().any(|kernel| kernel.key.name != ABSENT)
                && job.kernels.iter().all(|kernel| kernel.key.shapes == ABSENT),
            "No shapes: the host recorded none, as at level 0 without record_shapes.",
        ),
        (
            has_kernels && job.bounds_ns.is_empty(),
            "No busiest pipes: collect the PipeUtilization metrics for each task.",
        ),
        (
            job.torch.as_ref().is_some_and(|torch| torch.modules.is_empty()),
            "No time by module: profile with with_modules or with_stack.",
        ),
        (
            job.torch.as_ref().is_some_and(|torch| torch.memory.is_empty()),
            "No peak memory: profile with profile_memory.",
        ),
        (
            !has_lateness && !job.collectives.is_empty(),
            "No waits between ranks: that needs the data of ranks that share collectives.",
        ),
    ];
    let notes = rules.into_iter().filter(|&(applies, _)| applies).map(|(_, note)| note.into());
    limitations.into_iter().chain(notes).collect()
}

fn format_model(model_id: u64) -> String {
    if model_id == u64::from(NO_ID) { "the framework".into() } else { format!("model {model_id}") }
}
