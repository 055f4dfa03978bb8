//! User marks and ranges, with flows from the host to the device.

use super::hardware;
use crate::model::{MarkApi, mark_connection};
use crate::select::{DeviceView, LinkedView};
use crate::table::Cell;
use crate::timeline::{ArrowPoint, Event, Process, Thread, Track, args};

pub(super) fn declare_host_track<'a>(view: &'a LinkedView<'_>) -> Track<'a> {
    let marks = &view.linked.host.marks;
    let dump = &view.linked.dump;
    let process =
        Process::new(dump.pid(), dump.main().info.text("pid_name").unwrap_or_default(), 6, None);
    let threads = Thread::numbered("Thread", view.marks.iter().map(|&id| marks[id].thread));
    let track = Track::new(process, threads, &view.marks, move |&id, sink| {
        let mark = &marks[id];
        let event_type = Cell::code(mark.kind.name(), mark.kind.0);
        let name = [mark.message.into()];
        let event = Event::slice(mark.thread, &name, mark.start..mark.end, &[]);
        match mark.api {
            MarkApi::Mstx { id, domain } => {
                let args = args! { "event_type": event_type, "domain": domain };
                sink.event(&Event { args: &args, ..event });
                sink.arrow(
                    ArrowPoint::Tail,
                    "MsTx",
                    "_",
                    mark.thread,
                    mark.start,
                    mark_connection(id) as u64,
                );
            }
            MarkApi::Msproftx { category, payload_type, payload, message_type } => {
                let args = args! {
                    "Category": category,
                    "Payload_type": payload_type,
                    "Payload_value": payload,
                    "Message_type": message_type,
                    "event_type": event_type,
                };
                sink.event(&Event { args: &args, ..event });
            }
        }
    });
    track.also_in("msprof_tx")
}

pub(super) fn declare_device_track<'a>(view: &'a DeviceView<'_>) -> Track<'a> {
    let DeviceView { linked, device, .. } = *view;
    let threads =
        Thread::numbered("Stream", view.marks.iter().map(|&id| device.marks[id].stream.into()));
    let track = Track::new(
        hardware::create_hardware_process(view),
        threads,
        &view.marks,
        move |&id, sink| {
            let mark = &device.marks[id];
            let thread = mark.stream.into();
            let times = device.clock.time(mark.start)..device.clock.time(mark.end);
            let message = mark.host.map(|id| linked.host.marks[id].message);
            let args = args! { "Physic Stream Id": mark.stream, "Task Id": mark.task };
            sink.event(&Event::slice(thread, &[message.into()], times.clone(), &args));
            sink.arrow(
                ArrowPoint::Head,
                "MsTx",
                "_",
                thread,
                times.start,
                mark_connection(mark.id) as u64,
            );
        },
    );
    track.also_in("msprof_tx")
}
