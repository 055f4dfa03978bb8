//! Writes tables as Parquet files.
//!
//! Each file has its rank as a column, so a glob over a job's files is one data set regardless of
//! their directories, and a filter on the rank skips the other files by their statistics.

use std::io;
use std::iter::{once, repeat_n};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::{Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, compute_leaves};
use parquet::basic::{Compression, Encoding};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;

use super::arrow::{RecordBatchConverter, create_fields};
use super::output::{OutputFileSet, TemporaryFile};
use super::progress::Progress;
use crate::base::error::PathContext;
use crate::base::parallel::try_map_items;
use crate::base::{Result, Strings};
use crate::table::{Column, ColumnKind, Table};

/// The number of row batches in a row group, which then has about four million values. A row group
/// is buffered, encoded, until it is complete.
const BATCHES_PER_ROW_GROUP: usize = 256;

/// The number of row batches that a thread converts at a time, into less than two megabytes.
const BATCHES_PER_THREAD: usize = 8;

/// A column whose dictionary exceeds this size in bytes is a measurement. A dictionary would not
/// compress it, and its hash table is many times larger.
const MAX_DICTIONARY_SIZE: usize = 1 << 17;

/// Writes each table that has rows to a file of its name, with `rank` as the first column.
pub(crate) fn write_tables(
    tables: &[Table<'_>],
    strings: &Strings,
    rank: Option<u32>,
    progress: &Progress,
    output: &mut OutputFileSet,
) -> Result<()> {
    progress.add_jobs(tables.len());
    for table in tables {
        let mut file = output.create_file(&table.name)?;
        let row_group_count = write_table(table, strings, rank, WriteAdapter(&mut file))
            .with_path(output.directory())?;
        if row_group_count > 0 {
            output.stage_file(&table.name, file);
        }
        progress.complete_job();
    }
    Ok(())
}

/// Returns the number of row groups.
fn write_table(
    table: &Table<'_>,
    strings: &Strings,
    rank: Option<u32>,
    file: WriteAdapter<'_>,
) -> ParquetResult<usize> {
    let rank_column = Column::new("rank", ColumnKind::Integer);
    let columns = once(&rank_column).chain(&table.columns);
    let fields = create_fields(columns.clone());
    let properties = create_properties(fields.iter().zip(columns));
    let schema = Arc::new(Schema::new(fields));
    let (mut writer, factory) =
        ArrowWriter::try_new(file, schema.clone(), Some(properties))?.into_serialized_writer()?;
    let converter = RecordBatchConverter::new(table, strings);
    let batches: Vec<_> = table.batches().collect();
    for group_batches in batches.chunks(BATCHES_PER_ROW_GROUP) {
        let mut column_writers =
            factory.create_column_writers(writer.flushed_row_groups().len())?;
        let mut has_rows = false;
        // Each thread converts one record batch, and then the columns are encoded in parallel.
        for chunk in group_batches.chunks(BATCHES_PER_THREAD * rayon::current_num_threads()) {
            let record_batches = converter.collect_batches(chunk, BATCHES_PER_THREAD);
            has_rows |= !record_batches.is_empty();
            try_map_items(column_writers.iter_mut().enumerate(), |(index, column_writer)| {
                write_column(column_writer, &schema, index, &record_batches, rank)
            })?;
        }
        if has_rows {
            let column_chunks = try_map_items(column_writers, ArrowColumnWriter::close);
            let mut row_group = writer.next_row_group()?;
            for column_chunk in column_chunks? {
                column_chunk.append_to_row_group(&mut row_group)?;
            }
            row_group.close()?;
        }
    }
    Ok(writer.close()?.num_row_groups())
}

pub(super) fn create_properties<'a>(
    columns: impl Iterator<Item = (&'a Field, &'a Column)>,
) -> WriterProperties {
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_page_size_limit(MAX_DICTIONARY_SIZE);
    for (field, column) in columns {
        // Times do not repeat, but consecutive ones are close.
        if column.kind == ColumnKind::Time {
            let path = ColumnPath::from(field.name().as_str());
            builder = builder
                .set_column_dictionary_enabled(path.clone(), false)
                .set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
        }
    }
    builder.build()
}

/// Encodes column `column_index` of `schema`. Column 0 is `rank`, which `record_batches` lack.
fn write_column(
    writer: &mut ArrowColumnWriter,
    schema: &Schema,
    column_index: usize,
    record_batches: &[RecordBatch],
    rank: Option<u32>,
) -> ParquetResult<()> {
    for batch in record_batches {
        let values: ArrayRef = match column_index {
            0 => Arc::new(Int64Array::from_iter(repeat_n(rank.map(i64::from), batch.num_rows()))),
            _ => batch.column(column_index - 1).clone(),
        };
        for leaf in compute_leaves(schema.field(column_index), &values)? {
            writer.write(&leaf)?;
        }
    }
    Ok(())
}

pub(super) struct WriteAdapter<'f>(pub &'f mut TemporaryFile);

impl io::Write for WriteAdapter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.append(bytes).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
