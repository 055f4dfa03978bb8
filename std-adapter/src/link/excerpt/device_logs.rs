//! Finds the task logs of an excerpt.

use std::collections::VecDeque;
use std::ops::Range;

use ascprof_core::record::stars::{LogRecord, StarsLog};
use ascprof_core::task::{IdPacking, LogPairer, TaskKey, TaskLog};
use ascprof_core::time::{Nanos, Ticks};

use super::keys::{LaunchKey, LaunchKeySet};
use super::scanned_source::ScannedSource;
use super::verification::DeviceCoverage;
use super::{convert_interval, is_overlapping, is_within};
use crate::base::search::{CachedKeyMap, find_first_tick};
use crate::base::span::extend_interval;
use crate::dump::{ResultDirectory, SourceExcerpt};
use crate::link::device::UnpairedLogTable;
use crate::source::device;

/// The number of tasks before the window that are linked. They must include an operation, whose
/// end determines the first wait time.
const PRECEDING_TASK_COUNT: usize = 256;

/// One execution of a whole task. The field order is the sort order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TaskExecution {
    key: LaunchKey,
    start: Ticks,
    end: Ticks,
}

/// The executions of a stream from which the linker determines whether an unpaired log is damage.
struct StreamEdges {
    first: TaskExecution,
    last: TaskExecution,
}

/// Retains the executions that an excerpt can need.
struct ExecutionClassifier<'a> {
    collective_keys: &'a LaunchKeySet,
    collection_start: Ticks,
    coverage: DeviceCoverage,
    window_tasks: Vec<TaskExecution>,
    preceding_tasks: VecDeque<TaskExecution>,
    collective_tasks: Vec<TaskExecution>,
    /// The tasks that were running when collection started.
    warm_up_tasks: Vec<TaskExecution>,
    stream_edges: CachedKeyMap<u16, StreamEdges>,
}

impl ExecutionClassifier<'_> {
    #[inline]
    fn add_execution(&mut self, stream: u16, task: TaskExecution) {
        let edges = self
            .stream_edges
            .get_or_insert_with(stream, || StreamEdges { first: task, last: task });
        if task.end < edges.first.end {
            edges.first = task;
        }
        if task.start > edges.last.start {
            edges.last = task;
        }
        if is_within(self.collection_start, &(task.start..task.end)) {
            self.warm_up_tasks.push(task);
        }
        if self.collective_keys.contains(task.key) {
            self.collective_tasks.push(task);
        }
        if task.end < self.coverage.window.start {
            if self.preceding_tasks.len() == PRECEDING_TASK_COUNT {
                let omitted_end = self.preceding_tasks.pop_front().map(|omitted| omitted.end);
                self.coverage.last_omitted_end = self.coverage.last_omitted_end.max(omitted_end);
            }
            self.preceding_tasks.push_back(task);
        } else if task.start <= self.coverage.window.end {
            self.window_tasks.push(task);
        }
    }
}

/// The logs of the whole tasks in one batch.
#[derive(Default)]
struct BatchLogs {
    logs: Vec<TaskLog>,
    required_indices: Vec<u32>,
    has_unknown_records: bool,
}

pub(super) struct DeviceLogScan {
    source: ScannedSource<StarsLog>,
    device_id: u16,
    packing: IdPacking,
    pub coverage: DeviceCoverage,
    /// The logs that the excerpt includes regardless of their time. None is that of a context.
    required_indices: Vec<u32>,
    /// The tasks that overlap the window or directly precede it.
    window_tasks: Vec<TaskExecution>,
    collective_tasks: Vec<TaskExecution>,
    /// The tasks and unpaired logs at the start and the end of collection.
    edge_tasks: Vec<TaskExecution>,
}

impl DeviceLogScan {
    /// Pairs the logs of all whole tasks, and retains the tasks that `interval` depends on.
    pub fn new(
        directory: &ResultDirectory,
        packing: IdPacking,
        interval: &Range<Nanos>,
        collective_keys: &LaunchKeySet,
    ) -> Option<Self> {
        let device_id = directory.device_id?;
        let window = convert_interval(&directory.clock, interval);
        let mut classifier = ExecutionClassifier {
            collective_keys,
            collection_start: find_first_tick(&directory.clock, directory.start_time),
            coverage: DeviceCoverage { window, last_omitted_end: None },
            window_tasks: Vec::new(),
            preceding_tasks: VecDeque::new(),
            collective_tasks: Vec::new(),
            warm_up_tasks: Vec::new(),
            stream_edges: CachedKeyMap::default(),
        };
        let mut pairer = LogPairer::<UnpairedLogTable>::default();
        let mut required_indices = Vec::new();
        let mut has_unknown_records = false;
        let source = ScannedSource::scan(
            directory,
            &device::STARS_LOGS,
            |record: &StarsLog| Ticks(record.time.get())..Ticks(record.time.get()),
            |batch, batch_logs: &mut BatchLogs| {
                for (index, record) in batch.iter_indexed() {
                    match record.decode_log(packing) {
                        Some(log) if log.key.context.is_none() => {
                            let key = create_launch_key(device_id, log.key);
                            if key.is_before_wrap() || collective_keys.contains(key) {
                                batch_logs.required_indices.push(index as u32);
                            }
                            batch_logs.logs.push(log);
                        }
                        Some(_) => {}
                        None => batch_logs.has_unknown_records = true,
                    }
                }
            },
            |batch_logs| {
                has_unknown_records |= batch_logs.has_unknown_records;
                required_indices.append(&mut batch_logs.required_indices);
                for run in batch_logs.logs.drain(..).filter_map(|log| pairer.push(&log)) {
                    let key = create_launch_key(device_id, run.key);
                    let task = TaskExecution { key, start: run.start, end: run.end };
                    classifier.add_execution(run.key.stream, task);
                }
            },
        )?;
        if has_unknown_records || pairer.orphan_count > 0 {
            return None;
        }

        let mut edge_tasks = classifier.warm_up_tasks;
        for (_, edges) in classifier.stream_edges.into_entries() {
            edge_tasks.extend([edges.first, edges.last]);
        }
        for (key, log) in pairer.unpaired_logs.into_logs() {
            let key = create_launch_key(device_id, key);
            edge_tasks.push(TaskExecution { key, start: log.time, end: log.time });
        }
        let mut window_tasks = classifier.window_tasks;
        window_tasks.extend(classifier.preceding_tasks);
        Some(Self {
            source,
            device_id,
            packing,
            coverage: classifier.coverage,
            required_indices,
            window_tasks,
            collective_tasks: classifier.collective_tasks,
            edge_tasks,
        })
    }

    /// Iterates over the keys and start times of the tasks that need their host tasks.
    pub fn iter_window_starts(&self) -> impl Iterator<Item = (LaunchKey, Ticks)> {
        self.window_tasks.iter().map(|task| (task.key, task.start))
    }

    /// Returns the interval that encloses the window and its tasks.
    pub fn compute_task_interval(&self) -> Range<Ticks> {
        let mut interval = self.coverage.window.clone();
        for task in &self.window_tasks {
            extend_interval(&mut interval, &(task.start..task.end));
        }
        interval
    }

    /// Returns the required logs, and the logs and contexts of the window's tasks and of every
    /// execution of `described_keys`. The contexts of a graph are needed to count its replays.
    pub fn into_excerpt(self, described_keys: &LaunchKeySet) -> Option<SourceExcerpt> {
        let mut tasks = self.window_tasks;
        tasks.extend(self.edge_tasks);
        tasks.extend(
            self.collective_tasks.into_iter().filter(|task| described_keys.contains(task.key)),
        );
        tasks.sort_unstable();
        let complete_interval = self.coverage.get_complete_interval();
        let intervals = merge_task_intervals(&tasks, complete_interval.clone());

        let mut indices = self.required_indices;
        let mut has_uncovered_logs = false;
        self.source.filter_records(
            |batch_interval| {
                let index = intervals.partition_point(|other| other.end < batch_interval.start);
                intervals.get(index).is_some_and(|other| is_overlapping(other, batch_interval))
            },
            |index, record| {
                let log = record.decode_log(self.packing)?;
                let key = create_launch_key(self.device_id, log.key);
                let started_count =
                    tasks.partition_point(|task| (task.key, task.start) <= (key, log.time));
                let is_covered = tasks[..started_count]
                    .last()
                    .is_some_and(|task| task.key == key && log.time <= task.end);
                (is_covered || complete_interval.contains(&log.time)).then_some((index, is_covered))
            },
            |(index, is_covered)| {
                indices.push(index);
                // A context ran outside its task, so others may be outside the scanned batches.
                has_uncovered_logs |= !is_covered;
            },
        )?;
        (!has_uncovered_logs).then(|| self.source.into_excerpt(indices))
    }
}

#[inline]
fn create_launch_key(device_id: u16, key: TaskKey) -> LaunchKey {
    LaunchKey::new(device_id, key.stream, key.task)
}

/// Returns sorted, disjoint intervals that cover `tasks` and `extra_interval`.
fn merge_task_intervals(
    tasks: &[TaskExecution],
    extra_interval: Range<Ticks>,
) -> Vec<Range<Ticks>> {
    let mut intervals: Vec<_> = tasks.iter().map(|task| task.start..task.end).collect();
    intervals.push(extra_interval);
    intervals.sort_unstable_by_key(|interval| interval.start);
    intervals.dedup_by(|next, previous| {
        let is_merged = next.start <= previous.end;
        if is_merged {
            extend_interval(previous, next);
        }
        is_merged
    });
    intervals
}
