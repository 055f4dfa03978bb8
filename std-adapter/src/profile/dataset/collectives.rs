//! Converts collectives and their tasks to rows.

use std::ops::Range;
use std::sync::Arc;

use ascprof_core::record::NO_ID;

use crate::base::Strings;
use crate::dataset::{
    CollectiveRow, CollectiveTaskKind, CollectiveTaskRow, CollectiveTaskTables, PreciseTime,
    RowSource, TaskGroupRow, compute_collective_size, pair_task_ranks,
};
use crate::model::{HcclTask, HcclTaskInfo};
use crate::select::DeviceView;

pub(super) fn create_collective_rows<'a>(view: &'a DeviceView<'_>) -> RowSource<'a, CollectiveRow> {
    let clock = &view.device.clock;
    RowSource::new(view.hccl_operators.len(), move |index| {
        let collective = &view.device.hccl_operators[view.hccl_operators[index]];
        let description = view.linked.host.get_hccl_operator_info(collective.call);
        Some(CollectiveRow {
            name: collective.name,
            op_type: description.op_type.unwrap_or(description.name),
            group: collective.group.map(|group| group.hash),
            time_range: clock.convert_timestamp(collective.start)
                ..clock.convert_timestamp(collective.end),
            duration_ns: clock.convert_duration(collective.end.duration_since(collective.start)),
            size_bytes: description
                .element_count
                .and_then(|count| compute_collective_size(count, description.data_type.name()?)),
            rank_count: Some(collective.rank_count).filter(|&count| count > 0 && count != NO_ID),
            is_fused: collective.is_fused,
        })
    })
}

pub(super) fn create_task_tables<'a>(view: &'a DeviceView<'_>) -> CollectiveTaskTables<'a> {
    let mut transfers: Vec<_> =
        view.hccl_tasks.iter().map(|id| &view.device.hccl_tasks[id]).collect();
    transfers.sort_by_key(|transfer| transfer.operator);
    let mut group_ranges = Vec::new();
    let mut start_index = 0;
    for group in transfers.chunk_by(|left, right| left.operator == right.operator) {
        group_ranges.push(start_index..start_index + group.len());
        start_index += group.len();
    }
    let transfers = Arc::new(transfers);
    let grouped_transfers = Arc::clone(&transfers);
    CollectiveTaskTables {
        groups: RowSource::new(group_ranges.len(), move |index| {
            Some(convert_task_group(view, &grouped_transfers, group_ranges[index].clone()))
        }),
        tasks: RowSource::new(transfers.len(), move |index| {
            Some(convert_task(view, transfers[index]))
        }),
    }
}

/// `task_indices` is the non-empty range of one collective in `transfers`.
fn convert_task_group(
    view: &DeviceView<'_>,
    transfers: &[&HcclTask],
    task_indices: Range<usize>,
) -> TaskGroupRow {
    let DeviceView { linked, device, .. } = *view;
    let transfers = &transfers[task_indices.clone()];
    let first_master = transfers.iter().find(|task| task.is_master).unwrap_or(&transfers[0]);
    let collective = &device.hccl_operators[first_master.operator];
    let start_ticks = device.tasks[first_master.task].start;
    let start = device.clock.convert_timestamp(start_ticks);
    let since_anchor_ns =
        device.clock.convert_duration_f64(start_ticks.duration_since(device.clock.anchor()));
    TaskGroupRow {
        name: collective.name,
        group: collective.group.map(|group| group.hash),
        start,
        nearest_start: start.saturating_add(since_anchor_ns.fract().round() as i64),
        main_plane: linked.get_hccl_task_info(first_master).map(|info| info.plane_id),
        task_indices,
    }
}

#[inline]
fn convert_task(view: &DeviceView<'_>, transfer: &HcclTask) -> CollectiveTaskRow {
    let DeviceView { linked, device, .. } = *view;
    let task = &device.tasks[transfer.task];
    let info = linked.get_hccl_task_info(transfer);
    CollectiveTaskRow {
        start: PreciseTime::from_seconds_ratio(task.start.0, device.clock.hertz()),
        end: PreciseTime::from_seconds_ratio(task.end.0, device.clock.hertz()),
        plane: info.map(|info| info.plane_id),
        kind: info.map_or(CollectiveTaskKind::Other, |info| classify_task(info, &linked.strings)),
        size_bytes: info.map_or(0, |info| info.size),
        ranks: info.and_then(|info| pair_task_ranks(info.local_rank, info.remote_rank)),
    }
}

fn classify_task(info: &HcclTaskInfo, strings: &Strings) -> CollectiveTaskKind {
    let name = &strings[info.name];
    CollectiveTaskKind::from_codes(name, info.rdma_type, info.transport_type, info.link_type)
}
