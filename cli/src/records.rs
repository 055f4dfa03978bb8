//! `ascprof records`.

use std::path::PathBuf;
use std::task::Poll;
use std::time::Duration;

use ascprof_std::raw::{Kind, PATIENCE, POLL_INTERVAL, Reader};
use ascprof_std::{Error, Job, Result, Selection};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::arguments::parse_duration;
use crate::status::{ExitStatus, report_failures};
use crate::terminal::{write_json_line, write_stdout};

/// Prints decoded records as JSON Lines
#[derive(Args)]
pub struct RecordsCommand {
    /// A dump, or a directory with one dump under it
    path: PathBuf,
    /// The kind of record to print
    #[arg(long, value_parser = create_kind_parser())]
    kind: Kind,
    /// Wait for the dump and for more records, until the collection ends
    #[arg(short, long)]
    follow: bool,
    /// Timeout for a kernel's name and counters: 500ms, 1m [default: 2s]
    #[arg(long = "patience", value_name = "TIME", requires = "follow", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

fn create_kind_parser() -> impl TypedValueParser<Value = Kind> {
    let kinds =
        Kind::ALL.iter().map(|kind| PossibleValue::new(kind.name()).help(kind.description()));
    PossibleValuesParser::new(kinds).try_map(|name| name.parse::<Kind>())
}

impl RecordsCommand {
    /// Replaces `error` with one that names other commands if the path has exported files.
    fn explain_error(&self, error: Error) -> Error {
        let job = Job::open(&self.path, &Selection::default());
        let mut inputs = job.iter().flat_map(|job| job.inputs().iter().flatten());
        inputs.find_map(|input| input.require_dump().err()).unwrap_or(error)
    }

    pub fn run(&self) -> Result<ExitStatus> {
        let mut reader = if self.follow {
            Reader::follow(&self.path, self.kind, self.timeout.unwrap_or(PATIENCE))?
        } else {
            Reader::open(&self.path, self.kind).map_err(|error| self.explain_error(error))?
        };
        let mut read_result = Ok(());
        write_stdout(|output| {
            loop {
                match reader.poll() {
                    Ok(Poll::Ready(Some(record))) => {
                        write_json_line(output, &serde_json::to_string(&record)?)?;
                    }
                    Ok(Poll::Ready(None)) => return Ok(()),
                    Ok(Poll::Pending) => {
                        output.flush()?;
                        std::thread::sleep(POLL_INTERVAL);
                    }
                    Err(error) => {
                        read_result = Err(error);
                        return Ok(());
                    }
                }
            }
        })?;
        read_result?;
        let (_, status) = report_failures(vec![Ok(reader.take_damage())], Vec::as_slice);
        Ok(status)
    }
}
