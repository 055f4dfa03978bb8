//! `ascprof report`.

use std::path::PathBuf;

use ascprof_std::{Result, export, report};
use bytesize::ByteSize;
use clap::Args;

use super::options::AnalysisArgs;
use super::summarize;
use crate::arguments::{InputArgs, SelectionArgs};
use crate::status::ExitStatus;
use crate::terminal;

/// Write the summary as one HTML page with charts, which works offline
#[derive(Args)]
#[command(after_help = "Examples:
  ascprof report PROF_DIR
  ascprof report job/ -o job.html --steps 5..8")]
pub struct ReportCommand {
    #[command(flatten)]
    input: InputArgs,
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "ascprof-report.html")]
    output: PathBuf,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

impl ReportCommand {
    pub fn run(&self) -> Result<ExitStatus> {
        let InputArgs { path, threads } = &self.input;
        let Some((job, status)) = summarize(path, &self.selection, &self.analysis, threads)? else {
            return Ok(ExitStatus::Failure);
        };
        // Reports are shared, so the title omits the parent directories of the dump.
        let page = report::render_html(
            &job,
            &path.file_name().unwrap_or(path.as_os_str()).to_string_lossy(),
        );
        export::write_report(&self.output, &page)?;
        let size = ByteSize(page.len() as u64).display().si();
        terminal::print_lines([format!("Wrote {} ({size})", self.output.display())])?;
        Ok(status)
    }
}
