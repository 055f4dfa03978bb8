//! The tracks of an export that has no timeline, from its dataset.

use std::ops::Range;

use ascprof_core::time::Nanos;

use crate::base::IndexSet;
use crate::dataset::{Dataset, DeviceDataset, LaunchSource, OperationRow, RowSource};
use crate::table::Cell;
use crate::timeline::{Event, EventArg, FlowPhase, Process, Sink, Thread, Track, args};

/// The name and the sort index of each process, as in msprof's timeline.
type ProcessLayer = (&'static str, u32);
const PYTHON: ProcessLayer = ("Python", 0);
const CANN: ProcessLayer = ("CANN", 7);
const HARDWARE: ProcessLayer = ("Ascend Hardware", 14);
const FREQUENCY: ProcessLayer = ("AI Core Freq", 15);
const COMMUNICATION: ProcessLayer = ("Communication", 16);

/// The threads of the hardware process that are no streams.
const STEP_THREAD_ID: u32 = u32::MAX;
const MARK_THREAD_ID: u32 = u32::MAX - 1;

pub(super) fn declare_tracks(dataset: &dyn Dataset) -> Vec<Track<'_>> {
    let mut tracks = vec![declare_torch_track(dataset), declare_call_track(dataset)];
    for device in dataset.list_devices() {
        // Without operations, the input has no valid start times.
        if device.operations().is_some() {
            tracks.push(declare_kernel_track(device));
            tracks.push(declare_collective_track(device));
        }
        tracks.push(declare_step_track(device));
        tracks.push(declare_mark_track(device));
        tracks.push(declare_frequency_track(device));
    }
    tracks.retain(|track| !track.is_empty());
    tracks
}

fn create_track<'a, R: 'a>(
    (name, sort_index): ProcessLayer,
    device: Option<&dyn DeviceDataset>,
    threads: Vec<Thread>,
    rows: Option<RowSource<'a, R>>,
    emit_row: impl Fn(usize, R, &mut dyn Sink) + Send + Sync + 'a,
) -> Track<'a> {
    let process = Process::new(0, name, sort_index, device.map(DeviceDataset::device_id));
    let rows = rows.unwrap_or_default();
    Track::from_indices(process, threads, rows.index_count(), move |index, sink| {
        if let Some(row) = rows.get(index) {
            emit_row(index, row, sink);
        }
    })
}

/// Omits the absent ones of `args`.
fn emit_slice(
    sink: &mut dyn Sink,
    thread_id: u32,
    name: &[Cell<'_>],
    time_range: Range<Nanos>,
    args: &[EventArg<'_>],
) {
    let args: Vec<_> = args.iter().copied().filter(|&(_, value)| value != Cell::Null).collect();
    sink.add_event(&Event::new_slice(thread_id, name, time_range, &args));
}

fn get_launch_index(operation: &OperationRow) -> Option<usize> {
    match operation.launch {
        LaunchSource::ApiCall { call_index, .. } => Some(call_index),
        _ => None,
    }
}

fn emit_launch_flow(sink: &mut dyn Sink, phase: FlowPhase, thread_id: u32, time: Nanos, id: usize) {
    sink.add_flow(phase, "HostToDevice", "", thread_id, time, id as u64);
}

fn declare_torch_track(dataset: &dyn Dataset) -> Track<'_> {
    create_track(PYTHON, None, Vec::new(), dataset.torch_ops(), |_, op, sink| {
        let args = args! { "Input Dims": op.input_shapes };
        emit_slice(sink, op.thread_id, &[op.name.into()], op.start..op.end, &args);
    })
}

fn declare_call_track(dataset: &dyn Dataset) -> Track<'_> {
    let mut launch_indices = IndexSet::default();
    for operations in dataset.list_devices().into_iter().filter_map(DeviceDataset::operations) {
        let kernels = operations.iter().filter(|operation| operation.stream_id.is_some());
        launch_indices.extend(kernels.filter_map(|operation| get_launch_index(&operation)));
    }
    create_track(CANN, None, Vec::new(), dataset.api_calls(), move |index, call, sink| {
        emit_slice(sink, call.thread_id, &[call.name.into()], call.start..call.end, &[]);
        if launch_indices.contains(&index) {
            emit_launch_flow(sink, FlowPhase::Start, call.thread_id, call.start, index);
        }
    })
}

fn declare_kernel_track(device: &dyn DeviceDataset) -> Track<'_> {
    let operations = device.operations().unwrap_or_default();
    let stream_ids = operations.iter().map(|operation| operation.stream_id.unwrap_or(0));
    let threads = Thread::from_ids("Stream", stream_ids);
    create_track(HARDWARE, Some(device), threads, device.kernels(), move |index, kernel, sink| {
        let Some(operation) = operations.get(index) else { return };
        let description = kernel.description;
        let args = args! {
            "OP Type": description.op_type,
            "Task Type": description.engine.and_then(|engine| engine.name()),
            "Block Dim": description.block_count,
            "Input Shapes": description.input_shapes,
            "Input Data Types": description.input_data_types,
            "Input Formats": description.input_formats,
            "Output Shapes": description.output_shapes,
            "Output Data Types": description.output_data_types,
            "Output Formats": description.output_formats,
        };
        let thread_id = operation.stream_id.unwrap_or(0);
        emit_slice(
            sink,
            thread_id,
            &[operation.name.into()],
            operation.start..operation.end,
            &args,
        );
        if let Some(call_index) = get_launch_index(&operation) {
            emit_launch_flow(sink, FlowPhase::End, thread_id, operation.start, call_index);
        }
    })
}

fn declare_collective_track(device: &dyn DeviceDataset) -> Track<'_> {
    let threads = vec![Thread::new(0, "Communication")];
    create_track(COMMUNICATION, Some(device), threads, device.collectives(), |_, row, sink| {
        let args =
            args! { "group": row.group, "rank_size": row.rank_count, "size(B)": row.size_bytes };
        emit_slice(sink, 0, &[row.name.into()], row.time_range, &args);
    })
}

fn declare_step_track(device: &dyn DeviceDataset) -> Track<'_> {
    let threads = vec![Thread::new(STEP_THREAD_ID, "Steps")];
    create_track(HARDWARE, Some(device), threads, device.steps(), |_, step, sink| {
        let name = ["Step ".into(), step.number.into()];
        emit_slice(
            sink,
            STEP_THREAD_ID,
            &name,
            step.time_range,
            &args! { "Model Id": step.model_id },
        );
    })
}

fn declare_mark_track(device: &dyn DeviceDataset) -> Track<'_> {
    let threads = vec![Thread::new(MARK_THREAD_ID, "Marks")];
    create_track(HARDWARE, Some(device), threads, device.marks(), |_, mark, sink| {
        emit_slice(sink, MARK_THREAD_ID, &[mark.name.into()], mark.time_range, &[]);
    })
}

fn declare_frequency_track(device: &dyn DeviceDataset) -> Track<'_> {
    create_track(FREQUENCY, Some(device), Vec::new(), device.frequencies(), |_, row, sink| {
        let args = args! { "MHz": row.megahertz };
        sink.add_event(&Event::new_counter(&[FREQUENCY.0.into()], row.time, &args));
    })
}
