//! Loads the tables of a job into a query.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};

use super::{Job, JobInput, LoadedInput};
use crate::base::damage::{Damage, DamageCollector};
use crate::base::error::PathContext;
use crate::base::{Error, Result};
use crate::dataset::{Dataset, OwnedDataset, Selection};
use crate::dataset_tables::DatasetTables;
use crate::import::ExportedRun;
use crate::profile::View;
use crate::query::Query;
use crate::table::TableFamily;

impl Job {
    /// Loads the selected rows of the tables that `query` names. Returns the damage or the error of
    /// each input, in path order. An input that fails contributes no row.
    ///
    /// Fails before it reads an input if the statement is invalid for the common tables.
    pub fn load_query(
        &self,
        query: &mut Query,
        selection: &Selection,
        thread_count: NonZeroUsize,
    ) -> Result<Vec<Result<Vec<Damage>>>> {
        append_common_tables(query, &OwnedDataset::default(), None)?;
        let loader = TableLoader {
            selection,
            needs_common_rows: query.needs_rows()
                && DatasetTables::iter_names().any(|name| query.names_table(name)),
            needs_exported_tables: query.needs_more_tables()?,
        };
        let thread_count = std::thread::available_parallelism()
            .map_or(thread_count, |core_count| core_count.min(thread_count));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count.get()).build();
        let pool = pool.with_path(&self.root)?;
        let query = Mutex::new(query);
        // SQLite inserts on one thread, and the rows must be in path order. So the inputs are read
        // one at a time, each on all threads.
        self.process_inputs(NonZeroUsize::MIN, |input| {
            pool.install(|| {
                let mut query = query.lock().unwrap_or_else(PoisonError::into_inner);
                if query.is_interrupted() {
                    return Err(Error::new(input.path(), "interrupted"));
                }
                query.load_atomically(|query| loader.load_input(query, input))
            })
        })
    }
}

struct TableLoader<'a> {
    selection: &'a Selection,
    needs_common_rows: bool,
    needs_exported_tables: bool,
}

impl TableLoader<'_> {
    fn load_input(&self, query: &mut Query, input: &JobInput) -> Result<Vec<Damage>> {
        if let JobInput::Export(run) = input
            && !self.needs_common_rows
        {
            return self.append_run_tables(query, run, &[]);
        }
        let loaded = input.load(self.selection)?;
        if self.needs_common_rows {
            loaded.with_dataset(self.selection, |dataset| {
                append_common_tables(query, dataset, input.rank())
            })??;
        }
        match (&loaded, input.exported_run()) {
            (LoadedInput::Dump(profile), _) if self.needs_exported_tables => {
                append_view_tables(query, &profile.select(self.selection)?, input.rank())?;
            }
            (LoadedInput::Export(_, damage), Some(run)) => {
                return self.append_run_tables(query, run, damage);
            }
            _ => {}
        }
        Ok(loaded.damage().into())
    }

    /// Returns the union of `known_damage` and the damage of the tables.
    fn append_run_tables(
        &self,
        query: &mut Query,
        run: &ExportedRun,
        known_damage: &[Damage],
    ) -> Result<Vec<Damage>> {
        if !self.needs_exported_tables {
            return Ok(known_damage.into());
        }
        let damage = DamageCollector::default();
        damage.merge_entries(known_damage.into());
        let query = RefCell::new(query);
        for family in TableFamily::EXPORTED {
            damage.merge_entries(run.visit_tables(
                family,
                self.selection,
                |name| query.borrow_mut().offer_table(family, name),
                |table, strings| query.borrow().append_table(family, table, strings, run.rank()),
            )?);
        }
        Ok(damage.into_damage())
    }
}

fn append_common_tables(query: &mut Query, dataset: &dyn Dataset, rank: Option<u32>) -> Result<()> {
    let tables = DatasetTables::new(dataset);
    for table in tables.declare_tables(|name| query.offer_table(TableFamily::Common, name)) {
        query.append_table(TableFamily::Common, &table, dataset.strings(), rank)?;
    }
    Ok(())
}

fn append_view_tables(query: &mut Query, view: &View<'_>, rank: Option<u32>) -> Result<()> {
    for (family, tables) in
        [(TableFamily::Csv, view.summaries()), (TableFamily::Database, view.database())]
    {
        for table in tables {
            if query.offer_table(family, &table.name) {
                query.append_table(family, &table, view.strings(), rank)?;
            }
        }
    }
    Ok(())
}
