//! Copies record batches into NumPy arrays that pandas uses without another copy.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Schema, SchemaRef};
use ascprof_std::Result;
use numpy::{PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PySlice};
use rayon::prelude::*;

use crate::error::run_detached;
use crate::table::Table;

/// Fills the columns of a DataFrame.
pub struct FrameBuilder<'a> {
    numeric_columns: Vec<NumericColumn<'a>>,
    /// The text columns, which pyarrow converts to the string type of the installed pandas.
    text_batches: Vec<RecordBatch>,
    text_column_indices: Vec<usize>,
    row_count: usize,
    row_capacity: usize,
}

struct NumericColumn<'a> {
    /// The index of the column in the schema.
    index: usize,
    buffer: NumericBuffer<'a>,
}

enum NumericBuffer<'a> {
    Integer { values: &'a mut [i64], null_mask: &'a mut [bool] },
    Float { values: &'a mut [f64] },
}

impl FrameBuilder<'_> {
    /// Faults in the first page of each column in parallel, since it may be a huge page.
    pub fn prefault_columns(&mut self) {
        let columns = self.numeric_columns.par_iter_mut().with_max_len(1);
        columns.for_each(|column| match &mut column.buffer {
            NumericBuffer::Integer { values, .. } => values[0] = 0,
            NumericBuffer::Float { values } => values[0] = 0.0,
        });
    }

    /// Appends `batch`. Rows that exceed the capacity are only counted.
    pub fn append_batch(&mut self, batch: &RecordBatch) {
        let rows = self.row_count..self.row_count + batch.num_rows();
        self.row_count = rows.end;
        if self.row_count > self.row_capacity {
            return;
        }
        for column in &mut self.numeric_columns {
            let array = batch.column(column.index);
            let null_bits = array.nulls().map(|validity| !validity.inner());
            let null_indices = null_bits.iter().flat_map(|bits| bits.set_indices());
            match &mut column.buffer {
                NumericBuffer::Integer { values, null_mask } => {
                    values[rows.clone()]
                        .copy_from_slice(array.as_primitive::<Int64Type>().values());
                    for index in null_indices {
                        null_mask[rows.start + index] = true;
                    }
                }
                NumericBuffer::Float { values } => {
                    values[rows.clone()]
                        .copy_from_slice(array.as_primitive::<Float64Type>().values());
                    for index in null_indices {
                        values[rows.start + index] = f64::NAN;
                    }
                }
            }
        }
        let text_batch = batch.project(&self.text_column_indices);
        self.text_batches.push(text_batch.expect("the indices are from the batch's schema"));
    }
}

/// Builds a DataFrame from the rows that `append_rows` appends. If they exceed
/// `expected_row_count`, `append_rows` is called again with a sufficient capacity.
pub fn build_data_frame<'py>(
    py: Python<'py>,
    schema: &SchemaRef,
    expected_row_count: usize,
    append_rows: impl Fn(&mut FrameBuilder<'_>) -> Result<()> + Sync,
) -> PyResult<Bound<'py, PyAny>> {
    let blocks = NumericBlocks::new(py, schema, expected_row_count.max(1))?;
    let (row_count, text_batches) = blocks.fill_columns(&append_rows)?;
    if row_count <= blocks.row_capacity {
        return blocks.into_data_frame(row_count, text_batches);
    }
    drop(blocks);
    drop(text_batches);
    build_data_frame(py, schema, row_count, append_rows)
}

/// One array for all columns of each type, as in pandas. NumPy backs large arrays with huge pages.
struct NumericBlocks<'a, 'py> {
    schema: &'a SchemaRef,
    row_capacity: usize,
    integers: Bound<'py, PyArray2<i64>>,
    null_masks: Bound<'py, PyArray2<bool>>,
    floats: Bound<'py, PyArray2<f64>>,
}

impl<'a, 'py> NumericBlocks<'a, 'py> {
    fn new(py: Python<'py>, schema: &'a SchemaRef, row_capacity: usize) -> PyResult<Self> {
        let numpy = py.import("numpy")?;
        let integer_shape = (find_columns(schema, &DataType::Int64).len(), row_capacity);
        let float_shape = (find_columns(schema, &DataType::Float64).len(), row_capacity);
        Ok(Self {
            schema,
            row_capacity,
            integers: numpy.call_method1("empty", (integer_shape, "int64"))?.cast_into()?,
            null_masks: numpy.call_method1("zeros", (integer_shape, "bool"))?.cast_into()?,
            floats: numpy.call_method1("empty", (float_shape, "float64"))?.cast_into()?,
        })
    }

    /// Calls `append_rows` without the GIL. Returns the row count and the text columns.
    fn fill_columns(
        &self,
        append_rows: impl Fn(&mut FrameBuilder<'_>) -> Result<()> + Sync,
    ) -> PyResult<(usize, Vec<RecordBatch>)> {
        let Self { schema, row_capacity, .. } = *self;
        let mut integers = self.integers.readwrite();
        let mut null_masks = self.null_masks.readwrite();
        let mut floats = self.floats.readwrite();
        let integer_chunks = integers.as_slice_mut()?.chunks_mut(row_capacity);
        let mask_chunks = null_masks.as_slice_mut()?.chunks_mut(row_capacity);
        let float_chunks = floats.as_slice_mut()?.chunks_mut(row_capacity);

        let mut numeric_columns = Vec::new();
        let integer_indices = find_columns(schema, &DataType::Int64);
        for ((values, null_mask), index) in integer_chunks.zip(mask_chunks).zip(integer_indices) {
            let buffer = NumericBuffer::Integer { values, null_mask };
            numeric_columns.push(NumericColumn { index, buffer });
        }
        for (values, index) in float_chunks.zip(find_columns(schema, &DataType::Float64)) {
            numeric_columns.push(NumericColumn { index, buffer: NumericBuffer::Float { values } });
        }
        let mut builder = FrameBuilder {
            numeric_columns,
            text_batches: Vec::new(),
            text_column_indices: find_columns(schema, &DataType::LargeUtf8),
            row_count: 0,
            row_capacity,
        };
        run_detached(self.floats.py(), || append_rows(&mut builder))?;
        Ok((builder.row_count, builder.text_batches))
    }

    fn into_data_frame(
        self,
        row_count: usize,
        text_batches: Vec<RecordBatch>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = self.floats.py();
        let text_frame = convert_text_columns(py, self.schema, text_batches)?;
        let pandas = py.import("pandas")?;
        let integer_array_class = pandas.getattr("arrays")?.getattr("IntegerArray")?;
        let filled_rows = PySlice::new(py, 0, row_count as isize, 1);
        let arrays = PyDict::new(py);
        let mut integer_indices = 0..;
        let mut float_indices = 0..;
        for field in self.schema.fields() {
            let array = match field.data_type() {
                DataType::Int64 => {
                    let subscript = (integer_indices.next(), &filled_rows);
                    let values = self.integers.get_item(subscript)?;
                    let null_mask = self.null_masks.get_item(subscript)?;
                    integer_array_class.call1((values, null_mask))?
                }
                DataType::Float64 => self.floats.get_item((float_indices.next(), &filled_rows))?,
                _ => text_frame.get_item(field.name())?,
            };
            arrays.set_item(field.name(), array)?;
        }
        let keywords = [("copy", false)].into_py_dict(py)?;
        pandas.call_method("DataFrame", (arrays,), Some(&keywords))
    }
}

/// Converts `text_batches`, which contain the text columns of `schema`, to a DataFrame.
fn convert_text_columns<'py>(
    py: Python<'py>,
    schema: &Schema,
    text_batches: Vec<RecordBatch>,
) -> PyResult<Bound<'py, PyAny>> {
    let text_indices = find_columns(schema, &DataType::LargeUtf8);
    let text_schema = schema.project(&text_indices).expect("the indices are from this schema");
    let table = Table::from_batches(String::new(), text_schema.into(), text_batches);
    let arrow_table = py.import("pyarrow")?.call_method1("table", (table,))?;
    let keywords = [("use_threads", false)].into_py_dict(py)?;
    arrow_table.call_method("to_pandas", (), Some(&keywords))
}

/// Returns the indices of the columns of `data_type`.
fn find_columns(schema: &Schema, data_type: &DataType) -> Vec<usize> {
    let indices = 0..schema.fields().len();
    indices.filter(|&index| schema.field(index).data_type() == data_type).collect()
}
