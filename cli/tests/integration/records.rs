//! `ascprof records`.

use std::process::{Command, Output};

use serde_json::Value;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../std-adapter/sample");

fn run_records(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_ascprof")).arg("records").args(args).output().unwrap()
}

#[test]
fn prints_one_json_line_per_record() {
    let output = run_records(&[SAMPLE, "--kind", "kernels"]);
    assert_eq!(output.status.code(), Some(0));
    let text = String::from_utf8(output.stdout).unwrap();
    let kernels: Vec<Value> =
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(kernels.len() > 10);
    assert!(kernels.iter().all(|kernel| kernel["name"].is_string()));
    let followed = run_records(&[SAMPLE, "--kind", "kernels", "--follow", "--patience", "1s"]);
    assert_eq!(followed.status.code(), Some(0));
    assert_eq!(followed.stdout, text.as_bytes());
}

#[test]
fn rejects_unknown_kind_and_missing_directory() {
    assert_eq!(run_records(&[SAMPLE, "--kind", "nothing"]).status.code(), Some(2));
    let output = run_records(&["no-such-directory", "--kind", "logs", "--follow"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no-such-directory"));
}
