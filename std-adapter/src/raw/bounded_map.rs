//! An ordered map that evicts its oldest entries.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeBounds;

/// The maximum number of evictable entries: several times the capacity of a device's queues.
const CAPACITY: usize = 1 << 16;

pub(super) struct BoundedMap<K, V> {
    entries: BTreeMap<K, V>,
    /// The keys of evictable entries, oldest first.
    eviction_queue: VecDeque<K>,
}

impl<K, V> Default for BoundedMap<K, V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), eviction_queue: VecDeque::new() }
    }
}

impl<K: Ord + Copy, V> BoundedMap<K, V> {
    /// Inserts an entry that is evicted after [`CAPACITY`] further calls.
    pub fn insert(&mut self, key: K, value: V) {
        if self.eviction_queue.len() == CAPACITY
            && let Some(oldest_key) = self.eviction_queue.pop_front()
        {
            self.entries.remove(&oldest_key);
        }
        self.eviction_queue.push_back(key);
        self.entries.insert(key, value);
    }

    /// Inserts an entry that is never evicted.
    pub fn insert_permanent(&mut self, key: K, value: V) {
        self.entries.insert(key, value);
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.remove(key)
    }

    pub fn range(&self, keys: impl RangeBounds<K>) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.entries.range(keys)
    }
}
