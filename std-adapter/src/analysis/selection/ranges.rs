//! Finds the device time of named ranges.

use std::collections::BTreeSet;
use std::ops::Range;

use ascprof_core::time::Nanos;

use crate::base::span::{TimeWindows, extend_interval};
use crate::dataset::{Dataset, DeviceDataset, LaunchSource, QueueRequestRow};

/// Returns the mstx ranges called `name`. If there are none, returns for each `record_function`
/// range of that name the time from the first operation that it launched to the last.
pub(super) fn find_named_ranges(
    dataset: &dyn Dataset,
    device: &dyn DeviceDataset,
    name: &str,
) -> Vec<Range<Nanos>> {
    let Some(name) = dataset.strings().find(name) else { return Vec::new() };
    let marks = device.marks().unwrap_or_default();
    let mark_ranges: Vec<_> =
        marks.iter().filter(|mark| mark.name == name).map(|mark| mark.time_range).collect();
    if !mark_ranges.is_empty() {
        return mark_ranges;
    }
    let torch_ops = dataset.torch_ops().unwrap_or_default();
    let host_ranges = torch_ops.iter().filter(|op| op.name == name).map(|op| op.start..op.end);
    let host_windows = TimeWindows::new(host_ranges.collect());

    let calls = dataset.api_calls().unwrap_or_default();
    let requests: Vec<_> = dataset.queue_requests().unwrap_or_default().iter().collect();
    let mut device_ranges = vec![None; host_windows.0.len()];
    for operation in device.operations().unwrap_or_default().iter() {
        let LaunchSource::ApiCall { call_index, time } = operation.launch else { continue };
        let request = calls
            .get(call_index)
            .and_then(|call| QueueRequestRow::find_enclosing(&requests, &call));
        if let Some(index) =
            host_windows.find_index(request.map_or(time, |request| request.enqueue.start))
        {
            let time_range = operation.start..operation.end;
            extend_interval(device_ranges[index].get_or_insert(time_range.clone()), &time_range);
        }
    }
    device_ranges.into_iter().flatten().collect()
}

/// Returns the names of the mstx ranges, and of the torch ranges that are not operators.
pub(super) fn list_range_names(dataset: &dyn Dataset) -> BTreeSet<&str> {
    let strings = dataset.strings();
    let mut names = BTreeSet::new();
    for device in dataset.list_devices() {
        names.extend(device.marks().unwrap_or_default().iter().map(|mark| &strings[mark.name]));
    }
    // An operator encloses only its parts, so the search skips to its end.
    let mut operator_end = Nanos(i64::MIN);
    for op in dataset.torch_ops().unwrap_or_default().iter() {
        let name = &strings[op.name];
        if name.contains("::") {
            operator_end = operator_end.max(op.end);
        } else if op.start >= operator_end {
            names.insert(name);
        }
    }
    names
}
