//! `ascprof._native`: converts arguments and results between Python and `ascprof-std`.
//!
//! All processing runs without the GIL, on threads that end with the call. Rayon's global pool is
//! never used, because a forked child would inherit it without its threads.

mod answer;
mod arguments;
mod error;
mod frame;
mod job;
mod profile;
mod query;
mod records;
mod shared_export;
mod shared_view;
mod source;
mod table;

use std::ffi::OsString;
use std::io::Write;

use pyo3::prelude::*;

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| {
        let status = ascprof::run(args);
        // Standard output is flushed automatically only when a Rust `main` returns.
        let _ = std::io::stdout().flush();
        status
    })
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::answer::{compare_runs, write_report};
    #[pymodule_export]
    use super::error::Error;
    #[pymodule_export]
    use super::job::{list_dumps, merge_summaries, process_dumps};
    #[pymodule_export]
    use super::profile::Profile;
    #[pymodule_export]
    use super::query::run_query;
    #[pymodule_export]
    use super::records::Records;
    #[pymodule_export]
    use super::run_command;
    #[pymodule_export]
    use super::table::Table;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
