//! Runs the program, and creates and reads its files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::scenario::TrainingScenario;
use tempfile::TempDir;

pub const OP_SUMMARY: &str = "mindstudio_profiler_output/op_summary_20260101000000.csv";

#[derive(Debug)]
pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `ascprof` in `directory`. `arguments` is split at whitespace.
pub fn run_ascprof(directory: &Path, arguments: &str) -> CommandOutput {
    run_with_arguments(directory, arguments.split_whitespace())
}

/// Runs `ascprof` in `directory`.
pub fn run_with_arguments<'a>(
    directory: &Path,
    arguments: impl Iterator<Item = &'a str>,
) -> CommandOutput {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ascprof"));
    command.current_dir(directory).args(arguments);
    let output = command.output().unwrap();
    CommandOutput {
        status: output.status.code().expect("the process was not terminated by a signal"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Runs `ascprof`, asserts that it exits with status 0, and returns its standard output.
#[track_caller]
pub fn run_successfully(directory: &Path, arguments: &str) -> String {
    let output = run_ascprof(directory, arguments);
    assert_eq!(output.status, 0, "{arguments}: {output:?}");
    output.stdout
}

/// Writes the dump of `rank` for `scenario` to `parent/name`.
pub fn write_training_dump(
    parent: &Path,
    name: &str,
    scenario: TrainingScenario,
    rank: u32,
) -> PathBuf {
    let setup = DumpConfig { rank: Some(rank), ..DumpConfig::new(5) };
    let generated_path = scenario.write_dump(parent, setup).unwrap();
    let path = parent.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::rename(generated_path, &path).unwrap();
    path
}

/// Returns a temporary directory and the path of the dump `dump` in it.
pub fn create_dump() -> (TempDir, PathBuf) {
    let root = tempfile::tempdir().unwrap();
    let dump = write_training_dump(root.path(), "dump", TrainingScenario::default(), 0);
    (root, dump)
}

/// Returns the sorted relative paths of the files under `root`.
pub fn list_files(root: &Path) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in root.read_dir().unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            for relative_path in list_files(&entry.path()) {
                paths.push(format!("{name}/{relative_path}"));
            }
        } else {
            paths.push(name);
        }
    }
    paths.sort();
    paths
}

/// Returns the contents of the files under `root`, by relative path.
pub fn read_files(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut contents = BTreeMap::new();
    for path in list_files(root) {
        let bytes = fs::read(root.join(&path)).unwrap();
        contents.insert(path, bytes);
    }
    contents
}
