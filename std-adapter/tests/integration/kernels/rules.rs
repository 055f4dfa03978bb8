//! For each rule, a case that fires and a near miss.

use ascprof_std::analysis::findings::{Finding, Verdict};
use ascprof_std::dataset::{AllocationRow, FrequencyRow, StepRow};

use super::*;

fn find_finding<'a>(job: &'a JobSummary, id: &str) -> Option<&'a Finding> {
    job.findings.iter().find(|finding| finding.id == id)
}

fn find_saving_us(job: &JobSummary, id: &str) -> Option<i64> {
    Some((find_finding(job, id)?.saving_ns? + NS_PER_US / 2) / NS_PER_US)
}

fn measure_saving_us(kernels: &[PlantedKernel<'_>], id: &str) -> Option<i64> {
    find_saving_us(&summarize_kernels(kernels), id)
}

#[test]
fn layout_conversion_needs_one_percent_of_run() {
    for (duration_us, expected) in [(11, Some(11)), (9, None)] {
        let kernels = [create_kernel("TransData", duration_us), create_kernel("MatMul", 990)];
        assert_eq!(measure_saving_us(&kernels, "layout_conversion"), expected);
    }
}

/// Returns kernels of 10 µs with the space-separated `op_types`, `count` times.
fn repeat_sequence(op_types: &str, count: usize) -> Vec<PlantedKernel<'_>> {
    op_types.split(' ').map(|op_type| create_kernel(op_type, 10)).collect::<Vec<_>>().repeat(count)
}

#[test]
fn fusible_sequence_names_each_catalog_pattern() {
    for (op_types, expected_name, expected_us) in [
        ("Cast Pows ReduceMean Add Rsqrt Mul Cast Mul", "RMSNorm", 70),
        ("ReduceMean Sub Square ReduceMean Add Sqrt RealDiv Mul Add", "LayerNorm", 80),
        ("Add RmsNorm", "Add and RMSNorm", 10),
        ("Mul Slice Transpose Neg Slice ConcatD Mul Add", "rotary embedding", 70),
        ("Neg ConcatD Mul Mul Add", "rotary embedding", 40),
        ("Swish MatMulV2 Mul", "SwiGLU", 20),
        ("Swish Mul", "SwiGLU", 10),
        ("Mul Pow Mul Add Mul Tanh Add Mul", "GELU", 70),
        ("RealDiv Erf Add Mul Mul", "GELU", 40),
        ("BatchMatMul Mul MaskedFill SoftmaxV2 Cast BatchMatMul", "attention", 40),
        ("Mul Add SoftmaxV2", "masked softmax", 20),
        ("ReduceMax Sub Exp ReduceSum RealDiv", "softmax", 40),
    ] {
        let mut kernels = repeat_sequence(op_types, 1);
        let job = summarize_kernels(&kernels);
        assert_eq!(find_finding(&job, "fusible_sequence").unwrap().evidence[0].name, expected_name);
        assert_eq!(find_saving_us(&job, "fusible_sequence"), Some(expected_us), "{op_types}");

        let middle_index = kernels.len() / 2;
        kernels[middle_index].op_type = "Custom";
        assert_eq!(measure_saving_us(&kernels, "fusible_sequence"), None, "{op_types}");
    }
}

#[test]
fn fusible_sequence_outside_catalog_must_be_frequent_and_on_one_stream() {
    let mut kernels = repeat_sequence("Sigmoid Mul Sub MatMul", 6);
    let job = summarize_kernels(&kernels);
    assert_eq!(find_finding(&job, "fusible_sequence").unwrap().evidence[0].name, "Sigmoid+Mul+Sub");
    assert_eq!(find_saving_us(&job, "fusible_sequence"), Some(120));
    assert_eq!(measure_saving_us(&kernels[4..], "fusible_sequence"), None);

    for (index, kernel) in kernels.iter_mut().enumerate() {
        kernel.stream_id = index as u32 % 4;
    }
    assert_eq!(measure_saving_us(&kernels, "fusible_sequence"), None);
}

#[test]
fn ai_cpu_operator_counts_only_long_and_exposed_time() {
    let task = PlantedKernel { engine: Some(EngineType::AI_CPU), ..create_kernel("Sort", 20) };
    assert_eq!(measure_saving_us(&[task], "ai_cpu_operator"), Some(20));
    let short_task = PlantedKernel { duration_ns: 19_000, ..task };
    assert_eq!(measure_saving_us(&[short_task], "ai_cpu_operator"), None);

    let mut run = PlantedRun::new(&[task]);
    run.time_ns = 5 * NS_PER_US;
    run.add_kernel(&create_kernel("MatMul", 100));
    assert_eq!(find_saving_us(&run.summarize_job(), "ai_cpu_operator"), Some(5));
}

#[test]
fn idle_cores_compares_blocks_with_cores_of_engine() {
    for (engine, block_count, expected) in [
        (EngineType::AI_VECTOR_CORE, 20, Some(50)),
        (EngineType::AI_VECTOR_CORE, 48, Some(40)),
        (EngineType::AI_VECTOR_CORE, 32, None),
        (EngineType::AI_CORE, 20, None),
    ] {
        let kernel = PlantedKernel {
            engine: Some(engine),
            block_count: Some(block_count),
            ..create_kernel("Custom", 100)
        };
        assert_eq!(measure_saving_us(&[kernel], "idle_cores"), expected);
    }
}

#[test]
fn pipe_rules_depend_on_busiest_share() {
    for (id, scalar_ratio, duration_us, expected) in [
        ("no_busy_pipe", 0.45, 100, Some(55)),
        ("no_busy_pipe", 0.55, 100, None),
        ("no_busy_pipe", 0.45, 9, None),
        ("scalar_bound", 0.85, 100, Some(70)),
        ("scalar_bound", 0.75, 100, None),
    ] {
        let counters = &[("total_cycles", 1e5), ("scalar_ratio", scalar_ratio), ("vec_ratio", 0.3)];
        let kernel = PlantedKernel { counters, ..create_kernel("Custom", duration_us) };
        assert_eq!(measure_saving_us(&[kernel], id), expected, "{id} {scalar_ratio}");
    }
}

#[test]
fn roofline_rules_save_time_above_roofline() {
    // At the peak, these take 466 µs and 455 µs.
    let aligned = "4096,4096;4096,4096";
    let unaligned = "4096,4000;4000,4096";
    for (id, shapes, duration_us, expected) in [
        ("below_roofline", aligned, 1600, Some(1134)),
        ("below_roofline", aligned, 1500, None),
        ("unaligned_shape", unaligned, 800, Some(345)),
        ("unaligned_shape", unaligned, 700, None),
        ("unaligned_shape", aligned, 800, None),
    ] {
        let kernel = create_matmul(shapes, "4096,4096", duration_us);
        assert_eq!(measure_saving_us(&[kernel], id), expected, "{id} {duration_us}");
    }
    let memory_bound = create_matmul("1,4096;4096,4096", "1,4096", 25);
    assert_eq!(measure_saving_us(&[memory_bound], "below_roofline"), None);
}

#[test]
fn unaligned_shape_covers_head_size_of_attention() {
    for (shapes, is_expected) in
        [("1,8,512,80;1,8,512,80;1,8,512,80", true), ("1,8,512,128;1,8,512,128;1,8,512,128", false)]
    {
        let job = summarize_kernels(&[PlantedKernel {
            inputs: [shapes, "FLOAT16;FLOAT16;FLOAT16", ""],
            outputs: ["1,8,512,8", "FLOAT", ""],
            ..create_kernel("FlashAttentionScore", 100)
        }]);
        assert_eq!(find_finding(&job, "unaligned_shape").is_some(), is_expected);
    }
}

#[test]
fn frequency_drop_counts_only_computing_time() {
    for (time_us, megahertz, expected) in
        [(500, 900, Some(250)), (500, 1750, None), (1000, 900, None)]
    {
        let mut run = PlantedRun::new(&[create_kernel("MatMul", 1000)]);
        run.get_device().frequencies = vec![
            FrequencyRow { time: Nanos(0), megahertz: 1800 },
            FrequencyRow { time: Nanos(time_us * NS_PER_US), megahertz },
        ];
        assert_eq!(find_saving_us(&run.summarize_job(), "frequency_drop"), expected);
    }
}

#[test]
fn memory_growth_needs_increase_in_nearly_every_step() {
    for (retained_mebibytes, is_expected) in [
        (&[10, 12, 14][..], true),
        (&[10, 11, 12, 12, 13, 14, 15], true),
        (&[10, 30, 30], false),
        (&[10, 12], false),
        (&[10, 11, 12, 13, 14, 15, 10, 11, 12], false),
    ] {
        let mut run = PlantedRun::new(&[]);
        for (number, mebibytes) in (1..).zip(retained_mebibytes) {
            let start = Nanos(run.time_ns);
            run.add_kernel(&create_kernel("MatMul", 100));
            for allocated_bytes in [100 << 20, mebibytes << 20] {
                let row =
                    AllocationRow { time: start, device_id: 0, allocated_bytes, reserved_bytes: 0 };
                run.dataset.allocations.push(row);
            }
            let time_range = start..Nanos(run.time_ns);
            run.get_device().steps.push(StepRow {
                model_id: 1,
                number,
                time_range,
                forward_to_backward_ns: None,
                refresh_ns: None,
                data_loading_ns: None,
            });
        }
        let job = run.summarize_job();
        let saving = find_finding(&job, "memory_growth").map(|finding| finding.saving_ns);
        assert_eq!(saving, is_expected.then_some(None), "{retained_mebibytes:?}");
    }
}

#[test]
fn verdict_follows_limit_of_most_kernel_time() {
    let large_matmul = create_matmul("4096,4096;4096,4096", "4096,4096", 600);
    let vector_matmul = create_matmul("1,4096;4096,4096", "1,4096", 25);
    let counters = &[("total_cycles", 1e5), ("mte2_ratio", 0.9)];
    for (kernel, expected) in [
        (large_matmul, Some(Verdict::Compute)),
        (PlantedKernel { counters, ..large_matmul }, Some(Verdict::Compute)),
        (vector_matmul, Some(Verdict::Memory)),
        (PlantedKernel { counters, ..create_kernel("Custom", 100) }, Some(Verdict::Memory)),
        (create_kernel("Custom", 100), None),
    ] {
        assert_eq!(summarize_kernels(&[kernel]).verdict, expected);
    }
}

#[test]
fn saving_is_mean_of_devices() {
    let kernels = [create_kernel("Transpose", 100), create_kernel("MatMul", 300)];
    let summaries =
        [(0, &kernels[..]), (1, &[create_kernel("MatMul", 400)])].map(|(rank, kernels)| {
            let mut run = PlantedRun::new(kernels);
            run.dataset.rank = Some(rank);
            run.summarize_with(&AnalysisOptions::default())
        });
    let job = JobSummary::merge(summaries.to_vec());
    let finding = find_finding(&job, "layout_conversion").unwrap();
    assert_eq!((finding.saving_ns, finding.share), (Some(50_000), Some(0.125)));
    assert!(!finding.is_limited_by_host);
}
