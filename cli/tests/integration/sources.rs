//! `ascprof sources`, and the page that is generated from the same registry.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::process::Command;

use ascprof_std::source::{Source, SourceLocation, Verification};
use serde_json::{Value, json};

const PAGE_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/sources.md");
const REGENERATE_COMMAND: &str = "UPDATE_DOCS=1 cargo test -p ascprof --test integration sources::";

fn run_sources(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_ascprof"))
        .arg("sources")
        .args(arguments)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(0));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn prints_registry_as_json() {
    let entries: Vec<Value> = serde_json::from_str(&run_sources(&["--json"])).unwrap();
    assert_eq!(entries.len(), Source::all().count());
    let roce = json!({
        "name": "roce", "files": ["roce.data"], "platforms": [0, 1, 5], "side": "device",
        "outputs": ["roce", "RoCE", "ROCE"], "replaces": ["ParsingRoceData"], "checked": "generated",
    });
    assert!(entries.contains(&roce));
}

#[test]
fn prints_one_line_per_source() {
    let text = run_sources(&[]);
    let names: Vec<_> = text.lines().skip(1).map(|line| line.split(' ').next().unwrap()).collect();
    let expected: Vec<_> = Source::all().map(|source| source.name).collect();
    assert_eq!(names, expected);
}

#[test]
fn source_names_are_unique() {
    let mut seen = BTreeSet::new();
    for source in Source::all() {
        assert!(seen.insert(source.name), "duplicate source name: {}", source.name);
    }
}

fn format_code_list(names: &[&str]) -> String {
    let items: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    items.join(", ")
}

fn format_platforms(platforms: &[u8]) -> String {
    if platforms.len() == ascprof_std::core::chip::Chip::ALL.len() {
        return "all".into();
    }
    let items: Vec<_> = platforms.iter().map(u8::to_string).collect();
    items.join(", ")
}

fn generate_page() -> String {
    let mut page = format!(
        "# Sources

A source is one kind of raw file. `ascprof sources --json` prints this list, and `ascprof info` names
the files of a dump that no source reads.

- **Files** are named without `aging.` or `unaging.`, the device and the slice. `#` matches a number,
  and `*` any text.
- **Platforms** are values of `platform_version` in `info.json`.
- **Outputs** are CSV files, timeline tracks and database tables.
- **Replaces** names the msprof parsers that the source replaces.
- **Checked** is the strongest verification of its decoder: against msprof on a *real capture*,
  against msprof on *generated* dumps, or against separately computed values (*by hand*) where msprof exports none.

This page is generated from the registry: `{REGENERATE_COMMAND}`.

| Source | Side | Files | Platforms | Outputs | Replaces | Checked |
| --- | --- | --- | --- | --- | --- | --- |
"
    );
    for source in Source::all() {
        let location = match source.location {
            SourceLocation::Host => "host",
            SourceLocation::Device => "device",
            SourceLocation::Either => "either",
        };
        let verification = match source.verification {
            Verification::RealCapture => "real capture",
            Verification::Generated => "generated",
            Verification::Manual => "by hand",
        };
        let platforms = format_platforms(source.platforms);
        let files = format_code_list(source.file_patterns);
        let outputs = format_code_list(source.outputs);
        let replaces = format_code_list(source.replaced_parsers);
        let name = source.name;
        writeln!(
            page,
            "| {name} | {location} | {files} | {platforms} | {outputs} | {replaces} | {verification} |"
        )
        .unwrap();
    }
    page
}

#[test]
fn manual_page_matches_registry() {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE_PATH, generate_page()).unwrap();
    }
    let committed = std::fs::read_to_string(PAGE_PATH).unwrap();
    assert_eq!(committed, generate_page(), "docs/sources.md is stale: run `{REGENERATE_COMMAND}`");
}
