//! The sources about CPUs and processes.

use super::Verification::Manual;
use super::{Source, SourceLocation};

pub(super) const SOURCES: &[&Source] = &[
    &PERF_SAMPLES,
    &TS_CPU,
    &SYSTEM_CPU,
    &PROCESS_CPU,
    &SYSTEM_MEMORY,
    &PROCESS_MEMORY,
    &DEQUEUES,
    &LEGACY_DEQUEUES,
    &HOST_QUEUE,
];

const HOST_OR_DEVICE: Source = Source { location: SourceLocation::Either, ..Source::HOST };

/// `perf` samples of the AI CPUs and the control CPUs.
pub(crate) const PERF_SAMPLES: Source = Source {
    name: "ai_ctrl_cpu",
    file_patterns: &["ai_ctrl_cpu.data", "ctrlcpu.data.txt"],
    outputs: &[
        "ai_cpu_pmu_events",
        "ai_cpu_top_function",
        "ctrl_cpu_pmu_events",
        "ctrl_cpu_top_function",
    ],
    replaced_parsers: &["ParsingAICPUData", "ParsingCtrlCPUData"],
    ..Source::DEVICE
};

/// Samples of the task scheduler's CPU.
pub(crate) const TS_CPU: Source = Source {
    name: "tscpu",
    file_patterns: &["tscpu.data"],
    outputs: &["ts_cpu_pmu_events", "ts_cpu_top_function"],
    replaced_parsers: &["ParsingTSData"],
    platforms: &[0, 1, 2, 3, 4, 5, 7, 8, 11],
    ..Source::DEVICE
};

/// Snapshots of `/proc/stat`.
pub(crate) const SYSTEM_CPU: Source = Source {
    name: "system_cpu",
    file_patterns: &["SystemCpuUsage.data", "host_sys_cpu.data"],
    outputs: &["cpu_usage"],
    replaced_parsers: &["ParsingCpuUsageData"],
    ..HOST_OR_DEVICE
};

/// Snapshots of each process's `stat`.
pub(crate) const PROCESS_CPU: Source = Source {
    name: "process_cpu",
    file_patterns: &["#-CpuUsage.data"],
    outputs: &["process_cpu_usage"],
    ..HOST_OR_DEVICE
};

/// Snapshots of `/proc/meminfo`.
pub(crate) const SYSTEM_MEMORY: Source = Source {
    name: "system_memory",
    file_patterns: &["Memory.data", "Memory.data.host", "host_sys_mem.data"],
    outputs: &["sys_mem"],
    replaced_parsers: &["ParsingMemoryData"],
    ..HOST_OR_DEVICE
};

/// Snapshots of each process's `statm`.
pub(crate) const PROCESS_MEMORY: Source = Source {
    name: "process_memory",
    file_patterns: &["#-Memory.data"],
    outputs: &["process_mem"],
    ..HOST_OR_DEVICE
};

/// Batches dequeued from data preparation, among the AI CPU's other records.
pub(crate) const DEQUEUES: Source =
    Source { name: "aicpu_dp", file_patterns: &["aicpu.data"], outputs: &["dp"], ..Source::DEVICE };

/// Dequeued batches from older collectors, as records or as text.
pub(crate) const LEGACY_DEQUEUES: Source = Source {
    name: "dp",
    file_patterns: &["DATA_PREPROCESS.DP"],
    outputs: &["dp"],
    ..Source::DEVICE
};

/// MindSpore's measurements of the host's queue of input batches.
pub(crate) const HOST_QUEUE: Source = Source {
    name: "host_queue",
    file_patterns: &["Framework.device_queue", "Framework.dataset_iterator"],
    outputs: &["HostQueue"],
    replaced_parsers: &["DataPreparationParser"],
    verification: Manual,
    ..HOST_OR_DEVICE
};
