//! Copies tables into the database of a query.

use rusqlite::types::{ToSqlOutput, ValueRef};

use super::Query;
use crate::base::error::PathContext;
use crate::base::{Result, Strings};
use crate::table::{Cell, Column, ColumnKind, Table, TableFamily, deduplicate_names};

impl Query {
    /// Calls `load_tables`. If it fails, none of the rows that it appended remain.
    pub(crate) fn load_atomically<T>(
        &mut self,
        load_tables: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.connection.execute_batch("BEGIN").with_path(&self.input_path)?;
        let value = load_tables(self).inspect_err(|_| {
            // After some errors, SQLite has rolled back already.
            let _ = self.connection.execute_batch("ROLLBACK");
        })?;
        self.connection.execute_batch("COMMIT").with_path(&self.input_path)?;
        Ok(value)
    }

    /// Appends the rows of `table`, each preceded by `rank`, to the table of its name. That gains
    /// the columns that it lacks.
    pub(crate) fn append_table(
        &self,
        family: TableFamily,
        table: &Table<'_>,
        strings: &Strings,
        rank: Option<u32>,
    ) -> Result<()> {
        let insert_sql = self.declare_columns(family, table).with_path(&self.input_path)?;
        if self.needs_rows() {
            self.insert_rows(&insert_sql, table, strings, rank).with_path(&self.input_path)?;
        }
        Ok(())
    }

    /// Returns the names of the columns of the table `name`, which are none if it is not loaded.
    pub(super) fn list_columns(
        &self,
        family: TableFamily,
        name: &str,
    ) -> rusqlite::Result<Vec<String>> {
        let mut statement = self.connection.prepare("SELECT name FROM pragma_table_info(?, ?)")?;
        statement.query_map([name, get_schema_name(family)], |row| row.get(0))?.collect()
    }

    /// Creates or widens the table for `table`, and returns the statement that inserts a row.
    fn declare_columns(&self, family: TableFamily, table: &Table<'_>) -> rusqlite::Result<String> {
        let rank_column = Column::new("rank", ColumnKind::Integer);
        let columns = [&rank_column].into_iter().chain(&table.columns);
        let names = deduplicate_names(columns.clone().map(Column::format_nanosecond_name));
        let existing_names = self.list_columns(family, &table.name)?;
        let mut quoted_names = Vec::new();
        let mut new_declarations = Vec::new();
        for (name, column) in names.zip(columns) {
            let quoted_name = quote_identifier(&name);
            if !existing_names.iter().any(|existing| existing.eq_ignore_ascii_case(&name)) {
                new_declarations.push(format!("{quoted_name} {}", get_declared_type(column.kind)));
            }
            quoted_names.push(quoted_name);
        }

        let table_name = format!("{}.{}", get_schema_name(family), quote_identifier(&table.name));
        if existing_names.is_empty() {
            let declarations = new_declarations.join(", ");
            self.connection.execute(&format!("CREATE TABLE {table_name} ({declarations})"), [])?;
        } else {
            for declaration in new_declarations {
                self.connection
                    .execute(&format!("ALTER TABLE {table_name} ADD {declaration}"), [])?;
            }
        }
        let parameters = vec!["?"; quoted_names.len()].join(", ");
        Ok(format!("INSERT INTO {table_name} ({}) VALUES ({parameters})", quoted_names.join(", ")))
    }

    fn insert_rows(
        &self,
        insert_sql: &str,
        table: &Table<'_>,
        strings: &Strings,
        rank: Option<u32>,
    ) -> rusqlite::Result<()> {
        let mut statement = self.connection.prepare(insert_sql)?;
        statement.raw_bind_parameter(1, rank)?;
        let mut cells = Vec::new();
        for batch in table.batches() {
            cells.clear();
            batch.append_cells(&mut cells);
            for row in cells.chunks(table.columns.len()) {
                for (parameter_index, &cell) in (2_usize..).zip(row) {
                    let value = ToSqlOutput::Borrowed(convert_cell(cell, strings));
                    statement.raw_bind_parameter(parameter_index, value)?;
                }
                statement.raw_execute()?;
            }
        }
        Ok(())
    }
}

fn get_schema_name(family: TableFamily) -> &'static str {
    match family {
        TableFamily::Common => "main",
        TableFamily::Csv => "csv",
        TableFamily::Database => "db",
    }
}

fn get_declared_type(kind: ColumnKind) -> &'static str {
    match kind {
        ColumnKind::Integer | ColumnKind::Key | ColumnKind::Time | ColumnKind::Duration => {
            "INTEGER"
        }
        ColumnKind::Real => "REAL",
        ColumnKind::Numeric => "NUMERIC",
        ColumnKind::Text => "TEXT",
    }
}

fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\"").replace('\0', "\u{fffd}"))
}

fn convert_cell<'a>(cell: Cell<'a>, strings: &'a Strings) -> ValueRef<'a> {
    match cell {
        Cell::Null | Cell::Blank => ValueRef::Null,
        Cell::Integer(value) | Cell::Duration(value) => ValueRef::Integer(value),
        Cell::Time(time) => ValueRef::Integer(time.0),
        Cell::Bits(bits) => ValueRef::Integer(bits.cast_signed()),
        Cell::Real(value) | Cell::Rounded(value) => ValueRef::Real(value),
        Cell::Static(text) => text.into(),
        Cell::Text(text) => text.into(),
        Cell::Interned(id) => strings[id].into(),
    }
}
