//! The temporary file that holds the decompressed members of an archive.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The location of a member in a [`Spool`].
#[derive(Clone, Copy, Debug)]
pub(in crate::input) struct Extent {
    pub offset: u64,
    pub size: u64,
}

/// An append-only file without a name. The system deletes it however the process ends.
#[derive(Clone, Debug)]
pub(in crate::input) struct Spool(Arc<Mutex<File>>);

impl Spool {
    pub(super) fn create() -> io::Result<Self> {
        Ok(Self(Arc::new(Mutex::new(tempfile::tempfile()?))))
    }

    pub(super) fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.lock_file();
        file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)
    }

    pub fn lock_file(&self) -> MutexGuard<'_, File> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open_member(&self, extent: Extent) -> MemberReader {
        MemberReader { spool: self.clone(), extent, position: 0 }
    }
}

/// Reads one member of a [`Spool`].
#[derive(Debug)]
pub(in crate::input) struct MemberReader {
    spool: Spool,
    extent: Extent,
    /// Relative to the start of the member.
    position: u64,
}

impl Read for MemberReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.extent.size {
            return Ok(0);
        }
        let mut file = self.spool.lock_file();
        file.seek(SeekFrom::Start(self.extent.offset + self.position))?;
        let length = (&*file).take(self.extent.size - self.position).read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for MemberReader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.extent.size.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
