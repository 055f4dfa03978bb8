//! Host records: API calls, task launches and operator information.

use zerocopy::little_endian::{U16, U32, U64};

use crate::code::{ReportLevel, TensorDataType, TensorFormat};
use crate::frame::Record;
use crate::time::Ticks;

/// The first two bytes of every host record.
pub const MAGIC: u16 = 0x5a5a;

layout! {
    /// The first 12 bytes of every host record.
    RecordOrigin[12] {
        magic: U16,
        level: U16,
        /// A key of `type_info_dic`, valid only within one dump and level.
        type_id: U32,
        thread_id: U32,
    }
}

impl RecordOrigin {
    /// Returns the software layer that reported the record.
    #[inline]
    pub fn level(&self) -> ReportLevel {
        ReportLevel(self.level.get())
    }
}

impl Record for RecordOrigin {
    #[inline]
    fn has_valid_marker(&self) -> bool {
        self.magic == MAGIC
    }

    fn is_plausible(&self) -> bool {
        self.has_valid_marker() && self.level().name().is_some()
    }
}

layout! {
    /// An API call, or one of the two events that delimit a call (`api_event.data`).
    ApiRecord[40] {
        origin: RecordOrigin,
        /// For a model event, the iteration number.
        request_id: U32,
        start_time: U64,
        /// [`ApiRecord::EVENT_SENTINEL`] if the record is an event.
        end_time: U64,
        /// A key of `hash_dic`; at model level, the model id.
        item_id: U64,
    }
}

impl ApiRecord {
    /// The end time of a record that is an event instead of a complete call.
    pub const EVENT_SENTINEL: u64 = u64::MAX;
}

impl Record for ApiRecord {
    timestamps!(|record| match [record.start_time.get(), record.end_time.get()] {
        // The call began before the clock was read.
        [0, _] => None,
        [time, ApiRecord::EVENT_SENTINEL] => Some([time; 2]),
        times => Some(times),
    });

    #[inline]
    fn has_valid_marker(&self) -> bool {
        self.origin.has_valid_marker()
    }

    fn is_plausible(&self) -> bool {
        self.origin.is_plausible()
    }
}

layout! {
    /// The header of every host record except [`ApiRecord`].
    HostHeader[24] {
        origin: RecordOrigin,
        /// The body length in bytes. Several record types contain an invalid value here.
        body_len: U32,
        time: U64,
    }
}

/// A host record that belongs to the API call in progress on its thread at its timestamp.
pub trait InfoRecord: Record {
    /// Returns the record's header.
    fn header(&self) -> &HostHeader;

    /// Returns the id of the reporting thread.
    #[inline]
    fn thread_id(&self) -> u32 {
        self.header().origin.thread_id.get()
    }

    /// Returns the timestamp in host ticks.
    #[inline]
    fn time(&self) -> Ticks {
        Ticks(self.header().time.get())
    }
}

/// Implements [`Record`] and [`InfoRecord`] for layouts that have a `header`.
///
/// `Name: timed` marks a layout whose header has a time during the collection, and `Name: interval`
/// one with a `get_interval` method. Other layouts can be reported late, or without a time.
macro_rules! info_records {
    (@timed) => {
        timestamps!(|record| Some([record.header.time.get(); 2]));
    };
    (@interval) => {
        timestamps!(|record| record.get_interval());
    };
    ($($name:ty $(: $timing:ident)?),*) => {$(
        impl $crate::frame::Record for $name {
            $($crate::record::host::info_records!(@$timing);)?

            #[inline]
            fn has_valid_marker(&self) -> bool {
                $crate::frame::Record::has_valid_marker(&self.header.origin)
            }

            fn is_plausible(&self) -> bool {
                $crate::frame::Record::is_plausible(&self.header.origin)
            }
        }

        impl $crate::record::host::InfoRecord for $name {
            #[inline]
            fn header(&self) -> &$crate::record::host::HostHeader {
                &self.header
            }
        }
    )*};
}
pub(crate) use info_records;

info_records!(
    TaskTrackRecord: timed,
    NodeBasicRecord: timed,
    NodeAttrRecord: timed,
    TensorInfoRecord: timed,
    ContextIdsRecord: timed,
    MemcpyRecord: timed,
    StreamSpecRecord,
    MstxRecord: interval
);

layout! {
    /// A task submitted to a stream (`task_track`).
    TaskTrackRecord[64] {
        header: HostHeader,
        /// The high four bits are 1 for a DPU.
        device_id: U16,
        stream_id: U16,
        /// The low 16 bits are the task id, and the high 16 bits are the flip count since the
        /// process started. On chips with wide ids, all 32 bits are the task id.
        task_id: U32,
        /// A key of `type_info_dic` at runtime level.
        task_type: U64,
        /// A key of `hash_dic`, or 0.
        kernel_name_hash: U64,
        /// From newer runtimes: the block count and mix ratio, or the dimensions of a SIMT kernel.
        geometry: [U16; 8],
    }
}

impl TaskTrackRecord {
    /// The task type that records a wrap of the task ids or the destruction of a stream.
    pub const FLIP: u64 = 98;
    /// The task type of stream cleanup, which the device never logs.
    pub const MAINTENANCE: u64 = 6;

    /// The body length of a record that includes `geometry`.
    const BODY_LEN_WITH_GEOMETRY: u32 = 40;

    /// Returns the `geometry` field, or `None` if the record's length does not include it.
    #[inline]
    pub fn geometry(&self) -> Option<[u16; 8]> {
        (self.header.body_len == Self::BODY_LEN_WITH_GEOMETRY).then(|| self.geometry.map(U16::get))
    }
}

layout! {
    /// The name, type and launch parameters of an operator (`node_basic_info`).
    NodeBasicRecord[64] {
        header: HostHeader,
        name_hash: U64,
        engine_type: U32,
        op_type_hash: U64,
        block_count: U16,
        /// The number of blocks on the secondary core type per block on the main core type.
        mix_ratio: U16,
        /// Nonzero if the operator may use HF32.
        flags: U32,
        reserved: [u8; 12],
    }
}

layout! {
    /// The attributes of an operator (`node_attr_info`).
    NodeAttrRecord[64] {
        header: HostHeader,
        name_hash: U64,
        attribute_type: U32,
        attributes_hash: U64,
        reserved: [u8; 20],
    }
}

layout! {
    /// One input or output of an operator.
    TensorEntry[44] {
        /// 0 for an input, 1 for an output.
        role: U32,
        format: U32,
        data_type: U32,
        dimensions: [U32; 8],
    }
}

impl TensorEntry {
    /// Returns the format and the sub-format. The sub-format is 0 if there is none.
    pub fn format(&self) -> (TensorFormat, u16) {
        match TensorFormat(self.format.get()) {
            TensorFormat::UNDEFINED => (TensorFormat::UNDEFINED, 0),
            TensorFormat(bits) => (TensorFormat(bits & 0xff), (bits >> 8) as u16),
        }
    }

    /// Returns the element type.
    pub fn data_type(&self) -> TensorDataType {
        TensorDataType(self.data_type.get())
    }

    /// Returns the dimensions that precede the first 0.
    pub fn shape(&self) -> impl Iterator<Item = u32> {
        self.dimensions.iter().map(|size| size.get()).take_while(|&size| size != 0)
    }
}

layout! {
    /// Up to five tensors of an operator (`tensor_info`). Longer lists continue in further records.
    TensorInfoRecord[256] {
        header: HostHeader,
        name_hash: U64,
        tensor_count: U32,
        tensors: [TensorEntry; 5],
    }
}

impl TensorInfoRecord {
    /// Returns the valid tensors.
    #[inline]
    pub fn tensors(&self) -> &[TensorEntry] {
        self.tensors.get(..self.tensor_count.get() as usize).unwrap_or(&self.tensors)
    }
}

layout! {
    /// The FFTS+ contexts of an operator (`context_id_info`): a list at node level, and the first
    /// and last of a range at HCCL level.
    ContextIdsRecord[256] {
        header: HostHeader,
        name_hash: U64,
        id_count: U32,
        ids: [U32; 55],
    }
}

impl ContextIdsRecord {
    /// Returns the valid context ids.
    #[inline]
    pub fn ids(&self) -> &[U32] {
        self.ids.get(..self.id_count.get() as usize).unwrap_or(&self.ids)
    }
}

layout! {
    /// A memory copy (`memcpy_info`). It belongs to the tasks with the same thread id and
    /// timestamp.
    MemcpyRecord[64] {
        header: HostHeader,
        size: U64,
        /// The maximum number of bytes that one task copies.
        max_size: U64,
        direction: U16,
        reserved: [u8; 22],
    }
}

layout! {
    /// The id packing that the device uses (`expand_stream_spec`).
    StreamSpecRecord[64] {
        header: HostHeader,
        /// 1 for [`IdPacking::Expanded`](crate::task::IdPacking::Expanded).
        expanded: u8,
        reserved: [u8; 39],
    }
}

layout! {
    /// An mstx mark or range, or one segment of its message (`msproftx`).
    MstxRecord[256] {
        header: HostHeader,
        /// 1 for mstx, which has a mark id and a domain. 0 for the older msproftx.
        is_extended: U16,
        segment_index: U16,
        reserved: U32,
        inner_magic: U16,
        data_tag: U16,
        pid: U32,
        tid: U32,
        category: U32,
        kind: U32,
        payload_type: U32,
        payload: U64,
        start_time: U64,
        end_time: U64,
        mark_id: U64,
        /// A key of `hash_dic`.
        domain_hash: U64,
        message_type: U32,
        message: [u8; 156],
    }
}

impl MstxRecord {
    /// Returns the start and end time. A mark can have no end time.
    fn get_interval(&self) -> Option<[u64; 2]> {
        match [self.start_time.get(), self.end_time.get()] {
            [0, 0] => None,
            [time, 0] => Some([time; 2]),
            times => Some(times),
        }
    }

    /// Returns this segment of the message, up to the first NUL byte.
    pub fn message(&self) -> &[u8] {
        self.message.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}
