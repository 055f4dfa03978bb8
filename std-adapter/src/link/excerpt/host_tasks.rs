//! Finds the `task_track` records of an excerpt.

use std::ops::Range;

use ascprof_core::record::host::{InfoRecord, TaskTrackRecord};
use ascprof_core::time::Ticks;

use super::api_calls::CollectiveCalls;
use super::keys::{LaunchKey, LaunchKeySet};
use super::scanned_source::ScannedSource;
use super::{is_overlapping, is_within};
use crate::base::Map;
use crate::base::search::SearchCursor;
use crate::dump::{RecordBatch, ResultDirectory, SourceExcerpt};
use crate::source::host;

#[derive(Default)]
struct ClassifiedTasks {
    /// The records that the excerpt includes regardless of their time.
    required_indices: Vec<u32>,
    /// The key and the launch time of each task of an HCCL operator.
    collective_tasks: Vec<(LaunchKey, Ticks)>,
}

impl ClassifiedTasks {
    fn add_batch(&mut self, batch: RecordBatch<'_, TaskTrackRecord>, calls: &CollectiveCalls) {
        let mut cursor = SearchCursor::default();
        // `task_time` depends on whether any task has a kernel name, so one such task is included.
        let mut has_kernel_name = false;
        for (index, record) in batch.iter_indexed() {
            let Some(key) = get_launch_key(record) else {
                self.required_indices.push(index as u32);
                continue;
            };
            let is_collective = calls.encloses(record.thread_id(), record.time(), &mut cursor);
            if is_collective {
                self.collective_tasks.push((key, record.time()));
            }
            let is_first_named = !has_kernel_name && record.kernel_name_hash != 0;
            has_kernel_name |= is_first_named;
            if is_collective || is_first_named || key.is_before_wrap() {
                self.required_indices.push(index as u32);
            }
        }
    }
}

/// The device tasks whose launches are searched for.
#[derive(Default)]
pub(super) struct LaunchSearch {
    /// The latest host time at which the first task of each key can have been launched.
    deadlines: Map<LaunchKey, Ticks>,
}

impl LaunchSearch {
    pub fn add_task(&mut self, key: LaunchKey, deadline: Ticks) {
        let earliest_deadline = self.deadlines.entry(key).or_insert(deadline);
        *earliest_deadline = deadline.min(*earliest_deadline);
    }
}

/// The result of a [`LaunchSearch`].
pub(super) struct FoundLaunches {
    /// The time of the earliest launch, or the maximum if there is none.
    pub first_time: Ticks,
    /// The searched keys that have a host task at any time.
    pub keys: LaunchKeySet,
}

pub(super) struct HostTaskScan {
    source: ScannedSource<TaskTrackRecord>,
    tasks: ClassifiedTasks,
}

impl HostTaskScan {
    pub fn new(directory: &ResultDirectory, calls: &CollectiveCalls) -> Option<Self> {
        let mut tasks = ClassifiedTasks::default();
        let source = ScannedSource::scan(
            directory,
            &host::TASK_TRACK,
            |record: &TaskTrackRecord| record.time()..record.time(),
            |batch, batch_tasks: &mut ClassifiedTasks| batch_tasks.add_batch(batch, calls),
            |batch_tasks| {
                tasks.required_indices.append(&mut batch_tasks.required_indices);
                tasks.collective_tasks.append(&mut batch_tasks.collective_tasks);
            },
        )?;
        Some(Self { source, tasks })
    }

    /// Returns the keys of the HCCL tasks that were launched in `interval`.
    pub fn collect_collective_keys(&self, interval: &Range<Ticks>) -> LaunchKeySet {
        let mut keys = LaunchKeySet::default();
        for &(key, time) in &self.tasks.collective_tasks {
            if is_within(time, interval) {
                keys.insert(key);
            }
        }
        keys
    }

    /// Finds, for each key of `search`, the last host task before its deadline.
    pub fn find_launches(&self, search: LaunchSearch) -> Option<FoundLaunches> {
        let mut keys = LaunchKeySet::default();
        let mut launch_times = Map::<LaunchKey, Ticks>::default();
        self.source.filter_records(
            |_| true,
            |_, record| {
                let key = get_launch_key(record)?;
                Some((key, record.time(), *search.deadlines.get(&key)?))
            },
            |(key, time, deadline)| {
                keys.insert(key);
                if time <= deadline {
                    let launch_time = launch_times.entry(key).or_insert(time);
                    *launch_time = time.max(*launch_time);
                }
            },
        )?;
        let first_time = launch_times.into_values().min().unwrap_or(Ticks(u64::MAX));
        Some(FoundLaunches { first_time, keys })
    }

    /// Returns the required records and those in `interval`.
    pub fn into_excerpt(self, interval: &Range<Ticks>) -> Option<SourceExcerpt> {
        let mut indices = self.tasks.required_indices;
        self.source.filter_records(
            |batch_interval| is_overlapping(batch_interval, interval),
            |index, record| is_within(record.time(), interval).then_some(index),
            |index| indices.push(index),
        )?;
        Some(self.source.into_excerpt(indices))
    }
}

/// Returns `None` for a flip or a stream cleanup, which are not tasks.
#[inline]
fn get_launch_key(record: &TaskTrackRecord) -> Option<LaunchKey> {
    if matches!(record.task_type.get(), TaskTrackRecord::FLIP | TaskTrackRecord::MAINTENANCE) {
        return None;
    }
    Some(LaunchKey::new(record.device_id.get(), record.stream_id.get(), record.task_id.get()))
}
