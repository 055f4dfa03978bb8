//! Rejects selections that cannot match anything in any dump.

use std::fmt;
use std::time::Duration;

use super::Selection;

/// The reason why a [`Selection`] is invalid.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SelectionError {
    /// The last step is less than the first.
    ReversedSteps {
        /// The start of [`Selection::steps`].
        first: u64,
        /// The end of [`Selection::steps`].
        last: u64,
    },
    /// The time range does not end after its start.
    EmptyTimeRange {
        /// The start of [`Selection::window`].
        start: Duration,
        /// The end of [`Selection::window`].
        end: Duration,
    },
    /// [`Selection::step_pattern`] is no regular expression, for this reason.
    InvalidStepPattern(String),
}

impl fmt::Display for SelectionError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReversedSteps { first, last } => {
                write!(formatter, "the last step ({last}) is before the first ({first})")
            }
            Self::EmptyTimeRange { start, end } => {
                write!(formatter, "the end time ({end:?}) is not after the start time ({start:?})")
            }
            Self::InvalidStepPattern(reason) => write!(formatter, "invalid step pattern: {reason}"),
        }
    }
}

impl std::error::Error for SelectionError {}

impl Selection {
    /// Checks that neither `steps` nor `window` is an empty range, and that `step_pattern` is valid.
    pub fn validate(&self) -> Result<(), SelectionError> {
        if let Some(steps) = &self.steps
            && steps.is_empty()
        {
            return Err(SelectionError::ReversedSteps {
                first: *steps.start(),
                last: *steps.end(),
            });
        }
        if let Some(window) = &self.window
            && window.is_empty()
        {
            return Err(SelectionError::EmptyTimeRange { start: window.start, end: window.end });
        }
        if let Some(Err(error)) = self.step_pattern.as_deref().map(regex::Regex::new) {
            return Err(SelectionError::InvalidStepPattern(error.to_string()));
        }
        Ok(())
    }
}
