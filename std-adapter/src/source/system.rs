//! The device's samplers of memory, buses and networks.

use super::Source;

pub(super) const SOURCES: &[&Source] = &[
    &HBM,
    &DDR,
    &LLC,
    &MINI_LLC,
    &NPU_MEMORY,
    &MODULE_MEMORY,
    &PCIE,
    &HCCS,
    &UB,
    &NIC,
    &ROCE,
    &NETWORK_STATISTICS,
    &QOS,
    &DVPP,
    &SOC_SAMPLES,
    &SOC_PMU,
    &VOLTAGE,
];

/// The bandwidth of HBM stacks.
pub(crate) const HBM: Source = Source {
    name: "hbm",
    file_patterns: &["hbm.data"],
    outputs: &["hbm", "HBM"],
    replaced_parsers: &["ParsingHBMData"],
    platforms: &[0, 1, 2, 3, 4, 5, 7, 8, 11, 15, 16],
    ..Source::DEVICE
};

/// The bandwidth of DDR memory.
pub(crate) const DDR: Source = Source {
    name: "ddr",
    file_patterns: &["ddr.data"],
    outputs: &["ddr", "DDR"],
    replaced_parsers: &["ParsingDDRData"],
    platforms: &[0, 1, 2, 3, 4, 7, 8, 11],
    ..Source::DEVICE
};

/// The hit rate and throughput of the last-level cache.
pub(crate) const LLC: Source = Source {
    name: "llc",
    file_patterns: &["llc.data"],
    outputs: &["llc_read_write", "LLC"],
    replaced_parsers: &["NonMiniLLCParser"],
    platforms: &[1, 2, 3, 4, 5, 7, 8, 11, 15, 16],
    ..Source::DEVICE
};

/// The bandwidth or occupancy of the Ascend 310's last-level cache.
pub(crate) const MINI_LLC: Source = Source {
    name: "llc_310",
    file_patterns: &["llc.data"],
    outputs: &[
        "llc_bandwidth",
        "llc_aicpu",
        "llc_ctrlcpu",
        "LLC Bandwidth",
        "LLC of AI CPU",
        "LLC of Ctrl CPU",
    ],
    replaced_parsers: &["MiniLLCParser"],
    platforms: &[0],
    ..Source::DEVICE
};

/// The memory that the device and the application use.
pub(crate) const NPU_MEMORY: Source = Source {
    name: "npu_mem",
    file_patterns: &["npu_mem.data", "npu_mem.app"],
    outputs: &["npu_mem", "NPU MEM", "NPU_MEM"],
    replaced_parsers: &["NpuMemParser"],
    platforms: &[0, 1, 3, 4, 5, 7, 8, 11, 15, 16],
    ..Source::DEVICE
};

/// The memory that each CANN module reserves.
pub(crate) const MODULE_MEMORY: Source = Source {
    name: "npu_module_mem",
    file_patterns: &["npu_module_mem.data"],
    outputs: &["npu_module_mem", "NPU_MODULE_MEM"],
    replaced_parsers: &["NpuModuleMemParser"],
    platforms: &[1, 2, 3, 4, 5, 7, 8, 11, 15, 16],
    ..Source::DEVICE
};

/// Traffic and latency on PCIe.
pub(crate) const PCIE: Source = Source {
    name: "pcie",
    file_patterns: &["pcie.data"],
    outputs: &["pcie", "PCIe", "PCIE"],
    replaced_parsers: &["ParsingPcieData"],
    platforms: &[0, 1, 2, 3, 4, 5, 15, 16],
    ..Source::DEVICE
};

/// Traffic between devices over HCCS.
pub(crate) const HCCS: Source = Source {
    name: "hccs",
    file_patterns: &["hccs.data"],
    outputs: &["hccs", "HCCS"],
    replaced_parsers: &["ParsingHCCSData"],
    platforms: &[0, 1, 2, 3, 4, 5],
    ..Source::DEVICE
};

/// Traffic on the unified bus.
pub(crate) const UB: Source = Source {
    name: "ub",
    file_patterns: &["ub.data"],
    outputs: &["ub", "Ub", "UB"],
    replaced_parsers: &["ParsingUBData"],
    platforms: &[15, 16],
    ..Source::DEVICE
};

/// Traffic of the network interface.
pub(crate) const NIC: Source = Source {
    name: "nic",
    file_patterns: &["nic.data"],
    outputs: &["nic", "NIC"],
    replaced_parsers: &["ParsingNicData"],
    platforms: &[0, 1, 5, 7, 8, 11],
    ..Source::DEVICE
};

/// RoCE traffic.
pub(crate) const ROCE: Source = Source {
    name: "roce",
    file_patterns: &["roce.data"],
    outputs: &["roce", "RoCE", "ROCE"],
    replaced_parsers: &["ParsingRoceData"],
    platforms: &[0, 1, 5],
    ..Source::DEVICE
};

/// The counters of the network device.
pub(crate) const NETWORK_STATISTICS: Source = Source {
    name: "netdev_stats",
    file_patterns: &["netdev_stats.data"],
    outputs: &["NETDEV_STATS"],
    replaced_parsers: &["NetDevStatsParser"],
    platforms: &[0, 1, 2, 3, 4, 5, 7, 8, 11],
    ..Source::DEVICE
};

/// Bandwidth by quality-of-service class.
pub(crate) const QOS: Source = Source {
    name: "qos",
    file_patterns: &["qos.data"],
    outputs: &["QoS", "QOS"],
    replaced_parsers: &["ParsingQosData"],
    platforms: &[5],
    ..Source::DEVICE
};

/// The load of the image engines.
pub(crate) const DVPP: Source = Source {
    name: "dvpp",
    file_patterns: &["dvpp.data"],
    outputs: &["dvpp", "DVPP"],
    replaced_parsers: &["ParsingPeripheralData"],
    platforms: &[0, 1, 5, 7, 8, 11, 15, 16],
    ..Source::DEVICE
};

/// The samples that STARS takes of the whole chip.
pub(crate) const SOC_SAMPLES: Source = Source {
    name: "stars_soc_profile",
    file_patterns: &["stars_soc_profile.data"],
    outputs: &[
        "Acc PMU",
        "ACC_PMU",
        "Stars Soc Info",
        "SOC_BANDWIDTH_LEVEL",
        "Stars Chip Trans",
        "SIO",
        "QoS",
        "QOS",
        "AI Core Freq",
        "AICORE_FREQ",
    ],
    replaced_parsers: &["SocProfilerParser"],
    platforms: &[5, 7, 8, 11, 15, 16],
    ..Source::DEVICE
};

/// TLB, L2 and page-fault counters of kernels.
pub(crate) const SOC_PMU: Source = Source {
    name: "socpmu",
    file_patterns: &["socpmu.data"],
    outputs: &["soc_pmu", "l2_cache", "page_fault"],
    replaced_parsers: &["SocPmuParser"],
    platforms: &[5, 15, 16],
    ..Source::DEVICE
};

/// The voltages in the file of [`LPM_INFO`](super::device::LPM_INFO).
pub(crate) const VOLTAGE: Source = Source {
    name: "voltage",
    file_patterns: &["lpmInfoConv.data"],
    outputs: &["Voltage Info"],
    platforms: &[5],
    ..Source::DEVICE
};
