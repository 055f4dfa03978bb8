//! The contents of a file, mapped unless it is small.

use std::io::{self, Read};
use std::ops::Deref;

use super::InputPath;
use super::archive::Archive;
use super::map::FileMap;
use crate::base::Result;
use crate::base::error::PathContext;
use crate::base::timing::Counter;

/// Below this file size, reading is cheaper than creating a map.
const MIN_MAP_SIZE: u64 = 64 << 10;

/// Below this length, [`InputBytes::copy_to`] copies from the map instead of reading the file.
const MIN_READ_LENGTH: usize = 4 << 10;

/// The contents of a file.
#[derive(Debug)]
pub(crate) struct InputBytes(Storage);

impl Default for InputBytes {
    fn default() -> Self {
        Self(Storage::Heap(Vec::new()))
    }
}

#[derive(Debug)]
enum Storage {
    MappedFile { map: FileMap, path: InputPath },
    MappedMember(FileMap),
    Heap(Vec<u8>),
}

impl InputPath {
    /// Maps or reads a listed file. If it was deleted since, or is a dangling link, it is empty.
    ///
    /// The bytes change to zeros if the file is truncated. Use them within
    /// [`run_checked`](Self::run_checked).
    pub fn load(&self) -> Result<InputBytes> {
        let storage = match self.get_archive() {
            Some(archive) => self.load_member(archive),
            None => self.load_file(),
        };
        let bytes = InputBytes(match storage {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Storage::Heap(Vec::new()),
            result => result.with_path(self)?,
        });
        Counter::BytesRead.add(bytes.len());
        Ok(bytes)
    }

    fn load_file(&self) -> io::Result<Storage> {
        let file = self.open_regular_file()?;
        let metadata = file.metadata()?;
        let fault_flag = self.origin.load_log.record_load(self, &metadata);
        if metadata.len() < MIN_MAP_SIZE {
            return read_to_heap(file, metadata.len());
        }
        let map = FileMap::new(&file, 0, metadata.len(), fault_flag)?;
        Ok(Storage::MappedFile { map, path: self.clone() })
    }

    fn load_member(&self, archive: &Archive) -> io::Result<Storage> {
        let extent = archive.get_extent(self)?;
        if extent.size < MIN_MAP_SIZE {
            return read_to_heap(archive.spool.open_member(extent), extent.size);
        }
        let spool_file = archive.spool.lock_file();
        let fault_flag = self.origin.load_log.record_load(self, &spool_file.metadata()?);
        FileMap::new(&spool_file, extent.offset, extent.size, fault_flag).map(Storage::MappedMember)
    }
}

fn read_to_heap(reader: impl Read, size: u64) -> io::Result<Storage> {
    let mut bytes = Vec::with_capacity(size as usize);
    reader.take(size).read_to_end(&mut bytes)?;
    Ok(Storage::Heap(bytes))
}

impl InputBytes {
    /// Fills `buffer` with the bytes that start at `offset`, which must be in bounds.
    ///
    /// Reading a file takes as long as faulting in the pages of its map, and also fills the CPU
    /// cache. For a long range, the map is therefore used only if the file has been deleted.
    pub fn copy_to(&self, offset: usize, buffer: &mut [u8]) {
        if let Storage::MappedFile { path, .. } = &self.0
            && buffer.len() >= MIN_READ_LENGTH
            && let Ok(mut file) = path.open_at(offset as u64)
            && file.read_exact(buffer).is_ok()
        {
            return;
        }
        buffer.copy_from_slice(&self[offset..][..buffer.len()]);
    }
}

impl Deref for InputBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::MappedFile { map, .. } | Storage::MappedMember(map) => map,
            Storage::Heap(bytes) => bytes,
        }
    }
}
