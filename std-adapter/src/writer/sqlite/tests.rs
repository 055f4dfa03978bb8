//! Compares the written databases with the same rows inserted through SQLite.

use ascprof_core::time::Nanos;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rusqlite::types::Value as SqlValue;
use rusqlite::{Connection, params_from_iter};
use tempfile::NamedTempFile;

use super::{DatabaseWriter, Progress, create_page_file, schema};
use crate::base::Strings;
use crate::table::{Cell, Column, ColumnKind, Table};

const SMALL_PAGE_SIZE: u16 = 512;

/// The number of items in a chunk of a table with at most 16 columns.
const CHUNK_ITEM_COUNT: usize = 1024 * super::BATCHES_PER_CHUNK;

#[rustfmt::skip]
const SPECIAL_REALS: &[f64] = &[
    0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 0.1, 1e15, 1e100, 1e-7, 5e-324, f64::MAX, f64::NAN,
    f64::INFINITY, f64::NEG_INFINITY, 9007199254740992.0, i64::MAX as f64, i64::MIN as f64,
];

#[rustfmt::skip]
const SPECIAL_TEXTS: &[&str] = &[
    "", " ", "N/A", "0", "-0", "-0.0", "+1", " 12 ", "\t7\n", "1.0", "1.", ".5", ".", "1e3", "1e",
    "1e999", "-1e999", "0x10", "12abc", "1\0", "1 2", "Inf", "NaN", "007", "１", "9007199254740993",
    "9007199254740993.0", "9223372036854775807", "9223372036854775808", "-9223372036854775808",
    "-9223372036854775809", "3.0e+18",
];

/// A table whose values are owned.
#[derive(Clone, Debug)]
struct TestTable {
    kinds: Vec<ColumnKind>,
    indexed_columns: Option<&'static str>,
    rows: Vec<Vec<SqlValue>>,
    /// The distance between the items that have a row, which spreads few rows over many chunks.
    item_stride: usize,
}

impl TestTable {
    fn new(kinds: &[ColumnKind], rows: impl IntoIterator<Item = Vec<SqlValue>>) -> Self {
        let rows = rows.into_iter().collect();
        Self { kinds: kinds.into(), indexed_columns: None, rows, item_stride: 1 }
    }

    /// A table with one column, the primary key, and each row in a separate chunk.
    fn from_keys(keys: &[SqlValue]) -> Self {
        let rows = keys.iter().map(|key| vec![key.clone()]);
        Self { item_stride: CHUNK_ITEM_COUNT, ..Self::new(&[ColumnKind::Key], rows) }
    }

    fn with_index(self, columns: &'static str) -> Self {
        Self { indexed_columns: Some(columns), ..self }
    }

    fn to_table(&self, name: &str) -> Table<'_> {
        let columns = self.kinds.iter().enumerate();
        let columns =
            columns.map(|(index, &kind)| Column::new(format!("c{index}"), kind)).collect();
        let item_count = self.rows.len() * self.item_stride;
        let mut table = Table::new(name.to_owned(), columns, item_count, |item, cells| {
            if item % self.item_stride == 0 {
                cells.extend(self.rows[item / self.item_stride].iter().map(create_cell));
            }
        });
        table.index = self.indexed_columns.map(|columns| ("test_index", columns));
        table
    }

    /// Returns an in-memory database into which SQLite has inserted the rows, as table `t`.
    fn insert_with_sqlite(&self) -> Connection {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(&schema::format_create_table(&self.to_table("t"))).unwrap();
        if let Some(columns) = self.indexed_columns {
            let sql = format!("CREATE INDEX test_index ON \"t\" ({columns})");
            connection.execute_batch(&sql).unwrap();
        }
        let sql = format!("INSERT INTO t VALUES ({})", vec!["?"; self.kinds.len()].join(","));
        for row in &self.rows {
            connection.prepare_cached(&sql).unwrap().execute(params_from_iter(row)).unwrap();
        }
        connection
    }
}

fn create_cell(value: &SqlValue) -> Cell<'_> {
    match value {
        SqlValue::Integer(integer) => Cell::Integer(*integer),
        SqlValue::Real(real) => Cell::Real(*real),
        SqlValue::Text(text) => Cell::Text(text),
        SqlValue::Null | SqlValue::Blob(_) => Cell::Null,
    }
}

/// Writes `tables` after `initial_page_count` pages, of which all but the first are unused.
fn write_database_at(
    tables: &[Table<'_>],
    strings: &Strings,
    page_size: u16,
    initial_page_count: u32,
) -> Result<NamedTempFile, String> {
    let file = NamedTempFile::new().unwrap();
    let mut page_file = create_page_file(file.path(), page_size).unwrap();
    page_file.set_page_count(initial_page_count).unwrap();
    let progress = Progress::default();
    let writer = DatabaseWriter { page_file, strings, progress: &progress, on_append: || {} };
    writer.write_tables(tables, file.path()).map_err(|error| error.to_string())?;
    if tables.iter().any(|table| table.item_count() > 0) {
        assert_eq!(progress.fraction(), 1.0);
    }
    Ok(file)
}

fn write_database(tables: &[Table<'_>], page_size: u16) -> Result<NamedTempFile, String> {
    write_database_at(tables, &Strings::default(), page_size, 1)
}

fn open_database(file: &NamedTempFile) -> Connection {
    let connection = Connection::open(file.path()).unwrap();
    connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA cell_size_check = ON").unwrap();
    connection
}

/// Returns each row in debug format, which shows storage classes and the sign of zero.
fn query_rows(connection: &Connection, sql: &str) -> Vec<String> {
    let mut statement = connection.prepare(sql).unwrap();
    let column_count = statement.column_count();
    let rows = statement.query_map([], |row| {
        let values: Vec<SqlValue> = (0..column_count).map(|index| row.get_unwrap(index)).collect();
        Ok(format!("{values:?}"))
    });
    rows.unwrap().map(Result::unwrap).collect()
}

fn assert_integrity(connection: &Connection) {
    assert_eq!(query_rows(connection, "PRAGMA integrity_check"), [r#"[Text("ok")]"#]);
}

fn assert_same_contents(actual: &Connection, expected: &Connection, table: &TestTable) {
    let mut queries = vec![
        "SELECT type, name, tbl_name, sql FROM sqlite_schema".to_owned(),
        "SELECT rowid, typeof(c0), typeof(c1), * FROM t ORDER BY rowid".to_owned(),
    ];
    if let Some(columns) = table.indexed_columns {
        queries.push(format!(
            "SELECT rowid, {columns} FROM t INDEXED BY test_index ORDER BY {columns}, rowid"
        ));
    }
    for sql in queries {
        assert_eq!(query_rows(actual, &sql), query_rows(expected, &sql), "{sql}");
    }
}

/// Compares `table`, which has at least two columns, with SQLite's before and after modifications.
fn assert_matches_sqlite(table: &TestTable, page_size: u16, journal_mode: &str) {
    const MODIFICATIONS: &str = "ALTER TABLE t ADD COLUMN added TEXT DEFAULT 'default';
        UPDATE t SET added = hex(zeroblob(abs(rowid % 400))) WHERE rowid % 7 = 0;
        DELETE FROM t WHERE rowid % 3 = 1;
        INSERT OR REPLACE INTO t (rowid, added) SELECT rowid / 2, 'new' FROM t WHERE rowid % 5 = 0;
        CREATE TABLE other AS SELECT added FROM t";
    let file = write_database(&[table.to_table("t")], page_size).unwrap();
    let actual = open_database(&file);
    let expected = table.insert_with_sqlite();
    assert_integrity(&actual);
    assert_same_contents(&actual, &expected, table);

    let new_mode = query_rows(&actual, &format!("PRAGMA journal_mode = {journal_mode}"));
    assert_eq!(new_mode, [format!("[Text({journal_mode:?})]")]);
    actual.execute_batch(MODIFICATIONS).unwrap();
    expected.execute_batch(MODIFICATIONS).unwrap();
    drop(actual);
    let reopened = open_database(&file);
    assert_integrity(&reopened);
    assert_same_contents(&reopened, &expected, table);
}

/// Integers of every size, and those next to each power of two.
fn generate_integer() -> impl Strategy<Value = i64> {
    prop_oneof![
        (any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift),
        (select(&[-1i64, 1][..]), 0..64, -2..=2i64)
            .prop_map(|(sign, shift, offset)| (sign << shift as u32).wrapping_add(offset)),
    ]
}

fn generate_value() -> impl Strategy<Value = SqlValue> {
    prop_oneof![
        2 => Just(SqlValue::Null),
        8 => generate_integer().prop_map(SqlValue::Integer),
        2 => generate_integer().prop_map(|integer| SqlValue::Real(integer as f64)),
        2 => any::<u64>().prop_map(|bits| SqlValue::Real(f64::from_bits(bits))),
        2 => select(SPECIAL_REALS).prop_map(SqlValue::Real),
        2 => select(SPECIAL_TEXTS).prop_map(|text| SqlValue::Text(text.into())),
        1 => generate_integer().prop_map(|integer| SqlValue::Text(integer.to_string())),
        1 => any::<f64>().prop_map(|real| SqlValue::Text(format!("{real:e}"))),
        1 => (0..1500usize).prop_map(|length| SqlValue::Text("é".repeat(length))),
    ]
}

fn generate_table() -> impl Strategy<Value = TestTable> {
    const KINDS: &[ColumnKind] =
        &[ColumnKind::Integer, ColumnKind::Real, ColumnKind::Numeric, ColumnKind::Text];
    const INDEXES: &[Option<&str>] = &[None, Some("c0"), Some("c1"), Some("c1, c0")];
    vec(select(KINDS), 2..6).prop_flat_map(|kinds| {
        let rows = vec(vec(generate_value(), kinds.len()), 1..150);
        (Just(kinds), select(INDEXES), rows, select(&[1, 100][..])).prop_map(
            |(kinds, indexed_columns, rows, item_stride)| TestTable {
                kinds,
                indexed_columns,
                rows,
                item_stride,
            },
        )
    })
}

/// Makes column 0 the primary key. Omits the rows whose key SQLite would reject or randomize.
fn assign_keys(table: &mut TestTable, keys: &[Option<i64>]) {
    let mut rowids = std::collections::BTreeSet::new();
    let mut keys = keys.iter();
    table.kinds[0] = ColumnKind::Key;
    table.rows.retain_mut(|row| {
        let Some(&key) = keys.next() else { return false };
        row[0] = key.into();
        let rowid = key.or(rowids.last().unwrap_or(&0i64).checked_add(1));
        rowid.is_some_and(|rowid| rowids.insert(rowid))
    });
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn random_tables_match_sqlite(
        table in generate_table(),
        page_size in select(&[SMALL_PAGE_SIZE, 1024, super::PAGE_SIZE][..]),
        journal_mode in select(&["delete", "wal"][..]),
    ) {
        assert_matches_sqlite(&table, page_size, journal_mode);
    }

    #[test]
    fn random_primary_keys_match_sqlite(
        mut table in generate_table(),
        mut keys in vec(proptest::option::weighted(0.9, generate_integer()), 1..150),
        is_sorted: bool,
    ) {
        if is_sorted {
            keys.sort_by_key(|key| key.unwrap_or(i64::MAX));
        }
        assign_keys(&mut table, &keys);
        assert_matches_sqlite(&table, SMALL_PAGE_SIZE, "wal");
    }
}

#[test]
fn applies_each_affinity_to_special_values() {
    let kinds = [ColumnKind::Integer, ColumnKind::Real, ColumnKind::Numeric, ColumnKind::Text];
    let reals = SPECIAL_REALS.iter().map(|&real| SqlValue::Real(real));
    let texts = SPECIAL_TEXTS.iter().map(|&text| SqlValue::Text(text.into()));
    let integers = [i64::MIN, -1, 0, 1 << 47, (1 << 53) + 1, i64::MAX].map(SqlValue::Integer);
    let rows = reals.chain(texts).chain(integers).map(|value| vec![value; kinds.len()]);
    let table = TestTable::new(&kinds, rows);
    for columns in ["c0", "c1", "c2", "c3"] {
        assert_matches_sqlite(&table.clone().with_index(columns), SMALL_PAGE_SIZE, "delete");
    }
}

#[test]
fn stores_every_cell_variant() {
    let mut strings = Strings::default();
    let symbol = strings.intern("symbol");
    let cells = [
        Cell::Blank,
        Cell::Rounded(0.12345),
        Cell::Time(Nanos(5)),
        Cell::Duration(-6),
        Cell::Bits(u64::MAX),
        Cell::Static("word"),
        Cell::Interned(symbol),
    ];
    let columns = vec![Column::new("value", ColumnKind::Numeric)];
    let table = Table::new("t", columns, cells.len(), |index, row| row.push(cells[index]));
    let file = write_database_at(&[table], &strings, SMALL_PAGE_SIZE, 1).unwrap();
    assert_eq!(
        query_rows(&open_database(&file), "SELECT * FROM t").concat(),
        r#"[Null][Real(0.12345)][Integer(5)][Integer(-6)][Integer(-1)][Text("word")][Text("symbol")]"#
    );
}

/// Rows of two columns, whose first column is a permutation of `0..row_count`.
fn create_shuffled_rows(row_count: i64) -> impl Iterator<Item = Vec<SqlValue>> {
    const PRIME: i64 = 7919;
    (0..row_count)
        .map(move |index| vec![(index * PRIME % row_count).into(), format!("{index:x>60}").into()])
}

#[test]
fn builds_deep_trees() {
    for first_kind in [ColumnKind::Integer, ColumnKind::Key] {
        let table = TestTable::new(&[first_kind, ColumnKind::Text], create_shuffled_rows(30_000));
        let table = table.with_index("c1, c0");
        assert_matches_sqlite(&table, SMALL_PAGE_SIZE, "wal");
        let file = write_database(&[table.to_table("t")], SMALL_PAGE_SIZE).unwrap();
        let sql = "SELECT DISTINCT name FROM dbstat WHERE path GLOB '/*/*/*/' ORDER BY name";
        let deep_trees = query_rows(&open_database(&file), sql);
        assert_eq!(deep_trees, [r#"[Text("t")]"#, r#"[Text("test_index")]"#]);
    }
}

#[test]
fn leaves_no_page_empty_at_any_row_count() {
    // One row fills a table leaf, and four entries fill an index page.
    let row = vec![SqlValue::Text("k".repeat(95)), SqlValue::Text("v".repeat(300))];
    for row_count in 1..160 {
        let table =
            TestTable::new(&[ColumnKind::Text; 2], vec![row.clone(); row_count]).with_index("c0");
        let file = write_database(&[table.to_table("t")], SMALL_PAGE_SIZE).unwrap();
        let connection = open_database(&file);
        assert_integrity(&connection);
        let empty_pages = query_rows(&connection, "SELECT name FROM dbstat WHERE ncell = 0");
        assert_eq!(empty_pages, [""; 0], "{row_count} rows");
    }
}

#[test]
fn stores_index_entries_at_job_boundaries() {
    let job_entry_count = 4 * i64::from(SMALL_PAGE_SIZE);
    for row_count in job_entry_count - 1..=job_entry_count + 2 {
        let table = TestTable::new(
            &[ColumnKind::Integer, ColumnKind::Text],
            create_shuffled_rows(row_count),
        );
        assert_matches_sqlite(&table.with_index("c0"), SMALL_PAGE_SIZE, "delete");
    }
}

#[test]
fn stores_payloads_of_every_size() {
    let rows = (0..1600).map(|size| vec![SqlValue::Text("x".repeat(size)), SqlValue::Null]);
    let table = TestTable::new(&[ColumnKind::Text; 2], rows).with_index("c0");
    assert_matches_sqlite(&table, SMALL_PAGE_SIZE, "delete");
}

#[test]
fn stores_record_headers_longer_than_127_bytes() {
    for column_count in 125..130 {
        let row: Vec<_> = (0..column_count as i64).map(SqlValue::Integer).collect();
        let table = TestTable::new(&vec![ColumnKind::Integer; column_count], [row]);
        assert_matches_sqlite(&table, SMALL_PAGE_SIZE, "delete");
    }
}

#[test]
fn skips_lock_byte_page() {
    let rows = (0..12).map(|index| vec![index.into(), "x".repeat(150 * index as usize).into()]);
    let table = TestTable::new(&[ColumnKind::Integer, ColumnKind::Text], rows).with_index("c1");
    let expected = table.insert_with_sqlite();
    let tables = [table.to_table("t")];
    let file_size =
        write_database(&tables, SMALL_PAGE_SIZE).unwrap().path().metadata().unwrap().len();
    let page_count = file_size as u32 / u32::from(SMALL_PAGE_SIZE);
    // The file is sparse. Each page in turn is the first to follow the lock-byte page.
    for distance in 0..=page_count {
        let initial_page_count = (1 << 30) / u32::from(SMALL_PAGE_SIZE) - distance;
        let file =
            write_database_at(&tables, &Strings::default(), SMALL_PAGE_SIZE, initial_page_count);
        let file = file.unwrap();
        let actual = open_database(&file);
        assert_eq!(query_rows(&actual, "PRAGMA integrity_check(t)"), [r#"[Text("ok")]"#]);
        assert_same_contents(&actual, &expected, &table);
    }
}

#[test]
fn omits_tables_without_rows() {
    let columns = vec![Column::new("c0", ColumnKind::Integer)];
    let tables = [
        Table::new("no_items", columns.clone(), 0, |_, _| {}),
        Table::new("no_rows", columns, 3 * CHUNK_ITEM_COUNT, |_, _| {}).with_index("unused", "c0"),
    ];
    let file = write_database(&tables, super::PAGE_SIZE).unwrap();
    let connection = open_database(&file);
    assert_integrity(&connection);
    assert_eq!(query_rows(&connection, "SELECT name FROM sqlite_schema"), [""; 0]);
}

#[test]
fn continues_rowids_after_chunks_without_rows() {
    let table = TestTable::new(&[ColumnKind::Integer, ColumnKind::Text], create_shuffled_rows(3));
    let table = TestTable { item_stride: 3 * CHUNK_ITEM_COUNT, ..table.with_index("c0") };
    assert_matches_sqlite(&table, SMALL_PAGE_SIZE, "delete");
}

#[test]
fn writes_schema_of_several_pages() {
    let table = TestTable::new(&[ColumnKind::Integer; 40], [vec![SqlValue::Integer(7); 40]]);
    let tables: Vec<_> = (0..100).map(|index| table.to_table(&format!("t\"{index}"))).collect();
    let file = write_database(&tables, SMALL_PAGE_SIZE).unwrap();
    let connection = open_database(&file);
    assert_integrity(&connection);
    assert_eq!(query_rows(&connection, "SELECT count(*) FROM sqlite_schema"), ["[Integer(100)]"]);
    assert_eq!(query_rows(&connection, r#"SELECT c39 FROM "t""99""#), ["[Integer(7)]"]);
}

#[test]
fn rejects_invalid_schema() {
    let table = TestTable::new(&[ColumnKind::Integer], [vec![SqlValue::Null]]);
    let error = write_database(&[table.to_table("t"), table.to_table("t")], SMALL_PAGE_SIZE);
    assert!(error.unwrap_err().contains(r#"table "t" already exists"#));
    let error = write_database(&[table.with_index("c9").to_table("t")], SMALL_PAGE_SIZE);
    assert_eq!(error.unwrap_err(), "index test_index refers to the unknown column c9");
}

#[test]
fn rejects_invalid_primary_keys() {
    let cases: [(&[SqlValue], &str); 6] = [
        (&[5.into(), 5.into()], "duplicate primary key 5"),
        (&[5.into(), 9.into(), 5.0.into()], "duplicate primary key 5"),
        (&[SqlValue::Null, "1".to_owned().into()], "duplicate primary key 1"),
        (&[0.5.into(), 1.into(), 2.into()], "a primary key is not an integer"),
        (&["key".to_owned().into()], "a primary key is not an integer"),
        (&[i64::MAX.into(), SqlValue::Null], "a NULL primary key follows key 9223372036854775807"),
    ];
    for (keys, message) in cases {
        for item_stride in [1, CHUNK_ITEM_COUNT] {
            let table = TestTable { item_stride, ..TestTable::from_keys(keys) };
            let error = write_database(&[table.to_table("t")], SMALL_PAGE_SIZE).unwrap_err();
            assert_eq!(error, format!("table t: {message}"));
        }
    }
}

#[test]
fn bytes_do_not_depend_on_thread_count() {
    let indexed =
        TestTable::new(&[ColumnKind::Integer, ColumnKind::Text], create_shuffled_rows(20_000));
    let indexed = indexed.with_index("c0");
    let keyed = TestTable::new(&[ColumnKind::Key, ColumnKind::Text], create_shuffled_rows(10_000));
    let tables = [keyed.to_table("keyed"), indexed.to_table("indexed")];
    let contents = [1, 2, 7].map(|thread_count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        let file = pool.install(|| write_database(&tables, super::PAGE_SIZE)).unwrap();
        std::fs::read(file.path()).unwrap()
    });
    assert!(contents[0] == contents[1] && contents[0] == contents[2]);
}
