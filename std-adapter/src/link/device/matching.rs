//! Matches device tasks with the host tasks that launched them.
//!
//! The key is the stream, the batch and the task id. A host task in a graph matches every replay.
//! If a key has several host tasks, or the host and the device logged different flips, the latest
//! host task before the device task is chosen.

use std::sync::OnceLock;

use ascprof_core::time::{CounterClock, Nanos, Ticks};

use super::UNKNOWN_STREAM;
use crate::base::Map;
use crate::base::id::Id;
use crate::base::parallel::{group_by_key, join, map_items};
use crate::base::search::{CachedKeyMap, SearchCursor};
use crate::dump::{Dump, ResultDirectory};
use crate::link::batches::{
    BatchFields, StreamFlips, TaskIdFlip, assign_batches, get_stream_flips,
};
use crate::link::host::MatchKeys;
use crate::model::{DeviceTask, HostModel, HostTask};

/// The maximum clock skew by which a device task can appear to start before its host task.
const MAX_CLOCK_SKEW_NS: i64 = 10_000_000;

/// A host task and its key. `task_id` and `batch` are adjacent so that the key is a single load.
#[derive(Clone, Copy)]
struct HostTaskEntry {
    task_id: u32,
    batch: u32,
    host_task: Id<HostTask>,
}

impl HostTaskEntry {
    #[inline]
    fn key(&self) -> u64 {
        encode_key(self.batch, self.task_id)
    }
}

#[inline]
fn encode_key(batch: u32, task_id: u32) -> u64 {
    u64::from(batch) << 32 | u64::from(task_id)
}

/// The host tasks of one stream.
struct StreamHostTasks<'a> {
    /// Sorted by batch, task id and time.
    entries: Vec<HostTaskEntry>,
    /// The host's flips, if the device's batches do not correspond to them.
    unmatched_flips: Option<&'a [TaskIdFlip]>,
}

/// The host tasks of one device, indexed by key.
pub(crate) struct TaskMatcher<'a> {
    pub host: &'a HostModel,
    pub match_keys: &'a MatchKeys,
    streams: Map<u16, StreamHostTasks<'a>>,
    clocks: ClockPair,
    has_wide_ids: bool,
}

impl<'a> TaskMatcher<'a> {
    /// Builds the index, and sets the batch of each of `tasks`.
    pub fn new(
        dump: &Dump,
        directory: &ResultDirectory,
        host: &'a HostModel,
        match_keys: &'a MatchKeys,
        tasks: &mut [DeviceTask],
        device_flips: &StreamFlips,
    ) -> Self {
        let has_wide_ids = directory.chip.has_wide_ids();
        let clocks =
            ClockPair { host: dump.primary_directory().host_clock, device: directory.clock };
        let mut device_flips =
            if has_wide_ids { StreamFlips::default() } else { device_flips.clone() };
        let (mut streams, ()) = join(
            || group_by_stream(&host.tasks, &match_keys.batches, directory),
            || {
                assign_batches(&mut device_flips, tasks, |_, task| {
                    let DeviceTask { stream_id: stream, start, id, .. } = *task;
                    Some(BatchFields {
                        stream,
                        time: start,
                        task_id: id,
                        batch: &mut task.batch_id,
                    })
                });
            },
        );
        let host_flips = directory.device_id.and_then(|device| match_keys.flips.get(&device));
        let comparator = FlipComparator { tasks, clocks: &clocks, last_starts: OnceLock::new() };
        map_items(&mut streams, |(&stream, stream_tasks)| {
            let entries = &mut stream_tasks.entries;
            if !entries.is_sorted_by(|previous, next| previous.key() < next.key()) {
                entries.sort_by_key(|entry| (entry.key(), host.tasks[entry.host_task].time));
            }
            let host_flips = host_flips.map_or(&[][..], |flips| get_stream_flips(flips, stream));
            if !comparator.is_consistent(
                stream,
                host_flips,
                get_stream_flips(&device_flips, stream),
            ) {
                stream_tasks.unmatched_flips = Some(host_flips);
            }
        });
        Self { host, match_keys, streams, clocks, has_wide_ids }
    }

    /// Links each of `tasks` to its host task, if that host task has the task's context.
    pub fn match_tasks(&self, tasks: &mut [DeviceTask]) {
        let host_tasks = &self.host.tasks;
        let mut finders = CachedKeyMap::default();
        for task in tasks {
            let finder = finders.get_or_insert_with(task.stream_id, || {
                self.streams.get(&task.stream_id).map(HostTaskFinder::new)
            });
            let host_task = finder
                .as_mut()
                .and_then(|finder| finder.find_host_task(task, host_tasks, &self.clocks));
            if self.has_wide_ids {
                task.stream_id = host_task.map_or(UNKNOWN_STREAM, |id| host_tasks[id].stream_id);
            }
            if let Some(id) = host_task {
                task.subtask = self.match_keys.find_subtask(self.host, id, task.context);
                // At level 0, the contexts of an HCCL operator have no individual records.
                let is_match = task.subtask.is_some() || host_tasks[id].hccl_call.is_some();
                task.host_task = is_match.then_some(id);
            }
        }
    }
}

/// Groups the host tasks for the device of `directory` by stream, in file order.
fn group_by_stream<'a>(
    host_tasks: &[HostTask],
    batches: &[u32],
    directory: &ResultDirectory,
) -> Map<u16, StreamHostTasks<'a>> {
    let has_wide_ids = directory.chip.has_wide_ids();
    let groups = group_by_key(host_tasks.len(), |index| {
        let task = &host_tasks[index];
        let stream = if has_wide_ids { 0 } else { task.stream_id };
        let entry = HostTaskEntry {
            batch: batches[index],
            task_id: task.task_id,
            host_task: Id::new(index),
        };
        (Some(task.device_id) == directory.device_id).then_some((stream, entry))
    });
    let mut streams = Map::default();
    for (stream, entries) in groups {
        streams.insert(stream, StreamHostTasks { entries, unmatched_flips: None });
    }
    streams
}

struct ClockPair {
    host: CounterClock,
    device: CounterClock,
}

/// Compares the flips that the host and a device logged.
struct FlipComparator<'a> {
    tasks: &'a [DeviceTask],
    clocks: &'a ClockPair,
    /// The start of the last task of each stream, computed on first use.
    last_starts: OnceLock<Map<u16, Ticks>>,
}

impl FlipComparator<'_> {
    /// Returns whether both lists give the same batches. A flip after the last task of `stream`,
    /// such as that of its destruction, changes no batch.
    fn is_consistent(
        &self,
        stream: u16,
        host_flips: &[TaskIdFlip],
        device_flips: &[TaskIdFlip],
    ) -> bool {
        let mut pairs = host_flips.iter().zip(device_flips);
        if pairs.any(|(host_flip, device_flip)| host_flip.flip_number != device_flip.flip_number) {
            return false;
        }
        if let Some(extra_flip) = device_flips.get(host_flips.len()) {
            return extra_flip.time >= self.get_last_start(stream);
        }
        host_flips.get(device_flips.len()).is_none_or(|extra_flip| {
            self.clocks.host.convert_timestamp(extra_flip.time)
                >= self.clocks.device.convert_timestamp(self.get_last_start(stream))
        })
    }

    fn get_last_start(&self, stream: u16) -> Ticks {
        let last_starts = self
            .last_starts
            .get_or_init(|| self.tasks.iter().map(|task| (task.stream_id, task.start)).collect());
        last_starts.get(&stream).copied().unwrap_or_default()
    }
}

/// Looks up host tasks in one stream. It is fastest when the task ids are in ascending order.
struct HostTaskFinder<'a> {
    stream: &'a StreamHostTasks<'a>,
    cursor: SearchCursor,
    /// The last key and its entries, cached because the contexts of a task are consecutive.
    last_lookup: Option<(u64, &'a [HostTaskEntry])>,
}

impl<'a> HostTaskFinder<'a> {
    fn new(stream: &'a StreamHostTasks<'a>) -> Self {
        Self { stream, cursor: SearchCursor::default(), last_lookup: None }
    }

    #[inline(always)]
    fn find_entries(&mut self, batch: u32, task_id: u32) -> &'a [HostTaskEntry] {
        let key = encode_key(batch, task_id);
        if let Some((last_key, entries)) = self.last_lookup
            && last_key == key
        {
            return entries;
        }
        let entries = self.cursor.find_equal_range(&self.stream.entries, key, HostTaskEntry::key);
        self.last_lookup = Some((key, entries));
        entries
    }

    #[inline]
    fn find_host_task(
        &mut self,
        task: &DeviceTask,
        host_tasks: &[HostTask],
        clocks: &ClockPair,
    ) -> Option<Id<HostTask>> {
        let Some(flips) = self.stream.unmatched_flips else {
            let entries = self.find_entries(task.batch_id, task.id);
            if let [entry] = entries {
                return Some(entry.host_task);
            }
            let latest = find_latest(
                entries,
                clocks.device.convert_timestamp(task.start),
                host_tasks,
                clocks,
            );
            return latest.or(entries.first().map(|entry| entry.host_task));
        };
        // A queue holds far fewer tasks than a batch, so the host is at most one batch ahead.
        let start = clocks.device.convert_timestamp(task.start);
        for max_time in [start, start.saturating_add(MAX_CLOCK_SKEW_NS)] {
            let host_batch = flips
                .partition_point(|flip| clocks.host.convert_timestamp(flip.time) <= max_time)
                as u32;
            for batch in (host_batch.saturating_sub(1)..=host_batch).rev() {
                let entries = self.find_entries(batch, task.id);
                if let Some(host_task) = find_latest(entries, max_time, host_tasks, clocks) {
                    return Some(host_task);
                }
            }
        }
        None
    }
}

/// Returns the last host task in `entries` that was launched no later than `max_time`.
#[inline]
fn find_latest(
    entries: &[HostTaskEntry],
    max_time: Nanos,
    host_tasks: &[HostTask],
    clocks: &ClockPair,
) -> Option<Id<HostTask>> {
    let count = entries.partition_point(|entry| {
        clocks.host.convert_timestamp(host_tasks[entry.host_task].time) <= max_time
    });
    entries[..count].last().map(|entry| entry.host_task)
}
