//! The diff and the report, from summaries that `process_dumps` returned.

use std::path::{Path, PathBuf};

use ascprof_std::answer::{JobSummary, RunComparison, Summary};
use ascprof_std::{export, report};
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};

use crate::error::run_detached;

/// Compares the runs at `paths`, each of which has a list in `summary_lists`. The result also has
/// `regressions` if there is a `threshold` in percent, and `markdown` if there is a `row_limit`.
#[pyfunction]
pub fn compare_runs<'py>(
    py: Python<'py>,
    paths: Vec<PathBuf>,
    summary_lists: Bound<'py, PyAny>,
    threshold: Option<f64>,
    row_limit: Option<usize>,
) -> PyResult<Bound<'py, PyAny>> {
    let summary_lists: Vec<Vec<Summary>> = depythonize(&summary_lists)?;
    let fraction = threshold.map(|percent| percent / 100.0);
    let comparison = run_detached(py, || {
        let jobs: Vec<_> = summary_lists.into_iter().map(JobSummary::merge).collect();
        let runs: Vec<(&Path, _)> = paths.iter().map(PathBuf::as_path).zip(&jobs).collect();
        RunComparison::new(&runs)
    })?;
    let result = pythonize(py, &comparison)?;
    if let Some(fraction) = fraction {
        let regressions = run_detached(py, || report::list_regressions(&comparison, fraction))?;
        result.set_item("regressions", regressions)?;
    }
    if let Some(row_limit) = row_limit {
        let markdown =
            run_detached(py, || report::render_markdown(&comparison, row_limit, fraction))?;
        result.set_item("markdown", markdown)?;
    }
    Ok(result)
}

/// Writes the report of `summaries` to `output`.
#[pyfunction]
pub fn write_report(
    py: Python<'_>,
    summaries: Bound<'_, PyAny>,
    title: String,
    output: PathBuf,
) -> PyResult<()> {
    let summaries: Vec<Summary> = depythonize(&summaries)?;
    run_detached(py, || {
        export::write_report(&output, &report::render_html(&JobSummary::merge(summaries), &title))
    })
}
