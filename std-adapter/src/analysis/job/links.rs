//! The traffic between each pair of ranks, and the links that are slower than their like.

use std::collections::BTreeMap;

use serde::Serialize;

use super::communicator::Communicator;
use super::{CollectiveType, RankInput};
use crate::base::statistics::compute_bandwidth;
use crate::dataset::TransportType;

/// A slow link has less than this fraction of the median bandwidth of its like.
const SLOW_BANDWIDTH_RATIO: f64 = 0.75;
/// Fewer links of a transport and collective type have no meaningful median.
const MIN_COMPARED_LINK_COUNT: usize = 3;

/// The nominal GB/s of one link in one direction, by platform.
const NOMINAL_BANDWIDTHS: [(u8, TransportType, f64); 5] = [
    (1, TransportType::Hccs, 18.0),
    (1, TransportType::Rdma, 12.5),
    (1, TransportType::Pcie, 20.0),
    (5, TransportType::Hccs, 28.0),
    (5, TransportType::Rdma, 25.0),
];

pub(super) fn get_nominal_bandwidth(platform: Option<u8>, transport: TransportType) -> Option<f64> {
    let mut rows = NOMINAL_BANDWIDTHS.iter();
    rows.find(|row| (Some(row.0), row.1) == (platform, transport)).map(|&(.., gbps)| gbps)
}

/// The transfers of 1 MiB or more from one rank to another.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// The job-wide rank that the transfer tasks name as local.
    pub source: u32,
    /// The job-wide rank that they name as remote.
    pub destination: u32,
    /// The type of the link.
    pub transport: TransportType,
    /// The total size.
    pub bytes: u64,
    /// The total duration.
    pub duration_ns: i64,
    /// The bandwidth in GB/s.
    pub gbps: f64,
    /// The nominal bandwidth, if the chip is known.
    pub nominal_gbps: Option<f64>,
    /// The duration at the median bandwidth of the links with the same transport and collectives.
    pub expected_ns: Option<i64>,
    /// Whether the bandwidth is under three quarters of the expected one.
    pub is_slow: bool,
}

impl Link {
    /// The time beyond `expected_ns`.
    pub fn excess_ns(&self) -> i64 {
        self.duration_ns.saturating_sub(self.expected_ns.unwrap_or(self.duration_ns))
    }
}

/// The traffic of one collective type on one link.
#[derive(Default)]
struct Traffic {
    bytes: u64,
    duration_ns: i64,
}

impl Traffic {
    fn compute_bandwidth(&self) -> f64 {
        compute_bandwidth(self.bytes, self.duration_ns as f64)
    }
}

/// Returns the links whose job-wide ranks are known, by source and destination.
pub(super) fn measure_links(
    communicators: &[Communicator<'_>],
    ranks: &[RankInput<'_>],
) -> Vec<Link> {
    let platform = ranks.iter().find_map(|rank| rank.platform);
    let mut links = BTreeMap::new();
    for ((transport, _), traffic_by_ranks) in sum_traffic(communicators, ranks) {
        let mut bandwidths: Vec<_> =
            traffic_by_ranks.values().map(Traffic::compute_bandwidth).collect();
        bandwidths.sort_by(f64::total_cmp);
        let median = bandwidths[bandwidths.len() / 2];
        let has_median = bandwidths.len() >= MIN_COMPARED_LINK_COUNT && median > 0.0;
        for ((source, destination), traffic) in traffic_by_ranks {
            let link = links.entry((source, destination, transport)).or_insert(Link {
                source,
                destination,
                transport,
                bytes: 0,
                duration_ns: 0,
                gbps: 0.0,
                nominal_gbps: get_nominal_bandwidth(platform, transport),
                expected_ns: Some(0),
                is_slow: false,
            });
            link.bytes = link.bytes.saturating_add(traffic.bytes);
            link.duration_ns = link.duration_ns.saturating_add(traffic.duration_ns);
            link.gbps = compute_bandwidth(link.bytes, link.duration_ns as f64);
            link.expected_ns = link
                .expected_ns
                .filter(|_| has_median)
                .map(|total_ns| total_ns.saturating_add((traffic.bytes as f64 / median) as i64));
            link.is_slow = link.expected_ns.is_some_and(|expected_ns| {
                (expected_ns as f64) < SLOW_BANDWIDTH_RATIO * link.duration_ns as f64
            });
        }
    }
    links.into_values().collect()
}

/// The traffic by job-wide source and destination rank.
type TrafficMatrix = BTreeMap<(u32, u32), Traffic>;

fn sum_traffic(
    communicators: &[Communicator<'_>],
    ranks: &[RankInput<'_>],
) -> BTreeMap<(TransportType, CollectiveType), TrafficMatrix> {
    let mut matrices = BTreeMap::<_, TrafficMatrix>::new();
    for communicator in communicators {
        let global_ranks = communicator.list_global_ranks(ranks).unwrap_or_default();
        for link in communicator.members.iter().flat_map(|member| &member.trace.links) {
            let endpoints =
                [link.key.ranks.0, link.key.ranks.1].map(|rank| global_ranks.get(rank as usize));
            let [Some(&source), Some(&destination)] = endpoints else { continue };
            let matrix =
                matrices.entry((link.key.transport, link.key.collective_type)).or_default();
            let traffic = matrix.entry((source, destination)).or_default();
            traffic.bytes = traffic.bytes.saturating_add(link.bytes);
            traffic.duration_ns = traffic.duration_ns.saturating_add(link.duration_ns);
        }
    }
    matrices
}
