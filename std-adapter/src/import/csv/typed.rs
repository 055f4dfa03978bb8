//! Reads any CSV table, and infers the types of its columns.

use super::table::{ColumnNames, CsvRow, CsvTable};
use crate::base::damage::DamageCollector;
use crate::base::{IndexMap, Result};
use crate::import::tables::StoredTable;
use crate::input::InputPath;
use crate::table::{Cell, Column, ColumnKind, deduplicate_names};

/// Nearly every table has one of these columns, which shows its delimiter and its header line.
const COMMON_COLUMNS: ColumnNames = &["Device_id", "Name", "Op Name", "OP Type", "Step", "Level"];

/// The words in the name of a column that is text, even if it has only digits.
const TEXT_WORDS: [&str; 3] = ["shape", "name", "message"];

/// The columns in microseconds that are points in time have one of these words in their name.
const TIME_WORDS: [&str; 2] = ["start", "timestamp"];

/// Concatenates `slices`, whose columns are matched by name. Returns `None` if they have no column.
pub(in crate::import) fn read_table(
    name: &str,
    slices: &[InputPath],
    damage: &DamageCollector,
) -> Result<Option<StoredTable>> {
    // Each file is read twice, so only the second pass reports damage.
    let ignored_damage = DamageCollector::default();
    let mut kinds = IndexMap::<String, ColumnKind>::default();
    for path in slices {
        let Some((file, titles)) = open_file(path, &ignored_damage)? else { continue };
        let mut file_kinds = Vec::new();
        for title in &titles {
            file_kinds.push(kinds.get(title).copied().unwrap_or(get_narrowest_kind(title)));
        }
        file.read_rows(|row| {
            for (index, kind) in file_kinds.iter_mut().enumerate() {
                *kind = widen_kind(*kind, row, index);
            }
            Some(())
        });
        kinds.extend(titles.into_iter().zip(file_kinds));
    }
    kinds.shift_remove("");
    if kinds.is_empty() {
        return Ok(None);
    }
    let columns = kinds.iter().map(|(title, &kind)| Column::new(title.clone(), kind));
    let mut table = StoredTable::new(name, columns.collect());
    for path in slices {
        let Some((file, titles)) = open_file(path, damage)? else { continue };
        let indices = kinds.keys().map(|title| titles.iter().position(|other| other == title));
        let indices: Vec<_> = indices.collect();
        file.read_rows(|row| {
            for (&index, &kind) in indices.iter().zip(kinds.values()) {
                match kind {
                    ColumnKind::Text => {
                        table.push_cell(row.get_text(index).as_deref().map(Cell::Text).into())
                    }
                    _ => table.push_cell(parse_number(kind, row, index).into()),
                }
            }
            Some(())
        });
    }
    Ok(Some(table))
}

/// Returns the file and the distinct titles of its columns, unless it is empty.
fn open_file<'a>(
    path: &'a InputPath,
    damage: &'a DamageCollector,
) -> Result<Option<(CsvTable<'a>, Vec<String>)>> {
    if path.get_size()? == 0 {
        return Ok(None);
    }
    let file = CsvTable::open(path, &[COMMON_COLUMNS], damage);
    let mut file = file.or_else(|_| CsvTable::open(path, &[], damage))?;
    // Only some iterations have the last columns.
    file.is_ragged = file.header.find_column(&["Iteration ID"]).is_some();
    let titles = deduplicate_names(file.header.titles.iter().cloned()).collect();
    Ok(Some((file, titles)))
}

fn get_narrowest_kind(title: &str) -> ColumnKind {
    let title = title.to_lowercase();
    match title.contains("(us)") {
        true if TIME_WORDS.iter().any(|word| title.contains(word)) => ColumnKind::Time,
        true => ColumnKind::Duration,
        false if TEXT_WORDS.iter().any(|word| title.contains(word)) => ColumnKind::Text,
        false => ColumnKind::Integer,
    }
}

/// Returns the first of `kind`, real and text that can hold the field at `index`.
fn widen_kind(kind: ColumnKind, row: &CsvRow<'_>, index: usize) -> ColumnKind {
    let index = Some(index);
    if kind == ColumnKind::Text || row.get_bytes(index).is_none() {
        return kind;
    }
    let mut kinds = [kind, ColumnKind::Real].into_iter();
    kinds.find(|&kind| parse_number(kind, row, index).is_some()).unwrap_or(ColumnKind::Text)
}

/// A time or duration becomes nanoseconds. An integer of 2^63 or more becomes negative.
fn parse_number(kind: ColumnKind, row: &CsvRow<'_>, index: Option<usize>) -> Option<Cell<'static>> {
    let field = row.get_bytes(index)?;
    Some(match kind {
        ColumnKind::Integer => {
            let unsigned = lexical_core::parse(field).map(u64::cast_signed);
            Cell::Integer(unsigned.or_else(|_| lexical_core::parse(field)).ok()?)
        }
        ColumnKind::Real => {
            let exact = lexical_core::parse(field).ok().filter(|_| row.has_decimal_point());
            Cell::Real(exact.or_else(|| Some(row.get_decimal(index)?.to_f64()))?)
        }
        _ => Cell::Integer(
            row.get_decimal(index)?.to_scaled_integer(super::number::MICROSECOND_PLACES)?,
        ),
    })
}

#[cfg(test)]
mod tests {
    use ascprof_core::time::Nanos;

    use super::*;

    #[test]
    fn infers_column_types_across_slices() {
        let directory = tempfile::tempdir().unwrap();
        let slices = ["0.csv", "1.csv"].map(|name| InputPath::from(directory.path()).join(name));
        let first =
            "Name,Start Time(us),Input Shapes,ratio,Count\nAdd,1736408883688177.931\t,8,1,N/A\n";
        std::fs::write(&*slices[0], first).unwrap();
        std::fs::write(&*slices[1], "Count;Name;ratio\n7;Add;0,25\n").unwrap();
        let stored = read_table("t", &slices, &DamageCollector::default()).unwrap().unwrap();
        let mut cells = Vec::new();
        let table = stored.as_table();
        table.batches().for_each(|batch| batch.append_cells(&mut cells));
        let [name, shape] = ["Add", "8"].map(|text| stored.strings.find(text).into());
        let start = Cell::Time(Nanos(1_736_408_883_688_177_931));
        assert_eq!(cells[..5], [name, start, shape, Cell::Real(1.0), Cell::Null]);
        assert_eq!(cells[5..], [name, Cell::Null, Cell::Null, Cell::Real(0.25), Cell::Integer(7)]);
    }
}
