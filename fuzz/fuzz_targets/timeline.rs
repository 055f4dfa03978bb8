//! Reads any bytes as a JSON timeline, into a dataset and into a Perfetto trace.

#![no_main]

use std::fs;

use ascprof_std::dataset::{Activity, Dataset};
use ascprof_std::{Export, Format, Job, JobInput, Selection};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &[u8]| {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("trace_view.json");
    fs::write(&path, text).unwrap();
    let selection = Selection::default();
    let Ok(job) = Job::open(&path, &selection) else { return };
    let [Ok(JobInput::Export(run))] = job.inputs() else { return };
    match run.load() {
        Ok((dataset, damage)) => {
            assert!(damage.iter().all(|damage| damage.file == path));
            check_dataset(&dataset);
        }
        Err(error) => assert_eq!(error.path(), path),
    }
    let mut export = Export::default();
    export.formats = &[Format::Perfetto];
    if let Err(error) = export.convert(run, &selection, &directory.path().join("output"), None) {
        assert_eq!(error.path(), path);
    }
});

fn check_dataset(dataset: &dyn Dataset) {
    for device in dataset.list_devices() {
        let operations = device.operations().unwrap_or_default();
        assert!(operations.iter().all(|operation| operation.start <= operation.end));
        assert!(operations.iter().is_sorted_by_key(|operation| operation.start));
        assert!(device.activity_ranges(Activity::Free).is_sorted_by_key(|range| range.start));
    }
}
