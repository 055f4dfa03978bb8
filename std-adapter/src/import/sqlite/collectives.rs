//! Reads collectives and their tasks.

use ascprof_core::code::{HcclDataType, HcclLinkType, HcclTransportType, RdmaSendType};
use ascprof_core::record::NO_ID;

use super::tasks::{ExecutedTask, TaskRole, find_executions};
use super::{DatabaseReader, parse_time_range};
use crate::base::strings::ABSENT;
use crate::base::{IndexMap, Map};
use crate::dataset::{
    CollectiveRow, CollectiveTaskKind, CollectiveTaskRow, KernelDescription, OperationKind,
    OwnedOperation, PreciseTime, TaskGroupRow, compute_collective_size, pair_task_ranks,
};
use crate::import::operations::intern_call_name;

/// A row of `COMMUNICATION_OP` and those of its tasks.
struct StoredCollective {
    row: CollectiveRow,
    connection_id: Option<i64>,
    device_id: Option<u16>,
    is_in_graph: bool,
    /// Each task, and whether it is on the main stream.
    tasks: Vec<(CollectiveTaskRow, bool)>,
}

impl DatabaseReader<'_> {
    /// Adds the collectives to the dataset, and those that are operations to the end of `tasks`.
    pub(super) fn read_collectives(&mut self, tasks: &mut Vec<ExecutedTask>) {
        let mut collectives = self.read_collective_rows();
        self.read_collective_tasks(&mut collectives, tasks);
        // A fused operator is a kernel and a collective from one API call.
        let mut kernel_counts = Map::default();
        for collective in collectives.values() {
            kernel_counts.extend(collective.connection_id.filter(|&id| id >= 0).map(|id| (id, 0)));
        }
        for task in tasks.iter().filter(|task| task.role == TaskRole::Kernel) {
            if let Some(count) = task.connection_id.and_then(|id| kernel_counts.get_mut(&id)) {
                *count += 1usize;
            }
        }
        for mut collective in collectives.into_values() {
            let kernel_count = collective.connection_id.and_then(|id| kernel_counts.get(&id));
            collective.row.is_fused = kernel_count.is_some_and(|&count| count > 0);
            tasks.extend(self.add_collective(collective));
        }
    }

    /// Returns the collectives by `opId`.
    fn read_collective_rows(&mut self) -> IndexMap<i64, StoredCollective> {
        let strings = &mut self.dataset.strings;
        let mut collectives = IndexMap::default();
        let columns = [
            "opId",
            "opName",
            "opType",
            "groupName",
            "startNs",
            "endNs",
            "connectionId",
            "deviceId",
            "dataType",
            "count",
            "rankSize",
        ];
        self.database.read_table("COMMUNICATION_OP", columns, |values| {
            let [id, name, op_type, group, start, end, connection_id, device_id, sizes @ ..] =
                values;
            let [data_type, element_count, rank_count] = sizes;
            let name = self.strings.get(name).unwrap_or_else(|| strings.intern(ABSENT));
            let time_range = parse_time_range(start, end)?;
            let data_type = data_type.to_integer().and_then(|code| HcclDataType(code).name());
            let element_count = element_count.to_integer().filter(|&count| count < i64::MAX as u64);
            let row = CollectiveRow {
                name,
                op_type: self
                    .strings
                    .get(op_type)
                    .unwrap_or_else(|| intern_call_name(name, strings)),
                group: strings.get(self.strings.get(group)).and_then(|text| text.parse().ok()),
                duration_ns: time_range.end.duration_since(time_range.start),
                time_range,
                size_bytes: element_count
                    .and_then(|count| compute_collective_size(count, data_type?)),
                rank_count: rank_count.to_integer().filter(|&count| count > 0 && count != NO_ID),
                is_fused: false,
            };
            let collective = StoredCollective {
                row,
                connection_id: connection_id.to_integer(),
                device_id: device_id.to_integer(),
                is_in_graph: false,
                tasks: Vec::new(),
            };
            collectives.insert(id.to_integer()?, collective);
            Some(())
        });
        collectives
    }

    fn read_collective_tasks(
        &self,
        collectives: &mut IndexMap<i64, StoredCollective>,
        tasks: &mut [ExecutedTask],
    ) {
        let columns = [
            "opId",
            "globalTaskId",
            "taskType",
            "planeId",
            "isMaster",
            "size",
            "srcRank",
            "dstRank",
            "rdmaType",
            "transportType",
            "linkType",
        ];
        self.database.read_table("COMMUNICATION_TASK_INFO", columns, |values| {
            let [id, global_id, name, plane, is_master, size, source, destination, codes @ ..] =
                values;
            let Some(collective) = collectives.get_mut(&id.to_integer::<i64>()?) else {
                return Some(());
            };
            let indices = find_executions(tasks, global_id.to_integer()?);
            let Some(task) = select_execution(&mut tasks[indices], &collective.row) else {
                return Some(());
            };
            if task.role != TaskRole::Kernel {
                task.role = TaskRole::CollectivePart;
            }
            collective.is_in_graph = task.is_in_graph;
            collective.device_id.get_or_insert(task.device_id);
            let [rdma_type, transport_type, link_type] =
                codes.map(|code| code.to_integer().unwrap_or(u16::MAX));
            let row = CollectiveTaskRow {
                start: PreciseTime::from_nanos(task.time_range.start),
                end: PreciseTime::from_nanos(task.time_range.end),
                plane: plane.to_integer().filter(|&plane| plane != NO_ID),
                kind: CollectiveTaskKind::from_codes(
                    self.dataset.strings.get(self.strings.get(name)).unwrap_or_default(),
                    RdmaSendType(rdma_type),
                    HcclTransportType(transport_type),
                    HcclLinkType(link_type),
                ),
                size_bytes: size.to_integer().filter(|&size| size < i64::MAX as u64).unwrap_or(0),
                ranks: pair_task_ranks(
                    source.to_integer().unwrap_or(NO_ID),
                    destination.to_integer().unwrap_or(NO_ID),
                ),
            };
            // Schema 1.0.0 has no `isMaster`. A collective starts with a task of its main stream.
            let starts_collective = task.time_range.start == collective.row.time_range.start;
            let is_master = is_master.to_integer().map_or(starts_collective, |flag: i64| flag == 1);
            collective.tasks.push((row, is_master));
            Some(())
        });
    }

    /// Adds `collective` to its device. Returns it as a task, unless it is fused.
    fn add_collective(&mut self, collective: StoredCollective) -> Option<ExecutedTask> {
        let StoredCollective { row, connection_id, device_id, is_in_graph, mut tasks } = collective;
        let first_device_id = self.dataset.devices.first().map(|device| device.device_id);
        let task = ExecutedTask {
            global_id: i64::MAX,
            time_range: row.time_range.clone(),
            device_id: device_id.or(first_device_id).unwrap_or(0),
            stream_id: None,
            connection_id,
            is_in_graph,
            engine: None,
            role: TaskRole::Collective,
        };
        let mut operation = self.create_operation(&task, OperationKind::Collective);
        operation.name = Some(row.name);
        let device = self.dataset.get_or_insert_device(task.device_id);

        tasks.sort_by_key(|(task, _)| task.start);
        let first_master = tasks.iter().find(|(_, is_master)| *is_master).or(tasks.first());
        if let Some((first_master, _)) = first_master {
            let first_index = device.collective_tasks.len();
            device.task_groups.push(TaskGroupRow {
                name: row.name,
                group: row.group,
                start: row.time_range.start,
                nearest_start: row.time_range.start,
                main_plane: first_master.plane,
                task_indices: first_index..first_index + tasks.len(),
            });
            device.collective_tasks.extend(tasks.into_iter().map(|(task, _)| task));
        }
        let is_fused = row.is_fused;
        device.collectives.push(row);
        if is_fused {
            return None;
        }
        let description = KernelDescription::default();
        device.operations.push(OwnedOperation { row: operation, description, counters: None });
        Some(task)
    }
}

/// Returns the one of a task's `executions` that is nearest to `collective`.
fn select_execution<'a>(
    executions: &'a mut [ExecutedTask],
    collective: &CollectiveRow,
) -> Option<&'a mut ExecutedTask> {
    let range = &collective.time_range;
    let index = executions.partition_point(|task| task.time_range.end < range.start);
    let candidates = executions.iter_mut().skip(index.saturating_sub(1)).take(2);
    candidates.min_by_key(|task| {
        let gap_before = range.start.duration_since(task.time_range.end);
        gap_before.max(task.time_range.start.duration_since(range.end))
    })
}
