//! Complete collectives, as plain tasks or as the contexts of one FFTS+ task.

use std::ops::Range;

use ascprof_core::code::{
    ContextType, EngineType, HcclDataType, HcclLinkType, HcclTransportType, ReportLevel,
};
use ascprof_core::record::NO_ID;
use ascprof_core::record::hccl::{HcclInfoRecord, HcclOpRecord};

use super::device::CONTEXT_MARGIN_NANOS;
use super::{DumpWriter, HostWriter, KernelSpec, SubmittedTask, TaskType};

/// A communicator.
#[derive(Clone, Copy, Debug)]
pub struct CommunicatorSpec<'a> {
    /// The communicator's name.
    pub name: &'a str,
    /// The rank of this process.
    pub rank: u32,
    /// The number of ranks.
    pub rank_count: u32,
    /// The master stream. The next stream id is the slave stream.
    pub stream: u16,
}

/// A collective in which a rank waits for a peer, sends it one chunk of the data and waits again.
#[derive(Clone, Copy, Debug)]
pub struct CollectiveSpec<'a> {
    /// The operator's name.
    pub name: &'a str,
    /// The operator's type.
    pub op_type: &'a str,
    /// The ACL function that launches it. Empty in a graph.
    pub api_name: &'a str,
    /// The communicator.
    pub group: CommunicatorSpec<'a>,
    /// The number of elements.
    pub element_count: u64,
    /// The element type.
    pub data_type: HcclDataType,
    /// The size of each transfer in bytes.
    pub transfer_bytes: u64,
    /// The bandwidth of each transfer.
    pub bytes_per_micro: u64,
    /// The link to the peers.
    pub link: HcclLinkType,
    /// Whether it is one FFTS+ task, with a plane of contexts for each peer. Otherwise it is plain
    /// tasks: a plane to the next rank on the master stream, and a local copy on the slave stream.
    pub uses_contexts: bool,
}

/// One task or context of a collective.
pub(super) struct HcclTask {
    pub template: TaskTemplate,
    plane: u32,
    peer: u32,
    /// Its index in [`PLANE_TASKS`].
    pub phase: usize,
}

/// The name of an HCCL task, and its type as a plain task and as a context.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct TaskTemplate {
    pub name: &'static str,
    pub task_type: TaskType,
    context_type: ContextType,
}

pub(super) const NOTIFY_RECORD: TaskTemplate = TaskTemplate {
    name: "Notify_Record",
    task_type: TaskType::NOTIFY_RECORD,
    context_type: ContextType::NOTIFY_RECORD,
};
pub(super) const NOTIFY_WAIT: TaskTemplate = TaskTemplate {
    name: "Notify_Wait",
    task_type: TaskType::NOTIFY_WAIT,
    context_type: ContextType::NOTIFY_WAIT,
};
const TRANSFER: TaskTemplate =
    TaskTemplate { name: "Memcpy", task_type: TaskType::COPY, context_type: ContextType::SDMA };
const PLANE_TASKS: [TaskTemplate; 5] =
    [NOTIFY_RECORD, NOTIFY_WAIT, TRANSFER, NOTIFY_RECORD, NOTIFY_WAIT];

const NOTIFY_NANOS: u64 = 500;
const TRANSFER_LATENCY_NANOS: u64 = 2_000;
const DEFAULT_BYTES_PER_MICRO: u64 = 19_000;

impl<'a> CollectiveSpec<'a> {
    /// An eager all-reduce of `count` FP32 elements over HCCS, as plain tasks.
    pub fn all_reduce(group: CommunicatorSpec<'a>, count: u64) -> Self {
        Self {
            name: "hcom_allReduce_",
            op_type: "hcom_allReduce_",
            api_name: "HcclAllReduce",
            group,
            element_count: count,
            data_type: HcclDataType(4),
            transfer_bytes: 4 * count / u64::from(group.rank_count.max(1)),
            bytes_per_micro: DEFAULT_BYTES_PER_MICRO,
            link: HcclLinkType::HCCS,
            uses_contexts: false,
        }
    }

    /// An eager all-gather of `count` FP32 elements over HCCS, as plain tasks.
    pub fn all_gather(group: CommunicatorSpec<'a>, count: u64) -> Self {
        let name = "hcom_allGather_";
        Self { name, op_type: name, api_name: "HcclAllGather", ..Self::all_reduce(group, count) }
    }

    /// The duration in nanoseconds if no peer is late. Any extra time is added to the first wait.
    pub fn min_duration_nanos(&self) -> u64 {
        4 * NOTIFY_NANOS + self.transfer_nanos()
    }

    fn transfer_nanos(&self) -> u64 {
        TRANSFER_LATENCY_NANOS + self.transfer_bytes * 1000 / self.bytes_per_micro
    }

    pub(super) fn build_tasks(&self) -> Vec<HcclTask> {
        let CommunicatorSpec { rank, rank_count: size, .. } = self.group;
        let plane_count = if self.uses_contexts { size.max(2) - 1 } else { 1 };
        let mut tasks = Vec::new();
        for plane in 0..plane_count {
            let peer = (rank + plane + 1) % size.max(1);
            for (phase, template) in PLANE_TASKS.into_iter().enumerate() {
                tasks.push(HcclTask { template, plane, peer, phase });
            }
        }
        if !self.uses_contexts {
            tasks.push(HcclTask { template: TRANSFER, plane: 1, peer: rank, phase: 2 });
        }
        tasks
    }

    /// Splits `time_range` into the phases of a plane, scaled down if the range is too short.
    pub(super) fn split_into_phases(&self, time_range: &Range<u64>) -> [Range<u64>; 5] {
        let duration = time_range.end.saturating_sub(time_range.start);
        let active_nanos = duration.min(self.min_duration_nanos());
        let notify_nanos = NOTIFY_NANOS * active_nanos / self.min_duration_nanos();
        let transfer_nanos = self.transfer_nanos() * active_nanos / self.min_duration_nanos();
        let start = time_range.start;
        let end = start + duration;
        let transfer_end = end - 2 * notify_nanos;
        let transfer_start = transfer_end - transfer_nanos;
        let bounds =
            [start, start + notify_nanos, transfer_start, transfer_end, end - notify_nanos, end];
        std::array::from_fn(|phase| bounds[phase]..bounds[phase + 1])
    }
}

impl HostWriter {
    /// Writes the `hccl_op_info` record of `collective`.
    pub fn write_hccl_op(&mut self, collective: &CollectiveSpec<'_>, algorithm: &str, time: u64) {
        let algorithm = self.dictionaries.intern_string(algorithm);
        let group = self.dictionaries.intern_string(collective.group.name);
        self.write_record(ReportLevel::NODE, "hccl_op_info", time, |header| HcclOpRecord {
            header,
            data_type: collective.data_type.0 as u8,
            algorithm_hash: algorithm.into(),
            element_count: collective.element_count.into(),
            group_hash: group.into(),
            ..Default::default()
        });
    }

    /// Writes the `hccl_info` record of one task. Overwrites the header, name and group of `info`.
    pub fn write_hccl_info(
        &mut self,
        name: &str,
        group: &CommunicatorSpec<'_>,
        info: HcclInfoRecord,
        time: u64,
    ) {
        let name = self.dictionaries.intern_string(name).into();
        let key = self.dictionaries.intern_string(group.name).into();
        self.write_record(ReportLevel::HCCL, "hccl_info", time, |header| HcclInfoRecord {
            header,
            name_hash: name,
            tag_hash: key,
            group_hash: key,
            local_rank: group.rank.into(),
            rank_count: group.rank_count.into(),
            ..info
        });
    }

    fn write_hccl_task(
        &mut self,
        collective: &CollectiveSpec<'_>,
        task: &HcclTask,
        context: u32,
        time: u64,
    ) {
        let info = HcclInfoRecord { context_id: context.into(), ..task.build_info(collective) };
        self.write_hccl_info(task.template.name, &collective.group, info, time);
    }
}

/// Builds the record of a task on plane 0 that transfers no data.
pub(super) fn build_notify_info() -> HcclInfoRecord {
    HcclInfoRecord {
        context_id: NO_ID.into(),
        estimated_duration_micros: 0.5.into(),
        reduce_op: NO_ID.into(),
        data_type: NO_ID.into(),
        link_type: NO_ID.into(),
        transport_type: u32::from(HcclTransportType::LOCAL.0).into(),
        rdma_type: NO_ID.into(),
        ..Default::default()
    }
}

impl HcclTask {
    pub fn build_info(&self, collective: &CollectiveSpec<'_>) -> HcclInfoRecord {
        let mut info = HcclInfoRecord {
            remote_rank: self.peer.into(),
            workflow: u32::from(!collective.api_name.is_empty()).into(),
            plane_id: self.plane.into(),
            notify_id: u64::from(self.plane << 8 | self.phase as u32).into(),
            ..build_notify_info()
        };
        if self.template == TRANSFER {
            let is_local = self.peer == collective.group.rank;
            info.link_type =
                u32::from(if is_local { HcclLinkType::ON_CHIP } else { collective.link }.0).into();
            info.transport_type = u32::from(HcclTransportType::SDMA.0).into();
            info.size = collective.transfer_bytes.into();
            info.notify_id = u64::MAX.into();
            info.estimated_duration_micros = (collective.transfer_nanos() as f64 / 1e3).into();
        }
        info
    }
}

impl DumpWriter {
    /// Launches and runs a collective, and returns its tasks.
    pub fn add_collective(
        &mut self,
        collective: &CollectiveSpec<'_>,
        time_range: Range<u64>,
    ) -> Vec<SubmittedTask> {
        let tasks = self.launch_collective(collective, time_range.clone());
        self.run_collective(collective, &tasks, time_range);
        tasks
    }

    /// Writes the host records of [`DumpWriter::add_collective`].
    pub fn launch_collective(
        &mut self,
        collective: &CollectiveSpec<'_>,
        time_range: Range<u64>,
    ) -> Vec<SubmittedTask> {
        let CollectiveSpec { name, group, .. } = *collective;
        let hccl_tasks = collective.build_tasks();
        let phases = collective.split_into_phases(&time_range);
        let host_time = self.host.reserve_call_time(4_000, time_range.start);
        let mut tasks = Vec::new();
        if collective.uses_contexts {
            let start = time_range.start.saturating_sub(CONTEXT_MARGIN_NANOS);
            tasks.push(self.enqueue_task(
                TaskType::FFTS_PLUS,
                group.stream,
                "",
                host_time + 1_000,
                start,
            ));
            let last_context = hccl_tasks.len() as u32 - 1;
            self.host.write_context_ids(
                ReportLevel::HCCL,
                name,
                &[0, last_context],
                host_time + 1_500,
            );
            for (context, hccl_task) in (0..).zip(&hccl_tasks) {
                self.host.write_hccl_task(collective, hccl_task, context, host_time + 2_000);
            }
            self.host.write_api_call(
                ReportLevel::HCCL,
                "master",
                name,
                host_time + 700..host_time + 3_000,
            );
        } else {
            for (call_time, hccl_task) in (host_time + 700..).step_by(400).zip(&hccl_tasks) {
                let template = hccl_task.template;
                let stream = group.stream + hccl_task.plane as u16;
                let start = phases[hccl_task.phase].start;
                tasks.push(self.enqueue_task(
                    template.task_type,
                    stream,
                    "",
                    call_time + 100,
                    start,
                ));
                self.host.write_hccl_task(collective, hccl_task, NO_ID, call_time + 200);
                let role = if hccl_task.plane == 0 { "master" } else { "slave" };
                self.host.write_api_call(
                    ReportLevel::HCCL,
                    role,
                    template.name,
                    call_time..call_time + 300,
                );
            }
        }
        self.write_collective_calls(collective, host_time);
        tasks
    }

    /// Writes the operator records of `collective` and its enclosing API calls, which take 4 µs
    /// from `host_time`.
    pub(super) fn write_collective_calls(
        &mut self,
        collective: &CollectiveSpec<'_>,
        host_time: u64,
    ) {
        let CollectiveSpec { name, op_type, api_name: api, .. } = *collective;
        if self.setup.level > 0 {
            let engine = EngineType::COMMUNICATION;
            self.host.write_node_info(
                &KernelSpec { engine, block_count: 0, ..KernelSpec::cube(name, op_type) },
                host_time + 510,
            );
        }
        let algorithm = if collective.uses_contexts { "MESH-RING" } else { "RING-RING" };
        self.host.write_hccl_op(collective, algorithm, host_time + 520);
        self.host.write_api_call(
            ReportLevel::NODE,
            "launch",
            name,
            host_time + 500..host_time + 3_500,
        );
        if !api.is_empty() {
            self.host.write_api_call(ReportLevel::ACL, api, "", host_time + 100..host_time + 3_900);
        }
    }

    /// Writes the device records of [`DumpWriter::add_collective`]. Call it again to replay `tasks`.
    pub fn run_collective(
        &mut self,
        collective: &CollectiveSpec<'_>,
        tasks: &[SubmittedTask],
        time_range: Range<u64>,
    ) {
        let hccl_tasks = collective.build_tasks();
        let phases = collective.split_into_phases(&time_range);
        let schedule =
            hccl_tasks.iter().map(|task| (task.template.context_type, phases[task.phase].clone()));
        match tasks {
            &[task] if collective.uses_contexts => self.device().run_contexts(task, schedule),
            _ => {
                for (&task, (_, phase_range)) in tasks.iter().zip(schedule) {
                    self.device().run_task(task, phase_range);
                }
            }
        }
    }
}
