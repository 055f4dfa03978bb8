//! An export replaces or deletes only the files that it can regenerate.
//!
//! Outputs whose manifests are deleted stand for those of the first release.

mod other_dumps;
mod processes;
mod raw_data;
mod repeats;
mod report;
mod selections;

use std::fs;
use std::path::{Path, PathBuf};

use ascprof_benches::synth::scenario::TrainingScenario;
use ascprof_benches::synth::torch::TorchCaptureWriter;
use ascprof_benches::synth::{DumpConfig, KernelSpec};
use tempfile::TempDir;

use crate::common::{list_files, read_files, run_ascprof, write_training_dump};

/// The values of `--format` that this build has.
const FORMATS: &[&str] = &[
    "csv",
    "json",
    "timeline",
    "perfetto",
    #[cfg(feature = "sqlite")]
    "db",
    #[cfg(feature = "parquet")]
    "parquet",
];

/// Returns a temporary directory with the dump `dump`, whose raw files have several slices.
fn create_sliced_dump(step_count: u32) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let scenario = TrainingScenario { step_count, ..TrainingScenario::default() };
    let config = DumpConfig { rank: Some(0), slice_bytes: 2048, ..DumpConfig::new(5) };
    fs::rename(scenario.write_dump(root.path(), config).unwrap(), root.path().join("dump"))
        .unwrap();
    root
}

/// Returns a temporary directory with the dumps `job/0` and `job/1`, which have equal stamps.
fn create_job() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for rank in 0..2 {
        write_training_dump(root.path(), &format!("job/{rank}"), TrainingScenario::default(), rank);
    }
    root
}

/// Writes a PyTorch capture of the steps 1 and 2 to `parent/name`.
fn write_capture(parent: &Path, name: &str, rank: u32) -> PathBuf {
    const MS: u64 = 1_000_000;
    let config = DumpConfig { rank: Some(rank), ..DumpConfig::new(5) };
    let mut capture = TorchCaptureWriter::create(parent, config).unwrap();
    for (step, start) in [(1, MS), (2, 11 * MS)] {
        let kernel = KernelSpec::cube("mm", "MatMul");
        capture.dump.add_kernel(&kernel, 2, start + 5 * MS..start + 6 * MS);
        capture.write_queue_request(
            "mm",
            start + MS..start + 2 * MS,
            start + 2 * MS..start + 3 * MS,
        );
        capture.write_range("aten::mm", start + MS..start + 4 * MS);
        capture.write_python_call("train.py(1): step", start..start + 5 * MS);
        capture.write_garbage_collection(start + 7 * MS..start + 8 * MS);
        capture.write_range(&format!("ProfilerStep#{step}"), start..start + 9 * MS);
    }
    let path = parent.join(name);
    fs::rename(capture.finish().unwrap(), &path).unwrap();
    path
}

fn remove_files(root: &Path, name_part: &str) {
    let mut paths = list_files(root);
    paths.retain(|path| path.contains(name_part));
    assert!(!paths.is_empty(), "no path contains {name_part}");
    for path in paths {
        fs::remove_file(root.join(path)).unwrap();
    }
}

/// Runs a command that must succeed silently, and deletes all manifests.
#[track_caller]
fn export_unlisted(root: &Path, arguments: &str) {
    assert_succeeds(root, arguments);
    remove_files(root, ".manifest");
}

/// Returns the contents of the files under `directory`, apart from manifests, sorted.
fn read_output_contents(directory: &Path) -> Vec<Vec<u8>> {
    let mut files = read_files(directory);
    files.retain(|path, _| !path.ends_with(".manifest"));
    let mut contents: Vec<_> = files.into_values().collect();
    contents.sort();
    contents
}

/// Asserts that each of `expected_contents` is still in some file under `directory`.
#[track_caller]
fn assert_keeps(directory: &Path, expected_contents: &[Vec<u8>], context: &str) {
    let contents = read_output_contents(directory);
    assert!(expected_contents.iter().all(|bytes| contents.contains(bytes)), "{context}");
}

/// Asserts that `directory` has each output of `expected_directory` under the same name.
#[track_caller]
fn assert_contains_outputs(directory: &Path, expected_directory: &Path) {
    for (path, bytes) in read_files(expected_directory) {
        let is_equal = fs::read(directory.join(&path)).ok() == Some(bytes);
        assert!(is_equal || path.ends_with(".manifest"), "{path}");
    }
}

#[track_caller]
fn assert_succeeds(root: &Path, arguments: &str) {
    let output = run_ascprof(root, arguments);
    assert_eq!((output.status, output.stderr.as_str()), (0, ""), "{arguments}");
}

/// Returns the message of the refusal.
#[track_caller]
fn assert_refuses(root: &Path, arguments: &str) -> String {
    let expected = read_files(root);
    let output = run_ascprof(root, arguments);
    assert_eq!(output.status, 1, "{arguments}: {output:?}");
    assert!(output.stderr.contains("with -o"), "{arguments}: {output:?}");
    assert!(read_files(root) == expected, "{arguments} changed a file");
    output.stderr
}
