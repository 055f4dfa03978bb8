//! Finds iteration boundaries in a stream of step marks.
//!
//! Marks must arrive in time order. Each model is tracked independently:
//!
//! - An iteration starts at the model's start mark or, without one, at the end of the previous
//!   iteration.
//! - It ends at an iteration-end mark or, if the model has none, at the model's end mark.
//! - Pipelined iterations overlap. A mark then belongs to the oldest iteration that has not reached
//!   its tag, and a GetNext span to the newest iteration.
//! - An iteration is treated as aborted if a later one, whose start mark has a different index,
//!   reaches a tag first.
//! - A pair of framework step marks with the same index also forms an iteration.
//! - An iteration whose start or end was not collected is not reported.

mod filter;
mod model;

pub use self::filter::{MarkFilter, MarkOrder};
use self::model::ModelState;
use crate::record::track::{StepMark, Tag};
use crate::storage::{BoundedList, StepStorage, push_or_evict};
use crate::time::Ticks;

/// A completed iteration. Times and durations are in device ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Iteration {
    /// The model id, or [`NO_ID`](crate::record::NO_ID) for a framework step outside a graph.
    pub model: u64,
    /// The 1-based iteration number within the model, or the framework's step number.
    pub number: u64,
    /// The start time.
    pub start: Ticks,
    /// The end time.
    pub end: Ticks,
    /// The start time of the forward pass.
    pub forward_start: Option<Ticks>,
    /// The end time of the backward pass.
    pub backward_end: Option<Ticks>,
    /// The time from the latest iteration end of any model to the start of this forward pass.
    pub data_augmentation: Option<u64>,
}

impl Iteration {
    /// Returns the time from the start to the end of the iteration.
    pub fn duration(&self) -> u64 {
        self.end.duration_since(self.start)
    }

    /// Returns the time from the start of the forward pass to the end of the backward pass.
    pub fn forward_backward_duration(&self) -> Option<u64> {
        Some(self.backward_end?.duration_since(self.forward_start?))
    }

    /// Returns the time from the end of the backward pass to the end of the iteration.
    pub fn refresh_duration(&self) -> Option<u64> {
        Some(self.end.duration_since(self.backward_end?))
    }
}

/// The operation that a [`Span`] measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    /// An all-reduce of gradients.
    AllReduce,
    /// A fetch of input data.
    GetNext,
}

/// A time range within an iteration, delimited by two step marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The operation.
    pub kind: SpanKind,
    /// The start time.
    pub start: Ticks,
    /// The end time.
    pub end: Ticks,
}

/// The completed spans of an iteration, ordered by start time.
pub type Spans<'a> = &'a mut dyn Iterator<Item = Span>;

/// The state machine that converts step marks to iterations.
pub struct Steps<S: StepStorage> {
    /// Sorted by model id.
    models: S::ModelList<ModelState<S>>,
    /// The start marks of in-progress framework steps.
    framework_steps: S::IterationList<StepMark>,
    /// The two latest distinct iteration end times, latest first.
    recent_end_times: [Option<Ticks>; 2],
    overflow_count: u64,
}

impl<S: StepStorage> Default for Steps<S> {
    fn default() -> Self {
        Self {
            models: Default::default(),
            framework_steps: Default::default(),
            recent_end_times: [None; 2],
            overflow_count: 0,
        }
    }
}

impl<S: StepStorage> Steps<S> {
    /// Processes `mark`, and calls `on_iteration` if it completes an iteration.
    #[inline]
    pub fn push(&mut self, mark: &StepMark, on_iteration: impl FnOnce(&Iteration, Spans<'_>)) {
        let mut has_completed_iteration = false;
        let has_capacity = self.dispatch_mark(mark, |iteration, spans| {
            has_completed_iteration = true;
            on_iteration(iteration, spans);
        });
        self.overflow_count += u64::from(!has_capacity);
        let [latest_end_time, _] = self.recent_end_times;
        if has_completed_iteration && latest_end_time != Some(mark.time) {
            self.recent_end_times = [Some(mark.time), latest_end_time];
        }
    }

    /// Returns the number of marks that were dropped, or that evicted an older entry, because a
    /// storage capacity was exceeded.
    pub fn overflow_count(&self) -> u64 {
        self.overflow_count
    }

    /// Passes `mark` to the handler of its tag. Returns false if a capacity was exceeded.
    #[inline]
    fn dispatch_mark(
        &mut self,
        mark: &StepMark,
        on_iteration: impl FnOnce(&Iteration, Spans<'_>),
    ) -> bool {
        match mark.tag {
            Tag::STEP_START => push_or_evict(&mut self.framework_steps, *mark),
            Tag::STEP_END => {
                self.end_framework_step(mark, on_iteration);
                true
            }
            tag if tag <= Tag::ITERATION_END
                || (Tag::ALL_REDUCE..Tag::STEP_START).contains(&tag) =>
            {
                let end_times = self.recent_end_times;
                let Some(model) = self.get_or_insert_model(mark.model) else { return false };
                model.push(
                    mark,
                    || end_times.into_iter().flatten().find(|&end| end < mark.time),
                    on_iteration,
                )
            }
            _ => true,
        }
    }

    /// Returns the state of `model_id`, or `None` if the model is new and the list is full.
    #[inline]
    fn get_or_insert_model(&mut self, model_id: u64) -> Option<&mut ModelState<S>> {
        let index = self.models.partition_point(|model| model.id < model_id);
        if self.models.get(index).is_none_or(|model| model.id != model_id) {
            self.insert_model(index, model_id)?;
        }
        self.models.get_mut(index)
    }

    #[cold]
    fn insert_model(&mut self, index: usize, model_id: u64) -> Option<()> {
        if !self.models.try_push(ModelState::new(model_id)) {
            return None;
        }
        // Rotate the new model from the last slot to `index`.
        let (last_slot, shifted_models) = self.models.get_mut(index..)?.split_last_mut()?;
        for model in shifted_models {
            core::mem::swap(model, last_slot);
        }
        Some(())
    }

    fn end_framework_step(
        &mut self,
        end: &StepMark,
        on_iteration: impl FnOnce(&Iteration, Spans<'_>),
    ) {
        if let Some(start) = self.framework_steps.iter().rfind(|start| start.index == end.index) {
            let iteration = Iteration {
                model: start.model,
                number: start.index,
                start: start.time,
                end: end.time,
                forward_start: None,
                backward_end: None,
                data_augmentation: None,
            };
            on_iteration(&iteration, &mut core::iter::empty());
            self.framework_steps.retain(|start| start.index != end.index);
        }
    }
}
