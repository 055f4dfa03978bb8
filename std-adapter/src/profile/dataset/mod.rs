//! Implements [`Dataset`] for a raw dump: converts ticks to nanoseconds and ids to typed rows.

mod collectives;
mod device;
mod kernels;

use std::ops::{Range, RangeInclusive};

use ascprof_core::time::Nanos;

use super::View;
use crate::base::Strings;
use crate::base::id::Id;
use crate::dataset::{
    AllocationRow, ApiCallRow, Dataset, DeviceDataset, DeviceOrigin, ProcessInfo, QueueRequestRow,
    RowSource, TorchOpRow, TorchTaskRow,
};
use crate::torch::TorchRecords;

impl Dataset for View<'_> {
    fn strings(&self) -> &Strings {
        self.profile.strings()
    }

    fn is_damaged(&self) -> bool {
        self.profile.damage().iter().any(|damage| !damage.loss.is_counter_fault())
    }

    fn count_invalid_counter_kernels(&self) -> u64 {
        let faults = self.profile.damage().iter().filter(|damage| damage.loss.is_counter_fault());
        faults.map(|damage| damage.count).sum()
    }

    fn list_devices(&self) -> Vec<&dyn DeviceDataset> {
        self.devices().iter().map(|device| device as &dyn DeviceDataset).collect()
    }

    fn describe_device(&self, device_id: u16) -> DeviceOrigin {
        let dump = self.profile.dump();
        DeviceOrigin {
            rank: dump.rank(),
            device: device_id,
            path: dump.path().display().to_string(),
            chip: dump.primary_directory().chip.name.map(String::from),
        }
    }

    fn describe_process(&self) -> ProcessInfo {
        let directory = self.profile.dump().primary_directory();
        let mut process = ProcessInfo {
            host_name: directory.hostname().map(String::from),
            start_ns: Some(directory.start_time.0),
            end_ns: directory.end_time.map(|time| time.0),
            ..ProcessInfo::default()
        };
        if let Some(framework) = &self.profile.framework {
            framework.add_metadata(&mut process);
            let infos = &self.profile.linked.host.hccl_operator_infos;
            for group in infos.iter().filter_map(|info| info.group) {
                let name = &self.profile.strings()[group.name];
                process.communicator_names.insert(group.hash.to_string(), name.into());
            }
        }
        process
    }

    fn api_calls(&self) -> Option<RowSource<'_, ApiCallRow>> {
        let calls = &self.profile.linked.host.calls;
        let clock = self.profile.dump().primary_directory().clock;
        Some(RowSource::new(calls.len(), move |index| {
            let call = calls.get(Id::new(index));
            Some(ApiCallRow {
                name: calls.types[call.type_id].name,
                thread_id: call.thread_id,
                start: clock.convert_timestamp(call.start),
                end: clock.convert_timestamp(call.end),
            })
        }))
    }

    fn find_api_calls(&self, time_range: RangeInclusive<Nanos>) -> Vec<Range<usize>> {
        let clock = self.profile.dump().primary_directory().clock;
        let mut index_ranges = Vec::new();
        for (span, mut call_ids) in self.profile.linked.host.calls.iter_blocks() {
            if clock.convert_timestamp(span.start) <= *time_range.end()
                && *time_range.start() <= clock.convert_timestamp(span.end)
                && let Some(first_id) = call_ids.next()
            {
                index_ranges.push(first_id.index()..first_id.index() + 1 + call_ids.count());
            }
        }
        index_ranges
    }

    fn torch_ops(&self) -> Option<RowSource<'_, TorchOpRow>> {
        Some(self.get_recorded_framework()?.create_op_rows())
    }

    fn queue_requests(&self) -> Option<RowSource<'_, QueueRequestRow>> {
        Some(self.get_recorded_framework()?.create_queue_rows())
    }

    fn garbage_collections(&self) -> Option<RowSource<'_, Range<Nanos>>> {
        Some(self.get_recorded_framework()?.create_gc_rows())
    }

    fn torch_tasks(&self) -> Option<RowSource<'_, TorchTaskRow>> {
        let framework = self.get_recorded_framework()?;
        Some(framework.create_task_rows(self.get_torch_selection()?.1, self.profile.strings()))
    }

    fn allocations(&self) -> Option<RowSource<'_, AllocationRow>> {
        let framework = self.get_recorded_framework()?;
        Some(framework.create_allocation_rows(self.get_torch_selection()?.1))
    }
}

impl View<'_> {
    /// Returns PyTorch's records, or `None` without `FRAMEWORK`.
    fn get_recorded_framework(&self) -> Option<&TorchRecords> {
        self.profile.framework.as_ref().filter(|framework| framework.is_recorded)
    }
}
