//! Distributions, filters and bounds.

use ascprof_std::analysis::kernels::KernelBound;

use super::*;

fn summarize_durations(rank: u32, durations_ns: impl Iterator<Item = i64>) -> Summary {
    let mut run = PlantedRun::new(&[]);
    run.dataset.rank = Some(rank);
    for duration_ns in durations_ns {
        run.add_kernel(&PlantedKernel { duration_ns, ..create_kernel("Custom", 0) });
    }
    run.summarize_with(&AnalysisOptions::default())
}

/// Returns the minimum, median, p90, p99 and deviation of the merged `summaries`.
fn merge_spread(summaries: Vec<Summary>) -> [i64; 5] {
    let spread = JobSummary::merge(summaries).kernels[0].spread.unwrap();
    [spread.min_ns, spread.median_ns, spread.p90_ns, spread.p99_ns, spread.deviation_ns]
}

#[test]
fn statistics_are_exact_for_one_device_and_for_small_counts() {
    let durations_ns = (1..=100).rev().map(|index| 1_000_000 + 10 * index);
    let expected = [1_000_010, 1_000_505, 1_000_900, 1_000_990, 289];
    assert_eq!(merge_spread(vec![summarize_durations(0, durations_ns.clone())]), expected);
    let halves = [0, 1]
        .map(|rank| summarize_durations(rank, durations_ns.clone().skip(rank as usize).step_by(2)));
    assert_eq!(merge_spread(halves.to_vec()), expected);
}

#[test]
fn merged_quantiles_are_within_stated_error_in_any_order() {
    let durations_ns = (1..=10_000).map(|index: i64| 5_000 + index * index / 7);
    let expected = merge_spread(vec![summarize_durations(0, durations_ns.clone())]);
    let mut summaries = vec![
        summarize_durations(0, durations_ns.clone().take(10)),
        summarize_durations(1, durations_ns.clone().skip(10).step_by(2)),
        summarize_durations(2, durations_ns.skip(11).step_by(2)),
    ];
    let actual = merge_spread(summaries.clone());
    for (actual_ns, expected_ns) in actual.into_iter().zip(expected) {
        assert!((actual_ns - expected_ns).abs() <= expected_ns / 250, "{actual:?} {expected:?}");
    }
    summaries.reverse();
    let serialized = serde_json::to_string(&summaries).unwrap();
    assert_eq!(merge_spread(serde_json::from_str(&serialized).unwrap()), actual);
}

#[test]
fn options_filter_kernels_and_skip_first_runs_of_each() {
    let kernels = [("Mul", 900), ("Add", 800), ("Mul", 20), ("Muls", 7), ("Add", 9), ("Mul", 10)];
    let mut run = PlantedRun::new(&kernels.map(|(op_type, us)| create_kernel(op_type, us)));
    let mut options = AnalysisOptions::default();
    options.kernel_pattern = Some("^Mul".parse().unwrap());
    options.skip_count = 1;
    let job = JobSummary::merge(vec![run.summarize_with(&options)]);
    let totals: Vec<_> =
        job.kernels.iter().map(|total| (&*total.key.name, total.time.total_ns)).collect();
    assert_eq!(totals, [("Mul", 30_000)]);
    assert_eq!(job.kernels[0].spread.unwrap().median_ns, 15_000);
    assert_eq!(job.split, run.summarize_job().split);
}

#[test]
fn separates_ai_cpu_tasks_from_core_kernel_of_same_name() {
    let core_kernel = create_kernel("Custom", 5);
    let ai_cpu_task = PlantedKernel { engine: Some(EngineType::AI_CPU), ..core_kernel };
    let job = summarize_kernels(&[ai_cpu_task, ai_cpu_task, core_kernel]);
    let rows: Vec<_> =
        job.kernels.iter().map(|total| (total.key.is_ai_cpu, total.time.count)).collect();
    assert_eq!(rows, [(true, 2), (false, 1)]);
}

#[test]
fn pipe_share_ignores_core_time_from_nominal_clock() {
    let counters =
        &[("aicore_time(us)", 40.0), ("total_cycles", 50_000.0), ("vec_exe_ratio", 0.99)];
    let job = summarize_kernels(&[PlantedKernel { counters, ..create_kernel("Custom", 100) }]);
    assert_close(job.kernels[0].busiest.map(|busiest| busiest.share), 0.99);
}

#[test]
fn bound_requires_busy_pipe() {
    for ([cube, load, store], expected) in [
        ([0.0, 0.45, 0.1], KernelBound::Latency),
        ([0.0, 0.55, 0.1], KernelBound::Memory),
        ([0.0, 0.45, 0.4], KernelBound::Memory),
        ([0.7, 0.95, 0.0], KernelBound::Memory),
        ([0.85, 0.95, 0.0], KernelBound::Cube),
    ] {
        let counters = &[
            ("total_cycles", 1e5),
            ("mac_ratio", cube),
            ("mte2_ratio", load),
            ("mte3_ratio", store),
        ];
        let job = summarize_kernels(&[PlantedKernel { counters, ..create_kernel("Custom", 100) }]);
        assert_eq!(job.kernels[0].busiest.unwrap().bound, expected);
    }
}
