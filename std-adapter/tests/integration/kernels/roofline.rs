//! Operations, bytes and peaks.

use ascprof_std::analysis::roofline::{KernelThroughput, WorkSource};
use ascprof_std::answer::PeakRate;

use super::*;

fn measure_throughput(kernel: PlantedKernel<'_>) -> KernelThroughput {
    summarize_kernels(&[kernel]).kernels[0].throughput
}

#[test]
fn formulas_count_operations_under_any_layout() {
    let matmul = 2.0 * 64.0 * 32.0 * 128.0;
    let attention = 2.0 * 2.0 * 4.0 * 128.0 * 256.0 * (64.0 + 64.0);
    let bsh_operands = "2,128,256;2,256,128;2,256,128";
    let masked_operands = &format!("{bsh_operands};128,256");
    let grad_operands = &format!("{bsh_operands};;2,4,128,8");
    for (op_type, shapes, formats, result_shape, expected) in [
        ("MatMulV2", "64,32;32,128", "ND;ND", "64,128", Some(matmul)),
        ("MatMulV3", "\"32,64;128,32\"", "ND;ND", "64,128", Some(matmul)),
        ("MatMulV2", "64,32;8,2,16,16", "ND;FRACTAL_NZ", "64,128", Some(matmul)),
        ("BatchMatMulV2", "5,64,32;32,128", "ND;ND", "5,64,128", Some(5.0 * matmul)),
        ("GroupedMatmul", "64,32;8,32,128", "ND;ND", "64,128", Some(matmul)),
        ("Conv2D", "1,8,9,9;16,8,3,3", "NCHW;NCHW", "1,16,7,7", Some(2.0 * 784.0 * 72.0)),
        (
            "Conv2D",
            "1,1,9,9,8;9,1,16,8",
            "NC1HWC0;FRACTAL_Z",
            "1,2,7,7,8",
            Some(2.0 * 784.0 * 72.0),
        ),
        ("FlashAttentionScore", bsh_operands, "", "2,4,128,8", Some(attention)),
        ("FlashAttentionScore", masked_operands, "", "2,4,128,8", Some(attention / 2.0)),
        ("FlashAttentionScoreGrad", grad_operands, "", "2,128,256", Some(2.5 * attention)),
        ("FlashAttentionScore", "256,4,64;256,4,64;256,4,64", "", "256,4,8", None),
        ("FusedInferAttentionScore", bsh_operands, "", "2,128,256", None),
        ("MatMulV2", "-1,32;32,128", "ND;ND", "-1,128", None),
        ("MatMulV2", "0,32;32,128", "ND;ND", "0,128", None),
    ] {
        let throughput = measure_throughput(PlantedKernel {
            inputs: [shapes, "FLOAT16;FLOAT16;FLOAT16;BOOL", formats],
            outputs: [result_shape, "FLOAT16", "ND"],
            ..create_kernel(op_type, 1)
        });
        assert_eq!(throughput.tflops.map(|tflops| (tflops * 1e6).round()), expected, "{shapes}");
    }
}

#[test]
fn compute_share_refers_to_peak_of_element_type() {
    let matmul = create_matmul("1024,1024;1024,1024", "1024,1024", 100);
    let fp16_share = 2.0 * 1024f64.powi(3) / 100e6 / PEAK_TFLOPS;
    for (data_types, is_hf32, factor) in
        [("DT_BF16", false, 1.0), ("INT8", false, 0.5), ("FLOAT", false, 4.0), ("FLOAT", true, 2.0)]
    {
        let inputs = [matmul.inputs[0], data_types, ""];
        let throughput = measure_throughput(PlantedKernel { inputs, is_hf32, ..matmul });
        assert_close(throughput.compute_share, factor * fp16_share);
    }
}

#[test]
fn omits_bandwidth_that_shapes_cannot_support() {
    let cast = PlantedKernel {
        inputs: ["1000,1000", "FLOAT", "ND"],
        outputs: ["1000,1000", "FLOAT16", "ND"],
        ..create_kernel("Cast", 10)
    };
    assert_close(measure_throughput(cast).gigabytes_per_second, 600.0);
    assert_close(measure_throughput(cast).bandwidth_share, 600.0 / 1800.0);
    let cached = measure_throughput(PlantedKernel { duration_ns: 2_000, ..cast });
    assert_eq!((cached.gigabytes_per_second, cached.bandwidth_share), (Some(3000.0), None));
    let gather = measure_throughput(PlantedKernel { op_type: "GatherV2", ..cast });
    assert_eq!(gather.gigabytes_per_second, None);
}

fn measure_counters(counters: &[(&str, f64)]) -> KernelThroughput {
    let counters = &[&[("aic_total_cycles", 3.6e6), ("aiv_total_cycles", 0.0)], counters].concat();
    let inputs = ["1", "FLOAT16", "ND"];
    measure_throughput(PlantedKernel { counters, inputs, ..create_kernel("Custom", 100) })
}

#[test]
fn counters_of_each_group_replace_formula() {
    let pipes = measure_counters(&[("aic_mac_ratio", 0.5)]);
    assert_close(pipes.tflops, PEAK_TFLOPS / 2.0);
    assert_close(pipes.compute_share, 0.5);
    assert_eq!(pipes.flop_source, Some(WorkSource::Counters));
    assert_close(measure_counters(&[("aic_cube_fops", 1e10)]).compute_share, 100.0 / PEAK_TFLOPS);
    let vector_peak = 40.0 * 1800e6 * 256.0 / 1e12;
    assert_close(measure_counters(&[("aiv_vector_fops", 1e8)]).compute_share, 1.0 / vector_peak);
    let memory = measure_counters(&[
        ("aic_main_mem_read_bw(GB/s)", 3.0),
        ("aic_main_mem_write_bw(GB/s)", 1.0),
    ]);
    assert_close(memory.gigabytes_per_second, 20.0 * 4.0 * 1.073_741_824);
    let access = measure_counters(&[("aic_read_main_memory_datas(KB)", 1e4)]);
    assert_close(access.gigabytes_per_second, 102.4);
}

#[test]
fn mfu_requires_operations_of_nearly_all_cube_kernels() {
    let matmul = create_matmul("4096,4096;4096,4096", "4096,4096", 600);
    let job = summarize_kernels(&[matmul, create_kernel("Add", 400)]);
    assert_close(job.roofline.mfu, 2.0 * 4096f64.powi(3) / 1000e6 / PEAK_TFLOPS);
    let job = summarize_kernels(&[matmul, create_kernel("IncreFlashAttention", 400)]);
    assert_eq!(job.roofline.mfu, None);
}

#[test]
fn options_supply_peaks_that_input_lacks() {
    let mut run = PlantedRun::new(&[create_matmul("1000,1000;1000,1000", "1000,1000", 100)]);
    run.get_device().hardware = DeviceSpec::default();
    let job = run.summarize_job();
    assert_eq!((job.kernels[0].throughput.compute_share, job.roofline.peaks.len()), (None, 0));

    let mut options = AnalysisOptions::default();
    options.peak_tflops = Some("80".parse().unwrap());
    options.peak_gigabytes_per_second = Some("600".parse().unwrap());
    let job = JobSummary::merge(vec![run.summarize_with(&options)]);
    assert_close(job.kernels[0].throughput.compute_share, 0.25);
    assert_close(job.kernels[0].throughput.bandwidth_share, 0.1);
    assert_eq!(job.roofline.peaks[0].tflops, Some(80.0));
    for text in ["0", "-1", "NaN", "inf", "fast"] {
        assert_eq!(text.parse::<PeakRate>().ok(), None);
    }
}

#[test]
fn infers_cores_and_clock_from_exported_counters() {
    for (block_count, utilization, expected) in
        [(16, 80.0, Some(20)), (24, 0.0, Some(24)), (16, 0.0, None)]
    {
        let counters = &[
            ("aicore_time(us)", 100.0),
            ("aic_total_cycles", f64::from(block_count) * 165_000.0),
            ("aiv_total_cycles", 0.0),
            ("cube_utilization(%)", utilization),
        ];
        let block_count = Some(block_count);
        let mut run = PlantedRun::new(&[PlantedKernel {
            counters,
            block_count,
            ..create_kernel("Custom", 100)
        }]);
        run.get_device().hardware = DeviceSpec::default();
        let peaks = run.summarize_job().roofline.peaks;
        let actual = peaks.first().map(|peaks| (peaks.cube_core_count, peaks.megahertz));
        assert_eq!(actual, expected.map(|core_count| (Some(core_count), Some(1650))));
    }
}

#[test]
fn corrects_recorded_clock_of_slow_310b() {
    for (cycles, expected) in [(49_000.0, 500), (120_000.0, 1250)] {
        let counters = &[("total_cycles", cycles)];
        let mut run =
            PlantedRun::new(&[PlantedKernel { counters, ..create_kernel("Custom", 100) }]);
        run.get_device().hardware = DeviceSpec {
            platform: Some(7),
            cube_core_count: Some(1),
            vector_core_count: Some(1),
            megahertz: Some(1250),
        };
        assert_eq!(run.summarize_job().roofline.peaks[0].megahertz, Some(expected));
    }
}
