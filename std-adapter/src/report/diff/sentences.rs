//! The sentences of a comparison.

use crate::answer::{Diff, RankChange, RunComparison, TimeChange};
use crate::base::DisplayValue::{Duration, Growth};
use crate::base::Result;
use crate::base::strings::ABSENT;

/// The number of slower ranks that are described for each run.
const MAX_RANK_COUNT: usize = 4;

/// Formats text from a dump or a path for the output format.
pub(super) type NameFormatter = fn(&str) -> String;

/// Returns the topic and the text of each sentence that precedes the tables of `comparison`.
pub fn list_diff_lines(comparison: &RunComparison) -> Vec<(&'static str, String)> {
    list_lines(comparison, str::to_owned)
}

pub(super) fn list_lines(
    comparison: &RunComparison,
    format_name: NameFormatter,
) -> Vec<(&'static str, String)> {
    let Some(first) = comparison.diffs.first() else { return Vec::new() };
    let mut lines = vec![("Basis", describe_basis(first, &comparison.diffs))];
    for (index, diff) in comparison.diffs.iter().enumerate() {
        let prefix = match comparison.diffs.len() {
            1 => String::new(),
            _ => format!("In run {}, ", index + 2),
        };
        for rank in diff.slower_ranks.iter().take(MAX_RANK_COUNT) {
            lines.push(("Slower rank", format!("{prefix}{}", describe_rank(rank, format_name))));
        }
        if let Some(count @ 1..) = diff.slower_ranks.len().checked_sub(MAX_RANK_COUNT) {
            lines.push(("Slower rank", format!("{prefix}{count} more ranks slowed down.")));
        }
        if let Some(waiting) = &diff.waiting {
            let change = describe_times(waiting);
            let text = format!(
                "{prefix}the other ranks' exposed communication is {change}: \
                 they wait in collectives for the slower rank."
            );
            lines.push(("Waiting", text));
        }
    }
    let later_counts = comparison.diffs.iter().map(|diff| diff.after_omitted_steps);
    let omitted_counts: Vec<_> =
        [first.before_omitted_steps].into_iter().chain(later_counts).collect();
    if omitted_counts.iter().any(|&count| count > 0) {
        let counts = join_counts(omitted_counts.into_iter().map(|count| count as f64));
        let text = format!("Steps left out as warm-up or without a counterpart, by run: {counts}.");
        lines.push(("Note", text));
    }
    lines
}

fn describe_basis(first: &Diff, diffs: &[Diff]) -> String {
    let later_counts = diffs.iter().map(|diff| diff.after_iterations);
    let counts = join_counts([first.before_iterations].into_iter().chain(later_counts));
    if first.per_step {
        format!("Times are for one step on one device. Steps by run: {counts}.")
    } else {
        format!("Times are for one iteration on one device, by call. Iterations by run: {counts}.")
    }
}

fn join_counts(counts: impl Iterator<Item = f64>) -> String {
    counts.map(format_count).collect::<Vec<_>>().join(", ")
}

/// Formats `count` with at most two decimals.
pub(super) fn format_count(count: f64) -> String {
    ((count * 100.0).round() / 100.0).to_string()
}

fn describe_rank(rank: &RankChange, format_name: NameFormatter) -> String {
    let mut text = format!("{} is {}.", rank.time.name, describe_times(&rank.time));
    let op_types = rank
        .op_types
        .iter()
        .map(|change| format!("{} +{}", format_name(&change.name), Duration(change.delta_ns())));
    if !rank.op_types.is_empty() {
        text += &format!(" Most growth: {}.", op_types.collect::<Vec<_>>().join(", "));
    }
    if let Some(straggler) = &rank.straggler {
        let evidence = format_name(&straggler.evidence);
        text += &format!(" Cause, against its peers: {} ({evidence}).", straggler.cause.name());
    }
    text
}

fn describe_times(change: &TimeChange) -> String {
    let [before, after] =
        [change.before_ns, change.after_ns].map(|time| Duration(time.unwrap_or(0)));
    match change.growth {
        Some(growth) => format!("{after}, up from {before} ({})", Growth(growth)),
        None => format!("{after}, up from {before}"),
    }
}

/// Describes each regression over the fraction `threshold`, and names its run if there are several.
///
/// # Errors
///
/// Fails as [`RunComparison::find_regressions`] does.
pub fn list_regressions(comparison: &RunComparison, threshold: f64) -> Result<Vec<String>> {
    let regression_lists = comparison.find_regressions(threshold)?;
    let mut descriptions = Vec::new();
    for (regressions, path) in regression_lists.iter().zip(comparison.paths.iter().skip(1)) {
        let prefix = if regression_lists.len() > 1 { format!("{path}: ") } else { String::new() };
        for change in regressions {
            descriptions.push(format!("{prefix}{}", format_regression(change, str::to_owned)));
        }
    }
    Ok(descriptions)
}

/// Describes a result of [`Diff::find_regressions`] by its name and growth.
pub(super) fn format_regression(change: &TimeChange, format_name: NameFormatter) -> String {
    let name = match &change.kernel {
        Some(key) if key.shapes != ABSENT => {
            format_name(&format!("{} [{}]", change.name, key.shapes))
        }
        _ => format_name(&change.name),
    };
    match change.gated_growth().filter(|growth| growth.is_finite()) {
        Some(growth) if change.growth == Some(growth) => format!("{name} {}", Growth(growth)),
        Some(growth) => format!("{name} {} in the median", Growth(growth)),
        None => format!("{name} +{}", Duration(change.delta_ns())),
    }
}
