//! Commands under a resource limit on memory.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use ascprof_benches::synth::scenario::TrainingScenario;

use crate::common::{list_files, write_training_dump};

/// Runs `ascprof` after `ulimit OPTION KIBIBYTES`.
fn run_with_limit(root: &Path, option: &str, kibibytes: u64, arguments: &str) -> Output {
    let script = format!("ulimit {option} {kibibytes}; exec \"$0\" {arguments}");
    let mut command = Command::new("sh");
    command.current_dir(root).args(["-c", &script, env!("CARGO_BIN_EXE_ascprof")]);
    command.output().unwrap()
}

#[test]
fn names_limit_and_leaves_no_temporary_file() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let scenario = TrainingScenario { layer_count: 20, ..TrainingScenario::default() };
    write_training_dump(root, "dump", scenario, 0);
    for (option, name) in [("-d", "RLIMIT_DATA"), ("-v", "RLIMIT_AS")] {
        let mut limits = (1..512).map(|mebibytes| mebibytes << 10);
        // Below this limit, the system cannot load the program.
        limits.find(|&limit| run_with_limit(root, option, limit, "--version").status.success());
        let output_directory = root.join(name);
        fs::create_dir(&output_directory).unwrap();
        let mut failure_count = 0;
        for limit in limits {
            let output = run_with_limit(root, option, limit, &format!("export dump -o {name}"));
            if output.status.success() {
                break;
            }
            failure_count += 1;
            assert_eq!(output.status.code(), Some(1), "{limit}: {output:?}");
            assert!(String::from_utf8_lossy(&output.stderr).contains(name), "{output:?}");
            assert_eq!(list_files(&output_directory), Vec::<String>::new());
        }
        assert_ne!(failure_count, 0);
        assert_ne!(list_files(&output_directory), Vec::<String>::new());
    }
}

#[test]
fn reads_slices_without_markers_in_less_memory_than_their_size() {
    const LIMIT_KIBIBYTES: u64 = 24 << 10;
    let root = tempfile::tempdir().unwrap();
    let scenario =
        TrainingScenario { step_count: 10, layer_count: 167, ..TrainingScenario::default() };
    let dump = write_training_dump(root.path(), "dump", scenario, 0);
    let mut total_size = 0;
    for name in list_files(&dump) {
        let path = dump.join(&name);
        total_size += path.metadata().unwrap().len();
        if name.ends_with(".done") {
            fs::remove_file(path).unwrap();
        }
    }
    assert!(total_size > LIMIT_KIBIBYTES << 10);
    let output = run_with_limit(root.path(), "-d", LIMIT_KIBIBYTES, "summary dump");
    assert_eq!(output.status.code(), Some(0), "{output:?}");
}
