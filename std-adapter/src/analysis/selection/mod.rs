//! Applies a [`Selection`] to any dataset, and gives it inferred steps if it has no others.

mod adapter;
mod ranges;

use std::ops::Range;

use ascprof_core::time::Nanos;
use regex::Regex;

pub use self::adapter::SelectedDataset;
use super::repetition::{infer_steps, split_at_pattern};
use crate::base::error::EmptySelection;
use crate::base::parallel::try_map_items;
use crate::base::span::TimeWindows;
use crate::base::{Error, Result, format_list};
use crate::dataset::{Dataset, DeviceDataset, Selection, StepRow, StepSource};

/// The steps and time ranges that a selection gives on one device.
#[derive(Debug)]
pub(crate) struct DeviceSelection {
    pub device_id: u16,
    /// `None` if all times are selected.
    pub windows: Option<TimeWindows>,
    /// All steps of the device, if they are not the recorded ones.
    pub inferred_steps: Option<Vec<StepRow>>,
}

impl DeviceSelection {
    fn new(
        dataset: &dyn Dataset,
        device: &dyn DeviceDataset,
        selection: &Selection,
    ) -> Result<Self> {
        let inferred_steps = match &selection.step_pattern {
            Some(pattern) => Some(find_pattern_steps(dataset, device, pattern)?),
            None => infer_missing_steps(dataset, device),
        };
        let mut resolved = Self { device_id: device.device_id(), windows: None, inferred_steps };
        let mut conditions = Vec::new();
        conditions
            .extend(selection.locate_window(device.collection_start()).map(|range| vec![range]));
        if selection.filters_iterations() {
            conditions.push(resolved.find_step_ranges(device, selection));
        }
        if let Some(name) = &selection.range {
            conditions.push(ranges::find_named_ranges(dataset, device, name));
        }
        let conditions = conditions.into_iter().map(TimeWindows::new);
        resolved.windows = conditions.reduce(|left, right| left.intersect(&right));
        Ok(resolved)
    }

    /// Whether no time is selected.
    pub fn is_empty(&self) -> bool {
        self.windows.as_ref().is_some_and(|windows| windows.0.is_empty())
    }

    fn list_steps(&self, device: &dyn DeviceDataset) -> Vec<StepRow> {
        match &self.inferred_steps {
            Some(steps) => steps.clone(),
            None => device.steps().unwrap_or_default().iter().collect(),
        }
    }

    fn find_step_ranges(
        &self,
        device: &dyn DeviceDataset,
        selection: &Selection,
    ) -> Vec<Range<Nanos>> {
        let mut steps = self.list_steps(device);
        steps.retain(|step| selection.matches_iteration(step.model_id, step.number));
        steps.into_iter().map(|step| step.time_range).collect()
    }

    /// Returns the inferred steps that are selected.
    pub fn select_inferred_steps(&self, selection: &Selection) -> Option<Vec<StepRow>> {
        Some(self.select_steps(self.inferred_steps.clone()?, selection))
    }

    /// Returns the `steps` that match `selection` and overlap the windows.
    fn select_steps(&self, mut steps: Vec<StepRow>, selection: &Selection) -> Vec<StepRow> {
        steps.retain(|step| {
            selection.matches_iteration(step.model_id, step.number)
                && self
                    .windows
                    .as_ref()
                    .is_none_or(|windows| windows.overlaps(step.time_range.clone()))
        });
        steps
    }
}

/// Resolves `selection` on each selected device of `dataset`, which must be unrestricted.
pub(crate) fn resolve_selection(
    dataset: &dyn Dataset,
    selection: &Selection,
) -> Result<Vec<DeviceSelection>> {
    try_map_items(list_selected_devices(dataset, selection), |device| {
        DeviceSelection::new(dataset, device, selection)
    })
}

fn list_selected_devices<'a>(
    dataset: &'a dyn Dataset,
    selection: &Selection,
) -> Vec<&'a dyn DeviceDataset> {
    let mut devices = dataset.list_devices();
    devices.retain(|device| selection.matches_device(device.device_id()));
    devices
}

/// Returns `None` if `device` has recorded steps.
fn infer_missing_steps(dataset: &dyn Dataset, device: &dyn DeviceDataset) -> Option<Vec<StepRow>> {
    let has_steps = device.steps().is_some_and(|steps| steps.index_count() > 0)
        || device.step_source() == StepSource::Inferred;
    (!has_steps).then(|| infer_steps(device, dataset.strings()))
}

fn find_pattern_steps(
    dataset: &dyn Dataset,
    device: &dyn DeviceDataset,
    pattern: &str,
) -> Result<Vec<StepRow>> {
    let path = dataset.describe_device(device.device_id()).path;
    let regex = Regex::new(pattern).map_err(|error| Error::new(&path, error.to_string()))?;
    let steps = split_at_pattern(device, dataset.strings(), &regex);
    if steps.is_empty() {
        let device_id = device.device_id();
        let message = format!(
            "no kernel with a start time on device {device_id} matches the step pattern `{pattern}`"
        );
        return Err(Error::new(&path, message));
    }
    Ok(steps)
}

/// Creates an error that lists the steps and named ranges of `dataset`, which must be unrestricted.
pub(crate) fn create_empty_selection_error(
    dataset: &dyn Dataset,
    devices: &[DeviceSelection],
) -> Error {
    let mut step_ranges = Vec::new();
    for device in dataset.list_devices() {
        let Some(resolved) =
            devices.iter().find(|resolved| resolved.device_id == device.device_id())
        else {
            continue;
        };
        let steps = resolved.list_steps(device).into_iter().map(|step| step.number);
        let reported_steps = device.reported_steps().unwrap_or_default();
        let numbers: Vec<_> =
            steps.chain(reported_steps.iter().filter_map(|step| step.number)).collect();
        if let (Some(first), Some(last)) = (numbers.iter().min(), numbers.iter().max()) {
            let source = if resolved.inferred_steps.is_some() { " (inferred)" } else { "" };
            step_ranges.push(format!("{first} to {last}{source}"));
        }
    }
    let steps = format_list(step_ranges.into_iter());
    let range_names = format_list(ranges::list_range_names(dataset).into_iter());
    let path = dataset.describe_device(devices.first().map_or(0, |device| device.device_id)).path;
    Error::new(&path, EmptySelection(format!("steps: {steps}; ranges: {range_names}")))
}
