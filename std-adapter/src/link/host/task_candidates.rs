//! The parallel phase of linking host tasks. It finds the calls that enclose each task and the
//! records that describe its subtasks.

use std::ops::Range;

use ascprof_core::code::{Engine, Level};
use ascprof_core::record::hccl::HcclInfo;
use ascprof_core::record::host::{Info, TaskTrack};
use ascprof_core::time::Ticks;

use super::call_index::{CallFinder, IndexedCalls};
use super::hccl_calls::HcclTaskSummary;
use super::node_records::{NodeFinder, NodeRecords, NodeSummary};
use super::operators::{NodeCall, OperatorInfoSource};
use super::record_index::{RecordFinder, RecordIndex};
use crate::base::Map;
use crate::base::id::Id;
use crate::link::batches::TaskIdFlip;
use crate::model::{Call, CallRole, CallType, LaunchClass};

/// The width of an NPU's id in `TaskTrack::device`. Records with higher bits set are skipped.
const DEVICE_ID_BITS: u32 = 12;

/// References to all data that is read before the host tasks.
pub(super) struct LaunchContext<'a> {
    pub calls: IndexedCalls<'a>,
    pub nodes: &'a NodeRecords,
    pub hccl_tasks: &'a RecordIndex<HcclInfo, HcclTaskSummary>,
    /// By type code. Types without an entry are [`LaunchClass::Other`].
    pub classes: Map<u64, LaunchClass>,
    pub has_wide_ids: bool,
}

/// The contents of one chunk of `task_track` records.
#[derive(Default)]
pub(super) struct ChunkCandidates<'a> {
    pub tasks: Vec<TaskCandidate>,
    pub subtasks: Vec<SubtaskCandidate>,
    pub flips: Vec<HostFlip>,
    /// Reused across chunks, because each of many threads can occur only once in a chunk.
    call_finder: Option<CallFinder<'a>>,
}

pub(super) struct HostFlip {
    pub device: u16,
    pub stream: u16,
    pub flip: TaskIdFlip,
}

/// The calls that enclose a host task.
pub(super) struct TaskCandidate {
    /// Index of the record in its chunk.
    pub record_index: u32,
    pub model_call: Option<Id<Call>>,
    pub node_call: Option<NodeCall>,
    /// Set only if `node_call` is set.
    pub hccl_level_call: Option<Id<Call>>,
    /// The start of `node_call`, if that call issues an HCCL operator.
    pub hccl_start: Option<Ticks>,
    /// The call that is exported as the origin of the task.
    pub issuing_call: Option<Id<Call>>,
    /// Indices into [`ChunkCandidates::subtasks`].
    pub subtask_range: Range<u32>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct SubtaskCandidate {
    pub context: Option<u16>,
    pub operator_source: Option<OperatorInfoSource>,
    /// Index of the subtask's `hccl_info` record.
    pub hccl_record_index: Option<u32>,
}

impl SubtaskCandidate {
    #[inline]
    fn new(context: Option<u16>, operator_source: Option<OperatorInfoSource>) -> Self {
        Self { context, operator_source, hccl_record_index: None }
    }
}

impl<'a> LaunchContext<'a> {
    pub fn get_call_type(&self, call: Id<Call>) -> &CallType {
        self.calls.table.type_of(call)
    }

    /// Replaces `candidates` with those of `records`. Adds no more tasks once `max_subtask_count`
    /// is exceeded.
    pub fn find_candidates(
        &self,
        records: &[TaskTrack],
        max_subtask_count: usize,
        candidates: &mut ChunkCandidates<'a>,
    ) {
        let ChunkCandidates { tasks, subtasks, flips, call_finder } = candidates;
        tasks.clear();
        subtasks.clear();
        flips.clear();
        let mut builder = CandidateBuilder {
            context: self,
            call_finder: call_finder.get_or_insert_with(|| CallFinder::new(self.calls)),
            nodes: self.nodes.create_finder(),
            hccl_tasks: self.hccl_tasks.create_finder(),
            subtasks,
        };
        for (index, record) in records.iter().enumerate() {
            let device = record.device.get();
            match record.task_type.get() {
                TaskTrack::FLIP if !self.has_wide_ids => {
                    let packed_ids = record.task.get();
                    let flip = TaskIdFlip {
                        time: record.time(),
                        flip_number: (packed_ids >> 16) as u16,
                        task_id: packed_ids as u16,
                    };
                    flips.push(HostFlip { device, stream: record.stream.get(), flip });
                }
                TaskTrack::FLIP | TaskTrack::MAINTENANCE => {}
                _ if device >> DEVICE_ID_BITS != 0 => {}
                _ if builder.subtasks.len() > max_subtask_count => {}
                _ => tasks.push(builder.build_candidate(index, record)),
            }
        }
    }
}

struct CandidateBuilder<'a, 'c> {
    context: &'a LaunchContext<'a>,
    call_finder: &'a mut CallFinder<'c>,
    nodes: NodeFinder<'a>,
    hccl_tasks: RecordFinder<'a, HcclInfo, HcclTaskSummary>,
    subtasks: &'a mut Vec<SubtaskCandidate>,
}

impl CandidateBuilder<'_, '_> {
    #[inline]
    fn build_candidate(&mut self, record_index: usize, record: &TaskTrack) -> TaskCandidate {
        let context = self.context;
        let time = record.time();
        let class =
            context.classes.get(&record.task_type.get()).copied().unwrap_or(LaunchClass::Other);
        let thread = self.call_finder.select_thread(record.thread());
        let model_call = thread.find_call(Level::MODEL, time);
        let (node_call, node_start) = thread.find_call_with_start(Level::NODE, time).unzip();
        let hccl_level_call = node_call.and_then(|_| thread.find_call(Level::HCCL, time));
        let can_run_operator = match class {
            LaunchClass::Kernel(_) | LaunchClass::Simt | LaunchClass::Work => true,
            LaunchClass::Contexts => hccl_level_call.is_none(),
            LaunchClass::Copy | LaunchClass::Profiling | LaunchClass::Other => false,
        };
        let node_type = node_call.map(|call| context.get_call_type(call));
        let is_operator = node_type.is_some_and(|call_type| call_type.role != CallRole::NoOperator);
        let operator_call = node_call.filter(|_| can_run_operator && is_operator);
        let belongs_to_node = operator_call.is_some() || hccl_level_call.is_some();
        let issuing_call =
            if belongs_to_node { node_call } else { thread.find_innermost_call(time) };

        let first_subtask = self.subtasks.len();
        match (operator_call, hccl_level_call) {
            (Some(call), _) => self.add_operator_subtasks(call, class),
            (None, Some(_)) => self.subtasks.push(SubtaskCandidate::default()),
            (None, None) => {
                let is_kernel = matches!(class, LaunchClass::Kernel(_) | LaunchClass::Simt);
                // No record lists the single context of a mix kernel outside a node-level call.
                let is_mix =
                    matches!(class, LaunchClass::Kernel(Engine::MIX_AIC | Engine::MIX_AIV));
                let context_id = (is_mix && !context.has_wide_ids).then_some(0);
                let source = is_kernel.then_some(OperatorInfoSource::TaskRecord);
                self.subtasks.push(SubtaskCandidate::new(context_id, source));
            }
        }
        if let Some(call) = hccl_level_call {
            self.add_hccl_subtasks(call, first_subtask);
        }
        let node_name = node_type.map(|call_type| call_type.item);
        TaskCandidate {
            record_index: record_index as u32,
            model_call,
            node_call: node_call.zip(node_name).map(|(id, name)| NodeCall { id, name }),
            hccl_level_call,
            hccl_start: hccl_level_call.and(node_start),
            issuing_call,
            subtask_range: first_subtask as u32..self.subtasks.len() as u32,
        }
    }

    /// Appends the subtasks of a kernel that is launched inside `node_call`.
    #[inline]
    fn add_operator_subtasks(&mut self, node_call: Id<Call>, class: LaunchClass) {
        let nodes = &mut self.nodes;
        let runs_on_cores =
            !matches!(class, LaunchClass::Kernel(Engine::AI_CPU) | LaunchClass::Work);
        let context_entries =
            if runs_on_cores { nodes.contexts.find_entries(node_call) } else { &[] };
        if context_entries.is_empty() {
            let source = match nodes.basic_infos.find_entries(node_call) {
                [] => OperatorInfoSource::EnclosingCall,
                [basic_info] => OperatorInfoSource::from_entry(nodes, node_call, basic_info),
                _ => OperatorInfoSource::NextRecord,
            };
            self.subtasks.push(SubtaskCandidate::new(None, Some(source)));
            return;
        }
        // The whole task only contains its contexts, and has no operator.
        self.subtasks.push(SubtaskCandidate::default());
        for entry in context_entries {
            let NodeSummary { name_hash, time, .. } = entry.summary;
            let source = match nodes.basic_infos.find_by_name(node_call, name_hash, time) {
                [] => OperatorInfoSource::NameHash(name_hash),
                [basic_info, ..] => OperatorInfoSource::from_entry(nodes, node_call, basic_info),
            };
            let context_ids = nodes.iter_context_ids(entry);
            self.subtasks
                .extend(context_ids.map(|id| SubtaskCandidate::new(Some(id), Some(source))));
        }
    }

    /// Adds the `hccl_info` records of `call` to the task whose subtasks start at `first_subtask`.
    /// The last record of each context is used.
    fn add_hccl_subtasks(&mut self, call: Id<Call>, first_subtask: usize) {
        let entries = self.hccl_tasks.find_entries(call);
        for context_entries in entries.chunk_by(|left, right| left.summary == right.summary) {
            let entry = &context_entries[context_entries.len() - 1];
            let hccl_record_index = Some(entry.record_index);
            match u16::try_from(entry.summary.context) {
                Ok(id) => self.subtasks.push(SubtaskCandidate {
                    context: Some(id),
                    operator_source: None,
                    hccl_record_index,
                }),
                Err(_) => self.subtasks[first_subtask].hccl_record_index = hccl_record_index,
            }
        }
    }
}
