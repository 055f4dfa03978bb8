//! SQL over all inputs under a path.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use ascprof_std::query::Query;
use ascprof_std::{Job, Selection};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{parse_selection, resolve_thread_count};
use crate::error::convert_damage;
use crate::job::{convert_results, run_interruptibly};
use crate::shared_view::create_pool;
use crate::table::Table;

/// Runs `sql`. Returns its rows as the table `name`, unless every input failed, and a dict for each
/// input, as `process_dumps` does.
#[pyfunction]
#[pyo3(signature = (path, sql, name, threads, /, **selection))]
pub fn run_query<'py>(
    py: Python<'py>,
    path: PathBuf,
    sql: &str,
    name: String,
    threads: Option<NonZeroUsize>,
    selection: Option<&Bound<'_, PyDict>>,
) -> PyResult<(Option<Table>, Vec<Bound<'py, PyDict>>)> {
    let selection = parse_selection(Selection::default(), selection)?;
    let thread_count = resolve_thread_count(threads);
    let (table, job, results) = run_interruptibly(py, |interrupt_flag| {
        let mut query = Query::new(&path, sql)?;
        query.set_interrupt_flag(interrupt_flag.clone());
        let job = Job::open(&path, &selection)?;
        let results = job.load_query(&mut query, &selection, thread_count)?;
        if results.iter().all(Result::is_err) {
            return Ok((None, job, results));
        }
        let result = query.run()?;
        let mut rows = result.as_table();
        rows.name = name.into();
        let pool = create_pool(&path, thread_count)?;
        Ok((Some(pool.install(|| Table::from_rows(&rows, result.strings()))), job, results))
    })?;
    let dicts = convert_results(py, &job, results, |damage, dict| {
        dict.set_item("damage", convert_damage(&damage))
    })?;
    Ok((table, dicts))
}
