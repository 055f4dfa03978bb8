//! Operations on all dumps and exports under a path.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use ascprof_std::answer::{JobSummary, Summary};
use ascprof_std::damage::Damage;
use ascprof_std::export::ResolvedExportOptions;
use ascprof_std::{Error, Job, JobInput, LoadedInput, Result, Selection};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};

use crate::arguments::{KeywordGroup, KeywordOptions, parse_options, resolve_thread_count};
use crate::error::{convert_damage, convert_error, run_detached};
use crate::shared_view::export_view;

/// The interval at which a blocked caller runs Python's signal handlers.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

const ALL_KEYWORDS: &[KeywordGroup] = &[KeywordGroup::Export, KeywordGroup::Analysis];

/// Returns a dict for each input of `job`: `path`, `rank`, and either `error` or the items that
/// `set_items` adds. If an input failed to open, `path` is the affected file.
pub fn convert_results<'py, T>(
    py: Python<'py>,
    job: &Job,
    results: Vec<Result<T>>,
    set_items: impl Fn(T, &Bound<'py, PyDict>) -> PyResult<()>,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let mut dicts = Vec::new();
    for (input, result) in job.inputs().iter().zip(results) {
        let dict = PyDict::new(py);
        dict.set_item("path", input.as_ref().map_or_else(Error::path, JobInput::path))?;
        dict.set_item("rank", input.as_ref().ok().and_then(JobInput::rank))?;
        match result {
            Ok(value) => set_items(value, &dict)?,
            Err(error) => dict.set_item("error", convert_error(py, &error))?,
        }
        dicts.push(dict);
    }
    Ok(dicts)
}

/// Runs `operation` on another thread, and sets its flag if a signal handler raises an exception.
pub fn run_interruptibly<T: Send>(
    py: Python<'_>,
    operation: impl FnOnce(&Arc<AtomicBool>) -> Result<T> + Send,
) -> PyResult<T> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    let mut signal_result = Ok(());
    let result = run_detached(py, || {
        std::thread::scope(|scope| {
            let (sender, receiver) = channel::<()>();
            let worker = scope.spawn(|| {
                // Dropping the sender wakes the calling thread.
                let _sender = sender;
                operation(&is_interrupted)
            });
            while signal_result.is_ok()
                && receiver.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout)
            {
                signal_result = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
            }
            is_interrupted.store(true, Ordering::Relaxed);
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    });
    signal_result.and(result)
}

/// Lists the selected inputs from their metadata. `identity` distinguishes inputs with equal paths,
/// and `is_dump` is false for exported files alone.
#[pyfunction]
#[pyo3(signature = (path, **options))]
pub fn list_dumps<'py>(
    py: Python<'py>,
    path: PathBuf,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let selection = parse_options(Selection::default(), options, ALL_KEYWORDS)?.selection;
    let (job, results) = run_interruptibly(py, |_| {
        let job = Job::open(&path, &selection)?;
        let results = job.process_inputs(NonZeroUsize::MIN, |input| {
            Ok((format_identity(input), input.require_dump().is_ok()))
        })?;
        Ok((job, results))
    })?;
    convert_results(py, &job, results, |(identity, is_dump), dict| {
        dict.set_item("identity", identity)?;
        dict.set_item("is_dump", is_dump)
    })
}

fn format_identity(input: &JobInput) -> String {
    match input {
        JobInput::Dump(dump, _) => {
            let directory = dump.primary_directory();
            let hostname = directory.hostname().unwrap_or_default();
            format!("{:?} {hostname} {} {}", dump.rank(), dump.pid(), directory.start_time().0)
        }
        JobInput::Export(run) => format!("{:?} {}", run.rank(), run.get_total_size()),
    }
}

/// The result of exporting one input.
#[derive(Default)]
pub struct InputOutput {
    pub files: Vec<PathBuf>,
    damage: Vec<Damage>,
    /// The raw dump, if it was read.
    loaded: Option<LoadedInput>,
}

/// Exports the dump of `input` into `directory` (default: the dump), or converts its exported files
/// if they are all that it has.
pub fn export_input(
    input: &JobInput,
    selection: &Selection,
    options: &ResolvedExportOptions,
    directory: Option<&Path>,
) -> Result<InputOutput> {
    let export = options.as_export();
    if export.can_convert() {
        match (input, input.get_export().zip(directory)) {
            (_, Some((run, directory))) => {
                let conversion = export.convert(run, selection, directory, None)?;
                let files = conversion.files.into_iter().map(|file| file.path).collect();
                return Ok(InputOutput { files, damage: conversion.damage, loaded: None });
            }
            (JobInput::Export(run), None) => {
                let message =
                    "exported files are never modified, so converting them needs `output`";
                return Err(Error::new(run.path(), message));
            }
            _ => {}
        }
    }
    let dump = input.require_dump()?;
    let profile = dump.profile_selection(selection)?;
    let files =
        export_view(&profile.select(selection)?, options, directory.unwrap_or(dump.path()))?;
    let damage = profile.damage().into();
    Ok(InputOutput { files, damage, loaded: Some(LoadedInput::Dump(Box::new(profile))) })
}

/// Exports each selected input, summarizes it, or both. A dump is read once, and none is started
/// after Ctrl-C. `input_path` restricts the job to one input.
#[pyfunction]
#[pyo3(signature = (path, output, threads, should_export, should_summarize, input_path = None, /, **options))]
#[expect(clippy::too_many_arguments, reason = "they are the parameters in Python")]
pub fn process_dumps<'py>(
    py: Python<'py>,
    path: PathBuf,
    output: Option<PathBuf>,
    threads: Option<NonZeroUsize>,
    should_export: bool,
    should_summarize: bool,
    input_path: Option<PathBuf>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let KeywordOptions { selection, export, analysis } =
        parse_options(Selection::default(), options, ALL_KEYWORDS)?;
    let export = run_detached(py, || export.resolve())?;
    let (job, results) = run_interruptibly(py, |is_interrupted| {
        let mut job = Job::open(&path, &selection)?;
        if let Some(input_path) = &input_path {
            job = job.into_single_input(input_path)?;
        }
        let results = job.process_inputs(resolve_thread_count(threads), |input| {
            if is_interrupted.load(Ordering::Relaxed) {
                return Err(Error::new(&path, "interrupted"));
            }
            let mut result = InputOutput::default();
            if should_export {
                let directory = output.as_ref().map(|root| job.mirror_path(input.path(), root));
                result = export_input(input, &selection, &export, directory.as_deref())?;
            }
            if !should_summarize {
                return Ok((result.files, result.damage, None));
            }
            let loaded = result.loaded.map_or_else(|| input.load(&selection), Ok)?;
            let summary = loaded
                .with_dataset(&selection, |dataset| Summary::with_options(dataset, &analysis))?;
            let damage = if should_export { result.damage } else { loaded.damage().into() };
            Ok((result.files, damage, Some(summary)))
        })?;
        Ok((job, results))
    })?;
    convert_results(py, &job, results, |(files, damage, summary), dict| {
        dict.set_item("files", files)?;
        dict.set_item("damage", convert_damage(&damage))?;
        dict.set_item("summary", pythonize(py, &summary)?)
    })
}

/// Merges summaries from `process_dumps`, which may have run on other machines, into a job summary.
#[pyfunction]
pub fn merge_summaries<'py>(
    py: Python<'py>,
    summaries: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let summaries: Vec<Summary> = depythonize(&summaries)?;
    let job_summary = py.detach(|| JobSummary::merge(summaries));
    Ok(pythonize(py, &job_summary)?)
}
