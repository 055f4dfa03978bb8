//! Builds the display tables of a summary.
//!
//! Each table has at most `row_limit` rows, and is absent if it would have none.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::DisplayTable;
use super::DisplayValue::{self, Absent, Count, Duration, Real, Share, Text};
use super::display::HeadedValue;
pub use super::host::build_host_tables;
pub use super::job::{build_collective_group_table, build_link_table};
use crate::analysis::gaps::GapCause;
use crate::analysis::kernels::KernelTotal;
use crate::analysis::totals::{NamedTotal, sum_totals};
use crate::answer::JobSummary;
use crate::base::DurationStats;
use crate::base::statistics::{compute_ratio, sum_durations};

/// Lists the devices, if there are several. If they exceed `row_limit`, lists the latest ones.
pub fn build_rank_table(job: &JobSummary, row_limit: usize) -> Option<DisplayTable> {
    if job.ranks.len() < 2 {
        return None;
    }
    let mut ranks: Vec<_> = job.ranks.iter().collect();
    if ranks.len() > row_limit {
        let stragglers: BTreeSet<_> =
            job.job.stragglers.iter().map(|straggler| &straggler.origin).collect();
        ranks.sort_by_key(|rank| {
            Reverse((
                stragglers.contains(&rank.origin),
                rank.lateness.map(|lateness| lateness.total_ns),
            ))
        });
    }
    DisplayTable::new("Ranks", &ranks, row_limit, |rank| {
        let [computing, exposed, idle] = match rank.split {
            Some(split) => split.parts().map(|part| Share(compute_ratio(part, split.total_ns()))),
            None => [Absent, Absent, Absent],
        };
        let mut stragglers = job.job.stragglers.iter();
        let straggler = stragglers.find(|straggler| straggler.origin == rank.origin);
        [
            ("Rank", rank.origin.rank.map_or(Absent, |rank| Count(rank.into()))),
            ("Device", Count(rank.origin.device.into())),
            ("Median step", rank.step_time.map_or(Absent, |time| Duration(time.median_ns))),
            ("Computing", computing),
            ("Exposed comm.", exposed),
            ("Idle", idle),
            ("Arrived last", rank.lateness.map_or(Absent, |lateness| Count(lateness.last))),
            ("Late by", rank.lateness.map_or(Absent, |lateness| Duration(lateness.total_ns))),
            (
                "Straggler",
                straggler.map_or(Absent, |straggler| Text(straggler.cause.name().into())),
            ),
        ]
    })
}

/// Lists the kernels and shapes by descending total time.
pub fn build_kernel_table(job: &JobSummary, row_limit: usize) -> Option<DisplayTable> {
    let all_kernels_ns = job.kernel_ns();
    DisplayTable::new("Kernels", &job.kernels, row_limit, |kernel| {
        let [count, total, share, mean, _] = format_durations(kernel.time, all_kernels_ns);
        let &KernelTotal { busiest, spread, throughput, .. } = kernel;
        let peak_shares = [throughput.compute_share, throughput.bandwidth_share];
        [
            ("Kernel", Text(kernel.key.format_name())),
            ("Input shapes", DisplayValue::from_text(&kernel.key.shapes)),
            ("Input types", DisplayValue::from_text(&kernel.key.data_types)),
            count,
            total,
            share,
            mean,
            ("Median", spread.map_or(Absent, |spread| Duration(spread.median_ns))),
            ("Min", spread.map_or(Absent, |spread| Duration(spread.min_ns))),
            ("p90", spread.map_or(Absent, |spread| Duration(spread.p90_ns))),
            ("p99", spread.map_or(Absent, |spread| Duration(spread.p99_ns))),
            ("Deviation", spread.map_or(Absent, |spread| Duration(spread.deviation_ns))),
            ("TFLOPS", throughput.tflops.map_or(Absent, Real)),
            ("GB/s", throughput.gigabytes_per_second.map_or(Absent, Real)),
            ("Of peak", peak_shares.into_iter().flatten().reduce(f64::max).map_or(Absent, Share)),
            ("Pipe", busiest.map_or(Absent, |busiest| Text(busiest.pipe.name().into()))),
            ("Busy", busiest.map_or(Absent, |busiest| Share(busiest.share))),
            ("Bound", busiest.map_or(Absent, |busiest| Text(busiest.bound.name().into()))),
        ]
    })
}

/// Lists the op types by descending total time.
pub fn build_op_type_table(job: &JobSummary, row_limit: usize) -> Option<DisplayTable> {
    build_total_table("Op types", "Op type", &job.op_types, row_limit)
}

/// Lists the collective types by descending total time.
pub fn build_collective_table(job: &JobSummary, row_limit: usize) -> Option<DisplayTable> {
    build_total_table("Collectives", "Collective", &job.collectives, row_limit)
}

/// Lists the longest idle gaps of all devices.
pub fn build_gap_table(job: &JobSummary, row_limit: usize) -> Option<DisplayTable> {
    let mut gaps = Vec::new();
    for rank in &job.ranks {
        gaps.extend(rank.gaps.iter().map(|gap| (&rank.origin, gap)));
    }
    gaps.sort_by_key(|(_, gap)| Reverse(gap.duration_ns));
    // Only the longest gaps of each device are known, so the omitted rows cannot be counted.
    gaps.truncate(row_limit);
    DisplayTable::new("Longest idle gaps", &gaps, row_limit, |(origin, gap)| {
        let (cause, blocking_call) = match &gap.cause {
            GapCause::Graph | GapCause::Unknown if gap.after_synchronization.is_some() => {
                ("follows a synchronization".into(), None)
            }
            GapCause::LateLaunch { call, late_ns, held_by } => {
                (format!("{call} came {} late", Duration(*late_ns)), held_by.as_ref())
            }
            GapCause::Queued => ("waited on the device".into(), None),
            GapCause::Graph => ("next is part of a graph".into(), None),
            GapCause::Unknown => ("no launch record".into(), None),
        };
        [
            ("Idle gap", Duration(gap.duration_ns)),
            ("On", if job.ranks.len() > 1 { Text(origin.to_string()) } else { Absent }),
            ("At", Duration(gap.start_ns)),
            ("Next", gap.next.as_ref().map_or(Absent, DisplayValue::from_text)),
            ("Why", Text(cause)),
            ("Host was in", blocking_call.map_or(Absent, DisplayValue::from_text)),
        ]
    })
}

/// Lists the torch operators, and then the modules, by descending device time.
pub fn build_torch_tables(job: &JobSummary, row_limit: usize) -> [Option<DisplayTable>; 2] {
    let Some(torch) = &job.torch else { return [None, None] };
    // Every task has an operator, but not every task has a module.
    let all_tasks_ns = sum_durations(torch.operators.iter().map(|total| total.total_ns));
    let lists =
        [("Torch ops", "Torch op", &torch.operators), ("Modules", "Module", &torch.modules)];
    lists.map(|(title, heading, totals)| {
        DisplayTable::new(title, totals, row_limit, |total| {
            [
                (heading, Text(total.name.clone())),
                ("Tasks", Count(total.count)),
                ("Device time", Duration(total.total_ns)),
                ("Share", Share(compute_ratio(total.total_ns, all_tasks_ns))),
            ]
        })
    })
}

fn build_total_table(
    title: &'static str,
    heading: &'static str,
    totals: &[NamedTotal],
    row_limit: usize,
) -> Option<DisplayTable> {
    let grand_total_ns = sum_totals(totals);
    DisplayTable::new(title, totals, row_limit, |entry| {
        let [count, total, share, mean, max] = format_durations(entry.time, grand_total_ns);
        [(heading, Text(entry.name.clone())), count, total, share, mean, max]
    })
}

fn format_durations(time: DurationStats, grand_total_ns: i64) -> [HeadedValue; 5] {
    [
        ("Runs", Count(time.count)),
        ("Total", Duration(time.total_ns)),
        ("Share", Share(compute_ratio(time.total_ns, grand_total_ns))),
        ("Mean", Duration(time.mean_ns())),
        ("Max", Duration(time.max_ns)),
    ]
}
