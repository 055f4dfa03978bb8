//! Refuses to write beside the outputs of another dump, even where no file would be replaced.

use std::path::Path;

use super::capture::check_descriptions;
use super::create_refusal;
use super::manifest::Manifest;
use super::names::NamingScheme;
use super::raw_inputs::compute_dump_id;
use super::sample::{NANOS_PER_MICRO, SampleExtent, SlicedOutput};
use crate::base::Result;
use crate::profile::Profile;

const OTHER_DUMP_REASON: &str = "was exported from another dump";

/// Checks the names that tools read as the outputs of one dump: torch_npu's, those of `analyze`,
/// and msprof's with the stamp of `profile`.
pub(super) fn check_directory_owner(profile: &Profile, directory: &Path) -> Result<()> {
    let dump = profile.dump();
    let start_time = dump.primary_directory().start_time;
    let dump_id = compute_dump_id(dump);
    for scheme in [NamingScheme::Torch, NamingScheme::Analysis, NamingScheme::Msprof { start_time }]
    {
        let manifest = Manifest::read(&directory.join(scheme.format_manifest_name()), directory);
        if manifest.inputs.values().any(|inputs| inputs.dump_id != dump_id)
            && let Some((path, _)) = manifest.outputs.iter().find(|(_, record)| record.size > 0)
        {
            return Err(create_refusal(&directory.join(path), OTHER_DUMP_REASON));
        }
    }
    dump.capture().map_or(Ok(()), |capture| check_descriptions(capture, directory))
}

/// Checks that most of the leading times in `table` are start times of the tasks of `profile`.
pub(super) fn check_task_times(profile: &Profile, table: &SlicedOutput) -> Result<()> {
    if profile.is_partial() {
        return check_task_times(&profile.dump().profile()?, table);
    }
    let mut unmatched_times = table.read_sample(SampleExtent::LEADING_RECORDS)?.times;
    let max_unmatched_count = unmatched_times.len() / 2;
    let view = profile.view();
    let kernel_times = view.kernels().map(|kernel| kernel.times().start);
    let task_times = profile.linked.devices.iter().flat_map(|device| {
        device.tasks.iter().map(|task| device.clock.convert_timestamp(task.start))
    });
    for time in task_times.chain(kernel_times) {
        unmatched_times.remove(&(time.0.unsigned_abs() / NANOS_PER_MICRO));
        if unmatched_times.len() <= max_unmatched_count {
            break;
        }
    }
    match table.paths.first() {
        Some(path) if unmatched_times.len() > max_unmatched_count => Err(create_refusal(
            path,
            &format!("{OTHER_DUMP_REASON}, or from raw data that is gone"),
        )),
        _ => Ok(()),
    }
}
