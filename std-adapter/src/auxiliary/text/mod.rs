//! Parsers for sources that are text files.

mod entries;
mod fields;
mod lines;

pub(super) use self::entries::for_each_entry;
pub(super) use self::fields::FieldParser;
pub(super) use self::lines::LineReader;
