//! Finds the slow ranks, and why each is slow.
//!
//! A rank that waits for a straggler is late at its next collective too, but it spends that time in
//! collectives. The origin of lateness is the rank with more computing or idle time than its peers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use super::links::Link;
use super::peer_kernels::KernelComparison;
use super::{RankInput, RankResult};
use crate::base::DisplayValue::{Duration, Share};
use crate::base::statistics::{
    compute_mean, compute_ratio, find_median, get_median_without, sum_durations,
};
use crate::base::strings::ABSENT;
use crate::dataset::DeviceOrigin;

/// The speeds and loads of healthy chips differ by less than this fraction.
const MIN_COMPUTING_EXCESS: f64 = 0.05;
/// The idle times of healthy ranks differ by less than this fraction of their common period.
const MIN_IDLE_EXCESS: f64 = 0.04;
/// A straggler loses at least this fraction of the run.
const MIN_DELAY_SHARE: f64 = 0.01;
/// An excess is at least this many times the median deviation of the peers.
const MIN_DEVIATION_RATIO: i64 = 5;
/// The speed of a rank is known if peers ran this fraction of its kernel time.
const MIN_SHARED_FRACTION: f64 = 0.2;
/// The lateness that confirms a delay is at least the delay divided by this value.
const LATENESS_DIVISOR: i64 = 4;

/// Why a rank is slower than its peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StragglerCause {
    /// The same kernels take longer.
    SlowKernels,
    /// Its device waits longer for its host.
    Host,
    /// It runs more or larger kernels.
    MoreWork,
    /// Its transfers have a lower bandwidth.
    SlowLink,
}

impl StragglerCause {
    /// The display name.
    pub fn name(self) -> &'static str {
        ["slow kernels", "host", "more work", "slow link"][self as usize]
    }
}

/// A rank that delays its job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Straggler {
    /// The device.
    #[serde(flatten)]
    pub origin: DeviceOrigin,
    /// The cause that costs the most time.
    pub cause: StragglerCause,
    /// The time that it loses against its peers in the whole run.
    pub delay_ns: i64,
    /// The measurements that show the cause.
    pub evidence: String,
}

/// A rank among the others of its stage.
pub(super) struct Peer<'a> {
    pub input: &'a RankInput<'a>,
    pub result: &'a RankResult,
    pub kernels: KernelComparison,
}

/// The values of a stage against which each of its ranks is judged.
struct StageBaseline {
    /// The median time that a rank loses to a lowered clock.
    lost_ns: i64,
    /// The upper median of the time that a rank waits in fused kernels.
    fused_wait_ns: i64,
    /// The length of the period in which all ranks ran.
    period_ns: Option<i64>,
}

impl StageBaseline {
    fn new(peers: &[Peer<'_>], period: Option<&Range<i64>>) -> Self {
        let lost_times =
            peers.iter().map(|peer| peer.input.frequency_drop.map_or(0, |drop| drop.lost_ns));
        let mut fused_waits: Vec<_> = peers.iter().map(|peer| peer.kernels.fused_wait_ns).collect();
        fused_waits.sort_unstable();
        Self {
            lost_ns: find_median(&mut lost_times.collect::<Vec<_>>()).unwrap_or(0),
            fused_wait_ns: fused_waits.get(peers.len() / 2).copied().unwrap_or(0),
            period_ns: period.map(|period| period.end.saturating_sub(period.start)),
        }
    }
}

/// A rank's value against the median of its peers.
#[derive(Clone, Copy)]
struct Excess {
    value: i64,
    median: i64,
}

impl Excess {
    fn amount(self) -> i64 {
        self.value.saturating_sub(self.median)
    }
}

/// Compares each of `values` with the others. An entry is `None` if its value is absent, or within
/// the spread of the others.
fn find_excesses(values: &[Option<i64>]) -> Vec<Option<Excess>> {
    let mut sorted: Vec<_> = values.iter().flatten().copied().collect();
    sorted.sort_unstable();
    if sorted.len() < 2 {
        return vec![None; values.len()];
    }
    let center = sorted[(sorted.len() - 1) / 2];
    // Only the lower half shows the spread, since any number of the others may be slow.
    let lower_half = &sorted[..sorted.len().div_ceil(2)];
    let mut deviations: Vec<_> =
        lower_half.iter().map(|value| center.saturating_sub(*value)).collect();
    let min_amount = find_median(&mut deviations).unwrap_or(0).saturating_mul(MIN_DEVIATION_RATIO);
    let excesses = values.iter().map(|&value| {
        let value = value?;
        let [&median, _] =
            get_median_without(&sorted, sorted.partition_point(|&other| other < value));
        Some(Excess { value, median }).filter(|excess| excess.amount() > min_amount)
    });
    excesses.collect()
}

/// Returns the ranks among `peers` that compute or idle longer than the others.
pub(super) fn find_slow_peers(peers: &[Peer<'_>]) -> Vec<Straggler> {
    let computing_excesses = find_excesses(&measure_computing(peers));
    let period = find_common_period(peers);
    let idle_times: Vec<_> =
        peers.iter().map(|peer| peer.measure_idle_time(period.as_ref())).collect();
    let baseline = StageBaseline::new(peers, period.as_ref());

    let mut stragglers = Vec::new();
    for ((peer, computing), idle) in
        peers.iter().zip(computing_excesses).zip(find_excesses(&idle_times))
    {
        let candidates = [
            peer.diagnose_speed(&baseline),
            computing.and_then(|excess| peer.diagnose_work(excess, &baseline)),
            idle.and_then(|excess| peer.diagnose_host(excess, &baseline)),
        ];
        stragglers
            .extend(candidates.into_iter().flatten().max_by_key(|straggler| straggler.delay_ns));
    }
    stragglers
}

/// Returns the computing time of each peer in one step, or in the run if the runs are equally long.
fn measure_computing(peers: &[Peer<'_>]) -> Vec<Option<i64>> {
    let step_times: Option<Vec<_>> = peers.iter().map(Peer::measure_step_computing).collect();
    if let Some(times) = step_times {
        return times.into_iter().map(Some).collect();
    }
    let mut counts: Vec<_> = peers.iter().map(Peer::count_collectives).collect();
    let median_count = find_median(&mut counts).filter(|&count| count > 0);
    let times = peers.iter().map(|peer| {
        peer.measure_computing().filter(|_| Some(peer.count_collectives()) == median_count)
    });
    times.collect()
}

/// Returns the period in which all `peers` ran, by the clock of the first rank.
fn find_common_period(peers: &[Peer<'_>]) -> Option<Range<i64>> {
    let mut period = i64::MIN..i64::MAX;
    for peer in peers {
        let profile = peer.input.idle_profile?;
        let offset_ns = peer.result.clock_offset_ns?;
        period.start = period.start.max(profile.start_ns.saturating_sub(offset_ns));
        period.end = period.end.min(profile.end_ns.saturating_sub(offset_ns));
    }
    Some(period)
}

impl Peer<'_> {
    fn count_collectives(&self) -> i64 {
        self.input.communicators.values().map(|trace| trace.durations_ns.len() as i64).sum()
    }

    fn measure_computing(&self) -> Option<i64> {
        Some(self.input.split?.computing_ns.saturating_sub(self.kernels.fused_wait_ns))
    }

    fn measure_step_computing(&self) -> Option<i64> {
        let mean_ns = compute_mean(
            self.input.steps.iter().filter_map(|step| Some(step.split?.computing_ns)),
        )?;
        Some(
            (mean_ns as f64
                * compute_ratio(self.measure_computing()?, self.input.split?.computing_ns))
                as i64,
        )
    }

    fn measure_idle_time(&self, period: Option<&Range<i64>>) -> Option<i64> {
        let Some(period) = period else { return Some(self.input.split?.idle_ns) };
        let offset_ns = self.result.clock_offset_ns?;
        Some(self.input.idle_profile?.measure_within(
            &(period.start.saturating_add(offset_ns)..period.end.saturating_add(offset_ns)),
        ))
    }

    /// The time of its kernels divided by that of the same kernels on its peers.
    fn compute_slowdown(&self) -> Option<f64> {
        let KernelComparison { shared_ns, expected_ns, .. } = self.kernels;
        let kernel_ns = sum_durations(self.input.kernels.iter().map(|(_, time)| time.total_ns));
        (expected_ns > 0.0 && shared_ns >= MIN_SHARED_FRACTION * kernel_ns as f64)
            .then(|| shared_ns / expected_ns)
    }

    fn create_straggler(
        &self,
        cause: StragglerCause,
        delay_ns: i64,
        evidence: String,
    ) -> Option<Straggler> {
        let straggler = Straggler { origin: self.input.origin.clone(), cause, delay_ns, evidence };
        (compute_ratio(delay_ns, self.input.measure_run()) >= MIN_DELAY_SHARE).then_some(straggler)
    }

    /// Whether its lateness at collectives or fused kernels shows that others waited for much of
    /// `delay_ns`.
    fn is_awaited(&self, delay_ns: i64, baseline: &StageBaseline) -> bool {
        let collective_ns = self.result.lateness.map_or(0, |lateness| lateness.total_ns);
        let fused_ns = baseline.fused_wait_ns.saturating_sub(self.kernels.fused_wait_ns);
        collective_ns.saturating_add(fused_ns) > delay_ns / LATENESS_DIVISOR
    }

    fn diagnose_speed(&self, baseline: &StageBaseline) -> Option<Straggler> {
        let slowdown =
            self.compute_slowdown().filter(|&slowdown| slowdown > 1.0 + MIN_COMPUTING_EXCESS)?;
        let mut evidence =
            format!("the same kernels take {} longer than on its peers", Share(slowdown - 1.0));
        match self.input.frequency_drop {
            Some(drop) if drop.lost_ns / 2 > baseline.lost_ns => {
                evidence += &format!(
                    "; its clock fell from {} to {} MHz",
                    drop.nominal_megahertz, drop.min_megahertz
                );
            }
            _ if self.input.kernels.iter().all(|(key, _)| key.shapes == ABSENT) => {
                evidence += "; without shapes, larger inputs look the same";
            }
            _ => {}
        }
        let computing_ns =
            self.measure_computing().map_or(self.kernels.shared_ns, |time_ns| time_ns as f64);
        self.create_straggler(
            StragglerCause::SlowKernels,
            (computing_ns * (1.0 - 1.0 / slowdown)) as i64,
            evidence,
        )
    }

    fn diagnose_work(&self, computing: Excess, baseline: &StageBaseline) -> Option<Straggler> {
        let slowdown = self.compute_slowdown();
        let computing_ratio = compute_ratio(computing.value, computing.median);
        let work_ratio = computing_ratio / slowdown.unwrap_or(1.0).max(1.0);
        let delay_ns =
            (self.measure_computing()? as f64 * (work_ratio - 1.0) / computing_ratio) as i64;
        if work_ratio <= 1.0 + MIN_COMPUTING_EXCESS || !self.is_awaited(delay_ns, baseline) {
            return None;
        }
        let reason = match slowdown {
            Some(_) => "although the same kernels are as fast",
            None if self.input.kernels.is_empty() => {
                "which slower kernels could explain too: it has no kernel table"
            }
            None => "in kernels of other shapes",
        };
        let evidence =
            format!("it computes {} longer than its peers, {reason}", Share(computing_ratio - 1.0));
        self.create_straggler(StragglerCause::MoreWork, delay_ns, evidence)
    }

    fn diagnose_host(&self, idle: Excess, baseline: &StageBaseline) -> Option<Straggler> {
        let period_ns = baseline.period_ns.unwrap_or_else(|| self.input.measure_run());
        if compute_ratio(idle.amount(), period_ns) < MIN_IDLE_EXCESS
            || !self.is_awaited(idle.amount(), baseline)
        {
            return None;
        }
        let mut evidence = format!(
            "its device is idle for {} against {} on its peers",
            Duration(idle.value),
            Duration(idle.median)
        );
        if let Some(blocker) =
            self.input.idle_blocker.filter(|blocker| blocker.time.total_ns >= idle.amount() / 2)
        {
            evidence += &format!(
                "; for {} the host was in {}",
                Duration(blocker.time.total_ns),
                blocker.name
            );
        }
        self.create_straggler(StragglerCause::Host, idle.amount(), evidence)
    }
}

/// Attributes each slow link to the end that has more of them, or else to its source.
pub(super) fn find_slow_link_ranks(links: &[Link], ranks: &[RankInput<'_>]) -> Vec<Straggler> {
    let slow_links = links.iter().filter(|link| link.is_slow);
    let mut link_counts = BTreeMap::<u32, usize>::new();
    for link in slow_links.clone() {
        *link_counts.entry(link.source).or_default() += 1;
        *link_counts.entry(link.destination).or_default() += 1;
    }
    let mut worst_links = BTreeMap::<u32, &Link>::new();
    for link in slow_links {
        // A link that is slow in both directions gives one straggler.
        let ends = [link.source, link.destination];
        let Some(rank) = ends
            .into_iter()
            .min_by_key(|rank| (Reverse(link_counts[rank]), !worst_links.contains_key(rank)))
        else {
            continue;
        };
        let worst = worst_links.entry(rank).or_insert(link);
        *worst = std::cmp::max_by_key(*worst, link, |link| link.excess_ns());
    }
    let mut stragglers = Vec::new();
    for input in ranks {
        let Some(link) = input.origin.rank.and_then(|rank| worst_links.get(&rank)) else {
            continue;
        };
        if compute_ratio(link.excess_ns(), input.measure_run()) >= MIN_DELAY_SHARE {
            let Link { source, destination, transport, gbps, .. } = link;
            let expected_gbps = compute_ratio(link.bytes as i64, link.expected_ns.unwrap_or(0));
            stragglers.push(Straggler {
                origin: input.origin.clone(),
                cause: StragglerCause::SlowLink,
                delay_ns: link.excess_ns(),
                evidence: format!("{} from rank {source} to rank {destination} reaches {gbps:.1} GB/s against {expected_gbps:.1} on other links", transport.name()),
            });
        }
    }
    stragglers
}
