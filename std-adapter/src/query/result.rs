//! The rows that a query returns.

use rusqlite::Statement;
use rusqlite::types::ValueRef;

use crate::base::Strings;
use crate::table::{Cell, Column, ColumnKind, Table, deduplicate_names};

/// The rows of a query. A cell is [`Cell::Integer`], [`Cell::Real`], [`Cell::Interned`], or
/// [`Cell::Blank`] for `NULL` and for an infinite number.
#[derive(Debug)]
pub struct QueryResult {
    columns: Vec<Column>,
    /// In row-major order.
    cells: Vec<Cell<'static>>,
    strings: Strings,
}

impl QueryResult {
    /// Runs `statement`, which must have a column.
    pub(super) fn from_statement(mut statement: Statement<'_>) -> rusqlite::Result<Self> {
        let names = deduplicate_names(statement.column_names().into_iter().map(String::from));
        let mut columns = Vec::new();
        for (name, column) in names.zip(statement.columns()) {
            let kind = match column.decl_type() {
                Some("TEXT") => ColumnKind::Text,
                Some("REAL") => ColumnKind::Real,
                _ => ColumnKind::Integer,
            };
            columns.push(Column::new(name, kind));
        }
        let mut cells = Vec::new();
        let mut strings = Strings::default();
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            for (index, column) in columns.iter_mut().enumerate() {
                let cell = convert_value(row.get_ref(index)?, &mut strings);
                column.kind = match (column.kind, cell) {
                    (_, Cell::Interned(_)) => ColumnKind::Text,
                    (ColumnKind::Integer, Cell::Real(_)) => ColumnKind::Real,
                    (kind, _) => kind,
                };
                cells.push(cell);
            }
        }
        Ok(Self { columns, cells, strings })
    }

    /// The columns, with distinct names. Each has the narrowest of integer, real and text that
    /// includes its values.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The text of the cells.
    pub fn strings(&self) -> &Strings {
        &self.strings
    }

    /// Iterates over the rows.
    pub fn iter_rows(&self) -> impl Iterator<Item = &[Cell<'static>]> {
        self.cells.chunks(self.columns.len())
    }

    /// Returns the rows as a table called `query`.
    pub fn as_table(&self) -> Table<'_> {
        let width = self.columns.len();
        Table::new("query", self.columns.clone(), self.cells.len() / width, move |index, cells| {
            cells.extend_from_slice(&self.cells[index * width..][..width]);
        })
    }
}

/// A blob becomes hexadecimal text.
fn convert_value(value: ValueRef<'_>, strings: &mut Strings) -> Cell<'static> {
    match value {
        ValueRef::Integer(value) => Cell::Integer(value),
        ValueRef::Real(value) if value.is_finite() => Cell::Real(value),
        ValueRef::Real(_) | ValueRef::Null => Cell::Blank,
        ValueRef::Text(bytes) => strings.intern(&String::from_utf8_lossy(bytes)).into(),
        ValueRef::Blob(bytes) => {
            let digits: Vec<_> = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
            strings.intern(&digits.concat()).into()
        }
    }
}
