//! Reads the members of a tar stream.

use std::cell::Cell;
use std::io::{self, Read};

use tar::EntryType;

use super::extractor::{ExtractionResult, Extractor};

/// The most bytes of headers before a member. The tar crate holds extended headers in memory.
const MAX_HEADER_SIZE: u64 = 1 << 20;

pub(super) fn extract_tar(stream: impl Read, extractor: &mut Extractor) -> ExtractionResult {
    let allowance = Cell::new(MAX_HEADER_SIZE);
    let mut archive = tar::Archive::new(StrictReader { stream, allowance: &allowance });
    for entry in archive.entries()? {
        let mut entry = entry?;
        let header_size = MAX_HEADER_SIZE - allowance.replace(u64::MAX);
        extractor.reserve_size(header_size)?;
        extract_entry(&mut entry, extractor)?;
        allowance.set(MAX_HEADER_SIZE);
    }
    // The checksum of a compressed stream follows the padding after the end marker.
    extractor.skip_contents(archive.into_inner().stream)
}

fn extract_entry(
    entry: &mut tar::Entry<'_, impl Read>,
    extractor: &mut Extractor,
) -> ExtractionResult {
    let name = entry.path_bytes().into_owned();
    let target = entry.link_name_bytes().unwrap_or_default().into_owned();
    match entry.header().entry_type() {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            return extractor.add_file(&name, entry.size(), entry);
        }
        EntryType::Directory => extractor.add_directory(&name)?,
        EntryType::Link => extractor.add_hard_link(&name, &target)?,
        EntryType::Symlink => extractor.add_symbolic_link(&name, &target)?,
        _ => {}
    }
    extractor.skip_contents(entry)
}

/// Fails after `allowance` bytes, and at the end of `stream`, which the tar crate would accept in
/// place of the end marker.
struct StrictReader<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for StrictReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        if length == 0 && !buffer.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let allowance = self.allowance.get().checked_sub(length as u64).ok_or_else(|| {
            io::Error::other(format!("header size exceeds the limit of {MAX_HEADER_SIZE} bytes"))
        })?;
        self.allowance.set(allowance);
        Ok(length)
    }
}
