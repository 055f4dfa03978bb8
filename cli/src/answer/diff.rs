//! `ascprof diff`.

use std::path::PathBuf;

use ascprof_std::Result;
use ascprof_std::answer::{JobSummary, RunComparison};
use ascprof_std::report;
use clap::Args;

use super::options::AnalysisArgs;
use super::{screen, summarize};
use crate::arguments::{SelectionArgs, ThreadArgs};
use crate::status::ExitStatus;
use crate::terminal;

/// Say what got slower or faster between runs: by rank, step, op type, kernel, host call and memory
#[derive(Args)]
#[command(after_help = "Exit status 4 means that something grew by more than --threshold.

Examples:
  ascprof diff before/ after/
  ascprof diff before/ after/ --steps 2.. --threshold 5 --markdown
  ascprof diff torch/ ascendc/ pypto/")]
pub struct DiffCommand {
    /// The dump or the job to compare with
    before: PathBuf,
    /// The dumps or the jobs to judge
    #[arg(required = true)]
    after: Vec<PathBuf>,
    /// Exit with status 4 if a median step, the idle time, a rank, or the time of all kernels, an
    /// op type or a kernel grew by more than this and than the runs' own spread
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    threshold: Option<f64>,
    /// Show this many of the greatest changes in each list
    #[arg(long, value_name = "N", default_value = "5", conflicts_with = "json")]
    top: usize,
    /// Print one object, with every change
    #[arg(long)]
    json: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    threads: ThreadArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

fn parse_percent(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number
        .filter(|number| (0.0..f64::INFINITY).contains(number))
        .ok_or("expected a number, 0 or more")
}

impl DiffCommand {
    pub fn run(&self) -> Result<ExitStatus> {
        let paths: Vec<_> = [&self.before].into_iter().chain(&self.after).collect();
        let mut jobs = Vec::new();
        let mut status = ExitStatus::Success;
        for path in &paths {
            let summary = summarize(path, &self.selection, &self.analysis, &self.threads)?;
            let Some((job, job_status)) = summary else { return Ok(ExitStatus::Failure) };
            jobs.push(job);
            if status == ExitStatus::Success {
                status = job_status;
            }
        }
        let runs: Vec<_> = paths.iter().map(|path| path.as_path()).zip(&jobs).collect();
        let comparison = RunComparison::new(&runs)?;
        if self.json {
            terminal::print_json(&comparison)?;
        } else if self.markdown {
            let threshold = self.threshold.map(|percent| percent / 100.0);
            terminal::print_lines(
                report::render_markdown(&comparison, self.top, threshold)?.lines(),
            )?;
        } else {
            terminal::print_lines(self.format_comparison(&comparison, &jobs))?;
        }
        Ok(match self.threshold {
            Some(percent) if report_regressions(&comparison, percent)? => ExitStatus::Regression,
            _ => status,
        })
    }

    fn format_comparison(&self, comparison: &RunComparison, jobs: &[JobSummary]) -> Vec<String> {
        let mut lines = Vec::new();
        for (index, (path, job)) in comparison.paths.iter().zip(jobs).enumerate() {
            let label = match jobs.len() {
                2 => ["Before:", "After: "][index].into(),
                _ => format!("Run {}:", index + 1),
            };
            lines.push(format!("{label} {path}: {}", report::describe_devices(job)));
        }
        lines.push(String::new());
        for (topic, text) in report::list_diff_lines(comparison) {
            lines.extend(screen::format_sentence(topic, &text));
        }
        for table in report::build_diff_tables(comparison, self.top) {
            lines.extend(screen::format_table(&table));
        }
        lines
    }
}

/// Prints the times that grew by more than `percent`. Returns whether there are any.
fn report_regressions(comparison: &RunComparison, percent: f64) -> Result<bool> {
    let regressions = report::list_regressions(comparison, percent / 100.0)?;
    for regression in &regressions {
        terminal::print_diagnostic(format_args!("over {percent}%: {regression}"));
    }
    Ok(!regressions.is_empty())
}
