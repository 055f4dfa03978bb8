//! Records of the bus interface units (BIU), which monitor the pipes of each core (`instr.*`).

use super::RawWord;
use crate::frame::Record;

const CYCLE_COUNTER_BITS: usize = 12;
const FLOW_COUNTER_BITS: usize = 24;
/// The bit offset of the first counter in the flow monitor's data.
const FLOW_BIT_OFFSET: usize = 32;

layout! {
    /// A sample of a cube core. The data of its flow and cycle monitors is interleaved in 8-byte
    /// words.
    CubeSample[96] {
        reserved: [u8; 32],
        monitors: [[[u8; 8]; 2]; 4],
    }
}

layout! {
    /// A sample of a vector core, which has only a cycle monitor.
    VectorSample[64] {
        reserved: [u8; 32],
        monitor: [[u8; 8]; 4],
    }
}

impl Record for CubeSample {}
impl Record for VectorSample {}

/// A sample that has a cycle monitor.
pub trait CycleSample: Record {
    /// The modulus of the cycle counters.
    const COUNTER_MODULUS: u32 = 1 << CYCLE_COUNTER_BITS;

    /// Returns the cumulative busy cycles of the vector, scalar, cube, MTE1, MTE2 and MTE3 pipes.
    fn decode_busy_cycles(&self) -> [u32; 6];
}

impl CycleSample for CubeSample {
    fn decode_busy_cycles(&self) -> [u32; 6] {
        let cycle_monitor = self.monitors.map(|[_, cycle_word]| cycle_word);
        let [_, scalar, cube, mte1, mte2, mte3] =
            extract_bit_fields(cycle_monitor, 0, CYCLE_COUNTER_BITS);
        [0, scalar, cube, mte1, mte2, mte3]
    }
}

impl CycleSample for VectorSample {
    fn decode_busy_cycles(&self) -> [u32; 6] {
        let [vector, scalar, _, mte1, mte2, mte3] =
            extract_bit_fields(self.monitor, 0, CYCLE_COUNTER_BITS);
        [vector, scalar, 0, mte1, mte2, mte3]
    }
}

impl CubeSample {
    /// Returns the read latency, write latency, read traffic and write traffic.
    pub fn decode_flow(&self) -> [u32; 4] {
        let flow_monitor = self.monitors.map(|[flow_word, _]| flow_word);
        extract_bit_fields(flow_monitor, FLOW_BIT_OFFSET, FLOW_COUNTER_BITS)
    }
}

/// Extracts `N` consecutive fields of `bit_width` bits, starting at `bit_offset`, from the first
/// 128 bits of `words`.
fn extract_bit_fields<const N: usize>(
    words: [[u8; 8]; 4],
    bit_offset: usize,
    bit_width: usize,
) -> [u32; N] {
    let [low, high, ..] = words.map(u64::from_le_bytes);
    let bits = u128::from(high) << 64 | u128::from(low);
    let mask = (1 << bit_width) - 1;
    core::array::from_fn(|index| (bits >> (bit_offset + index * bit_width)) as u32 & mask)
}

/// A decoded word of the instruction trace, which replaces samples on platform 15 and later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceWord {
    /// One of four words that together encode the timestamp and block id, low bits first.
    Timestamp {
        /// 16 bits of the device's 64-bit counter.
        ticks: u16,
        /// In the first two words, 8 bits of the block id.
        block: u8,
    },
    /// A pipe state change or a checkpoint.
    Event {
        /// Core cycles since the previous event or timestamp.
        cycles: u16,
        /// [`TraceWord::PIPE_STATE_KIND`], or the pipe that passed a checkpoint.
        kind: u8,
        /// A bit mask of the busy pipes, or the checkpoint number.
        value: u16,
    },
    /// The end of a kernel's trace, or the padding after it.
    End,
}

impl TraceWord {
    /// The kind of a [`TraceWord::Timestamp`].
    pub const TIMESTAMP_KIND: u8 = 14;
    /// The kind of an event that reports the busy pipes.
    pub const PIPE_STATE_KIND: u8 = 15;
    /// The encoding of [`TraceWord::End`].
    pub const END_WORD: u32 = 0xefff_ffff;
    /// The encoding of a padding word.
    pub const PADDING_WORD: u32 = 0xdddd_dddd;
}

impl From<&RawWord> for TraceWord {
    #[inline]
    fn from(word: &RawWord) -> Self {
        let word = word.value.get();
        let low_bits = word as u16;
        let value = (word >> 16) as u16 & 0xfff;
        match (word >> 28) as u8 {
            _ if word == Self::END_WORD || word == Self::PADDING_WORD => Self::End,
            Self::TIMESTAMP_KIND => Self::Timestamp { ticks: low_bits, block: value as u8 },
            kind => Self::Event { cycles: low_bits, kind, value },
        }
    }
}
