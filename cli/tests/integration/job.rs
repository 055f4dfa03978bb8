//! Merged traces of jobs of many dumps.

#![cfg(unix)]

use std::fs;
use std::process::Command;

use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::scenario::{ParallelJobScenario, TrainingScenario};

use crate::common::{run_successfully, write_training_dump};

#[test]
fn merges_more_dumps_than_descriptor_limit() {
    let root = tempfile::tempdir().unwrap();
    let scenario = TrainingScenario { step_count: 1, layer_count: 1, ..Default::default() };
    for index in 0..40 {
        write_training_dump(root.path(), &format!("job/{index}"), scenario, 0);
    }
    run_successfully(root.path(), "export job --merge -o expected -j 1");

    let script = r#"ulimit -n 24 && exec "$0" export job --merge -o actual -j 2"#;
    let mut command = Command::new("sh");
    command.current_dir(root.path()).args(["-c", script, env!("CARGO_BIN_EXE_ascprof")]);
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(output.status.code(), Some(0));
    let [expected, actual] = ["expected", "actual"]
        .map(|directory| fs::read(root.path().join(directory).join("merged.pftrace")).unwrap());
    assert!(actual == expected, "the merged traces differ");
}

#[test]
fn reports_largest_clock_offset_of_dumps_and_exports() {
    let root = tempfile::tempdir().unwrap();
    let scenario = ParallelJobScenario {
        tensor_rank_count: 8,
        data_rank_count: 2,
        ..ParallelJobScenario::from_seed(0)
    };
    let dumps = scenario.write_dumps(&root.path().join("job"), &DumpConfig::new(5)).unwrap();
    let expected_millis = dumps[8].clock_offset_nanos.abs() as f64 / 1e6;
    run_successfully(root.path(), "export job -o exported --format db");
    for input in ["job", "exported"] {
        let output =
            run_successfully(root.path(), &format!("export {input} --merge -o {input}_trace"));
        let prefix = "Aligned the clocks of 8 of 16 dumps; the largest offset is ";
        let text = output.lines().find_map(|line| line.strip_prefix(prefix)).expect(&output);
        let actual_millis: f64 = text.trim_end_matches(" ms").parse().unwrap();
        assert!((actual_millis - expected_millis).abs() < 0.2, "{output}");
    }
    let output = run_successfully(root.path(), "export job --merge --rank 0,1 -o one_host");
    assert!(!output.contains("Aligned"), "{output}");
}
