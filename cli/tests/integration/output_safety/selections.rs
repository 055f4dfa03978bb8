//! Selections beside each other and beside the full export.

use std::fs;

use super::{
    FORMATS, assert_contains_outputs, assert_keeps, assert_succeeds, create_job,
    create_sliced_dump, export_unlisted, read_output_contents, remove_files, write_capture,
};
use crate::common::{create_dump, list_files, read_files};

#[test]
fn keeps_each_selection_and_gives_standard_names_to_full_export() {
    let commands = [
        "export dump --format csv",
        "analyze dump",
        "export dump --merge",
        "export capture",
        #[cfg(feature = "parquet")]
        "export dump --format parquet",
    ];
    for command in commands {
        let (root, _) = create_dump();
        write_capture(root.path(), "capture", 0);
        let output_directory = root.path().join("out");
        let mut expected_contents = Vec::new();
        for selection in ["--steps 1", "--steps 2", ""] {
            assert_succeeds(root.path(), &format!("{command} -o out {selection}"));
            expected_contents.extend(read_output_contents(&output_directory));
        }
        assert_keeps(&output_directory, &expected_contents, command);
        assert_succeeds(root.path(), &format!("{command} -o full"));
        assert_contains_outputs(&output_directory, &root.path().join("full"));

        let expected = read_files(&output_directory);
        for selection in ["--steps 1", "", "--steps 2"] {
            assert_succeeds(root.path(), &format!("{command} -o out {selection}"));
        }
        assert!(read_files(&output_directory) == expected, "{command}");
    }
}

#[test]
fn keeps_unlisted_selection_beside_another() {
    for format in FORMATS {
        let (root, _) = create_dump();
        let command = format!("export dump -o out --format {format}");
        export_unlisted(root.path(), &format!("{command} --steps 2"));
        let expected_contents = read_output_contents(&root.path().join("out"));
        assert_succeeds(root.path(), &format!("{command} --steps 3"));
        assert_keeps(&root.path().join("out"), &expected_contents, format);
    }
}

#[test]
fn replaces_unlisted_selection_with_full_export() {
    // The last step is beyond the leading records of the timelines.
    let root = create_sliced_dump(120);
    let command = format!("export dump -o out --format {}", FORMATS.join(","));
    export_unlisted(root.path(), &format!("{command} --steps 120"));
    assert_succeeds(root.path(), &command);

    write_capture(root.path(), "capture", 0);
    export_unlisted(root.path(), "export capture -o torch --steps 2");
    assert_succeeds(root.path(), "export capture -o torch");
}

#[test]
fn keeps_merged_trace_of_each_rank() {
    let root = create_job();
    for selection in ["--rank 0", "--rank 1", "", "--rank 0", ""] {
        assert_succeeds(root.path(), &format!("export job -o out --merge {selection}"));
    }
    let expected = [
        ".ascprof-merged.manifest",
        "merged.pftrace",
        "merged_rank_0.pftrace",
        "merged_rank_1.pftrace",
    ];
    assert_eq!(list_files(&root.path().join("out")), expected);

    export_unlisted(root.path(), "export job -o unlisted --merge --rank 1");
    assert_succeeds(root.path(), "export job -o unlisted --merge");
}

#[test]
fn keeps_full_timelines_beside_those_with_fewer_layers() {
    for has_manifest in [true, false] {
        let (root, dump) = create_dump();
        assert_succeeds(root.path(), "export dump --format timeline");
        if !has_manifest {
            remove_files(&dump, ".manifest");
        }
        let expected_contents = read_output_contents(&dump);
        for layers in [r#"{"cann": false}"#, r#"{"cann": true}"#] {
            fs::write(root.path().join("layers.json"), format!(r#"{{"json_process": {layers}}}"#))
                .unwrap();
            assert_succeeds(root.path(), "export dump --format timeline --reports layers.json");
            assert_keeps(&dump, &expected_contents, layers);
        }
        let expected = list_files(&dump);
        assert_succeeds(root.path(), "export dump --format timeline --reports layers.json");
        assert_eq!(list_files(&dump), expected);
    }
}

#[test]
fn does_not_take_files_of_another_writer_for_selection() {
    let root = tempfile::tempdir().unwrap();
    let output_directory = write_capture(root.path(), "capture", 0).join("ASCEND_PROFILER_OUTPUT");
    assert_succeeds(root.path(), "export capture -o selection --steps 1");
    export_unlisted(root.path(), "export capture -o full");
    assert_succeeds(root.path(), "export capture --steps 1");
    let full_directory = root.path().join("full/ASCEND_PROFILER_OUTPUT");
    for (path, bytes) in read_files(&full_directory) {
        fs::write(output_directory.join(path), bytes).unwrap();
    }
    for selection in ["--steps 1", "", "--steps 1"] {
        assert_succeeds(root.path(), &format!("export capture {selection}"));
        assert_contains_outputs(&output_directory, &full_directory);
        let selection_directory = root.path().join("selection/ASCEND_PROFILER_OUTPUT");
        assert_contains_outputs(&output_directory.join("steps_1"), &selection_directory);
    }
}

#[test]
#[cfg(feature = "sqlite")]
fn keeps_database_of_selection_that_a_viewer_enlarged() {
    let (root, dump) = create_dump();
    assert_succeeds(root.path(), "export dump --format db --steps 1");
    let path = dump.join("msprof_20260101000000.db");
    let mut bytes = fs::read(&path).unwrap();
    bytes.extend([0; 4096]);
    fs::write(&path, &bytes).unwrap();
    assert_succeeds(root.path(), "export dump --format db");
    assert_keeps(&dump, &[bytes], "the enlarged database");
}

#[test]
fn gives_same_names_with_and_without_id_of_only_model() {
    let (root, dump) = create_dump();
    assert_succeeds(root.path(), "export dump --format csv --iteration-id 2");
    let expected = list_files(&dump);
    assert_succeeds(root.path(), "export dump --format csv --model-id 4294967295 --iteration-id 2");
    assert_eq!(list_files(&dump), expected);
}
