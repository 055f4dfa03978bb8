//! Finds exported files and groups them into runs.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use super::ExportedRun;
use super::contents::read_head;
use super::kind::{ExportFile, ExportKind};
use crate::base::Result;
use crate::dump::is_unreadable;
use crate::input::InputPath;

/// The directories in which exporters write the files of the run that contains them.
const OUTPUT_DIRECTORIES: [&str; 5] =
    ["ASCEND_PROFILER_OUTPUT", "mindstudio_profiler_output", "analyze", "summary", "timeline"];

/// The directories of a dump that contain no exported file, and are not listed.
const RAW_DIRECTORIES: [&str; 3] = ["data", "sqlite", "log"];

/// The directory in which msprof-analyze combines the exports of a job.
const CLUSTER_DIRECTORY: &str = "cluster_analysis_output";

/// The number of bytes in which the kernel tables of different runs differ.
const IDENTITY_LENGTH: usize = 4096;

/// Returns the runs at or under `root`, sorted by path.
pub(crate) fn find_exports(root: &InputPath) -> Result<Vec<ExportedRun>> {
    if root.is_file() {
        // The name identifies a file whose start is damaged.
        let file = match (ExportFile::from_contents(root), ExportFile::from_name(root)) {
            (Some(file), Some(named_file)) if file.kind == named_file.kind => Some(named_file),
            (file, named_file) => file.or(named_file),
        };
        let files = file.into_iter().filter(|file| file.kind.is_standalone());
        return Ok(files.map(|file| create_run(root.clone(), vec![file])).collect());
    }

    let files_by_run = RefCell::new(BTreeMap::<InputPath, Vec<ExportFile>>::new());
    root.find_directories(|directory| {
        // The search for dumps reports the unreadable directories.
        if directory != root && is_excluded(directory) || is_unreadable(directory) {
            return Ok(true);
        }
        let run_directory = find_run_directory(directory, root);
        let files = list_files(directory, is_vendor_layout(directory))?;
        files_by_run.borrow_mut().entry(run_directory).or_default().extend(files);
        Ok(false)
    })?;

    let mut runs = Vec::new();
    for (directory, files) in files_by_run.into_inner() {
        if !files.iter().any(|file| file.kind.is_standalone()) {
            continue;
        }
        let mut parents = files.iter().filter_map(|file| file.path.parent());
        if parents.any(|parent| is_vendor_layout(&parent)) {
            runs.push(create_run(directory, files));
        } else if has_several_runs(&files) {
            runs.extend(split_runs(files));
        } else if let tables @ [_, _, ..] = &group_kernel_tables(&files)[..] {
            runs.extend(
                tables.iter().map(|files| create_run(files[0].path.clone(), files.clone())),
            );
        } else {
            runs.push(create_run(directory, files));
        }
    }
    Ok(runs)
}

fn get_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether `directory` has the name that a collector gives to the directory of one process.
pub(super) fn has_run_name(directory: &Path) -> bool {
    get_name(directory).starts_with("PROF_") || has_capture_name(directory)
}

fn has_capture_name(directory: &Path) -> bool {
    ["_ascend_pt", "_ascend_ms"].iter().any(|suffix| get_name(directory).ends_with(suffix))
}

fn is_result_directory(directory: &Path) -> bool {
    let device_id = get_name(directory).strip_prefix("device_");
    get_name(directory) == "host" || device_id.is_some_and(|id| id.parse::<u16>().is_ok())
}

/// Whether `directory` has raw data, or repeats the data of other exports. A subdirectory of an
/// output directory has the export of a selection.
fn is_excluded(directory: &Path) -> bool {
    let parent = directory.parent().unwrap_or(directory);
    RAW_DIRECTORIES.contains(&get_name(directory)) && is_result_directory(parent)
        || get_name(directory) == CLUSTER_DIRECTORY
        || get_name(parent) == OUTPUT_DIRECTORIES[0] && !has_run_name(directory)
        || get_name(parent) == OUTPUT_DIRECTORIES[2] && parent.parent().is_some_and(has_run_name)
}

/// Whether an exporter named the files in `directory`, so that all belong to one run.
fn is_vendor_layout(directory: &Path) -> bool {
    OUTPUT_DIRECTORIES[..2].contains(&get_name(directory))
        || directory.parent().is_some_and(is_result_directory)
        || has_run_name(directory)
}

fn is_capture(directory: &InputPath) -> bool {
    has_capture_name(directory) || directory.join(OUTPUT_DIRECTORIES[0]).is_dir()
}

/// Returns the directory, at or under `root`, of the run that the files in `directory` belong to.
fn find_run_directory(directory: &InputPath, root: &InputPath) -> InputPath {
    let mut directory = directory.clone();
    while directory != *root
        && let Some(parent) = directory.parent()
        && (OUTPUT_DIRECTORIES.contains(&get_name(&directory))
            || is_result_directory(&directory) && has_run_name(&parent)
            || get_name(&directory).starts_with("PROF_") && is_capture(&parent))
    {
        directory = parent;
    }
    directory
}

fn list_files(directory: &InputPath, has_original_names: bool) -> Result<Vec<ExportFile>> {
    let mut files = Vec::new();
    for path in directory.list()? {
        let mut file = ExportFile::from_name(&path);
        if !has_original_names && ExportFile::may_be_renamed(&path) {
            file = ExportFile::from_contents(&path);
        }
        files.extend(file.filter(|_| path.is_file()));
    }
    files.sort_by(|left, right| left.path.cmp(&right.path));
    Ok(files)
}

/// Whether two of `files` have the same kind and different labels.
fn has_several_runs(files: &[ExportFile]) -> bool {
    let mut labels = BTreeMap::new();
    let mut files = files.iter().filter(|file| file.kind.is_standalone());
    files.any(|file| *labels.entry(file.kind).or_insert(&file.label) != &file.label)
}

/// Groups the kernel tables that differ only in their export time by their first rows, since they
/// may have been collected from several ranks.
fn group_kernel_tables(files: &[ExportFile]) -> Vec<Vec<ExportFile>> {
    let mut exports = BTreeMap::<_, Vec<_>>::new();
    for file in files.iter().filter(|file| file.kind == ExportKind::Kernels) {
        exports.entry(file.timestamp).or_default().push(file.clone());
    }
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for (_, slices) in exports.into_iter().filter(|(timestamp, _)| timestamp.is_some()) {
        let mut head = read_head(&slices[0].path).unwrap_or_default();
        head.truncate(IDENTITY_LENGTH);
        runs.entry(head).or_default().extend(slices);
    }
    runs.into_values().collect()
}

/// Makes a run of the files with each rank or label. Its path is that of its richest file.
fn split_runs(files: Vec<ExportFile>) -> impl Iterator<Item = ExportedRun> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        groups.entry(file.parse_rank().ok_or_else(|| file.label.clone())).or_default().push(file);
    }
    groups.into_values().filter_map(|files| {
        let main_file = files.iter().min_by_key(|file| file.kind)?;
        let path = main_file.path.clone();
        main_file.kind.is_standalone().then(|| create_run(path, files))
    })
}

fn create_run(path: InputPath, mut files: Vec<ExportFile>) -> ExportedRun {
    if !files.iter().any(|file| file.kind == ExportKind::TorchInfo) {
        files.extend(find_capture_files(&files[0].path).unwrap_or_default());
    }
    ExportedRun::new(path, select_newest(files))
}

/// Returns the description files of the capture whose output directory contains `file`.
fn find_capture_files(file: &InputPath) -> Option<Vec<ExportFile>> {
    let directory = file.canonicalize().ok()?.parent()?;
    let capture = directory.parent().filter(|_| get_name(&directory) == OUTPUT_DIRECTORIES[0])?;
    let mut files = list_files(&capture, true).ok()?;
    files.retain(|file| file.kind >= ExportKind::TorchInfo);
    Some(files)
}

/// Keeps, of each kind, the slices of the newest export with the richest name.
///
/// Old releases write a file for each device, model and iteration, with those numbers as its label,
/// so each numeric label is kept. Another label, as in `kernel_details (1).csv`, marks a copy.
fn select_newest(mut files: Vec<ExportFile>) -> Vec<ExportFile> {
    files.sort_by_cached_key(|file| {
        let is_copy = !file.label.chars().all(|c| c.is_ascii_digit() || c == '_');
        let version = (file.name_index, is_copy, file.label.clone(), Reverse(file.timestamp));
        (file.kind, version, file.slice_index, file.path.clone())
    });
    let mut selected: Vec<ExportFile> = Vec::new();
    for file in files {
        let is_new = match selected.last().filter(|last| last.kind == file.kind) {
            None => true,
            Some(last) if last.name_index != file.name_index => false,
            Some(last) if last.label != file.label => {
                [last, &file].iter().all(|file| parse_directory_device(&file.path).is_some())
            }
            Some(last) => {
                last.timestamp == file.timestamp
                    && last.slice_index.is_some()
                    && last.slice_index < file.slice_index
            }
        };
        if is_new {
            selected.push(file);
        }
    }
    selected
}

/// Returns `N` if `file` is in `device_N/summary` or `device_N/timeline`, as old releases have it.
pub(super) fn parse_directory_device(file: &Path) -> Option<u16> {
    get_name(file.parent()?.parent()?).strip_prefix("device_")?.parse().ok()
}
