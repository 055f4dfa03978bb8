//! The tasks that the host's API calls launched, and user marks.

use ascprof_core::code::{CopyDirection, Engine, HcclDataType, Link, MarkKind, Rdma, Transport};
use ascprof_core::time::{Nanos, Ticks};

use super::{Call, CallLog, Collective, Task};
use crate::base::id::Id;
use crate::base::{Map, Sym};

#[derive(Debug, Default)]
pub(crate) struct Host {
    pub calls: CallLog,
    pub launches: Vec<Launch>,
    pub launch_types: Vec<LaunchType>,
    pub parts: Vec<Part>,
    /// Deduplicated: an operator that is launched repeatedly has one entry.
    pub operators: Vec<Operator>,
    pub collective_calls: Vec<CollectiveCall>,
    /// Deduplicated.
    pub collective_types: Vec<CollectiveType>,
    /// Deduplicated.
    pub collective_steps: Vec<CollectiveStep>,
    /// One entry for each memcpy task, sorted by host task. Empty if the dump has no memcpy records.
    pub copies: Vec<Copied>,
    pub marks: Vec<Mark>,
    pub streams: Streams,
}

impl Host {
    #[inline]
    pub fn launch_type(&self, launch: Id<Launch>) -> &LaunchType {
        &self.launch_types[self.launches[launch].kind]
    }

    #[inline]
    pub fn operator(&self, task: &Task) -> Option<&Operator> {
        self.parts[task.part?].operator.map(|id| &self.operators[id])
    }

    #[inline]
    pub fn collective_type(&self, call: Id<CollectiveCall>) -> &CollectiveType {
        &self.collective_types[self.collective_calls[call].kind]
    }

    /// Returns the API call that issued `operator`.
    #[inline]
    pub fn issuer(&self, operator: &Collective) -> Id<Call> {
        self.collective_calls[operator.call].call
    }

    pub fn copy(&self, host_task: Id<Launch>) -> Option<&Copied> {
        let index = self.copies.binary_search_by_key(&host_task, |info| info.launch).ok()?;
        Some(&self.copies[index])
    }
}

/// The roles of streams. Their records contain no device id.
#[derive(Debug, Default)]
pub(crate) struct Streams {
    /// The logical stream of a model that each physical stream belongs to.
    pub logical: Map<u16, u32>,
    /// The HCCL group of each stream that runs KFC kernels on the AI CPU.
    pub servers: Map<u16, Group>,
    /// The streams on which KFC kernels enqueue tasks, keyed by group hash.
    pub of_group: Map<u64, Vec<u16>>,
}

impl Streams {
    /// Returns the id of the timeline thread that displays `stream`.
    #[inline]
    pub fn row(&self, stream: u16) -> u32 {
        self.logical.get(&stream).copied().unwrap_or(stream.into())
    }
}

/// A task that the host enqueued.
#[derive(Debug)]
pub(crate) struct Launch {
    pub time: Ticks,
    pub task: u32,
    pub stream: u16,
    pub device: u16,
    pub kind: Id<LaunchType>,
    pub call: Option<Id<Call>>,
    /// Its subtasks end at the first subtask of the next host task.
    pub first_part: Id<Part>,
    pub collective: Option<Id<CollectiveCall>>,
}

/// The properties that many host tasks share.
#[derive(Debug)]
pub(crate) struct LaunchType {
    pub name: Sym,
    pub class: LaunchClass,
    /// Whether the tasks are on the main stream of their HCCL operator.
    pub is_master: bool,
    pub kernel: Option<Sym>,
    pub model: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaunchClass {
    /// A kernel of a known engine.
    Kernel(Engine),
    /// A SIMT kernel, which runs on vector cores.
    Simt,
    /// Other work that an operator can launch.
    Work,
    /// An FFTS+ task.
    Contexts,
    Copy,
    /// Turns profiling on or off.
    Profiling,
    Other,
}

/// A whole host task, or one of its contexts. Its index is its `globalTaskId`.
#[derive(Debug)]
pub(crate) struct Part {
    pub operator: Option<Id<Operator>>,
}

/// The host's description of a kernel. Most fields are absent at level 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Operator {
    /// The operator's name.
    pub name: Option<Sym>,
    /// Its type, such as `MatMulV2`.
    pub op_type: Option<Sym>,
    /// The engine that executes it.
    pub engine: Option<Engine>,
    /// The name of [`Self::engine`].
    pub engine_name: Option<Sym>,
    /// `static` or `dynamic`.
    pub state: Option<Sym>,
    /// `YES` if it may use HF32, or `NO`.
    pub hf32: Option<Sym>,
    /// The block count on the primary core type.
    pub blocks: u32,
    /// The block count on the secondary core type.
    pub mix_blocks: u32,
    /// Its inputs.
    pub inputs: Option<Tensors>,
    /// Its outputs.
    pub outputs: Option<Tensors>,
    /// Its attributes.
    pub attributes: Option<Sym>,
    /// The grid and block dimensions of a SIMT kernel.
    pub simt: Option<[Sym; 2]>,
    /// Whether it only controls a collective, and therefore does not count as compute time.
    pub drives_collective: bool,
    /// Whether it controls the collective from the AI CPU, by enqueueing its tasks.
    pub serves_collective: bool,
}

/// A list of tensors, as msprof prints it: `;` between tensors, and `,` between dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tensors {
    /// Their shapes, in double quotes.
    pub shapes: Sym,
    /// Their element types.
    pub data_types: Sym,
    /// Their layouts.
    pub formats: Sym,
}

/// The API call that issues an HCCL operator. In a graph, one call has many executions.
#[derive(Debug)]
pub(crate) struct CollectiveCall {
    pub call: Id<Call>,
    /// The start time of `call`, cached to avoid reading its record.
    pub start: Ticks,
    pub kind: Id<CollectiveType>,
}

/// The host's description of an HCCL operator.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct CollectiveType {
    pub name: Sym,
    pub op_type: Option<Sym>,
    pub group: Option<Group>,
    pub algorithm: Option<Sym>,
    pub data_type: HcclDataType,
    pub count: Option<u64>,
    /// The flags of its `HcclOp` record.
    pub flags: Option<u8>,
    pub model: u32,
}

/// A communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Group {
    pub hash: u64,
    pub name: Sym,
}

/// The `hccl_info` record of one task or context of an HCCL operator.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CollectiveStep {
    pub name: Sym,
    pub group: Group,
    pub plane: u32,
    pub local_rank: u32,
    pub remote_rank: u32,
    pub rank_count: u32,
    pub notify: u64,
    pub size: u64,
    /// The bits of an `f64`.
    pub estimated_micros: u64,
    pub data_type: HcclDataType,
    pub link: Link,
    pub transport: Transport,
    pub rdma: Rdma,
}

/// The size and direction of one memcpy task.
#[derive(Debug)]
pub(crate) struct Copied {
    pub launch: Id<Launch>,
    pub size: u64,
    pub direction: CopyDirection,
}

/// A user's mark or range.
#[derive(Debug)]
pub(crate) struct Mark {
    pub start: Nanos,
    pub end: Nanos,
    pub pid: u32,
    pub thread: u32,
    pub kind: MarkKind,
    pub message: Sym,
    pub api: MarkApi,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MarkApi {
    Mstx { id: u64, domain: Sym },
    Msproftx { category: u32, payload_type: i32, payload: u64, message_type: i32 },
}

/// Returns the connection id of the mstx mark `id`.
pub(crate) fn mark_connection(id: u64) -> i64 {
    /// Separates the connection ids of marks from those of API calls.
    const MARK_CONNECTION_BASE: u64 = 4_000_000_000;
    id.wrapping_add(MARK_CONNECTION_BASE) as i64
}
