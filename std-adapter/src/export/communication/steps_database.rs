//! Writes torch_npu's `analysis.db`.

use super::StepCollectives;
use super::steps::{SampleMatrix, build_sample_matrix};
use super::tables::{CommunicationTables, append_link_cells, create_columns};
use crate::base::{Result, Strings};
use crate::profile::View;
use crate::table::{Cell, ColumnKind, Table, merge_tables};
use crate::torch::TorchSelection;
use crate::writer::{OutputFileSet, Progress, sqlite};

const CATEGORY_COLUMNS: [&str; 2] = ["step", "type"];

/// The executions of one category in one step.
struct CategoryTables<'a> {
    /// The cells of [`CATEGORY_COLUMNS`].
    key: [Cell<'a>; 2],
    tables: CommunicationTables<'a>,
    matrix: SampleMatrix<'a>,
}

/// Writes the collectives of `steps`, and the step times of `selection`.
pub(crate) fn write_step_database(
    steps: &[StepCollectives<'_>],
    view: &View<'_>,
    selection: &TorchSelection,
    progress: &Progress,
    mut output: OutputFileSet,
) -> Result<OutputFileSet> {
    let mut categories = Vec::new();
    for step in steps {
        for (name, executions) in step.categories() {
            categories.push(CategoryTables {
                key: [Cell::Text(&step.name), Cell::Static(name)],
                tables: CommunicationTables::new(executions),
                matrix: build_sample_matrix(executions),
            });
        }
    }
    let mut tables = vec![selection.declare_step_table(&view.selected)];
    for category in &categories {
        let [times, traffic, links] = category.tables.declare_tables();
        tables.push(append_category_columns(times, category.key));
        tables.push(append_category_columns(traffic, category.key));
        tables.push(declare_sample_table(links, category));
    }
    let tables = merge_tables(tables.into_iter());
    sqlite::write(&tables, "analysis", &Strings::default(), progress, &mut output)?;
    Ok(output)
}

fn append_category_columns<'a>(table: Table<'a>, key: [Cell<'a>; 2]) -> Table<'a> {
    let name = table.name.clone();
    let columns =
        [table.columns.clone(), create_columns(&CATEGORY_COLUMNS, ColumnKind::Text)].concat();
    table.map_rows(name, columns, move |row, cells| cells.extend(row.iter().chain(&key)))
}

/// Declares a table with the name and the leading columns of `links`, and a row for each sample.
fn declare_sample_table<'a>(links: Table<'a>, category: &'a CategoryTables<'a>) -> Table<'a> {
    let columns = [
        links.columns,
        create_columns(&CATEGORY_COLUMNS, ColumnKind::Text),
        create_columns(&["op_name"], ColumnKind::Text),
    ];
    Table::new(links.name, columns.concat(), category.matrix.len(), move |index, cells| {
        let Some(((name, group_name), samples)) = category.matrix.get_index(index) else { return };
        for sample in samples {
            cells.extend([Cell::Text(name), Cell::Text(group_name)]);
            append_link_cells(sample.ranks, sample.link, cells);
            cells.extend(category.key);
            cells.push(Cell::Text(sample.collective_name.unwrap_or("")));
        }
    })
}
