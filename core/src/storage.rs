//! Caller-selected storage for the state machines.

use core::ops::DerefMut;

/// A list whose capacity may be bounded.
pub trait BoundedList<T>: Default + DerefMut<Target = [T]> {
    /// Appends `item`. Returns false if the list is full.
    #[must_use]
    fn try_push(&mut self, item: T) -> bool;

    /// Retains the items that satisfy `predicate`, preserving their order.
    fn retain(&mut self, predicate: impl FnMut(&T) -> bool);
}

impl<T, const N: usize> BoundedList<T> for heapless::Vec<T, N> {
    #[inline]
    fn try_push(&mut self, item: T) -> bool {
        self.push(item).is_ok()
    }

    #[inline]
    fn retain(&mut self, predicate: impl FnMut(&T) -> bool) {
        heapless::Vec::retain(self, predicate);
    }
}

/// The list types of a [`Steps`](crate::step::Steps) state machine.
pub trait StepStorage {
    /// A list with one entry per model.
    type ModelList<T>: BoundedList<T>;
    /// A list with one entry per in-progress iteration of a model.
    type IterationList<T>: BoundedList<T>;
    /// A list with one entry per all-reduce or GetNext span of a model's in-progress iterations.
    type SpanList<T>: BoundedList<T>;
}

/// Fixed-capacity storage, for use without an allocator. It holds `MODELS` models, each with `OPEN`
/// in-progress iterations and `SPANS` spans.
#[derive(Debug)]
pub struct Fixed<const MODELS: usize = 4, const OPEN: usize = 4, const SPANS: usize = 32>;

impl<const MODELS: usize, const OPEN: usize, const SPANS: usize> StepStorage
    for Fixed<MODELS, OPEN, SPANS>
{
    type ModelList<T> = heapless::Vec<T, MODELS>;
    type IterationList<T> = heapless::Vec<T, OPEN>;
    type SpanList<T> = heapless::Vec<T, SPANS>;
}

/// Appends `item`. If the list is full, evicts the oldest item first and returns false.
pub(crate) fn push_or_evict<T: Copy>(list: &mut impl BoundedList<T>, item: T) -> bool {
    if list.try_push(item) {
        return true;
    }
    remove_first(list);
    // This fails only if the capacity is 0.
    let _ = list.try_push(item);
    false
}

/// Removes the first item, if any, preserving the order of the others.
#[inline]
pub(crate) fn remove_first<T>(list: &mut impl BoundedList<T>) {
    let mut is_past_first = false;
    list.retain(|_| core::mem::replace(&mut is_past_first, true));
}

/// Removes the last item that satisfies `predicate`, preserving the order of the others.
#[inline]
pub(crate) fn remove_last_match<T, const N: usize>(
    list: &mut heapless::Vec<T, N>,
    predicate: impl Fn(&T) -> bool,
) -> Option<T> {
    let index = list.iter().rposition(predicate)?;
    // Shift by swapping, because `Vec::remove` has a panic path.
    let mut removed = list.pop()?;
    for item in list.iter_mut().skip(index).rev() {
        core::mem::swap(item, &mut removed);
    }
    Some(removed)
}
