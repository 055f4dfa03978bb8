//! Adds the tasks that KFC kernels on the AI CPU launch to the executions of HCCL operators.
//!
//! A KFC kernel owns the tasks on its communicator's streams that end while it runs. If the kernel
//! expands an ordinary HCCL operator, they join the execution of that operator. If it is the
//! communication half of a fused operator (MC2), they form a separate HCCL operator.

use ascprof_core::code::{Engine, HcclDataType, Sqe};
use ascprof_core::record::NO_ID;
use ascprof_core::task::{IdPacking, TaskKind};
use ascprof_core::time::Ticks;

use super::kfc_records::{KfcKernelInfo, KfcRecords};
use super::operators::{ExecutionTask, HcclExecution, HcclExecutions};
use crate::base::damage::Losses;
use crate::base::id::Id;
use crate::base::{IndexSet, Map, Result, Strings};
use crate::dump::Side;
use crate::link::names::NameResolver;
use crate::model::{
    Call, CollectiveCall, CollectiveStep, CollectiveType, Group, Host, Launch, Task,
};

/// The type of the task with which a fused operator's main stream waits for the compute half.
const CONDITION_SQE: Sqe = Sqe(20);

pub(crate) fn add_kfc_tasks(
    directory: &Side,
    packing: IdPacking,
    host: &mut Host,
    tasks: &mut [Task],
    executions: &mut HcclExecutions,
    names: &mut NameResolver,
    damage: &Losses,
) -> Result<()> {
    if host.streams.of_group.is_empty() {
        return Ok(());
    }
    let kernels: Vec<_> = Id::each(tasks)
        .filter(|(_, task)| is_kfc_kernel(task, host, &names.strings))
        .map(|(index, _)| index)
        .collect();
    let records = KfcRecords::read(directory, packing, &kernels, tasks, names, damage)?;

    let mut stream_queues = Map::<u16, Vec<Id<Task>>>::default();
    for (index, task) in Id::each(tasks).rev().filter(|(_, task)| task.launch.is_none()) {
        stream_queues.entry(task.stream).or_default().push(index);
    }
    let mut linker = KfcTaskLinker {
        tasks,
        records: &records,
        stream_queues,
        host_executions: index_executions(&executions.executions, host),
        fused_calls: Map::default(),
        group_planes: Map::default(),
        task_infos: IndexSet::default(),
    };
    for kernel in kernels {
        linker.link_kernel(kernel, host, executions, names);
    }
    host.collective_steps.extend(linker.task_infos);
    executions.tasks.sort_by_key(|task| task.task);
    Ok(())
}

fn is_kfc_kernel(task: &Task, host: &Host, strings: &Strings) -> bool {
    host.operator(task).is_some_and(|operator| {
        operator.serves_collective
            && !matches!(operator.engine, Some(Engine::COMMUNICATION | Engine::HCCL_AI_CPU))
            && strings.get(operator.name) != Some("hcomAicpuInit")
    })
}

/// An execution of an HCCL operator that the host issued. The field order is the sort order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ExecutionEntry {
    thread_id: u32,
    call_start: Ticks,
    execution_start: Ticks,
    call: Id<Call>,
    execution_index: u32,
}

/// Returns sorted entries for the `executions` that have a master task.
fn index_executions(executions: &[HcclExecution], host: &Host) -> Vec<ExecutionEntry> {
    let mut entries = Vec::new();
    for (execution_index, execution) in (0..).zip(executions) {
        let Some(interval) = &execution.interval else { continue };
        let call = host.collective_calls[execution.call].call;
        let api_call = host.calls.get(call);
        entries.push(ExecutionEntry {
            thread_id: api_call.thread,
            call_start: api_call.start,
            execution_start: interval.start,
            call,
            execution_index,
        });
    }
    entries.sort_unstable();
    entries
}

/// The stream of each plane of a communicator.
#[derive(Default)]
struct PlaneStreams {
    main_stream: Option<u16>,
    /// In order of first use.
    other_streams: IndexSet<u16>,
}

struct KfcTaskLinker<'a> {
    tasks: &'a [Task],
    records: &'a KfcRecords,
    /// The unassigned tasks of each stream, in descending order of start time.
    stream_queues: Map<u16, Vec<Id<Task>>>,
    host_executions: Vec<ExecutionEntry>,
    /// The HCCL call and the execution count for the host task of each fused kernel.
    fused_calls: Map<Id<Launch>, (Id<CollectiveCall>, u32)>,
    /// By group hash.
    group_planes: Map<u64, PlaneStreams>,
    /// These are appended to the host's task infos at the end.
    task_infos: IndexSet<CollectiveStep>,
}

impl KfcTaskLinker<'_> {
    /// Adds the tasks of a KFC kernel to `executions`. Returns `None` if its group or its call is
    /// unknown.
    fn link_kernel(
        &mut self,
        kernel_index: Id<Task>,
        host: &mut Host,
        executions: &mut HcclExecutions,
        names: &mut NameResolver,
    ) -> Option<()> {
        let tasks = self.tasks;
        let kernel = &tasks[kernel_index];
        let KfcKernelInfo { expansion, first_task, last_task } =
            self.records.kernel_infos.get(&kernel_index).copied().unwrap_or_default();
        let mut group = match expansion.map(|expansion| expansion.group.get()) {
            Some(hash) => Group { hash, name: names.resolve_hash(hash) },
            None => *host.streams.servers.get(&kernel.stream)?,
        };
        let start = first_task.map_or(kernel.start, |task| tasks[task].start);
        let end = last_task.map_or(kernel.end, |task| tasks[task].end);
        let kernel_tasks = self.take_tasks(host.streams.of_group.get(&group.hash)?, start, end);

        let host_execution = expansion.and_then(|_| self.find_host_execution(kernel, host));
        let execution_index = match host_execution {
            Some(index) => index,
            None => {
                // msprof lists fused operators separately from the group's other operators.
                group.name = names.strings.intern(&format!("{} Aicpu", &names.strings[group.name]));
                executions.executions.push(self.create_fused_execution(kernel, group, host)?);
                executions.executions.len() as u32 - 1
            }
        };
        let execution = &mut executions.executions[execution_index as usize];
        if let Some(expansion) = expansion {
            execution.flags = Some(expansion.flags);
        }

        // In an expanded operator, the host's tasks are plane 0 and alone determine the interval.
        let main_plane = u32::from(host_execution.is_some());
        let planes = self.group_planes.entry(group.hash).or_default();
        for task_index in kernel_tasks {
            let task = &tasks[task_index];
            let is_first =
                Some(task_index) == first_task || task.kind() == TaskKind::Task(CONDITION_SQE);
            if is_first {
                planes.main_stream = Some(task.stream);
            }
            let is_on_main_stream = planes.main_stream == Some(task.stream);
            if is_on_main_stream && execution.is_fused {
                execution.include_task(task);
            }
            let info = self.records.task_infos.get(&task_index).map(|info| {
                let mut plane = main_plane;
                if !is_on_main_stream {
                    let (stream_index, _) = planes.other_streams.insert_full(task.stream);
                    plane += stream_index as u32 + 1;
                }
                let (info_index, _) =
                    self.task_infos.insert_full(CollectiveStep { group, plane, ..info.clone() });
                Id::new(host.collective_steps.len() + info_index)
            });
            // The first task can start waiting long before the operator begins.
            let is_master = is_on_main_stream && (execution.is_fused || !is_first);
            executions.tasks.push(ExecutionTask {
                task: task_index,
                execution_index,
                info,
                is_master,
            });
        }
        Some(())
    }

    /// Dequeues the tasks of `streams` that end no later than `end`. Returns those that end in
    /// `start..=end`, sorted by end time.
    fn take_tasks(&mut self, streams: &[u16], start: Ticks, end: Ticks) -> Vec<Id<Task>> {
        let tasks = self.tasks;
        let task_infos = &self.records.task_infos;
        let mut indices = Vec::new();
        for stream in streams {
            let Some(queue) = self.stream_queues.get_mut(stream) else { continue };
            while let Some(index) = queue.pop_if(|index| tasks[*index].end <= end) {
                indices.push(index);
            }
        }
        // If the dump has task infos, a task without one only maintains its stream.
        indices.retain(|index| {
            tasks[*index].end >= start && (task_infos.is_empty() || task_infos.contains_key(index))
        });
        indices.sort_by_key(|&index| (tasks[index].end, index));
        indices
    }

    /// Returns the index of the execution whose HCCL call encloses the launch of `kernel`.
    fn find_host_execution(&self, kernel: &Task, host: &Host) -> Option<u32> {
        let entries = &self.host_executions;
        let launch_call = host.calls.get(host.launches[kernel.launch?].call?);
        let call_key = (launch_call.thread, launch_call.start);
        let called_count =
            entries.partition_point(|entry| (entry.thread_id, entry.call_start) <= call_key);
        let ExecutionEntry { thread_id, call_start, call, .. } = *entries[..called_count].last()?;
        let started_count = entries.partition_point(|entry| {
            (entry.thread_id, entry.call_start, entry.execution_start)
                <= (thread_id, call_start, kernel.end)
        });
        let entry = entries[..started_count].last()?;
        let is_enclosing = entry.call == call
            && thread_id == launch_call.thread
            && launch_call.end <= host.calls.get(call).end;
        is_enclosing.then_some(entry.execution_index)
    }

    fn create_fused_execution(
        &mut self,
        kernel: &Task,
        group: Group,
        host: &mut Host,
    ) -> Option<HcclExecution> {
        let host_task = kernel.launch?;
        let operator = host.operator(kernel)?;
        let call = host.launches[host_task].call?;
        let operator_info = CollectiveType {
            name: operator.name?,
            op_type: operator.op_type,
            group: Some(group),
            algorithm: None,
            data_type: HcclDataType::ABSENT,
            count: None,
            flags: None,
            model: host.launch_type(host_task).model,
        };
        let (hccl_call, execution_count) = self.fused_calls.entry(host_task).or_insert_with(|| {
            let info = Id::push(&mut host.collective_types, operator_info);
            let hccl_call = CollectiveCall { call, start: host.calls.get(call).start, kind: info };
            (Id::push(&mut host.collective_calls, hccl_call), 0)
        });
        *execution_count += 1;
        let execution = HcclExecution::new(*hccl_call, *execution_count, host);
        Some(HcclExecution { is_fused: true, rank_count: NO_ID, ..execution })
    }
}
