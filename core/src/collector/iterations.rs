//! Converts step marks to iterations, and accumulates duration statistics per model.

use super::sink::{Loss, Reporter, Sink, Stats};
use super::window::ReorderWindow;
use crate::record::NO_ID;
use crate::record::track::StepMark;
use crate::step::{MarkFilter, MarkOrder, Steps};
use crate::storage::{BoundedList, StepStorage};

pub(super) struct IterationTracker<S: StepStorage, const WINDOW: usize> {
    window: ReorderWindow<WINDOW>,
    /// The last mark that left the window.
    mark_filter: MarkFilter,
    steps: Steps<S>,
    model_stats: S::ModelList<ModelStats>,
    /// The statistics of framework steps, which do not use an entry of `model_stats`.
    framework_stats: Stats,
}

struct ModelStats {
    model_id: u64,
    stats: Stats,
}

impl<S: StepStorage, const WINDOW: usize> Default for IterationTracker<S, WINDOW> {
    fn default() -> Self {
        Self {
            window: ReorderWindow::default(),
            mark_filter: MarkFilter::default(),
            steps: Steps::default(),
            model_stats: Default::default(),
            framework_stats: Stats::default(),
        }
    }
}

impl<S: StepStorage, const WINDOW: usize> IterationTracker<S, WINDOW> {
    #[inline]
    pub(super) fn push(&mut self, mark: StepMark, reporter: &mut Reporter<'_, impl Sink>) {
        if let Some(earliest_mark) = self.window.push(mark) {
            self.process_mark(&earliest_mark, reporter);
        }
    }

    pub(super) fn flush(&mut self, reporter: &mut Reporter<'_, impl Sink>) {
        while let Some(earliest_mark) = self.window.pop() {
            self.process_mark(&earliest_mark, reporter);
        }
    }

    pub(super) fn get_stats(&self, model_id: u64) -> Stats {
        if model_id == u64::from(NO_ID) {
            return self.framework_stats;
        }
        let entry = self.model_stats.iter().find(|entry| entry.model_id == model_id);
        entry.map(|entry| entry.stats).unwrap_or_default()
    }

    /// Passes `mark` to the state machine. A late mark is still processed: otherwise one corrupt
    /// timestamp far in the future would cause all later marks to be dropped.
    fn process_mark(&mut self, mark: &StepMark, reporter: &mut Reporter<'_, impl Sink>) {
        let Self { mark_filter, steps, model_stats, framework_stats, .. } = self;
        match mark_filter.classify_mark(mark) {
            MarkOrder::Repeated => return,
            MarkOrder::Late => reporter.report_loss(Loss::Late, 1),
            MarkOrder::InOrder => {}
        }
        let previous_overflow_count = steps.overflow_count();
        steps.push(mark, |iteration, spans| {
            let stats = if iteration.model == u64::from(NO_ID) {
                Some(framework_stats)
            } else {
                get_or_insert_stats(model_stats, iteration.model)
            };
            reporter.report_loss(Loss::Capacity, stats.is_none().into());
            let mut temporary_stats = Stats::default();
            let stats = stats.unwrap_or(&mut temporary_stats);
            reporter.sink.iteration(iteration, spans, stats);
            stats.add_duration(iteration.duration());
        });
        reporter.report_loss(Loss::Capacity, steps.overflow_count() - previous_overflow_count);
    }
}

/// Returns the statistics of `model_id`, or `None` if the model is new and `entries` is full.
fn get_or_insert_stats(
    entries: &mut impl BoundedList<ModelStats>,
    model_id: u64,
) -> Option<&mut Stats> {
    let existing_index = entries.iter().position(|entry| entry.model_id == model_id);
    let index = existing_index.unwrap_or(entries.len());
    if existing_index.is_none()
        && !entries.try_push(ModelStats { model_id, stats: Stats::default() })
    {
        return None;
    }
    entries.get_mut(index).map(|entry| &mut entry.stats)
}
