//! Reads the files that msprof, torch_npu or this crate exported, as a
//! [`Dataset`](crate::dataset::Dataset). [`Job::open`](crate::Job::open) finds them.

mod attribution;
mod communication;
mod contents;
mod csv;
mod discovery;
mod kind;
mod limitations;
mod load;
mod merge;
mod metadata;
mod operations;
#[cfg(feature = "sqlite")]
mod sqlite;
mod steps;
mod tables;
mod timeline;

use std::path::Path;

pub(crate) use self::discovery::find_exports;
use self::kind::ExportFile;
pub use self::kind::ExportKind;
pub(crate) use self::timeline::PackedTimeline;
use crate::input::InputPath;

/// The exported files of one process. Opening it reads only its rank.
#[derive(Clone, Debug)]
pub struct ExportedRun {
    path: InputPath,
    /// The newest export of each kind, sorted by kind and slice.
    files: Vec<ExportFile>,
    rank: Option<u32>,
}

impl ExportedRun {
    fn new(path: InputPath, files: Vec<ExportFile>) -> Self {
        let rank = metadata::find_rank(&files);
        Self { path, files, rank }
    }

    /// The directory of the run, or its main file if it has no directory of its own.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn input_path(&self) -> &InputPath {
        &self.path
    }

    /// The rank of the process, if `profiler_info.json` or a file name has it.
    pub fn rank(&self) -> Option<u32> {
        self.rank
    }

    /// Iterates over the files that can be read, by kind. Of several exports, only the newest is
    /// listed.
    pub fn iter_files(&self) -> impl Iterator<Item = (ExportKind, &Path)> {
        self.files.iter().map(|file| (file.kind, &*file.path))
    }

    /// Returns the file of `kind`, or its slices in order.
    pub(crate) fn list_files(&self, kind: ExportKind) -> Vec<InputPath> {
        self.filter_files(kind).map(|file| file.path.clone()).collect()
    }

    /// Iterates over the size in bytes of each file of [`Self::iter_files`].
    pub(crate) fn iter_file_sizes(&self) -> impl Iterator<Item = u64> {
        self.files.iter().map(|file| file.path.get_size().unwrap_or(0))
    }

    /// Returns the total size of the files in bytes.
    pub fn get_total_size(&self) -> u64 {
        self.iter_file_sizes().fold(0, u64::saturating_add)
    }

    /// Whether the directory has the name that a collector gave it, which identifies the run.
    pub(crate) fn has_run_name(&self) -> bool {
        discovery::has_run_name(&self.path)
    }

    fn filter_files(&self, kind: ExportKind) -> impl Iterator<Item = &ExportFile> {
        self.files.iter().filter(move |file| file.kind == kind)
    }
}
