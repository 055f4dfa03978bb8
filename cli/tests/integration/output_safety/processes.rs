//! Concurrent and interrupted exports.

use super::{assert_succeeds, create_job, read_output_contents};
use crate::common::{create_dump, list_files, run_ascprof};

#[test]
fn concurrent_selections_give_same_outputs_as_sequential_ones() {
    let (root, _) = create_dump();
    let root = root.path();
    let selections = ["--steps 1", "--steps 2", "", "--steps 3"];
    std::thread::scope(|scope| {
        for selection in selections {
            scope.spawn(move || assert_succeeds(root, &format!("export dump -o out {selection}")));
        }
    });
    for selection in selections {
        assert_succeeds(root, &format!("export dump -o sequential {selection}"));
    }
    assert_eq!(list_files(&root.join("out")), list_files(&root.join("sequential")));
    assert!(
        read_output_contents(&root.join("out")) == read_output_contents(&root.join("sequential"))
    );
}

#[test]
fn refuses_one_of_two_concurrent_dumps() {
    let root = create_job();
    let root = root.path();
    let mut statuses = std::thread::scope(|scope| {
        let exports = ["export job/0 -o out", "export job/1 -o out"]
            .map(|arguments| scope.spawn(move || run_ascprof(root, arguments).status));
        exports.map(|export| export.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [0, 1]);
}

#[test]
#[cfg(target_os = "linux")]
fn removes_temporary_files_and_terminates_by_signal() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        assert_terminates_without_temporary_files(signal);
    }
}

#[cfg(target_os = "linux")]
fn assert_terminates_without_temporary_files(signal: i32) {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    let (root, _) = create_dump();
    let output_directory = root.path().join("out");
    std::fs::create_dir(&output_directory).unwrap();
    // The export cannot publish its files while the directory is locked.
    let directory_lock = std::fs::File::open(&output_directory).unwrap();
    directory_lock.lock().unwrap();
    // A test runner in the background inherits an ignored SIGINT.
    let mut command = Command::new("env");
    command.current_dir(root.path()).args(["--default-signal=INT", "--ignore-signal=HUP"]);
    command.args([env!("CARGO_BIN_EXE_ascprof"), "export", "dump", "-o", "out"]);
    let mut child = command.spawn().unwrap();
    while list_files(&output_directory).is_empty() {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let script = format!("kill -HUP {0}; kill -{signal} {0}", child.id());
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().signal(), Some(signal));
    assert_eq!(list_files(&output_directory), Vec::<String>::new());
}
