//! The rows of operations, API calls, marks and steps.

use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use crate::base::StringId;

/// One execution of a kernel or collective on the device, and its launch.
#[derive(Clone, Debug)]
pub struct OperationRow {
    /// The name of the kernel or collective.
    pub name: Option<StringId>,
    /// What it is.
    pub kind: OperationKind,
    /// The start time on the device.
    pub start: Nanos,
    /// The end time on the device.
    pub end: Nanos,
    /// The stream. A collective has none.
    pub stream_id: Option<u32>,
    /// What launched it.
    pub launch: LaunchSource,
}

/// The kind of an [`OperationRow`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationKind {
    /// A kernel that computes.
    Kernel,
    /// A kernel that only controls a collective. It has a kernel row, and its time is communication.
    CommunicationKernel,
    /// A collective, or a task of one that the host did not describe.
    Collective,
}

/// What launched a kernel or collective.
#[derive(Clone, Copy, Debug, Default)]
pub enum LaunchSource {
    /// An API call on the host.
    ApiCall {
        /// The index of the call in [`Dataset::api_calls`](super::Dataset::api_calls).
        call_index: usize,
        /// The time at which the call queued the work.
        time: Nanos,
    },
    /// A graph, whose executions are not linked to API calls.
    Graph,
    /// There is no launch record.
    #[default]
    Unknown,
}

/// One API call on the host.
#[derive(Clone, Copy, Debug)]
pub struct ApiCallRow {
    /// The name of the API.
    pub name: StringId,
    /// The calling thread.
    pub thread_id: u32,
    /// The start time.
    pub start: Nanos,
    /// The end time.
    pub end: Nanos,
}

impl ApiCallRow {
    /// The time from `start` to `end`.
    pub fn duration_ns(&self) -> i64 {
        self.end.duration_since(self.start)
    }
}

/// One iteration of a model, or one step of a framework.
#[derive(Clone, Debug)]
pub struct StepRow {
    /// The model id, or 4294967295 for a framework's step outside graphs.
    pub model_id: u64,
    /// The step number.
    pub number: u64,
    /// The start and end time.
    pub time_range: Range<Nanos>,
    /// The time from the start of the forward pass to the end of the backward pass.
    pub forward_to_backward_ns: Option<i64>,
    /// The time from the end of the backward pass to the end of the step.
    pub refresh_ns: Option<i64>,
    /// The time from the end of the previous step to the start of the forward pass.
    pub data_loading_ns: Option<i64>,
}

impl StepRow {
    /// The length of `time_range`.
    pub fn duration_ns(&self) -> i64 {
        self.time_range.end.duration_since(self.time_range.start)
    }
}

/// Where the steps of a device come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepSource {
    /// The step marks on the device.
    Marks,
    /// PyTorch's `ProfilerStep` ranges.
    Torch,
    /// The repetition of kernels, or [`Selection::step_pattern`](super::Selection::step_pattern).
    Inferred,
}

/// A row of torch_npu's `step_trace_time.csv`, which has no start times.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReportedStepRow {
    /// The step number. `None` if the row covers the whole run.
    pub number: Option<u64>,
    /// The time in which an operator ran.
    pub computing_ns: i64,
    /// The time in which a collective ran.
    pub communication_ns: i64,
    /// The time in which a collective ran, and no operator.
    pub exposed_communication_ns: i64,
    /// The time in which neither ran.
    pub idle_ns: i64,
}

/// A user's mstx range.
#[derive(Clone, Debug)]
pub struct MarkRow {
    /// The message.
    pub name: StringId,
    /// Its times on the device if it has any, and otherwise on the host.
    pub time_range: Range<Nanos>,
}

/// The frequency of the AI cores from one time until the next row.
#[derive(Clone, Copy, Debug)]
pub struct FrequencyRow {
    /// The time of the change.
    pub time: Nanos,
    /// The new frequency.
    pub megahertz: u32,
}
