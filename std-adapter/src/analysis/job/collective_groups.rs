//! Sums collectives by communicator, type and size, and computes their bandwidths.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::communicator::{Communicator, MatchedTotal};
use super::links::get_nominal_bandwidth;
use super::trace::add_optional;
use super::{CollectiveType, RankInput};
use crate::base::DurationStats;

/// The collectives of one communicator, type and size. Times are sums over its members.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CollectiveGroup {
    /// The hash of the communicator's name, or its last digits if the input has only those.
    pub communicator: String,
    /// Its role in `profiler_metadata.json`, such as `tp`.
    pub role: Option<String>,
    /// The rank of its first member in the input.
    pub first_rank: Option<u32>,
    /// The number of its members.
    pub rank_count: Option<u32>,
    /// The type.
    #[serde(rename = "type")]
    pub collective_type: CollectiveType,
    /// The size in the call.
    pub size_bytes: Option<u64>,
    /// The durations.
    #[serde(flatten)]
    pub time: DurationStats,
    /// The part in which no kernel ran.
    pub exposed_ns: Option<i64>,
    /// The main plane's waits for notifications, as in `communication.json`.
    pub wait_ns: Option<i64>,
    /// The main plane's transfers, as in `communication.json`.
    pub transit_ns: Option<i64>,
    /// The time beyond the least duration among the members: the wait for the last to arrive.
    pub peer_wait_ns: Option<i64>,
    /// The size of the whole tensor over the least duration, in GB/s.
    pub algorithm_gbps: Option<f64>,
    /// The bytes that each member must send over the least duration, in GB/s.
    pub bus_gbps: Option<f64>,
    /// The nominal bandwidth of the links from one member that this type used, in GB/s.
    pub nominal_gbps: Option<f64>,
}

/// Returns the groups by descending time.
pub(super) fn group_collectives(
    communicators: &[Communicator<'_>],
    ranks: &[RankInput<'_>],
) -> Vec<CollectiveGroup> {
    let mut groups: Vec<_> =
        communicators.iter().flat_map(|communicator| group_kinds(communicator, ranks)).collect();
    groups.sort_by_key(|group| Reverse(group.time.total_ns));
    groups
}

fn group_kinds(communicator: &Communicator<'_>, ranks: &[RankInput<'_>]) -> Vec<CollectiveGroup> {
    let rank_count = communicator.find_rank_count();
    let is_complete = communicator.is_complete();
    let mut groups = BTreeMap::new();
    for member in &communicator.members {
        let rank = &ranks[member.rank_index];
        for (kind, matched) in member.trace.kinds.iter().zip(&member.comparison.kinds) {
            let (group, matched_total) =
                groups.entry((kind.collective_type, kind.size_bytes)).or_insert_with(|| {
                    let links = member
                        .trace
                        .links
                        .iter()
                        .filter(|link| link.key.collective_type == kind.collective_type);
                    // A member's tasks can name it as the source or as the destination.
                    let links: BTreeSet<_> = links
                        .map(|link| {
                            let (source, destination) = link.key.ranks;
                            (source.min(destination), source.max(destination), link.key.transport)
                        })
                        .collect();
                    let bandwidths = links
                        .iter()
                        .map(|&(.., transport)| get_nominal_bandwidth(rank.platform, transport));
                    let group = CollectiveGroup {
                        communicator: communicator.id.into(),
                        role: communicator.group.map(|group| group.group_name.clone()),
                        first_rank: rank.origin.rank,
                        rank_count,
                        collective_type: kind.collective_type,
                        size_bytes: kind.size_bytes,
                        time: DurationStats::default(),
                        exposed_ns: None,
                        wait_ns: None,
                        transit_ns: None,
                        peer_wait_ns: None,
                        algorithm_gbps: None,
                        bus_gbps: None,
                        nominal_gbps: bandwidths.sum::<Option<f64>>().filter(|&gbps| gbps > 0.0),
                    };
                    (group, MatchedTotal::default())
                });
            group.time.merge(kind.time);
            add_optional(&mut group.exposed_ns, kind.exposed_ns);
            add_optional(&mut group.wait_ns, kind.wait_ns);
            add_optional(&mut group.transit_ns, kind.transit_ns);
            // Otherwise the least duration can include waiting for a missing member.
            if is_complete {
                matched_total.merge(matched);
            }
        }
    }
    groups.into_values().map(|(group, matched)| group.with_bandwidths(matched)).collect()
}

impl CollectiveGroup {
    fn with_bandwidths(mut self, matched: MatchedTotal) -> Self {
        self.peer_wait_ns = (matched.count > 0).then_some(matched.peer_wait_ns);
        if let (Some(size_bytes), Some(rank_count), 1..) =
            (self.size_bytes, self.rank_count, matched.least_ns)
        {
            let bytes = self.collective_type.compute_tensor_bytes(size_bytes, rank_count)
                * matched.count as f64;
            let algorithm_gbps = bytes / matched.least_ns as f64;
            self.algorithm_gbps = Some(algorithm_gbps);
            self.bus_gbps = self
                .collective_type
                .compute_bus_factor(rank_count)
                .map(|factor| factor * algorithm_gbps);
        }
        self
    }
}
