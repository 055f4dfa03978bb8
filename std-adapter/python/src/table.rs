//! `ascprof.Table`, which implements the Arrow PyCapsule interface.

use std::sync::{Mutex, MutexGuard, PoisonError};

use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::SchemaRef;
use ascprof_std::{Result, Strings, arrow};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::arguments::create_value_error;
use crate::error::run_detached;
use crate::frame::build_data_frame;
use crate::shared_view::SharedView;

/// A table with one value per this many bytes of its dump needs about as much memory as the profile.
const DUMP_BYTES_PER_VALUE: u64 = 64;

/// Rows in Arrow's format, for pandas, polars, pyarrow or DuckDB. They can be read many times.
#[pyclass(frozen, module = "ascprof")]
pub struct Table {
    /// The name of the table.
    #[pyo3(get)]
    name: String,
    schema: SchemaRef,
    rows: Mutex<TableRows>,
}

#[derive(Clone)]
enum TableRows {
    /// A large table keeps its profile instead of batches, which `to_pandas` would have to copy.
    Lazy {
        view: SharedView,
        item_count: usize,
    },
    Materialized(Vec<RecordBatch>),
}

impl Table {
    pub fn new(view: &SharedView, name: &str) -> Result<Self> {
        view.with_table(name, |table| {
            let value_count = table.item_count() as u64 * table.columns.len() as u64;
            let rows = if value_count >= view.dump_size / DUMP_BYTES_PER_VALUE {
                TableRows::Lazy { view: view.clone(), item_count: table.item_count() }
            } else {
                TableRows::Materialized(arrow::collect_record_batches(
                    table,
                    view.profile().strings(),
                ))
            };
            Self { name: name.into(), schema: arrow::create_schema(table), rows: Mutex::new(rows) }
        })
    }

    /// Converts all rows of `table`, in the current thread pool.
    pub fn from_rows(table: &ascprof_std::table::Table<'_>, strings: &Strings) -> Self {
        let batches = arrow::collect_record_batches(table, strings);
        Self::from_batches(table.name.to_string(), arrow::create_schema(table), batches)
    }

    pub fn from_batches(name: String, schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { name, schema, rows: Mutex::new(TableRows::Materialized(batches)) }
    }

    /// The lock is held only to clone or replace the rows, and never while waiting for the GIL.
    fn lock_rows(&self) -> MutexGuard<'_, TableRows> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn materialize_batches(&self, py: Python<'_>) -> PyResult<Vec<RecordBatch>> {
        let rows = self.lock_rows().clone();
        match rows {
            TableRows::Materialized(batches) => Ok(batches),
            TableRows::Lazy { view, .. } => run_detached(py, move || {
                let strings = view.profile().strings();
                let batches = view.with_table(&self.name, |table| {
                    arrow::collect_record_batches(table, strings)
                })?;
                *self.lock_rows() = TableRows::Materialized(batches.clone());
                Ok(batches)
            }),
        }
    }
}

fn count_rows(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

#[pymethods]
impl Table {
    /// The names of the columns.
    #[getter]
    fn columns(&self) -> Vec<&String> {
        self.schema.fields().iter().map(|field| field.name()).collect()
    }

    /// Returns a DataFrame. Integers are `Int64`, so that a null does not convert them to floats.
    fn to_pandas<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let rows = self.lock_rows().clone();
        match rows {
            TableRows::Materialized(batches) => {
                build_data_frame(py, &self.schema, count_rows(&batches), |builder| {
                    for batch in &batches {
                        builder.append_batch(batch);
                    }
                    Ok(())
                })
            }
            TableRows::Lazy { view, item_count } => {
                build_data_frame(py, &self.schema, item_count, |builder| {
                    let strings = view.profile().strings();
                    view.with_table(&self.name, |table| {
                        builder.prefault_columns();
                        arrow::stream_record_batches(table, strings, |batch| {
                            builder.append_batch(&batch)
                        });
                    })
                })
            }
        }
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(&*self.schema).map_err(create_value_error)?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface allows a producer to ignore the requested schema; the consumer then casts.
        drop(requested_schema);
        let batches = self.materialize_batches(py)?.into_iter().map(Ok);
        let reader = RecordBatchIterator::new(batches, self.schema.clone());
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.materialize_batches(py).map(|batches| count_rows(&batches))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let row_count = self.__len__(py)?;
        let column_count = self.schema.fields().len();
        Ok(format!("<ascprof.Table {}: {row_count} rows, {column_count} columns>", self.name))
    }
}
