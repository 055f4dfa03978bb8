//! Groups a device's tasks into executions of HCCL operators, and names the executions.

use std::ops::Range;

use ascprof_core::time::Ticks;
use smallvec::SmallVec;

use super::bandwidth::compute_payload_bandwidths;
use crate::base::grow::Grow;
use crate::base::id::Id;
use crate::base::parallel::each_piece;
use crate::base::span::cover;
use crate::base::strings::ABSENT;
use crate::base::{Map, Strings};
use crate::dump::Side;
use crate::link::device::TaskMatcher;
use crate::model::{
    Collective, CollectiveCall, CollectiveStep, Device, Group, Host, Task, Transfer,
};

/// Bits of [`HcclExecution::flags`].
const RELAY_FLAG: u8 = 1;
const RETRY_FLAG: u8 = 2;

/// The number of trailing decimal digits of the group hash in an operator name.
const GROUP_HASH_DIGITS: usize = 3;

/// One execution of an HCCL operator, while its tasks are collected.
pub(super) struct HcclExecution {
    pub call: Id<CollectiveCall>,
    /// Starts at 1.
    pub replay: u32,
    /// The interval that encloses the master tasks.
    pub interval: Option<Range<Ticks>>,
    pub group: Option<Group>,
    pub rank_count: u32,
    pub flags: Option<u8>,
    pub is_fused: bool,
}

impl HcclExecution {
    pub fn new(call: Id<CollectiveCall>, replay: u32, host: &Host) -> Self {
        let flags = host.collective_type(call).flags;
        Self { call, replay, interval: None, group: None, rank_count: 0, flags, is_fused: false }
    }

    /// Extends the interval to include `task`.
    pub fn include_task(&mut self, task: &Task) {
        let task_interval = task.start..task.end;
        cover(self.interval.get_or_insert(task_interval.clone()), &task_interval);
    }
}

/// A device task that belongs to an execution.
pub(super) struct ExecutionTask {
    pub task: Id<Task>,
    /// Index into [`HcclExecutions::executions`].
    pub execution_index: u32,
    pub info: Option<Id<CollectiveStep>>,
    pub is_master: bool,
}

/// An HCCL task whose execution is not determined yet.
struct UngroupedTask {
    call: Id<CollectiveCall>,
    index: Id<Task>,
    task: Task,
    info: Option<Id<CollectiveStep>>,
    is_master: bool,
}

impl UngroupedTask {
    /// Returns `None` if `task` does not belong to an HCCL operator.
    #[inline]
    fn from_task(index: usize, task: &Task, matcher: &TaskMatcher<'_>) -> Option<Self> {
        // An FFTS+ task only contains its contexts, which are the HCCL tasks.
        let host_task = task.launch.filter(|_| task.contexts == 0)?;
        let call = matcher.host.launches[host_task].collective?;
        let subtask_keys = &matcher.match_keys.subtask_keys;
        let info = task.part.and_then(|subtask| subtask_keys[subtask.index()].hccl_task_info);
        let is_master = matcher.host.launch_type(host_task).is_master;
        Some(Self { call, index: Id::new(index), task: task.clone(), info, is_master })
    }
}

pub(crate) struct HcclExecutions {
    pub(super) executions: Vec<HcclExecution>,
    /// Sorted by device task.
    pub(super) tasks: Vec<ExecutionTask>,
}

impl HcclExecutions {
    /// Matches `device_tasks` with host tasks, and groups the HCCL tasks among them while they are in
    /// the CPU cache. The n-th execution of a task belongs to the n-th execution of its operator.
    pub fn match_and_group(matcher: &TaskMatcher<'_>, device_tasks: &mut [Task]) -> Self {
        let host = matcher.host;
        let mut executions = Vec::new();
        let mut tasks = Vec::new();
        let subtask_count = if host.collective_calls.is_empty() { 0 } else { host.parts.len() };
        // Starting at 0 would cause two page faults for each page: one to read and one to write.
        let mut next_subtask_replays = vec![1u32; subtask_count];
        let mut next_context_replays = Map::<_, u32>::default();
        let mut call_executions = vec![SmallVec::<[u32; 1]>::new(); host.collective_calls.len()];
        each_piece(
            device_tasks,
            |first_index, chunk, ungrouped: &mut Vec<UngroupedTask>| {
                matcher.match_tasks(chunk);
                let indexed_tasks = (first_index..).zip(&*chunk);
                ungrouped
                    .extend(indexed_tasks.filter_map(|(index, task)| {
                        UngroupedTask::from_task(index, task, matcher)
                    }));
            },
            |ungrouped| {
                for UngroupedTask { call, index, task, info, is_master } in ungrouped.drain(..) {
                    let next_replay = match task.part {
                        Some(subtask) => &mut next_subtask_replays[subtask.index()],
                        None => {
                            next_context_replays.entry((task.launch, task.context)).or_insert(1)
                        }
                    };
                    let replay = *next_replay;
                    *next_replay += 1;
                    let execution_indices = &mut call_executions[call.index()];
                    if execution_indices.len() < replay as usize {
                        execution_indices.push(executions.len() as u32);
                        executions.add(HcclExecution::new(call, replay, host));
                    }
                    let execution_index = execution_indices[replay as usize - 1];
                    let execution = &mut executions[execution_index as usize];
                    if is_master {
                        execution.include_task(&task);
                    }
                    if let Some(info) = info.map(|id| &host.collective_steps[id]) {
                        execution.group.get_or_insert(info.group);
                        execution.rank_count = info.rank_count;
                    }
                    tasks.add(ExecutionTask { task: index, execution_index, info, is_master });
                }
            },
        );
        Self { executions, tasks }
    }

    /// Stores the HCCL operators, their tasks and their bandwidths in `device`.
    pub fn store_in_device(
        self,
        directory: &Side,
        host: &Host,
        device: &mut Device,
        strings: &mut Strings,
    ) {
        let Self { executions, tasks } = self;
        // Executions during the warm-up are omitted, and consume no ordinal.
        let mut indices: Vec<usize> = (0..executions.len()).collect();
        indices.retain(|&index| {
            let interval = executions[index].interval.as_ref();
            interval.is_some_and(|interval| device.clock.time(interval.start) >= directory.start)
        });
        indices.sort_by_cached_key(|&index| {
            let call = executions[index].call;
            (host.collective_calls[call].start, call)
        });

        let mut namer = HcclOperatorNamer::default();
        let mut operators = Vec::with_capacity(indices.len());
        for &index in &indices {
            operators.push((index, namer.create_operator(&executions[index], host, strings)));
        }
        operators.sort_by_key(|(_, operator)| operator.start);

        let mut operator_ids = vec![None; executions.len()];
        for (index, operator) in operators {
            operator_ids[index] = Some(Id::push(&mut device.collectives, operator));
        }
        // `collect` reuses the allocation of `tasks`.
        device.transfers = tasks
            .into_iter()
            .filter_map(|ExecutionTask { task, execution_index, info, is_master }| {
                let operator = operator_ids[execution_index as usize]?;
                Some(Transfer { task, collective: operator, step: info, is_master })
            })
            .collect();
        compute_payload_bandwidths(host, device, strings);
    }
}

/// Generates names of the form `{call name}_{group hash digits}_{ordinal}_{replay}`.
#[derive(Default)]
struct HcclOperatorNamer {
    /// The last call and its ordinal in each group. AI CPU kernels are numbered separately.
    ordinals: Map<(bool, Option<Group>), (Id<CollectiveCall>, u32)>,
    buffer: String,
}

impl HcclOperatorNamer {
    /// Executions must be passed in the order of their calls.
    fn create_operator(
        &mut self,
        execution: &HcclExecution,
        host: &Host,
        strings: &mut Strings,
    ) -> Collective {
        let HcclExecution { call, replay, rank_count, flags, is_fused, .. } = *execution;
        let info = host.collective_type(call);
        let group = execution.group.or(info.group);
        let call_name = &strings[info.name];
        let is_ai_cpu_kernel = call_name.contains("AicpuKernel");
        let (last_call, ordinal) =
            self.ordinals.entry((is_ai_cpu_kernel, group)).or_insert((call, 0));
        if *last_call != call {
            *last_call = call;
            *ordinal += 1;
        }
        let mut hash_buffer = itoa::Buffer::new();
        let hash = group.map_or(ABSENT, |group| hash_buffer.format(group.hash));
        let hash_suffix = &hash[hash.len().saturating_sub(GROUP_HASH_DIGITS)..];
        self.buffer.clear();
        self.buffer.extend([call_name, "_", hash_suffix]);
        for number in [*ordinal, replay] {
            self.buffer.extend(["_", itoa::Buffer::new().format(number)]);
        }
        let name = strings.intern(&self.buffer);
        let Range { start, end } = execution.interval.clone().unwrap_or_default();
        let relay = flags.map(|flags| flags & RELAY_FLAG != 0);
        let retry = flags.map(|flags| flags & RETRY_FLAG != 0);
        Collective { start, end, call, name, group, rank_count, relay, retry, is_fused }
    }
}
