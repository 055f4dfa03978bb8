//! The `ascprof` command line: arguments, progress and terminal output.
//!
//! All processing is in `ascprof-std`, which other Rust programs should use directly.

mod analyze;
mod answer;
mod arguments;
mod completions;
mod export;
mod info;
mod memory;
mod merge;
mod msprof;
mod output;
#[cfg(feature = "sqlite")]
mod query;
mod records;
#[cfg(unix)]
mod signals;
mod sources;
mod status;
mod terminal;
mod timings;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

#[cfg(unix)]
use self::signals::run_with_cleanup;
use self::status::{ExitStatus, report_error};

/// Reads raw dumps of the Ascend NPU profiler, without CANN.
#[derive(Parser)]
#[command(name = "ascprof", bin_name = "ascprof", version)]
#[command(after_help = "Examples:
  ascprof summary PROF_DIR                        where the time went
  ascprof export PROF_DIR                         msprof's files, into the dump
  ascprof export job/ -o out --steps 5..8         some steps of every rank
  ascprof export job/ --format perfetto --merge   all ranks in one Perfetto trace
  ascprof --export=on --output=PROF_DIR           msprof's flags: see --export=on --help

Exit status:
  0  success
  1  failure
  2  usage error
  3  completed, but part of the input was lost or unreadable
  4  diff found a regression above its threshold")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "the program creates one value")]
enum Command {
    Export(export::ExportCommand),
    Info(info::InfoCommand),
    #[command(flatten)]
    Answer(answer::AnswerCommand),
    #[cfg(feature = "sqlite")]
    Query(query::QueryCommand),
    Sources(sources::SourcesCommand),
    Records(records::RecordsCommand),
    Analyze(analyze::AnalyzeCommand),
    Completions(completions::CompletionsCommand),
}

#[cfg(not(unix))]
fn run_with_cleanup<T>(command: impl FnOnce() -> T) -> T {
    command()
}

/// Runs the program with `args`, whose first element is the program name, and returns its exit status.
///
/// It installs signal handlers, and exits the process if it reaches a memory limit.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    memory::watch_limits();
    let args = msprof::translate_arguments(args.into_iter().collect());
    let arguments = match args.and_then(Arguments::try_parse_from) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { ExitStatus::UsageError } else { ExitStatus::Success }
                as u8;
        }
    };
    let result = run_with_cleanup(|| match arguments.command {
        Command::Export(command) => command.run(),
        Command::Analyze(command) => command.run(),
        Command::Answer(command) => command.run(),
        Command::Records(command) => command.run(),
        #[cfg(feature = "sqlite")]
        Command::Query(command) => command.run(),
        Command::Sources(command) => command.run(),
        Command::Info(command) => command.run(),
        Command::Completions(command) => command.run(),
    });
    match result {
        Ok(status) => status as u8,
        Err(error) => {
            report_error(&error);
            ExitStatus::Failure as u8
        }
    }
}
