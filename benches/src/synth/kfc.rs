//! Collectives that a KFC server on the AI CPU executes: expanded ones and fused (MC2) ones.

use std::ops::Range;

use ascprof_core::code::{ReportLevel, SqeType};
use ascprof_core::record::hccl::HcclInfoRecord;
use ascprof_core::record::host::{HostHeader, MAGIC, RecordOrigin};
use ascprof_core::record::kfc::{
    CommunicatorRecord, KfcBoundaryBody, KfcOperatorBody, KfcRecord, KfcTaskBody, kfc_type,
};
use zerocopy::transmute;

use super::collective::{NOTIFY_RECORD, NOTIFY_WAIT, TaskTemplate, build_notify_info};
use super::host::fill_slots;
use super::{
    CollectiveSpec, CommunicatorSpec, DeviceWriter, DumpWriter, HostWriter, KernelSpec,
    SubmittedTask, TaskType,
};

/// The level of the AI CPU's records.
pub(super) const AI_CPU_LEVEL: u16 = 6000;

/// The task with which a fused operator's main stream waits for the computation.
const CONDITION_WAIT: TaskType = TaskType { sqe: SqeType(20), ..TaskType::NOTIFY_WAIT };

/// The streams of a communicator's KFC server.
#[derive(Clone, Copy, Debug)]
pub struct KfcServer {
    /// The stream of the server's kernels.
    pub kernel_stream: u16,
    /// The main stream of the tasks that those kernels enqueue. The next id is the slave stream.
    pub main_stream: u16,
}

impl HostWriter {
    /// Writes the `mc2_comm_info` record that assigns the streams of `server` to `group`.
    pub fn write_communicator_info(
        &mut self,
        group: &CommunicatorSpec<'_>,
        server: KfcServer,
        time: u64,
    ) {
        let key = self.dictionaries.intern_string(group.name);
        self.write_record(ReportLevel::NODE, "mc2_comm_info", time, |header| {
            let mut record = CommunicatorRecord {
                header,
                group_hash: key.into(),
                rank_count: group.rank_count.into(),
                rank: group.rank.into(),
                user_rank: group.rank.into(),
                server_stream_id: u32::from(server.kernel_stream).into(),
                ..Default::default()
            };
            let streams =
                [server.main_stream, server.main_stream + 1].map(|stream| u32::from(stream).into());
            record.stream_count = fill_slots(&mut record.streams, streams.into_iter()).into();
            record
        });
    }
}

impl DeviceWriter {
    /// Writes a record of the type `kind` to `aicpu.data`.
    pub fn write_aicpu_record(&mut self, kind: u32, body: [u8; 232], time: u64) {
        let origin = RecordOrigin {
            magic: MAGIC.into(),
            level: AI_CPU_LEVEL.into(),
            type_id: kind.into(),
            thread_id: 0.into(),
        };
        let length = (body.len() as u32).into();
        let header =
            HostHeader { origin, body_len: length, time: self.convert_to_ticks(time).into() };
        self.append_bytes("aicpu.data", &KfcRecord { header, body });
    }

    /// Packs the stream and task id of `task` in the AI CPU's encoding.
    pub fn pack_ids(&self, task: SubmittedTask) -> u32 {
        if self.setup.chip.has_wide_ids() {
            task.id
        } else {
            task.id << 16 | u32::from(task.stream)
        }
    }
}

impl DumpWriter {
    /// Writes the host records of a collective that the AI CPU expands. Returns the task that
    /// notifies the server, the task that waits for it, and the server's kernel task.
    pub fn launch_expanded_collective(
        &mut self,
        collective: &CollectiveSpec<'_>,
        server: KfcServer,
        start: u64,
    ) -> [SubmittedTask; 3] {
        let host_time = self.host.reserve_call_time(4_000, start);
        let group = &collective.group;
        let notify = self.launch_notify_task(NOTIFY_RECORD, group, host_time + 700, start);
        let wait = self.launch_notify_task(NOTIFY_WAIT, group, host_time + 3_000, start);
        let name = format!("{}AicpuKernel", collective.name);
        let kernel = self.enqueue_task(
            TaskType::AI_CPU,
            server.kernel_stream,
            &name,
            host_time + 1_500,
            start,
        );
        if self.setup.level > 0 {
            self.host.write_node_info(&KernelSpec::ai_cpu(&name, &name), host_time + 1_210);
        }
        self.host.write_api_call(
            ReportLevel::NODE,
            "launch",
            &name,
            host_time + 1_200..host_time + 2_500,
        );
        self.write_collective_calls(collective, host_time);
        [notify, wait, kernel]
    }

    fn launch_notify_task(
        &mut self,
        template: TaskTemplate,
        group: &CommunicatorSpec<'_>,
        host_time: u64,
        start: u64,
    ) -> SubmittedTask {
        let task = self.enqueue_task(template.task_type, group.stream, "", host_time + 100, start);
        if self.setup.level > 0 {
            self.host.write_hccl_info(template.name, group, build_notify_info(), host_time + 200);
        }
        self.host.write_api_call(
            ReportLevel::HCCL,
            "master",
            template.name,
            host_time..host_time + 300,
        );
        task
    }

    /// Writes the device records for [`DumpWriter::launch_expanded_collective`]. Call it again to replay the tasks.
    /// The HCCL tasks span `time_range` except for its first and last 2 µs.
    pub fn run_expanded_collective(
        &mut self,
        collective: &CollectiveSpec<'_>,
        server: KfcServer,
        [notify, wait, kernel]: [SubmittedTask; 3],
        time_range: Range<u64>,
    ) {
        let Range { start, end } = time_range;
        let expansion = KfcOperatorBody {
            flags: 2,
            data_type: collective.data_type.0 as u8,
            algorithm_hash: self.host.dictionaries.intern_string("MESH-RING").into(),
            element_count: collective.element_count.into(),
            group_hash: self.host.dictionaries.intern_string(collective.group.name).into(),
            rank_count: collective.group.rank_count.into(),
            stream_id: kernel.stream.into(),
            task_id: self.truncate_task_id(kernel).into(),
            ..Default::default()
        };
        let device = self.device();
        device.run_task(notify, start..start + 500);
        device.run_task(wait, start + 500..end);
        device.run_task(kernel, start + 200..end - 200);
        device.write_aicpu_record(kfc_type::OPERATOR, transmute!(expansion), start + 400);
        let hccl_range = start + 2_000..end - 2_000;
        let boundary_tasks =
            self.run_server_tasks(collective, server, TaskType::NOTIFY_WAIT, hccl_range);
        let device = self.device();
        for (end, task) in
            [KfcBoundaryBody::FIRST, KfcBoundaryBody::LAST].into_iter().zip(boundary_tasks)
        {
            let server = device.pack_ids(kernel).into();
            let ids = device.pack_ids(task).into();
            let bound = KfcBoundaryBody {
                server_packed_ids: server,
                packed_ids: ids,
                boundary_type: end.into(),
                ..Default::default()
            };
            device.write_aicpu_record(
                kfc_type::BOUNDARY,
                transmute!(bound),
                start + 600 + 100 * u64::from(end),
            );
        }
    }

    /// Writes the device records of a fused operator's server kernel `task`, which the host
    /// launched on the server's stream. The HCCL tasks span `time_range` except for its first and
    /// last 2 µs.
    pub fn run_fused_collective(
        &mut self,
        collective: &CollectiveSpec<'_>,
        server: KfcServer,
        task: SubmittedTask,
        time_range: Range<u64>,
    ) {
        self.device().run_task(task, time_range.clone());
        self.run_server_tasks(
            collective,
            server,
            CONDITION_WAIT,
            time_range.start + 2_000..time_range.end - 2_000,
        );
    }

    /// Runs a task of `wait_type` for 1 µs, and then the tasks of `collective` in `time_range`.
    /// Returns the first and last task of the main stream.
    fn run_server_tasks(
        &mut self,
        collective: &CollectiveSpec<'_>,
        server: KfcServer,
        wait_type: TaskType,
        time_range: Range<u64>,
    ) -> [SubmittedTask; 2] {
        let phases = collective.split_into_phases(&time_range);
        let wait_range = time_range.start - 1_000..time_range.start;
        let mut schedule = vec![(NOTIFY_WAIT.name, wait_type, build_notify_info(), wait_range)];
        for task in collective.build_tasks() {
            let TaskTemplate { name, task_type, .. } = task.template;
            schedule.push((
                name,
                task_type,
                task.build_info(collective),
                phases[task.phase].clone(),
            ));
        }
        let mut main_tasks = Vec::new();
        for (name, task_type, info, task_range) in schedule {
            let stream = server.main_stream + info.plane_id.get().min(1) as u16;
            let (task, _) = self.device().allocate_task(task_type, stream);
            self.device().run_task(task, task_range);
            if stream == server.main_stream {
                main_tasks.push(task);
            }
            if self.setup.level > 0 {
                let enqueue_time = time_range.start - 1_200;
                let record =
                    self.build_task_record(name, &collective.group, &info, task, enqueue_time);
                let body = transmute!([record, KfcTaskBody::default()]);
                self.device().write_aicpu_record(kfc_type::TASKS, body, time_range.end);
            }
        }
        [main_tasks[0], main_tasks[main_tasks.len() - 1]]
    }

    fn build_task_record(
        &mut self,
        name: &str,
        group: &CommunicatorSpec<'_>,
        info: &HcclInfoRecord,
        task: SubmittedTask,
        time: u64,
    ) -> KfcTaskBody {
        KfcTaskBody {
            name_hash: self.host.dictionaries.intern_string(name).into(),
            group_hash: self.host.dictionaries.intern_string(group.name).into(),
            local_rank: group.rank.into(),
            remote_rank: info.remote_rank,
            rank_count: group.rank_count.into(),
            notify_id: info.notify_id,
            time: self.device().convert_to_ticks(time).into(),
            estimated_duration_micros: info.estimated_duration_micros,
            size: info.size,
            task_id: self.truncate_task_id(task).into(),
            stream_id: task.stream.into(),
            plane_id: (info.plane_id.get() as u16).into(),
            data_type: info.data_type.get() as u8,
            link_type: info.link_type.get() as u8,
            transport_type: info.transport_type.get() as u8,
            rdma_type: info.rdma_type.get() as u8,
            ..Default::default()
        }
    }

    /// Returns the id of `task` without its wraparound count.
    fn truncate_task_id(&self, task: SubmittedTask) -> u32 {
        if self.setup.chip.has_wide_ids() { task.id } else { task.id & 0xffff }
    }
}
