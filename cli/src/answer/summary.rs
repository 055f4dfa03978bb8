//! `ascprof summary`.

use std::ops::RangeInclusive;

use ascprof_std::Result;
use ascprof_std::answer::JobSummary;
use ascprof_std::report::{self, tables};
use clap::Args;

use super::options::AnalysisArgs;
use super::{screen, summarize};
use crate::arguments::{InputArgs, SelectionArgs};
use crate::status::ExitStatus;
use crate::terminal;
use crate::timings::TimingArgs;

/// Without `--top`, lists are shortened until the summary has at most this many lines.
const MAX_LINE_COUNT: usize = 40;
/// The numbers of kernels that are tried for that, from the last.
const KERNEL_LIMITS: RangeInclusive<usize> = 4..=8;
/// The number of findings that are shown in full without `--top`.
const DEFAULT_FINDING_LIMIT: usize = 3;

/// The columns of the kernel table that do not fit a line.
const HIDDEN_COLUMNS: &[&str] =
    &["Input types", "Mean", "Min", "p90", "p99", "Deviation", "TFLOPS", "GB/s", "Pipe"];
/// The columns that the table of kernel statistics omits, since the kernel table has them.
const SHARED_COLUMNS: &[&str] =
    &["Input types", "Runs", "Total", "Share", "Median", "Of peak", "Busy", "Bound"];

/// Say what limits a run and what to change, and where the time went: steps, kernels, idle gaps, ranks
#[derive(Args)]
#[command(after_help = "Examples:
  ascprof summary PROF_DIR
  ascprof summary job/ --steps 5.. --top 20
  ascprof summary PROF_DIR --kernel 'MatMul' --skip 2
  ascprof summary job/ --json")]
pub struct SummaryCommand {
    #[command(flatten)]
    input: InputArgs,
    /// Show this many kernels with their statistics, half as many rows of the other lists, and all
    /// findings and ranks [default: what fits one screen]
    #[arg(long, value_name = "N", conflicts_with = "json")]
    top: Option<usize>,
    /// Print one object, with every step and kernel
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    timings: TimingArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

impl SummaryCommand {
    pub fn run(&self) -> Result<ExitStatus> {
        self.timings.measure_command(|| self.print_summary())
    }

    fn print_summary(&self) -> Result<ExitStatus> {
        let InputArgs { path, threads } = &self.input;
        let Some((job, status)) = summarize(path, &self.selection, &self.analysis, threads)? else {
            return Ok(ExitStatus::Failure);
        };
        if self.json {
            terminal::print_json(&job)?;
        } else {
            terminal::print_lines(self.format_summary(&job))?;
        }
        Ok(status)
    }

    fn format_summary(&self, job: &JobSummary) -> Vec<String> {
        let title = format!("{}: {}", self.input.path.display(), report::describe_devices(job));
        let mut lines = vec![title];
        if !job.runs.is_empty() {
            lines.extend(job.notes.iter().flat_map(|note| screen::format_sentence("Note", note)));
            lines.extend(job.runs.iter().flat_map(format_run));
            return lines;
        }
        let finding_limit = if self.top.is_some() { usize::MAX } else { DEFAULT_FINDING_LIMIT };
        lines.extend(format_diagnosis(job, finding_limit));
        lines.push(String::new());
        for (topic, text) in report::list_overview_lines(job) {
            lines.extend(screen::format_sentence(topic, &text));
        }
        for note in &job.notes {
            lines.extend(screen::format_sentence("Note", note));
        }
        let sections = match self.top {
            Some(kernel_limit) => format_tables(job, kernel_limit, usize::MAX, true),
            None => self.fit_tables(job, MAX_LINE_COUNT.saturating_sub(lines.len())),
        };
        lines.extend(sections.into_iter().flatten());
        lines
    }

    /// Returns the tables in at most `line_limit` lines: shortened, and then without the last ones.
    fn fit_tables(&self, job: &JobSummary, line_limit: usize) -> Vec<Vec<String>> {
        // Whoever selects or has only a few kernels studies those.
        let has_statistics =
            self.analysis.selects_kernels() || job.kernels.len() <= *KERNEL_LIMITS.start();
        let mut sections = Vec::new();
        for kernel_limit in KERNEL_LIMITS.rev() {
            sections = format_tables(job, kernel_limit, kernel_limit, has_statistics);
            if count_lines(&sections) <= line_limit {
                return sections;
            }
        }
        let mut omitted_count = 0;
        while sections.len() > 1 && count_lines(&sections) >= line_limit {
            sections.pop();
            omitted_count += 1;
        }
        if omitted_count > 0 {
            sections.push(vec![format!("--top N shows {omitted_count} more table(s).")]);
        }
        sections
    }
}

/// Returns the main results of one of several runs.
fn format_run(run: &JobSummary) -> Vec<String> {
    let mut lines = vec![String::new(), report::describe_run(run)];
    lines.extend(format_diagnosis(run, 1));
    for (topic, text) in report::list_overview_lines(run) {
        lines.extend(screen::format_sentence(topic, &text));
    }
    lines
}

fn count_lines(sections: &[Vec<String>]) -> usize {
    sections.iter().map(Vec::len).sum()
}

/// Returns the verdict, the first `finding_limit` findings, and the ids of the others.
fn format_diagnosis(job: &JobSummary, finding_limit: usize) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(verdict) = report::describe_verdict(job) {
        lines.extend(screen::format_sentence("Verdict", &verdict));
    }
    for (index, finding) in job.findings.iter().enumerate().take(finding_limit) {
        let heading = match report::describe_saving(finding) {
            Some(saving) => format!("{}, {saving}.", finding.id),
            None => format!("{}.", finding.id),
        };
        let text = format!("{heading} {} {}", finding.summary, finding.action);
        lines.extend(screen::format_sentence(&format!("Finding {}", index + 1), &text));
    }
    let other_ids: Vec<_> =
        job.findings.iter().skip(finding_limit).map(|finding| finding.id).collect();
    if !other_ids.is_empty() {
        lines.extend(screen::format_sentence("More findings", &other_ids.join(", ")));
    }
    if !lines.is_empty() {
        lines.insert(0, String::new());
    }
    lines
}

/// Returns the lines of each table, the most important first.
fn format_tables(
    job: &JobSummary,
    kernel_limit: usize,
    rank_limit: usize,
    has_statistics: bool,
) -> Vec<Vec<String>> {
    let short_row_limit = kernel_limit.div_ceil(2);
    let kernel_table = tables::build_kernel_table(job, kernel_limit);
    let statistics_table = kernel_table.clone().filter(|_| has_statistics);
    let [operator_table, module_table] = tables::build_torch_tables(job, short_row_limit);
    let tables = [
        tables::build_rank_table(job, rank_limit),
        kernel_table.map(|table| table.without_columns(HIDDEN_COLUMNS)),
        statistics_table.map(|table| table.without_columns(SHARED_COLUMNS)),
        tables::build_collective_group_table(job, short_row_limit)
            .or_else(|| tables::build_collective_table(job, short_row_limit)),
        tables::build_gap_table(job, short_row_limit),
        operator_table,
        module_table,
    ];
    tables.iter().flatten().map(screen::format_table).collect()
}
