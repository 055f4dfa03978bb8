//! Chooses the files of a run that are read, and combines their rows.

use super::csv::KernelTableReader;
use super::discovery::parse_directory_device;
use super::limitations::list_limitations;
use super::timeline::read_timeline;
use super::{ExportKind, ExportedRun, merge};
use crate::base::damage::{Damage, DamageCollector, Loss};
use crate::base::{Error, Result};
use crate::dataset::{OwnedDataset, OwnedDevice};
use crate::input::InputPath;

/// Adds the rows of one file.
type FileReader = fn(&mut RunLoader, &InputPath) -> Result<()>;

/// Whether a dataset needs the table that a file has.
type ReadCondition = fn(&OwnedDataset) -> bool;

/// The files that complement the kernels, in the order in which they are read.
const COMPLEMENTS: &[(ExportKind, ReadCondition, FileReader)] = &[
    (ExportKind::Iterations, has_start_times, RunLoader::read_iterations),
    (ExportKind::StepTimes, |_| true, RunLoader::read_step_times),
    (ExportKind::Communication, |_| true, RunLoader::read_communication),
    (ExportKind::CommunicationMatrix, |_| true, RunLoader::read_communication_matrix),
    (ExportKind::AnalysisDatabase, |_| true, RunLoader::read_analysis_database),
    (
        ExportKind::TorchOperators,
        |data| data.torch_tasks.is_empty(),
        RunLoader::read_torch_operators,
    ),
    (ExportKind::Marks, lacks_marks, RunLoader::read_marks),
    (ExportKind::TorchInfo, |_| true, RunLoader::read_info),
    (ExportKind::TorchMetadata, |_| true, RunLoader::read_metadata),
];

fn has_start_times(dataset: &OwnedDataset) -> bool {
    dataset.devices.iter().all(|device| !device.lacks_start_times)
}

fn lacks_marks(dataset: &OwnedDataset) -> bool {
    dataset.devices.iter().all(|device| device.marks.is_empty())
}

impl ExportedRun {
    /// Returns the files of `kind`, and reports the gaps between their slice indices.
    pub(crate) fn list_slices(&self, kind: ExportKind, damage: &DamageCollector) -> Vec<InputPath> {
        let mut next_index = 0;
        for file in self.filter_files(kind).filter(|file| file.path != self.path) {
            let index = u64::from(file.slice_index.unwrap_or(0));
            if index > next_index {
                damage.report(&file.path, 0, Loss::MissingSlices, index - next_index);
            }
            next_index = index + 1;
        }
        self.list_files(kind)
    }

    /// Reads the files. Returns their rows, and what could not be read. Fails if none has a row.
    pub fn load(&self) -> Result<(OwnedDataset, Vec<Damage>)> {
        let mut loader = RunLoader::default();
        loader.read_files(self, ExportKind::Database, RunLoader::read_database);
        // A database has everything that the timeline and the kernel table have, except the
        // counters of some chips.
        if count_operations(&loader.dataset) == 0 || !loader.damage.is_empty() {
            let database_rows = std::mem::take(&mut loader.dataset);
            loader.read_text_files(self);
            if is_empty(&loader.dataset)
                || count_operations(&loader.dataset) < count_operations(&database_rows)
            {
                loader.dataset = database_rows;
                loader.is_timeline_only = false;
            }
        } else if !has_counters(&loader.dataset) {
            loader.dataset.sort_rows();
            loader.merge_kernel_tables(self);
        }
        for &(kind, is_needed, read_file) in COMPLEMENTS {
            if is_needed(&loader.dataset) {
                loader.read_files(self, kind, read_file);
            }
        }
        loader.finish(self).map_err(|error| self.path.add_archive_context(error))
    }
}

fn count_operations(dataset: &OwnedDataset) -> usize {
    dataset.devices.iter().map(|device| device.operations.len()).sum()
}

fn has_counters(dataset: &OwnedDataset) -> bool {
    let mut operations = dataset.devices.iter().flat_map(|device| &device.operations);
    operations.any(|operation| operation.counters.is_some())
}

fn is_empty(dataset: &OwnedDataset) -> bool {
    dataset.devices.is_empty()
        && dataset.api_calls.is_empty()
        && dataset.torch_ops.is_empty()
        && dataset.torch_tasks.is_empty()
}

/// The rows of the files of a run that have been read.
#[derive(Default)]
pub(super) struct RunLoader {
    pub dataset: OwnedDataset,
    pub damage: DamageCollector,
    /// The error of the first unreadable file, which is returned if no file has a row.
    first_error: Option<Error>,
    /// The devices whose steps are from `step_trace*.csv`.
    pub iteration_device_ids: Vec<u16>,
    is_timeline_only: bool,
}

impl RunLoader {
    /// Returns the device of the rows in `path` that name none.
    pub fn get_default_device_id(&self, path: &InputPath) -> u16 {
        let first_id = self.dataset.devices.first().map(|device| device.device_id);
        let allocation_id = self.dataset.allocations.first().map(|row| row.device_id);
        parse_directory_device(path).or(first_id).or(allocation_id).unwrap_or(0)
    }

    fn read_files(&mut self, run: &ExportedRun, kind: ExportKind, read_file: FileReader) {
        for path in run.list_slices(kind, &self.damage) {
            let result = read_file(self, &path);
            self.record_error(result);
        }
    }

    fn record_error(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.damage.report(error.path(), 0, Loss::UnreadableExport, 1);
            self.first_error.get_or_insert(error);
        }
    }

    /// Reads the timeline, the allocations and the kernel table.
    fn read_text_files(&mut self, run: &ExportedRun) {
        let slices = run.list_slices(ExportKind::Timeline, &self.damage);
        if !slices.is_empty() {
            let result = read_timeline(&slices, &mut self.dataset, &self.damage);
            self.record_error(result);
        }
        self.read_files(run, ExportKind::TorchMemory, Self::read_torch_memory);
        self.is_timeline_only = !self.merge_kernel_tables(run);
    }

    /// Returns whether the kernel tables have a row.
    fn merge_kernel_tables(&mut self, run: &ExportedRun) -> bool {
        let table_damage = DamageCollector::default();
        let table_devices = self.read_kernel_tables(run, &table_damage);
        let has_rows = !table_devices.is_empty();
        let is_damaged = !table_damage.is_empty() || !self.damage.is_empty();
        for table_device in table_devices {
            let device = self.dataset.get_or_insert_device(table_device.device_id);
            merge::merge_kernel_table(device, table_device, is_damaged);
        }
        self.damage.merge(table_damage);
        has_rows
    }

    fn read_kernel_tables(
        &mut self,
        run: &ExportedRun,
        damage: &DamageCollector,
    ) -> Vec<OwnedDevice> {
        let mut tables = OwnedDataset::default();
        std::mem::swap(&mut tables.strings, &mut self.dataset.strings);
        let mut reader = KernelTableReader::default();
        for path in run.list_slices(ExportKind::Kernels, &self.damage) {
            let device_id = self.get_default_device_id(&path);
            self.record_error(reader.read_file(&path, device_id, &mut tables, damage));
        }
        reader.finish(&mut tables);
        self.dataset.strings = tables.strings;
        tables.devices
    }

    fn finish(self, run: &ExportedRun) -> Result<(OwnedDataset, Vec<Damage>)> {
        let Self { mut dataset, damage, mut first_error, is_timeline_only, .. } = self;
        if let Some(error) = first_error.take_if(|error| error.is_out_of_memory()) {
            return Err(error);
        }
        damage.merge_entries(run.path.get_archive_damage().to_vec());
        let damage = damage.into_damage();
        if is_empty(&dataset) {
            let message = "has no readable kernel, collective, step or API call";
            return Err(first_error.unwrap_or_else(|| Error::new(run.path(), message)));
        }
        for device in &mut dataset.devices {
            merge::merge_reported_collectives(device, &mut dataset.strings);
            merge::sum_reported_links(device);
        }
        dataset.path = run.path.display().to_string();
        dataset.rank = run.rank.or(dataset.rank);
        dataset.is_damaged = !damage.is_empty();
        dataset.limitations.extend(list_limitations(&dataset, is_timeline_only));
        dataset.sort_rows();
        Ok((dataset, damage))
    }
}

#[cfg(not(feature = "sqlite"))]
impl RunLoader {
    fn read_database(&mut self, path: &InputPath) -> Result<()> {
        Err(Error::new(path, "this build lacks the `sqlite` feature, which reads databases"))
    }

    fn read_analysis_database(&mut self, path: &InputPath) -> Result<()> {
        self.read_database(path)
    }
}
