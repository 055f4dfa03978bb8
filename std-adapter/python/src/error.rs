//! Converts errors and damage to Python objects.

use std::path::{Path, PathBuf};

use ascprof_std::damage::Damage;
use ascprof_std::dataset_tables::DatasetTables;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(
    ascprof,
    Error,
    PyException,
    "A dump could not be read or an output could not be written. `path` is the affected file."
);

/// Runs `operation` without the GIL, and raises its error as an [`Error`].
pub fn run_detached<T: Send>(
    py: Python<'_>,
    operation: impl FnOnce() -> ascprof_std::Result<T> + Send,
) -> PyResult<T> {
    py.detach(operation).map_err(|error| convert_error(py, &error))
}

pub fn convert_error(py: Python<'_>, error: &ascprof_std::Error) -> PyErr {
    let exception = Error::new_err(error.to_string());
    match exception.value(py).setattr("path", error.path()) {
        Ok(()) => exception,
        Err(attribute_error) => attribute_error,
    }
}

/// Creates the error for the table `name`, which is neither in `exported_names` nor a common table.
pub fn create_unknown_table_error(
    path: &Path,
    name: &str,
    mut exported_names: Vec<String>,
) -> ascprof_std::Error {
    exported_names.extend(DatasetTables::iter_names().map(String::from));
    let known_names = exported_names.join(", ");
    ascprof_std::Error::new(path, format!("has no table {name:?}; it has {known_names}"))
}

/// Emits an `IncompleteWarning` for the caller of a method, unless `entries` is empty.
pub fn warn_of_damage(py: Python<'_>, entries: &[Damage]) -> PyResult<()> {
    py.import("ascprof._report")?.call_method1("warn_of_damage", (convert_damage(entries), 1))?;
    Ok(())
}

/// The fields of `ascprof.Damage`.
#[derive(IntoPyObject)]
pub struct DamageDict {
    file: PathBuf,
    offset: u64,
    loss: &'static str,
    count: u64,
}

pub fn convert_damage(entries: &[Damage]) -> Vec<DamageDict> {
    entries
        .iter()
        .map(|damage| DamageDict {
            file: damage.file.clone(),
            offset: damage.offset,
            loss: damage.loss.description(),
            count: damage.count,
        })
        .collect()
}
