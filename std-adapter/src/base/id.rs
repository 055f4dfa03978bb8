//! Typed indices into the vectors of a profile.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use crate::base::grow::Grow;

/// The index of a `T` in its vector. `Option<Id<T>>` is also four bytes.
pub(crate) struct Id<T>(NonZeroU32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    /// `index` fits in 32 bits because no source has more than `MAX_RECORDS` records.
    #[inline]
    pub fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32), PhantomData)
    }

    /// Appends `item` to `items` and returns its id.
    #[inline]
    pub fn push(items: &mut Vec<T>, item: T) -> Self {
        items.add(item);
        Self::new(items.len() - 1)
    }

    /// Iterates over `items` with their ids.
    pub fn each(items: &[T]) -> impl DoubleEndedIterator<Item = (Self, &T)> {
        items.iter().enumerate().map(|(index, item)| (Self::new(index), item))
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl<T> From<Id<T>> for u64 {
    #[inline]
    fn from(id: Id<T>) -> Self {
        id.index() as u64
    }
}

macro_rules! impl_index_by_id {
    ($($items:ty),*) => {$(
        impl<T> Index<Id<T>> for $items {
            type Output = T;

            #[inline]
            fn index(&self, id: Id<T>) -> &T {
                &self[id.index()]
            }
        }

        impl<T> IndexMut<Id<T>> for $items {
            #[inline]
            fn index_mut(&mut self, id: Id<T>) -> &mut T {
                &mut self[id.index()]
            }
        }
    )*};
}

impl_index_by_id!([T], Vec<T>);

// Derived implementations would require the same traits of `T`.

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Id<T> {}

impl<T> PartialOrd for Id<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Id<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T> Hash for Id<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> std::fmt::Debug for Id<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.index().fmt(f)
    }
}
