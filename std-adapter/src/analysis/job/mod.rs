//! Compares the ranks of one run: who is slow and why, its pipeline, its collectives and its links.
//!
//! Each device is reduced to mergeable measurements. Everything else here works on those.

mod alignment;
mod clocks;
mod collective_groups;
mod collective_type;
mod communicator;
mod idle_profile;
mod links;
mod peer_kernels;
mod stragglers;
mod topology;
mod trace;
mod transfers;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use self::clocks::estimate_clock_offsets;
pub use self::clocks::{CollectiveHistory, estimate_clock_corrections};
pub use self::collective_groups::CollectiveGroup;
pub use self::collective_type::CollectiveType;
pub use self::communicator::Lateness;
use self::communicator::{Communicator, match_communicators};
pub(crate) use self::idle_profile::IdleProfile;
pub use self::links::Link;
pub use self::peer_kernels::ExpertImbalance;
use self::stragglers::Peer;
pub use self::stragglers::{Straggler, StragglerCause};
pub use self::topology::PipelineStage;
pub(crate) use self::trace::{CommunicatorTraces, trace_collectives};
pub(crate) use self::transfers::{TransferLoss, TransferStats};
use super::breakdown::TimeBreakdown;
use super::frequency::FrequencyDrop;
use super::kernels::KernelKey;
use super::steps::StepTiming;
use super::totals::NamedTotal;
use crate::base::DurationStats;
use crate::base::statistics::sum_durations;
use crate::dataset::{DeviceOrigin, ProcessInfo};

/// The measurements of one device.
pub(crate) struct RankInput<'a> {
    pub origin: &'a DeviceOrigin,
    pub process: &'a ProcessInfo,
    pub platform: Option<u8>,
    pub frequency_drop: Option<FrequencyDrop>,
    pub split: Option<TimeBreakdown>,
    pub steps: &'a [StepTiming],
    pub kernels: Vec<(&'a KernelKey, DurationStats)>,
    pub communicators: &'a CommunicatorTraces,
    pub transfers: &'a TransferStats,
    pub idle_profile: Option<&'a IdleProfile>,
    /// The host call or torch op that caused the most idle time.
    pub idle_blocker: Option<&'a NamedTotal>,
}

impl RankInput<'_> {
    /// Returns the length of the run, or of its kernels if the input has no start times.
    fn measure_run(&self) -> i64 {
        let kernel_times = self.kernels.iter().map(|(_, time)| time.total_ns);
        self.split.map_or_else(|| sum_durations(kernel_times), |split| split.total_ns())
    }
}

/// What the comparison with the other ranks shows about one device.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RankResult {
    pub lateness: Option<Lateness>,
    pub clock_offset_ns: Option<i64>,
    /// The part of its computing time in which fused kernels waited for peers.
    pub fused_wait_ns: i64,
}

/// The comparison of the ranks of one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobAnalysis {
    /// The ranks of the job that the input lacks.
    pub missing_ranks: Vec<u32>,
    /// The slow ranks, by descending delay.
    pub stragglers: Vec<Straggler>,
    /// The pipeline stages. Empty unless the input has several.
    pub pipeline: Vec<PipelineStage>,
    /// The greatest imbalance of experts in any stage, if shapes show it.
    pub expert_imbalance: Option<ExpertImbalance>,
    /// The collectives by communicator, type and size, by descending time.
    pub collective_groups: Vec<CollectiveGroup>,
    /// The link matrix, by source and destination.
    pub links: Vec<Link>,
    #[serde(skip)]
    pub(crate) transfers: TransferStats,
}

impl JobAnalysis {
    /// Compares `ranks`, which are sorted by origin. Also returns the result of each.
    pub(crate) fn from_ranks(ranks: &[RankInput<'_>]) -> (Self, Vec<RankResult>) {
        let communicators = match_communicators(ranks);
        let mut results = collect_results(&communicators, ranks.len());
        let links = links::measure_links(&communicators, ranks);
        let mut analysis = Self {
            missing_ranks: topology::find_missing_ranks(ranks, &communicators),
            stragglers: stragglers::find_slow_link_ranks(&links, ranks),
            collective_groups: collective_groups::group_collectives(&communicators, ranks),
            links,
            ..Self::default()
        };
        for rank in ranks {
            analysis.transfers.merge(rank.transfers);
        }
        let stages = topology::group_by_stage(&topology::assign_stages(ranks, &communicators));
        for (&stage, rank_indices) in &stages {
            let members: Vec<_> = rank_indices.iter().map(|&index| &ranks[index]).collect();
            let comparisons = peer_kernels::compare_kernels(&members);
            for (&index, comparison) in rank_indices.iter().zip(&comparisons) {
                results[index].fused_wait_ns = comparison.fused_wait_ns;
            }
            let peers = rank_indices.iter().zip(comparisons).map(|(&index, kernels)| Peer {
                input: &ranks[index],
                result: &results[index],
                kernels,
            });
            analysis.stragglers.extend(stragglers::find_slow_peers(&peers.collect::<Vec<_>>()));
            let imbalances =
                [analysis.expert_imbalance.take(), ExpertImbalance::from_peers(&members)];
            analysis.expert_imbalance =
                imbalances.into_iter().flatten().max_by_key(|imbalance| imbalance.excess_ns);
            if stages.len() > 1 {
                analysis.pipeline.push(PipelineStage::new(stage, &members));
            }
        }
        analysis.stragglers.sort_by_key(|straggler| Reverse(straggler.delay_ns));
        let mut seen_origins = BTreeSet::new();
        analysis.stragglers.retain(|straggler| seen_origins.insert(straggler.origin.clone()));
        (analysis, results)
    }
}

fn collect_results(communicators: &[Communicator<'_>], rank_count: usize) -> Vec<RankResult> {
    let offsets = estimate_clock_offsets(communicators, rank_count).into_iter();
    let mut results: Vec<_> = offsets
        .map(|clock_offset_ns| RankResult { clock_offset_ns, ..RankResult::default() })
        .collect();
    for member in communicators.iter().flat_map(|communicator| &communicator.members) {
        if member.comparison.lateness.collectives > 0 {
            results[member.rank_index]
                .lateness
                .get_or_insert_default()
                .merge(&member.comparison.lateness);
        }
    }
    results
}
