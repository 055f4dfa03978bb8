//! Formats the comparison of a job's ranks.

use super::DisplayTable;
use super::DisplayValue::{Absent, Bytes, Count, Duration, Real, Text};
use crate::answer::JobSummary;
use crate::base::format_list;

/// The most stragglers or stages that a line describes.
const MAX_DESCRIBED_COUNT: usize = 4;
/// There is no all-clear if a rank's lateness exceeds its run divided by this value.
const LATENESS_DIVISOR: i64 = 20;
/// A smaller offset can be the difference between the ends of a collective.
const MIN_NOTED_OFFSET_NS: i64 = 100_000;

/// Returns the topic and the text of each result about several ranks.
pub(super) fn list_job_lines(summary: &JobSummary) -> Vec<(&'static str, String)> {
    let lines = [
        ("Missing ranks", describe_missing_ranks(summary)),
        ("Pipeline", describe_pipeline(summary)),
        ("Stragglers", describe_stragglers(summary)),
        ("Clocks", describe_clock_offsets(summary)),
    ];
    lines.into_iter().filter_map(|(topic, text)| Some((topic, text?))).collect()
}

fn describe_missing_ranks(summary: &JobSummary) -> Option<String> {
    let ranks = &summary.job.missing_ranks;
    (!ranks.is_empty()).then(|| {
        format!("{}; any of them may be what the others wait for", format_list(ranks.iter()))
    })
}

fn join_first_texts(texts: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let omitted_count = texts.len().saturating_sub(MAX_DESCRIBED_COUNT);
    let mut texts: Vec<_> = texts.take(MAX_DESCRIBED_COUNT).collect();
    if omitted_count > 0 {
        texts.push(format!("and {omitted_count} more"));
    }
    (!texts.is_empty()).then(|| texts.join("; "))
}

fn describe_pipeline(summary: &JobSummary) -> Option<String> {
    join_first_texts(summary.job.pipeline.iter().map(|stage| {
        let [computing, bubble] =
            [stage.computing_ns, stage.bubble_ns].map(|time_ns| time_ns.map_or(Absent, Duration));
        format!("stage {} computes {computing}, bubble {bubble}", stage.stage)
    }))
}

fn describe_stragglers(summary: &JobSummary) -> Option<String> {
    let stragglers = summary.job.stragglers.iter();
    let texts = stragglers.map(|straggler| {
        format!(
            "{} ({}, {})",
            straggler.origin,
            straggler.cause.name(),
            Duration(straggler.delay_ns)
        )
    });
    if let Some(text) = join_first_texts(texts) {
        return Some(text);
    }
    let ranks = summary.ranks.iter().filter_map(|rank| Some((rank.lateness?.total_ns, rank)));
    let (lateness_ns, latest) = ranks.max_by_key(|&(lateness_ns, _)| lateness_ns)?;
    Some(if !summary.job.missing_ranks.is_empty() {
        "none among the ranks that are present".into()
    } else if !summary.job.pipeline.is_empty() {
        "no rank is slower than the others of its stage".into()
    } else if latest.split.is_none_or(|split| lateness_ns > split.total_ns() / LATENESS_DIVISOR) {
        format!(
            "no cause is evident; {} is latest, by {} in all",
            latest.origin,
            Duration(lateness_ns)
        )
    } else {
        "none: no rank keeps the others waiting".into()
    })
}

fn describe_clock_offsets(summary: &JobSummary) -> Option<String> {
    let offsets = summary
        .ranks
        .iter()
        .filter_map(|rank| Some((rank.clock_offset_ns?.saturating_abs(), &rank.origin)));
    let (offset_ns, origin) =
        offsets.max().filter(|&(offset_ns, _)| offset_ns >= MIN_NOTED_OFFSET_NS)?;
    Some(format!("differ from the first rank's by up to {} ({origin})", Duration(offset_ns)))
}

/// Lists the collectives by communicator, type and size.
pub fn build_collective_group_table(
    summary: &JobSummary,
    row_limit: usize,
) -> Option<DisplayTable> {
    DisplayTable::new(
        "Collectives by group and size",
        &summary.job.collective_groups,
        row_limit,
        |group| {
            let role = group.role.as_deref().unwrap_or("group");
            let size = group.rank_count.map(|count| format!(" of {count}")).unwrap_or_default();
            let first_rank =
                group.first_rank.map(|rank| format!(" with rank {rank}")).unwrap_or_default();
            [
                ("Collective", Text(group.collective_type.name().into())),
                ("Group", Text(format!("{role}{size}{first_rank}"))),
                ("Size", group.size_bytes.map_or(Absent, |size_bytes| Bytes(size_bytes as i64))),
                ("Runs", Count(group.time.count)),
                ("Total", Duration(group.time.total_ns)),
                ("Late peers", group.peer_wait_ns.map_or(Absent, Duration)),
                ("Bus GB/s", group.bus_gbps.map_or(Absent, Real)),
                ("Nominal", group.nominal_gbps.map_or(Absent, Real)),
            ]
        },
    )
}

/// Lists the links by ascending bandwidth.
pub fn build_link_table(summary: &JobSummary, row_limit: usize) -> Option<DisplayTable> {
    let mut links: Vec<_> = summary.job.links.iter().collect();
    links.sort_by(|left, right| left.gbps.total_cmp(&right.gbps));
    DisplayTable::new("Links", &links, row_limit, |link| {
        [
            ("Link", Text(format!("{} to {}", link.source, link.destination))),
            ("Transport", Text(link.transport.name().into())),
            ("Size", Bytes(link.bytes as i64)),
            ("GB/s", Real(link.gbps)),
            ("Nominal", link.nominal_gbps.map_or(Absent, Real)),
            ("", if link.is_slow { Text("slow".into()) } else { Absent }),
        ]
    })
}
