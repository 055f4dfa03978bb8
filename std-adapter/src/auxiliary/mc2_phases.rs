//! The phases of each turn of an MC2 operator, drawn on the stream of its kernel.

use std::ops::Range;

use ascprof_core::code::SqeType;
use ascprof_core::record::kfc::{KfcRecord, Mc2CommunicationBody, Mc2ComputeBody, kfc_type};
use ascprof_core::task::IdPacking;
use ascprof_core::time::{Nanos, Ticks};
use zerocopy::little_endian::U64;
use zerocopy::transmute;

use super::{BoxedProvider, ReaderContext};
use crate::base::{Map, Result};
use crate::dump::ResultDirectory;
use crate::schema::OutputProvider;
use crate::schema::tracks::create_hardware_process;
use crate::select::LinkedView;
use crate::table::Cell;
use crate::timeline::{Event, Thread, Track, args};

const SERVER_PHASES: [&str; 6] = [
    "StartServer ",
    "TaskWaitRequest ",
    "TaskOrchestration ",
    "TaskLaunch ",
    "TaskExecute ",
    "Finalize ",
];
const COMPUTE_PHASES: [&str; 2] = ["WaitCompute ", "Compute "];

struct Mc2Phase {
    name: &'static str,
    turn: u8,
    stream: u16,
    task: u32,
    times: Range<Nanos>,
}

struct Mc2PhaseProvider {
    device: Option<u16>,
    phases: Vec<Mc2Phase>,
}

struct Mc2PhaseBuilder<'a> {
    directory: &'a ResultDirectory,
    packing: IdPacking,
    /// Empty unless ids are wide, in which case records do not store the stream.
    streams_by_task: Map<u32, u16>,
    phases: Vec<Mc2Phase>,
}

impl Mc2PhaseBuilder<'_> {
    /// Adds a phase for each of `names`, between consecutive elements of `boundaries`.
    fn add_turn(&mut self, names: &[&'static str], boundaries: &[U64], packed_ids: u32, turn: u8) {
        let (stream, task) = self.packing.unpack_ids(packed_ids, SqeType::AI_CPU);
        let stream = self.streams_by_task.get(&task).copied().unwrap_or(stream);
        for (&name, pair) in names.iter().zip(boundaries.windows(2)) {
            let start = self.directory.clock.convert_timestamp(Ticks(pair[0].get()));
            let end = self.directory.clock.convert_timestamp(Ticks(pair[0].max(pair[1]).get()));
            if start >= self.directory.start_time {
                self.phases.push(Mc2Phase { name, turn, stream, task, times: start..end });
            }
        }
    }
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let packing = context.linked.id_packing;
    let mut streams_by_task = Map::default();
    if packing == IdPacking::Wide {
        streams_by_task
            .extend(context.iter_host_tasks().map(|task| (task.task_id, task.stream_id)));
    }
    let mut builder = Mc2PhaseBuilder { directory, packing, streams_by_task, phases: Vec::new() };
    for report in context.read_records::<KfcRecord>()?.iter() {
        match report.header.origin.type_id.get() {
            kfc_type::MC2_COMMUNICATION => {
                let Mc2CommunicationBody {
                    timestamps: times,
                    packed_ids: ids,
                    round_index: turn,
                    ..
                } = transmute!(report.body);
                builder.add_turn(&SERVER_PHASES, &times, ids.get(), turn);
            }
            kfc_type::MC2_COMPUTE => {
                let Mc2ComputeBody {
                    timestamps: times, packed_ids: ids, round_index: turn, ..
                } = transmute!(report.body);
                builder.add_turn(&COMPUTE_PHASES, &times, ids.get(), turn);
            }
            _ => {}
        }
    }
    Ok(Box::new(Mc2PhaseProvider { device: directory.device_id, phases: builder.phases }))
}

impl OutputProvider for Mc2PhaseProvider {
    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let Some(device) = view.find_device(self.device) else { return Vec::new() };
        let streams = &view.linked.host.streams;
        let thread_ids = self.phases.iter().map(|phase| streams.get_timeline_row(phase.stream));
        let threads = Thread::from_ids("Stream", thread_ids);
        let process = create_hardware_process(device);
        vec![Track::new(process, threads, &self.phases, move |phase, sink| {
            if view.contains_time(self.device, phase.times.start) {
                let thread_id = streams.get_timeline_row(phase.stream);
                let name = [Cell::Static(phase.name), phase.turn.into()];
                let args = args! { "Physic Stream Id": phase.stream, "Task Id": phase.task };
                sink.add_event(&Event::new_slice(thread_id, &name, phase.times.clone(), &args));
            }
        })]
    }
}
