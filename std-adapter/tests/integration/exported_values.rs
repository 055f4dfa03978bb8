//! Exported values that depend on the chip, the collection mode or the CANN version.

use std::fs;
use std::mem::offset_of;

use ascprof_benches::synth::torch::TorchCaptureWriter;
use ascprof_benches::synth::{DumpConfig, KernelSpec, MetricConfig, TaskType, create_tensor};
use ascprof_core::code::{ReportLevel, TensorDataType};
use ascprof_core::collector::{self, Channel, Collector, Config, Counting, Sink};
use ascprof_core::pmu::PmuCounters;
use ascprof_core::record::host::TaskTrackRecord;
use ascprof_core::record::{hwts, stars};
use ascprof_std::Dump;
use ascprof_std::answer::{JobSummary, Summary};
use ascprof_std::damage::Loss;
use ascprof_std::raw::{Kind, Reader, Record};
use zerocopy::FromBytes;

use crate::common::{Fixture, create_exact_setup};

const MS: u64 = 1_000_000;
const STREAM: u16 = 2;
const MATMUL: KernelSpec<'_> = KernelSpec::cube("MatMul_1", "MatMul");
const ATTENTION: KernelSpec<'_> = KernelSpec::mix("Attention_1", "Attention");

const PMU_RECORD_SIZE: usize = size_of::<stars::StarsPmu>();
const STARS_FLAGS_OFFSET: usize = offset_of!(stars::StarsPmu, dispatch.flags);
const OVERFLOW_FLAG: u8 = 4;
const IMPOSSIBLE_CYCLES: u64 = 7_600_000_000_000;

/// One event in every cycle. At 1 GHz, a bandwidth is then `bits * scale * 1e9 / 2^33`.
const SATURATED_COUNTERS: PmuCounters = PmuCounters { cycles: 1000, counts: [1000; 10] };

/// Applies `update` to the first slice of the raw file whose name contains `file_name`.
fn update_slice(fixture: &Fixture, file_name: &str, update: impl FnOnce(&mut [u8])) {
    let mut entries = walkdir::WalkDir::new(&fixture.path).into_iter().map(Result::unwrap);
    let entry = entries.find(|entry| {
        let name = entry.file_name().to_str().unwrap();
        name.contains(file_name) && name.ends_with("slice_0")
    });
    let path = entry.unwrap().into_path();
    let mut bytes = fs::read(&path).unwrap();
    update(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Writes a dump in which `kernels` run for 1 ms each.
fn write_kernels(setup: DumpConfig, kernels: &[KernelSpec<'_>]) -> Fixture {
    Fixture::new(setup, |dump| {
        for (index, kernel) in (1..).zip(kernels) {
            dump.add_kernel(kernel, STREAM, 2 * index * MS..(2 * index + 1) * MS);
        }
    })
}

fn read_records(fixture: &Fixture, kind: Kind) -> Vec<Record> {
    Reader::open(&fixture.path, kind).unwrap().map(Result::unwrap).collect()
}

fn get_losses(fixture: &Fixture) -> Vec<(Loss, u64)> {
    fixture.profile().damage().iter().map(|damage| (damage.loss, damage.count)).collect()
}

fn create_bandwidth_setup(platform: u8, group: &str, events: &[u16]) -> DumpConfig {
    let mut setup = DumpConfig {
        metrics: Some(MetricConfig::new(group, events)),
        ..create_exact_setup(platform)
    };
    setup.hardware.core_megahertz = 1000;
    setup
}

fn format_bandwidth(bits_per_event: u32) -> String {
    format!("{:.3}", f64::from(bits_per_event) * 1e9 / 2f64.powi(33))
}

#[test]
fn uses_task_based_bandwidth_constants_of_chip() {
    let cases = [
        (5, "Memory", 0x32, "aic_l1_write_bw", 128 * 8),
        (5, "MemoryL0", 0x21, "aic_l0b_read_bw", 256 * 16),
        (5, "MemoryL0", 0x28, "aic_l0c_read_bw_cube", 256 * 32),
        (5, "MemoryL0", 0x2a, "aic_l0c_write_bw_cube", 256 * 32),
        (7, "Memory", 0x32, "l1_write_bw", 256 * 8),
        (1, "MemoryL0", 0x28, "l0c_read_bw_cube", 256 * 8),
        (15, "Memory", 0x400, "aic_main_mem_read_bw", 8 * 8),
        (15, "Memory", 0x422, "aic_main_mem_read_bw", 128 * 8),
        (15, "Memory", 0x423, "aic_main_mem_write_bw", 128 * 8),
    ];
    for (platform, group, event, metric, bits_per_event) in cases {
        let kernel = KernelSpec { counters: Some(SATURATED_COUNTERS), ..MATMUL };
        let fixture = write_kernels(create_bandwidth_setup(platform, group, &[event]), &[kernel]);
        let expected = format_bandwidth(bits_per_event);
        let cells = fixture.export().column("op_summary", &format!("{metric}(GB/s)"));
        assert_eq!(cells, [expected.as_str()], "{metric} on platform {platform}");
        let record = &read_records(&fixture, Kind::Kernels)[0];
        let value = record["cube"][metric.trim_start_matches("aic_")].as_f64().unwrap();
        assert_eq!(format!("{value:.3}"), expected, "{metric} on platform {platform}");
    }
}

#[test]
fn uses_sample_based_bandwidth_constants_of_chip() {
    let cases: [(_, _, &[u16], _, _); 8] = [
        (1, "Memory", &[0x32], "l1_write_bw", 128 * 8),
        (4, "MemoryL0", &[0x21], "l0b_read_bw", 256 * 16),
        (5, "MemoryUB", &[0x44], "ub_write_bw_vector", 128),
        (7, "MemoryL0", &[0x2a], "l0c_write_bw_cube", 256 * 32),
        (7, "MemoryUB", &[0x191], "ub_write_bw_vector", 128),
        (15, "Memory", &[0x709], "l1_write_bw", 256 * 8),
        (15, "Memory", &[0x56f, 0x571], "ub_read_bw", 2 * 256 * 4),
        (15, "Memory", &[0x570, 0x572], "ub_write_bw", 2 * 256 * 4),
    ];
    for (platform, group, events, metric, bits_per_event) in cases {
        let mut setup = create_bandwidth_setup(platform, group, events);
        setup.sample_overrides.insert("ai_core_profiling_mode".into(), "sample-based".into());
        let file_name = if setup.chip.is_stars() { "ffts_profile.data" } else { "aicore.data" };
        let fixture = Fixture::new(setup, |dump| {
            dump.device().write_core_sample(file_name, 0, &SATURATED_COUNTERS, 10 * MS);
        });
        let cells = fixture.export().column("ai_core_utilization", &format!("{metric}(GB/s)"));
        assert_eq!(cells[0], format_bandwidth(bits_per_event), "{metric} on platform {platform}");
    }
}

#[test]
fn uses_task_track_geometry_only_for_core_kernels() {
    for (geometry_blocks, expected) in [(0, ["8", "1", "8"]), (30, ["30", "1", "8"])] {
        let ai_cpu_kernel =
            KernelSpec { block_count: 1, ..KernelSpec::ai_cpu("Unique_1", "Unique") };
        let fixture = Fixture::new(create_exact_setup(5), |dump| {
            dump.add_kernel(&MATMUL, STREAM, MS..2 * MS);
            dump.add_kernel(&ai_cpu_kernel, STREAM, 3 * MS..4 * MS);
            let task = dump.enqueue_task(TaskType::FFTS_PLUS, STREAM, "", 5 * MS + 500, 6 * MS);
            dump.host.write_node_info(&ATTENTION, 5 * MS + 100);
            dump.host.write_api_call(
                ReportLevel::NODE,
                "launch",
                ATTENTION.name,
                5 * MS..5 * MS + 1000,
            );
            dump.device().run_task(task, 6 * MS..7 * MS);
        });
        update_slice(&fixture, "task_track", |bytes| {
            for track in <[TaskTrackRecord]>::mut_from_bytes(bytes).unwrap() {
                track.header.body_len = 40.into();
                track.geometry[0] = geometry_blocks.into();
            }
        });
        assert_eq!(fixture.export().column("op_summary", "Block Num"), expected);
    }
}

#[test]
fn exports_shapes_collected_at_level_0() {
    let kernel =
        KernelSpec { inputs: &[create_tensor(TensorDataType::FLOAT16, &[8, 16])], ..MATMUL };
    let mut setup = create_exact_setup(5);
    setup.sample_overrides.insert("prof_level".into(), "level0".into());
    setup.sample_overrides.insert("profLevel".into(), "l0".into());
    let eager_fixture = write_kernels(setup.clone(), &[kernel]);
    let graph_fixture = Fixture::new(setup, |dump| {
        let task = dump.enqueue_task(TaskType::CUBE, STREAM, "binary_0", 2_000, 2_000);
        dump.host.write_captured_operator(&kernel, 7, task, 2_000);
        dump.run_kernel(&kernel, task, MS..2 * MS);
    });
    for fixture in [eager_fixture, graph_fixture] {
        let row = &fixture.export().read_csv("op_summary")[0];
        let cells = ["Input Shapes", "OP Type", "Block Num"].map(|name| row[name].as_str());
        assert_eq!(cells, ["\"8,16\"", "MatMul", "8"]);
        let dump = Dump::open(&fixture.path).unwrap();
        assert!(dump.is_level_0());
        let absences = dump.info().unwrap().absent;
        assert!(absences.iter().all(|absence| !absence.what.contains("shapes")), "{absences:?}");
    }
}

#[test]
fn exports_vector_counters_of_mix_kernel_at_level_0() {
    let block_counters = PmuCounters { cycles: 1000, counts: [250; 10] };
    let mut setup = DumpConfig { level: 0, ..create_exact_setup(5) };
    setup.hardware.core_megahertz = 1000;
    let kernel = KernelSpec { block_counters: Some(block_counters), ..ATTENTION };
    let row = &write_kernels(setup, &[kernel]).export().read_csv("op_summary")[0];
    let cells = ["aiv_total_cycles", "aiv_vec_ratio", "aiv_time(us)"].map(|name| &row[name]);
    assert_eq!(cells, ["16000", "0.250", "1.000"]);
}

/// Asserts that the first of two kernels has no derived values in any output, because of `loss`.
fn assert_first_kernel_has_no_metrics(fixture: &Fixture, loss: Loss) {
    assert_eq!(get_losses(fixture), [(loss, 1)]);
    let profile = fixture.profile();
    let message = profile.damage()[0].to_string();
    assert!(message.contains("only the counters of these kernels"), "{message}");

    let exported = fixture.export();
    let rows = exported.read_csv("op_summary");
    for column in rows[0].keys().filter(|name| name.contains("cycles") || name.contains("_ratio")) {
        assert_eq!(rows[0][column], "N/A", "{column}");
        assert_ne!(rows[1][column], "N/A", "{column}");
    }
    assert_eq!(rows[0]["Task Duration(us)"], "1000.000");
    #[cfg(feature = "sqlite")]
    assert_eq!(exported.query("SELECT COUNT(DISTINCT globalTaskId) FROM TASK_PMU_INFO"), ["1"]);

    let records = read_records(fixture, Kind::Kernels);
    assert!(records[0]["cube"]["cycles"].as_u64().unwrap() > 0);
    assert_eq!(records[0]["cube"].get("scalar_ratio"), Some(&serde_json::Value::Null));
    assert!(records[1]["cube"]["scalar_ratio"].is_f64());

    let notes = JobSummary::merge(vec![Summary::of(&profile.view())]).notes.join("\n");
    assert!(notes.contains("1 kernel(s) have invalid counters"), "{notes}");
    assert!(!notes.contains("unreadable"), "{notes}");
}

#[test]
fn omits_counters_with_overflow_flag() {
    let cases = [
        (5, MATMUL, STARS_FLAGS_OFFSET),
        (15, MATMUL, offset_of!(stars::StarsPmuV6, flags)),
        // The flag is in a record of the vector cores.
        (5, ATTENTION, 3 * PMU_RECORD_SIZE + STARS_FLAGS_OFFSET),
        (15, ATTENTION, offset_of!(stars::StarsPmuV6, flags)),
    ];
    for (platform, kernel, flag_offset) in cases {
        let fixture = write_kernels(create_exact_setup(platform), &[kernel; 2]);
        update_slice(&fixture, "ffts_profile", |bytes| bytes[flag_offset] |= OVERFLOW_FLAG);
        assert_first_kernel_has_no_metrics(&fixture, Loss::OverflowedCounters);
    }
}

#[test]
fn omits_counters_with_overflow_flag_on_ascend_310() {
    let fixture = write_kernels(create_exact_setup(0), &[MATMUL; 2]);
    update_slice(&fixture, "aicore.data", |bytes| {
        bytes[offset_of!(hwts::FirmwarePmu, has_overflowed)] = 1;
    });
    assert_eq!(get_losses(&fixture), [(Loss::OverflowedCounters, 1)]);
    assert_eq!(fixture.export().column("op_summary", "total_cycles")[0], "N/A");
}

#[test]
fn omits_counters_with_impossible_cycle_count() {
    let counters = Some(PmuCounters { cycles: IMPOSSIBLE_CYCLES, ..SATURATED_COUNTERS });
    let cases = [
        (4, KernelSpec { counters, ..MATMUL }),
        (5, KernelSpec { counters, ..MATMUL }),
        (5, KernelSpec { block_counters: counters, ..ATTENTION }),
        (15, KernelSpec { block_counters: counters, ..ATTENTION }),
    ];
    for (platform, kernel) in cases {
        let fixture = write_kernels(create_exact_setup(platform), &[kernel, MATMUL]);
        assert_first_kernel_has_no_metrics(&fixture, Loss::ImpossibleCycles);
    }
}

#[test]
fn keeps_row_of_unnamed_kernel_with_invalid_counters() {
    let counters = Some(PmuCounters { cycles: IMPOSSIBLE_CYCLES, ..SATURATED_COUNTERS });
    let setup = DumpConfig { has_host_directory: false, ..create_exact_setup(5) };
    let fixture = write_kernels(setup, &[KernelSpec { counters, ..MATMUL }]);
    assert_eq!(fixture.export().column("op_summary", "aic_total_cycles"), ["N/A"]);
}

#[test]
fn excludes_runs_with_invalid_counters_from_pipe_share() {
    let counters = Some(PmuCounters { cycles: IMPOSSIBLE_CYCLES, ..SATURATED_COUNTERS });
    let [expected, actual] = [MATMUL, KernelSpec { counters, ..MATMUL }].map(|second_run| {
        let profile = write_kernels(create_exact_setup(5), &[MATMUL, second_run]).profile();
        JobSummary::merge(vec![Summary::of(&profile.view())]).kernels[0].busiest.unwrap()
    });
    assert_eq!(actual, expected);
}

#[test]
fn collector_derives_no_metrics_from_overflowed_counters() {
    struct MetricCounts(Vec<usize>);

    impl Sink for MetricCounts {
        fn kernel(&mut self, kernel: &collector::Kernel<'_>) {
            self.0.push(kernel.metrics().count());
        }
    }

    let cube = Counting { group: "PipeUtilizationExct", events: &[0x9], hertz: 0 };
    let config = Config { platform: 5, cube, ..Config::default() };
    let mut collector: Collector = Collector::new(&config).unwrap();
    let mut metric_counts = MetricCounts(Vec::new());
    update_slice(&write_kernels(create_exact_setup(5), &[MATMUL; 2]), "ffts_profile", |bytes| {
        bytes[STARS_FLAGS_OFFSET] |= OVERFLOW_FLAG;
        collector.push(Channel::Counters, bytes, &mut metric_counts);
    });
    collector.finish(Channel::Counters, &mut metric_counts);
    assert_eq!(metric_counts.0, [0, 1]);
}

#[test]
fn uses_operator_name_in_task_time_when_task_track_has_none() {
    let cases = [(1, 2, "MatMul_1"), (0, 2, "MatMul_1"), (1, 1, "MatMul_1"), (0, 1, "N/A")];
    for (level, unnamed_count, expected) in cases {
        let fixture = write_kernels(DumpConfig { level, ..create_exact_setup(7) }, &[MATMUL; 2]);
        update_slice(&fixture, "task_track", |bytes| {
            for track in &mut <[TaskTrackRecord]>::mut_from_bytes(bytes).unwrap()[..unnamed_count] {
                track.kernel_name_hash = 0.into();
            }
        });
        assert_eq!(fixture.export().column("task_time", "kernel_name"), [expected, "MatMul_1"]);
    }
}

#[test]
fn appends_block_dim_columns() {
    let dump_fixture = write_kernels(create_exact_setup(5), &[ATTENTION]);
    let torch_fixture = Fixture::write(|parent| {
        let mut capture = TorchCaptureWriter::create(parent, create_exact_setup(5))?;
        capture.write_range("ProfilerStep#1", MS..4 * MS);
        capture.dump.add_kernel(&ATTENTION, STREAM, 2 * MS..3 * MS);
        capture.finish()
    });
    // Device 0 has no counters, so only device 1 has the metric columns.
    let two_device_fixture =
        Fixture::new(DumpConfig { device_ids: vec![0, 1], ..create_exact_setup(5) }, |dump| {
            dump.add_kernel(&KernelSpec::ai_cpu("Unique_1", "Unique"), STREAM, MS..2 * MS);
            dump.select_device(1);
            dump.add_kernel(&ATTENTION, STREAM, 3 * MS..4 * MS);
        });
    for (fixture, table_name) in [
        (dump_fixture, "op_summary"),
        (torch_fixture, "kernel_details"),
        (two_device_fixture, "op_summary"),
    ] {
        let exported = fixture.export();
        let text = fs::read_to_string(exported.file(table_name, "csv").unwrap()).unwrap();
        assert!(text.lines().next().unwrap().ends_with(",Block Dim,Mix Block Dim"), "{text}");
        assert!(text.ends_with(",8,16\n"), "{text}");
    }
}
