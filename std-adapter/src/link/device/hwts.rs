//! Reads the tasks and PMU records of chips before STARS, whose PMU records have no timestamp.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;

use ascprof_core::chip::Scheduler;
use ascprof_core::code::Sqe;
use ascprof_core::pmu::{Core, PmuRecord, Reading};
use ascprof_core::record::hwts::{EventCount, Log, Message, Pmu};
use ascprof_core::task::{IdPacking, TaskKind, TaskLog};

use super::TasksAndPmuRecords;
use super::log_pairing::DeviceTaskBuilder;
use super::pmu::MatchedPmuRecords;
use crate::base::damage::Losses;
use crate::base::id::Id;
use crate::base::timing::Stage;
use crate::base::{Map, Result};
use crate::dump::{Records, Side, each_message, is_sampled};
use crate::model::{KernelCounters, PmuRecords, Task};
use crate::source::Source;
use crate::source::device::{CORE_COUNTERS, HWTS_LOGS, TRACK, VECTOR_COUNTERS, VECTOR_LOGS};

/// HWTS records have a field for each id, so they ignore the packing.
const UNUSED_PACKING: IdPacking = IdPacking::Folded;

/// `firmware_logs` are the task logs from `ts_track`.
pub(super) fn read_tasks(
    directory: &Side,
    firmware_logs: Vec<TaskLog>,
    damage: &Losses,
) -> Result<TasksAndPmuRecords> {
    let mut builder = DeviceTaskBuilder::new(directory, UNUSED_PACKING, damage);
    let log_files = [builder.read_logs::<Log>(&HWTS_LOGS)?, builder.read_logs(&VECTOR_LOGS)?];
    builder.add_logs(firmware_logs);
    let tasks = builder.build(&log_files);
    drop(log_files);

    let mut pmu_records = if directory.chip.scheduler == Scheduler::Firmware {
        let mut records = Vec::new();
        read_pmu_messages(directory, &TRACK, &mut records, damage)?;
        if !is_sampled(directory, Core::Cube) {
            read_pmu_messages(directory, &CORE_COUNTERS, &mut records, damage)?;
        }
        match_pmu_records([0..records.len(), 0..0], records, &tasks)
    } else {
        let cube = read_pmu_file(directory, &CORE_COUNTERS, Core::Cube, damage)?;
        let vector = read_pmu_file(directory, &VECTOR_COUNTERS, Core::Vector, damage)?;
        let file_ranges = [0..cube.len(), cube.len()..cube.len() + vector.len()];
        match_pmu_records(file_ranges, CubeAndVectorRecords { cube, vector }, &tasks)
    };
    if let Some(pmu_records) = &mut pmu_records {
        pmu_records.validate_counters(directory, &tasks, damage);
    }
    Ok((tasks, pmu_records))
}

/// Appends the PMU records among the firmware messages of `source` to `records`.
fn read_pmu_messages(
    directory: &Side,
    source: &Source,
    records: &mut Vec<EventCount>,
    damage: &Losses,
) -> Result<()> {
    each_message(directory, source, damage, |message| {
        if let Message::Counts(record) = message {
            records.push(*record);
        }
    })
}

/// Reads the per-task records of `source`. There are none if `core` is profiled by sampling.
fn read_pmu_file(
    directory: &Side,
    source: &Source,
    core: Core,
    damage: &Losses,
) -> Result<Records<Pmu>> {
    if is_sampled(directory, core) {
        return Ok(Records::default());
    }
    Records::read(directory, source, damage)
}

/// The PMU records of both core types. The indices of `vector` follow those of `cube`.
struct CubeAndVectorRecords {
    cube: Records<Pmu>,
    vector: Records<Pmu>,
}

impl PmuRecords for CubeAndVectorRecords {
    fn reading(&self, index: usize, packing: IdPacking) -> Option<Reading> {
        match index.checked_sub(self.cube.len()) {
            None => self.cube[index].reading(packing),
            Some(vector_index) => {
                Some(Reading { core: Core::Vector, ..self.vector[vector_index].reading(packing)? })
            }
        }
    }

    fn location(&self, index: usize) -> Option<(&Path, u64)> {
        match index.checked_sub(self.cube.len()) {
            None => Some(self.cube.location(index)),
            Some(vector_index) => Some(self.vector.location(vector_index)),
        }
    }
}

/// Matches `records` with `tasks` by order. Within each of `file_ranges`, the records of a stream
/// are in execution order.
fn match_pmu_records(
    file_ranges: [Range<usize>; 2],
    records: impl PmuRecords + 'static,
    tasks: &[Task],
) -> Option<MatchedPmuRecords> {
    let _timer = Stage::Counters.time();
    let mut task_counters = vec![None; tasks.len()];
    for file_range in file_ranges.into_iter().filter(|range| !range.is_empty()) {
        let mut streams = Map::<u16, StreamAligner>::default();
        for index in file_range {
            let key = records.reading(index, UNUSED_PACKING)?.key;
            let stream = streams.entry(key.stream).or_default();
            stream.records.push(PmuRecordKey { task_id: key.task, index: index as u32 });
            stream.pending_by_id.entry(key.task).or_default().record_count += 1;
        }
        for (task_index, task) in Id::each(tasks) {
            if task_counters[task_index.index()].is_none()
                && can_have_counters(task)
                && let Some(stream) = streams.get_mut(&task.stream)
                && let Some(pending) = stream.pending_by_id.get_mut(&task.id)
            {
                pending.tasks.push_back(task_index);
            }
        }
        for (task, record_index) in streams.into_values().flat_map(StreamAligner::align_records) {
            task_counters[task.index()] = Some(KernelCounters::new(record_index as usize));
        }
    }
    MatchedPmuRecords::new(records, UNUSED_PACKING, task_counters, Vec::new())
}

fn can_have_counters(task: &Task) -> bool {
    matches!(task.kind(), TaskKind::Task(Sqe::CORE | Sqe::VECTOR | Sqe::OTHER))
}

/// The PMU records and the tasks of one stream.
#[derive(Default)]
struct StreamAligner {
    records: Vec<PmuRecordKey>,
    pending_by_id: Map<u32, PendingMatches>,
}

struct PmuRecordKey {
    task_id: u32,
    index: u32,
}

/// The unmatched records and tasks with one task id.
#[derive(Default)]
struct PendingMatches {
    record_count: usize,
    tasks: VecDeque<Id<Task>>,
}

impl PendingMatches {
    /// Discards the tasks up to and including `last_task`, and returns the next one.
    fn advance_past(&mut self, last_task: Option<Id<Task>>) -> Option<Id<Task>> {
        while self.tasks.front().is_some_and(|&task| Some(task) <= last_task) {
            self.tasks.pop_front();
        }
        self.tasks.front().copied()
    }
}

impl StreamAligner {
    /// Returns pairs of a task and a record index. Each record gets the first task with its id after
    /// the task of the previous record. A lost record or log thus affects only one kernel, and does
    /// not shift the counters of the others.
    fn align_records(self) -> Vec<(Id<Task>, u32)> {
        let Self { records, mut pending_by_id } = self;
        let mut pairs = Vec::with_capacity(records.len());
        let mut last_task = None;
        for (index, record) in records.iter().enumerate() {
            let next_record_task = records
                .get(index + 1)
                .and_then(|next| pending_by_id.get_mut(&next.task_id)?.advance_past(last_task));
            let pending = pending_by_id.entry(record.task_id).or_default();
            let task = pending.advance_past(last_task);
            let is_log_lost = pending.record_count > pending.tasks.len()
                && next_record_task.is_some_and(|next| Some(next) < task);
            pending.record_count -= 1;
            if !is_log_lost && let Some(task) = task {
                pairs.push((task, record.index));
                last_task = Some(task);
            }
        }
        pairs
    }
}
