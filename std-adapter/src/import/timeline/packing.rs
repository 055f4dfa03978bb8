//! A compressed encoding of the events of one process in one block.
//!
//! It is a table of texts followed by the events, all as varints, and then compressed with deflate.

use ascprof_core::time::Nanos;
use libdeflater::{CompressionLvl, Compressor, Decompressor};
use prost::encoding::{decode_varint, encode_varint};

use super::json::{JsonEvent, JsonToken, TokenTable};
use crate::table::Cell;
use crate::timeline::{Event, EventKind, FlowPhase, Sink};

const COMPRESSION_LEVEL: i32 = 1;

/// The phases of slices, instants, counters and flows.
pub(super) const SUPPORTED_PHASES: &[u8] = b"XiICstf";

/// The tags of argument values.
const INTEGER_TAG: u64 = 0;
const BITS_TAG: u64 = 1;
const REAL_TAG: u64 = 2;
/// This tag plus `index` is the text at `index`.
const FIRST_TEXT_TAG: u64 = 3;

#[derive(Default)]
pub(super) struct EventPacker {
    tokens: TokenTable,
    bytes: Vec<u8>,
    previous_time: i64,
    previous_flow_id: u64,
}

impl EventPacker {
    /// `event` must have one of [`SUPPORTED_PHASES`].
    pub fn add_event(&mut self, event: &JsonEvent<'_>) {
        self.append_number(event.phase.into());
        self.append_number(event.thread_id.to_id());
        self.append_signed(event.time.0.wrapping_sub(self.previous_time));
        self.previous_time = event.time.0;
        self.append_text(event.category);
        if matches!(event.phase, b's' | b't' | b'f') {
            self.append_flow(event);
        } else {
            self.append_text(event.name);
            self.append_signed(event.duration_ns);
        }
        self.append_number(event.args.len() as u64);
        for &[key, value] in &event.args {
            self.append_text(key);
            self.append_value(value);
        }
    }

    /// msprof ends the name of a flow with its id. Without it, the names of a category are equal.
    fn append_flow(&mut self, event: &JsonEvent<'_>) {
        let flow_id = event.flow_id.to_id();
        let mut buffer = itoa::Buffer::new();
        let prefix = event.name.as_bytes().strip_suffix(buffer.format(flow_id).as_bytes());
        let prefix = prefix.filter(|prefix| !prefix.contains(&b'\\'));
        self.append_text(prefix.map_or(event.name, JsonToken));
        self.append_number(prefix.is_some().into());
        self.append_signed(flow_id.wrapping_sub(self.previous_flow_id).cast_signed());
        self.previous_flow_id = flow_id;
    }

    #[inline]
    fn append_value(&mut self, value: JsonToken<'_>) {
        let number = if value.is_string() { JsonToken::default() } else { value };
        if let Some(integer) = number.parse_number() {
            self.append_number(INTEGER_TAG);
            self.append_signed(integer);
        } else if let Some(bits) = number.parse_number() {
            self.append_number(BITS_TAG);
            self.append_number(bits);
        } else if let Some(real) = number.parse_number::<f64>() {
            self.append_number(REAL_TAG);
            // The last bytes of a round number are zero.
            self.append_number(real.to_bits().swap_bytes());
        } else {
            let index = self.tokens.intern(value);
            self.append_number(FIRST_TEXT_TAG + u64::from(index));
        }
    }

    #[inline]
    fn append_text(&mut self, token: JsonToken<'_>) {
        let index = self.tokens.intern(token);
        self.append_number(index.into());
    }

    #[inline]
    fn append_signed(&mut self, value: i64) {
        self.append_number((value << 1 ^ value >> 63).cast_unsigned());
    }

    #[inline]
    fn append_number(&mut self, value: u64) {
        encode_varint(value, &mut self.bytes);
    }

    pub fn finish(self) -> PackedEvents {
        let texts = self.tokens.iter_texts();
        let mut bytes = Vec::new();
        encode_varint(texts.len() as u64, &mut bytes);
        for text in texts {
            encode_varint(text.len() as u64, &mut bytes);
            bytes.extend_from_slice(text.as_bytes());
        }
        bytes.extend_from_slice(&self.bytes);
        let level = CompressionLvl::new(COMPRESSION_LEVEL).expect("the level is in 0..=12");
        let mut compressor = Compressor::new(level);
        let mut compressed = vec![0; compressor.deflate_compress_bound(bytes.len())];
        let result = compressor.deflate_compress(&bytes, &mut compressed);
        let length = result.expect("the buffer has the size of `deflate_compress_bound`");
        PackedEvents { compressed: compressed[..length].into(), decompressed_size: bytes.len() }
    }
}

pub(super) struct PackedEvents {
    compressed: Box<[u8]>,
    decompressed_size: usize,
}

impl PackedEvents {
    /// Passes the events to `sink`.
    pub fn emit(&self, sink: &mut dyn Sink) {
        let mut bytes = vec![0; self.decompressed_size];
        let result = Decompressor::new().deflate_decompress(&self.compressed, &mut bytes);
        result.expect("`EventPacker::finish` compressed these bytes");
        EventUnpacker { bytes: &bytes, texts: Vec::new() }.emit_events(sink);
    }
}

struct EventUnpacker<'a> {
    bytes: &'a [u8],
    texts: Vec<&'a str>,
}

impl<'a> EventUnpacker<'a> {
    fn emit_events(mut self, sink: &mut dyn Sink) {
        self.read_text_table();
        let mut time = Nanos(0);
        let mut flow_id = 0u64;
        let mut args = Vec::new();
        while !self.bytes.is_empty() {
            let phase = self.read_number() as u8;
            let thread_id = self.read_number() as u32;
            time.0 = time.0.wrapping_add(self.read_signed());
            let category = Some(self.read_text()).filter(|text| !text.is_empty());
            let mut name = [Cell::Text(self.read_text()), Cell::Blank];
            let mut name_cell_count = 1;
            let kind = if let Some(flow_phase) = parse_flow_phase(phase) {
                name_cell_count += self.read_number() as usize;
                flow_id = flow_id.wrapping_add_signed(self.read_signed());
                name[1] = flow_id.into();
                EventKind::Flow(flow_phase, &name[1..])
            } else {
                let duration_ns = self.read_signed();
                if phase == b'C' { EventKind::Counter } else { EventKind::Slice(duration_ns) }
            };
            args.clear();
            for _ in 0..self.read_number() {
                args.push((Cell::Text(self.read_text()), self.read_value()));
            }
            let name = &name[..name_cell_count];
            sink.add_event(&Event { thread_id, name, category, time, kind, args: &args });
        }
    }

    fn read_text_table(&mut self) {
        for _ in 0..self.read_number() {
            let length = self.read_number() as usize;
            let (text, rest) = self.bytes.split_at(length);
            self.texts.push(str::from_utf8(text).unwrap_or_default());
            self.bytes = rest;
        }
    }

    #[inline]
    fn read_value(&mut self) -> Cell<'a> {
        match self.read_number() {
            INTEGER_TAG => Cell::Integer(self.read_signed()),
            BITS_TAG => Cell::Bits(self.read_number()),
            REAL_TAG => f64::from_bits(self.read_number().swap_bytes()).into(),
            tag => Cell::Text(self.texts[(tag - FIRST_TEXT_TAG) as usize]),
        }
    }

    #[inline]
    fn read_text(&mut self) -> &'a str {
        let index = self.read_number() as usize;
        self.texts[index]
    }

    #[inline]
    fn read_signed(&mut self) -> i64 {
        let zigzag = self.read_number();
        (zigzag >> 1 ^ (zigzag & 1).wrapping_neg()).cast_signed()
    }

    #[inline]
    fn read_number(&mut self) -> u64 {
        decode_varint(&mut self.bytes).expect("`EventPacker` wrote a varint here")
    }
}

fn parse_flow_phase(phase: u8) -> Option<FlowPhase> {
    match phase {
        b's' => Some(FlowPhase::Start),
        b't' => Some(FlowPhase::Step),
        b'f' => Some(FlowPhase::End),
        _ => None,
    }
}
