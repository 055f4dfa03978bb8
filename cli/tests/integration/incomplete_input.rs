//! Input that is missing, unreadable or implausible, through every command.

use std::fs;
use std::path::Path;

use ascprof_benches::synth::scenario::TrainingScenario;
use ascprof_benches::synth::system::Sampler;
use ascprof_benches::synth::torch::TorchCaptureWriter;
use ascprof_benches::synth::{DumpConfig, DumpWriter, KernelSpec};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::common::{create_dump, list_files, run_ascprof, run_successfully, write_training_dump};

const LOGS: &str = "device_0/data/stars_soc.data.0.slice_0";
const COUNTERS: &str = "device_0/data/ffts_profile.data.0.slice_0";
const MARKS: &str = "device_0/data/ts_track.data.0.slice_0";
const CALLS: &str = "host/data/aging.api_event.data.slice_0";
const LAUNCHES: &str = "host/data/aging.compact.task_track.slice_0";
const OPERATORS: &str = "host/data/aging.compact.node_basic_info.slice_0";

const MISSING: &str = "expected inputs that are absent or empty: 1";
const IMPLAUSIBLE: &str = "records with a timestamp far outside the collection: 1";

/// Asserts that each command exits with status 3 and reports `loss` for `file` of `root/dump`.
#[track_caller]
fn assert_reported(root: &Path, file: &str, loss: &str, record_kind: Option<&str>) {
    let mut commands =
        ["info dump", "summary dump", "export dump -o out"].map(String::from).to_vec();
    commands.extend(record_kind.map(|kind| format!("records dump --kind {kind}")));
    for command in commands {
        let output = run_ascprof(root, &command);
        let is_reported = output.stderr.lines().any(|line| {
            line.starts_with(&format!("warning: dump/{file}: ")) && line.ends_with(loss)
        });
        assert_eq!((output.status, is_reported), (3, true), "{command}: {file}: {}", output.stderr);
    }
}

fn count_kernels(root: &Path, path: &str) -> u64 {
    let output = run_ascprof(root, &format!("summary {path} --json"));
    let summary: Value = serde_json::from_str(&output.stdout).unwrap();
    summary["kernels"].as_array().unwrap().iter().map(|row| row["count"].as_u64().unwrap()).sum()
}

/// Deletes the files of `dump` whose relative paths contain `pattern`.
fn delete_files(dump: &Path, pattern: &str) {
    for file in list_files(dump).iter().filter(|file| file.contains(pattern)) {
        fs::remove_file(dump.join(file)).unwrap();
    }
}

/// Replaces the timestamp at `offset` in `file` with the result of `change`.
fn change_timestamp(file: &Path, offset: usize, change: fn(u64) -> u64) {
    let mut bytes = fs::read(file).unwrap();
    let time = u64::from_le_bytes(bytes[offset..offset + 8].try_into().unwrap());
    bytes[offset..offset + 8].copy_from_slice(&change(time).to_le_bytes());
    fs::write(file, bytes).unwrap();
}

const FAR_LATER: fn(u64) -> u64 = |time| time ^ 1 << 47;
const FAR_EARLIER: fn(u64) -> u64 = |time| time / 2;

#[test]
fn reports_deleted_and_empty_sources() {
    for file in [LOGS, COUNTERS, CALLS, LAUNCHES, OPERATORS] {
        let (root, dump) = create_dump();
        delete_files(&dump, file);
        assert_reported(root.path(), file, MISSING, Some("steps"));
        fs::write(dump.join(file), "").unwrap();
        assert_reported(root.path(), file, MISSING, Some("steps"));
    }
}

#[test]
fn reports_deleted_device_directory() {
    let (root, dump) = create_dump();
    fs::remove_dir_all(dump.join("device_0")).unwrap();
    assert_reported(root.path(), "device_0", MISSING, Some("calls"));
}

#[test]
fn accepts_run_without_kernels() {
    let root = tempdir().unwrap();
    DumpWriter::create(root.path(), DumpConfig::new(5)).unwrap().finish().unwrap();
    for command in ["info .", "summary .", "records . --kind kernels"] {
        let output = run_ascprof(root.path(), command);
        assert_eq!((output.status, &*output.stderr), (0, ""), "{command}");
    }
}

#[test]
fn reports_slice_that_differs_from_its_marker() {
    let (root, dump) = create_dump();
    let size = fs::metadata(dump.join(CALLS)).unwrap().len();
    let marker = dump.join(format!("{CALLS}.done"));
    fs::write(&marker, format!("filesize:{}\n", size - 40)).unwrap();
    assert_reported(root.path(), CALLS, "beyond the size in the .done marker: 40", Some("calls"));
    fs::write(&marker, format!("filesize:{}\n", size + 40)).unwrap();
    assert_reported(root.path(), CALLS, "from the size in the .done marker: 40", Some("calls"));
}

#[test]
fn drops_records_with_implausible_timestamps() {
    let fields = [
        (LOGS, 20 * 64 + 8, Some("logs")),
        (LOGS, 21 * 64 + 8, Some("kernels")),
        (COUNTERS, 112, Some("counters")),
        (COUNTERS, 120, Some("counters")),
        (MARKS, 40 + 8, Some("steps")),
        (CALLS, 20 * 40 + 16, Some("calls")),
        (CALLS, 20 * 40 + 24, Some("calls")),
        (LAUNCHES, 20 * 64 + 16, Some("launches")),
        (OPERATORS, 64 + 16, None),
    ];
    for (file, offset, record_kind) in fields {
        for (change, has_end) in [(FAR_LATER, true), (FAR_EARLIER, true), (FAR_LATER, false)] {
            let (root, dump) = create_dump();
            let kernel_count = count_kernels(root.path(), "dump");
            change_timestamp(&dump.join(file), offset, change);
            if !has_end {
                delete_files(&dump, "end_info");
            }
            assert_reported(root.path(), file, IMPLAUSIBLE, record_kind);
            assert!(count_kernels(root.path(), "dump") >= kernel_count - 1, "{file}");
        }
    }
}

#[test]
fn drops_implausible_last_record_of_killed_job() {
    let (root, dump) = create_dump();
    delete_files(&dump, "end_info");
    let size = fs::metadata(dump.join(LOGS)).unwrap().len() as usize;
    change_timestamp(&dump.join(LOGS), size - 56, FAR_LATER);
    assert_reported(root.path(), LOGS, IMPLAUSIBLE, Some("logs"));
}

const HOUR_NANOS: u64 = 3_600_000_000_000;

/// Writes a dump with a kernel at each of `start_times`.
fn write_kernels(parent: &Path, setup: DumpConfig, start_times: impl Iterator<Item = u64>) {
    let mut dump = DumpWriter::create(parent, setup).unwrap();
    for start in start_times {
        dump.add_kernel(&KernelSpec::vector("Add_1", "Add"), 2, start..start + 1000);
    }
    fs::rename(dump.finish().unwrap(), parent.join("dump")).unwrap();
}

#[test]
fn keeps_last_kernel_of_killed_job_after_long_idle_time() {
    let root = tempdir().unwrap();
    let start_times = (1..=40).map(|index| index * 100_000).chain([HOUR_NANOS]);
    write_kernels(root.path(), DumpConfig::new(5), start_times);
    delete_files(&root.path().join("dump"), "end_info");
    assert_eq!(count_kernels(root.path(), "dump"), 41);
}

#[test]
fn keeps_records_that_contradict_recorded_end() {
    let root = tempdir().unwrap();
    let setup = DumpConfig { end_time: Some(1_000_000), ..DumpConfig::new(5) };
    write_kernels(root.path(), setup, (0..40).map(|index| HOUR_NANOS + index * 100_000));
    assert_reported(root.path(), LOGS, "contradict the collection period: 1", Some("logs"));
    assert_eq!(count_kernels(root.path(), "dump"), 40);
}

#[test]
fn drops_sample_with_implausible_timestamp() {
    let root = tempdir().unwrap();
    let dump = Sampler::from_name("pcie").unwrap().write_dump(root.path(), 20).unwrap();
    let file = "device_0/data/pcie.data.0.slice_0";
    change_timestamp(&dump.join(file), 5 * 96, FAR_LATER);
    fs::rename(dump, root.path().join("dump")).unwrap();
    assert_reported(root.path(), file, IMPLAUSIBLE, None);
}

/// Returns a directory with the capture `dump`, which requested both activities.
fn create_capture() -> TempDir {
    let root = tempdir().unwrap();
    let mut capture = TorchCaptureWriter::create(root.path(), DumpConfig::new(5)).unwrap();
    for start in (1..=20).map(|index| index * 100_000) {
        capture.write_range("aten::add", start - 50_000..start);
        capture.dump.add_kernel(&KernelSpec::vector("Add_1", "Add"), 2, start..start + 1000);
    }
    fs::rename(capture.finish().unwrap(), root.path().join("dump")).unwrap();
    let info_file = root.path().join("dump/profiler_info.json");
    let mut info: Value = serde_json::from_slice(&fs::read(&info_file).unwrap()).unwrap();
    info["config"]["common_config"]["activities"] =
        json!(["ProfilerActivity.CPU", "ProfilerActivity.NPU"]);
    fs::write(info_file, info.to_string()).unwrap();
    root
}

#[test]
fn reports_requested_activity_without_data() {
    let root = create_capture();
    delete_files(&root.path().join("dump"), "PROF_");
    let name = "PROF_000001_20260101000000000_00001000SYNTHETIC";
    assert_reported(root.path(), name, "unreadable files or directories: 1", Some("calls"));
    fs::remove_dir_all(root.path().join("dump").join(name)).unwrap();
    assert_reported(root.path(), "PROF_*", MISSING, Some("calls"));

    let root = create_capture();
    delete_files(&root.path().join("dump"), "FRAMEWORK");
    assert_reported(root.path(), "FRAMEWORK/torch.op_range", MISSING, Some("calls"));
    fs::remove_dir(root.path().join("dump/FRAMEWORK")).unwrap();
    assert_reported(root.path(), "FRAMEWORK", MISSING, Some("calls"));
    // The outputs of this program do not excuse the loss.
    for _ in 0..2 {
        assert_eq!(run_ascprof(root.path(), "export dump").status, 3);
    }
}

#[test]
fn drops_framework_record_with_implausible_timestamp() {
    let file = "FRAMEWORK/torch.op_range";
    for (offset, change, has_end) in
        [(6, FAR_EARLIER, true), (14, FAR_LATER, true), (14, FAR_LATER, false)]
    {
        let root = create_capture();
        change_timestamp(&root.path().join("dump").join(file), offset, change);
        if !has_end {
            delete_files(&root.path().join("dump"), "end_info");
        }
        assert_reported(root.path(), file, IMPLAUSIBLE, None);
        let table = root.path().join("out/ASCEND_PROFILER_OUTPUT/operator_details.csv");
        assert_eq!(fs::read_to_string(table).unwrap().matches("aten::add").count(), 19);
    }
}

#[test]
fn accepts_framework_that_was_deleted_after_export() {
    let root = create_capture();
    fs::remove_dir_all(root.path().join("dump/FRAMEWORK")).unwrap();
    fs::create_dir(root.path().join("dump/ASCEND_PROFILER_OUTPUT")).unwrap();
    fs::write(root.path().join("dump/ASCEND_PROFILER_OUTPUT/trace_view.json"), "[]").unwrap();
    run_successfully(root.path(), "export dump -o out");
}

#[test]
fn notes_files_that_no_source_reads() {
    let root = create_capture();
    fs::write(root.path().join("dump/FRAMEWORK/mindspore.op_range"), "data").unwrap();
    let output = run_ascprof(root.path(), "export dump -o out");
    let expected = "note: dump: no source reads these files, so the outputs omit their data: \
                    FRAMEWORK/mindspore.op_range\n";
    assert_eq!((output.status, &*output.stderr), (0, expected));
}

#[test]
fn accepts_byte_order_mark_in_every_json_file() {
    let root = create_capture();
    let capture = root.path().join("dump");
    fs::write(capture.join("profiler_metadata.json"), r#"{"note": 1}"#).unwrap();
    for file in list_files(&capture) {
        let bytes = fs::read(capture.join(&file)).unwrap();
        if bytes.starts_with(b"{") {
            fs::write(capture.join(file), [b"\xef\xbb\xbf", &*bytes].concat()).unwrap();
        }
    }
    run_successfully(root.path(), "export dump -o out");
}

#[test]
fn names_msprof_op_for_operator_profile() {
    let root = tempdir().unwrap();
    fs::create_dir_all(root.path().join("job/OPPROF_1")).unwrap();
    for path in ["job", "job/OPPROF_1"] {
        let output = run_ascprof(root.path(), &format!("summary {path}"));
        assert_eq!(output.status, 1);
        assert!(output.stderr.contains("OPPROF_1: is the output of `msprof op`"), "{output:?}");
    }
}

#[test]
fn prints_one_error_for_empty_selection_on_all_ranks() {
    let root = tempdir().unwrap();
    let scenario = TrainingScenario { rank_count: 3, ..TrainingScenario::default() };
    for rank in 0..3 {
        write_training_dump(root.path(), &format!("job/rank{rank}"), scenario, rank);
    }
    let output = run_ascprof(root.path(), "summary job --steps 900");
    assert_eq!((output.status, output.stderr.lines().count()), (1, 1), "{output:?}");
    assert!(output.stderr.ends_with("in 2 more of the dumps)\n"), "{output:?}");
    assert!(!output.stderr.contains("4294967295"), "{output:?}");
}

#[test]
fn lists_accepted_values_in_errors() {
    let (root, _) = create_dump();
    let output = run_ascprof(root.path(), "summary dump --time 1..2");
    assert_eq!(output.status, 2);
    assert!(output.stderr.contains("such as 1.5s..2s"), "{output:?}");
    fs::write(root.path().join("layers.json"), r#"{"json_process": {"acsend": true}}"#).unwrap();
    let output = run_ascprof(root.path(), "export dump --reports layers.json");
    assert_eq!(output.status, 1);
    assert!(output.stderr.contains("unknown key `acsend` (known: acc_pmu, ascend,"), "{output:?}");
}

#[test]
fn creates_directory_of_report() {
    let (root, _) = create_dump();
    run_successfully(root.path(), "report dump -o new/directory/report.html");
    assert_eq!(list_files(&root.path().join("new")), ["directory/report.html"]);
}

#[test]
fn escapes_c1_and_bidirectional_controls_in_json() {
    let root = tempdir().unwrap();
    let mut dump = DumpWriter::create(root.path(), DumpConfig::new(5)).unwrap();
    dump.add_kernel(&KernelSpec::vector("a\u{9b}b\u{202e}é", "c\u{9b}"), 2, 100_000..101_000);
    dump.finish().unwrap();
    let records = run_successfully(root.path(), "records . --kind kernels");
    assert!(records.contains(r"a\u009bb\u202eé"), "{records}");
    let summary = run_successfully(root.path(), "summary . --json");
    assert!(summary.contains(r"c\u009b") && !summary.contains('\u{9b}'), "{summary}");
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use super::*;

    const NOBODY: u32 = 65534;

    fn set_mode(path: &Path, mode: u32) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Runs `ascprof` in `root` while `restricted_path` has `mode`, as a user to whom permissions
    /// apply. Returns its status and standard error.
    fn run_restricted(
        root: &Path,
        restricted_path: &str,
        mode: u32,
        arguments: &str,
    ) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ascprof"));
        if root.metadata().unwrap().uid() == 0 {
            // The directory of the build need not be accessible to that user.
            let copy = Command::new("cp").arg(command.get_program()).arg(root).status().unwrap();
            assert!(copy.success());
            assert!(
                Command::new("chmod").args(["-R", "a+rX"]).arg(root).status().unwrap().success()
            );
            command = Command::new(root.join("ascprof"));
            command.uid(NOBODY).gid(NOBODY);
        }
        set_mode(&root.join(restricted_path), mode);
        let output = command.current_dir(root).args(arguments.split(' ')).output().unwrap();
        set_mode(&root.join(restricted_path), 0o755);
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    #[test]
    fn continues_after_unreadable_directory() {
        let root = tempdir().unwrap();
        write_training_dump(root.path(), "job/rank0", TrainingScenario::default(), 0);
        let cases = [
            ("job/rank0/device_0", "warning: job/rank0/device_0: at byte 0: unreadable"),
            ("job/rank0/host/data", "warning: job/rank0/host/data: at byte 0: unreadable"),
            ("job/rank1", "job/rank1: "),
        ];
        fs::create_dir_all(root.path().join("job/rank1/logs")).unwrap();
        for (path, expected) in cases {
            for (mode, command) in [(0, "summary job"), (0o444, "records job --kind steps")] {
                let (status, stderr) = run_restricted(root.path(), path, mode, command);
                assert_eq!((status, stderr.contains(expected)), (3, true), "{command}: {stderr}");
            }
        }
        fs::create_dir(root.path().join("job/lost+found")).unwrap();
        let result = run_restricted(root.path(), "job/lost+found", 0, "summary job");
        assert_eq!(result, (0, String::new()));
    }

    #[test]
    fn continues_after_link_to_unreadable_directory() {
        let root = tempdir().unwrap();
        write_training_dump(root.path(), "job/rank0", TrainingScenario::default(), 0);
        fs::create_dir_all(root.path().join("private/rank1")).unwrap();
        symlink("../private/rank1", root.path().join("job/rank1")).unwrap();
        symlink(".", root.path().join("job/loop")).unwrap();
        for path in ["private/rank1", "private"] {
            let (status, stderr) = run_restricted(root.path(), path, 0, "summary job");
            assert_eq!((status, stderr.contains("job/rank1: ")), (3, true), "{path}: {stderr}");
            assert!(stderr.ends_with("1 of 2 dumps failed\n"), "{stderr}");
        }
    }

    #[test]
    fn continues_after_unreadable_slice_and_fifo() {
        let (root, dump) = create_dump();
        let kernel_count = count_kernels(root.path(), "dump");
        let file = "device_0/data/ffts_profile.data.0.slice_0";
        let slice = dump.join(file);
        for command in ["summary dump", "records dump --kind kernels"] {
            let (status, stderr) = run_restricted(root.path(), slice.to_str().unwrap(), 0, command);
            let expected = format!("{file}: at byte 0: unreadable");
            assert_eq!((status, stderr.contains(&expected)), (3, true), "{command}: {stderr}");
        }
        fs::remove_file(&slice).unwrap();
        assert!(Command::new("mkfifo").arg(&slice).status().unwrap().success());
        assert_reported(root.path(), file, "unreadable files or directories: 1", Some("kernels"));
        assert_eq!(count_kernels(root.path(), "dump"), kernel_count);
    }

    #[test]
    fn suggests_output_flag_for_read_only_dump() {
        let (root, _) = create_dump();
        let (status, stderr) = run_restricted(root.path(), "dump", 0o555, "export dump");
        assert_eq!(status, 1);
        assert!(stderr.ends_with("; choose a writable location with -o\n"), "{stderr}");
    }

    #[test]
    fn counts_linked_dump_once() {
        let root = create_capture();
        let dump_name = list_files(&root.path().join("dump"))
            .into_iter()
            .find_map(|file| Some(file.split_once("/host/")?.0.to_owned()));
        let dump = root.path().join("dump").join(dump_name.unwrap());
        symlink("dump", root.path().join("current")).unwrap();
        symlink(&dump, root.path().join("latest")).unwrap();
        symlink(&dump, root.path().join("dump/latest")).unwrap();
        assert_eq!(count_kernels(root.path(), "."), 20);
        assert!(run_successfully(root.path(), "info .").starts_with("./dump\n"));
    }

    #[test]
    fn reports_fifo_in_framework() {
        let root = create_capture();
        let file = "FRAMEWORK/torch.memory_usage";
        let fifo = root.path().join("dump").join(file);
        assert!(Command::new("mkfifo").arg(fifo).status().unwrap().success());
        assert_reported(root.path(), file, "unreadable files or directories: 1", Some("calls"));
    }
}
