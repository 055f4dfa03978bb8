//! Implements [`DeviceDataset`] for one device of a raw dump.

use std::ops::Range;

use ascprof_core::record::NO_ID;
use ascprof_core::time::{Nanos, Ticks};

use super::{collectives, kernels};
use crate::analysis::communication::CommunicationAnalysis;
use crate::base::IndexSet;
use crate::base::id::Id;
use crate::base::parallel::get_or_compute;
use crate::base::timing::Stage;
use crate::dataset::{
    Activity, ActivityRanges, CollectiveRow, CollectiveTaskTables, DeviceDataset, DeviceSpec,
    FrequencyRow, KernelRow, LaunchSource, MarkRow, OperationKind, OperationRow, RowSource,
    StepRow, StepSource,
};
use crate::model::{ApiCall, DeviceTask, LinkedDump, Operator};
use crate::select::{DeviceView, OperationId, TaskRole};

impl<'p> DeviceView<'p> {
    /// Measures the wait, transit and traffic of the selected collectives.
    pub fn analysis(&self) -> CommunicationAnalysis<'p> {
        let _timer = Stage::Collectives.start_timer();
        CommunicationAnalysis::from_device(self, &self.linked.strings)
    }
}

impl DeviceDataset for DeviceView<'_> {
    fn device_id(&self) -> u16 {
        self.id()
    }

    fn collection_start(&self) -> Nanos {
        self.linked.dump.primary_directory().start_time
    }

    fn describe_hardware(&self) -> DeviceSpec {
        let directory = self.directory();
        let [cube_core_count, vector_core_count] =
            directory.get_core_counts().map(|count| (count > 0).then_some(count));
        let megahertz = u32::try_from(directory.core_hertz() / 1_000_000).ok();
        DeviceSpec {
            platform: Some(directory.chip.platform),
            cube_core_count,
            vector_core_count,
            megahertz: megahertz.filter(|&megahertz| megahertz > 0),
        }
    }

    fn frequencies(&self) -> Option<RowSource<'_, FrequencyRow>> {
        if self.device.frequency.changes.is_empty() {
            return None;
        }
        let samples = self.compute_frequency_samples();
        Some(RowSource::new(samples.len(), move |index| {
            let (time, megahertz) = samples[index];
            Some(FrequencyRow { time, megahertz: megahertz.try_into().ok()? })
        }))
    }

    fn is_selected(&self, time: Nanos) -> bool {
        self.windows.as_ref().is_none_or(|windows| windows.contains(time))
    }

    fn activity_ranges(&self, activity: Activity) -> &[Range<Nanos>] {
        get_or_compute(&self.activity, || ActivityRanges::from_device(self)).get_intervals(activity)
    }

    fn kernels(&self) -> Option<RowSource<'_, KernelRow>> {
        Some(kernels::create_kernel_rows(self))
    }

    fn collectives(&self) -> Option<RowSource<'_, CollectiveRow>> {
        Some(collectives::create_collective_rows(self))
    }

    fn collective_tasks(&self) -> Option<CollectiveTaskTables<'_>> {
        Some(collectives::create_task_tables(self))
    }

    fn operations(&self) -> Option<RowSource<'_, OperationRow>> {
        let operations = self.list_all_operations();
        Some(RowSource::new(operations.len(), |index| {
            Some(convert_operation(self, operations[index].id))
        }))
    }

    fn task_time_range(&self) -> Option<Range<Nanos>> {
        self.find_task_time_range().filter(|_| self.windows.is_none())
    }

    fn marks(&self) -> Option<RowSource<'_, MarkRow>> {
        let DeviceView { linked, device, .. } = *self;
        let mut rows = Vec::new();
        for mark in self.marks.iter().map(|&id| &device.marks[id]) {
            let Some(host_mark) = mark.host_mark else { continue };
            let [start, end] =
                [mark.start, mark.end].map(|ticks| device.clock.convert_timestamp(ticks));
            rows.push(MarkRow {
                name: linked.host.marks[host_mark].message,
                time_range: start..end,
            });
        }
        let device_names: IndexSet<_> = rows.iter().map(|row| row.name).collect();
        for mark in linked.host.marks.iter().filter(|mark| !device_names.contains(&mark.message)) {
            rows.push(MarkRow { name: mark.message, time_range: mark.start..mark.end });
        }
        rows.retain(|row| !row.time_range.is_empty());
        Some(RowSource::new(rows.len(), move |index| Some(rows[index].clone())))
    }

    fn step_source(&self) -> StepSource {
        match self.inferred_steps {
            Some(_) => StepSource::Inferred,
            None if self.device.steps.is_synthesized => StepSource::Torch,
            None => StepSource::Marks,
        }
    }

    fn steps(&self) -> Option<RowSource<'_, StepRow>> {
        if let Some(steps) = &self.inferred_steps {
            return Some(RowSource::from_slice(steps));
        }
        Some(RowSource::new(self.iterations.len(), |index| {
            let step = self.get_step(self.iterations[index]);
            Some(StepRow {
                model_id: step.model,
                number: step.number,
                time_range: step.start..step.end,
                forward_to_backward_ns: step.forward_to_backward(),
                refresh_ns: step.refresh(),
                data_loading_ns: step.data_augmentation,
            })
        }))
    }
}

fn convert_operation(view: &DeviceView<'_>, work: OperationId) -> OperationRow {
    let DeviceView { linked, device, .. } = *view;
    match work {
        OperationId::Kernel(task_id) => {
            let task = &device.tasks[task_id];
            let launch =
                linked.get_host_task(task).and_then(|launch| Some((launch.call?, launch.time)));
            let operator = linked.get_operator(task);
            OperationRow {
                name: operator.and_then(|operator| operator.name),
                kind: classify_task(task, operator),
                start: device.clock.convert_timestamp(task.start),
                end: device.clock.convert_timestamp(task.end),
                stream_id: Some(task.stream_id.into()),
                launch: convert_launch(linked, linked.get_model_id(task), launch),
            }
        }
        OperationId::HcclOperator(collective_id) => {
            let collective = &device.hccl_operators[collective_id];
            let call = &linked.host.hccl_calls[collective.call];
            let model_id = linked.host.get_hccl_operator_info(collective.call).model_id;
            OperationRow {
                name: Some(collective.name),
                kind: OperationKind::Collective,
                start: device.clock.convert_timestamp(collective.start),
                end: device.clock.convert_timestamp(collective.end),
                stream_id: None,
                launch: convert_launch(linked, model_id, Some((call.call, call.start))),
            }
        }
    }
}

#[inline]
pub(super) fn classify_task(task: &DeviceTask, operator: Option<&Operator>) -> OperationKind {
    match operator {
        Some(operator) if operator.drives_collective => OperationKind::CommunicationKernel,
        Some(_) => OperationKind::Kernel,
        None => match TaskRole::from_task(task) {
            Some(TaskRole::Kernel(_)) | None => OperationKind::Kernel,
            Some(_) => OperationKind::Collective,
        },
    }
}

fn convert_launch(
    linked: &LinkedDump,
    model_id: u32,
    launch: Option<(Id<ApiCall>, Ticks)>,
) -> LaunchSource {
    match launch {
        _ if model_id != NO_ID => LaunchSource::Graph,
        Some((call_id, ticks)) => LaunchSource::ApiCall {
            call_index: call_id.index(),
            time: linked.dump.primary_directory().clock.convert_timestamp(ticks),
        },
        None => LaunchSource::Unknown,
    }
}
