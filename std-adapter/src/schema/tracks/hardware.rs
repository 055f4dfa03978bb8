//! A device's tasks, its frequency and its overlap analysis.

use super::{FlowTarget, FrameworkOverlay, add_launch_flow};
use crate::base::statistics::compute_bandwidth;
use crate::dataset::Activity;
use crate::model::HostTaskClass;
use crate::select::{DeviceView, OperationId};
use crate::table::Cell;
use crate::timeline::{Event, FlowPhase, Process, Thread, Track, args};

/// Returns the process that holds the device's streams.
pub(crate) fn create_hardware_process<'a>(view: &DeviceView<'_>) -> Process<'a> {
    Process::new(view.linked.dump.pid(), "Ascend Hardware", 14, Some(view.id()))
}

pub(super) fn declare_task_track<'a>(
    view: &'a DeviceView<'_>,
    overlay: Option<&'a dyn FrameworkOverlay>,
) -> Track<'a> {
    let DeviceView { linked, device, .. } = *view;
    let streams = &linked.host.streams;
    let threads = Thread::from_ids(
        "Stream",
        view.iter_tasks().map(|task| streams.get_timeline_row(task.stream_id)),
    );
    Track::from_indices(
        create_hardware_process(view),
        threads,
        view.tasks.len(),
        move |index, sink| {
            let id = view.tasks.get(index);
            let task = &device.tasks[id];
            // A task with contexts is represented by the events of its contexts.
            if task.context_count > 0 {
                return;
            }
            let operator = linked.get_operator(task);
            let times = device.get_interval(task);
            let thread = streams.get_timeline_row(task.stream_id);
            let connection = linked
                .get_host_task(task)
                .and_then(|launch| launch.call)
                .map(|call| linked.host.calls.get_connection_id(call));
            let is_copy = linked
                .get_host_task_type(task)
                .is_some_and(|task_type| task_type.class == HostTaskClass::Memcpy);
            let name = operator
                .and_then(|operator| operator.name)
                .or_else(|| linked.get_task_type_name(device, task));
            let common_args = args! {
                "Model Id": linked.get_model_id(task),
                "Task Type": if is_copy { device.get_kind_name(task) } else { linked.get_engine_or_type_name(device, task) },
                "Physic Stream Id": task.stream_id,
                "Task Id": task.id,
                "Batch Id": task.batch_id,
                "Subtask Id": task.context_id(),
                "connection_id": connection.unwrap_or(-1),
            };
            let extended_args;
            let args = if is_copy
                && let Some(memcpy) = task.host_task.and_then(|id| linked.host.find_memcpy_info(id))
            {
                let bandwidth = compute_bandwidth(
                    memcpy.size,
                    device.clock.convert_duration_f64(task.duration_ticks()),
                );
                let memcpy_args = args! {
                    "size(B)": memcpy.size,
                    "bandwidth(GB/s)": bandwidth,
                    "operation": memcpy.direction.name(),
                };
                extended_args = [&common_args[..], &memcpy_args].concat();
                &extended_args[..]
            } else if let Some([grid, block]) = operator.and_then(|operator| operator.simt) {
                extended_args =
                    [&common_args[..], &args! { "Grid Dim": grid, "Block Dim": block }].concat();
                &extended_args[..]
            } else {
                &common_args[..]
            };
            sink.add_event(&Event::new_slice(thread, &[name.into()], times.clone(), args));
            if linked.find_flow_host_task(task).is_some() {
                // Connection ids start at 1, so the flow of a task without a call matches no start.
                add_launch_flow(sink, FlowPhase::End, thread, times.start, connection.unwrap_or(0));
                if let Some(overlay) = overlay
                    && let Some(call) = linked.find_issuing_call(task)
                {
                    let work = OperationId::Kernel(id);
                    overlay.emit_flow_end(
                        FlowTarget {
                            call,
                            device_id: device.id,
                            operation: work,
                            thread_id: thread,
                            time: times.start,
                        },
                        sink,
                    );
                }
            }
        },
    )
}

pub(super) fn declare_frequency_track<'a>(view: &'a DeviceView<'_>) -> Track<'a> {
    let process = Process::new(view.linked.dump.pid(), "AI Core Freq", 15, Some(view.id()));
    Track::new(process, Vec::new(), view.compute_frequency_samples(), |&(time, megahertz), sink| {
        sink.add_event(&Event::new_counter(
            &[Cell::Static("AI Core Freq")],
            time,
            &args! { "MHz": megahertz },
        ));
    })
}

pub(super) fn declare_overlap_tracks<'a>(view: &'a DeviceView<'_>) -> [Track<'a>; 4] {
    Activity::ALL.map(|activity| {
        let name = match activity {
            Activity::Computing => "Computing",
            Activity::Communication => "Communication",
            Activity::ExposedCommunication => "Communication(Not Overlapped)",
            Activity::Free => "Free",
        };
        let process = Process::new(view.linked.dump.pid(), "Overlap Analysis", 31, Some(view.id()));
        let threads = vec![Thread::new(activity as u32, name)];
        Track::new(
            process,
            threads,
            view.overlap().get_intervals(activity),
            move |interval, sink| {
                sink.add_event(&Event::new_slice(
                    activity as u32,
                    &[name.into()],
                    interval.clone(),
                    &[],
                ));
            },
        )
    })
}
