//! Resolves kernel names from the host's files, which it reads no faster than the device logs.

use ascprof_core::code::ReportLevel;
use ascprof_core::frame::Record;
use ascprof_core::record::host::{ApiRecord, InfoRecord, TaskTrackRecord};
use ascprof_core::task::TaskKey;
use ascprof_core::time::{Nanos, Ticks};

use super::DecodeContext;
use super::bounded_map::BoundedMap;
use super::formats::get_task_id;
use crate::base::{Map, Result};
use crate::dump::{
    DictionaryParser, FileFollower, RawFile, RecordFramer, ResultDirectory, Retention,
};
use crate::source::host::{API_CALLS, HASH_DICTIONARY, TASK_TRACK};

/// How far the host's files are read ahead of the logs, because threads report out of order.
const READ_AHEAD_NANOS: i64 = 100_000_000;

/// The maximum clock skew by which a task can appear to start before its launch.
const MAX_SKEW_NANOS: i64 = 10_000_000;

/// A longer line of the dictionary is damage.
const MAX_LINE_LENGTH: usize = 1 << 20;

/// The number of calls that are searched for the one that encloses a launch.
const MAX_CALL_DEPTH: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LaunchIds {
    device: u16,
    /// 0 if task ids are wide.
    stream: u16,
    task: u32,
}

struct LaunchEntry {
    stream: u16,
    thread: u32,
    kernel_hash: u64,
    /// Whether a kernel has matched this launch. Never true in a static graph.
    is_consumed: bool,
    is_static: bool,
}

#[derive(Clone, Copy)]
struct OperatorCall {
    start_time: Nanos,
    name_hash: u64,
}

/// The host's description of a kernel.
#[derive(Default)]
pub(super) struct ResolvedKernel<'a> {
    pub stream: Option<u16>,
    pub name_hash: Option<u64>,
    pub name: Option<&'a str>,
}

/// Reads a host file up to a time limit.
struct ThrottledReader<R> {
    follower: FileFollower,
    framer: RecordFramer<R>,
    /// The earliest time in the last chunk.
    chunk_time: Option<Nanos>,
}

impl<R: Record> Default for ThrottledReader<R> {
    fn default() -> Self {
        Self {
            follower: FileFollower::default(),
            framer: RecordFramer::default(),
            chunk_time: None,
        }
    }
}

impl<R: Record> ThrottledReader<R> {
    /// Reads a chunk, unless the last one was past `log_time` and the read-ahead. `on_record`
    /// returns the time of its record.
    fn read_chunk(
        &mut self,
        host: &ResultDirectory,
        file: &RawFile,
        log_time: Nanos,
        context: &DecodeContext<'_>,
        mut on_record: impl FnMut(&R) -> Nanos,
    ) -> Result<bool> {
        if self.chunk_time > Some(log_time.saturating_add(READ_AHEAD_NANOS)) {
            return Ok(false);
        }
        self.chunk_time = None;
        self.follower.read_chunk(host, file, context.is_complete, context.damage, |chunk| {
            self.framer.push(chunk, |record| {
                let time = on_record(record);
                self.chunk_time = Some(self.chunk_time.map_or(time, |earliest| earliest.min(time)));
            })
        })
    }
}

/// The readers are indexed by [`Retention`].
#[derive(Default)]
pub(super) struct KernelNameResolver {
    dictionary_readers: [(FileFollower, DictionaryParser); 2],
    call_readers: [ThrottledReader<ApiRecord>; 2],
    launch_readers: [ThrottledReader<TaskTrackRecord>; 2],
    names: Map<u64, Box<str>>,
    index: LaunchIndex,
}

/// The recent launches and operator calls, and all those of static graphs.
#[derive(Default)]
struct LaunchIndex {
    /// Keyed by thread and end time.
    calls: BoundedMap<(u32, Nanos), OperatorCall>,
    /// Keyed by ids and launch time.
    launches: BoundedMap<(LaunchIds, Nanos), LaunchEntry>,
    /// The start time of each thread's latest call.
    latest_call_times: Map<u32, Nanos>,
    latest_launch_time: Nanos,
}

impl KernelNameResolver {
    /// Reads a chunk of each file that is behind `log_time`. Returns whether there was new data.
    pub fn read_chunks(&mut self, log_time: Nanos, context: &DecodeContext<'_>) -> Result<bool> {
        let Some(host) = context.dump.host() else { return Ok(false) };
        let mut has_progress = false;
        for file in host.iter_source_files(&HASH_DICTIONARY) {
            has_progress |= self.read_dictionary_chunk(host, file, context)?;
        }
        for file in host.iter_source_files(&API_CALLS) {
            let reader = &mut self.call_readers[file.retention as usize];
            has_progress |= reader.read_chunk(host, file, log_time, context, |call| {
                self.index.add_call(host, call, file.retention)
            })?;
        }
        for file in host.iter_source_files(&TASK_TRACK) {
            let reader = &mut self.launch_readers[file.retention as usize];
            has_progress |= reader.read_chunk(host, file, log_time, context, |launch| {
                self.index.add_launch(host, launch, file.retention)
            })?;
        }
        Ok(has_progress)
    }

    fn read_dictionary_chunk(
        &mut self,
        host: &ResultDirectory,
        file: &RawFile,
        context: &DecodeContext<'_>,
    ) -> Result<bool> {
        let (follower, parser) = &mut self.dictionary_readers[file.retention as usize];
        follower.read_chunk(host, file, context.is_complete, context.damage, |chunk| {
            let mut skipped_bytes = 0;
            parser.push(chunk.bytes(), &mut self.names, |line| {
                skipped_bytes += line.end - line.start
            });
            if chunk.is_end() || parser.partial_line_length() > MAX_LINE_LENGTH {
                let line = parser.discard_partial_line();
                skipped_bytes += line.end - line.start;
            }
            skipped_bytes
        })
    }

    /// Matches the kernel that started at `start_time` with its launch. Unless `is_forced` is true,
    /// returns `None` while an unread record could change the result.
    pub fn resolve_kernel(
        &mut self,
        device: u16,
        key: TaskKey,
        start_time: Nanos,
        is_forced: bool,
    ) -> Option<ResolvedKernel<'_>> {
        let index = &mut self.index;
        let ids = LaunchIds { device, stream: key.stream, task: key.task };
        let launch_time = index
            .find_launch_time(ids, start_time)
            .or_else(|| index.find_launch_time(ids, start_time.saturating_add(MAX_SKEW_NANOS)));
        let Some(launch_time) = launch_time else {
            return is_forced.then(ResolvedKernel::default);
        };
        let launch = index.launches.get_mut(&(ids, launch_time))?;
        // The ids were reused, or the launch is replayed. Only a later launch shows which.
        if launch.is_consumed && index.latest_launch_time < start_time && !is_forced {
            return None;
        }

        let thread = launch.thread;
        let later_calls = index.calls.range((thread, launch_time)..=(thread, Nanos(i64::MAX)));
        let enclosing_call =
            later_calls.take(MAX_CALL_DEPTH).find(|(_, call)| call.start_time < launch_time);
        let has_later_call = index.latest_call_times.get(&thread) > Some(&launch_time);
        let name_hash = match enclosing_call {
            Some((_, call)) if call.name_hash != 0 => Some(call.name_hash),
            _ if launch.kernel_hash != 0 && (is_forced || has_later_call) => {
                Some(launch.kernel_hash)
            }
            _ => None,
        };
        let name = name_hash.and_then(|hash| self.names.get(&hash)).map(Box::as_ref);
        if name.is_none() && !is_forced {
            return None;
        }
        launch.is_consumed = !launch.is_static;
        Some(ResolvedKernel { stream: Some(launch.stream), name_hash, name })
    }
}

impl LaunchIndex {
    /// Returns the start time of `call`.
    fn add_call(
        &mut self,
        host: &ResultDirectory,
        call: &ApiRecord,
        retention: Retention,
    ) -> Nanos {
        let thread = call.origin.thread_id.get();
        let start_time = host.clock.convert_timestamp(Ticks(call.start_time.get()));
        self.latest_call_times.insert(thread, start_time);
        if call.origin.level() == ReportLevel::NODE && call.end_time != ApiRecord::EVENT_SENTINEL {
            let end_time = host.clock.convert_timestamp(Ticks(call.end_time.get()));
            let entry = OperatorCall { start_time, name_hash: call.item_id.get() };
            insert_entry(&mut self.calls, retention, (thread, end_time), entry);
        }
        start_time
    }

    /// Returns the time of `launch`.
    fn add_launch(
        &mut self,
        host: &ResultDirectory,
        launch: &TaskTrackRecord,
        retention: Retention,
    ) -> Nanos {
        let time = host.clock.convert_timestamp(launch.time());
        self.latest_launch_time = time;
        if !matches!(launch.task_type.get(), TaskTrackRecord::FLIP | TaskTrackRecord::MAINTENANCE) {
            let ids = LaunchIds {
                device: launch.device_id.get(),
                stream: if host.chip.has_wide_ids() { 0 } else { launch.stream_id.get() },
                task: get_task_id(host, launch),
            };
            let entry = LaunchEntry {
                stream: launch.stream_id.get(),
                thread: launch.thread_id(),
                kernel_hash: launch.kernel_name_hash.get(),
                is_consumed: false,
                is_static: retention == Retention::Unaging,
            };
            insert_entry(&mut self.launches, retention, (ids, time), entry);
        }
        time
    }

    /// Returns the time of the last launch of `ids` that is not after `max_time`.
    fn find_launch_time(&self, ids: LaunchIds, max_time: Nanos) -> Option<Nanos> {
        let mut launches = self.launches.range((ids, Nanos(i64::MIN))..=(ids, max_time));
        launches.next_back().map(|(&(_, time), _)| time)
    }
}

/// A static graph is reported once and can run at any later time, so its entries are not evicted.
fn insert_entry<K: Ord + Copy, V>(
    map: &mut BoundedMap<K, V>,
    retention: Retention,
    key: K,
    value: V,
) {
    match retention {
        Retention::Unaging => map.insert_permanent(key, value),
        Retention::Aging => map.insert(key, value),
    }
}
