//! Writes tables in a text format, split into slices of a maximum row count.

use super::output::{OutputFileSet, SlicedFile};
use super::progress::Progress;
use super::text::{CellFormatter, EscapeFn};
use crate::base::parallel::try_run_ordered;
use crate::base::{Result, Strings};
use crate::table::{Cell, Column, Table};

/// Encodes the rows of one table in one text format.
pub(crate) trait RowEncoder: Sync {
    const ESCAPE: EscapeFn;
    /// The bytes between two rows.
    const SEPARATOR: &[u8];
    /// The bytes after the last row.
    const FOOTER: &[u8];

    fn new(columns: &[Column]) -> Self;

    /// Appends the bytes before the first row.
    fn append_header(&self, buffer: &mut Vec<u8>, columns: &[Column], formatter: &CellFormatter);

    fn append_row(&self, buffer: &mut Vec<u8>, cells: &[Cell<'_>], formatter: &CellFormatter);
}

/// Writes each table that has rows to a file of its name, in slices of `max_slice_rows` rows.
pub(crate) fn write_text_tables<E: RowEncoder>(
    tables: &[Table<'_>],
    strings: &Strings,
    max_slice_rows: u64,
    progress: &Progress,
    output: &mut OutputFileSet,
) -> Result<()> {
    let formatter = CellFormatter::new(strings, E::ESCAPE);
    let mut encoders = Vec::new();
    let mut files = Vec::new();
    let mut batches = Vec::new();
    for (table_index, table) in tables.iter().enumerate() {
        let encoder = E::new(&table.columns);
        let mut header = Vec::new();
        encoder.append_header(&mut header, &table.columns, &formatter);
        encoders.push(encoder);
        files.push(TableFile::new(&table.name, header, max_slice_rows));
        batches.extend(table.batches().map(|batch| (table_index, batch)));
    }
    progress.add_jobs(batches.len());
    try_run_ordered(
        &batches,
        |(table_index, batch), EncodedRows { cells, bytes, end_offsets }| {
            cells.clear();
            bytes.clear();
            end_offsets.clear();
            batch.append_cells(cells);
            for row in cells.chunks(tables[*table_index].columns.len()) {
                bytes.extend_from_slice(E::SEPARATOR);
                encoders[*table_index].append_row(bytes, row, &formatter);
                end_offsets.push(bytes.len());
            }
        },
        |&(table_index, _), rows| {
            progress.complete_job();
            files[table_index].append_rows::<E>(rows, output)
        },
    )?;
    for mut file in files {
        file.slices.append(E::FOOTER)?;
        output.stage_slices(file.stem, file.slices);
    }
    Ok(())
}

/// The reusable buffers for one batch.
#[derive(Default)]
struct EncodedRows<'a> {
    cells: Vec<Cell<'a>>,
    /// The rows, each preceded by a separator.
    bytes: Vec<u8>,
    /// The end of each row in `bytes`.
    end_offsets: Vec<usize>,
}

/// The output of one table.
struct TableFile<'a> {
    stem: &'a str,
    header: Vec<u8>,
    slices: SlicedFile,
    max_slice_rows: usize,
    /// The number of rows that still fit in the open slice.
    remaining_rows: usize,
}

impl<'a> TableFile<'a> {
    fn new(stem: &'a str, header: Vec<u8>, max_slice_rows: u64) -> Self {
        let max_slice_rows = max_slice_rows.max(1).try_into().unwrap_or(usize::MAX);
        Self { stem, header, slices: SlicedFile::default(), max_slice_rows, remaining_rows: 0 }
    }

    fn append_rows<E: RowEncoder>(
        &mut self,
        rows: &EncodedRows<'_>,
        output: &OutputFileSet,
    ) -> Result<()> {
        let mut start_offset = 0;
        let mut end_offsets = &rows.end_offsets[..];
        while !end_offsets.is_empty() {
            if self.remaining_rows == 0 {
                self.slices.append(E::FOOTER)?;
                self.slices.start_slice(output, self.stem)?;
                self.slices.append(&self.header)?;
                self.remaining_rows = self.max_slice_rows;
                start_offset += E::SEPARATOR.len();
            }
            let row_count = end_offsets.len().min(self.remaining_rows);
            let end_offset = end_offsets[row_count - 1];
            self.slices.append(&rows.bytes[start_offset..end_offset])?;
            self.remaining_rows -= row_count;
            start_offset = end_offset;
            end_offsets = &end_offsets[row_count..];
        }
        Ok(())
    }
}
