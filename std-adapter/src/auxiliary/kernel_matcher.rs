//! Matches records that have a task id but no timestamp to kernel executions.

use super::ReaderContext;
use crate::base::id::Id;
use crate::base::{Map, StringId};
use crate::model::DeviceTask;
use crate::select::LinkedView;

/// A stream id and a task id.
pub(super) type StreamTaskIds = (u16, u32);

/// The task and operator name of the kernel execution that a record matches, if any.
#[derive(Clone, Copy, Default)]
pub(super) struct KernelMatch(Option<(Id<DeviceTask>, Option<StringId>)>);

impl KernelMatch {
    /// Returns whether `view` selects the record. Only an unfiltered view has unmatched records.
    #[inline]
    pub fn is_selected(self, view: &LinkedView<'_>, device: Option<u16>) -> bool {
        if view.is_whole() {
            return true;
        }
        let Some((task, _)) = self.0 else { return false };
        view.find_device(device).is_some_and(|device| device.tasks.contains(task))
    }

    #[inline]
    pub fn name(self) -> Option<StringId> {
        self.0.and_then(|(_, name)| name)
    }
}

/// The executions that have the same ids.
struct ExecutionQueue<const N: usize> {
    kernels: Vec<KernelMatch>,
    /// The index of the next element of `kernels` for each series.
    next_indices: [usize; N],
}

/// The kernel executions of a device. Each of `N` series of records consumes them in order.
pub(super) struct KernelMatcher<F, const N: usize> {
    /// Reduces ids to the bits that the records store.
    truncate_ids: F,
    queues: Map<StreamTaskIds, ExecutionQueue<N>>,
}

impl<F: Fn(StreamTaskIds) -> StreamTaskIds, const N: usize> KernelMatcher<F, N> {
    pub fn new(context: &ReaderContext<'_>, truncate_ids: F) -> Self {
        let mut queues = Map::default();
        for device in context.iter_devices() {
            for (id, task) in Id::enumerate(&device.tasks) {
                let Some(operator) = context.linked.get_operator(task) else { continue };
                let queue = queues
                    .entry(truncate_ids((task.stream_id, task.id)))
                    .or_insert(ExecutionQueue { kernels: Vec::new(), next_indices: [0; N] });
                queue.kernels.push(KernelMatch(Some((id, operator.name))));
            }
        }
        Self { truncate_ids, queues }
    }

    /// Matches the next record that has `ids` in the series `series_index`.
    pub fn match_record(&mut self, series_index: usize, ids: StreamTaskIds) -> KernelMatch {
        let Some(queue) = self.queues.get_mut(&(self.truncate_ids)(ids)) else {
            return KernelMatch::default();
        };
        let index = queue.next_indices[series_index];
        queue.next_indices[series_index] += 1;
        queue.kernels.get(index).copied().unwrap_or_default()
    }
}
