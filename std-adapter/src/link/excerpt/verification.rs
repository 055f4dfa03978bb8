//! Checks that a linked excerpt contains everything that its interval depends on.

use std::ops::Range;

use ascprof_core::code::EngineType;
use ascprof_core::pmu::Core;
use ascprof_core::record::NO_ID;
use ascprof_core::time::Ticks;

use super::is_within;
use super::keys::{LaunchKey, LaunchKeySet};
use crate::base::IndexSet;
use crate::base::id::Id;
use crate::dump::is_sampled;
use crate::model::{DeviceModel, DeviceTask, LinkedDump};
use crate::source::{Source, device, host};

/// The parts of a dump that an excerpt contains completely.
pub(crate) struct ExcerptCoverage {
    pub(super) host_interval: Range<Ticks>,
    /// The keys of the windows' tasks that have a host task anywhere in the dump.
    pub(super) launched_keys: LaunchKeySet,
    pub(super) devices: Vec<DeviceCoverage>,
}

#[derive(Clone)]
pub(super) struct DeviceCoverage {
    /// The requested interval.
    pub window: Range<Ticks>,
    /// The latest end of the tasks before `window` that are omitted or incomplete.
    pub last_omitted_end: Option<Ticks>,
}

impl DeviceCoverage {
    /// Returns the interval in which every task is linked with its contexts and its host records.
    pub fn get_complete_interval(&self) -> Range<Ticks> {
        self.last_omitted_end.map_or(Ticks(0), |end| Ticks(end.0 + 1))..self.window.end
    }
}

impl ExcerptCoverage {
    /// Whether the calls and tasks in the interval are linked as they are in the whole dump.
    ///
    /// `has_operation` returns whether a kernel or an HCCL operator starts in an interval on the
    /// device with an index.
    pub fn verify_links(
        &self,
        linked: &LinkedDump,
        has_operation: impl Fn(usize, Range<Ticks>) -> bool,
    ) -> bool {
        linked.devices.iter().zip(&self.devices).all(|(device, coverage)| {
            let complete_interval = coverage.get_complete_interval();
            let preceding_interval = complete_interval.start..coverage.window.start;
            let has_wait_times = coverage.last_omitted_end.is_none()
                || has_operation(device.directory_index, preceding_interval);
            has_wait_times
                && has_counter_columns(linked, device)
                && has_consistent_groups(linked, device)
                && has_searched_records(linked, device, &coverage.window)
                && self.has_all_launches(linked, device, &complete_interval)
        })
    }

    /// Whether each task that starts in `interval` is linked to its host task, if it has one.
    fn has_all_launches(
        &self,
        linked: &LinkedDump,
        device: &DeviceModel,
        interval: &Range<Ticks>,
    ) -> bool {
        let mut tasks = device.tasks.iter().filter(|task| interval.contains(&task.start));
        // A host task can describe only some of the contexts, or only the whole task.
        let matched_tasks = tasks.clone().filter(|task| task.host_task.is_some());
        let matched_ids: IndexSet<_> = matched_tasks.map(get_task_ids).collect();
        tasks.all(|task| {
            let Some(host_task) = linked.get_host_task(task) else {
                let key = LaunchKey::new(device.id, task.stream_id, task.id);
                return !self.launched_keys.contains(key)
                    || matched_ids.contains(&get_task_ids(task));
            };
            // Outside a graph, the start of the call begins a range of selected calls.
            let eager_call = host_task.call.filter(|_| linked.get_model_id(task) == NO_ID);
            let start = eager_call.map_or(host_task.time, |id| linked.host.calls.get(id).start);
            is_within(start, &self.host_interval) && is_within(host_task.time, &self.host_interval)
        })
    }
}

fn get_task_ids(task: &DeviceTask) -> (u16, u32, u32) {
    (task.stream_id, task.batch_id, task.id)
}

/// Tables have counter columns if any task of the dump has counters, also an omitted one.
fn has_counter_columns(linked: &LinkedDump, device: &DeviceModel) -> bool {
    let directory = &linked.dump.devices()[device.directory_index];
    let mut files = directory.iter_source_files(&device::STARS_COUNTERS);
    device.pmu.is_some()
        || is_sampled(directory, Core::Cube)
        || files.all(|file| file.get_total_size() == 0)
}

/// Ordinals count by group. Earlier operators take theirs from `hccl_op_info` and not from
/// `hccl_info`, so the two sources must agree.
fn has_consistent_groups(linked: &LinkedDump, device: &DeviceModel) -> bool {
    let mut operators = device.hccl_operators.iter();
    operators
        .all(|operator| operator.group == linked.host.get_hccl_operator_info(operator.call).group)
}

/// Whether each task in `window` has a record from every searched source that can describe it. The
/// search misses a record that is far from its position in time order.
fn has_searched_records(linked: &LinkedDump, device: &DeviceModel, window: &Range<Ticks>) -> bool {
    let expects_nodes = is_expected(linked, &host::NODE_INFO);
    let expects_tensors = is_expected(linked, &host::TENSOR_INFO);
    for (id, task) in Id::enumerate(&device.tasks) {
        let Some(operator) = linked.get_operator(task) else { continue };
        if !window.contains(&task.start) || operator.drives_collective {
            continue;
        }
        let expects_counters = device.pmu.is_some() && operator.engine.is_some_and(is_core_engine);
        // Only a node record has the state, and an operator without one has no tensors.
        let lacks_tensors =
            operator.state.is_some() && operator.inputs.or(operator.outputs).is_none();
        if (expects_nodes && operator.op_type.is_none())
            || (expects_tensors && lacks_tensors)
            || (expects_counters && !device.has_counters(id))
        {
            return false;
        }
    }
    let mut hccl_tasks = device.hccl_tasks.iter();
    !is_expected(linked, &host::HCCL_TASKS)
        || hccl_tasks.all(|hccl_task| {
            hccl_task.info.is_some() || !window.contains(&device.tasks[hccl_task.task].start)
        })
}

/// Whether the host has `source`, at a level at which it describes every operator.
fn is_expected(linked: &LinkedDump, source: &Source) -> bool {
    !linked.dump.is_level_0() && linked.dump.host().is_some_and(|host| host.has_source(source))
}

fn is_core_engine(engine: EngineType) -> bool {
    [EngineType::AI_CORE, EngineType::AI_VECTOR_CORE, EngineType::MIX_AIC, EngineType::MIX_AIV]
        .contains(&engine)
}
