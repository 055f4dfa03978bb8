//! A reorder buffer for step marks.
//!
//! The output is sorted by time, with ties in arrival order, provided that no mark arrives after
//! more than `N` later ones. Each mark is buffered until `N` more have arrived.

use crate::record::track::StepMark;

pub(super) struct ReorderWindow<const N: usize> {
    /// A ring buffer of `len` marks, sorted by time, that starts at `head_index`.
    marks: [StepMark; N],
    head_index: usize,
    len: usize,
}

impl<const N: usize> Default for ReorderWindow<N> {
    fn default() -> Self {
        Self { marks: [StepMark::default(); N], head_index: 0, len: 0 }
    }
}

impl<const N: usize> ReorderWindow<N> {
    /// Inserts `mark`. If the window is full, removes and returns the earliest mark.
    #[inline]
    pub(super) fn push(&mut self, mark: StepMark) -> Option<StepMark> {
        let is_full = self.len == N;
        if is_full && (N == 0 || mark.time < self.get_mut(0).time) {
            return Some(mark);
        }
        let earliest_mark = if is_full { self.pop() } else { None };
        let mut index = self.len;
        while index > 0 && self.get_mut(index - 1).time > mark.time {
            *self.get_mut(index) = *self.get_mut(index - 1);
            index -= 1;
        }
        *self.get_mut(index) = mark;
        self.len += 1;
        earliest_mark
    }

    /// Removes and returns the earliest mark.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<StepMark> {
        self.len = self.len.checked_sub(1)?;
        let earliest_mark = *self.get_mut(0);
        self.head_index = (self.head_index + 1) % N;
        Some(earliest_mark)
    }

    /// Returns the slot at `index`, relative to `head_index`.
    #[inline]
    fn get_mut(&mut self, index: usize) -> &mut StepMark {
        &mut self.marks[(self.head_index + index) % N]
    }
}
