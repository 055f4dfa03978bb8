//! Converts collectives and their tasks to rows.
//!
//! Each communicator has a thread for its collectives, which is followed by one for each plane.

use std::ops::Range;

use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;

use super::super::json::JsonEvent;
use super::launches::CallIndex;
use super::records::{CollectiveInfo, DeviceSlice, LaunchInfo, TimelineRecords};
use super::tasks::TaskClass;
use crate::base::Map;
use crate::base::grow::CompactGrowth;
use crate::dataset::{
    CollectiveRow, CollectiveTaskKind, CollectiveTaskRow, KernelDescription, OperationKind,
    OperationRow, OwnedDataset, OwnedDevice, OwnedOperation, PreciseTime, TaskGroupRow,
    TransportType, compute_collective_size,
};
use crate::import::operations::strip_node_scope;

/// The size of the RDMA write that notifies another rank. Any other write is a payload.
const NOTIFICATION_SIZE: u64 = 4;

pub(super) fn parse_collective(event: &JsonEvent<'_>, launch: LaunchInfo) -> CollectiveInfo {
    let element_count = event.get_arg("count").parse_number::<u64>();
    let element_count = element_count.filter(|&count| count != u64::from(NO_ID));
    let data_type = event.get_arg("data_type").to_text();
    let rank_count = event.get_arg("rank_size").parse_number();
    CollectiveInfo {
        launch,
        size_bytes: element_count.and_then(|count| compute_collective_size(count, &data_type)),
        rank_count: rank_count.filter(|&count| count > 0 && count != NO_ID),
    }
}

/// Parses a task of a collective. Its plane is in the name of its thread.
#[inline]
pub(super) fn parse_task(event: &JsonEvent<'_>) -> CollectiveTaskRow {
    let size_bytes = event.get_arg("size(Byte)").parse_number().unwrap_or(0);
    let kind = match event.name.as_bytes() {
        b"RDMASend" if size_bytes != NOTIFICATION_SIZE => CollectiveTaskKind::RdmaPayload,
        b"Memcpy" | b"Reduce_Inline" if event.get_arg("transport type").as_bytes() == b"SDMA" => {
            CollectiveTaskKind::Copy(parse_link_type(event.get_arg("link type").as_bytes()))
        }
        b"Notify_Wait" => CollectiveTaskKind::Wait,
        _ => CollectiveTaskKind::Other,
    };
    let [source_rank, destination_rank] = ["src rank", "dst rank"]
        .map(|key| event.get_arg(key).parse_number().filter(|&rank: &u32| rank != NO_ID));
    CollectiveTaskRow {
        start: PreciseTime::from_nanos(event.time),
        end: PreciseTime::from_nanos(event.end_time()),
        plane: None,
        kind,
        size_bytes,
        // A task without a remote rank is a local copy.
        ranks: source_rank.map(|rank| (rank, destination_rank.unwrap_or(rank))),
    }
}

fn parse_link_type(name: &[u8]) -> Option<TransportType> {
    match name {
        b"ON_CHIP" => Some(TransportType::Local),
        b"HCCS" | b"HCCS_SW" => Some(TransportType::Hccs),
        b"PCIE" => Some(TransportType::Pcie),
        b"SIO" => Some(TransportType::Sio),
        _ => None,
    }
}

impl TimelineRecords {
    pub fn add_collectives(&mut self, dataset: &mut OwnedDataset, calls: &mut CallIndex) {
        self.collectives.sort_by_key(|slice| (slice.track_id, slice.time_range.start));
        let (collective_indices, tasks) = self.group_tasks();
        let kernel_times = self.find_kernels_of_collective_calls();
        let mut tasks = collective_indices.into_iter().zip(tasks).peekable();
        for (index, slice) in self.collectives.iter().enumerate() {
            let DeviceSlice { track_id, time_range, details } = slice;
            let LaunchInfo { name, connection_id, .. } = details.launch;
            let (op_type, hash_suffix) = split_collective_name(&dataset.strings[name]);
            let thread_name = self.metadata.get_thread_name(track_id.0, track_id.1);
            let group = thread_name.and_then(|name| parse_group_hash(name, hash_suffix?));
            let op_type = strip_node_scope(op_type).to_owned();
            let row = CollectiveRow {
                name,
                op_type: dataset.strings.intern(&op_type),
                group,
                time_range: time_range.clone(),
                duration_ns: time_range.end.duration_since(time_range.start),
                size_bytes: details.size_bytes,
                rank_count: details.rank_count,
                is_fused: kernel_times.get(&connection_id).is_some_and(|kernel| {
                    kernel.start < time_range.end && time_range.start < kernel.end
                }),
            };
            let device = dataset.get_or_insert_device(self.metadata.get_device_id(track_id.0));
            if !row.is_fused {
                let Range { start, end } = *time_range;
                let launch = calls.find_launch(details.launch, &self.api_calls);
                let kind = OperationKind::Collective;
                device.operations.push_compact(OwnedOperation {
                    row: OperationRow {
                        name: Some(name),
                        kind,
                        start,
                        end,
                        stream_id: None,
                        launch,
                    },
                    description: KernelDescription::default(),
                    counters: None,
                });
            }
            let first_task_index = device.collective_tasks.len();
            while let Some((_, task)) = tasks.next_if(|&(owner_index, _)| owner_index == index) {
                device.collective_tasks.push_compact(task);
            }
            add_task_group(device, &row, first_task_index);
            device.collectives.push(row);
        }
    }

    /// Returns the tasks and the index of the collective of each, by that index and start time.
    ///
    /// A task of a secondary plane starts to wait before its collective starts, so it belongs to
    /// the last collective of its communicator that started before the task ended.
    fn group_tasks(&mut self) -> (Vec<usize>, Vec<CollectiveTaskRow>) {
        let mut entries = Vec::with_capacity(self.collective_tasks.len());
        let mut planes = Map::default();
        for DeviceSlice { track_id, time_range, details } in
            std::mem::take(&mut self.collective_tasks)
        {
            let (plane, indices) =
                planes.entry(track_id).or_insert_with(|| self.describe_plane(track_id));
            let last_time = time_range.start.max(time_range.end.saturating_add(-1));
            let candidates = &self.collectives[indices.clone()];
            let started_count =
                candidates.partition_point(|slice| slice.time_range.start <= last_time);
            if !candidates.is_empty() {
                let index = indices.start + started_count.saturating_sub(1);
                entries.push((index, CollectiveTaskRow { plane: *plane, ..details }));
            }
        }
        entries.sort_by_key(|(index, task)| (*index, task.start));
        entries.into_iter().unzip()
    }

    /// Returns the id of the plane on `track_id`, and the indices of its communicator's collectives.
    fn describe_plane(&self, track_id: (u64, u32)) -> (Option<u32>, Range<usize>) {
        let name = self.metadata.get_thread_name(track_id.0, track_id.1);
        let plane = name.and_then(|name| name.strip_prefix("Plane ")?.parse().ok());
        let end_index = self.collectives.partition_point(|slice| slice.track_id <= track_id);
        let start_index = match self.collectives[..end_index].last() {
            Some(last) if last.track_id.0 == track_id.0 => {
                self.collectives.partition_point(|slice| slice.track_id < last.track_id)
            }
            _ => end_index,
        };
        (plane.or(Some(track_id.1)), start_index..end_index)
    }

    /// Returns the times of the kernels that share an API call with a collective, by connection id.
    fn find_kernels_of_collective_calls(&self) -> Map<u32, Range<Nanos>> {
        let ids = self.collectives.iter().map(|slice| slice.details.launch.connection_id);
        let ids: foldhash::HashSet<_> = ids.filter(|&id| id != 0).collect();
        let mut kernel_times = Map::default();
        for DeviceSlice { time_range, details: task, .. } in &self.tasks {
            let id = task.launch.connection_id;
            if matches!(task.class, TaskClass::Operator(OperationKind::Kernel, _))
                && ids.contains(&id)
            {
                let times = kernel_times.entry(id).or_insert(time_range.clone());
                crate::base::span::extend_interval(times, time_range);
            }
        }
        kernel_times
    }
}

/// Adds the tasks of `device` from `first_task_index` on as those of `collective`.
fn add_task_group(device: &mut OwnedDevice, collective: &CollectiveRow, first_task_index: usize) {
    let tasks = &device.collective_tasks[first_task_index..];
    let start = collective.time_range.start;
    // A collective starts with the first task of its main plane.
    let main_task = tasks.iter().find(|task| task.start >= PreciseTime::from_nanos(start));
    if let Some(main_task) = main_task.or(tasks.first()) {
        device.task_groups.push(TaskGroupRow {
            name: collective.name,
            group: collective.group,
            start,
            nearest_start: start,
            main_plane: main_task.plane,
            task_indices: first_task_index..device.collective_tasks.len(),
        });
    }
}

/// Splits a name such as `hcom_allReduce__586_0_1` into the type and the last digits of the hash
/// of the communicator.
fn split_collective_name(name: &str) -> (&str, Option<&str>) {
    match name.rsplitn(4, '_').collect::<Vec<_>>()[..] {
        [_, ordinal, hash_suffix, op_type] if ordinal.parse::<u64>().is_ok() => {
            (op_type, Some(hash_suffix))
        }
        _ => (name, None),
    }
}

/// Returns the hash in `Group {hash} Communication`. The name can also have an index or a text.
fn parse_group_hash(thread_name: &str, hash_suffix: &str) -> Option<u64> {
    let group = thread_name.strip_prefix("Group ")?.strip_suffix(" Communication")?;
    group.parse().ok().filter(|_| group.ends_with(hash_suffix))
}
