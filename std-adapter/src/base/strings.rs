//! Interned strings. Their indices are also the ids in the database's `STRING_IDS` table.

use std::fmt::Display;
use std::num::NonZeroU32;
use std::ops::Index;

use string_interner::{DefaultStringInterner, DefaultSymbol, Symbol};

/// The text that msprof writes for an absent value.
pub(crate) const ABSENT: &str = "N/A";

/// The id of an interned string. Index [`Strings`] with it to get the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StringId(NonZeroU32);

impl StringId {
    /// A placeholder for a value whose text is never looked up.
    pub(crate) const PLACEHOLDER: Self = Self(NonZeroU32::MIN);

    fn new(symbol: DefaultSymbol) -> Self {
        Self::from_offset(symbol.to_usize() as u32)
    }

    /// Creates the id of the string that was interned after `offset` others.
    #[inline]
    pub(crate) fn from_offset(offset: u32) -> Self {
        Self(NonZeroU32::MIN.saturating_add(offset))
    }

    /// Returns the index of the string in [`Strings::iter`].
    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize
    }
}

/// The distinct strings of a profile, in insertion order.
#[derive(Debug, Default)]
pub struct Strings {
    interner: DefaultStringInterner,
}

impl Strings {
    /// Returns the id of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> StringId {
        StringId::new(self.interner.get_or_intern(text))
    }

    pub(crate) fn find(&self, text: &str) -> Option<StringId> {
        self.interner.get(text).map(StringId::new)
    }

    pub(crate) fn intern_display(&mut self, value: impl Display) -> StringId {
        self.intern(&value.to_string())
    }

    /// Returns the text of `id`, or `None` if `id` is `None`.
    pub fn get(&self, id: Option<StringId>) -> Option<&str> {
        id.map(|id| &self[id])
    }

    /// Returns the text at `index` in [`Self::iter`].
    #[inline]
    pub(crate) fn get_by_index(&self, index: usize) -> &str {
        let symbol = index.checked_sub(1).and_then(DefaultSymbol::try_from_usize);
        symbol.and_then(|symbol| self.interner.resolve(symbol)).unwrap_or(ABSENT)
    }

    /// Iterates over `N/A`, which represents an absent string in the database, and then every string.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.interner.len() + 1).map(|index| self.get_by_index(index))
    }
}

impl Index<StringId> for Strings {
    type Output = str;

    #[inline]
    fn index(&self, id: StringId) -> &str {
        self.get_by_index(id.index())
    }
}
