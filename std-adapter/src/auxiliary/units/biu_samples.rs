//! Samples of the pipes of each core, and of the traffic of each group.
//!
//! As in msprof, the tracks are not in real time: they start at the start of collection, and draw
//! each cycle as a microsecond.

use ascprof_core::record::units::biu::{CubeSample, CycleSample, VectorSample};
use ascprof_core::time::Nanos;

use super::{BiuCore, CORE_NAMES};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Error, Result};
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::Cell;
use crate::timeline::{Event, Process, Thread, Track, args};

const PIPE_NAMES: [&str; 6] = ["Vector", "Scalar", "Cube", "Mte1", "Mte2", "Mte3"];
const TRAFFIC_NAMES: [&str; 4] =
    ["Latency Read", "Latency Write", "Bandwidth Read", "Bandwidth Write"];

/// The ids of vector cores follow those of this many cube cores.
const CUBE_CORE_COUNT: u64 = 25;
/// The processes of the groups are sorted after all others.
const FIRST_SORT_INDEX: u32 = 64;
/// One process for each core, and one for the traffic.
const PROCESSES_PER_GROUP: u32 = 4;
const DRAWN_NANOS_PER_CYCLE: i64 = 1000;

struct BiuSampleProvider {
    device: Option<u16>,
    cycles_per_sample: u32,
    cube_cores: Vec<(BiuCore, SourceRecords<CubeSample>)>,
    vector_cores: Vec<(BiuCore, SourceRecords<VectorSample>)>,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let keys = ["instrProfilingFreq", "instr_profiling_freq"];
    let Some(cycles_per_sample @ 1..) =
        keys.iter().find_map(|key| directory.settings.get_number(key))
    else {
        let message = "`instrProfilingFreq` is missing or not a usable number";
        return Err(Error::new(directory.path.join("sample.json"), message));
    };
    let mut cube_cores = Vec::new();
    let mut vector_cores = Vec::new();
    for file in directory.iter_source_files(context.source) {
        let Some(core) = BiuCore::from_file_name(file) else { continue };
        if core.is_cube() {
            cube_cores.push((core, context.read_file_records(file)?));
        } else {
            vector_cores.push((core, context.read_file_records(file)?));
        }
    }
    let device = directory.device_id;
    Ok(Box::new(BiuSampleProvider { device, cycles_per_sample, cube_cores, vector_cores }))
}

impl BiuSampleProvider {
    fn get_sample_time(&self, view: &LinkedView<'_>, index: u32) -> Nanos {
        let cycles = i64::from(index) * i64::from(self.cycles_per_sample);
        view.linked
            .dump
            .primary_directory()
            .start_time
            .saturating_add(cycles.saturating_mul(DRAWN_NANOS_PER_CYCLE))
    }

    fn select_indices(&self, view: &LinkedView<'_>, sample_count: usize) -> Vec<u32> {
        let indices = 0..sample_count as u32;
        indices
            .filter(|&index| view.contains_time(self.device, self.get_sample_time(view, index)))
            .collect()
    }

    fn create_process(
        &self,
        view: &LinkedView<'_>,
        name: String,
        group: u32,
        index_in_group: usize,
    ) -> Process<'static> {
        let group_offset = group.saturating_mul(PROCESSES_PER_GROUP);
        let sort_index = group_offset.saturating_add(FIRST_SORT_INDEX + index_in_group as u32);
        Process::new(view.linked.dump.pid(), name, sort_index, self.device)
    }

    fn create_pipe_track<'a, R: CycleSample + Sync>(
        &'a self,
        view: &'a LinkedView<'_>,
        core: BiuCore,
        records: &'a SourceRecords<R>,
    ) -> Track<'a> {
        let group = u64::from(core.group);
        let core_id = if core.is_cube() {
            group
        } else {
            CUBE_CORE_COUNT + 2 * group + core.index as u64 - 1
        };
        let name = format!("{}_core{core_id}_group{group}", core.name());
        let process = self.create_process(view, name, core.group, core.index);
        let indices = self.select_indices(view, records.len());
        Track::new(process, create_threads(&PIPE_NAMES), indices, move |&index, sink| {
            let counters = records[index as usize].decode_busy_cycles();
            let previous_counters = match index.checked_sub(1) {
                Some(previous_index) => records[previous_index as usize].decode_busy_cycles(),
                None => [0; PIPE_NAMES.len()],
            };
            let start = self.get_sample_time(view, index);
            for ((thread_id, current), previous) in (0..).zip(counters).zip(previous_counters) {
                let cycles = current.wrapping_sub(previous) % R::COUNTER_MODULUS;
                let ratio = f64::from(cycles) / f64::from(self.cycles_per_sample);
                let args = args! { "cycle_num": cycles, "ratio": ratio };
                let end = start.saturating_add(i64::from(cycles) * DRAWN_NANOS_PER_CYCLE);
                sink.add_event(&Event::new_slice(thread_id, &[], start..end, &args));
            }
        })
    }

    fn create_traffic_track<'a>(
        &'a self,
        view: &'a LinkedView<'_>,
        group: u32,
        records: &'a SourceRecords<CubeSample>,
    ) -> Track<'a> {
        let process =
            self.create_process(view, format!("biu_group{group}"), group, CORE_NAMES.len());
        let indices = self.select_indices(view, records.len());
        Track::new(process, create_threads(&TRAFFIC_NAMES), indices, move |&index, sink| {
            let time = self.get_sample_time(view, index);
            let values = records[index as usize].decode_flow();
            for ((thread, name), value) in (0..).zip(TRAFFIC_NAMES).zip(values) {
                let name = [Cell::Static(name)];
                let args = args! { "flow": value };
                sink.add_event(&Event {
                    thread_id: thread,
                    ..Event::new_counter(&name, time, &args)
                });
            }
        })
    }
}

fn create_threads(names: &[&str]) -> Vec<Thread> {
    (0..).zip(names).map(|(id, &name)| Thread::new(id, name)).collect()
}

impl OutputProvider for BiuSampleProvider {
    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let mut tracks = Vec::new();
        for (core, records) in &self.cube_cores {
            tracks.push(self.create_pipe_track(view, *core, records));
            tracks.push(self.create_traffic_track(view, core.group, records));
        }
        for (core, records) in &self.vector_cores {
            tracks.push(self.create_pipe_track(view, *core, records));
        }
        tracks
    }
}
