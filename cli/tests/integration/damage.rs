//! Damaged dumps, harmless variations and failing outputs, through the command line.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::common::{create_dump, list_files, read_files, run_ascprof};
use ascprof_benches::synth::{DumpConfig, DumpWriter, KernelSpec};
use serde_json::Value;
use tempfile::tempdir;

/// Reads the outputs without the manifest, which has checksums of raw files that these tests vary.
fn read_outputs(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut outputs = read_files(directory);
    outputs.retain(|path, _| !path.ends_with(".manifest"));
    outputs
}

/// Exports CSV files and timelines, asserts that there is no warning, and returns them.
#[track_caller]
fn export_without_warnings(root: &Path, dump: &str) -> BTreeMap<String, Vec<u8>> {
    let output = run_ascprof(root, &format!("export {dump} -o out --format csv,timeline"));
    assert_eq!((output.status, &*output.stderr), (0, ""));
    let exported = read_outputs(&root.join("out"));
    fs::remove_dir_all(root.join("out")).unwrap();
    exported
}

#[test]
fn export_and_info_report_damage() {
    let (root, dump) = create_dump();
    let name = "device_0/data/stars_soc.data.0.slice_0";
    let mut bytes = fs::read(dump.join(name)).unwrap();
    bytes.splice(650..650, [0xee; 100]);
    fs::write(dump.join(name), bytes).unwrap();
    let line = format!("{name}: at byte 640: bytes that make no record: 164\n");

    let output = run_ascprof(root.path(), "export dump -o out");
    assert_eq!(output.status, 3);
    assert!(output.stderr.starts_with(&format!("warning: dump/{line}")), "{output:?}");
    let output = run_ascprof(root.path(), "info dump");
    assert_eq!(output.status, 3);
    assert!(output.stdout.contains(&format!("  damage        {line}")), "{output:?}");
    let output = run_ascprof(root.path(), "info dump --json");
    assert_eq!(output.status, 3);
    let info: Value = serde_json::from_str(&output.stdout).unwrap();
    let damage = &info[0]["damage"][0];
    assert_eq!(damage["loss"], "skipped_bytes");
    assert_eq!(damage["count"], 164);
}

/// Returns the `absent` lines of `ascprof info` for a dump with one kernel or none.
fn get_absent_lines(setup: DumpConfig, has_kernel: bool) -> Vec<String> {
    let root = tempdir().unwrap();
    let mut dump = DumpWriter::create(root.path(), setup).unwrap();
    if has_kernel {
        dump.add_kernel(&KernelSpec::vector("Add_1", "Add"), 2, 100_000..101_000);
    }
    dump.finish().unwrap();
    let output = run_ascprof(root.path(), "info .");
    assert_eq!(output.status, 0, "{output:?}");
    output.stdout.lines().filter(|line| line.starts_with("  absent")).map(String::from).collect()
}

#[test]
fn info_names_option_that_collects_absent_data() {
    let cases: [(_, _, &[_]); 3] = [
        (DumpConfig::new(5), true, &["aclnn", "training_trace"]),
        (DumpConfig::new(5), false, &["--task-time=on"]),
        (
            DumpConfig { level: 0, metrics: None, ..DumpConfig::new(5) },
            true,
            &["--task-time=l1", "--aic-metrics", "training_trace"],
        ),
    ];
    for (setup, has_kernel, options) in cases {
        let lines = get_absent_lines(setup, has_kernel);
        assert_eq!(lines.len(), options.len(), "{lines:?}");
        for (line, option) in lines.iter().zip(options) {
            assert!(line.contains(option), "{line}");
        }
    }
    let (root, _) = create_dump();
    let output = run_ascprof(root.path(), "info dump");
    assert_eq!(output.status, 0);
    assert!(!output.stdout.contains("absent"), "{output:?}");
}

/// Converts integer strings to numbers, and numbers to strings with a decimal point.
fn swap_numbers(value: &mut Value) {
    match value {
        Value::Number(number) => *value = format!("{:?}", number.as_f64().unwrap()).into(),
        Value::String(text) => {
            if let Ok(number) = text.parse::<u64>() {
                *value = number.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(swap_numbers),
        Value::Object(fields) => fields.values_mut().for_each(swap_numbers),
        _ => {}
    }
}

#[test]
fn ignores_reformatted_metadata_stale_files_and_links() {
    let (root, dump) = create_dump();
    let expected = export_without_warnings(root.path(), "dump");
    for name in list_files(&dump) {
        let path = dump.join(&name);
        if name.ends_with(".done") {
            fs::remove_file(path).unwrap();
        } else if let Ok(mut text) = fs::read_to_string(&path)
            && (!name.contains("/data/") || name.contains("_dic"))
        {
            if let Ok(mut value) = serde_json::from_str(&text) {
                swap_numbers(&mut value);
                text = format!("{value:#}");
            }
            fs::write(path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        }
    }
    for stale_file in ["host/sqlite/api_event.db", "device_0/data/all_file.complete", "msprof_1.db"]
    {
        fs::create_dir_all(dump.join(stale_file).parent().unwrap()).unwrap();
        fs::write(dump.join(stale_file), "half").unwrap();
    }
    assert_eq!(export_without_warnings(root.path(), "dump"), expected);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&dump, root.path().join("链接")).unwrap();
        assert_eq!(export_without_warnings(root.path(), "链接"), expected);
    }
}

#[test]
fn escapes_control_characters_from_dump() {
    let (root, dump) = create_dump();
    let mut info: Value =
        serde_json::from_slice(&fs::read(dump.join("host/info.json")).unwrap()).unwrap();
    info["hostname"] = "a\x1b[2J\nb".into();
    fs::write(dump.join("host/info.json"), info.to_string()).unwrap();
    let output = run_ascprof(root.path(), "info dump");
    assert_eq!(output.status, 0);
    assert!(output.stdout.contains("  host a\\u{1b}[2J\\nb\n"));
}

#[test]
#[cfg(unix)]
fn keeps_previous_export_after_write_failure_or_kill() {
    let (root, dump) = create_dump();
    assert_eq!(run_ascprof(root.path(), "export dump").status, 0);
    let before = read_files(&dump);
    // A write above the file size limit fails if SIGXFSZ is ignored, and kills the process otherwise.
    for (trap, status) in [("trap '' XFSZ;", Some(1)), ("", None)] {
        let script = format!("{trap} ulimit -c 0; ulimit -f 16; exec \"$0\" export dump");
        let mut shell = Command::new("sh");
        shell.current_dir(root.path()).args(["-c", &script, env!("CARGO_BIN_EXE_ascprof")]);
        assert_eq!(shell.output().unwrap().status.code(), status);
        let mut after = read_files(&dump);
        after.retain(|name, _| status.is_some() || !name.ends_with(".partial"));
        assert_eq!(after, before);
    }
}

#[test]
#[cfg(unix)]
fn writes_more_slices_than_open_file_limit() {
    let (root, dump) = create_dump();
    let script = "ulimit -n 32; exec \"$0\" export dump -j 2 --csv-rows 1";
    let mut shell = Command::new("sh");
    shell.current_dir(root.path()).args(["-c", script, env!("CARGO_BIN_EXE_ascprof")]);
    assert_eq!(shell.output().unwrap().status.code(), Some(0));
    assert!(list_files(&dump).iter().filter(|name| name.contains("task_time_slice_")).count() > 32);
}

#[test]
fn concurrent_exports_write_complete_files() {
    let (root, _) = create_dump();
    let expected = export_without_warnings(root.path(), "dump");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let output = run_ascprof(root.path(), "export dump -o out --format csv,timeline");
                assert_eq!(output.status, 0);
            });
        }
    });
    assert_eq!(read_outputs(&root.path().join("out")), expected);
}
