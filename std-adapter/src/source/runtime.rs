//! The sources that the runtime reports from CANN 9.1 on. msprof exports nothing from them.

use super::Source;
use super::Verification::Manual;

pub(super) const SOURCES: &[&Source] = &[
    &STREAM_QUEUES,
    &GRAPH_TASKS,
    &GRAPH_STREAMS,
    &MEMCPY_CALLS,
    &MEMSET_CALLS,
    &ALLOCATION_CALLS,
];

const RUNTIME: Source = Source { verification: Manual, ..Source::HOST };

/// The submission queues of streams.
pub(crate) const STREAM_QUEUES: Source = Source {
    name: "stream_sq_info",
    file_patterns: &["compact.stream_sq_info"],
    outputs: &["STREAM_QUEUE"],
    ..RUNTIME
};

/// The tasks of captured graphs, with the stream ids that the application sees.
pub(crate) const GRAPH_TASKS: Source = Source {
    name: "task_track_v2",
    file_patterns: &["compact.task_track_v2"],
    outputs: &["CAPTURED_GRAPH_TASK"],
    ..RUNTIME
};

/// The streams of captured graphs, with 32-bit ids.
pub(crate) const GRAPH_STREAMS: Source = Source {
    name: "capture_stream_info_v2",
    file_patterns: &["compact.capture_stream_info_v2"],
    outputs: &["CAPTURED_GRAPH_STREAM"],
    ..RUNTIME
};

/// The calls that copy memory.
pub(crate) const MEMCPY_CALLS: Source = Source {
    name: "memcpy_ext_info",
    file_patterns: &["compact.memcpy_ext_info"],
    outputs: &["RUNTIME_MEMCPY"],
    ..RUNTIME
};

/// The calls that fill memory.
pub(crate) const MEMSET_CALLS: Source = Source {
    name: "memset_info",
    file_patterns: &["compact.memset_info"],
    outputs: &["RUNTIME_MEMSET"],
    ..RUNTIME
};

/// The calls that allocate or free memory.
pub(crate) const ALLOCATION_CALLS: Source = Source {
    name: "memmng_info",
    file_patterns: &["compact.memmng_info"],
    outputs: &["RUNTIME_ALLOCATION"],
    ..RUNTIME
};
