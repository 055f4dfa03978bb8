//! Estimates the offsets between the ranks' clocks from the ends of their collectives.

use std::collections::{BTreeSet, VecDeque};

use super::communicator::{Communicator, align_communicators};
use super::trace::{CommunicatorTraces, trace_collectives};
use crate::dataset::Dataset;

/// The members of a collective finish it within this time of each other.
const MAX_END_SCATTER_NS: i64 = 100_000;

/// The collectives of one input, which is all that the offset of its clock depends on.
#[derive(Clone, Debug, Default)]
pub struct CollectiveHistory {
    devices: Vec<(DeviceIdentity, CommunicatorTraces)>,
}

/// What a run has only once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum DeviceIdentity {
    Rank(u32, u16),
    Host(Option<String>, u16),
}

impl CollectiveHistory {
    /// Records the collectives of each device of `dataset`.
    pub fn from_dataset(dataset: &dyn Dataset) -> Self {
        let mut devices = Vec::new();
        for device in dataset.list_devices() {
            let origin = dataset.describe_device(device.device_id());
            let identity = match origin.rank {
                Some(rank) => DeviceIdentity::Rank(rank, origin.device),
                None => DeviceIdentity::Host(dataset.describe_process().host_name, origin.device),
            };
            devices.push((identity, trace_collectives(device, dataset.strings()).0));
        }
        Self { devices }
    }
}

/// Returns the nanoseconds to subtract from the times of each of `histories`, to convert them to
/// the clock of the first input that it is connected with by collectives.
///
/// The value is 0 if the offset is at most 100 µs, or if the collectives do not show it: their ends
/// have no steady difference, or a rank occurs twice in their communicator, as with two runs.
pub fn estimate_clock_corrections(histories: &[CollectiveHistory]) -> Vec<i64> {
    let devices: Vec<_> = histories.iter().flat_map(|history| &history.devices).collect();
    let mut communicators = align_communicators(devices.iter().map(|(_, traces)| traces));
    communicators.retain(|communicator| {
        let mut identities = BTreeSet::new();
        communicator.members.iter().all(|member| identities.insert(&devices[member.rank_index].0))
    });
    for communicator in &mut communicators {
        communicator.members.retain(|member| {
            member.alignment.jitter_ns.is_some_and(|jitter_ns| jitter_ns <= MAX_END_SCATTER_NS)
        });
    }
    let mut offsets = estimate_clock_offsets(&communicators, devices.len()).into_iter();
    let corrections = histories.iter().map(|history| {
        // The devices of one input share the clock of its host.
        let offset_ns = offsets.by_ref().take(history.devices.len()).fold(None, Option::or);
        offset_ns.filter(|offset_ns| offset_ns.saturating_abs() > MAX_END_SCATTER_NS).unwrap_or(0)
    });
    corrections.collect()
}

/// Returns the clock of each of `rank_count` ranks minus that of the first rank that it is
/// connected with by collectives. `None` for a rank that shares no collective with end times.
pub(super) fn estimate_clock_offsets(
    communicators: &[Communicator<'_>],
    rank_count: usize,
) -> Vec<Option<i64>> {
    let mut memberships = vec![Vec::new(); rank_count];
    for (index, communicator) in communicators.iter().enumerate() {
        if communicator.iter_clock_offsets().count() > 1 {
            for (rank_index, offset_ns) in communicator.iter_clock_offsets() {
                memberships[rank_index].push((index, offset_ns));
            }
        }
    }
    let mut offsets = vec![None::<i64>; rank_count];
    let mut is_visited = vec![false; communicators.len()];
    for root in (0..rank_count).filter(|&index| !memberships[index].is_empty()) {
        let mut queue = VecDeque::from([(root, *offsets[root].get_or_insert(0))]);
        while let Some((rank_index, rank_offset_ns)) = queue.pop_front() {
            for &(index, offset_ns) in &memberships[rank_index] {
                if std::mem::replace(&mut is_visited[index], true) {
                    continue;
                }
                for (peer_index, peer_offset_ns) in communicators[index].iter_clock_offsets() {
                    if offsets[peer_index].is_none() {
                        let offset_ns =
                            rank_offset_ns.saturating_add(peer_offset_ns.saturating_sub(offset_ns));
                        offsets[peer_index] = Some(offset_ns);
                        queue.push_back((peer_index, offset_ns));
                    }
                }
            }
        }
    }
    offsets
}

impl Communicator<'_> {
    /// Yields the rank index of each member with end times, and its clock minus the reference's.
    fn iter_clock_offsets(&self) -> impl Iterator<Item = (usize, i64)> {
        let members = self.members.iter();
        members.filter_map(|member| Some((member.rank_index, member.alignment.clock_offset_ns?)))
    }
}
