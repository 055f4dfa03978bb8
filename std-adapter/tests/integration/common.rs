//! Exports a dump and reads the files back, as a user would.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ascprof_benches::synth::{self, DumpConfig};
use ascprof_std::{Dump, Export, Profile, Selection};
use serde_json::Value;
use tempfile::TempDir;

/// A row of a CSV file or of a table, by column.
pub type Row = BTreeMap<String, String>;

/// A synthetic dump that is deleted with this value.
pub struct Fixture {
    pub path: PathBuf,
    _parent: TempDir,
}

impl Fixture {
    /// Creates a dump whose records `fill` adds.
    pub fn new(setup: DumpConfig, fill: impl FnOnce(&mut synth::DumpWriter)) -> Self {
        Self::write(|parent| {
            let mut dump = synth::DumpWriter::create(parent, setup)?;
            fill(&mut dump);
            dump.finish()
        })
    }

    /// Calls `write` with a temporary directory. It returns the path of the dump.
    pub fn write(write: impl FnOnce(&Path) -> std::io::Result<PathBuf>) -> Self {
        let parent = tempfile::tempdir().unwrap();
        Self { path: write(parent.path()).unwrap(), _parent: parent }
    }

    pub fn profile(&self) -> Profile {
        Dump::open(&self.path).unwrap().profile().unwrap()
    }

    pub fn export(&self) -> ExportedFiles {
        self.export_with(&Export::default(), &Selection::default())
    }

    pub fn export_with(&self, export: &Export<'_>, selection: &Selection) -> ExportedFiles {
        let profile = self.profile();
        let directory = tempfile::tempdir().unwrap();
        let files = export.write(&profile.select(selection).unwrap(), directory.path()).unwrap();
        ExportedFiles { files: files.into_iter().map(|file| file.path).collect(), directory }
    }
}

/// Returns a setup whose device ticks are nanoseconds, so that times are not rounded.
pub fn create_exact_setup(platform: u8) -> DumpConfig {
    let mut setup = DumpConfig::new(platform);
    setup.hardware.counter_hertz = 1_000_000_000;
    setup
}

pub struct ExportedFiles {
    pub files: Vec<PathBuf>,
    pub directory: TempDir,
}

impl ExportedFiles {
    /// Finds the file whose name is `stem`, an optional stamp, and `extension`.
    pub fn file(&self, stem: &str, extension: &str) -> Option<&Path> {
        self.files.iter().map(PathBuf::as_path).find(|path| matches_name(path, stem, extension))
    }

    /// The rows of a CSV file, without the tabs after times; none if there is no such file.
    pub fn read_csv(&self, stem: &str) -> Vec<Row> {
        let Some(path) = self.file(stem, "csv") else { return Vec::new() };
        let mut reader = csv::Reader::from_path(path).unwrap();
        let names = reader.headers().unwrap().clone();
        let mut rows = Vec::new();
        for record in reader.records() {
            let record = record.unwrap();
            let cells = record.iter().map(|cell| cell.trim_end_matches('\t').to_owned());
            rows.push(names.iter().map(String::from).zip(cells).collect());
        }
        rows
    }

    /// One column of a CSV file.
    pub fn column(&self, stem: &str, name: &str) -> Vec<String> {
        self.read_csv(stem).iter().map(|row| row[name].clone()).collect()
    }

    /// Every event of a timeline.
    pub fn timeline(&self, stem: &str) -> Vec<Value> {
        serde_json::from_slice(&std::fs::read(self.file(stem, "json").unwrap()).unwrap()).unwrap()
    }

    /// The events of the main timeline with the phase `phase`, in the processes called `process`.
    pub fn events(&self, process: &str, phase: &str) -> Vec<Value> {
        let mut events = self.timeline("msprof");
        let mut process_ids = Vec::new();
        for event in &events {
            if event["name"] == "process_name" && event["args"]["name"] == process {
                process_ids.push(event["pid"].clone());
            }
        }
        events.retain(|event| event["ph"] == phase && process_ids.contains(&event["pid"]));
        events
    }

    /// The result of a query on the database, each row as its values joined by `|`.
    #[cfg(feature = "sqlite")]
    pub fn query(&self, sql: &str) -> Vec<String> {
        self.query_in("msprof", sql)
    }

    /// Like `query`, on the database named `stem`.
    #[cfg(feature = "sqlite")]
    pub fn query_in(&self, stem: &str, sql: &str) -> Vec<String> {
        let database = rusqlite::Connection::open(self.file(stem, "db").unwrap()).unwrap();
        let mut statement = database.prepare(sql).unwrap();
        let column_count = statement.column_count();
        let rows = statement.query_map([], |row| Ok(format_sql_row(row, column_count))).unwrap();
        rows.map(Result::unwrap).collect()
    }

    /// The bytes of each file, by name.
    pub fn contents(&self) -> BTreeMap<String, Vec<u8>> {
        let mut contents = BTreeMap::new();
        for path in &self.files {
            let name = path.file_name().unwrap().display().to_string();
            contents.insert(name, std::fs::read(path).unwrap());
        }
        contents
    }
}

fn matches_name(path: &Path, stem: &str, extension: &str) -> bool {
    let name = path.file_name().unwrap().to_str().unwrap();
    let stamp = name.strip_prefix(stem).and_then(|rest| rest.strip_suffix(extension));
    stamp.is_some_and(|stamp| stamp == "." || stamp.len() == "_20260101000000.".len())
}

#[cfg(feature = "sqlite")]
fn format_sql_row(row: &rusqlite::Row<'_>, column_count: usize) -> String {
    use rusqlite::types::Value::{Blob, Integer, Null, Real, Text};

    let mut values = Vec::new();
    for index in 0..column_count {
        values.push(match row.get_unwrap(index) {
            Integer(value) => value.to_string(),
            Real(value) => value.to_string(),
            Text(text) => text,
            Null | Blob(_) => "NULL".into(),
        });
    }
    values.join("|")
}
