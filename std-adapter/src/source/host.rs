//! The host sources that describe calls and the tasks that they launch.

use super::Source;
use super::Verification::{Manual, RealCapture};

pub(super) const SOURCES: &[&Source] = &[
    &HASH_DICTIONARY,
    &TYPE_DICTIONARY,
    &API_CALLS,
    &TASK_TRACK,
    &NODE_INFO,
    &NODE_ATTRIBUTES,
    &TENSOR_INFO,
    &CONTEXT_IDS,
    &MEMCPY_INFO,
    &STREAM_SPEC,
    &HCCL_OPERATORS,
    &HCCL_TASKS,
    &MSTX_MARKS,
    &CAPTURE_STREAMS,
    &CAPTURED_OPERATORS,
    &VARIABLE_LENGTH_CAPTURED_OPERATORS,
    &LOGIC_STREAMS,
    &MC2_COMMUNICATORS,
    &HCCL_WORKER_THREADS,
    &super::kfc::KFC_RECORDS,
];

/// Names by hash.
pub(crate) const HASH_DICTIONARY: Source = Source {
    name: "hash_dic",
    file_patterns: &["additional.hash_dic"],
    outputs: &["STRING_IDS"],
    replaced_parsers: &["HashDicParser"],
    verification: RealCapture,
    ..Source::HOST
};

/// Names by level and type code.
pub(crate) const TYPE_DICTIONARY: Source = Source {
    name: "type_info_dic",
    file_patterns: &["additional.type_info_dic"],
    outputs: &["STRING_IDS"],
    verification: RealCapture,
    ..Source::HOST
};

/// API calls.
pub(crate) const API_CALLS: Source = Source {
    name: "api",
    file_patterns: &["api_event.data"],
    outputs: &["api_statistic", "CANN", "CANN_API"],
    replaced_parsers: &["ApiEventParser", "CANNCalculator"],
    verification: RealCapture,
    ..Source::HOST
};

/// The tasks that API calls launch.
pub(crate) const TASK_TRACK: Source = Source {
    name: "task_track",
    file_patterns: &["compact.task_track"],
    outputs: &["task_time", "Ascend Hardware", "TASK"],
    replaced_parsers: &["TaskTrackParser"],
    verification: RealCapture,
    ..Source::HOST
};

/// Descriptions of operators.
pub(crate) const NODE_INFO: Source = Source {
    name: "node_basic_info",
    file_patterns: &["compact.node_basic_info"],
    outputs: &["op_summary", "op_statistic", "COMPUTE_TASK_INFO"],
    replaced_parsers: &["NodeBasicInfoParser"],
    verification: RealCapture,
    ..Source::HOST
};

/// Attributes of operators.
pub(crate) const NODE_ATTRIBUTES: Source = Source {
    name: "node_attr_info",
    file_patterns: &["compact.node_attr_info"],
    outputs: &["COMPUTE_TASK_INFO"],
    replaced_parsers: &["NodeAttrInfoParser"],
    ..Source::HOST
};

/// Inputs and outputs of operators.
pub(crate) const TENSOR_INFO: Source = Source {
    name: "tensor_info",
    file_patterns: &["additional.tensor_info"],
    outputs: &["op_summary", "COMPUTE_TASK_INFO"],
    replaced_parsers: &["TensorAddInfoParser"],
    verification: RealCapture,
    ..Source::HOST
};

/// The FFTS+ contexts of operators.
pub(crate) const CONTEXT_IDS: Source = Source {
    name: "context_id_info",
    file_patterns: &["additional.context_id_info"],
    outputs: &["op_summary", "TASK"],
    replaced_parsers: &["CtxIdParser"],
    verification: RealCapture,
    platforms: &[5, 7, 8, 11],
    ..Source::HOST
};

/// Sizes and directions of copies.
pub(crate) const MEMCPY_INFO: Source = Source {
    name: "memcpy_info",
    file_patterns: &["compact.memcpy_info"],
    outputs: &["Ascend Hardware", "MEMCPY_INFO"],
    replaced_parsers: &["MemcpyInfoParser"],
    ..Source::HOST
};

/// How the device packs its ids.
pub(crate) const STREAM_SPEC: Source = Source {
    name: "expand_stream_spec",
    file_patterns: &["compact.expand_stream_spec"],
    outputs: &["TASK"],
    replaced_parsers: &["StreamExpandSpecParser"],
    verification: RealCapture,
    platforms: &[5, 7, 8, 11],
    ..Source::HOST
};

/// HCCL operators.
pub(crate) const HCCL_OPERATORS: Source = Source {
    name: "hccl_op_info",
    file_patterns: &["compact.hccl_op_info"],
    outputs: &["communication_statistic", "Communication", "COMMUNICATION_OP"],
    replaced_parsers: &["HcclOpInfoParser"],
    ..Source::HOST
};

/// The tasks of HCCL operators.
pub(crate) const HCCL_TASKS: Source = Source {
    name: "hccl_info",
    file_patterns: &["additional.hccl_info"],
    outputs: &["Communication", "COMMUNICATION_TASK_INFO"],
    replaced_parsers: &["HcclInfoParser"],
    ..Source::HOST
};

/// Users' marks and ranges.
pub(crate) const MSTX_MARKS: Source = Source {
    name: "msproftx",
    file_patterns: &["additional.msproftx", "Msprof.msproftx"],
    outputs: &["msprof_tx", "MSTX_EVENTS"],
    replaced_parsers: &["MsprofTxParser"],
    ..Source::HOST
};

/// The streams of captured graphs.
pub(crate) const CAPTURE_STREAMS: Source = Source {
    name: "capture_stream_info",
    file_patterns: &["compact.capture_stream_info"],
    outputs: &["op_summary", "Ascend Hardware", "Communication", "TASK"],
    replaced_parsers: &["CaptureStreamInfoParser"],
    ..Source::HOST
};

/// Descriptions of the operators of captured graphs.
pub(crate) const CAPTURED_OPERATORS: Source = Source {
    name: "capture_op_info",
    file_patterns: &["additional.capture_op_info"],
    replaced_parsers: &["RuntimeOpInfoParser"],
    outputs: NODE_INFO.outputs,
    ..Source::HOST
};

/// Descriptions of captured operators with too many tensors for a fixed-size record.
pub(crate) const VARIABLE_LENGTH_CAPTURED_OPERATORS: Source = Source {
    name: "variable_capture_op_info",
    file_patterns: &["variable.capture_op_info"],
    outputs: NODE_INFO.outputs,
    ..Source::HOST
};

/// The physical streams of each of a model's logical streams.
pub(crate) const LOGIC_STREAMS: Source = Source {
    name: "logic_stream_info",
    file_patterns: &["additional.logic_stream_info"],
    outputs: &["Ascend Hardware"],
    replaced_parsers: &["GeLogicStreamParser"],
    ..Source::HOST
};

/// The streams of communicators that the AI CPU serves.
pub(crate) const MC2_COMMUNICATORS: Source = Source {
    name: "mc2_comm_info",
    file_patterns: &["additional.mc2_comm_info"],
    outputs: &["Communication", "COMMUNICATION_OP", "COMMUNICATION_SCHEDULE_TASK_INFO"],
    replaced_parsers: &["Mc2CommInfoParser"],
    ..Source::HOST
};

/// The worker threads that launch HCCL tasks.
pub(crate) const HCCL_WORKER_THREADS: Source = Source {
    name: "Multi_Thread",
    file_patterns: &["additional.Multi_Thread"],
    outputs: &["COMMUNICATION_THREAD"],
    replaced_parsers: &["MultiThreadParser"],
    verification: Manual,
    ..Source::HOST
};
