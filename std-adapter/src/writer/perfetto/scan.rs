//! The first pass over a chunk: collects the times of its slices, its flow points and its counters.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::chunk::{ChunkVisitor, EventChunk};
use super::flows::{self, FlowRun, encode_flow_point};
use super::intern::intern_text;
use super::lanes::{self, SliceRun, encode_slice};
use crate::base::IndexSet;
use crate::base::search::CachedKeyMap;
use crate::table::Cell;
use crate::timeline::{Event, EventKind, FlowPhase};
use crate::writer::text::CellFormatter;

/// The contents of one chunk that affect the encoding of other chunks.
pub struct ChunkContents {
    pub slice_count: u64,
    /// The slices of each thread id.
    pub thread_slices: Vec<(u32, SliceRun)>,
    pub flow_points: FlowRun,
    pub counter_names: IndexSet<Vec<u8>>,
}

impl ChunkContents {
    /// Scans `chunk`. Slice indices start at 0.
    pub fn from_chunk(chunk: &EventChunk<'_, '_>) -> Self {
        let mut scanner = ChunkScanner {
            formatter: chunk.formatter,
            slice_count: 0,
            thread_slices: CachedKeyMap::default(),
            flow_points: Vec::new(),
            counter_names: IndexSet::default(),
            buffer: Vec::new(),
        };
        chunk.visit_events(&mut scanner);
        let threads = scanner.thread_slices.into_entries();
        Self {
            slice_count: scanner.slice_count,
            thread_slices: threads.map(|(id, slices)| (id, SliceRun::new(slices))).collect(),
            flow_points: FlowRun::new(scanner.flow_points),
            counter_names: scanner.counter_names,
        }
    }

    /// Adds `offset` to all slice indices.
    pub fn offset_slice_indices(&mut self, offset: u32) {
        for (_, slices) in &mut self.thread_slices {
            slices.add_offset(lanes::SLICE_INDEX_FIELD, offset.into());
        }
        self.flow_points.add_offset(flows::SLICE_INDEX_FIELD, offset.into());
    }
}

struct ChunkScanner<'a> {
    formatter: &'a CellFormatter,
    slice_count: u64,
    thread_slices: CachedKeyMap<u32, Vec<[u64; 3]>>,
    flow_points: Vec<[u64; 4]>,
    counter_names: IndexSet<Vec<u8>>,
    buffer: Vec<u8>,
}

impl ChunkScanner<'_> {
    /// Hashes `category` and `flow_id`. The keys of integer ids differ as the ids do, so that they
    /// are nearly sorted and their deltas are small.
    #[inline]
    fn compute_flow_key(&mut self, category: &str, flow_id: &[Cell<'_>]) -> u64 {
        let id_hash = match *flow_id {
            [Cell::Integer(id)] => id.cast_unsigned(),
            _ => FixedState::default()
                .hash_one(self.formatter.format_cells(&mut self.buffer, flow_id)),
        };
        FixedState::default().hash_one(category).wrapping_add(id_hash)
    }
}

impl ChunkVisitor for ChunkScanner<'_> {
    #[inline]
    fn visit_slice(&mut self, event: &Event<'_>, start_time: u64, end_time: u64) {
        let slices = self.thread_slices.get_or_insert_with(event.thread_id, Vec::new);
        let is_flow_instant = matches!(event.kind, EventKind::Flow(..));
        // The instant of a flow event with arguments is always written, and fits in lane 0.
        if !is_flow_instant || event.args.is_empty() {
            slices.push(encode_slice(start_time..end_time, self.slice_count, is_flow_instant));
        }
        self.slice_count += 1;
    }

    #[inline]
    fn visit_flow_point(&mut self, phase: FlowPhase, category: &str, id: &[Cell<'_>], time: u64) {
        let flow_key = self.compute_flow_key(category, id);
        self.flow_points.push(encode_flow_point(flow_key, time, phase, self.slice_count - 1));
    }

    fn visit_sample(&mut self, counter_name: &[u8], _: u64, _: f64) {
        intern_text(&mut self.counter_names, counter_name);
    }
}
