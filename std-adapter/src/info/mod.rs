//! The contents of a dump or export, the data that was not collected, and its damage.

mod export;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ascprof_core::chip::Scheduler;
use ascprof_core::pmu::Core;
use ascprof_core::time::Ticks;
use serde::Serialize;

pub use self::export::{ExportInfo, ExportedDeviceInfo, ExportedFileInfo};
use crate::base::Result;
use crate::base::damage::{Damage, DamageCollector};
use crate::dump::{Dump, ResultDirectory, is_sampled};
use crate::model::{IterationTable, LinkedDump, PackedIteration};
use crate::source::Source;
use crate::source::device::{
    CORE_COUNTERS, HWTS_LOGS, NANO_TASKS, STARS_COUNTERS, STARS_LOGS, TS_TRACK, VECTOR_COUNTERS,
    VECTOR_LOGS,
};
use crate::source::host::{NODE_INFO, TENSOR_INFO};

/// The size of the largest dump that [`Dump::info`] reads completely, which takes about 10 ms.
const MAX_CHECKED_BYTES: u64 = 16 << 20;

/// The number of iterations in [`DeviceInfo::slowest`].
const SLOWEST_COUNT: usize = 5;

/// An overview of a dump. Times are nanoseconds since the Unix epoch.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct DumpInfo {
    /// The dump's directory.
    pub path: String,
    /// `platform_version`.
    pub platform: u8,
    /// The chip's name, if it has one.
    pub chip: Option<&'static str>,
    /// The process's rank in its job.
    pub rank: Option<u32>,
    /// The name of the machine.
    pub hostname: Option<String>,
    /// The start time of the collection.
    pub start_ns: i64,
    /// The end time of the collection, or `None` if it was interrupted.
    pub end_ns: Option<i64>,
    /// The host's files.
    pub host: Option<FileSummary>,
    /// The devices.
    pub devices: Vec<DeviceInfo>,
    /// The data that exports lack because it was not collected.
    pub absent: Vec<AbsentData>,
    /// The data that could not be read.
    pub damage: Vec<Damage>,
    /// Whether every record was read. If not, `damage` covers only file sizes and step marks.
    pub checked: bool,
}

/// Data that was not collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AbsentData {
    /// A description of the data.
    pub what: &'static str,
    /// How to collect it.
    pub remedy: &'static str,
}

const NO_TASKS: AbsentData = AbsentData {
    what: "device tasks",
    remedy: "collect with --task-time=on, run work on the device, and let the job end by itself",
};
const NO_HOST: AbsentData = AbsentData {
    what: "API calls and the host's names of operators",
    remedy: "copy the dump with its `host` directory; old collectors wrote none",
};
const LEVEL_0: AbsentData = AbsentData {
    what: "operator types, shapes, block counts and core times (level 0)",
    remedy: "collect with --task-time=l1, or in torch_npu with profiler_level=Level1 or record_shapes=True",
};
const NO_SHAPES: AbsentData = AbsentData {
    what: "shapes",
    remedy: "launch operators through aclnn or a graph; kernels launched directly report none",
};
const NO_COUNTERS: AbsentData = AbsentData {
    what: "core counters",
    remedy: "collect with --ai-core=on and --aic-metrics, or in torch_npu with aic_metrics",
};
const SAMPLED: AbsentData = AbsentData {
    what: "core counters by kernel (the cores were sampled)",
    remedy: "collect with --aic-mode=task-based",
};
const NO_STEPS: AbsentData = AbsentData {
    what: "step marks",
    remedy: "run a graph with training_trace on, or mark steps with aclprofGetStepTimestamp",
};

/// An overview of one device.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The device id.
    pub id: u16,
    /// The group of core metrics that was requested.
    pub metric_group: Option<String>,
    /// The models that ran.
    pub models: Vec<ModelInfo>,
    /// The slowest iterations of any model, slowest first.
    pub slowest: Vec<IterationInfo>,
    /// The device's files.
    #[serde(flatten)]
    pub files: FileSummary,
}

/// The raw files of a `host` or `device_N` directory.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct FileSummary {
    /// The size in bytes of each source that is present.
    pub sources: BTreeMap<&'static str, u64>,
    /// The first slice of each file that no source reads.
    pub unread: Vec<String>,
}

/// The iterations of one model.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The model id, or 4294967295 for a framework's steps outside graphs.
    pub id: u64,
    /// The number of finished iterations.
    pub iterations: u64,
}

/// One iteration.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct IterationInfo {
    /// The model id.
    pub model: u64,
    /// The iteration number.
    pub number: u64,
    /// The duration in nanoseconds.
    pub duration_ns: i64,
}

impl Dump {
    /// Describes the dump within milliseconds. If it is larger than 16 MiB, reads only the metadata,
    /// the file sizes and the step marks.
    pub fn info(&self) -> Result<DumpInfo> {
        if self.get_total_size() <= MAX_CHECKED_BYTES {
            return self.read_checked_info();
        }
        let damage = DamageCollector::default();
        let mut devices = Vec::new();
        for directory in self.devices() {
            let track = crate::link::read_track(directory, &damage)?;
            devices.push(describe_device(directory, &track.steps));
        }
        self.check_files(&damage);
        self.report_missing_end(&damage);
        Ok(self.create_info(devices, CollectedData::from_file_names(self), damage.into_damage()))
    }

    /// Describes the dump after reading every record, which finds the same damage as an export.
    pub fn read_checked_info(&self) -> Result<DumpInfo> {
        let profile = self.profile()?;
        let mut devices = Vec::new();
        for (directory, device) in self.devices().iter().zip(&profile.linked.devices) {
            devices.push(describe_device(directory, &device.steps));
        }
        let collected = CollectedData::from_records(&profile.linked);
        let info = self.create_info(devices, collected, profile.damage().to_vec());
        Ok(DumpInfo { checked: true, ..info })
    }

    fn summarize_host_files(&self, host: &ResultDirectory) -> FileSummary {
        let mut files = summarize_files(host);
        for path in self.list_unread_framework_files() {
            files
                .unread
                .push(path.strip_prefix(self.path()).unwrap_or(&path).display().to_string());
        }
        files
    }

    fn create_info(
        &self,
        devices: Vec<DeviceInfo>,
        collected: CollectedData,
        damage: Vec<Damage>,
    ) -> DumpInfo {
        let primary = self.primary_directory();
        let CollectedData { has_tasks, has_counters, has_shapes, lacks_shapes } = collected;
        let conditions = [
            (!has_tasks, NO_TASKS),
            (self.host().is_none(), NO_HOST),
            (self.is_level_0() && !has_shapes, LEVEL_0),
            (!self.is_level_0() && lacks_shapes, NO_SHAPES),
            (
                has_tasks && !has_counters,
                if has_sampled_cores(self) { SAMPLED } else { NO_COUNTERS },
            ),
            (has_tasks && devices.iter().all(|device| device.models.is_empty()), NO_STEPS),
        ];
        let absent = conditions.into_iter().filter_map(|(applies, data)| applies.then_some(data));
        DumpInfo {
            path: self.path().display().to_string(),
            platform: primary.chip.platform,
            chip: primary.chip.name,
            rank: self.rank(),
            hostname: primary.hostname().map(String::from),
            start_ns: primary.start_time.0,
            end_ns: primary.end_time.map(|end| end.0),
            host: self.host().map(|host| self.summarize_host_files(host)),
            devices,
            absent: absent.collect(),
            damage,
            checked: false,
        }
    }
}

/// The kinds of data that a dump contains.
struct CollectedData {
    has_tasks: bool,
    has_counters: bool,
    has_shapes: bool,
    /// Whether there are operators, and none has shapes.
    lacks_shapes: bool,
}

impl CollectedData {
    fn from_records(LinkedDump { devices, host, .. }: &LinkedDump) -> Self {
        let has_shapes =
            host.operators.iter().any(|operator| operator.inputs.or(operator.outputs).is_some());
        Self {
            has_tasks: devices.iter().any(|device| !device.tasks.is_empty()),
            has_counters: devices.iter().any(|device| device.pmu.is_some()),
            has_shapes,
            lacks_shapes: !host.operators.is_empty() && !has_shapes,
        }
    }

    fn from_file_names(dump: &Dump) -> Self {
        let logs = [&HWTS_LOGS, &VECTOR_LOGS, &STARS_LOGS, &NANO_TASKS];
        let counters = [&CORE_COUNTERS, &VECTOR_COUNTERS, &STARS_COUNTERS, &NANO_TASKS];
        // The Ascend 310 logs its tasks in the file of the step marks.
        let has_firmware_logs = dump.primary_directory().chip.scheduler == Scheduler::Firmware
            && has_any_source(dump, &[&TS_TRACK]);
        let has_shapes = has_any_source(dump, &[&TENSOR_INFO]);
        Self {
            has_tasks: has_firmware_logs || has_any_source(dump, &logs),
            has_counters: !has_sampled_cores(dump) && has_any_source(dump, &counters),
            has_shapes,
            lacks_shapes: has_any_source(dump, &[&NODE_INFO]) && !has_shapes,
        }
    }
}

fn has_any_source(dump: &Dump, sources: &[&Source]) -> bool {
    dump.directories().iter().any(|directory| {
        sources
            .iter()
            .any(|source| directory.supports_source(source) && directory.has_source(source))
    })
}

fn has_sampled_cores(dump: &Dump) -> bool {
    dump.devices().iter().any(|directory| is_sampled(directory, Core::Cube))
}

fn describe_device(directory: &ResultDirectory, steps: &IterationTable) -> DeviceInfo {
    let clock = directory.clock;
    let mut iterations: Vec<_> = steps.iterations.iter().collect();
    iterations.retain(|iteration| clock.convert_timestamp(iteration.end) >= directory.start_time);
    let mut iteration_counts = BTreeMap::<u64, u64>::new();
    for iteration in &iterations {
        *iteration_counts.entry(iteration.model).or_default() += 1;
    }
    let models = iteration_counts.into_iter().map(|(id, iterations)| ModelInfo { id, iterations });

    if iterations.len() > SLOWEST_COUNT {
        iterations.select_nth_unstable_by_key(SLOWEST_COUNT, get_slowest_first_key);
        iterations.truncate(SLOWEST_COUNT);
    }
    iterations.sort_by_key(get_slowest_first_key);
    let slowest = iterations.iter().map(|iteration| IterationInfo {
        model: iteration.model,
        number: iteration.number,
        duration_ns: clock
            .convert_timestamp(iteration.end)
            .duration_since(clock.convert_timestamp(iteration.start)),
    });
    DeviceInfo {
        id: directory.device_id.unwrap_or_default(),
        metric_group: directory.settings.get_text("ai_core_metrics").map(String::from),
        models: models.collect(),
        slowest: slowest.collect(),
        files: summarize_files(directory),
    }
}

fn get_slowest_first_key(iteration: &&PackedIteration) -> (Reverse<u64>, Ticks) {
    (Reverse(iteration.end.duration_since(iteration.start)), iteration.end)
}

fn summarize_files(directory: &ResultDirectory) -> FileSummary {
    let mut sources = BTreeMap::new();
    let mut unread = Vec::new();
    for file in &directory.raw_files {
        if let Some(source) = directory.find_source(file) {
            *sources.entry(source.name).or_default() += file.get_total_size();
        } else if let Some(name) = file.slices[0].path.file_name() {
            unread.push(name.display().to_string());
        }
    }
    FileSummary { sources, unread }
}
