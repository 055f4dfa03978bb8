//! Tests of every metric against an independently computed value, and of the consistency of the
//! event tables.

use std::collections::HashSet;

use ascprof_core::chip::Chip;
use ascprof_core::pmu::events::{ASCEND_310_910, ASCEND_310P, ASCEND_910B, NANO, PmuSpec, V6};
use ascprof_core::pmu::l2::{self, L2Rates};
use ascprof_core::pmu::{MAX_COUNTERS, MAX_TERMS, Metric, MetricPlan, MetricTerm, PmuCounters};

const CYCLES: u64 = 1000;
/// At 2^30 Hz, a request of 8 bits in every cycle is 1 GB/s.
const HERTZ: u64 = 1 << 30;

/// A metric name, its `(event code, count)` pairs over [`CYCLES`] cycles, and its expected value.
type Case = (&'static str, &'static [(u16, u64)], f64);

#[rustfmt::skip]
const COMMON_CASES: &[Case] = &[
    ("mac_fp16_ratio", &[(0x49, 810)], 0.81),
    ("mac_int8_ratio", &[(0x4a, 20)], 0.02),
    ("vec_fp32_ratio", &[(0x4b, 130)], 0.13),
    ("vec_fp16_128lane_ratio", &[(0x4c, 140)], 0.14),
    ("vec_fp16_64lane_ratio", &[(0x4d, 150)], 0.15),
    ("vec_fp16_ratio", &[(0x4c, 140), (0x4d, 150)], 0.29),
    ("vec_int32_ratio", &[(0x4e, 160)], 0.16),
    ("vec_misc_ratio", &[(0x4f, 170)], 0.17),
    ("vec_ratio", &[(0x8, 420)], 0.42),
    ("vec_exe_ratio", &[(0x12c, 430)], 0.43),
    ("mac_ratio", &[(0xa, 800)], 0.8),
    ("mac_ratio_extra", &[(0x416, 700), (0x417, 50)], 0.75),
    ("mac_exe_ratio", &[(0x49, 600), (0x4a, 40)], 0.64),
    ("mac_fp_ratio", &[(0x416, 700)], 0.7),
    ("mac_int_ratio", &[(0x417, 50)], 0.05),
    ("scalar_ratio", &[(0x9, 350)], 0.35),
    ("scalar_exe_ratio", &[(0x9, 360)], 0.36),
    ("fixpipe_ratio", &[(0x303, 90)], 0.09),
    ("fixpipe_exe_ratio", &[(0x303, 95)], 0.095),
    ("mte1_ratio", &[(0xb, 450)], 0.45),
    ("mte1_exe_ratio", &[(0x302, 460)], 0.46),
    ("mte1_ratio_extra", &[(0x302, 470)], 0.47),
    ("mte2_ratio", &[(0xc, 740)], 0.74),
    ("mte2_exe_ratio", &[(0xc, 1000)], 1.0),
    ("mte3_ratio", &[(0xd, 270)], 0.27),
    ("mte3_exe_ratio", &[(0xd, 280)], 0.28),
    // Misses per request, not per cycle.
    ("icache_miss_rate", &[(0x54, 200), (0x55, 5)], 0.025),
    ("icache_req_ratio", &[(0x54, 200)], 0.2),
    ("scalar_waitflag_ratio", &[(0x57, 11)], 0.011),
    ("cube_waitflag_ratio", &[(0x58, 12)], 0.012),
    ("vector_waitflag_ratio", &[(0x59, 13)], 0.013),
    ("mte1_waitflag_ratio", &[(0x5a, 14)], 0.014),
    ("mte2_waitflag_ratio", &[(0x5b, 15)], 0.015),
    ("mte3_waitflag_ratio", &[(0x5c, 16)], 0.016),
    ("scalar_ld_ratio", &[(0x3a, 17)], 0.017),
    ("scalar_st_ratio", &[(0x3b, 18)], 0.018),
    ("vec_bankgroup_cflt_ratio", &[(0x64, 21)], 0.021),
    ("vec_bank_cflt_ratio", &[(0x65, 22)], 0.022),
    ("vec_resc_cflt_ratio", &[(0x66, 23)], 0.023),
    ("mte1_iq_full_ratio", &[(0x6b, 31)], 0.031),
    ("mte2_iq_full_ratio", &[(0x6c, 32)], 0.032),
    ("mte3_iq_full_ratio", &[(0x6d, 33)], 0.033),
    ("cube_iq_full_ratio", &[(0x6e, 34)], 0.034),
    ("vec_iq_full_ratio", &[(0x6f, 35)], 0.035),

    // Counts per cycle x bytes per request x requests per count.
    ("ub_read_bw", &[(0x15, 500)], 64.0),           // 0.5 x 32 x 4
    ("ub_write_bw", &[(0x16, 250)], 32.0),          // 0.25 x 32 x 4
    ("l1_read_bw", &[(0x31, 500)], 256.0),          // 0.5 x 32 x 16
    ("l1_write_bw", &[(0x32, 500)], 128.0),         // 0.5 x 32 x 8
    ("l2_read_bw", &[(0xf, 100)], 25.6),            // 0.1 x 32 x 8
    ("l2_write_bw", &[(0x10, 200)], 51.2),          // 0.2 x 32 x 8
    ("main_mem_read_bw", &[(0x12, 500)], 4.0),      // 0.5 x 1 x 8
    ("main_mem_write_bw", &[(0x13, 250)], 2.0),     // 0.25 x 1 x 8
    ("l0a_read_bw", &[(0x1b, 100)], 51.2),          // 0.1 x 32 x 16
    ("l0a_write_bw", &[(0x1c, 250)], 128.0),        // 0.25 x 32 x 16
    ("l0b_read_bw", &[(0x21, 250)], 64.0),          // 0.25 x 32 x 8
    ("l0b_write_bw", &[(0x22, 125)], 32.0),         // 0.125 x 32 x 8
    ("l0c_read_bw", &[(0x27, 750)], 192.0),         // 0.75 x 32 x 8
    ("l0c_write_bw", &[(0x29, 375)], 96.0),         // 0.375 x 32 x 8
    ("l0c_read_bw_cube", &[(0x28, 10)], 2.56),      // 0.01 x 32 x 8
    ("l0c_write_bw_cube", &[(0x2a, 20)], 5.12),     // 0.02 x 32 x 8
    ("ub_read_bw_mte", &[(0x3d, 500)], 8.0),        // 0.5 x 16 x 1
    ("ub_read_bw_mte", &[(0x1a5, 500)], 8.0),
    ("ub_write_bw_mte", &[(0x3e, 250)], 4.0),       // 0.25 x 16 x 1
    ("ub_write_bw_mte", &[(0x1a6, 250)], 4.0),
    ("ub_read_bw_vector", &[(0x43, 500)], 16.0),    // 0.5 x 16 x 2
    ("ub_read_bw_vector", &[(0x17f, 300), (0x180, 200)], 16.0),
    ("ub_write_bw_vector", &[(0x44, 250)], 8.0),    // 0.25 x 16 x 2
    ("ub_write_bw_vector", &[(0x191, 250)], 8.0),
    ("ub_read_bw_scalar", &[(0x37, 100)], 1.6),     // 0.1 x 16 x 1
    ("ub_write_bw_scalar", &[(0x38, 200)], 3.2),    // 0.2 x 16 x 1

    ("cube_fops", &[(0x49, 3), (0x4a, 2)], 57_344.0), // 3 x 16^3 x 2 + 2 x 16^2 x 32 x 2
    // 64 + 1280 + 6400 + 64000 + 320000
    ("vector_fops", &[(0x4b, 1), (0x4c, 10), (0x4d, 100), (0x4e, 1000), (0x4f, 10_000)], 391_744.0),
    ("write_cache_hit", &[(0x500, 1)], 1.0),
    ("write_cache_miss_allocate", &[(0x502, 2)], 2.0),
    ("r0_read_cache_hit", &[(0x504, 3)], 3.0),
    ("r0_read_cache_miss_allocate", &[(0x506, 4)], 4.0),
    ("r1_read_cache_hit", &[(0x508, 5)], 5.0),
    ("r1_read_cache_miss_allocate", &[(0x50a, 6)], 6.0),

    // Requests of 128 bytes, and of 256 into L1.
    ("read_main_memory_datas", &[(0x50d, 80), (0x50e, 16)], 12.0),
    ("write_main_memory_datas", &[(0x50c, 20)], 2.5),
    ("GM_to_L1_datas", &[(0x32, 100), (0x206, 40)], 15.0),
    ("L0C_to_L1_datas", &[(0x206, 40)], 5.0),
    ("L0C_to_GM_datas", &[(0x20c, 120), (0x206, 40)], 10.0),
    ("GM_to_UB_datas", &[(0x3e, 56)], 7.0),
    ("UB_to_GM_datas", &[(0x3d, 72)], 9.0),
];

#[rustfmt::skip]
const ASCEND_310P_CASES: &[Case] = &[
    // 64 + 1280 + 6400 + 16000 + 160000
    ("vector_fops", &[(0x4b, 1), (0x4c, 10), (0x4d, 100), (0x4e, 1000), (0x4f, 10_000)], 183_744.0),
];

#[rustfmt::skip]
const NANO_CASES: &[Case] = &[
    ("mte_preload_ratio", &[(0x203, 60)], 0.06),
    ("acess_stack_ratio", &[(0x103, 70)], 0.07),
    ("control_flow_prediction_ratio", &[(0x104, 80)], 0.08),
    ("control_flow_mis_prediction_rate", &[(0x104, 80), (0x105, 20)], 0.25),
    ("icache_miss_rate", &[(0x101, 50), (0x102, 5)], 0.1),
    ("ub_read_bw_mte2", &[(0x206, 500)], 8.0),      // 0.5 x 16 x 1
    ("ub_write_bw_mte2", &[(0x207, 750)], 12.0),    // 0.75 x 16 x 1
    ("cube_self_stall_cycles", &[(0x406, 1)], 1.0),
    ("vec_self_stall_cycles", &[(0x305, 2)], 2.0),
    ("cube_mte2_cflt_stall_cycles", &[(0x600, 3)], 3.0),
    ("cube_mte3_cflt_stall_cycles", &[(0x601, 4)], 4.0),
    ("cube_mte1_cflt_stall_cycles", &[(0x602, 5)], 5.0),
    ("vec_mte2_cflt_stall_cycles", &[(0x603, 6)], 6.0),
    ("vec_mte3_cflt_stall_cycles", &[(0x604, 7)], 7.0),
    ("vec_mte1_cflt_stall_cycles", &[(0x605, 8)], 8.0),
    ("mte1_mte2_stall_cycles", &[(0x606, 9)], 9.0),
    ("mte1_mte3_stall_cycles", &[(0x607, 10)], 10.0),
];

#[rustfmt::skip]
const V6_CASES: &[Case] = &[
    ("fixp2ub_write_bw", &[(0x70c, 250)], 64.0),    // 0.25 x 32 x 8
    ("ub_read_bw", &[(0x56f, 400), (0x571, 400)], 64.0), // (0.4 + 0.4 / 4) x 32 x 4
    ("main_mem_read_bw", &[(0x400, 500)], 4.0),
    ("main_mem_read_bw", &[(0x422, 500)], 64.0),
    ("stu_pmu_wctl_ub_cflt", &[(0x556, 30)], 0.03),
    ("vec_bank_cflt_ratio", &[(0x540, 10), (0x556, 30)], 0.04),
    ("vec_resc_cflt_ratio", &[(0x502, 400), (0x528, 100)], 0.25),
    ("icache_miss_rate", &[(0x34, 40), (0x35, 2)], 0.05),
    ("cube_fops", &[(0x323, 1), (0x324, 1)], 24_576.0),
    ("read_local_l2_hit", &[(0x424, 1)], 1.0),
    ("read_local_l2_miss", &[(0x425, 2)], 2.0),
    ("read_local_l2_victim", &[(0x426, 3)], 3.0),
    ("write_local_l2_hit", &[(0x42a, 4)], 4.0),
    ("write_local_l2_miss", &[(0x42b, 5)], 5.0),
    ("write_local_l2_victim", &[(0x42c, 6)], 6.0),
];

static CASES: [(&PmuSpec, &[Case]); 4] = [
    (&ASCEND_310_910, COMMON_CASES),
    (&ASCEND_310P, ASCEND_310P_CASES),
    (&NANO, NANO_CASES),
    (&V6, V6_CASES),
];

/// Evaluates the metric `name`, with an unrelated event in the first counter.
fn evaluate_metric(
    events: &PmuSpec,
    name: &str,
    counts: &[(u16, u64)],
    cycles: u64,
    hertz: u64,
) -> f64 {
    let metric = *Metric::ALL.iter().find(|metric| metric.name() == name).expect(name);
    let (codes, counts): (Vec<_>, Vec<_>) = [(0xfff, 999)].iter().chain(counts).copied().unzip();
    let mut counters = PmuCounters { cycles, ..PmuCounters::default() };
    counters.counts[..counts.len()].copy_from_slice(&counts);
    MetricTerm::new(events, metric, &codes, hertz).expect(name).evaluate(&counters)
}

#[test]
fn metrics_match_expected_values() {
    for (events, cases) in CASES {
        for &(name, counts, expected) in cases {
            let value = evaluate_metric(events, name, counts, CYCLES, HERTZ);
            assert!((value - expected).abs() < 1e-12, "{name} is {value}, expected {expected}");
        }
    }
}

#[test]
fn every_metric_has_test_case_and_unique_name() {
    let cases = CASES.iter().flat_map(|&(_, cases)| cases);
    let tested_names: HashSet<_> = cases.map(|&(name, ..)| name).collect();
    let names: HashSet<_> = Metric::ALL.iter().map(|metric| metric.name()).collect();
    assert_eq!(tested_names, names);
    assert_eq!(names.len(), Metric::ALL.len());
}

#[test]
fn bandwidth_scales_with_frequency() {
    // 0.5 x 128 bytes x 1.8e9 / 2^30
    let value = evaluate_metric(&ASCEND_910B, "ub_read_bw", &[(0x15, 500)], CYCLES, 1_800_000_000);
    assert!((value - 107.288_360_6).abs() < 1e-6);
}

#[test]
fn zero_divisor_gives_zero() {
    let events = &ASCEND_910B;
    assert_eq!(evaluate_metric(events, "vec_ratio", &[(0x8, 5)], 0, HERTZ), 0.0);
    assert_eq!(evaluate_metric(events, "ub_read_bw", &[(0x15, 5)], 0, HERTZ), 0.0);
    let counts = [(0x54, 0), (0x55, 5)];
    assert_eq!(evaluate_metric(events, "icache_miss_rate", &counts, CYCLES, HERTZ), 0.0);
    assert_eq!(evaluate_metric(events, "write_cache_hit", &[(0x500, 5)], 0, HERTZ), 5.0);
}

#[test]
fn every_binding_is_valid_and_every_metric_has_binding() {
    let mut bound_metrics = HashSet::new();
    for chip in Chip::ALL {
        for binding in chip.pmu.bindings.iter().copied().flatten() {
            let metric = binding.metric;
            assert!(
                MetricTerm::new(chip.pmu, metric, binding.events, HERTZ).is_some(),
                "{metric:?}"
            );
            assert!([0, binding.events.len()].contains(&binding.weights.len()), "{metric:?}");
            bound_metrics.insert(metric);
        }
    }
    assert_eq!(bound_metrics, Metric::ALL.iter().copied().collect());
}

#[test]
fn every_group_fits_in_plan() {
    for chip in Chip::ALL {
        for (name, metrics) in chip.pmu.groups.iter().copied().flatten() {
            assert!(metrics.len() <= MAX_TERMS, "{name} on platform {}", chip.platform);
        }
    }
}

fn list_plan_metrics(group: &str, collected_events: &[u16]) -> Vec<Metric> {
    let plan = MetricPlan::new(&ASCEND_910B, group, collected_events, HERTZ);
    plan.terms().iter().map(MetricTerm::metric).collect()
}

#[test]
fn plan_contains_only_metrics_with_collected_events() {
    assert_eq!(
        list_plan_metrics("PipeUtilization", &[0x55, 0xd, 0x8]),
        [Metric::VecRatio, Metric::Mte3Ratio]
    );
    assert_eq!(list_plan_metrics("NoSuchGroup", &[0x8]), []);
    // An event beyond the last counter has no count.
    let excess_events = [&[0xfff; MAX_COUNTERS][..], &[0x8]].concat();
    assert_eq!(list_plan_metrics("PipeUtilization", &excess_events), []);
}

#[test]
fn core_time_accounts_for_waves_of_blocks() {
    // 48 us of cycles in total at 1.8 GHz.
    let counters = PmuCounters { cycles: 86_400, ..PmuCounters::default() };
    for (block_count, core_count, expected) in
        [(1, 24, 48e3), (24, 24, 2e3), (25, 24, 3840.0), (48, 24, 2e3), (0, 24, 0.0), (24, 0, 0.0)]
    {
        assert_eq!(counters.compute_core_time(block_count, core_count, 1_800_000_000), expected);
    }
    assert_eq!(counters.compute_core_time(24, 24, 0), 0.0);
}

#[test]
fn block_sums_saturate() {
    let mut sum = PmuCounters { cycles: u64::MAX - 1, counts: [1; MAX_COUNTERS] };
    sum.accumulate(&PmuCounters { cycles: 5, counts: [2; MAX_COUNTERS] });
    assert_eq!(sum, PmuCounters { cycles: u64::MAX, counts: [3; MAX_COUNTERS] });
}

#[track_caller]
fn assert_rates(actual: L2Rates, expected_hit: Option<f64>, expected_victim: Option<f64>) {
    assert_eq!(actual, L2Rates { hit_rate: expected_hit, victim_rate: expected_victim });
}

#[test]
fn computes_l2_rates_for_each_chip_family() {
    let events = [0x5b, 0x59, 0x5c];
    assert_rates(l2::ASCEND_910.compute_rates(&events, &[150, 200, 20]), Some(0.75), Some(0.1));
    assert_rates(l2::ASCEND_910.compute_rates(&events, &[150, 0, 20]), Some(0.0), Some(0.0));
    assert_rates(l2::ASCEND_910.compute_rates(&events, &[150, 200]), Some(0.75), None);
    let events = [0x78, 0x79, 0x6a, 0x71];
    assert_rates(l2::ASCEND_310P.compute_rates(&events, &[60, 40, 50, 25]), Some(0.5), Some(0.25));
    assert_rates(l2::STARS.compute_rates(&[0xfb, 0xfc, 0x9c], &[30, 10, 5]), None, Some(0.125));
    assert_rates(l2::STARS.compute_rates(&[0xfb, 0x9c], &[30, 5]), None, None);
    assert_rates(l2::V6.compute_rates(&[0x00, 0x74, 0x75], &[80, 15, 5]), None, Some(0.25));
}
