//! Compares the contents of a PyTorch capture with the activities in `profiler_info.json`.

use std::path::PathBuf;

use super::launches::count_launches;
use crate::base::damage::{DamageCollector, Loss};
use crate::dump::{Dump, TORCH_OUTPUT_DIRECTORY, TorchCapture};
use crate::input::InputPath;
use crate::source::Source;

const RANGES_FILE: &str = "torch.op_range";

/// The model's parameters, which torch_npu uses only for its memory timeline. No output omits data
/// without them.
const PARAMETERS_FILE: &str = "torch.param_tensor_info";

/// Pairs of files in `FRAMEWORK`: data in the first implies data in the second.
const IMPLIED_FILES: &[(&str, &str)] = &[
    ("torch.op_mark", RANGES_FILE),
    ("torch.python_tracer_func", "torch.python_tracer_hash"),
    ("torch.python_tracer_hash", "torch.python_tracer_func"),
];

pub(super) fn report_missing_inputs(dump: &Dump, damage: &DamageCollector) {
    let Some(capture) = dump.capture() else { return };
    let framework = capture.framework_directory();
    let has_dump = dump.primary_directory().path != framework;
    if !has_dump && has_activity(capture, "NPU") {
        damage.report_file(&capture.path().join("PROF_*"), Loss::MissingSource);
    }
    if !capture.has_framework() {
        if has_activity(capture, "CPU") && !was_simplified(capture) {
            damage.report_file(&framework, Loss::MissingSource);
        }
        return;
    }
    let Ok(files) = framework.list() else {
        return damage.report_file(&framework, Loss::UnreadableInput);
    };
    for file in
        files.iter().filter(|file| is_read(file) && (!file.is_file() || file.is_unreadable_file()))
    {
        damage.report_file(file, Loss::UnreadableInput);
    }
    for (evidence, implied) in IMPLIED_FILES {
        if has_data(&framework.join(evidence)) && !has_data(&framework.join(implied)) {
            damage.report_file(&framework.join(implied), Loss::MissingSource);
        }
    }
    // The directory is created at the start, and stays empty if no operator runs.
    if has_activity(capture, "CPU") && !files.iter().any(has_data) && has_launched_work(dump) {
        damage.report_file(&framework.join(RANGES_FILE), Loss::MissingSource);
    }
}

impl Dump {
    /// Lists the files in `FRAMEWORK` that no source reads, such as MindSpore's.
    pub(crate) fn list_unread_framework_files(&self) -> Vec<PathBuf> {
        let files = self.capture().and_then(|capture| capture.framework_directory().list().ok());
        let mut files = files.unwrap_or_default();
        files.retain(|file| !is_read(file) && !is_hidden(file) && !file.ends_with(PARAMETERS_FILE));
        files.sort();
        files.into_iter().map(PathBuf::from).collect()
    }
}

/// Whether `ProfilerActivity.NAME` was requested.
fn has_activity(capture: &TorchCapture, name: &str) -> bool {
    let activities = capture.get_config_value("common_config", "activities").as_array();
    let mut names = activities.into_iter().flatten().filter_map(|activity| activity.as_str());
    names.any(|activity| activity.rsplit('.').next() == Some(name))
}

/// Whether torch_npu may have deleted `FRAMEWORK` after exporting it.
fn was_simplified(capture: &TorchCapture) -> bool {
    let output_directory = capture.input_path().join(TORCH_OUTPUT_DIRECTORY);
    let outputs = output_directory.list().unwrap_or_default();
    // An export by this program leaves a manifest, and has the operators only if they existed.
    let has_foreign_outputs = !outputs.is_empty()
        && !has_manifest(capture.input_path())
        && !has_manifest(&output_directory);
    *capture.get_config_value("experimental_config", "_data_simplification") != false
        && (has_foreign_outputs || output_directory.join("operator_details.csv").exists())
}

fn has_manifest(directory: &InputPath) -> bool {
    let paths = directory.list().unwrap_or_default();
    paths.iter().any(|path| path.extension().is_some_and(|extension| extension == "manifest"))
}

fn has_launched_work(dump: &Dump) -> bool {
    count_launches(dump.primary_directory()).values().any(|launches| launches.has_work)
}

fn has_data(file: &InputPath) -> bool {
    file.get_size().is_ok_and(|size| size > 0)
}

fn is_read(file: &InputPath) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    Source::all().any(|source| source.matches_kind(&name))
}

fn is_hidden(file: &InputPath) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
