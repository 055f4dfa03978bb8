//! The event codes of each metric, and the metric groups, for each chip family.
//!
//! The same code identifies different events in different families.

use super::Metric::{self, *};
use super::MetricFormula;

/// The events from which a metric is computed.
#[derive(Debug)]
pub struct EventBinding {
    /// The metric.
    pub metric: Metric,
    /// The event codes.
    pub events: &'static [u16],
    /// The weight of each event. If empty, all weights are 1.
    pub weights: &'static [f32],
    /// Whether the divisor is the count of the last event instead of the cycle count.
    pub has_divisor_event: bool,
    /// Overrides [`Metric::formula`] if the chip or the collection mode has different constants.
    pub formula: Option<MetricFormula>,
}

/// The name of a metric group in `sample.json`, and its metrics.
pub type MetricGroup = (&'static str, &'static [Metric]);

/// The PMU description of a chip family.
#[derive(Debug)]
pub struct PmuSpec {
    /// Tables of bindings. The first binding of a metric whose events were all collected applies.
    pub bindings: &'static [&'static [EventBinding]],
    /// Replaces `bindings` in sample-based collection, for which msprof has other constants.
    pub sample_bindings: &'static [&'static [EventBinding]],
    /// Tables of groups. The first group with a given name applies.
    pub groups: &'static [&'static [MetricGroup]],
    /// Metrics whose counters exist but have invalid values on these chips.
    pub invalid_metrics: &'static [Metric],
}

impl PmuSpec {
    /// Returns the same PMU with the bindings of sample-based collection.
    pub fn to_sample_based(&self) -> Self {
        Self { bindings: self.sample_bindings, ..*self }
    }

    /// Whether the counters of `metric` have valid values on these chips.
    pub fn is_meaningful(&self, metric: Metric) -> bool {
        !self.invalid_metrics.contains(&metric)
    }

    /// Returns the metrics of the group `name`.
    pub fn find_group(&self, name: &str) -> Option<&'static [Metric]> {
        let mut groups = self.groups.iter().copied().flatten();
        let &(_, metrics) = groups.find(|&&(group_name, _)| group_name == name)?;
        Some(metrics)
    }

    /// Returns the first binding of `metric` whose events are all in `collected_events`.
    pub fn find_binding(
        &self,
        metric: Metric,
        collected_events: &[u16],
    ) -> Option<&'static EventBinding> {
        self.bindings.iter().copied().flatten().find(|binding| {
            binding.metric == metric
                && binding.events.iter().all(|code| collected_events.contains(code))
        })
    }
}

/// Declares bindings as `Metric: a + b => [weights]` or `Metric: a / b`. A trailing `as bits * scale`
/// sets the constants of a bandwidth.
macro_rules! bindings {
    ($($metric:ident: $first:literal $(+ $more:literal)* $(/ $divisor:literal)? $(as $bits:literal * $scale:literal)? $(=> $weights:expr)?,)*) => {
        &[$(EventBinding {
            metric: $metric,
            events: &[$first $(, $more)* $(, $divisor)?],
            weights: bindings!(@weights $($weights)?),
            has_divisor_event: bindings!(@has_divisor $($divisor)?),
            formula: bindings!(@formula $($bits $scale)?),
        }),*]
    };
    (@weights) => { &[] };
    (@weights $weights:expr) => { &$weights };
    (@has_divisor) => { false };
    (@has_divisor $divisor:literal) => { true };
    (@formula) => { None };
    (@formula $bits:literal $scale:literal) => { Some(MetricFormula::Bandwidth { bits: $bits, scale: $scale }) };
}

/// The operation counts of one FP16 and one INT8 instruction of the cube unit.
const CUBE_OPERATION_COUNTS: [f32; 2] = [8192.0, 16384.0];

const COMMON_BINDINGS: &[EventBinding] = bindings! {
    VecRatio: 0x8, ScalarRatio: 0x9, MacRatio: 0xa, Mte1Ratio: 0xb, Mte2Ratio: 0xc, Mte3Ratio: 0xd,
    MacRatioExtra: 0x416 + 0x417, MacFpRatio: 0x416, MacIntRatio: 0x417, Mte1RatioExtra: 0x302,
    FixpipeRatio: 0x303, IcacheReqRatio: 0x54, IcacheMissRate: 0x55 / 0x54,

    VecExeRatio: 0x12c, MacExeRatio: 0x49 + 0x4a, ScalarExeRatio: 0x9, Mte1ExeRatio: 0x302,
    Mte2ExeRatio: 0xc, Mte3ExeRatio: 0xd, FixpipeExeRatio: 0x303,

    MacFp16Ratio: 0x49, MacInt8Ratio: 0x4a, VecFp32Ratio: 0x4b, VecFp16128laneRatio: 0x4c,
    VecFp1664laneRatio: 0x4d, VecFp16Ratio: 0x4c + 0x4d, VecInt32Ratio: 0x4e, VecMiscRatio: 0x4f,
    CubeFops: 0x49 + 0x4a => CUBE_OPERATION_COUNTS,
    VectorFops: 0x4b + 0x4c + 0x4d + 0x4e + 0x4f => [64.0, 128.0, 64.0, 64.0, 32.0],

    L2ReadBw: 0xf, L2WriteBw: 0x10, MainMemReadBw: 0x12, MainMemWriteBw: 0x13, UbReadBw: 0x15,
    UbWriteBw: 0x16, L1ReadBw: 0x31, L1WriteBw: 0x32,

    L0aReadBw: 0x1b, L0aWriteBw: 0x1c, L0bReadBw: 0x21, L0bWriteBw: 0x22, L0cReadBw: 0x27,
    L0cReadBwCube: 0x28, L0cWriteBw: 0x29, L0cWriteBwCube: 0x2a,

    UbReadBwScalar: 0x37, UbWriteBwScalar: 0x38, UbReadBwMte: 0x3d, UbWriteBwMte: 0x3e,
    UbReadBwVector: 0x43, UbWriteBwVector: 0x44, UbReadBwMte: 0x1a5, UbWriteBwMte: 0x1a6,
    UbReadBwVector: 0x17f + 0x180, UbWriteBwVector: 0x191,

    ScalarLdRatio: 0x3a, ScalarStRatio: 0x3b, ScalarWaitflagRatio: 0x57, CubeWaitflagRatio: 0x58,
    VectorWaitflagRatio: 0x59, Mte1WaitflagRatio: 0x5a, Mte2WaitflagRatio: 0x5b,
    Mte3WaitflagRatio: 0x5c, VecBankgroupCfltRatio: 0x64, VecBankCfltRatio: 0x65,
    VecRescCfltRatio: 0x66, Mte1IqFullRatio: 0x6b, Mte2IqFullRatio: 0x6c, Mte3IqFullRatio: 0x6d,
    CubeIqFullRatio: 0x6e, VecIqFullRatio: 0x6f,

    WriteCacheHit: 0x500, WriteCacheMissAllocate: 0x502, R0ReadCacheHit: 0x504,
    R0ReadCacheMissAllocate: 0x506, R1ReadCacheHit: 0x508, R1ReadCacheMissAllocate: 0x50a,

    ReadMainMemoryDatas: 0x50d + 0x50e => [0.125, 0.125], WriteMainMemoryDatas: 0x50c => [0.125],
    GmToL1Datas: 0x32 + 0x206 => [0.25, -0.25], L0cToL1Datas: 0x206 => [0.125],
    L0cToGmDatas: 0x20c + 0x206 => [0.125, -0.125], GmToUbDatas: 0x3e => [0.125],
    UbToGmDatas: 0x3d => [0.125],
};

#[rustfmt::skip]
const COMMON_GROUPS: &[MetricGroup] = &[
    ("PipeUtilization", &[VecRatio, MacRatio, ScalarRatio, Mte1Ratio, Mte2Ratio, Mte3Ratio, IcacheMissRate]),
    ("PipeUtilizationExct", &[MacRatioExtra, ScalarRatio, Mte1RatioExtra, Mte2Ratio, FixpipeRatio, IcacheMissRate]),
    ("PipelineExecuteUtilization", &[VecExeRatio, MacExeRatio, ScalarExeRatio, Mte1ExeRatio, Mte2ExeRatio,
                                     Mte3ExeRatio, FixpipeExeRatio]),
    ("ArithmeticUtilization", &[MacFp16Ratio, MacInt8Ratio, VecFp32Ratio, VecFp16Ratio, VecInt32Ratio,
                                VecMiscRatio, CubeFops, VectorFops]),
    ("Memory", &[UbReadBw, UbWriteBw, L1ReadBw, L1WriteBw, MainMemReadBw, MainMemWriteBw]),
    ("MemoryL0", &[L0aReadBw, L0aWriteBw, L0bReadBw, L0bWriteBw, L0cReadBw, L0cWriteBw, L0cReadBwCube,
                   L0cWriteBwCube]),
    ("MemoryUB", &[UbReadBwVector, UbWriteBwVector, UbReadBwScalar, UbWriteBwScalar]),
    ("ResourceConflictRatio", &[VecBankgroupCfltRatio, VecBankCfltRatio, VecRescCfltRatio]),
    ("L2Cache", &[WriteCacheHit, WriteCacheMissAllocate, R0ReadCacheHit, R0ReadCacheMissAllocate,
                  R1ReadCacheHit, R1ReadCacheMissAllocate]),
    ("MemoryAccess", &[ReadMainMemoryDatas, WriteMainMemoryDatas, GmToL1Datas, L0cToL1Datas, L0cToGmDatas,
                       GmToUbDatas, UbToGmDatas]),
];

/// The L1 and L0 constants of the Ascend 910B, and of sample-based collection on older chips too.
const CUBE_BANDWIDTH_BINDINGS: &[EventBinding] = bindings! {
    L1WriteBw: 0x32 as 128 * 8, L0bReadBw: 0x21 as 256 * 16,
    L0cReadBwCube: 0x28 as 256 * 32, L0cWriteBwCube: 0x2a as 256 * 32,
};

const SAMPLE_BINDINGS: &[EventBinding] = bindings! {
    UbWriteBwVector: 0x44 as 128 * 1, UbWriteBwVector: 0x191 as 128 * 1,
};

const ASCEND_310P_BINDINGS: &[EventBinding] = bindings! {
    VectorFops: 0x4b + 0x4c + 0x4d + 0x4e + 0x4f => [64.0, 128.0, 64.0, 16.0, 16.0],
};

/// Ascend 310 and 910.
pub static ASCEND_310_910: PmuSpec = PmuSpec {
    bindings: &[COMMON_BINDINGS],
    sample_bindings: &[SAMPLE_BINDINGS, CUBE_BANDWIDTH_BINDINGS, COMMON_BINDINGS],
    groups: &[COMMON_GROUPS],
    invalid_metrics: &[],
};

/// Ascend 310P and related chips, whose vector unit has fewer integer lanes.
pub static ASCEND_310P: PmuSpec = PmuSpec {
    bindings: &[ASCEND_310P_BINDINGS, COMMON_BINDINGS],
    sample_bindings: &[
        ASCEND_310P_BINDINGS,
        SAMPLE_BINDINGS,
        CUBE_BANDWIDTH_BINDINGS,
        COMMON_BINDINGS,
    ],
    ..ASCEND_310_910
};

/// Ascend 910B.
#[rustfmt::skip]
pub static ASCEND_910B: PmuSpec = PmuSpec {
    bindings: &[CUBE_BANDWIDTH_BINDINGS, COMMON_BINDINGS],
    groups: &[
        &[("Memory", &[UbReadBw, UbWriteBw, L1ReadBw, L1WriteBw, MainMemReadBw, MainMemWriteBw, L2ReadBw, L2WriteBw])],
        COMMON_GROUPS,
    ],
    ..ASCEND_310_910
};

/// Ascend 310B and related chips.
#[rustfmt::skip]
pub static ASCEND_310B: PmuSpec = PmuSpec {
    invalid_metrics: &[VecRatio, UbReadBw, UbWriteBw, L0cWriteBw, L2WriteBw, VecFp32Ratio, VecFp16Ratio, VecInt32Ratio,
                   VecMiscRatio, VecBankgroupCfltRatio, VecBankCfltRatio, VecRescCfltRatio],
    ..ASCEND_310_910
};

const NANO_BINDINGS: &[EventBinding] = bindings! {
    ScalarRatio: 0x100, IcacheReqRatio: 0x101, IcacheMissRate: 0x102 / 0x101, AcessStackRatio: 0x103,
    ControlFlowPredictionRatio: 0x104, ControlFlowMisPredictionRate: 0x105 / 0x104,
    UbReadBwScalar: 0x106, UbWriteBwScalar: 0x107,
    Mte1Ratio: 0x200, Mte2Ratio: 0x201, Mte3Ratio: 0x202, MtePreloadRatio: 0x203, MainMemReadBw: 0x204,
    MainMemWriteBw: 0x205, UbReadBwMte2: 0x206, UbWriteBwMte2: 0x207, UbReadBwMte: 0x208, UbWriteBwMte: 0x209,
    VecExeRatio: 0x300, FixpipeRatio: 0x302, UbReadBwVector: 0x303, UbWriteBwVector: 0x304,
    VecSelfStallCycles: 0x305, MacExeRatio: 0x400, CubeSelfStallCycles: 0x406,
    CubeMte2CfltStallCycles: 0x600, CubeMte3CfltStallCycles: 0x601, CubeMte1CfltStallCycles: 0x602,
    VecMte2CfltStallCycles: 0x603, VecMte3CfltStallCycles: 0x604, VecMte1CfltStallCycles: 0x605,
    Mte1Mte2StallCycles: 0x606, Mte1Mte3StallCycles: 0x607,
};

/// Platform 9.
#[rustfmt::skip]
pub static NANO: PmuSpec = PmuSpec {
    bindings: &[NANO_BINDINGS],
    sample_bindings: &[NANO_BINDINGS],
    groups: &[&[
        ("PipeUtilization", &[VecExeRatio, MacExeRatio, ScalarRatio, Mte1Ratio, Mte2Ratio, Mte3Ratio, FixpipeRatio,
                              MtePreloadRatio, IcacheMissRate]),
        ("Memory", &[MainMemReadBw, MainMemWriteBw]),
        ("MemoryUB", &[UbReadBwMte2, UbWriteBwMte2, UbReadBwMte, UbWriteBwMte, UbReadBwVector, UbWriteBwVector,
                       UbReadBwScalar, UbWriteBwScalar]),
        ("PipeStallCycle", &[CubeSelfStallCycles, VecSelfStallCycles, CubeMte2CfltStallCycles,
                             CubeMte3CfltStallCycles, CubeMte1CfltStallCycles, VecMte2CfltStallCycles,
                             VecMte3CfltStallCycles, VecMte1CfltStallCycles, Mte1Mte2StallCycles,
                             Mte1Mte3StallCycles]),
        ("ScalarRatio", &[AcessStackRatio, ControlFlowMisPredictionRate]),
    ]],
    invalid_metrics: &[],
};

const V6_BINDINGS: &[EventBinding] = bindings! {
    ScalarRatio: 0x1, IcacheReqRatio: 0x34, IcacheMissRate: 0x35 / 0x34, Mte2Ratio: 0x202, Mte3Ratio: 0x203,
    MacRatio: 0x301, VecRatio: 0x501, Mte1Ratio: 0x701, FixpipeRatio: 0x714,

    MacFp16Ratio: 0x323, MacInt8Ratio: 0x324, CubeFops: 0x323 + 0x324 => CUBE_OPERATION_COUNTS,

    // The vector unit's requests, 0x571, are a quarter as wide as the others.
    UbReadBw: 0x56f + 0x571 => [1.0, 0.25], UbWriteBw: 0x570, L1ReadBw: 0x707, L1WriteBw: 0x709,
    // Newer collectors request the second pair.
    MainMemReadBw: 0x400, MainMemWriteBw: 0x401,
    MainMemReadBw: 0x422 as 128 * 8, MainMemWriteBw: 0x423 as 128 * 8,

    L0aReadBw: 0x304, L0aWriteBw: 0x703, L0bReadBw: 0x306, L0bWriteBw: 0x705, L0cReadBw: 0x712,
    L0cReadBwCube: 0x30a, L0cWriteBwCube: 0x308,

    UbReadBwScalar: 0x3, UbWriteBwScalar: 0x5, UbReadBwMte: 0x204, UbWriteBwMte: 0x206,
    UbReadBwVector: 0x571, UbWriteBwVector: 0x572, Fixp2ubWriteBw: 0x70c,

    VecBankCfltRatio: 0x540 + 0x556, StuPmuWctlUbCflt: 0x556, VecRescCfltRatio: 0x528 / 0x502,

    ReadLocalL2Hit: 0x424, ReadLocalL2Miss: 0x425, ReadLocalL2Victim: 0x426,
    WriteLocalL2Hit: 0x42a, WriteLocalL2Miss: 0x42b, WriteLocalL2Victim: 0x42c,
};

const V6_SAMPLE_BINDINGS: &[EventBinding] = bindings! {
    UbReadBw: 0x56f + 0x571, UbWriteBw: 0x570 + 0x572, UbWriteBwVector: 0x572 as 128 * 1,
};

/// Platforms 15 and 16.
#[rustfmt::skip]
pub static V6: PmuSpec = PmuSpec {
    bindings: &[V6_BINDINGS],
    sample_bindings: &[V6_SAMPLE_BINDINGS, V6_BINDINGS],
    groups: &[
        &[
            ("PipeUtilization", &[VecRatio, MacRatio, ScalarRatio, Mte1Ratio, Mte2Ratio, Mte3Ratio, FixpipeRatio,
                                  IcacheMissRate]),
            ("MemoryUB", &[UbReadBwVector, UbWriteBwVector, UbReadBwScalar, UbWriteBwScalar, Fixp2ubWriteBw]),
            ("L2Cache", &[ReadLocalL2Hit, ReadLocalL2Miss, ReadLocalL2Victim, WriteLocalL2Hit, WriteLocalL2Miss,
                          WriteLocalL2Victim]),
        ],
        COMMON_GROUPS,
    ],
    invalid_metrics: &[],
};
