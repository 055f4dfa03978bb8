//! Tests the matching of device tasks with host tasks, operators and PMU records.

use crate::common::{Fixture, create_exact_setup};
use ascprof_benches::synth::{
    self, CollectiveSpec, CommunicatorSpec, IdEncoding, KernelSpec, MetricConfig, Retention,
    TaskType, create_tensor,
};
use ascprof_std::core::code::{CopyDirection, ReportLevel, TensorDataType};
use ascprof_std::core::pmu::{Core, Metric, PmuCounters};
use ascprof_std::core::record::NO_ID;
use ascprof_std::core::record::track::Tag;
use ascprof_std::core::task::TaskEdge;

const MS: u64 = 1_000_000;
const WORLD: CommunicatorSpec<'_> =
    CommunicatorSpec { name: "world", rank: 0, rank_count: 4, stream: 8 };

/// Returns the name, task id and duration of each kernel.
fn list_kernels(fixture: &Fixture) -> Vec<(String, u32, i64)> {
    let profile = fixture.profile();
    assert_eq!(profile.damage(), []);
    profile
        .view()
        .kernels()
        .map(|kernel| (kernel.name().unwrap_or("?").into(), kernel.task_id(), kernel.duration()))
        .collect()
}

fn list_kernel_names(fixture: &Fixture) -> Vec<String> {
    list_kernels(fixture).into_iter().map(|(name, ..)| name).collect()
}

fn run_kernel(
    dump: &mut synth::DumpWriter,
    name: &str,
    stream: u16,
    millis: u64,
) -> synth::SubmittedTask {
    dump.add_kernel(&KernelSpec::vector(name, "Op"), stream, millis * MS..millis * MS + 5_000)
}

#[test]
fn exports_kernel_description_times_and_metrics() {
    let inputs = [[2, 3].as_slice(), &[], &[4], &[5], &[6], &[7]]
        .map(|shape| create_tensor(TensorDataType::FLOAT16, shape));
    let counters =
        PmuCounters { cycles: 144_000, counts: [72_000, 0, 36_000, 0, 0, 0, 1000, 10, 0, 0] };
    let outputs = [create_tensor(TensorDataType::BF16, &[9])];
    let kernel = KernelSpec {
        inputs: &inputs,
        outputs: &outputs,
        counters: Some(counters),
        ..KernelSpec::cube("mm", "MatMul")
    };
    let mut setup = create_exact_setup(5);
    setup.hardware.core_megahertz = 1800;
    let fixture = Fixture::new(setup, |dump| _ = dump.add_kernel(&kernel, 2, MS..MS + 12_345));

    let [row] = &fixture.export().read_csv("op_summary")[..] else {
        panic!("expected exactly one row")
    };
    let expected = [
        ("Op Name", "mm"),
        ("OP Type", "MatMul"),
        ("Task Type", "AI_CORE"),
        ("Task Start Time(us)", "1767225600001000.000"),
        ("Task Duration(us)", "12.345"),
        ("Input Shapes", "\"2,3;;4;5;6;7\""),
        ("Output Data Types", "DT_BF16"),
        // 144,000 cycles over 8 blocks at 1.8 GHz.
        ("aicore_time(us)", "10.000"),
        ("aic_mac_time(us)", "5.000"),
        ("aic_scalar_ratio", "0.250"),
        ("aic_icache_miss_rate", "0.010"),
        ("aiv_total_cycles", "0"),
    ];
    assert_eq!(expected.map(|(column, _)| (column, &*row[column])), expected);
    let profile = fixture.profile();
    assert_eq!(
        profile.view().kernels().next().unwrap().metric(Core::Cube, Metric::MacRatioExtra),
        Some(0.5)
    );
}

#[test]
fn decodes_same_kernels_for_every_id_packing() {
    for ids in [IdEncoding::Plain, IdEncoding::Folded, IdEncoding::Expanded] {
        let fixture =
            Fixture::new(synth::DumpConfig { id_encoding: ids, ..create_exact_setup(5) }, |dump| {
                dump.device().set_next_task_id(1500, 0xb123);
                run_kernel(dump, "first", 1500, 1);
                dump.add_task(TaskType::EVENT_RECORD, 1500, 2 * MS..2 * MS);
                run_kernel(dump, "second", 1500, 3);
            });
        assert_eq!(
            list_kernels(&fixture),
            [("first".into(), 0xb123, 5000), ("second".into(), 0xb125, 5000)]
        );
        let types = fixture.export().column("task_time", "kernel_type");
        assert_eq!(types, ["AI_VECTOR_CORE", "EVENT_RECORD", "AI_VECTOR_CORE"]);
    }
}

#[test]
fn sums_block_counters_of_mix_kernel_into_one_row() {
    let block = PmuCounters { cycles: 1000, counts: [250, 0, 0, 0, 0, 0, 0, 0, 0, 0] };
    let kernel =
        KernelSpec { block_counters: Some(block), ..KernelSpec::mix("attention", "Flash") };
    let exported =
        Fixture::new(create_exact_setup(5), |dump| _ = dump.add_kernel(&kernel, 2, MS..2 * MS))
            .export();
    let [row] = &exported.read_csv("op_summary")[..] else { panic!("expected exactly one row") };
    let columns =
        ["Task Duration(us)", "Context ID", "Mix Block Num", "aiv_total_cycles", "aiv_vec_ratio"];
    assert_eq!(columns.map(|column| &*row[column]), ["1000.000", "0", "16", "16000", "0.250"]);
    assert_eq!(exported.column("task_time", "task_time(us)"), ["1000.000"]);
}

#[test]
fn names_kernels_at_level_0() {
    let fixture = Fixture::new(synth::DumpConfig { level: 0, ..create_exact_setup(5) }, |dump| {
        run_kernel(dump, "by its call", 2, 1);
        let task = dump.enqueue_task(TaskType::MIX_AIC, 2, "by its hash", 2 * MS, 3 * MS);
        dump.run_kernel(&KernelSpec::mix("", ""), task, 3 * MS..4 * MS);
    });
    assert_eq!(list_kernel_names(&fixture), ["by its call", "by its hash"]);
    let exported = fixture.export();
    assert_eq!(exported.column("op_summary", "OP Type"), ["N/A", "N/A"]);
    assert_eq!(exported.file("op_statistic", "csv"), None);
}

#[test]
fn computes_core_time_from_either_frequency_file() {
    for file in ["lpmFreqConv.data", "lpmInfoConv.data"] {
        let mut setup = create_exact_setup(5);
        setup.hardware.core_megahertz = 1800;
        let counters = Some(PmuCounters { cycles: 144_000, ..PmuCounters::default() });
        let fixture = Fixture::new(setup, |dump| {
            dump.device().set_frequency(file, 900, 2 * MS);
            for start in [MS, 3 * MS] {
                dump.add_kernel(
                    &KernelSpec { counters, ..KernelSpec::cube("mm", "MatMul") },
                    2,
                    start..start + 30_000,
                );
            }
        });
        assert_eq!(fixture.export().column("op_summary", "aicore_time(us)"), ["10.000", "20.000"]);
    }
}

#[test]
fn exports_raw_counts_of_custom_events() {
    let setup = synth::DumpConfig {
        metrics: Some(MetricConfig::new("Custom:0x8,0xc", &[0x8, 0xc])),
        ..create_exact_setup(5)
    };
    let counters = Some(PmuCounters { cycles: 100, counts: [7, 11, 0, 0, 0, 0, 0, 0, 0, 0] });
    let fixture = Fixture::new(setup, |dump| {
        _ = dump.add_kernel(
            &KernelSpec { counters, ..KernelSpec::vector("add", "Add") },
            2,
            MS..2 * MS,
        )
    });
    assert_eq!(fixture.export().column("op_summary", "aiv_rc"), ["11"]);
}

#[test]
fn keeps_task_name_when_task_id_wraps() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        dump.device().set_next_task_id(2, 7);
        run_kernel(dump, "old", 2, 1);
        dump.device().set_next_task_id(2, 65_534);
        for millis in 2..6 {
            run_kernel(dump, "between", 2, millis);
        }
        dump.device().set_next_task_id(2, 65_536 + 7);
        run_kernel(dump, "new", 2, 9);
    });
    let with_id_7 = list_kernels(&fixture).into_iter().filter(|&(_, id, _)| id == 7);
    assert_eq!(with_id_7.map(|(name, ..)| name).collect::<Vec<_>>(), ["old", "new"]);
}

#[test]
fn keeps_high_half_of_wide_task_ids() {
    let fixture = Fixture::new(create_exact_setup(15), |dump| {
        for (name, id, millis) in [("low", 7, 1), ("high", 65_536 + 7, 2)] {
            dump.device().set_next_task_id(3, id);
            run_kernel(dump, name, 3, millis);
        }
    });
    assert_eq!(list_kernels(&fixture), [("low".into(), 7, 5000), ("high".into(), 65_543, 5000)]);
    assert_eq!(fixture.export().column("op_summary", "Stream ID"), ["3", "3"]);
}

#[test]
fn starts_new_batch_when_stream_id_is_reused() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        run_kernel(dump, "before", 2, 1);
        dump.destroy_stream(2, 2 * MS);
        run_kernel(dump, "after", 2, 3);
    });
    assert_eq!(list_kernels(&fixture), [("before".into(), 1, 5000), ("after".into(), 1, 5000)]);
}

#[test]
fn keeps_names_when_only_host_or_device_logs_flip() {
    for is_logged_by_host in [true, false] {
        let fixture = Fixture::new(create_exact_setup(5), |dump| {
            if is_logged_by_host {
                dump.host.write_flip(0, 2, 3, 1000)
            } else {
                dump.device().write_flip(2, 3, 1000)
            }
            dump.device().set_next_task_id(2, 3 << 16 | 7);
            run_kernel(dump, "old", 2, 1);
            dump.device().set_next_task_id(2, 3 << 16 | 65_534);
            for millis in 200..204 {
                run_kernel(dump, "between", 2, millis);
            }
            dump.device().set_next_task_id(2, 4 << 16 | 7);
            run_kernel(dump, "new", 2, 400);
        });
        assert_eq!(
            list_kernel_names(&fixture),
            ["old", "between", "between", "between", "between", "new"]
        );
    }
}

#[test]
fn drops_only_one_execution_when_end_log_is_lost() {
    let kernel = KernelSpec::ai_cpu("replayed", "Op");
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let task = dump.launch_kernel(&kernel, 2, MS);
        dump.device().write_task_log(task, TaskEdge::Start, MS);
        dump.run_kernel(&kernel, task, 50 * MS..50 * MS + 700);
    });
    let durations =
        fixture.profile().view().kernels().map(|kernel| kernel.duration()).collect::<Vec<_>>();
    assert_eq!(durations, [700]);
}

#[test]
fn keeps_task_that_starts_before_its_launch() {
    let kernel = KernelSpec::vector("early", "Op");
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let task = dump.launch_kernel(&kernel, 2, 2 * MS);
        dump.run_kernel(&kernel, task, MS..MS + 700);
    });
    assert_eq!(list_kernel_names(&fixture), ["early"]);
}

/// Creates a dump whose collection begins 10 ms after its clocks were read, so that there is a warm-up.
fn create_fixture_with_warm_up(fill: impl FnOnce(&mut synth::DumpWriter)) -> Fixture {
    let fixture = Fixture::new(create_exact_setup(5), fill);
    for file in ["host/start_info", "device_0/start_info.0"].map(|name| fixture.path.join(name)) {
        let mut start: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        for (key, delay) in [("collectionTimeBegin", 10_000), ("clockMonotonicRaw", 10 * MS)] {
            start[key] = (start[key].as_str().unwrap().parse::<u64>().unwrap() + delay).into();
        }
        std::fs::write(file, start.to_string()).unwrap();
    }
    fixture
}

#[test]
fn names_replays_of_graph_loaded_during_warm_up() {
    let kernel = KernelSpec { api_name: "", ..KernelSpec::cube("conv", "Conv2D") };
    let fixture = create_fixture_with_warm_up(|dump| {
        dump.host.retention = Retention::Unaging;
        dump.host.write_model_event("ModelLoad", 3, 0, 1000);
        let task = dump.launch_kernel(&kernel, 10, MS);
        dump.host.write_model_event("ModelLoad", 3, 0, 2 * MS);
        for millis in [5, 20, 30] {
            dump.run_kernel(&kernel, task, millis * MS..millis * MS + 900);
        }
    });
    let exported = fixture.export();
    let rows = exported.read_csv("op_summary");
    let descriptions =
        rows.iter().map(|row| ["Op Name", "Model ID", "OP State"].map(|column| &*row[column]));
    assert_eq!(descriptions.collect::<Vec<_>>(), [["conv", "3", "static"]; 2]);
    assert!(exported.column("api_statistic", "API Name").contains(&"ModelLoad".into()));
}

#[test]
fn excludes_warm_up_from_steps_and_ordinals() {
    let exported = create_fixture_with_warm_up(|dump| {
        for (step, millis) in [(1, 2), (2, 20), (3, 30)] {
            dump.add_step_mark(Tag::STEP_START, NO_ID.into(), step, 2, millis * MS);
            dump.add_collective(
                &CollectiveSpec::all_reduce(WORLD, 1024),
                (millis + 1) * MS..(millis + 2) * MS,
            );
            dump.add_step_mark(Tag::STEP_END, NO_ID.into(), step, 2, (millis + 3) * MS);
        }
    })
    .export();
    assert_eq!(exported.column("step_trace", "Iteration ID"), ["2", "3"]);
    let names = exported.column("op_summary", "Op Name");
    assert_eq!(
        names.iter().map(|name| &name[name.len() - 4..]).collect::<Vec<_>>(),
        ["_0_1", "_1_1"]
    );
}

#[test]
fn exports_collectives_without_compute_kernels() {
    for contexts in [false, true] {
        let collective = CollectiveSpec {
            uses_contexts: contexts,
            ..CollectiveSpec::all_reduce(WORLD, 1 << 20)
        };
        let exported = Fixture::new(create_exact_setup(5), |dump| {
            _ = dump.add_collective(&collective, MS..3 * MS)
        })
        .export();
        let [row] = &exported.read_csv("communication_statistic")[..] else {
            panic!("expected exactly one row")
        };
        assert_eq!(["OP Type", "Count"].map(|column| &*row[column]), ["hcom_allReduce_", "1"]);
        assert!((1999.0..=2000.0).contains(&row["Total Time(us)"].parse::<f64>().unwrap()));
        assert_eq!(exported.column("op_summary", "Task Type"), ["COMMUNICATION"]);
        assert!(
            exported
                .events("Communication", "X")
                .iter()
                .any(|event| event["name"] == "Notify_Wait")
        );
    }
}

#[test]
fn splits_time_into_computing_communication_and_idle() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        dump.add_kernel(&KernelSpec::cube("a", "Op"), 2, MS..3 * MS);
        dump.add_collective(
            &CollectiveSpec { uses_contexts: false, ..CollectiveSpec::all_reduce(WORLD, 1024) },
            2 * MS..5 * MS,
        );
        dump.add_kernel(&KernelSpec::cube("b", "Op"), 2, 9 * MS..10 * MS);
    });
    let profile = fixture.profile();
    let view = profile.view();
    let durations = ascprof_std::dataset::Activity::ALL.map(|activity| {
        view.devices()[0]
            .overlap()
            .get_intervals(activity)
            .iter()
            .map(|range| range.end.duration_since(range.start))
            .sum::<i64>()
    });
    assert_eq!(durations, [3_000_000, 3_000_000, 2_000_000, 4_000_000]);
}

#[test]
fn joins_long_message_and_exports_each_range_replay() {
    let message = "é".repeat(200);
    let exported = Fixture::new(create_exact_setup(5), |dump| {
        let ends = [MS, MS + 1000].map(|time| dump.launch_step_mark(Tag::MSTX, 2, time));
        dump.host.write_mstx(5, "default", &message, MS / 2..MS);
        for start in [2 * MS, 7 * MS] {
            dump.run_step_mark(ends[0], Tag::MSTX, 1, 5, start);
            dump.run_step_mark(ends[1], Tag::MSTX, 1, 5, start + MS);
        }
    })
    .export();
    let device_ranges = exported
        .events("Ascend Hardware", "X")
        .into_iter()
        .filter(|event| event["name"] == *message);
    assert_eq!(
        device_ranges.map(|event| event["dur"].as_f64().unwrap()).collect::<Vec<_>>(),
        [1000.0; 2]
    );
    assert_eq!(exported.column("msprof_tx", "message"), [message.clone(), message]);
}

#[test]
fn splits_memcpy_record_among_its_tasks() {
    let exported = Fixture::new(create_exact_setup(5), |dump| {
        for start in [2 * MS, 3 * MS] {
            let task = dump.enqueue_task(TaskType::COPY, 5, "", MS, start);
            dump.device().run_task(task, start..start + 1000);
        }
        dump.host.write_memcpy_info(5000, 4000, CopyDirection::HOST_TO_DEVICE, MS);
        dump.host.write_api_call(ReportLevel::ACL, "aclrtMemcpyAsync", "", MS - 100..MS + 100);
    })
    .export();
    let events = exported.events("Ascend Hardware", "X");
    for (name, expected) in [("size(B)", [4000.0, 1000.0]), ("bandwidth(GB/s)", [4.0, 1.0])] {
        let values: Vec<_> =
            events.iter().map(|event| event["args"][name].as_f64().unwrap()).collect();
        assert_eq!(values, expected, "{name}");
    }
}

#[test]
fn matches_host_tasks_by_device() {
    let fixture = Fixture::new(
        synth::DumpConfig { device_ids: vec![2, 10], ..create_exact_setup(5) },
        |dump| {
            run_kernel(dump, "on two", 1, 1);
            dump.select_device(10);
            run_kernel(dump, "on ten", 1, 2);
        },
    );
    let exported = fixture.export();
    assert_eq!(exported.column("op_summary", "Op Name"), ["on two", "on ten"]);
    assert_eq!(exported.column("op_summary", "Device_id"), ["2", "10"]);
    #[cfg(feature = "sqlite")]
    assert_eq!(
        exported.query("SELECT deviceId, value FROM TASK JOIN COMPUTE_TASK_INFO USING (globalTaskId) JOIN STRING_IDS ON id = name"),
        ["2|on two", "10|on ten"]
    );
}

#[test]
fn merges_devices_with_and_without_counters_into_one_table() {
    let counters = Some(PmuCounters { cycles: 144_000, ..PmuCounters::default() });
    let fixture = Fixture::new(
        synth::DumpConfig { device_ids: vec![0, 1, 2], ..create_exact_setup(5) },
        |dump| {
            for device in 0..3 {
                dump.select_device(device);
                dump.add_kernel(
                    &KernelSpec { counters, ..KernelSpec::cube("mm", "MatMul") },
                    1,
                    MS..2 * MS,
                );
            }
        },
    );
    for device in [0, 2] {
        let file = format!("device_{device}/data/ffts_profile.data.{device}.slice_0");
        for suffix in ["", ".done"] {
            std::fs::remove_file(fixture.path.join(format!("{file}{suffix}"))).unwrap();
        }
    }
    let exported = fixture.export();
    assert_eq!(exported.column("op_summary", "Device_id"), ["0", "1", "2"]);
    assert_eq!(exported.column("op_summary", "aic_total_cycles"), ["N/A", "144000", "N/A"]);
}

#[test]
#[cfg(feature = "sqlite")]
fn stores_count_above_i64_max_in_database() {
    let collective =
        CollectiveSpec { element_count: u64::MAX - 1, ..CollectiveSpec::all_reduce(WORLD, 8) };
    let exported = Fixture::new(create_exact_setup(5), |dump| {
        _ = dump.add_collective(&collective, MS..2 * MS)
    })
    .export();
    assert_eq!(exported.query("SELECT count FROM COMMUNICATION_OP"), ["-2"]);
}
