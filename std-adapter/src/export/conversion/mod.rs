//! Converts exported files to Perfetto traces and Parquet files.

mod dataset_tracks;

use std::path::Path;

use ascprof_core::time::Nanos;

use super::perfetto::MergedTrace;
use super::replacement::{NamingScheme, Publication, RawInputs, format_selection_label};
use super::{Export, Format, OutputFile, Progress, TEXT_DIRECTORY};
use crate::base::damage::{Damage, DamageCollector};
use crate::base::timing::Stage;
use crate::base::{Error, Result, Strings};
use crate::dataset::{Dataset, OwnedDataset, Selection};
use crate::dump::format_stamp;
use crate::import::{ExportKind, ExportedRun, PackedTimeline};
use crate::timeline::Track;
use crate::writer::OutputFileSet;
use crate::writer::perfetto::{GroupPosition, TrackGroup, write_group};

/// The result of [`Export::convert`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Conversion {
    /// The files that were written.
    pub files: Vec<OutputFile>,
    /// What could not be read.
    pub damage: Vec<Damage>,
}

impl Export<'_> {
    /// Whether [`Self::convert`] can write all the formats.
    pub fn can_convert(&self) -> bool {
        self.formats.iter().all(|format| match format {
            Format::Perfetto => true,
            #[cfg(feature = "parquet")]
            Format::Parquet => true,
            _ => false,
        })
    }

    /// Converts the files of `run`, and writes them into `directory` under the names that the raw
    /// dump would get. If `merge_target` is given, also adds the timeline to that trace with that
    /// index.
    ///
    /// Fails if `selection` has a condition other than ranks. Existing files are replaced as by
    /// [`Self::write`].
    pub fn convert(
        &self,
        run: &ExportedRun,
        selection: &Selection,
        directory: &Path,
        merge_target: Option<(&MergedTrace, usize)>,
    ) -> Result<Conversion> {
        if !self.can_convert() {
            return Err(Error::new(
                run.path(),
                "exported files convert only to perfetto and parquet",
            ));
        }
        if selection.filters_time() || !selection.devices.is_empty() {
            let message = "exported files are converted whole, so only ranks can be selected";
            return Err(Error::new(run.path(), message));
        }
        let default_progress = Progress::default();
        let mut converter = RunConverter {
            run,
            directory,
            progress: self.progress.unwrap_or(&default_progress),
            damage: DamageCollector::default(),
            outputs: Vec::new(),
        };
        #[cfg(feature = "parquet")]
        if self.formats.contains(&Format::Parquet) {
            converter.write_parquet()?;
        }
        let is_trace_requested = self.formats.contains(&Format::Perfetto);
        if is_trace_requested || merge_target.is_some() {
            let source = converter.read_track_source()?;
            if is_trace_requested {
                converter.write_trace(&source)?;
            }
            if let Some((trace, index)) = merge_target {
                let raw_inputs = RawInputs::from_export(run);
                trace.add_part(index, raw_inputs, format_selection_label(selection), |append| {
                    converter.encode_trace(&source, trace.get_position(index), append)
                })?;
            }
        }
        converter.publish(self.formats)
    }
}

/// The events of a run.
enum TrackSource {
    /// The timeline, and the empty strings of its tracks.
    Timeline(PackedTimeline, Strings),
    Dataset(Box<OwnedDataset>),
}

impl TrackSource {
    fn declare_tracks(&self) -> (Vec<Track<'_>>, &Strings) {
        match self {
            Self::Timeline(timeline, strings) => (timeline.declare_tracks(), strings),
            Self::Dataset(dataset) => {
                (dataset_tracks::declare_tracks(&**dataset), &dataset.strings)
            }
        }
    }

    fn find_start_time(&self) -> Nanos {
        match self {
            Self::Timeline(timeline, _) => timeline.start_time.unwrap_or_default(),
            Self::Dataset(dataset) => find_start_time(&**dataset),
        }
    }
}

/// Returns the time whose stamp is in the names of the outputs.
fn find_start_time(dataset: &dyn Dataset) -> Nanos {
    let device_times = dataset.list_devices().into_iter().map(|device| device.collection_start());
    device_times.min().unwrap_or_default()
}

struct RunConverter<'a> {
    run: &'a ExportedRun,
    directory: &'a Path,
    progress: &'a Progress,
    /// Each format can read the same file, so their damage is merged.
    damage: DamageCollector,
    outputs: Vec<(NamingScheme, OutputFileSet)>,
}

impl RunConverter<'_> {
    fn load_dataset(&self) -> Result<OwnedDataset> {
        let (dataset, damage_list) = self.run.load()?;
        let damage = DamageCollector::default();
        for Damage { file, offset, loss, count } in damage_list {
            damage.report(&file, offset, loss, count);
        }
        self.damage.merge(damage);
        Ok(dataset)
    }

    /// Reads the timeline, or the dataset if the run has none.
    fn read_track_source(&self) -> Result<TrackSource> {
        let damage = DamageCollector::default();
        let files = self.run.list_slices(ExportKind::Timeline, &damage);
        if files.is_empty() {
            return Ok(TrackSource::Dataset(Box::new(self.load_dataset()?)));
        }
        let timeline = PackedTimeline::read(&files, &damage)?;
        self.damage.merge(damage);
        Ok(TrackSource::Timeline(timeline, Strings::default()))
    }

    fn write_trace(&mut self, source: &TrackSource) -> Result<()> {
        let start_time = source.find_start_time();
        let suffix = format!("_{}.pftrace", format_stamp(start_time));
        let mut output = OutputFileSet::new(&self.directory.join(TEXT_DIRECTORY), suffix);
        let mut file = output.create_file(super::msprof::MAIN_STEM)?;
        self.encode_trace(source, GroupPosition::default(), |bytes| file.append(bytes))?;
        output.stage_file(super::msprof::MAIN_STEM, file);
        self.outputs.push((NamingScheme::Msprof { start_time }, output));
        Ok(())
    }

    /// Passes to `append` the packets of `source`, as the group at `position` in its trace.
    fn encode_trace(
        &self,
        source: &TrackSource,
        position: GroupPosition,
        append: impl FnMut(&[u8]) -> Result<()> + Send,
    ) -> Result<()> {
        let _timer = Stage::Timeline.start_timer();
        let input_path = self.run.path();
        let title = match self.run.rank() {
            Some(rank) => format!("Rank {rank}"),
            None => input_path.file_name().unwrap_or("Export".as_ref()).display().to_string(),
        };
        let (tracks, strings) = source.declare_tracks();
        if tracks.is_empty() {
            return Err(Error::new(input_path, "has no events with start times for a timeline"));
        }
        let group = TrackGroup { title: &title, position, tracks: &tracks, strings, input_path };
        write_group(&group, self.progress, append)
    }

    /// Writes the tables of the run, or the events of a timeline that has none beside it.
    #[cfg(feature = "parquet")]
    fn write_parquet(&mut self) -> Result<()> {
        use super::msprof::write_common_tables;
        use crate::analysis::selection::SelectedDataset;
        use crate::dataset_tables::DatasetTables;
        use crate::table::TableFamily;
        use crate::writer::parquet::write_tables;
        use crate::writer::parquet_events::write_events;

        let rank = self.run.rank();
        let dataset = self.load_dataset()?;
        let start_time = find_start_time(&dataset);
        let directory = self.directory.join(super::PARQUET_DIRECTORY);
        let suffix =
            format!("{}.parquet", super::replacement::format_rank_suffix(start_time, rank));
        let mut output = OutputFileSet::new(&directory, suffix);
        let selected = SelectedDataset::with_inferred_steps(&dataset);
        write_common_tables(&selected, rank, self.progress, &mut output)?;
        // The dataset is freed before more is read.
        drop(selected);
        drop(dataset);

        let has_kernel_file = !self.run.list_files(ExportKind::Kernels).is_empty();
        for family in TableFamily::EXPORTED {
            if family == TableFamily::Database && has_kernel_file {
                continue;
            }
            self.damage.merge_entries(self.run.visit_tables(
                family,
                &Selection::default(),
                |name| !DatasetTables::iter_names().any(|other| other.eq_ignore_ascii_case(name)),
                |table, strings| {
                    write_tables(
                        std::slice::from_ref(table),
                        strings,
                        rank,
                        self.progress,
                        &mut output,
                    )
                },
            )?);
        }
        let has_kernel_table = (self.run.iter_files())
            .any(|(kind, _)| matches!(kind, ExportKind::Database | ExportKind::Kernels));
        if !has_kernel_table && !self.run.list_files(ExportKind::Timeline).is_empty() {
            let source = self.read_track_source()?;
            let (tracks, strings) = source.declare_tracks();
            write_events(&tracks, strings, rank, self.progress, &mut output)?;
        }
        self.outputs.push((NamingScheme::Parquet { start_time, rank }, output));
        Ok(())
    }

    fn publish(self, formats: &[Format]) -> Result<Conversion> {
        let (schemes, outputs): (Vec<_>, Vec<_>) = self.outputs.into_iter().unzip();
        let publication = Publication {
            directory: self.directory,
            formats,
            schemes,
            selection_label: None,
            raw_inputs: RawInputs::from_export(self.run),
            is_in_place: false,
            profile: None,
        };
        Ok(Conversion { files: publication.publish(outputs)?, damage: self.damage.into_damage() })
    }
}
