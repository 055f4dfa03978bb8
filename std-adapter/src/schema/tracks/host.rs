//! The API calls of the host, and the starts of the flows to their tasks.

use ascprof_core::code::ReportLevel;

use super::add_launch_flow;
use crate::select::LinkedView;
use crate::table::Cell;
use crate::timeline::{Event, FlowPhase, Process, Thread, Track, args};

pub(super) fn declare_call_track<'a>(view: &'a LinkedView<'_>) -> Track<'a> {
    let calls = &view.linked.host.calls;
    let call_ids = view.calls();
    let process = Process::new(view.linked.dump.pid(), "CANN", 7, None);
    let threads = Thread::from_ids("Thread", call_ids.iter().map(|id| calls.get(id).thread_id));
    let clock = view.linked.dump.primary_directory().clock;
    let has_flow = find_flow_starts(view);
    Track::from_indices(process, threads, call_ids.len(), move |index, sink| {
        let id = call_ids.get(index);
        let call = calls.get(id);
        let call_type = calls.get_type(id);
        let times = clock.convert_timestamp(call.start)..clock.convert_timestamp(call.end);
        let prefix = match call_type.level {
            ReportLevel::ACL => "AscendCL@",
            ReportLevel::RUNTIME => "Runtime@",
            ReportLevel::MODEL => "Model@",
            ReportLevel::NODE => "Node@",
            ReportLevel::HCCL => "Communication@",
            _ => "Api@",
        };
        let args = args! {
            "Thread Id": call.thread_id,
            "Mode": call_type.mode,
            "level": call_type.level.name().unwrap_or(""),
            "id": if call_type.level == ReportLevel::ACL { Cell::Interned(call_type.name) } else { Cell::Static("0") },
            "item_id": call_type.item,
            "connection_id": calls.get_connection_id(id),
        };
        sink.add_event(&Event::new_slice(
            call.thread_id,
            &[prefix.into(), call_type.name.into()],
            times.clone(),
            &args,
        ));
        if has_flow[id.index()] {
            add_launch_flow(
                sink,
                FlowPhase::Start,
                call.thread_id,
                times.start,
                calls.get_connection_id(id),
            );
        }
    })
}

/// Returns, for each call, whether a flow starts at it.
fn find_flow_starts(view: &LinkedView<'_>) -> Vec<bool> {
    let linked = view.linked;
    let host = &linked.host;
    let mut has_flow = vec![false; host.calls.len()];
    for device_view in &view.devices {
        for task in device_view.iter_tasks() {
            if let Some(call) = linked.find_flow_start_call(task) {
                has_flow[call.index()] = true;
            }
        }
        for &id in &device_view.hccl_operators {
            has_flow[host.get_issuing_call(&device_view.device.hccl_operators[id]).index()] = true;
        }
    }
    has_flow
}
