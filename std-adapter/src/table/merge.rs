//! Merges the tables of the same name from several devices or sources.

use super::{Cell, Column, Table};
use crate::base::{IndexMap, IndexSet, Map};

/// A column, and the number of equal columns that precede it in its table.
type ColumnKey = (Column, usize);

/// Returns one table for each name that has items, with the union of the columns.
pub(crate) fn merge<'a>(tables: impl Iterator<Item = Table<'a>>) -> Vec<Table<'a>> {
    let mut tables_by_name = IndexMap::<_, Vec<_>>::default();
    for table in tables.filter(|table| table.items() > 0) {
        tables_by_name.entry(table.name.clone()).or_default().push(table);
    }
    tables_by_name.into_values().filter_map(concatenate_tables).collect()
}

fn concatenate_tables(mut tables: Vec<Table<'_>>) -> Option<Table<'_>> {
    // For example, a device without PMU data has no metric columns.
    if tables.windows(2).any(|pair| pair[0].columns != pair[1].columns) {
        let all_keys = collect_all_keys(&tables);
        tables = tables.into_iter().map(|table| project_columns(table, &all_keys)).collect();
    }
    tables.into_iter().reduce(|mut merged, mut table| {
        merged.segments.append(&mut table.segments);
        merged
    })
}

/// Returns the union of the columns of `tables`. Columns that end every table remain last.
fn collect_all_keys(tables: &[Table<'_>]) -> IndexSet<ColumnKey> {
    let mut all_keys: IndexSet<ColumnKey> = tables.iter().flat_map(collect_keys).collect();
    let mut common_suffix = &tables[0].columns[..];
    while !tables.iter().all(|table| table.columns.ends_with(common_suffix)) {
        common_suffix = &common_suffix[1..];
    }
    all_keys.sort_by_key(|(column, _)| common_suffix.contains(column));
    all_keys
}

fn collect_keys(table: &Table<'_>) -> IndexSet<ColumnKey> {
    let mut occurrence_counts = Map::default();
    let mut keys = IndexSet::default();
    for column in &table.columns {
        let count = occurrence_counts.entry(column).or_insert(0);
        keys.insert((column.clone(), *count));
        *count += 1;
    }
    keys
}

/// Returns `table` with the columns `keys`. Columns that `table` lacks are filled with nulls.
fn project_columns<'a>(table: Table<'a>, keys: &IndexSet<ColumnKey>) -> Table<'a> {
    let source_keys = collect_keys(&table);
    let source_indices: Vec<_> = keys.iter().map(|key| source_keys.get_index_of(key)).collect();
    let name = table.name.clone();
    let columns = keys.iter().map(|(column, _)| column.clone()).collect();
    table.derive(name, columns, move |row, cells| {
        cells.extend(
            source_indices.iter().map(|index| index.map_or(Cell::Null, |index| row[index])),
        );
    })
}
