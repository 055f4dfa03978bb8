//! The tables of the host: `api_calls` and `torch_ops`.

use std::ops::Range;
use std::sync::OnceLock;

use ascprof_core::time::Nanos;

use crate::base::span::enclose_intervals;
use crate::base::{Map, StringId};
use crate::dataset::{Dataset, DeviceDataset, LaunchSource};
use crate::table::{Cell, Table, table};

/// Decides which rows of the host are selected, since a dataset has all of them.
struct HostFilter<'a> {
    devices: Vec<&'a dyn DeviceDataset>,
    /// The time from the first launch of a selected operation to the last.
    launch_range: Option<Range<Nanos>>,
}

impl<'a> HostFilter<'a> {
    fn new(dataset: &'a dyn Dataset) -> Self {
        let devices = dataset.list_devices();
        let tables: Vec<_> = devices.iter().filter_map(|device| device.operations()).collect();
        let operations = tables.iter().flat_map(|operations| operations.iter());
        let launch_range =
            enclose_intervals(operations.filter_map(|operation| match operation.launch {
                LaunchSource::ApiCall { time, .. } => Some(time..time),
                _ => None,
            }));
        Self { devices, launch_range }
    }

    fn is_selected(&self, start: Nanos, end: Nanos) -> bool {
        self.devices.is_empty()
            || self.devices.iter().any(|device| device.is_selected(start))
            || (self.launch_range.as_ref())
                .is_some_and(|range| start <= range.end && range.start <= end)
    }
}

pub(super) fn declare_api_calls(dataset: &dyn Dataset) -> Table<'_> {
    let calls = dataset.api_calls().unwrap_or_default();
    let filter = HostFilter::new(dataset);
    table! {
        "api_calls", index < calls.index_count(), {
            let call = calls.get(index).filter(|call| filter.is_selected(call.start, call.end));
            let Some(call) = call else { return };
        }
        "name": Text = call.name,
        "thread": Integer = call.thread_id,
        "start_ns": Time = call.start,
        "duration_ns": Integer = call.duration_ns(),
    }
}

pub(super) fn declare_torch_ops<'a>(
    dataset: &'a dyn Dataset,
    shape_storage: &'a OnceLock<Map<StringId, String>>,
) -> Table<'a> {
    let ops = dataset.torch_ops().unwrap_or_default();
    let filter = HostFilter::new(dataset);
    let shapes = shape_storage.get_or_init(|| {
        let mut shapes = Map::default();
        for id in ops.iter().filter_map(|op| op.input_shapes) {
            shapes.entry(id).or_insert_with(|| dataset.strings()[id].replace(['\r', '\n'], ""));
        }
        shapes
    });
    table! {
        "torch_ops", index < ops.index_count(), {
            let op = ops.get(index).filter(|op| filter.is_selected(op.start, op.end));
            let Some(op) = op else { return };
            let shape_text = op.input_shapes.and_then(|id| shapes.get(&id));
        }
        "name": Text = op.name,
        "thread": Integer = op.thread_id,
        "start_ns": Time = op.start,
        "duration_ns": Integer = op.end.duration_since(op.start),
        "shapes": Text = shape_text.filter(|text| !text.is_empty()).map(|text| Cell::Text(text)),
    }
}
