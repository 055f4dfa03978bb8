//! The kernels of a device as a sequence of symbols.

use std::cell::RefCell;
use std::ops::Range;

use ascprof_core::time::Nanos;

use crate::base::distinct::compute_digest;
use crate::base::search::SearchCursor;
use crate::base::{IndexSet, StringId, Strings};
use crate::dataset::{LaunchSource, OperationKind, OperationRow, RowSource};

/// The named kernels that compute, by start time. A position is an index in this sequence.
///
/// Parts are compared as multisets, because concurrent streams reorder their kernels.
pub(super) struct KernelSequence<'a> {
    pub operations: RowSource<'a, OperationRow>,
    /// For each position, an index in `names`. Equal for kernels of one name and stream.
    pub symbols: Vec<u32>,
    pub names: Vec<&'a str>,
    operation_indices: Vec<u32>,
    /// For each position and the end, the sum of the hashes of the preceding symbols.
    prefix_hashes: Vec<u64>,
    /// A counter for each symbol. All are 0 between calls.
    scratch_counts: RefCell<Vec<u32>>,
}

impl<'a> KernelSequence<'a> {
    pub fn new(operations: RowSource<'a, OperationRow>, strings: &'a Strings) -> Self {
        let capacity = operations.index_count();
        let mut keys = IndexSet::<(StringId, Option<u32>)>::default();
        let mut symbols = Vec::with_capacity(capacity);
        let mut operation_indices = Vec::with_capacity(capacity);
        let mut prefix_hashes = Vec::with_capacity(capacity + 1);
        let mut hash = 0u64;
        for (index, row) in (0..).zip(operations.iter()) {
            let (OperationKind::Kernel, Some(name)) = (row.kind, row.name) else { continue };
            // Each graph has streams of its own, even if it was captured from the same model.
            let stream_id = row.stream_id.filter(|_| !matches!(row.launch, LaunchSource::Graph));
            let (symbol, _) = keys.insert_full((name, stream_id));
            symbols.push(symbol as u32);
            operation_indices.push(index);
            prefix_hashes.push(hash);
            hash = hash.wrapping_add(compute_digest(symbol));
        }
        prefix_hashes.push(hash);
        let names: Vec<_> = keys.iter().map(|&(name, _)| &strings[name]).collect();
        let scratch_counts = RefCell::new(vec![0; names.len()]);
        Self { operations, symbols, names, operation_indices, prefix_hashes, scratch_counts }
    }

    pub fn len(&self) -> usize {
        self.symbols.len()
    }

    /// Returns the index in `operations` of `position`, or their count for the end.
    pub fn get_operation_index(&self, position: usize) -> usize {
        let index = self.operation_indices.get(position);
        index.map_or(self.operations.index_count(), |&index| index as usize)
    }

    pub fn get_row(&self, position: usize) -> Option<OperationRow> {
        self.operations.get(self.get_operation_index(position))
    }

    /// Returns the first position whose kernel starts at or after `time`.
    pub fn find_position(&self, time: Nanos, cursor: &mut SearchCursor) -> usize {
        cursor.partition_point(&self.operation_indices, |&index| {
            self.operations.get(index as usize).is_some_and(|row| row.start < time)
        })
    }

    /// Returns a hash of the symbols at `positions` that is independent of their order.
    pub fn hash_part(&self, positions: &Range<usize>) -> u64 {
        self.prefix_hashes[positions.end].wrapping_sub(self.prefix_hashes[positions.start])
    }

    /// Returns the fraction of the longer part's kernels that both parts have.
    pub fn compute_similarity(&self, left: &Range<usize>, right: &Range<usize>) -> f64 {
        if self.hash_part(left) == self.hash_part(right) {
            return 1.0;
        }
        // This bounds the work by the length of `left`.
        if right.len() > 4 * left.len() {
            return 0.0;
        }
        let mut counts = self.scratch_counts.borrow_mut();
        for &symbol in &self.symbols[left.clone()] {
            counts[symbol as usize] += 1;
        }
        let mut shared_count = 0;
        for &symbol in &self.symbols[right.clone()] {
            let count = &mut counts[symbol as usize];
            shared_count += usize::from(*count > 0);
            *count = count.saturating_sub(1);
        }
        for &symbol in &self.symbols[left.clone()] {
            counts[symbol as usize] = 0;
        }
        shared_count as f64 / left.len().max(right.len()) as f64
    }

    /// Returns the sum of the durations of the kernels at `positions`.
    pub fn sum_durations(&self, positions: Range<usize>) -> i64 {
        let rows = positions.filter_map(|position| self.get_row(position));
        crate::base::statistics::sum_durations(rows.map(|row| row.end.duration_since(row.start)))
    }

    /// Returns the time from the end of the preceding kernel to the start of that at `position`.
    pub fn measure_gap(&self, position: usize) -> Option<i64> {
        let previous = self.get_row(position.checked_sub(1)?)?;
        Some(self.get_row(position)?.start.duration_since(previous.end))
    }

    /// Whether the name of a kernel at `positions` contains one of `words`.
    pub fn has_name_with(&self, positions: &Range<usize>, words: &[&str]) -> bool {
        let symbols: IndexSet<_> = self.symbols[positions.clone()].iter().collect();
        let mut names = symbols.into_iter().map(|&symbol| self.names[symbol as usize]);
        names.any(|name| words.iter().any(|word| name.contains(word)))
    }
}
