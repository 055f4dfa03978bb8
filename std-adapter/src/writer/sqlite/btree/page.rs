//! Packs cells into pages that can be stored at any position in the file.

use super::varint::{encode_short_varint, get_varint_size, write_varint};

const PAGE_NUMBER_SIZE: usize = 4;
const CELL_POINTER_SIZE: usize = 2;
const LEAF_HEADER_SIZE: usize = 8;

/// The first byte of a B-tree page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PageType {
    IndexInterior = 2,
    TableInterior = 5,
    IndexLeaf = 10,
    TableLeaf = 13,
}

impl PageType {
    fn is_interior(self) -> bool {
        matches!(self, Self::IndexInterior | Self::TableInterior)
    }

    fn has_rowids(self) -> bool {
        matches!(self, Self::TableInterior | Self::TableLeaf)
    }

    fn has_payloads(self) -> bool {
        self != Self::TableInterior
    }
}

/// The contents of a cell. Each [`PageType`] stores only some of the fields.
#[derive(Clone, Copy, Default)]
pub(super) struct PageCell<'a> {
    pub left_child: u32,
    pub rowid: i64,
    pub payload: &'a [u8],
}

/// A B-tree page, and the key that separates it from its right sibling.
pub(super) struct ChildPage {
    /// An index into its [`PageBuffer`] until that is relocated.
    pub page_number: u32,
    /// In a table, the largest rowid of the subtree.
    rowid: i64,
    /// In an index, the entry that follows the subtree.
    payload: Box<[u8]>,
}

impl ChildPage {
    pub fn as_cell(&self) -> PageCell<'_> {
        PageCell { left_child: self.page_number, rowid: self.rowid, payload: &self.payload }
    }
}

/// The sizes in bytes of the fields of a cell, in storage order. An absent field has size 0.
struct CellLayout {
    left_child: usize,
    payload_size: usize,
    rowid: usize,
    local_payload: usize,
    overflow_pointer: usize,
}

impl CellLayout {
    #[inline(always)]
    fn new(page_type: PageType, page_size: usize, cell: PageCell<'_>) -> Self {
        let payload_size = cell.payload.len();
        let local_payload = get_local_payload_size(page_type, page_size, payload_size);
        let rowid = cell.rowid.cast_unsigned();
        let has_payload = page_type.has_payloads();
        Self {
            left_child: if page_type.is_interior() { PAGE_NUMBER_SIZE } else { 0 },
            payload_size: if has_payload { get_varint_size(payload_size as u64) } else { 0 },
            rowid: if page_type.has_rowids() { get_varint_size(rowid) } else { 0 },
            local_payload,
            overflow_pointer: if local_payload < payload_size { PAGE_NUMBER_SIZE } else { 0 },
        }
    }

    #[inline(always)]
    fn get_total_size(&self) -> usize {
        let header_size = self.left_child + self.payload_size + self.rowid;
        header_size + self.local_payload + self.overflow_pointer
    }
}

/// Returns how many bytes of a payload are stored in its cell. The constants are the specification's.
#[inline(always)]
fn get_local_payload_size(page_type: PageType, page_size: usize, payload_size: usize) -> usize {
    let max_size = match page_type {
        PageType::TableLeaf => page_size - 35,
        _ => (page_size - 12) * 64 / 255 - 23,
    };
    if payload_size <= max_size {
        return payload_size;
    }
    let min_size = (page_size - 12) * 32 / 255 - 23;
    let size = min_size + (payload_size - min_size) % (page_size - PAGE_NUMBER_SIZE);
    if size <= max_size { size } else { min_size }
}

/// A page that is being filled. Cell pointers grow from its start, and cells from its end.
struct OpenPage {
    page_type: PageType,
    /// The offset of the page in its buffer. The other offsets are relative to the page.
    start: usize,
    pointers_end: usize,
    cells_start: usize,
}

impl OpenPage {
    /// The fast path for a table leaf, whose contents are `bytes`.
    ///
    /// Returns `false` if the cell has a long header or the page is nearly full.
    #[inline(always)]
    fn try_add_short_row(&mut self, bytes: &mut [u8], cell: PageCell<'_>) -> bool {
        const WORD_SIZE: usize = size_of::<u64>();
        let payload_size = cell.payload.len();
        if get_varint_size(payload_size as u64) > 1
            || payload_size + WORD_SIZE + CELL_POINTER_SIZE > self.get_free_size()
        {
            return false;
        }
        let Some((rowid, rowid_size)) = encode_short_varint(cell.rowid.cast_unsigned()) else {
            return false;
        };
        // The cell header is written as one word, whose leading zeros fall into the free space.
        let header = (payload_size as u64) << (8 * rowid_size) | rowid;
        let payload_start = self.cells_start - payload_size;
        let output = &mut bytes[payload_start - WORD_SIZE..self.cells_start];
        output[..WORD_SIZE].copy_from_slice(&header.to_be_bytes());
        output[WORD_SIZE..].copy_from_slice(cell.payload);
        self.add_pointer(bytes, payload_start - rowid_size - 1);
        true
    }

    /// Records a cell at `cell_start` in the page whose contents are `bytes`.
    #[inline(always)]
    fn add_pointer(&mut self, bytes: &mut [u8], cell_start: usize) {
        let pointer = &mut bytes[self.pointers_end..self.pointers_end + CELL_POINTER_SIZE];
        pointer.copy_from_slice(&(cell_start as u16).to_be_bytes());
        self.pointers_end += CELL_POINTER_SIZE;
        self.cells_start = cell_start;
    }

    #[inline(always)]
    fn get_free_size(&self) -> usize {
        self.cells_start - self.pointers_end
    }
}

/// Consecutive pages of one B-tree level, with their overflow pages.
#[derive(Default)]
pub(super) struct PageBuffer {
    page_size: usize,
    bytes: Vec<u8>,
    /// The offsets in `bytes` of the pointers to overflow pages.
    relocations: Vec<usize>,
    children: Vec<ChildPage>,
}

impl PageBuffer {
    /// Removes all pages, and sets the size of the following ones.
    pub fn reset(&mut self, page_size: usize) {
        self.page_size = page_size;
        self.bytes.clear();
        self.relocations.clear();
        self.children.clear();
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Replaces page indices with page numbers, and moves the B-tree pages' references to `level`.
    pub fn relocate_pages(
        &mut self,
        get_page_number: impl Fn(u32) -> u32,
        level: &mut Vec<ChildPage>,
    ) {
        for offset in self.relocations.drain(..) {
            if let Some(pointer) = self.bytes[offset..].first_chunk_mut() {
                *pointer = get_page_number(u32::from_be_bytes(*pointer)).to_be_bytes();
            }
        }
        for child in self.children.drain(..) {
            level.push(ChildPage { page_number: get_page_number(child.page_number), ..child });
        }
    }

    /// Packs `rows`, each a rowid and a record, into table leaves. The rowids must ascend.
    #[inline(never)]
    pub fn pack_rows<'a>(&mut self, rows: impl Iterator<Item = (i64, &'a [u8])>) {
        let mut cells = rows.map(|(rowid, payload)| PageCell { left_child: 0, rowid, payload });
        let mut page = self.open_page(PageType::TableLeaf);
        let mut separator = PageCell::default();
        loop {
            let bytes = &mut self.bytes[page.start..][..self.page_size];
            let mut next_cell = cells.next();
            while let Some(cell) = next_cell
                && page.try_add_short_row(bytes, cell)
            {
                separator.rowid = cell.rowid;
                next_cell = cells.next();
            }
            let Some(cell) = next_cell else { break };
            let layout = CellLayout::new(PageType::TableLeaf, self.page_size, cell);
            if layout.get_total_size() + CELL_POINTER_SIZE > page.get_free_size() {
                self.close_page(page, separator);
                page = self.open_page(PageType::TableLeaf);
            }
            self.add_cell(&mut page, cell, layout);
            separator.rowid = cell.rowid;
        }
        self.close_page(page, separator);
    }

    /// Packs at least two `cells` into index leaves or interior pages.
    ///
    /// The cell that follows each page, and thus the last cell, belongs to the parent level.
    #[inline]
    pub fn pack_separated_cells<'a>(
        &mut self,
        page_type: PageType,
        cell_count: usize,
        get_cell: impl Fn(usize) -> PageCell<'a>,
    ) {
        let last_index = cell_count - 1;
        let mut page = self.open_page(page_type);
        for index in 0..last_index {
            let cell = get_cell(index);
            let layout = CellLayout::new(page_type, self.page_size, cell);
            let mut required_size = layout.get_total_size() + CELL_POINTER_SIZE;
            if index + 2 == last_index {
                // If the next cell became a separator, the last page would be empty.
                let next_layout = CellLayout::new(page_type, self.page_size, get_cell(index + 1));
                required_size += next_layout.get_total_size() + CELL_POINTER_SIZE;
            }
            if required_size <= page.get_free_size() {
                self.add_cell(&mut page, cell, layout);
            } else {
                self.close_page(page, cell);
                page = self.open_page(page_type);
            }
        }
        self.close_page(page, get_cell(last_index));
    }

    /// Appends a page of zeros and returns its offset.
    fn allocate_page(&mut self) -> usize {
        let start = self.bytes.len();
        self.bytes.resize(start + self.page_size, 0);
        start
    }

    #[inline]
    fn open_page(&mut self, page_type: PageType) -> OpenPage {
        let start = self.allocate_page();
        OpenPage {
            page_type,
            start,
            pointers_end: get_header_size(page_type),
            cells_start: self.page_size,
        }
    }

    #[inline(always)]
    fn add_cell(&mut self, page: &mut OpenPage, cell: PageCell<'_>, layout: CellLayout) {
        let cell_end = page.start + page.cells_start;
        page.add_pointer(&mut self.bytes[page.start..], page.cells_start - layout.get_total_size());
        let output = &mut self.bytes[page.start + page.cells_start..cell_end];
        let (left_child, output) = output.split_at_mut(layout.left_child);
        let (payload_size, output) = output.split_at_mut(layout.payload_size);
        let (rowid, output) = output.split_at_mut(layout.rowid);
        if !left_child.is_empty() {
            left_child.copy_from_slice(&cell.left_child.to_be_bytes());
        }
        write_varint(payload_size, cell.payload.len() as u64);
        write_varint(rowid, cell.rowid.cast_unsigned());
        let (local_payload, overflow) = cell.payload.split_at(layout.local_payload);
        output[..local_payload.len()].copy_from_slice(local_payload);
        if !overflow.is_empty() {
            self.add_overflow_pages(cell_end - PAGE_NUMBER_SIZE, overflow);
        }
    }

    /// Stores `overflow` in a linked list of pages, whose head pointer is at `pointer_offset`.
    #[cold]
    fn add_overflow_pages(&mut self, mut pointer_offset: usize, overflow: &[u8]) {
        for contents in overflow.chunks(self.page_size - PAGE_NUMBER_SIZE) {
            let start = self.allocate_page();
            let pointer = ((start / self.page_size) as u32).to_be_bytes();
            self.bytes[pointer_offset..][..PAGE_NUMBER_SIZE].copy_from_slice(&pointer);
            self.relocations.push(pointer_offset);
            self.bytes[start + PAGE_NUMBER_SIZE..][..contents.len()].copy_from_slice(contents);
            pointer_offset = start;
        }
    }

    /// Writes the header of `page`. The left child of `separator` becomes its rightmost child.
    #[inline(always)]
    fn close_page(&mut self, page: OpenPage, separator: PageCell<'_>) {
        let header_size = get_header_size(page.page_type);
        let cell_count = (page.pointers_end - header_size) / CELL_POINTER_SIZE;
        let header = &mut self.bytes[page.start..][..header_size];
        write_page_header(header, page.page_type, cell_count, page.cells_start);
        if page.page_type.is_interior() {
            header[LEAF_HEADER_SIZE..].copy_from_slice(&separator.left_child.to_be_bytes());
        }
        self.children.push(ChildPage {
            page_number: (page.start / self.page_size) as u32,
            rowid: separator.rowid,
            payload: separator.payload.into(),
        });
    }
}

fn get_header_size(page_type: PageType) -> usize {
    LEAF_HEADER_SIZE + if page_type.is_interior() { PAGE_NUMBER_SIZE } else { 0 }
}

/// Writes the fields that all page types have into `header`, which must contain zeros.
pub(super) fn write_page_header(
    header: &mut [u8],
    page_type: PageType,
    cell_count: usize,
    cells_start: usize,
) {
    header[0] = page_type as u8;
    header[3..5].copy_from_slice(&(cell_count as u16).to_be_bytes());
    header[5..7].copy_from_slice(&(cells_start as u16).to_be_bytes());
}
