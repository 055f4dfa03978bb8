//! Checks the importers on an export with edited files.

#![no_main]

use std::sync::LazyLock;

use ascprof_fuzz::bases::{self, DumpFiles};
use ascprof_fuzz::{edit, exports};
use ascprof_std::answer::{JobSummary, Summary};
use ascprof_std::{Job, Result, Selection, report};
use libfuzzer_sys::fuzz_target;

static EXPORTS: LazyLock<Vec<DumpFiles>> =
    LazyLock::new(|| exports::export_bases(&bases::build_all()));

fuzz_target!(
    init: {
        rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
        LazyLock::force(&EXPORTS);
    },
    |input: &[u8]| {
        if let [export_index, edits @ ..] = input {
            check_export(&EXPORTS[usize::from(*export_index) % EXPORTS.len()], edits);
        }
    }
);

fn check_export(original_files: &DumpFiles, edits: &[u8]) {
    let mut files = original_files.clone();
    edit::apply_edits(&mut files, edits);
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().join("export");
    exports::write_files(&root, &files);
    let is_modified = files != *original_files;
    if let Err(error) = summarize_inputs(&root, is_modified) {
        assert!(is_modified, "an unmodified export is rejected: {error}");
        assert!(error.path().starts_with(&root), "no file is named: {error}");
    }
}

fn summarize_inputs(root: &std::path::Path, is_modified: bool) -> Result<()> {
    let selection = Selection::default();
    let job = Job::open(root, &selection)?;
    for input in job.inputs() {
        let loaded = input.clone()?.load(&selection)?;
        for damage in loaded.damage() {
            assert!(is_modified && damage.file.starts_with(root), "{damage}");
        }
        let summary = loaded.with_dataset(&selection, |dataset| Summary::of(dataset))?;
        report::render_html(&JobSummary::merge(vec![summary]), "export");
    }
    Ok(())
}
