//! Matches PMU records with the tasks that have the same ids and overlap them in time.

use ascprof_core::pmu::{Core, PmuReading, PmuRecord, Scope};
use ascprof_core::task::IdPacking;

use crate::base::damage::{DamageCollector, Loss};
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::parallel::{group_by_key, map_chunks_mut};
use crate::base::search::{CachedKeyMap, SearchCursor};
use crate::base::timing::Stage;
use crate::base::{Map, Result};
use crate::dump::{CounterValidator, RecordBatch, ResultDirectory, SourceRecords, is_sampled};
use crate::model::{
    DevicePmu, DeviceTask, KernelCounters, PmuLayout, PmuRecords, SecondaryCoreCounters,
};
use crate::source;

/// The maximum number of tasks and contexts of a stream that can start while a measured task runs.
/// It is a small multiple of the core count, and bounds the search.
const MAX_CONCURRENT_TASKS: usize = 1024;

/// PMU records that are matched with tasks but have no column layout yet.
pub(crate) struct MatchedPmuRecords {
    records: Box<dyn PmuRecords>,
    packing: IdPacking,
    /// One element for each task.
    task_counters: Vec<Option<KernelCounters>>,
    secondary_counters: Vec<SecondaryCoreCounters>,
}

impl MatchedPmuRecords {
    /// Returns `None` if no task has counters.
    pub fn new(
        records: impl PmuRecords + 'static,
        packing: IdPacking,
        task_counters: Vec<Option<KernelCounters>>,
        secondary_counters: Vec<SecondaryCoreCounters>,
    ) -> Option<Self> {
        if task_counters.iter().all(Option::is_none) {
            return None;
        }
        Some(Self { records: Box::new(records), packing, task_counters, secondary_counters })
    }

    /// Invalidates and reports counters that overflowed or have an impossible cycle count.
    pub fn validate_counters(
        &mut self,
        directory: &ResultDirectory,
        tasks: &[DeviceTask],
        damage: &DamageCollector,
    ) {
        let validator = CounterValidator::new(directory);
        map_chunks_mut(&mut self.task_counters, |first_index, chunk| {
            for (task, counters) in tasks[first_index..].iter().zip(chunk) {
                let Some(counters) = counters else { continue };
                let record_index = counters.record.index();
                let Some(reading) = self.records.decode_reading(record_index, self.packing) else {
                    continue;
                };
                if let Some(fault) = validator.find_fault(
                    reading.counters.cycles,
                    reading.overflowed,
                    task.duration_ticks(),
                ) {
                    counters.is_valid = false;
                    let (path, offset) =
                        self.records.locate_record(record_index).unwrap_or((&directory.path, 0));
                    damage.report(path, offset, fault, 1);
                }
            }
        });
    }

    pub fn into_pmu(self, layout: PmuLayout) -> DevicePmu {
        let Self { records, packing, task_counters, secondary_counters } = self;
        DevicePmu { records, id_packing: packing, task_counters, secondary_counters, layout }
    }
}

/// The record of a kernel's primary core type.
struct PrimaryMatch {
    task: Id<DeviceTask>,
    record_index: usize,
    core: Core,
    fault: Option<Loss>,
}

/// The matches of one chunk of records.
#[derive(Default)]
struct ChunkMatches {
    primary_matches: Vec<PrimaryMatch>,
    secondary_counters: Vec<SecondaryCoreCounters>,
    /// The task and the core type of each element of `secondary_counters`.
    secondary_keys: Vec<(Id<DeviceTask>, Core)>,
    unknown_record_indices: Vec<usize>,
}

/// Reads the PMU records of a STARS chip, and matches them with `tasks`.
pub(super) fn read_stars_records<R: PmuRecord + 'static>(
    directory: &ResultDirectory,
    packing: IdPacking,
    tasks: &[DeviceTask],
    damage: &DamageCollector,
) -> Result<Option<MatchedPmuRecords>> {
    let source = &source::device::STARS_COUNTERS;
    if !directory.has_source(source) || is_sampled(directory, Core::Cube) {
        return Ok(None);
    }
    let _timer = Stage::Counters.start_timer();
    let task_index = PmuTaskIndex::new(directory, packing, tasks);
    let mut task_counters = vec![None; tasks.len()];
    let mut primary_cores = vec![None; tasks.len()];
    let mut secondary_counters = Vec::new();
    let mut secondary_keys = Vec::new();
    let records = SourceRecords::<R>::scan_batches(
        directory,
        source,
        damage,
        |chunk, (cursors, matches)| task_index.match_records(chunk, cursors, matches),
        |chunk, (_, matches): &mut (StreamCursors<'_>, ChunkMatches)| {
            for &PrimaryMatch { task, record_index, core, fault } in &matches.primary_matches {
                if primary_cores[task.index()].is_some() {
                    continue;
                }
                primary_cores[task.index()] = Some(core);
                let counters =
                    task_counters[task.index()].insert(KernelCounters::new(record_index));
                if let Some(fault) = fault {
                    counters.is_valid = false;
                    chunk.source_records.report_loss(damage, record_index, fault);
                }
            }
            secondary_counters.append_compact(&mut matches.secondary_counters);
            secondary_keys.append_compact(&mut matches.secondary_keys);
            for &record_index in &matches.unknown_record_indices {
                chunk.source_records.report_loss(damage, record_index, Loss::UnknownRecords);
            }
            Ok(())
        },
    )?;

    for (partial_id, (task, core)) in (0..).map(Id::new).zip(secondary_keys) {
        let Some(counters) = &mut task_counters[task.index()] else { continue };
        if primary_cores[task.index()] == Some(core) {
            continue;
        }
        let total_id = *counters.secondary.get_or_insert(partial_id);
        if total_id != partial_id {
            let partial_sum = secondary_counters[partial_id];
            secondary_counters[total_id].accumulate(&partial_sum);
        }
        let total = &secondary_counters[total_id];
        let fault = task_index.validator.find_fault(
            total.counters.cycles,
            total.has_overflowed,
            tasks[task].duration_ticks(),
        );
        if counters.is_valid
            && let Some(fault) = fault
        {
            counters.is_valid = false;
            records.report_loss(damage, counters.record.index(), fault);
        }
    }
    Ok(MatchedPmuRecords::new(records, packing, task_counters, secondary_counters))
}

/// The tasks that PMU records can refer to, by stream.
struct PmuTaskIndex<'a> {
    tasks: &'a [DeviceTask],
    stream_tasks: Map<u16, Vec<Id<DeviceTask>>>,
    packing: IdPacking,
    validator: CounterValidator,
}

/// The tasks and the search cursor of each stream seen so far. It is reused across chunks, because
/// each of many streams can occur only once in a chunk.
type StreamCursors<'a> = CachedKeyMap<u16, (&'a [Id<DeviceTask>], SearchCursor)>;

impl<'t> PmuTaskIndex<'t> {
    fn new(directory: &ResultDirectory, packing: IdPacking, tasks: &'t [DeviceTask]) -> Self {
        let stream_tasks =
            group_by_key(tasks.len(), |index| Some((tasks[index].stream_id, Id::new(index))));
        Self { tasks, stream_tasks, packing, validator: CounterValidator::new(directory) }
    }

    fn match_records<'a, R: PmuRecord>(
        &'a self,
        chunk: RecordBatch<'_, R>,
        cursors: &mut StreamCursors<'a>,
        matches: &mut ChunkMatches,
    ) {
        let tasks = self.tasks;
        let mut matched_task = None::<Id<DeviceTask>>;
        matches.clear();
        for (record_index, record) in chunk.iter_indexed() {
            let Some(reading) = record.decode_reading(self.packing) else {
                matches.unknown_record_indices.push(record_index);
                continue;
            };
            // The block records of one kernel are consecutive.
            let is_same_task = matched_task.is_some_and(|task| {
                is_match(&tasks[task], &reading) && reading.end <= tasks[task].end
            });
            if !is_same_task {
                matched_task = self.find_task(&reading, cursors);
            }
            let Some(task) = matched_task else { continue };
            match reading.scope {
                Scope::Main => {
                    let fault = self.validator.find_fault(
                        reading.counters.cycles,
                        reading.overflowed,
                        tasks[task].duration_ticks(),
                    );
                    matches.primary_matches.push(PrimaryMatch {
                        task,
                        record_index,
                        core: reading.core,
                        fault,
                    });
                }
                Scope::Secondary | Scope::Block => matches.add_secondary_reading(task, &reading),
                Scope::RedundantBlock => {}
            }
        }
    }

    /// Returns the latest task that matches `reading`.
    #[inline(always)]
    fn find_task<'a>(
        &'a self,
        reading: &PmuReading,
        cursors: &mut StreamCursors<'a>,
    ) -> Option<Id<DeviceTask>> {
        let tasks = self.tasks;
        let stream = reading.key.stream;
        let (stream_tasks, cursor) = cursors.get_or_insert_with(stream, || {
            (self.stream_tasks.get(&stream).map_or(&[][..], Vec::as_slice), SearchCursor::default())
        });
        let started_count =
            cursor.partition_point(stream_tasks, |&task| tasks[task].start <= reading.end);
        let candidates = stream_tasks[..started_count].iter().rev().take(MAX_CONCURRENT_TASKS);
        candidates.copied().find(|&task| is_match(&tasks[task], reading))
    }
}

/// Returns whether `task` has the ids of `reading` and overlaps it in time.
#[inline(always)]
fn is_match(task: &DeviceTask, reading: &PmuReading) -> bool {
    task.id == reading.key.task
        && task.context == reading.key.context
        && task.stream_id == reading.key.stream
        && reading.start <= task.end
        && task.start <= reading.end
}

impl ChunkMatches {
    fn clear(&mut self) {
        self.primary_matches.clear();
        self.secondary_counters.clear();
        self.secondary_keys.clear();
        self.unknown_record_indices.clear();
    }

    #[inline(always)]
    fn add_secondary_reading(&mut self, task: Id<DeviceTask>, reading: &PmuReading) {
        let PmuReading { scope, core, counters, overflowed, start, end, .. } = *reading;
        let ticks = (scope == Scope::Secondary).then(|| end.duration_since(start));
        let secondary = SecondaryCoreCounters {
            counters,
            duration_ticks: ticks,
            record_count: 1,
            has_overflowed: overflowed,
        };
        // The blocks of the two core types can alternate, so the last two sums are candidates.
        let mut recent_sums =
            self.secondary_keys.iter().zip(&mut self.secondary_counters).rev().take(2);
        match recent_sums.find(|(key, _)| scope == Scope::Block && **key == (task, core)) {
            Some((_, sum)) => sum.accumulate(&secondary),
            None => {
                self.secondary_keys.push((task, core));
                self.secondary_counters.push(secondary);
            }
        }
    }
}
