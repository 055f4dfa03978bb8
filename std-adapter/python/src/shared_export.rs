//! The exported files of one process, as the source of a Python `Profile`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use ascprof_std::damage::Damage;
use ascprof_std::dataset::Dataset;
use ascprof_std::import::ExportedRun;
use ascprof_std::table::TableFamily;
use ascprof_std::{Error, JobInput, LoadedInput, Result, Selection};

use crate::error::create_unknown_table_error;
use crate::shared_view::create_pool;
use crate::table::Table;

#[derive(Clone)]
pub struct SharedExport {
    pub input: JobInput,
    pub run: ExportedRun,
    pub loaded: Arc<LoadedInput>,
    pub selection: Selection,
    pub thread_count: NonZeroUsize,
}

impl SharedExport {
    /// Returns the same rows with `selection`. Fails if that matches nothing.
    pub fn with_selection(&self, selection: Selection) -> Result<Self> {
        if selection == self.selection {
            return Ok(self.clone());
        }
        let has_rank = selection.ranks.is_empty()
            || self.input.rank().is_some_and(|rank| selection.ranks.contains(&rank));
        let selected = Self { selection, ..self.clone() };
        let has_devices = selected.with_dataset(|dataset| !dataset.list_devices().is_empty())?;
        if has_rank && (has_devices || selected.selection.devices.is_empty()) {
            return Ok(selected);
        }
        Err(Error::new(self.input.path(), "nothing is selected; the rank or the devices differ"))
    }

    /// Runs `operation` in a new thread pool.
    pub fn run_in_pool<T: Send>(&self, operation: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        create_pool(self.input.path(), self.thread_count)?.install(operation)
    }

    /// Calls `operation` with the selected rows, in a new thread pool.
    pub fn with_dataset<T: Send>(
        &self,
        operation: impl FnOnce(&dyn Dataset) -> T + Send,
    ) -> Result<T> {
        self.run_in_pool(|| self.loaded.with_dataset(&self.selection, operation))
    }

    pub fn list_table_names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for family in TableFamily::EXPORTED {
            self.run.visit_tables(
                family,
                &self.selection,
                |name| {
                    names.push(name.into());
                    false
                },
                |_, _| Ok(()),
            )?;
        }
        Ok(names)
    }

    /// Reads the table `name` from its files. Also returns what could not be read.
    pub fn read_table(&self, name: &str) -> Result<(Table, Vec<Damage>)> {
        self.run_in_pool(|| {
            for family in TableFamily::EXPORTED {
                let mut result = None;
                let damage = self.run.visit_tables(
                    family,
                    &self.selection,
                    |other| other == name,
                    |table, strings| {
                        result = Some(Table::from_rows(table, strings));
                        Ok(())
                    },
                )?;
                if let Some(table) = result {
                    return Ok((table, damage));
                }
            }
            Err(create_unknown_table_error(self.input.path(), name, self.list_table_names()?))
        })
    }
}
