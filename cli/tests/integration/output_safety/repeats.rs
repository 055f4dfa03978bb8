//! Repeated exports of one dump, and the user's files beside them.

use std::fs;

use super::{
    FORMATS, assert_contains_outputs, assert_refuses, assert_succeeds, create_sliced_dump,
    export_unlisted, remove_files, write_capture,
};
use crate::common::{OP_SUMMARY, create_dump, list_files, read_files, run_ascprof};

#[test]
fn repeats_export_without_manifest_and_adds_no_file() {
    for selection in ["", "--steps 2"] {
        let (root, dump) = create_dump();
        assert_succeeds(root.path(), &format!("export dump {selection}"));
        remove_files(&dump, ".manifest");
        let expected = list_files(&dump);
        assert_succeeds(root.path(), &format!("export dump {selection}"));
        assert_eq!(list_files(&dump), expected);
    }
}

#[test]
fn removes_earlier_variants_and_keeps_similar_names() {
    let (root, dump) = create_dump();
    assert_succeeds(root.path(), "export dump");
    for path in ["backup_msprof_20260101000000.db", &OP_SUMMARY.replace("op_", "my_op_")] {
        fs::write(dump.join(path), "user data").unwrap();
    }
    let expected = read_files(&dump);
    assert_succeeds(root.path(), "export dump --gzip --split 20KB --csv-rows 50");
    assert!(!dump.join(OP_SUMMARY).exists());
    remove_files(&dump, ".manifest");
    #[cfg(feature = "sqlite")]
    for suffix in ["wal", "shm", "journal"] {
        fs::write(dump.join(format!("msprof_20260101000000.db-{suffix}")), "stale").unwrap();
    }
    assert_succeeds(root.path(), "export dump");
    assert_eq!(list_files(&dump), expected.keys().cloned().collect::<Vec<_>>());
    assert!(read_files(&dump) == expected);
}

#[test]
#[cfg(unix)]
fn refuses_symlink_at_output_name() {
    let (root, dump) = create_dump();
    fs::create_dir(dump.join("mindstudio_profiler_output")).unwrap();
    std::os::unix::fs::symlink(dump.join("host/info.json"), dump.join(OP_SUMMARY)).unwrap();
    assert_refuses(root.path(), "export dump --format csv");
}

#[test]
fn keeps_user_files_with_names_of_slices() {
    let root = tempfile::tempdir().unwrap();
    let output_directory = write_capture(root.path(), "capture", 0).join("ASCEND_PROFILER_OUTPUT");
    assert_succeeds(root.path(), "export capture");
    for name in ["trace_view_slice_3.json", "kernel_details_slice_3.csv", "task_time_slice_0.csv"] {
        fs::write(output_directory.join(name), "user data\n").unwrap();
    }
    let expected = read_files(&output_directory);
    assert_succeeds(root.path(), "export capture");
    assert!(read_files(&output_directory) == expected);
}

#[test]
fn replaces_trace_in_vendor_layout_in_output_directory() {
    let root = tempfile::tempdir().unwrap();
    write_capture(root.path(), "capture", 0);
    export_unlisted(root.path(), "export capture -o out");
    let path = root.path().join("out/ASCEND_PROFILER_OUTPUT/trace_view.json");
    let expected = fs::read_to_string(&path).unwrap();
    // The vendor writes one line, with or without spaces, and has events that we lack.
    let extra_event = r#"[{"ph":"X","ts":"1767225600999999.000"},"#;
    let compact_trace = format!("{extra_event}{}", expected[1..].replace('\n', ""));
    for trace in [compact_trace.replace("\":", "\": "), compact_trace] {
        fs::write(&path, trace).unwrap();
        assert_succeeds(root.path(), "export capture -o out");
        assert_eq!(fs::read_to_string(&path).unwrap(), expected);
    }
}

#[test]
#[cfg(feature = "sqlite")]
fn compares_counter_rows_only_with_databases_of_ascprof() {
    let root = create_sliced_dump(3);
    export_unlisted(root.path(), "export dump --format db");
    let path = root.path().join("dump/msprof_20260101000000.db");
    let mut database = fs::read(&path).unwrap();
    // Gives the existing database more counter rows than its replacement.
    let mut paths = list_files(root.path());
    paths.retain(|path| path.contains("ffts_profile") && !path.ends_with(".done"));
    remove_files(root.path(), &format!("ffts_profile.data.0.slice_{}", paths.len() - 1));
    assert_refuses(root.path(), "export dump --format db");

    // The vendor does not quote identifiers.
    let prefix = br#"CREATE TABLE ""#;
    while let Some(offset) = database.windows(prefix.len()).position(|bytes| bytes == prefix) {
        let quotes = database[offset..].iter_mut().filter(|byte| **byte == b'"');
        for quote in quotes.take(2) {
            *quote = b' ';
        }
    }
    fs::write(&path, database).unwrap();
    assert_succeeds(root.path(), "export dump --format db");
}

/// Exports `formats` without the slices from 3 on, and then restores those.
fn export_before_growth(root: &std::path::Path, formats: &str) {
    let mut later_slices = read_files(root);
    later_slices.retain(|path, _| {
        let index = path.trim_end_matches(".done").rsplit_once("slice_").map(|(_, index)| index);
        index.is_some_and(|index| index.parse::<u32>().unwrap() >= 3)
    });
    assert!(!later_slices.is_empty());
    for path in later_slices.keys() {
        fs::remove_file(root.join(path)).unwrap();
    }
    let output = run_ascprof(root, &format!("export dump -o out --format {formats}"));
    assert!(matches!(output.status, 0 | 3), "{output:?}");
    for (path, bytes) in later_slices {
        fs::write(root.join(path), bytes).unwrap();
    }
}

#[test]
fn replaces_outputs_of_dump_that_has_grown() {
    for has_manifest in [true, false] {
        let root = create_sliced_dump(6);
        let formats = FORMATS.join(",");
        export_before_growth(root.path(), &formats);
        if !has_manifest {
            remove_files(root.path(), ".manifest");
        }
        assert_succeeds(root.path(), &format!("export dump -o out --format {formats}"));
        assert_succeeds(root.path(), &format!("export dump -o full --format {formats}"));
        assert_contains_outputs(&root.path().join("out"), &root.path().join("full"));
    }
}

#[test]
fn removes_other_formats_from_before_growth() {
    let root = create_sliced_dump(6);
    export_before_growth(root.path(), "csv,json,perfetto");
    assert_succeeds(root.path(), "export dump -o out");
    assert_succeeds(root.path(), "export dump -o full");
    assert_eq!(list_files(&root.path().join("out")), list_files(&root.path().join("full")));
}
