//! The host records that the runtime reports from CANN 9.1 on.

use zerocopy::little_endian::{I32, U16, U32, U64};

use super::host::{HostHeader, info_records};

info_records!(
    StreamQueueRecord,
    GraphTaskRecord,
    GraphStreamRecord,
    MemcpyCallRecord,
    MemsetCallRecord,
    AllocationCallRecord
);

layout! {
    /// The creation or destruction of a stream, with its submission queue (`stream_sq_info`).
    StreamQueueRecord[64] {
        header: HostHeader,
        /// 0 for a creation, 1 for a destruction.
        status: U16,
        reserved: U16,
        stream_id: U32,
        queue_id: U16,
        device_id: U16,
        scheduler_id: U16,
        reserved_2: [u8; 26],
    }
}

layout! {
    /// Repeats the `task_track` record of a task in a captured graph, with the stream id that the
    /// application sees (`task_track_v2`).
    GraphTaskRecord[64] {
        header: HostHeader,
        device_id: U16,
        reserved: U16,
        stream_id: U32,
        task_id: U32,
        /// A key of `type_info_dic` at runtime level.
        task_type: U32,
        /// A key of `hash_dic`, or 0.
        kernel_name_hash: U64,
        geometry: [U16; 8],
    }
}

layout! {
    /// Repeats a `capture_stream_info` record with 32-bit ids (`capture_stream_info_v2`).
    GraphStreamRecord[64] {
        header: HostHeader,
        device_id: U16,
        /// 0 if the stream was assigned to the graph, 1 if the graph was destroyed.
        status: u8,
        reserved: u8,
        stream_id: U32,
        original_stream_id: U32,
        model_id: U32,
        reserved_2: [u8; 24],
    }
}

layout! {
    /// The arguments of a call that copies memory (`memcpy_ext_info`).
    MemcpyCallRecord[64] {
        header: HostHeader,
        size: U64,
        /// A [`CopyDirection`](crate::code::CopyDirection).
        direction: U16,
        device_id: U16,
        /// [`NO_ID`](super::NO_ID) for a synchronous call.
        stream_id: U32,
        reserved: [u8; 24],
    }
}

layout! {
    /// The arguments of a call that fills memory (`memset_info`).
    MemsetCallRecord[64] {
        header: HostHeader,
        size: U64,
        value: I32,
        /// [`NO_ID`](super::NO_ID) for a synchronous call.
        stream_id: U32,
        device_id: U16,
        reserved: [u8; 22],
    }
}

layout! {
    /// The arguments of a call that allocates or frees memory (`memmng_info`).
    AllocationCallRecord[64] {
        header: HostHeader,
        address: U64,
        /// 0 if the call frees memory.
        size: U64,
        /// A [`MemoryKind`](crate::code::MemoryKind).
        memory_kind: U32,
        /// An [`AllocationOperation`](crate::code::AllocationOperation).
        operation: U16,
        device_id: U16,
        /// [`NO_ID`](super::NO_ID) for a synchronous call.
        stream_id: U32,
        reserved: [u8; 12],
    }
}
