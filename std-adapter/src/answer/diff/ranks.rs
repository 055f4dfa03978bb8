//! Finds the ranks that slowed down more than the others.

use std::cmp::Reverse;

use serde::Serialize;

use super::change::{Measurement, TimeChange, join_by_key};
use super::estimate::compute_median;
use super::normalized::{
    Estimates, Metric, NormalizedRun, get_time, measure_iteration, pair_ranks,
};
use crate::analysis::job::Straggler;
use crate::dataset::DeviceOrigin;

/// A rank stands out if it loses this fraction of an iteration more than its peers' growth implies.
const MIN_EXCESS_SHARE: f64 = 0.02;
/// The number of op types that explain a rank's change.
const MAX_OP_TYPE_COUNT: usize = 3;

/// A rank whose own time grew more than that of the other ranks.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RankChange {
    /// The device in the second run.
    #[serde(flatten)]
    pub origin: DeviceOrigin,
    /// Its computing or idle time, whichever stands out more.
    pub time: TimeChange,
    /// The op types that grew most on it, unless `time` is its idle time.
    pub op_types: Vec<TimeChange>,
    /// The comparison with its peers in the second run, if it is a straggler there.
    pub straggler: Option<Straggler>,
}

/// The times of one rank in both runs.
type RankPair<'a, 'b> = [&'b Estimates<'a>; 2];

/// Returns the ranks that stand out by descending growth, and the exposed communication of the
/// others if it grew.
pub(super) fn compare_ranks<'a>(
    [before, after]: [&NormalizedRun<'a>; 2],
) -> (Vec<RankChange>, Option<TimeChange>) {
    let baseline_indices = pair_ranks(before.job, after.job);
    let devices = baseline_indices.into_iter().zip(&after.devices);
    let pairs: Vec<RankPair<'a, '_>> =
        devices.filter_map(|(index, device)| Some([before.devices.get(index)?, device])).collect();
    let has_split = after.mean.contains_key(&Metric::Computing);
    let work = if has_split { Metric::Computing } else { Metric::AllKernels };
    let [work_excesses, idle_excesses] =
        [work, Metric::Idle].map(|metric| measure_excesses(&pairs, metric));
    let mut changes = Vec::new();
    let mut peers = Vec::new();
    for (index, (&pair, rank)) in pairs.iter().zip(&after.job.ranks).enumerate() {
        if work_excesses[index].is_none() && idle_excesses[index].is_none() {
            peers.push(pair);
            continue;
        }
        let is_idle = idle_excesses[index] > work_excesses[index];
        let (metric, label) = if is_idle { (Metric::Idle, "idle") } else { (work, "computing") };
        let sides = pair.map(|device| device.get(&metric).copied().map(Measurement::from));
        let mut stragglers = after.job.job.stragglers.iter();
        changes.push(RankChange {
            origin: rank.origin.clone(),
            time: TimeChange::new(format!("{} {label}", rank.origin), sides, Some(0.0)),
            op_types: if is_idle { Vec::new() } else { list_grown_op_types(pair) },
            straggler: stragglers.find(|straggler| straggler.origin == rank.origin).cloned(),
        });
    }
    changes.sort_by_key(|change| Reverse(change.time.delta_ns()));
    let waiting = measure_waiting(&peers).filter(|_| !changes.is_empty());
    (changes, waiting)
}

/// Returns for each of `pairs` by how much `metric` grew beyond the growth of the median rank, if
/// that is significant.
fn measure_excesses<'a>(pairs: &[RankPair<'a, '_>], metric: Metric<'a>) -> Vec<Option<f64>> {
    let mut ratios: Vec<_> = pairs
        .iter()
        .map(|[before, after]| get_time(after, metric).max(1.0) / get_time(before, metric).max(1.0))
        .collect();
    // Without the greatest, so that one of two ranks can stand out.
    ratios.sort_unstable_by(f64::total_cmp);
    ratios.pop();
    let peer_ratio = compute_median(&mut ratios);
    let excesses = pairs.iter().map(|[before, after]| {
        let expected = before.get(&metric)?.scale(peer_ratio?.max(1.0));
        let actual = after.get(&metric)?;
        let mut excess_ns = actual.time_ns - expected.time_ns;
        if metric == Metric::Idle {
            // A rank that the host limits is idle for the time that its kernels save.
            let saving_ns =
                get_time(before, Metric::Computing) - get_time(after, Metric::Computing);
            excess_ns -= saving_ns.max(0.0);
        }
        let margin_ns = expected.compute_margin(actual).unwrap_or(0.0);
        (excess_ns > margin_ns.max(MIN_EXCESS_SHARE * measure_iteration(before)))
            .then_some(excess_ns)
    });
    excesses.collect()
}

fn list_grown_op_types(pair: RankPair<'_, '_>) -> Vec<TimeChange> {
    let op_types = pair.map(|device| {
        device.iter().filter_map(|(metric, &estimate)| match metric {
            Metric::OpType(name) => Some((*name, Measurement::from(estimate))),
            _ => None,
        })
    });
    let mut changes = join_by_key(op_types, |name, sides| TimeChange::new(name, sides, None));
    changes.retain(|change| change.delta_ns() > 0);
    changes.truncate(MAX_OP_TYPE_COUNT);
    changes
}

/// Returns the mean exposed communication of `peers`, if it grew.
fn measure_waiting(peers: &[RankPair<'_, '_>]) -> Option<TimeChange> {
    let sides = [0, 1].map(|run_index| {
        let estimates =
            peers.iter().filter_map(|pair| pair[run_index].get(&Metric::ExposedCommunication));
        let total = estimates.copied().reduce(|mut total, estimate| {
            total.add_correlated(estimate);
            total
        })?;
        Some(Measurement::from(total.scale(1.0 / peers.len() as f64)))
    });
    let change = TimeChange::new("exposed communication of the other ranks", sides, None);
    (change.delta_ns() > 0 && !change.is_within_spread()).then_some(change)
}
