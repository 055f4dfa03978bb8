//! Deduplicates values that are built from repeated records.

use std::hash::{BuildHasher, Hash};

use crate::base::id::Id;
use crate::base::{IndexSet, Map};

/// Computes a 64-bit hash of `value`.
#[inline]
pub(crate) fn digest(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// A bounded cache of values, keyed by the digest of their input.
pub(crate) struct Recent<T>(Map<u64, T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<T: Copy> Recent<T> {
    /// The cache is cleared at this size. That bounds its memory if no value recurs, and keeps the
    /// probability of a digest collision at 2^-50 per lookup.
    const CAPACITY: usize = 1 << 14;

    #[inline]
    pub fn get(&mut self, digest: u64, create_value: impl FnOnce() -> T) -> T {
        if let Some(&value) = self.0.get(&digest) {
            return value;
        }
        if self.0.len() == Self::CAPACITY {
            self.0.clear();
        }
        *self.0.entry(digest).or_insert(create_value())
    }
}

/// A set of distinct values, with a cache from record digests to their ids.
pub(crate) struct Distinct<T> {
    values: IndexSet<T>,
    cache: Recent<Id<T>>,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self { values: IndexSet::default(), cache: Recent::default() }
    }
}

impl<T: Eq + Hash> Distinct<T> {
    #[inline]
    pub fn cached(&mut self, digest: u64, create_value: impl FnOnce() -> T) -> Id<T> {
        self.cache.get(digest, || Id::new(self.values.insert_full(create_value()).0))
    }

    pub fn add(&mut self, value: T) -> Id<T> {
        Id::new(self.values.insert_full(value).0)
    }

    pub fn into_vec(self) -> Vec<T> {
        self.values.into_iter().collect()
    }
}
