//! Identifies the raw files that an export is made from, wherever the dump is stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::base::damage::Loss;
use crate::base::parallel::map_items;
use crate::dump::{Dump, RawFile};
use crate::import::ExportedRun;
use crate::input::InputPath;
use crate::profile::Profile;
use crate::source::Source;

/// The number of bytes at each end of a raw file that its checksum covers.
const CHECKSUM_RANGE_SIZE: u64 = 1024;
pub(super) const FRAMEWORK: &str = "FRAMEWORK";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct FileFingerprint {
    size: u64,
    checksum: u32,
}

/// The part of [`RawInputs`] that a manifest stores.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct InputFingerprint {
    /// Empty for the inputs of several dumps, whose ids are part of the keys of `files`.
    pub dump_id: String,
    files: BTreeMap<String, FileFingerprint>,
}

#[derive(Debug, Default)]
pub(in crate::export) struct RawInputs {
    pub(super) fingerprint: InputFingerprint,
    /// The path for each key of `fingerprint.files`.
    paths: BTreeMap<String, InputPath>,
    /// Whether the dump itself shows that files or parts of them are missing.
    pub(super) has_missing_data: bool,
    /// Whether some PMU counters are omitted as invalid, which other writers export.
    pub(super) has_invalid_counters: bool,
}

impl RawInputs {
    pub fn from_profile(profile: &Profile) -> Result<Self> {
        let dump = profile.dump();
        let mut inputs = Self::default();
        inputs.fingerprint.dump_id = compute_dump_id(dump);
        inputs.has_missing_data = profile.damage().iter().any(|damage| {
            matches!(
                damage.loss,
                Loss::MissingSlices
                    | Loss::MissingBytes
                    | Loss::MissingDictionary
                    | Loss::MissingSource
                    | Loss::UnreadableInput
            )
        });
        inputs.has_invalid_counters = profile
            .damage()
            .iter()
            .any(|damage| matches!(damage.loss, Loss::ImpossibleCycles | Loss::OverflowedCounters));
        let raw_files = list_raw_files(dump)?;
        let fingerprints = map_items(&raw_files, |(_, path)| read_fingerprint(path));
        for ((key, path), fingerprint) in raw_files.into_iter().zip(fingerprints) {
            if let Some(fingerprint) = fingerprint {
                inputs.fingerprint.files.insert(key.clone(), fingerprint);
                inputs.paths.insert(key, path);
            }
        }
        Ok(inputs)
    }

    /// Identifies the files of `run`, which are converted in place of raw files.
    pub fn from_export(run: &ExportedRun) -> Self {
        let mut inputs = Self::default();
        inputs.fingerprint.dump_id = format!("export_rank_{}", run.rank().map_or(-1, i64::from));
        for (_, path) in run.iter_files() {
            let path = run.input_path().derive_path(path.into());
            let key = format_file_key("export", &path);
            if let Some(fingerprint) = read_fingerprint(&path) {
                inputs.fingerprint.files.insert(key.clone(), fingerprint);
                inputs.paths.insert(key, path);
            }
        }
        inputs
    }

    /// Adds the inputs of one dump of a merged trace.
    pub fn merge(&mut self, other: Self) {
        let dump_id = other.fingerprint.dump_id;
        for (key, fingerprint) in other.fingerprint.files {
            self.fingerprint.files.insert(format!("{dump_id}/{key}"), fingerprint);
        }
        for (key, path) in other.paths {
            self.paths.insert(format!("{dump_id}/{key}"), path);
        }
        self.has_missing_data |= other.has_missing_data;
    }

    pub(super) fn get_total_size(&self) -> u64 {
        self.fingerprint.files.values().map(|file| file.size).sum()
    }

    /// Returns the reason why these inputs do not contain the `earlier` ones. Files may have been added or grown.
    pub(super) fn find_difference(&self, earlier: &InputFingerprint) -> Option<String> {
        let is_same_dump = earlier.dump_id == self.fingerprint.dump_id;
        let alternative =
            if is_same_dump && !earlier.dump_id.is_empty() { "" } else { ", or from another dump" };
        for (key, expected) in &earlier.files {
            let state = match self.fingerprint.files.get(key) {
                None => "gone",
                Some(actual) if actual == expected => continue,
                Some(actual) if actual.size < expected.size => "now shorter",
                Some(_) => match compute_file_checksum(&self.paths[key], expected.size) {
                    Ok(checksum) if checksum == expected.checksum => continue,
                    _ => "different in this dump",
                },
            };
            return Some(format!(
                "was exported from raw data that is {state} ({key}){alternative}"
            ));
        }
        (!is_same_dump).then(|| "was exported from another dump".into())
    }
}

fn is_parsed(file: &RawFile) -> bool {
    Source::all().any(|source| source.matches_kind(&file.kind))
}

pub(super) fn compute_dump_id(dump: &Dump) -> String {
    let hostname = dump.primary_directory().info.get_text("hostname").unwrap_or_default();
    let rank = dump.rank().map_or("none".into(), |rank| rank.to_string());
    let process = format!("{hostname} {} {}", dump.pid(), dump.primary_directory().start_time.0);
    format!("rank_{rank}_{:08x}", compute_checksum(process.as_bytes()))
}

/// The checksum of both ends of the first `size` bytes of the file at `path`.
fn compute_file_checksum(path: &InputPath, size: u64) -> Result<u32> {
    let range_size = size.min(CHECKSUM_RANGE_SIZE);
    let mut bytes = path.read_range(0, range_size)?;
    bytes.extend(path.read_range(size - range_size, range_size)?);
    Ok(compute_checksum(&bytes))
}

/// CRC-32, which no release can change, because names and manifests store it.
pub(super) fn compute_checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Lists the raw files that an export of `dump` reads, each with its key in a manifest.
fn list_raw_files(dump: &Dump) -> Result<Vec<(String, InputPath)>> {
    let mut files = Vec::new();
    for directory in dump.directories() {
        let prefix =
            directory.device_id.map_or("host/data".into(), |id| format!("device_{id}/data"));
        for file in directory.raw_files.iter().filter(|file| is_parsed(file)) {
            for slice in &file.slices {
                files.push((format_file_key(&prefix, &slice.path), slice.path.clone()));
            }
        }
    }
    if let Some(capture) = dump.capture().filter(|capture| capture.has_framework()) {
        for path in capture.framework_directory().list()? {
            if path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"torch.") {
                files.push((format_file_key(FRAMEWORK, &path), path));
            }
        }
    }
    Ok(files)
}

fn format_file_key(directory: &str, path: &InputPath) -> String {
    format!("{directory}/{}", path.file_name().unwrap_or_default().display())
}

/// Returns `None` for a file that is empty or unreadable, and so has contributed nothing.
fn read_fingerprint(path: &InputPath) -> Option<FileFingerprint> {
    let size = path.get_size().ok().filter(|&size| size > 0)?;
    Some(FileFingerprint { size, checksum: compute_file_checksum(path, size).ok()? })
}
