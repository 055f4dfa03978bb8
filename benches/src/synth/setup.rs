//! Configuration of a dump: the chip, the profiler settings and the slicing of files.

use ascprof_core::chip::Chip;
use ascprof_core::pmu::Core;
use serde_json::{Map, Value};

/// Configuration of a dump. Start from [`DumpConfig::new`] and override fields.
#[derive(Clone, Debug)]
pub struct DumpConfig {
    /// The platform.
    pub chip: &'static Chip,
    /// Core counts and clock frequencies.
    pub hardware: HardwareConfig,
    /// The ids of the devices.
    pub device_ids: Vec<u16>,
    /// The rank in a distributed job.
    pub rank: Option<u32>,
    /// The profiling level. At 0, operations write no node and tensor records.
    pub level: u8,
    /// The PMU settings. Without them, kernels write no counters.
    pub metrics: Option<MetricConfig>,
    /// Encoding of the stream and task ids in logs. Ignored on chips with wide ids.
    pub id_encoding: IdEncoding,
    /// Slice size in bytes, rounded up to a record boundary unless [`DumpConfig::splits_records`] is set.
    pub slice_bytes: usize,
    /// Whether slices may end within a record.
    pub splits_records: bool,
    /// Whether files get their `.done` markers.
    pub has_done_markers: bool,
    /// Whether the dump has a `host` directory.
    pub has_host_directory: bool,
    /// Whether logs, PMU records and marks are buffered until
    /// [`DeviceWriter::flush`](super::DeviceWriter::flush) and then written in time order. Otherwise they are
    /// written immediately, in call order.
    pub sort_by_time: bool,
    /// End time of the collection. Defaults to 1 ms after the last record.
    pub end_time: Option<u64>,
    /// Keys to add to, or replace in, `sample.json`. A null removes the key.
    pub sample_overrides: Map<String, Value>,
    /// Keys to add to, or replace in, `info.json`. A null removes the key.
    pub info_overrides: Map<String, Value>,
}

impl DumpConfig {
    /// Configures device 0 of `platform` at level 1, with the pipe utilization metrics.
    ///
    /// # Panics
    ///
    /// If the platform is not in [`Chip::ALL`].
    pub fn new(platform: u8) -> Self {
        let chip =
            Chip::from_platform(platform.into()).expect("`platform` should be in `Chip::ALL`");
        Self {
            chip,
            hardware: HardwareConfig::from_chip(chip),
            device_ids: vec![0],
            rank: None,
            level: 1,
            metrics: Some(MetricConfig::pipe_utilization(chip)),
            id_encoding: IdEncoding::Plain,
            slice_bytes: 2 << 20,
            splits_records: false,
            has_done_markers: true,
            has_host_directory: true,
            sort_by_time: false,
            end_time: None,
            sample_overrides: Map::new(),
            info_overrides: Map::new(),
        }
    }

    /// The id of the profiled process, and of its main thread.
    pub fn pid(&self) -> u32 {
        self.rank.unwrap_or(0).wrapping_add(1000)
    }
}

/// Encoding of the stream and task ids in STARS logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdEncoding {
    /// Each id is in a separate field.
    Plain,
    /// Bit 12 or 13 is set, and the stream field contains task bits.
    Folded,
    /// The fields are exchanged, which an `expand_stream_spec` record declares.
    Expanded,
}

/// Core counts and clock frequencies of a device.
#[derive(Clone, Copy, Debug)]
pub struct HardwareConfig {
    /// Frequency of the device timestamp counter. At 1 GHz, times are not rounded.
    pub counter_hertz: u64,
    /// The nominal core frequency.
    pub core_megahertz: u32,
    /// The number of cube cores, or of unified cores.
    pub cube_core_count: u16,
    /// The number of vector cores.
    pub vector_core_count: u16,
}

impl HardwareConfig {
    fn from_chip(chip: &Chip) -> Self {
        let (counter_hertz, core_megahertz, cube_core_count, vector_core_count) =
            match chip.platform {
                0 => (19_200_000, 680, 2, 2),
                1 => (100_000_000, 1000, 32, 32),
                2..=4 => (38_400_000, 1080, 8, 8),
                5 => (49_999_001, 1800, 24, 48),
                15 | 16 => (1_000_000_000, 1650, 32, 64),
                _ => (47_999_001, 1250, 1, 1),
            };
        Self { counter_hertz, core_megahertz, cube_core_count, vector_core_count }
    }

    pub(super) fn core_count(&self, core: Core) -> u16 {
        match core {
            Core::Cube => self.cube_core_count,
            Core::Vector => self.vector_core_count,
        }
    }
}

/// The metric group name and the event codes of each core type.
#[derive(Clone, Debug)]
pub struct MetricConfig {
    /// For cube cores and unified cores.
    pub cube: (String, Vec<u16>),
    /// For vector cores.
    pub vector: (String, Vec<u16>),
}

impl MetricConfig {
    /// Uses `group` and `events` for both core types.
    pub fn new(group: &str, events: &[u16]) -> Self {
        let settings = (group.to_owned(), events.to_vec());
        Self { cube: settings.clone(), vector: settings }
    }

    /// Returns the collector's default metrics for `chip`.
    pub fn pipe_utilization(chip: &Chip) -> Self {
        const GROUP: &str = "PipeUtilization";
        let default = Self::new(GROUP, &[0x8, 0xa, 0x9, 0xb, 0xc, 0xd, 0x54, 0x55]);
        match chip.platform {
            5 => {
                let events = vec![0x416, 0x417, 0x9, 0x302, 0xc, 0x303, 0x54, 0x55];
                Self { cube: ("PipeUtilizationExct".into(), events), ..default }
            }
            7 | 8 | 11 => {
                let events = [0x12c, 0x49, 0x4a, 0x9, 0x302, 0xc, 0xd, 0x303];
                Self::new("PipelineExecuteUtilization", &events)
            }
            9 => Self::new(
                GROUP,
                &[0x300, 0x400, 0x100, 0x200, 0x201, 0x202, 0x302, 0x203, 0x101, 0x102],
            ),
            15 | 16 => {
                Self::new(GROUP, &[0x501, 0x301, 0x1, 0x701, 0x202, 0x203, 0x34, 0x35, 0x714])
            }
            _ => default,
        }
    }

    pub(super) fn events(&self, core: Core) -> &[u16] {
        match core {
            Core::Cube => &self.cube.1,
            Core::Vector => &self.vector.1,
        }
    }
}
