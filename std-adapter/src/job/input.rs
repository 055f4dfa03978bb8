//! One process of a job: a raw dump, exported files, or both.

use std::path::Path;

use crate::analysis::selection::SelectedDataset;
use crate::base::damage::Damage;
use crate::base::{Error, Result, format_list};
use crate::dataset::{Dataset, OwnedDataset, Selection};
use crate::dump::Dump;
use crate::import::ExportedRun;
use crate::input::InputPath;
use crate::profile::Profile;

const NO_RAW_DATA_MESSAGE: &str = "has exported files but no raw dump, which this command needs; \
    `summary`, `report`, `diff`, `info`, `query` and `export --format perfetto|parquet` read \
    exported files";

const DAMAGED_DUMP_NOTE: &str =
    "The raw dump is incomplete, so the files that were exported from it are read instead.";

/// The data of one process. Opening it reads only metadata.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a job has one value for each process")]
pub enum JobInput {
    /// A raw dump, and the exported files in its directory, which are read if it is incomplete.
    Dump(Dump, Option<ExportedRun>),
    /// Exported files without a readable dump.
    Export(ExportedRun),
}

impl JobInput {
    /// The directory of the dump, or the directory or file of the export.
    pub fn path(&self) -> &Path {
        match self {
            Self::Dump(dump, _) => dump.path(),
            Self::Export(run) => run.path(),
        }
    }

    pub(super) fn input_path(&self) -> &InputPath {
        match self {
            Self::Dump(dump, _) => dump.input_path(),
            Self::Export(run) => run.input_path(),
        }
    }

    /// The rank of the process, if its metadata has one.
    pub fn rank(&self) -> Option<u32> {
        match self {
            Self::Dump(dump, _) => dump.rank(),
            Self::Export(run) => run.rank(),
        }
    }

    /// Returns the raw dump, or an error that lists the commands that read exported files.
    pub fn require_dump(&self) -> Result<&Dump> {
        match self {
            Self::Dump(dump, _) => Ok(dump),
            Self::Export(run) => Err(Error::new(run.path(), NO_RAW_DATA_MESSAGE)),
        }
    }

    /// The exported files, whether or not there is a raw dump.
    pub fn exported_run(&self) -> Option<&ExportedRun> {
        match self {
            Self::Dump(_, run) => run.as_ref(),
            Self::Export(run) => Some(run),
        }
    }

    /// Returns the exported files if there is no raw data of a device.
    pub fn get_export(&self) -> Option<&ExportedRun> {
        match self {
            Self::Dump(dump, run) => run.as_ref().filter(|_| !has_device_data(dump)),
            Self::Export(run) => Some(run),
        }
    }

    /// Reads the data that `selection` needs.
    ///
    /// The export of a dump is read if the dump is incomplete and the export has more kernels.
    pub fn load(&self, selection: &Selection) -> Result<LoadedInput> {
        let (dump, run) = match self {
            Self::Export(run) => return load_export(run, selection),
            Self::Dump(dump, run) => (dump, run),
        };
        let profile = dump.profile_selection(selection);
        let is_intact = profile.as_ref().is_ok_and(|profile| {
            has_device_data(dump)
                && profile.damage().iter().all(|damage| damage.loss.is_counter_fault())
        });
        if !is_intact
            && let Some(run) = run
            && let Ok(LoadedInput::Export(mut dataset, damage)) = load_export(run, selection)
            && count_kernels(&*dataset) > count_raw_kernels(dump, selection)
        {
            if has_device_data(dump) {
                dataset.limitations.push(DAMAGED_DUMP_NOTE.into());
            }
            return Ok(LoadedInput::Export(dataset, damage));
        }
        Ok(LoadedInput::Dump(Box::new(profile?)))
    }

    /// Whether it has a selected rank and may have a selected device.
    pub(super) fn matches_selection(&self, selection: &Selection) -> bool {
        match self {
            Self::Dump(dump, _) if self.get_export().is_none() => {
                selection.matches_dump(dump.rank(), dump.device_ids())
            }
            _ => selection.matches_dump(self.rank(), selection.devices.iter().copied()),
        }
    }
}

fn has_device_data(dump: &Dump) -> bool {
    dump.devices().iter().any(|directory| !directory.raw_files.is_empty())
}

fn count_kernels(dataset: &dyn Dataset) -> usize {
    let devices = dataset.list_devices();
    devices.iter().filter_map(|device| device.kernels()).map(|rows| rows.iter().count()).sum()
}

/// Counts the kernels of the whole run on the devices of `selection`.
fn count_raw_kernels(dump: &Dump, selection: &Selection) -> usize {
    let selection = Selection { devices: selection.devices.clone(), ..Selection::default() };
    let count = dump.profile().and_then(|profile| Ok(count_kernels(&profile.select(&selection)?)));
    count.unwrap_or(0)
}

fn load_export(run: &ExportedRun, selection: &Selection) -> Result<LoadedInput> {
    let (mut dataset, damage) = run.load()?;
    if !selection.devices.is_empty() {
        let device_ids = format_list(dataset.devices.iter().map(|device| device.device_id));
        dataset.devices.retain(|device| selection.devices.contains(&device.device_id));
        dataset.allocations.retain(|row| selection.devices.contains(&row.device_id));
        if dataset.devices.is_empty() {
            let message = format!("nothing is selected; devices: {device_ids}");
            return Err(Error::new(run.path(), message));
        }
    }
    Ok(LoadedInput::Export(Box::new(dataset), damage))
}

/// The data of one process, in memory.
#[derive(Debug)]
pub enum LoadedInput {
    /// A linked raw dump.
    Dump(Box<Profile>),
    /// The rows of exported files on the selected devices, and what could not be read.
    Export(Box<OwnedDataset>, Vec<Damage>),
}

impl LoadedInput {
    /// What could not be read. Empty for an intact input.
    pub fn damage(&self) -> &[Damage] {
        match self {
            Self::Dump(profile) => profile.damage(),
            Self::Export(_, damage) => damage,
        }
    }

    /// Calls `use_dataset` with the part of the input that `selection` matches. If
    /// [`JobInput::load`] was given a selection other than the default, it must be the same.
    pub fn with_dataset<T>(
        &self,
        selection: &Selection,
        use_dataset: impl FnOnce(&dyn Dataset) -> T,
    ) -> Result<T> {
        match self {
            Self::Dump(profile) => {
                Ok(use_dataset(&SelectedDataset::with_inferred_steps(&profile.select(selection)?)))
            }
            Self::Export(dataset, _) => {
                Ok(use_dataset(&SelectedDataset::new(&**dataset, selection)?))
            }
        }
    }
}
