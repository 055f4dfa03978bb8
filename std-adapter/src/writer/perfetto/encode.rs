//! The second pass: encodes a chunk as compressed packets that depend on no other chunk.

use std::slice;

use libdeflater::{CompressionLvl, Compressor};
use prost::Message;

use super::chunk::{ChunkVisitor, EventChunk};
use super::flows::FlowCursor;
use super::intern::CellInterner;
use super::lanes::SlicePlacement;
use super::plan::TracePlan;
use super::proto::{
    ClockReading, ClockSnapshot, InternedData, TracePacket, TracePacketDefaults, TrackDescriptor,
    annotation, event, packet,
};
use super::wire::{
    append_bytes_field, append_fixed64_field, append_varint_field, begin_message, end_message,
};
use crate::base::search::{CachedKeyMap, SearchCursor};
use crate::table::{Cell, round_to_thousandths};
use crate::timeline::{Event, EventArg};

const COMPRESSION_LEVEL: i32 = 1;

/// Encodes traces of one compressed packet, and reuses its buffers between them.
pub struct PacketEncoder {
    events: EventBuffer,
    /// The uncompressed packets.
    packets: Vec<u8>,
    compressor: Compressor,
    compressed: Vec<u8>,
    output: Vec<u8>,
}

impl Default for PacketEncoder {
    fn default() -> Self {
        let level = CompressionLvl::new(COMPRESSION_LEVEL).expect("the level is in 0..=12");
        Self {
            events: EventBuffer::default(),
            packets: Vec::new(),
            compressor: Compressor::new(level),
            compressed: Vec::new(),
            output: Vec::new(),
        }
    }
}

impl PacketEncoder {
    /// Returns the trace that was encoded last.
    pub fn output(&self) -> &[u8] {
        &self.output
    }

    pub fn encode_descriptors(&mut self, descriptors: Vec<TrackDescriptor>) {
        for descriptor in descriptors {
            self.append_packet(&TracePacket { track: Some(descriptor), ..TracePacket::new() });
        }
        self.compress_packets();
    }

    /// Encodes the events of `chunk`, whose first slice has the index `slice_index` in `plan`.
    pub fn encode_chunk(&mut self, chunk: &EventChunk<'_, '_>, slice_index: u32, plan: &TracePlan) {
        let mut encoder = EventEncoder {
            chunk,
            plan,
            next_slice_index: slice_index,
            flow_cursor: plan.flows.create_cursor(slice_index),
            placement_cursor: SearchCursor::default(),
            thread_tracks: CachedKeyMap::default(),
            events: &mut self.events,
            name_buffer: Vec::new(),
            categories: CellInterner::new(chunk.formatter),
            event_names: CellInterner::new(chunk.formatter),
            annotation_names: CellInterner::new(chunk.formatter),
            annotation_texts: CellInterner::new(chunk.formatter),
        };
        chunk.visit_events(&mut encoder);
        let preamble = create_preamble(encoder.into_interned_data());
        self.append_packet(&preamble);
        self.events.drain_into_packets(&mut self.packets);
        self.compress_packets();
    }

    fn append_packet(&mut self, trace_packet: &TracePacket) {
        append_bytes_field(&mut self.packets, packet::TRACE_TAG, &trace_packet.encode_to_vec());
    }

    /// Replaces `output` with a packet that contains the compressed `packets`, and clears those.
    fn compress_packets(&mut self) {
        let Self { packets, compressor, compressed, output, .. } = self;
        let max_length = compressor.zlib_compress_bound(packets.len());
        if compressed.len() < max_length {
            // The pages of a zeroed allocation that are never written do not become resident.
            *compressed = vec![0; max_length.next_power_of_two()];
        }
        let result = compressor.zlib_compress(packets, compressed);
        let length = result.expect("the buffer has at least the size of `zlib_compress_bound`");
        packets.clear();
        output.clear();
        let packet_offset = begin_message(output, packet::TRACE_TAG);
        append_bytes_field(output, packet::COMPRESSED_TAG, &compressed[..length]);
        end_message(output, packet_offset);
    }
}

/// Creates the packet that replaces the previous chunk's strings and resets the clock to 0.
fn create_preamble(interned: InternedData) -> TracePacket {
    let mut clocks = Vec::new();
    for id in [ClockReading::REALTIME, ClockReading::BOOTTIME, ClockReading::SEQUENCE_LOCAL] {
        let is_incremental = id == ClockReading::SEQUENCE_LOCAL;
        clocks.push(ClockReading { id, timestamp: 0, is_incremental });
    }
    TracePacket {
        clock_snapshot: Some(ClockSnapshot { clocks }),
        defaults: Some(TracePacketDefaults { clock: ClockReading::SEQUENCE_LOCAL }),
        interned: Some(interned),
        sequence_flags: TracePacket::CLEARS_STATE,
        ..TracePacket::new()
    }
}

/// Encoded `TrackEvent` messages, in the order in which the track emits them.
#[derive(Default)]
struct EventBuffer {
    bytes: Vec<u8>,
    /// The start of each event in `bytes`.
    offsets: Vec<usize>,
    /// The time of each event, with its index in `offsets`.
    times: Vec<(u64, usize)>,
}

impl EventBuffer {
    /// Starts an event, whose other fields the caller appends to `bytes`.
    #[inline(always)]
    fn begin_event(&mut self, time: u64, kind: u64, track: u64) {
        self.times.push((time, self.offsets.len()));
        self.offsets.push(self.bytes.len());
        append_varint_field(&mut self.bytes, event::KIND_TAG, kind);
        append_varint_field(&mut self.bytes, event::TRACK_TAG, track);
    }

    /// Appends a packet for each event to `packets`, and clears `self`.
    fn drain_into_packets(&mut self, packets: &mut Vec<u8>) {
        let Self { bytes, offsets, times } = self;
        offsets.push(bytes.len());
        // Timestamps are delta-encoded. Lane assignment requires a stable sort.
        times.sort_by_key(|&(time, _)| time);
        let mut previous_time = 0;
        for (time, index) in times.drain(..) {
            // The flag that a packet needs the preamble is omitted, as it only detects packet loss.
            let packet_offset = begin_message(packets, packet::TRACE_TAG);
            append_varint_field(packets, packet::SEQUENCE_TAG, TracePacket::SEQUENCE_ID.into());
            let event_bytes = &bytes[offsets[index]..offsets[index + 1]];
            append_bytes_field(packets, packet::EVENT_TAG, event_bytes);
            // The fields that vary most are adjacent, which leaves longer matches to the compressor.
            append_varint_field(packets, packet::TIMESTAMP_TAG, time - previous_time);
            end_message(packets, packet_offset);
            previous_time = time;
        }
        bytes.clear();
        offsets.clear();
    }
}

struct EventEncoder<'e, 'a> {
    chunk: &'e EventChunk<'e, 'a>,
    plan: &'e TracePlan,
    next_slice_index: u32,
    flow_cursor: FlowCursor<'e>,
    placement_cursor: SearchCursor,
    /// The UUID of lane 0, by thread id.
    thread_tracks: CachedKeyMap<u32, u64>,
    events: &'e mut EventBuffer,
    name_buffer: Vec<u8>,
    categories: CellInterner<'e, 1>,
    event_names: CellInterner<'e, 2>,
    annotation_names: CellInterner<'e, 1>,
    annotation_texts: CellInterner<'e, 1>,
}

impl EventEncoder<'_, '_> {
    #[inline(always)]
    fn append_name(&mut self, cells: &[Cell<'_>]) {
        let bytes = &mut self.events.bytes;
        // A name that contains a number occurs once, so interning it would only add bytes.
        if cells.iter().any(|cell| matches!(cell, Cell::Integer(_))) {
            let name = self.chunk.formatter.format_cells(&mut self.name_buffer, cells);
            append_bytes_field(bytes, event::NAME_TAG, name);
        } else {
            append_varint_field(bytes, event::NAME_ID_TAG, self.event_names.intern_cells(cells));
        }
    }

    #[inline(always)]
    fn append_annotation(&mut self, (key, cell): &EventArg<'_>) {
        let bytes = &mut self.events.bytes;
        let name_id = self.annotation_names.intern_cells(slice::from_ref(key));
        let annotation_offset = begin_message(bytes, event::ANNOTATION_TAG);
        append_varint_field(bytes, annotation::NAME_ID_TAG, name_id);
        match *cell {
            Cell::Integer(value) => append_signed_value(bytes, value),
            Cell::Time(time) => {
                append_signed_value(bytes, time.0.saturating_sub(self.chunk.clock_offset_ns));
            }
            Cell::Bits(value) => append_varint_field(bytes, annotation::UNSIGNED_TAG, value),
            Cell::Real(value) if value.is_finite() => append_real_value(bytes, value),
            Cell::Rounded(value) if value.is_finite() => {
                append_real_value(bytes, round_to_thousandths(value));
            }
            Cell::Duration(duration_ns) => append_real_value(bytes, duration_ns as f64 / 1e3),
            _ => {
                let text_id = self.annotation_texts.intern_cells(slice::from_ref(cell));
                append_varint_field(bytes, annotation::TEXT_ID_TAG, text_id);
            }
        }
        end_message(bytes, annotation_offset);
    }

    fn into_interned_data(self) -> InternedData {
        InternedData {
            categories: self.categories.into_entries(),
            names: self.event_names.into_entries(),
            annotation_names: self.annotation_names.into_entries(),
            annotation_texts: self.annotation_texts.into_entries(),
        }
    }
}

#[inline(always)]
fn append_signed_value(buffer: &mut Vec<u8>, value: i64) {
    append_varint_field(buffer, annotation::SIGNED_TAG, value.cast_unsigned());
}

#[inline(always)]
fn append_real_value(buffer: &mut Vec<u8>, value: f64) {
    append_fixed64_field(buffer, annotation::REAL_TAG, value.to_bits());
}

impl ChunkVisitor for EventEncoder<'_, '_> {
    fn visit_slice(&mut self, slice: &Event<'_>, start_time: u64, end_time: u64) {
        let slice_index = self.next_slice_index;
        self.next_slice_index += 1;
        let placement = self.plan.get_placement(slice_index, &mut self.placement_cursor);
        let SlicePlacement::Lane(lane) = placement else { return };
        let first_track = *self.thread_tracks.get_or_insert_with(slice.thread_id, || {
            self.plan.get_thread_track(self.chunk.process().id, slice.thread_id)
        });
        let track = first_track + u64::from(lane);
        let has_duration = start_time < end_time;
        let kind = if has_duration { event::BEGIN } else { event::INSTANT };

        self.events.begin_event(start_time, kind, track);
        if let Some(category) = slice.category {
            let category_id = self.categories.intern_cells(&[Cell::Text(category)]);
            append_varint_field(&mut self.events.bytes, event::CATEGORY_ID_TAG, category_id);
        }
        self.append_name(slice.name);
        for arg in slice.args {
            self.append_annotation(arg);
        }
        while let Some(flow_index) = self.flow_cursor.pop_flow_index(slice_index) {
            let flow_id = self.plan.to_global_id(flow_index);
            append_fixed64_field(&mut self.events.bytes, event::FLOW_ID_TAG, flow_id);
        }
        if has_duration {
            self.events.begin_event(end_time, event::END, track);
        }
    }

    fn visit_sample(&mut self, counter_name: &[u8], time: u64, value: f64) {
        let track = self.plan.get_counter_track(self.chunk.process().id, counter_name);
        self.events.begin_event(time, event::COUNTER, track);
        append_fixed64_field(&mut self.events.bytes, event::COUNTER_VALUE_TAG, value.to_bits());
    }
}
