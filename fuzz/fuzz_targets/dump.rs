//! Checks every reader on a base dump with edited files.

#![no_main]

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use ascprof_fuzz::bases::{self, BaseDump};
use ascprof_fuzz::edit;
use ascprof_fuzz::exports::write_files;
use ascprof_std::answer::{Diff, JobSummary, Summary};
use ascprof_std::damage::Damage;
use ascprof_std::export::{OutputFile, Progress};
use ascprof_std::raw::{self, Reader};
use ascprof_std::table::{Cell, ColumnKind, Table};
use ascprof_std::timeline::{Event, EventKind, Sink};
use ascprof_std::{Dump, Error, Export, Format, Selection, View, analyze, report};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use serde::de::IgnoredAny;

static BASES: LazyLock<Vec<BaseDump>> = LazyLock::new(bases::build_all);

fuzz_target!(
    init: {
        rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
        LazyLock::force(&BASES);
    },
    |input: &[u8]| {
        if let [base, options, edits @ ..] = input {
            check_dump(&BASES[usize::from(*base) % BASES.len()], *options, edits);
        }
    }
);

// Most of libFuzzer's mutations shift the bytes, which only exercises the framing. Therefore half
// of the mutations overwrite a field with an extreme value.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    const VALUES: [u64; 6] = [0, 1, u64::MAX, u64::MAX >> 1, 1 << 63, 1 << 62];
    let [choice, width_choice, low, high] = seed.to_le_bytes().map(usize::from);
    let width = [1, 2, 4, 4, 8, 8, 8, 8][width_choice % 8];
    // The first edit's bytes start at offset 10, and most fields are aligned.
    let offset = 10 + (high << 8 | low) % size.max(1) / width * width;
    match data[..size].get_mut(offset..offset + width) {
        Some(field) if choice < 128 => {
            field.copy_from_slice(&VALUES[choice % VALUES.len()].to_le_bytes()[8 - width..]);
            size
        }
        _ => fuzzer_mutate(data, size, max_size),
    }
});

/// `options` determines the selection, the kind of raw record to read, and whether to export.
fn check_dump(base: &BaseDump, options: u8, edits: &[u8]) {
    let mut files = base.files.clone();
    edit::apply_edits(&mut files, edits);
    let directory = tempfile::tempdir().unwrap();
    let root = &directory.path().join(&base.name);
    write_files(root, &files);

    let profile = match Dump::open(root).and_then(|dump| dump.profile()) {
        Ok(profile) => profile,
        Err(error) => {
            assert!(files != base.files, "an unmodified dump is rejected: {error}");
            return check_error(&error, root);
        }
    };
    assert!(files != base.files || profile.damage().is_empty(), "{:?}", profile.damage());
    check_damage(profile.damage(), root);
    serde_json::to_string(&profile.dump().info().unwrap()).unwrap();

    let view = profile.select(&create_selection(options)).unwrap_or_else(|_| profile.view());
    assert!(view.kernels().all(|kernel| kernel.duration() >= 0));
    assert!(view.iterations().all(|step| step.duration() >= 0));
    for table in view.summaries().iter().chain(&view.database()) {
        check_table(table);
    }
    for track in view.timeline() {
        for batch in track.batches() {
            batch.emit(&mut DurationChecker);
        }
    }
    for device in view.devices().iter() {
        _ = device.analysis().total();
    }
    let job = check_summary(&view);

    if let Some(&kind) = raw::Kind::ALL.get(usize::from(options % 16)) {
        check_raw_records(root, kind);
    }
    if options.is_multiple_of(3) {
        check_export(&view, &directory.path().join("out"));
        report::render_html(&job, &base.name);
    }
}

fn create_selection(options: u8) -> Selection {
    let mut selection = Selection::default();
    match options / 16 {
        13 => selection.steps = Some(1..=1),
        14 => selection.range = Some("range".into()),
        15 => selection.window = Some(Duration::from_micros(150)..Duration::from_millis(2)),
        _ => {}
    }
    selection
}

fn check_error(error: &Error, root: &Path) {
    assert!(error.to_string().contains(root.to_str().unwrap()), "no file is named: {error}");
}

fn check_damage(entries: &[Damage], root: &Path) {
    for damage in entries {
        assert!(damage.count > 0 && damage.file.starts_with(root), "{damage}");
    }
}

/// Checks that rows are complete, cells match their column's kind, and keys are unique.
fn check_table(table: &Table<'_>) {
    let mut cells = Vec::new();
    for batch in table.batches() {
        batch.append_cells(&mut cells);
    }
    assert_eq!(cells.len() % table.columns.len(), 0, "{} has a partial row", table.name);
    let mut keys = HashSet::new();
    for (&cell, column) in cells.iter().zip(table.columns.iter().cycle()) {
        let is_valid = match (column.kind, cell) {
            (ColumnKind::Key, Cell::Integer(key)) => keys.insert(key),
            (ColumnKind::Key, _) => false,
            (_, Cell::Null | Cell::Blank)
            | (ColumnKind::Integer, Cell::Integer(_) | Cell::Bits(_))
            | (
                ColumnKind::Real | ColumnKind::Numeric,
                Cell::Real(_) | Cell::Rounded(_) | Cell::Integer(_),
            )
            | (ColumnKind::Time, Cell::Time(_))
            | (ColumnKind::Duration, Cell::Duration(_))
            | (ColumnKind::Text, _) => true,
            _ => false,
        };
        assert!(is_valid, "{} has {cell:?} in {column:?}", table.name);
    }
}

struct DurationChecker;

impl Sink for DurationChecker {
    fn add_event(&mut self, event: &Event<'_>) {
        assert!(!matches!(event.kind, EventKind::Slice(..0)), "{event:?} ends before it starts");
    }
}

/// Checks that a summary can be serialized, deserialized and merged, as across machines.
fn check_summary(view: &View<'_>) -> JobSummary {
    let summary = Summary::of(view);
    let received = serde_json::from_str(&serde_json::to_string(&summary).unwrap()).unwrap();
    let job = JobSummary::merge(vec![summary, received]);
    assert!(
        Diff::between(&job, &job).find_regressions(0.01).is_none_or(|slower| slower.is_empty())
    );
    job
}

fn check_raw_records(root: &Path, kind: raw::Kind) {
    let mut reader = Reader::open(root, kind).unwrap();
    for record in &mut reader {
        match record {
            Ok(record) => _ = serde_json::to_string(&record).unwrap(),
            Err(error) => check_error(&error, root),
        }
    }
    check_damage(&reader.take_damage(), root);
}

/// Checks that `view` exports in every format, and that independent parsers accept the files.
fn check_export(view: &View<'_>, output_directory: &Path) {
    let mut export = Export::default();
    export.formats = Format::ALL;
    let mut files = export.write(view, output_directory).unwrap();
    files.extend(analyze::write(view, output_directory, &Progress::default()).unwrap());
    for OutputFile { path, .. } in files {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("csv") => {
                let text = fs::read_to_string(&path).unwrap();
                for row in csv::Reader::from_reader(text.as_bytes()).records() {
                    row.unwrap();
                }
            }
            // The metadata files of a PyTorch capture are copied verbatim.
            _ if path.file_name().unwrap().as_encoded_bytes().starts_with(b"profiler_") => {}
            Some("json") => {
                let text = fs::read_to_string(&path).unwrap();
                serde_json::from_str::<IgnoredAny>(&text).unwrap();
            }
            _ => {}
        }
    }
}
