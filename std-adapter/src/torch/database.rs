//! The tables that torch_npu adds to msprof's database.

use std::ops::Range;

use ascprof_core::code::ReportLevel;
use ascprof_core::time::Nanos;

use super::TorchRecords;
use super::queue::QueueOperation;
use super::ranges::{AutogradPair, TorchRange};
use super::selection::TorchSelection;
use crate::base::StringId;
use crate::base::id::Id;
use crate::model::{MarkApi, encode_mark_connection_id};
use crate::schema::database::encode_global_thread_id;
use crate::select::LinkedView;
use crate::table::{Cell, Table, table};

const OP_API_TYPE: u32 = 50_001;
const QUEUE_API_TYPE: u32 = 50_002;
const TRACE_API_TYPE: u32 = 50_003;
/// torch_npu lists this type, but assigns it to no row.
const MSTX_API_TYPE: u32 = 50_004;

/// The values of `PYTORCH_API.type` and their names.
const API_TYPES: [(u32, &str); 4] = [
    (OP_API_TYPE, "op"),
    (QUEUE_API_TYPE, "queue"),
    (TRACE_API_TYPE, "trace"),
    (MSTX_API_TYPE, "mstx"),
];

/// Separates the connection ids within the framework from those of CANN's calls.
const FRAMEWORK_CONNECTION_ID_BASE: u64 = 0x5000_0000;

/// A row of `PYTORCH_API`.
struct TorchApiRow<'a> {
    interval: Range<Nanos>,
    thread_id: u32,
    name: StringId,
    api_type: u32,
    /// The value of `CONNECTION_IDS.id` in the rows that list its connections.
    connection_key: Option<usize>,
    range: Option<&'a TorchRange>,
}

/// A row of `CONNECTION_IDS`.
#[derive(Clone, Copy)]
struct ConnectionRow {
    /// The index of a range, or the index of a queue operation plus an offset.
    key: usize,
    connection_id: i64,
}

impl TorchRecords {
    pub(crate) fn declare_database_tables<'a>(
        &'a self,
        view: &'a LinkedView<'_>,
        selection: &'a TorchSelection,
    ) -> Vec<Table<'a>> {
        let ranges = &self.ranges.entries;
        let connections = self.find_range_connections(view, selection);
        let mut tables = vec![
            table!("ENUM_API_TYPE", &(id, name) in API_TYPES, {}
                "id": Key = id,
                "name": Text = name,
            ),
            table!("META_DATA", (name, value) in &self.metadata, {}
                "name": Text = Cell::Text(name),
                "value": Text = Cell::Text(value.get()),
            ),
            self.declare_range_apis(view, selection, &connections),
            self.declare_python_apis(view, selection),
            declare_connection_table(connections.len(), move |index| Some(connections[index])),
            self.declare_call_chains(),
            table!("GC_RECORD", interval in &self.gc_intervals, {
                if !selection.contains_time(interval.start) {
                    return;
                }
            }
                "startNs": Time = interval.start,
                "endNs": Time = interval.end,
                "globalTid": Integer = encode_global_thread_id(self.pid, self.pid),
            ),
            table!("STEP_TIME", step in &self.ranges.steps, {
                if !selection.contains_range(step.range_id) {
                    return;
                }
            }
                "id": Integer = step.number,
                "startNs": Time = ranges[step.range_id].start,
                "endNs": Time = ranges[step.range_id].end,
            ),
        ];
        let mut first_key = ranges.len();
        for operations in [&self.queue.enqueues, &self.queue.dequeues] {
            tables.extend(self.declare_queue_tables(view, selection, operations, first_key));
            first_key += operations.len();
        }
        tables.extend(self.declare_memory_tables(selection));
        tables
    }

    fn declare_range_apis<'a>(
        &'a self,
        view: &LinkedView<'_>,
        selection: &'a TorchSelection,
        connections: &[ConnectionRow],
    ) -> Table<'a> {
        let ranges = &self.ranges.entries;
        let mut is_connected = vec![false; ranges.len()];
        for connection in connections {
            is_connected[connection.key] = true;
        }
        self.declare_api_table(view, ranges.len(), move |index| {
            let range = &ranges[index];
            let attributes = self.ranges.get_attributes(range);
            selection.contains_range(Id::new(index)).then(|| TorchApiRow {
                interval: range.start..range.end,
                thread_id: attributes.thread_id,
                name: attributes.name,
                api_type: OP_API_TYPE,
                connection_key: is_connected[index].then_some(index),
                range: Some(range),
            })
        })
    }

    fn declare_python_apis<'a>(
        &'a self,
        view: &LinkedView<'_>,
        selection: &'a TorchSelection,
    ) -> Table<'a> {
        self.declare_api_table(view, self.python_frames.len(), move |index| {
            let frame = &self.python_frames[index];
            selection.contains_time(frame.start).then_some(TorchApiRow {
                interval: frame.start..frame.end,
                thread_id: frame.thread_id,
                name: frame.name,
                api_type: TRACE_API_TYPE,
                connection_key: None,
                range: None,
            })
        })
    }

    /// Declares the API rows and the connections of `operations`, with keys from `first_key`.
    fn declare_queue_tables<'a>(
        &'a self,
        view: &LinkedView<'_>,
        selection: &'a TorchSelection,
        operations: &'a [QueueOperation],
        first_key: usize,
    ) -> [Table<'a>; 2] {
        let api_table = self.declare_api_table(view, operations.len(), move |index| {
            let operation = &operations[index];
            selection.contains_queue_operation(operation).then_some(TorchApiRow {
                interval: operation.start..operation.end,
                thread_id: operation.thread_id,
                name: operation.name,
                api_type: QUEUE_API_TYPE,
                connection_key: Some(first_key + index),
                range: None,
            })
        });
        let connection_table = declare_connection_table(operations.len(), move |index| {
            let operation = &operations[index];
            selection.contains_queue_operation(operation).then_some(ConnectionRow {
                key: first_key + index,
                connection_id: encode_connection_id(operation.correlation_id),
            })
        });
        [api_table, connection_table]
    }

    /// Declares a part of `PYTORCH_API`, with the rows of `get_row` for indices below `item_count`.
    fn declare_api_table<'a>(
        &'a self,
        view: &LinkedView<'_>,
        item_count: usize,
        get_row: impl Fn(usize) -> Option<TorchApiRow<'a>> + Send + Sync + 'a,
    ) -> Table<'a> {
        let empty_string = view.linked.strings.find("");
        table!("PYTORCH_API", index < item_count, {
            let Some(row) = get_row(index) else { return };
            let attributes = row.range.map(|range| self.ranges.get_attributes(range));
            let texts = attributes.map_or([None; 3], |entry| [entry.data_types, entry.shapes, entry.stack]);
            let [data_types, shapes, stack] = texts.map(|text| text.filter(|&id| Some(id) != empty_string));
        }
            "startNs": Time = row.interval.start,
            "endNs": Time = row.interval.end,
            "globalTid": Integer = encode_global_thread_id(self.pid, row.thread_id),
            "connectionId": Integer = row.connection_key.map(|key| key as i64),
            "name": Integer = Cell::from_string_id(row.name),
            "sequenceNumber": Integer = row.range.map(|range| range.sequence_number),
            "fwdThreadId": Integer = attributes.map(|attributes| attributes.forward_thread_id),
            "inputDtypes": Integer = data_types.map(Cell::from_string_id),
            "inputShapes": Integer = shapes.map(Cell::from_string_id),
            "callchainId": Integer = stack.map(Cell::from_string_id),
            "type": Integer = row.api_type,
        )
    }

    /// Declares one chain for each distinct stack.
    fn declare_call_chains<'a>(&self) -> Table<'a> {
        let mut rows = Vec::new();
        for chain in &self.ranges.call_chains {
            for (depth, &frame) in (0u32..).zip(&chain.frames) {
                rows.push((chain.stack, frame, depth));
            }
        }
        table!("PYTORCH_CALLCHAINS", &(stack, frame, depth) in rows, {}
            "id": Integer = Cell::from_string_id(stack),
            "stack": Integer = Cell::from_string_id(frame),
            "stackDepth": Integer = depth,
        )
    }

    /// Returns the connections of the selected ranges: to operator launches, to mstx marks, and
    /// between the forward and the backward pass.
    fn find_range_connections(
        &self,
        view: &LinkedView<'_>,
        selection: &TorchSelection,
    ) -> Vec<ConnectionRow> {
        let host = &view.linked.host;
        let launch_name = view.linked.strings.find("launch");
        let mut rows = Vec::new();
        for call in view.calls().iter() {
            let Some(range_id) = self.get_call_range(call) else { continue };
            let call_type = host.calls.get_type(call);
            if call_type.level == ReportLevel::NODE && Some(call_type.name) == launch_name {
                push_if_selected(
                    &mut rows,
                    selection,
                    range_id,
                    host.calls.get_connection_id(call),
                );
            }
        }
        for &mark in view.marks.iter() {
            if let MarkApi::Mstx { id, .. } = host.marks[mark].api
                && let Some(range_id) = self.mark_ranges[mark.index()]
            {
                push_if_selected(&mut rows, selection, range_id, encode_mark_connection_id(id));
            }
        }
        // Autograd pairs are numbered after the queue's correlation ids.
        let correlation_ids = self.queue.iter().map(|operation| operation.correlation_id);
        let mut correlation_id = correlation_ids.max().unwrap_or(0);
        for AutogradPair { forward, backward } in self.ranges.find_autograd_pairs(|range| range.end)
        {
            correlation_id = correlation_id.wrapping_add(1);
            let connection_id = encode_connection_id(correlation_id);
            push_if_selected(&mut rows, selection, forward, connection_id);
            push_if_selected(&mut rows, selection, backward, connection_id);
        }
        rows
    }

    fn declare_memory_tables<'a>(&'a self, selection: &'a TorchSelection) -> [Table<'a>; 2] {
        let memory = &self.memory;
        [
            table!("MEMORY_RECORD", row_index < memory.row_count(), {
                let Some(totals) = memory.get_row_totals(selection, row_index) else { return };
            }
                "component": Integer = Cell::from_string_id(memory.component_names[totals.component as usize]),
                "timestamp": Time = totals.time,
                "totalAllocated": Integer = totals.allocated_bytes,
                "totalReserved": Integer = totals.reserved_bytes,
                "totalActive": Integer = totals.active_bytes.unwrap_or(0),
                "streamPtr": Integer = totals.stream_pointer,
                "deviceId": Integer = totals.device_id,
            ),
            table!("OP_MEMORY", block in &memory.blocks, {
                let Some(lifetime) = memory.get_lifetime(selection, block) else { return };
                let allocation = lifetime.allocation_totals;
                let release = lifetime.release_totals;
            }
                "name": Integer = Cell::from_string_id(block.owner),
                "size": Integer = block.size,
                "allocationTime": Time = allocation.time,
                "releaseTime": Time = lifetime.release_time,
                "activeReleaseTime": Time = lifetime.active_release_time,
                "duration": Duration = lifetime.create_duration_cell(lifetime.release_time),
                "activeDuration": Duration = lifetime.create_duration_cell(lifetime.active_release_time),
                "allocationTotalAllocated": Integer = allocation.allocated_bytes,
                "allocationTotalReserved": Integer = allocation.reserved_bytes,
                "allocationTotalActive": Integer = allocation.active_bytes,
                "releaseTotalAllocated": Integer = release.map(|totals| totals.allocated_bytes),
                "releaseTotalReserved": Integer = release.map(|totals| totals.reserved_bytes),
                "releaseTotalActive": Integer = release.and_then(|totals| totals.active_bytes),
                "streamPtr": Integer = allocation.stream_pointer,
                "deviceId": Integer = allocation.device_id,
            ),
        ]
    }
}

#[cfg(feature = "sqlite")]
impl TorchSelection {
    /// Declares `step_trace_time` in the layout of `analysis.db`, in microseconds.
    pub(crate) fn declare_step_table<'a>(&self, view: &LinkedView<'_>) -> Table<'a> {
        use crate::table::{Column, ColumnKind};
        const NANOS_PER_MICRO: f64 = 1e3;
        const DURATION_COLUMNS: [&str; 9] = [
            "computing",
            "communication_not_overlapped",
            "overlapped",
            "communication",
            "free",
            "stage",
            "bubble",
            "communication_not_overlapped_and_exclude_receive",
            "preparing",
        ];
        let rows = self.compute_step_times(view);
        let mut columns = vec![
            Column::new("deviceId", ColumnKind::Integer),
            Column::new("step", ColumnKind::Text),
        ];
        columns.extend(DURATION_COLUMNS.map(|name| Column::new(name, ColumnKind::Numeric)));
        Table::new("StepTraceTime", columns, rows.len(), move |index, cells| {
            let row = &rows[index];
            cells.extend([row.device_id.into(), Cell::from(row.step_number)]);
            cells.extend(row.durations.map(|nanos| Cell::Real(nanos as f64 / NANOS_PER_MICRO)));
        })
    }
}

fn push_if_selected(
    rows: &mut Vec<ConnectionRow>,
    selection: &TorchSelection,
    range_id: Id<TorchRange>,
    connection_id: i64,
) {
    if selection.contains_range(range_id) {
        rows.push(ConnectionRow { key: range_id.index(), connection_id });
    }
}

fn encode_connection_id(correlation_id: u64) -> i64 {
    correlation_id.wrapping_add(FRAMEWORK_CONNECTION_ID_BASE).cast_signed()
}

/// Declares a part of `CONNECTION_IDS`, with the rows of `get_row` for indices below `item_count`.
fn declare_connection_table<'a>(
    item_count: usize,
    get_row: impl Fn(usize) -> Option<ConnectionRow> + Send + Sync + 'a,
) -> Table<'a> {
    table!("CONNECTION_IDS", index < item_count, {
        let Some(row) = get_row(index) else { return };
    }
        "id": Integer = row.key as i64,
        "connectionId": Integer = row.connection_id,
    )
}
