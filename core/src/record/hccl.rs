//! Host records of HCCL operators and their tasks.

use zerocopy::little_endian::{F64, U32, U64};

use super::host::{HostHeader, info_records};

info_records!(HcclOpRecord: timed, HcclInfoRecord: timed, WorkerThreadsRecord);

layout! {
    /// An HCCL operator (`hccl_op_info`).
    HcclOpRecord[64] {
        header: HostHeader,
        /// Bit 0: relayed. Bit 1: retried.
        flags: u8,
        data_type: u8,
        /// A key of `hash_dic`.
        algorithm_hash: U64,
        /// The number of elements.
        element_count: U64,
        /// A key of `hash_dic`.
        group_hash: U64,
        reserved: [u8; 14],
    }
}

layout! {
    /// One task of an HCCL operator: a transfer or a notification (`hccl_info`).
    HcclInfoRecord[256] {
        header: HostHeader,
        name_hash: U64,
        tag_hash: U64,
        group_hash: U64,
        local_rank: U32,
        remote_rank: U32,
        rank_count: U32,
        workflow: U32,
        plane_id: U32,
        context_id: U32,
        notify_id: U64,
        stage: U32,
        role: U32,
        estimated_duration_micros: F64,
        source_address: U64,
        target_address: U64,
        size: U64,
        reduce_op: U32,
        data_type: U32,
        link_type: U32,
        transport_type: U32,
        rdma_type: U32,
        reserved: [u8; 116],
    }
}

layout! {
    /// The worker threads that enqueue HCCL tasks for the reporting thread (`Multi_Thread`).
    WorkerThreadsRecord[256] {
        header: HostHeader,
        thread_count: U32,
        threads: [U32; 25],
        reserved: [u8; 128],
    }
}

impl WorkerThreadsRecord {
    /// Returns the valid thread ids.
    pub fn threads(&self) -> &[U32] {
        self.threads.get(..self.thread_count.get() as usize).unwrap_or(&self.threads)
    }
}
