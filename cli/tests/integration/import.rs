//! Exported files as input.

use std::fs;
use std::path::Path;

use ascprof_benches::synth::scenario::TrainingScenario;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{
    OP_SUMMARY, create_dump, read_files, run_ascprof, run_successfully, write_training_dump,
};

const KERNEL_TABLE: &str = "\
Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes
7,Add_1,Add,AI_VECTOR_CORE,1764246877073569.641\t,1892.921,\"\"\"8,16;8\"\"\"
7,hcom_allReduce__586_0_1,N/A,HCCL,1764246877075500.002\t,10.5,N/A
8,Mul_1,Mul,AI_CORE,1764246877076000.003\t,2.25,N/A
";

fn get_summary(root: &Path, path: &str) -> Value {
    serde_json::from_str(&run_successfully(root, &format!("summary {path} --json"))).unwrap()
}

/// Returns `field` of each entry of the array `entries`.
fn collect_field(entries: &Value, field: &str) -> Value {
    entries.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

fn count_kernels(summary: &Value) -> u64 {
    let kernels = summary["kernels"].as_array().unwrap();
    kernels.iter().map(|kernel| kernel["count"].as_u64().unwrap()).sum()
}

/// Returns the results that every kind of export has exactly.
fn extract_totals(summary: &Value) -> Value {
    json!({
        "kernels": collect_field(&summary["kernels"], "total_ns"),
        "shapes": collect_field(&summary["kernels"], "shapes"),
        "collectives": collect_field(&summary["collectives"], "count"),
        "steps": collect_field(&summary["steps"], "number"),
        "computing": summary["split"]["computing_ns"],
        "communication": summary["split"]["exposed_communication_ns"],
    })
}

fn write_files<T: AsRef<[u8]>>(files: &[(&str, T)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (relative_path, contents) in files {
        let path = root.path().join(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    root
}

fn truncate_file(path: &Path) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len() * 2 / 3]).unwrap();
}

#[test]
fn summary_of_each_format_matches_raw_dump() {
    let (root, _) = create_dump();
    let expected = extract_totals(&get_summary(root.path(), "dump"));
    let formats = ["csv", "csv --csv-rows 7", "csv,timeline --gzip", "csv,db"];
    for (index, format) in formats.into_iter().enumerate() {
        if cfg!(feature = "sqlite") || !format.contains("db") {
            run_successfully(root.path(), &format!("export dump -o {index} --format {format}"));
            let files = read_files(root.path());
            let summary = get_summary(root.path(), &index.to_string());
            assert_eq!(extract_totals(&summary), expected, "{format}");
            assert_eq!(read_files(root.path()), files);
        }
    }
}

#[test]
fn reads_exact_times_steps_and_collectives() {
    let root = write_files(&[("renamed.txt", KERNEL_TABLE)]);
    let summary = get_summary(root.path(), "renamed.txt");
    assert_eq!(collect_field(&summary["kernels"], "total_ns"), json!([1_892_921, 2250]));
    assert_eq!(collect_field(&summary["steps"], "number"), json!([7, 8]));
    assert_eq!(summary["split"]["exposed_communication_ns"], 10_500);
    assert_eq!(summary["split"]["idle_ns"], 37_440 + 489_501);
}

#[test]
fn reads_tables_that_spreadsheet_saved() {
    let semicolons = "\u{feff}Kernels;;\r\n\r\n\
        STEP ID;NAME;TYPE;ACCELERATOR CORE;START TIME (US);DURATION（US）;INPUT SHAPES\r\n\
        7;Add_1;Add;AI_VECTOR_CORE;1764246877073569.641\t;1.892,921;\"\"\"8,16;8\"\"\"\r\n\
        ;;;;;;\r\n\
        Total;;;;;1.905,671;\r\n\
        7;hcom_allReduce__586_0_1;N/A;HCCL;1764246877075500,002;10,5;\r\n\
        8;Mul_1;Mul;AI_CORE;1764246877076000,003;2,25;N/A";
    let utf16 = semicolons.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let root = write_files(&[
        ("original.csv", Vec::from(KERNEL_TABLE)),
        ("semicolons.csv", semicolons.into()),
        ("utf16.csv", utf16),
    ]);
    let expected = extract_totals(&get_summary(root.path(), "original.csv"));
    for name in ["semicolons.csv", "utf16.csv"] {
        assert_eq!(extract_totals(&get_summary(root.path(), name)), expected, "{name}");
    }
}

#[test]
fn withholds_idle_time_if_start_times_are_rounded() {
    let table = "Name,Type,Start Time(us),Duration(us)\n\
        A,Add,1764246877073570,1.5\nA,Add,1764246877073570,2.5\nA,Add,1.76425E+15,3\n";
    let root = write_files(&[("kernel_details.csv", table)]);
    let summary = get_summary(root.path(), ".");
    assert_eq!(collect_field(&summary["kernels"], "total_ns"), json!([7000]));
    assert_eq!(summary["split"], Value::Null);
    assert!(run_successfully(root.path(), "info .").contains("rounded by a spreadsheet"));
}

#[test]
fn counts_each_run_once() {
    let other_rank = KERNEL_TABLE.replace("3569.641", "3569.642");
    let (older_export, _) = KERNEL_TABLE.rsplit_once("8,Mul").unwrap();
    let root = write_files(&[
        ("one/mindstudio_profiler_output/op_summary_20260101000000.csv", older_export),
        ("one/mindstudio_profiler_output/op_summary_20260102000000.csv", KERNEL_TABLE),
        ("torch/ASCEND_PROFILER_OUTPUT/kernel_details.csv", KERNEL_TABLE),
        ("torch/ASCEND_PROFILER_OUTPUT/kernel_details (1).csv", KERNEL_TABLE),
        ("torch/ASCEND_PROFILER_OUTPUT/steps_7/kernel_details.csv", older_export),
        ("torch/PROF_1/mindstudio_profiler_output/op_summary_20260101000000.csv", KERNEL_TABLE),
        ("ranks/kernel_details_rank0.csv", KERNEL_TABLE),
        ("ranks/kernel_details_rank1.csv", KERNEL_TABLE),
        ("stamps/op_summary_20260101000000.csv", KERNEL_TABLE),
        ("stamps/op_summary_20260101000001.csv", &other_rank),
        ("stamps/op_summary_20260101000002.csv", KERNEL_TABLE),
    ]);
    for (path, expected) in [("one", 2), ("torch", 2), ("ranks", 4), ("stamps", 4)] {
        assert_eq!(count_kernels(&get_summary(root.path(), path)), expected, "{path}");
    }
    assert_eq!(count_kernels(&get_summary(root.path(), "ranks --rank 1")), 2);
}

#[test]
fn prefers_intact_dump_and_reads_export_of_damaged_one() {
    let (root, dump) = create_dump();
    let expected = get_summary(root.path(), ".");
    run_successfully(root.path(), "export dump --format csv");
    run_successfully(root.path(), "export dump --format csv -o copy");
    assert_eq!(get_summary(root.path(), "."), expected);

    truncate_file(&dump.join("device_0/data/stars_soc.data.0.slice_0"));
    assert_eq!(count_kernels(&get_summary(root.path(), ".")), count_kernels(&expected));
    for directory in ["host", "device_0"] {
        fs::remove_dir_all(dump.join(directory)).unwrap();
    }
    assert_eq!(count_kernels(&get_summary(root.path(), "dump")), count_kernels(&expected));
}

#[test]
fn summarizes_job_with_raw_and_exported_ranks() {
    let root = tempfile::tempdir().unwrap();
    write_training_dump(root.path(), "job/PROF_0", TrainingScenario::default(), 0);
    write_training_dump(root.path(), "raw", TrainingScenario::default(), 1);
    run_successfully(root.path(), "export raw --format csv -o job/PROF_1");
    let expected = 2 * count_kernels(&get_summary(root.path(), "raw"));
    assert_eq!(count_kernels(&get_summary(root.path(), "job")), expected);
}

#[test]
fn reads_intact_rows_of_truncated_table() {
    let (root, _) = create_dump();
    run_successfully(root.path(), "export dump --format csv -o out");
    let full_count = count_kernels(&get_summary(root.path(), "out"));
    truncate_file(&root.path().join("out").join(OP_SUMMARY));
    let output = run_ascprof(root.path(), "summary out --json");
    assert_eq!(output.status, 3);
    assert!(output.stderr.contains(OP_SUMMARY), "{output:?}");
    let count = count_kernels(&serde_json::from_str(&output.stdout).unwrap());
    assert!((full_count / 2..full_count).contains(&count), "{count} of {full_count}");
}

#[test]
#[cfg(feature = "sqlite")]
fn reads_text_files_beside_truncated_database() {
    let (root, _) = create_dump();
    run_successfully(root.path(), "export dump -o out");
    let expected = extract_totals(&get_summary(root.path(), "out"));
    truncate_file(&root.path().join("out/msprof_20260101000000.db"));
    let output = run_ascprof(root.path(), "summary out --json");
    assert_eq!(output.status, 3);
    assert!(output.stderr.contains("msprof_20260101000000.db"), "{output:?}");
    assert_eq!(extract_totals(&serde_json::from_str(&output.stdout).unwrap()), expected);
}

#[test]
fn describes_rank_without_kernels() {
    let times = r#"{"Communication Time Info": {"Start Timestamp(us)": 17.5, "Elapse Time(ms)": 2,
        "Transit Time(ms)": 0.5, "Wait Time(ms)": 1, "Synchronization Time(ms)": 1}}"#;
    let communication = format!(
        r#"{{"step3": {{"p2p": {{}}, "collective": {{"hcom_allReduce__9_0_1@9": {times},
        "Total Op Info": {times}, "hcom_allReduce__9_1_1@9": {{"Commun"#
    );
    let root = write_files(&[
        ("profiler_info.json", r#"{"rank_id": "5"}"#),
        ("ASCEND_PROFILER_OUTPUT/communication.json", &communication),
        (
            "ASCEND_PROFILER_OUTPUT/step_trace_time.csv",
            "Device_id,Step,Computing,Communication(Not Overlapped),Communication,Free\n4,3,1,2,2,0\n",
        ),
    ]);
    let output = run_ascprof(root.path(), "info ASCEND_PROFILER_OUTPUT --json");
    assert_eq!(output.status, 3);
    let info = &serde_json::from_str::<Value>(&output.stdout).unwrap()[0];
    assert_eq!(info["rank"], 5);
    let expected = json!([{"id": 4, "kernel_count": 0, "collective_count": 1, "step_count": 1}]);
    assert_eq!(info["devices"], expected);
    assert_eq!(collect_field(&info["damage"], "loss"), json!(["unreadable_export"]));
}

#[test]
fn names_alternatives_if_command_needs_raw_dump() {
    let root = write_files(&[("kernel_details.csv", KERNEL_TABLE)]);
    for command in ["records . --kind kernels", "analyze .", "export . --format csv"] {
        let output = run_ascprof(root.path(), command);
        assert_eq!(output.status, 1, "{command}");
        assert!(output.stderr.contains("`summary`"), "{command}: {output:?}");
    }
}

#[test]
fn names_missing_columns() {
    let root = write_files(&[("kernel_details.csv", "Name,Type\nAdd_1,Add\n")]);
    let output = run_ascprof(root.path(), "summary .");
    assert_eq!(output.status, 1);
    assert!(output.stderr.contains("kernel_details.csv: has no header"), "{output:?}");
    assert!(output.stderr.contains("`Duration(us)`"), "{output:?}");
}

/// Returns a task of a timeline, with its times in microseconds.
fn create_task(name: &str, task_type: &str, start: u64, connection_id: u32) -> Value {
    let args = json!({"Task Type": task_type, "connection_id": connection_id});
    json!({"ph": "X", "name": name, "pid": 32, "tid": 2, "ts": start, "dur": 10, "args": args})
}

fn summarize_events(events: &[Value]) -> Value {
    let root = write_files(&[("trace_view.json", json!(events).to_string())]);
    get_summary(root.path(), "trace_view.json")
}

#[test]
fn finds_launches_in_level_0_timeline() {
    let mut events = Vec::new();
    for (id, start) in [(1, 1000), (2, 2000), (3, 3000)] {
        let flow_id = format!("4003362299189814886{id}");
        events.extend([
            json!({"ph": "X", "cat": "dequeue", "name": "Dequeue@aclnnAdd", "pid": 1, "tid": 7,
                "ts": start - 30, "dur": 25, "args": {"correlation_id": id}}),
            json!({"ph": "s", "cat": "HostToDevice", "id": flow_id, "pid": 64, "tid": 7,
                "ts": start - 10}),
            json!({"ph": "f", "cat": "HostToDevice", "id": flow_id, "pid": 32, "tid": 2,
                "ts": start}),
            create_task("Add", "AI_CORE", start, id),
        ]);
    }
    let summary = summarize_events(&events);
    assert_eq!(summary["idle_causes_ns"]["late_launch"], 1_980_000);
    assert_eq!(summary["host"]["launch_latency"]["queue"]["median_ns"], 10_000);
}

#[test]
fn excludes_profiling_switches_from_startup_and_shutdown() {
    let summary = summarize_events(&[
        create_task("PROFILING_ENABLE", "PROFILING_ENABLE", 0, 0),
        create_task("MEMCPY_ASYNC", "SDMA_SQE", 900, 0),
        create_task("Add", "AI_CORE", 1000, 0),
        create_task("PROFILING_DISABLE", "PROFILING_DISABLE", 5000, 0),
    ]);
    assert_eq!(summary["outside"], json!({"startup_ns": 100_000, "shutdown_ns": 0}));
}

#[test]
fn notes_timeline_whose_tasks_are_no_kernels() {
    let summary = summarize_events(&[create_task("Other", "Other", 0, 0)]);
    assert!(summary["notes"].to_string().contains("only the raw dump"), "{summary}");
}

#[test]
fn groups_graph_collectives_of_timeline_by_type() {
    let events = [0, 1].map(|index| {
        json!({"ph": "X", "name": format!("Default/AllReduce-op{index}_107_0_1"), "pid": 64,
            "tid": 0, "ts": 100 * index, "dur": 10, "args": {"alg_type": "RING"}})
    });
    assert_eq!(collect_field(&summarize_events(&events)["collectives"], "count"), json!([2]));
}

#[test]
fn computes_pipe_times_without_rounded_ratios() {
    let table = "Op Name,Task Duration(us),aicore_time(us),total_cycles,mte3_time(us),mte3_ratio\n\
        Add,1000,400,487066,0.25,0.001\n";
    let root = write_files(&[("op_summary.csv", table)]);
    assert_eq!(get_summary(root.path(), ".")["kernels"][0]["pipes_ns"]["mte3"], 625);
}
