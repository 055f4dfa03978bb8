//! Formats cells as text.

mod numbers;

pub(super) use self::numbers::{
    append_prefix, append_thousandths, append_unsigned, try_append_number,
};
use crate::base::strings::ABSENT;
use crate::base::{StringId, Strings};
use crate::table::Cell;

/// Appends a string, escaped so that the format interprets it only as text.
pub(crate) type EscapeFn = fn(&mut Vec<u8>, &str);

/// Strings up to this length, which are the majority, are copied as one fixed-size block.
const COPY_BLOCK_SIZE: usize = 48;

/// Formats cells for one format. Interned strings are escaped once, in advance.
pub(crate) struct CellFormatter {
    escape: EscapeFn,
    /// The escaped strings, followed by [`COPY_BLOCK_SIZE`] bytes of padding.
    bytes: Vec<u8>,
    /// The start of each string in `bytes`, and the end of the last.
    offsets: Vec<usize>,
}

impl CellFormatter {
    pub fn new(strings: &Strings, escape: EscapeFn) -> Self {
        let mut bytes = Vec::new();
        let mut offsets = vec![0];
        for text in strings.iter() {
            escape(&mut bytes, text);
            offsets.push(bytes.len());
        }
        bytes.extend([0; COPY_BLOCK_SIZE]);
        Self { escape, bytes, offsets }
    }

    /// Creates a formatter for a binary format.
    pub fn without_escaping(strings: &Strings) -> Self {
        Self::new(strings, |buffer, text| buffer.extend(text.as_bytes()))
    }

    /// Appends `cell`, with no quotes other than those of the escape function.
    #[inline(always)]
    pub fn append_cell(&self, buffer: &mut Vec<u8>, cell: Cell<'_>) {
        match cell {
            Cell::Interned(string_id) => self.append_interned(buffer, string_id),
            Cell::Static(text) => buffer.extend_from_slice(text.as_bytes()),
            Cell::Text(text) => (self.escape)(buffer, text),
            Cell::Blank => {}
            _ if try_append_number(buffer, cell) => {}
            _ => buffer.extend_from_slice(ABSENT.as_bytes()),
        }
    }

    /// Appends the concatenation of `cells`.
    #[inline(always)]
    pub fn append_cells(&self, buffer: &mut Vec<u8>, cells: &[Cell<'_>]) {
        for &cell in cells {
            self.append_cell(buffer, cell);
        }
    }

    /// Replaces the contents of `buffer` with the concatenation of `cells`, and returns it.
    pub fn format_cells<'b>(&self, buffer: &'b mut Vec<u8>, cells: &[Cell<'_>]) -> &'b [u8] {
        buffer.clear();
        self.append_cells(buffer, cells);
        buffer
    }

    #[inline(always)]
    pub fn append_interned(&self, buffer: &mut Vec<u8>, string_id: StringId) {
        let start = self.offsets[string_id.index()];
        let end = self.offsets[string_id.index() + 1];
        let length = end - start;
        match self.bytes[start..].first_chunk::<COPY_BLOCK_SIZE>() {
            Some(block) if length <= COPY_BLOCK_SIZE => append_prefix(buffer, block, length),
            _ => buffer.extend_from_slice(&self.bytes[start..end]),
        }
    }
}

/// Appends `text` as a JSON string without the enclosing quotes.
pub(super) fn escape_json(buffer: &mut Vec<u8>, text: &str) {
    let start_offset = buffer.len();
    serde_json::to_writer(&mut *buffer, text).expect("writing to a `Vec` cannot fail");
    buffer.remove(start_offset);
    buffer.pop();
}
