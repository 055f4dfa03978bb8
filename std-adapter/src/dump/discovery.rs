//! Finds dumps by their contents, regardless of their directory names.

use std::collections::BTreeMap;

use super::TorchCapture;
use super::capture::parse_rank_suffix;
use super::metadata::find_metadata_file;
use crate::base::{Error, Result};
use crate::input::InputPath;

pub(super) const NO_DUMP_MESSAGE: &str = "holds no profiler dump (a directory with `host` or `device_N` in it, and `data` or `info.json` in those)";

const OPERATOR_PROFILE_MESSAGE: &str = "is the output of `msprof op`, which profiles one operator in another format. Collect a dump with `msprof` or torch_npu's profiler";

/// The directory at the root of a file system that only its administrator can read.
const RECOVERY_DIRECTORY: &str = "lost+found";

/// A `host` or `device_N` directory that has not been opened. The host sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ResultDirectoryEntry {
    /// The device id, or `None` for the host.
    pub device: Option<u16>,
    pub path: InputPath,
}

impl ResultDirectoryEntry {
    fn from_path(path: InputPath) -> Option<Self> {
        let device = match path.file_name()?.to_str()? {
            "host" => None,
            name => Some(name.strip_prefix("device_")?.parse().ok()?),
        };
        let has_results = is_unreadable(&path)
            || path.join("data").exists()
            || path.join("sample.json").exists()
            || find_metadata_file(&path, "info.json", device).exists();
        has_results.then_some(Self { device, path })
    }
}

/// Returns the dumps at or under `root`, sorted by name. Fails if there is none.
///
/// For a `host` or `device_N` directory, returns its parent. For a dump in a PyTorch capture under
/// `root`, returns the capture. An unreadable directory and a capture without data are included,
/// so that opening them reports the loss.
pub(crate) fn find_dumps(root: &InputPath) -> Result<Vec<InputPath>> {
    let dumps = list_dumps(root)?;
    if dumps.is_empty() { Err(create_no_input_error(root, NO_DUMP_MESSAGE)) } else { Ok(dumps) }
}

/// Like [`find_dumps`], but the result may be empty.
pub(crate) fn list_dumps(root: &InputPath) -> Result<Vec<InputPath>> {
    if let Some(entry) = ResultDirectoryEntry::from_path(root.canonicalize()?)
        && let Some(dump) = entry.path.parent()
    {
        return Ok(vec![dump]);
    }
    let mut dumps = root.find_directories(|path| {
        Ok(is_unreadable(path) || is_dump_directory(path) || is_emptied_capture(path))
    })?;
    dumps.retain(|path| !(path.ends_with(RECOVERY_DIRECTORY) && is_unreadable(path)));
    Ok(remove_aliases(root, dumps))
}

/// Creates the error for a `root` without input: `message`, unless it has the output of `msprof op`.
pub(crate) fn create_no_input_error(root: &InputPath, message: &str) -> Error {
    let resolved_root = root.canonicalize().unwrap_or_else(|_| root.clone());
    let mut paths = std::iter::once(resolved_root).chain(root.iter_descendants());
    if let Some(path) = paths.find(is_operator_profile) {
        return Error::new(path, OPERATOR_PROFILE_MESSAGE);
    }
    let error = Error::new(root, message);
    match root.iter_descendants().filter(InputPath::is_unopened_archive).min() {
        Some(archive) => error.with_note(format_args!(
            "archives in a directory are not opened: extract them, or pass one, such as {}",
            archive.display()
        )),
        None => error,
    }
}

fn is_operator_profile(path: &InputPath) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"OPPROF_"))
        && path.is_dir()
}

/// Whether `path` is a directory whose entries cannot be listed or accessed.
pub(crate) fn is_unreadable(path: &InputPath) -> bool {
    // Without search permission, the entries are listed but do not resolve.
    path.is_inaccessible_link()
        || path.is_dir()
            && path.list().map_or(true, |entries| !entries.is_empty() && !path.join(".").exists())
}

/// Whether `directory` contains `profiler_info.json`, and no other data or outputs.
fn is_emptied_capture(directory: &InputPath) -> bool {
    directory.list().is_ok_and(|paths| paths.iter().any(|path| parse_rank_suffix(path).is_some()))
        && directory.iter_descendants().filter(InputPath::is_file).all(|file| {
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"profiler_"))
        })
}

/// Removes each of `dumps` that is a symbolic link to another, or to a part of another. Of the
/// paths of one dump, it retains the one without a link below `root`, or else the first.
pub(crate) fn remove_aliases(root: &InputPath, dumps: Vec<InputPath>) -> Vec<InputPath> {
    let resolved_root = root.canonicalize().unwrap_or_else(|_| root.clone());
    #[allow(clippy::mutable_key_type, reason = "an `InputPath` is compared by its path alone")]
    let mut paths_by_target = BTreeMap::new();
    for path in dumps {
        let target = path.canonicalize().unwrap_or_else(|_| path.clone());
        let is_direct =
            path.strip_prefix(&**root).is_ok_and(|suffix| resolved_root.join(suffix) == target);
        if is_direct || !paths_by_target.contains_key(&target) {
            paths_by_target.insert(target, path);
        }
    }
    let distinct_entries = paths_by_target.iter().filter(|(target, _)| {
        target.parent().is_none_or(|parent| {
            !paths_by_target.contains_key(&parent) || !TorchCapture::matches_directory(&parent)
        })
    });
    let mut paths: Vec<_> = distinct_entries.map(|(_, path)| path.clone()).collect();
    paths.sort();
    paths
}

/// Whether `path` is a readable dump or PyTorch capture.
pub(crate) fn is_dump_directory(path: &InputPath) -> bool {
    is_dump(path).unwrap_or(false) || is_capture(path).unwrap_or(false)
}

fn is_dump(directory: &InputPath) -> Result<bool> {
    Ok(!list_result_directories(directory)?.is_empty())
}

/// Whether `directory` is a PyTorch capture that contains `FRAMEWORK` or a dump.
pub(super) fn is_capture(directory: &InputPath) -> Result<bool> {
    Ok(TorchCapture::matches_directory(directory)
        && (TorchCapture::has_framework_in(directory) || !list_child_dumps(directory)?.is_empty()))
}

/// Lists the dumps that are direct children of `directory`.
pub(super) fn list_child_dumps(directory: &InputPath) -> Result<Vec<InputPath>> {
    let mut dumps = Vec::new();
    for path in directory.list()? {
        if path.is_dir() && is_dump(&path).unwrap_or(false) {
            dumps.push(path);
        }
    }
    dumps.sort();
    Ok(remove_aliases(directory, dumps))
}

/// Lists the `PROF_*` directories of `capture` that cannot be read.
pub(super) fn list_unreadable_child_dumps(capture: &InputPath) -> Result<Vec<InputPath>> {
    let mut paths = capture.list()?;
    paths.retain(|path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"PROF_"))
            && is_unreadable(path)
    });
    Ok(paths)
}

/// Lists the host directory of `dump`, and then its device directories by id.
pub(super) fn list_result_directories(dump: &InputPath) -> Result<Vec<ResultDirectoryEntry>> {
    let mut entries: Vec<_> =
        dump.list()?.into_iter().filter_map(ResultDirectoryEntry::from_path).collect();
    entries.sort();
    Ok(entries)
}
