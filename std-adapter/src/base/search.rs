//! Searches and maps that are optimized for locality between successive lookups.

use std::hash::Hash;
use std::ops::Range;

use ascprof_core::time::{CounterClock, Nanos, Ticks};

use crate::base::IndexMap;

/// The number of equal items that are scanned linearly before an exponential search starts.
const LINEAR_SCAN_LEN: usize = 4;

/// The number of slots in the cache of a [`CachedKeyMap`].
const CACHE_SLOT_COUNT: usize = 16;

/// Starts each search at the result of the previous one. A join of nearly sorted sequences then
/// costs little more than a merge, and a join of unsorted ones no more than binary searches.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SearchCursor {
    index: usize,
}

impl SearchCursor {
    /// Equivalent to `items.partition_point(predicate)`.
    #[inline(always)]
    pub fn partition_point<T>(&mut self, items: &[T], predicate: impl Fn(&T) -> bool) -> usize {
        // The result is usually `self.index` or one of the next two, which needs no branch to count.
        let neighbors = items.get(self.index.wrapping_sub(1)..self.index + 3);
        if let Some([previous, first, second, third]) = neighbors
            && predicate(previous) & !predicate(third)
        {
            self.index += usize::from(predicate(first)) + usize::from(predicate(second));
            return self.index;
        }
        if items.is_empty() { 0 } else { self.search_exponentially(items, predicate) }
    }

    #[inline(never)]
    fn search_exponentially<T>(&mut self, items: &[T], predicate: impl Fn(&T) -> bool) -> usize {
        let start_index = self.index.min(items.len());
        let mut low = start_index;
        let mut high = start_index;
        let mut stride = 1;
        while high < items.len() && predicate(&items[high]) {
            low = high + 1;
            high = (high + stride).min(items.len());
            stride *= 2;
        }
        while stride == 1 && low > 0 && !predicate(&items[low - 1]) {
            high = low - 1;
            low = low.saturating_sub(2 * (start_index - high));
        }
        self.index = low + items[low..high].partition_point(predicate);
        self.index
    }

    /// Returns the items whose `key` equals `target`. `items` must be sorted by `key`.
    #[inline(always)]
    pub fn find_equal_range<'a, T, K: Ord>(
        &mut self,
        items: &'a [T],
        target: K,
        key: impl Fn(&T) -> K,
    ) -> &'a [T] {
        // Usually one item matches, and it follows the previous match.
        if let Some([previous, item, next]) = items.get(self.index..self.index + 3)
            && key(item) == target
            && key(previous) != target
            && key(next) != target
        {
            self.index += 1;
            return std::slice::from_ref(item);
        }
        let remaining = &items[self.partition_point(items, |item| key(item) < target)..];
        let count =
            match remaining.iter().take(LINEAR_SCAN_LEN).position(|item| key(item) != target) {
                Some(count) => count,
                None => Self::default().search_exponentially(remaining, |item| key(item) == target),
            };
        &remaining[..count]
    }
}

/// A map for integer keys that mostly repeat, or alternate among a few values.
pub(crate) struct CachedKeyMap<K, V> {
    entries: IndexMap<K, V>,
    /// The index in `entries` of the most recent key, for each value of a key's low bits.
    cached_indices: [usize; CACHE_SLOT_COUNT],
}

impl<K, V> Default for CachedKeyMap<K, V> {
    fn default() -> Self {
        Self { entries: IndexMap::default(), cached_indices: Default::default() }
    }
}

impl<K: Copy + Eq + Hash + Into<u64>, V> CachedKeyMap<K, V> {
    /// Returns the value of `key`. Inserts the result of `create_value` if `key` is absent.
    #[inline(always)]
    pub fn get_or_insert_with(&mut self, key: K, create_value: impl FnOnce() -> V) -> &mut V {
        let slot = key.into() as usize % CACHE_SLOT_COUNT;
        let cached_entry = self.entries.get_index(self.cached_indices[slot]);
        if cached_entry.is_none_or(|(cached_key, _)| *cached_key != key) {
            self.cached_indices[slot] = self.find_or_insert_index(key, create_value);
        }
        &mut self.entries[self.cached_indices[slot]]
    }

    #[inline(never)]
    fn find_or_insert_index(&mut self, key: K, create_value: impl FnOnce() -> V) -> usize {
        let index = self.entries.get_index_of(&key);
        index.unwrap_or_else(|| self.entries.insert_full(key, create_value()).0)
    }

    /// Iterates over the entries in insertion order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.entries.iter_mut()
    }

    /// Returns the entries in insertion order.
    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.entries.into_iter()
    }
}

/// Returns the first tick of `clock` that is not before `time`.
pub(crate) fn find_first_tick(clock: &CounterClock, time: Nanos) -> Ticks {
    let mut candidates = 0..u64::MAX;
    while !candidates.is_empty() {
        let middle = candidates.start.midpoint(candidates.end);
        if clock.convert_timestamp(Ticks(middle)) < time {
            candidates.start = middle + 1;
        } else {
            candidates.end = middle;
        }
    }
    Ticks(candidates.start)
}

/// Returns the first of `indices` that does not satisfy `predicate`, or their end.
pub(crate) fn find_partition_index(
    mut indices: Range<usize>,
    predicate: impl Fn(usize) -> bool,
) -> usize {
    while !indices.is_empty() {
        let middle = indices.start.midpoint(indices.end);
        if predicate(middle) {
            indices.start = middle + 1;
        } else {
            indices.end = middle;
        }
    }
    indices.start
}

#[cfg(test)]
mod tests {
    use super::SearchCursor;

    #[test]
    fn matches_binary_search_from_any_start_index() {
        let items: Vec<u32> = (0..40).map(|n| if n < 30 { n / 3 } else { n - 19 }).collect();
        for start_index in 0..45 {
            for target in 0..22 {
                let cursor = SearchCursor { index: start_index };
                let index = cursor.clone().partition_point(&items, |&item| item < target);
                assert_eq!(index, items.partition_point(|&item| item < target));
                let expected: Vec<_> =
                    items.iter().copied().filter(|&item| item == target).collect();
                assert_eq!(cursor.clone().find_equal_range(&items, target, |&item| item), expected);
            }
        }
    }
}
