//! Pairs start and end logs, and accumulates task duration statistics.

use core::mem;

use super::sink::{Loss, Reporter, Sink, Stats};
use crate::storage::{push_or_evict, remove_last_match};
use crate::task::{LogPairer, TaskKey, TaskLog, UnpairedLog, UnpairedLogMap};

#[derive(Default)]
pub(super) struct TaskTracker<const N: usize> {
    pairer: LogPairer<BoundedLogMap<N>>,
    pub(super) stats: Stats,
}

impl<const N: usize> TaskTracker<N> {
    pub(super) fn push(&mut self, log: &TaskLog, reporter: &mut Reporter<'_, impl Sink>) {
        if let Some(run) = self.pairer.push(log) {
            self.stats.add_duration(run.end.duration_since(run.start));
            reporter.sink.task(&run);
        }
        reporter.report_loss(Loss::Unpaired, mem::take(&mut self.pairer.orphan_count));
        reporter.report_loss(Loss::Capacity, mem::take(&mut self.pairer.overflow_count));
    }

    pub(super) fn finish(&mut self, reporter: &mut Reporter<'_, impl Sink>) {
        let entries = &mut self.pairer.unpaired_logs.entries;
        reporter.report_loss(Loss::Unpaired, entries.len() as u64);
        entries.clear();
    }
}

/// Unpaired logs, oldest first. A full map evicts its oldest entry, so logs whose matching log was
/// lost cannot fill it permanently. Few tasks run concurrently, so the linear search is short.
#[derive(Default)]
struct BoundedLogMap<const N: usize> {
    entries: heapless::Vec<(TaskKey, UnpairedLog), N>,
}

impl<const N: usize> UnpairedLogMap for BoundedLogMap<N> {
    #[inline]
    fn remove_log(&mut self, key: &TaskKey) -> Option<UnpairedLog> {
        let (_, log) = remove_last_match(&mut self.entries, |(entry_key, _)| entry_key == key)?;
        Some(log)
    }

    #[inline]
    fn insert_log(&mut self, key: TaskKey, log: UnpairedLog) -> bool {
        push_or_evict(&mut self.entries, (key, log))
    }
}
