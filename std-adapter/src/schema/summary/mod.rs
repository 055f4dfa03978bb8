//! The tables that msprof writes as CSV files.

pub(crate) mod layouts;
mod op_summary;
mod statistics;

pub(crate) use self::op_summary::compute_memory_bound;

use std::ops::Range;

use ascprof_core::step::SpanKind;
use ascprof_core::time::Nanos;

use crate::base::Map;
use crate::model::MarkApi;
use crate::select::{DeviceView, LinkedView};
use crate::table::{Cell, Column, ColumnKind, Table, table};

pub(crate) fn declare_tables<'a>(view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
    let max_reduce_count =
        view.iterations().map(|step| step.spans(SpanKind::AllReduce).count()).max().unwrap_or(0);
    let mut tables: Vec<_> = statistics::declare_api_statistic(view).into_iter().collect();
    tables.push(declare_msprof_tx(view));
    for device in &view.devices {
        tables.extend([
            op_summary::declare_table(device),
            declare_task_time(device),
            declare_step_trace(device, max_reduce_count),
        ]);
        tables.extend(statistics::declare_op_statistic(device));
        tables.extend(statistics::declare_communication_statistic(device));
    }
    tables
}

fn declare_task_time<'a>(view: &'a DeviceView<'_>) -> Table<'a> {
    let DeviceView { linked, device, .. } = *view;
    let has_kernel_names =
        linked.host.task_types.iter().any(|task_type| task_type.kernel_name.is_some());
    create_task_time_table(device.id, view.tasks.len(), move |index| {
        let task = &device.tasks[view.tasks.get(index)];
        let name = linked.get_host_task_type(task).and_then(|task_type| task_type.kernel_name);
        // Older runtimes report no kernel names in `task_track`. If this one does, a task with
        // neither a name nor a node record is known only by its enclosing API call.
        let operator = linked
            .get_operator(task)
            .filter(|operator| !has_kernel_names || operator.op_type.is_some());
        let name = name.or_else(|| operator?.name);
        let labels = [name.into(), linked.get_engine_or_type_name(device, task).into()];
        // A mix kernel is exported as its one context.
        (task.context_count != 1)
            .then(|| (labels, task.stream_id, task.id, device.get_interval(task)))
    })
}

/// Creates a `task_time` table. `get_row` returns a row's name and type, stream, task id and times.
pub(crate) fn create_task_time_table<'a>(
    device: u16,
    row_count: usize,
    get_row: impl Fn(usize) -> Option<([Cell<'a>; 2], u16, u32, Range<Nanos>)> + Send + Sync + 'a,
) -> Table<'a> {
    table!("task_time", index < row_count, {
        let Some(([name, task_type], stream, task, times)) = get_row(index) else { return };
    }
        "Device_id": Integer = device,
        "kernel_name": Text = name,
        "kernel_type": Text = task_type,
        "stream_id": Integer = stream,
        "task_id": Integer = task,
        "task_time(us)": Duration = Cell::Duration(times.end.duration_since(times.start)),
        "task_start(us)": Time = times.start,
        "task_stop(us)": Time = times.end,
    )
}

/// `max_reduce_count` is the most all-reduces in any iteration. Each has a pair of columns.
fn declare_step_trace<'a>(view: &'a DeviceView<'_>, max_reduce_count: usize) -> Table<'a> {
    let reduce_columns = [
        Column::new("Reduce Start(us)", ColumnKind::Time),
        Column::new("Reduce Duration(us)", ColumnKind::Duration),
    ];
    table!("step_trace", &id in &view.iterations, { let step = view.get_step(id); }
        "Device_id": Integer = step.device,
        "Iteration ID": Integer = step.number,
        "FP Start(us)": Time = step.forward_start,
        "BP End(us)": Time = step.backward_end,
        "Iteration End(us)": Time = step.end,
        "Iteration Time(us)": Duration = Cell::Duration(step.duration()),
        "FP to BP Time(us)": Duration = step.forward_to_backward().map(Cell::Duration),
        "Iteration Refresh(us)": Duration = step.refresh().map(Cell::Duration),
        "Data Aug Bound(us)": Duration = step.data_augmentation.map(Cell::Duration),
        "Model ID": Integer = step.model,
    )
    .append_columns(
        std::iter::repeat_n(reduce_columns, max_reduce_count).flatten(),
        move |index, cells| {
            let end = cells.len() + 2 * max_reduce_count;
            for span in view.get_step(view.iterations[index]).spans(SpanKind::AllReduce) {
                cells.extend([
                    Cell::Time(span.start),
                    Cell::Duration(span.end.duration_since(span.start)),
                ]);
            }
            cells.resize(end, Cell::Blank);
        },
    )
}

/// Declares a row for each device execution of a mark, and one for each mark without any.
fn declare_msprof_tx<'a>(view: &'a LinkedView<'_>) -> Table<'a> {
    let mut executions_by_mark = Map::<_, Vec<_>>::default();
    for DeviceView { device, marks, .. } in &view.devices {
        for mark in marks.iter().map(|&id| &device.marks[id]) {
            let times = [mark.start, mark.end].map(|ticks| device.clock.convert_timestamp(ticks));
            executions_by_mark.entry(mark.host_mark).or_default().push((device.id, times));
        }
    }
    let mut rows = Vec::new();
    for &id in &view.marks {
        match executions_by_mark.remove(&Some(id)) {
            Some(executions) => {
                rows.extend(executions.into_iter().map(|execution| (id, Some(execution))))
            }
            None => rows.push((id, None)),
        }
    }
    table!("msprof_tx", (id, execution) in rows, {
        let mark = &view.linked.host.marks[*id];
        let ([category, payload_type, payload, message_type], domain) = match mark.api {
            MarkApi::Mstx { domain, .. } => ([Cell::Null; 4], Some(domain)),
            MarkApi::Msproftx { category, payload_type, payload, message_type } => {
                ([category.into(), payload_type.into(), payload.into(), message_type.into()], None)
            }
        };
    }
        "Device_id": Text = execution.as_ref().map_or(Cell::Static("host"), |(device, _)| Cell::from(*device)),
        "pid": Integer = mark.pid,
        "tid": Integer = mark.thread_id,
        "category": Integer = category,
        "event_type": Text = mark.kind.name(),
        "payload_type": Integer = payload_type,
        "payload_value": Integer = payload,
        "Start_time(us)": Time = mark.start,
        "End_time(us)": Time = mark.end,
        "message_type": Integer = message_type,
        "message": Text = mark.message,
        "domain": Text = domain,
        "Device Start_time(us)": Time = execution.map(|(_, times)| times[0]),
        "Device End_time(us)": Time = execution.map(|(_, times)| times[1]),
    )
}
