//! A `*_ascend_pt` directory and its metadata.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::Path;

use ascprof_core::chip::Chip;
use ascprof_core::record::torch::{FrameworkRecord, OpRangeRecord};
use ascprof_core::time::{CounterClock, Nanos, Ticks};
use serde_json::Value;
use serde_json::value::RawValue;

use super::metadata::create_monotonic_clock;
use super::{CollectionPeriod, MetadataDocument, ResultDirectory};
use crate::base::damage::{DamageCollector, Loss};
use crate::base::{Error, Result};
use crate::input::InputPath;

const FRAMEWORK_DIRECTORY: &str = "FRAMEWORK";
/// The directory into which torch_npu exports a capture.
pub(crate) const TORCH_OUTPUT_DIRECTORY: &str = "ASCEND_PROFILER_OUTPUT";
const METADATA_FILE: &str = "profiler_metadata.json";

/// The chip of a capture that has no dump. No source supports its platform.
static NO_CHIP: Chip = Chip { platform: u8::MAX, name: None, ..Chip::ALL[0] };

/// The directory that torch_npu's profiler creates for one process.
#[derive(Clone, Debug)]
pub struct TorchCapture {
    path: InputPath,
    /// `profiler_info.json` or `profiler_info_RANK.json`.
    info_file: Option<InputPath>,
    info: Result<MetadataDocument>,
}

impl TorchCapture {
    /// Whether `directory` has the name of a capture, or a file that only captures have.
    pub(super) fn matches_directory(directory: &InputPath) -> bool {
        directory.join(FRAMEWORK_DIRECTORY).join(OpRangeRecord::FILE).exists()
            || directory
                .canonicalize()
                .is_ok_and(|path| path.to_string_lossy().ends_with("_ascend_pt"))
            || directory
                .list()
                .is_ok_and(|paths| paths.iter().any(|path| parse_rank_suffix(path).is_some()))
    }

    pub(super) fn has_framework_in(directory: &InputPath) -> bool {
        directory.join(FRAMEWORK_DIRECTORY).is_dir()
    }

    pub(super) fn open(path: &InputPath) -> Result<Self> {
        let entries = path.list()?.into_iter();
        let info_file =
            entries.filter(|file| parse_rank_suffix(file).is_some() && file.is_file()).min();
        let info = match &info_file {
            Some(file) => MetadataDocument::read_json(file.clone()),
            None => Err(Error::new(path, "contains neither a dump nor `profiler_info.json`")),
        };
        Ok(Self { path: path.clone(), info_file, info })
    }

    /// The directory of the capture.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn input_path(&self) -> &InputPath {
        &self.path
    }

    /// Whether PyTorch recorded its own events, which requires `ProfilerActivity.CPU`.
    pub fn has_framework(&self) -> bool {
        Self::has_framework_in(&self.path)
    }

    /// The rank of the process, if it was part of a distributed job.
    pub fn rank(&self) -> Option<u32> {
        if let Ok(info) = &self.info
            && let Some(rank) = info.get_number("rank_id")
        {
            return Some(rank);
        }
        parse_rank_suffix(self.info_file.as_ref()?)?.strip_prefix('_')?.parse().ok()
    }

    /// Returns `config.SECTION.KEY` of `profiler_info.json`, or null if it is absent.
    pub(super) fn get_config_value(&self, section: &str, key: &str) -> &Value {
        self.info.as_ref().map_or(&Value::Null, |info| &info.root()["config"][section][key])
    }

    /// The directory of PyTorch's own records.
    pub(crate) fn framework_directory(&self) -> InputPath {
        self.path.join(FRAMEWORK_DIRECTORY)
    }

    /// Iterates over the files that describe the capture to tools that read its outputs.
    pub(crate) fn iter_description_files(&self) -> impl Iterator<Item = InputPath> {
        self.info_file.clone().into_iter().chain(self.find_metadata_file())
    }

    fn find_metadata_file(&self) -> Option<InputPath> {
        Some(self.path.join(METADATA_FILE)).filter(InputPath::is_file)
    }

    /// Reads the job's metadata, such as its process groups, as names and JSON values.
    ///
    /// No output requires a description file, so an invalid one is reported to `damage`.
    pub(crate) fn read_metadata(
        &self,
        damage: &DamageCollector,
    ) -> Result<Vec<(String, Box<RawValue>)>> {
        if let (Some(file), Err(_)) = (&self.info_file, &self.info) {
            report_invalid_file(file, file.get_size()?, damage);
        }
        let Some(file) = self.find_metadata_file() else { return Ok(Vec::new()) };
        let bytes = file.read()?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let Ok(members) = serde_json::from_str::<BTreeMap<_, _>>(&text) else {
            report_invalid_file(&file, bytes.len() as u64, damage);
            return Ok(Vec::new());
        };
        Ok(members.into_iter().collect())
    }

    /// Returns the clock of the timestamps in `FRAMEWORK`. `primary` is the dump's first directory.
    pub(crate) fn get_framework_clock(&self, primary: &ResultDirectory) -> CounterClock {
        if let Ok(info) = &self.info
            && info.root()["start_info"]["syscnt_enable"] == false
            && primary.device_id.is_none()
        {
            return create_monotonic_clock(primary.boot_time);
        }
        primary.host_clock
    }

    /// Creates a host directory without raw files, for a capture that profiled only the CPU.
    pub(super) fn synthesize_host(&self) -> Result<ResultDirectory> {
        let info = self.info.as_ref().map_err(Error::clone)?;
        self.parse_host(info.root()).ok_or_else(|| {
            let file = self.info_file.as_ref().unwrap_or(&self.path);
            Error::new(file, "`start_info` and `end_info` define no valid clock")
        })
    }

    fn parse_host(&self, info: &Value) -> Option<ResultDirectory> {
        let start_info = &info["start_info"];
        let end_info = &info["end_info"];
        let end_time = Nanos(end_info["collectionTimeEnd"].as_i64()?);
        let boot_time = Nanos(end_time.0.checked_sub(end_info["MonotonicTimeEnd"].as_i64()?)?);
        let start_time =
            boot_time.saturating_add(start_info["start_monotonic"].as_i64().unwrap_or(0));
        let clock = if start_info["syscnt_enable"] == true {
            let megahertz = start_info["freq"].as_f64()?;
            let hertz = NonZeroU64::new((megahertz * 1e6) as u64)?;
            CounterClock::new(hertz, Ticks(start_info["start_cnt"].as_u64()?), start_time)
        } else {
            create_monotonic_clock(boot_time)
        };
        Some(ResultDirectory {
            path: self.framework_directory(),
            device_id: None,
            chip: &NO_CHIP,
            info: MetadataDocument::default(),
            settings: MetadataDocument::default(),
            start_time,
            end_time: Some(end_time),
            period: CollectionPeriod { start: start_time, end: Some(end_time) },
            clock,
            host_clock: clock,
            boot_time,
            raw_files: Vec::new(),
            excerpts: Default::default(),
        })
    }
}

fn report_invalid_file(file: &Path, size: u64, damage: &DamageCollector) {
    match size {
        0 => damage.report(file, 0, Loss::MissingSlices, 1),
        _ => damage.report(file, 0, Loss::SkippedBytes, size),
    }
}

/// Returns `SUFFIX` if the name of `file` is `profiler_infoSUFFIX.json`.
pub(super) fn parse_rank_suffix(file: &Path) -> Option<&str> {
    file.file_name()?.to_str()?.strip_prefix("profiler_info")?.strip_suffix(".json")
}
