//! Reads every table of a database, with the types that its values have.

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::connection::ExportedDatabase;
use crate::base::Result;
use crate::base::damage::{DamageCollector, Loss};
use crate::base::error::PathContext;
use crate::import::tables::StoredTable;
use crate::input::InputPath;
use crate::table::{Cell, Column, ColumnKind};

const TABLE_NAMES_QUERY: &str = "SELECT name FROM sqlite_schema WHERE type = 'table' \
    AND rootpage > 0 AND name NOT LIKE 'sqlite%' ORDER BY name";

/// Passes each requested table of the database at `path` to `visit_table`. A corrupt page ends its
/// table, and a corrupt header the database.
pub(in crate::import) fn visit_tables(
    path: &InputPath,
    damage: &DamageCollector,
    mut is_requested: impl FnMut(&str) -> bool,
    mut visit_table: impl FnMut(StoredTable) -> Result<()>,
) -> Result<()> {
    let Ok(database) = ExportedDatabase::open(path, damage) else {
        damage.report_file(path, Loss::UnreadableExport);
        return Ok(());
    };
    let connection = &database.connection;
    for name in query_texts(connection, TABLE_NAMES_QUERY, []).with_path(path)? {
        if !is_requested(&name) {
            continue;
        }
        let query = format!("SELECT * FROM \"{}\" NOT INDEXED", name.replace('"', "\"\""));
        let mut table =
            StoredTable::new(&name, infer_columns(connection, &name, &query).with_path(path)?);
        if append_rows(connection, &query, &mut table).is_err() {
            database.report_damage(path.get_size()?);
        }
        visit_table(table)?;
    }
    Ok(())
}

fn query_texts(
    connection: &Connection,
    query: &str,
    parameters: impl rusqlite::Params,
) -> rusqlite::Result<Vec<String>> {
    connection.prepare(query)?.query_map(parameters, |row| row.get(0))?.collect()
}

/// Returns the columns of the table `name`, whose rows `query` selects. A column has its declared
/// type unless a value needs a wider one.
fn infer_columns(
    connection: &Connection,
    name: &str,
    query: &str,
) -> rusqlite::Result<Vec<Column>> {
    let types = query_texts(connection, "SELECT upper(type) FROM pragma_table_info(?)", [name])?;
    let mut statement = connection.prepare(query)?;
    let mut columns = Vec::new();
    for (index, title) in statement.column_names().into_iter().enumerate() {
        let kind = match types.get(index).map(String::as_str) {
            Some("TEXT") => ColumnKind::Text,
            Some("REAL" | "NUMERIC") => ColumnKind::Real,
            _ => ColumnKind::Integer,
        };
        // A double cannot hold a time in nanoseconds, which some `NUMERIC` columns have.
        let kind = if kind == ColumnKind::Real && title.ends_with("Ns") {
            ColumnKind::Integer
        } else {
            kind
        };
        columns.push(Column::new(title.to_owned(), kind));
    }
    let mut rows = statement.raw_query();
    while let Ok(Some(row)) = rows.next() {
        for (index, column) in columns.iter_mut().enumerate() {
            column.kind = match (column.kind, row.get_ref(index)?) {
                (_, ValueRef::Text(text)) if text != crate::base::strings::ABSENT.as_bytes() => {
                    ColumnKind::Text
                }
                (ColumnKind::Integer, ValueRef::Real(_)) => ColumnKind::Real,
                (kind, _) => kind,
            };
        }
    }
    Ok(columns)
}

fn append_rows(
    connection: &Connection,
    query: &str,
    table: &mut StoredTable,
) -> rusqlite::Result<()> {
    let kinds: Vec<_> = table.columns().iter().map(|column| column.kind).collect();
    let mut statement = connection.prepare(query)?;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        for (index, &kind) in kinds.iter().enumerate() {
            match (kind, row.get_ref(index)?) {
                (ColumnKind::Text, ValueRef::Text(text)) => {
                    table.push_cell(Cell::Text(&String::from_utf8_lossy(text)));
                }
                (ColumnKind::Text, ValueRef::Integer(value)) => {
                    table.push_cell(Cell::Text(&value.to_string()))
                }
                (ColumnKind::Text, ValueRef::Real(value)) => {
                    table.push_cell(Cell::Text(&value.to_string()))
                }
                (ColumnKind::Real, ValueRef::Integer(value)) => {
                    table.push_cell(Cell::Real(value as f64))
                }
                (_, ValueRef::Integer(value)) => table.push_cell(Cell::Integer(value)),
                (_, ValueRef::Real(value)) => table.push_cell(Cell::Real(value)),
                _ => table.push_cell(Cell::Null),
            }
        }
    }
    Ok(())
}
