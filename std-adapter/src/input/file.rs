//! Opens and reads input files.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use super::InputPath;
use crate::base::error::PathContext;
use crate::base::temporary::TemporaryPath;
use crate::base::{Error, Result};

/// An open file or archive member.
pub(super) trait InputReader: Read + Seek + Send {}

impl<R: Read + Seek + Send> InputReader for R {}

/// The file system path of an input file, valid until this value is dropped.
#[derive(Debug)]
pub(crate) enum LocalFile {
    Original(PathBuf),
    MemberCopy(TemporaryPath),
}

impl Deref for LocalFile {
    type Target = Path;

    fn deref(&self) -> &Path {
        match self {
            Self::Original(path) => path,
            Self::MemberCopy(copy) => copy.path(),
        }
    }
}

impl InputPath {
    /// Opens the file for unbuffered reading.
    pub fn open(&self) -> Result<impl Read + Seek + Send + use<>> {
        self.open_reader().with_path(self)
    }

    /// Whether the path exists, but is no regular file or lacks read permission.
    pub fn is_unreadable_file(&self) -> bool {
        self.open_reader().is_err_and(|error| {
            error.kind() == io::ErrorKind::PermissionDenied || self.exists() && !self.is_file()
        })
    }

    /// Provides the file to a library that opens files by path. A member of an archive is copied.
    #[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
    pub fn to_local_file(&self) -> Result<LocalFile> {
        let mut reader = self.open()?;
        if !self.is_in_archive() {
            return Ok(LocalFile::Original(self.path.clone()));
        }
        let directory = tempfile::env::temp_dir();
        let (mut file, copy) = TemporaryPath::create(&directory).with_path(&directory)?;
        io::copy(&mut reader, &mut file).with_path(&directory)?;
        Ok(LocalFile::MemberCopy(copy))
    }

    /// Reads the whole file.
    pub fn read(&self) -> Result<Vec<u8>> {
        self.read_range(0, u64::MAX)
    }

    /// Reads the whole file, or fails if it has more than `max_size` bytes.
    pub fn read_with_limit(&self, max_size: u64) -> Result<Vec<u8>> {
        let bytes = self.read_range(0, max_size.saturating_add(1))?;
        if bytes.len() as u64 > max_size {
            let message = format!("file size exceeds the limit of {max_size} bytes");
            return Err(Error::new(self, message));
        }
        Ok(bytes)
    }

    /// Reads at most `max_length` bytes, starting at `offset`.
    pub fn read_range(&self, offset: u64, max_length: u64) -> Result<Vec<u8>> {
        let file = self.open_at(offset).with_path(self)?;
        let mut bytes = Vec::new();
        file.take(max_length).read_to_end(&mut bytes).with_path(self)?;
        Ok(bytes)
    }

    pub(super) fn open_at(&self, offset: u64) -> io::Result<Box<dyn InputReader>> {
        let mut reader = self.open_reader()?;
        reader.seek(SeekFrom::Start(offset))?;
        Ok(reader)
    }

    fn open_reader(&self) -> io::Result<Box<dyn InputReader>> {
        Ok(match self.get_archive() {
            Some(archive) => Box::new(archive.spool.open_member(archive.get_extent(self)?)),
            None => Box::new(self.open_regular_file()?),
        })
    }

    /// Opens a path that is not in an archive.
    pub(super) fn open_regular_file(&self) -> io::Result<File> {
        if !self.path.metadata()?.is_file() {
            return Err(create_file_type_error());
        }
        File::open(&self.path)
    }
}

pub(super) fn create_file_type_error() -> io::Error {
    io::Error::other("not a regular file")
}
