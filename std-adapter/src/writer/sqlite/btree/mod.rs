//! Builds the B-trees of an SQLite database, as specified in <https://sqlite.org/fileformat2.html>.
//!
//! The caller divides a table's rows into chunks. Any thread encodes a chunk as leaf pages, whose
//! page numbers are relative to the chunk. The chunks are then appended to the file in order.
//!
//! | Module | Responsibility |
//! | --- | --- |
//! | `varint`, `record` | The encoding of integers, and the encoding and ordering of records |
//! | `affinity` | The conversions that SQLite applies to a value before it stores it |
//! | `page` | Cells, B-tree pages and overflow pages in memory |
//! | `file` | The file header, page numbers, the lock-byte page and the interior levels |
//! | `rowid` | Passes the largest rowid from each chunk to the next |
//! | `table`, `index` | The two kinds of B-tree |

mod affinity;
mod file;
mod index;
mod page;
mod record;
mod rowid;
mod table;
mod varint;

use std::{fmt, io};

pub(super) use self::affinity::Affinity;
pub(super) use self::file::PageFile;
pub(super) use self::record::{Field, Value};
pub(super) use self::rowid::{RowidChain, RowidLink};
pub(super) use self::table::{RootPages, RowChunk, TableBuilder, TableLayout};

/// The reason why rows could not be stored.
#[derive(Debug)]
pub(super) enum BtreeError {
    /// The rowids of a chunk do not all exceed those of the preceding chunks.
    UnorderedChunk,
    DuplicateKey(i64),
    NonIntegerKey,
    RowidOverflow,
    SizeLimit,
    Io(io::Error),
    Sqlite(rusqlite::Error),
}

impl fmt::Display for BtreeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnorderedChunk => write!(formatter, "primary keys are not in ascending order"),
            Self::DuplicateKey(key) => write!(formatter, "duplicate primary key {key}"),
            Self::NonIntegerKey => write!(formatter, "a primary key is not an integer"),
            Self::RowidOverflow => write!(formatter, "a NULL primary key follows key {}", i64::MAX),
            Self::SizeLimit => write!(formatter, "the maximum database size is exceeded"),
            Self::Io(error) => error.fmt(formatter),
            Self::Sqlite(error) => error.fmt(formatter),
        }
    }
}

impl std::error::Error for BtreeError {}

impl From<io::Error> for BtreeError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<rusqlite::Error> for BtreeError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}
