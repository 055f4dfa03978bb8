//! Index B-trees. An entry is a record of the indexed values followed by the rowid.

use std::cmp::Ordering;

use rayon::slice::ParallelSliceMut;

use super::BtreeError;
use super::affinity::{Affinity, ValueConverter};
use super::file::PageFile;
use super::page::{PageBuffer, PageCell, PageType};
use super::record::{PackedRecords, RecordList, RecordReader, Value, compare_records};
use super::table::TableLayout;
use crate::base::parallel::{split_range, try_run_ordered};

/// The number of entries that one job packs into leaves, for each byte of the page size.
const JOB_ENTRIES_PER_PAGE_BYTE: usize = 4;

/// Refers to an entry, and orders most entries without reading their records.
#[derive(Clone, Copy)]
struct SortKey {
    /// A non-decreasing function of the first value.
    prefix: i64,
    chunk_index: u32,
    record_index: u32,
}

impl SortKey {
    #[inline]
    fn compare<'a>(&self, other: &Self, get_record: impl Fn(&Self) -> &'a [u8]) -> Ordering {
        let ordering = self.prefix.cmp(&other.prefix);
        ordering.then_with(|| compare_records(get_record(self), get_record(other)))
    }
}

fn get_sort_prefix(value: Value<'_>) -> i64 {
    match value {
        Value::Null => i64::MIN,
        Value::Integer(integer) => integer,
        Value::Real(real) => real as i64,
        Value::Text(_) => i64::MAX,
    }
}

/// Returns the affinity of each value of an entry. Unlike a table record, an entry stores the rowid.
fn get_entry_affinities(layout: &TableLayout) -> Vec<Affinity> {
    let mut affinities = Vec::new();
    for &column in &layout.indexed_columns {
        affinities.push(match layout.affinities[column] {
            Affinity::Rowid => Affinity::Numeric,
            affinity => affinity,
        });
    }
    affinities.push(Affinity::Numeric);
    affinities
}

/// The index entries of one chunk of rows.
#[derive(Default)]
pub(super) struct IndexChunk {
    records: RecordList,
    /// The compact copy of `records` that the [`IndexBuilder`] takes.
    packed_records: PackedRecords,
    sort_keys: Vec<SortKey>,
}

impl IndexChunk {
    /// Replaces the entries with those of `rows`, each a rowid and a table record, and sorts them.
    pub fn encode_entries<'a>(
        &mut self,
        layout: &TableLayout,
        converter: &mut ValueConverter,
        rows: impl Iterator<Item = (i64, &'a [u8])>,
    ) -> Result<(), BtreeError> {
        self.records.clear();
        self.sort_keys.clear();
        if layout.indexed_columns.is_empty() {
            return Ok(());
        }
        let affinities = get_entry_affinities(layout);
        let mut values = Vec::with_capacity(rows.size_hint().0 * affinities.len());
        for (rowid, record) in rows {
            for &column in &layout.indexed_columns {
                values.push(match layout.affinities[column] {
                    Affinity::Rowid => Value::Integer(rowid),
                    _ => RecordReader::new(record).nth(column).unwrap_or(Value::Null),
                });
            }
            values.push(Value::Integer(rowid));
        }
        converter.encode_rows(&mut self.records, &affinities, &values, &())?;
        for (record_index, &first_value) in (0..).zip(values.iter().step_by(affinities.len())) {
            let prefix = get_sort_prefix(first_value);
            self.sort_keys.push(SortKey { prefix, chunk_index: 0, record_index });
        }
        let records = self.records.to_packed().ok_or(BtreeError::SizeLimit)?;
        self.sort_keys
            .sort_by(|left, right| left.compare(right, |key| records.get(key.record_index)));
        self.packed_records = records;
        Ok(())
    }
}

/// Collects the entries of an index in memory, and writes them when the table is complete.
#[derive(Default)]
pub(super) struct IndexBuilder {
    chunks: Vec<PackedRecords>,
    sort_keys: Vec<SortKey>,
}

impl IndexBuilder {
    pub fn add_chunk(&mut self, chunk: &mut IndexChunk) -> Result<(), BtreeError> {
        if !chunk.sort_keys.is_empty() {
            let chunk_index = self.chunks.len().try_into().or(Err(BtreeError::SizeLimit))?;
            self.sort_keys
                .extend(chunk.sort_keys.iter().map(|&key| SortKey { chunk_index, ..key }));
            self.chunks.push(std::mem::take(&mut chunk.packed_records));
        }
        Ok(())
    }

    /// Appends the B-tree and returns the number of its root page, or `None` if it has no entries.
    pub fn finish(self, file: &mut PageFile) -> Result<Option<u32>, BtreeError> {
        let Self { chunks, mut sort_keys } = self;
        if sort_keys.is_empty() {
            return Ok(None);
        }
        // The merge sort takes linear time if the chunks do not overlap.
        sort_keys.shrink_to_fit();
        sort_keys.par_sort_by(|left, right| left.compare(right, |key| get_record(&chunks, key)));

        let page_size = file.page_size();
        let mut jobs: Vec<_> =
            split_range(sort_keys.len(), JOB_ENTRIES_PER_PAGE_BYTE * page_size).collect();
        // No entry follows the last leaf, so an empty cell is its separator.
        if let Some(last_job) = jobs.last_mut() {
            last_job.end += 1;
        }
        let mut leaves = Vec::new();
        try_run_ordered(
            &jobs,
            |job, buffer: &mut PageBuffer| {
                buffer.reset(page_size);
                buffer.pack_separated_cells(PageType::IndexLeaf, job.len(), |index| {
                    let key = sort_keys.get(job.start + index);
                    let payload = key.map(|key| get_record(&chunks, key)).unwrap_or_default();
                    PageCell { payload, ..PageCell::default() }
                });
            },
            |_, buffer| file.append_pages(buffer, &mut leaves),
        )?;
        file.append_interior_levels(PageType::IndexInterior, leaves).map(Some)
    }
}

#[inline]
fn get_record<'a>(chunks: &'a [PackedRecords], key: &SortKey) -> &'a [u8] {
    chunks[key.chunk_index as usize].get(key.record_index)
}
