//! The sources of the BIU, the CCU and the DPU.

use super::Source;
use super::Verification::Manual;

pub(super) const SOURCES: &[&Source] = &[
    &BIU_SAMPLES,
    &BIU_TRACE,
    &CCU_MISSIONS,
    &CCU_CHANNELS,
    &CCU_TASKS,
    &CCU_GROUPS,
    &CCU_WAITS,
    &DPU_TASKS,
    &DPU_HCCL_TASKS,
];

const STARS_V6_PLATFORMS: &[u8] = &[15, 16];

/// Samples of each core's pipes and traffic.
pub(crate) const BIU_SAMPLES: Source = Source {
    name: "biu_perf",
    file_patterns: &["instr.group_#_aic", "instr.group_#_aiv0", "instr.group_#_aiv1"],
    outputs: &["biu_group", "aic_core", "aiv0_core", "aiv1_core"],
    replaced_parsers: &["BiuPerfParser"],
    verification: Manual,
    platforms: &[5, 7, 8, 11],
    ..Source::DEVICE
};

/// The busy intervals of each pipe of a core.
pub(crate) const BIU_TRACE: Source = Source {
    name: "biu_trace",
    file_patterns: &[
        "instr.biu_perf_group#_aic",
        "instr.biu_perf_group#_aiv0",
        "instr.biu_perf_group#_aiv1",
    ],
    outputs: &["Biu Perf"],
    replaced_parsers: &["BiuPerfChip6Parser"],
    platforms: STARS_V6_PLATFORMS,
    ..Source::DEVICE
};

/// The loops and waits of the collective communication unit.
pub(crate) const CCU_MISSIONS: Source = Source {
    name: "ccu_mission",
    file_patterns: &["ccu0.instr", "ccu1.instr"],
    outputs: &["ccu_mission", "CCU"],
    replaced_parsers: &["CCUMissionParser"],
    platforms: STARS_V6_PLATFORMS,
    ..Source::DEVICE
};

/// The delays of the CCU's channels.
pub(crate) const CCU_CHANNELS: Source = Source {
    name: "ccu_channel",
    file_patterns: &["ccu0.stat", "ccu1.stat"],
    outputs: &["ccu_channel", "CCU"],
    replaced_parsers: &["CCUChannelParser"],
    platforms: STARS_V6_PLATFORMS,
    ..Source::DEVICE
};

/// The tasks submitted to the CCU.
pub(crate) const CCU_TASKS: Source = Source {
    name: "ccu_task_info",
    file_patterns: &["additional.ccu_task_info"],
    outputs: &["CCUTaskInfo"],
    verification: Manual,
    platforms: STARS_V6_PLATFORMS,
    ..Source::HOST
};

/// Descriptions of the CCU's loops, which are read along with [`CCU_MISSIONS`].
pub(crate) const CCU_GROUPS: Source = Source {
    name: "ccu_group_info",
    file_patterns: &["additional.ccu_group_info"],
    outputs: &["CCU"],
    replaced_parsers: &["CCUAddInfoParser"],
    platforms: STARS_V6_PLATFORMS,
    ..Source::HOST
};

/// Descriptions of the CCU's waits, which are read along with [`CCU_MISSIONS`].
pub(crate) const CCU_WAITS: Source = Source {
    name: "ccu_wait_signal_info",
    file_patterns: &["additional.ccu_wait_signal_info"],
    outputs: &["CCU"],
    platforms: STARS_V6_PLATFORMS,
    ..Source::HOST
};

/// The kernels of DPUs.
pub(crate) const DPU_TASKS: Source = Source {
    name: "dpu_track",
    file_patterns: &["compact.dpu_track"],
    outputs: &["DPU", "DPU_TASK"],
    ..Source::HOST
};

/// The HCCL tasks of DPUs.
pub(crate) const DPU_HCCL_TASKS: Source = Source {
    name: "dpu_hccl_info",
    file_patterns: &["additional.dpu_hccl_info"],
    outputs: &["DPU", "DPU_TASK"],
    replaced_parsers: &["DPUHcclInfoParser"],
    platforms: STARS_V6_PLATFORMS,
    ..Source::HOST
};
