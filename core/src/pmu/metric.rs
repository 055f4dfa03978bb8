//! The table of metrics and their formulas.

use super::Core;

/// How a metric is computed from the weighted sum of its event counts. A zero divisor gives 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricFormula {
    /// The sum divided by the cycle count, or by the divisor event if the binding has one.
    Ratio,
    /// The busy ratio of a pipe. Multiplied by the core time, it gives the pipe time.
    Pipe,
    /// GB/s: sum x bits x scale / (cycles / nominal hertz) / 2^33.
    Bandwidth {
        /// The width of one request in bits.
        bits: u16,
        /// The number of requests per count.
        scale: u8,
    },
    /// The sum.
    Count,
    /// The sum, with weights that convert counts to kilobytes.
    Kilobytes,
}

impl MetricFormula {
    /// Returns the unit suffix of the metric's column heading.
    pub fn unit_suffix(self) -> &'static str {
        match self {
            Self::Bandwidth { .. } => "(GB/s)",
            Self::Kilobytes => "(KB)",
            Self::Ratio | Self::Pipe | Self::Count => "",
        }
    }
}

impl Metric {
    /// Returns the name without the `_extra` suffix, which msprof's outputs omit.
    pub fn short_name(self) -> &'static str {
        self.name().trim_end_matches("_extra")
    }

    /// The ratios of the load pipe, the cube unit and the vector unit, in two variants each.
    /// `memory_bound` is the first ratio divided by the maximum of the other two.
    pub const MEMORY_BOUND_OPERANDS: [[Self; 2]; 3] = [
        [Self::Mte2Ratio, Self::Mte2ExeRatio],
        [Self::MacRatio, Self::MacExeRatio],
        [Self::VecRatio, Self::VecExeRatio],
    ];
}

/// Declares [`Metric`] from `Variant "name" Formula [=> Core]` rows.
macro_rules! metrics {
    (@core) => { None };
    (@core $core:ident) => { Some(Core::$core) };
    ($($metric:ident $name:literal $formula:ident $({ $($field:tt)* })? $(=> $core:ident)?,)*) => {
        /// A named quantity that is derived from core counters.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Metric {
            $(#[doc = concat!("`", $name, "`")] $metric,)*
        }

        impl Metric {
            /// All metrics.
            pub const ALL: &[Self] = &[$(Self::$metric),*];

            /// Returns msprof's name for the metric, without a unit.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$metric => $name,)*
                }
            }

            /// Returns the default formula. A binding may override its bandwidth constants.
            pub fn formula(self) -> MetricFormula {
                match self {
                    $(Self::$metric => MetricFormula::$formula $({ $($field)* })?,)*
                }
            }

            /// Returns the only core type that has the measured unit on chips with split cores, or
            /// `None` if the metric applies to both.
            pub fn required_core(self) -> Option<Core> {
                match self {
                    $(Self::$metric => metrics!(@core $($core)?),)*
                }
            }
        }
    };
}

impl Metric {
    /// Whether `core` has the measured unit. Unless `split_cores` is true, every core has.
    pub fn is_measured_on(self, core: Core, split_cores: bool) -> bool {
        !split_cores || self.required_core().is_none_or(|only| only == core)
    }
}

metrics! {
    MacFp16Ratio "mac_fp16_ratio" Ratio => Cube,
    MacInt8Ratio "mac_int8_ratio" Ratio => Cube,
    VecFp32Ratio "vec_fp32_ratio" Ratio => Vector,
    VecFp16128laneRatio "vec_fp16_128lane_ratio" Ratio => Vector,
    VecFp1664laneRatio "vec_fp16_64lane_ratio" Ratio => Vector,
    VecFp16Ratio "vec_fp16_ratio" Ratio => Vector,
    VecInt32Ratio "vec_int32_ratio" Ratio => Vector,
    VecMiscRatio "vec_misc_ratio" Ratio => Vector,
    VecRatio "vec_ratio" Pipe => Vector,
    VecExeRatio "vec_exe_ratio" Pipe,
    MacRatio "mac_ratio" Pipe => Cube,
    MacRatioExtra "mac_ratio_extra" Pipe => Cube,
    MacExeRatio "mac_exe_ratio" Pipe,
    MacFpRatio "mac_fp_ratio" Ratio,
    MacIntRatio "mac_int_ratio" Ratio,
    ScalarRatio "scalar_ratio" Pipe,
    ScalarExeRatio "scalar_exe_ratio" Pipe,
    FixpipeRatio "fixpipe_ratio" Pipe => Cube,
    FixpipeExeRatio "fixpipe_exe_ratio" Pipe,
    Mte1Ratio "mte1_ratio" Pipe => Cube,
    Mte1ExeRatio "mte1_exe_ratio" Pipe,
    Mte1RatioExtra "mte1_ratio_extra" Pipe => Cube,
    Mte2Ratio "mte2_ratio" Pipe,
    Mte2ExeRatio "mte2_exe_ratio" Pipe,
    Mte3Ratio "mte3_ratio" Pipe,
    Mte3ExeRatio "mte3_exe_ratio" Pipe,
    MtePreloadRatio "mte_preload_ratio" Pipe,
    IcacheMissRate "icache_miss_rate" Ratio,
    IcacheReqRatio "icache_req_ratio" Ratio,
    ScalarWaitflagRatio "scalar_waitflag_ratio" Ratio,
    CubeWaitflagRatio "cube_waitflag_ratio" Ratio,
    VectorWaitflagRatio "vector_waitflag_ratio" Ratio,
    Mte1WaitflagRatio "mte1_waitflag_ratio" Ratio,
    Mte2WaitflagRatio "mte2_waitflag_ratio" Ratio,
    Mte3WaitflagRatio "mte3_waitflag_ratio" Ratio,
    ScalarLdRatio "scalar_ld_ratio" Ratio,
    ScalarStRatio "scalar_st_ratio" Ratio,
    VecBankgroupCfltRatio "vec_bankgroup_cflt_ratio" Ratio => Vector,
    VecBankCfltRatio "vec_bank_cflt_ratio" Ratio => Vector,
    VecRescCfltRatio "vec_resc_cflt_ratio" Ratio => Vector,
    Mte1IqFullRatio "mte1_iq_full_ratio" Ratio,
    Mte2IqFullRatio "mte2_iq_full_ratio" Ratio,
    Mte3IqFullRatio "mte3_iq_full_ratio" Ratio,
    CubeIqFullRatio "cube_iq_full_ratio" Ratio,
    VecIqFullRatio "vec_iq_full_ratio" Ratio,
    AcessStackRatio "acess_stack_ratio" Pipe,
    ControlFlowPredictionRatio "control_flow_prediction_ratio" Ratio,
    ControlFlowMisPredictionRate "control_flow_mis_prediction_rate" Ratio,
    UbReadBw "ub_read_bw" Bandwidth { bits: 256, scale: 4 } => Vector,
    UbWriteBw "ub_write_bw" Bandwidth { bits: 256, scale: 4 } => Vector,
    L1ReadBw "l1_read_bw" Bandwidth { bits: 256, scale: 16 } => Cube,
    L1WriteBw "l1_write_bw" Bandwidth { bits: 256, scale: 8 } => Cube,
    L2ReadBw "l2_read_bw" Bandwidth { bits: 256, scale: 8 },
    L2WriteBw "l2_write_bw" Bandwidth { bits: 256, scale: 8 },
    MainMemReadBw "main_mem_read_bw" Bandwidth { bits: 8, scale: 8 },
    MainMemWriteBw "main_mem_write_bw" Bandwidth { bits: 8, scale: 8 },
    L0aReadBw "l0a_read_bw" Bandwidth { bits: 256, scale: 16 } => Cube,
    L0aWriteBw "l0a_write_bw" Bandwidth { bits: 256, scale: 16 } => Cube,
    L0bReadBw "l0b_read_bw" Bandwidth { bits: 256, scale: 8 } => Cube,
    L0bWriteBw "l0b_write_bw" Bandwidth { bits: 256, scale: 8 } => Cube,
    L0cReadBw "l0c_read_bw" Bandwidth { bits: 256, scale: 8 } => Vector,
    L0cWriteBw "l0c_write_bw" Bandwidth { bits: 256, scale: 8 } => Vector,
    L0cReadBwCube "l0c_read_bw_cube" Bandwidth { bits: 256, scale: 8 } => Cube,
    L0cWriteBwCube "l0c_write_bw_cube" Bandwidth { bits: 256, scale: 8 } => Cube,
    UbReadBwMte "ub_read_bw_mte" Bandwidth { bits: 128, scale: 1 } => Vector,
    UbWriteBwMte "ub_write_bw_mte" Bandwidth { bits: 128, scale: 1 } => Vector,
    UbReadBwMte2 "ub_read_bw_mte2" Bandwidth { bits: 128, scale: 1 },
    UbWriteBwMte2 "ub_write_bw_mte2" Bandwidth { bits: 128, scale: 1 },
    UbReadBwVector "ub_read_bw_vector" Bandwidth { bits: 128, scale: 2 } => Vector,
    UbWriteBwVector "ub_write_bw_vector" Bandwidth { bits: 128, scale: 2 } => Vector,
    UbReadBwScalar "ub_read_bw_scalar" Bandwidth { bits: 128, scale: 1 },
    UbWriteBwScalar "ub_write_bw_scalar" Bandwidth { bits: 128, scale: 1 },
    Fixp2ubWriteBw "fixp2ub_write_bw" Bandwidth { bits: 256, scale: 8 },
    StuPmuWctlUbCflt "stu_pmu_wctl_ub_cflt" Ratio,
    CubeFops "cube_fops" Count => Cube,
    VectorFops "vector_fops" Count => Vector,
    WriteCacheHit "write_cache_hit" Count,
    WriteCacheMissAllocate "write_cache_miss_allocate" Count,
    R0ReadCacheHit "r0_read_cache_hit" Count,
    R0ReadCacheMissAllocate "r0_read_cache_miss_allocate" Count,
    R1ReadCacheHit "r1_read_cache_hit" Count,
    R1ReadCacheMissAllocate "r1_read_cache_miss_allocate" Count,
    ReadLocalL2Hit "read_local_l2_hit" Count,
    ReadLocalL2Miss "read_local_l2_miss" Count,
    ReadLocalL2Victim "read_local_l2_victim" Count,
    WriteLocalL2Hit "write_local_l2_hit" Count,
    WriteLocalL2Miss "write_local_l2_miss" Count,
    WriteLocalL2Victim "write_local_l2_victim" Count,
    CubeSelfStallCycles "cube_self_stall_cycles" Count,
    VecSelfStallCycles "vec_self_stall_cycles" Count,
    CubeMte1CfltStallCycles "cube_mte1_cflt_stall_cycles" Count,
    CubeMte2CfltStallCycles "cube_mte2_cflt_stall_cycles" Count,
    CubeMte3CfltStallCycles "cube_mte3_cflt_stall_cycles" Count,
    VecMte1CfltStallCycles "vec_mte1_cflt_stall_cycles" Count,
    VecMte2CfltStallCycles "vec_mte2_cflt_stall_cycles" Count,
    VecMte3CfltStallCycles "vec_mte3_cflt_stall_cycles" Count,
    Mte1Mte2StallCycles "mte1_mte2_stall_cycles" Count,
    Mte1Mte3StallCycles "mte1_mte3_stall_cycles" Count,
    ReadMainMemoryDatas "read_main_memory_datas" Kilobytes,
    WriteMainMemoryDatas "write_main_memory_datas" Kilobytes,
    GmToL1Datas "GM_to_L1_datas" Kilobytes,
    L0cToL1Datas "L0C_to_L1_datas" Kilobytes,
    L0cToGmDatas "L0C_to_GM_datas" Kilobytes,
    GmToUbDatas "GM_to_UB_datas" Kilobytes,
    UbToGmDatas "UB_to_GM_datas" Kilobytes,
}
