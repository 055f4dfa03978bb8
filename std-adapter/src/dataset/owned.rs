//! A dataset whose rows are stored in vectors.

use std::ops::Range;
use std::sync::OnceLock;

use ascprof_core::time::Nanos;

use super::*;
use crate::base::parallel::get_or_compute;

/// A [`Dataset`] that owns its rows. An empty table is absent.
///
/// Call [`Self::sort_rows`] after adding rows.
#[derive(Debug, Default)]
pub struct OwnedDataset {
    /// The text of the rows.
    pub strings: Strings,
    /// The path of the input.
    pub path: String,
    /// The rank of the process.
    pub rank: Option<u32>,
    /// The name of the chip.
    pub chip: Option<String>,
    /// See [`Dataset::is_damaged`].
    pub is_damaged: bool,
    /// See [`Dataset::describe_process`].
    pub process: ProcessInfo,
    /// See [`Dataset::list_limitations`].
    pub limitations: Vec<String>,
    /// The devices.
    pub devices: Vec<OwnedDevice>,
    /// See [`Dataset::api_calls`].
    pub api_calls: Vec<ApiCallRow>,
    /// See [`Dataset::torch_ops`].
    pub torch_ops: Vec<TorchOpRow>,
    /// See [`Dataset::queue_requests`].
    pub queue_requests: Vec<QueueRequestRow>,
    /// See [`Dataset::garbage_collections`].
    pub garbage_collections: Vec<Range<Nanos>>,
    /// See [`Dataset::torch_tasks`].
    pub torch_tasks: Vec<TorchTaskRow>,
    /// See [`Dataset::allocations`].
    pub allocations: Vec<AllocationRow>,
}

/// One device of an [`OwnedDataset`].
#[derive(Debug, Default)]
pub struct OwnedDevice {
    /// The id of the device.
    pub device_id: u16,
    /// The start of collection. The start of the first operation is used if it is `None`.
    pub collection_start: Option<Nanos>,
    /// Whether only the durations of `operations` and `collectives` are valid.
    pub lacks_start_times: bool,
    /// See [`DeviceDataset::describe_hardware`].
    pub hardware: DeviceSpec,
    /// See [`DeviceDataset::task_time_range`].
    pub task_time_range: Option<Range<Nanos>>,
    /// The kernels and unfused collectives.
    pub operations: Vec<OwnedOperation>,
    /// See [`DeviceDataset::collectives`].
    pub collectives: Vec<CollectiveRow>,
    /// The groups of [`DeviceDataset::collective_tasks`], by start time.
    pub task_groups: Vec<TaskGroupRow>,
    /// The tasks that `task_groups` index.
    pub collective_tasks: Vec<CollectiveTaskRow>,
    /// See [`DeviceDataset::reported_collectives`].
    pub reported_collectives: Vec<ReportedCollectiveRow>,
    /// See [`DeviceDataset::reported_links`].
    pub reported_links: Vec<ReportedLinkRow>,
    /// See [`DeviceDataset::steps`].
    pub steps: Vec<StepRow>,
    /// Whether `steps` are PyTorch's.
    pub has_torch_steps: bool,
    /// See [`DeviceDataset::reported_steps`].
    pub reported_steps: Vec<ReportedStepRow>,
    /// See [`DeviceDataset::marks`].
    pub marks: Vec<MarkRow>,
    /// See [`DeviceDataset::frequencies`].
    pub frequencies: Vec<FrequencyRow>,
    activity: OnceLock<ActivityRanges>,
}

/// An operation of an [`OwnedDevice`].
#[derive(Clone, Debug)]
pub struct OwnedOperation {
    /// The times and the launch.
    pub row: OperationRow,
    /// The description, unless it is a collective.
    pub description: KernelDescription,
    /// The counters of a kernel.
    pub counters: Option<KernelCounters>,
}

impl OwnedDataset {
    /// Returns the device `device_id`, which is added if it is new.
    pub fn get_or_insert_device(&mut self, device_id: u16) -> &mut OwnedDevice {
        let index = self.devices.partition_point(|device| device.device_id < device_id);
        if self.devices.get(index).is_none_or(|device| device.device_id != device_id) {
            self.devices.insert(index, OwnedDevice { device_id, ..OwnedDevice::default() });
        }
        &mut self.devices[index]
    }

    /// Sorts each table into the order that the traits promise. `api_calls` keep their indices.
    pub fn sort_rows(&mut self) {
        self.torch_ops.sort_by_key(|op| (op.start, std::cmp::Reverse(op.end)));
        self.queue_requests
            .sort_by_key(|request| (request.dequeue_thread_id, request.dequeue.start));
        self.allocations.sort_by_key(|allocation| allocation.time);
        for device in &mut self.devices {
            if !device.operations.is_sorted_by_key(|operation| operation.row.start) {
                device.operations.sort_by_cached_key(|operation| operation.row.start);
            }
            device.collectives.sort_by_key(|collective| collective.time_range.start);
            device.task_groups.sort_by_key(|group| group.start);
            device.reported_collectives.sort_by_key(|collective| collective.start);
            device.steps.sort_by_key(|step| step.time_range.end);
            device.frequencies.sort_by_key(|frequency| frequency.time);
            device.activity = OnceLock::new();
        }
    }
}

fn wrap_rows<R: Clone + Sync>(rows: &[R]) -> Option<RowSource<'_, R>> {
    (!rows.is_empty()).then(|| RowSource::from_slice(rows))
}

/// Implements each named method by returning the field of that name.
macro_rules! impl_tables {
    ($($table:ident: $row:ty,)*) => {
        $(fn $table(&self) -> Option<RowSource<'_, $row>> {
            wrap_rows(&self.$table)
        })*
    };
}

impl Dataset for OwnedDataset {
    fn strings(&self) -> &Strings {
        &self.strings
    }

    fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    fn list_devices(&self) -> Vec<&dyn DeviceDataset> {
        self.devices.iter().map(|device| device as &dyn DeviceDataset).collect()
    }

    fn describe_device(&self, device: u16) -> DeviceOrigin {
        DeviceOrigin { rank: self.rank, device, path: self.path.clone(), chip: self.chip.clone() }
    }

    fn describe_process(&self) -> ProcessInfo {
        self.process.clone()
    }

    fn list_limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }

    impl_tables! {
        api_calls: ApiCallRow,
        torch_ops: TorchOpRow,
        queue_requests: QueueRequestRow,
        garbage_collections: Range<Nanos>,
        torch_tasks: TorchTaskRow,
        allocations: AllocationRow,
    }
}

impl DeviceDataset for OwnedDevice {
    fn device_id(&self) -> u16 {
        self.device_id
    }

    fn collection_start(&self) -> Nanos {
        let first_start = self.operations.first().map(|operation| operation.row.start);
        self.collection_start.or(first_start).unwrap_or(Nanos(0))
    }

    fn describe_hardware(&self) -> DeviceSpec {
        self.hardware
    }

    fn task_time_range(&self) -> Option<Range<Nanos>> {
        self.task_time_range.clone()
    }

    fn activity_ranges(&self, activity: Activity) -> &[Range<Nanos>] {
        get_or_compute(&self.activity, || ActivityRanges::from_device(self)).get_intervals(activity)
    }

    fn kernels(&self) -> Option<RowSource<'_, KernelRow>> {
        if self.operations.is_empty() {
            return None;
        }
        Some(RowSource::new(self.operations.len(), |index| {
            let OwnedOperation { row, description, counters } = &self.operations[index];
            (row.kind != OperationKind::Collective).then(|| KernelRow {
                description: *description,
                duration_ns: row.end.duration_since(row.start),
                counters: *counters,
            })
        }))
    }

    fn operations(&self) -> Option<RowSource<'_, OperationRow>> {
        if self.lacks_start_times || self.operations.is_empty() {
            return None;
        }
        Some(RowSource::new(self.operations.len(), |index| {
            Some(self.operations[index].row.clone())
        }))
    }

    fn collective_tasks(&self) -> Option<CollectiveTaskTables<'_>> {
        Some(CollectiveTaskTables {
            groups: wrap_rows(&self.task_groups)?,
            tasks: RowSource::from_slice(&self.collective_tasks),
        })
    }

    fn step_source(&self) -> StepSource {
        if self.has_torch_steps { StepSource::Torch } else { StepSource::Marks }
    }

    impl_tables! {
        collectives: CollectiveRow,
        reported_collectives: ReportedCollectiveRow,
        reported_links: ReportedLinkRow,
        steps: StepRow,
        reported_steps: ReportedStepRow,
        marks: MarkRow,
        frequencies: FrequencyRow,
    }
}
