//! The database tables of host tasks and device tasks.

use std::ops::Range;

use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;

use super::find_label;
use crate::base::StringId;
use crate::base::id::Id;
use crate::model::encode_mark_connection_id;
use crate::select::{DeviceView, LinkedView};
use crate::table::{Cell, Column, ColumnKind, Table, table};

/// Declares the tables with one row for each host task, regardless of its execution count.
pub(super) fn declare_host_tables<'a>(view: &'a LinkedView<'_>) -> [Table<'a>; 3] {
    let host = &view.linked.host;
    let mut is_selected = vec![view.is_whole(); host.subtasks.len()];
    if !view.is_whole() {
        let tasks = view.devices.iter().flat_map(DeviceView::iter_tasks);
        for subtask in tasks.filter_map(|task| task.subtask) {
            is_selected[subtask.index()] = true;
        }
    }
    let mut schedule_tasks = Vec::new();
    let mut compute_tasks = Vec::new();
    for (id, subtask) in Id::enumerate(&host.subtasks) {
        if let Some(operator_id) = subtask.operator
            && is_selected[id.index()]
        {
            if host.operators[operator_id].serves_collective {
                schedule_tasks.push((id, operator_id));
            } else {
                compute_tasks.push((id, operator_id));
            }
        }
    }
    let memcpy_infos: Vec<_> = host
        .memcpy_infos
        .iter()
        .filter(|info| is_selected[host.tasks[info.host_task].first_subtask.index()])
        .collect();
    let no_attributes = find_label(view, "");
    [
        table!("COMPUTE_TASK_INFO", &(subtask, id) in compute_tasks, { let operator = &host.operators[id]; }
            "name": Integer = Cell::from_string_id(operator.name),
            "globalTaskId": Key = subtask.index() as i64,
            "blockNum": Integer = operator.blocks,
            "mixBlockNum": Integer = operator.mix_blocks,
            "taskType": Integer = Cell::from_string_id(operator.engine_name),
            "opType": Integer = Cell::from_string_id(operator.op_type),
            "inputFormats": Integer = Cell::from_string_id(operator.inputs.map(|tensors| tensors.formats)),
            "inputDataTypes": Integer = Cell::from_string_id(operator.inputs.map(|tensors| tensors.data_types)),
            "inputShapes": Integer = Cell::from_string_id(operator.inputs.map(|tensors| tensors.shapes)),
            "outputFormats": Integer = Cell::from_string_id(operator.outputs.map(|tensors| tensors.formats)),
            "outputDataTypes": Integer = Cell::from_string_id(operator.outputs.map(|tensors| tensors.data_types)),
            "outputShapes": Integer = Cell::from_string_id(operator.outputs.map(|tensors| tensors.shapes)),
            "attrInfo": Integer = Cell::from_string_id(operator.attributes.or(no_attributes)),
            "opState": Integer = Cell::from_string_id(operator.state),
            "hf32Eligible": Integer = Cell::from_string_id(operator.hf32),
            "gridDim": Integer = Cell::from_string_id(operator.simt.map(|[grid, _]| grid)),
            "blockDim": Integer = Cell::from_string_id(operator.simt.map(|[_, block]| block)),
        ),
        table!("COMMUNICATION_SCHEDULE_TASK_INFO", &(subtask, id) in schedule_tasks, { let operator = &host.operators[id]; }
            "name": Integer = Cell::from_string_id(operator.name),
            "globalTaskId": Key = subtask.index() as i64,
            "taskType": Integer = Cell::from_string_id(operator.engine_name),
            "opType": Integer = Cell::from_string_id(operator.op_type),
        ),
        table!("MEMCPY_INFO", info in memcpy_infos, {}
            "globalTaskId": Integer = host.tasks[info.host_task].first_subtask.index() as i64,
            "size": Integer = info.size,
            "memcpyOperation": Integer = info.direction.0,
        ),
    ]
}

/// A row of `TASK`: a device task or a user mark.
struct TaskRow {
    times: Range<Nanos>,
    connection_id: i64,
    global_id: u64,
    type_name: Option<StringId>,
    context: u32,
    stream: u16,
    task: u32,
    model: u32,
}

/// Declares the tables with rows for each execution on a device.
pub(super) fn declare_device_tables<'a>(
    view: &'a LinkedView<'_>,
    device_view: &'a DeviceView<'_>,
) -> Vec<Table<'a>> {
    let DeviceView { linked, device, .. } = *device_view;
    let tasks = declare_task_table(device_view, device_view.tasks.len(), move |index| {
        let id = device_view.tasks.get(index);
        let task = &device.tasks[id];
        TaskRow {
            times: device.get_interval(task),
            connection_id: linked
                .get_host_task(task)
                .and_then(|launch| launch.call)
                .map_or(-1, |call| linked.host.calls.get_connection_id(call)),
            global_id: device.get_global_id(id),
            type_name: linked.get_task_type_name(device, task),
            context: task.context_id(),
            stream: task.stream_id,
            task: task.id,
            model: linked.get_model_id(task),
        }
    });
    let type_name = find_label(view, "MsTx");
    let marks = declare_task_table(device_view, device_view.marks.len(), move |index| {
        let id = device_view.marks[index];
        let mark = &device.marks[id];
        TaskRow {
            times: device.clock.convert_timestamp(mark.start)
                ..device.clock.convert_timestamp(mark.end),
            connection_id: encode_mark_connection_id(mark.id),
            global_id: device.first_global_id + (device.tasks.len() + id.index()) as u64,
            type_name,
            context: NO_ID,
            stream: mark.stream_id,
            task: mark.task_id,
            model: mark.model_id,
        }
    });
    let mut tables = vec![tasks, marks];
    if let Some(table) = declare_task_pmu_info(device_view) {
        tables.push(table);
    }
    tables
}

fn declare_task_table<'a>(
    view: &'a DeviceView<'_>,
    row_count: usize,
    get_row: impl Fn(usize) -> TaskRow + Send + Sync + 'a,
) -> Table<'a> {
    let pid = view.linked.dump.pid();
    table!("TASK", index < row_count, { let row = get_row(index); }
        "startNs": Time = row.times.start,
        "endNs": Time = row.times.end,
        "deviceId": Integer = view.id(),
        "connectionId": Integer = row.connection_id,
        "globalTaskId": Integer = row.global_id,
        "globalPid": Integer = pid,
        "taskType": Integer = Cell::from_string_id(row.type_name),
        "contextId": Integer = row.context,
        "streamId": Integer = row.stream,
        "taskId": Integer = row.task,
        "modelId": Integer = row.model,
    )
    .with_index("TaskIndex", "startNs, globalTaskId")
}

/// Declares a row for each metric of each kernel. Times are in nanoseconds.
fn declare_task_pmu_info<'a>(view: &'a DeviceView<'_>) -> Option<Table<'a>> {
    let DeviceView { linked, device, .. } = *view;
    let layout = &device.pmu.as_ref()?.layout;
    let columns = vec![
        Column::new("globalTaskId", ColumnKind::Integer),
        Column::new("name", ColumnKind::Integer),
        Column::new("value", ColumnKind::Numeric),
    ];
    Some(Table::new("TASK_PMU_INFO", columns, view.tasks.len(), move |index, cells| {
        let id = view.tasks.get(index);
        let task = &device.tasks[id];
        let Some(cores) = device.read_counters(id, linked.get_operator(task)) else { return };
        let global_id = Cell::from(device.get_global_id(id));
        for column in &layout.columns {
            cells.extend_from_slice(&[
                global_id,
                Cell::from_string_id(column.name),
                column.evaluate(&cores).into(),
            ]);
        }
    }))
}
