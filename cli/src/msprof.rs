//! Translates msprof's command line into ascprof's.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use ascprof_std::Format;
use clap::error::ErrorKind;
use clap::{CommandFactory, Error, Parser, ValueEnum};

use crate::terminal::{escape_control_characters, print_diagnostic};

/// msprof's collection flags. A name also matches the flags that start with it and a dash.
const COLLECTION_FLAGS: &str = "ai-core ai-vector-core aic aicore aicpu aiv application ascendcl delay \
    duration dvpp dynamic environment ge-api hccl host-sys instr-profiling l2 llc-profiling \
    model-execution msproftx mstx-domain nts-metrics optype pid runtime-api storage-limit sys task";

/// msprof's flags for parsing, which run ascprof's export, analyze or info
#[derive(Parser)]
#[command(name = "ascprof", bin_name = "ascprof", args_override_self = true)]
#[command(after_help = "Examples:
  ascprof --export=on --output=PROF_DIR --type=db
  ascprof --analyze=on --output=PROF_DIR --rule=communication")]
struct MsprofFlags {
    /// Run `ascprof export`
    #[arg(long, value_name = "SWITCH")]
    export: Option<Switch>,
    /// Run `ascprof analyze`
    #[arg(long, value_name = "SWITCH")]
    analyze: Option<Switch>,
    /// Run `ascprof info`
    #[arg(long, value_name = "SWITCH")]
    query: Option<Switch>,
    /// Run `ascprof info`: no separate parsing step is needed
    #[arg(long, value_name = "SWITCH")]
    parse: Option<Switch>,
    /// The dump, or a directory that contains dumps. Files are written into each dump
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// Export only the database, or every file
    #[arg(long = "type", value_name = "TYPE", value_parser = ["text", "db", "all"])]
    export_type: Option<String>,
    /// Export only this model's iterations
    #[arg(long, value_name = "ID")]
    model_id: Option<u64>,
    /// Export only this iteration
    #[arg(long, value_name = "N")]
    iteration_id: Option<u64>,
    /// With json, tables are written as JSON too
    #[arg(long, value_name = "FORMAT", value_parser = ["csv", "json"])]
    summary_format: Option<String>,
    /// Both analyses are always written
    #[arg(long, value_delimiter = ',', value_parser = ["communication", "communication_matrix"])]
    rule: Vec<String>,
    /// Deletes nothing: there are no intermediate files
    #[arg(long, value_name = "SWITCH")]
    clear: Option<Switch>,
    /// Export only the timeline layers that this file enables
    #[arg(long, value_name = "FILE")]
    reports: Option<PathBuf>,
    #[arg(long, hide = true)]
    python_path: Option<OsString>,
    /// The program that msprof would run and profile.
    #[arg(hide = true, trailing_var_arg = true)]
    program: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

const ON: Option<Switch> = Some(Switch::On);

/// The ascprof command that msprof's flags select.
#[derive(Clone, Copy, PartialEq)]
enum MsprofMode {
    Export,
    Analyze,
    Info,
}

impl MsprofMode {
    fn command_name(self) -> &'static str {
        match self {
            Self::Export => "export",
            Self::Analyze => "analyze",
            Self::Info => "info",
        }
    }
}

/// Translates `args` if the first argument is an msprof flag. Otherwise returns them unchanged.
pub fn translate_arguments(args: Vec<OsString>) -> Result<Vec<OsString>, Error> {
    let first_flag = args.get(1).and_then(|arg| parse_flag_name(arg));
    if !first_flag.is_some_and(|name| is_parsing_flag(name) || is_collection_flag(name)) {
        return Ok(args);
    }
    for name in args.iter().filter_map(|arg| parse_flag_name(arg)) {
        if is_collection_flag(name) {
            return Err(create_collection_error(&format!("--{name} is a collection flag")));
        }
    }
    MsprofFlags::try_parse_from(args)?.into_arguments()
}

/// Returns the name in `--name` or `--name=value`.
fn parse_flag_name(arg: &OsStr) -> Option<&str> {
    let flag = arg.as_encoded_bytes().strip_prefix(b"--")?;
    str::from_utf8(flag.split(|&byte| byte == b'=').next()?).ok()
}

fn is_parsing_flag(name: &str) -> bool {
    MsprofFlags::command().get_arguments().any(|arg| arg.get_long() == Some(name))
}

fn is_collection_flag(name: &str) -> bool {
    let mut suffixes = COLLECTION_FLAGS.split(' ').filter_map(|prefix| name.strip_prefix(prefix));
    suffixes.any(|suffix| suffix.is_empty() || suffix.starts_with('-'))
}

fn create_usage_error(reason: &str) -> Error {
    Error::raw(ErrorKind::InvalidValue, escape_control_characters(reason) + "\n")
}

fn create_collection_error(reason: &str) -> Error {
    create_usage_error(&format!(
        "{reason}, and ascprof only reads dumps. Collect with the vendor's msprof, \
         then run `ascprof export DIR`"
    ))
}

impl MsprofFlags {
    /// Returns the selected mode, or a usage error if ascprof does not support it.
    fn select_mode(&self) -> Result<MsprofMode, Error> {
        if let Some(program) = self.program.first() {
            return Err(create_collection_error(&format!(
                "msprof would run and profile {program:?}"
            )));
        }
        match [self.export, self.analyze, self.query, self.parse].map(|switch| switch == ON) {
            [true, false, false, false] => Ok(MsprofMode::Export),
            [false, true, false, false] => Ok(MsprofMode::Analyze),
            [false, false, true, false] | [false, false, false, true] => Ok(MsprofMode::Info),
            [false, false, false, false] => Err(create_collection_error(
                "without --export, --analyze, --query or --parse msprof collects",
            )),
            _ => Err(create_usage_error(
                "enable only one of --export, --analyze, --query and --parse",
            )),
        }
    }

    fn into_arguments(self) -> Result<Vec<OsString>, Error> {
        let mode = self.select_mode()?;
        let mut args = vec!["ascprof".into(), mode.command_name().into()];
        if mode == MsprofMode::Export {
            self.append_export_arguments(&mut args);
        }
        self.print_notes(mode);
        args.extend(["--".into(), expand_home(&self.output).into()]);
        Ok(args)
    }

    fn append_export_arguments(&self, args: &mut Vec<OsString>) {
        if self.is_database_only() {
            args.push("--format=db".into());
        } else if self.has_json_summaries() {
            // On some chips msprof also writes CSV files in this mode, and scripts read them.
            for format in Format::DEFAULT.iter().chain(&[Format::Json]) {
                args.push(format!("--format={}", format.name()).into());
            }
        }
        if let Some(model_id) = self.model_id {
            args.push(format!("--model-id={model_id}").into());
        }
        if let Some(iteration_id) = self.iteration_id {
            args.push(format!("--iteration-id={iteration_id}").into());
        }
        if let Some(path) = &self.reports {
            args.extend(["--reports".into(), expand_home(path).into()]);
        }
    }

    fn is_database_only(&self) -> bool {
        self.export_type.as_deref() == Some("db")
    }

    fn has_json_summaries(&self) -> bool {
        self.summary_format.as_deref() == Some("json")
    }

    /// Prints a note for each flag that has no effect in `mode`.
    fn print_notes(&self, mode: MsprofMode) {
        let is_export = mode == MsprofMode::Export;
        let is_analysis = mode == MsprofMode::Analyze;
        let has_one_rule =
            self.rule.first().is_some_and(|first| self.rule.iter().all(|rule| rule == first));
        let is_json_ignored = self.has_json_summaries() && self.is_database_only();
        let notes = [
            (self.parse == ON, "--parse=on writes nothing: every command reads the raw dump"),
            (self.clear == ON, "--clear=on deletes nothing: ascprof leaves no intermediate files"),
            (self.python_path.is_some(), "--python-path has no effect: ascprof runs no Python"),
            (is_analysis && has_one_rule, "--rule has no effect: both analyses are written"),
            (
                is_analysis && self.export_type.is_some(),
                "--type has no effect: every format is written",
            ),
            (!is_analysis && !self.rule.is_empty(), "--rule needs --analyze=on"),
            (is_export && is_json_ignored, "--summary-format has no effect with --type=db"),
            (mode == MsprofMode::Info && self.export_type.is_some(), "--type needs --export=on"),
            (!is_export && self.reports.is_some(), "--reports needs --export=on"),
            (!is_export && self.model_id.is_some(), "--model-id needs --export=on"),
            (!is_export && self.iteration_id.is_some(), "--iteration-id needs --export=on"),
            (!is_export && self.summary_format.is_some(), "--summary-format needs --export=on"),
        ];
        for (is_applicable, note) in notes {
            if is_applicable {
                print_diagnostic(format_args!("note: {note}"));
            }
        }
    }
}

/// Expands a leading `~` as msprof does, because a shell does not expand it in `--output=~/dump`.
fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(relative_path), Some(home_directory)) => home_directory.join(relative_path),
        _ => path.into(),
    }
}
