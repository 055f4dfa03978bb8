//! HCCL operators and their tasks: a thread for each group, followed by one for each plane.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{FlowTarget, FrameworkOverlay, add_launch_flow};
use crate::base::StringId;
use crate::model::HcclGroup;
use crate::select::{DeviceView, OperationId};
use crate::table::Cell;
use crate::timeline::{Event, FlowPhase, Process, Thread, Track, args};

/// A group name and a plane id. The thread without a plane contains the group's operators.
type ThreadKey = (Option<StringId>, Option<u32>);

fn get_group_key(group: Option<HcclGroup>) -> ThreadKey {
    (group.map(|group| group.name), None)
}

fn format_flag(flag: Option<bool>) -> &'static str {
    if flag == Some(true) { "yes" } else { "no" }
}

/// Returns the threads of `view`, and the thread id of each key.
fn create_threads(view: &DeviceView<'_>) -> (Vec<Thread>, BTreeMap<ThreadKey, u32>) {
    let DeviceView { linked, device, .. } = *view;
    let mut thread_ids = BTreeMap::new();
    for &id in &view.hccl_operators {
        thread_ids.insert(get_group_key(device.hccl_operators[id].group), 0);
    }
    for info in &linked.host.hccl_task_infos {
        thread_ids.insert((Some(info.group.name), Some(info.plane_id)), 0);
    }
    let mut threads = Vec::new();
    for (&key, thread_id) in &mut thread_ids {
        *thread_id = threads.len() as u32;
        let name = match key {
            (_, Some(plane)) => format!("Plane {plane}"),
            (Some(group), None) => format!("Group {} Communication", &linked.strings[group]),
            (None, None) => "Communication".into(),
        };
        threads.push(Thread::new(*thread_id, name));
    }
    (threads, thread_ids)
}

pub(super) fn declare_tracks<'a>(
    view: &'a DeviceView<'_>,
    overlay: Option<&'a dyn FrameworkOverlay>,
) -> [Track<'a>; 2] {
    let DeviceView { linked, device, .. } = *view;
    let process = Process::new(linked.dump.pid(), "Communication", 16, Some(device.id));
    let (threads, thread_ids) = create_threads(view);
    let thread_ids = Arc::new(thread_ids);

    let group_thread_ids = Arc::clone(&thread_ids);
    let operator_track =
        Track::new(process.clone(), threads.clone(), &view.hccl_operators, move |&id, sink| {
            let operator = &device.hccl_operators[id];
            let info = linked.host.get_hccl_operator_info(operator.call);
            let call = linked.host.get_issuing_call(operator);
            let thread = group_thread_ids[&get_group_key(operator.group)];
            let times = device.clock.convert_timestamp(operator.start)
                ..device.clock.convert_timestamp(operator.end);
            let args = args! {
                "rank_size": operator.rank_count,
                "connection_id": linked.host.calls.get_connection_id(call),
                "model id": info.model_id,
                "data_type": Cell::from_code(info.data_type.name(), info.data_type.0),
                "alg_type": info.algorithm,
                "count": info.element_count.unwrap_or(u32::MAX.into()),
                "relay": format_flag(operator.relay),
                "retry": format_flag(operator.retry),
            };
            sink.add_event(&Event::new_slice(
                thread,
                &[operator.name.into()],
                times.clone(),
                &args,
            ));
            add_launch_flow(
                sink,
                FlowPhase::End,
                thread,
                times.start,
                linked.host.calls.get_connection_id(call),
            );
            if let Some(overlay) = overlay
                && !operator.is_fused
            {
                let target = FlowTarget {
                    call,
                    device_id: device.id,
                    operation: OperationId::HcclOperator(id),
                    thread_id: thread,
                    time: times.start,
                };
                overlay.emit_flow_end(target, sink);
            }
        });
    let task_count = if linked.dump.is_level_0() { 0 } else { view.hccl_tasks.len() };
    let task_track = Track::from_indices(process, threads, task_count, move |index, sink| {
        let hccl_task = &device.hccl_tasks[view.hccl_tasks.get(index)];
        let task = &device.tasks[hccl_task.task];
        let Some(info) = linked.get_hccl_task_info(hccl_task) else { return };
        let args = args! {
            "notify_id": Cell::Bits(info.notify_id),
            "duration estimated(us)": f64::from_bits(info.estimated_micros),
            "stream id": task.stream_id,
            "task id": task.id,
            "context id": task.context_id(),
            "task type": info.name,
            "src rank": info.local_rank,
            "dst rank": info.remote_rank,
            "transport type": Cell::from_code(info.transport_type.name(), info.transport_type.0),
            "size(Byte)": info.size,
            "data type": Cell::from_code(info.data_type.name(), info.data_type.0),
            "link type": Cell::from_code(info.link_type.name(), info.link_type.0),
            "bandwidth(GB/s)": device.get_bandwidth(hccl_task, Some(info)),
            "model id": linked.get_model_id(task),
        };
        let thread = thread_ids[&(Some(info.group.name), Some(info.plane_id))];
        sink.add_event(&Event::new_slice(
            thread,
            &[info.name.into()],
            device.get_interval(task),
            &args,
        ));
    });
    [operator_track, task_track]
}
