//! The data behind a Python `Profile`: a raw dump or exported files.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ascprof_std::analysis::selection::SelectedDataset;
use ascprof_std::damage::Damage;
use ascprof_std::dataset::Dataset;
use ascprof_std::dataset_tables::DatasetTables;
use ascprof_std::export::ResolvedExportOptions;
use ascprof_std::{Job, LoadedInput, Result, Selection};

use crate::job::export_input;
use crate::shared_export::SharedExport;
use crate::shared_view::{SharedView, create_pool, export_view, list_table_names};
use crate::table::Table;

pub enum ProfileSource {
    Dump(SharedView),
    Export(Box<SharedExport>),
}

impl ProfileSource {
    /// Reads all of the only input at or under `path` that has a rank and a device of `selection`.
    pub fn open(path: &Path, selection: &Selection, thread_count: NonZeroUsize) -> Result<Self> {
        let job = Job::open(path, selection)?;
        let input = job.require_single_input()?;
        let thread_count = match input.require_dump() {
            Ok(dump) if input.get_export().is_none() => dump.limit_thread_count(thread_count),
            _ => thread_count,
        };
        let selection = Selection::default();
        match create_pool(path, thread_count)?.install(|| input.load(&selection))? {
            LoadedInput::Dump(profile) => SharedView::new(*profile, thread_count).map(Self::Dump),
            loaded => Ok(Self::Export(Box::new(SharedExport {
                input: input.clone(),
                run: input.exported_run().expect("exported files were loaded").clone(),
                loaded: Arc::new(loaded),
                selection,
                thread_count,
            }))),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Dump(view) => view.dump_path(),
            Self::Export(export) => export.input.path(),
        }
    }

    pub fn rank(&self) -> Option<u32> {
        match self {
            Self::Dump(view) => view.profile().dump().rank(),
            Self::Export(export) => export.input.rank(),
        }
    }

    pub fn damage(&self) -> &[Damage] {
        match self {
            Self::Dump(view) => view.profile().damage(),
            Self::Export(export) => export.loaded.damage(),
        }
    }

    pub fn selection(&self) -> &Selection {
        match self {
            Self::Dump(view) => &view.selection,
            Self::Export(export) => &export.selection,
        }
    }

    /// Returns a source of the same data with `selection`.
    pub fn with_selection(&self, selection: Selection) -> Result<Self> {
        Ok(match self {
            Self::Dump(view) => Self::Dump(view.with_selection(selection)?),
            Self::Export(export) => Self::Export(Box::new(export.with_selection(selection)?)),
        })
    }

    /// Calls `operation` with the selected rows, in a new thread pool.
    pub fn with_dataset<T: Send>(
        &self,
        operation: impl FnOnce(&dyn Dataset) -> T + Send,
    ) -> Result<T> {
        match self {
            Self::Dump(view) => {
                view.with_view(|view| Ok(operation(&SelectedDataset::with_inferred_steps(view))))
            }
            Self::Export(export) => export.with_dataset(operation),
        }
    }

    /// Lists the CSV tables, the database tables and the common tables.
    pub fn list_table_names(&self) -> Result<Vec<String>> {
        let mut names = match self {
            Self::Dump(view) => view.with_view(|view| Ok(list_table_names(view)))?,
            Self::Export(export) => export.list_table_names()?,
        };
        names.extend(DatasetTables::iter_names().map(String::from));
        Ok(names)
    }

    /// Returns the table `name`, and the damage that was found in reading it.
    pub fn read_table(&self, name: &str) -> Result<(Table, Vec<Damage>)> {
        if DatasetTables::iter_names().any(|other| other == name) {
            let table = self.with_dataset(|dataset| {
                let tables = DatasetTables::new(dataset);
                let table = tables.declare_tables(|other| other == name).remove(0);
                Table::from_rows(&table.with_rank(self.rank()), dataset.strings())
            })?;
            return Ok((table, Vec::new()));
        }
        match self {
            Self::Dump(view) => Ok((Table::new(view, name)?, Vec::new())),
            Self::Export(export) => export.read_table(name),
        }
    }

    /// Writes the selected part into `output` (default: the dump). Returns the paths of the files.
    pub fn export(
        &self,
        options: &ResolvedExportOptions,
        output: Option<&Path>,
    ) -> Result<Vec<PathBuf>> {
        match self {
            Self::Dump(view) => {
                view.with_view(|view| export_view(view, options, output.unwrap_or(self.path())))
            }
            Self::Export(export) => export.run_in_pool(|| {
                Ok(export_input(&export.input, &export.selection, options, output)?.files)
            }),
        }
    }
}
