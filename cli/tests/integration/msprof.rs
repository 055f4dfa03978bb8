//! msprof's flags, merged traces, completions and the top-level help.

use std::fs;
use std::path::Path;

use crate::common::{
    CommandOutput, list_files, read_files, run_ascprof, run_successfully, write_training_dump,
};
use ascprof_benches::synth::scenario::TrainingScenario;
use tempfile::TempDir;

/// Creates a directory with two identical dumps, `native` and `translated`.
fn create_dump_pair() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for name in ["native", "translated"] {
        write_training_dump(directory.path(), name, TrainingScenario::default(), 0);
    }
    directory
}

/// Exports the dump `translated` with a `--reports` file that contains the JSON members `switches`.
fn export_with_layers(directory: &Path, switches: &str) -> CommandOutput {
    let content = format!(r#"{{"json_process": {{{switches}}}}}"#);
    fs::write(directory.join("layers.json"), content).unwrap();
    run_ascprof(directory, "--export=on --output=translated --reports=layers.json")
}

/// Exports all dumps in `directory` with `flags`, and returns the paths of the outputs.
fn list_exported_files(directory: &Path, flags: &str) -> Vec<String> {
    let output_directory = tempfile::tempdir().unwrap();
    let output_path = output_directory.path();
    run_successfully(directory, &format!("export . -o {} {flags}", output_path.display()));
    let mut paths = list_files(output_path);
    paths.retain(|path| !path.ends_with(".manifest"));
    paths
}

#[test]
fn parsing_flags_write_same_files_as_native_commands() {
    let cases = [
        ("export", "--export=on", ""),
        ("export", "--export on --type=text --summary-format=csv --query=off --clear=off", ""),
        #[cfg(feature = "sqlite")]
        ("export --format csv,timeline,db,json", "--export=on --summary-format=json", ""),
        ("export", "--type=all --export=on --clear=on", "--clear=on deletes nothing"),
        #[cfg(feature = "sqlite")]
        ("export --format db", "--export=on --type=db", ""),
        #[cfg(feature = "sqlite")]
        ("export --format db", "--export=on --type=db --summary-format=json", "has no effect"),
        (
            "export --model-id 4294967295 --iteration-id 2",
            "--export=on --model-id=4294967295 --iteration-id=2",
            "",
        ),
        ("analyze", "--analyze=on --rule=communication,communication_matrix", ""),
        ("analyze", "--analyze=on --rule=communication", "--rule has no effect"),
        ("analyze", "--analyze=on --type=db", "--type has no effect"),
        ("analyze", "--analyze=on --iteration-id=2", "--iteration-id needs --export=on"),
        ("info", "--query=on --python-path=python3", "--python-path has no effect"),
        ("info", "--parse=on", "--parse=on writes nothing"),
    ];
    for (command, flags, note) in cases {
        let directory = create_dump_pair();
        let raw_files = read_files(&directory.path().join("translated"));
        let native = run_ascprof(directory.path(), &format!("{command} native"));
        let translated = run_ascprof(directory.path(), &format!("{flags} --output=translated"));
        assert_eq!((native.status, translated.status), (0, 0), "{translated:?}");
        assert_eq!(translated.stdout.replace("translated", "native"), native.stdout);
        assert!(translated.stderr.contains(note), "{translated:?}");
        assert_eq!(translated.stderr.is_empty(), note.is_empty(), "{translated:?}");
        let actual_files = read_files(&directory.path().join("translated"));
        assert!(actual_files == read_files(&directory.path().join("native")), "{flags}");
        assert!(
            raw_files.iter().all(|(path, bytes)| actual_files.get(path) == Some(bytes)),
            "{flags}"
        );
    }
}

#[test]
fn rejects_unsupported_flags_before_writing() {
    const COLLECTION_HINT: &str = "Collect with the vendor's msprof";
    let directory = create_dump_pair();
    for (flags, message) in [
        ("--application=./train", COLLECTION_HINT),
        ("--output=translated --aic-metrics=Memory python3 train.py --epochs 2", COLLECTION_HINT),
        ("--output=translated --export=on --sys-hardware-mem on", COLLECTION_HINT),
        ("--output=translated python3 train.py --epochs 2", COLLECTION_HINT),
        ("--output=translated --export=off", COLLECTION_HINT),
        ("--output=translated --export=on --analyze=on", "only one of"),
        ("--output=translated --export=on --modelid=1", "'--model-id'"),
        ("--output=translated --export=yes", "on, off"),
        ("--export=on", "--output <DIR>"),
    ] {
        let output = run_ascprof(directory.path(), flags);
        assert_eq!(output.status, 2, "{flags}: {output:?}");
        assert!(output.stderr.contains(message), "{flags}: {output:?}");
    }
    assert!(
        read_files(&directory.path().join("translated"))
            == read_files(&directory.path().join("native"))
    );
}

#[test]
fn reports_file_selects_timeline_layers() {
    let directory = create_dump_pair();
    assert_eq!(
        export_with_layers(
            directory.path(),
            r#""ascend": true, "cann": false, "disk_usage": true"#
        )
        .status,
        0
    );
    let entries =
        directory.path().join("translated/mindstudio_profiler_output").read_dir().unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let timelines: Vec<_> = paths.filter(|path| path.extension().unwrap() == "json").collect();
    let [timeline] = &timelines[..] else { panic!("{timelines:?}") };
    let events: Vec<serde_json::Value> =
        serde_json::from_slice(&fs::read(timeline).unwrap()).unwrap();
    let processes = events.iter().filter(|event| event["name"] == "process_name");
    let process_names: Vec<_> = processes.map(|event| &event["args"]["name"]).collect();
    assert_eq!(process_names, ["Ascend Hardware"]);

    let output = export_with_layers(directory.path(), r#""cann": "yes""#);
    assert_eq!(output.status, 1);
    assert!(output.stderr.contains("layers.json: `cann` is neither"), "{output:?}");
}

#[test]
fn expands_tilde_in_output_path() {
    let home = create_dump_pair();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ascprof"));
    let output =
        command.env("HOME", home.path()).args(["--query=on", "--output=~/translated"]).output();
    assert_eq!(output.unwrap().status.code(), Some(0));
}

#[test]
fn merged_trace_replaces_per_dump_traces() {
    let directory = create_dump_pair();
    let root = directory.path();
    assert_eq!(list_exported_files(root, "--merge"), ["merged.pftrace"]);
    assert_eq!(list_exported_files(root, "--merge --format perfetto"), ["merged.pftrace"]);
    assert_eq!(list_exported_files(root, "--format perfetto").len(), 2);
    assert_eq!(
        list_exported_files(root, "--merge --format csv")[1..],
        list_exported_files(root, "--format csv")
    );
}

#[test]
fn completions_include_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run_successfully(".".as_ref(), &format!("completions {shell}"));
        assert!(script.contains("analyze") && script.contains("csv-rows"), "{shell}");
    }
}

#[test]
fn help_has_examples_and_exit_statuses() {
    let help = run_successfully(".".as_ref(), "--help");
    assert!(help.contains("Examples:") && help.contains("4  diff"), "{help}");
    assert!(run_successfully(".".as_ref(), "--export=on --help").contains("--summary-format"));
}
