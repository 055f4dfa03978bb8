//! Finds the dumps and exports under a path, so that each run counts once.

use std::path::Path;

use super::JobInput;
use crate::base::{Error, Result};
use crate::dump::{Dump, create_no_input_error, list_dumps, remove_aliases};
use crate::import::{ExportedRun, find_exports};
use crate::input::InputPath;

const NO_INPUT_MESSAGE: &str = "holds no profiler dump (a directory with `host` or `device_N` in \
    it, and `data` or `info.json` in those) and no exported file (such as kernel_details.csv, \
    op_summary*.csv, trace_view.json, msprof*.json or msprof*.db)";

/// Returns the inputs at or under `root`, or the error of each that failed to open, in path order.
pub(super) fn find_inputs(root: &InputPath) -> Result<Vec<Result<JobInput>>> {
    let dump_paths = list_dumps(root)?;
    let mut exports = find_exports(root)?;
    let mut inputs = Vec::new();
    for path in &dump_paths {
        let contained: Vec<_> =
            exports.extract_if(.., |run| run.path().starts_with(&**path)).collect();
        let export = contained.into_iter().next();
        inputs.push(match (Dump::open_input(path), export) {
            (Ok(dump), export) => Ok(JobInput::Dump(dump, export)),
            (Err(_), Some(run)) => Ok(JobInput::Export(run)),
            (Err(error), None) => Err(error),
        });
    }
    let export_paths = exports.iter().map(|run| run.input_path().clone());
    let distinct_paths = remove_aliases(root, export_paths.chain(dump_paths).collect());
    exports.retain(|run| distinct_paths.contains(run.input_path()));
    exports.retain(|run| !inputs.iter().any(|input| is_export_of(run, input)));
    inputs.extend(exports.into_iter().map(|run| Ok(JobInput::Export(run))));
    if inputs.is_empty() {
        return Err(create_no_input_error(root, NO_INPUT_MESSAGE));
    }
    inputs.sort_by(|left, right| get_path(left).cmp(get_path(right)));
    Ok(inputs)
}

fn get_path(input: &Result<JobInput>) -> &Path {
    input.as_ref().map_or_else(Error::path, JobInput::path)
}

/// Whether `run`, which is outside every dump, may have been exported from the dump `input`. It is
/// a run of its own only if its directory name or its rank shows that.
fn is_export_of(run: &ExportedRun, input: &Result<JobInput>) -> bool {
    if run.has_run_name() {
        return run.path().file_name() == get_path(input).file_name();
    }
    input.as_ref().is_ok_and(|input| run.rank().is_none() || run.rank() == input.rank())
}
