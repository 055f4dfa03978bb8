//! Tests every platform, from raw bytes to exported values.

use crate::common::{Fixture, create_exact_setup};
use ascprof_benches::synth::{self, DumpConfig, KernelSpec, MetricConfig, TaskType, create_tensor};
use ascprof_core::chip::{Chip, Scheduler};
use ascprof_core::code::{EngineType, SqeType, TensorDataType};
use ascprof_core::pmu::PmuCounters;
use ascprof_core::record::aicpu::{
    AiCpuKernelStages, AiCpuRecord, LegacyKernelRecord, LegacyModelMarkRecord, ModelMark, QueueWait,
};
use ascprof_core::record::host::MAGIC;
use ascprof_core::record::hwts::{HwtsHeader, HwtsLog, HwtsPmu};
use ascprof_core::record::stars;
use ascprof_core::record::track::Tag;
use ascprof_std::damage::Loss;
use zerocopy::IntoBytes;

const MATMUL: KernelSpec<'_> = KernelSpec::cube("MatMul_1", "MatMul");

fn create_counters(cycles: u64) -> PmuCounters {
    PmuCounters { cycles, counts: [cycles / 4; 10] }
}

fn create_kernel_with_cycles(total: u64) -> KernelSpec<'static> {
    KernelSpec { counters: Some(create_counters(total)), ..MATMUL }
}

#[test]
fn exports_kernel_and_iteration_on_every_platform_with_host_tasks() {
    for chip in Chip::ALL.iter().filter(|chip| chip.scheduler != Scheduler::Nano) {
        let setup = DumpConfig {
            slice_bytes: 50,
            splits_records: true,
            ..create_exact_setup(chip.platform)
        };
        let fixture = Fixture::new(setup, |dump| {
            let (mark, _) = dump.device().allocate_task(TaskType::MARK, 3);
            dump.device().write_step_mark(mark, Tag::MODEL_START, 7, 1, 90_000);
            dump.add_kernel(&create_kernel_with_cycles(8_000), 2, 100_000..140_000);
            dump.add_kernel(
                &KernelSpec { name: "Unique_1", engine: EngineType::AI_CPU, ..MATMUL },
                2,
                150_000..155_000,
            );
            dump.device().write_step_mark(mark, Tag::MODEL_END, 7, 1, 160_000);
        });
        assert_eq!(fixture.profile().damage(), [], "{chip:?}");
        let exported = fixture.export();

        assert_eq!(exported.column("op_summary", "Op Name"), ["MatMul_1", "Unique_1"], "{chip:?}");
        assert_eq!(exported.column("op_summary", "Task Start Time(us)")[0], "1767225600000100.000");
        assert_eq!(exported.column("op_summary", "Task Duration(us)"), ["40.000", "5.000"]);
        let prefix = if chip.has_split_cores { "aic_" } else { "" };
        assert_eq!(
            exported.column("op_summary", &format!("{prefix}total_cycles")),
            ["8000", "N/A"]
        );
        assert_eq!(exported.column("step_trace", "Iteration Time(us)"), ["70.000"]);
    }
}

#[test]
fn aligns_untimed_counters_after_lost_record_or_log() {
    let cases = [(Some(4), None, "0 1 2 3 5 6 7 8"), (None, Some(4), "0 1 2 3 N/A 5 6 7 8")];
    for (lost_log, lost_record, expected) in cases {
        let fixture = Fixture::new(create_exact_setup(4), |dump| {
            let tasks = [(); 3].map(|()| dump.launch_kernel(&MATMUL, 2, 100_000));
            for run in 0..9 {
                let task = tasks[run as usize % 3];
                let start = 100_000 + 10_000 * run;
                if Some(run) != lost_log {
                    dump.device().run_task(task, start..start + 5_000);
                }
                if Some(run) != lost_record {
                    dump.device().write_primary_pmu(
                        task,
                        &create_counters(run),
                        start..start + 5_000,
                    );
                }
            }
        });
        assert_eq!(fixture.export().column("op_summary", "total_cycles").join(" "), expected);
    }
}

#[test]
fn keeps_counters_and_copies_without_host_directory() {
    let exported =
        Fixture::new(DumpConfig { has_host_directory: false, ..create_exact_setup(1) }, |dump| {
            dump.add_kernel(&create_kernel_with_cycles(8_000), 2, 100_000..140_000);
            dump.device().write_firmware_copy(2, 9, [150_000, 151_000, 153_500]);
        })
        .export();
    let row = &exported.read_csv("op_summary")[0];
    assert_eq!(
        [&row["Op Name"], &row["total_cycles"], &row["mac_ratio"]],
        ["N/A", "8000", "0.250"]
    );
    assert_eq!(exported.column("task_time", "kernel_name"), ["N/A", "MemcopyAsync"]);
    assert_eq!(exported.column("task_time", "task_time(us)"), ["40.000", "2.500"]);
}

#[test]
fn sorts_firmware_copies_by_time() {
    let exported = Fixture::new(create_exact_setup(1), |dump| {
        dump.device().write_firmware_copy(2, 9, [150_000, 151_000, 153_500]);
        dump.device().write_firmware_copy(2, 8, [120_000, 121_000, 122_000]);
    })
    .export();
    assert_eq!(exported.column("task_time", "task_time(us)"), ["1.000", "2.500"]);
}

#[test]
fn reads_separate_vector_core_files() {
    let exported = Fixture::new(create_exact_setup(2), |dump| {
        dump.add_kernel(&create_kernel_with_cycles(8_000), 2, 100_000..140_000);
        let task = dump.launch_kernel(&KernelSpec { name: "Add_1", ..MATMUL }, 3, 150_000);
        let device = dump.device();
        let stream = task.stream.into();
        let head = HwtsHeader {
            task_type: SqeType::VECTOR.0,
            magic: stars::MAGIC.into(),
            task_id: (task.id as u16).into(),
            ..HwtsHeader::default()
        };
        for (bits, time) in [(0, 150_000), (1, 157_000)] {
            let log = HwtsLog {
                header: HwtsHeader { bits, ..head },
                time: device.convert_to_ticks(time).into(),
                stream_id: stream,
                ..HwtsLog::default()
            };
            device.append_bytes("hwts.aiv_data", &log);
        }
        device.append_bytes(
            "aiVectorCore.data",
            &HwtsPmu { header: head, cycles: 600.into(), stream_id: stream, ..HwtsPmu::default() },
        );
    })
    .export();
    assert_eq!(exported.column("op_summary", "Task Duration(us)"), ["40.000", "7.000"]);
    assert_eq!(exported.column("op_summary", "total_cycles"), ["8000", "600"]);
}

#[test]
fn reads_iterations_from_vector_core_firmware() {
    let exported = Fixture::new(create_exact_setup(2), |dump| {
        let device = dump.device();
        for (tag, time) in [(Tag::MODEL_START, 100_000u64), (Tag::MODEL_END, 125_000)] {
            // The mode, the kind, the size and four unused bytes; then the time, the iteration, the
            // model, the stream, the task and the tag.
            device.append_bytes("ts_track.aiv_data", &[1u8, 10, 40, 0, 0, 0, 0, 0]);
            let ticks = device.convert_to_ticks(time);
            device.append_bytes("ts_track.aiv_data", &[ticks, 1, 6].map(u64::to_le_bytes));
            device.append_bytes("ts_track.aiv_data", &[3, 9, tag.0, 0].map(u16::to_le_bytes));
        }
    })
    .export();
    let [row] = &exported.read_csv("step_trace")[..] else {
        panic!("expected exactly one iteration")
    };
    assert_eq!(
        [&row["Model ID"], &row["Iteration End(us)"], &row["Iteration Time(us)"]],
        ["6", "1767225600000125.000", "25.000"]
    );
}

#[test]
fn resynchronizes_firmware_messages_after_damage() {
    let fixture = Fixture::new(create_exact_setup(0), |dump| {
        dump.device().append_bytes("ts_track.data", &[0xffu8; 5]);
        dump.add_kernel(&MATMUL, 2, 100_000..140_000);
    });
    let profile = fixture.profile();
    let damage: Vec<_> =
        profile.damage().iter().map(|damage| (damage.loss, damage.count)).collect();
    assert_eq!(damage, [(Loss::SkippedBytes, 5)]);
    assert_eq!(profile.view().kernels().count(), 1);
}

fn create_model_mark(tag: Tag) -> ModelMark {
    ModelMark { model_id: 6.into(), tag: tag.0.into(), ..ModelMark::default() }
}

fn write_nano_dump(dump: &mut synth::DumpWriter) {
    let inputs = [
        create_tensor(TensorDataType::FLOAT16, &[2, 3]),
        create_tensor(TensorDataType::FLOAT, &[4]),
    ];
    dump.load_nano_model(
        1,
        "first",
        5,
        &[KernelSpec { inputs: &inputs, block_count: 1, ..MATMUL }],
    )
    .unwrap();
    dump.load_nano_model(2, "second", 5, &[KernelSpec::cube("Conv_1", "Conv2D")]).unwrap();
    dump.device().run_nano_task(2, 0, &create_counters(1 << 33), 100_000..4_000_100_000);
    dump.device().run_nano_task(1, 0, &create_counters(5_000), 8_000_000_000..8_000_004_000);
}

#[test]
fn names_platform_9_tasks_from_debug_files() {
    let exported = Fixture::new(create_exact_setup(9), write_nano_dump).export();

    assert_eq!(exported.column("op_summary", "Op Name"), ["Conv_1", "MatMul_1"]);
    assert_eq!(exported.column("op_summary", "Model ID"), ["2", "1"]);
    assert_eq!(exported.column("op_summary", "Stream ID"), ["5", "5"]);
    assert_eq!(exported.column("op_summary", "Task Duration(us)"), ["4000000.000", "4.000"]);
    assert_eq!(exported.column("op_summary", "total_cycles"), ["8589934592", "5000"]);
    // 5000 cycles at 1250 MHz.
    assert_eq!(exported.column("op_summary", "aicore_time(us)")[1], "4.000");
    assert_eq!(
        [
            &exported.column("op_summary", "Input Shapes")[1],
            &exported.column("op_summary", "Input Data Types")[1]
        ],
        ["\"2,3;4\"", "FLOAT16;FLOAT"]
    );
}

#[test]
fn reports_truncated_debug_file() {
    let fixture = Fixture::new(create_exact_setup(9), write_nano_dump);
    let file = fixture.path.join("host/data/first.dbg");
    let bytes = std::fs::read(&file).unwrap();
    for len in (21..bytes.len()).step_by(7) {
        std::fs::write(&file, &bytes[..len]).unwrap();
        let profile = fixture.profile();
        assert_eq!(profile.damage().last().unwrap().file, file);
        let names: Vec<_> = profile.view().kernels().map(|kernel| kernel.name()).collect();
        assert_eq!(names, [Some("Conv_1"), None]);
    }
}

#[test]
fn exports_task_types_and_blocks_of_wide_id_chips() {
    let exported = Fixture::new(create_exact_setup(16), |dump| {
        let task = dump.add_kernel(
            &KernelSpec { engine: EngineType::MIX_AIC, ..MATMUL },
            2,
            100_000..140_000,
        );
        for (block, start) in [(0, 105_000), (1, 101_000), (2, 120_000)] {
            dump.device().write_block_pmu(
                task,
                (block, 0),
                &create_counters(10),
                start..start + 1_000 * (u64::from(block) + 1),
            );
        }
        let (unlaunched, _) =
            dump.device().allocate_task(TaskType { sqe: SqeType::CCU, ..TaskType::COPY }, 2);
        dump.device().run_task(unlaunched, 150_000..151_000);
    })
    .export();
    assert_eq!(exported.column("task_time", "kernel_type")[1], "CCU_SQE");
    let blocks = exported.events("Block Detail", "X");
    let rows_and_durations: Vec<_> =
        blocks.iter().map(|block| (block["tid"].as_u64(), block["dur"].as_f64())).collect();
    assert_eq!(rows_and_durations, [(Some(3), Some(2.0)), (Some(4), Some(3.0))]);
    assert_eq!(blocks[0]["name"], "Stream 2 MatMul_1");
}

#[test]
fn derives_all_metrics_available_from_custom_events() {
    let setup = DumpConfig {
        metrics: Some(MetricConfig::new("Custom:0x3a,0x6b", &[0x3a, 0x6b])),
        ..create_exact_setup(4)
    };
    let exported = Fixture::new(setup, |dump| {
        _ = dump.add_kernel(&create_kernel_with_cycles(8_000), 2, 100_000..140_000)
    })
    .export();
    let row = &exported.read_csv("op_summary")[0];
    assert_eq!(
        [&row["r3a"], &row["scalar_ld_ratio"], &row["mte1_iq_full_ratio"]],
        ["2000", "0.250", "0.250"]
    );
    #[cfg(feature = "sqlite")]
    assert_eq!(exported.query("SELECT count(*) FROM TASK_PMU_INFO"), ["4"]);
}

#[test]
fn reads_ai_cpu_stages_and_queue_waits_in_both_formats() {
    for is_legacy_format in [true, false] {
        let exported =
            Fixture::new(create_exact_setup(if is_legacy_format { 1 } else { 5 }), |dump| {
                let task = dump.add_kernel(
                    &KernelSpec { name: "Unique_1", engine: EngineType::AI_CPU, ..MATMUL },
                    2,
                    100_000..200_000,
                );
                let mut report = AiCpuRecord::default();
                report.header.origin.magic = MAGIC.into();
                let device = dump.device();
                let [submitted, start, end, after_run] = [101_000, 110_000, 180_000, 190_000]
                    .map(|time| device.convert_to_ticks(time).into());
                let [compute_micros, copy_micros, copied_micros] = [500, 540, 560].map(From::from);
                let ids = (task.id << 16 | 2).into();
                let dispatch = 9.into();
                let stages = AiCpuKernelStages {
                    packed_ids: ids,
                    start_time: start,
                    end_time: end,
                    submit_time: submitted,
                    after_run_time: after_run,
                    compute_start_micros: compute_micros,
                    copy_start_micros: copy_micros,
                    copy_end_micros: copied_micros,
                    dispatch_micros: dispatch,
                    ..AiCpuKernelStages::default()
                };
                if is_legacy_format {
                    let stages = stages.as_bytes()[8..].try_into().unwrap();
                    let kernel = LegacyKernelRecord {
                        magic: MAGIC.into(),
                        tag: LegacyKernelRecord::TAG.into(),
                        packed_ids: ids,
                        stages,
                        ..LegacyKernelRecord::default()
                    };
                    device.append_bytes("DATA_PREPROCESS.AICPU", &kernel);
                    device.append_bytes(
                        "DATA_PREPROCESS.AICPUMI",
                        "Node:GetNext_dequeue_wait, queue size:3, Run start:70, Run end:75\0",
                    );
                } else {
                    stages.write_to_prefix(&mut report.body).unwrap();
                    device.append_bytes("aicpu.data", &report);
                    let [queue_size, start_micros, end_micros] = [3, 70, 75].map(From::from);
                    let wait = QueueWait {
                        node_type: QueueWait::DEQUEUE.into(),
                        queue_size,
                        start_micros,
                        end_micros,
                        ..QueueWait::default()
                    };
                    wait.write_to_prefix(&mut report.body).unwrap();
                    report.header.origin.type_id = AiCpuRecord::QUEUE_WAIT.into();
                    device.append_bytes("aicpu.data", &report);
                }
            })
            .export();
        let row = &exported.read_csv("aicpu")[0];
        let times = ["Compute", "Memcpy", "Task", "Dispatch", "Total"]
            .map(|stage| &row[&format!("{stage}_time(us)")]);
        assert_eq!(times, ["40.000", "20.000", "70.000", "9.000", "89.000"]);
        assert_eq!([&row["Node"], &row["Timestamp(us)"]], ["Unique_1", "1767225600000110.000"]);
        let row = &exported.read_csv("aicpu_mi")[0];
        assert_eq!(
            [&row["Node Name"], &row["Queue Size"], &row["End Time(us)"]],
            ["GetNext_dequeue_wait", "3", "75"]
        );
    }
}

#[test]
fn reads_iterations_of_model_run_from_queue() {
    let exported = Fixture::new(create_exact_setup(4), |dump| {
        let device = dump.device();

        let magic = MAGIC.into();
        let time = device.convert_to_ticks(100_000).into();
        let start = LegacyModelMarkRecord {
            magic,
            time,
            mark: create_model_mark(Tag::MODEL_START),
            ..LegacyModelMarkRecord::default()
        };
        device.append_bytes("DATA_PREPROCESS.AICPU_MODEL", &start);
        let mut end = AiCpuRecord::default();
        end.header.origin.magic = magic;
        end.header.origin.type_id = AiCpuRecord::MODEL_MARK.into();
        end.header.time = device.convert_to_ticks(125_000).into();
        create_model_mark(Tag::MODEL_END).write_to_prefix(&mut end.body).unwrap();
        device.append_bytes("aicpu.data", &end);
    })
    .export();
    let row = &exported.read_csv("step_trace")[0];
    assert_eq!([&row["Model ID"], &row["Iteration Time(us)"]], ["6", "25.000"]);
}
