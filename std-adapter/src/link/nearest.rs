//! Nearest-time search, for keys that are reused.

use ascprof_core::time::Ticks;

/// Returns the item with `key` whose time is nearest to `time`. `items` must be sorted by
/// `sort_key`, which returns the key and the time of an item.
pub(super) fn find_nearest<T, K: Ord + Copy>(
    items: &[T],
    key: K,
    time: Ticks,
    sort_key: impl Fn(&T) -> (K, Ticks),
) -> Option<&T> {
    let index = items.partition_point(|item| sort_key(item) < (key, time));
    let neighbors = items[index.saturating_sub(1)..].iter().take(2);
    neighbors.filter(|item| sort_key(item).0 == key).min_by_key(|item| {
        let (_, item_time) = sort_key(item);
        item_time.0.abs_diff(time.0)
    })
}
