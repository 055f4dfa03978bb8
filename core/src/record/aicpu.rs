//! AI CPU records: kernel timestamps, model step marks and input queue waits.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, IntoBytes};

use super::host::{HostHeader, MAGIC};
use super::track::{StepMark, Tag};
use crate::frame::Record;
use crate::time::Ticks;

layout! {
    /// The stage timestamps of one AI CPU kernel. Fields with the suffix `_micros` are values of
    /// the AI CPU's clock. The other times are device ticks.
    AiCpuKernelStages[120] {
        /// The stream id and task id. See [`IdPacking`](crate::task::IdPacking).
        packed_ids: U32,
        reserved: U32,
        start_micros: U64,
        start_time: U64,
        compute_start_micros: U64,
        copy_start_micros: U64,
        copy_end_micros: U64,
        end_micros: U64,
        end_time: U64,
        thread_id: U32,
        device_id: U32,
        submit_time: U64,
        schedule_time: U64,
        before_run_time: U64,
        after_run_time: U64,
        kernel_type: U32,
        /// The dispatch duration in microseconds.
        dispatch_micros: U32,
        reserved_2: U64,
    }
}

impl AiCpuKernelStages {
    /// Returns the start and end time, or `None` if the kernel did not run to its end.
    fn get_interval(&self) -> Option<[u64; 2]> {
        Some([self.start_time.get(), self.end_time.get()]).filter(|times| !times.contains(&0))
    }
}

layout! {
    /// An AI CPU kernel record from older collectors (`DATA_PREPROCESS.AICPU`).
    LegacyKernelRecord[128] {
        magic: U16,
        /// Always [`LegacyKernelRecord::TAG`].
        tag: U16,
        packed_ids: U32,
        /// The bytes of [`AiCpuKernelStages`], starting at `start_micros`.
        stages: [u8; 112],
        reserved: U64,
    }
}

impl LegacyKernelRecord {
    /// The tag of every record in the file.
    pub const TAG: u16 = 60;

    /// Returns the kernel's stage timestamps.
    pub fn stages(&self) -> AiCpuKernelStages {
        let mut stages =
            AiCpuKernelStages { packed_ids: self.packed_ids, ..AiCpuKernelStages::default() };
        const START_OFFSET: usize = core::mem::offset_of!(AiCpuKernelStages, start_micros);
        stages.as_mut_bytes()[START_OFFSET..].copy_from_slice(&self.stages);
        stages
    }
}

impl Record for LegacyKernelRecord {
    timestamps!(|record| record.stages().get_interval());

    #[inline]
    fn has_valid_marker(&self) -> bool {
        self.magic == MAGIC && self.tag == Self::TAG
    }
}

layout! {
    /// A wait on the input data queue. Times are values of the AI CPU's clock.
    QueueWait[32] {
        /// The node type. See [`QueueWait::DEQUEUE`].
        node_type: U32,
        reserved: U32,
        queue_size: U64,
        start_micros: U64,
        end_micros: U64,
    }
}

impl QueueWait {
    /// The only known node type: GetNext waiting for a batch.
    pub const DEQUEUE: u32 = 1;
}

layout! {
    /// A step mark of a queue-driven model that the AI CPU runs.
    ModelMark[24] {
        index: U64,
        model_id: U32,
        tag: U16,
        reserved: U16,
        event_id: U64,
    }
}

impl ModelMark {
    fn to_step_mark(self, time: U64) -> StepMark {
        StepMark {
            time: Ticks(time.get()),
            index: self.index.get(),
            model: self.model_id.get().into(),
            tag: Tag(self.tag.get()),
            ..StepMark::default()
        }
    }
}

layout! {
    /// A [`ModelMark`] record from older collectors (`DATA_PREPROCESS.AICPU_MODEL`).
    LegacyModelMarkRecord[64] {
        magic: U16,
        tag: U16,
        reserved: U32,
        time: U64,
        mark: ModelMark,
        reserved_2: [u8; 24],
    }
}

impl LegacyModelMarkRecord {
    /// Decodes the step mark.
    pub fn decode_step_mark(&self) -> StepMark {
        self.mark.to_step_mark(self.time)
    }
}

impl Record for LegacyModelMarkRecord {
    timestamps!(|record| Some([record.time.get(); 2]));

    #[inline]
    fn has_valid_marker(&self) -> bool {
        self.magic == MAGIC
    }
}

layout! {
    /// A record of `aicpu.data`. The type in its header determines the layout of `body`.
    AiCpuRecord[256] {
        header: HostHeader,
        body: [u8; 232],
    }
}

impl AiCpuRecord {
    /// The record type whose body is a [`AiCpuKernelStages`].
    pub const KERNEL: u32 = 0;
    /// The record type whose body is a [`ModelMark`].
    pub const MODEL_MARK: u32 = 2;
    /// The record type whose body is a [`QueueWait`].
    pub const QUEUE_WAIT: u32 = 3;

    /// Returns the kernel's stage timestamps, or `None` for another record type.
    pub fn decode_kernel_stages(&self) -> Option<AiCpuKernelStages> {
        self.decode_body(Self::KERNEL)
    }

    /// Returns the step mark, or `None` for another record type.
    pub fn decode_step_mark(&self) -> Option<StepMark> {
        let mark: ModelMark = self.decode_body(Self::MODEL_MARK)?;
        Some(mark.to_step_mark(self.header.time))
    }

    /// Returns the queue wait, or `None` for another record type.
    pub fn decode_queue_wait(&self) -> Option<QueueWait> {
        self.decode_body(Self::QUEUE_WAIT)
    }

    fn decode_body<T: FromBytes>(&self, expected_type: u32) -> Option<T> {
        if self.header.origin.type_id != expected_type {
            return None;
        }
        let (body, _) = T::read_from_prefix(&self.body).ok()?;
        Some(body)
    }
}

impl Record for AiCpuRecord {
    timestamps!(|record| match record.decode_kernel_stages() {
        Some(stages) => stages.get_interval(),
        None => record.decode_step_mark().map(|mark| [mark.time.0; 2]),
    });

    #[inline]
    fn has_valid_marker(&self) -> bool {
        self.header.origin.has_valid_marker()
    }
}
