//! Restricts a view to the selected steps, time ranges and devices.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use ascprof_core::record::NO_ID;
use ascprof_core::time::{Nanos, Ticks};

use super::{DeviceView, IdList, LinkedView, OperationId};
use crate::analysis::selection::DeviceSelection;
use crate::base::error::EmptySelection;
use crate::base::id::Id;
use crate::base::search::SearchCursor;
use crate::base::span::TimeWindows;
use crate::base::span::{enclose_intervals, extend_interval};
use crate::base::timing::Stage;
use crate::base::{Error, Result, format_list};
use crate::dataset::Selection;
use crate::model::{ApiCall, DeviceModel, DeviceTask, HcclOperator, LinkedDump, MarkApi};

impl<'p> LinkedView<'p> {
    /// Applies `selection` to `linked`. If nothing matches, the error lists what can be selected.
    ///
    /// `has_continuous_source` returns whether a source on the selected devices records at all times.
    pub fn with_selection(
        linked: &'p LinkedDump,
        selection: &Selection,
        resolved: &[DeviceSelection],
        has_continuous_source: impl FnOnce(&Self) -> bool,
    ) -> Result<Self> {
        if !selection.matches_dump(linked.dump.rank(), linked.dump.device_ids()) {
            return Err(Self::new(linked).create_empty_selection_error());
        }
        let view = Self::from_selection(linked, selection, resolved);
        if !selection.filters_time() {
            return Ok(view);
        }
        // Samplers and PyTorch record throughout the collection, also while no task runs.
        let has_samples = has_continuous_source(&view) && view.overlaps_collection();
        if !view.has_activity() && !has_samples {
            return Err(Self::new(linked).create_empty_selection_error());
        }
        Ok(view)
    }

    /// Applies the device and time conditions of `selection` to `linked`. The result can be empty.
    ///
    /// `resolved` has the time ranges and steps of the devices whose records do not give them.
    pub fn from_selection(
        linked: &'p LinkedDump,
        selection: &Selection,
        resolved: &[DeviceSelection],
    ) -> Self {
        let mut view = Self::new(linked);
        let _timer = Stage::Select.start_timer();
        view.selection = selection.clone();
        view.devices.retain(|device| selection.matches_device(device.id()));
        for (device, resolved) in view.devices.iter_mut().zip(resolved) {
            device.windows = resolved.windows.clone();
            device.inferred_steps = resolved.select_inferred_steps(selection);
        }
        view.is_whole = view.devices.len() == linked.devices.len() && !selection.filters_time();
        if selection.filters_time() {
            view.filter_by_time(selection);
        }
        view
    }

    /// Applies the step, window and mstx range conditions of `selection` to the devices and the host.
    fn filter_by_time(&mut self, selection: &Selection) {
        let linked = self.linked;
        let mut host_intervals = Vec::new();
        let mut launch_calls = Vec::new();
        for index in 0..self.devices.len() {
            let resolved_windows = self.devices[index].windows.take();
            let windows = resolved_windows
                .unwrap_or_else(|| self.compute_windows(Some(&self.devices[index]), selection));
            let device_view = &mut self.devices[index];
            device_view.retain_selected(&windows, selection);
            host_intervals.extend_from_slice(&windows.0);
            host_intervals.extend(device_view.compute_launch_intervals(&windows));
            launch_calls.extend(
                device_view.iter_tasks().filter_map(|task| linked.get_host_task(task)?.call),
            );
            device_view.windows = Some(windows);
        }
        if !selection.filters_iterations() {
            host_intervals.extend(self.compute_windows(None, selection).0);
        }
        launch_calls.sort_unstable();
        let host_windows = TimeWindows::new(host_intervals);
        self.calls = select_calls(linked, &host_windows, &launch_calls).into();
        self.marks.retain(|&id| host_windows.contains(linked.host.marks[id].start));
        self.windows = Some(host_windows);
    }

    /// Whether any call, mark, task or iteration is selected.
    fn has_activity(&self) -> bool {
        self.has_calls()
            || !self.marks.is_empty()
            || self.devices.iter().any(|view| !view.tasks.is_empty() || !view.iterations.is_empty())
    }

    /// Whether a selected window overlaps the collection period.
    fn overlaps_collection(&self) -> bool {
        let directory = self.linked.dump.primary_directory();
        let period = directory.start_time..directory.end_time.unwrap_or(Nanos(i64::MAX));
        self.windows.as_ref().is_some_and(|windows| windows.overlaps(period))
    }

    /// Computes the time ranges that satisfy every condition, on `device_view` or on the host.
    fn compute_windows(
        &self,
        device_view: Option<&DeviceView<'_>>,
        selection: &Selection,
    ) -> TimeWindows {
        let mut conditions = Vec::new();
        let start_time = self.linked.dump.primary_directory().start_time;
        conditions
            .extend(selection.locate_window(start_time).map(|range| TimeWindows::new(vec![range])));
        if let Some(device_view) = device_view
            && selection.filters_iterations()
        {
            let steps = device_view
                .iterations()
                .filter(|step| selection.matches_iteration(step.model, step.number));
            // The task that marks the end of a step starts exactly at `step.end`.
            conditions.push(TimeWindows::new(
                steps.map(|step| step.start..step.end.saturating_add(1)).collect(),
            ));
        }
        if let Some(message) = &selection.range {
            conditions.push(TimeWindows::new(self.find_mark_intervals(message, device_view)));
        }
        let intersection = conditions.into_iter().reduce(|left, right| left.intersect(&right));
        intersection.unwrap_or(TimeWindows(Vec::new()))
    }

    /// Returns the intervals of the marks with `message` on `device_view`, or else on the host.
    fn find_mark_intervals(
        &self,
        message: &str,
        device_view: Option<&DeviceView<'_>>,
    ) -> Vec<Range<Nanos>> {
        let LinkedDump { host, strings, .. } = self.linked;
        let mut intervals = Vec::new();
        if let Some(DeviceView { device, marks, .. }) = device_view {
            for mark in marks.iter().map(|&id| &device.marks[id]) {
                if mark.host_mark.is_some_and(|id| &strings[host.marks[id].message] == message) {
                    intervals.push(
                        device.clock.convert_timestamp(mark.start)
                            ..device.clock.convert_timestamp(mark.end),
                    );
                }
            }
        }
        if intervals.is_empty() {
            for mark in self.marks.iter().map(|&id| &host.marks[id]) {
                if &strings[mark.message] == message {
                    intervals.push(mark.start..mark.end);
                }
            }
        }
        intervals
    }

    /// Creates an error that lists the steps, mstx ranges, devices, rank and duration of this view.
    fn create_empty_selection_error(&self) -> Error {
        let LinkedDump { dump, host, strings, .. } = self.linked;
        let mut step_ranges = BTreeMap::new();
        for step in self.iterations() {
            let (first, last) = step_ranges.entry(step.model).or_insert((step.number, step.number));
            *first = step.number.min(*first);
            *last = step.number.max(*last);
        }
        let steps = step_ranges.iter().map(|(model, (first, last))| {
            if *model == u64::from(NO_ID) {
                format!("{first} to {last}")
            } else {
                format!("{first} to {last} of model {model}")
            }
        });
        let marks = host
            .marks
            .iter()
            .filter(|mark| mark.start < mark.end && matches!(mark.api, MarkApi::Mstx { .. }));
        let duration = dump.primary_directory().end_time.map(|end| {
            Duration::from_nanos(end.duration_since(dump.primary_directory().start_time) as u64)
        });
        let message = format!(
            "steps: {}; mstx ranges: {}; devices: {}; rank: {}; length: {}",
            format_list(steps),
            format_list(marks.map(|mark| &strings[mark.message])),
            format_list(self.devices.iter().map(DeviceView::id)),
            dump.rank().map_or("unknown".into(), |rank| rank.to_string()),
            duration.map_or("unknown".into(), |duration| format!("{duration:?}")),
        );
        Error::new(dump.path(), EmptySelection(message))
    }
}

/// Selects the calls that start in `windows` or are in `launch_calls`, which must be sorted.
fn select_calls(
    linked: &LinkedDump,
    windows: &TimeWindows,
    launch_calls: &[Id<ApiCall>],
) -> IdList<ApiCall> {
    let clock = linked.dump.primary_directory().clock;
    let calls = &linked.host.calls;
    let launch_times = launch_calls.iter().map(|&id| clock.convert_timestamp(calls.get(id).start));
    let launch_interval = enclose_intervals(launch_times.map(|time| time..time.saturating_add(1)));
    let candidates = super::iter_collected_calls(linked, |ticks: &Range<Ticks>| {
        let block = clock.convert_timestamp(ticks.start)
            ..clock.convert_timestamp(ticks.end).saturating_add(1);
        let has_launches = launch_interval
            .as_ref()
            .is_some_and(|interval| interval.start < block.end && block.start < interval.end);
        has_launches || windows.overlaps(block)
    });
    let mut cursor = SearchCursor::default();
    candidates
        .filter(|&id| {
            let is_launch = !cursor.find_equal_range(launch_calls, id, |&id| id).is_empty();
            is_launch || windows.contains(clock.convert_timestamp(calls.get(id).start))
        })
        .collect()
}

/// Tests the items of one device against time windows and a model id.
struct DeviceFilter<'a> {
    linked: &'a LinkedDump,
    device: &'a DeviceModel,
    windows: &'a TimeWindows,
    model: Option<u64>,
}

impl DeviceFilter<'_> {
    fn matches(&self, start: Ticks, model: u32) -> bool {
        let matches_model = model == NO_ID || self.model.is_none_or(|id| id == u64::from(model));
        matches_model && self.windows.contains(self.device.clock.convert_timestamp(start))
    }

    fn matches_task(&self, id: Id<DeviceTask>) -> bool {
        let task = &self.device.tasks[id];
        self.matches(task.start, self.linked.get_model_id(task))
    }

    fn matches_hccl_operator(&self, id: Id<HcclOperator>) -> bool {
        let operator = &self.device.hccl_operators[id];
        self.matches(
            operator.start,
            self.linked.host.get_hccl_operator_info(operator.call).model_id,
        )
    }
}

impl DeviceView<'_> {
    fn retain_selected(&mut self, windows: &TimeWindows, selection: &Selection) {
        let Self { linked, device, .. } = *self;
        let filter = DeviceFilter { linked, device, windows, model: selection.model };
        self.tasks.retain(|&id| filter.matches_task(id));
        self.hccl_operators.retain(|&id| filter.matches_hccl_operator(id));
        self.hccl_tasks.retain(|&id| {
            let hccl_task = &device.hccl_tasks[id];
            filter.matches_hccl_operator(hccl_task.operator) && filter.matches_task(hccl_task.task)
        });
        self.operations.retain(|operation| match operation.id {
            OperationId::Kernel(id) => filter.matches_task(id),
            OperationId::HcclOperator(id) => filter.matches_hccl_operator(id),
        });
        self.marks.retain(|&id| filter.matches(device.marks[id].start, device.marks[id].model_id));
        self.iterations.retain(|&id| {
            let iteration = &device.steps.iterations[id];
            let interval = device.clock.convert_timestamp(iteration.start)
                ..device.clock.convert_timestamp(iteration.end);
            selection.matches_iteration(iteration.model, iteration.number)
                && windows.overlaps(interval)
        });
    }

    /// Computes, for each window, the host interval from the first launch of its tasks to the last.
    /// Ignores the tasks of graphs, which were launched long before they ran.
    fn compute_launch_intervals(&self, windows: &TimeWindows) -> Vec<Range<Nanos>> {
        let Self { linked, device, .. } = *self;
        let mut intervals = vec![None::<Range<Nanos>>; windows.0.len()];
        for task in self.iter_tasks() {
            if let Some(host_task) = linked.get_host_task(task)
                && linked.get_model_id(task) == NO_ID
            {
                let ticks =
                    host_task.call.map_or(host_task.time, |id| linked.host.calls.get(id).start);
                let time = linked.dump.primary_directory().clock.convert_timestamp(ticks);
                let index = windows.0.partition_point(|window| {
                    window.end <= device.clock.convert_timestamp(task.start)
                });
                extend_interval(
                    intervals[index].get_or_insert(time..time),
                    &(time..time.saturating_add(1)),
                );
            }
        }
        intervals.into_iter().flatten().collect()
    }
}
