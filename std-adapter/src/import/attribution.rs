//! Attributes device work to the torch ops, modules and steps that issued it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::time::Nanos;

use super::steps::StepExtents;
use crate::base::id::Id;
use crate::base::nested_intervals::NestedIntervals;
use crate::base::search::SearchCursor;
use crate::base::{Map, StringId, Strings};
use crate::dataset::{
    OwnedDataset, QueueRequestRow, TorchOpRow, TorchTaskRow, is_dispatcher_operator,
    parse_step_number,
};

/// A slice on a thread of the host, with a name or an id.
pub(super) struct HostSlice<T> {
    pub thread_id: u32,
    pub time_range: Range<Nanos>,
    pub key: T,
}

/// Returns `CLASS` of the name of a Python frame, `nn.Module: CLASS_INDEX`.
pub(super) fn parse_module_class(frame_name: &[u8]) -> Option<&[u8]> {
    let instance = frame_name.strip_prefix(b"nn.Module: ")?;
    Some(&instance[..memchr::memrchr(b'_', instance).unwrap_or(instance.len())])
}

/// Pairs the enqueues and dequeues that have the same correlation id as their key.
pub(super) fn pair_queue_requests(
    enqueues: &[HostSlice<u64>],
    dequeues: &[HostSlice<u64>],
) -> Vec<QueueRequestRow> {
    let enqueues: Map<_, _> = enqueues.iter().map(|slice| (slice.key, slice)).collect();
    let requests = dequeues.iter().filter_map(|dequeue| {
        let enqueue = enqueues.get(&dequeue.key)?;
        Some(QueueRequestRow {
            enqueue_thread_id: enqueue.thread_id,
            enqueue: enqueue.time_range.clone(),
            dequeue_thread_id: dequeue.thread_id,
            dequeue: dequeue.time_range.clone(),
        })
    });
    requests.collect()
}

/// Finds the innermost of the intervals of a thread.
pub(super) struct ThreadIntervals<T>(BTreeMap<u32, (NestedIntervals<T>, SearchCursor)>);

impl<T> ThreadIntervals<T> {
    /// Indexes the thread ids and time ranges `intervals`, which are sorted by start time on each
    /// thread. Also returns the parent of each.
    pub fn new(intervals: impl Iterator<Item = (u32, Range<Nanos>)>) -> (Self, Vec<Option<Id<T>>>) {
        let mut threads = Self(BTreeMap::new());
        let mut parent_ids = Vec::new();
        for (index, (thread_id, time_range)) in intervals.enumerate() {
            let (nested, _) = threads.0.entry(thread_id).or_default();
            parent_ids.push(nested.push(Id::new(index), time_range));
        }
        for (nested, _) in threads.0.values_mut() {
            nested.close_all();
        }
        (threads, parent_ids)
    }

    pub fn find_innermost(&mut self, thread_id: u32, time: Nanos) -> Option<usize> {
        let (nested, cursor) = self.0.get_mut(&thread_id)?;
        Some(nested.find_innermost(time, cursor)?.index())
    }
}

/// A task or collective that a torch op issued.
pub(super) struct IssuedTask {
    pub op_index: usize,
    pub device_id: u16,
    pub time_range: Range<Nanos>,
    /// Whether it records an event or waits for one, which is no work.
    pub is_synchronization: bool,
    /// A task of a graph is issued once and can then run in any step.
    pub is_in_graph: bool,
}

/// What the device work of each torch op is attributed to.
pub(super) struct OpAttribution {
    pub op_intervals: ThreadIntervals<TorchOpRow>,
    /// The name of the nearest operator among each op and its ancestors.
    operators: Vec<Option<StringId>>,
    modules: Vec<Option<StringId>>,
    /// The index and the number of each `ProfilerStep` range.
    steps: Vec<(usize, u64)>,
}

impl OpAttribution {
    /// Sorts `ops`, and finds the operator and the module of each. `module_calls` have classes as
    /// keys, and `autograd_ops` their sequence numbers and whether they are backward ops.
    pub fn new(
        ops: &mut [TorchOpRow],
        module_calls: &mut [HostSlice<StringId>],
        autograd_ops: &mut [HostSlice<(u64, bool)>],
        strings: &Strings,
    ) -> Self {
        ops.sort_by_key(|op| (op.start, Reverse(op.end)));
        let (mut op_intervals, parent_ids) =
            ThreadIntervals::new(ops.iter().map(|op| (op.thread_id, op.start..op.end)));
        let mut modules = find_module_classes(ops, module_calls);
        copy_forward_classes(&mut modules, autograd_ops, &mut op_intervals);
        let mut operators = Vec::with_capacity(ops.len());
        let mut steps = Vec::new();
        for (index, (op, parent_id)) in ops.iter().zip(parent_ids).enumerate() {
            let name = &strings[op.name];
            operators.push(is_dispatcher_operator(name).then_some(op.name));
            steps.extend(parse_step_number(name).map(|number| (index, number)));
            if let Some(parent_id) = parent_id {
                operators[index] = operators[index].or(operators[parent_id.index()]);
                modules[index] = modules[index].or(modules[parent_id.index()]);
            }
        }
        Self { op_intervals, operators, modules, steps }
    }

    /// Adds `tasks` to `dataset`, and PyTorch's steps to each device that has no others. `ops` is
    /// the argument of [`Self::new`].
    pub fn add_tasks(
        &self,
        ops: &[TorchOpRow],
        tasks: impl IntoIterator<Item = IssuedTask>,
        dataset: &mut OwnedDataset,
    ) {
        let mut step_extents = StepExtents::default();
        for IssuedTask { op_index, device_id, time_range, is_synchronization, is_in_graph } in tasks
        {
            if !is_synchronization {
                dataset.torch_tasks.push(TorchTaskRow {
                    operator: self.operators[op_index].unwrap_or(ops[op_index].name),
                    module: self.modules[op_index],
                    start: Some(time_range.start),
                    duration_ns: time_range.end.duration_since(time_range.start),
                });
            }
            if !is_in_graph && let Some(number) = self.find_step(ops, op_index) {
                step_extents.add_task(device_id, number, &time_range);
            }
        }
        step_extents.store_steps(dataset);
    }

    /// Returns the number of the step in which the op at `op_index` starts, on any thread.
    fn find_step(&self, ops: &[TorchOpRow], op_index: usize) -> Option<u64> {
        let started_count = self.steps.partition_point(|&(index, _)| index <= op_index);
        let &(step_index, number) = self.steps[..started_count].last()?;
        (ops[op_index].start <= ops[step_index].end).then_some(number)
    }
}

/// Returns the class of the innermost module of each op.
fn find_module_classes(
    ops: &[TorchOpRow],
    module_calls: &mut [HostSlice<StringId>],
) -> Vec<Option<StringId>> {
    module_calls.sort_by_key(|slice| (slice.time_range.start, Reverse(slice.time_range.end)));
    let intervals = module_calls.iter().map(|slice| (slice.thread_id, slice.time_range.clone()));
    let (mut intervals, _) = ThreadIntervals::<HostSlice<StringId>>::new(intervals);
    let call_indices = ops.iter().map(|op| intervals.find_innermost(op.thread_id, op.start));
    call_indices.map(|index| Some(module_calls[index?].key)).collect()
}

/// Gives each backward op the class of the last forward op with its sequence number.
fn copy_forward_classes(
    classes: &mut [Option<StringId>],
    autograd_ops: &mut [HostSlice<(u64, bool)>],
    op_intervals: &mut ThreadIntervals<TorchOpRow>,
) {
    autograd_ops.sort_by_key(|slice| (slice.key, slice.time_range.start));
    for group in autograd_ops.chunk_by(|left, right| left.key.0 == right.key.0) {
        let forward_count = group.partition_point(|slice| !slice.key.1);
        if let ([.., forward], [.., backward]) = group.split_at(forward_count)
            && let [Some(forward_index), Some(backward_index)] = [forward, backward]
                .map(|slice| op_intervals.find_innermost(slice.thread_id, slice.time_range.start))
        {
            classes[backward_index] = classes[forward_index];
        }
    }
}
