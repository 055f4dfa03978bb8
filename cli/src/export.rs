//! `ascprof export`.

use std::num::NonZeroU64;
use std::path::PathBuf;

use ascprof_std::export::ExportOptions;
use ascprof_std::{Export, Format, Result};
use bytesize::ByteSize;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::arguments::{ParseResult, SelectionArgs};
use crate::output::OutputArgs;
use crate::status::ExitStatus;

/// Write msprof's CSV files, timelines and database
#[derive(Args)]
#[command(after_help = "Examples:
  ascprof export PROF_000001_20260101120000123_XYZ
  ascprof export job/ -o out --format csv --steps 5..8 --rank 0,1
  ascprof export PROF_DIR --format timeline --split 500MB --gzip
  ascprof export job/ --format perfetto --merge
  ascprof export trace_view.json -o out --format perfetto")]
pub struct ExportCommand {
    #[command(flatten)]
    output: OutputArgs,
    /// Output formats [default: csv,timeline,db]
    #[arg(long, value_name = "FORMAT,...", value_delimiter = ',', value_parser = create_format_parser())]
    format: Vec<Format>,
    /// Write one Perfetto trace of all dumps, merged.pftrace, in addition to any other --format
    #[arg(long)]
    merge: bool,
    /// Compress JSON timelines with gzip
    #[arg(long)]
    gzip: bool,
    /// Split JSON timelines into files of at most this size before compression, such as 500MB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    split: Option<NonZeroU64>,
    /// Show only the layers of JSON timelines that this file, in msprof's --reports format, enables
    #[arg(long, value_name = "FILE")]
    reports: Option<PathBuf>,
    /// Split the tables of csv and json after this many rows
    #[arg(long, value_name = "N", default_value = "1000000")]
    csv_rows: NonZeroU64,
    #[command(flatten)]
    selection: SelectionArgs,
}

fn create_format_parser() -> impl TypedValueParser<Value = Format> {
    let names = PossibleValuesParser::new(Format::ALL.iter().map(|format| format.name()));
    names.try_map(|name| Format::from_name(&name).ok_or("unknown format"))
}

fn parse_size(text: &str) -> ParseResult<NonZeroU64> {
    let size: ByteSize = text.parse()?;
    Ok(NonZeroU64::new(size.as_u64()).ok_or("expected at least 1 byte")?)
}

impl ExportCommand {
    pub fn run(&self) -> Result<ExitStatus> {
        let options = self.to_export_options().resolve()?;
        let selection = self.selection.to_selection();
        let conversion = Some(options.as_export()).filter(Export::can_convert);
        self.output.write_outputs(
            &selection,
            self.merge,
            conversion.as_ref(),
            |view, directory, progress| {
                let mut export = options.as_export();
                export.progress = Some(progress);
                export.write(view, directory)
            },
        )
    }

    fn to_export_options(&self) -> ExportOptions {
        let mut options = ExportOptions::default();
        if self.merge || !self.format.is_empty() {
            let mut formats = self.format.clone();
            // The merged trace replaces the Perfetto traces of the individual dumps.
            formats.retain(|&format| !(self.merge && format == Format::Perfetto));
            options.formats = Some(formats);
        }
        options.csv_rows = Some(self.csv_rows);
        options.timeline_bytes = self.split;
        options.gzip = self.gzip;
        options.layers_path = self.reports.clone();
        options
    }
}
