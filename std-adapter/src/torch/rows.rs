//! Converts PyTorch's records to the rows of a dataset.

use std::ops::Range;

use ascprof_core::time::Nanos;

use super::TorchRecords;
use super::memory_events::MemoryComponent;
use super::python::PythonFrame;
use super::selection::{TaskCategory, TorchSelection};
use crate::base::id::Id;
use crate::base::nested_intervals::NestedIntervals;
use crate::base::search::SearchCursor;
use crate::base::{Map, StringId, Strings};
use crate::dataset::{
    AllocationRow, ProcessInfo, QueueRequestRow, RowSource, TorchOpRow, TorchTaskRow,
    is_dispatcher_operator,
};

impl TorchRecords {
    pub(crate) fn create_op_rows(&self) -> RowSource<'_, TorchOpRow> {
        RowSource::new(self.ranges.entries.len(), |index| {
            let range = &self.ranges.entries[index];
            let attributes = self.ranges.get_attributes(range);
            Some(TorchOpRow {
                name: attributes.name,
                thread_id: attributes.thread_id,
                start: range.start,
                end: range.end,
                input_shapes: attributes.shapes,
            })
        })
    }

    pub(crate) fn create_queue_rows(&self) -> RowSource<'_, QueueRequestRow> {
        let enqueue_ids = self.queue.find_enqueues();
        RowSource::new(enqueue_ids.len(), move |index| {
            let enqueue = &self.queue.enqueues[enqueue_ids[index]?];
            let dequeue = &self.queue.dequeues[index];
            Some(QueueRequestRow {
                enqueue_thread_id: enqueue.thread_id,
                enqueue: enqueue.start..enqueue.end,
                dequeue_thread_id: dequeue.thread_id,
                dequeue: dequeue.start..dequeue.end,
            })
        })
    }

    pub(crate) fn create_gc_rows(&self) -> RowSource<'_, Range<Nanos>> {
        RowSource::from_slice(&self.gc_intervals)
    }

    /// Adds the members of `profiler_metadata.json` to `process`.
    pub(crate) fn add_metadata(&self, process: &mut ProcessInfo) {
        for (name, text) in &self.metadata {
            process.add_torch_metadata(name, &serde_json::from_str(text.get()).unwrap_or_default());
        }
    }

    /// Attributes the selected device work to operators and modules. Omits waits for events.
    pub(crate) fn create_task_rows<'a>(
        &'a self,
        selection: &'a TorchSelection,
        strings: &Strings,
    ) -> RowSource<'a, TorchTaskRow> {
        let operator_ids = self.ranges.find_matching_ancestors(strings, is_dispatcher_operator);
        let module_classes = self.find_module_classes();
        RowSource::new(selection.tasks.len(), move |index| {
            let task = &selection.tasks[index];
            if task.category == TaskCategory::Synchronization {
                return None;
            }
            let operator_id = operator_ids[task.range_id.index()].unwrap_or(task.range_id);
            Some(TorchTaskRow {
                operator: self.ranges.get_name(operator_id),
                module: module_classes[task.range_id.index()],
                start: Some(task.interval.start),
                duration_ns: task.duration_ns(),
            })
        })
    }

    /// Returns the selected allocations and releases of tensors.
    pub(crate) fn create_allocation_rows<'a>(
        &'a self,
        selection: &'a TorchSelection,
    ) -> RowSource<'a, AllocationRow> {
        RowSource::new(self.memory.events.len(), move |index| {
            let totals = self.memory.events[index].get_totals();
            let is_tensor = totals.component == MemoryComponent::Tensors;
            (is_tensor && selection.contains_time(totals.time)).then_some(AllocationRow {
                time: totals.time,
                device_id: totals.device_id,
                allocated_bytes: totals.allocated_bytes,
                reserved_bytes: totals.reserved_bytes,
            })
        })
    }

    /// Returns the class of the innermost module for each range.
    fn find_module_classes(&self) -> Vec<Option<StringId>> {
        let thread_frames = self.nest_module_frames();
        let ranges = &self.ranges.entries;
        let mut classes = Vec::with_capacity(ranges.len());
        let mut cursor = SearchCursor::default();
        for range in ranges {
            let frames = thread_frames.get(&self.ranges.get_attributes(range).thread_id);
            let frame_id =
                frames.and_then(|frames| frames.find_innermost(range.start, &mut cursor));
            let module = frame_id.and_then(|id| self.python_frames[id].module);
            classes.push(module.map(|module| module.class_name));
        }
        for pair in self.ranges.find_autograd_pairs(|range| range.start) {
            classes[pair.backward.index()] = classes[pair.forward.index()];
        }
        for (index, range) in ranges.iter().enumerate() {
            if let Some(parent) = range.parent {
                classes[index] = classes[index].or(classes[parent.index()]);
            }
        }
        classes
    }

    /// Returns the nested calls of modules by thread id.
    fn nest_module_frames(&self) -> Map<u32, NestedIntervals<PythonFrame>> {
        let mut thread_frames = Map::<u32, NestedIntervals<PythonFrame>>::default();
        for (id, frame) in Id::enumerate(&self.python_frames) {
            if frame.module.is_some() {
                thread_frames.entry(frame.thread_id).or_default().push(id, frame.start..frame.end);
            }
        }
        for frames in thread_frames.values_mut() {
            frames.close_all();
        }
        thread_frames
    }
}
