//! `ascprof query`.

#![cfg(feature = "sqlite")]

use std::fs;
use std::path::Path;

use ascprof_benches::synth::scenario::TrainingScenario;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::*;

const KERNEL_TABLE: &str = "Name,Type,Start Time(us),Duration(us),Input Shapes\n\
    =cmd(),Add,1736408883688177.931,1.5,\"\"\"8,4;4\"\"\"\n\
    red\u{1b}[31m,Mul,1736408883688180.001,2.25,N/A\n";

fn run_query(root: &Path, arguments: &str, sql: &str) -> CommandOutput {
    run_with_arguments(root, ["query"].into_iter().chain(arguments.split(' ')).chain([sql]))
}

#[track_caller]
fn query_rows(root: &Path, arguments: &str, sql: &str) -> Value {
    let output = run_query(root, &format!("{arguments} --format json"), sql);
    assert_eq!(output.status, 0, "{sql}: {output:?}");
    serde_json::from_str(&output.stdout).unwrap()
}

/// Returns a directory with two raw ranks in `job`.
fn create_job() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for rank in 0..2 {
        let name = format!("job/rank{rank}");
        write_training_dump(root.path(), &name, TrainingScenario::default(), rank);
    }
    root
}

fn create_kernel_table() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("kernel_details.csv"), KERNEL_TABLE).unwrap();
    root
}

#[test]
fn exports_give_same_rows_as_their_dump() {
    let (root, _) = create_dump();
    let root = root.path();
    for format in ["csv", "db"] {
        run_successfully(root, &format!("export dump -o {format} --format {format}"));
        for sql in [
            "SELECT name, op_type, shapes, start_ns, duration_ns, stream FROM kernels ORDER BY start_ns",
            "SELECT name, start_ns FROM collectives ORDER BY start_ns",
        ] {
            let expected = query_rows(root, "dump", sql);
            assert_ne!(expected, json!([]));
            assert_eq!(query_rows(root, format, sql), expected, "{format}: {sql}");
        }
    }
    for (format, sql) in [
        ("csv", "SELECT step, start_ns, duration_ns FROM steps"),
        ("csv", r#"SELECT "Op Name", "Task Start Time(ns)" FROM op_summary"#),
        ("db", "SELECT value, startNs FROM CANN_API JOIN STRING_IDS ON name = id ORDER BY 2, 1"),
    ] {
        assert_eq!(query_rows(root, format, sql), query_rows(root, "dump", sql));
    }
}

#[test]
fn concatenates_ranks_and_applies_selection() {
    let root = create_job();
    let root = root.path();
    for table in ["kernels", "collectives", "steps", "api_calls", "op_summary", "db.TASK"] {
        let sql = format!("SELECT DISTINCT rank FROM {table}");
        assert_eq!(query_rows(root, "job", &sql), json!([{"rank": 0}, {"rank": 1}]));
    }
    let sql = "SELECT DISTINCT rank, step FROM kernels";
    assert_eq!(query_rows(root, "job --rank 1 --steps 2", sql), json!([{"rank": 1, "step": 2}]));
    let sql = "SELECT count(*) AS n FROM api_calls";
    let counts =
        ["job --steps 2", "job"].map(|input| query_rows(root, input, sql)[0]["n"].as_u64());
    assert!(Some(0) < counts[0] && counts[0] < counts[1], "{counts:?}");
    assert_eq!(query_rows(root, "job", "SELECT * FROM torch_ops"), json!([]));
}

#[test]
fn prints_exact_times_nulls_and_inert_text() {
    let root = create_kernel_table();
    let sql = "SELECT name, shapes, start_ns, cube_ns FROM kernels";
    let expected = json!([
        {"name": "=cmd()", "shapes": "8,4;4", "start_ns": 1736408883688177931_i64, "cube_ns": null},
        {"name": "red\u{1b}[31m", "shapes": null, "start_ns": 1736408883688180001_i64, "cube_ns": null},
    ]);
    assert_eq!(query_rows(root.path(), ".", sql), expected);
    assert_eq!(
        run_query(root.path(), ". --format csv", sql).stdout,
        "name,shapes,start_ns,cube_ns\n\"'=cmd()\",\"8,4;4\",1736408883688177931,\n\
         red\\u{1b}[31m,,1736408883688180001,\n"
    );
    assert_eq!(
        run_query(root.path(), ".", sql).stdout.lines().nth(2),
        Some("red\\u{1b}[31m  NULL    1736408883688180001     NULL")
    );
}

#[test]
fn rejects_statements_other_than_select() {
    let root = create_kernel_table();
    let files = read_files(root.path());
    for sql in [
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "DELETE FROM kernels RETURNING name",
        "CREATE TABLE copy AS SELECT 1",
        "PRAGMA database_list",
        "SELECT load_extension('absent')",
        "SELECT 1; SELECT 2",
        "",
    ] {
        let output = run_query(root.path(), ".", sql);
        assert_eq!((output.status, &*output.stdout), (1, ""), "{sql}");
    }
    assert_eq!(read_files(root.path()), files);
    let sql = "SELECT sum(value) AS n FROM json_each('[1, 2]')";
    assert_eq!(query_rows(root.path(), ".", sql), json!([{"n": 3}]));
}

#[test]
fn errors_list_tables_and_columns() {
    let root = create_kernel_table();
    for (arguments, sql, expected) in [
        (".", "SELECT * FROM kernel", "steps, torch_ops, kernel_details"),
        (".", r#"SELECT "duration" FROM kernels"#, "columns of kernels are rank, device, name"),
        (".", "SELECT duration FROM kernel_details", "Duration(ns)"),
        (".", "SELEC 1", "syntax error"),
        (". --time 0s..1s", "SELECT * FROM kernel_details", "only ranks can be selected"),
    ] {
        let output = run_query(root.path(), arguments, sql);
        assert_eq!(output.status, 1);
        assert!(output.stderr.contains(expected), "{output:?}");
    }
}

#[test]
fn merges_columns_and_qualifies_hidden_table() {
    let root = tempfile::tempdir().unwrap();
    for (rank, table) in [(0, "Name,rank\nAdd,7\n"), (1, "Name,extra\nMul,8\n")] {
        let directory = root.path().join(format!("rank{rank}_ascend_pt"));
        let output_directory = directory.join("ASCEND_PROFILER_OUTPUT");
        fs::create_dir_all(&output_directory).unwrap();
        fs::write(directory.join(format!("profiler_info_{rank}.json")), "{}").unwrap();
        fs::write(output_directory.join("kernel_details.csv"), KERNEL_TABLE).unwrap();
        fs::write(output_directory.join("steps.csv"), table).unwrap();
    }
    let expected = json!([
        {"rank": 0, "Name": "Add", "rank_2": 7, "extra": null},
        {"rank": 1, "Name": "Mul", "rank_2": null, "extra": 8},
    ]);
    assert_eq!(query_rows(root.path(), ".", "SELECT * FROM csv.steps"), expected);
    let schema = run_successfully(root.path(), "query . --schema");
    assert!(schema.contains("\nsteps: rank, device, step,"), "{schema}");
    assert!(schema.contains("\ncsv.steps: rank, Name, rank_2, extra\n"), "{schema}");
}

#[test]
fn reports_damage_with_result() {
    let (root, dump) = create_dump();
    let path = dump.join("device_0/data/stars_soc.data.0.slice_0");
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 5]).unwrap();
    let output =
        run_query(root.path(), "dump --format csv", "SELECT count(*) > 0 AS n FROM kernels");
    assert_eq!((output.status, &*output.stdout), (3, "n\n1\n"));
    assert!(output.stderr.contains("stars_soc"), "{output:?}");
}

#[test]
fn documented_examples_return_rows() {
    let root = create_job();
    let document = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/query.md");
    let document = fs::read_to_string(document).unwrap();
    let blocks = document.split("```sql\n").skip(1);
    let examples: Vec<_> = blocks.filter_map(|block| block.split("```").next()).collect();
    assert_eq!(examples.len(), 3);
    for sql in examples {
        assert_ne!(query_rows(root.path(), "job", sql), json!([]), "{sql}");
    }
}
