//! Classifies the tasks that the host's records do not describe, so that they do not count as idle.

use ascprof_core::code::{ContextType, EngineType, SqeType};
use ascprof_core::task::TaskKind;

use super::{DeviceView, Operation, OperationId};
use crate::base::Map;
use crate::base::id::Id;
use crate::base::parallel::map_ranges;
use crate::model::DeviceTask;

/// What a task does, judged by its type on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TaskRole {
    Kernel(EngineType),
    NotifyWait,
    NotifyRecord,
    Copy,
}

impl TaskRole {
    /// Returns `None` for other types, and for a task that only contains contexts.
    #[inline]
    pub fn from_task(task: &DeviceTask) -> Option<Self> {
        use TaskKind::{Context, Task};
        Some(match task.kind() {
            _ if task.context_count > 0 => return None,
            Task(SqeType::CORE) | Context(ContextType::CUBE) => Self::Kernel(EngineType::AI_CORE),
            Task(SqeType::VECTOR) | Context(ContextType::VECTOR) => {
                Self::Kernel(EngineType::AI_VECTOR_CORE)
            }
            Task(SqeType::AI_CPU | SqeType::DEVICE_AI_CPU) => Self::Kernel(EngineType::AI_CPU),
            Context(ContextType::MIX_AIC) => Self::Kernel(EngineType::MIX_AIC),
            Context(ContextType::MIX_AIV) => Self::Kernel(EngineType::MIX_AIV),
            Task(SqeType::NOTIFY_WAIT) | Context(ContextType::NOTIFY_WAIT) => Self::NotifyWait,
            Task(SqeType::NOTIFY_RECORD) | Context(ContextType::NOTIFY_RECORD) => {
                Self::NotifyRecord
            }
            Task(SqeType::SDMA) | Context(ContextType::SDMA) => Self::Copy,
            _ => return None,
        })
    }
}

/// The kinds of task that ran on a stream.
#[derive(Clone, Copy, Default)]
struct StreamUse {
    has_kernels: bool,
    has_notify_waits: bool,
    has_notify_records: bool,
}

impl DeviceView<'_> {
    /// Returns `operations` with the undescribed kernels and tasks of collectives, or `None` if
    /// there are none. They have no row in `op_summary`.
    pub(super) fn add_undescribed_operations(&self) -> Option<Vec<Operation>> {
        let chunks = map_ranges(self.tasks.len(), |indices| {
            let ids = indices.map(|index| self.tasks.get(index));
            ids.filter(|&id| self.is_undescribed(id)).collect::<Vec<_>>()
        });
        let mut task_ids = chunks.concat();
        if task_ids.is_empty() {
            return None;
        }
        let streams = self.classify_streams();
        task_ids.retain(|&id| {
            let task = &self.device.tasks[id];
            // Only collectives exchange notifications on a stream that computes nothing.
            let stream = streams[&task.stream_id];
            matches!(TaskRole::from_task(task), Some(TaskRole::Kernel(_)))
                || !stream.has_kernels && stream.has_notify_waits && stream.has_notify_records
        });
        let mut operations = self.operations.clone();
        operations.extend(
            task_ids.iter().map(|&id| Operation { id: OperationId::Kernel(id), wait_ns: 0 }),
        );
        operations.sort_by_key(|operation| match operation.id {
            OperationId::Kernel(id) => self.device.tasks[id].start,
            OperationId::HcclOperator(id) => self.device.hccl_operators[id].start,
        });
        Some(operations)
    }

    #[inline]
    fn is_undescribed(&self, id: Id<DeviceTask>) -> bool {
        let device = self.device;
        let task = &device.tasks[id];
        // Without its dictionaries, the host's records identify no collective.
        let has_no_collectives = device.hccl_operators.is_empty();
        if task.host_task.is_some() && !has_no_collectives {
            return false;
        }
        match TaskRole::from_task(task) {
            None => false,
            Some(TaskRole::Kernel(_)) => task.host_task.is_none() && !device.has_counters(id),
            Some(_) => {
                device.hccl_tasks.binary_search_by_key(&id, |hccl_task| hccl_task.task).is_err()
            }
        }
    }

    fn classify_streams(&self) -> Map<u16, StreamUse> {
        let mut streams = Map::<u16, StreamUse>::default();
        for task in self.iter_tasks() {
            let stream = streams.entry(task.stream_id).or_default();
            match TaskRole::from_task(task) {
                Some(TaskRole::Kernel(_)) => stream.has_kernels = true,
                Some(TaskRole::NotifyWait) => stream.has_notify_waits = true,
                Some(TaskRole::NotifyRecord) => stream.has_notify_records = true,
                Some(TaskRole::Copy) | None => {}
            }
        }
        streams
    }
}
