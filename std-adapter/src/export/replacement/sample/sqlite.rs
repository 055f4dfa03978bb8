//! Samples the tables of a database.

use std::path::Path;

use rusqlite::{Connection, OpenFlags, Result};

use super::{ContentSample, NANOS_PER_MICRO};
use crate::base::strings::ABSENT;
use crate::source::Source;

/// The tables whose row counts depend on the writer, so that only their presence is compared.
const WRITER_DEPENDENT_TABLES: [&str; 3] = ["STRING_IDS", "CONNECTION_IDS", COUNTER_TABLE];
/// The tables whose row counts are also the same in the vendor's database.
const VENDOR_COMPARABLE_TABLES: [&str; 5] =
    ["COMPUTE_TASK_INFO", "COMMUNICATION_OP", "PYTORCH_API", "OP_MEMORY", "CommAnalyzerTime"];
const ANALYSIS_TABLES: [&str; 3] =
    ["CommAnalyzerTime", "CommAnalyzerBandwidth", "CommAnalyzerMatrix"];
const COUNTER_TABLE: &str = "TASK_PMU_INFO";
/// The columns of `COMPUTE_TASK_INFO` that are filled from other raw files than its rows.
const JOINED_COLUMNS: [&str; 2] = ["opType", "inputShapes"];
/// The table, name and units per microsecond of the columns that identify a dump and a selection.
const TIME_COLUMNS: [(&str, &str, u64); 3] = [
    ("TASK", "startNs", NANOS_PER_MICRO),
    ("PYTORCH_API", "startNs", NANOS_PER_MICRO),
    ("CommAnalyzerTime", "start_timestamp", 1),
];
/// Every release of ascprof quotes the identifiers in its `CREATE` statements. The vendor does not.
const IS_FOREIGN_QUERY: &str = r#"SELECT sql NOT LIKE 'CREATE TABLE "%" ("%' FROM sqlite_schema
    WHERE type = 'table' ORDER BY rowid LIMIT 1"#;

/// A query fails if its table is absent or corrupt, and then adds nothing to `sample`.
pub(super) fn sample_database(path: &Path, sample: &mut ContentSample) -> Result<()> {
    let connection = open_immutable(path)?;
    sample.is_foreign = connection.query_row(IS_FOREIGN_QUERY, [], |row| row.get(0))?;
    // Tables that MindStudio Insight adds are derived from these.
    let mut table_names: Vec<_> = Source::all().flat_map(|source| source.outputs).collect();
    table_names.extend(&ANALYSIS_TABLES);
    table_names.sort();
    table_names.dedup();
    for table_name in table_names {
        _ = add_row_count(&connection, table_name, sample);
    }
    for column_name in JOINED_COLUMNS {
        _ = add_value_count(&connection, column_name, sample);
    }
    for (table_name, column_name, units_per_micro) in TIME_COLUMNS {
        let expression = format!("CAST({column_name} AS INTEGER) / {units_per_micro}");
        _ = add_times(&connection, table_name, &expression, sample);
    }
    Ok(())
}

/// Opens the database without applying or creating a `-wal`, `-shm` or `-journal` file.
fn open_immutable(path: &Path) -> Result<Connection> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let escaped_path: String = bytes.iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Connection::open_with_flags(format!("file:{escaped_path}?immutable=1"), flags)
}

/// In a table without a primary key, the last rowid is the row count.
fn add_row_count(connection: &Connection, table: &str, sample: &mut ContentSample) -> Result<()> {
    let limit = sample.extent.max_record_count;
    let query = format!(
        "SELECT iif((SELECT max(pk) FROM pragma_table_info('{table}')),
             (SELECT count(*) FROM (SELECT 1 FROM \"{table}\" LIMIT {limit})),
             (SELECT ifnull(max(rowid), 0) FROM \"{table}\"))"
    );
    let mut row_count: u64 = connection.query_row(&query, [], |row| row.get(0))?;
    if table == COUNTER_TABLE {
        sample.measurement_count = row_count;
    }
    if WRITER_DEPENDENT_TABLES.contains(&table)
        || (sample.is_foreign && !VENDOR_COMPARABLE_TABLES.contains(&table))
    {
        row_count = row_count.min(1);
    } else {
        sample.is_complete &= row_count < limit;
        sample.record_count = sample.record_count.saturating_add(row_count);
    }
    sample.feature_counts.insert(format!("rows of `{table}`"), row_count);
    Ok(())
}

fn add_value_count(
    connection: &Connection,
    column: &str,
    sample: &mut ContentSample,
) -> Result<()> {
    let query = format!(
        "SELECT count(*) FROM (SELECT {column} FROM COMPUTE_TASK_INFO LIMIT {})
         JOIN STRING_IDS ON id = {column} WHERE value NOT IN ('{ABSENT}', '')",
        sample.extent.max_record_count
    );
    let value_count = connection.query_row(&query, [], |row| row.get(0))?;
    sample.feature_counts.insert(format!("values of `{column}`"), value_count);
    Ok(())
}

fn add_times(
    connection: &Connection,
    table: &str,
    expression: &str,
    sample: &mut ContentSample,
) -> Result<()> {
    let limit = sample.extent.max_record_count;
    let query = format!("SELECT {expression} FROM {table} ORDER BY rowid LIMIT {limit}");
    for time_us in connection.prepare(&query)?.query_map([], |row| row.get(0))? {
        sample.add_time(time_us?);
    }
    Ok(())
}
