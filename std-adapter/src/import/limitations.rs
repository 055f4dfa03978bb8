//! Says what the files of a run cannot show.

use crate::dataset::{OwnedDataset, OwnedDevice};

/// Returns a sentence for each missing result. `is_timeline_only` says that the kernels are from a
/// timeline without a kernel table.
pub(super) fn list_limitations(dataset: &OwnedDataset, is_timeline_only: bool) -> Vec<String> {
    let devices = &dataset.devices;
    let has_operations = devices.iter().any(|device| !device.operations.is_empty());
    let lacks_start_times = devices.iter().any(|device| device.lacks_start_times);
    let has_tasks = devices.iter().any(|device| device.task_time_range.is_some());
    let conditions = [
        (
            lacks_start_times,
            "The kernels' start times are absent, or were rounded by a spreadsheet, so idle time, \
             overlap and steps are unknown. The original file has them.",
        ),
        (
            !has_operations && has_tasks,
            "An export has device tasks, but describes none as a kernel. If kernels ran, the \
             host's records of them were missing, and only the raw dump identifies them.",
        ),
        (
            !has_operations
                && !has_tasks
                && dataset.api_calls.is_empty()
                && dataset.torch_ops.is_empty(),
            "An export has no kernels, so only the exporter's totals are known for it. \
             kernel_details.csv, op_summary*.csv, the JSON timeline or the database has them.",
        ),
        (
            has_operations && !lacks_start_times && dataset.api_calls.is_empty(),
            "An export has no API calls, so the causes of its idle time are unknown. \
             The JSON timeline or the database has them.",
        ),
        (
            has_operations && is_timeline_only,
            "A JSON timeline has no operator types, shapes or core counters. \
             kernel_details.csv, op_summary*.csv or the database has them.",
        ),
        (
            devices.iter().any(lacks_collective_costs),
            "An export has no tasks of collectives, so their wait and transit times are unknown. \
             communication.json, the JSON timeline or the database has them at level 1.",
        ),
    ];
    conditions.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect()
}

fn lacks_collective_costs(device: &OwnedDevice) -> bool {
    !device.collectives.is_empty()
        && device.task_groups.is_empty()
        && device.reported_collectives.is_empty()
}
