//! Host records of graphs captured from streams, and of logical streams.

use zerocopy::little_endian::{U16, U32, U64};

use super::host::{HostHeader, TensorEntry, info_records};

info_records!(CaptureStreamRecord, CaptureOpRecord, PaddedCaptureOpRecord, LogicStreamRecord);

layout! {
    /// The start or end of a stream's membership in a captured graph (`capture_stream_info`).
    CaptureStreamRecord[64] {
        header: HostHeader,
        /// [`CaptureStreamRecord::STARTED`] or [`CaptureStreamRecord::DESTROYED`].
        status: U16,
        /// The stream on which the graph's tasks run.
        stream_id: U16,
        /// The stream from which the tasks were captured.
        original_stream_id: U16,
        model_id: U16,
        device_id: U16,
        reserved: [u8; 30],
    }
}

impl CaptureStreamRecord {
    /// The stream was assigned to the graph.
    pub const STARTED: u16 = 0;
    /// The graph was destroyed.
    pub const DESTROYED: u16 = 1;
}

layout! {
    /// An operator of a captured graph (`variable.capture_op_info`). Its [`TensorEntry`]s follow it, and
    /// are included in [`HostHeader::body_len`].
    CaptureOpRecord[88] {
        header: HostHeader,
        model_id: U32,
        device_id: U32,
        stream_id: U32,
        task_id: U32,
        engine_type: U32,
        block_count: U16,
        mix_ratio: U16,
        name_hash: U64,
        op_type_hash: U64,
        /// A key of `hash_dic`, or 0.
        attributes_hash: U64,
        reserved: U64,
        /// Nonzero if the operator may use HF32.
        flags: U32,
        tensor_count: U32,
    }
}

layout! {
    /// A [`CaptureOpRecord`] with up to three tensors, padded to a fixed size
    /// (`additional.capture_op_info`).
    PaddedCaptureOpRecord[256] {
        header: HostHeader,
        operator_fields: [u8; 64],
        tensors: [TensorEntry; 3],
        reserved: [u8; 36],
    }
}

layout! {
    /// The physical streams into which the graph engine split a logical stream
    /// (`logic_stream_info`).
    LogicStreamRecord[256] {
        header: HostHeader,
        logical_stream_id: U32,
        physical_count: U32,
        physical: [U32; 56],
    }
}

impl LogicStreamRecord {
    /// Returns the valid physical stream ids.
    pub fn physical(&self) -> &[U32] {
        self.physical.get(..self.physical_count.get() as usize).unwrap_or(&self.physical)
    }
}
