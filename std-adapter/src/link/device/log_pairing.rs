//! Pairs a device's start and end logs into tasks.
//!
//! An unpaired log is damage unless the start or the end of collection explains it.

use ascprof_core::chip::Chip;
use ascprof_core::record::stars::LogRecord;
use ascprof_core::task::{IdPacking, LogPairer, TaskEdge, TaskKey, TaskKind, TaskLog, TaskRun};
use ascprof_core::time::Ticks;

use super::unpaired_logs::UnpairedLogTable;
use crate::base::damage::{DamageCollector, Loss};
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::timing::Stage;
use crate::base::{Map, Result};
use crate::dump::{ResultDirectory, SourceRecords};
use crate::model::DeviceTask;
use crate::source::Source;

pub(super) struct DeviceTaskBuilder<'a> {
    directory: &'a ResultDirectory,
    packing: IdPacking,
    damage: &'a DamageCollector,
    pairer: LogPairer<UnpairedLogTable>,
    /// One task for each start log, so they are nearly sorted. It is a placeholder until its end log.
    tasks: Vec<DeviceTask>,
    /// The number of `tasks` that received an end log.
    completed_count: usize,
    /// Whether the start logs were in time order.
    is_sorted: bool,
    last_start: Ticks,
    /// Index of the first task after the most recent damage.
    first_index_after_damage: usize,
    /// Indices of the tasks that have damage between their two logs.
    interrupted_indices: Vec<usize>,
    orphan_logs: Vec<OrphanLog>,
}

/// A log that cannot be paired.
struct OrphanLog {
    key: TaskKey,
    edge: TaskEdge,
    time: Ticks,
}

/// The earliest end and the latest start in a sequence of tasks that cannot overlap.
#[derive(Clone, Copy)]
struct SequenceBounds {
    first_end: Ticks,
    last_start: Ticks,
}

/// Converts the task type of `log` to the numbering that all chips share.
#[inline]
pub(super) fn normalize_task_kind(log: TaskLog, chip: &Chip) -> TaskLog {
    TaskLog { kind: log.kind.normalize_for_chip(chip), ..log }
}

/// Returns a task that ends before it starts, which no real task does.
#[inline]
fn create_placeholder(key: TaskKey, kind: TaskKind) -> DeviceTask {
    DeviceTask::new(&TaskRun { key, kind, start: Ticks(1), end: Ticks(0), start_log_index: 0 })
}

#[inline]
fn is_complete(task: &DeviceTask) -> bool {
    task.start <= task.end
}

fn get_task_key(task: &DeviceTask) -> TaskKey {
    TaskKey { stream: task.stream_id, task: task.id, context: task.context }
}

impl<'a> DeviceTaskBuilder<'a> {
    pub fn new(
        directory: &'a ResultDirectory,
        packing: IdPacking,
        damage: &'a DamageCollector,
    ) -> Self {
        Self {
            directory,
            packing,
            damage,
            pairer: LogPairer::default(),
            tasks: Vec::new(),
            completed_count: 0,
            is_sorted: true,
            last_start: Ticks(0),
            first_index_after_damage: 0,
            interrupted_indices: Vec::new(),
            orphan_logs: Vec::new(),
        }
    }

    /// Adds the logs of `source`. They are paired sequentially, because the start log that belongs
    /// to an end log depends on all earlier logs.
    pub fn read_logs<L: LogRecord>(&mut self, source: &Source) -> Result<SourceRecords<L>> {
        let _timer = Stage::DeviceTasks.start_timer();
        let Self { directory, packing, damage, .. } = *self;
        SourceRecords::<L>::read_batches(directory, source, damage, |chunk| {
            if chunk.first_index == 0 {
                self.tasks.reserve_exact(chunk.source_records.len() / 2);
            }
            let chunk_range = chunk.first_index..chunk.first_index + chunk.records.len();
            for (range, follows_damage) in chunk.source_records.split_at_breaks(chunk_range) {
                if follows_damage {
                    self.first_index_after_damage = self.tasks.len();
                }
                let records = &chunk.records[range.start - chunk.first_index..];
                for (index, record) in range.zip(records) {
                    match record.decode_log(packing) {
                        Some(log) => self.add_log(normalize_task_kind(log, directory.chip)),
                        None if record.is_detail_log() => {}
                        None => {
                            chunk.source_records.report_loss(damage, index, Loss::UnknownRecords)
                        }
                    }
                }
            }
        })
    }

    /// Adds `logs`, which have no known damage between them.
    pub fn add_logs(&mut self, logs: Vec<TaskLog>) {
        self.first_index_after_damage = self.tasks.len();
        for log in logs {
            self.add_log(log);
        }
    }

    #[inline(always)]
    fn add_log(&mut self, log: TaskLog) {
        if log.edge == TaskEdge::Start {
            self.is_sorted &= self.last_start <= log.time;
            self.last_start = log.time;
            self.tasks.push_compact(create_placeholder(log.key, log.kind));
        }
        let previous_orphan_count = self.pairer.orphan_count;
        if let Some(run) = self.pairer.push(&log) {
            let index = run.start_log_index as usize;
            let task = &mut self.tasks[index];
            task.start = run.start;
            task.end = run.end;
            self.completed_count += 1;
            if index < self.first_index_after_damage {
                self.interrupted_indices.push(index);
            }
        } else if previous_orphan_count < self.pairer.orphan_count {
            let removed =
                self.pairer.unpaired_logs.last_removed.filter(|&(_, time)| time <= log.time);
            let (edge, time) = removed.unwrap_or((log.edge, log.time));
            self.orphan_logs.push(OrphanLog { key: log.key, edge, time });
        }
    }

    /// Returns the tasks sorted by start time. `log_files` are the results of `read_logs`.
    pub fn build<L: LogRecord>(mut self, log_files: &[SourceRecords<L>]) -> Vec<DeviceTask> {
        let _timer = Stage::DeviceTasks.start_timer();
        for (key, log) in std::mem::take(&mut self.pairer.unpaired_logs).into_logs() {
            self.orphan_logs.push(OrphanLog { key, edge: log.edge, time: log.time });
        }
        let mut unpaired_times = self.discard_ambiguous_tasks();
        if self.completed_count < self.tasks.len() || !unpaired_times.is_empty() {
            self.tasks.retain(is_complete);
        }
        unpaired_times.extend(self.find_unexplained_orphans());
        if let Some(&first_time) = unpaired_times.iter().min() {
            let location = log_files.iter().find_map(|file| {
                let index = file.iter().position(|record| {
                    record.decode_log(self.packing).is_some_and(|log| log.time == first_time)
                })?;
                Some(file.get_location(index))
            });
            let (path, offset) = location.unwrap_or((&self.directory.path, 0));
            self.damage.report(path, offset, Loss::UnpairedLogs, unpaired_times.len() as u64);
        }
        let mut tasks = self.tasks;
        if !self.is_sorted {
            tasks.sort_by_key(|task| task.start);
        }
        count_contexts(&mut tasks);
        tasks
    }

    /// If ids are reused, as in a graph, a start log before damage and an end log after it can belong
    /// to different executions. Replaces such tasks by placeholders, and returns their log times.
    fn discard_ambiguous_tasks(&mut self) -> Vec<Ticks> {
        let interrupted_tasks = self.interrupted_indices.iter().map(|&index| &self.tasks[index]);
        let mut execution_counts: Map<_, usize> =
            interrupted_tasks.map(|task| (get_task_key(task), 0)).collect();
        if !execution_counts.is_empty() {
            for task in self.tasks.iter().filter(|task| is_complete(task)) {
                execution_counts.entry(get_task_key(task)).and_modify(|count| *count += 1);
            }
        }
        let mut log_times = Vec::new();
        for &index in &self.interrupted_indices {
            let task = &mut self.tasks[index];
            if execution_counts[&get_task_key(task)] > 1 {
                log_times.extend([task.start, task.end]);
                *task = create_placeholder(TaskKey::default(), task.kind());
            }
        }
        log_times
    }

    /// Returns the times of the orphan logs whose other log was lost. A task can be in progress when
    /// collection begins or ends, but only as the first or last task of its sequence.
    fn find_unexplained_orphans(&self) -> Vec<Ticks> {
        if self.orphan_logs.is_empty() {
            return Vec::new();
        }
        let empty_bounds = SequenceBounds { first_end: Ticks(u64::MAX), last_start: Ticks(0) };
        let mut sequences = Map::default();
        for log in &self.orphan_logs {
            sequences.insert(self.get_sequence_id(log.key), empty_bounds);
        }
        for task in self.tasks.iter().filter(|task| task.context.is_none()) {
            if let Some(bounds) = sequences.get_mut(&self.get_sequence_id(get_task_key(task))) {
                bounds.first_end = bounds.first_end.min(task.end);
                bounds.last_start = bounds.last_start.max(task.start);
            }
        }
        let unexplained_logs = self.orphan_logs.iter().filter(|log| {
            let bounds = sequences[&self.get_sequence_id(log.key)];
            if log.edge == TaskEdge::Start {
                log.time < bounds.last_start
            } else {
                bounds.first_end < log.time
            }
        });
        unexplained_logs.map(|log| log.time).collect()
    }

    /// A stream runs one task at a time. If the logs contain no stream id, only tasks with the same
    /// task id are known to be sequential.
    fn get_sequence_id(&self, key: TaskKey) -> u32 {
        if self.packing == IdPacking::Wide { key.task } else { key.stream.into() }
    }
}

/// Sets the context count of each whole task. `tasks` must be sorted by start time.
fn count_contexts(tasks: &mut [DeviceTask]) {
    // The last whole task of each stream.
    let mut parents = Vec::<Option<Id<DeviceTask>>>::new();
    for index in (0..tasks.len()).map(Id::new) {
        let DeviceTask { stream_id: stream, id, context, .. } = tasks[index];
        let stream_index = usize::from(stream);
        parents.resize(parents.len().max(stream_index + 1), None);
        if context.is_none() {
            parents[stream_index] = Some(index);
        } else if let Some(parent) = parents[stream_index]
            && tasks[parent].id == id
        {
            tasks[parent].context_count = tasks[parent].context_count.saturating_add(1);
        }
    }
}
