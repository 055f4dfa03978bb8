//! Writes a view's tables and tracks to files, under the names that msprof and torch_npu use.

pub(crate) mod communication;
mod context;
mod conversion;
mod format;
mod layers;
mod msprof;
mod options;
pub mod perfetto;
mod replacement;
mod report;
mod torch;

use std::path::Path;

use self::context::ExportContext;
pub use self::conversion::Conversion;
pub use self::format::Format;
pub use self::layers::Layers;
pub use self::options::{ExportOptions, ResolvedExportOptions};
pub(crate) use self::replacement::{NamingScheme, Publication};
pub use self::report::write_report;
use crate::base::Result;
pub use crate::base::temporary::{abort_exports, remove_temporary_files};
use crate::dump::Dump;
pub use crate::input::check_output_directory;
use crate::profile::View;
pub use crate::writer::Progress;
pub use crate::writer::output::OutputFile;

/// The subdirectory for CSV files, JSON files and Perfetto traces.
pub const TEXT_DIRECTORY: &str = "mindstudio_profiler_output";

/// The subdirectory for the files of `analyze`.
pub(crate) const ANALYSIS_DIRECTORY: &str = "analyze";

#[cfg(feature = "parquet")]
const PARQUET_DIRECTORY: &str = "parquet";

/// The row count above which msprof splits a table.
const DEFAULT_SLICE_ROWS: u64 = 1_000_000;

/// The options of an export.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export<'a> {
    /// The formats to write.
    pub formats: &'a [Format],
    /// The row count above which a CSV or JSON table is split into slices. The default is one
    /// million, as in msprof.
    pub csv_rows: u64,
    /// The size in bytes, before compression, above which a JSON timeline is split into slices.
    /// Each slice is a complete timeline.
    pub timeline_bytes: Option<u64>,
    /// Whether JSON timelines are compressed with gzip.
    pub gzip: bool,
    /// The layers of JSON timelines; all if `None`.
    pub layers: Option<&'a Layers>,
    /// Receives the progress of the export.
    pub progress: Option<&'a Progress>,
}

impl Default for Export<'_> {
    fn default() -> Self {
        Self {
            formats: Format::DEFAULT,
            csv_rows: DEFAULT_SLICE_ROWS,
            timeline_bytes: None,
            gzip: false,
            layers: None,
            progress: None,
        }
    }
}

impl Export<'_> {
    /// Writes `view` into `directory`, and replaces an earlier export of the same dump, selection
    /// and formats there. A selection gets other names if another export has the standard ones.
    ///
    /// Fails, and changes no file, if `directory` contains outputs under these names that were made
    /// from another dump or from raw data that no longer exists.
    ///
    /// A PyTorch capture gets torch_npu's files, in [`OUTPUT_DIRECTORY`](crate::torch::OUTPUT_DIRECTORY).
    /// No file has its final name until every file is complete.
    pub fn write(&self, view: &View<'_>, directory: &Path) -> Result<Vec<OutputFile>> {
        let default_progress = Progress::default();
        let progress = self.progress.unwrap_or(&default_progress);
        let context = ExportContext { options: self, view, directory, progress };
        let dump = view.profile().dump();
        let schemes = self.list_naming_schemes(dump);
        let mut publication = Publication::new(view, directory, self.formats, schemes)?;
        if let Some(layers) = self.layers {
            publication.select_layers(view, layers);
        }

        let Some(capture) = dump.capture() else {
            let mut outputs = msprof::write_default_formats(&context)?;
            outputs.extend(msprof::write_extra_formats(&context)?);
            return publication.publish(outputs);
        };
        let mut capture_outputs = Vec::new();
        if publication.schemes.contains(&NamingScheme::Torch) {
            replacement::check_capture_outputs(dump, capture, directory)?;
            capture_outputs = torch::write_capture(&context, capture)?;
        }
        // The capture's completion marker must be published last.
        let mut outputs = msprof::write_extra_formats(&context)?;
        outputs.extend(capture_outputs);
        publication.publish(outputs)
    }

    fn list_naming_schemes(&self, dump: &Dump) -> Vec<NamingScheme> {
        let start_time = dump.primary_directory().start_time;
        let mut schemes = Vec::new();
        for format in self.formats {
            let scheme = match format {
                #[cfg(feature = "parquet")]
                Format::Parquet => NamingScheme::Parquet { start_time, rank: dump.rank() },
                _ if dump.capture().is_some() && Format::DEFAULT.contains(format) => {
                    NamingScheme::Torch
                }
                _ => NamingScheme::Msprof { start_time },
            };
            if !schemes.contains(&scheme) {
                schemes.push(scheme);
            }
        }
        schemes
    }
}
