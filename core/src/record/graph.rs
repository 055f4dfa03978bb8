//! Host records from the graph engine: memory usage, operator fusion and model names.

use zerocopy::little_endian::{I64, U32, U64};

use super::host::{HostHeader, info_records};

info_records!(
    OpMemoryRecord: timed,
    StaticOpMemoryRecord,
    MemoryApplicationRecord,
    FusionRecord,
    GraphIdRecord
);

layout! {
    /// An allocation or deallocation for an operator (`task_memory_info`).
    OpMemoryRecord[256] {
        header: HostHeader,
        address: U64,
        /// The size in bytes. Negative for a deallocation.
        size: I64,
        /// A key of `hash_dic`.
        operator_name_hash: U64,
        /// The total allocated bytes after this event.
        total_allocated: U64,
        total_reserved: U64,
        device_id: U32,
        reserved: [u8; 188],
    }
}

layout! {
    /// Memory that the compiler planned for an operator of a static graph (`static_op_mem`).
    StaticOpMemoryRecord[256] {
        header: HostHeader,
        size: I64,
        /// A key of `hash_dic`, or 0 for the whole graph.
        operator_name_hash: U64,
        /// The first and last node index of the allocation's lifetime.
        first_node: U64,
        last_node: U64,
        total_size: U64,
        /// A key of `hash_dic`, or 0.
        model_name_hash: U64,
        graph_id: U32,
        reserved: [u8; 180],
    }
}

layout! {
    /// A memory request from older graph engines (`memory_application`).
    MemoryApplicationRecord[256] {
        header: HostHeader,
        /// A key of `hash_dic`.
        operator_name_hash: U64,
        address: U64,
        size: I64,
        total_size: U64,
        used_size: U64,
        device_type: u8,
        device_id: u8,
        reserved: [u8; 190],
    }
}

layout! {
    /// A fused operator and the operators that it replaces (`fusion_op_info`).
    FusionRecord[256] {
        header: HostHeader,
        /// A key of `hash_dic`.
        name_hash: U64,
        /// The number of valid entries in [`Self::original_name_hashes`].
        original_count: U32,
        /// The input, output, weight, workspace and total sizes in bytes.
        memory_sizes: [U64; 5],
        /// Keys of `hash_dic`.
        original_name_hashes: [U64; 8],
        reserved: [u8; 116],
    }
}

layout! {
    /// The name of a model (`graph_id_map`).
    GraphIdRecord[256] {
        header: HostHeader,
        /// A key of `hash_dic`.
        name_hash: U64,
        graph_id: U32,
        model_id: U32,
        reserved: [u8; 216],
    }
}
