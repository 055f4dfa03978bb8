//! Buffers the kernels and PMU readings that a collector reports, until they are joined.

use std::collections::VecDeque;
use std::time::Instant;

use ascprof_core::chip::Chip;
use ascprof_core::code::{ContextType, SqeType};
use ascprof_core::collector::{self, Sink};
use ascprof_core::pmu::{Metric, PmuReading, Scope};
use ascprof_core::task::{TaskKey, TaskKind, TaskRun};
use ascprof_core::time::Ticks;

use super::bounded_map::BoundedMap;
use crate::base::Map;

/// The number of task type codes that a log can encode.
const TASK_TYPE_COUNT: u8 = 64;

#[derive(Default)]
pub(super) struct KernelQueue {
    /// The chip's type code of a task that uses only vector cores.
    vector_type: Option<SqeType>,
    /// The kernels that have not been emitted, each with its arrival time.
    pub pending: VecDeque<(TaskRun, Instant)>,
    pub readings: BoundedMap<ReadingKey, EvaluatedReading>,
    /// For each stream, the task id of its latest context.
    context_tasks: Map<u16, u32>,
    /// The end time of the latest task.
    pub log_time: Ticks,
    /// The earliest end time in the last chunk of counters, or 0 if they have no times.
    pub counter_time: Ticks,
    pub kernel_count: usize,
    pub reading_count: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ReadingKey {
    task: TaskKey,
    /// 0 if the reading has no times.
    end_time: Ticks,
    arrival_index: usize,
}

pub(super) struct EvaluatedReading {
    pub reading: PmuReading,
    pub metrics: Vec<(Metric, f64)>,
}

impl KernelQueue {
    pub fn new(chip: &Chip) -> Self {
        let mut task_types = (0..TASK_TYPE_COUNT).map(SqeType);
        let vector_type = task_types.find(|&code| chip.map_task_type(code) == SqeType::VECTOR);
        Self { vector_type, ..Self::default() }
    }

    /// Returns the key of the reading of `run` that has `scope`.
    pub fn find_reading(&self, run: &TaskRun, scope: Scope) -> Option<ReadingKey> {
        let first = self.iter_readings(run.key, Ticks(0)).next();
        let untimed = first.filter(|(key, _)| key.end_time == Ticks(0));
        // A kernel has at most one reading for each of the two core types.
        let timed = self.iter_readings(run.key, run.start).take(2);
        let overlapping = timed.filter(|(_, entry)| entry.reading.start <= run.end);
        let mut candidates = untimed.into_iter().chain(overlapping);
        candidates.find(|(_, entry)| entry.reading.scope == scope).map(|(key, _)| *key)
    }

    /// Iterates over the readings of `task` that end at or after `min_end_time`.
    fn iter_readings(
        &self,
        task: TaskKey,
        min_end_time: Ticks,
    ) -> impl Iterator<Item = (&ReadingKey, &EvaluatedReading)> {
        let first = ReadingKey { task, end_time: min_end_time, arrival_index: 0 };
        let last = ReadingKey { task, end_time: Ticks(u64::MAX), arrival_index: usize::MAX };
        self.readings.range(first..=last)
    }
}

impl Sink for KernelQueue {
    fn task(&mut self, run: &TaskRun) {
        self.log_time = run.end;
        let is_kernel = match run.kind {
            TaskKind::Context(kind) => {
                self.context_tasks.insert(run.key.stream, run.key.task);
                matches!(
                    kind,
                    ContextType::CUBE
                        | ContextType::VECTOR
                        | ContextType::MIX_AIC
                        | ContextType::MIX_AIV
                )
            }
            TaskKind::Task(kind) => {
                // A task with contexts ends after them, and only the contexts are emitted.
                let has_contexts = self.context_tasks.remove(&run.key.stream) == Some(run.key.task);
                !has_contexts && (kind == SqeType::CORE || Some(kind) == self.vector_type)
            }
        };
        if is_kernel {
            self.kernel_count += 1;
            self.pending.push_back((*run, Instant::now()));
        }
    }

    fn kernel(&mut self, kernel: &collector::Kernel<'_>) {
        let reading = *kernel.reading;
        // The minimum of the chunk is used, so that one damaged timestamp cannot stop the reading.
        if self.counter_time == Ticks(0) || reading.end < self.counter_time {
            self.counter_time = reading.end;
        }
        self.reading_count += 1;
        let key = ReadingKey {
            task: reading.key,
            end_time: reading.end,
            arrival_index: self.reading_count,
        };
        // Invalid counters keep their metric names, which are emitted with null values.
        let terms = kernel.plan().terms().iter();
        let metrics = terms.map(|term| (term.metric(), term.evaluate(&reading.counters))).collect();
        self.readings.insert(key, EvaluatedReading { reading, metrics });
    }
}
