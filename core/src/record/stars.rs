//! Records of the STARS scheduler: task logs (`stars_soc.data`) and core counters
//! (`ffts_profile.data`).

use zerocopy::little_endian::{U16, U32, U64};

use crate::code::{ContextType, SqeType};
use crate::frame::Record;
use crate::pmu::{Core, PmuCounters, PmuReading, PmuRecord, Scope};
use crate::task::{IdPacking, TaskEdge, TaskKey, TaskKind, TaskLog};
use crate::time::Ticks;

/// Bytes 2 and 3 of every record from a hardware scheduler.
pub const MAGIC: u16 = 0x6bd3;

/// The record types: the low six bits of [`StarsHeader::bits`].
pub mod stars_type {
    /// A task started.
    pub const TASK_START: u8 = 0x00;
    /// A task ended.
    pub const TASK_END: u8 = 0x01;
    /// A subtask of a fusion task started, on chips with wide ids.
    pub const FUSION_START: u8 = 0x16;
    /// A subtask of a fusion task ended.
    pub const FUSION_END: u8 = 0x17;
    /// A context of an FFTS+ task started.
    pub const CONTEXT_START: u8 = 0x22;
    /// A context of an FFTS+ task ended.
    pub const CONTEXT_END: u8 = 0x23;
    /// A block of a kernel started.
    pub const BLOCK_START: u8 = 0x24;
    /// A block of a kernel ended.
    pub const BLOCK_END: u8 = 0x25;
    /// The counters of a kernel's main core type.
    pub const PMU: u8 = 0x28;
    /// The counters of one block.
    pub const BLOCK_PMU: u8 = 0x29;
    /// The counters of one core type, on chips with wide ids.
    pub const PMU_V6: u8 = 0x2a;
}

/// The dispatch modes of a kernel: the high three bits of [`DispatchInfo::mode`].
pub mod dispatch_mode {
    /// On cube cores.
    pub const CUBE: u8 = 0;
    /// On vector cores.
    pub const VECTOR: u8 = 1;
    /// As a context of an FFTS+ task.
    pub const FFTS_PLUS: u8 = 4;
    /// On cores that contain both units.
    pub const UNIFIED: u8 = 5;
}

/// The bit of a PMU record's `flags` that is set if a counter overflowed.
const OVERFLOW_FLAG: u8 = 1 << 2;
/// The bit of a record's core field that is set for a vector core.
const VECTOR_CORE_FLAG: u8 = 1;

layout! {
    /// The header of every STARS record.
    StarsHeader[8] {
        /// Bits 0 to 5: the record type. Bits 6 to 9: the sequence number. Bits 10 to 15: the task
        /// type.
        bits: U16,
        magic: U16,
        /// The stream id and task id. See [`IdPacking`].
        packed_ids: U32,
    }
}

impl StarsHeader {
    /// Returns the record type. See [`stars_type`](mod@stars_type).
    #[inline]
    pub fn record_type(&self) -> u8 {
        (self.bits.get() & 0x3f) as u8
    }

    /// Returns the sequence number, which increments modulo 16 with each record of a file.
    #[inline]
    pub fn sequence_number(&self) -> u8 {
        (self.bits.get() >> 6 & 0xf) as u8
    }

    /// Returns the task type.
    #[inline]
    pub fn task_type(&self) -> SqeType {
        SqeType((self.bits.get() >> 10) as u8)
    }

    #[inline]
    fn decode_key(&self, packing: IdPacking, task_type: SqeType, context: Option<u16>) -> TaskKey {
        let (stream, task) = packing.unpack_ids(self.packed_ids.get(), task_type);
        TaskKey { stream, task, context }
    }

    /// Returns the edge of a log record. Start types are even, and end types are odd.
    #[inline]
    pub fn decode_edge(&self) -> TaskEdge {
        if self.record_type() & 1 == 0 { TaskEdge::Start } else { TaskEdge::End }
    }
}

/// Implements [`Record`] for a layout that starts with a [`StarsHeader`], given its valid record types.
macro_rules! stars_record {
    ($name:ty, $record_types:pat) => {
        impl Record for $name {
            timestamps!(|record| record.get_interval().filter(|_| record.is_plausible()));

            #[inline]
            fn has_valid_marker(&self) -> bool {
                self.header.magic == MAGIC
            }

            #[inline]
            fn is_plausible(&self) -> bool {
                self.has_valid_marker() && matches!(self.header.record_type(), $record_types)
            }

            #[inline]
            fn sequence_number(&self) -> Option<u8> {
                Some(self.header.sequence_number())
            }
        }
    };
}

stars_record!(
    StarsLog,
    stars_type::TASK_START
        | stars_type::TASK_END
        | stars_type::CONTEXT_START
        | stars_type::CONTEXT_END
);
stars_record!(
    StarsLogV6,
    stars_type::TASK_START
        | stars_type::TASK_END
        | stars_type::FUSION_START
        | stars_type::FUSION_END
        | stars_type::BLOCK_START
        | stars_type::BLOCK_END
);
stars_record!(StarsPmu, stars_type::PMU | stars_type::BLOCK_PMU);
stars_record!(StarsPmuV6, stars_type::PMU_V6 | stars_type::BLOCK_PMU);

/// Defines `get_interval` for the layouts of logs, and for those of counters.
macro_rules! stars_intervals {
    (logs: $($log:ty),*; counters: $($pmu:ty),*) => {
        $(impl $log {
            #[inline]
            fn get_interval(&self) -> Option<[u64; 2]> {
                Some([self.time.get(); 2])
            }
        })*
        $(impl $pmu {
            #[inline]
            fn get_interval(&self) -> Option<[u64; 2]> {
                Some([self.start_time.get(), self.end_time.get()]).filter(|&times| times != [0; 2])
            }
        })*
    };
}

stars_intervals!(logs: StarsLog, StarsLogV6; counters: StarsPmu, StarsPmuV6);

/// A record layout that contains start and end logs.
pub trait LogRecord: Record {
    /// Decodes the log. Returns `None` for another record type.
    fn decode_log(&self, packing: IdPacking) -> Option<TaskLog>;

    /// Returns whether the record is the start or end of a part of a task: a block, or a subtask of a
    /// fusion task.
    fn is_detail_log(&self) -> bool {
        false
    }
}

layout! {
    /// The dispatch information of a context or kernel.
    DispatchInfo[8] {
        context_type: u8,
        /// Bit 2: a counter overflowed.
        flags: u8,
        /// Valid only in [`dispatch_mode::FFTS_PLUS`].
        context_id: U16,
        /// Bit 0: a vector core. The other bits are the core id.
        core: u8,
        mode: u8,
        thread_id: U16,
    }
}

layout! {
    /// The start or end of a task or context.
    StarsLog[64] {
        header: StarsHeader,
        time: U64,
        /// Valid only in context logs.
        dispatch: DispatchInfo,
        reserved: [u8; 40],
    }
}

impl LogRecord for StarsLog {
    #[inline(always)]
    fn decode_log(&self, packing: IdPacking) -> Option<TaskLog> {
        let task_type = self.header.task_type();
        let (kind, context) = match self.header.record_type() {
            stars_type::TASK_START | stars_type::TASK_END => (TaskKind::Task(task_type), None),
            stars_type::CONTEXT_START | stars_type::CONTEXT_END => (
                TaskKind::Context(ContextType(self.dispatch.context_type)),
                Some(self.dispatch.context_id.get()),
            ),
            _ => return None,
        };
        let key = self.header.decode_key(packing, task_type, context);
        Some(TaskLog { key, kind, edge: self.header.decode_edge(), time: Ticks(self.time.get()) })
    }

    fn is_detail_log(&self) -> bool {
        matches!(self.header.record_type(), stars_type::BLOCK_START | stars_type::BLOCK_END)
    }
}

layout! {
    /// The start or end of a task or of a part of one, on chips with wide ids.
    StarsLogV6[32] {
        header: StarsHeader,
        time: U64,
        /// A [`FusionLogBody`] or a [`BlockLogBody`] in those logs.
        body: [u8; 16],
    }
}

impl LogRecord for StarsLogV6 {
    #[inline]
    fn decode_log(&self, packing: IdPacking) -> Option<TaskLog> {
        let is_task_log =
            matches!(self.header.record_type(), stars_type::TASK_START | stars_type::TASK_END);
        (self.has_valid_marker() && is_task_log).then(|| TaskLog {
            key: self.header.decode_key(packing, self.header.task_type(), None),
            kind: TaskKind::Task(self.header.task_type()),
            edge: self.header.decode_edge(),
            time: Ticks(self.time.get()),
        })
    }

    fn is_detail_log(&self) -> bool {
        self.decode_detail_key().is_some()
    }
}

/// Identifies a part of a task among those that run concurrently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DetailKey {
    /// A subtask of a fusion task, by its unit and mission.
    Fusion(u16),
    /// A block of a kernel.
    Block {
        /// The type of its core.
        core_type: Core,
        /// The id of its core.
        core_id: u8,
        /// Its index in the kernel.
        block_id: u16,
    },
}

impl StarsLogV6 {
    /// Returns the part of a task that the record starts or ends, or `None` for another record type.
    #[inline]
    pub fn decode_detail_key(&self) -> Option<DetailKey> {
        match self.header.record_type() {
            stars_type::FUSION_START | stars_type::FUSION_END => {
                Some(DetailKey::Fusion(self.as_fusion().unit_bits.get() & FusionLogBody::KEY_MASK))
            }
            stars_type::BLOCK_START | stars_type::BLOCK_END => {
                let block = self.as_block();
                Some(DetailKey::Block {
                    core_type: block.decode_core_type(),
                    core_id: block.core_id,
                    block_id: block.block_id.get(),
                })
            }
            _ => None,
        }
    }

    /// Interprets the body as that of a fusion log.
    #[inline]
    pub fn as_fusion(&self) -> &FusionLogBody {
        zerocopy::transmute_ref!(&self.body)
    }

    /// Interprets the body as that of a block log.
    #[inline]
    pub fn as_block(&self) -> &BlockLogBody {
        zerocopy::transmute_ref!(&self.body)
    }
}

layout! {
    /// The subtask of a fusion task that a [`StarsLogV6`] starts or ends.
    FusionLogBody[16] {
        /// Bits 0 to 4: a mask whose highest set bit is the unit. Bits 5 to 8: the CCU mission.
        unit_bits: U16,
        accelerator_id: U16,
        reserved: [u8; 12],
    }
}

impl FusionLogBody {
    /// The unit of each bit of the mask.
    const UNIT_NAMES: [&str; 5] = ["CPU", "AICPU", "AICORE", "CCU", "CCU"];
    /// The bit of the first CCU die.
    const FIRST_CCU_BIT: u32 = 3;
    const KEY_MASK: u16 = 0x1ff;

    fn decode_unit_bit(&self) -> Option<u32> {
        (self.unit_bits.get() & 0x1f).checked_ilog2()
    }

    /// Returns msprof's name of the unit that runs the subtask.
    pub fn decode_unit_name(&self) -> &'static str {
        self.decode_unit_bit().map_or("UNKNOWN", |bit| Self::UNIT_NAMES[bit as usize])
    }

    /// Returns the die of the CCU that runs the subtask, or `None` for another unit.
    pub fn decode_ccu_die(&self) -> Option<u32> {
        self.decode_unit_bit()?.checked_sub(Self::FIRST_CCU_BIT)
    }

    /// Returns the mission, which is valid only on a CCU.
    pub fn decode_mission_id(&self) -> u16 {
        self.unit_bits.get() >> 5 & 0xf
    }
}

layout! {
    /// The block of a kernel that a [`StarsLogV6`] starts or ends.
    BlockLogBody[16] {
        reserved: U32,
        /// Bit 0: a vector core.
        core_type: u8,
        core_id: u8,
        reserved_2: U32,
        block_id: U16,
        reserved_3: U32,
    }
}

impl BlockLogBody {
    /// Returns the type of the core that runs the block.
    #[inline]
    pub fn decode_core_type(&self) -> Core {
        if self.core_type & VECTOR_CORE_FLAG != 0 { Core::Vector } else { Core::Cube }
    }
}

layout! {
    /// The counters of a kernel, summed over its blocks, or those of one block.
    StarsPmu[128] {
        header: StarsHeader,
        reserved: U64,
        dispatch: DispatchInfo,
        reserved_2: U32,
        sub_block_id: U16,
        block_id: U16,
        cycles: U64,
        overflow_cycle: U64,
        event_counts: [U64; 8],
        start_time: U64,
        end_time: U64,
    }
}

impl PmuRecord for StarsPmu {
    #[inline]
    fn decode_reading(&self, packing: IdPacking) -> Option<PmuReading> {
        let DispatchInfo { context_type: subtask, flags, context_id: context, core, mode, .. } =
            self.dispatch;
        let mode = mode >> 5;
        let is_cube_kernel = match mode {
            dispatch_mode::FFTS_PLUS => {
                matches!(ContextType(subtask), ContextType::CUBE | ContextType::MIX_AIC)
            }
            _ => matches!(mode, dispatch_mode::CUBE | dispatch_mode::UNIFIED),
        };
        let (scope, is_vector_core) = match self.header.record_type() {
            stars_type::PMU => (Scope::Main, !is_cube_kernel),
            stars_type::BLOCK_PMU => (Scope::Block, core & VECTOR_CORE_FLAG != 0),
            _ => return None,
        };
        let context = (mode == dispatch_mode::FFTS_PLUS).then(|| context.get());
        Some(PmuReading {
            key: self.header.decode_key(packing, SqeType::CORE, context),
            scope,
            core: if is_vector_core { Core::Vector } else { Core::Cube },
            overflowed: flags & OVERFLOW_FLAG != 0,
            start: Ticks(self.start_time.get()),
            end: Ticks(self.end_time.get()),
            counters: PmuCounters::from_wire(self.cycles, &self.event_counts),
        })
    }
}

layout! {
    /// The counters of a kernel on one core type, on chips with wide ids.
    StarsPmuV6[128] {
        header: StarsHeader,
        cycles: U64,
        context_type: u8,
        /// Bit 0: the main core type. Bit 1: a mix kernel. Bit 2: a counter overflowed.
        flags: u8,
        reserved: U16,
        /// Bit 0: a vector core.
        core_type: u8,
        core_id: u8,
        reserved_2: U16,
        sub_block_id: U16,
        block_id: U16,
        reserved_3: U32,
        event_counts: [U64; 10],
        start_time: U64,
        end_time: U64,
    }
}

impl StarsPmuV6 {
    /// The bit of `flags` that is set for the kernel's main core type.
    const MAIN_CORE_FLAG: u8 = 1;
}

impl PmuRecord for StarsPmuV6 {
    #[inline]
    fn decode_reading(&self, packing: IdPacking) -> Option<PmuReading> {
        let scope = match self.header.record_type() {
            stars_type::PMU_V6 if self.flags & Self::MAIN_CORE_FLAG != 0 => Scope::Main,
            stars_type::PMU_V6 => Scope::Secondary,
            stars_type::BLOCK_PMU => Scope::RedundantBlock,
            _ => return None,
        };
        Some(PmuReading {
            key: self.header.decode_key(packing, SqeType::CORE, None),
            scope,
            core: if self.core_type & VECTOR_CORE_FLAG != 0 { Core::Vector } else { Core::Cube },
            overflowed: self.flags & OVERFLOW_FLAG != 0,
            start: Ticks(self.start_time.get()),
            end: Ticks(self.end_time.get()),
            counters: PmuCounters::from_wire(self.cycles, &self.event_counts),
        })
    }
}
