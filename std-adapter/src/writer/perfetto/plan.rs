//! Computes the tracks, lanes and flows, which depend on all chunks.

use std::num::TryFromIntError;

use super::chunk::EventChunk;
use super::contents::{GroupContents, ProcessContents};
use super::flows::{FlowTable, connect_flows};
use super::lanes::{SlicePlacement, SlicePlacer};
use super::proto::TrackDescriptor;
use crate::base::Map;
use crate::base::grow::CompactGrowth;
use crate::base::parallel::{join, map_chunks_mut, map_items, sort_by_key};
use crate::base::search::SearchCursor;
use crate::timeline::Track;
use crate::writer::progress::Progress;

/// The position of the group index in a track UUID or flow id.
const GROUP_INDEX_SHIFT: u32 = 40;

/// The tracks and flows of the events of one track group.
#[derive(Default)]
pub struct TracePlan {
    /// Added to track and flow indices to make ids that are unique among all groups.
    id_base: u64,
    pub descriptors: Vec<TrackDescriptor>,
    /// The index of each chunk's first slice among all slices.
    pub first_slice_indices: Vec<u32>,
    /// The track index of lane 0, by process id and thread id. The other lanes follow it.
    thread_tracks: Map<(u64, u32), u32>,
    /// The few slices that are not in lane 0, sorted by slice index.
    placements: Vec<(u32, SlicePlacement)>,
    /// The track index of each counter, by process id and name.
    counter_tracks: Map<u64, Map<Vec<u8>, u32>>,
    pub flows: FlowTable,
}

impl TracePlan {
    /// Plans the group `group_index`, whose top-level track is named `title`. Fails if the slice
    /// count exceeds `u32::MAX`.
    pub fn new(
        title: &str,
        group_index: usize,
        tracks: &[Track<'_>],
        chunks: &[EventChunk<'_, '_>],
        progress: &Progress,
    ) -> Result<Self, TryFromIntError> {
        let id_base = ((group_index as u64) << GROUP_INDEX_SHIFT) + 1;
        let GroupContents { first_slice_indices, mut processes, flow_runs } =
            GroupContents::from_chunks(tracks, chunks, progress)?;
        let mut plan = Self { id_base, first_slice_indices, ..Self::default() };
        let placers = processes.values_mut().flat_map(|process| process.threads.values_mut());
        let (mut edges, _) = join(
            || connect_flows(flow_runs),
            || map_items(placers, SlicePlacer::place_buffered_runs),
        );

        let root_track = plan.add_track(None, title.into(), create_group_descriptor());
        for process in processes.into_values() {
            plan.add_process(root_track, process);
        }
        sort_by_key(&mut plan.placements, |&(slice_index, _)| slice_index);
        plan.replace_placeholders(&mut edges);
        plan.flows = FlowTable::new(edges);
        Ok(plan)
    }

    /// Replaces the index of each omitted placeholder in `edges` with that of its replacement.
    fn replace_placeholders(&self, edges: &mut [[u32; 2]]) {
        map_chunks_mut(edges, |_, chunk| {
            let mut cursors = [SearchCursor::default(); 2];
            for edge in chunk {
                for (slice_index, cursor) in edge.iter_mut().zip(&mut cursors) {
                    let placement = self.get_placement(*slice_index, cursor);
                    if let SlicePlacement::ReplacedBy(index) = placement {
                        *slice_index = index;
                    }
                }
            }
        });
    }

    /// Adds a track that is sorted after all existing ones, and returns its index.
    fn add_track(&mut self, parent: Option<u32>, name: Vec<u8>, template: TrackDescriptor) -> u32 {
        let track_index = self.descriptors.len() as u32;
        self.descriptors.push(TrackDescriptor {
            uuid: self.to_global_id(track_index),
            parent: parent.map_or(0, |parent_index| self.to_global_id(parent_index)),
            name,
            order: track_index as i32,
            ..template
        });
        track_index
    }

    fn add_process(&mut self, root_track: u32, contents: ProcessContents<'_, '_>) {
        let tracks = contents.tracks;
        let process = &tracks[0].process;
        let title = format!("{} ({})", process.name, process.label());
        let parent =
            Some(self.add_track(Some(root_track), title.into(), create_group_descriptor()));

        let threads = tracks.iter().flat_map(|track| &track.threads);
        let threads_by_id: Map<_, _> = threads.map(|thread| (thread.id, thread)).collect();
        let mut thread_contents: Vec<_> = contents.threads.into_iter().collect();
        thread_contents
            .sort_by_key(|(id, _)| threads_by_id.get(id).map(|thread| thread.sort_index));
        for (thread_id, placer) in thread_contents {
            let mut placements = placer.into_placements();
            let name = match threads_by_id.get(&thread_id) {
                Some(thread) => thread.name.clone(),
                None => format!("Thread {thread_id}"),
            };
            self.thread_tracks.insert((process.id, thread_id), self.descriptors.len() as u32);
            let max_lane = placements.iter().filter_map(|(_, placement)| placement.lane()).max();
            for _ in 0..=max_lane.unwrap_or(0) {
                self.add_track(parent, name.clone().into(), create_lane_descriptor(thread_id));
            }
            self.placements.append_compact(&mut placements);
        }
        for name in contents.counter_names {
            let descriptor = TrackDescriptor { counter: Some(()), ..TrackDescriptor::default() };
            let track_index = self.add_track(parent, name.clone(), descriptor);
            self.counter_tracks.entry(process.id).or_default().insert(name, track_index);
        }
    }

    /// Returns the UUID of the track, or the id of the flow, with `index`.
    pub fn to_global_id(&self, index: u32) -> u64 {
        self.id_base + u64::from(index)
    }

    /// Returns the track UUID of the thread's lane 0.
    pub fn get_thread_track(&self, process_id: u64, thread_id: u32) -> u64 {
        self.to_global_id(self.thread_tracks[&(process_id, thread_id)])
    }

    /// Returns the track UUID of the counter.
    pub fn get_counter_track(&self, process_id: u64, counter_name: &[u8]) -> u64 {
        self.to_global_id(self.counter_tracks[&process_id][counter_name])
    }

    /// `cursor` speeds up lookups in ascending order of `slice_index`.
    #[inline]
    pub fn get_placement(&self, slice_index: u32, cursor: &mut SearchCursor) -> SlicePlacement {
        let matches = cursor.find_equal_range(&self.placements, slice_index, |&(index, _)| index);
        matches.first().map_or(SlicePlacement::Lane(0), |&(_, placement)| placement)
    }
}

fn create_group_descriptor() -> TrackDescriptor {
    TrackDescriptor {
        child_ordering: TrackDescriptor::EXPLICIT_ORDER,
        merge_behavior: TrackDescriptor::NEVER_MERGE,
        ..TrackDescriptor::default()
    }
}

/// Perfetto displays the lanes of a thread as one track. By default it merges tracks by name, but
/// the planes of different HCCL groups have equal names.
fn create_lane_descriptor(thread_id: u32) -> TrackDescriptor {
    TrackDescriptor {
        merge_behavior: TrackDescriptor::MERGE_BY_KEY,
        merge_key: thread_id.to_string(),
        ..TrackDescriptor::default()
    }
}

#[cfg(test)]
mod tests {
    use ascprof_core::time::Nanos;

    use super::*;
    use crate::base::Strings;
    use crate::timeline::{Event, EventKind, FlowPhase, Process, Thread};
    use crate::writer::text::CellFormatter;

    /// Plans a track of `events` on thread 0, with a chunk for each batch.
    fn plan_thread(events: &[(i64, EventKind<'static>)]) -> TracePlan {
        let process = Process { id: 1, name: "Python".into(), device: None, sort_index: 0 };
        let threads = vec![Thread::new(0, "Main")];
        let tracks = [Track::new(process, threads, events, |&(time, kind), sink| {
            sink.add_event(&Event { kind, ..Event::new_counter(&[], Nanos(time), &[]) });
        })];
        let formatter = &CellFormatter::without_escaping(&Strings::default());
        let batches: Vec<_> = tracks[0].batches().collect();
        let chunks: Vec<_> = batches
            .chunks(1)
            .map(|batches| EventChunk { batches, formatter, clock_offset_ns: 0 })
            .collect();
        TracePlan::new("Rank 0", 0, &tracks, &chunks, &Progress::default()).unwrap()
    }

    #[test]
    fn places_slices_in_time_order_if_last_chunk_starts_first() {
        let slice = EventKind::Slice(10);
        let mut events: Vec<_> = (1..5000).map(|index| (20 * index, slice)).collect();
        events.push((15, slice));
        assert_eq!(plan_thread(&events).placements, [(0, SlicePlacement::Lane(1))]);
    }

    #[test]
    fn keeps_placeholder_only_if_no_slice_starts_at_flow_point() {
        let events = [
            (10, EventKind::Slice(5)),
            (20, EventKind::Slice(5)),
            (10, EventKind::Flow(FlowPhase::Start, &[])),
            (22, EventKind::Flow(FlowPhase::End, &[])),
        ];
        let plan = plan_thread(&events);
        assert_eq!(plan.placements, [(2, SlicePlacement::ReplacedBy(0))]);
        let mut cursor = plan.flows.create_cursor(0);
        let flow_indices = [0, 1, 2, 3].map(|slice_index| cursor.pop_flow_index(slice_index));
        assert_eq!(flow_indices, [Some(0), None, None, Some(0)]);
    }
}
