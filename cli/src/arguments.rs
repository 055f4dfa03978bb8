//! The arguments that several commands share: the input path, the selection and the thread count.

use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::time::Duration;

use ascprof_std::Selection;
use clap::Args;

/// The result of a value parser. clap reports its error as a usage error.
pub type ParseResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const STEP_FORMS: &str = "expected a step number or FIRST..LAST, such as 5, 5..8, 5.. or ..8";
const TIME_FORMS: &str = "expected FROM..TO, each with a unit (ns, us, ms, s, m or h), such as 1.5s..2s, 250ms.. or ..1m";

#[derive(Args)]
pub struct InputArgs {
    /// A dump with any directory name, a directory that contains dumps, or a .zip, .tar, .tar.gz or .tar.zst of them
    pub path: PathBuf,
    #[command(flatten)]
    pub threads: ThreadArgs,
}

#[derive(Args)]
pub struct ThreadArgs {
    /// Number of threads [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl ThreadArgs {
    pub fn thread_count(&self) -> NonZeroUsize {
        self.jobs.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    /// Only this model's iterations
    #[arg(long, value_name = "ID")]
    model_id: Option<u64>,
    /// Only this iteration, as numbered in step_trace
    #[arg(long, value_name = "N", conflicts_with = "steps")]
    iteration_id: Option<u64>,
    /// Number of iterations, starting at --iteration-id
    #[arg(long, value_name = "N", requires = "iteration_id")]
    iteration_count: Option<NonZeroU64>,
    /// Only these iterations, both ends included: 5, 5..8, 5.. or ..8
    #[arg(long, value_name = "FIRST..LAST", value_parser = parse_step_range)]
    steps: Option<RangeInclusive<u64>>,
    /// Only this time range, relative to the start of collection: 1.5s..2s, 250ms.. or ..1m
    #[arg(long, value_name = "FROM..TO", value_parser = parse_time_range)]
    time: Option<Range<Duration>>,
    /// Start a step at each kernel whose name matches, in place of the recorded or inferred steps
    #[arg(long, value_name = "REGEX", value_parser = parse_step_pattern)]
    step_at: Option<String>,
    /// Only the mstx or record_function ranges with this name
    #[arg(long, value_name = "NAME")]
    range: Option<String>,
    /// Only these devices
    #[arg(long, value_name = "ID,...", value_delimiter = ',')]
    device: Vec<u16>,
    /// Only these ranks
    #[arg(long, value_name = "RANK,...", value_delimiter = ',')]
    rank: Vec<u32>,
}

impl SelectionArgs {
    pub fn to_selection(&self) -> Selection {
        let iteration_count = self.iteration_count.map_or(1, NonZeroU64::get);
        let iterations =
            self.iteration_id.map(|first| first..=first.saturating_add(iteration_count - 1));
        let mut selection = Selection::default();
        selection.model = self.model_id;
        selection.steps = iterations.or(self.steps.clone());
        selection.window = self.time.clone();
        selection.range = self.range.clone();
        selection.step_pattern = self.step_at.clone();
        selection.devices = self.device.clone();
        selection.ranks = self.rank.clone();
        selection
    }
}

fn parse_step_range(text: &str) -> ParseResult<RangeInclusive<u64>> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let first = if first.is_empty() { 0 } else { first.parse().or(Err(STEP_FORMS))? };
    let last = if last.is_empty() { u64::MAX } else { last.parse().or(Err(STEP_FORMS))? };
    let mut selection = Selection::default();
    selection.steps = Some(first..=last);
    selection.validate()?;
    Ok(first..=last)
}

fn parse_step_pattern(text: &str) -> ParseResult<String> {
    let mut selection = Selection::default();
    selection.step_pattern = Some(text.into());
    selection.validate()?;
    Ok(text.into())
}

fn parse_time_range(text: &str) -> ParseResult<Range<Duration>> {
    let (start, end) = text.split_once("..").ok_or(TIME_FORMS)?;
    let start = if start.is_empty() {
        Duration::ZERO
    } else {
        parse_duration(start).or(Err(TIME_FORMS))?
    };
    let end =
        if end.is_empty() { Duration::MAX } else { parse_duration(end).or(Err(TIME_FORMS))? };
    let mut selection = Selection::default();
    selection.window = Some(start..end);
    selection.validate()?;
    Ok(start..end)
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let duration = text.parse::<jiff::SignedDuration>().and_then(Duration::try_from);
    duration.or(Err("expected a number with a unit (ns, us, ms, s, m or h), such as 500ms"))
}
