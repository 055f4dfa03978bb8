//! Records of the schedulers that precede STARS: the HWTS hardware scheduler (`hwts.data`,
//! `aicore.data`), and the firmware scheduler, whose messages have variable sizes.

use zerocopy::FromBytes;
use zerocopy::little_endian::{U16, U32, U64};

use super::stars::{LogRecord, MAGIC};
use super::track::{STREAM_ID_MODULUS, TaskStateBody, TsTrackRecord, track_type};
use crate::code::SqeType;
use crate::frame::Record;
use crate::pmu::{Core, PmuCounters, PmuReading, PmuRecord, Scope};
use crate::task::{IdPacking, TaskEdge, TaskKey, TaskKind, TaskLog};
use crate::time::Ticks;

/// The record types: the low three bits of [`HwtsHeader::bits`].
pub mod hwts_type {
    /// A task started.
    pub const TASK_START: u8 = 0;
    /// A task ended.
    pub const TASK_END: u8 = 1;
    /// The PMU counters of a kernel.
    pub const PMU: u8 = 5;
}

/// The mask of the record type in [`HwtsHeader::bits`].
const RECORD_TYPE_MASK: u8 = 0b111;

layout! {
    /// The header of every HWTS record.
    HwtsHeader[8] {
        /// Bits 0 to 2: the record type. Bits 4 to 7: the sequence number.
        bits: u8,
        task_type: u8,
        magic: U16,
        reserved: U16,
        task_id: U16,
    }
}

layout! {
    /// The start or end of a task.
    HwtsLog[64] {
        header: HwtsHeader,
        time: U64,
        stream_id: U16,
        reserved: [u8; 46],
    }
}

layout! {
    /// The PMU counters of a kernel. The record has no timestamp, so only its order identifies the
    /// execution.
    HwtsPmu[128] {
        header: HwtsHeader,
        reserved: U64,
        cycles: U64,
        overflow_cycle: U64,
        event_counts: [U64; 8],
        stream_id: U16,
        reserved_2: [u8; 30],
    }
}

/// Implements [`Record`] for layouts with a [`HwtsHeader`], given the additional items of each.
macro_rules! hwts_records {
    ($($name:ty { $($items:tt)* })*) => {$(
        impl Record for $name {
            $($items)*

            #[inline]
            fn has_valid_marker(&self) -> bool {
                self.header.magic == MAGIC
            }

            #[inline]
            fn sequence_number(&self) -> Option<u8> {
                Some(self.header.bits >> 4)
            }
        }
    )*};
}

hwts_records! {
    HwtsLog {
        timestamps!(|record| record.decode_log(IdPacking::Folded).map(|log| [log.time.0; 2]));
    }
    HwtsPmu {}
}

impl LogRecord for HwtsLog {
    #[inline]
    fn decode_log(&self, _: IdPacking) -> Option<TaskLog> {
        let edge = decode_edge(
            self.header.bits & RECORD_TYPE_MASK,
            [hwts_type::TASK_START, hwts_type::TASK_END],
        )?;
        let key = build_task_key(self.stream_id, self.header.task_id);
        Some(build_task_log(key, SqeType(self.header.task_type), edge, self.time))
    }
}

impl PmuRecord for HwtsPmu {
    #[inline]
    fn decode_reading(&self, _: IdPacking) -> Option<PmuReading> {
        let counters = PmuCounters::from_wire(self.cycles, &self.event_counts);
        Some(build_untimed_reading(build_task_key(self.stream_id, self.header.task_id), counters))
    }
}

layout! {
    /// The header of every firmware message.
    FirmwareHeader[8] {
        mode: u8,
        kind: u8,
        /// The message size in bytes, including this header.
        size: U16,
        reserved: U32,
    }
}

layout! {
    /// A task state change, on a chip with the firmware scheduler.
    FirmwareTimeline[32] {
        header: FirmwareHeader,
        task_type: U16,
        state: U16,
        stream_id: U16,
        task_id: U16,
        time: U64,
        thread_id: U32,
        device_id: U32,
    }
}

impl FirmwareTimeline {
    /// The [`FirmwareHeader::kind`] of this message.
    pub const KIND: u8 = 3;
    /// The `state` values of a task start and a task end.
    pub const START_END_STATES: [u16; 2] = [2, 3];

    /// Returns the task log, or `None` if the state is neither a start nor an end.
    pub fn decode_log(&self) -> Option<TaskLog> {
        let task_type = SqeType(self.task_type.get().try_into().unwrap_or(u8::MAX));
        let edge = decode_edge(self.state.get(), Self::START_END_STATES)?;
        Some(build_task_log(
            build_task_key(self.stream_id, self.task_id),
            task_type,
            edge,
            self.time,
        ))
    }
}

layout! {
    /// The PMU counters of a kernel, on a chip with the firmware scheduler.
    FirmwarePmu[112] {
        header: FirmwareHeader,
        task_type: U16,
        stream_id: U16,
        task_id: U16,
        has_overflowed: U16,
        overflow_cycle: U64,
        event_counts: [U64; 8],
        cycles: U64,
        time: U64,
        block_count: U16,
        reserved: [u8; 6],
    }
}

impl FirmwarePmu {
    /// The [`FirmwareHeader::kind`] of this message.
    pub const KIND: u8 = 4;
}

impl Record for FirmwarePmu {}

impl PmuRecord for FirmwarePmu {
    fn decode_reading(&self, _: IdPacking) -> Option<PmuReading> {
        let counters = PmuCounters::from_wire(self.cycles, &self.event_counts);
        let key = build_task_key(self.stream_id, self.task_id);
        Some(PmuReading {
            overflowed: self.has_overflowed != 0,
            ..build_untimed_reading(key, counters)
        })
    }
}

/// A firmware message.
#[derive(Clone, Copy, Debug)]
pub enum FirmwareMessage<'a> {
    /// A task state change.
    Timeline(&'a FirmwareTimeline),
    /// The PMU counters of a kernel.
    Pmu(&'a FirmwarePmu),
    /// A record that later chips also write, such as a step mark or a memory copy state.
    Track(&'a TsTrackRecord),
    /// A status report, whose layout is unknown.
    Status,
}

/// An error from [`FirmwareMessage::parse`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageParseError {
    /// More bytes are required.
    Incomplete,
    /// The bytes are not a valid message.
    Invalid,
}

impl<'a> FirmwareMessage<'a> {
    /// The lowest valid [`FirmwareHeader::kind`] of a status report.
    const FIRST_STATUS_KIND: u8 = 6;

    /// Returns the first and the last timestamp of the message, or `None` if it has none.
    pub fn timestamps(&self) -> Option<[Ticks; 2]> {
        match self {
            Self::Timeline(state) => state.decode_log().map(|log| [log.time; 2]),
            Self::Track(record) => record.timestamps(),
            Self::Pmu(_) | Self::Status => None,
        }
    }

    /// Parses the message at the start of `bytes`. Returns it and its size in bytes.
    pub fn parse(bytes: &'a [u8]) -> Result<(Self, usize), MessageParseError> {
        let head: &FirmwareHeader = parse_prefix(bytes).ok_or(MessageParseError::Incomplete)?;
        let size = usize::from(head.size.get());
        let is_known_kind = matches!(
            head.kind,
            FirmwareTimeline::KIND | FirmwarePmu::KIND | Self::FIRST_STATUS_KIND
                ..=track_type::BLOCK_COUNT
        );
        if !is_known_kind || head.mode > 1 || size < size_of::<FirmwareHeader>() {
            return Err(MessageParseError::Invalid);
        }
        let bytes = bytes.get(..size).ok_or(MessageParseError::Incomplete)?;
        let message = match head.kind {
            FirmwareTimeline::KIND => parse_prefix(bytes).map(Self::Timeline),
            FirmwarePmu::KIND => parse_prefix(bytes).map(Self::Pmu),
            track_type::STEP.. => parse_prefix(bytes).map(Self::Track),
            _ => Some(Self::Status),
        };
        Ok((message.ok_or(MessageParseError::Invalid)?, size))
    }
}

fn parse_prefix<R: FromBytes + zerocopy::KnownLayout + zerocopy::Immutable>(
    bytes: &[u8],
) -> Option<&R> {
    R::ref_from_prefix(bytes).ok().map(|(record, _)| record)
}

impl TsTrackRecord {
    /// Returns the start or end log of an AI CPU task, or `None` for any other record. The Ascend
    /// 910's scheduler does not log these tasks.
    #[inline]
    pub fn decode_ai_cpu_log(&self) -> Option<TaskLog> {
        let TaskStateBody { stream_id: stream, task_id: task, task_type, state, .. } =
            zerocopy::transmute!(self.body);
        if self.kind != track_type::TASK_STATE || task_type != u16::from(SqeType::AI_CPU.0) {
            return None;
        }
        let edge = decode_edge(state, [TaskStateBody::STARTED, TaskStateBody::ENDED])?;
        Some(build_task_log(build_task_key(stream, task), SqeType::AI_CPU, edge, self.time))
    }
}

layout! {
    /// A task launch from older runtimes (`runtime.task_track`).
    RuntimeTaskRecord[64] {
        magic: U16,
        tag: U16,
        thread_id: U32,
        /// The host's monotonic clock, in nanoseconds.
        time: U64,
        /// A NUL-padded string.
        task_type: [u8; 32],
        task_id: U16,
        stream_id: U16,
        batch_id: U16,
        reserved: [u8; 10],
    }
}

impl Record for RuntimeTaskRecord {
    fn has_valid_marker(&self) -> bool {
        self.magic == super::host::MAGIC
    }
}

#[inline]
fn build_task_key(stream_id: U16, task_id: U16) -> TaskKey {
    TaskKey {
        stream: stream_id.get() % STREAM_ID_MODULUS,
        task: task_id.get().into(),
        context: None,
    }
}

#[inline]
fn decode_edge<T: PartialEq>(state: T, [start_state, end_state]: [T; 2]) -> Option<TaskEdge> {
    if state == start_state {
        Some(TaskEdge::Start)
    } else if state == end_state {
        Some(TaskEdge::End)
    } else {
        None
    }
}

#[inline]
fn build_task_log(key: TaskKey, task_type: SqeType, edge: TaskEdge, time: U64) -> TaskLog {
    TaskLog { key, kind: TaskKind::Task(task_type), edge, time: Ticks(time.get()) }
}

/// Builds the reading of a whole kernel on cube cores, with start and end times of 0.
#[inline]
pub(super) fn build_untimed_reading(key: TaskKey, counters: PmuCounters) -> PmuReading {
    PmuReading {
        key,
        scope: Scope::Main,
        core: Core::Cube,
        overflowed: false,
        start: Ticks(0),
        end: Ticks(0),
        counters,
    }
}
