//! The common tables, which are the same for every kind of input: `kernels`, `collectives`, `steps`,
//! `api_calls` and `torch_ops`.
//!
//! They have text in place of string ids, times in nanoseconds, and nulls for what the input cannot
//! show. Their consumers add the `rank` column.

mod device;
mod host;

use std::sync::OnceLock;

use crate::base::{Map, StringId};
use crate::dataset::Dataset;
use crate::table::Table;

type TableDeclaration = for<'a> fn(&'a DatasetTables<'a>) -> Table<'a>;

const DECLARATIONS: [(&str, TableDeclaration); 5] = [
    ("kernels", |tables| device::declare_kernels(tables.dataset)),
    ("collectives", |tables| device::declare_collectives(tables.dataset)),
    ("steps", |tables| device::declare_steps(tables.dataset)),
    ("api_calls", |tables| host::declare_api_calls(tables.dataset)),
    ("torch_ops", |tables| host::declare_torch_ops(tables.dataset, &tables.torch_shapes)),
];

/// Declares the common tables of a dataset. Their strings are those of the dataset.
pub struct DatasetTables<'a> {
    dataset: &'a dyn Dataset,
    /// The shapes of torch ops without their line breaks.
    torch_shapes: OnceLock<Map<StringId, String>>,
}

impl<'a> DatasetTables<'a> {
    /// Computes nothing until a table is declared.
    pub fn new(dataset: &'a dyn Dataset) -> Self {
        Self { dataset, torch_shapes: OnceLock::new() }
    }

    /// Iterates over the names of the tables.
    pub fn iter_names() -> impl Iterator<Item = &'static str> {
        DECLARATIONS.iter().map(|&(name, _)| name)
    }

    /// Declares each table whose name satisfies `is_requested`, even if it has no rows.
    pub fn declare_tables(&self, mut is_requested: impl FnMut(&str) -> bool) -> Vec<Table<'_>> {
        let declarations = DECLARATIONS.iter().filter(|(name, _)| is_requested(name));
        declarations.map(|(_, declare_table)| declare_table(self)).collect()
    }
}

impl std::fmt::Debug for DatasetTables<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("DatasetTables").finish_non_exhaustive()
    }
}
