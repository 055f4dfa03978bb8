//! Output files, which are written under temporary names and then renamed together.

mod file;
mod write_behind;

use std::fs;
use std::path::{Path, PathBuf};

pub use self::file::OutputFile;
pub(crate) use self::file::{StagedFile, TemporaryFile, replace_file, write_file};
use self::write_behind::WriteBehind;
use crate::base::error::PathContext;
use crate::base::temporary::TemporaryPath;
use crate::base::{Error, Result};
use crate::input::check_output_directory;

/// The files of one format. Dropping the set deletes them.
#[derive(Debug)]
pub(crate) struct OutputFileSet {
    directory: PathBuf,
    /// The part of each file name after its stem, including the extension.
    suffix: String,
    write_behind: Option<WriteBehind>,
    staged_files: Vec<StagedFile>,
}

impl OutputFileSet {
    pub fn new(directory: &Path, suffix: String) -> Self {
        Self { directory: directory.into(), suffix, write_behind: None, staged_files: Vec::new() }
    }

    #[cfg(feature = "parquet")]
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Evicts the files from the page cache while they are written.
    pub fn enable_write_behind(&mut self) -> Result<()> {
        self.write_behind = Some(WriteBehind::new().with_path(&self.directory)?);
        Ok(())
    }

    /// Creates an empty temporary file for `stem`, and the directory if it is absent.
    pub fn create_file(&self, stem: &str) -> Result<TemporaryFile> {
        create_directory(&self.directory)?;
        TemporaryFile::create(self.build_path(stem), self.write_behind.clone())
    }

    /// Closes the complete `file` and adds it to the set.
    pub fn stage_file(&mut self, stem: &str, file: TemporaryFile) {
        self.stage_path(stem, file.into_path());
    }

    /// Adds the complete slices of `file` to the set. They are numbered if there are several.
    pub(super) fn stage_slices(&mut self, stem: &str, file: SlicedFile) {
        let Some(last_slice) = file.open_slice else { return };
        let mut paths = file.closed_slices;
        if paths.is_empty() {
            return self.stage_file(stem, last_slice);
        }
        paths.push(last_slice.into_path());
        for (index, path) in paths.into_iter().enumerate() {
            self.stage_path(&format!("{stem}_slice_{index}"), path);
        }
    }

    pub fn into_staged_files(self) -> Vec<StagedFile> {
        self.staged_files
    }

    fn stage_path(&mut self, stem: &str, temporary: TemporaryPath) {
        self.staged_files.push(StagedFile { temporary, destination: self.build_path(stem) });
    }

    fn build_path(&self, stem: &str) -> PathBuf {
        self.directory.join(format!("{stem}{}", self.suffix))
    }
}

/// A file that is split into slices. Only the last is open, since there can be thousands.
#[derive(Debug, Default)]
pub(super) struct SlicedFile {
    closed_slices: Vec<TemporaryPath>,
    open_slice: Option<TemporaryFile>,
}

impl SlicedFile {
    pub fn has_open_slice(&self) -> bool {
        self.open_slice.is_some()
    }

    /// Appends `bytes` to the open slice. Does nothing before the first slice is started.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.open_slice {
            Some(slice) => slice.append(bytes),
            None => Ok(()),
        }
    }

    /// Closes the open slice, if any, and opens the next.
    pub fn start_slice(&mut self, output: &OutputFileSet, stem: &str) -> Result<()> {
        if let Some(slice) = self.open_slice.take() {
            self.closed_slices.push(slice.into_path());
        }
        self.open_slice = Some(output.create_file(stem)?);
        Ok(())
    }
}

pub(crate) fn create_directory(path: &Path) -> Result<()> {
    check_output_directory(path)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o750);
    builder.recursive(true).create(path).map_err(|error| explain_creation_error(path, error))
}

/// Adds the remedy to the `error` of creating `path`, if its directory is not writable.
fn explain_creation_error(path: &Path, error: std::io::Error) -> Error {
    use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
    match error.kind() {
        PermissionDenied | ReadOnlyFilesystem => {
            Error::new(path, format!("{error}; choose a writable location with -o"))
        }
        _ => Error::new(path, error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn write_behind_preserves_contents() {
        let directory = tempfile::tempdir().unwrap();
        let mut output = OutputFileSet::new(directory.path(), ".csv".into());
        output.enable_write_behind().unwrap();
        let mut file = output.create_file("large").unwrap();
        let chunks = [1, 2, 3].map(|byte| vec![byte; 13 << 20]);
        for chunk in &chunks {
            file.append(chunk).unwrap();
        }
        output.stage_file("large", file);
        let path = output.into_staged_files().remove(0).persist().unwrap().path;
        // `assert_eq!` would print 39 MiB.
        assert!(fs::read(path).unwrap() == chunks.concat());
    }
}
