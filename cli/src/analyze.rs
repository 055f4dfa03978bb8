//! `ascprof analyze`.

use ascprof_std::{Result, analyze};
use clap::Args;

use crate::arguments::SelectionArgs;
use crate::output::OutputArgs;
use crate::status::ExitStatus;

/// Write the wait, transit and bandwidth of each collective, as `msprof --analyze` does
#[derive(Args)]
#[command(after_help = "Examples:
  ascprof analyze PROF_000001_20260101120000123_XYZ
  ascprof analyze job/ -o out --steps 5..8")]
pub struct AnalyzeCommand {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

impl AnalyzeCommand {
    pub fn run(&self) -> Result<ExitStatus> {
        self.output.write_outputs(&self.selection.to_selection(), false, None, analyze::write)
    }
}
