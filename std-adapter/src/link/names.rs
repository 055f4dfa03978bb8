//! Resolves the hashes in records to interned strings.

use crate::base::{Strings, Sym};
use crate::dump::Dictionary;

/// The host's dictionary, and the string table in which its names are interned.
#[derive(Default)]
pub(super) struct NameResolver {
    pub dictionary: Dictionary,
    pub strings: Strings,
}

impl NameResolver {
    pub fn resolve_hash(&mut self, hash: u64) -> Sym {
        self.dictionary.name(hash, &mut self.strings)
    }
}
