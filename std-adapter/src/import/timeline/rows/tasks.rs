//! Converts the tasks, iterations, marks and frequencies of devices to rows.

use ascprof_core::code::EngineType;
use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;

use super::super::json::JsonEvent;
use super::launches::CallIndex;
use super::records::{DeviceSlice, TimelineRecords};
use crate::base::grow::CompactGrowth;
use crate::base::span::extend_interval;
use crate::base::{IndexSet, StringId};
use crate::dataset::{
    FrequencyRow, KernelDescription, LaunchSource, MarkRow, OperationKind, OperationRow,
    OwnedDataset, OwnedOperation, StepRow,
};
use crate::import::operations::{infer_engine, is_profiling_task};

/// The process that has the streams of a device.
const HARDWARE_PROCESS: &str = "Ascend Hardware";

/// The engines of operators. Without a description, a task has one of [`KERNEL_TYPE_PREFIXES`].
const ENGINE_CODES: [u32; 11] = [0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 256];
const KERNEL_TYPE_PREFIXES: [&str; 6] = ["KERNEL", "STARS_COMMON", "AIC", "AIV", "DSA", "HCCL"];

/// The number of samples of a constant frequency: at the start and at the end of collection.
const CONSTANT_FREQUENCY_SAMPLE_COUNT: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskClass {
    /// A row of `op_summary`. The engine is unknown at level 0.
    Operator(OperationKind, Option<EngineType>),
    /// Records an event or waits for one.
    Synchronization,
    /// Switches profiling on or off.
    Profiling,
    Other,
}

/// A task has a row in `op_summary` if the host named its operator. Any other task is named after
/// its type.
#[inline]
pub(super) fn classify_task(name: &[u8], task_type: &[u8]) -> TaskClass {
    if name.starts_with(b"EVENT_") {
        return TaskClass::Synchronization;
    }
    if is_profiling_task(task_type) {
        return TaskClass::Profiling;
    }
    if name == task_type || name.starts_with(b"KERNEL_") || name == b"N/A" {
        return TaskClass::Other;
    }
    let mut engines = ENGINE_CODES.into_iter().map(EngineType);
    let engine = engines.find(|engine| engine.name().map(str::as_bytes) == Some(task_type));
    if engine.is_none()
        && !KERNEL_TYPE_PREFIXES.iter().any(|prefix| task_type.starts_with(prefix.as_bytes()))
    {
        return TaskClass::Other;
    }
    let drives_collective = name.ends_with(b"AicpuKernel") || name.ends_with(b"AivKernel");
    let kind =
        if drives_collective { OperationKind::CommunicationKernel } else { OperationKind::Kernel };
    TaskClass::Operator(kind, engine.or(infer_engine(task_type)))
}

/// Parses the slice of an iteration. Its model is in the name of its thread.
pub(super) fn parse_iteration(event: &JsonEvent<'_>) -> Option<StepRow> {
    let [forward_start, backward_end] =
        ["FP Start", "BP End"].map(|key| event.get_arg(key).parse_microseconds().map(Nanos));
    Some(StepRow {
        model_id: NO_ID.into(),
        number: event.get_arg("Iteration ID").parse_number()?,
        time_range: event.time..event.end_time(),
        forward_to_backward_ns: forward_start
            .zip(backward_end)
            .map(|(start, end)| end.duration_since(start)),
        refresh_ns: backward_end.map(|time| event.end_time().duration_since(time)),
        // Relative to the start of this iteration, until the end of the previous one is known.
        data_loading_ns: forward_start.map(|time| time.duration_since(event.time)),
    })
}

impl TimelineRecords {
    /// Removes the slices that resemble tasks, but belong to other processes. A truncated file may
    /// lack the name of a process.
    pub fn retain_hardware_tasks(&mut self) {
        let metadata = &self.metadata;
        self.tasks.retain(|task| {
            metadata.get_process_name(task.track_id.0).is_none_or(|name| name == HARDWARE_PROCESS)
        });
    }

    pub fn add_kernels(&self, dataset: &mut OwnedDataset, calls: &mut CallIndex) {
        for tasks in self.tasks.chunk_by(|left, right| left.track_id.0 == right.track_id.0) {
            let device_id = self.metadata.get_device_id(tasks[0].track_id.0);
            for DeviceSlice { time_range, details: task, .. } in tasks {
                let launch = match task.class {
                    TaskClass::Operator(..) => calls.find_launch(task.launch, &self.api_calls),
                    _ => LaunchSource::Unknown,
                };
                let device = dataset.get_or_insert_device(device_id);
                if task.class != TaskClass::Profiling {
                    let device_range = device.task_time_range.get_or_insert(time_range.clone());
                    extend_interval(device_range, time_range);
                }
                let TaskClass::Operator(kind, engine) = task.class else { continue };
                let name = Some(task.launch.name);
                let std::ops::Range { start, end } = *time_range;
                let stream_id = Some(task.stream_id);
                device.operations.push_compact(OwnedOperation {
                    row: OperationRow { name, kind, start, end, stream_id, launch },
                    description: KernelDescription { name, engine, ..KernelDescription::default() },
                    counters: None,
                });
            }
        }
    }

    /// Data loading starts at the latest end of an iteration of any model on the device.
    pub fn add_iterations(&mut self, dataset: &mut OwnedDataset) {
        self.iterations.sort_by_key(|slice| (slice.track_id.0, slice.time_range.end));
        for slices in self.iterations.chunk_by(|left, right| left.track_id.0 == right.track_id.0) {
            let device =
                dataset.get_or_insert_device(self.metadata.get_device_id(slices[0].track_id.0));
            for DeviceSlice { track_id, details: step, time_range } in slices {
                let thread_name = self.metadata.get_thread_name(track_id.0, track_id.1);
                let model_id = thread_name.and_then(parse_model_id).unwrap_or(step.model_id);
                let data_loading_ns = step.data_loading_ns.and_then(|offset_ns| {
                    let forward_start = time_range.start.saturating_add(offset_ns);
                    let ended_count =
                        slices.partition_point(|slice| slice.time_range.end <= forward_start);
                    Some(forward_start.duration_since(slices[..ended_count].last()?.time_range.end))
                });
                device.steps.push(StepRow { model_id, data_loading_ns, ..step.clone() });
            }
        }
    }

    /// Adds the ranges on each device, and those of the host whose name occurs on no device.
    pub fn add_marks(&self, dataset: &mut OwnedDataset) {
        let mut device_names = IndexSet::<StringId>::default();
        for mark in self.device_marks.iter().filter(|mark| !mark.time_range.is_empty()) {
            device_names.insert(mark.details);
            let device = dataset.get_or_insert_device(self.metadata.get_device_id(mark.track_id.0));
            device.marks.push(MarkRow { name: mark.details, time_range: mark.time_range.clone() });
        }
        for mark in &self.host_marks {
            if !mark.time_range.is_empty() && !device_names.contains(&mark.key) {
                for device in &mut dataset.devices {
                    device
                        .marks
                        .push(MarkRow { name: mark.key, time_range: mark.time_range.clone() });
                }
            }
        }
    }

    /// The first sample of a device also gives the start of collection.
    pub fn add_frequencies(&self, dataset: &mut OwnedDataset) {
        for sample in &self.frequencies {
            let device_id = self.metadata.get_device_id(sample.track_id.0);
            let row = FrequencyRow { time: sample.time_range.start, megahertz: sample.details };
            dataset.get_or_insert_device(device_id).frequencies.push(row);
        }
        for device in &mut dataset.devices {
            let Some(&first) = device.frequencies.iter().min_by_key(|row| row.time) else {
                continue;
            };
            device.collection_start.get_or_insert(first.time);
            if device.frequencies.len() <= CONSTANT_FREQUENCY_SAMPLE_COUNT {
                device.frequencies.clear();
                device.hardware.megahertz.get_or_insert(first.megahertz);
            }
        }
    }
}

/// Parses a name such as `Step Trace(Model ID:1)`.
fn parse_model_id(thread_name: &str) -> Option<u64> {
    thread_name.rsplit_once(':')?.1.trim_end_matches(')').trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classifies_only_named_operators_as_kernels() {
        use OperationKind::*;
        use TaskClass::*;
        for (name, task_type, expected) in [
            ("Add", "AI_VECTOR_CORE", Operator(Kernel, Some(EngineType::AI_VECTOR_CORE))),
            ("Add", "KERNEL_AIVEC", Operator(Kernel, None)),
            ("GenBitMask", "DSA_SQE", Operator(Kernel, Some(EngineType(7)))),
            (
                "allreduceAicpuKernel",
                "AI_CPU",
                Operator(CommunicationKernel, Some(EngineType::AI_CPU)),
            ),
            ("Add", "KERNEL_AICPU", Operator(Kernel, Some(EngineType::AI_CPU))),
            ("PROFILING_ENABLE", "PROFILING_ENABLE", Profiling),
            ("AI_CPU", "AI_CPU", Other),
            ("KERNEL_AICPU", "KERNEL_AICPU", Other),
            ("MEMCPY_ASYNC", "SDMA_SQE", Other),
            ("EVENT_RECORD", "PLACE_HOLDER_SQE", Synchronization),
        ] {
            assert_eq!(classify_task(name.as_bytes(), task_type.as_bytes()), expected, "{name}");
        }
    }
}
