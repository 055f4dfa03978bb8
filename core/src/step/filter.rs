//! Detects repeated and late step marks.

use crate::record::track::StepMark;

/// The relation of a step mark to the preceding one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkOrder {
    /// The mark is new, and not earlier than the preceding one.
    InOrder,
    /// The mark is earlier than the preceding one.
    Late,
    /// The mark equals the preceding one and must be dropped. Firmware sometimes reports one twice.
    Repeated,
}

/// Compares each mark of a stream with the preceding one.
#[derive(Clone, Copy, Debug, Default)]
pub struct MarkFilter {
    previous: Option<StepMark>,
}

impl MarkFilter {
    /// Classifies `mark`, and stores it for the next call.
    #[inline]
    pub fn classify_mark(&mut self, mark: &StepMark) -> MarkOrder {
        match self.previous.replace(*mark) {
            Some(previous) if previous == *mark => MarkOrder::Repeated,
            Some(previous) if previous.time > mark.time => MarkOrder::Late,
            _ => MarkOrder::InOrder,
        }
    }
}
