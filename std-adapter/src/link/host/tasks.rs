//! Converts `task_track` records to host tasks, each with its call, model and subtasks.

use ascprof_core::code::{CopyDirection, EngineType, ReportLevel};
use ascprof_core::record::host::{InfoRecord, MemcpyRecord, TaskTrackRecord};

use super::call_index::{CallIndex, IndexedCalls};
use super::captures::GraphCaptures;
use super::hccl_calls::{HcclCallBuilder, HcclRecords};
use super::match_keys::{MatchKeys, SubtaskKey};
use super::node_records::NodeRecords;
use super::operators::{KernelLaunch, OperatorInfoSource, OperatorTableBuilder};
use super::streams::read_stream_roles;
use super::task_candidates::{LaunchContext, SubtaskCandidate, TaskCandidate};
use crate::base::damage::DamageCollector;
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::parallel::join;
use crate::base::timing::Stage;
use crate::base::{Error, Map, Result};
use crate::dump::{MAX_RECORD_COUNT, ResultDirectory, SourceRecords};
use crate::link::batches::StreamFlips;
use crate::link::names::NameResolver;
use crate::model::{
    ApiCallRole, ApiCallTable, HostModel, HostTask, HostTaskClass, HostTaskType, MemcpyInfo,
    Subtask,
};
use crate::source;

/// The indexes that are built before `task_track` is read. They are only used to link host tasks.
pub(crate) struct HostRecords {
    call_index: CallIndex,
    nodes: NodeRecords,
    hccl: HcclRecords,
}

impl HostRecords {
    pub(super) fn read(
        directory: &ResultDirectory,
        call_table: &ApiCallTable,
        call_index: CallIndex,
        damage: &DamageCollector,
    ) -> Result<Self> {
        let _timer = Stage::HostTasks.start_timer();
        let calls = IndexedCalls { table: call_table, index: &call_index };
        let (nodes, hccl) = join(
            || NodeRecords::read(directory, calls, damage),
            || HcclRecords::read(directory, calls, damage),
        );
        Ok(Self { nodes: nodes?, hccl: hccl?, call_index })
    }
}

/// Reads the host tasks of `directory` into `host`, whose calls must already be read.
pub(super) fn read_host_tasks(
    directory: &ResultDirectory,
    is_level_0: bool,
    records: &HostRecords,
    host: &mut HostModel,
    names: &mut NameResolver,
    damage: &DamageCollector,
) -> Result<MatchKeys> {
    let _timer = Stage::HostTasks.start_timer();
    let memcpy_records =
        SourceRecords::<MemcpyRecord>::read(directory, &source::host::MEMCPY_INFO, damage)?;
    let captures = GraphCaptures::read(directory, damage)?;
    host.streams = read_stream_roles(directory, &captures.streams, names, damage)?;
    let runtime_types = names.dictionary.iter_types(ReportLevel::RUNTIME);
    let context = LaunchContext {
        calls: IndexedCalls { table: &host.calls, index: &records.call_index },
        nodes: &records.nodes,
        hccl_tasks: &records.hccl.tasks,
        classes: runtime_types.map(|(code, name)| (code, classify_task_type(name))).collect(),
        has_wide_ids: directory.chip.has_wide_ids(),
    };
    // With `--aicore-shape=on`, level 0 has the node and tensor records of level 1.
    let is_level_0 = is_level_0 && !directory.has_source(&source::host::TENSOR_INFO);
    let mut linker = HostTaskLinker {
        context: &context,
        captures,
        operators: OperatorTableBuilder::new(
            records.nodes.create_finder(),
            &host.streams,
            is_level_0,
        ),
        hccl_calls: HcclCallBuilder::new(&records.hccl, records.nodes.create_finder().basic_infos),
        type_ids: Map::default(),
        task_types: &mut host.task_types,
        subtasks: &mut host.subtasks,
        subtask_keys: Vec::new(),
    };
    let context_count = records.nodes.count_contexts() + records.hccl.tasks.entries.len();
    let mut pending_memcpys: Map<_, _> = memcpy_records
        .iter()
        .map(|record| ((record.thread_id(), record.time()), *record))
        .collect();
    let mut flips = Map::<u16, StreamFlips>::default();
    SourceRecords::<TaskTrackRecord>::scan_batches(
        directory,
        &source::host::TASK_TRACK,
        damage,
        |chunk, candidates| {
            let max_subtask_count =
                compute_subtask_limit(chunk.source_records.len(), context_count);
            context.find_candidates(chunk.records, max_subtask_count, candidates);
        },
        |chunk, candidates| {
            let record_count = chunk.source_records.len();
            let subtask_count = linker.subtasks.len() + candidates.subtasks.len();
            let max_subtask_count = compute_subtask_limit(record_count, context_count);
            if subtask_count > max_subtask_count {
                let (path, _) = chunk.source_records.get_location(chunk.first_index);
                let cause = format!(
                    "subtask count {subtask_count} exceeds the limit of {max_subtask_count}: \
                     too many tasks share the contexts of one call"
                );
                return Err(Error::new(path, cause));
            }
            if chunk.first_index == 0 {
                host.tasks.reserve_exact(record_count);
                linker.subtasks.reserve_exact(record_count + context_count);
                linker.subtask_keys.reserve_exact(record_count + context_count);
            }
            for host_flip in &candidates.flips {
                let device_flips = flips.entry(host_flip.device).or_default();
                device_flips.entry(host_flip.stream).or_default().push(host_flip.flip);
            }
            for candidate in &candidates.tasks {
                let record = &chunk.records[candidate.record_index as usize];
                let task = linker.link_task(record, candidate, &candidates.subtasks, names);
                let is_memcpy = linker.task_types[task.type_id].class == HostTaskClass::Memcpy;
                if is_memcpy && !memcpy_records.is_empty() {
                    let pending = pending_memcpys.get_mut(&(record.thread_id(), record.time()));
                    host.memcpy_infos.push(take_memcpy_chunk(Id::new(host.tasks.len()), pending));
                }
                host.tasks.push(task);
            }
            Ok(())
        },
    )?;
    host.operators = linker.operators.into_operators();
    let hccl_tables = linker.hccl_calls.into_tables();
    host.hccl_calls = hccl_tables.calls;
    host.hccl_operator_infos = hccl_tables.operator_infos;
    host.hccl_task_infos = hccl_tables.task_infos;
    let batches = vec![0; host.tasks.len()];
    let mut match_keys = MatchKeys { flips, batches, subtask_keys: linker.subtask_keys };
    match_keys.assign_batches(&host.tasks);
    Ok(match_keys)
}

/// Returns the maximum subtask count. A context record normally applies to one or a few host
/// tasks. Without a limit, many tasks in one call would multiply its contexts.
fn compute_subtask_limit(task_count: usize, context_count: usize) -> usize {
    const SUBTASKS_PER_TASK: usize = 2;
    const SUBTASKS_PER_CONTEXT: usize = 8;
    (SUBTASKS_PER_TASK * task_count + SUBTASKS_PER_CONTEXT * context_count).min(MAX_RECORD_COUNT)
}

/// Subtracts the bytes that `host_task` copies from `pending`. One record covers as many tasks as
/// its size requires.
fn take_memcpy_chunk(host_task: Id<HostTask>, pending: Option<&mut MemcpyRecord>) -> MemcpyInfo {
    let Some(record) = pending.filter(|record| record.size != 0) else {
        return MemcpyInfo { host_task, size: 0, direction: CopyDirection::OTHER };
    };
    let size = record.size.min(record.max_size);
    record.size -= size;
    let direction = CopyDirection(record.direction.get());
    let direction = if direction.name().is_some() { direction } else { CopyDirection::OTHER };
    MemcpyInfo { host_task, size: size.get(), direction }
}

/// The unresolved fields of a host task type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct TaskTypeKey {
    code: u64,
    kernel_hash: u64,
    model: u32,
    is_master: bool,
}

/// The sequential phase of linking, which assigns the ids of names, operators and subtasks.
struct HostTaskLinker<'a> {
    context: &'a LaunchContext<'a>,
    captures: GraphCaptures,
    operators: OperatorTableBuilder<'a>,
    hccl_calls: HcclCallBuilder<'a>,
    type_ids: Map<TaskTypeKey, Id<HostTaskType>>,
    task_types: &'a mut Vec<HostTaskType>,
    subtasks: &'a mut Vec<Subtask>,
    subtask_keys: Vec<SubtaskKey>,
}

impl HostTaskLinker<'_> {
    #[inline]
    fn link_task(
        &mut self,
        record: &TaskTrackRecord,
        candidate: &TaskCandidate,
        chunk_subtasks: &[SubtaskCandidate],
        names: &mut NameResolver,
    ) -> HostTask {
        let time = record.time();
        let device = record.device_id.get();
        let stream = record.stream_id.get();
        let task_id = record.task_id.get();
        let hccl_call_type = candidate.hccl_level_call.map(|call| self.context.get_call_type(call));
        let model = match candidate.model_call {
            Some(call) => self.context.get_call_type(call).raw_item as u32,
            None => self.captures.find_model(device, stream, time),
        };
        let mut type_key = TaskTypeKey {
            code: record.task_type.get(),
            kernel_hash: record.kernel_name_hash.get(),
            model,
            is_master: hccl_call_type
                .is_some_and(|call_type| call_type.role == ApiCallRole::Master),
        };
        let mut type_id = self.intern_task_type(type_key, names);
        let task_type = &self.task_types[type_id];
        let launch = KernelLaunch {
            record,
            class: task_type.class,
            kernel_name: task_type.kernel_name,
            node_call: candidate.node_call,
            hccl_task_name: hccl_call_type.map(|call_type| call_type.item),
        };

        let first_subtask = self.subtasks.len();
        let range = &candidate.subtask_range;
        for subtask in &chunk_subtasks[range.start as usize..range.end as usize] {
            let operator = subtask.operator_source.and_then(|source| {
                if let OperatorInfoSource::TaskRecord = source
                    && let Some(captured) =
                        self.captures.find_operator(device, stream, task_id, time)
                {
                    type_key.model = captured.record.model_id.get();
                    return Some(self.operators.add_captured_operator(&launch, captured, names));
                }
                self.operators.add_operator(&launch, source, names)
            });
            let hccl_task_info =
                subtask.hccl_record_index.map(|index| self.hccl_calls.add_task_info(index, names));
            self.subtask_keys.push_compact(SubtaskKey { context: subtask.context, hccl_task_info });
            self.subtasks.push_compact(Subtask { operator });
        }
        if !self.subtask_keys[first_subtask..].is_sorted_by_key(|key| key.context) {
            self.sort_subtasks(first_subtask);
        }
        if type_key.model != model {
            type_id = self.intern_task_type(type_key, names);
        }
        let hccl_call = candidate.node_call.zip(candidate.hccl_start).map(|(node_call, start)| {
            self.hccl_calls.add_call(node_call, start, type_key.model, names)
        });
        HostTask {
            time,
            task_id: if self.context.has_wide_ids { task_id } else { task_id & 0xffff },
            stream_id: stream,
            device_id: device,
            type_id,
            call: candidate.issuing_call,
            first_subtask: Id::new(first_subtask),
            hccl_call,
        }
    }

    /// Sorts the subtasks from `first_index` on, and their keys, by context id.
    fn sort_subtasks(&mut self, first_index: usize) {
        let keys = self.subtask_keys.drain(first_index..);
        let mut pairs: Vec<_> = keys.zip(self.subtasks.drain(first_index..)).collect();
        pairs.sort_by_key(|(key, _)| key.context);
        for (key, subtask) in pairs {
            self.subtask_keys.push(key);
            self.subtasks.push(subtask);
        }
    }

    #[inline]
    fn intern_task_type(&mut self, key: TaskTypeKey, names: &mut NameResolver) -> Id<HostTaskType> {
        self.type_ids.get(&key).copied().unwrap_or_else(|| self.add_task_type(key, names))
    }

    #[cold]
    fn add_task_type(&mut self, key: TaskTypeKey, names: &mut NameResolver) -> Id<HostTaskType> {
        let TaskTypeKey { code, kernel_hash, model, is_master } = key;
        let name =
            names.dictionary.intern_type_name(ReportLevel::RUNTIME, code, &mut names.strings);
        let kernel = (kernel_hash != 0).then(|| names.resolve_hash(kernel_hash));
        let class = classify_task_type(&names.strings[name]);
        let id = Id::push(
            self.task_types,
            HostTaskType { name, class, is_master, kernel_name: kernel, model_id: model },
        );
        self.type_ids.insert(key, id);
        id
    }
}

/// Classifies a task type by `name`, because type codes differ between releases.
fn classify_task_type(name: &str) -> HostTaskClass {
    match name {
        "KERNEL_AICORE" => HostTaskClass::Kernel(EngineType::AI_CORE),
        "KERNEL_AICPU" => HostTaskClass::Kernel(EngineType::AI_CPU),
        "KERNEL_AIVEC" => HostTaskClass::Kernel(EngineType::AI_VECTOR_CORE),
        "KERNEL_MIX_AIC" => HostTaskClass::Kernel(EngineType::MIX_AIC),
        "KERNEL_MIX_AIV" => HostTaskClass::Kernel(EngineType::MIX_AIV),
        "KERNEL_SIMT" => HostTaskClass::Simt,
        "FFTS_PLUS" => HostTaskClass::FftsPlus,
        "MEMCPY_ASYNC" => HostTaskClass::Memcpy,
        "PROFILING_ENABLE" | "PROFILING_DISABLE" => HostTaskClass::Profiling,
        _ if name == "STARS_COMMON" || name.starts_with("KERNEL") => HostTaskClass::OperatorTask,
        _ => HostTaskClass::Other,
    }
}
