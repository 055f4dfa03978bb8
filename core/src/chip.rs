//! The chip table: the scheduler, task types and PMU events of each platform.

use crate::code::SqeType;
use crate::pmu::events::{self, PmuSpec};
use crate::pmu::l2::{self, L2Events};
use crate::task::TaskKind;

/// The task scheduler of a chip, which determines the device's file names and record layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    /// A firmware scheduler, which logs tasks as timeline messages.
    Firmware,
    /// The older hardware scheduler: `hwts.data` and `aicore.data`.
    Hwts,
    /// STARS: `stars_soc.data` and `ffts_profile.data`.
    Stars,
    /// The scheduler of platform 9: `nano_stars_profile.data`.
    Nano,
    /// STARS with 32-byte logs, ten counters, and device-wide 32-bit task ids.
    StarsV6,
}

/// The properties of one platform.
#[derive(Debug)]
pub struct Chip {
    /// `platform_version` in `info.json`.
    pub platform: u8,
    /// The product name, if msprof defines one.
    pub name: Option<&'static str>,
    /// The task scheduler.
    pub scheduler: Scheduler,
    /// Whether cube and vector units are separate cores, each with its own counters.
    pub has_split_cores: bool,
    /// Whether the core frequency varies and is logged.
    pub has_frequency_log: bool,
    /// Whether the firmware, instead of the scheduler, logs the start and end of AI CPU tasks.
    pub has_firmware_ai_cpu_logs: bool,
    /// The task types, indexed by logged code. `None` if the logs use STARS numbering.
    pub task_type_table: Option<&'static [SqeType]>,
    /// The highest cube core id, on chips that write samples of both core types to one file.
    pub last_cube_core_id: u8,
    /// The core PMU events and metric groups.
    pub pmu: &'static PmuSpec,
    /// The L2 cache events.
    pub l2_events: Option<&'static L2Events>,
}

#[rustfmt::skip]
const HWTS_TYPES: &[SqeType] = &[
    SqeType::CORE, SqeType::AI_CPU, SqeType::VECTOR, SqeType::PLACEHOLDER, SqeType::EVENT_RECORD, SqeType::EVENT_WAIT,
    SqeType::NOTIFY_RECORD, SqeType::NOTIFY_WAIT, SqeType::WRITE_VALUE, SqeType::SDMA,
];

#[rustfmt::skip]
const V6_TYPES: &[SqeType] = &[
    SqeType::CORE, SqeType::VECTOR, SqeType::FUSION, SqeType::PLACEHOLDER, SqeType::HOST_AI_CPU, SqeType::DEVICE_AI_CPU,
    SqeType::NOTIFY_RECORD, SqeType::NOTIFY_WAIT, SqeType::WRITE_VALUE, SqeType::UB_DMA, SqeType::ASYNC_DMA, SqeType::SDMA,
    SqeType::VPC, SqeType::JPEG_ENCODE, SqeType::JPEG_DECODE, SqeType::CACHE, SqeType::CCU, SqeType::OTHER, SqeType::OTHER,
    SqeType::OTHER, SqeType::CONDITION, SqeType::END,
];

/// The firmware scheduler uses the runtime's task type codes.
const FIRMWARE_TYPES: &[SqeType] = &[
    SqeType::CORE,
    SqeType::AI_CPU,
    SqeType::EVENT_RECORD,
    SqeType::EVENT_WAIT,
    SqeType::OTHER,
    SqeType::SDMA,
];

impl Chip {
    /// All supported platforms.
    #[rustfmt::skip]
    pub const ALL: &[Self] = {
        use Scheduler::*;
        const fn new_chip(platform: u8, name: Option<&'static str>, scheduler: Scheduler,
                          events: &'static PmuSpec, l2: Option<&'static L2Events>) -> Chip {
            let task_types: Option<&[SqeType]> = match scheduler {
                Firmware => Some(FIRMWARE_TYPES),
                Hwts => Some(HWTS_TYPES),
                Stars => None,
                Nano => Some(&[SqeType::CORE, SqeType::OTHER, SqeType::VECTOR]),
                StarsV6 => Some(V6_TYPES),
            };
            Chip { platform, name, scheduler, has_split_cores: false, has_frequency_log: false,
                   has_firmware_ai_cpu_logs: false, task_type_table: task_types, last_cube_core_id: 0, pmu: events, l2_events: l2 }
        }
        &[
            new_chip(0, Some("Ascend310"), Firmware, &events::ASCEND_310_910, None),
            // This chip logs every task with type 0.
            Chip { has_firmware_ai_cpu_logs: true, task_type_table: Some(&[]),
                   ..new_chip(1, Some("Ascend910A"), Hwts, &events::ASCEND_310_910, Some(&l2::ASCEND_910)) },
            new_chip(2, None, Hwts, &events::ASCEND_310P, Some(&l2::ASCEND_310P)),
            new_chip(3, None, Hwts, &events::ASCEND_310P, Some(&l2::ASCEND_310P)),
            new_chip(4, Some("Ascend310P"), Hwts, &events::ASCEND_310P, Some(&l2::ASCEND_310P)),
            Chip { has_split_cores: true, has_frequency_log: true, last_cube_core_id: 24,
                   ..new_chip(5, Some("Ascend910B"), Stars, &events::ASCEND_910B, Some(&l2::STARS)) },
            Chip { has_frequency_log: true,
                   ..new_chip(7, Some("Ascend310B"), Stars, &events::ASCEND_310B, Some(&l2::STARS)) },
            new_chip(8, None, Stars, &events::ASCEND_310B, Some(&l2::STARS)),
            new_chip(9, None, Nano, &events::NANO, None),
            new_chip(11, None, Stars, &events::ASCEND_310B, Some(&l2::STARS)),
            Chip { has_split_cores: true, last_cube_core_id: 35,
                   ..new_chip(15, Some("Ascend950"), StarsV6, &events::V6, Some(&l2::V6)) },
            Chip { has_split_cores: true, last_cube_core_id: 35,
                   ..new_chip(16, None, StarsV6, &events::V6, Some(&l2::V6)) },
        ]
    };

    /// Returns the chip whose `platform_version` is `platform`.
    pub fn from_platform(platform: u64) -> Option<&'static Self> {
        Self::ALL.iter().find(|chip| u64::from(chip.platform) == platform)
    }

    /// Converts `logged_type`, a code from this chip's logs, to STARS numbering.
    #[inline]
    pub fn map_task_type(&self, logged_type: SqeType) -> SqeType {
        match self.task_type_table {
            Some(table) => table.get(usize::from(logged_type.0)).copied().unwrap_or(SqeType::OTHER),
            None => logged_type,
        }
    }

    /// Returns whether task ids are 32 bits wide and unique on the device. Such logs have no stream
    /// id.
    pub fn has_wide_ids(&self) -> bool {
        self.scheduler == Scheduler::StarsV6
    }

    /// Returns whether the scheduler is a version of STARS.
    pub fn is_stars(&self) -> bool {
        matches!(self.scheduler, Scheduler::Stars | Scheduler::StarsV6)
    }
}

impl TaskKind {
    /// Converts this type, from a log of `chip`, to STARS numbering.
    #[inline]
    pub fn normalize_for_chip(self, chip: &Chip) -> Self {
        match self {
            Self::Task(logged_type) => Self::Task(chip.map_task_type(logged_type)),
            Self::Context(_) => self,
        }
    }
}
