//! Combines the rows that different files have about the same operations.

use ascprof_core::time::Nanos;

use super::operations::intern_call_name;
use crate::base::{IndexMap, Map, Strings};
use crate::dataset::{
    CollectiveRow, KernelDescription, OperationKind, OwnedDevice, OwnedOperation, ReportedLinkRow,
};

/// The largest difference between the start times of one operation in two files. Some releases
/// write them through an `f64` of microseconds.
const START_TOLERANCE_NS: i64 = 500;

/// Adds `table`, a device of a kernel table, to `device`, the same device in a timeline or
/// database, whose operations are sorted.
///
/// The table has types, shapes and counters, and the timeline has launches. A kernel that only the
/// timeline has is kept if `is_table_damaged`.
pub(super) fn merge_kernel_table(
    device: &mut OwnedDevice,
    table: OwnedDevice,
    is_table_damaged: bool,
) {
    let lacks_operations = device.operations.len() < table.operations.len();
    if device.operations.is_empty() || table.lacks_start_times && lacks_operations {
        device.operations = table.operations;
        device.collectives = table.collectives;
        device.lacks_start_times = table.lacks_start_times;
    } else {
        merge_operations(device, table.operations, table.lacks_start_times, is_table_damaged);
        merge_collectives(device, table.collectives, table.lacks_start_times);
    }
    if device.lacks_start_times {
        device.steps.clear();
    } else if device.steps.is_empty() {
        device.steps = table.steps;
        device.has_torch_steps = table.has_torch_steps;
    }
}

/// Matches operations by name and start time, or by name and order if `rows` lack start times.
fn merge_operations(
    device: &mut OwnedDevice,
    mut rows: Vec<OwnedOperation>,
    lacks_start_times: bool,
    is_table_damaged: bool,
) {
    // The indices of the operations with each name, latest first.
    let mut candidates = Map::<_, Vec<usize>>::default();
    for (index, operation) in device.operations.iter().enumerate().rev() {
        candidates.entry(operation.row.name).or_default().push(index);
    }
    if !lacks_start_times {
        rows.sort_by_cached_key(|operation| operation.row.start);
    }
    let mut is_matched = vec![false; device.operations.len()];
    for row in rows {
        let indices = candidates.entry(row.row.name).or_default();
        let operations = &mut device.operations;
        let mut latest_start = Nanos(i64::MAX);
        if !lacks_start_times {
            let earliest_start = row.row.start.saturating_add(-START_TOLERANCE_NS);
            while indices.pop_if(|index| operations[*index].row.start < earliest_start).is_some() {}
            latest_start = row.row.start.saturating_add(START_TOLERANCE_NS);
        }
        match indices.pop_if(|index| operations[*index].row.start <= latest_start) {
            Some(index) => {
                is_matched[index] = true;
                let engine = row.description.engine.or(operations[index].description.engine);
                operations[index].description = KernelDescription { engine, ..row.description };
                operations[index].counters = row.counters;
            }
            None if lacks_start_times => {}
            None => operations.push(row),
        }
    }
    let mut is_matched = is_matched.into_iter();
    device.operations.retain(|operation| {
        is_matched.next().unwrap_or(true)
            || is_table_damaged
            || operation.row.kind == OperationKind::Collective
    });
}

/// Takes the types from `rows`, and the collectives that `device` lacks.
fn merge_collectives(device: &mut OwnedDevice, rows: Vec<CollectiveRow>, lacks_start_times: bool) {
    let op_types: Map<_, _> = rows.iter().map(|row| (row.name, row.op_type)).collect();
    let mut names = foldhash::HashSet::default();
    for collective in &mut device.collectives {
        collective.op_type = op_types.get(&collective.name).copied().unwrap_or(collective.op_type);
        names.insert(collective.name);
    }
    if !lacks_start_times {
        device.collectives.extend(rows.into_iter().filter(|row| !names.contains(&row.name)));
    }
}

/// Takes the groups of the collectives from the reported ones, or all of them if there are none.
pub(super) fn merge_reported_collectives(device: &mut OwnedDevice, strings: &mut Strings) {
    let reported = &device.reported_collectives;
    if device.collectives.is_empty() && device.operations.is_empty() {
        for row in reported {
            let duration_ns = row.cost.times.elapsed.round().max(0.0) as i64;
            device.collectives.push(CollectiveRow {
                name: row.name,
                op_type: intern_call_name(row.name, strings),
                group: row.group,
                time_range: row.start..row.start.saturating_add(duration_ns),
                duration_ns,
                size_bytes: None,
                rank_count: None,
                is_fused: false,
            });
        }
    }
    let groups: Map<_, _> =
        reported.iter().filter_map(|row| Some((row.name, row.group?))).collect();
    for collective in &mut device.collectives {
        collective.group = collective.group.or(groups.get(&collective.name).copied());
    }
    for tasks in &mut device.task_groups {
        tasks.group = tasks.group.or(groups.get(&tasks.name).copied());
    }
}

/// Sums the links of each type, group and step, which msprof lists for each execution.
pub(super) fn sum_reported_links(device: &mut OwnedDevice) {
    let mut totals = IndexMap::<_, ReportedLinkRow>::default();
    for row in device.reported_links.drain(..) {
        let total = totals.entry((row.op_type, row.group, row.step, row.ranks));
        total.and_modify(|total| total.traffic += row.traffic).or_insert(row);
    }
    device.reported_links.extend(totals.into_values());
}
