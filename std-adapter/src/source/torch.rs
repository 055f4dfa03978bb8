//! What torch_npu's profiler records on the host, in `FRAMEWORK` beside the dump.

use super::Source;

/// Read only if a dump is opened as part of a PyTorch capture.
pub(super) const SOURCES: &[&Source] = &[
    &Source {
        name: "torch_ranges",
        file_patterns: &["torch.op_range"],
        outputs: &["operator_details", "step_trace_time", "Python", "PYTORCH_API", "STEP_TIME"],
        ..Source::HOST
    },
    &Source {
        name: "torch_queue",
        file_patterns: &["torch.op_mark"],
        outputs: &["Python", "PYTORCH_API", "CONNECTION_IDS"],
        ..Source::HOST
    },
    &Source {
        name: "torch_memory",
        file_patterns: &["torch.memory_usage"],
        outputs: &["operator_memory", "memory_record", "OP_MEMORY", "MEMORY_RECORD"],
        ..Source::HOST
    },
    &Source {
        name: "torch_python",
        file_patterns: &[
            "torch.python_tracer_func",
            "torch.python_tracer_hash",
            "torch.python_func_call",
            "torch.python_module_call",
            "torch.gc_record",
        ],
        outputs: &["Python", "Python GC", "PYTORCH_API", "GC_RECORD"],
        ..Source::HOST
    },
];
