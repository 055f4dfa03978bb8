//! `ascprof.Profile`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use ascprof_std::Selection;
use ascprof_std::answer::{JobSummary, Summary};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::pythonize;

use crate::arguments::{KeywordGroup, parse_options, parse_selection, resolve_thread_count};
use crate::error::{DamageDict, convert_damage, run_detached, warn_of_damage};
use crate::source::ProfileSource;
use crate::table::Table;

/// The records of one dump or export, or a selected part of them.
#[pyclass(frozen, module = "ascprof")]
pub struct Profile {
    source: ProfileSource,
}

#[pymethods]
impl Profile {
    #[new]
    #[pyo3(signature = (path, threads = None, **selection))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        threads: Option<NonZeroUsize>,
        selection: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let selection = parse_selection(Selection::default(), selection)?;
        run_detached(py, || {
            let source = ProfileSource::open(&path, &selection, resolve_thread_count(threads))?;
            Ok(Self { source: source.with_selection(selection)? })
        })
    }

    /// The directory of the dump, or the directory or file of the export.
    #[getter]
    fn path(&self) -> &Path {
        self.source.path()
    }

    /// The process's rank in its job, if the input records it.
    #[getter]
    fn rank(&self) -> Option<u32> {
        self.source.rank()
    }

    /// The data that could not be read. Empty for an intact input.
    #[getter]
    fn damage(&self) -> Vec<DamageDict> {
        convert_damage(self.source.damage())
    }

    /// Returns a selection of the same profile. Conditions that are not passed are inherited.
    #[pyo3(signature = (**selection))]
    fn select(&self, py: Python<'_>, selection: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let selection = parse_selection(self.source.selection().clone(), selection)?;
        Ok(Self { source: run_detached(py, || self.source.with_selection(selection))? })
    }

    /// Returns the names of the CSV tables, the database tables and the common tables.
    fn tables(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        run_detached(py, || self.source.list_table_names())
    }

    /// Returns the table `name`.
    fn table(&self, py: Python<'_>, name: &str) -> PyResult<Table> {
        let (table, damage) = run_detached(py, || self.source.read_table(name))?;
        warn_of_damage(py, &damage)?;
        Ok(table)
    }

    /// Returns the object that `ascprof info --json` prints for the input.
    fn info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(match &self.source {
            ProfileSource::Dump(view) => {
                let info =
                    run_detached(py, || view.with_view(|view| view.profile().dump().info()))?;
                pythonize(py, &info)?
            }
            ProfileSource::Export(export) => {
                pythonize(py, &run_detached(py, || export.run_in_pool(|| export.run.info()))?)?
            }
        })
    }

    /// Returns the object that `ascprof summary --json` prints.
    #[pyo3(signature = (**options))]
    fn summary<'py>(
        &self,
        py: Python<'py>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let selection = self.source.selection().clone();
        let options = parse_options(selection, options, &[KeywordGroup::Analysis])?;
        let summary = run_detached(py, || {
            self.source.with_selection(options.selection)?.with_dataset(|dataset| {
                JobSummary::merge(vec![Summary::with_options(dataset, &options.analysis)])
            })
        })?;
        Ok(pythonize(py, &summary)?)
    }

    /// Writes msprof's files into `output` (default: the dump), and returns their paths.
    #[pyo3(signature = (output = None, **options))]
    fn export(
        &self,
        py: Python<'_>,
        output: Option<PathBuf>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Vec<PathBuf>> {
        let selection = self.source.selection().clone();
        let options = parse_options(selection, options, &[KeywordGroup::Export])?;
        run_detached(py, || {
            let export = options.export.resolve()?;
            self.source.with_selection(options.selection)?.export(&export, output.as_deref())
        })
    }

    fn __repr__(&self) -> String {
        format!("<ascprof.Profile {:?}>", self.path())
    }
}
