//! The messages and fields that are written, numbered as in Perfetto's `perfetto_trace.proto`.
//!
//! Enums are declared as integers and strings as bytes, which have the same wire format. The
//! messages of events are appended field by field, so only their tags are declared.

use prost::Message;

/// The fields of `TracePacket` that [`TracePacket`] omits or that events also have.
pub mod packet {
    /// The field of `Trace` that contains the packets.
    pub const TRACE_TAG: u8 = 1;
    pub const TIMESTAMP_TAG: u8 = 8;
    pub const SEQUENCE_TAG: u8 = 10;
    pub const EVENT_TAG: u8 = 11;
    /// A `Trace`, as a zlib stream.
    pub const COMPRESSED_TAG: u8 = 50;
}

/// The fields and kinds of `TrackEvent`.
pub mod event {
    pub const CATEGORY_ID_TAG: u8 = 3;
    pub const ANNOTATION_TAG: u8 = 4;
    pub const KIND_TAG: u8 = 9;
    pub const NAME_ID_TAG: u8 = 10;
    pub const TRACK_TAG: u8 = 11;
    pub const NAME_TAG: u8 = 23;
    pub const COUNTER_VALUE_TAG: u8 = 44;
    pub const FLOW_ID_TAG: u8 = 47;

    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

/// The fields of `DebugAnnotation`.
pub mod annotation {
    pub const NAME_ID_TAG: u8 = 1;
    pub const UNSIGNED_TAG: u8 = 3;
    pub const SIGNED_TAG: u8 = 4;
    pub const REAL_TAG: u8 = 5;
    pub const TEXT_ID_TAG: u8 = 17;
}

/// A packet that contains no event.
#[derive(Message)]
pub struct TracePacket {
    #[prost(message, optional, tag = "6")]
    pub clock_snapshot: Option<ClockSnapshot>,
    #[prost(uint32, tag = "10")]
    pub sequence: u32,
    #[prost(message, optional, tag = "12")]
    pub interned: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    pub sequence_flags: u32,
    #[prost(message, optional, tag = "59")]
    pub defaults: Option<TracePacketDefaults>,
    #[prost(message, optional, tag = "60")]
    pub track: Option<TrackDescriptor>,
}

impl TracePacket {
    pub const CLEARS_STATE: u32 = 1;
    /// The id of the trace's only sequence.
    pub const SEQUENCE_ID: u32 = 1;

    /// Creates an empty packet of the trace's only sequence.
    pub fn new() -> Self {
        Self { sequence: Self::SEQUENCE_ID, ..Self::default() }
    }
}

#[derive(Message)]
pub struct TracePacketDefaults {
    #[prost(uint32, tag = "58")]
    pub clock: u32,
}

#[derive(Message)]
pub struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    pub clocks: Vec<ClockReading>,
}

#[derive(Message)]
pub struct ClockReading {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(uint64, required, tag = "2")]
    pub timestamp: u64,
    #[prost(bool, tag = "3")]
    pub is_incremental: bool,
}

impl ClockReading {
    pub const REALTIME: u32 = 1;
    /// The clock that Perfetto converts all others to.
    pub const BOOTTIME: u32 = 6;
    /// The first id that a sequence may define for itself.
    pub const SEQUENCE_LOCAL: u32 = 64;
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(bytes = "vec", tag = "2")]
    pub name: Vec<u8>,
    #[prost(uint64, tag = "5")]
    pub parent: u64,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<()>,
    #[prost(uint32, tag = "11")]
    pub child_ordering: u32,
    #[prost(int32, tag = "12")]
    pub order: i32,
    #[prost(uint32, tag = "15")]
    pub merge_behavior: u32,
    #[prost(string, tag = "16")]
    pub merge_key: String,
}

impl TrackDescriptor {
    pub const EXPLICIT_ORDER: u32 = 3;
    pub const NEVER_MERGE: u32 = 2;
    pub const MERGE_BY_KEY: u32 = 3;
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, repeated, tag = "1")]
    pub categories: Vec<InternedString>,
    #[prost(message, repeated, tag = "2")]
    pub names: Vec<InternedString>,
    #[prost(message, repeated, tag = "3")]
    pub annotation_names: Vec<InternedString>,
    #[prost(message, repeated, tag = "29")]
    pub annotation_texts: Vec<InternedString>,
}

#[derive(Message)]
pub struct InternedString {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(bytes = "vec", required, tag = "2")]
    pub text: Vec<u8>,
}
