//! Reads `ts_track`: iterations, flips, the task logs of the firmware, and the device's mstx marks.

use std::ops::{Deref, DerefMut};

use ascprof_core::chip::{Chip, Scheduler};
use ascprof_core::record::aicpu::{OldModelMark, Report};
use ascprof_core::record::hwts::Message;
use ascprof_core::record::track::{STREAMS, StepMark, Tag, Track, kind};
use ascprof_core::step::{self, MarkFilter, MarkOrder};
use ascprof_core::storage::{List, Storage};
use ascprof_core::task::TaskLog;
use ascprof_core::time::Ticks;
use smallvec::SmallVec;

use super::log_pairing::normalize_task_kind;
use crate::base::Result;
use crate::base::damage::{Loss, Losses};
use crate::base::timing::Stage;
use crate::dump::{Records, Side, each_message};
use crate::link::batches::{StreamFlips, TaskIdFlip};
use crate::model::Steps;
use crate::source;

#[derive(Default)]
pub(crate) struct TrackContents {
    pub steps: Steps,
    pub flips: StreamFlips,
    /// Sorted by time.
    pub user_marks: Vec<StepMark>,
    /// The start and end logs of the tasks that no hardware scheduler logs.
    pub firmware_logs: Vec<TaskLog>,
}

pub(crate) fn read_track(directory: &Side, damage: &Losses) -> Result<TrackContents> {
    let mut parser = TrackParser::default();
    let ai_cpu_marks = read_ai_cpu_marks(directory, damage)?;
    if directory.chip.scheduler == Scheduler::Firmware
        || directory.has(&source::device::VECTOR_TRACK)
        || !ai_cpu_marks.is_empty()
    {
        parser.parse_messages(directory, ai_cpu_marks, damage)?;
        return Ok(parser.contents);
    }
    let _timer = Stage::Steps.time();
    // Marks are nearly always in time order. Otherwise the results of this pass are discarded.
    let mut pass_damage = Losses::default();
    let mut last_mark_time = Ticks(0);
    let mut is_sorted = true;
    let records = Records::<Track>::each(directory, &source::device::TRACK, damage, |chunk| {
        for (index, record) in chunk.numbered() {
            if record.kind == kind::STEP {
                is_sorted &= last_mark_time <= record.time();
                last_mark_time = record.time();
            }
            if is_sorted && let Err(loss) = parser.add_record(record, directory.chip) {
                chunk.all.report(&pass_damage, index, loss);
            }
        }
    })?;
    if !is_sorted {
        parser = TrackParser::default();
        pass_damage = Losses::default();
        let mut sorted_indices: Vec<u32> = (0..records.len() as u32).collect();
        sorted_indices.sort_by_key(|&index| records[index as usize].time());
        for index in sorted_indices.into_iter().map(|index| index as usize) {
            if let Err(loss) = parser.add_record(&records[index], directory.chip) {
                records.report(&pass_damage, index, loss);
            }
        }
    }
    damage.merge(pass_damage);
    Ok(parser.contents)
}

/// Reads the marks of the models that the AI CPU runs from a queue.
fn read_ai_cpu_marks(directory: &Side, damage: &Losses) -> Result<Vec<StepMark>> {
    let records = Records::<Report>::read(directory, &source::device::AI_CPU, damage)?;
    let legacy_records =
        Records::<OldModelMark>::read(directory, &source::device::MODEL_MARKS, damage)?;
    let mut marks: Vec<_> = records.iter().filter_map(Report::step_mark).collect();
    marks.extend(legacy_records.iter().map(OldModelMark::step_mark));
    Ok(marks)
}

#[derive(Default)]
struct TrackParser {
    contents: TrackContents,
    state_machine: step::Steps<HeapStorage>,
    mark_filter: MarkFilter,
}

impl TrackParser {
    /// Parses files whose records vary in size, or whose marks must be merged with other `marks`.
    fn parse_messages(
        &mut self,
        directory: &Side,
        mut marks: Vec<StepMark>,
        damage: &Losses,
    ) -> Result<()> {
        let chip = directory.chip;
        for source in [&source::device::TRACK, &source::device::VECTOR_TRACK] {
            each_message(directory, source, damage, |message| match message {
                Message::Track(record) => {
                    if let Some(mark) = record.step_mark(chip.has_wide_ids()) {
                        marks.push(mark);
                    } else if let Err(loss) = self.add_record(record, chip) {
                        damage.add(&directory.path, 0, loss, 1);
                    }
                }
                Message::Timeline(state) if chip.scheduler == Scheduler::Firmware => {
                    if let Some(log) = state.log() {
                        self.contents.firmware_logs.push(normalize_task_kind(log, chip));
                    }
                }
                _ => {}
            })?;
        }
        marks.sort_by_key(|mark| mark.time);
        for mark in marks {
            if let Err(loss) = self.add_mark(mark) {
                damage.add(&directory.path, 0, loss, 1);
            }
        }
        Ok(())
    }

    #[inline]
    fn add_mark(&mut self, mark: StepMark) -> std::result::Result<(), Loss> {
        let Self { contents, state_machine, mark_filter } = self;
        if mark_filter.classify_mark(&mark) == MarkOrder::Repeated {
            return Ok(());
        }
        if matches!(mark.tag, Tag::MSTX | Tag::MSTX_RANGE) {
            contents.user_marks.push(mark);
        }
        let previous_overflow_count = state_machine.overflows();
        state_machine.push(&mark, |iteration, spans| contents.steps.push(iteration, spans));
        if state_machine.overflows() > previous_overflow_count {
            return Err(Loss::ExcessMarks);
        }
        Ok(())
    }

    #[inline]
    fn add_record(&mut self, record: &Track, chip: &Chip) -> std::result::Result<(), Loss> {
        if let Some(mark) = record.step_mark(chip.has_wide_ids()) {
            return self.add_mark(mark);
        }
        if let Some(flip) = record.flip() {
            let flips = self.contents.flips.entry(flip.stream.get() % STREAMS).or_default();
            flips.push(TaskIdFlip {
                time: record.time(),
                flip_number: flip.number.get(),
                task_id: flip.task.get(),
            });
        } else if !(kind::STEP..=kind::BLOCK_COUNT).contains(&record.kind) {
            return Err(Loss::UnknownRecords);
        } else if chip.tracks_ai_cpu
            && let Some(log) = record.ai_cpu_log()
        {
            self.contents.firmware_logs.push(log);
        }
        Ok(())
    }
}

/// Storage for the iteration state machine. Its capacities are far above real use, and bound the
/// work for each mark.
struct HeapStorage;

impl Storage for HeapStorage {
    type Models<T> = HeapList<T, 4096>;
    type Open<T> = HeapList<T, 256>;
    type Spans<T> = HeapList<T, 4096>;
}

struct HeapList<T, const CAPACITY: usize>(SmallVec<[T; 2]>);

impl<T, const CAPACITY: usize> List<T> for HeapList<T, CAPACITY> {
    fn try_push(&mut self, item: T) -> bool {
        let has_capacity = self.0.len() < CAPACITY;
        if has_capacity {
            self.0.push(item);
        }
        has_capacity
    }

    fn retain(&mut self, mut predicate: impl FnMut(&T) -> bool) {
        self.0.retain(|item| predicate(item));
    }
}

impl<T, const CAPACITY: usize> Default for HeapList<T, CAPACITY> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T, const CAPACITY: usize> Deref for HeapList<T, CAPACITY> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T, const CAPACITY: usize> DerefMut for HeapList<T, CAPACITY> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
