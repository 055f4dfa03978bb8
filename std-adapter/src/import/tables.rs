//! The tables of a run's CSV files or databases, whatever their columns.

use std::collections::BTreeMap;

use ascprof_core::time::Nanos;

use super::kind::ExportFile;
use super::{ExportKind, ExportedRun, csv};
use crate::base::damage::{Damage, DamageCollector};
use crate::base::grow::CompactGrowth;
use crate::base::{Error, Result, StringId, Strings};
use crate::dataset::Selection;
use crate::input::InputPath;
use crate::table::{Cell, Column, ColumnKind, Table, TableFamily};

/// The stored form of a null. No value has it: it is -0.0 as a real.
const NULL_VALUE: i64 = i64::MIN;

/// A table in memory.
pub(crate) struct StoredTable {
    name: String,
    columns: Vec<Column>,
    /// The cells in row-major order: integers, the bits of reals, or offsets in `strings`.
    values: Vec<i64>,
    pub strings: Strings,
}

impl StoredTable {
    /// `columns` must not be empty.
    pub(super) fn new(name: &str, columns: Vec<Column>) -> Self {
        let name = sanitize_name(name);
        Self { name, columns, values: Vec::new(), strings: Strings::default() }
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Appends the next cell, which must have the kind of its column.
    pub(super) fn push_cell(&mut self, cell: Cell<'_>) {
        self.values.push_compact(match cell {
            Cell::Integer(value) => value,
            Cell::Real(value) => (value + 0.0).to_bits().cast_signed(),
            Cell::Text(text) => self.strings.intern(text).index() as i64 - 1,
            _ => NULL_VALUE,
        });
    }

    pub fn as_table(&self) -> Table<'_> {
        let width = self.columns.len();
        let row_count = self.values.len() / width;
        Table::new(self.name.clone(), self.columns.clone(), row_count, move |index, cells| {
            for (column, &value) in self.columns.iter().zip(&self.values[index * width..]) {
                cells.push(match column.kind {
                    _ if value == NULL_VALUE => Cell::Null,
                    ColumnKind::Integer | ColumnKind::Key => Cell::Integer(value),
                    ColumnKind::Time => Cell::Time(Nanos(value)),
                    ColumnKind::Duration => Cell::Duration(value),
                    ColumnKind::Text => StringId::from_offset(value as u32).into(),
                    ColumnKind::Real | ColumnKind::Numeric => {
                        f64::from_bits(value.cast_unsigned()).into()
                    }
                });
            }
        })
    }
}

impl ExportedRun {
    /// Reads each table of `family` whose name satisfies `is_requested`, one at a time, and passes
    /// it to `visit_table`. Returns what could not be read.
    ///
    /// The rows of such a table cannot be selected, so requesting one fails if `selection` has a
    /// condition other than ranks.
    pub fn visit_tables(
        &self,
        family: TableFamily,
        selection: &Selection,
        mut is_requested: impl FnMut(&str) -> bool,
        mut visit_table: impl FnMut(&Table<'_>, &Strings) -> Result<()>,
    ) -> Result<Vec<Damage>> {
        let damage = DamageCollector::default();
        self.read_tables(family, &damage, &mut is_requested, |table| {
            if selection.filters_time() || !selection.devices.is_empty() {
                let message = format!(
                    "the exported table {} is read whole, so only ranks can be selected; every \
                     selection applies to kernels, collectives, steps, api_calls and torch_ops",
                    table.name
                );
                return Err(Error::new(self.path(), message));
            }
            visit_table(&table.as_table(), &table.strings)
        })?;
        Ok(damage.into_damage())
    }

    fn read_tables(
        &self,
        family: TableFamily,
        damage: &DamageCollector,
        mut is_requested: impl FnMut(&str) -> bool,
        mut visit_table: impl FnMut(StoredTable) -> Result<()>,
    ) -> Result<()> {
        match family {
            TableFamily::Csv => {
                for (name, slices) in self.find_csv_tables()? {
                    if is_requested(&sanitize_name(&name)) {
                        csv::read_table(&name, &slices, damage)?
                            .map(&mut visit_table)
                            .transpose()?;
                    }
                }
            }
            #[cfg(feature = "sqlite")]
            TableFamily::Database => {
                let mut names = std::collections::BTreeSet::new();
                let kinds = [ExportKind::Database, ExportKind::AnalysisDatabase];
                for file in kinds.into_iter().flat_map(|kind| self.filter_files(kind)) {
                    super::sqlite::visit_tables(
                        &file.path,
                        damage,
                        |name| {
                            let name = sanitize_name(name);
                            names.insert(name.to_lowercase()) && is_requested(&name)
                        },
                        &mut visit_table,
                    )?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns the files of each table's newest export, by the name of the table. A run with a
    /// directory also has the tables that no analysis reads.
    fn find_csv_tables(&self) -> Result<BTreeMap<String, Vec<InputPath>>> {
        let mut paths: Vec<_> = self.files.iter().map(|file| file.path.clone()).collect();
        if self.path.is_dir() {
            let main_files = self.filter_files(ExportKind::Kernels).chain(self.files.first());
            let mut directories: Vec<_> =
                main_files.filter_map(|file| file.path.parent()).collect();
            directories.dedup();
            paths.clear();
            for directory in directories {
                paths.extend(directory.list()?.into_iter().filter(InputPath::is_file));
            }
        }
        let mut files: Vec<_> = paths.iter().filter_map(ExportFile::from_table_name).collect();
        files.sort_by_key(|file| (file.label.clone(), file.slice_index, file.path.clone()));
        files.dedup_by(|left, right| left.path == right.path);
        let mut tables = BTreeMap::new();
        for group in files.chunk_by(|left, right| left.label == right.label) {
            let slices = group.iter().filter(|file| is_newest(file, group));
            let slices = slices.map(|file| file.path.clone());
            tables.insert(group[0].label.clone(), slices.collect());
        }
        Ok(tables)
    }
}

/// The name of a table can become a file name, so it keeps only safe characters.
fn sanitize_name(name: &str) -> String {
    name.replace(|character: char| !character.is_alphanumeric(), "_")
}

/// Whether no later export among `files` has the directory and the slice index of `file`.
fn is_newest(file: &ExportFile, files: &[ExportFile]) -> bool {
    let mut siblings = files.iter().filter(|other| other.path.parent() == file.path.parent());
    siblings.all(|other| {
        other.timestamp <= file.timestamp
            || (other.slice_index.zip(file.slice_index)).is_some_and(|(left, right)| left != right)
    })
}
