//! The types of collectives, and the formulas of their bandwidths.

use serde::{Deserialize, Serialize};

/// The communication pattern of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CollectiveType {
    /// Every rank gets the sum.
    AllReduce,
    /// Every rank gets the data of all ranks.
    AllGather,
    /// Every rank gets one part of the sum.
    ReduceScatter,
    /// Every rank sends one part to each rank.
    AllToAll,
    /// Every rank gets the data of one rank.
    Broadcast,
    /// A send, a receive, or a batch of them.
    PointToPoint,
    /// Any other collective.
    Other,
}

/// The word that identifies each type in a name without case and underscores.
const TYPE_WORDS: [(&str, CollectiveType); 8] = [
    ("allreduce", CollectiveType::AllReduce),
    ("allgather", CollectiveType::AllGather),
    ("reducescatter", CollectiveType::ReduceScatter),
    ("alltoall", CollectiveType::AllToAll),
    ("broadcast", CollectiveType::Broadcast),
    ("send", CollectiveType::PointToPoint),
    ("receive", CollectiveType::PointToPoint),
    ("recv", CollectiveType::PointToPoint),
];

impl CollectiveType {
    /// Classifies the name or op type of a collective.
    pub fn from_name(name: &str) -> Self {
        let word = name.to_ascii_lowercase().replace('_', "");
        let entry = TYPE_WORDS.iter().find(|(type_word, _)| word.contains(type_word));
        entry.map_or(Self::Other, |&(_, collective_type)| collective_type)
    }

    /// The display name.
    pub fn name(self) -> &'static str {
        [
            "all-reduce",
            "all-gather",
            "reduce-scatter",
            "all-to-all",
            "broadcast",
            "send/receive",
            "other",
        ][self as usize]
    }

    /// Whether all members finish it at the same time.
    pub(super) fn is_synchronizing(self) -> bool {
        !matches!(self, Self::Broadcast | Self::PointToPoint)
    }

    /// Returns the bytes of the whole tensor, from the size in the call on one of `rank_count` ranks.
    pub(super) fn compute_tensor_bytes(self, size_bytes: u64, rank_count: u32) -> f64 {
        let is_one_part = matches!(self, Self::AllGather | Self::ReduceScatter | Self::AllToAll);
        size_bytes as f64 * if is_one_part { rank_count.into() } else { 1.0 }
    }

    /// Returns the ratio of the bus bandwidth to the algorithm bandwidth.
    pub(super) fn compute_bus_factor(self, rank_count: u32) -> Option<f64> {
        let remote_share = 1.0 - 1.0 / f64::from(rank_count);
        match self {
            Self::AllReduce => Some(2.0 * remote_share),
            Self::AllGather | Self::ReduceScatter | Self::AllToAll => Some(remote_share),
            _ => None,
        }
    }
}
