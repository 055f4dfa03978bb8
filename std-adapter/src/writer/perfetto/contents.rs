//! The first pass over all chunks: groups their contents by process and thread.

use std::collections::BTreeMap;
use std::num::TryFromIntError;

use super::chunk::EventChunk;
use super::flows::FlowRun;
use super::lanes::{SlicePlacer, SliceRun};
use super::scan::ChunkContents;
use crate::base::parallel::try_run_ordered;
use crate::base::{IndexMap, IndexSet, Map};
use crate::timeline::Track;
use crate::writer::progress::Progress;

/// The size in bytes above which the slices of a thread are placed during the scan, and then freed.
const MAX_BUFFERED_SIZE: usize = if cfg!(any(test, fuzzing)) { 0 } else { 1 << 20 };

pub struct GroupContents<'t, 'a> {
    /// The index of each chunk's first slice among all slices.
    pub first_slice_indices: Vec<u32>,
    /// By process id, in display order.
    pub processes: IndexMap<u64, ProcessContents<'t, 'a>>,
    pub flow_runs: Vec<FlowRun>,
}

#[derive(Default)]
pub struct ProcessContents<'t, 'a> {
    pub tracks: Vec<&'t Track<'a>>,
    /// By thread id.
    pub threads: BTreeMap<u32, SlicePlacer>,
    pub counter_names: IndexSet<Vec<u8>>,
    /// The last of `tracks` that declares each thread id.
    last_tracks: Map<u32, &'t Track<'a>>,
}

impl ProcessContents<'_, '_> {
    /// Buffers the slices of `track` for `thread_id`, without a limit if another track follows.
    fn add_run(&mut self, track: &Track<'_>, thread_id: u32, run: SliceRun, max_size: usize) {
        let last_track = self.last_tracks.get(&thread_id);
        let is_last_track = last_track.is_some_and(|&last| std::ptr::addr_eq(last, track));
        let max_size = if is_last_track { max_size } else { usize::MAX };
        self.threads.entry(thread_id).or_default().add_run(run, max_size);
    }
}

impl<'t, 'a> GroupContents<'t, 'a> {
    /// Scans the `chunks` of `tracks`. Fails if the slice count exceeds `u32::MAX`.
    pub fn from_chunks(
        tracks: &'t [Track<'a>],
        chunks: &[EventChunk<'_, '_>],
        progress: &Progress,
    ) -> Result<Self, TryFromIntError> {
        let contents = Self::scan_chunks(tracks, chunks, MAX_BUFFERED_SIZE, progress)?;
        if !contents.has_late_slice() {
            return Ok(contents);
        }
        drop(contents);
        progress.add_jobs(chunks.len());
        Self::scan_chunks(tracks, chunks, usize::MAX, progress)
    }

    fn scan_chunks(
        tracks: &'t [Track<'a>],
        chunks: &[EventChunk<'_, '_>],
        max_buffered_size: usize,
        progress: &Progress,
    ) -> Result<Self, TryFromIntError> {
        let mut first_slice_indices = Vec::new();
        let mut processes = group_by_process(tracks);
        let mut flow_runs = Vec::new();
        let mut slice_count = 0;
        try_run_ordered(
            chunks,
            |chunk, buffer| *buffer = Some(ChunkContents::from_chunk(chunk)),
            |chunk, buffer: &mut Option<ChunkContents>| {
                let mut contents = buffer.take().expect("every committed chunk was scanned");
                first_slice_indices.push(slice_count);
                contents.offset_slice_indices(slice_count);
                slice_count = u32::try_from(u64::from(slice_count) + contents.slice_count)?;
                let process = &mut processes[&chunk.process().id];
                for (thread_id, run) in contents.thread_slices {
                    process.add_run(chunk.track(), thread_id, run, max_buffered_size);
                }
                process.counter_names.extend(contents.counter_names);
                flow_runs.push(contents.flow_points);
                progress.complete_job();
                Ok::<_, TryFromIntError>(())
            },
        )?;
        Ok(Self { first_slice_indices, processes, flow_runs })
    }

    fn has_late_slice(&self) -> bool {
        let mut placers = self.processes.values().flat_map(|process| process.threads.values());
        placers.any(|placer| placer.has_late_slice)
    }
}

/// Groups `tracks` by process id, in display order.
fn group_by_process<'t, 'a>(tracks: &'t [Track<'a>]) -> IndexMap<u64, ProcessContents<'t, 'a>> {
    let mut processes = IndexMap::<u64, ProcessContents<'_, '_>>::default();
    for track in tracks {
        let process = processes.entry(track.process.id).or_default();
        process.tracks.push(track);
        process.last_tracks.extend(track.threads.iter().map(|thread| (thread.id, track)));
    }
    processes.sort_by_key(|_, contents| {
        let process = &contents.tracks[0].process;
        (process.device, process.sort_index)
    });
    processes
}
