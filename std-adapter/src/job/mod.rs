//! Opens the inputs of a job and schedules their processing.

mod discovery;
mod input;
mod memory;
#[cfg(feature = "sqlite")]
mod query;
mod schedule;

use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::Builder;

pub use self::input::{JobInput, LoadedInput};
pub use self::memory::MemoryLimit;
use self::schedule::{DumpDemand, ResourceLimits, plan_workers};
use crate::base::error::PathContext;
use crate::base::work::ParallelSection;
use crate::base::{Error, Result, format_list};
use crate::dataset::Selection;
use crate::dump::Dump;
use crate::input::InputPath;

/// The raw dumps and exports of one or more ranks, at or under one path.
#[derive(Debug)]
pub struct Job {
    root: PathBuf,
    /// Includes the errors of inputs that failed to open, so that they are reported in path order.
    inputs: Vec<Result<JobInput>>,
    /// Whether `root` contains exactly one input, regardless of the selection.
    has_single_input: bool,
}

impl Job {
    /// Finds the dumps and exports under `root` that have a selected rank and device.
    pub fn open(root: impl AsRef<Path>, selection: &Selection) -> Result<Self> {
        let root = root.as_ref();
        let input_root = InputPath::open_root(root)?;
        let mut inputs = discovery::find_inputs(&input_root)
            .map_err(|error| input_root.add_archive_context(error))?;
        let has_single_input = inputs.len() == 1;
        if !inputs.iter().any(|input| is_selected(input, selection)) {
            return Err(create_empty_selection_error(root, &inputs));
        }
        inputs.retain(|input| is_selected(input, selection));
        Ok(Self { root: root.into(), inputs, has_single_input })
    }

    /// The selected inputs in path order, with an error for each that failed to open.
    pub fn inputs(&self) -> &[Result<JobInput>] {
        &self.inputs
    }

    /// Returns the only input that opened, or else the only raw dump.
    pub fn require_single_input(&self) -> Result<&JobInput> {
        let inputs: Vec<_> = self.inputs.iter().flatten().collect();
        let dumps: Vec<_> = inputs.iter().filter(|input| input.require_dump().is_ok()).collect();
        match (&inputs[..], &dumps[..], self.inputs.first()) {
            ([input], ..) | (_, &[input], _) => Ok(input),
            ([], _, Some(Err(error))) => Err(error.clone()),
            _ => {
                let ranks = format_list(inputs.iter().filter_map(|input| input.rank()));
                let message = format!(
                    "holds {} dumps or exports; select one by its path or rank (ranks: {ranks})",
                    inputs.len()
                );
                Err(Error::new(&self.root, message))
            }
        }
    }

    /// Reduces the job to the input at `path`, which need not be a path of the file system.
    pub fn into_single_input(mut self, path: &Path) -> Result<Self> {
        self.inputs.retain(|input| input.as_ref().is_ok_and(|input| input.path() == path));
        self.has_single_input = true;
        if self.inputs.is_empty() {
            Err(Error::new(path, "is no input of the job"))
        } else {
            Ok(self)
        }
    }

    /// Returns the number of selected inputs, including those that failed to open.
    pub fn dump_count(&self) -> usize {
        self.inputs.len()
    }

    /// Returns the output directory of `dump`, which is the dump itself if `output_root` is `None`.
    /// If the job has several dumps, the relative path of `dump` is appended to `output_root`.
    pub fn resolve_output_directory(&self, dump: &Dump, output_root: Option<&Path>) -> PathBuf {
        output_root.map_or(dump.path().into(), |root| self.mirror_path(dump.path(), root))
    }

    /// Returns the output directory under `output_root` of the input at `input_path`.
    pub fn mirror_path(&self, input_path: &Path, output_root: &Path) -> PathBuf {
        match input_path.strip_prefix(&self.root) {
            Ok(relative_path) if !self.has_single_input => output_root.join(relative_path),
            _ => output_root.into(),
        }
    }

    /// Like [`process_inputs`](Self::process_inputs), for raw dumps. The result of an export without
    /// a dump is an error.
    pub fn process_dumps<T: Send>(
        &self,
        thread_count: NonZeroUsize,
        process_dump: impl Fn(&Dump) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        self.process_inputs(thread_count, |input| process_dump(input.require_dump()?))
    }

    /// Calls `process_input` for each input, and returns the results in path order. A failure does
    /// not affect the other inputs.
    ///
    /// It uses at most `thread_count` threads, and processes as many inputs at once as the cores and
    /// the available memory allow. `process_input` runs in a rayon pool of its share of the threads.
    pub fn process_inputs<T: Send>(
        &self,
        thread_count: NonZeroUsize,
        process_input: impl Fn(&JobInput) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        let limits = ResourceLimits {
            thread_count: thread_count.get(),
            core_count: std::thread::available_parallelism().unwrap_or(thread_count).get(),
            available_memory: memory::read_available_memory(Path::new("/")),
        };
        let demands = match &self.inputs[..] {
            // One dump is processed whatever memory it needs.
            [Ok(input @ JobInput::Dump(dump, _))] if input.get_export().is_none() => {
                vec![DumpDemand::measure_for_threads(dump, limits.thread_count)]
            }
            inputs => inputs.iter().flatten().map(DumpDemand::measure).collect(),
        };
        let pool_sizes = plan_workers(demands, limits);
        let section = ParallelSection::begin();
        let queue = InputQueue {
            job: self,
            next_index: AtomicUsize::new(0),
            process_input: |input: &JobInput| {
                section.run_task(|| input.input_path().run_checked(|| process_input(input)))
            },
        };
        let mut results = std::thread::scope(|scope| {
            let queue = &queue;
            let mut workers = Vec::new();
            for &pool_size in &pool_sizes[1..] {
                let worker =
                    Builder::new().spawn_scoped(scope, move || queue.run_worker(pool_size));
                workers.push(worker.with_path(&self.root)?);
            }
            let mut results = queue.run_worker(pool_sizes[0])?;
            for worker in workers {
                results.extend(worker.join().unwrap_or_else(|panic| resume_unwind(panic))?);
            }
            Ok(results)
        })?;
        results.sort_by_key(|&(input_index, _)| input_index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

/// An input that failed to open counts as selected, because its rank and devices are unknown.
fn is_selected(input: &Result<JobInput>, selection: &Selection) -> bool {
    match input {
        Ok(input) => input.matches_selection(selection),
        Err(_) => true,
    }
}

fn create_empty_selection_error(root: &Path, inputs: &[Result<JobInput>]) -> Error {
    let ranks = format_list(inputs.iter().flatten().filter_map(JobInput::rank));
    let dumps = inputs.iter().flatten().flat_map(JobInput::require_dump);
    let devices = format_list(dumps.flat_map(Dump::device_ids));
    Error::new(root, format!("nothing is selected; ranks: {ranks}; devices: {devices}"))
}

/// The state that the workers of [`Job::process_inputs`] share.
struct InputQueue<'a, F> {
    job: &'a Job,
    next_index: AtomicUsize,
    process_input: F,
}

impl<T: Send, F: Fn(&JobInput) -> Result<T> + Sync> InputQueue<'_, F> {
    /// Processes inputs until the queue is empty. Returns each result with the index of its input.
    fn run_worker(&self, pool_size: usize) -> Result<Vec<(usize, Result<T>)>> {
        // In a shared pool, a thread that blocks within one dump could start another dump.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(pool_size)
            .build()
            .with_path(&self.job.root)?;
        let mut results = Vec::new();
        pool.install(|| {
            while let Some((input_index, input)) = self.claim_next_input() {
                let result = input.map_err(Error::clone).and_then(&self.process_input);
                results.push((input_index, result));
            }
        });
        Ok(results)
    }

    fn claim_next_input(&self) -> Option<(usize, std::result::Result<&JobInput, &Error>)> {
        let input_index = self.next_index.fetch_add(1, Ordering::Relaxed);
        Some((input_index, self.job.inputs.get(input_index)?.as_ref()))
    }
}
