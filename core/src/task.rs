//! Device task keys, and the pairing of start and end logs.

use core::fmt;

use crate::code::{ContextType, SqeType};
use crate::time::Ticks;

/// Identifies the task, or the context of a task, that a device record refers to.
///
/// Task ids wrap and stream ids are reused, so a key is unique only within a time range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskKey {
    /// The stream id. 0 on chips whose logs have no stream id.
    pub stream: u16,
    /// The task id.
    pub task: u32,
    /// The context id within an FFTS+ task. 0 is a valid context id.
    pub context: Option<u16>,
}

/// The encoding of the stream id and task id in bytes 4 to 8 of a STARS record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IdPacking {
    /// Stream ids are below 2048. Bits 12 and 13 of the first 16-bit field select which bits of the
    /// task id that field stores.
    #[default]
    Folded,
    /// If bit 15 of the first field is set, the low 15 bits of the two fields are swapped. The
    /// host's `expand_stream_spec` record enables this encoding.
    Expanded,
    /// A 32-bit task id and no stream id.
    Wide,
}

impl IdPacking {
    /// In `Expanded`: the low 15 bits of the fields are swapped.
    const EXPANDED_SWAP_FLAG: u16 = 1 << 15;
    /// In `Folded`: the first field stores the high 3 bits of the task id.
    const FOLDED_HIGH_BITS_FLAG: u16 = 1 << 12;
    /// In `Folded`: the low 12 bits of the fields are swapped.
    const FOLDED_SWAP_FLAG: u16 = 1 << 13;

    /// Decodes `packed_ids`, from a task of type `task_type`, into the stream id and the task id.
    #[inline]
    pub fn unpack_ids(self, packed_ids: u32, task_type: SqeType) -> (u16, u32) {
        let first = packed_ids as u16;
        let second = (packed_ids >> 16) as u16;
        let is_swappable = !matches!(task_type, SqeType::PLACEHOLDER | SqeType::EVENT_RECORD);
        let (stream_id, task_id) = match self {
            Self::Wide => return (0, packed_ids),
            Self::Expanded if first & Self::EXPANDED_SWAP_FLAG != 0 && is_swappable => {
                decode_swapped_ids(first, second, 0x7fff)
            }
            Self::Folded if first & Self::FOLDED_HIGH_BITS_FLAG != 0 => {
                (first, first & 0xe000 | second & 0x1fff)
            }
            Self::Folded if first & Self::FOLDED_SWAP_FLAG != 0 => {
                decode_swapped_ids(first, second, 0x0fff)
            }
            _ => (first, second),
        };
        (stream_id & self.stream_mask(), task_id.into())
    }

    /// Returns the mask of the stream id within its 16-bit field.
    #[inline]
    fn stream_mask(self) -> u16 {
        match self {
            Self::Folded => 0x07ff,
            Self::Expanded => 0x7fff,
            Self::Wide => 0xffff,
        }
    }
}

/// Returns the stream id and the task id from two fields whose bits in `swap_mask` are swapped.
#[inline]
fn decode_swapped_ids(first: u16, second: u16, swap_mask: u16) -> (u16, u16) {
    (second & swap_mask, first & swap_mask | second & !swap_mask)
}

/// The type of a task, as reported by the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TaskKind {
    /// A whole task.
    Task(SqeType),
    /// One context of an FFTS+ task.
    Context(ContextType),
}

impl fmt::Display for TaskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Task(sqe) => sqe.fmt(f),
            Self::Context(subtask) => subtask.fmt(f),
        }
    }
}

/// Whether a log records the start or the end of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskEdge {
    /// The task started.
    Start,
    /// The task ended.
    End,
}

/// A start or end log, independent of the record layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskLog {
    /// The task key.
    pub key: TaskKey,
    /// The task type.
    pub kind: TaskKind,
    /// Whether the task started or ended.
    pub edge: TaskEdge,
    /// The timestamp.
    pub time: Ticks,
}

/// One execution of a task, built from its start and end logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskRun {
    /// The task key.
    pub key: TaskKey,
    /// The task type.
    pub kind: TaskKind,
    /// The start time.
    pub start: Ticks,
    /// The end time.
    pub end: Ticks,
    /// The number of start logs that precede this task's start log, modulo 2^32.
    pub start_log_index: u32,
}

/// A log whose matching start or end log has not arrived.
#[derive(Clone, Copy, Debug)]
pub struct UnpairedLog {
    /// The timestamp.
    pub time: Ticks,
    /// Whether this is a start or an end log.
    pub edge: TaskEdge,
    kind: TaskKind,
    start_log_index: u32,
}

/// The map in which a [`LogPairer`] stores unpaired logs, at most one per key.
pub trait UnpairedLogMap {
    /// Removes and returns the log stored under `key`.
    fn remove_log(&mut self, key: &TaskKey) -> Option<UnpairedLog>;

    /// Stores `log` under `key`, which has no entry. Returns false if the capacity is exceeded.
    #[must_use]
    fn insert_log(&mut self, key: TaskKey, log: UnpairedLog) -> bool;
}

/// Pairs start and end logs. The two logs of a task may arrive in either order.
#[derive(Debug, Default)]
pub struct LogPairer<W> {
    /// The unpaired logs.
    pub unpaired_logs: W,
    /// The number of logs discarded because another log with the same key did not pair with them.
    pub orphan_count: u64,
    /// The number of logs lost because the map's capacity was exceeded.
    pub overflow_count: u64,
    start_log_count: u32,
}

impl<W: UnpairedLogMap> LogPairer<W> {
    /// Processes `log`, and returns the task execution that it completes, if any.
    #[inline(always)]
    pub fn push(&mut self, log: &TaskLog) -> Option<TaskRun> {
        let incoming = UnpairedLog {
            time: log.time,
            edge: log.edge,
            kind: log.kind,
            start_log_index: self.start_log_count,
        };
        self.start_log_count =
            self.start_log_count.wrapping_add((log.edge == TaskEdge::Start).into());
        let mut retained = incoming;
        if let Some(stored) = self.unpaired_logs.remove_log(&log.key) {
            let (start, end) = if stored.edge == TaskEdge::Start {
                (stored, incoming)
            } else {
                (incoming, stored)
            };
            if stored.edge != incoming.edge && start.time <= end.time {
                return Some(TaskRun {
                    key: log.key,
                    kind: start.kind,
                    start: start.time,
                    end: end.time,
                    start_log_index: start.start_log_index,
                });
            }
            self.orphan_count += 1;
            retained = if stored.time > incoming.time { stored } else { incoming };
        }
        let is_stored = self.unpaired_logs.insert_log(log.key, retained);
        self.overflow_count += u64::from(!is_stored);
        None
    }
}
