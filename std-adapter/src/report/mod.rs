//! Formats a [`JobSummary`](crate::answer::JobSummary) or a
//! [`RunComparison`](crate::answer::RunComparison) for display: as sentences, as tables, as an
//! HTML page and as Markdown.

mod chart;
mod diagnosis;
mod diff;
mod display;
mod host;
mod html;
mod job;
mod overview;
pub mod tables;

pub use self::diagnosis::{describe_saving, describe_verdict};
pub use self::diff::{build_diff_tables, list_diff_lines, list_regressions, render_markdown};
pub use self::display::DisplayTable;
pub use self::html::render_html;
pub use self::overview::{describe_devices, describe_run, list_overview_lines};
pub use crate::base::{DisplayValue, escape_control_characters, is_bidirectional_control};
