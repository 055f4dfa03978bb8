//! Encodes tables and tracks in each file format, and writes output files atomically.
//!
//! The writers compute nothing and choose no file names. Each formats batches on all threads and
//! writes them in order, so the output does not depend on the thread count.

#[cfg(feature = "arrow")]
pub mod arrow;
pub(crate) mod chrome_trace;
mod csv;
mod json_table;
pub(crate) mod output;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
#[cfg(feature = "parquet")]
pub(crate) mod parquet_events;
pub(crate) mod perfetto;
mod progress;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
mod text;
mod text_table;

pub(crate) use self::csv::CsvEncoder;
pub use self::csv::encode_csv;
pub(crate) use self::json_table::JsonTableEncoder;
pub(crate) use self::output::OutputFileSet;
pub use self::progress::Progress;
pub(crate) use self::text_table::{RowEncoder, write_text_tables};
