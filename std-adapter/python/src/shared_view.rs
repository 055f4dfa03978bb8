//! A view that owns its profile. A Python `Profile` shares it with its large tables.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ascprof_std::export::ResolvedExportOptions;
use ascprof_std::table::Table;
use ascprof_std::{Dump, Error, Profile, Result, Selection, View};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::create_unknown_table_error;

self_cell::self_cell! {
    struct ViewCell {
        owner: Arc<Profile>,
        #[covariant]
        dependent: View,
    }
}

#[derive(Clone)]
pub struct SharedView {
    cell: Arc<ViewCell>,
    pub selection: Selection,
    /// The size of the whole dump in bytes.
    pub dump_size: u64,
    thread_count: NonZeroUsize,
}

impl SharedView {
    /// Selects all of `profile`.
    pub fn new(profile: Profile, thread_count: NonZeroUsize) -> Result<Self> {
        let profile = Arc::new(profile);
        run_in_pool(profile.dump(), thread_count, || {
            let dump_size = profile.dump().get_total_size();
            let cell = Arc::new(ViewCell::new(profile.clone(), |profile| profile.view()));
            Ok(Self { cell, selection: Selection::default(), dump_size, thread_count })
        })
    }

    /// Returns a view of the same profile with `selection`.
    pub fn with_selection(&self, selection: Selection) -> Result<Self> {
        if selection == self.selection {
            return Ok(self.clone());
        }
        run_in_pool(self.profile().dump(), self.thread_count, || {
            let profile = self.cell.borrow_owner().clone();
            let cell = Arc::new(ViewCell::try_new(profile, |profile| profile.select(&selection))?);
            Ok(Self { cell, selection, ..*self })
        })
    }

    pub fn profile(&self) -> &Profile {
        self.cell.borrow_owner()
    }

    pub fn dump_path(&self) -> &Path {
        self.profile().dump().path()
    }

    /// Calls `operation` with the view, in a new thread pool.
    pub fn with_view<T: Send>(
        &self,
        operation: impl FnOnce(&View<'_>) -> Result<T> + Send,
    ) -> Result<T> {
        run_in_pool(self.profile().dump(), self.thread_count, || {
            operation(self.cell.borrow_dependent())
        })
    }

    /// Calls `operation` with the table `name`, in a new thread pool.
    pub fn with_table<T: Send>(
        &self,
        name: &str,
        operation: impl FnOnce(&Table<'_>) -> T + Send,
    ) -> Result<T> {
        self.with_view(|view| {
            let Some(table) = iter_tables(view).find(|table| table.name == name) else {
                let known_names = list_table_names(view);
                return Err(create_unknown_table_error(self.dump_path(), name, known_names));
            };
            Ok(operation(&table))
        })
    }
}

/// If the pool cannot be created, the error names `path`.
pub fn create_pool(path: &Path, thread_count: NonZeroUsize) -> Result<ThreadPool> {
    let pool = ThreadPoolBuilder::new().num_threads(thread_count.get()).build();
    pool.map_err(|error| Error::new(path, error))
}

/// Runs `operation` in a new thread pool. Fails if a file of `dump` has been truncated.
fn run_in_pool<T: Send>(
    dump: &Dump,
    thread_count: NonZeroUsize,
    operation: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    create_pool(dump.path(), thread_count)?.install(|| dump.run_checked(operation))
}

/// Iterates over the tables that an export writes. The database tables are declared lazily.
fn iter_tables<'v>(view: &'v View<'_>) -> impl Iterator<Item = Table<'v>> {
    [View::summaries, View::database].into_iter().flat_map(|declare_tables| declare_tables(view))
}

pub fn list_table_names(view: &View<'_>) -> Vec<String> {
    iter_tables(view).map(|table| table.name.into()).collect()
}

/// Exports `view` into `directory`, and returns the paths of the written files.
pub fn export_view(
    view: &View<'_>,
    options: &ResolvedExportOptions,
    directory: &Path,
) -> Result<Vec<PathBuf>> {
    let files = options.as_export().write(view, directory)?;
    Ok(files.into_iter().map(|file| file.path).collect())
}
