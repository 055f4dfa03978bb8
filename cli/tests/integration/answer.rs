//! `ascprof summary`, `report` and `diff`.

use std::fs;
use std::path::Path;

use crate::common::{run_ascprof, run_successfully, write_training_dump};
use ascprof_benches::synth::scenario::TrainingScenario;
use ascprof_benches::synth::{DumpConfig, DumpWriter, KernelSpec};
use serde_json::Value;
use tempfile::TempDir;

/// Writes two jobs of four ranks: `even`, and `slow`, in which rank 2 is a straggler.
fn write_jobs() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, slow_rank) in [("even", None), ("slow", Some(2))] {
        for rank in 0..4 {
            let job = TrainingScenario { rank_count: 4, slow_rank, ..TrainingScenario::default() };
            write_training_dump(root.path(), &format!("{name}/{rank}"), job, rank);
        }
    }
    root
}

fn run_json(directory: &Path, arguments: &str) -> Value {
    serde_json::from_str(&run_successfully(directory, arguments)).unwrap()
}

#[test]
fn summary_fits_one_screen_and_reports_straggler() {
    let root = write_jobs();
    let output = run_ascprof(root.path(), "summary slow");
    assert_eq!((output.status, &*output.stderr), (0, ""));
    assert!(output.stdout.contains("Stragglers     rank 2 (slow kernels, "), "{}", output.stdout);
    assert!(output.stdout.lines().count() <= 40, "{}", output.stdout);
    assert!(output.stdout.lines().nth(2).unwrap().starts_with("Verdict"), "{}", output.stdout);
    // Only the names in the kernel table, which a pipe receives in full, may exceed the width.
    for section in output.stdout.split("\n\n").filter(|section| !section.starts_with("KERNEL")) {
        assert!(section.lines().all(|line| line.chars().count() <= 120), "{section}");
    }
    assert!(run_successfully(root.path(), "summary even").contains("Stragglers     none"));

    let summary = run_json(root.path(), "summary slow --json --steps 2..3 --rank 1,2 -j 1");
    assert_eq!(summary["straggler"]["rank"], 2);
    assert_eq!(summary["step_time"]["count"], 2);
    assert_eq!(summary["ranks"].as_array().unwrap().len(), 2);
    assert_eq!(summary, run_json(root.path(), "summary slow --json --steps 2..3 --rank 1,2 -j 4"));
}

#[test]
fn summary_of_many_ranks_fits_one_screen() {
    let root = tempfile::tempdir().unwrap();
    for rank in 0..24 {
        let job = TrainingScenario { rank_count: 24, slow_rank: Some(17), ..Default::default() };
        write_training_dump(root.path(), &rank.to_string(), job, rank);
    }
    let screen = run_successfully(root.path(), "summary .");
    assert!(screen.lines().count() <= 40 && screen.contains("slow kernels\n"), "{screen}");
}

#[test]
fn kernel_flags_apply_to_summary_and_diff() {
    let root = write_jobs();
    let [all_runs, later_runs] = [0, 1].map(|skip_count| {
        let flags = format!("--kernel MatMulV2$ --skip {skip_count} --peak-tflops 900");
        run_json(root.path(), &format!("summary even --json {flags}"))
    });
    assert_eq!(later_runs["op_types"].as_array().unwrap().len(), 1);
    let run_count = all_runs["kernels"][0]["count"].as_u64().unwrap();
    assert_eq!(later_runs["kernels"][0]["count"], run_count - 4);
    assert_eq!(later_runs["roofline"]["peaks"][0]["tflops"], 900.0);
    let diff = run_json(root.path(), "diff even slow --json --kernel MatMulV2$");
    assert_eq!(diff["op_types"].as_array().unwrap().len(), 1);
    for flag in ["--kernel (", "--peak-tflops 0", "--peak-bandwidth NaN"] {
        assert_eq!(run_ascprof(root.path(), &format!("report even {flag}")).status, 2);
    }
}

#[test]
fn threshold_determines_diff_exit_status() {
    let root = write_jobs();
    for (arguments, status) in [
        ("diff even slow", 0),
        ("diff even slow --threshold 5", 4),
        ("diff even slow --threshold 5% --json", 4),
        ("diff even slow --threshold 50", 0),
        ("diff slow even --threshold 5", 0),
        ("diff even even --threshold 0", 0),
        ("diff even slow --threshold NaN", 2),
        ("diff even absent --threshold 5", 1),
    ] {
        let output = run_ascprof(root.path(), arguments);
        assert_eq!(output.status, status, "{arguments}: {output:?}");
        assert_eq!(output.stderr.contains("over 5%: median step +"), status == 4);
    }
    assert!(run_successfully(root.path(), "diff --help").contains("Exit status 4"));
}

#[test]
fn diff_names_slower_rank_in_every_format() {
    let root = write_jobs();
    let screen = run_successfully(root.path(), "diff even slow");
    assert!(screen.contains("Slower rank    rank 2 computing is "), "{screen}");
    assert!(screen.contains("they wait in collectives"), "{screen}");
    let markdown = run_ascprof(root.path(), "diff even slow --markdown --threshold 20");
    assert_eq!(markdown.status, 4);
    assert!(markdown.stdout.contains("- `rank 2 computing` +25.0%"), "{markdown:?}");

    let comparison = run_json(root.path(), "diff even even slow --json");
    assert_eq!(comparison["paths"], serde_json::json!(["even", "even", "slow"]));
    assert_eq!(comparison["diffs"][0]["slower_ranks"], serde_json::json!([]));
    assert_eq!(comparison["diffs"][1]["slower_ranks"][0]["rank"], 2);
    let gated = run_ascprof(root.path(), "diff even even slow --threshold 5");
    assert_eq!(gated.status, 4);
    assert!(gated.stdout.contains("3: SLOW"), "{gated:?}");
    assert!(gated.stderr.lines().all(|line| line.starts_with("over 5%: slow: ")), "{gated:?}");
}

#[test]
fn diff_refuses_path_with_several_runs() {
    let output = run_ascprof(write_jobs().path(), "diff even .");
    assert_eq!((output.status, &*output.stdout), (1, ""));
    for expected in ["contains 2 runs", "./even", "./slow"] {
        assert!(output.stderr.contains(expected), "{output:?}");
    }
}

#[test]
fn report_notes_failed_dump() {
    let root = write_jobs();
    fs::write(root.path().join("slow/3/host/info.json"), "{").unwrap();
    assert_eq!(run_ascprof(root.path(), "report slow -o page.html").status, 3);
    let page = fs::read_to_string(root.path().join("page.html")).unwrap();
    assert!(page.contains("1 of 4 dumps failed") && page.contains("the others wait for rank 2"));

    let output = run_ascprof(root.path(), "report even -o page.html/page.html");
    assert_eq!(output.status, 1, "{output:?}");
    assert!(output.stderr.starts_with("error: page.html"), "{output:?}");
    let output = run_ascprof(root.path(), "report even --steps 9");
    assert_eq!(output.status, 1, "{output:?}");
    assert!(!root.path().join("ascprof-report.html").exists(), "{output:?}");
}

#[test]
#[cfg(unix)]
fn report_replaces_existing_file_atomically() {
    let root = write_jobs();
    let page = root.path().join("page.html");
    let link = root.path().join("link.html");
    fs::write(&page, "earlier").unwrap();
    std::os::unix::fs::symlink(&page, &link).unwrap();

    // A file size limit simulates a full disk.
    let limited = "trap '' XFSZ; ulimit -f 1; exec \"$0\" report even -o page.html";
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", limited, env!("CARGO_BIN_EXE_ascprof")]).current_dir(root.path());
    assert_eq!(shell.output().unwrap().status.code(), Some(1));
    assert_eq!(fs::read_to_string(&page).unwrap(), "earlier");
    assert_eq!(root.path().read_dir().unwrap().count(), 4);

    assert_eq!(run_ascprof(root.path(), "report even -o link.html").status, 0);
    let piped = run_successfully(root.path(), "report even -o /dev/stdout");
    assert!(link.is_symlink() && piped.starts_with(&fs::read_to_string(&page).unwrap()));
    assert!(piped.starts_with("<!DOCTYPE html>"));
}

#[test]
fn escapes_kernel_names_in_terminal_and_html() {
    let root = tempfile::tempdir().unwrap();
    let mut dump = DumpWriter::create(root.path(), DumpConfig::new(5)).unwrap();
    dump.add_kernel(&KernelSpec::cube("\x1b[2J<b>", "<b>"), 2, 1_000_000..2_000_000);
    dump.finish().unwrap();
    let screen = run_successfully(root.path(), "summary .");
    assert!(screen.contains(r"\u{1b}[2J<b>") && !screen.contains('\x1b'), "{screen}");
    assert_eq!(run_ascprof(root.path(), "report .").status, 0);
    let page = fs::read_to_string(root.path().join("ascprof-report.html")).unwrap();
    assert!(page.contains("&lt;b&gt;") && !page.contains("<b>"));
}
