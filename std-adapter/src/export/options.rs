//! The export options that a user supplies, and their conversion to an [`Export`].

use std::num::NonZeroU64;
use std::path::PathBuf;

use super::{Export, Format, Layers};
use crate::base::Result;

/// Export options that own their values. The field types exclude invalid values, and `None` selects
/// the default of [`Export`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// The formats to write. A repeated format is written once.
    pub formats: Option<Vec<Format>>,
    /// The maximum row count of a table file in CSV or JSON.
    pub csv_rows: Option<NonZeroU64>,
    /// The maximum size of a JSON timeline file before compression.
    pub timeline_bytes: Option<NonZeroU64>,
    /// Whether JSON timelines are compressed with gzip.
    pub gzip: bool,
    /// The file that selects the timeline layers, in the format of msprof's `--reports`.
    pub layers_path: Option<PathBuf>,
}

impl ExportOptions {
    /// Applies the defaults, removes repeated formats, and reads `layers_path`.
    pub fn resolve(&self) -> Result<ResolvedExportOptions> {
        let mut formats = Vec::new();
        for &format in self.formats.as_deref().unwrap_or(Format::DEFAULT) {
            if !formats.contains(&format) {
                formats.push(format);
            }
        }
        Ok(ResolvedExportOptions {
            formats,
            csv_rows: self.csv_rows.map_or(Export::default().csv_rows, NonZeroU64::get),
            timeline_bytes: self.timeline_bytes.map(NonZeroU64::get),
            gzip: self.gzip,
            layers: self.layers_path.as_ref().map(Layers::read).transpose()?,
        })
    }
}

/// The result of [`ExportOptions::resolve`], which all dumps of a job share.
#[derive(Clone, Debug)]
pub struct ResolvedExportOptions {
    formats: Vec<Format>,
    csv_rows: u64,
    timeline_bytes: Option<u64>,
    gzip: bool,
    layers: Option<Layers>,
}

impl ResolvedExportOptions {
    /// Returns an [`Export`] that borrows these options.
    pub fn as_export(&self) -> Export<'_> {
        Export {
            formats: &self.formats,
            csv_rows: self.csv_rows,
            timeline_bytes: self.timeline_bytes,
            gzip: self.gzip,
            layers: self.layers.as_ref(),
            progress: None,
        }
    }
}
