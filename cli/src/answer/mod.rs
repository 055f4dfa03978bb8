//! `ascprof summary`, `report` and `diff`.

mod diff;
mod options;
mod report;
mod screen;
mod summary;

use std::path::Path;

use ascprof_std::answer::{JobSummary, Summary};
use ascprof_std::{Job, Result};
use clap::Subcommand;

use self::options::AnalysisArgs;
use crate::arguments::{SelectionArgs, ThreadArgs};
use crate::status::{ExitStatus, report_failures};

#[derive(Subcommand)]
pub enum AnswerCommand {
    Summary(summary::SummaryCommand),
    Report(report::ReportCommand),
    Diff(diff::DiffCommand),
}

impl AnswerCommand {
    pub fn run(&self) -> Result<ExitStatus> {
        match self {
            Self::Summary(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Diff(command) => command.run(),
        }
    }
}

/// Summarizes the dumps under `path`, and prints their errors and damage. Returns `None` if no
/// dump could be read.
fn summarize(
    path: &Path,
    selection_args: &SelectionArgs,
    analysis_args: &AnalysisArgs,
    threads: &ThreadArgs,
) -> Result<Option<(JobSummary, ExitStatus)>> {
    let selection = selection_args.to_selection();
    let options = analysis_args.to_options();
    let results = Job::open(path, &selection)?.process_inputs(threads.thread_count(), |input| {
        let loaded = input.load(&selection)?;
        let summary =
            loaded.with_dataset(&selection, |dataset| Summary::with_options(dataset, &options))?;
        Ok((summary, loaded.damage().to_vec()))
    })?;
    let dump_count = results.len();
    let (successes, status) = report_failures(results, |(_, damage)| damage);
    if status == ExitStatus::Failure {
        return Ok(None);
    }
    let failed_count = dump_count - successes.len();
    let mut job = JobSummary::merge(successes.into_iter().map(|(summary, _)| summary).collect());
    if failed_count > 0 {
        job.notes.push(format!("{failed_count} of {dump_count} dumps failed and are left out."));
    }
    Ok(Some((job, status)))
}
