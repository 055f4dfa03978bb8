//! Opens an exported database without writing beside it, and reads its tables by column name.

use std::fmt::Write;
use std::fs::File;
use std::io;
use std::path::Path;

use ascprof_core::time::Nanos;
use flate2::read::MultiGzDecoder;
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

use crate::base::Result;
use crate::base::damage::{DamageCollector, Loss};
use crate::base::error::PathContext;
use crate::import::contents::GZIP_MAGIC;
use crate::input::{InputPath, LocalFile};

/// An open database.
pub(super) struct ExportedDatabase<'a> {
    pub connection: Connection,
    path: &'a InputPath,
    damage: &'a DamageCollector,
    _file: Option<LocalFile>,
    _copy_directory: Option<TempDir>,
}

impl<'a> ExportedDatabase<'a> {
    /// Opens `path` as immutable. SQLite can apply a write-ahead log only by creating files, so a
    /// database with a log is copied to a temporary directory, as is a compressed one.
    pub fn open(path: &'a InputPath, damage: &'a DamageCollector) -> Result<Self> {
        let mut log_name = path.file_name().unwrap_or_default().to_owned();
        log_name.push("-wal");
        let log = path.parent().map(|directory| directory.join(log_name));
        let log = log.filter(|log| log.get_size().is_ok_and(|size| size > 0));
        let is_compressed = path.read_range(0, 2)? == GZIP_MAGIC;

        let mut file = None;
        let mut copy_directory = None;
        let uri = if is_compressed || log.is_some() {
            let copy = copy_directory.insert(TempDir::new().with_path(path)?).path().join("db");
            let mut output = File::create(&copy).with_path(&copy)?;
            if !is_compressed {
                io::copy(&mut path.open()?, &mut output).with_path(path)?;
            } else if io::copy(&mut MultiGzDecoder::new(path.open()?), &mut output).is_err() {
                damage.report(path, 0, Loss::UnreadableExport, 1);
            }
            if let Some(log) = &log {
                let mut output = File::create(copy.with_file_name("db-wal")).with_path(&copy)?;
                io::copy(&mut log.open()?, &mut output).with_path(log)?;
            }
            create_uri(&copy, "mode=ro")
        } else {
            create_uri(file.insert(path.to_local_file()?), "immutable=1")
        };
        let connection = connect(&uri.with_path(path)?).with_path(path)?;
        let database =
            Self { connection, path, damage, _file: file, _copy_directory: copy_directory };
        if !is_compressed && log.is_none() {
            database.check_size()?;
        }
        Ok(database)
    }

    /// Reports a file that is shorter than the page count in its header.
    fn check_size(&self) -> Result<()> {
        // The header has the page size at offset 16, where 1 means 65536, and the count at 28.
        let Ok([size_high, size_low, .., a, b, c, d]) =
            <[u8; 16]>::try_from(self.path.read_range(16, 16)?)
        else {
            return Ok(());
        };
        let page_size = u64::from(size_high) << 8 | u64::from(size_low) << 16;
        let size = self.path.get_size()?;
        if size < page_size * u64::from(u32::from_be_bytes([a, b, c, d])) {
            self.report_damage(size);
        }
        Ok(())
    }

    pub fn report_damage(&self, offset: u64) {
        let damage = DamageCollector::default();
        damage.report(self.path, offset, Loss::UnreadableExport, 1);
        self.damage.merge(damage);
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.connection.table_exists(None, table).unwrap_or(false)
    }

    /// Calls `read_row` with the `columns` of each row of `table`, if that exists. A column has `|`
    /// between its names in different releases, and is `NULL` if it has none of them.
    ///
    /// A corrupt page ends the table. That is damage, as is a row for which `read_row` returns `None`.
    pub fn read_table<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        read_row: impl FnMut([SqlValue<'_>; N]) -> Option<()>,
    ) {
        if self.has_table(table) && self.scan_table(table, columns, read_row) != Ok(true) {
            self.report_damage(self.path.get_size().unwrap_or(0));
        }
    }

    /// Returns whether every row was valid.
    fn scan_table<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut read_row: impl FnMut([SqlValue<'_>; N]) -> Option<()>,
    ) -> rusqlite::Result<bool> {
        let expressions = columns.map(|names| {
            let mut names = names.split('|');
            let name =
                names.find(|&name| self.connection.column_exists(None, table, name) == Ok(true));
            name.map_or("NULL".into(), |name| format!("`{name}`"))
        });
        let query = format!("SELECT {} FROM {table} NOT INDEXED", expressions.join(", "));
        let mut statement = self.connection.prepare(&query)?;
        let mut rows = statement.raw_query();
        let mut is_valid = true;
        while let Some(row) = rows.next()? {
            let values =
                std::array::from_fn(|index| SqlValue(row.get_ref(index).unwrap_or(ValueRef::Null)));
            is_valid &= read_row(values).is_some();
        }
        Ok(is_valid)
    }
}

fn connect(uri: &str) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(uri, flags)?;
    // Without this, SQLite refuses a truncated file as a whole.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
    Ok(connection)
}

fn create_uri(path: &Path, parameters: &str) -> io::Result<String> {
    let mut uri = String::from("file:");
    for byte in std::path::absolute(path)?.as_os_str().as_encoded_bytes() {
        write!(uri, "%{byte:02X}").map_err(io::Error::other)?;
    }
    Ok(format!("{uri}?{parameters}"))
}

/// A value of any storage class. torch_npu stores some numbers as text.
#[derive(Clone, Copy)]
pub(super) struct SqlValue<'a>(ValueRef<'a>);

impl<'a> SqlValue<'a> {
    #[inline]
    pub fn to_integer<T: TryFrom<i64>>(self) -> Option<T> {
        match self.0 {
            ValueRef::Integer(value) => value.try_into().ok(),
            ValueRef::Text(text) => lexical_core::parse::<i64>(text).ok()?.try_into().ok(),
            _ => None,
        }
    }

    #[inline]
    pub fn to_time(self) -> Option<Nanos> {
        self.to_integer().filter(|&nanos| nanos >= 0).map(Nanos)
    }

    #[inline]
    pub fn to_real(self) -> Option<f64> {
        match self.0 {
            ValueRef::Real(value) => Some(value),
            _ => self.to_integer().map(|value: i64| value as f64),
        }
    }

    pub fn to_text(self) -> Option<&'a str> {
        self.0.as_str().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_rows_in_write_ahead_log_without_writing_beside_it() {
        let directory = tempfile::tempdir().unwrap();
        let path = InputPath::from(&*directory.path().join("a ?#%.db"));
        let writer = Connection::open(&*path).unwrap();
        let statements = "CREATE TABLE T (old); INSERT INTO T VALUES (1);
            PRAGMA journal_mode = WAL; INSERT INTO T VALUES ('2')";
        writer.execute_batch(statements).unwrap();
        let expected_count = directory.path().read_dir().unwrap().count();

        let damage = DamageCollector::default();
        let database = ExportedDatabase::open(&path, &damage).unwrap();
        let mut rows = Vec::new();
        database.read_table("T", ["new|old", "absent"], |values| {
            rows.push(values.map(SqlValue::to_integer::<i64>));
            Some(())
        });
        assert_eq!(rows, [[Some(1), None], [Some(2), None]]);
        assert_eq!(damage.into_damage(), []);
        assert_eq!(directory.path().read_dir().unwrap().count(), expected_count);
    }
}
