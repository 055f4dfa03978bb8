//! Compares `Dump::profile_selection` with selections of a whole profile.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use ascprof_benches::synth::scenario::{ConcurrentStreams, GraphScenario, TrainingScenario};
use ascprof_benches::synth::{
    CollectiveSpec, CommunicatorSpec, DumpConfig, DumpWriter, KernelSpec, TaskType,
};
use ascprof_std::answer::Summary;
use ascprof_std::core::code::ReportLevel;
use ascprof_std::core::record::host::NodeBasicRecord;
use ascprof_std::core::record::track::Tag;
use ascprof_std::{Dump, Export, Profile, Selection};
use serde_json::Value;

use crate::common::{ExportedFiles, Fixture, create_exact_setup};

const US: u64 = 1_000;
const MS: u64 = 1_000_000;
const STREAM: u16 = 2;
const GROUP: CommunicatorSpec<'_> =
    CommunicatorSpec { name: "group", rank: 0, rank_count: 2, stream: 8 };

/// Queries that follow each arbitrary id to the values that it refers to.
#[cfg(feature = "sqlite")]
const QUERIES: [(&str, &str); 5] = [
    ("CANN_API", "SELECT startNs, connectionId, value FROM CANN_API JOIN STRING_IDS ON id = name"),
    ("TASK", "SELECT startNs, endNs, connectionId, streamId, taskId, modelId FROM TASK"),
    (
        "COMPUTE_TASK_INFO",
        "SELECT startNs, blockNum, value FROM TASK JOIN COMPUTE_TASK_INFO USING (globalTaskId)
         JOIN STRING_IDS ON id = name",
    ),
    (
        "TASK_PMU_INFO",
        "SELECT startNs, sum(value) FROM TASK JOIN TASK_PMU_INFO USING (globalTaskId)
         GROUP BY startNs",
    ),
    (
        "COMMUNICATION_TASK_INFO",
        "SELECT TASK.startNs, op.startNs, op.connectionId, size, value FROM TASK
         JOIN COMMUNICATION_TASK_INFO USING (globalTaskId)
         JOIN COMMUNICATION_OP AS op USING (opId) JOIN STRING_IDS ON id = opName",
    ),
];

fn select_step(step: u64) -> Selection {
    let mut selection = Selection::default();
    selection.steps = Some(step..=step);
    selection
}

fn select_time(nanos: Range<u64>) -> Selection {
    let mut selection = Selection::default();
    selection.window = Some(Duration::from_nanos(nanos.start)..Duration::from_nanos(nanos.end));
    selection
}

/// Returns `count` adjacent windows that cover `nanos`.
fn split_time(nanos: Range<u64>, count: u64) -> impl Iterator<Item = Selection> {
    let length = (nanos.end - nanos.start) / count;
    let starts = (0..count).map(move |index| nanos.start + index * length);
    starts.map(move |start| select_time(start..start + length))
}

/// Exports `selection`, and returns the rows of each output without arbitrary ids.
fn export_rows(profile: &Profile, selection: &Selection) -> BTreeMap<String, Vec<String>> {
    let view = profile.select(selection).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let files = Export::default().write(&view, directory.path()).unwrap();
    let files =
        ExportedFiles { files: files.into_iter().map(|file| file.path).collect(), directory };
    let mut outputs = BTreeMap::new();
    for (name, bytes) in files.contents() {
        if name.ends_with(".csv") {
            let mut rows: Vec<_> =
                String::from_utf8(bytes).unwrap().lines().map(String::from).collect();
            if name.contains("statistic") {
                rows.sort();
            }
            outputs.insert(name, rows);
        }
    }
    outputs.insert("timeline".into(), resolve_thread_names(files.timeline("msprof")));
    outputs.insert("summary".into(), vec![serde_json::to_string(&Summary::of(&view)).unwrap()]);
    #[cfg(feature = "sqlite")]
    {
        let tables = files.query("SELECT name FROM sqlite_master ORDER BY name");
        for (table, sql) in QUERIES {
            if tables.iter().any(|name| name == table) {
                let mut rows = files.query(sql);
                rows.sort();
                outputs.insert(table.into(), rows);
            }
        }
        outputs.insert("tables".into(), tables);
    }
    outputs
}

/// Formats the events other than metadata, with thread names in place of thread ids.
fn resolve_thread_names(events: Vec<Value>) -> Vec<String> {
    let mut thread_names = BTreeMap::new();
    for event in events.iter().filter(|event| event["name"] == "thread_name") {
        thread_names.insert(get_thread_key(event), event["args"]["name"].clone());
    }
    let mut rows = Vec::new();
    for mut event in events.into_iter().filter(|event| event["ph"] != "M") {
        if let Some(name) = thread_names.get(&get_thread_key(&event)) {
            event["tid"] = name.clone();
        }
        rows.push(event.to_string());
    }
    rows
}

fn get_thread_key(event: &Value) -> [Option<u64>; 2] {
    [event["pid"].as_u64(), event["tid"].as_u64()]
}

/// Asserts that each of `selections` has the rows and the damage of the whole profile.
#[track_caller]
fn assert_equal_rows(
    fixture: &Fixture,
    selections: impl IntoIterator<Item = Selection>,
    is_partial: bool,
) {
    let dump = Dump::open(&fixture.path).unwrap();
    let whole_profile = dump.profile().unwrap();
    for selection in selections {
        let profile = dump.profile_selection(&selection).unwrap();
        assert_eq!(profile.is_partial(), is_partial, "{selection:?}");
        assert_eq!(profile.damage(), whole_profile.damage(), "{selection:?}");
        let outputs = export_rows(&profile, &selection);
        let expected = export_rows(&whole_profile, &selection);
        assert!(outputs.keys().eq(expected.keys()), "{selection:?}");
        for (name, rows) in &outputs {
            for (row, expected_row) in rows.iter().zip(&expected[name]) {
                assert_eq!(row, expected_row, "{name} of {selection:?}");
            }
            assert_eq!(rows.len(), expected[name].len(), "{name} of {selection:?}");
        }
    }
}

/// Runs a kernel of 10 µs every 50 µs of `nanos`.
fn add_kernels(dump: &mut DumpWriter, nanos: Range<u64>) {
    for start in nanos.step_by(50 * US as usize) {
        let name = format!("kernel_{}", start / US % 7);
        dump.add_kernel(&KernelSpec::cube(&name, "Op"), STREAM, start..start + 10 * US);
    }
}

fn write_training(setup: DumpConfig) -> Fixture {
    let scenario = TrainingScenario { step_count: 100, layer_count: 4, ..Default::default() };
    Fixture::write(|parent| scenario.write_dump(parent, setup))
}

#[test]
fn links_steps_and_windows_of_eager_training() {
    let setup = DumpConfig { slice_bytes: 100_001, splits_records: true, ..DumpConfig::new(5) };
    let steps = [1, 2, 50, 51, 100].map(select_step);
    let windows = split_time(400 * MS..430 * MS, 7);
    assert_equal_rows(&write_training(setup), steps.into_iter().chain(windows), true);
}

#[test]
fn links_steps_at_level_0_without_counters() {
    let setup = DumpConfig { level: 0, metrics: None, ..DumpConfig::new(5) };
    assert_equal_rows(&write_training(setup), [1, 70].map(select_step), true);
}

#[test]
fn links_replays_of_static_graph() {
    let scenario = GraphScenario { step_count: 40, ..Default::default() };
    let fixture = Fixture::write(|parent| scenario.write_dump(parent, DumpConfig::new(5)));
    let steps = [1, 20, 40].map(select_step);
    assert_equal_rows(&fixture, steps.into_iter().chain(split_time(50 * MS..60 * MS, 5)), true);
}

#[test]
fn counts_replays_of_collective_with_contexts() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let collective =
            CollectiveSpec { uses_contexts: true, ..CollectiveSpec::all_reduce(GROUP, 64) };
        dump.host.write_model_event("ModelLoad", 1, 0, 100 * US);
        let tasks = dump.launch_collective(&collective, MS..2 * MS);
        dump.host.write_model_event("ModelLoad", 1, 0, 2 * MS);
        for start in (3..60).map(|millis| millis * MS) {
            add_kernels(dump, start..start + MS);
            dump.run_collective(&collective, &tasks, start..start + 700 * US);
        }
    });
    assert_equal_rows(&fixture, split_time(40 * MS..45 * MS, 6), true);
}

#[test]
fn links_concurrent_streams_with_collectives() {
    let scenario =
        ConcurrentStreams { kernel_count: 3000, stream_count: 4, has_collectives: true, seed: 1 };
    let fixture = Fixture::write(|parent| scenario.write_dump(parent, DumpConfig::new(5)));
    assert_equal_rows(&fixture, split_time(10 * MS..12 * MS, 4), true);
}

#[test]
fn keeps_batch_ids_around_flips() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        dump.device().set_next_task_id(STREAM, 65_000);
        add_kernels(dump, MS..40 * MS);
        dump.destroy_stream(STREAM, 41 * MS);
        add_kernels(dump, 44 * MS..80 * MS);
    });
    assert_equal_rows(&fixture, split_time(20 * MS..60 * MS, 10), true);
}

#[test]
fn keeps_first_tasks_of_batch_out_of_next_batch() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let kernel = KernelSpec::cube("sparse", "Op");
        dump.device().set_next_task_id(4, 0);
        add_kernels(dump, MS..20 * MS);
        dump.add_kernel(&kernel, 4, 20 * MS..21 * MS);
        add_kernels(dump, 21 * MS..50 * MS);
        dump.device().set_next_task_id(4, 65_534);
        for start in (50..54).map(|millis| millis * MS) {
            dump.add_kernel(&kernel, 4, start..start + 10 * US);
        }
    });
    assert_equal_rows(&fixture, [select_time(19 * MS..22 * MS)], true);
}

#[test]
fn links_tasks_and_collectives_that_cross_window_edges() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        for round in 0..8 {
            let start = (1 + 20 * round) * MS;
            let collective = CollectiveSpec {
                uses_contexts: round % 2 == 0,
                ..CollectiveSpec::all_reduce(GROUP, 64)
            };
            dump.add_kernel(&KernelSpec::mix("long", "Op"), 4, start..start + 19 * MS);
            dump.add_collective(&collective, start + 100 * US..start + 18 * MS);
            add_kernels(dump, start + MS..start + 20 * MS);
        }
    });
    assert_equal_rows(&fixture, split_time(78 * MS..126 * MS, 8), true);
}

#[test]
fn links_tasks_that_were_launched_long_before() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let kernel = KernelSpec::cube("queued", "Op");
        let tasks: Vec<_> =
            (0..2000).map(|index| dump.launch_kernel(&kernel, STREAM, MS + index * US)).collect();
        dump.host.write_api_call(ReportLevel::ACL, "aclrtSynchronizeStream", "", 9 * MS..121 * MS);
        for (start, task) in (20 * MS..).step_by(50 * US as usize).zip(tasks) {
            dump.run_kernel(&kernel, task, start..start + 10 * US);
        }
    });
    assert_equal_rows(&fixture, split_time(60 * MS..120 * MS, 5), true);
}

#[test]
fn gives_no_ordinal_to_collective_that_never_ran() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let collective = CollectiveSpec::all_reduce(GROUP, 64);
        for index in 1..60 {
            let time_range = index * MS..index * MS + 500 * US;
            if index % 9 == 0 {
                dump.launch_collective(&collective, time_range);
            } else {
                dump.add_collective(&collective, time_range);
            }
            add_kernels(dump, index * MS + 100 * US..(index + 1) * MS);
        }
    });
    assert_equal_rows(&fixture, split_time(40 * MS..50 * MS, 3), true);
}

#[test]
fn links_steps_and_mstx_ranges_of_several_devices() {
    let setup = DumpConfig { device_ids: vec![0, 1], ..create_exact_setup(5) };
    let fixture = Fixture::new(setup, |dump| {
        for index in 0..60 {
            let start = (1 + 3 * index) * MS;
            dump.select_device((index % 2) as u16);
            dump.add_step_mark(Tag::MODEL_START, 1, 0, STREAM, start);
            dump.add_collective(
                &CollectiveSpec::all_reduce(GROUP, 64),
                start + 50 * US..start + MS,
            );
            add_kernels(dump, start + 100 * US..start + 2 * MS);
            dump.add_step_mark(Tag::MODEL_END, 1, 0, STREAM, start + 2 * MS);
            if index == 41 {
                dump.add_mstx_range(7, "eval", 4, start..start + MS);
            }
        }
    });
    let mut device_selection = select_step(20);
    device_selection.devices = vec![1];
    let mut range_selection = Selection::default();
    range_selection.range = Some("eval".into());
    let selections = [select_step(1), select_step(30), device_selection, range_selection];
    assert_equal_rows(&fixture, selections, true);
}

#[test]
fn reads_whole_source_whose_records_are_out_of_order() {
    let setup = DumpConfig { sort_by_time: false, ..create_exact_setup(5) };
    let fixture = Fixture::new(setup, |dump| {
        let kernel = KernelSpec::cube("reordered", "Op");
        let mut tasks = Vec::new();
        for start in (MS..600 * MS).step_by(50 * US as usize) {
            tasks.push((dump.launch_kernel(&kernel, STREAM, start), start));
        }
        tasks.rotate_left(5000);
        for (task, start) in tasks {
            dump.run_kernel(&kernel, task, start..start + 10 * US);
        }
    });
    assert_equal_rows(&fixture, [select_time(100 * MS..101 * MS)], true);
}

#[test]
fn links_whole_dump_if_search_misses_displaced_record() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| add_kernels(dump, MS..600 * MS));
    let selection = select_time(5 * MS..7 * MS);
    assert_equal_rows(&fixture, [selection.clone()], true);

    // Move the node record of the first selected kernel to the end of its file.
    let dump = Dump::open(&fixture.path).unwrap();
    let profile = dump.profile().unwrap();
    let first_kernel = profile.select(&selection).unwrap().kernels().next().unwrap();
    let index = profile.view().kernels().position(|kernel| kernel.times() == first_kernel.times());
    drop(profile);
    let path = fixture.path.join("host/data/aging.compact.node_basic_info.slice_0");
    let mut bytes = std::fs::read(&path).unwrap();
    let record_size = size_of::<NodeBasicRecord>();
    bytes[index.unwrap() * record_size..].rotate_left(record_size);
    std::fs::write(&path, bytes).unwrap();
    assert_equal_rows(&fixture, [selection], false);
}

#[test]
fn links_whole_dump_if_previous_operation_is_not_in_excerpt() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        add_kernels(dump, MS..2 * MS);
        for start in (2 * MS..40 * MS).step_by(50 * US as usize) {
            dump.add_task(TaskType::NOTIFY_RECORD, STREAM, start..start + US);
        }
        add_kernels(dump, 40 * MS..42 * MS);
    });
    assert_equal_rows(&fixture, [select_time(39 * MS..42 * MS)], false);
}

#[test]
fn links_whole_dump_if_task_logs_are_damaged() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| add_kernels(dump, MS..60 * MS));
    let path = fixture.path.join("device_0/data/stars_soc.data.0.slice_0");
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[6400..6464].fill(0);
    std::fs::write(path, bytes).unwrap();
    assert_ne!(fixture.profile().damage(), []);
    assert_equal_rows(&fixture, [select_time(40 * MS..42 * MS)], false);
}

#[test]
fn links_whole_dump_of_other_schedulers() {
    for platform in [1, 15] {
        let fixture = Fixture::write(|parent| {
            GraphScenario::default().write_dump(parent, DumpConfig::new(platform))
        });
        assert_equal_rows(&fixture, [select_step(2)], false);
    }
}

#[test]
fn restricts_views_to_scope() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| add_kernels(dump, MS..10 * MS));
    let dump = Dump::open(&fixture.path).unwrap();
    let profile = dump.profile_selection(&select_time(4 * MS..5 * MS)).unwrap();
    assert_eq!(profile.view().kernels().count(), 20);
    let message = profile.select(&Selection::default()).unwrap_err().to_string();
    assert!(message.contains("cannot select"), "{message}");

    let empty_selection = select_time(50 * MS..51 * MS);
    let error =
        dump.profile_selection(&empty_selection).unwrap().select(&empty_selection).unwrap_err();
    let expected = fixture.profile().select(&empty_selection).unwrap_err();
    assert_eq!(error.to_string(), expected.to_string());
}
