//! Formats a comparison of runs as sentences and tables, and as Markdown.

mod markdown;
mod sentences;
mod tables;

pub use self::markdown::render_markdown;
pub use self::sentences::{list_diff_lines, list_regressions};
pub use self::tables::build_diff_tables;
