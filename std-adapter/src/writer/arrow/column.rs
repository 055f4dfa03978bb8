//! Builds one Arrow array from one column of row-major cells.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, LargeStringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};

use crate::table::Cell;
use crate::writer::text::CellFormatter;

/// One column of row-major `cells`.
#[derive(Clone, Copy)]
pub(in crate::writer) struct ColumnCells<'c, 'a> {
    pub cells: &'c [Cell<'a>],
    pub column_count: usize,
    pub column_index: usize,
}

impl<'a> ColumnCells<'_, 'a> {
    fn row_count(&self) -> usize {
        self.cells.len() / self.column_count
    }

    /// Appends `convert(row_index, cell)` to `values` for each row.
    #[inline(always)]
    fn map_into<T>(self, values: &mut Vec<T>, mut convert: impl FnMut(usize, &Cell<'a>) -> T) {
        let Self { cells, column_count, column_index } = self;
        values.extend((0..self.row_count()).map(move |row_index| {
            convert(row_index, &cells[row_index * column_count + column_index])
        }));
    }
}

pub(in crate::writer) struct ColumnBuilder {
    values: ColumnValues,
    /// For each row, `false` if it is null.
    validity: Vec<bool>,
}

enum ColumnValues {
    Integer(Vec<i64>),
    Real(Vec<f64>),
    Text { bytes: Vec<u8>, offsets: Vec<i64> },
}

impl ColumnBuilder {
    pub fn new(field: &Field, row_capacity: usize) -> Self {
        let values = match field.data_type() {
            DataType::Int64 => ColumnValues::Integer(Vec::with_capacity(row_capacity)),
            DataType::Float64 => ColumnValues::Real(Vec::with_capacity(row_capacity)),
            _ => {
                let mut offsets = Vec::with_capacity(row_capacity + 1);
                offsets.push(0);
                ColumnValues::Text { bytes: Vec::new(), offsets }
            }
        };
        Self { values, validity: Vec::with_capacity(row_capacity) }
    }

    pub fn append_cells(&mut self, column: ColumnCells<'_, '_>, formatter: &CellFormatter) {
        let first_row = self.validity.len();
        self.validity.resize(first_row + column.row_count(), true);
        let validity = &mut self.validity[first_row..];
        match &mut self.values {
            ColumnValues::Integer(values) => append_numbers(values, validity, column, to_integer),
            ColumnValues::Real(values) => append_numbers(values, validity, column, to_real),
            ColumnValues::Text { bytes, offsets } => {
                column.map_into(offsets, |row_index, &cell| {
                    match cell {
                        Cell::Interned(string_id) => formatter.append_interned(bytes, string_id),
                        _ => validity[row_index] = try_append_text(bytes, cell, formatter),
                    }
                    bytes.len() as i64
                });
            }
        }
    }

    /// Reserves `factor` times the current text size. Incremental growth would fragment the heap.
    pub fn reserve_text(&mut self, factor: usize) {
        if let ColumnValues::Text { bytes, .. } = &mut self.values {
            bytes.reserve_exact(bytes.len() * factor);
        }
    }

    pub fn into_array(self) -> ArrayRef {
        let has_nulls = self.validity.contains(&false);
        let nulls = if has_nulls { Some(NullBuffer::from(self.validity)) } else { None };
        match self.values {
            ColumnValues::Integer(values) => Arc::new(Int64Array::new(values.into(), nulls)),
            ColumnValues::Real(values) => Arc::new(Float64Array::new(values.into(), nulls)),
            ColumnValues::Text { mut bytes, offsets } => {
                bytes.shrink_to_fit();
                let offsets = OffsetBuffer::new(offsets.into());
                Arc::new(LargeStringArray::new(offsets, bytes.into(), nulls))
            }
        }
    }
}

#[inline(always)]
fn append_numbers<'a, T: Default>(
    values: &mut Vec<T>,
    validity: &mut [bool],
    column: ColumnCells<'_, 'a>,
    convert: impl Fn(Cell<'a>) -> Option<T>,
) {
    column.map_into(values, move |row_index, &cell| {
        convert(cell).unwrap_or_else(|| {
            validity[row_index] = false;
            T::default()
        })
    });
}

/// Appends `cell` and returns `true`, unless it is null in a text column.
fn try_append_text(bytes: &mut Vec<u8>, cell: Cell<'_>, formatter: &CellFormatter) -> bool {
    match cell {
        Cell::Null | Cell::Blank | Cell::Time(_) | Cell::Duration(_) => return false,
        Cell::Real(value) | Cell::Rounded(value) if !value.is_finite() => return false,
        Cell::Real(value) | Cell::Rounded(value) => bytes.extend(value.to_string().as_bytes()),
        _ => formatter.append_cell(bytes, cell),
    }
    true
}

#[inline]
fn to_integer(cell: Cell<'_>) -> Option<i64> {
    match cell {
        Cell::Integer(value) | Cell::Duration(value) => Some(value),
        Cell::Time(time) => Some(time.0),
        Cell::Bits(bits) => Some(bits.cast_signed()),
        _ => None,
    }
}

#[inline]
fn to_real(cell: Cell<'_>) -> Option<f64> {
    match cell {
        Cell::Real(value) | Cell::Rounded(value) if value.is_finite() => Some(value),
        Cell::Integer(value) => Some(value as f64),
        Cell::Bits(bits) => Some(bits as f64),
        _ => None,
    }
}
