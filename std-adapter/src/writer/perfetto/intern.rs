//! Assigns ids to the strings of a chunk.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;

use super::proto::InternedString;
use crate::base::IndexSet;
use crate::table::Cell;
use crate::writer::text::CellFormatter;

const CACHE_SLOT_COUNT: usize = 1024;

/// Returns the 1-based id of `text` in `texts`, and inserts it if it is absent.
pub fn intern_text(texts: &mut IndexSet<Vec<u8>>, text: &[u8]) -> u64 {
    let index = texts.get_index_of(text).unwrap_or_else(|| texts.insert_full(text.into()).0);
    index as u64 + 1
}

/// Returns a nonzero key that only cells with the same text have, if `cell` is a static or an
/// interned string.
#[inline(always)]
fn get_cache_key(cell: &Cell<'_>) -> Option<u128> {
    match cell {
        Cell::Static(text) => Some((text.as_ptr().addr() as u128) << 64 | text.len() as u128),
        Cell::Interned(string_id) => Some(string_id.index() as u128 + 1),
        _ => None,
    }
}

/// Interns concatenations of cells. Those of at most `N` cells are cached.
pub struct CellInterner<'a, const N: usize> {
    formatter: &'a CellFormatter,
    texts: IndexSet<Vec<u8>>,
    /// A direct-mapped cache of ids, which avoids formatting and hashing a text again. An empty
    /// slot has the id 0.
    cache: Box<[([u128; N], u64); CACHE_SLOT_COUNT]>,
    buffer: Vec<u8>,
}

impl<'a, const N: usize> CellInterner<'a, N> {
    pub fn new(formatter: &'a CellFormatter) -> Self {
        let cache = Box::new([([0; N], 0); CACHE_SLOT_COUNT]);
        Self { formatter, texts: IndexSet::default(), cache, buffer: Vec::new() }
    }

    /// Returns the id of the concatenation of `cells`.
    #[inline(always)]
    pub fn intern_cells(&mut self, cells: &[Cell<'_>]) -> u64 {
        let mut keys = [0; N];
        let mut hasher = FixedState::default().build_hasher();
        for (index, cell) in cells.iter().enumerate() {
            let Some(key) = get_cache_key(cell).filter(|_| index < N) else {
                return self.intern_uncached(cells);
            };
            keys[index] = key;
            key.hash(&mut hasher);
        }
        let slot_index = hasher.finish() as usize % CACHE_SLOT_COUNT;
        match self.cache[slot_index] {
            (cached_keys, id @ 1..) if cached_keys == keys => id,
            _ => {
                let id = self.intern_uncached(cells);
                self.cache[slot_index] = (keys, id);
                id
            }
        }
    }

    #[inline(never)]
    fn intern_uncached(&mut self, cells: &[Cell<'_>]) -> u64 {
        intern_text(&mut self.texts, self.formatter.format_cells(&mut self.buffer, cells))
    }

    pub fn into_entries(self) -> Vec<InternedString> {
        (1..).zip(self.texts).map(|(id, text)| InternedString { id, text }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Strings;

    #[test]
    fn assigns_one_id_to_each_distinct_text() {
        let formatter = CellFormatter::without_escaping(&Strings::default());
        let mut interner = CellInterner::<2>::new(&formatter);
        let text = "abc";
        let [prefix, suffix] = [&text[..1], &text[1..]].map(Cell::Static);
        let cases: [(&[Cell<'_>], u64); 7] = [
            (&[Cell::Static(text)], 1),
            (&[prefix], 2),
            (&[prefix, suffix], 1),
            (&[Cell::Text("a")], 2),
            (&[suffix, prefix], 3),
            (&[prefix, suffix, prefix], 4),
            (&[], 5),
        ];
        for (cells, expected_id) in cases.iter().chain(&cases) {
            assert_eq!(interner.intern_cells(cells), *expected_id, "{cells:?}");
        }
    }
}
