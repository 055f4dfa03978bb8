//! The wire format and the output fields of each kind of record that needs no joining.

use std::collections::VecDeque;

use ascprof_core::chip::Scheduler;
use ascprof_core::frame;
use ascprof_core::pmu::{Core, PmuCounters, PmuReading, PmuRecord, Scope};
use ascprof_core::record::host::{ApiRecord, InfoRecord, TaskTrackRecord};
use ascprof_core::record::hwts::{self, FirmwareMessage, RuntimeTaskRecord};
use ascprof_core::record::l2::L2CacheRecord;
use ascprof_core::record::nano::NanoTaskRecord;
use ascprof_core::record::sample::{PmuSample, PmuSampleV6, SampleRecord};
use ascprof_core::record::stars::{self, LogRecord};
use ascprof_core::record::track::{STREAM_ID_MODULUS, TsTrackRecord};
use ascprof_core::task::{IdPacking, TaskEdge, TaskKey, TaskLog};
use ascprof_core::time::Ticks;
use serde_json::Value;

use super::record::record;
use super::{Kind, Record};
use crate::dump::{
    Chunk, MessageFramer, RecordFramer, ResultDirectory, get_sample_time, get_setting_prefix,
    has_variable_length_messages, is_sampled,
};
use crate::source::{Source, device, host};

/// The settings with which the records of one file are decoded.
pub(super) struct FileContext<'a> {
    directory: &'a ResultDirectory,
    packing: IdPacking,
    /// The core type of all records in the file, if they have the same one.
    core: Option<Core>,
    /// The event codes, indexed by [`Core`].
    events: [Vec<u16>; 2],
}

/// Appends the decoded records of a chunk to a queue. Returns the number of skipped bytes.
pub(super) type ChunkParser =
    Box<dyn FnMut(Chunk<'_>, &FileContext<'_>, &mut VecDeque<Record>) -> u64 + Send + Sync>;

/// Returns the sources that can contain records of `kind`.
pub(super) fn get_sources(kind: Kind) -> &'static [&'static Source] {
    use device::*;
    match kind {
        Kind::Kernels => &[],
        Kind::Logs => &[&STARS_LOGS, &HWTS_LOGS, &VECTOR_LOGS, &NANO_TASKS, &TS_TRACK],
        Kind::Counters | Kind::Samples => {
            &[&STARS_COUNTERS, &CORE_COUNTERS, &VECTOR_COUNTERS, &NANO_TASKS]
        }
        Kind::L2 => &[&L2_CACHE],
        Kind::Steps => &[&TS_TRACK, &VECTOR_TS_TRACK],
        Kind::Calls => &[&host::API_CALLS],
        Kind::Launches => &[&host::TASK_TRACK, &RUNTIME_TASKS],
    }
}

/// Returns the parser of `source`, or `None` if it has no records of `kind` in this directory.
pub(super) fn create_parser(
    kind: Kind,
    source: &Source,
    context: &FileContext<'_>,
) -> Option<ChunkParser> {
    use Scheduler::*;
    let directory = context.directory;
    let is_track = source.name == device::TS_TRACK.name;
    let has_samples = is_sampled(directory, context.core.unwrap_or(Core::Cube));
    Some(match (kind, directory.chip.scheduler) {
        (Kind::Logs, Firmware) => create_message_parser(|message, context| match message {
            FirmwareMessage::Timeline(state) => Some(context.format_log(state.decode_log()?)),
            _ => None,
        }),
        (Kind::Logs, _) if is_track && directory.chip.has_firmware_ai_cpu_logs => {
            create_record_parser(decode_ai_cpu_log)
        }
        (Kind::Logs, _) if is_track => return None,
        (Kind::Logs, Hwts) => create_record_parser(decode_log::<hwts::HwtsLog>),
        (Kind::Logs, Stars) => create_record_parser(decode_log::<stars::StarsLog>),
        (Kind::Logs, StarsV6) => create_record_parser(decode_log::<stars::StarsLogV6>),
        (Kind::Logs, Nano) => create_record_parser(decode_nano_logs),
        (Kind::Counters, _) if has_samples => return None,
        (Kind::Counters, Firmware) => create_message_parser(|message, context| match message {
            FirmwareMessage::Pmu(record) => decode_counters(record, context),
            _ => None,
        }),
        (Kind::Counters, Hwts) => create_record_parser(decode_counters::<hwts::HwtsPmu>),
        (Kind::Counters, Stars) => create_record_parser(decode_counters::<stars::StarsPmu>),
        (Kind::Counters, StarsV6) => create_record_parser(decode_counters::<stars::StarsPmuV6>),
        (Kind::Counters, Nano) => create_record_parser(decode_counters::<NanoTaskRecord>),
        (Kind::Samples, Firmware | Hwts | Stars) if has_samples => {
            create_record_parser(decode_sample::<PmuSample>)
        }
        (Kind::Samples, StarsV6) if has_samples => {
            create_record_parser(decode_sample::<PmuSampleV6>)
        }
        (Kind::Samples | Kind::Kernels, _) => return None,
        (Kind::L2, _) => create_record_parser(decode_l2_counters),
        (Kind::Steps, _) if has_variable_length_messages(directory, source) => {
            create_message_parser(|message, context| match message {
                FirmwareMessage::Track(record) => decode_step_mark(record, context),
                _ => None,
            })
        }
        (Kind::Steps, _) => create_record_parser(decode_step_mark),
        (Kind::Calls, _) => create_record_parser(decode_api_call),
        (Kind::Launches, _) if directory.device_id.is_some() => {
            create_record_parser(decode_runtime_task)
        }
        (Kind::Launches, _) => create_record_parser(decode_launch),
    })
}

fn create_record_parser<R: frame::Record + 'static, I: IntoIterator<Item = Record> + 'static>(
    decode: fn(&R, &FileContext<'_>) -> I,
) -> ChunkParser {
    let mut framer = RecordFramer::default();
    Box::new(move |chunk, context, output| {
        framer.push(chunk, |record| output.extend(decode(record, context)))
    })
}

fn create_message_parser(
    decode: fn(FirmwareMessage<'_>, &FileContext<'_>) -> Option<Record>,
) -> ChunkParser {
    let mut framer = MessageFramer::default();
    Box::new(move |chunk, context, output| {
        framer.push(chunk, |message| {
            if let Some(record) = decode(message, context) {
                output.push_back(record);
            }
        })
    })
}

/// Returns the id fields of a task. `host_stream` is used if the device logs no stream ids.
pub(super) fn format_task_ids(
    directory: &ResultDirectory,
    key: TaskKey,
    host_stream: Option<u16>,
) -> Record {
    let has_stream_ids = !matches!(directory.chip.scheduler, Scheduler::StarsV6 | Scheduler::Nano);
    record! {
        "device": directory.device_id,
        "stream": if has_stream_ids { Some(key.stream) } else { host_stream },
        "task": key.task,
        "context": key.context,
    }
}

pub(super) fn get_core_name(core: Core) -> &'static str {
    if core == Core::Cube { "cube" } else { "vector" }
}

/// Reads the event codes that were collected on `core`.
pub(super) fn get_event_codes(directory: &ResultDirectory, core: Core) -> Vec<u16> {
    directory.settings.get_event_codes(&format!("{}_profiling_events", get_setting_prefix(core)))
}

/// Returns the task id of `launch`. Unless ids are wide, it has 16 bits.
pub(super) fn get_task_id(host: &ResultDirectory, launch: &TaskTrackRecord) -> u32 {
    let mask = if host.chip.has_wide_ids() { u32::MAX } else { u16::MAX.into() };
    launch.task_id.get() & mask
}

/// Returns an object that maps each hexadecimal event code to its count.
fn format_counts(events: &[u16], counts: impl IntoIterator<Item = u64>) -> Value {
    events.iter().map(|code| format!("{code:#x}")).zip(counts).collect()
}

impl<'a> FileContext<'a> {
    pub fn new(directory: &'a ResultDirectory, source: &Source, packing: IdPacking) -> Self {
        let core = (source.name == device::VECTOR_COUNTERS.name).then_some(Core::Vector);
        let events = [Core::Cube, Core::Vector].map(|core| get_event_codes(directory, core));
        Self { directory, packing, core, events }
    }

    fn to_nanos(&self, ticks: Ticks) -> i64 {
        self.directory.clock.convert_timestamp(ticks).0
    }

    /// Formats a log whose type code is specific to the chip.
    fn format_log(&self, log: TaskLog) -> Record {
        self.format_normalized_log(TaskLog {
            kind: log.kind.normalize_for_chip(self.directory.chip),
            ..log
        })
    }

    fn format_normalized_log(&self, log: TaskLog) -> Record {
        record! {
            ..format_task_ids(self.directory, log.key, None),
            "type": log.kind.to_string(),
            "edge": if log.edge == TaskEdge::Start { "start" } else { "end" },
            "time_ns": self.to_nanos(log.time),
            "ticks": log.time.0,
        }
    }

    fn append_counters(&self, prefix: Record, record_core: Core, counters: &PmuCounters) -> Record {
        let default_core =
            if self.directory.chip.has_split_cores { record_core } else { Core::Cube };
        let core = self.core.unwrap_or(default_core);
        record! {
            ..prefix,
            "core_type": get_core_name(core),
            "cycles": counters.cycles,
            "counts": format_counts(&self.events[core as usize], counters.counts),
        }
    }
}

fn decode_log<R: LogRecord>(record: &R, context: &FileContext<'_>) -> Option<Record> {
    Some(context.format_log(record.decode_log(context.packing)?))
}

fn decode_ai_cpu_log(record: &TsTrackRecord, context: &FileContext<'_>) -> Option<Record> {
    Some(context.format_normalized_log(record.decode_ai_cpu_log()?))
}

fn decode_nano_logs(record: &NanoTaskRecord, context: &FileContext<'_>) -> [Record; 2] {
    let run = record.decode_task_run();
    [(TaskEdge::Start, run.start), (TaskEdge::End, run.end)].map(|(edge, time)| {
        context.format_log(TaskLog { key: run.key, kind: run.kind, edge, time })
    })
}

fn decode_counters<R: PmuRecord>(record: &R, context: &FileContext<'_>) -> Option<Record> {
    let PmuReading { key, scope, core, overflowed, start, end, counters } =
        record.decode_reading(context.packing)?;
    let has_times = end != Ticks(0);
    let prefix = record! {
        ..format_task_ids(context.directory, key, None),
        "scope": if matches!(scope, Scope::Main | Scope::Secondary) { "kernel" } else { "block" },
        "start_ns": has_times.then(|| context.to_nanos(start)),
        "end_ns": has_times.then(|| context.to_nanos(end)),
        "overflowed": overflowed,
    };
    Some(context.append_counters(prefix, core, &counters))
}

fn decode_sample<R: SampleRecord>(record: &R, context: &FileContext<'_>) -> Option<Record> {
    let sample = record.decode_sample()?;
    let directory = context.directory;
    let prefix = record! {
        "device": directory.device_id,
        "core": sample.core,
        "time_ns": get_sample_time(directory, &sample).0,
    };
    let is_vector_core =
        directory.chip.is_stars() && sample.core > directory.chip.last_cube_core_id;
    let core = if is_vector_core { Core::Vector } else { Core::Cube };
    Some(context.append_counters(prefix, core, &sample.counters))
}

fn decode_l2_counters(record: &L2CacheRecord, context: &FileContext<'_>) -> [Record; 1] {
    let events = context.directory.settings.get_event_codes("l2CacheTaskProfilingEvents");
    [record! {
        "device": context.directory.device_id,
        "stream": record.stream_id.get() % STREAM_ID_MODULUS,
        "task": record.task_id.get(),
        "counts": format_counts(&events, record.event_counts.map(|count| count.get())),
    }]
}

fn decode_step_mark(record: &TsTrackRecord, context: &FileContext<'_>) -> Option<Record> {
    let mark = record.decode_step_mark(context.directory.chip.has_wide_ids())?;
    Some(record! {
        "device": context.directory.device_id,
        "stream": mark.stream,
        "task": mark.task,
        "model": mark.model,
        "index": mark.index,
        "tag": mark.tag.0,
        "time_ns": context.to_nanos(mark.time),
        "ticks": mark.time.0,
    })
}

fn decode_api_call(record: &ApiRecord, context: &FileContext<'_>) -> [Record; 1] {
    [record! {
        "thread": record.origin.thread_id.get(),
        "level": record.origin.level().to_string(),
        "type": record.origin.type_id.get(),
        "request": record.request_id.get(),
        "item": record.item_id.to_string(),
        "start_ns": context.to_nanos(Ticks(record.start_time.get())),
        "end_ns": (record.end_time != ApiRecord::EVENT_SENTINEL).then(|| context.to_nanos(Ticks(record.end_time.get()))),
    }]
}

fn decode_launch(record: &TaskTrackRecord, context: &FileContext<'_>) -> [Record; 1] {
    [record! {
        "device": record.device_id.get(),
        "stream": record.stream_id.get(),
        "task": get_task_id(context.directory, record),
        "thread": record.thread_id(),
        "type": record.task_type.get(),
        "time_ns": context.to_nanos(record.time()),
        "kernel": (record.kernel_name_hash != 0).then(|| record.kernel_name_hash.to_string()),
    }]
}

fn decode_runtime_task(record: &RuntimeTaskRecord, context: &FileContext<'_>) -> [Record; 1] {
    let type_name = record.task_type.split(|&byte| byte == 0).next().unwrap_or_default();
    [record! {
        "device": context.directory.device_id,
        "stream": record.stream_id.get(),
        "task": record.task_id.get(),
        "thread": record.thread_id.get(),
        "type": String::from_utf8_lossy(type_name),
        "monotonic_ns": record.time.get(),
    }]
}
