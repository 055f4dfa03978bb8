//! Random access to the rows of one table.

use std::ops::Range;

use crate::base::search::find_partition_index;

/// A table whose rows are computed on demand, so that threads can read disjoint index ranges.
///
/// An index may have no row, which lets a table filter its storage without copying it.
pub struct RowSource<'a, R> {
    index_count: usize,
    read_row: Box<dyn Fn(usize) -> Option<R> + Send + Sync + 'a>,
}

impl<'a, R> RowSource<'a, R> {
    /// Creates a table that calls `read_row` with indices below `index_count`.
    pub fn new(
        index_count: usize,
        read_row: impl Fn(usize) -> Option<R> + Send + Sync + 'a,
    ) -> Self {
        Self { index_count, read_row: Box::new(read_row) }
    }

    /// Creates a table of clones of `rows`.
    pub fn from_slice(rows: &'a [R]) -> Self
    where
        R: Clone + Sync,
    {
        Self::new(rows.len(), |index| Some(rows[index].clone()))
    }

    /// Returns the rows that satisfy `predicate`, at the same indices.
    pub fn filter(self, predicate: impl Fn(&R) -> bool + Send + Sync + 'a) -> Self
    where
        R: 'a,
    {
        Self::new(self.index_count, move |index| (self.read_row)(index).filter(&predicate))
    }

    /// The number of indices, which is an upper bound on the number of rows.
    pub fn index_count(&self) -> usize {
        self.index_count
    }

    /// Returns the row at `index`, if there is one.
    #[inline]
    pub fn get(&self, index: usize) -> Option<R> {
        if index < self.index_count { (self.read_row)(index) } else { None }
    }

    /// Iterates over the rows at `indices`.
    pub fn iter_range(&self, indices: Range<usize>) -> impl Iterator<Item = R> {
        indices.filter_map(|index| self.get(index))
    }

    /// Iterates over all rows.
    pub fn iter(&self) -> impl Iterator<Item = R> {
        self.iter_range(0..self.index_count)
    }

    /// Returns the first row that fails `predicate`, by binary search. Every index must have a
    /// row, and the rows that satisfy `predicate` must precede the others.
    pub fn find_partition_row(&self, predicate: impl Fn(&R) -> bool) -> Option<R> {
        self.get(find_partition_index(0..self.index_count, |index| {
            self.get(index).is_some_and(|row| predicate(&row))
        }))
    }
}

impl<R> Default for RowSource<'_, R> {
    fn default() -> Self {
        Self::new(0, |_| None)
    }
}

#[cfg(test)]
mod tests {
    use super::RowSource;

    #[test]
    fn skips_indices_without_row() {
        let rows = RowSource::new(5, |index| (index != 2).then_some(10 * index));
        assert_eq!(rows.iter_range(1..9).collect::<Vec<_>>(), [10, 30, 40]);
    }

    #[test]
    fn finds_first_row_that_fails_predicate() {
        let rows = RowSource::new(7, Some);
        for limit in 0..9 {
            assert_eq!(rows.find_partition_row(|&row| row < limit), (limit < 7).then_some(limit));
        }
    }
}
