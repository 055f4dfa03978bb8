//! Compares the reader of JSON timelines with Python's `json.load`.

use std::path::Path;

use crate::{Options, Result, create_command, process};

/// The name of these cases for `--case`.
pub const CASE_GROUP: &str = "read JSON timeline";

const CASES: [(&str, &str); 3] = [
    ("summary", "summary IN"),
    ("perfetto", "export IN -o OUT --format perfetto"),
    ("parquet", "export IN -o OUT --format parquet"),
];

/// It has no spaces, because the arguments of a case are split at them.
const JSON_LOAD_ARGUMENTS: &str = "-c __import__('json').load(open(__import__('sys').argv[1])) IN";

/// Exports the timeline of `dump`, and prints a table row for each program that reads it.
pub fn print_rows(options: &Options, ascprof: &Path, dump: &Path) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let arguments = "export IN -o OUT --format timeline";
    process::time_command(&mut create_command(ascprof, arguments, dump, directory.path()))?;
    let files = crate::baseline::list_files(directory.path());
    let timeline = files.max_by_key(|path| path.metadata().map_or(0, |metadata| metadata.len()));
    let timeline = timeline.ok_or("the dump has no timeline")?;

    let python = Path::new("python3");
    let mut json_load = create_command(python, JSON_LOAD_ARGUMENTS, &timeline, dump);
    let reference_time = Some(process::time_command(&mut json_load)?);
    let cells = options.measure_case(python, JSON_LOAD_ARGUMENTS, &timeline, reference_time)?;
    println!("| {CASE_GROUP}: `json.load` | {cells} |");
    for (case, arguments) in CASES {
        let cells = options.measure_case(ascprof, arguments, &timeline, reference_time);
        let cells = cells.unwrap_or_else(|error| error.to_string());
        println!("| {CASE_GROUP}: {case}, against `json.load` | {cells} |");
    }
    Ok(())
}
