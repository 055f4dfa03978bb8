//! Writes tables as an SQLite database.
//!
//! All threads encode rows as B-tree pages, which are appended in order. SQLite adds the schema.

mod btree;
mod schema;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::fs::File;
use std::path::Path;

use self::btree::{
    BtreeError, Field, PageFile, RootPages, RowChunk, RowidChain, RowidLink, TableBuilder,
    TableLayout, Value,
};
use super::Progress;
use super::output::OutputFileSet;
use crate::base::error::PathContext;
use crate::base::parallel::try_run_ordered;
use crate::base::timing::Counter;
use crate::base::{Result, Strings};
use crate::table::{Cell, RowBatch, Table};

const PAGE_SIZE: u16 = 4096;

/// The last page of a chunk is half empty on average, which adds about 1% to the file at this size.
const BATCHES_PER_CHUNK: usize = 4;

/// Writes the `tables` that have rows into the database `stem` of `output`.
pub(crate) fn write(
    tables: &[Table<'_>],
    stem: &str,
    strings: &Strings,
    progress: &Progress,
    output: &mut OutputFileSet,
) -> Result<()> {
    let mut file = output.create_file(stem)?;
    let (temporary_path, final_path) = file.get_paths();
    let page_file = create_page_file(&temporary_path, PAGE_SIZE).with_path(&final_path)?;
    let writer = DatabaseWriter { page_file, strings, progress, on_append: || file.refresh_size() };
    writer.write_tables(tables, &temporary_path).with_path(&final_path)?;
    output.stage_file(stem, file);
    Ok(())
}

fn create_page_file(path: &Path, page_size: u16) -> std::result::Result<PageFile, BtreeError> {
    PageFile::new(File::options().write(true).open(path)?, page_size)
}

struct DatabaseWriter<'a, F> {
    page_file: PageFile,
    strings: &'a Strings,
    progress: &'a Progress,
    /// Called after the file has grown.
    on_append: F,
}

impl<F: FnMut() + Send> DatabaseWriter<'_, F> {
    /// `path` is the location of `page_file`.
    fn write_tables(
        mut self,
        tables: &[Table<'_>],
        path: &Path,
    ) -> std::result::Result<(), Box<dyn Error + Send + Sync>> {
        self.progress.add_jobs(tables.iter().flat_map(Table::batches).count());
        let mut written_tables = Vec::new();
        for table in tables {
            let layout = schema::create_layout(table, self.page_file.page_size())?;
            match self.write_table(table, &layout) {
                Ok(Some(root_pages)) => written_tables.push((table, root_pages)),
                Ok(None) => {}
                Err(error) => return Err(format!("table {}: {error}", table.name).into()),
            }
        }
        drop(self.page_file);
        Ok(schema::write_schema(path, &written_tables)?)
    }

    /// Returns `None` if `table` has no rows.
    fn write_table(
        &mut self,
        table: &Table<'_>,
        layout: &TableLayout,
    ) -> std::result::Result<Option<RootPages>, BtreeError> {
        let batches: Vec<_> = table.batches().collect();
        let initial_page_count = self.page_file.page_count();
        let builder = match self.write_leaves(layout, &batches, BATCHES_PER_CHUNK) {
            // Rows are sorted only within a chunk, so the whole table must be one chunk.
            Err(BtreeError::UnorderedChunk) => {
                self.page_file.set_page_count(initial_page_count)?;
                self.write_leaves(layout, &batches, batches.len())?
            }
            result => result?,
        };
        Counter::RowsInserted.add(builder.row_count());
        let root_pages = builder.finish(&mut self.page_file)?;
        (self.on_append)();
        Ok(root_pages)
    }

    fn write_leaves(
        &mut self,
        layout: &TableLayout,
        batches: &[RowBatch<'_, '_>],
        batches_per_chunk: usize,
    ) -> std::result::Result<TableBuilder, BtreeError> {
        let chunks: Vec<_> = batches.chunks(batches_per_chunk).enumerate().collect();
        let rowid_chain = RowidChain::new(chunks.len());
        let mut builder = TableBuilder::default();
        try_run_ordered(
            &chunks,
            |&(chunk_index, batches), buffer: &mut ChunkBuffer<'_>| {
                let link = rowid_chain.get_link(chunk_index);
                buffer.error = buffer.encode_batches(batches, layout, self.strings, link).err();
            },
            |&(chunk_index, batches), buffer| {
                if let Some(error) = buffer.error.take() {
                    return Err(error);
                }
                if let Err(error) = builder.append_chunk(&mut buffer.rows, &mut self.page_file) {
                    // A retry repeats the preceding batches.
                    self.progress.add_jobs(chunk_index * batches_per_chunk);
                    return Err(error);
                }
                (self.on_append)();
                for _ in batches {
                    self.progress.complete_job();
                }
                Ok(())
            },
        )?;
        Ok(builder)
    }
}

#[derive(Default)]
struct ChunkBuffer<'a> {
    cells: Vec<Cell<'a>>,
    rows: RowChunk,
    error: Option<BtreeError>,
}

impl<'a> ChunkBuffer<'a> {
    fn encode_batches(
        &mut self,
        batches: &[RowBatch<'_, 'a>],
        layout: &TableLayout,
        strings: &Strings,
        link: RowidLink<'_>,
    ) -> std::result::Result<(), BtreeError> {
        self.rows.clear();
        for batch in batches {
            self.cells.clear();
            batch.append_cells(&mut self.cells);
            self.rows.push_rows(layout, &self.cells, strings)?;
        }
        self.rows.pack_pages(layout, link)
    }
}

impl Field<Strings> for Cell<'_> {
    #[inline(always)]
    fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Integer(integer) => Some(integer),
            Self::Time(time) => Some(time.0),
            _ => None,
        }
    }

    #[inline(always)]
    fn to_value<'a>(&'a self, strings: &'a Strings) -> Value<'a> {
        match *self {
            Self::Integer(integer) | Self::Duration(integer) => Value::Integer(integer),
            Self::Time(time) => Value::Integer(time.0),
            Self::Bits(bits) => Value::Integer(bits.cast_signed()),
            Self::Real(real) | Self::Rounded(real) => Value::Real(real),
            Self::Static(word) => Value::Text(word.as_bytes()),
            Self::Text(text) => Value::Text(text.as_bytes()),
            Self::Interned(symbol) => Value::Text(strings[symbol].as_bytes()),
            Self::Null | Self::Blank => Value::Null,
        }
    }
}
