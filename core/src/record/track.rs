//! Records of the scheduler's firmware (`ts_track.data`): step marks, flips and task states.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::transmute;

use crate::frame::Record;
use crate::time::Ticks;

/// The record types: the values of [`TsTrackRecord::kind`].
pub mod track_type {
    /// The body is a [`StepMarkBody`](super::StepMarkBody) or [`StepMarkBodyV6`](super::StepMarkBodyV6).
    pub const STEP: u8 = 10;
    /// The body is a [`MemcpyStateBody`](super::MemcpyStateBody).
    pub const MEMCPY_STATE: u8 = 11;
    /// The body is a [`TaskStateBody`](super::TaskStateBody).
    pub const TASK_STATE: u8 = 12;
    /// A flip from older firmware. It is ignored.
    pub const LEGACY_FLIP: u8 = 13;
    /// The body is a [`FlipBody`](super::FlipBody).
    pub const FLIP: u8 = 14;
    /// The body is a [`BlockCountBody`](super::BlockCountBody).
    pub const BLOCK_COUNT: u8 = 15;
}

/// The modulus of stream ids in these records, except on chips with wide ids.
pub const STREAM_ID_MODULUS: u16 = 2048;

layout! {
    /// A record of `ts_track.data`. Its `kind` determines the layout of `body`.
    TsTrackRecord[40] {
        mode: u8,
        kind: u8,
        /// Always 40. The file has no magic number, so this field is the record marker.
        size: U16,
        reserved: U32,
        time: U64,
        body: [u8; 24],
    }
}

impl Record for TsTrackRecord {
    timestamps!(|record| {
        use track_type::{FLIP, MEMCPY_STATE, STEP, TASK_STATE};
        matches!(record.kind, STEP | MEMCPY_STATE | TASK_STATE | FLIP)
            .then_some([record.time.get(); 2])
    });

    #[inline]
    fn has_valid_marker(&self) -> bool {
        usize::from(self.size.get()) == size_of::<Self>()
    }

    fn is_plausible(&self) -> bool {
        self.has_valid_marker()
            && self.mode <= 1
            && (track_type::STEP..=track_type::BLOCK_COUNT).contains(&self.kind)
    }
}

impl TsTrackRecord {
    /// Returns the timestamp in device ticks.
    #[inline]
    pub fn time(&self) -> Ticks {
        Ticks(self.time.get())
    }

    /// Returns the step mark, or `None` for another record type. Pass the result of
    /// [`Chip::has_wide_ids`](crate::chip::Chip::has_wide_ids) as `has_wide_ids`.
    #[inline]
    pub fn decode_step_mark(&self, has_wide_ids: bool) -> Option<StepMark> {
        if self.kind != track_type::STEP {
            return None;
        }
        let body: StepMarkBody = transmute!(self.body);
        let mut mark = StepMark {
            time: self.time(),
            index: body.index.get(),
            model: body.model_id.get(),
            stream: body.stream_id.get() % STREAM_ID_MODULUS,
            task: body.task_id.get().into(),
            tag: Tag(body.tag.get()),
        };
        if has_wide_ids {
            let body: StepMarkBodyV6 = transmute!(self.body);
            mark.stream = body.stream_id.get();
            mark.task = body.task_id.get();
            mark.tag = Tag(body.tag.get());
        }
        Some(mark)
    }

    /// Returns the flip, or `None` for another record type.
    #[inline]
    pub fn decode_flip(&self) -> Option<FlipBody> {
        (self.kind == track_type::FLIP).then(|| transmute!(self.body))
    }

    /// Returns the memory copy state, or `None` for another record type.
    #[inline]
    pub fn decode_memcpy_state(&self) -> Option<MemcpyStateBody> {
        (self.kind == track_type::MEMCPY_STATE).then(|| transmute!(self.body))
    }

    /// Returns the block count, or `None` for another record type.
    #[inline]
    pub fn decode_block_count(&self) -> Option<BlockCountBody> {
        (self.kind == track_type::BLOCK_COUNT).then(|| transmute!(self.body))
    }
}

layout! {
    /// The body of a step mark.
    StepMarkBody[24] {
        index: U64,
        model_id: U64,
        stream_id: U16,
        task_id: U16,
        tag: U16,
        reserved: U16,
    }
}

layout! {
    /// The body of a step mark on chips with wide ids.
    StepMarkBodyV6[24] {
        index: U64,
        model_id: U64,
        tag: U16,
        stream_id: U16,
        task_id: U32,
    }
}

layout! {
    /// The body of a flip record: the stream's task ids wrapped, or the stream was destroyed.
    FlipBody[24] {
        stream_id: U16,
        /// The number of wraps since the process started, or [`FlipBody::DESTROYED`].
        flip_count: U16,
        task_type: U16,
        task_id: U16,
        reserved: [u8; 16],
    }
}

impl FlipBody {
    /// The flip count and task id of the flip that destroys a stream.
    pub const DESTROYED: u16 = u16::MAX;
}

layout! {
    /// The body of a task state change record.
    TaskStateBody[24] {
        stream_id: U16,
        task_id: U16,
        task_type: U16,
        state: u8,
        reserved: [u8; 17],
    }
}

impl TaskStateBody {
    /// The scheduler received the task.
    pub const RECEIVED: u8 = 0;
    /// The task started.
    pub const STARTED: u8 = 1;
    /// The task ended.
    pub const ENDED: u8 = 2;
}

layout! {
    /// The body of a memory copy's state change record. `state` has the values of [`TaskStateBody`].
    MemcpyStateBody[24] {
        stream_id: U16,
        task_id: U16,
        state: u8,
        reserved: [u8; 19],
    }
}

layout! {
    /// The body of a record with the block count of a kernel that was tiled on the device.
    BlockCountBody[24] {
        stream_id: U16,
        task_id: U16,
        block_count: U16,
        mix_ratio: U16,
        reserved: [u8; 16],
    }
}

/// The type of a step mark. Span tags are paired: an even tag opens a span, and an odd tag closes
/// it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(pub u16);

impl Tag {
    /// A model execution started.
    pub const MODEL_START: Self = Self(0);
    /// A model execution ended.
    pub const MODEL_END: Self = Self(1);
    /// The forward pass started.
    pub const FORWARD_START: Self = Self(2);
    /// The backward pass ended.
    pub const BACKWARD_END: Self = Self(3);
    /// An iteration ended.
    pub const ITERATION_END: Self = Self(4);
    /// An mstx mark. Before CANN 9.1, also the start or end of an mstx range.
    pub const MSTX: Self = Self(11);
    /// The start or end of an mstx range, since CANN 9.1.
    pub const MSTX_RANGE: Self = Self(12);
    /// The first of the all-reduce tags.
    pub const ALL_REDUCE: Self = Self(10000);
    /// The first of the GetNext tags.
    pub const GET_NEXT: Self = Self(20000);
    /// The framework started a step.
    pub const STEP_START: Self = Self(60000);
    /// The framework ended a step.
    pub const STEP_END: Self = Self(60001);
}

/// A step mark, independent of the record layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepMark {
    /// The time at which the device executed the mark.
    pub time: Ticks,
    /// The framework's step number, or the id of an mstx mark.
    pub index: u64,
    /// The model id, or [`NO_ID`](super::NO_ID) outside a graph.
    pub model: u64,
    /// The stream id.
    pub stream: u16,
    /// The task id.
    pub task: u32,
    /// The type of the mark.
    pub tag: Tag,
}
