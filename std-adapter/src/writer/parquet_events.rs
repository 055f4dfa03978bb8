//! Writes the events of tracks as the rows of one Parquet file.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use parquet::arrow::ArrowWriter;

use super::arrow::column::{ColumnBuilder, ColumnCells};
use super::arrow::create_fields;
use super::output::OutputFileSet;
use super::parquet::{WriteAdapter, create_properties};
use super::progress::Progress;
use super::text::{CellFormatter, escape_json, try_append_number};
use crate::base::error::PathContext;
use crate::base::parallel::try_run_ordered;
use crate::base::{Map, Result, Strings};
use crate::table::{Cell, Column, ColumnKind};
use crate::timeline::{Event, EventArg, EventBatch, EventKind, FlowPhase, Sink, Track};

const TABLE_NAME: &str = "events";

/// A row group is buffered until it has this size in bytes.
const MAX_ROW_GROUP_SIZE: usize = 16 << 20;

const COLUMNS: [(&str, ColumnKind); 12] = [
    ("rank", ColumnKind::Integer),
    ("device", ColumnKind::Integer),
    ("process", ColumnKind::Text),
    ("thread_id", ColumnKind::Integer),
    ("thread", ColumnKind::Text),
    ("phase", ColumnKind::Text),
    ("category", ColumnKind::Text),
    ("name", ColumnKind::Text),
    ("start_ns", ColumnKind::Time),
    ("duration_ns", ColumnKind::Duration),
    ("flow_id", ColumnKind::Integer),
    ("args", ColumnKind::Text),
];

/// Writes the events of `tracks` to the file `events`, with `rank` as the first column.
pub(crate) fn write_events(
    tracks: &[Track<'_>],
    strings: &Strings,
    rank: Option<u32>,
    progress: &Progress,
    output: &mut OutputFileSet,
) -> Result<()> {
    let columns = COLUMNS.map(|(name, kind)| Column::new(name, kind));
    let fields = create_fields(columns.iter());
    let properties = create_properties(fields.iter().zip(&columns));
    let converter = EventConverter {
        schema: Arc::new(Schema::new(fields)),
        formatter: CellFormatter::without_escaping(strings),
        json_formatter: CellFormatter::new(strings, escape_json),
        rank,
    };
    let mut file = output.create_file(TABLE_NAME)?;
    let schema = converter.schema.clone();
    let mut writer = ArrowWriter::try_new(WriteAdapter(&mut file), schema, Some(properties))
        .with_path(output.directory())?;
    let batches: Vec<_> = tracks.iter().flat_map(Track::batches).collect();
    progress.add_jobs(batches.len());
    let result = try_run_ordered(
        &batches,
        |batch, rows: &mut Option<RecordBatch>| *rows = Some(converter.convert_batch(batch)),
        |_, rows| {
            progress.complete_job();
            rows.iter().try_for_each(|rows| writer.write(rows))?;
            if writer.memory_size() > MAX_ROW_GROUP_SIZE { writer.flush() } else { Ok(()) }
        },
    );
    result.and_then(|()| writer.close()).with_path(output.directory())?;
    output.stage_file(TABLE_NAME, file);
    Ok(())
}

struct EventConverter {
    schema: SchemaRef,
    formatter: CellFormatter,
    json_formatter: CellFormatter,
    rank: Option<u32>,
}

impl EventConverter {
    fn convert_batch(&self, batch: &EventBatch<'_, '_>) -> RecordBatch {
        let threads = batch.track.threads.iter();
        let mut sink = RowSink {
            converter: self,
            track: batch.track,
            thread_names: threads.map(|thread| (thread.id, thread.name.as_str())).collect(),
            builders: self
                .schema
                .fields()
                .iter()
                .map(|field| ColumnBuilder::new(field, 0))
                .collect(),
            name_buffer: Vec::new(),
            args_buffer: Vec::new(),
        };
        batch.emit(&mut sink);
        let arrays = sink.builders.into_iter().map(ColumnBuilder::into_array).collect();
        RecordBatch::try_new(self.schema.clone(), arrays)
            .expect("each builder has its field's type and one value per row")
    }

    /// Replaces `buffer` with `args` as a JSON object, or with nothing if there are none.
    fn format_args(&self, buffer: &mut Vec<u8>, args: &[EventArg<'_>]) {
        buffer.clear();
        for &(key, value) in args {
            buffer.extend_from_slice(if buffer.is_empty() { b"{\"" } else { b",\"" });
            self.json_formatter.append_cell(buffer, key);
            buffer.extend_from_slice(b"\":");
            if !try_append_number(buffer, value) {
                buffer.push(b'"');
                self.json_formatter.append_cell(buffer, value);
                buffer.push(b'"');
            }
        }
        buffer.extend((!args.is_empty()).then_some(b'}'));
    }
}

struct RowSink<'t, 'a> {
    converter: &'t EventConverter,
    track: &'t Track<'a>,
    thread_names: Map<u32, &'t str>,
    builders: Vec<ColumnBuilder>,
    name_buffer: Vec<u8>,
    args_buffer: Vec<u8>,
}

impl Sink for RowSink<'_, '_> {
    fn add_event(&mut self, event: &Event<'_>) {
        let EventConverter { formatter, rank, .. } = self.converter;
        let (phase, duration, flow_id) = match event.kind {
            EventKind::Slice(duration_ns) => ("slice", Cell::Duration(duration_ns), None),
            EventKind::Counter => ("counter", Cell::Null, None),
            EventKind::Flow(FlowPhase::Start, id) => ("flow_start", Cell::Null, id.first()),
            EventKind::Flow(FlowPhase::Step, id) => ("flow_step", Cell::Null, id.first()),
            EventKind::Flow(FlowPhase::End, id) => ("flow_end", Cell::Null, id.first()),
        };
        self.converter.format_args(&mut self.args_buffer, event.args);
        let cells: [Cell<'_>; COLUMNS.len()] = [
            (*rank).into(),
            self.track.process.device.into(),
            Cell::Text(&self.track.process.name),
            event.thread_id.into(),
            self.thread_names.get(&event.thread_id).map(|name| Cell::Text(name)).into(),
            phase.into(),
            event.category.map(Cell::Text).into(),
            create_text_cell(formatter.format_cells(&mut self.name_buffer, event.name)),
            event.time.into(),
            duration,
            flow_id.copied().into(),
            create_text_cell(&self.args_buffer),
        ];
        for (column_index, builder) in self.builders.iter_mut().enumerate() {
            let column = ColumnCells { cells: &cells, column_count: cells.len(), column_index };
            builder.append_cells(column, formatter);
        }
    }
}

fn create_text_cell(bytes: &[u8]) -> Cell<'_> {
    str::from_utf8(bytes).ok().filter(|text| !text.is_empty()).map(Cell::Text).into()
}
