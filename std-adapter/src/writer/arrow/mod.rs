//! Converts tables to Arrow record batches.
//!
//! Every column is a nullable `Int64`, `Float64` or `LargeUtf8`. Times and durations are integer
//! nanoseconds, so `(us)` in their names becomes `(ns)`.

pub(super) mod column;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use self::column::{ColumnBuilder, ColumnCells};
use super::text::CellFormatter;
use crate::base::Strings;
use crate::base::parallel::run_ordered;
use crate::table::{Cell, Column, ColumnKind, RowBatch, Table, deduplicate_names};

/// The number of row batches in a record batch, which then has about half a million values.
const BATCHES_PER_RECORD_BATCH: usize = 32;

/// The same for a record batch that is consumed immediately, and should stay in the CPU cache.
const BATCHES_PER_STREAMED_BATCH: usize = 16;

/// Returns the names and types of the columns of `table`. A repeated name gets `_2`, `_3` and so on.
pub fn create_schema(table: &Table<'_>) -> SchemaRef {
    Arc::new(Schema::new(create_fields(table.columns.iter())))
}

/// Converts all rows of `table`, in order. No record batch is empty.
pub fn collect_record_batches(table: &Table<'_>, strings: &Strings) -> Vec<RecordBatch> {
    let batches: Vec<_> = table.batches().collect();
    RecordBatchConverter::new(table, strings).collect_batches(&batches, BATCHES_PER_RECORD_BATCH)
}

/// Passes the rows of `table` to `consume` in order, while other threads convert the next rows.
pub fn stream_record_batches(
    table: &Table<'_>,
    strings: &Strings,
    consume: impl FnMut(RecordBatch) + Send,
) {
    let batches: Vec<_> = table.batches().collect();
    let converter = RecordBatchConverter::new(table, strings);
    converter.stream_batches(&batches, BATCHES_PER_STREAMED_BATCH, consume);
}

pub(super) fn create_fields<'c>(columns: impl Iterator<Item = &'c Column> + Clone) -> Vec<Field> {
    let names = deduplicate_names(columns.clone().map(Column::format_nanosecond_name));
    let mut fields = Vec::new();
    for (name, column) in names.zip(columns) {
        fields.push(Field::new(name, get_data_type(column.kind), true));
    }
    fields
}

fn get_data_type(kind: ColumnKind) -> DataType {
    match kind {
        ColumnKind::Integer | ColumnKind::Key | ColumnKind::Time | ColumnKind::Duration => {
            DataType::Int64
        }
        ColumnKind::Real | ColumnKind::Numeric => DataType::Float64,
        // Its offsets cannot overflow, and pandas stores text in this type.
        ColumnKind::Text => DataType::LargeUtf8,
    }
}

/// Transposes the rows of one table into columns.
pub(super) struct RecordBatchConverter {
    schema: SchemaRef,
    formatter: CellFormatter,
}

impl RecordBatchConverter {
    pub fn new(table: &Table<'_>, strings: &Strings) -> Self {
        Self { schema: create_schema(table), formatter: CellFormatter::without_escaping(strings) }
    }

    /// Converts each `group_size` of `batches` to a record batch, in parallel. Omits empty ones.
    pub fn collect_batches(
        &self,
        batches: &[RowBatch<'_, '_>],
        group_size: usize,
    ) -> Vec<RecordBatch> {
        let mut record_batches = Vec::new();
        self.stream_batches(batches, group_size, |batch| record_batches.push(batch));
        record_batches
    }

    fn stream_batches(
        &self,
        batches: &[RowBatch<'_, '_>],
        group_size: usize,
        mut consume: impl FnMut(RecordBatch) + Send,
    ) {
        let groups: Vec<_> = batches.chunks(group_size).collect();
        run_ordered(
            &groups,
            |group, (result, cells): &mut (Option<RecordBatch>, _)| {
                *result = Some(self.convert_group(group, cells));
            },
            |(result, _)| {
                if let Some(record_batch) = result.take()
                    && record_batch.num_rows() > 0
                {
                    consume(record_batch);
                }
            },
        );
    }

    /// `cells` is a reusable buffer.
    fn convert_group<'a>(
        &self,
        group: &[RowBatch<'_, 'a>],
        cells: &mut Vec<Cell<'a>>,
    ) -> RecordBatch {
        let fields = self.schema.fields();
        let column_count = fields.len();
        let row_capacity = group.iter().map(RowBatch::item_count).sum();
        let mut builders: Vec<_> =
            fields.iter().map(|field| ColumnBuilder::new(field, row_capacity)).collect();
        for (batch_index, batch) in group.iter().enumerate() {
            cells.clear();
            batch.append_cells(cells);
            for (column_index, builder) in builders.iter_mut().enumerate() {
                let column = ColumnCells { cells, column_count, column_index };
                builder.append_cells(column, &self.formatter);
                if batch_index == 0 {
                    builder.reserve_text(group.len());
                }
            }
        }
        let arrays = builders.into_iter().map(ColumnBuilder::into_array).collect();
        RecordBatch::try_new(self.schema.clone(), arrays)
            .expect("each builder has its field's type and one value per row")
    }
}
