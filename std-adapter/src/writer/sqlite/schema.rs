//! Declares tables and indexes in `sqlite_schema`.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::btree::{Affinity, RootPages, TableLayout};
use crate::table::{ColumnKind, Table};

/// A file that is discarded on failure needs no journal, and is not shared until it is renamed.
const BEGIN_SQL: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA writable_schema = ON; BEGIN";

/// The query makes SQLite parse the new schema, and fails if that is invalid.
const COMMIT_SQL: &str =
    "COMMIT; PRAGMA writable_schema = RESET; SELECT 1 FROM sqlite_schema LIMIT 0";

/// Returns the declared type of a column of `kind`, and the affinity that this type implies.
fn get_column_type(kind: ColumnKind) -> (&'static str, Affinity) {
    match kind {
        ColumnKind::Integer | ColumnKind::Time | ColumnKind::Duration => {
            ("INTEGER", Affinity::Numeric)
        }
        ColumnKind::Key => ("INTEGER PRIMARY KEY", Affinity::Rowid),
        ColumnKind::Real => ("REAL", Affinity::Real),
        ColumnKind::Numeric => ("NUMERIC", Affinity::Numeric),
        ColumnKind::Text => ("TEXT", Affinity::Text),
    }
}

pub(super) fn create_layout(table: &Table<'_>, page_size: usize) -> Result<TableLayout, String> {
    let mut indexed_columns = Vec::new();
    if let Some((index_name, column_names)) = table.index {
        for name in column_names.split(',').map(str::trim) {
            let Some(column_index) = table.columns.iter().position(|column| column.name == name)
            else {
                return Err(format!("index {index_name} refers to the unknown column {name}"));
            };
            indexed_columns.push(column_index);
        }
    }
    let affinities = table.columns.iter().map(|column| get_column_type(column.kind).1).collect();
    Ok(TableLayout { page_size, affinities, indexed_columns })
}

/// Adds `tables`, whose B-trees are already in the database at `path`, to its schema.
///
/// `CREATE` statements would allocate new root pages, so their text is inserted as rows.
pub(super) fn write_schema(
    path: &Path,
    tables: &[(&Table<'_>, RootPages)],
) -> rusqlite::Result<()> {
    // The file must not be created again after `abort_exports` has removed it.
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.execute_batch(BEGIN_SQL)?;
    let mut statement = connection.prepare("INSERT INTO sqlite_schema VALUES (?, ?, ?, ?, ?)")?;
    for (table, root_pages) in tables {
        let name = &*table.name;
        statement.execute(("table", name, name, root_pages.table, format_create_table(table)))?;
        if let Some(((index_name, column_names), root_page)) = table.index.zip(root_pages.index) {
            let quoted_name = quote_identifier(name);
            let sql = format!("CREATE INDEX {index_name} ON {quoted_name} ({column_names})");
            statement.execute(("index", index_name, name, root_page, sql))?;
        }
    }
    drop(statement);
    connection.execute_batch(COMMIT_SQL)?;
    connection.close().map_err(|(_, error)| error)
}

pub(super) fn format_create_table(table: &Table<'_>) -> String {
    let mut declarations = Vec::new();
    for column in &table.columns {
        let (declared_type, _) = get_column_type(column.kind);
        declarations.push(format!("{} {declared_type}", quote_identifier(&column.name)));
    }
    format!("CREATE TABLE {} ({})", quote_identifier(&table.name), declarations.join(", "))
}

fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
