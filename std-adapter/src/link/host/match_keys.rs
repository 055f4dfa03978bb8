//! Data about host tasks that is only needed to match them with device tasks.

use crate::base::Map;
use crate::base::id::Id;
use crate::link::batches::{self, BatchFields, StreamFlips};
use crate::model::{CollectiveStep, Host, Launch, Part};

#[derive(Default)]
pub(crate) struct MatchKeys {
    /// By device id.
    pub flips: Map<u16, StreamFlips>,
    /// The batch of each host task.
    pub batches: Vec<u32>,
    /// The key of each subtask. The keys of one host task are sorted by context id.
    pub subtask_keys: Vec<SubtaskKey>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct SubtaskKey {
    pub context: Option<u16>,
    pub hccl_task_info: Option<Id<CollectiveStep>>,
}

impl MatchKeys {
    /// Sets the batch of each of `host_tasks`.
    pub fn assign_batches(&mut self, host_tasks: &[Launch]) {
        for (&device, flips) in &mut self.flips {
            batches::assign_batches(flips, &mut self.batches, |index, batch| {
                let task = &host_tasks[index];
                let fields =
                    BatchFields { stream: task.stream, time: task.time, task_id: task.task, batch };
                (task.device == device).then_some(fields)
            });
        }
    }

    /// Returns the last subtask of `host_task` that has `context`.
    #[inline]
    pub fn find_subtask(
        &self,
        host: &Host,
        host_task: Id<Launch>,
        context: Option<u16>,
    ) -> Option<Id<Part>> {
        let start = host.launches[host_task].first_part.index();
        let next_task = host.launches.get(host_task.index() + 1);
        let end = next_task.map_or(self.subtask_keys.len(), |task| task.first_part.index());
        let keys = &self.subtask_keys[start..end];
        // Contexts are usually numbered from 0, and follow the subtask of the whole task.
        let expected_index = context.map_or(0, |id| usize::from(id) + 1);
        let is_expected_index = keys.get(expected_index).is_some_and(|key| key.context == context)
            && keys.get(expected_index + 1).is_none_or(|key| key.context != context);
        let index = if is_expected_index {
            expected_index
        } else {
            keys.binary_search_by_key(&context, |key| key.context).ok()?
        };
        Some(Id::new(start + index))
    }
}
