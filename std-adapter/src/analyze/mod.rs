//! Writes the files of `msprof --analyze`: the times and the traffic of each collective.
//!
//! [`DeviceView::analysis`] returns the same values as Rust types.
//!
//! ```
//! use ascprof_std::Dump;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/sample");
//! let profile = Dump::open(path)?.profile()?;
//! for device in profile.view().devices() {
//!     for run in device.analysis().runs {
//!         println!("{} waited {} ns", run.name, run.cost.times.wait);
//!     }
//! }
//! # Ok(())
//! # }
//! ```

#[cfg(feature = "sqlite")]
mod database;
mod json;

use std::path::Path;

use crate::analysis::communication::CommunicationAnalysis;
use crate::base::Result;
#[cfg(feature = "sqlite")]
use crate::base::parallel::join;
use crate::export::{ANALYSIS_DIRECTORY, Format, NamingScheme, OutputFile, Progress, Publication};
use crate::profile::View;
use crate::select::DeviceView;
use crate::writer::OutputFileSet;

/// The directory that [`write()`] creates.
pub const DIRECTORY: &str = ANALYSIS_DIRECTORY;

/// Writes `communication.json`, `communication_matrix.json` and `communication_analyzer.db` into
/// [`DIRECTORY`] under `directory`. Without the feature `sqlite` there is no database.
/// A dump of level 0, or without collectives, gives no files.
///
/// The files describe one device: the first that has collectives. Those of any other have
/// `_device_N` before the extension. Existing files are treated as by
/// [`Export::write`](crate::Export::write).
pub fn write(view: &View<'_>, directory: &Path, progress: &Progress) -> Result<Vec<OutputFile>> {
    // Level 0 does not record what a task does, so all time would count as idle.
    if view.profile().dump().is_level_0() {
        return Ok(Vec::new());
    }
    let publication = Publication::new(view, directory, Format::ALL, vec![NamingScheme::Analysis])?;
    let directory = directory.join(DIRECTORY);
    let analyses = view.devices().iter().map(DeviceView::analysis);
    let mut outputs = Vec::new();
    for analysis in analyses.filter(|analysis| !analysis.runs.is_empty()) {
        let name_suffix =
            if outputs.is_empty() { String::new() } else { format!("_device_{}", analysis.device) };
        outputs.extend(write_device_files(&analysis, &directory, &name_suffix, progress)?);
    }
    publication.publish(outputs)
}

/// Writes the files of one device, with `name_suffix` before their extensions.
#[cfg_attr(not(feature = "sqlite"), expect(unused_variables))]
fn write_device_files(
    analysis: &CommunicationAnalysis<'_>,
    directory: &Path,
    name_suffix: &str,
    progress: &Progress,
) -> Result<Vec<OutputFileSet>> {
    let json_files = OutputFileSet::new(directory, format!("{name_suffix}.json"));
    #[cfg(feature = "sqlite")]
    {
        let database_file = OutputFileSet::new(directory, format!("{name_suffix}.db"));
        let (database_file, json_files) = join(
            || database::write_database(analysis, progress, database_file),
            || json::write_json_files(analysis, json_files),
        );
        Ok(vec![json_files?, database_file?])
    }
    #[cfg(not(feature = "sqlite"))]
    Ok(vec![json::write_json_files(analysis, json_files)?])
}
