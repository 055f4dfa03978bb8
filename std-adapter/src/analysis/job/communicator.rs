//! Compares the members of each communicator.
//!
//! Members finish a collective together, so the later a rank arrives, the shorter its duration.

use std::collections::BTreeMap;

use serde::Serialize;

use super::RankInput;
use super::alignment::{Alignment, TracePair};
use super::topology::MAX_RANK_COUNT;
use super::trace::{CommunicatorTrace, CommunicatorTraces};
use crate::base::parallel::{map_items, map_ranges};
use crate::base::statistics::get_median_without;
use crate::dataset::ParallelGroup;

/// A rank's arrival at its collectives, relative to the median of the other members of each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Lateness {
    /// The number of collectives that it shares with another rank.
    pub collectives: u64,
    /// The number of collectives at which it arrived last.
    pub last: u64,
    /// The sum of its delays. Negative if it was early.
    pub total_ns: i64,
    /// The longest delay at one collective.
    pub max_ns: i64,
}

impl Lateness {
    pub(super) fn merge(&mut self, other: &Self) {
        self.collectives += other.collectives;
        self.last += other.last;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
    }
}

/// The members of one communicator that are in the input.
pub(super) struct Communicator<'a> {
    pub id: &'a str,
    /// Its entry in `profiler_metadata.json`.
    pub group: Option<&'a ParallelGroup>,
    /// By rank index.
    pub members: Vec<Member<'a>>,
}

pub(super) struct Member<'a> {
    /// The index in the inputs of the job.
    pub rank_index: usize,
    pub trace: &'a CommunicatorTrace,
    pub alignment: Alignment,
    pub comparison: MemberComparison,
}

/// The sums over a member's executions that another member has too.
#[derive(Clone, Default)]
pub(super) struct MemberComparison {
    pub lateness: Lateness,
    /// By the index of the kind in its trace.
    pub kinds: Vec<MatchedTotal>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct MatchedTotal {
    pub count: u64,
    /// The sum of the least durations among the members, which contain no waiting for a peer.
    pub least_ns: i64,
    /// The sum of the rest of the durations.
    pub peer_wait_ns: i64,
}

impl MatchedTotal {
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.least_ns = self.least_ns.saturating_add(other.least_ns);
        self.peer_wait_ns = self.peer_wait_ns.saturating_add(other.peer_wait_ns);
    }
}

/// Returns the communicators of `ranks`, with their members aligned and compared.
pub(super) fn match_communicators<'a>(ranks: &[RankInput<'a>]) -> Vec<Communicator<'a>> {
    map_items(
        align_communicators(ranks.iter().map(|rank| rank.communicators)),
        |mut communicator| {
            let mut processes =
                communicator.members.iter().map(|member| ranks[member.rank_index].process);
            communicator.group =
                processes.find_map(|process| process.find_parallel_group(communicator.id));
            communicator.compare_members();
            communicator
        },
    )
}

/// Returns the communicators in the traces of each rank, with their members aligned.
pub(super) fn align_communicators<'a>(
    rank_traces: impl Iterator<Item = &'a CommunicatorTraces>,
) -> Vec<Communicator<'a>> {
    let mut traces_by_id = BTreeMap::<&str, Vec<_>>::new();
    for (rank_index, traces) in rank_traces.enumerate() {
        for (id, trace) in traces {
            traces_by_id.entry(id).or_default().push((rank_index, trace));
        }
    }
    map_items(traces_by_id, |(id, traces)| Communicator {
        id,
        group: None,
        members: align_members(&traces),
    })
}

fn align_members<'a>(traces: &[(usize, &'a CommunicatorTrace)]) -> Vec<Member<'a>> {
    let longest = traces.iter().rev().max_by_key(|(_, trace)| trace.durations_ns.len());
    let Some(&(_, reference)) = longest else { return Vec::new() };
    map_items(traces, |&(rank_index, member)| Member {
        rank_index,
        trace: member,
        alignment: TracePair { reference, member }.align(),
        comparison: MemberComparison::new(member),
    })
}

impl MemberComparison {
    fn new(trace: &CommunicatorTrace) -> Self {
        Self {
            lateness: Lateness::default(),
            kinds: vec![MatchedTotal::default(); trace.kinds.len()],
        }
    }
}

/// One member's execution of a collective.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Participant {
    duration_ns: i64,
    member_index: u32,
    kind_index: u8,
}

impl Communicator<'_> {
    /// The number of members, whether they are in the input or not.
    pub fn find_rank_count(&self) -> Option<u32> {
        let recorded_count = self.members.iter().filter_map(|member| member.trace.rank_count).max();
        recorded_count.or(self.group.map(|group| group.global_ranks.len() as u32))
    }

    /// Returns the job-wide rank of each rank within the communicator, if that is known.
    pub fn list_global_ranks(&self, ranks: &[RankInput<'_>]) -> Option<Vec<u32>> {
        if let Some(group) = self.group {
            return Some(group.global_ranks.clone());
        }
        let members = self.members.iter().map(|member| ranks[member.rank_index].origin.rank);
        let member_ranks: Vec<_> = members.collect::<Option<_>>()?;
        if self.is_complete() {
            return Some(member_ranks);
        }
        // Members whose links have their job-wide rank are in a communicator that starts the job.
        let has_job_ranks = self.members.iter().zip(&member_ranks).all(|(member, rank)| {
            let links = &member.trace.links;
            !links.is_empty()
                && links.iter().all(|link| <[u32; 2]>::from(link.key.ranks).contains(rank))
        });
        let rank_count = self.find_rank_count()?.min(MAX_RANK_COUNT);
        (has_job_ranks && member_ranks.len() > 1).then(|| (0..rank_count).collect())
    }

    /// Whether no member is known to be missing.
    pub fn is_complete(&self) -> bool {
        self.find_rank_count().is_none_or(|count| count as usize <= self.members.len())
    }

    fn compare_members(&mut self) {
        if self.members.len() < 2 {
            return;
        }
        let execution_count =
            self.members.iter().map(|member| member.trace.durations_ns.len()).max();
        let chunks = map_ranges(execution_count.unwrap_or(0), |indices| {
            let mut comparisons: Vec<_> =
                self.members.iter().map(|member| MemberComparison::new(member.trace)).collect();
            let mut participants = Vec::new();
            for index in indices {
                participants.clear();
                participants.extend((0..).zip(&self.members).filter_map(
                    |(member_index, member)| {
                        let index = index.checked_add_signed(member.alignment.shift)?;
                        let duration_ns = *member.trace.durations_ns.get(index)?;
                        Some(Participant {
                            duration_ns,
                            member_index,
                            kind_index: *member.trace.kind_indices.get(index)?,
                        })
                    },
                ));
                compare_participants(&mut participants, &mut comparisons);
            }
            comparisons
        });
        for chunk in chunks {
            for (member, comparison) in self.members.iter_mut().zip(chunk) {
                member.comparison.lateness.merge(&comparison.lateness);
                for (total, kind) in member.comparison.kinds.iter_mut().zip(&comparison.kinds) {
                    total.merge(kind);
                }
            }
        }
    }
}

/// Adds one collective to the `comparisons` of its `participants`.
fn compare_participants(participants: &mut [Participant], comparisons: &mut [MemberComparison]) {
    participants.sort_unstable_by_key(|participant| participant.duration_ns);
    let [first, second, ..] = *participants else { return };
    for (index, participant) in participants.iter().enumerate() {
        let duration_ns = participant.duration_ns;
        let [lower, upper] = get_median_without(participants, index);
        let delay_ns = lower.duration_ns.midpoint(upper.duration_ns).saturating_sub(duration_ns);
        let comparison = &mut comparisons[participant.member_index as usize];
        let last = u64::from(duration_ns < second.duration_ns);
        comparison.lateness.merge(&Lateness {
            collectives: 1,
            last,
            total_ns: delay_ns,
            max_ns: delay_ns,
        });
        if let Some(kind) = comparison.kinds.get_mut(usize::from(participant.kind_index)) {
            let peer_wait_ns = duration_ns.saturating_sub(first.duration_ns);
            kind.merge(&MatchedTotal { count: 1, least_ns: first.duration_ns, peer_wait_ns });
        }
    }
}
