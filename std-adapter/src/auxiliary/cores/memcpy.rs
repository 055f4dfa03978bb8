//! The asynchronous copies that firmware executes and times, on chips before STARS.

use ascprof_core::record::hwts::FirmwareMessage;
use ascprof_core::record::track::{MemcpyStateBody, STREAM_ID_MODULUS, TaskStateBody};
use ascprof_core::time::Nanos;

use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Map, Result};
use crate::dump::for_each_message;
use crate::schema::OutputProvider;
use crate::schema::summary::create_task_time_table;
use crate::select::LinkedView;
use crate::table::{Cell, Table};
use crate::timeline::{Event, Process, Thread, Track, args};

const TASK_NAME: &str = "MemcopyAsync";
const TASK_TYPE: &str = "other";
/// The sort index of the process `Ascend Hardware`.
const SORT_INDEX: u32 = 14;

struct FirmwareCopy {
    stream: u16,
    task: u16,
    receive_time: Nanos,
    start: Nanos,
    end: Nanos,
}

/// Assembles copies from their state changes.
#[derive(Default)]
struct CopyTracker {
    /// The receive time and start time of each copy in progress, by stream and task.
    pending: Map<(u16, u16), (Nanos, Option<Nanos>)>,
    completed: Vec<FirmwareCopy>,
}

impl CopyTracker {
    fn apply_state(&mut self, time: Nanos, state: MemcpyStateBody) {
        let stream = state.stream_id.get() % STREAM_ID_MODULUS;
        let task = state.task_id.get();
        match (state.state, self.pending.remove(&(stream, task))) {
            (TaskStateBody::RECEIVED, _) => {
                self.pending.insert((stream, task), (time, None));
            }
            (TaskStateBody::STARTED, Some((receive_time, start))) => {
                self.pending.insert((stream, task), (receive_time, start.or(Some(time))));
            }
            (TaskStateBody::ENDED, Some((receive_time, Some(start)))) => {
                self.completed.push(FirmwareCopy { stream, task, receive_time, start, end: time });
            }
            _ => {}
        }
    }
}

struct MemcpyProvider {
    device: Option<u16>,
    copies: Vec<FirmwareCopy>,
}

fn for_each_state(
    context: &ReaderContext<'_>,
    mut visit: impl FnMut(Nanos, MemcpyStateBody),
) -> Result<()> {
    for_each_message(context.directory, context.source, context.damage, |message| {
        if let FirmwareMessage::Track(record) = message
            && let Some(state) = record.decode_memcpy_state()
        {
            visit(context.directory.clock.convert_timestamp(record.time()), state);
        }
    })
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    // States are nearly always sorted by time, and then need no buffer.
    let mut last_time = None;
    let mut is_sorted = true;
    for_each_state(context, |time, _| {
        is_sorted &= last_time <= Some(time);
        last_time = Some(time);
    })?;
    let mut tracker = CopyTracker::default();
    if !is_sorted {
        let mut states = Vec::new();
        for_each_state(context, |time, state| states.push((time, state)))?;
        states.sort_by_key(|&(time, _)| time);
        for (time, state) in states {
            tracker.apply_state(time, state);
        }
    } else if last_time.is_some() {
        for_each_state(context, |time, state| tracker.apply_state(time, state))?;
    }
    Ok(Box::new(MemcpyProvider { device: context.directory.device_id, copies: tracker.completed }))
}

impl OutputProvider for MemcpyProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let device_id = self.device.unwrap_or_default();
        vec![create_task_time_table(device_id, self.copies.len(), move |index| {
            let copy = &self.copies[index];
            let labels = [TASK_NAME, TASK_TYPE].map(Cell::Static);
            let row = (labels, copy.stream, copy.task.into(), copy.start..copy.end);
            view.contains_time(self.device, copy.start).then_some(row)
        })]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let selected: Vec<_> =
            self.copies.iter().filter(|copy| view.contains_time(self.device, copy.start)).collect();
        let pid = view.linked.dump.pid();
        let process = Process::new(pid, "Ascend Hardware", SORT_INDEX, self.device);
        let threads = Thread::from_ids("Stream", selected.iter().map(|copy| copy.stream.into()));
        vec![Track::new(process, threads, selected, |copy: &&FirmwareCopy, sink| {
            let args = args! {
                "Task Type": TASK_TYPE,
                "Stream Id": copy.stream,
                "Task Id": copy.task,
                "Receive Time": copy.receive_time,
                "Start Time": copy.start,
                "End Time": copy.end,
            };
            let times = copy.start..copy.end;
            sink.add_event(&Event::new_slice(
                copy.stream.into(),
                &[TASK_NAME.into()],
                times,
                &args,
            ));
        })]
    }
}
