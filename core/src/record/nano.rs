//! Records of platform 9: task executions (`nano_stars_profile.data`), and the structures of the
//! `.dbg` file that describes a model's tasks.

use zerocopy::little_endian::{U16, U32, U64};

use super::host::{HostHeader, info_records};
use crate::code::SqeType;
use crate::frame::Record;
use crate::pmu::{PmuCounters, PmuReading, PmuRecord};
use crate::task::{IdPacking, TaskKey, TaskKind, TaskRun};
use crate::time::Ticks;

layout! {
    /// One execution of a task, with its PMU counters. The start time and the cycle count are split
    /// across several fields.
    NanoTaskRecord[64] {
        /// Bits 1 to 3: the task type.
        bits: u8,
        model_id: u8,
        reserved: U32,
        task_id: U16,
        start_low: U32,
        duration_ticks: U32,
        cycles_low: U32,
        start_middle: U16,
        start_high: u8,
        cycles_high: u8,
        event_counts: [U32; 10],
    }
}

impl Record for NanoTaskRecord {
    timestamps!(|record| Some(record.decode_task_run()).map(|run| [run.start.0, run.end.0]));
}

impl NanoTaskRecord {
    /// Decodes the task execution. Its stream id is 0, because only the model's `.dbg` file has the
    /// stream id.
    pub fn decode_task_run(&self) -> TaskRun {
        let start = u64::from(self.start_high) << 48
            | u64::from(self.start_middle.get()) << 32
            | u64::from(self.start_low.get());
        TaskRun {
            key: TaskKey { task: self.task_id.get().into(), ..TaskKey::default() },
            kind: TaskKind::Task(SqeType(self.bits & 0b1110)),
            start: Ticks(start),
            end: Ticks(start + u64::from(self.duration_ticks.get())),
            start_log_index: 0,
        }
    }
}

impl PmuRecord for NanoTaskRecord {
    fn decode_reading(&self, _: IdPacking) -> Option<PmuReading> {
        let TaskRun { key, start, end, .. } = self.decode_task_run();
        let cycles = u64::from(self.cycles_high) << 32 | u64::from(self.cycles_low.get());
        let counters =
            PmuCounters { cycles, counts: self.event_counts.map(|count| count.get().into()) };
        Some(PmuReading { start, end, ..super::hwts::build_untimed_reading(key, counters) })
    }
}

layout! {
    /// A loaded model (`model_exeom`).
    NanoModelRecord[256] {
        header: HostHeader,
        model_id: U64,
        /// A key of `hash_dic`. The name is also the stem of the model's `.dbg` file.
        name_hash: U64,
        reserved: [u8; 216],
    }
}

info_records!(NanoModelRecord);

/// Bytes 4 to 8 of a `.dbg` file. Items follow, each starting with an [`DebugItemHeader`].
pub const DEBUG_MAGIC: u32 = 0x5a5a_5a5a;

layout! {
    /// The type-length header of an item in a `.dbg` file. Items can be nested.
    DebugItemHeader[8] {
        /// See [`item_type`].
        kind: U32,
        /// The length of the item's value in bytes.
        length: U32,
    }
}

/// The values of [`DebugItemHeader::kind`]. Each nesting level has its own numbering.
pub mod item_type {
    /// At the top level: a 32-bit count, followed by that many [`DebugTask`](super::DebugTask)s.
    pub const TASKS: u32 = 1;
    /// In a task: the operator's name.
    pub const NAME: u32 = 0;
    /// In a task: the operator's type.
    pub const OP_TYPE: u32 = 1;
    /// In a task: the operator's name before fusion.
    pub const ORIGINAL_NAME: u32 = 2;
    /// In a task: the fused subgraph that contains the operator.
    pub const SUBGRAPH: u32 = 3;
    /// In a task: a 32-bit count, and that many [`DebugInput`](super::DebugInput)s.
    pub const INPUTS: u32 = 4;
    /// In a task: a 32-bit count, and that many [`DebugOutput`](super::DebugOutput)s.
    pub const OUTPUTS: u32 = 5;
    /// In a tensor: its 64-bit dimensions.
    pub const SHAPE: u32 = 0;
}

layout! {
    /// A task of a model. `length` bytes of items follow.
    DebugTask[25] {
        task_id: U32,
        stream_id: U32,
        reserved: U32,
        engine_type: U32,
        block_count: U32,
        reserved_2: u8,
        length: U32,
    }
}

layout! {
    /// An input tensor. `length` bytes of items follow.
    DebugInput[40] {
        data_type: U32,
        format: U32,
        reserved: [u8; 28],
        length: U32,
    }
}

layout! {
    /// An output tensor. `length` bytes of items follow.
    DebugOutput[52] {
        data_type: U32,
        format: U32,
        reserved: [u8; 40],
        length: U32,
    }
}
