//! The device sources that describe tasks, their counters and steps.

use super::Source;
use super::Verification::{Manual, RealCapture};

pub(super) const SOURCES: &[&Source] = &[
    &TS_TRACK,
    &VECTOR_TS_TRACK,
    &MEMCPY_STATES,
    &HWTS_LOGS,
    &VECTOR_LOGS,
    &CORE_COUNTERS,
    &VECTOR_COUNTERS,
    &RUNTIME_TASKS,
    &STARS_LOGS,
    &DETAIL_LOGS,
    &STARS_COUNTERS,
    &BLOCK_COUNTERS,
    &NANO_TASKS,
    &NANO_MODELS,
    &NANO_DESCRIPTIONS,
    &LPM_FREQUENCY,
    &LPM_INFO,
    &L2_CACHE,
    &AI_CPU,
    &LEGACY_AI_CPU,
    &QUEUE_WAITS,
    &MODEL_MARKS,
];

/// Step marks, flips and task states.
pub(crate) const TS_TRACK: Source = Source {
    name: "ts_track",
    file_patterns: &["ts_track.data"],
    outputs: &["step_trace", "Ascend Hardware"],
    // The last only stores the clocks' anchors, which are read with the metadata.
    replaced_parsers: &["TstrackParser", "ParsingRuntimeData", "MsTimeParser"],
    ..Source::DEVICE
};

/// Step marks from the firmware of separate vector cores.
pub(crate) const VECTOR_TS_TRACK: Source = Source {
    name: "ts_track_aiv",
    file_patterns: &["ts_track.aiv_data"],
    outputs: &["step_trace"],
    platforms: &[2, 3, 4],
    verification: Manual,
    ..Source::DEVICE
};

/// The states of memory copies, among the records of [`TS_TRACK`].
pub(crate) const MEMCPY_STATES: Source = Source {
    name: "ts_memcpy",
    file_patterns: TS_TRACK.file_patterns,
    outputs: &["task_time", "Ascend Hardware"],
    verification: RealCapture,
    platforms: &[0, 1, 2, 3, 4],
    ..Source::DEVICE
};

/// Starts and ends of tasks on the older hardware scheduler.
pub(crate) const HWTS_LOGS: Source = Source {
    name: "hwts",
    file_patterns: &["hwts.data", "hwts.log.data"],
    outputs: &["task_time", "Ascend Hardware", "TASK"],
    // These count the logs and kernels of each iteration, to match counters by index.
    replaced_parsers: &["IterRecParser", "NoGeIterRecParser"],
    verification: RealCapture,
    platforms: &[1, 2, 3, 4],
    ..Source::DEVICE
};

/// Starts and ends of tasks on the scheduler of separate vector cores.
pub(crate) const VECTOR_LOGS: Source = Source {
    name: "hwts_aiv",
    file_patterns: &["hwts.aiv_data"],
    outputs: &["task_time", "Ascend Hardware", "TASK"],
    verification: Manual,
    platforms: &[2, 3, 4],
    ..Source::DEVICE
};

/// Core counters before STARS, task-based or sample-based.
pub(crate) const CORE_COUNTERS: Source = Source {
    name: "aicore",
    file_patterns: &["aicore.data"],
    outputs: &[
        "op_summary",
        "TASK_PMU_INFO",
        "ai_core_utilization",
        "AI Core Utilization",
        "SAMPLE_PMU_TIMELINE",
        "SAMPLE_PMU_SUMMARY",
    ],
    // The second counts the kernels of each iteration, to match counters by index.
    replaced_parsers: &["ParsingAICoreSampleData", "TsTimelineRecParser"],
    platforms: &[0, 1, 2, 3, 4],
    ..Source::DEVICE
};

/// Counters of separate vector cores.
pub(crate) const VECTOR_COUNTERS: Source = Source {
    name: "aiVectorCore",
    file_patterns: &["aiVectorCore.data"],
    outputs: &[
        "op_summary",
        "TASK_PMU_INFO",
        "ai_vector_core_utilization",
        "SAMPLE_PMU_TIMELINE",
        "SAMPLE_PMU_SUMMARY",
    ],
    replaced_parsers: &["ParsingAIVectorCoreSampleData"],
    platforms: &[2, 3, 4],
    ..Source::DEVICE
};

/// The tasks that an old runtime launched. msprof exports nothing from them.
pub(crate) const RUNTIME_TASKS: Source = Source {
    name: "runtime_task_track",
    file_patterns: &["runtime.task_track", "Runtime.task_track"],
    outputs: &["records"],
    verification: Manual,
    platforms: &[0, 1, 2, 3, 4],
    ..Source::DEVICE
};

/// Starts and ends of tasks on STARS chips.
pub(crate) const STARS_LOGS: Source = Source {
    name: "stars_soc",
    file_patterns: &["stars_soc.data"],
    outputs: &["task_time", "Ascend Hardware", "TASK"],
    verification: RealCapture,
    platforms: &[5, 7, 8, 11, 15, 16],
    ..Source::DEVICE
};

/// The subtasks of fusion tasks and the blocks of kernels, among the records of [`STARS_LOGS`].
pub(crate) const DETAIL_LOGS: Source = Source {
    name: "detail_logs",
    file_patterns: STARS_LOGS.file_patterns,
    outputs: &["Fusion Task", "FUSION_TASK", "Block Detail", "BLOCK_LOG"],
    platforms: &[15, 16],
    ..Source::DEVICE
};

/// Core counters on STARS chips, task-based or sample-based.
pub(crate) const STARS_COUNTERS: Source = Source {
    name: "ffts_profile",
    file_patterns: &["ffts_profile.data"],
    outputs: &[
        "op_summary",
        "TASK_PMU_INFO",
        "ai_core_utilization",
        "ai_vector_core_utilization",
        "AI Core Utilization",
        "SAMPLE_PMU_TIMELINE",
        "SAMPLE_PMU_SUMMARY",
    ],
    replaced_parsers: &["ParsingFftsAICoreSampleData"],
    is_reread: true,
    verification: RealCapture,
    platforms: &[5, 7, 8, 11, 15, 16],
    ..Source::DEVICE
};

/// The blocks of kernels, among the records of [`STARS_COUNTERS`].
pub(crate) const BLOCK_COUNTERS: Source = Source {
    name: "block_pmu",
    file_patterns: STARS_COUNTERS.file_patterns,
    outputs: &["Block Detail"],
    platforms: &[15, 16],
    ..Source::DEVICE
};

/// The tasks of platform 9, with their counters.
pub(crate) const NANO_TASKS: Source = Source {
    name: "nano_stars_profile",
    file_patterns: &["nano_stars_profile.data"],
    outputs: &["op_summary", "task_time", "Ascend Hardware", "TASK"],
    replaced_parsers: &["V5StarsParser"],
    platforms: &[9],
    ..Source::DEVICE
};

/// The models of platform 9. Each names a `.dbg` file in the same directory, which describes its tasks.
pub(crate) const NANO_MODELS: Source = Source {
    name: "model_exeom",
    file_patterns: &["additional.model_exeom"],
    outputs: &["op_summary", "op_statistic", "COMPUTE_TASK_INFO"],
    replaced_parsers: &["V5DbgParser"],
    platforms: &[9],
    ..Source::HOST
};

/// The descriptions of those models' tasks.
pub(crate) const NANO_DESCRIPTIONS: Source =
    Source { name: "dbg", file_patterns: &["*.dbg"], replaced_parsers: &[], ..NANO_MODELS };

/// Changes of core frequency, from older collectors.
pub(crate) const LPM_FREQUENCY: Source = Source {
    name: "lpmFreqConv",
    file_patterns: &["lpmFreqConv.data"],
    outputs: &["AI Core Freq", "AICORE_FREQ"],
    replaced_parsers: &["FreqParser"],
    verification: RealCapture,
    platforms: &[5, 7, 15, 16],
    ..Source::DEVICE
};

/// Changes of core frequency and voltage.
pub(crate) const LPM_INFO: Source = Source {
    name: "lpmInfoConv",
    file_patterns: &["lpmInfoConv.data"],
    outputs: &["AI Core Freq", "AICORE_FREQ"],
    replaced_parsers: &["LpmInfoConvParser"],
    verification: RealCapture,
    platforms: &[5, 7, 15, 16],
    ..Source::DEVICE
};

/// L2 cache counters of kernels.
pub(crate) const L2_CACHE: Source = Source {
    name: "l2_cache",
    file_patterns: &["l2_cache.data"],
    outputs: &["l2_cache"],
    replaced_parsers: &["L2CacheParser"],
    verification: RealCapture,
    platforms: &[1, 2, 3, 4, 5, 7, 8, 11, 15, 16],
    ..Source::DEVICE
};

/// The stages of AI CPU kernels, waits for input data, and step marks of models that run from a queue.
pub(crate) const AI_CPU: Source = Source {
    name: "aicpu",
    file_patterns: &["aicpu.data"],
    outputs: &["aicpu", "aicpu_mi", "step_trace"],
    replaced_parsers: &["AicpuAddInfoParser"],
    ..Source::DEVICE
};

/// The stages of AI CPU kernels, from older collectors.
pub(crate) const LEGACY_AI_CPU: Source = Source {
    name: "DATA_PREPROCESS.AICPU",
    file_patterns: &["DATA_PREPROCESS.AICPU"],
    outputs: &["aicpu"],
    replaced_parsers: &["AicpuBinDataParser"],
    verification: RealCapture,
    ..Source::DEVICE
};

/// Waits for input data, as text from older collectors.
pub(crate) const QUEUE_WAITS: Source = Source {
    name: "DATA_PREPROCESS.AICPUMI",
    file_patterns: &["DATA_PREPROCESS.AICPUMI"],
    outputs: &["aicpu_mi"],
    verification: RealCapture,
    ..Source::DEVICE
};

/// Step marks of models that run from a queue, from older collectors.
pub(crate) const MODEL_MARKS: Source = Source {
    name: "DATA_PREPROCESS.AICPU_MODEL",
    file_patterns: &["DATA_PREPROCESS.AICPU_MODEL"],
    outputs: &["step_trace"],
    verification: Manual,
    ..Source::DEVICE
};
