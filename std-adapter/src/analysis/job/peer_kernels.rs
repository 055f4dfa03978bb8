//! Compares the kernels of ranks that run the same layers.

use serde::Serialize;

use super::{CollectiveType, RankInput};
use crate::analysis::kernels::KernelKey;
use crate::base::statistics::{compute_mean, compute_ratio, get_median_without};
use crate::base::{DurationStats, IndexMap};
use crate::dataset::DeviceOrigin;

/// The duration of these op types depends on the values of their inputs, not only on the shapes.
const DATA_DEPENDENT_WORDS: [&str; 5] = ["Grouped", "Moe", "Infer", "VarLen", "Paged"];
/// A kernel with one of these words and a collective type computes and communicates.
const FUSED_WORDS: [&str; 2] = ["Matmul", "MatMul"];
const EXPERT_EXCHANGE_WORD: &str = "MoeDistribute";
const EXPERT_OP_TYPE: &str = "GroupedMatmul";

#[derive(Clone, Copy, PartialEq, Eq)]
enum KernelClass {
    /// Equal shapes give equal work.
    Comparable,
    /// It computes, and waits for its peers.
    Fused,
    Incomparable,
}

impl KernelClass {
    fn from_key(key: &KernelKey) -> Self {
        let name = key.op_type_or_name();
        let communicates = CollectiveType::from_name(name).compute_bus_factor(2).is_some();
        if name.contains(EXPERT_EXCHANGE_WORD) || communicates && contains_any(name, &FUSED_WORDS) {
            Self::Fused
        } else if communicates
            || name.contains("AicpuKernel")
            || contains_any(name, &DATA_DEPENDENT_WORDS)
        {
            Self::Incomparable
        } else {
            Self::Comparable
        }
    }
}

fn contains_any(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.contains(word))
}

/// One rank's kernels against those of its peers with the same shapes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct KernelComparison {
    /// The time of the comparable kernels that a peer ran too.
    pub shared_ns: f64,
    /// Their time at the median speed of the peers.
    pub expected_ns: f64,
    /// The time of its fused kernels beyond that of the fastest peer.
    pub fused_wait_ns: i64,
}

/// Returns the comparison of each of `peers`.
pub(super) fn compare_kernels(peers: &[&RankInput<'_>]) -> Vec<KernelComparison> {
    let mut comparisons = vec![KernelComparison::default(); peers.len()];
    if peers.len() < 2 {
        return comparisons;
    }
    let mut times_by_key = IndexMap::<&KernelKey, Vec<(DurationStats, usize)>>::default();
    for (peer_index, peer) in peers.iter().enumerate() {
        for &(key, time) in peer.kernels.iter().filter(|(_, time)| time.count > 0) {
            times_by_key.entry(key).or_default().push((time, peer_index));
        }
    }
    for (key, mut times) in times_by_key.into_iter().filter(|(_, times)| times.len() > 1) {
        times.sort_by_key(|(time, _)| time.mean_ns());
        let class = KernelClass::from_key(key);
        for (index, &(time, peer_index)) in times.iter().enumerate() {
            let comparison = &mut comparisons[peer_index];
            if class == KernelClass::Fused {
                let wait_ns =
                    time.mean_ns().saturating_sub(times[0].0.mean_ns()) as f64 * time.count as f64;
                comparison.fused_wait_ns = comparison.fused_wait_ns.saturating_add(wait_ns as i64);
            } else if class == KernelClass::Comparable {
                let [(median, _), _] = get_median_without(&times, index);
                comparison.shared_ns += time.total_ns as f64;
                comparison.expected_ns += median.mean_ns() as f64 * time.count as f64;
            }
        }
    }
    comparisons
}

/// The load of the experts on the busiest rank of a stage, against the mean of that stage.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ExpertImbalance {
    /// The rank whose experts got the most tokens.
    #[serde(flatten)]
    pub origin: DeviceOrigin,
    /// Its rows in each grouped matrix product, divided by the mean of the ranks.
    pub token_ratio: f64,
    /// Its time in those products beyond the mean.
    pub excess_ns: i64,
}

impl ExpertImbalance {
    /// Returns `None` unless two of `peers` have grouped matrix products with shapes.
    pub(super) fn from_peers(peers: &[&RankInput<'_>]) -> Option<Self> {
        let loads: Vec<_> =
            peers.iter().filter_map(|peer| Some((measure_expert_load(peer)?, peer))).collect();
        let &((row_count, time_ns), busiest) =
            loads.iter().max_by_key(|(load, _)| load).filter(|_| loads.len() > 1)?;
        Some(Self {
            origin: busiest.origin.clone(),
            token_ratio: compute_ratio(
                row_count,
                compute_mean(loads.iter().map(|((row_count, _), _)| *row_count))?,
            ),
            excess_ns: time_ns
                .saturating_sub(compute_mean(loads.iter().map(|((_, time_ns), _)| *time_ns))?),
        })
    }
}

/// Returns the mean row count of the first input of the grouped matrix products, and their time.
fn measure_expert_load(rank: &RankInput<'_>) -> Option<(i64, i64)> {
    let mut total = DurationStats::<i64>::default();
    let mut row_count = 0.0;
    for &(key, time) in
        rank.kernels.iter().filter(|(key, _)| key.op_type.starts_with(EXPERT_OP_TYPE))
    {
        row_count += key.shapes.split([',', ';']).next()?.parse::<f64>().ok()? * time.count as f64;
        total.merge(time);
    }
    (total.count > 0).then(|| ((row_count / total.count as f64) as i64, total.total_ns))
}
