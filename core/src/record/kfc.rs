//! Records of HCCL operators that the AI CPU drives, standalone or fused with computation (MC2).
//!
//! The host launches only one AI CPU kernel, the KFC server. The server enqueues the operator's
//! tasks, and reports them in the device's `aicpu.data`.

use zerocopy::little_endian::{F64, U16, U32, U64};

use super::find_extremes;
use super::host::{HostHeader, info_records};
use crate::frame::Record;

info_records!(CommunicatorRecord);

layout! {
    /// The streams of a communicator (`mc2_comm_info`, on the host).
    CommunicatorRecord[256] {
        header: HostHeader,
        /// A key of `hash_dic`.
        group_hash: U64,
        rank_count: U32,
        rank: U32,
        user_rank: U32,
        /// The stream of the communicator's KFC servers.
        server_stream_id: U32,
        stream_count: U32,
        /// The streams on which the servers enqueue tasks. Longer lists continue in further
        /// records.
        streams: [U32; 8],
        reserved: [u8; 172],
    }
}

impl CommunicatorRecord {
    /// Returns the valid stream ids.
    pub fn streams(&self) -> &[U32] {
        self.streams.get(..self.stream_count.get() as usize).unwrap_or(&self.streams)
    }
}

/// The record types of [`KfcRecord`]. Unlike host record types, they are the same in every dump.
pub mod kfc_type {
    /// The body is a [`Mc2CommunicationBody`](super::Mc2CommunicationBody).
    pub const MC2_COMMUNICATION: u32 = 4;
    /// The body is a [`Mc2ComputeBody`](super::Mc2ComputeBody).
    pub const MC2_COMPUTE: u32 = 5;
    /// The body is a [`KfcOperatorBody`](super::KfcOperatorBody).
    pub const OPERATOR: u32 = 10;
    /// The body is a [`KfcBoundaryBody`](super::KfcBoundaryBody).
    pub const BOUNDARY: u32 = 12;
    /// The body is two [`KfcTaskBody`](super::KfcTaskBody) entries.
    pub const TASKS: u32 = 13;
}

layout! {
    /// A record of `aicpu.data`, with a body of any [`kfc_type`]. Its time is in device ticks.
    KfcRecord[256] {
        header: HostHeader,
        body: [u8; 232],
    }
}

impl Record for KfcRecord {
    timestamps!(|record| match record.header.origin.type_id.get() {
        kfc_type::MC2_COMMUNICATION => {
            let body: Mc2CommunicationBody = zerocopy::transmute!(record.body);
            find_extremes(&body.timestamps)
        }
        kfc_type::MC2_COMPUTE => {
            let body: Mc2ComputeBody = zerocopy::transmute!(record.body);
            find_extremes(&body.timestamps)
        }
        _ => None,
    });

    #[inline]
    fn has_valid_marker(&self) -> bool {
        self.header.origin.has_valid_marker()
    }
}

layout! {
    /// An HCCL task that a KFC server enqueued. [`Self::group_hash`] is 0 in an unused entry.
    KfcTaskBody[116] {
        name_hash: U64,
        tag_hash: U64,
        group_hash: U64,
        local_rank: U32,
        remote_rank: U32,
        rank_count: U32,
        stage: U32,
        notify_id: U64,
        time: U64,
        estimated_duration_micros: F64,
        source_address: U64,
        target_address: U64,
        size: U64,
        task_id: U32,
        padding: U32,
        stream_id: U16,
        plane_id: U16,
        reduce_op: u8,
        data_type: u8,
        link_type: u8,
        transport_type: u8,
        rdma_type: u8,
        role: u8,
        workflow: u8,
        reserved: [u8; 9],
    }
}

layout! {
    /// The HCCL operator that a KFC server expands into tasks. MC2 operators have no such record.
    KfcOperatorBody[232] {
        /// Bit 0: relayed. Bit 1: retried.
        flags: u8,
        data_type: u8,
        algorithm_hash: U64,
        element_count: U64,
        group_hash: U64,
        rank_count: U32,
        /// The server's stream id.
        stream_id: U16,
        /// The server's task id.
        task_id: U32,
        reserved: [u8; 196],
    }
}

layout! {
    /// Identifies the first or last task on the main stream of an expanded HCCL operator.
    KfcBoundaryBody[232] {
        /// The server's stream id and task id, packed as in a task log.
        server_packed_ids: U32,
        /// The boundary task's stream id and task id, packed in the same way.
        packed_ids: U32,
        /// [`KfcBoundaryBody::FIRST`] or [`KfcBoundaryBody::LAST`].
        boundary_type: U16,
        reserved: [u8; 222],
    }
}

impl KfcBoundaryBody {
    /// The first task, which waits for the operator to start.
    pub const FIRST: u16 = 0;
    /// The last task, which ends the operator.
    pub const LAST: u16 = 1;
}

layout! {
    /// One communication round of an MC2 operator.
    Mc2CommunicationBody[232] {
        /// The start times of the server, the wait for a request, planning, task launch, the wait
        /// for the tasks and finalization, followed by the end time.
        timestamps: [U64; 7],
        length: U64,
        rank: U32,
        /// The server's stream id and task id, packed as in a task log.
        packed_ids: U32,
        version: u8,
        round_count: u8,
        round_index: u8,
        reserved: [u8; 157],
    }
}

layout! {
    /// One computation round of an MC2 operator.
    Mc2ComputeBody[232] {
        /// The wait start, computation start and end times.
        timestamps: [U64; 3],
        length: U64,
        rank: U32,
        /// The kernel's stream id and task id, packed as in a task log.
        packed_ids: U32,
        version: u8,
        round_count: u8,
        round_index: u8,
        reserved: [u8; 189],
    }
}
