//! Reads the AI CPU's records of the HCCL operators that it drives, and matches them with tasks.
//!
//! The host reports neither those tasks nor flips for them. A record therefore matches the task
//! with its ids that is nearest in time: ids are reused only after 65,536 tasks.

use ascprof_core::code::{HcclDataType, Link, Rdma, Sqe, Transport};
use ascprof_core::record::host::Header;
use ascprof_core::record::kfc::{Bound, Expansion, Report, Step, kind};
use ascprof_core::task::IdPacking;
use ascprof_core::time::Ticks;
use zerocopy::transmute;

use crate::base::damage::Losses;
use crate::base::id::Id;
use crate::base::{Map, Result};
use crate::dump::{Records, Side};
use crate::link::names::NameResolver;
use crate::link::nearest::find_nearest;
use crate::model::{CollectiveStep, Group, Task};
use crate::source;

/// The records of one execution of a KFC kernel.
#[derive(Clone, Copy, Default)]
pub(super) struct KfcKernelInfo {
    pub expansion: Option<Expansion>,
    pub first_task: Option<Id<Task>>,
    pub last_task: Option<Id<Task>>,
}

#[derive(Default)]
pub(super) struct KfcRecords {
    pub kernel_infos: Map<Id<Task>, KfcKernelInfo>,
    /// The planes are numbered as the KFC kernel reports them. Empty at level 0.
    pub task_infos: Map<Id<Task>, CollectiveStep>,
}

impl KfcRecords {
    /// `kernels` are the KFC kernels among `tasks`. If the chip's logs contain no stream id, sets the
    /// stream of each task that has a task info.
    pub fn read(
        directory: &Side,
        packing: IdPacking,
        kernels: &[Id<Task>],
        tasks: &mut [Task],
        names: &mut NameResolver,
        damage: &Losses,
    ) -> Result<Self> {
        let records = Records::<Report>::read(directory, &source::kfc::REPORTS, damage)?;
        let has_wide_ids = packing == IdPacking::Wide;
        let index = KfcTaskIndex::new(tasks, kernels, has_wide_ids);
        let mut kfc_records = Self::default();
        let Self { kernel_infos, task_infos } = &mut kfc_records;
        for &Report { header: Header { origin, time, .. }, body } in records.iter() {
            let time = Ticks(time.get());
            match origin.kind.get() {
                kind::STEPS => {
                    let task_records: [Step; 2] = transmute!(body);
                    for record in task_records.iter().filter(|record| record.group != 0) {
                        let ids = decode_ids(packing, record.stream.get(), record.task.get());
                        let Some(task) = index.find_task(ids, Ticks(record.time.get())) else {
                            continue;
                        };
                        if has_wide_ids {
                            tasks[task].stream = record.stream.get();
                        }
                        task_infos.insert(task, create_task_info(record, names));
                    }
                }
                kind::EXPANSION => {
                    let expansion: Expansion = transmute!(body);
                    let ids = decode_ids(packing, expansion.stream.get(), expansion.task.get());
                    if let Some(kernel) = index.find_kernel(ids, time) {
                        kernel_infos.entry(kernel).or_default().expansion.get_or_insert(expansion);
                    }
                }
                kind::BOUND => {
                    let bound: Bound = transmute!(body);
                    let kernel_ids = packing.unpack(bound.server.get(), Sqe::AI_CPU);
                    let task_ids = packing.unpack(bound.ids.get(), Sqe::AI_CPU);
                    let Some(kernel) = index.find_kernel(kernel_ids, time) else { continue };
                    let info = kernel_infos.entry(kernel).or_default();
                    match bound.end.get() {
                        Bound::FIRST => {
                            info.first_task = info.first_task.or(index.find_task(task_ids, time))
                        }
                        Bound::LAST => info.last_task = index.find_task(task_ids, time),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        Ok(kfc_records)
    }
}

/// A stream id and a task id. The stream id is 0 on chips with wide ids.
type StreamAndTaskId = (u16, u32);

fn decode_ids(packing: IdPacking, stream_field: u16, task_field: u32) -> StreamAndTaskId {
    match packing {
        IdPacking::Wide => (0, task_field),
        _ => packing.unpack(task_field << 16 | u32::from(stream_field), Sqe::AI_CPU),
    }
}

/// The tasks that KFC records can refer to.
struct KfcTaskIndex {
    /// The tasks without a host task, sorted.
    tasks: Vec<KfcTaskEntry>,
    /// Sorted.
    kernels: Vec<KfcKernelEntry>,
    has_wide_ids: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KfcTaskEntry {
    ids: StreamAndTaskId,
    start: Ticks,
    task: Id<Task>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KfcKernelEntry {
    sequence_id: u32,
    start: Ticks,
    end: Ticks,
    task: Id<Task>,
}

impl KfcTaskIndex {
    fn new(tasks: &[Task], kernels: &[Id<Task>], has_wide_ids: bool) -> Self {
        let mut index =
            Self { tasks: Vec::new(), kernels: Vec::with_capacity(kernels.len()), has_wide_ids };
        for (task_index, task) in Id::each(tasks).filter(|(_, task)| task.launch.is_none()) {
            let stream = if has_wide_ids { 0 } else { task.stream };
            index.tasks.push(KfcTaskEntry {
                ids: (stream, task.id),
                start: task.start,
                task: task_index,
            });
        }
        for &kernel in kernels {
            let Task { stream, id, start, end, .. } = tasks[kernel];
            let sequence_id = index.get_sequence_id((stream, id));
            index.kernels.push(KfcKernelEntry { sequence_id, start, end, task: kernel });
        }
        index.tasks.sort_unstable();
        index.kernels.sort_unstable();
        index
    }

    /// A stream runs one KFC kernel at a time, so the task id is needed only without a stream id.
    fn get_sequence_id(&self, (stream, task_id): StreamAndTaskId) -> u32 {
        if self.has_wide_ids { task_id } else { stream.into() }
    }

    /// Returns the task with `ids` whose start is nearest to `time`.
    fn find_task(&self, ids: StreamAndTaskId, time: Ticks) -> Option<Id<Task>> {
        let entry = find_nearest(&self.tasks, ids, time, |entry| (entry.ids, entry.start))?;
        Some(entry.task)
    }

    /// Returns the KFC kernel with `ids` that is in progress at `time`.
    fn find_kernel(&self, ids: StreamAndTaskId, time: Ticks) -> Option<Id<Task>> {
        let sequence_id = self.get_sequence_id(ids);
        let started_count = self
            .kernels
            .partition_point(|entry| (entry.sequence_id, entry.start) <= (sequence_id, time));
        let entry = self.kernels[..started_count].last()?;
        (entry.sequence_id == sequence_id && time <= entry.end).then_some(entry.task)
    }
}

fn create_task_info(record: &Step, names: &mut NameResolver) -> CollectiveStep {
    CollectiveStep {
        name: names.resolve_hash(record.name.get()),
        group: Group { hash: record.group.get(), name: names.resolve_hash(record.group.get()) },
        plane: record.plane.get().into(),
        local_rank: record.local_rank.get(),
        remote_rank: record.remote_rank.get(),
        rank_count: record.rank_count.get(),
        notify: record.notify.get(),
        size: record.size.get(),
        estimated_micros: record.estimated_micros.get().to_bits(),
        data_type: HcclDataType(record.data_type.into()),
        link: Link(record.link.into()),
        transport: Transport(record.transport.into()),
        rdma: Rdma(record.rdma.into()),
    }
}
