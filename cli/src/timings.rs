//! The `--timings` flag.

use ascprof_std::timing::{measure_work, timings};
use clap::Args;

use crate::terminal;

#[derive(Args)]
pub struct TimingArgs {
    /// Print the duration of each stage, and the serial share
    #[arg(long)]
    timings: bool,
}

impl TimingArgs {
    /// Runs `command`, and then prints the timing report if it was requested.
    pub fn measure_command<T>(&self, command: impl FnOnce() -> T) -> T {
        let (result, work_times) = measure_work(command);
        if self.timings {
            for line in format!("{}{work_times}", timings()).lines() {
                terminal::print_diagnostic(line);
            }
        }
        result
    }
}
