//! The input of every analysis: typed rows in nanoseconds, independent of the files they came from.
//!
//! A [`Dataset`] has the tables of one process, and a [`DeviceDataset`] those of one of its
//! devices. A table is `None` if the input cannot contain it, which is the default, so an
//! implementation defines only the tables that it has. Text is a [`StringId`](crate::StringId) of
//! [`Dataset::strings`], so reading a row allocates nothing.

mod activity;
mod collective;
pub(crate) mod collective_name;
mod communication_stats;
mod counters;
mod kernel;
mod owned;
mod process;
mod row_types;
mod rows;
mod selection;
mod torch;
mod validation;

use std::ops::{Range, RangeInclusive};

use ascprof_core::time::Nanos;

pub use self::activity::{Activity, ActivityRanges};
pub use self::collective::{
    CollectiveRow, CollectiveTaskKind, CollectiveTaskRow, CollectiveTaskTables, PreciseTime,
    ReportedCollectiveRow, ReportedLinkRow, TaskGroupRow, TransportType,
};
pub(crate) use self::collective::{
    TransitGroup, compute_collective_size, iter_transit_groups, pair_task_ranks,
};
pub use self::communication_stats::{
    CommunicationStats, CommunicationTimes, LinkTraffic, PacketStats, TransitInfo, TransportTraffic,
};
pub use self::counters::{CounterColumns, KernelCounters};
pub use self::kernel::{KernelDescription, KernelRow, Pipe};
pub use self::owned::{OwnedDataset, OwnedDevice, OwnedOperation};
pub use self::process::{DeviceOrigin, DeviceSpec, ParallelGroup, ProcessInfo};
pub use self::row_types::{
    ApiCallRow, FrequencyRow, LaunchSource, MarkRow, OperationKind, OperationRow, ReportedStepRow,
    StepRow, StepSource,
};
pub use self::rows::RowSource;
pub use self::selection::Selection;
pub use self::torch::{AllocationRow, QueueRequestRow, TorchOpRow, TorchTaskRow};
pub(crate) use self::torch::{STEP_PREFIX, is_dispatcher_operator, parse_step_number};
pub use self::validation::SelectionError;
use crate::base::Strings;

/// The selected part of one process's profile.
pub trait Dataset: Sync {
    /// The text of every `StringId` in the rows.
    fn strings(&self) -> &Strings;

    /// Whether part of the input was unreadable. Invalid PMU counters do not count.
    fn is_damaged(&self) -> bool;

    /// Returns the number of kernels whose PMU counters were discarded as invalid.
    fn count_invalid_counter_kernels(&self) -> u64 {
        0
    }

    /// Returns the tables of each selected device.
    fn list_devices(&self) -> Vec<&dyn DeviceDataset>;

    /// Returns the rank, path and chip of the device `device_id`.
    fn describe_device(&self, device_id: u16) -> DeviceOrigin;

    /// Returns the metadata of the process.
    fn describe_process(&self) -> ProcessInfo {
        ProcessInfo::default()
    }

    /// Returns a sentence for each result that this kind of input cannot show.
    fn list_limitations(&self) -> Vec<String> {
        Vec::new()
    }

    /// The host's API calls, selected or not, in any order.
    fn api_calls(&self) -> Option<RowSource<'_, ApiCallRow>> {
        None
    }

    /// Returns ascending index ranges of [`Self::api_calls`] that include every call that overlaps
    /// `time_range`. They may include other calls; the default is all calls.
    fn find_api_calls(&self, _time_range: RangeInclusive<Nanos>) -> Vec<Range<usize>> {
        self.api_calls().iter().map(|calls| 0..calls.index_count()).collect()
    }

    /// The torch ops and `record_function` ranges, selected or not, by start time. An op precedes
    /// those that it encloses.
    fn torch_ops(&self) -> Option<RowSource<'_, TorchOpRow>> {
        None
    }

    /// The requests of torch_npu's task queue, selected or not, by dequeue thread and dequeue time.
    fn queue_requests(&self) -> Option<RowSource<'_, QueueRequestRow>> {
        None
    }

    /// The pauses of Python's garbage collector, selected or not.
    fn garbage_collections(&self) -> Option<RowSource<'_, Range<Nanos>>> {
        None
    }

    /// The device work that torch ops caused, without waits for events.
    fn torch_tasks(&self) -> Option<RowSource<'_, TorchTaskRow>> {
        None
    }

    /// The state of PyTorch's caching allocator after each allocation and release, by time.
    fn allocations(&self) -> Option<RowSource<'_, AllocationRow>> {
        None
    }
}

/// The selected part of one device's profile.
pub trait DeviceDataset: Sync {
    /// The id of the device.
    fn device_id(&self) -> u16;

    /// The time at which collection started.
    fn collection_start(&self) -> Nanos;

    /// Whether `time` is in the selection.
    fn is_selected(&self, _time: Nanos) -> bool {
        true
    }

    /// Returns what is recorded about the hardware.
    fn describe_hardware(&self) -> DeviceSpec {
        DeviceSpec::default()
    }

    /// The time from the first task to the last, including those that only start or stop the
    /// process. `None` if the input has only operations, or if a part of the run is selected.
    fn task_time_range(&self) -> Option<Range<Nanos>> {
        None
    }

    /// The sorted, disjoint time ranges of `activity`, as [`ActivityRanges::from_device`] gives
    /// them. Empty if the input has no start times.
    fn activity_ranges(&self, _activity: Activity) -> &[Range<Nanos>] {
        &[]
    }

    /// The executions of kernels. If there are [`Self::operations`], the indices are theirs.
    fn kernels(&self) -> Option<RowSource<'_, KernelRow>> {
        None
    }

    /// The executions of collectives, by start time.
    fn collectives(&self) -> Option<RowSource<'_, CollectiveRow>> {
        None
    }

    /// The tasks of the collectives.
    fn collective_tasks(&self) -> Option<CollectiveTaskTables<'_>> {
        None
    }

    /// The collectives as the vendor measured them.
    fn reported_collectives(&self) -> Option<RowSource<'_, ReportedCollectiveRow>> {
        None
    }

    /// The traffic on each link as the vendor measured it.
    fn reported_links(&self) -> Option<RowSource<'_, ReportedLinkRow>> {
        None
    }

    /// The kernels and unfused collectives with their launches, by start time. Every index has a
    /// row. `None` if the input has no start times.
    fn operations(&self) -> Option<RowSource<'_, OperationRow>> {
        None
    }

    /// The steps of all models, by end time.
    fn steps(&self) -> Option<RowSource<'_, StepRow>> {
        None
    }

    /// Where [`Self::steps`] come from.
    fn step_source(&self) -> StepSource {
        StepSource::Marks
    }

    /// The time breakdown of each step as the vendor measured it. Used if there are no operations.
    fn reported_steps(&self) -> Option<RowSource<'_, ReportedStepRow>> {
        None
    }

    /// The user's mstx ranges.
    fn marks(&self) -> Option<RowSource<'_, MarkRow>> {
        None
    }

    /// The frequency of the cores at the start and at each change, by time.
    fn frequencies(&self) -> Option<RowSource<'_, FrequencyRow>> {
        None
    }
}
