//! A compact list of selected ids, which usually are all ids from some index on.

use std::ops::Range;

use crate::base::grow::Grow;
use crate::base::id::Id;

/// Ascending ids. The last consecutive ids are stored as a range.
#[derive(Debug)]
pub(crate) struct Ids<T> {
    explicit_ids: Vec<Id<T>>,
    trailing_range: Range<usize>,
}

impl<T> Ids<T> {
    /// Selects all `items` from the first that satisfies `has_started`, and the earlier ones that
    /// satisfy `predicate`.
    pub fn from_suffix(
        items: &[T],
        has_started: impl Fn(&T) -> bool,
        predicate: impl Fn(&T) -> bool,
    ) -> Self {
        let start_index = items.partition_point(|item| !has_started(item));
        Self {
            explicit_ids: super::collect_ids(&items[..start_index], predicate),
            trailing_range: start_index..items.len(),
        }
    }

    pub fn len(&self) -> usize {
        self.explicit_ids.len() + self.trailing_range.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the id at `index`, which must be less than [`Self::len`].
    #[inline]
    pub fn at(&self, index: usize) -> Id<T> {
        match self.explicit_ids.get(index) {
            Some(&id) => id,
            None => Id::new(self.trailing_range.start + index - self.explicit_ids.len()),
        }
    }

    pub fn contains(&self, id: Id<T>) -> bool {
        self.trailing_range.contains(&id.index()) || self.explicit_ids.binary_search(&id).is_ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = Id<T>> + Clone {
        self.explicit_ids.iter().copied().chain(self.trailing_range.clone().map(Id::new))
    }

    pub fn retain(&mut self, predicate: impl FnMut(&Id<T>) -> bool) {
        *self = self.iter().filter(predicate).collect();
    }
}

impl<T> FromIterator<Id<T>> for Ids<T> {
    fn from_iter<I: IntoIterator<Item = Id<T>>>(ids: I) -> Self {
        let mut explicit_ids = Vec::new();
        let mut trailing_range = 0..0;
        // Internal iteration is faster than a `for` loop over the nested iterators of calls.
        ids.into_iter().map(Id::index).for_each(|index| {
            if index != trailing_range.end {
                for previous_index in trailing_range.clone() {
                    explicit_ids.add(Id::new(previous_index));
                }
                trailing_range.start = index;
            }
            trailing_range.end = index + 1;
        });
        Self { explicit_ids, trailing_range }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn preserves_collected_ids(indices in prop::collection::btree_set(0..12usize, 0..12)) {
            let expected: Vec<_> = indices.iter().copied().map(Id::<()>::new).collect();
            let ids: Ids<()> = expected.iter().copied().collect();
            prop_assert_eq!(&ids.iter().collect::<Vec<_>>(), &expected);
            prop_assert_eq!((0..ids.len()).map(|index| ids.at(index)).collect::<Vec<_>>(), expected);
            for index in 0..13 {
                prop_assert_eq!(ids.contains(Id::new(index)), indices.contains(&index));
            }
        }
    }
}
