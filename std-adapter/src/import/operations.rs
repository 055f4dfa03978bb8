//! Classifies exported operations in the same way as those of a raw dump.

use ascprof_core::code::EngineType;

use crate::base::strings::ABSENT;
use crate::base::{StringId, Strings};
use crate::dataset::{CollectiveRow, OperationKind, OperationRow};

/// The name endings of the kernels that only control a collective.
const COMMUNICATION_KERNEL_SUFFIXES: [&str; 2] = ["AicpuKernel", "AivKernel"];

/// Parses a `Task Type` or `Accelerator Core`. Older releases write `HCCL` for `COMMUNICATION`.
pub(super) fn parse_engine(text: &str) -> Option<EngineType> {
    if text.eq_ignore_ascii_case("HCCL") {
        return Some(EngineType::COMMUNICATION);
    }
    let known = EngineType::KNOWN.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
    known.map(|&(engine, _)| engine).or_else(|| text.parse().ok().map(EngineType))
}

/// Returns the engine of a kernel without a description, if the host's `task_type` implies one.
#[inline]
pub(super) fn infer_engine(task_type: &[u8]) -> Option<EngineType> {
    (task_type == b"KERNEL_AICPU").then_some(EngineType::AI_CPU)
}

/// Whether a task of `task_type` switches profiling on or off, and so is not part of the run.
#[inline]
pub(super) fn is_profiling_task(task_type: &[u8]) -> bool {
    matches!(task_type, b"PROFILING_ENABLE" | b"PROFILING_DISABLE")
}

pub(super) fn classify_operation(name: &str, engine: Option<EngineType>) -> OperationKind {
    if COMMUNICATION_KERNEL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) {
        OperationKind::CommunicationKernel
    } else if engine.map_or(name.starts_with("hcom_"), |engine| engine == EngineType::COMMUNICATION)
    {
        OperationKind::Collective
    } else {
        OperationKind::Kernel
    }
}

/// Returns the row of `operation` if it is a collective. Its group and size are unknown.
#[inline]
pub(super) fn create_collective(
    operation: &OperationRow,
    op_type: Option<StringId>,
    strings: &mut Strings,
) -> Option<CollectiveRow> {
    if operation.kind != OperationKind::Collective {
        return None;
    }
    let name = operation.name.unwrap_or_else(|| strings.intern(ABSENT));
    Some(CollectiveRow {
        name,
        op_type: op_type.unwrap_or_else(|| intern_call_name(name, strings)),
        group: None,
        time_range: operation.start..operation.end,
        duration_ns: operation.end.duration_since(operation.start),
        size_bytes: None,
        rank_count: None,
        is_fused: false,
    })
}

/// Returns `CALL` of the collective name `CALL_GROUP_ORDINAL_REPLAY`.
pub(super) fn strip_collective_suffix(name: &str) -> Option<&str> {
    name.rsplitn(4, '_').nth(3)
}

/// Returns `AllReduce` of the graph node `Default/AllReduce-op0`. Other names are unchanged.
pub(super) fn strip_node_scope(call_name: &str) -> &str {
    let node_name = call_name.rsplit('/').next().unwrap_or(call_name);
    match node_name.rsplit_once("-op") {
        Some((type_name, index)) if index.parse::<u64>().is_ok() => type_name,
        _ => node_name,
    }
}

/// Returns the name of the call of the collective `name`, which stands for an unrecorded type.
pub(super) fn intern_call_name(name: StringId, strings: &mut Strings) -> StringId {
    let call_name = strip_collective_suffix(&strings[name]).map(strip_node_scope).map(String::from);
    call_name.map_or(name, |call_name| strings.intern(&call_name))
}
