//! Converts the keyword arguments that several functions share.

use std::num::NonZeroUsize;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use ascprof_std::answer::{AnalysisOptions, KernelPattern, PeakRate};
use ascprof_std::export::ExportOptions;
use ascprof_std::{Format, Selection};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// Returns `requested`, or the number of cores if it is `None`.
pub fn resolve_thread_count(requested: Option<NonZeroUsize>) -> NonZeroUsize {
    requested.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
}

pub fn convert_seconds(seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(create_value_error)
}

pub fn create_value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// The values of the keyword arguments.
#[derive(Default)]
pub struct KeywordOptions {
    pub selection: Selection,
    pub export: ExportOptions,
    pub analysis: AnalysisOptions,
}

/// The keywords that a function accepts besides those of the selection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeywordGroup {
    Export,
    Analysis,
}

/// Replaces the conditions of `selection` that `keywords` contains.
pub fn parse_selection(
    selection: Selection,
    keywords: Option<&Bound<'_, PyDict>>,
) -> PyResult<Selection> {
    Ok(parse_options(selection, keywords, &[])?.selection)
}

/// Like [`parse_selection`], but also accepts the keywords of `groups`.
pub fn parse_options(
    selection: Selection,
    keywords: Option<&Bound<'_, PyDict>>,
    groups: &[KeywordGroup],
) -> PyResult<KeywordOptions> {
    let has_export = groups.contains(&KeywordGroup::Export);
    let has_analysis = groups.contains(&KeywordGroup::Analysis);
    let mut options = KeywordOptions { selection, ..KeywordOptions::default() };
    let KeywordOptions { selection, export, analysis } = &mut options;
    apply_keywords(keywords, |key, value| {
        match key {
            "formats" if has_export => export.formats = extract_formats(value)?,
            "gzip" if has_export => export.gzip = value.extract()?,
            "split" if has_export => export.timeline_bytes = value.extract()?,
            "csv_rows" if has_export => export.csv_rows = value.extract()?,
            "reports" if has_export => export.layers_path = value.extract()?,
            "kernel" if has_analysis => analysis.kernel_pattern = extract_kernel_pattern(value)?,
            "skip" if has_analysis => analysis.skip_count = extract_count(value)?,
            "peak_tflops" if has_analysis => analysis.peak_tflops = extract_peak(value)?,
            "peak_bandwidth" if has_analysis => {
                analysis.peak_gigabytes_per_second = extract_peak(value)?;
            }
            _ => set_condition(selection, key, value)?,
        }
        Ok(())
    })?;
    Ok(options)
}

fn extract_kernel_pattern(value: &Bound<'_, PyAny>) -> PyResult<Option<KernelPattern>> {
    let text: Option<String> = value.extract()?;
    text.as_deref().map(str::parse::<KernelPattern>).transpose().map_err(create_value_error)
}

fn extract_count(value: &Bound<'_, PyAny>) -> PyResult<u64> {
    let count: i64 = value.extract()?;
    count.try_into().map_err(|_| create_value_error(format!("the count ({count}) is negative")))
}

fn extract_peak(value: &Bound<'_, PyAny>) -> PyResult<Option<PeakRate>> {
    let rate: Option<f64> = value.extract()?;
    rate.map(PeakRate::try_from).transpose().map_err(create_value_error)
}

/// Calls `set_value` for each keyword, and prefixes its error message with the keyword.
fn apply_keywords(
    keywords: Option<&Bound<'_, PyDict>>,
    mut set_value: impl FnMut(&str, &Bound<'_, PyAny>) -> PyResult<()>,
) -> PyResult<()> {
    for (key, value) in keywords.into_iter().flatten() {
        let key: String = key.extract()?;
        if let Err(error) = set_value(&key, &value) {
            let py = value.py();
            let message = format!("argument '{key}': {}", error.value(py));
            return Err(PyErr::from_type(error.get_type(py), message));
        }
    }
    Ok(())
}

fn set_condition(selection: &mut Selection, key: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
    match key {
        "model_id" => selection.model = value.extract()?,
        "steps" => selection.steps = extract_step_range(value)?,
        "step_at" => selection.step_pattern = value.extract()?,
        "time" => selection.window = extract_time_range(value)?,
        "range" => selection.range = value.extract()?,
        "device" => selection.devices = extract_list(value)?,
        "rank" => selection.ranks = extract_list(value)?,
        _ => return Err(PyTypeError::new_err("unexpected keyword")),
    }
    selection.validate().map_err(create_value_error)
}

fn extract_step_range(value: &Bound<'_, PyAny>) -> PyResult<Option<RangeInclusive<u64>>> {
    if let Ok(step) = value.extract::<Option<u64>>() {
        return Ok(step.map(|step| step..=step));
    }
    let (first, last): (Option<u64>, Option<u64>) = value.extract()?;
    Ok(Some(first.unwrap_or(0)..=last.unwrap_or(u64::MAX)))
}

fn extract_time_range(value: &Bound<'_, PyAny>) -> PyResult<Option<Range<Duration>>> {
    if value.is_none() {
        return Ok(None);
    }
    let (start, end): (Option<f64>, Option<f64>) = value.extract()?;
    let start = start.map_or(Ok(Duration::ZERO), convert_seconds)?;
    let end = end.map_or(Ok(Duration::MAX), convert_seconds)?;
    Ok(Some(start..end))
}

/// Extracts one item or a sequence of items. `None` gives an empty vector, so an empty sequence is
/// rejected as ambiguous.
fn extract_list<'py, T: FromPyObjectOwned<'py>>(value: &Bound<'py, PyAny>) -> PyResult<Vec<T>> {
    if value.is_none() {
        return Ok(Vec::new());
    }
    let items = match value.extract::<T>().map_err(Into::into) {
        Ok(item) => vec![item],
        Err(error) if value.try_iter().is_err() => return Err(error),
        Err(_) => value.extract()?,
    };
    if items.is_empty() { Err(PyValueError::new_err("the list is empty")) } else { Ok(items) }
}

fn extract_formats(value: &Bound<'_, PyAny>) -> PyResult<Option<Vec<Format>>> {
    if value.is_none() {
        return Ok(None);
    }
    let names: Vec<String> = extract_list(value)?;
    names.iter().map(|name| parse_format(name)).collect::<PyResult<_>>().map(Some)
}

fn parse_format(name: &str) -> PyResult<Format> {
    Format::from_name(name).ok_or_else(|| {
        let known_names: Vec<_> = Format::ALL.iter().map(|format| format.name()).collect();
        PyValueError::new_err(format!(
            "unknown format {name:?} (known: {})",
            known_names.join(", ")
        ))
    })
}
