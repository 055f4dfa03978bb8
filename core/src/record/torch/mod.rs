//! The records that torch_npu's profiler writes to `FRAMEWORK`. Times are host counter values.
//!
//! A *tagged* item is a [`TaggedHeader`] followed by `len` bytes. A tagged record contains a fixed-size
//! part followed by tagged strings. Untagged records are stored contiguously.
//!
//! The structs and string tags are those of the current release. [`RecordLayout`] describes how
//! older releases differ, and [`detect_layout`] finds the layout of a file.

mod layouts;
mod parse;

use zerocopy::little_endian::{I64, U16, U32, U64};

pub use self::layouts::{FrameworkRecord, RecordLayout, TorchRelease};
pub use self::parse::{
    DetectedLayout, FrameworkParseResult, TaggedStrings, detect_layout, parse_record,
};

/// The tag of the string in a single-string record.
pub const TEXT_TAG: u16 = 1;

layout! {
    /// The tag-length header of a tagged item.
    TaggedHeader[6] {
        tag: U16,
        len: U32,
    }
}

layout! {
    /// A torch operator or a user-defined range, written when it ends (`torch.op_range`).
    OpRangeRecord[58] {
        start_time: U64,
        end_time: U64,
        /// The sequence number shared by a forward operator and its backward function, or -1.
        sequence_number: I64,
        pid: U64,
        thread_id: U64,
        end_thread_id: U64,
        /// PyTorch's internal id of the forward pass thread. 0 except in backward functions.
        forward_thread_id: U64,
        scope: u8,
        is_async: u8,
    }
}

impl OpRangeRecord {
    /// The string tag of the name.
    pub const NAME_TAG: u16 = 2;
    /// The string tag of the input types, separated by `;`.
    pub const DATA_TYPES_TAG: u16 = 3;
    /// The string tag of the input shapes, separated by `;`.
    pub const SHAPES_TAG: u16 = 4;
    /// The string tag of the Python stack, innermost frame first, separated by `;`.
    pub const STACK_TAG: u16 = 8;
    /// The string tag of the enclosing modules.
    pub const MODULES_TAG: u16 = 9;
    /// The string tag of the arguments from which the FLOP count is computed.
    pub const EXTRA_ARGS_TAG: u16 = 10;
}

layout! {
    /// The start or end of an enqueue or dequeue on the task queue (`torch.op_mark`).
    OpMarkRecord[40] {
        time: U64,
        category: U64,
        /// 0 at the start of an enqueue.
        correlation_id: U64,
        thread_id: U64,
        pid: U64,
    }
}

impl OpMarkRecord {
    /// The bit of [`Self::category`] that is set for an end event.
    pub const END_FLAG: u64 = 1;
    /// The bit of [`Self::category`] that is set for a dequeue event.
    pub const DEQUEUE_FLAG: u64 = 2;
}

layout! {
    /// An allocation or deallocation (`torch.memory_usage`). Sizes are in bytes.
    MemoryUsageRecord[77] {
        address: U64,
        time: U64,
        size: I64,
        total_allocated: I64,
        total_reserved: I64,
        total_active: I64,
        stream_id: I64,
        device_type: i8,
        device_id: i8,
        component: u8,
        event_type: u8,
        /// 0 for torch_npu's allocator.
        allocator: u8,
        thread_id: U64,
        pid: U64,
    }
}

impl MemoryUsageRecord {
    /// The `device_type` of an NPU.
    pub const NPU: i8 = 20;
    /// The `component` of kernel workspaces. It is 0 for tensors.
    pub const WORKSPACE: u8 = 1;
    /// The [`Self::event_type`] of an allocation.
    pub const ALLOCATE: u8 = 0;
    /// The [`Self::event_type`] when the tensor is freed.
    pub const FREE: u8 = 1;
    /// The [`Self::event_type`] when no stream uses the block any longer.
    pub const BLOCK_FREE: u8 = 2;
}

layout! {
    /// The key of a function or module name (`torch.python_tracer_hash`).
    PythonNameRecord[8] {
        key: U64,
    }
}

layout! {
    /// A function call or return (`torch.python_tracer_func`).
    PythonEventRecord[33] {
        time: U64,
        thread_id: U64,
        pid: U64,
        /// A [`PythonNameRecord::key`]. All returns have the same key.
        key: U64,
        /// 0 and 1 are a Python function's call and return; 2 and 3 are a C function's.
        event_type: u8,
    }
}

layout! {
    /// A function call or return before release 6.0.rc3 (`torch.python_func_call`). Its string is the
    /// name of the function.
    LegacyPythonEventRecord[25] {
        time: U64,
        thread_id: U64,
        pid: U64,
        /// As in [`PythonEventRecord`].
        event_type: u8,
    }
}

layout! {
    /// Marks a [`LegacyPythonEventRecord`] as the call of a module (`torch.python_module_call`).
    LegacyModuleCallRecord[24] {
        /// The index of the call among the records of its file.
        event_index: U64,
        thread_id: U64,
        pid: U64,
    }
}

impl LegacyModuleCallRecord {
    /// The string tag of the address of the module instance.
    pub const ADDRESS_TAG: u16 = 2;
    /// The string tag of the name: [`Self::NAME_PREFIX`] and the class.
    pub const NAME_TAG: u16 = 3;
    /// The text that precedes the class in the name.
    pub const NAME_PREFIX: &str = "nn.Module: ";
}

layout! {
    /// A run of Python's garbage collector (`torch.gc_record`).
    GcRecord[24] {
        pid: U64,
        start_time: U64,
        end_time: U64,
    }
}
