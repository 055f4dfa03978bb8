//! The steps that msprof's and torch_npu's file layouts share.

use std::path::Path;

use super::{Export, Format};
use crate::base::parallel::join;
use crate::base::{Result, Strings};
use crate::profile::View;
use crate::table::Table;
use crate::timeline::Track;
use crate::writer::chrome_trace::{self, ChromeTraceOptions};
use crate::writer::{OutputFileSet, Progress, RowEncoder, write_text_tables};

/// The dump size in bytes from which a full export is evicted from the page cache.
const WRITE_BEHIND_THRESHOLD: u64 = 1 << 30;

/// The arguments of one call of [`Export::write`].
pub(super) struct ExportContext<'a, 'p> {
    pub options: &'a Export<'a>,
    pub view: &'a View<'p>,
    pub directory: &'a Path,
    pub progress: &'a Progress,
}

impl<'a> ExportContext<'a, '_> {
    pub fn is_requested(&self, format: Format) -> bool {
        self.options.formats.contains(&format)
    }

    pub fn strings(&self) -> &Strings {
        self.view.profile().strings()
    }

    /// Calls `write` for each requested format of [`Format::DEFAULT`] in parallel, and then
    /// `write_rest`, possibly while the database is still being written. Returns the outputs in
    /// publication order.
    pub fn write_in_parallel(
        &self,
        write: impl Fn(Format) -> Result<OutputFileSet> + Sync,
        write_rest: impl FnOnce() -> Result<Vec<OutputFileSet>> + Send,
    ) -> Result<Vec<OutputFileSet>> {
        #[cfg(feature = "sqlite")]
        let database_format = Some(Format::Database);
        #[cfg(not(feature = "sqlite"))]
        let database_format = None;
        // The database takes longest, so the current thread starts it immediately.
        let (database, ((timeline, csv), rest)) = join(
            || self.write_if_requested(database_format?, &write),
            || {
                let text_outputs = join(
                    || self.write_if_requested(Format::Timeline, &write),
                    || self.write_if_requested(Format::Csv, &write),
                );
                (text_outputs, write_rest())
            },
        );
        // Tools that watch the directory assume that the timeline is complete once a CSV file exists.
        let mut outputs =
            [timeline, csv, database].into_iter().flatten().collect::<Result<Vec<_>>>()?;
        outputs.extend(rest?);
        Ok(outputs)
    }

    fn write_if_requested(
        &self,
        format: Format,
        write: impl Fn(Format) -> Result<OutputFileSet>,
    ) -> Option<Result<OutputFileSet>> {
        if self.is_requested(format) { Some(write(format)) } else { None }
    }

    /// Creates the file set for a format that is about as large as the dump, or larger.
    pub fn create_large_output(&self, directory: &Path, suffix: String) -> Result<OutputFileSet> {
        let mut output = OutputFileSet::new(directory, suffix);
        if self.view.is_whole()
            && self.view.profile().dump().get_total_size() >= WRITE_BEHIND_THRESHOLD
        {
            output.enable_write_behind()?;
        }
        Ok(output)
    }

    pub fn get_timeline_extension(&self) -> &'static str {
        if self.options.gzip { "json.gz" } else { "json" }
    }

    /// Returns the tracks of the enabled layers.
    pub fn select_tracks(&self) -> Vec<Track<'a>> {
        let mut tracks = self.view.timeline();
        if let Some(layers) = self.options.layers {
            tracks.retain(|track| layers.is_enabled(track));
        }
        tracks
    }

    pub fn write_timelines(
        &self,
        tracks: &[Track<'_>],
        stem: &'static str,
        mut output: OutputFileSet,
    ) -> Result<OutputFileSet> {
        let options = ChromeTraceOptions {
            gzip: self.options.gzip,
            max_slice_size: self.options.timeline_bytes.unwrap_or(u64::MAX),
        };
        chrome_trace::write_traces(
            tracks,
            stem,
            self.strings(),
            options,
            self.progress,
            &mut output,
        )?;
        Ok(output)
    }

    pub fn write_tables<E: RowEncoder>(
        &self,
        tables: &[Table<'_>],
        max_slice_rows: u64,
        mut output: OutputFileSet,
    ) -> Result<OutputFileSet> {
        write_text_tables::<E>(tables, self.strings(), max_slice_rows, self.progress, &mut output)?;
        Ok(output)
    }

    #[cfg(feature = "sqlite")]
    pub fn write_database(&self, stem: &str, mut output: OutputFileSet) -> Result<OutputFileSet> {
        let _timer = crate::base::timing::Stage::Database.start_timer();
        let tables = self.view.database();
        crate::writer::sqlite::write(&tables, stem, self.strings(), self.progress, &mut output)?;
        Ok(output)
    }
}
