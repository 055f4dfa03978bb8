//! Formats the host's effect on a job as sentences and tables.

use super::DisplayTable;
use super::DisplayValue::{Count, Duration, Growth, Share, Text};
use super::overview::NamedBreakdown;
use crate::analysis::critical_path::{RunTimes, WhatIf};
use crate::analysis::totals::sum_totals;
use crate::answer::JobSummary;
use crate::base::statistics::{compute_ratio, sum_durations};

/// A change is omitted from the overview if it saves less than this fraction.
const MIN_SAVED_SHARE: f64 = 0.01;

/// Returns the topic and the text of the lines about idle causes, the critical path and changes.
pub(super) fn list_host_lines(job: &JobSummary) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    let idle_share = job.split.map(|split| compute_ratio(split.idle_ns, split.total_ns()));
    if let Some(causes) = &job.idle_causes_ns
        && idle_share.is_some_and(|share| share >= MIN_SAVED_SHARE)
    {
        let parts = causes.iter().map(|(cause, &time_ns)| (cause.name(), time_ns));
        lines.push(describe_parts("Idle time", parts));
    }
    let Some(host) = &job.host else { return lines };
    if let Some(path) = &host.critical_path_ns {
        let parts = path.iter().map(|(part, &time_ns)| (part.name(), time_ns));
        lines.push(describe_parts("Critical path", parts));
    }
    lines.extend(host.what_if.as_ref().and_then(describe_what_if).map(|text| ("What if", text)));
    lines
}

fn describe_parts(
    title: &'static str,
    parts: impl Iterator<Item = (&'static str, i64)>,
) -> (&'static str, String) {
    let parts: Vec<_> = parts.filter(|&(_, time_ns)| time_ns > 0).collect();
    let total_ns = sum_durations(parts.iter().map(|&(_, time_ns)| time_ns));
    (title, NamedBreakdown { title, parts, total_ns }.format_sentence())
}

/// Lists each change with its times. Op types come last, by descending saving.
fn list_changes(what_if: &WhatIf) -> impl Iterator<Item = (String, RunTimes)> {
    let changes = [
        ("host never late", what_if.host_never_late),
        ("collectives free", what_if.collectives_free),
    ];
    let op_types = what_if.twice_as_fast.iter();
    changes.into_iter().filter_map(|(name, times)| Some((name.into(), times?))).chain(
        op_types.map(|estimate| (format!("{} twice as fast", estimate.name), estimate.times)),
    )
}

fn describe_what_if(what_if: &WhatIf) -> Option<String> {
    let measured_ns = what_if.measured.step_ns.unwrap_or(what_if.measured.run_ns);
    let change_count = 1 + what_if.host_never_late.iter().chain(&what_if.collectives_free).count();
    let mut texts = Vec::new();
    for (change, times) in list_changes(what_if).take(change_count) {
        let time_ns = times.step_ns.unwrap_or(times.run_ns);
        if compute_ratio(measured_ns.saturating_sub(time_ns), measured_ns) >= MIN_SAVED_SHARE {
            texts.push(format!("{change} {}", Duration(time_ns)));
        }
    }
    let subject = if what_if.measured.step_ns.is_some() { "step" } else { "run" };
    (!texts.is_empty())
        .then(|| format!("{subject} {}: {}", Duration(measured_ns), texts.join(", ")))
}

/// Lists the estimates after each change, the idle time by host activity, and the API calls.
pub fn build_host_tables(job: &JobSummary, row_limit: usize) -> [Option<DisplayTable>; 3] {
    let Some(host) = &job.host else { return [None, None, None] };
    let activities = &host.idle_by_host_activity;
    let late_ns = sum_totals(activities);
    [
        host.what_if.as_ref().and_then(|what_if| build_what_if_table(what_if, row_limit)),
        DisplayTable::new("Waiting for the host", activities, row_limit, |total| {
            [
                ("Host was in", Text(total.name.clone())),
                ("Device idle", Duration(total.time.total_ns)),
                ("Share", Share(compute_ratio(total.time.total_ns, late_ns))),
            ]
        }),
        DisplayTable::new("Host calls", &host.calls, row_limit, |call| {
            [
                ("Host call", Text(call.name.clone())),
                ("Calls", Count(call.time.count)),
                ("Total", Duration(call.time.total_ns)),
                ("Self", Duration(call.self_ns)),
            ]
        }),
    ]
}

fn build_what_if_table(what_if: &WhatIf, row_limit: usize) -> Option<DisplayTable> {
    let changes: Vec<_> = list_changes(what_if).collect();
    let measured_ns = what_if.measured.run_ns;
    DisplayTable::new("What if", &changes, row_limit, |(change, times)| {
        [
            ("What if", Text(change.clone())),
            ("Step", times.step_ns.map(Duration).unwrap_or_default()),
            ("Run", Duration(times.run_ns)),
            (
                "Change",
                Growth(compute_ratio(times.run_ns.saturating_sub(measured_ns), measured_ns)),
            ),
        ]
    })
}
