//! The rows of collectives and their tasks.

use std::ops::Range;

use ascprof_core::code::{HcclLinkType, HcclTransportType, RdmaSendType};
use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use super::{CommunicationStats, LinkTraffic, RowSource, collective_name};
use crate::base::StringId;

/// One execution of a collective.
#[derive(Clone, Debug)]
pub struct CollectiveRow {
    /// The name, which is unique on the device and the same on every rank.
    pub name: StringId,
    /// The type, or the name of the issuing call if no type is recorded, as at level 0.
    pub op_type: StringId,
    /// The hash of the communicator's name.
    pub group: Option<u64>,
    /// The start and end time.
    pub time_range: Range<Nanos>,
    /// The duration. It is rounded once, so it can differ by 1 ns from the length of `time_range`.
    pub duration_ns: i64,
    /// The element count of its call multiplied by the size of an element.
    pub size_bytes: Option<u64>,
    /// The number of members of the communicator.
    pub rank_count: Option<u32>,
    /// Whether it is the communication part of a fused operator (MC2), and no operator itself.
    pub is_fused: bool,
}

/// Returns the size of `element_count` elements of the HCCL type `data_type`, such as `BFP16`.
pub(crate) fn compute_collective_size(element_count: u64, data_type: &str) -> Option<u64> {
    // The first number in the name of a type is its width in bits.
    let mut numbers = data_type.split(|c: char| !c.is_ascii_digit());
    let bit_count: u64 = numbers.find_map(|digits| digits.parse().ok())?;
    element_count.checked_mul(bit_count / 8)
}

/// An entry of `communication.json`: one execution of a collective, as the vendor measured it.
#[derive(Clone, Debug)]
pub struct ReportedCollectiveRow {
    /// The name, without `@` and the hash.
    pub name: StringId,
    /// The hash of the communicator's name.
    pub group: Option<u64>,
    /// The step number.
    pub step: Option<u64>,
    /// The start time.
    pub start: Nanos,
    /// The times and traffic. `routes` is empty.
    pub cost: CommunicationStats,
}

/// A total of `communication_matrix.json`: the traffic of one collective type on one link in one step.
#[derive(Clone, Debug)]
pub struct ReportedLinkRow {
    /// The collective type in lower case, such as `allreduce`.
    pub op_type: StringId,
    /// The hash of the communicator's name.
    pub group: Option<u64>,
    /// The step number.
    pub step: Option<u64>,
    /// The source and destination rank within the communicator.
    pub ranks: (u32, u32),
    /// The traffic.
    pub traffic: LinkTraffic,
}

/// The tasks of a device's collectives.
#[derive(Default)]
pub struct CollectiveTaskTables<'a> {
    /// One row for each collective that has tasks, by start time.
    pub groups: RowSource<'a, TaskGroupRow>,
    /// The tasks, by collective and start time.
    pub tasks: RowSource<'a, CollectiveTaskRow>,
}

/// The tasks of one execution of a collective.
#[derive(Clone, Debug)]
pub struct TaskGroupRow {
    /// The name of the collective.
    pub name: StringId,
    /// The hash of the communicator's name.
    pub group: Option<u64>,
    /// The start of the first task on the main stream, rounded down.
    pub start: Nanos,
    /// The same time, rounded to the nearest nanosecond.
    pub nearest_start: Nanos,
    /// The plane of that task.
    pub main_plane: Option<u32>,
    /// The indices in [`CollectiveTaskTables::tasks`].
    pub task_indices: Range<usize>,
}

/// One task of a collective.
#[derive(Clone, Debug)]
pub struct CollectiveTaskRow {
    /// The start time.
    pub start: PreciseTime,
    /// The end time.
    pub end: PreciseTime,
    /// The plane. The planes of a collective run in parallel.
    pub plane: Option<u32>,
    /// What the task does.
    pub kind: CollectiveTaskKind,
    /// The size of the data that it transfers.
    pub size_bytes: u64,
    /// The source and destination rank.
    pub ranks: Option<(u32, u32)>,
}

/// What a task of a collective does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectiveTaskKind {
    /// Starts the transfer of an RDMA payload.
    RdmaPayload,
    /// Copies or reduces data by SDMA, over a link of this type if it is known.
    Copy(Option<TransportType>),
    /// Waits for a notification from another rank.
    Wait,
    /// Any other task, or one without a description.
    Other,
}

impl CollectiveTaskKind {
    /// Classifies a task by HCCL's description of it.
    #[inline]
    pub(crate) fn from_codes(
        name: &str,
        rdma_type: RdmaSendType,
        transport_type: HcclTransportType,
        link_type: HcclLinkType,
    ) -> Self {
        match name {
            _ if rdma_type == RdmaSendType::PAYLOAD => Self::RdmaPayload,
            "Memcpy" | "Reduce_Inline" if transport_type == HcclTransportType::SDMA => {
                Self::Copy(match link_type {
                    HcclLinkType::ON_CHIP => Some(TransportType::Local),
                    HcclLinkType::HCCS | HcclLinkType::HCCS_SW => Some(TransportType::Hccs),
                    HcclLinkType::PCIE => Some(TransportType::Pcie),
                    HcclLinkType::SIO => Some(TransportType::Sio),
                    _ => None,
                })
            }
            "Notify_Wait" => Self::Wait,
            _ => Self::Other,
        }
    }
}

/// Returns [`CollectiveTaskRow::ranks`]. A task without a remote rank is a local copy.
#[inline]
pub(crate) fn pair_task_ranks(local_rank: u32, remote_rank: u32) -> Option<(u32, u32)> {
    match (local_rank, remote_rank) {
        (NO_ID, _) => None,
        (local_rank, NO_ID) => Some((local_rank, local_rank)),
        ranks => Some(ranks),
    }
}

/// A time with sub-nanosecond resolution and an arbitrary epoch.
///
/// `communication.json` contains unrounded durations, which differences of [`Nanos`] cannot give.
/// The times of one device have the same epoch and resolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PreciseTime {
    numerator: u64,
    denominator: u64,
}

impl PreciseTime {
    /// Creates the time `numerator / denominator` seconds after the epoch.
    #[inline]
    pub fn from_seconds_ratio(numerator: u64, denominator: u64) -> Self {
        Self { numerator, denominator }
    }

    /// Converts `time`. A negative time becomes 0.
    #[inline]
    pub fn from_nanos(time: Nanos) -> Self {
        Self::from_seconds_ratio(time.0.max(0).cast_unsigned(), 1_000_000_000)
    }

    /// Returns the nanoseconds since `earlier`, or 0 if `earlier` is later.
    #[inline]
    pub fn since(self, earlier: Self) -> f64 {
        self.numerator.saturating_sub(earlier.numerator) as f64 * 1e9 / self.denominator as f64
    }
}

/// The type of link that transfers data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum TransportType {
    /// The network between servers.
    Rdma,
    /// The links between the chips of a server, direct or switched.
    Hccs,
    /// The PCIe bus.
    Pcie,
    /// Any copy between ranks: the sum of HCCS, PCIe, SIO and links of other types.
    Sdma,
    /// The link between the dies of a chip.
    Sio,
    /// A copy within a chip.
    Local,
}

impl TransportType {
    /// The types that connect different ranks.
    pub const BETWEEN_RANKS: [Self; 5] =
        [Self::Rdma, Self::Hccs, Self::Pcie, Self::Sdma, Self::Sio];

    /// The name in msprof's files.
    pub fn name(self) -> &'static str {
        ["RDMA", "HCCS", "PCIE", "SDMA", "SIO", "LOCAL"][self as usize]
    }
}

/// Consecutive tasks of one plane that are timed as one transfer.
pub(crate) struct TransitGroup {
    /// The indices in the plane. Never empty.
    pub task_indices: Range<usize>,
    /// The number of leading tasks that are RDMA payloads. If 0, the group has one task.
    pub payload_count: usize,
}

/// Splits `plane_tasks`, one plane of the collective `name`, into transit groups.
///
/// An RDMA send only writes a doorbell register. A sequence of payloads is complete when a later
/// task of its plane ends: the fourth after the sequence, or the second if the collective has no
/// barrier. A sequence without those tasks is omitted.
pub(crate) fn iter_transit_groups<T>(
    name: &str,
    plane_tasks: &[T],
    is_payload: impl Fn(&T) -> bool,
) -> impl Iterator<Item = TransitGroup> {
    let mut index = 0;
    let mut completion_task_count = None;
    std::iter::from_fn(move || {
        while index < plane_tasks.len() {
            let payloads = plane_tasks[index..].iter().take_while(|task| is_payload(task));
            let payload_count = payloads.count();
            let trailing_count = match payload_count {
                0 => 1,
                _ => *completion_task_count.get_or_insert_with(|| count_completion_tasks(name)),
            };
            let task_indices = index..index + payload_count + trailing_count;
            if task_indices.end <= plane_tasks.len() {
                index = task_indices.end;
                return Some(TransitGroup { task_indices, payload_count });
            }
            index += payload_count;
        }
        None
    })
}

fn count_completion_tasks(name: &str) -> usize {
    if collective_name::has_barrier(name) { 4 } else { 2 }
}
