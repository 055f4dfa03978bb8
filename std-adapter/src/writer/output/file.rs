//! The states of one output file: open, staged and published.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::write_behind::WriteBehind;
use crate::base::Result;
use crate::base::error::PathContext;
use crate::base::temporary::TemporaryPath;
use crate::base::timing::Counter;

/// An open file that has a temporary name.
#[derive(Debug)]
pub(crate) struct TemporaryFile {
    file: File,
    path: TemporaryPath,
    /// The path that errors report.
    destination: PathBuf,
    size: u64,
    write_behind: Option<WriteBehind>,
}

impl TemporaryFile {
    /// Creates an empty file in the directory of `destination`, so that renaming it is atomic.
    pub(super) fn create(destination: PathBuf, write_behind: Option<WriteBehind>) -> Result<Self> {
        let directory = destination.parent().unwrap_or(&destination);
        let (file, path) = TemporaryPath::create(directory)
            .map_err(|error| super::explain_creation_error(&destination, error))?;
        Ok(Self { file, path, destination, size: 0, write_behind })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).with_path(&self.destination)?;
        self.record_size(self.size + bytes.len() as u64);
        Ok(())
    }

    /// Accounts for bytes that were appended through another handle.
    #[cfg(feature = "sqlite")]
    pub fn refresh_size(&mut self) {
        if self.write_behind.is_some()
            && let Ok(metadata) = self.file.metadata()
        {
            self.record_size(metadata.len());
        }
    }

    fn record_size(&mut self, size: u64) {
        if let Some(write_behind) = &self.write_behind {
            write_behind.schedule_eviction(self.path.path(), self.size..size);
        }
        self.size = size;
    }

    /// Returns the temporary path and the destination.
    #[cfg(feature = "sqlite")]
    pub fn get_paths(&self) -> (PathBuf, PathBuf) {
        (self.path.path().into(), self.destination.clone())
    }

    /// Closes the file.
    pub(super) fn into_path(self) -> TemporaryPath {
        self.path
    }
}

/// A complete file that still has its temporary name.
#[derive(Debug)]
pub(crate) struct StagedFile {
    pub temporary: TemporaryPath,
    pub destination: PathBuf,
}

impl StagedFile {
    pub fn size(&self) -> Result<u64> {
        Ok(self.temporary.path().metadata().with_path(&self.destination)?.len())
    }

    /// Renames the file to `destination`.
    pub fn persist(self) -> Result<OutputFile> {
        let size = self.size()?;
        self.temporary.persist(&self.destination).with_path(&self.destination)?;
        Counter::FilesWritten.add(1);
        Counter::BytesWritten.add(size as usize);
        Ok(OutputFile { path: self.destination, bytes: size })
    }
}

/// A complete output file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputFile {
    /// The final path.
    pub path: PathBuf,
    /// The file size in bytes.
    pub bytes: u64,
}

/// Writes `bytes` to `path` atomically.
///
/// Follows a symbolic link. A terminal or a pipe cannot be replaced, and is written directly.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    if path.exists() && !path.is_file() {
        return fs::write(path, bytes).with_path(path);
    }
    replace_file(&path.canonicalize().unwrap_or_else(|_| path.into()), bytes)
}

/// Atomically replaces the directory entry at `path` with a file that contains `bytes`.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = TemporaryFile::create(path.into(), None)?;
    file.append(bytes)?;
    file.path.persist(path).with_path(path)
}
