//! Host records of tasks executed on a DPU. The header's time is the task's end time.

use zerocopy::little_endian::{U16, U32, U64};

use crate::record::host::{HostHeader, info_records};

info_records!(DpuTaskRecord: interval, DpuHcclRecord: interval);

/// The mask of the id in a device field. The remaining bits mark the device as a DPU.
pub const DEVICE_ID_MASK: u16 = 0xfff;

layout! {
    /// A kernel (`dpu_track`).
    DpuTaskRecord[64] {
        header: HostHeader,
        device_id: U16,
        stream_id: U16,
        task_id: U32,
        /// A key of `type_info_dic`.
        task_type: U32,
        padding: U32,
        start_time: U64,
        reserved: [u8; 16],
    }
}

layout! {
    /// One task of an HCCL operator (`dpu_hccl_info`).
    DpuHcclRecord[256] {
        header: HostHeader,
        /// This field and the next two are keys of `hash_dic`.
        name_hash: U64,
        tag_hash: U64,
        group_hash: U64,
        local_rank: U32,
        remote_rank: U32,
        rank_count: U32,
        stage: U32,
        notify_id: U64,
        start_time: U64,
        estimated_duration_micros: U64,
        source_address: U64,
        target_address: U64,
        size: U64,
        task_id: U32,
        /// The id of the associated AI CPU task on the device [`Self::npu_device_id`].
        ai_cpu_task_id: U32,
        stream_id: U16,
        plane_id: U16,
        npu_device_id: U16,
        device_id: U16,
        reduce_op: u8,
        data_type: u8,
        link_type: u8,
        transport_type: u8,
        rdma_type: u8,
        reserved: [u8; 123],
    }
}

impl DpuTaskRecord {
    fn get_interval(&self) -> Option<[u64; 2]> {
        Some([self.start_time.get(), self.header.time.get()])
    }
}

impl DpuHcclRecord {
    fn get_interval(&self) -> Option<[u64; 2]> {
        Some([self.start_time.get(), self.header.time.get()])
    }
}
