//! Records from the device's CPUs.

use zerocopy::little_endian::{U32, U64};

use crate::frame::Record;
use crate::record::host::{HostHeader, MAGIC};

/// The magic number in the first word of every task scheduler CPU sample.
pub const TS_MAGIC: u32 = 0xabab_abab;

layout! {
    /// A sample of a 64-bit task scheduler's CPU (`tscpu.data`).
    TsCpuSample[304] {
        magic: U32,
        /// Contains the call stack.
        reserved: [u8; 172],
        program_counter: U64,
        time: U64,
        /// Pairs of an event code and a count.
        events: [[U64; 2]; 7],
    }
}

layout! {
    /// A sample of a 32-bit task scheduler's CPU (`tscpu.data`).
    TsCpuSample32[184] {
        magic: U32,
        reserved: [u8; 88],
        program_counter: U32,
        time: U64,
        events: [[U64; 2]; 5],
    }
}

layout! {
    /// A batch dequeued from the last queue of the data preprocessing pipeline.
    DequeueBody[96] {
        /// A NUL-padded string.
        action: [u8; 16],
        source: [u8; 64],
        index: U64,
        /// The number of batches remaining in the queue.
        queue_size: U64,
    }
}

layout! {
    /// A record of `aicpu.data`. It contains a [`DequeueBody`] if its type is [`AiCpuDequeueRecord::KIND`].
    AiCpuDequeueRecord[256] {
        header: HostHeader,
        dequeue: DequeueBody,
        reserved: [u8; 136],
    }
}

impl AiCpuDequeueRecord {
    /// The record type in the header.
    pub const KIND: u32 = 1;
}

layout! {
    /// A record of `DATA_PREPROCESS.DP`.
    DpDequeueRecord[128] {
        magic: U32,
        padding: U32,
        time: U64,
        dequeue: DequeueBody,
        reserved: [u8; 16],
    }
}

impl DpDequeueRecord {
    /// The magic number in the low 16 bits, and the tag 100 in the high 16 bits.
    pub const TAGGED_MAGIC: u32 = 100 << 16 | MAGIC as u32;
}

/// Implements [`Record`] from `Type: field == magic` rows.
macro_rules! records_with_magic {
    ($($name:ty: $($field:ident).+ == $magic:expr,)*) => {$(
        impl Record for $name {
            #[inline]
            fn has_valid_marker(&self) -> bool {
                self.$($field).+ == $magic
            }
        }
    )*};
}

records_with_magic! {
    TsCpuSample: magic == TS_MAGIC,
    TsCpuSample32: magic == TS_MAGIC,
    AiCpuDequeueRecord: header.origin.magic == MAGIC,
    DpDequeueRecord: magic == Self::TAGGED_MAGIC,
}
