//! The rows of PyTorch's records.

use std::ops::Range;

use ascprof_core::time::Nanos;

use super::ApiCallRow;
use crate::base::StringId;

/// Precedes the step number in the name of a range of `Profiler.step`.
pub(crate) const STEP_PREFIX: &str = "ProfilerStep#";

/// One execution of a torch op or of a `record_function` range on the host.
#[derive(Clone, Copy, Debug)]
pub struct TorchOpRow {
    /// The name, such as `aten::mm` or `ProfilerStep#3`.
    pub name: StringId,
    /// The calling thread.
    pub thread_id: u32,
    /// The start time.
    pub start: Nanos,
    /// The end time.
    pub end: Nanos,
    /// The shapes of the inputs, with `;` and possibly a line break between tensors.
    pub input_shapes: Option<StringId>,
}

/// A request in torch_npu's task queue, which passes launches to the thread that calls CANN.
#[derive(Clone, Debug)]
pub struct QueueRequestRow {
    /// The thread of the torch op.
    pub enqueue_thread_id: u32,
    /// The time in which that thread added the request.
    pub enqueue: Range<Nanos>,
    /// The thread that called CANN.
    pub dequeue_thread_id: u32,
    /// The time in which that thread executed the request. It encloses the API calls.
    pub dequeue: Range<Nanos>,
}

impl QueueRequestRow {
    /// Returns the request in whose dequeue `call` starts. `requests` must be sorted by dequeue
    /// thread and dequeue time.
    #[inline]
    pub(crate) fn find_enclosing<'a>(requests: &'a [Self], call: &ApiCallRow) -> Option<&'a Self> {
        let started_count = requests.partition_point(|request| {
            (request.dequeue_thread_id, request.dequeue.start) <= (call.thread_id, call.start)
        });
        requests[..started_count].last().filter(|request| {
            request.dequeue_thread_id == call.thread_id && call.start <= request.dequeue.end
        })
    }
}

/// A kernel, copy or collective, attributed to the torch op that caused it.
#[derive(Clone, Debug)]
pub struct TorchTaskRow {
    /// The innermost operator, such as `aten::mm`, or else the innermost range.
    pub operator: StringId,
    /// The class of the innermost `nn.Module`. A backward pass has that of its forward pass.
    /// `None` unless stacks or modules were recorded.
    pub module: Option<StringId>,
    /// The start time on the device, if the input has it.
    pub start: Option<Nanos>,
    /// The execution time on the device.
    pub duration_ns: i64,
}

/// The state of PyTorch's caching allocator after an allocation or a release.
#[derive(Clone, Debug)]
pub struct AllocationRow {
    /// The time of the allocation or release.
    pub time: Nanos,
    /// The device that owns the memory.
    pub device_id: u16,
    /// The total size of the tensors.
    pub allocated_bytes: i64,
    /// The total size reserved from the driver.
    pub reserved_bytes: i64,
}

/// Returns the number in the name of a `ProfilerStep` range.
pub(crate) fn parse_step_number(range_name: &str) -> Option<u64> {
    let (_, digits) = range_name.split_once(STEP_PREFIX)?;
    digits.parse().ok()
}

/// Whether `name` names an operator of PyTorch's dispatcher, as opposed to a part of one.
pub(crate) fn is_dispatcher_operator(name: &str) -> bool {
    ["aten::", "npu::", "atb::", "pypto"].iter().any(|prefix| name.starts_with(prefix))
}
