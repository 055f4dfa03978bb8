//! The runtime's records from CANN 9.1 on. Each source is a database table with a row for each record.

use ascprof_core::code::{
    AllocationOperation, CopyDirection, LifetimeEvent, MemoryKind, ReportLevel,
};
use ascprof_core::record::NO_ID;
use ascprof_core::record::host::InfoRecord;
use ascprof_core::record::runtime::{
    AllocationCallRecord, GraphStreamRecord, GraphTaskRecord, MemcpyCallRecord, MemsetCallRecord,
    StreamQueueRecord,
};
use zerocopy::little_endian::U32;

use super::{BoxedProvider, ReaderContext};
use crate::base::{Map, Result};
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::schema::database::encode_global_thread_id;
use crate::select::LinkedView;
use crate::table::{Cell, Column, ColumnKind, Table};

type AppendCellsFn<R> = Box<dyn Fn(&R, &mut Vec<Cell<'_>>) + Send + Sync>;

struct RecordTableProvider<R> {
    table_name: &'static str,
    records: SourceRecords<R>,
    /// The columns that follow the time and the thread.
    columns: Vec<Column>,
    append_cells: AppendCellsFn<R>,
}

impl<R: InfoRecord + Send + Sync> OutputProvider for RecordTableProvider<R> {
    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let dump = &view.linked.dump;
        let pid = dump.pid();
        let clock = dump.primary_directory().host_clock;
        let mut columns = vec![
            Column::new("timestampNs", ColumnKind::Time),
            Column::new("globalTid", ColumnKind::Integer),
        ];
        columns.extend_from_slice(&self.columns);
        vec![Table::new(self.table_name, columns, self.records.len(), move |index, cells| {
            let record = &self.records[index];
            let time = clock.convert_timestamp(record.time());
            if view.contains_time(None, time) {
                cells.push(time.into());
                cells.push(encode_global_thread_id(pid, record.thread_id()).into());
                (self.append_cells)(record, cells);
            }
        })]
    }
}

/// Creates the provider of a table that has a row for each of `$records`, like `table!`.
macro_rules! record_table {
    ($name:literal, $record:ident: $type:ty = $records:expr, $($column:literal: $kind:ident = $value:expr,)*) => {
        Box::new(RecordTableProvider::<$type> {
            table_name: $name,
            records: $records,
            columns: vec![$(Column::new($column, ColumnKind::$kind)),*],
            append_cells: Box::new(move |$record, cells| {
                cells.extend_from_slice(&[$(Cell::from($value)),*]);
            }),
        })
    };
}

fn decode_optional_id(id: U32) -> Option<u32> {
    (id != NO_ID).then(|| id.get())
}

fn create_lifetime_cell(status: u16) -> Cell<'static> {
    Cell::from_code(LifetimeEvent(status).name(), status)
}

pub(super) fn read_stream_queues(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    Ok(record_table!("STREAM_QUEUE", record: StreamQueueRecord = context.read_records()?,
        "deviceId": Integer = record.device_id.get(),
        "streamId": Integer = record.stream_id.get(),
        "event": Text = create_lifetime_cell(record.status.get()),
        "queueId": Integer = record.queue_id.get(),
        "schedulerId": Integer = record.scheduler_id.get(),
    ))
}

pub(super) fn read_graph_tasks(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let records = context.read_records::<GraphTaskRecord>()?;
    let hashes = records.iter().map(|record| record.kernel_name_hash.get());
    let kernel_names = context.resolve_names(hashes.filter(|&hash| hash != 0));
    let mut type_names = Map::default();
    for code in records.iter().map(|record| record.task_type.get()) {
        type_names.entry(code).or_insert_with(|| {
            let strings = &mut context.linked.strings;
            context.dictionary.intern_type_name(ReportLevel::RUNTIME, code.into(), strings)
        });
    }
    Ok(record_table!("CAPTURED_GRAPH_TASK", record: GraphTaskRecord = records,
        "deviceId": Integer = record.device_id.get(),
        "streamId": Integer = record.stream_id.get(),
        "taskId": Integer = decode_optional_id(record.task_id),
        "taskType": Text = type_names.get(&record.task_type.get()).copied(),
        "kernelName": Text = kernel_names.get(record.kernel_name_hash),
    ))
}

pub(super) fn read_graph_streams(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    Ok(record_table!("CAPTURED_GRAPH_STREAM", record: GraphStreamRecord = context.read_records()?,
        "deviceId": Integer = record.device_id.get(),
        "streamId": Integer = decode_optional_id(record.stream_id),
        "event": Text = create_lifetime_cell(record.status.into()),
        "originalStreamId": Integer = decode_optional_id(record.original_stream_id),
        "modelId": Integer = record.model_id.get(),
    ))
}

pub(super) fn read_memcpy_calls(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    Ok(record_table!("RUNTIME_MEMCPY", record: MemcpyCallRecord = context.read_records()?,
        "deviceId": Integer = record.device_id.get(),
        "streamId": Integer = decode_optional_id(record.stream_id),
        "size": Integer = record.size.get(),
        "operation": Text = Cell::from_code(CopyDirection(record.direction.get()).name(), record.direction.get()),
    ))
}

pub(super) fn read_memset_calls(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    Ok(record_table!("RUNTIME_MEMSET", record: MemsetCallRecord = context.read_records()?,
        "deviceId": Integer = record.device_id.get(),
        "streamId": Integer = decode_optional_id(record.stream_id),
        "size": Integer = record.size.get(),
        "value": Integer = record.value.get(),
    ))
}

pub(super) fn read_allocation_calls(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    Ok(record_table!("RUNTIME_ALLOCATION", record: AllocationCallRecord = context.read_records()?,
        "deviceId": Integer = record.device_id.get(),
        "streamId": Integer = decode_optional_id(record.stream_id),
        "size": Integer = (record.operation != AllocationOperation::FREE.0).then(|| record.size.get()),
        "operation": Text = Cell::from_code(AllocationOperation(record.operation.get()).name(), record.operation.get()),
        "memoryType": Text = Cell::from_code(MemoryKind(record.memory_kind.get()).name(), record.memory_kind.get()),
        "address": Integer = record.address.get(),
    ))
}
