//! The iteration state of one model.

use super::{Iteration, Span, SpanKind, Spans};
use crate::record::track::{StepMark, Tag};
use crate::storage::{BoundedList, StepStorage, push_or_evict, remove_first};
use crate::time::Ticks;

pub(super) struct ModelState<S: StepStorage> {
    pub(super) id: u64,
    completed_count: u64,
    /// The start time of the next iteration if it has no start mark.
    last_end_time: Option<Ticks>,
    /// The number of executions whose iteration has ended but whose model-end mark has not arrived.
    pending_model_end_count: u32,
    /// Oldest first, with consecutive serial numbers.
    open_iterations: S::IterationList<OpenIteration>,
    spans: S::SpanList<SpanEntry>,
    next_serial: u32,
}

/// An in-progress iteration.
#[derive(Clone, Copy)]
struct OpenIteration {
    serial: u32,
    /// The highest tag that the iteration has reached.
    last_tag: Tag,
    /// The low 16 bits of the index in its first mark.
    mark_index: u16,
    start: Option<Ticks>,
    forward_start: Option<Ticks>,
    backward_end: Option<Ticks>,
    data_augmentation: Option<u64>,
}

/// A span of an in-progress iteration.
struct SpanEntry {
    span: Span,
    iteration_serial: u32,
    stream_id: u16,
    is_closed: bool,
}

impl<S: StepStorage> ModelState<S> {
    pub(super) fn new(id: u64) -> Self {
        Self {
            id,
            completed_count: 0,
            last_end_time: None,
            pending_model_end_count: 0,
            open_iterations: Default::default(),
            spans: Default::default(),
            next_serial: 0,
        }
    }

    /// Processes `mark`. Returns false if a storage capacity was exceeded.
    ///
    /// `find_previous_end` returns the latest iteration end of any model before `mark`.
    #[inline]
    pub(super) fn push(
        &mut self,
        mark: &StepMark,
        find_previous_end: impl FnOnce() -> Option<Ticks>,
        on_iteration: impl FnOnce(&Iteration, Spans<'_>),
    ) -> bool {
        if (Tag::MODEL_END..=Tag::ITERATION_END).contains(&mark.tag) {
            self.discard_aborted_iterations(mark);
        }
        match mark.tag {
            Tag::MODEL_START => {
                // Spans between two executions of the model belong to neither.
                self.discard_iterations_while(|open| {
                    open.start.is_none() && open.last_tag == Tag::MODEL_START
                });
                self.begin_iteration(mark, Some(mark.time))
            }
            Tag::FORWARD_START | Tag::BACKWARD_END => {
                self.record_phase_mark(mark, find_previous_end)
            }
            Tag::ITERATION_END => {
                let has_start_mark =
                    self.open_iterations.first().is_some_and(|open| open.start.is_some());
                self.pending_model_end_count =
                    self.pending_model_end_count.saturating_add(has_start_mark.into());
                self.finish_oldest_iteration(mark.time, on_iteration);
                true
            }
            Tag::MODEL_END => {
                self.discard_iterations_while(|open| open.start.is_none());
                if self.pending_model_end_count > 0 {
                    self.pending_model_end_count -= 1;
                } else if !self.open_iterations.is_empty() {
                    self.finish_oldest_iteration(mark.time, on_iteration);
                    self.last_end_time = None;
                }
                true
            }
            _ => self.record_span_mark(mark),
        }
    }

    /// Discards the older iterations that the iteration of `mark` has passed. Pipelined iterations
    /// reach each tag in order, so those were aborted. Only the mark index distinguishes an abort
    /// from pipelining.
    #[inline]
    fn discard_aborted_iterations(&mut self, mark: &StepMark) {
        let is_end = matches!(mark.tag, Tag::MODEL_END | Tag::ITERATION_END);
        let mark_index = mark.index as u16;
        if self.open_iterations.len() > 1
            && self.open_iterations.iter().any(|open| open.mark_index == mark_index)
        {
            self.discard_iterations_while(|open| {
                open.mark_index != mark_index && (is_end || open.last_tag < mark.tag)
            });
        }
    }

    /// Opens an iteration. Returns false if the oldest iteration was evicted.
    #[inline]
    fn begin_iteration(&mut self, mark: &StepMark, start: Option<Ticks>) -> bool {
        let iteration = OpenIteration {
            serial: self.next_serial,
            last_tag: Tag::MODEL_START,
            mark_index: mark.index as u16,
            start,
            forward_start: None,
            backward_end: None,
            data_augmentation: None,
        };
        self.next_serial = self.next_serial.wrapping_add(1);
        let oldest_serial = self.open_iterations.first().map(|open| open.serial);
        let has_capacity = push_or_evict(&mut self.open_iterations, iteration);
        if !has_capacity {
            self.spans.retain(|entry| Some(entry.iteration_serial) != oldest_serial);
        }
        has_capacity
    }

    /// Records a forward-start or backward-end mark in the oldest iteration that has not reached
    /// its tag. Returns false if a capacity was exceeded.
    #[inline]
    fn record_phase_mark(
        &mut self,
        mark: &StepMark,
        find_previous_end: impl FnOnce() -> Option<Ticks>,
    ) -> bool {
        let has_iteration = self.open_iterations.iter().any(|open| open.last_tag < mark.tag);
        let has_capacity = if has_iteration { true } else { self.begin_iteration(mark, None) };
        if let Some(open) = self.open_iterations.iter_mut().find(|open| open.last_tag < mark.tag) {
            open.last_tag = mark.tag;
            if mark.tag == Tag::FORWARD_START {
                open.forward_start = Some(mark.time);
                open.data_augmentation =
                    find_previous_end().map(|end| mark.time.duration_since(end));
            } else {
                open.backward_end = Some(mark.time);
            }
        }
        has_capacity
    }

    /// Opens a span for an even tag, and closes one for an odd tag. Returns false if a capacity was
    /// exceeded.
    #[inline]
    fn record_span_mark(&mut self, mark: &StepMark) -> bool {
        let kind = if mark.tag < Tag::GET_NEXT { SpanKind::AllReduce } else { SpanKind::GetNext };
        if mark.tag.0 % 2 == 1 {
            self.close_span(kind, mark);
            return true;
        }
        let has_capacity =
            if self.open_iterations.is_empty() { self.begin_iteration(mark, None) } else { true };
        let iteration = match kind {
            SpanKind::AllReduce => self.open_iterations.first(),
            SpanKind::GetNext => self.open_iterations.last(),
        };
        let Some(iteration) = iteration else { return false };
        let is_stored = self.spans.try_push(SpanEntry {
            span: Span { kind, start: mark.time, end: mark.time },
            iteration_serial: iteration.serial,
            stream_id: mark.stream,
            is_closed: false,
        });
        is_stored && has_capacity
    }

    /// Closes the latest span of `kind` on the stream of `mark`, unless it is already closed.
    #[inline]
    fn close_span(&mut self, kind: SpanKind, mark: &StepMark) {
        let mut entries = self.spans.iter_mut();
        let latest_entry =
            entries.rfind(|entry| entry.stream_id == mark.stream && entry.span.kind == kind);
        if let Some(entry) = latest_entry
            && !entry.is_closed
        {
            entry.span.end = mark.time;
            entry.is_closed = true;
        }
    }

    /// Ends the oldest iteration at `end`, and calls `on_iteration` if its start time is known.
    #[inline]
    fn finish_oldest_iteration(
        &mut self,
        end: Ticks,
        on_iteration: impl FnOnce(&Iteration, Spans<'_>),
    ) {
        let oldest = self.open_iterations.first();
        let previous_end = self.last_end_time.replace(end);
        if let Some(start) = oldest.and_then(|open| open.start).or(previous_end) {
            self.completed_count += 1;
            let iteration = Iteration {
                model: self.id,
                number: self.completed_count,
                start,
                end,
                forward_start: oldest.and_then(|open| open.forward_start),
                backward_end: oldest.and_then(|open| open.backward_end),
                data_augmentation: oldest.and_then(|open| open.data_augmentation),
            };
            let serial = oldest.map(|open| open.serial);
            let closed_entries = self
                .spans
                .iter()
                .filter(|entry| entry.is_closed && Some(entry.iteration_serial) == serial);
            on_iteration(&iteration, &mut closed_entries.map(|entry| entry.span));
        }
        self.discard_oldest_iteration();
    }

    #[inline]
    fn discard_iterations_while(&mut self, predicate: impl Fn(&OpenIteration) -> bool) {
        while self.open_iterations.first().is_some_and(&predicate) {
            self.discard_oldest_iteration();
        }
    }

    #[inline]
    fn discard_oldest_iteration(&mut self) {
        if let Some(&OpenIteration { serial, .. }) = self.open_iterations.first() {
            self.spans.retain(|entry| entry.iteration_serial != serial);
            remove_first(&mut self.open_iterations);
        }
    }
}
