//! Table B-trees.

use std::ops::RangeInclusive;

use super::BtreeError;
use super::affinity::{Affinity, ValueConverter};
use super::file::PageFile;
use super::index::{IndexBuilder, IndexChunk};
use super::page::{ChildPage, PageBuffer, PageType};
use super::record::{Field, RecordList, Value};
use super::rowid::RowidLink;

/// The properties of a table that determine its encoding.
pub(crate) struct TableLayout {
    pub page_size: usize,
    /// One for each column. There is at least one.
    pub affinities: Vec<Affinity>,
    /// The column indices of the table's index; empty if it has none.
    pub indexed_columns: Vec<usize>,
}

/// Consecutive rows of a table. Its allocations are reused after [`Self::clear`].
#[derive(Default)]
pub(crate) struct RowChunk {
    records: RecordList,
    /// The primary key of each record; empty if the table has no primary key.
    keys: Vec<Option<i64>>,
    /// The rowid and record index of each element of `keys`.
    sorted_keys: Vec<(i64, usize)>,
    converter: ValueConverter,
    /// The smallest and largest rowid in `pages`; `None` if there are no rows.
    rowid_range: Option<RangeInclusive<i64>>,
    pages: PageBuffer,
    index: IndexChunk,
}

impl RowChunk {
    pub fn clear(&mut self) {
        self.records.clear();
        self.keys.clear();
        self.rowid_range = None;
    }

    /// Encodes `fields`, which are whole rows in row-major order, as records.
    pub fn push_rows<C>(
        &mut self,
        layout: &TableLayout,
        fields: &[impl Field<C>],
        context: &C,
    ) -> Result<(), BtreeError> {
        let affinities = layout.affinities.as_slice();
        let key_column = affinities.iter().position(|&affinity| affinity == Affinity::Rowid);
        if let Some(key_column) = key_column {
            for row in fields.chunks_exact(affinities.len()) {
                self.push_key(row[key_column].to_value(context))?;
            }
        }
        Ok(self.converter.encode_rows(&mut self.records, affinities, fields, context)?)
    }

    #[inline]
    fn push_key(&mut self, value: Value<'_>) -> Result<(), BtreeError> {
        let key = match value {
            Value::Integer(key) => Some(key),
            _ => match self.converter.convert_value(value, Affinity::Numeric)? {
                Value::Integer(key) => Some(key),
                Value::Null => None,
                Value::Real(_) | Value::Text(_) => return Err(BtreeError::NonIntegerKey),
            },
        };
        self.keys.push(key);
        Ok(())
    }

    /// Assigns rowids to the records, and encodes the leaf pages and the index entries.
    pub fn pack_pages(
        &mut self,
        layout: &TableLayout,
        link: RowidLink<'_>,
    ) -> Result<(), BtreeError> {
        let previous_max = link.wait_for_previous_max();
        let row_count = self.records.len();
        self.pages.reset(layout.page_size);
        if row_count == 0 {
            link.publish_max(previous_max);
            return Ok(());
        }
        if self.keys.is_empty() {
            let first_rowid = previous_max.unwrap_or(0) + 1;
            let last_rowid = first_rowid + (row_count - 1) as i64;
            link.publish_max(Some(last_rowid));
            self.rowid_range = Some(first_rowid..=last_rowid);
            let rows = (first_rowid..).zip(self.records.iter());
            self.pages.pack_rows(rows.clone());
            return self.index.encode_entries(layout, &mut self.converter, rows);
        }
        link.publish_max(self.assign_missing_keys(previous_max)?);
        self.sorted_keys.sort_unstable();
        if let Some(pair) = self.sorted_keys.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(BtreeError::DuplicateKey(pair[0].0));
        }
        self.rowid_range = Some(self.sorted_keys[0].0..=self.sorted_keys[row_count - 1].0);
        let rows = self.sorted_keys.iter().map(|&(rowid, index)| (rowid, self.records.get(index)));
        self.pages.pack_rows(rows.clone());
        self.index.encode_entries(layout, &mut self.converter, rows)
    }

    /// Fills `sorted_keys` in row order, and returns the new `max_rowid`.
    ///
    /// As in SQLite, a NULL key becomes one more than the largest preceding key.
    fn assign_missing_keys(
        &mut self,
        mut max_rowid: Option<i64>,
    ) -> Result<Option<i64>, BtreeError> {
        self.sorted_keys.clear();
        for (index, key) in self.keys.iter().enumerate() {
            let Some(rowid) = key.or_else(|| max_rowid.unwrap_or(0).checked_add(1)) else {
                return Err(BtreeError::RowidOverflow);
            };
            max_rowid = max_rowid.max(Some(rowid));
            self.sorted_keys.push((rowid, index));
        }
        Ok(max_rowid)
    }
}

/// The page numbers that the schema refers to.
pub(crate) struct RootPages {
    pub table: u32,
    pub index: Option<u32>,
}

/// Appends the chunks of one table to a file, followed by its interior pages and its index.
#[derive(Default)]
pub(crate) struct TableBuilder {
    leaves: Vec<ChildPage>,
    max_rowid: Option<i64>,
    row_count: usize,
    index: IndexBuilder,
}

impl TableBuilder {
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// Appends the result of [`RowChunk::pack_pages`].
    pub fn append_chunk(
        &mut self,
        chunk: &mut RowChunk,
        file: &mut PageFile,
    ) -> Result<(), BtreeError> {
        let Some(rowid_range) = &chunk.rowid_range else { return Ok(()) };
        if Some(*rowid_range.start()) <= self.max_rowid {
            return Err(BtreeError::UnorderedChunk);
        }
        self.max_rowid = Some(*rowid_range.end());
        self.row_count += chunk.records.len();
        self.index.add_chunk(&mut chunk.index)?;
        file.append_pages(&mut chunk.pages, &mut self.leaves)
    }

    /// Completes the B-trees. A table without rows has no pages, and the result is `None`.
    pub fn finish(self, file: &mut PageFile) -> Result<Option<RootPages>, BtreeError> {
        if self.leaves.is_empty() {
            return Ok(None);
        }
        let table = file.append_interior_levels(PageType::TableInterior, self.leaves)?;
        let index = self.index.finish(file)?;
        Ok(Some(RootPages { table, index }))
    }
}
