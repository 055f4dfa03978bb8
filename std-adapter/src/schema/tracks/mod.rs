//! The tracks of msprof's timeline.

mod communication;
mod hardware;
mod host;
mod marks;
mod steps;

use ascprof_core::time::Nanos;

pub(crate) use self::hardware::create_hardware_process;
use crate::base::id::Id;
use crate::model::ApiCall;
use crate::select::{DeviceView, LinkedView, OperationId};
use crate::timeline::{FlowPhase, Sink, Track};

/// What a framework's profiler adds to msprof's tracks.
pub(crate) trait FrameworkOverlay: Sync {
    /// Emits the end of a flow to `target`, if an operator of the framework made `target.call`.
    fn emit_flow_end(&self, target: FlowTarget, sink: &mut dyn Sink);
}

/// A task or collective on the timeline, and the API call that issued it.
#[derive(Clone, Copy)]
pub(crate) struct FlowTarget {
    pub call: Id<ApiCall>,
    pub device_id: u16,
    pub operation: OperationId,
    pub thread_id: u32,
    pub time: Nanos,
}

/// Adds one end of the flow from an API call to the task or HCCL operator that it launched.
#[inline]
fn add_launch_flow(
    sink: &mut dyn Sink,
    phase: FlowPhase,
    thread_id: u32,
    time: Nanos,
    connection_id: i64,
) {
    // msprof reserves the low 32 bits of a flow id for other categories.
    sink.add_flow(phase, "HostToDevice", "", thread_id, time, (connection_id as u64) << 32);
}

/// Declares the tracks of the host and of each selected device.
pub(crate) fn declare_tracks<'a>(
    view: &'a LinkedView<'_>,
    overlay: Option<&'a dyn FrameworkOverlay>,
) -> Vec<Track<'a>> {
    let mut tracks = vec![marks::declare_host_track(view), host::declare_call_track(view)];
    for device in &view.devices {
        tracks.extend(declare_device_tracks(device, overlay));
    }
    tracks
}

fn declare_device_tracks<'a>(
    view: &'a DeviceView<'_>,
    overlay: Option<&'a dyn FrameworkOverlay>,
) -> Vec<Track<'a>> {
    let mut tracks =
        vec![hardware::declare_task_track(view, overlay), marks::declare_device_track(view)];
    // A framework shows its steps as ranges.
    if !view.device.steps.is_synthesized {
        tracks.push(steps::declare_track(view));
    }
    tracks.push(hardware::declare_frequency_track(view));
    tracks.extend(communication::declare_tracks(view, overlay));
    tracks.extend(hardware::declare_overlap_tracks(view));
    tracks
}
