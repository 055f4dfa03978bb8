//! `ascprof export` and `ascprof info`.

use std::fs;
use std::path::Path;

use ascprof_benches::synth::scenario::TrainingScenario;
use serde_json::Value;
use tempfile::tempdir;

use crate::common::{
    OP_SUMMARY, create_dump, list_files, read_files, run_ascprof, run_successfully,
    write_training_dump,
};

fn list_op_summaries(directory: &Path) -> Vec<String> {
    let mut paths = list_files(directory);
    paths.retain(|path| path.contains("op_summary"));
    paths
}

/// Exports the dump in `root` with the flags `selection`, and returns its `op_summary` file.
fn export_op_summary(root: &Path, directory_name: &str, selection: &str) -> String {
    run_successfully(root, &format!("export dump -o {directory_name} --format csv {selection}"));
    fs::read_to_string(root.join(directory_name).join(OP_SUMMARY)).unwrap()
}

#[test]
fn writes_into_dump_unless_output_directory_is_given() {
    let (root, dump) = create_dump();
    let root = root.path();
    let raw_files = list_files(&dump);
    let output = run_ascprof(root, "export dump -o out --format csv -j 3");
    assert_eq!((output.status, &*output.stderr), (0, ""));
    assert!(
        output.stdout.starts_with("Wrote 7 files (") && output.stdout.ends_with(" to out\n"),
        "{output:?}"
    );
    let expected = fs::read_to_string(root.join("out").join(OP_SUMMARY)).unwrap();
    assert!(expected.contains("Op Name") && expected.lines().count() > 1, "{expected}");
    assert_eq!(list_files(&dump), raw_files);

    run_successfully(root, "export dump/device_0");
    assert_eq!(fs::read_to_string(dump.join(OP_SUMMARY)).unwrap(), expected);
    let database = fs::read(dump.join("msprof_20260101000000.db")).unwrap_or_default();
    assert_eq!(database.starts_with(b"SQLite format 3"), cfg!(feature = "sqlite"));
}

#[test]
fn reports_one_error_that_names_unreadable_file() {
    let cases = [
        ("dump/host/info.json", "{\"platform_version\": \"99\"}", "unknown platform 99"),
        ("dump/device_0/info.json.0", "{\"platform_ver", "EOF while parsing"),
        (
            "dump/device_0/dev_start.log.0",
            "cntvct: many",
            "`cntvct` is missing or not a usable number",
        ),
    ];
    for (file, content, cause) in cases {
        let (root, _) = create_dump();
        fs::write(root.path().join(file), content).unwrap();
        let output = run_ascprof(root.path(), "export dump -o out");
        assert_eq!(
            (output.status, output.stderr.lines().count(), &*output.stdout),
            (1, 1, ""),
            "{output:?}"
        );
        assert!(output.stderr.starts_with(&format!("error: {file}: {cause}")), "{output:?}");
        assert!(!root.path().join("out").exists());
    }
    let empty_directory = tempdir().unwrap();
    let output = run_ascprof(empty_directory.path(), "export .");
    assert_eq!(output.status, 1);
    assert!(output.stderr.starts_with("error: .: holds no profiler dump"), "{output:?}");
    assert_eq!(run_ascprof(empty_directory.path(), "export absent").status, 1);
}

#[test]
fn rejects_invalid_options_as_usage_errors() {
    let (root, _) = create_dump();
    for (flags, expected_message) in [
        ("--format pdf", "possible values"),
        ("--steps 3..2", "the last step (2) is before the first (3)"),
        ("--time 1s..1s", "the end time (1s) is not after the start time (1s)"),
        ("--split 0", "at least 1 byte"),
        ("--csv-rows 0", "--csv-rows"),
    ] {
        let output = run_ascprof(root.path(), &format!("export dump -o out {flags}"));
        assert_eq!(output.status, 2, "{flags}: {output:?}");
        assert!(output.stderr.contains(expected_message), "{flags}: {output:?}");
    }
    assert!(!root.path().join("out").exists());
}

#[test]
fn writes_repeated_format_once() {
    let (root, _) = create_dump();
    let expected = run_successfully(root.path(), "export dump -o single --format json");
    let actual = run_successfully(root.path(), "export dump -o repeated --format json,json");
    assert_eq!(actual.replace("repeated", "single"), expected);
    assert_eq!(read_files(&root.path().join("repeated")), read_files(&root.path().join("single")));
}

#[test]
fn reports_failed_rank_and_exports_other_ranks() {
    let root = tempdir().unwrap();
    let root = root.path();
    for rank in 0..3 {
        let scenario = TrainingScenario { rank_count: 3, ..TrainingScenario::default() };
        write_training_dump(root, &format!("job/node/rank{rank}"), scenario, rank);
    }
    fs::write(root.join("job/node/rank1/host/info.json"), "").unwrap();
    let output = run_ascprof(root, "export job -o out --format csv");
    assert_eq!(output.status, 3);
    assert!(output.stderr.contains("job/node/rank1/host/info.json"), "{output:?}");
    assert!(output.stderr.ends_with("1 of 3 dumps failed\n"), "{output:?}");
    let expected = [0, 2].map(|rank| format!("node/rank{rank}/{OP_SUMMARY}"));
    assert_eq!(list_op_summaries(&root.join("out")), expected);

    // The rank of the unreadable dump is unknown, so the selection cannot exclude it.
    assert_eq!(run_ascprof(root, "export job -o selected --format csv --rank 2").status, 3);
    assert_eq!(list_op_summaries(&root.join("selected")), expected[1..]);
}

#[test]
fn iteration_flags_are_equivalent_to_step_range() {
    let (root, _) = create_dump();
    let root = root.path();
    let expected = export_op_summary(root, "steps", "--steps 2..");
    let iteration_flags = "--model-id 4294967295 --iteration-id 2 --iteration-count 2";
    assert_eq!(export_op_summary(root, "iterations", iteration_flags), expected);
    assert!(export_op_summary(root, "time", "--time 0s..1h").len() > expected.len());
    let output = run_ascprof(root, "export dump --steps 9");
    assert_eq!(output.status, 1);
    assert!(output.stderr.contains("steps: 1 to 3"), "{output:?}");
}

#[test]
fn timings_list_stages_and_counters() {
    let (root, _) = create_dump();
    let output = run_ascprof(root.path(), "export dump --format csv --timings");
    assert_eq!(output.status, 0);
    for (name, is_expected) in
        [("host launches", true), ("csv", true), ("bytes written", true), ("timeline", false)]
    {
        let is_listed = output.stderr.lines().any(|line| line.starts_with(name));
        assert_eq!(is_listed, is_expected, "{name}: {output:?}");
    }
}

#[test]
fn timings_report_serial_share_without_changing_standard_output() {
    let (root, _) = create_dump();
    for command in ["summary dump --json", "export dump -o out", "analyze dump -o out"] {
        let output = run_ascprof(root.path(), &format!("{command} -j 1 --timings"));
        assert_eq!(output.status, 0);
        assert_eq!(output.stdout, run_ascprof(root.path(), command).stdout);
        let serial_row = output.stderr.lines().find(|line| line.starts_with("serial")).unwrap();
        let share_text = serial_row.split_whitespace().last().unwrap();
        let percent: f64 = share_text.strip_suffix('%').unwrap().parse().unwrap();
        assert!((0.0..=100.0).contains(&percent), "{command}: {serial_row}");
    }
}

#[test]
fn info_reports_chip_rank_and_iterations() {
    let root = tempdir().unwrap();
    let dump = write_training_dump(
        root.path(),
        "dump",
        TrainingScenario { step_count: 7, ..TrainingScenario::default() },
        1,
    );
    fs::write(dump.join("device_0/data/novel.data.0.slice_0"), "x").unwrap();
    let dumps: Value =
        serde_json::from_str(&run_successfully(root.path(), "info . --json")).unwrap();
    assert_eq!(dumps[0]["chip"], "Ascend910B");
    assert_eq!(dumps[0]["rank"], 1);
    let device = &dumps[0]["devices"][0];
    assert_eq!(device["models"][0]["iterations"], 7);
    assert_eq!(device["metric_group"], "PipeUtilizationExct");
    assert_eq!(device["unread"][0], "novel.data.0.slice_0");

    let profile = ascprof_std::Dump::open(dump).unwrap().profile().unwrap();
    let mut expected: Vec<_> = profile.view().iterations().map(|step| step.duration()).collect();
    expected.sort_by_key(|&duration| std::cmp::Reverse(duration));
    let slowest_steps = device["slowest"].as_array().unwrap();
    let actual: Vec<_> =
        slowest_steps.iter().map(|step| step["duration_ns"].as_i64().unwrap()).collect();
    assert_eq!(actual, expected[..5]);
    assert!(run_successfully(root.path(), "info dump").contains("Ascend910B (platform 5)"));
}
