//! JSON timelines as input, and the conversion of exported files.

use std::fs;
use std::path::Path;

use ascprof_benches::synth::scenario::TrainingScenario;
use serde_json::Value;

use crate::common::*;

const TRACE: &str = "mindstudio_profiler_output/msprof_20260101000000.pftrace";
const TIMELINE: &str = "mindstudio_profiler_output/msprof_20260101000000.json";

fn read_summary(root: &Path, input: &str) -> Value {
    serde_json::from_str(&run_successfully(root, &format!("summary {input} --json"))).unwrap()
}

/// Returns the value of `key` in each object of the array `rows`.
fn collect_values(rows: &Value, key: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

fn count_kernels(summary: &Value) -> u64 {
    collect_values(&summary["kernels"], "count").iter().filter_map(Value::as_u64).sum()
}

#[test]
fn summary_of_timeline_agrees_with_its_dump() {
    let (root, _) = create_dump();
    let root = root.path();
    let expected = read_summary(root, "dump");
    assert_ne!(count_kernels(&expected), 0);
    for (directory, options) in [("whole", ""), ("sliced", "--gzip --split 20kB")] {
        run_successfully(root, &format!("export dump -o {directory} --format timeline {options}"));
        let actual = read_summary(root, directory);
        assert_eq!(count_kernels(&actual), count_kernels(&expected));
        assert_eq!(actual["split"], expected["split"]);
        for (table, key) in [("steps", "split"), ("collectives", "name"), ("collectives", "count")]
        {
            assert_eq!(collect_values(&actual[table], key), collect_values(&expected[table], key));
        }
    }
}

#[test]
fn recognizes_process_name_with_no_break_space() {
    let (root, _) = create_dump();
    let root = root.path();
    run_successfully(root, "export dump -o out --format timeline");
    let expected = count_kernels(&read_summary(root, "out"));
    let path = root.join("out").join(TIMELINE);
    let text =
        fs::read_to_string(&path).unwrap().replace("Ascend Hardware", "Ascend\u{a0}Hardware");
    fs::write(path, text).unwrap();
    assert_eq!(count_kernels(&read_summary(root, "out")), expected);
}

#[test]
fn attributes_tasks_to_torch_operators_and_steps() {
    let root = tempfile::tempdir().unwrap();
    let timeline = r#"[
        {"ph":"X","cat":"cpu_op","name":"ProfilerStep#7","pid":1,"tid":1,"ts":0,"dur":90},
        {"ph":"X","cat":"python_function","name":"nn.Module: Linear_0","pid":1,"tid":1,"ts":5,"dur":20},
        {"ph":"X","cat":"cpu_op","name":"aclnnMm","pid":1,"tid":1,"ts":11,"dur":2},
        {"ph":"X","cat":"cpu_op","name":"aten::mm","pid":1,"tid":1,"ts":10,"dur":9},
        {"ph":"s","name":"torch_to_npu","id":3,"pid":1,"tid":1,"ts":11},
        {"ph":"f","name":"torch_to_npu","id":3,"pid":64,"tid":2,"ts":30},
        {"ph":"X","name":"MatMul","pid":64,"tid":2,"ts":30,"dur":4.5,"args":{"Task Type":"AI_CORE"}}
    ]"#;
    fs::write(root.path().join("trace_view.json"), timeline).unwrap();
    let summary = read_summary(root.path(), "trace_view.json");
    assert_eq!(collect_values(&summary["steps"], "number"), [7]);
    for (table, name) in [("operators", "aten::mm"), ("modules", "Linear")] {
        assert_eq!(collect_values(&summary["torch"][table], "name"), [name]);
    }
}

#[test]
fn converts_timeline_repeatably_without_changing_it() {
    let (root, _) = create_dump();
    let root = root.path();
    run_successfully(root, "export dump -o input --format timeline");
    let input_files = read_files(&root.join("input"));
    run_successfully(root, "export input -o output --format perfetto -j 1");
    let output_files = read_files(&root.join("output"));
    assert!(output_files.contains_key(TRACE), "{:?}", output_files.keys());
    run_successfully(root, "export input -o output --format perfetto -j 2");
    assert_eq!(read_files(&root.join("output")), output_files);

    let refusal = run_ascprof(root, "export input --format perfetto");
    assert_eq!(refusal.status, 1);
    assert!(refusal.stderr.contains("needs an output directory"), "{refusal:?}");
    assert_eq!(read_files(&root.join("input")), input_files);
}

#[test]
fn converts_truncated_timeline_and_reports_it() {
    let (root, _) = create_dump();
    let root = root.path();
    run_successfully(root, "export dump -o input --format timeline");
    let text = fs::read(root.join("input").join(TIMELINE)).unwrap();
    fs::write(root.join("trace_view.json"), &text[..text.len() / 2]).unwrap();
    let output = run_ascprof(root, "export trace_view.json -o output --format perfetto");
    assert_eq!(output.status, 3);
    assert!(output.stderr.contains("trace_view.json: at byte"), "{output:?}");
    assert!(root.join("output").join(TRACE).is_file());
}

#[test]
fn merges_exported_ranks_with_and_without_timeline() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    for (rank, format) in [(0, "timeline"), (1, "csv")] {
        write_training_dump(root, &format!("dump{rank}"), TrainingScenario::default(), rank);
        run_successfully(root, &format!("export dump{rank} -o job/rank{rank} --format {format}"));
    }
    run_successfully(root, "export job -o separate --format perfetto");
    run_successfully(root, "export job -o merged --merge");
    let traces =
        [0, 1].map(|rank| fs::read(root.join(format!("separate/rank{rank}/{TRACE}"))).unwrap());
    let merged = fs::read(root.join("merged/merged.pftrace")).unwrap();
    assert!(merged.starts_with(&traces[0]));
    assert!(merged.len() > traces[0].len() + traces[1].len() / 2);
}
