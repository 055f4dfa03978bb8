//! The sources from the graph engine.

use super::Source;
use super::Verification::Manual;

pub(super) const SOURCES: &[&Source] =
    &[&OP_MEMORY, &STATIC_MEMORY, &MEMORY_APPLICATION, &FUSIONS, &MODEL_NAMES, &PARALLEL_STRATEGY];

/// Allocations and releases for operators.
pub(crate) const OP_MEMORY: Source = Source {
    name: "task_memory_info",
    file_patterns: &["additional.task_memory_info"],
    outputs: &["operator_memory", "memory_record", "NPU_OP_MEM"],
    replaced_parsers: &["NpuOpMemParser"],
    ..Source::HOST
};

/// The memory planned for the operators of static graphs.
pub(crate) const STATIC_MEMORY: Source = Source {
    name: "static_op_mem",
    file_patterns: &["additional.static_op_mem"],
    outputs: &["static_op_mem"],
    replaced_parsers: &["StaticOpMemParser"],
    ..Source::HOST
};

/// Requests for memory, from older graph engines.
pub(crate) const MEMORY_APPLICATION: Source = Source {
    name: "memory_application",
    file_patterns: &["additional.memory_application"],
    outputs: &["MemoryApplication"],
    replaced_parsers: &["MemoryApplicationParser"],
    verification: Manual,
    ..Source::HOST
};

/// Operators that replace several others.
pub(crate) const FUSIONS: Source = Source {
    name: "fusion_op_info",
    file_patterns: &["additional.fusion_op_info"],
    outputs: &["fusion_op"],
    replaced_parsers: &["FusionAddInfoParser"],
    ..Source::HOST
};

/// The names of models, which are read along with [`FUSIONS`].
pub(crate) const MODEL_NAMES: Source = Source {
    name: "graph_id_map",
    file_patterns: &["additional.graph_id_map"],
    outputs: &["fusion_op"],
    replaced_parsers: &["GraphAddInfoParser"],
    ..Source::HOST
};

/// The partitioning of a job across ranks. It also enables the overlap tables of steps and all-reduces.
pub(crate) const PARALLEL_STRATEGY: Source = Source {
    name: "parallel_strategy",
    file_patterns: &["Framework.parallel_strategy"],
    outputs: &["ParallelStrategy", "HcclOperatorOverlap", "ComputationTime"],
    replaced_parsers: &["ParallelStrategyParser", "ParallelParser", "HCCLOperatorParser"],
    verification: Manual,
    ..Source::DEVICE
};
