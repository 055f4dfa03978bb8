//! Reports errors and damage, and derives the exit status from them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ascprof_std::damage::{Damage, Loss};
use ascprof_std::{Error, Result};

use crate::memory::exit_if_memory_is_limited;
use crate::terminal::print_diagnostic;

/// The maximum number of damage warnings for one dump. Further entries are only counted.
const MAX_DAMAGE_WARNINGS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExitStatus {
    Success = 0,
    Failure = 1,
    UsageError = 2,
    Incomplete = 3,
    Regression = 4,
}

pub fn report_error(error: &Error) {
    print_diagnostic(format_args!("error: {error}"));
    if error.is_out_of_memory() {
        exit_if_memory_is_limited();
    }
}

/// Prints the damage of each dump, and then the errors. Returns the successful results.
pub fn report_failures<T>(
    results: Vec<Result<T>>,
    get_damage: impl Fn(&T) -> &[Damage],
) -> (Vec<T>, ExitStatus) {
    let mut status = ExitStatus::Success;
    // Each dump in a damaged archive has the damage of that archive.
    let mut reported_archives = BTreeSet::new();
    for damage in results.iter().flatten().map(get_damage) {
        if !damage.is_empty() {
            status = ExitStatus::Incomplete;
        }
        let mut entries = Vec::from_iter(damage);
        entries.retain(|&entry| {
            entry.loss != Loss::DamagedArchive || reported_archives.insert(&entry.file)
        });
        report_damage(&entries);
    }
    let dump_count = results.len();
    let mut successes = Vec::new();
    let mut selection_errors = Vec::new();
    for result in results {
        match result {
            Ok(value) => successes.push(value),
            Err(error) if error.is_empty_selection() => selection_errors.push(error),
            Err(error) => report_error(&error),
        }
    }
    match &selection_errors[..] {
        [] => {}
        [error] => report_error(error),
        [error, others @ ..] => print_diagnostic(format_args!(
            "error: {error} (nor does the selection match in {} more of the dumps)",
            others.len()
        )),
    }
    let failed_count = dump_count - successes.len();
    if successes.is_empty() {
        status = ExitStatus::Failure;
    } else if failed_count > 0 {
        print_diagnostic(format_args!("error: {failed_count} of {dump_count} dumps failed"));
        status = ExitStatus::Incomplete;
    }
    (successes, status)
}

/// Prints a note that names the `unread_files` of the dump at `dump_path`, if there are any.
pub fn report_unread_files(dump_path: &Path, unread_files: &[PathBuf]) {
    let mut names = Vec::new();
    for file in unread_files.iter().take(MAX_DAMAGE_WARNINGS) {
        names.push(file.strip_prefix(dump_path).unwrap_or(file).display().to_string());
    }
    if unread_files.len() > names.len() {
        names.push(format!("and {} more", unread_files.len() - names.len()));
    }
    if !names.is_empty() {
        print_diagnostic(format_args!(
            "note: {}: no source reads these files, so the outputs omit their data: {}",
            dump_path.display(),
            names.join(", ")
        ));
    }
}

fn report_damage(damage: &[&Damage]) {
    for entry in damage.iter().take(MAX_DAMAGE_WARNINGS) {
        print_diagnostic(format_args!("warning: {entry}"));
    }
    let omitted_count = damage.len().saturating_sub(MAX_DAMAGE_WARNINGS);
    if omitted_count > 0 {
        print_diagnostic(format_args!("warning: and {omitted_count} more"));
    }
}
