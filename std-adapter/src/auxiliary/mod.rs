//! Sources that need no linking.
//!
//! Each has a [`ReaderFn`] in the registry. The reader runs after the tasks are linked, once for
//! each result directory that has the source's files, and returns an [`OutputProvider`].

mod arithmetic;
mod cores;
mod cpu;
mod graph;
mod hccl_workers;
mod host_system;
mod kernel_matcher;
mod l2_cache;
mod mc2_phases;
mod registry;
mod runtime_records;
mod sampler;
mod system;
mod text;
mod units;

use ascprof_core::frame::Record;
use ascprof_core::time::Nanos;

use crate::base::damage::{DamageCollector, Loss};
use crate::base::timing::Stage;
use crate::base::{Map, Result, StringId};
use crate::dump::{Dump, NameDictionary, RawFile, ResultDirectory, SourceRecords, TAIL_LENGTH};
use crate::model::{DeviceModel, HostTask, LinkedDump};
use crate::schema::OutputProvider;
use crate::source::Source;

type BoxedProvider = Box<dyn OutputProvider>;

/// Reads one source in one result directory.
type ReaderFn = fn(&mut ReaderContext<'_>) -> Result<BoxedProvider>;

/// The outputs of one source in one result directory.
pub(crate) struct AuxiliarySource {
    /// The device of the directory, or `None` for the host.
    pub device: Option<u16>,
    pub provider: BoxedProvider,
}

/// Reads every auxiliary source of the dump, and adds its names to `linked.strings`.
pub(crate) fn read_sources(
    linked: &mut LinkedDump,
    dictionary: &NameDictionary,
    damage: &DamageCollector,
) -> Result<Vec<AuxiliarySource>> {
    let dump = linked.dump.clone();
    let mut sources = Vec::new();
    for directory in dump.directories() {
        for source in Source::all() {
            if !directory.supports_source(source) || !directory.has_source(source) {
                continue;
            }
            let Some(read_source) = registry::find_reader(source) else { continue };
            let _timer = Stage::Auxiliary.start_timer();
            let provider_index = sources.len();
            let mut context =
                ReaderContext { source, directory, linked, dictionary, damage, provider_index };
            let provider = read_source(&mut context)?;
            sources.push(AuxiliarySource { device: directory.device_id, provider });
        }
    }
    Ok(sources)
}

/// Whether `dump` has a source whose reader needs all tasks to be linked.
pub(crate) fn has_task_dependent_source(dump: &Dump) -> bool {
    dump.directories().iter().any(|directory| {
        let mut sources = registry::TASK_DEPENDENT_SOURCES.iter();
        sources.any(|source| directory.supports_source(source) && directory.has_source(source))
    })
}

/// The arguments of a [`ReaderFn`].
struct ReaderContext<'a> {
    source: &'static Source,
    directory: &'a ResultDirectory,
    /// The linked tasks. A reader changes only `linked.strings`.
    linked: &'a mut LinkedDump,
    dictionary: &'a NameDictionary,
    damage: &'a DamageCollector,
    /// The number of providers that precede this reader's.
    provider_index: usize,
}

impl ReaderContext<'_> {
    /// Reads the records of all files of the source.
    fn read_records<R: Record>(&self) -> Result<SourceRecords<R>> {
        SourceRecords::read(self.directory, self.source, self.damage)
    }

    /// Reads the records of `file`, which is one of the source's files.
    fn read_file_records<R: Record>(&self, file: &RawFile) -> Result<SourceRecords<R>> {
        let directory = ResultDirectory { raw_files: vec![file.clone()], ..self.directory.clone() };
        SourceRecords::read(&directory, self.source, self.damage)
    }

    /// Reads the records of `source` in the host directory. Empty if the dump has none.
    fn read_host_records<R: Record>(&self, source: &Source) -> Result<SourceRecords<R>> {
        match self.linked.dump.host() {
            Some(host) => SourceRecords::read(host, source, self.damage),
            None => Ok(SourceRecords::default()),
        }
    }

    /// Removes the `samples` of the source whose time is implausible, and reports them.
    fn retain_plausible<T>(&self, samples: &mut Vec<T>, get_time: impl Fn(&T) -> Nanos) {
        let tail = samples.iter().rev().take(TAIL_LENGTH).map(&get_time).collect();
        let window = self.directory.period.fit_sample_window(tail);
        let sample_count = samples.len();
        samples.retain(|sample| window.contains(get_time(sample)));
        let removed_count = (sample_count - samples.len()) as u64;
        if removed_count > 0
            && let Some(file) = self.directory.iter_source_files(self.source).next()
        {
            self.damage.report(&file.slices[0].path, 0, Loss::ImplausibleTimestamps, removed_count);
        }
    }

    /// Iterates over the linked devices that have the directory's device id.
    fn iter_devices(&self) -> impl Iterator<Item = &DeviceModel> {
        self.linked.devices.iter().filter(|device| Some(device.id) == self.directory.device_id)
    }

    /// Iterates over the tasks that the host launched on the directory's device.
    fn iter_host_tasks(&self) -> impl Iterator<Item = &HostTask> {
        self.linked
            .host
            .tasks
            .iter()
            .filter(|task| Some(task.device_id) == self.directory.device_id)
    }

    /// Interns the names of `hashes`, so that outputs can look them up directly from records.
    fn resolve_names(&mut self, hashes: impl Iterator<Item = u64>) -> NameTable {
        let strings = &mut self.linked.strings;
        let mut names = Map::default();
        for hash in hashes {
            names.entry(hash).or_insert_with(|| self.dictionary.intern_name(hash, strings));
        }
        NameTable(names)
    }
}

/// Interned names by hash. See [`ReaderContext::resolve_names`].
struct NameTable(Map<u64, StringId>);

impl NameTable {
    #[inline]
    fn get(&self, hash: impl Into<u64>) -> Option<StringId> {
        self.0.get(&hash.into()).copied()
    }
}
