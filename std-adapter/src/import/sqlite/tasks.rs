//! Reads `TASK`, whose rows the other tables describe, and the user's marks.

use std::ops::Range;

use ascprof_core::code::EngineType;
use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;

use super::{DatabaseReader, parse_time_range};
use crate::base::Map;
use crate::base::span::extend_interval;
use crate::dataset::{LaunchSource, MarkRow, OperationKind, OperationRow};
use crate::import::operations::{infer_engine, is_profiling_task};

/// The type of the tasks that are the device times of marks.
const MARK_TASK_TYPE: &str = "MsTx";

/// What a row of `TASK` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskRole {
    Kernel,
    Memcpy,
    Mark,
    /// A part of a collective, or a kernel that controls one.
    CollectivePart,
    /// A row of `COMMUNICATION_OP` that is no part of a fused operator.
    Collective,
    Other,
}

/// One execution of a task.
#[derive(Clone, Debug)]
pub(super) struct ExecutedTask {
    /// The key in the tables of descriptions. The executions of a graph's task share it.
    pub global_id: i64,
    pub time_range: Range<Nanos>,
    pub device_id: u16,
    pub stream_id: Option<u32>,
    pub connection_id: Option<i64>,
    pub is_in_graph: bool,
    /// The engine that the type of the task implies.
    pub engine: Option<EngineType>,
    pub role: TaskRole,
}

/// Returns the indices of the executions of `global_id` in `tasks`, which are sorted by that id.
pub(super) fn find_executions(tasks: &[ExecutedTask], global_id: i64) -> Range<usize> {
    let start = tasks.partition_point(|task| task.global_id < global_id);
    start..tasks.partition_point(|task| task.global_id <= global_id)
}

impl DatabaseReader<'_> {
    /// Returns the tasks, sorted by global id and start time.
    pub(super) fn read_tasks(&mut self) -> Vec<ExecutedTask> {
        let mut tasks = Vec::new();
        let columns = [
            "startNs",
            "endNs",
            "deviceId",
            "connectionId",
            "globalTaskId",
            "taskType",
            "streamId",
            "modelId",
        ];
        self.database.read_table("TASK", columns, |values| {
            let [start, end, device_id, connection_id, global_id, task_type, stream_id, model_id] =
                values;
            let task_type =
                self.dataset.strings.get(self.strings.get(task_type)).unwrap_or_default();
            let is_profiling = is_profiling_task(task_type.as_bytes());
            let role = match task_type {
                MARK_TASK_TYPE => TaskRole::Mark,
                name if name.starts_with("MEMCPY") => TaskRole::Memcpy,
                _ => TaskRole::Other,
            };
            let task = ExecutedTask {
                global_id: global_id.to_integer()?,
                time_range: parse_time_range(start, end)?,
                device_id: device_id.to_integer()?,
                stream_id: stream_id.to_integer(),
                connection_id: connection_id.to_integer(),
                is_in_graph: model_id.to_integer().is_some_and(|id: u32| id != NO_ID),
                engine: infer_engine(task_type.as_bytes()),
                role,
            };
            let device = self.dataset.get_or_insert_device(task.device_id);
            if !is_profiling {
                let device_range = device.task_time_range.get_or_insert(task.time_range.clone());
                extend_interval(device_range, &task.time_range);
            }
            tasks.push(task);
            Some(())
        });
        tasks.sort_by_key(|task| (task.global_id, task.time_range.start));
        tasks
    }

    /// Returns the index of the API call that launched `task`.
    pub(super) fn find_call_index(&self, task: &ExecutedTask) -> Option<usize> {
        self.call_indices.get(&task.connection_id?).copied()
    }

    /// Creates a row without a name. The database lacks the time at which a call queued its work,
    /// so the call's start is used.
    pub(super) fn create_operation(
        &self,
        task: &ExecutedTask,
        kind: OperationKind,
    ) -> OperationRow {
        let launch = match self.find_call_index(task) {
            _ if task.is_in_graph => LaunchSource::Graph,
            Some(call_index) => {
                LaunchSource::ApiCall { call_index, time: self.dataset.api_calls[call_index].start }
            }
            None => LaunchSource::Unknown,
        };
        let Range { start, end } = task.time_range;
        OperationRow { name: None, kind, start, end, stream_id: task.stream_id, launch }
    }

    /// Adds each range to the devices that timed it, or else to all with its host times.
    pub(super) fn read_marks(&mut self, tasks: &[ExecutedTask]) {
        let mut mark_tasks = Map::<_, Vec<_>>::default();
        for task in tasks.iter().filter(|task| task.role == TaskRole::Mark) {
            mark_tasks.entry(task.connection_id).or_default().push(task);
        }
        let columns = ["startNs", "endNs", "message", "connectionId"];
        self.database.read_table("MSTX_EVENTS", columns, |[start, end, message, connection_id]| {
            let time_range = parse_time_range(start, end).filter(|range| !range.is_empty());
            let Some((time_range, name)) = time_range.zip(self.strings.get(message)) else {
                return Some(());
            };
            if let Some(tasks) = mark_tasks.remove(&connection_id.to_integer()) {
                for task in tasks {
                    let mark = MarkRow { name, time_range: task.time_range.clone() };
                    self.dataset.get_or_insert_device(task.device_id).marks.push(mark);
                }
            } else {
                for device in &mut self.dataset.devices {
                    device.marks.push(MarkRow { name, time_range: time_range.clone() });
                }
            }
            Some(())
        });
    }
}
