//! Outputs of another dump in the output directory.

use ascprof_benches::synth::scenario::TrainingScenario;

use super::{
    assert_refuses, assert_succeeds, create_job, export_unlisted, remove_files, write_capture,
};
use crate::common::{create_dump, write_training_dump};

#[test]
fn refuses_second_dump_with_equal_names() {
    for command in ["export", "analyze", "export --merge"] {
        let (root, _) = create_dump();
        write_training_dump(
            root.path(),
            "other",
            TrainingScenario { step_count: 2, ..TrainingScenario::default() },
            1,
        );
        assert_succeeds(root.path(), &format!("{command} dump -o out"));
        assert_refuses(root.path(), &format!("{command} other -o out"));
        remove_files(root.path(), ".manifest");
        assert_refuses(root.path(), &format!("{command} other -o out"));
    }
}

#[test]
fn refuses_other_dump_with_equal_tracks_over_or_beside_unlisted_outputs() {
    let cases = [
        ("--format perfetto", "--format perfetto"),
        ("--merge", "--merge"),
        ("--format csv", "--format csv --steps 1"),
        ("--format csv", "--format timeline"),
        #[cfg(feature = "sqlite")]
        ("--format db", "--format csv"),
    ];
    for (first_flags, second_flags) in cases {
        let (root, _) = create_dump();
        let scenario = TrainingScenario { seed: 1, step_count: 4, ..TrainingScenario::default() };
        write_training_dump(root.path(), "other", scenario, 0);
        export_unlisted(root.path(), &format!("export dump -o out {first_flags}"));
        assert_refuses(root.path(), &format!("export other -o out {second_flags}"));
        assert_succeeds(root.path(), &format!("export dump -o out {second_flags}"));
    }
}

#[test]
fn refuses_analysis_beside_export_of_other_dump() {
    let root = create_job();
    assert_succeeds(root.path(), "export job/0 -o out --format csv");
    assert_refuses(root.path(), "analyze job/1 -o out");
    assert_succeeds(root.path(), "analyze job/0 -o out");
}

#[test]
fn refuses_other_format_of_second_capture() {
    let root = tempfile::tempdir().unwrap();
    write_capture(root.path(), "first", 0);
    write_capture(root.path(), "second", 1);
    assert_succeeds(root.path(), "export first -o out --format csv");
    assert_refuses(root.path(), "export second -o out --format json");
    remove_files(root.path(), ".manifest");
    assert_refuses(root.path(), "export second -o out --format json");
    assert_succeeds(root.path(), "export first -o out --format json");
}
