//! Records of the collective communication unit (CCU), and host records of its instructions.

use zerocopy::little_endian::{U16, U32, U64};

use crate::frame::Record;
use crate::record::find_extremes;
use crate::record::host::{HostHeader, info_records};
use crate::time::Ticks;

info_records!(CcuTaskRecord, CcuInstructionRecord);

layout! {
    /// A loop group, or a wait for other ranks' signals (`ccuN.instr`).
    CcuMissionRecord[64] {
        /// The signal time of each rank, last rank first, in units of four ticks from `wait_start`.
        signal_times: [U16; 16],
        /// 0 if the mission has no wait.
        wait_start: U64,
        wait_instruction_id: U16,
        loop_end: U64,
        /// 0 if the mission has no loop.
        loop_start: U64,
        loop_instruction_id: U16,
        task_id: U32,
    }
}

impl Record for CcuMissionRecord {
    timestamps!(|record| {
        let loop_end = if record.loop_start == 0 { U64::ZERO } else { record.loop_end };
        find_extremes(&[record.wait_start, record.loop_start, loop_end])
    });
}

impl CcuMissionRecord {
    const TICKS_PER_SIGNAL_UNIT: u64 = 4;

    /// Returns each rank with the wait duration for its signal, in ticks.
    pub fn iter_wait_durations(&self) -> impl DoubleEndedIterator<Item = (u8, u64)> {
        let durations =
            self.signal_times.map(|signal| u64::from(signal.get()) * Self::TICKS_PER_SIGNAL_UNIT);
        (0..16).rev().zip(durations)
    }
}

layout! {
    /// The delays of all channels (`ccuN.stat`).
    CcuChannelRecord[2816] {
        words: [U32; 704],
    }
}

impl Record for CcuChannelRecord {}

/// The latency of a channel, in ticks, for a packet of [`CcuChannelRecord::PACKET_SIZE`] bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct ChannelLatency {
    pub time: Ticks,
    pub mean: u32,
    pub min: u32,
    pub max: u32,
}

impl CcuChannelRecord {
    /// The number of channels in a record.
    pub const CHANNEL_COUNT: usize = 128;
    /// The size in bytes of the packet whose latency is measured.
    pub const PACKET_SIZE: u32 = 4096;

    /// Returns the index of the first of the five words of `channel`.
    ///
    /// Ten 64-word pages contain 12 channels each. Two 32-word half pages follow, each with six
    /// other words and then four channels.
    pub const fn compute_word_index(channel: usize) -> usize {
        const WORDS_PER_CHANNEL: usize = 5;
        const FULL_PAGE_CHANNEL_COUNT: usize = 10 * 12;
        const FIRST_HALF_PAGE_INDEX: usize = 10 * 64 + 6;
        match channel.checked_sub(FULL_PAGE_CHANNEL_COUNT) {
            None => channel / 12 * 64 + channel % 12 * WORDS_PER_CHANNEL,
            Some(index) => FIRST_HALF_PAGE_INDEX + index / 4 * 32 + index % 4 * WORDS_PER_CHANNEL,
        }
    }

    /// Returns the latency of `channel`, or `None` if it was not sampled.
    #[inline]
    pub fn decode_latency(&self, channel: usize) -> Option<ChannelLatency> {
        let words = self.words.get(Self::compute_word_index(channel)..)?.first_chunk()?;
        let [time_low, time_high, mean, min, max] = words.map(U32::get);
        let time = u64::from(time_high) << 32 | u64::from(time_low);
        (time != 0).then_some(ChannelLatency { time: Ticks(time), mean, min, max })
    }
}

layout! {
    /// The fields common to the host's CCU records.
    CcuCommonFields[32] {
        version: u8,
        /// Valid only in a [`CcuTaskRecord`].
        workflow: u8,
        reserved: [u8; 6],
        /// A key of `hash_dic`.
        name_hash: U64,
        /// A key of `hash_dic`.
        group_hash: U64,
        rank: U32,
        rank_count: U32,
    }
}

layout! {
    /// A task submitted to the CCU (`ccu_task_info`).
    CcuTaskRecord[256] {
        header: HostHeader,
        common: CcuCommonFields,
        stream_id: U16,
        padding: U16,
        task_id: U32,
        die_id: u8,
        mission_id: u8,
        instruction_id: U16,
        reserved: [u8; 188],
    }
}

layout! {
    /// A loop group (`ccu_group_info`) or a wait (`ccu_wait_signal_info`) within a task.
    CcuInstructionRecord[256] {
        header: HostHeader,
        common: CcuCommonFields,
        workflow: U16,
        stream_id: U16,
        task_id: U32,
        die_id: u8,
        padding: u8,
        instruction_id: U16,
        mission_id: u8,
        /// Valid only for a loop group, as are `input_type` and `output_type`.
        reduce_op: u8,
        input_type: u8,
        output_type: u8,
        /// For a loop group, the size in bytes. For a wait, the high 32 bits are the signal mask.
        size_or_mask: U64,
        /// Unused entries, here and in `remote_ranks`, have all bits set.
        channel_ids: [U16; 16],
        remote_ranks: [U32; 16],
        reserved: [u8; 80],
    }
}
