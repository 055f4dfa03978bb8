//! A stored dump: its directories, their metadata and their raw files.

mod capture;
mod completeness;
mod counter_validator;
mod dictionary;
mod directory;
mod discovery;
mod document;
mod excerpt;
mod follower;
mod framing;
mod messages;
mod metadata;
mod period;
mod records;
mod scan;
mod segment;
mod settings;
mod slices;
mod timestamps;

use std::path::Path;

use ascprof_core::time::Nanos;

pub(crate) use self::capture::TORCH_OUTPUT_DIRECTORY;
pub use self::capture::TorchCapture;
pub(crate) use self::counter_validator::CounterValidator;
pub(crate) use self::dictionary::{DictionaryParser, NameDictionary};
pub use self::directory::ResultDirectory;
pub(crate) use self::discovery::{
    create_no_input_error, find_dumps, is_dump_directory, is_unreadable, list_dumps, remove_aliases,
};
pub(crate) use self::document::MetadataDocument;
pub(crate) use self::excerpt::SourceExcerpt;
pub(crate) use self::follower::{Chunk, FileFollower};
pub(crate) use self::framing::RecordFramer;
pub(crate) use self::messages::{MessageFramer, for_each_message, has_variable_length_messages};
pub(crate) use self::period::{CollectionPeriod, TAIL_LENGTH};
pub(crate) use self::records::{MAX_RECORD_COUNT, SourceRecords};
pub(crate) use self::scan::RecordBatch;
pub(crate) use self::settings::{get_sample_time, get_setting_prefix, is_sampled, read_id_packing};
pub(crate) use self::slices::{RawFile, Retention, Slice};
pub(crate) use self::timestamps::TimestampBasis;
use crate::base::timing::Stage;
use crate::base::{Error, Result};
use crate::input::InputPath;

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// One collection of one process. Opening it reads only its metadata.
#[derive(Clone, Debug)]
pub struct Dump {
    path: InputPath,
    /// The host directory, if any, and then the device directories by id. Never empty.
    directories: Vec<ResultDirectory>,
    capture: Option<TorchCapture>,
    /// The directories that may contain more of the requested data, and cannot be read.
    unreadable_paths: Vec<InputPath>,
}

impl Dump {
    /// Opens the only dump at or under `path`. Use [`Job`](crate::Job) if there can be several.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_input(&InputPath::open_root(path.as_ref())?)
    }

    pub(crate) fn open_input(root: &InputPath) -> Result<Self> {
        Self::read_metadata(root).map_err(|error| root.add_archive_context(error))
    }

    fn read_metadata(root: &InputPath) -> Result<Self> {
        let _timer = Stage::Open.start_timer();
        let (mut unreadable_paths, paths): (Vec<_>, Vec<_>) =
            find_dumps(root)?.into_iter().partition(discovery::is_unreadable);
        let path = match (&paths[..], unreadable_paths.first()) {
            ([path], _) => path.clone(),
            ([], Some(path)) => return Err(create_unreadable_error(path)),
            (paths, _) => return Err(create_dump_count_error(root, paths.len())),
        };
        if !discovery::is_capture(&path)? {
            let directories = open_directories(&path, &mut unreadable_paths)?;
            return Ok(Self { path, directories, capture: None, unreadable_paths });
        }
        let capture = TorchCapture::open(&path)?;
        unreadable_paths.extend(discovery::list_unreadable_child_dumps(&path)?);
        let directories = match &discovery::list_child_dumps(&path)?[..] {
            [] => vec![capture.synthesize_host()?],
            [dump_path] => match open_directories(dump_path, &mut unreadable_paths) {
                Err(_) if capture.has_framework() && !has_raw_files(dump_path) => {
                    unreadable_paths.push(dump_path.clone());
                    vec![capture.synthesize_host()?]
                }
                result => result?,
            },
            paths => return Err(create_dump_count_error(&path, paths.len())),
        };
        Ok(Self { path, directories, capture: Some(capture), unreadable_paths })
    }

    /// Runs `operation`, and fails if a raw file was truncated since this dump first read it.
    ///
    /// A [`Profile`](crate::Profile) refers to mapped files, which read as zeros once they are
    /// truncated. [`Job::process_dumps`](crate::Job::process_dumps) and exports check this themselves.
    pub fn run_checked<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        self.path.run_checked(operation)
    }

    /// The PyTorch capture, if the dump was opened through one.
    pub fn capture(&self) -> Option<&TorchCapture> {
        self.capture.as_ref()
    }

    /// The directory of the dump, or of its capture.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn input_path(&self) -> &InputPath {
        &self.path
    }

    /// The host directory, if any, and then the device directories.
    pub fn directories(&self) -> &[ResultDirectory] {
        &self.directories
    }

    /// Returns the total size of the raw files in bytes.
    pub fn get_total_size(&self) -> u64 {
        let files = self.directories.iter().flat_map(|directory| &directory.raw_files);
        files.map(RawFile::get_total_size).fold(0, u64::saturating_add)
    }

    /// The host directory. Old collectors wrote none.
    pub fn host(&self) -> Option<&ResultDirectory> {
        self.directories.first().filter(|directory| directory.device_id.is_none())
    }

    /// The device directories, sorted by id.
    pub fn devices(&self) -> &[ResultDirectory] {
        &self.directories[usize::from(self.host().is_some())..]
    }

    /// The device ids, ascending.
    pub fn device_ids(&self) -> impl Iterator<Item = u16> {
        self.directories.iter().filter_map(|directory| directory.device_id)
    }

    /// The directory whose metadata describes the dump: the host, or else the first device.
    pub fn primary_directory(&self) -> &ResultDirectory {
        &self.directories[0]
    }

    /// The id of the profiled process, or 0 if it is unknown.
    pub fn pid(&self) -> u32 {
        self.primary_directory().info.get_number("pid").unwrap_or(0)
    }

    /// The rank of the process in its job, if the collector recorded it.
    pub fn rank(&self) -> Option<u32> {
        self.capture().and_then(TorchCapture::rank).or_else(|| {
            self.directories.iter().find_map(|directory| directory.info.get_number("rank_id"))
        })
    }

    /// Whether the collection level was 0, which by default omits types, shapes and block counts.
    pub fn is_level_0(&self) -> bool {
        let settings = &self.primary_directory().settings;
        let level = settings.get_text("profLevel").or_else(|| settings.get_text("prof_level"));
        matches!(level.as_deref(), Some("l0" | "level0"))
    }

    /// Formats the start of the collection in UTC, as the 14 digits in output file names.
    pub fn format_timestamp(&self) -> String {
        self.format_timestamp_with_offset(0)
    }

    /// Formats the time `offset_seconds` after the start of the collection in the same way.
    pub(crate) fn format_timestamp_with_offset(&self, offset_seconds: i64) -> String {
        format_stamp(
            self.primary_directory().start_time.saturating_add(offset_seconds * NANOS_PER_SECOND),
        )
    }
}

/// Formats `time` as the 14 digits in the names of outputs.
pub(crate) fn format_stamp(time: Nanos) -> String {
    let timestamp = jiff::Timestamp::from_nanosecond(time.0.into()).unwrap_or_default();
    timestamp.strftime("%Y%m%d%H%M%S").to_string()
}

/// Opens the `host` and `device_N` directories of `dump_path`. Fails if none is valid. Appends those
/// that cannot be read to `unreadable_paths`.
fn open_directories(
    dump_path: &InputPath,
    unreadable_paths: &mut Vec<InputPath>,
) -> Result<Vec<ResultDirectory>> {
    let mut directories = Vec::new();
    let mut first_error = None;
    for entry in discovery::list_result_directories(dump_path)? {
        let data_directory = entry.path.join("data");
        if let Some(path) =
            [&entry.path, &data_directory].into_iter().find(|path| discovery::is_unreadable(path))
        {
            first_error = first_error.or_else(|| Some(create_unreadable_error(path)));
            unreadable_paths.push(path.clone());
            continue;
        }
        let files = slices::list_raw_files(&entry.path)?;
        let has_data = !files.is_empty();
        match metadata::read_metadata(entry.path, entry.device, files) {
            Ok(directory) => directories.push(directory),
            // The metadata can be in the lost part of a damaged archive.
            Err(error) if has_data && dump_path.get_archive_damage().is_empty() => {
                return Err(error);
            }
            // A device on which collection never started has no data and incomplete metadata.
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    if directories.is_empty() {
        return Err(
            first_error.unwrap_or_else(|| Error::new(dump_path, discovery::NO_DUMP_MESSAGE))
        );
    }
    share_period(&mut directories);
    Ok(directories)
}

fn has_raw_files(dump_path: &InputPath) -> bool {
    let entries = discovery::list_result_directories(dump_path).unwrap_or_default();
    entries
        .iter()
        .any(|entry| slices::list_raw_files(&entry.path).is_ok_and(|files| !files.is_empty()))
}

/// Extends the period of each of `directories` to that of all. The host's collection ends last, so
/// its end applies to a device that has none, but not the reverse.
fn share_period(directories: &mut [ResultDirectory]) {
    let mut shared_period = directories[0].period;
    let has_host_end = directories[0].device_id.is_none() && shared_period.end.is_some();
    for directory in directories.iter() {
        shared_period.start = shared_period.start.min(directory.period.start);
        shared_period.end = shared_period.end.max(directory.period.end);
    }
    for directory in directories {
        let has_end = has_host_end || directory.period.end.is_some();
        directory.period =
            CollectionPeriod { end: shared_period.end.filter(|_| has_end), ..shared_period };
    }
}

fn create_unreadable_error(directory: &InputPath) -> Error {
    let listing_error = directory.list().err();
    listing_error.unwrap_or_else(|| Error::new(directory, "no permission to access its entries"))
}

fn create_dump_count_error(path: &Path, dump_count: usize) -> Error {
    Error::new(path, format!("holds {dump_count} dumps, where one was expected"))
}
