//! Appends pages to a database file and assigns their numbers.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use super::BtreeError;
use super::page::{ChildPage, PageBuffer, PageType, write_page_header};

/// SQLite reserves the page at this offset for file locks.
const LOCK_BYTE_OFFSET: usize = 1 << 30;
const MAX_PAGE_COUNT: usize = u32::MAX as usize - 1;
const FILE_HEADER_SIZE: usize = 100;

/// A database file with an empty schema, to which B-trees are appended.
pub(crate) struct PageFile {
    file: File,
    page_size: usize,
    page_count: u32,
}

impl PageFile {
    /// Writes page 1 to the empty `file`. `page_size` is a power of two from 512 to 32,768.
    pub fn new(mut file: File, page_size: u16) -> Result<Self, BtreeError> {
        file.write_all(&create_first_page(page_size))?;
        Ok(Self { file, page_size: page_size.into(), page_count: 1 })
    }

    pub fn page_size(&self) -> usize {
        self.page_size
    }

    pub fn page_count(&self) -> u32 {
        self.page_count
    }

    /// Truncates or extends the file to `page_count` pages.
    pub fn set_page_count(&mut self, page_count: u32) -> Result<(), BtreeError> {
        self.file.set_len(u64::from(page_count) * self.page_size as u64)?;
        self.file.seek(SeekFrom::End(0))?;
        self.page_count = page_count;
        Ok(())
    }

    /// Appends the pages of `buffer`, and adds those that are not overflow pages to `level`.
    pub(super) fn append_pages(
        &mut self,
        buffer: &mut PageBuffer,
        level: &mut Vec<ChildPage>,
    ) -> Result<(), BtreeError> {
        let added_count = buffer.as_bytes().len() / self.page_size;
        if added_count >= MAX_PAGE_COUNT - self.page_count as usize {
            return Err(BtreeError::SizeLimit);
        }
        // The index in `buffer` of the page that would be stored in the lock-byte page.
        let lock_index = ((LOCK_BYTE_OFFSET / self.page_size) as u32)
            .checked_sub(self.page_count)
            .filter(|&index| (index as usize) < added_count);
        let first_number = self.page_count + 1;
        buffer.relocate_pages(
            |index| first_number + index + u32::from(lock_index.is_some_and(|lock| index >= lock)),
            level,
        );
        let mut bytes = buffer.as_bytes();
        if let Some(lock_index) = lock_index {
            let (preceding, following) = bytes.split_at(lock_index as usize * self.page_size);
            self.write_pages(preceding)?;
            self.write_pages(&vec![0; self.page_size])?;
            bytes = following;
        }
        self.write_pages(bytes)
    }

    fn write_pages(&mut self, bytes: &[u8]) -> Result<(), BtreeError> {
        self.file.write_all(bytes)?;
        self.page_count += (bytes.len() / self.page_size) as u32;
        Ok(())
    }

    /// Appends the levels above the non-empty `level`, and returns the number of the root page.
    pub(super) fn append_interior_levels(
        &mut self,
        page_type: PageType,
        mut level: Vec<ChildPage>,
    ) -> Result<u32, BtreeError> {
        let mut buffer = PageBuffer::default();
        while level.len() > 1 {
            buffer.reset(self.page_size);
            buffer.pack_separated_cells(page_type, level.len(), |index| level[index].as_cell());
            level.clear();
            self.append_pages(&mut buffer, &mut level)?;
        }
        Ok(level[0].page_number)
    }
}

/// Returns the file header followed by an empty `sqlite_schema` table.
///
/// The page count is 0, so SQLite derives it from the file size and stores it on its first write.
fn create_first_page(page_size: u16) -> Vec<u8> {
    let fields: [(usize, &[u8]); 7] = [
        (0, b"SQLite format 3\0"),
        (16, &page_size.to_be_bytes()),
        (18, &[1, 1]),             // Write and read versions: rollback journal.
        (21, &[64, 32, 32]),       // Payload fractions, which are fixed.
        (40, &1u32.to_be_bytes()), // Schema cookie.
        (44, &4u32.to_be_bytes()), // Schema format.
        (56, &1u32.to_be_bytes()), // Text encoding: UTF-8.
    ];
    let mut page = vec![0; page_size.into()];
    for (offset, bytes) in fields {
        page[offset..][..bytes.len()].copy_from_slice(bytes);
    }
    write_page_header(&mut page[FILE_HEADER_SIZE..], PageType::TableLeaf, 0, page_size.into());
    page
}
