//! Decoded records of a finished or a growing dump.

use std::path::PathBuf;
use std::task::Poll;

use ascprof_std::damage::Damage;
use ascprof_std::raw::{PATIENCE, POLL_INTERVAL, Reader};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pythonize::pythonize;

use crate::arguments::convert_seconds;
use crate::error::{DamageDict, convert_damage, run_detached, warn_of_damage};

/// An iterator over the records of one kind, each a dict.
#[pyclass(module = "ascprof")]
pub struct Records {
    reader: Reader,
    /// The damage that was warned of at the end, until it is taken. `None` before the end.
    final_damage: Option<Vec<Damage>>,
}

impl Records {
    /// Warns once of the damage that the caller has not taken.
    fn warn_of_damage(&mut self, py: Python<'_>) -> PyResult<()> {
        if self.final_damage.is_none() {
            warn_of_damage(py, self.final_damage.insert(self.reader.take_damage()))?;
        }
        Ok(())
    }
}

#[pymethods]
impl Records {
    #[new]
    #[pyo3(signature = (path, kind, follow, patience))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        kind: &str,
        follow: bool,
        patience: Option<f64>,
    ) -> PyResult<Self> {
        let kind = kind.parse().map_err(PyValueError::new_err)?;
        let timeout = patience.map_or(Ok(PATIENCE), convert_seconds)?;
        let reader = run_detached(py, || {
            if follow { Reader::follow(path, kind, timeout) } else { Reader::open(path, kind) }
        })?;
        Ok(Self { reader, final_damage: None })
    }

    /// Returns the damage found since the previous call.
    fn take_damage(&mut self) -> Vec<DamageDict> {
        convert_damage(&match &mut self.final_damage {
            Some(damage) => std::mem::take(damage),
            None => self.reader.take_damage(),
        })
    }

    fn __iter__(records: PyRef<'_, Self>) -> PyRef<'_, Self> {
        records
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        loop {
            py.check_signals()?;
            match run_detached(py, || self.reader.poll())? {
                Poll::Ready(Some(record)) => return Ok(Some(pythonize(py, &record)?)),
                Poll::Ready(None) => return self.warn_of_damage(py).map(|()| None),
                Poll::Pending => py.detach(|| std::thread::sleep(POLL_INTERVAL)),
            }
        }
    }
}
