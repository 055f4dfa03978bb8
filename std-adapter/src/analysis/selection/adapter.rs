//! A dataset that shows the selected part of another.

#![deny(clippy::missing_trait_methods)]

use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use ascprof_core::time::Nanos;

use super::{
    DeviceSelection, create_empty_selection_error, infer_missing_steps, list_selected_devices,
    resolve_selection,
};
use crate::base::parallel::{get_or_compute, map_items};
use crate::base::span::{TimeWindows, enclose_intervals};
use crate::base::{Result, Strings};
use crate::dataset::*;

/// The selected part of a dataset, with inferred steps on the devices that have no others.
pub struct SelectedDataset<'a> {
    inner: &'a dyn Dataset,
    devices: Vec<SelectedDevice<'a>>,
    /// The selected time ranges of all devices, and those in which their operations were launched.
    /// `None` if all times are selected.
    host_windows: Option<TimeWindows>,
}

struct SelectedDevice<'a> {
    inner: &'a dyn DeviceDataset,
    selection: Selection,
    windows: Option<TimeWindows>,
    /// `None` if they are those of `inner`.
    steps: Option<Vec<StepRow>>,
    step_source: StepSource,
    /// The indices of the selected operations in `inner`. `None` if all are selected.
    operation_indices: Option<Vec<usize>>,
    activity: OnceLock<ActivityRanges>,
}

impl<'a> SelectedDataset<'a> {
    /// Selects a part of `dataset`, which must be unrestricted. If that part is empty, the error
    /// lists what can be selected.
    pub fn new(dataset: &'a dyn Dataset, selection: &Selection) -> Result<Self> {
        let resolved = resolve_selection(dataset, selection)?;
        let devices: Vec<_> = list_selected_devices(dataset, selection)
            .into_iter()
            .zip(&resolved)
            .map(|(device, resolved)| SelectedDevice::new(device, resolved, selection))
            .collect();
        if !selection.filters_time() {
            return Ok(Self { inner: dataset, devices, host_windows: None });
        }
        if devices.iter().all(SelectedDevice::is_empty) {
            return Err(create_empty_selection_error(dataset, &resolved));
        }
        let host_ranges = devices.iter().flat_map(SelectedDevice::list_host_ranges).collect();
        Ok(Self { inner: dataset, devices, host_windows: Some(TimeWindows::new(host_ranges)) })
    }

    /// Adds inferred steps to `dataset`, which may be restricted, and selects all of it.
    pub fn with_inferred_steps(dataset: &'a dyn Dataset) -> Self {
        let devices = map_items(dataset.list_devices(), |device| {
            let inferred_steps = infer_missing_steps(dataset, device);
            let resolved =
                DeviceSelection { device_id: device.device_id(), windows: None, inferred_steps };
            SelectedDevice::new(device, &resolved, &Selection::default())
        });
        Self { inner: dataset, devices, host_windows: None }
    }
}

impl<'a> SelectedDevice<'a> {
    fn new(
        inner: &'a dyn DeviceDataset,
        resolved: &DeviceSelection,
        selection: &Selection,
    ) -> Self {
        let is_inferred = resolved.inferred_steps.is_some();
        let operation_indices = resolved.windows.as_ref().map(|windows| {
            let operations = inner.operations().unwrap_or_default();
            let rows = operations.iter().enumerate();
            rows.filter(|(_, row)| windows.contains(row.start)).map(|(index, _)| index).collect()
        });
        Self {
            inner,
            selection: selection.clone(),
            windows: resolved.windows.clone(),
            steps: (is_inferred || selection.filters_time())
                .then(|| resolved.select_steps(resolved.list_steps(inner), selection)),
            step_source: if is_inferred { StepSource::Inferred } else { inner.step_source() },
            operation_indices,
            activity: OnceLock::new(),
        }
    }

    fn is_empty(&self) -> bool {
        self.operation_indices.as_ref().is_some_and(Vec::is_empty)
            && self.steps.as_ref().is_some_and(Vec::is_empty)
            && self.reported_steps().is_none_or(|steps| steps.iter().next().is_none())
    }

    fn list_host_ranges(&self) -> Vec<Range<Nanos>> {
        let operations = self.operations().unwrap_or_default();
        let launch_times = operations.iter().filter_map(|operation| match operation.launch {
            LaunchSource::ApiCall { time, .. } => Some(time..time),
            _ => None,
        });
        let windows = self.windows.iter().flat_map(|windows| windows.0.clone());
        windows.chain(enclose_intervals(launch_times)).collect()
    }

    /// Whether a row that has only a step number, or none, is selected.
    fn is_step_selected(&self, number: Option<u64>) -> bool {
        let Selection { window: None, range: None, steps, .. } = &self.selection else {
            return false;
        };
        steps.as_ref().is_none_or(|steps| number.is_some_and(|number| steps.contains(&number)))
    }

    /// Restricts `rows`, whose indices are those of the operations.
    fn select_operations<'r, R: 'r>(&'r self, rows: RowSource<'r, R>) -> RowSource<'r, R> {
        match &self.operation_indices {
            Some(indices) => RowSource::new(indices.len(), move |index| rows.get(indices[index])),
            None => rows,
        }
    }
}

/// Implements each method by calling that of `self.inner`.
macro_rules! delegate {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($parameter: $type),*) -> $result {
            self.inner.$name($($parameter),*)
        })*
    };
}

impl Dataset for SelectedDataset<'_> {
    delegate! {
        fn strings() -> &Strings;
        fn is_damaged() -> bool;
        fn count_invalid_counter_kernels() -> u64;
        fn describe_device(device_id: u16) -> DeviceOrigin;
        fn describe_process() -> ProcessInfo;
        fn list_limitations() -> Vec<String>;
        fn api_calls() -> Option<RowSource<'_, ApiCallRow>>;
        fn find_api_calls(time_range: RangeInclusive<Nanos>) -> Vec<Range<usize>>;
        fn torch_ops() -> Option<RowSource<'_, TorchOpRow>>;
        fn queue_requests() -> Option<RowSource<'_, QueueRequestRow>>;
        fn garbage_collections() -> Option<RowSource<'_, Range<Nanos>>>;
    }

    fn list_devices(&self) -> Vec<&dyn DeviceDataset> {
        self.devices.iter().map(|device| device as &dyn DeviceDataset).collect()
    }

    fn torch_tasks(&self) -> Option<RowSource<'_, TorchTaskRow>> {
        let tasks = self.inner.torch_tasks()?;
        if self.host_windows.is_none() {
            return Some(tasks);
        }
        // Without start times, the selected part is unknown.
        tasks.iter().next()?.start?;
        Some(tasks.filter(|task| {
            task.start
                .is_some_and(|start| self.devices.iter().any(|device| device.is_selected(start)))
        }))
    }

    fn allocations(&self) -> Option<RowSource<'_, AllocationRow>> {
        let rows = self.inner.allocations()?;
        Some(rows.filter(|row| {
            self.host_windows.as_ref().is_none_or(|windows| windows.contains(row.time))
        }))
    }
}

impl DeviceDataset for SelectedDevice<'_> {
    delegate! {
        fn device_id() -> u16;
        fn collection_start() -> Nanos;
        fn describe_hardware() -> DeviceSpec;
        fn marks() -> Option<RowSource<'_, MarkRow>>;
        fn frequencies() -> Option<RowSource<'_, FrequencyRow>>;
    }

    fn task_time_range(&self) -> Option<Range<Nanos>> {
        self.inner.task_time_range().filter(|_| self.windows.is_none())
    }

    fn is_selected(&self, time: Nanos) -> bool {
        self.windows
            .as_ref()
            .map_or_else(|| self.inner.is_selected(time), |windows| windows.contains(time))
    }

    fn activity_ranges(&self, activity: Activity) -> &[Range<Nanos>] {
        if self.windows.is_none() {
            return self.inner.activity_ranges(activity);
        }
        get_or_compute(&self.activity, || ActivityRanges::from_device(self)).get_intervals(activity)
    }

    fn kernels(&self) -> Option<RowSource<'_, KernelRow>> {
        Some(self.select_operations(self.inner.kernels()?))
    }

    fn operations(&self) -> Option<RowSource<'_, OperationRow>> {
        Some(self.select_operations(self.inner.operations()?))
    }

    fn collectives(&self) -> Option<RowSource<'_, CollectiveRow>> {
        Some(self.inner.collectives()?.filter(|row| self.is_selected(row.time_range.start)))
    }

    fn collective_tasks(&self) -> Option<CollectiveTaskTables<'_>> {
        let CollectiveTaskTables { groups, tasks } = self.inner.collective_tasks()?;
        Some(CollectiveTaskTables {
            groups: groups.filter(|group| self.is_selected(group.start)),
            tasks,
        })
    }

    fn reported_collectives(&self) -> Option<RowSource<'_, ReportedCollectiveRow>> {
        let has_times = self.inner.operations().is_some();
        Some(self.inner.reported_collectives()?.filter(move |row| match has_times {
            true => self.is_selected(row.start),
            false => self.is_step_selected(row.step),
        }))
    }

    fn reported_links(&self) -> Option<RowSource<'_, ReportedLinkRow>> {
        Some(self.inner.reported_links()?.filter(|row| self.is_step_selected(row.step)))
    }

    fn reported_steps(&self) -> Option<RowSource<'_, ReportedStepRow>> {
        Some(self.inner.reported_steps()?.filter(|row| self.is_step_selected(row.number)))
    }

    fn steps(&self) -> Option<RowSource<'_, StepRow>> {
        self.steps.as_deref().map(RowSource::from_slice).or_else(|| self.inner.steps())
    }

    fn step_source(&self) -> StepSource {
        self.step_source
    }
}
