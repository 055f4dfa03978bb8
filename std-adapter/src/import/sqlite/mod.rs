//! Reads the databases of msprof and torch_npu, from schema 1.0.0 on.

mod analysis;
mod collectives;
mod connection;
mod kernels;
mod session;
mod tasks;
mod torch;
mod typed;

use std::ops::Range;

use ascprof_core::time::Nanos;

use self::connection::{ExportedDatabase, SqlValue};
pub(super) use self::typed::visit_tables;
use super::ExportKind;
use super::load::RunLoader;
use crate::base::damage::DamageCollector;
use crate::base::strings::ABSENT;
use crate::base::{Error, Map, Result, StringId};
use crate::dataset::{ApiCallRow, OwnedDataset};
use crate::input::InputPath;

/// The tables by which each kind of database is recognized.
const SIGNATURES: [(&str, ExportKind); 5] = [
    ("SESSION_TIME_INFO", ExportKind::Database),
    ("TASK", ExportKind::Database),
    ("PYTORCH_API", ExportKind::Database),
    ("StepTraceTime", ExportKind::AnalysisDatabase),
    ("CommAnalyzerTime", ExportKind::AnalysisDatabase),
];

/// Returns the kind of the SQLite file `path`, if it is an export.
pub(super) fn identify_database(path: &InputPath) -> Option<ExportKind> {
    find_kind(&ExportedDatabase::open(path, &DamageCollector::default()).ok()?)
}

fn find_kind(database: &ExportedDatabase<'_>) -> Option<ExportKind> {
    SIGNATURES.iter().find(|(table, _)| database.has_table(table)).map(|&(_, kind)| kind)
}

/// Converts the tables of one profile.
struct DatabaseReader<'a> {
    database: &'a ExportedDatabase<'a>,
    dataset: &'a mut OwnedDataset,
    strings: StringTable,
    /// The index of the API call with each connection id.
    call_indices: Map<i64, usize>,
}

/// The dataset's id of each entry of `STRING_IDS`, other than `N/A`.
#[derive(Default)]
struct StringTable(Map<i64, StringId>);

impl StringTable {
    #[inline]
    fn get(&self, id: SqlValue<'_>) -> Option<StringId> {
        self.0.get(&id.to_integer()?).copied()
    }
}

impl RunLoader {
    /// Reads `ascend_pytorch_profiler*.db` or `msprof*.db`.
    pub(super) fn read_database(&mut self, path: &InputPath) -> Result<()> {
        let database = ExportedDatabase::open(path, &self.damage)?;
        if find_kind(&database) != Some(ExportKind::Database) {
            return Err(Error::new(
                path,
                "has none of the tables SESSION_TIME_INFO, TASK and PYTORCH_API",
            ));
        }
        let mut reader = DatabaseReader {
            database: &database,
            dataset: &mut self.dataset,
            strings: StringTable::default(),
            call_indices: Map::default(),
        };
        reader.read_strings();
        reader.read_api_calls();
        let mut tasks = reader.read_tasks();
        reader.read_kernels(&mut tasks);
        reader.read_collectives(&mut tasks);
        reader.read_marks(&tasks);
        reader.read_torch_tables(&tasks);
        reader.read_session();
        Ok(())
    }
}

impl DatabaseReader<'_> {
    fn read_strings(&mut self) {
        self.database.read_table("STRING_IDS", ["id", "value"], |[id, value]| {
            if let Some(text) = value.to_text().filter(|&text| text != ABSENT) {
                self.strings.0.insert(id.to_integer()?, self.dataset.strings.intern(text));
            }
            Some(())
        });
    }

    fn read_api_calls(&mut self) {
        let absent_name = self.dataset.strings.intern(ABSENT);
        let columns = ["startNs", "endNs", "globalTid", "connectionId", "name"];
        self.database.read_table(
            "CANN_API",
            columns,
            |[start, end, thread, connection_id, name]| {
                let Range { start, end } = parse_time_range(start, end)?;
                if let Some(id) = connection_id.to_integer() {
                    self.call_indices.entry(id).or_insert(self.dataset.api_calls.len());
                }
                let name = self.strings.get(name).unwrap_or(absent_name);
                let thread_id = parse_thread_id(thread);
                self.dataset.api_calls.push(ApiCallRow { name, thread_id, start, end });
                Some(())
            },
        );
    }
}

#[inline]
fn parse_time_range(start: SqlValue<'_>, end: SqlValue<'_>) -> Option<Range<Nanos>> {
    let start = start.to_time()?;
    Some(start..end.to_time()?.max(start))
}

/// Returns the lower half of a `globalTid`.
#[inline]
fn parse_thread_id(global_id: SqlValue<'_>) -> u32 {
    global_id.to_integer::<i64>().unwrap_or(0) as u32
}
