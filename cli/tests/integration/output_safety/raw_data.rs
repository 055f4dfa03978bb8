//! Outputs that were made from raw data that is gone.

use std::fs;

use super::{
    FORMATS, assert_refuses, assert_succeeds, create_sliced_dump, export_unlisted, remove_files,
    write_capture,
};
use crate::common::{create_dump, list_files, run_ascprof};

#[test]
fn refuses_when_raw_data_is_gone() {
    for has_manifest in [true, false] {
        for name_part in ["node_basic_info", "stars_soc", "host/data"] {
            let (root, dump) = create_dump();
            assert_succeeds(root.path(), "export dump --format csv");
            if !has_manifest {
                remove_files(&dump, ".manifest");
            }
            remove_files(&dump, name_part);
            assert_refuses(root.path(), "export dump --format csv");
        }
    }
}

#[test]
fn refuses_when_slice_of_joined_data_is_gone() {
    for format in FORMATS.iter().filter(|format| !["timeline", "perfetto"].contains(format)) {
        for (kind, is_last) in
            [("ffts_profile", false), ("ffts_profile", true), ("tensor_info", false)]
        {
            let root = create_sliced_dump(3);
            let command = format!("export dump --format {format}");
            export_unlisted(root.path(), &command);
            let mut slices = list_files(root.path());
            slices.retain(|path| path.contains(kind) && !path.ends_with(".done"));
            assert!(slices.len() > 2, "{slices:?}");
            let slice_index = if is_last { slices.len() - 1 } else { 1 };
            let slice = slices.iter().find(|path| path.ends_with(&format!("slice_{slice_index}")));
            let path = root.path().join(slice.unwrap());
            fs::remove_file(format!("{}.done", path.display())).unwrap();
            fs::remove_file(path).unwrap();
            assert_refuses(root.path(), &command);
        }
    }
}

#[test]
fn refuses_when_only_values_of_one_format_would_be_lost() {
    let cases = [
        #[cfg(feature = "sqlite")]
        ("db", "tensor_info"),
        ("timeline", "hccl_op_info"),
        ("timeline", "lpmFreqConv"),
    ];
    for (format, name_part) in cases {
        let (root, dump) = create_dump();
        let command = format!("export dump --format {format}");
        export_unlisted(root.path(), &command);
        remove_files(&dump, name_part);
        assert_refuses(root.path(), &command);
    }
}

#[test]
fn refuses_loss_beyond_leading_records() {
    let root = create_sliced_dump(120);
    export_unlisted(root.path(), "export dump --format timeline");
    remove_files(root.path(), "lpmFreqConv");
    assert_refuses(root.path(), "export dump --format timeline");
}

#[test]
fn refuses_to_drop_links_of_vendor_communication_matrix() {
    let (root, dump) = create_dump();
    let path = dump.join("analyze/communication_matrix.json");
    let matrix = r#"{"allreduce@1": {"0-1": {"Transport Type": "HCCS"}}}"#;
    fs::create_dir(dump.join("analyze")).unwrap();
    fs::write(&path, matrix).unwrap();
    export_unlisted(root.path(), "analyze dump");

    fs::remove_dir_all(dump.join("analyze")).unwrap();
    fs::create_dir(dump.join("analyze")).unwrap();
    fs::write(&path, matrix).unwrap();
    remove_files(&dump, "hccl_info");
    assert_refuses(root.path(), "analyze dump");
}

#[test]
fn refuses_and_names_framework_file_that_is_gone() {
    for name in ["op_range", "op_mark", "python_tracer_func", "python_tracer_hash", "gc_record"] {
        let root = tempfile::tempdir().unwrap();
        let capture = write_capture(root.path(), "capture", 0);
        export_unlisted(root.path(), "export capture --format timeline");
        remove_files(&capture, name);
        let message = assert_refuses(root.path(), "export capture --format timeline");
        assert!(message.contains(&format!("FRAMEWORK/torch.{name}")), "{message}");
    }
}

#[test]
fn refuses_renamed_capture_without_framework() {
    let variants = [
        "",
        "--format timeline --gzip",
        #[cfg(feature = "sqlite")]
        "--format db",
    ];
    for flags in variants {
        let root = tempfile::tempdir().unwrap();
        let capture = write_capture(root.path(), "capture", 0);
        export_unlisted(root.path(), &format!("export capture {flags}"));
        fs::remove_dir_all(capture.join("FRAMEWORK")).unwrap();
        let message = assert_refuses(root.path(), "export capture");
        assert!(message.contains("FRAMEWORK"), "{message}");
    }
}

#[test]
fn replaces_slices_of_dump_whose_first_slice_aged_out() {
    let root = create_sliced_dump(3);
    remove_files(root.path(), "stars_soc.data.0.slice_0");
    let output = run_ascprof(root.path(), "export dump -o out --csv-rows 10 --split 20KB");
    assert_eq!(output.status, 3, "{output:?}");
    remove_files(root.path(), ".manifest");
    let output = run_ascprof(root.path(), "export dump -o out");
    assert_eq!(output.status, 3, "{output:?}");
    assert!(list_files(&root.path().join("out")).iter().all(|path| !path.contains("_slice_")));
}
