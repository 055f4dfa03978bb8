//! The ranks that a job has, and its pipeline stages.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::communicator::Communicator;
use super::{CollectiveType, RankInput};
use crate::base::components::label_components;
use crate::base::statistics::{compute_mean, sum_durations};

/// A greater rank count is corrupt.
pub(super) const MAX_RANK_COUNT: u32 = 1 << 20;

/// The ranks that run the same layers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PipelineStage {
    /// The index of the stage, from 0.
    pub stage: usize,
    /// Its ranks in the input.
    pub ranks: Vec<u32>,
    /// Their mean computing time.
    pub computing_ns: Option<i64>,
    /// Their mean time in sends and receives while no kernel ran.
    pub bubble_ns: Option<i64>,
}

/// Returns the ranks that the metadata, the communicators or a greater rank imply, and `ranks` lack.
pub(super) fn find_missing_ranks(
    ranks: &[RankInput<'_>],
    communicators: &[Communicator<'_>],
) -> Vec<u32> {
    let present: BTreeSet<_> = ranks.iter().filter_map(|rank| rank.origin.rank).collect();
    let Some(&last_rank) = present.last() else { return Vec::new() };
    let processes = ranks.iter().map(|rank| rank.process);
    let groups = processes.clone().flat_map(|process| process.parallel_groups.values());
    let rank_counts = processes
        .filter_map(|process| process.world_size)
        .chain(groups.filter_map(|group| group.global_ranks.iter().max()?.checked_add(1)))
        .chain(communicators.iter().filter_map(Communicator::find_rank_count))
        .chain(last_rank.checked_add(1).filter(|_| !communicators.is_empty()));
    let rank_count = rank_counts.filter(|&count| count <= MAX_RANK_COUNT).max().unwrap_or(0);
    (0..rank_count).filter(|rank| !present.contains(rank)).collect()
}

/// Returns the pipeline stage of each of `ranks`. All are 0 without a pipeline.
pub(super) fn assign_stages(
    ranks: &[RankInput<'_>],
    communicators: &[Communicator<'_>],
) -> Vec<usize> {
    let recorded: Option<Vec<_>> = ranks.iter().map(find_recorded_stage).collect();
    recorded.unwrap_or_else(|| infer_stages(ranks.len(), communicators))
}

fn find_recorded_stage(rank: &RankInput<'_>) -> Option<usize> {
    let group = rank.process.parallel_groups.values().find(|group| group.group_name == "pp")?;
    group.global_ranks.iter().position(|&member| Some(member) == rank.origin.rank)
}

/// Ranks that send to each other are in different stages. The other communicators connect the ranks
/// of one stage, unless they contain two ranks of one pipeline.
fn infer_stages(rank_count: usize, communicators: &[Communicator<'_>]) -> Vec<usize> {
    let pipelines = communicators.iter().filter(|communicator| {
        let mut kinds = communicator.members.iter().flat_map(|member| &member.trace.kinds);
        // Sends within the whole job do not show who is paired.
        kinds.any(|kind| kind.collective_type == CollectiveType::PointToPoint)
            && (2..rank_count.max(3)).contains(&communicator.members.len())
    });
    let pipeline_labels =
        label_components(rank_count, pipelines.map(Communicator::iter_rank_indices));
    if pipeline_labels.iter().copied().eq(0..rank_count) {
        return vec![0; rank_count];
    }
    let stage_communicators = communicators.iter().filter(|communicator| {
        let mut seen_labels = BTreeSet::new();
        communicator.iter_rank_indices().all(|index| seen_labels.insert(pipeline_labels[index]))
    });
    label_components(rank_count, stage_communicators.map(Communicator::iter_rank_indices))
}

impl Communicator<'_> {
    fn iter_rank_indices(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.rank_index)
    }
}

/// Returns the indices of the ranks of each stage.
pub(super) fn group_by_stage(stages: &[usize]) -> BTreeMap<usize, Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (rank_index, &stage) in stages.iter().enumerate() {
        groups.entry(stage).or_default().push(rank_index);
    }
    groups
}

impl PipelineStage {
    pub(super) fn new(stage: usize, members: &[&RankInput<'_>]) -> Self {
        Self {
            stage,
            ranks: members.iter().filter_map(|rank| rank.origin.rank).collect(),
            computing_ns: compute_mean(
                members.iter().filter_map(|rank| Some(rank.split?.computing_ns)),
            ),
            bubble_ns: compute_mean(members.iter().filter_map(|rank| measure_bubble(rank))),
        }
    }
}

fn measure_bubble(rank: &RankInput<'_>) -> Option<i64> {
    if rank.communicators.is_empty() {
        return None;
    }
    let kinds = rank.communicators.values().flat_map(|trace| &trace.kinds);
    let transfers = kinds.filter(|kind| kind.collective_type == CollectiveType::PointToPoint);
    let bubble_ns =
        sum_durations(transfers.map(|kind| kind.exposed_ns.unwrap_or(kind.time.total_ns)));
    Some(bubble_ns.min(rank.split?.exposed_communication_ns))
}
