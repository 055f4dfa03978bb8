//! Detects that a file was truncated after it was loaded.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::InputPath;
use super::map::FaultFlag;
use crate::base::{Error, Result};

/// The files that were loaded from one input.
#[derive(Debug, Default)]
pub(super) struct LoadLog(Mutex<BTreeMap<PathBuf, LoadedFile>>);

#[derive(Debug, Default)]
struct LoadedFile {
    /// The largest size in bytes at which the file was loaded.
    size: u64,
    inode: u64,
    fault_flag: FaultFlag,
}

impl LoadLog {
    /// Records that the file at `path` is loaded, and returns the flag for its map.
    pub fn record_load(&self, path: &Path, metadata: &Metadata) -> FaultFlag {
        let mut files = self.lock_files();
        let file = files.entry(path.into()).or_default();
        file.size = file.size.max(metadata.len());
        file.inode = get_inode(metadata);
        file.fault_flag.clone()
    }

    fn lock_files(&self) -> MutexGuard<'_, BTreeMap<PathBuf, LoadedFile>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LoadedFile {
    /// The last page of a truncated file reads as zeros without a fault, so the size is compared
    /// too. A file that was deleted or replaced keeps its contents.
    fn is_truncated(&self, path: &Path) -> bool {
        self.fault_flag.load(Ordering::SeqCst)
            || path
                .metadata()
                .is_ok_and(|current| get_inode(&current) == self.inode && current.len() < self.size)
    }
}

#[cfg(unix)]
fn get_inode(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::ino(metadata)
}

#[cfg(not(unix))]
fn get_inode(_: &Metadata) -> u64 {
    0
}

impl InputPath {
    /// Fails if a file at or under this path was truncated after it was loaded.
    pub fn check_loaded_files(&self) -> Result<()> {
        let files = self.origin.load_log.lock_files();
        let descendants = files.range(self.path.clone()..);
        for (path, file) in descendants.take_while(|(path, _)| path.starts_with(&self.path)) {
            if file.is_truncated(path) {
                let message =
                    "was truncated or became unreadable while in use; open the dump again";
                return Err(Error::new(path, message));
            }
        }
        Ok(())
    }

    /// Runs `operation`, and [checks the files](Self::check_loaded_files) before and after it. Their
    /// error replaces the result, or a panic that the changed bytes caused.
    pub fn run_checked<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_loaded_files()?;
        let outcome = catch_unwind(AssertUnwindSafe(operation));
        self.check_loaded_files()?;
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
