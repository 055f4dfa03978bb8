//! PyTorch's tracks, and the flows that start on them.

use ascprof_core::time::Nanos;
use smallvec::SmallVec;

use super::TorchRecords;
use super::python::PythonFrame;
use super::queue::QueueOperation;
use super::ranges::{RangeAttributes, TorchRange};
use super::selection::TorchSelection;
use crate::base::id::Id;
use crate::schema::tracks::{FlowTarget, FrameworkOverlay};
use crate::select::{LinkedView, OperationId};
use crate::table::Cell;
use crate::timeline::{Event, EventArg, EventKind, FlowPhase, Process, Sink, Thread, Track, args};

/// The name and the category of a kind of flow.
#[derive(Clone, Copy)]
struct TorchFlowKind {
    name: &'static str,
    category: &'static str,
}

const DEVICE_FLOW: TorchFlowKind = TorchFlowKind { name: "torch_to_npu", category: "async_npu" };
const QUEUE_FLOW: TorchFlowKind =
    TorchFlowKind { name: "enqueue_to_dequeue", category: "async_task_queue" };
const AUTOGRAD_FLOW: TorchFlowKind = TorchFlowKind { name: "fwdbwd", category: "fwdbwd" };

const PYTHON_SORT_INDEX: u32 = 0;
const GC_SORT_INDEX: u32 = 1;

/// The `Python` process and its threads, which all tracks except the garbage collector's share.
struct PythonProcess<'a> {
    process: Process<'a>,
    threads: Vec<Thread>,
}

impl<'a> PythonProcess<'a> {
    fn create_track<T>(
        &self,
        items: impl AsRef<[T]> + Send + Sync + 'a,
        emit_events: impl Fn(&T, &mut dyn Sink) + Send + Sync + 'a,
    ) -> Track<'a> {
        Track::new(self.process.clone(), self.threads.clone(), items, emit_events)
    }
}

impl TorchRecords {
    pub(crate) fn declare_tracks<'a>(
        &'a self,
        view: &'a LinkedView<'_>,
        selection: &'a TorchSelection,
    ) -> Vec<Track<'a>> {
        let python = self.create_python_process();
        let ranges = &self.ranges;
        let range_ids = (0..ranges.entries.len()).map(Id::<TorchRange>::new);
        let selected_ids: Vec<_> = range_ids.filter(|&id| selection.contains_range(id)).collect();
        vec![
            python.create_track(selected_ids, move |&id, sink| {
                let range = &ranges.entries[id];
                emit_range(sink, range, ranges.get_attributes(range));
            }),
            python.create_track(&self.queue.enqueues, move |enqueue, sink| {
                if selection.contains_queue_operation(enqueue) {
                    emit_queue_operation(sink, enqueue, "enqueue", FlowPhase::Start);
                }
            }),
            python.create_track(&self.queue.dequeues, move |dequeue, sink| {
                if selection.contains_queue_operation(dequeue) {
                    emit_queue_operation(sink, dequeue, "dequeue", FlowPhase::End);
                }
            }),
            self.declare_autograd_track(&python, selection),
            python.create_track(&selection.tasks, move |task, sink| {
                let device_id = view.devices[task.device_index].id();
                let flow_id = encode_flow_id(device_id, task.operation_id);
                self.emit_range_flow(sink, DEVICE_FLOW, FlowPhase::Start, task.range_id, flow_id);
            }),
            python.create_track(&self.python_frames, move |frame, sink| {
                if selection.contains_time(frame.start) {
                    emit_python_frame(sink, frame);
                }
            }),
            self.declare_gc_track(view, selection),
        ]
    }

    /// Sorts the threads that dequeue after all others.
    fn create_python_process<'a>(&self) -> PythonProcess<'a> {
        let range_thread_ids = self.ranges.attributes.iter().map(|attributes| attributes.thread_id);
        let queue_thread_ids = self.queue.iter().map(|operation| operation.thread_id);
        let frame_thread_ids = self.python_frames.iter().map(|frame| frame.thread_id);
        let thread_ids = range_thread_ids.chain(queue_thread_ids).chain(frame_thread_ids);
        let mut threads = Thread::from_ids("Thread", thread_ids);
        let last_sort_index = threads.last().map_or(0, |thread| thread.sort_index + 1);
        let dequeues = &self.queue.dequeues;
        for thread in &mut threads {
            if dequeues.binary_search_by_key(&thread.id, |dequeue| dequeue.thread_id).is_ok() {
                thread.sort_index = last_sort_index;
            }
        }
        let process = Process {
            id: self.pid.into(),
            name: "Python".into(),
            device: None,
            sort_index: PYTHON_SORT_INDEX,
        };
        PythonProcess { process, threads }
    }

    /// Declares the flows from forward ranges to backward ranges on other threads.
    fn declare_autograd_track<'a>(
        &'a self,
        python: &PythonProcess<'a>,
        selection: &TorchSelection,
    ) -> Track<'a> {
        let ranges = &self.ranges;
        let mut pairs = ranges.find_autograd_pairs(|range| range.start);
        pairs.retain(|pair| {
            ranges.get_thread_id(pair.forward) != ranges.get_thread_id(pair.backward)
                && selection.contains_range(pair.forward)
                && selection.contains_range(pair.backward)
        });
        python.create_track(pairs, move |pair, sink| {
            let flow_id = ranges.entries[pair.forward].sequence_number.cast_unsigned();
            self.emit_range_flow(sink, AUTOGRAD_FLOW, FlowPhase::Start, pair.forward, flow_id);
            self.emit_range_flow(sink, AUTOGRAD_FLOW, FlowPhase::End, pair.backward, flow_id);
        })
    }

    fn declare_gc_track<'a>(
        &'a self,
        view: &LinkedView<'_>,
        selection: &'a TorchSelection,
    ) -> Track<'a> {
        let process = Process::new(view.linked.dump.pid(), "Python GC", GC_SORT_INDEX, None);
        let threads = vec![Thread::new(self.pid, "Python GC")];
        Track::new(process, threads, &self.gc_intervals, move |interval, sink| {
            if selection.contains_time(interval.start) {
                let name = ["GC".into()];
                emit_slice(sink, "GC", Event::new_slice(self.pid, &name, interval.clone(), &[]));
            }
        })
    }

    /// Emits a flow event at the start of the range `range_id`.
    #[inline]
    fn emit_range_flow(
        &self,
        sink: &mut dyn Sink,
        kind: TorchFlowKind,
        phase: FlowPhase,
        range_id: Id<TorchRange>,
        flow_id: u64,
    ) {
        let thread_id = self.ranges.get_thread_id(range_id);
        emit_flow(sink, kind, phase, thread_id, self.ranges.entries[range_id].start, flow_id);
    }
}

impl FrameworkOverlay for TorchRecords {
    fn emit_flow_end(&self, target: FlowTarget, sink: &mut dyn Sink) {
        if self.get_call_range(target.call).is_some() {
            let flow_id = encode_flow_id(target.device_id, target.operation);
            emit_flow(sink, DEVICE_FLOW, FlowPhase::End, target.thread_id, target.time, flow_id);
        }
    }
}

/// Returns an id that differs from those of other flows, and that an `f64` represents exactly.
fn encode_flow_id(device_id: u16, operation_id: OperationId) -> u64 {
    const KERNEL_TAG: u64 = 2 << 48;
    const COLLECTIVE_TAG: u64 = 3 << 48;
    let (tag, index) = match operation_id {
        OperationId::Kernel(id) => (KERNEL_TAG, id.index()),
        OperationId::HcclOperator(id) => (COLLECTIVE_TAG, id.index()),
    };
    tag | u64::from(device_id) << 32 | index as u64
}

fn emit_range(sink: &mut dyn Sink, range: &TorchRange, attributes: &RangeAttributes) {
    let mut args = SmallVec::<[EventArg<'_>; 8]>::new();
    args.extend(args! {
        "Sequence number": range.sequence_number,
        "Fwd thread id": attributes.forward_thread_id,
    });
    let optional_args = args! {
        "Input Dims": attributes.shapes,
        "Input type": attributes.data_types,
        "Call stack": attributes.stack,
        "Module Hierarchy": attributes.module_hierarchy,
        "flops": attributes.extra_args,
    };
    args.extend(optional_args.into_iter().filter(|(_, value)| !matches!(value, Cell::Null)));
    let name = [attributes.name.into()];
    let event = Event::new_slice(attributes.thread_id, &name, range.start..range.end, &args);
    emit_slice(sink, "cpu_op", event);
}

fn emit_queue_operation(
    sink: &mut dyn Sink,
    operation: &QueueOperation,
    category: &'static str,
    phase: FlowPhase,
) {
    let QueueOperation { start, end, correlation_id, thread_id, name, .. } = *operation;
    let args = args! { "correlation_id": correlation_id };
    emit_slice(sink, category, Event::new_slice(thread_id, &[name.into()], start..end, &args));
    emit_flow(sink, QUEUE_FLOW, phase, thread_id, start, correlation_id);
}

fn emit_python_frame(sink: &mut dyn Sink, frame: &PythonFrame) {
    let args = args! {
        "Python id": frame.id,
        "Python parent id": frame.parent_id,
        "Python module id": frame.module.map(|module| module.index),
    };
    // Only a module has the last argument.
    let arg_count = args.len() - usize::from(frame.module.is_none());
    let name = [frame.name.into()];
    let event =
        Event::new_slice(frame.thread_id, &name, frame.start..frame.end, &args[..arg_count]);
    emit_slice(sink, "python_function", event);
}

#[inline]
fn emit_slice(sink: &mut dyn Sink, category: &'static str, event: Event<'_>) {
    sink.add_event(&Event { category: Some(category), ..event });
}

#[inline]
fn emit_flow(
    sink: &mut dyn Sink,
    kind: TorchFlowKind,
    phase: FlowPhase,
    thread_id: u32,
    time: Nanos,
    flow_id: u64,
) {
    sink.add_event(&Event {
        thread_id,
        name: &[Cell::Static(kind.name)],
        category: Some(kind.category),
        time,
        kind: EventKind::Flow(phase, &[flow_id.into()]),
        args: &[],
    });
}
