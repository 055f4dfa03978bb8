//! PyTorch captures: the attribution of device work to ranges, and the exported files.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::common::{ExportedFiles, Fixture, create_exact_setup};
use ascprof_benches::synth::torch::{RangeAttributes, TorchCaptureWriter};
use ascprof_benches::synth::{CollectiveSpec, CommunicatorSpec, DumpConfig, KernelSpec};
use ascprof_std::analysis::torch::{TorchSummary, TorchTotal};
use ascprof_std::answer::{JobSummary, Summary};
use ascprof_std::core::record::system::memory::{ModuleMemoryRecord, NpuMemoryRecord};
use ascprof_std::core::record::torch::{
    FrameworkParseResult, FrameworkRecord, OpMarkRecord, OpRangeRecord, parse_record,
};
use ascprof_std::damage::Loss;
use ascprof_std::dataset::Dataset;
use ascprof_std::{Dump, Export, Format, Job, Selection};
use proptest::prelude::*;
use serde_json::Value;

const US: u64 = 1_000;
const MS: u64 = 1_000_000;
const MAIN_THREAD: u32 = 1003;
const AUTOGRAD_THREAD: u32 = 1040;
const QUEUE_THREAD: u32 = 1020;
const RANGE_FILE: &str = "FRAMEWORK/torch.op_range";

/// Records an operator of 100 us whose launch follows within 300 us. The launch goes through the
/// task queue if the dump's current thread is `QUEUE_THREAD`.
fn record_operator(
    capture: &mut TorchCaptureWriter,
    name: &str,
    start: u64,
    details: RangeAttributes<'_>,
) {
    capture.write_range("launcher", start + 10 * US..start + 90 * US);
    capture.write_range_with_attributes(name, start..start + 100 * US, details);
    capture.dump.host.current_time = start + 20 * US;
    if capture.dump.host.thread_id == QUEUE_THREAD {
        capture.write_queue_request(
            "launcher",
            start + 20 * US..start + 30 * US,
            start + 200 * US..start + 300 * US,
        );
        capture.dump.host.current_time = start + 210 * US;
    } else {
        capture.dump.host.thread_id = capture.thread_id;
    }
}

/// Launches `kernel` at the current host time, and runs it during `interval`.
fn record_kernel(capture: &mut TorchCaptureWriter, kernel: &KernelSpec<'_>, interval: Range<u64>) {
    let task = capture.dump.launch_kernel(kernel, 2, capture.dump.host.current_time + 8 * US);
    capture.dump.run_kernel(kernel, task, interval);
}

/// Writes steps 7 and 8 of rank 3, each with a matrix product, its backward pass and an all-reduce.
fn write_training_capture(
    parent: &Path,
    level: u8,
    launching_thread: u32,
) -> std::io::Result<PathBuf> {
    let mut capture = TorchCaptureWriter::create(
        parent,
        DumpConfig { rank: Some(3), level, ..create_exact_setup(5) },
    )?;
    capture.dump.host.thread_id = launching_thread;
    for (step, start) in [(7, MS), (8, 11 * MS)] {
        let texts = [
            (OpRangeRecord::SHAPES_TAG, "2,3;3,4"),
            (OpRangeRecord::STACK_TAG, "a.py(1): f;b.py(2): g"),
        ];
        let forward = RangeAttributes {
            sequence_number: Some(step),
            tagged_strings: &texts,
            ..RangeAttributes::default()
        };
        capture.write_python_call("Linear######1", start + 900 * US..start + 1200 * US);
        record_operator(&mut capture, "aten::mm", start + MS, forward);
        record_kernel(
            &mut capture,
            &KernelSpec::cube("mm", "MatMul"),
            start + 2 * MS..start + 2500 * US,
        );
        capture.write_memory_event(0x1000, step << 20, start + 1005 * US);

        capture.thread_id = AUTOGRAD_THREAD;
        record_operator(&mut capture, "aten::mul", start + 3 * MS, RangeAttributes::default());
        record_kernel(
            &mut capture,
            &KernelSpec::vector("mul", "Mul"),
            start + 4 * MS..start + 4200 * US,
        );
        let backward = RangeAttributes { is_backward: true, tagged_strings: &[], ..forward };
        capture.write_range_with_attributes(
            "MmBackward0",
            start + 2900 * US..start + 3200 * US,
            backward,
        );
        capture.thread_id = MAIN_THREAD;
        capture.write_range("backward", start + 2800 * US..start + 3300 * US);
        capture.write_memory_event(0x1000, -(step << 20), start + 3400 * US);

        record_operator(
            &mut capture,
            "c10d::allreduce_",
            start + 5 * MS,
            RangeAttributes::default(),
        );
        let launch_time =
            start + if launching_thread == QUEUE_THREAD { 5280 * US } else { 5080 * US };
        let world = CommunicatorSpec { name: "world", rank: 3, rank_count: 4, stream: 8 };
        let all_reduce = CollectiveSpec::all_reduce(world, 1024);
        let tasks =
            capture.dump.launch_collective(&all_reduce, launch_time..launch_time + 100 * US);
        capture.dump.run_collective(&all_reduce, &tasks, start + 6 * MS..start + 6100 * US);
        capture.write_garbage_collection(start + 7 * MS..start + 8 * MS);
        capture.write_range(&format!("ProfilerStep#{step}"), start..start + 9 * MS);
    }
    capture.finish()
}

#[test]
fn selects_device_work_of_record_function_range() {
    let profile = create_training_fixture().profile();
    let mut selection = Selection::default();
    selection.range = Some("backward".into());
    let view = profile.select(&selection).unwrap();
    assert_eq!(view.kernels().map(|kernel| kernel.name().unwrap()).collect::<Vec<_>>(), ["mul"; 2]);

    selection.range = Some("forward".into());
    let message = profile.select(&selection).unwrap_err().to_string();
    assert!(message.ends_with("ProfilerStep#8, backward"), "{message}");
}

fn create_training_fixture() -> Fixture {
    Fixture::write(|parent| write_training_capture(parent, 1, QUEUE_THREAD))
}

/// Returns `columns` of each row of the CSV file `stem`, joined by `|`.
fn read_rows(exported: &ExportedFiles, stem: &str, columns: &[&str]) -> Vec<String> {
    let mut rows = Vec::new();
    for row in exported.read_csv(stem) {
        let values: Vec<&str> = columns.iter().map(|&name| &*row[name]).collect();
        rows.push(values.join("|"));
    }
    rows
}

fn read_device_times(exported: &ExportedFiles) -> Vec<String> {
    let columns = ["Name", "Device Self Duration(us)", "Device Total Duration(us)"];
    read_rows(exported, "operator_details", &columns)
}

const EXPECTED_STEP_DEVICE_TIMES: [&str; 8] = [
    "aten::mm|0.000|500.000",
    "launcher|500.000|500.000",
    "backward|0.000|200.000",
    "MmBackward0|0.000|200.000",
    "aten::mul|0.000|200.000",
    "launcher|200.000|200.000",
    "c10d::allreduce_|0.000|100.000",
    "launcher|100.000|100.000",
];

#[test]
fn attributes_device_time_to_ranges_with_and_without_task_queue() {
    for (level, thread) in [(1, QUEUE_THREAD), (1, MAIN_THREAD), (0, QUEUE_THREAD)] {
        let exported =
            Fixture::write(|parent| write_training_capture(parent, level, thread)).export();
        assert_eq!(
            read_device_times(&exported),
            EXPECTED_STEP_DEVICE_TIMES.repeat(2),
            "{level} {thread}"
        );
        assert_eq!(exported.column("kernel_details", "Step Id"), ["7", "7", "7", "8", "8", "8"]);
    }
}

#[test]
fn writes_torch_npu_files_instead_of_msprof_files() {
    let exported = create_training_fixture().export();
    let mut expected = vec![
        "analyse.done",
        "api_statistic.csv",
        "communication.json",
        "communication_matrix.json",
        "kernel_details.csv",
        "memory_record.csv",
        "op_statistic.csv",
        "operator_details.csv",
        "operator_memory.csv",
        "profiler_info_3.json",
        "step_trace_time.csv",
        "task_time.csv",
        "trace_view.json",
    ];
    if cfg!(feature = "sqlite") {
        expected.extend(["analysis.db", "ascend_pytorch_profiler_3.db"]);
    }
    expected.sort_unstable();
    let file_names: Vec<_> = exported.contents().into_keys().collect();
    assert_eq!(file_names, expected);

    let columns = ["Input Shapes", "Call Stack", "Host Self Duration(us)"];
    let first = &read_rows(&exported, "operator_details", &columns)[0];
    assert_eq!(first, "2,3;\r\n3,4|a.py(1): f;\r\nb.py(2): g|20.000");
    let columns = ["Step", "Computing", "Communication", "Free", "Stage", "Preparing"];
    let expected = [7, 8].map(|step| format!("{step}|700.000|100.000|3300.000|4100.000|2000.000"));
    assert_eq!(read_rows(&exported, "step_trace_time", &columns), expected);
    let blocks = read_rows(&exported, "operator_memory", &["Name", "Size(KB)", "Duration(us)"]);
    assert_eq!(blocks, ["aten::mm|7168.0|2395.000", "aten::mm|8192.0|2395.000"]);

    let steps: Value = serde_json::from_slice(&exported.contents()["communication.json"]).unwrap();
    let total = &steps["step8"]["collective"]["Total Op Info"]["Communication Time Info"];
    assert_eq!(total["Elapse Time(ms)"], 0.1);
}

/// Returns the name, up to `__`, of the slice that starts at `flow_event`.
fn find_slice_name<'a>(events: &'a [Value], flow_event: &Value) -> &'a str {
    let slice = events.iter().find(|event| {
        event["ph"] == "X" && ["pid", "tid", "ts"].iter().all(|&key| event[key] == flow_event[key])
    });
    slice.unwrap()["name"].as_str().unwrap().split("__").next().unwrap()
}

/// Returns `SOURCE > TARGET` for each flow of `category`.
fn describe_flows(events: &[Value], category: &str) -> Vec<String> {
    let flow_events = events.iter().filter(|event| event["cat"] == category);
    let starts: Vec<_> = flow_events.clone().filter(|event| event["ph"] == "s").collect();
    let ends: Vec<_> = flow_events.filter(|event| event["ph"] == "f").collect();
    assert_eq!(starts.len(), ends.len());
    let mut flows = Vec::new();
    for start in starts {
        let end = ends.iter().find(|end| end["id"] == start["id"]).unwrap();
        flows.push(format!(
            "{} > {}",
            find_slice_name(events, start),
            find_slice_name(events, end)
        ));
    }
    flows
}

fn count_events(events: &[Value], name: &str) -> usize {
    events.iter().filter(|event| event["name"] == name).count()
}

#[test]
fn every_flow_connects_two_slices() {
    let events = create_training_fixture().export().timeline("trace_view");
    assert_eq!(describe_flows(&events, "fwdbwd"), ["aten::mm > MmBackward0"; 2]);
    let queue_flows = describe_flows(&events, "async_task_queue");
    assert_eq!(queue_flows, ["Enqueue@launcher > Dequeue@launcher"; 6]);
    let targets = ["mm", "mul", "mm", "mul", "hcom_allReduce", "hcom_allReduce"];
    let expected = targets.map(|target| format!("launcher > {target}"));
    assert_eq!(describe_flows(&events, "async_npu"), expected);
    assert_eq!(count_events(&events, "nn.Module: Linear_0"), 2);
}

#[cfg(feature = "sqlite")]
#[test]
fn database_links_range_to_kernel_and_call_stack() {
    let exported = create_training_fixture().export();
    let database = "ascend_pytorch_profiler_3";
    let kernels = exported.query_in(database,
        "SELECT value FROM PYTORCH_API api JOIN CONNECTION_IDS link ON link.id = api.connectionId
        JOIN TASK ON TASK.connectionId = link.connectionId JOIN COMPUTE_TASK_INFO info USING (globalTaskId)
        JOIN STRING_IDS text ON text.id = info.name ORDER BY api.startNs",
    );
    assert_eq!(kernels, ["mm", "mul", "mm", "mul"]);
    let frames = exported.query_in(database,
        "SELECT stackDepth, value FROM PYTORCH_API JOIN PYTORCH_CALLCHAINS chain ON chain.id = callchainId
        JOIN STRING_IDS text ON text.id = stack WHERE sequenceNumber = 7 ORDER BY 1",
    );
    assert_eq!(frames, ["0|a.py(1): f", "1|b.py(2): g"]);
    assert_eq!(exported.query_in(database, "SELECT * FROM RANK_DEVICE_MAP"), ["3|0"]);
    let steps = exported.query_in("analysis", "SELECT step, free, stage FROM StepTraceTime");
    assert_eq!(steps, ["7|3300|4100", "8|3300|4100"]);
}

fn summarize_torch(fixture: &Fixture) -> Option<TorchSummary> {
    JobSummary::merge(vec![Summary::of(&fixture.profile().view())]).torch
}

fn format_totals(totals: &[TorchTotal]) -> Vec<String> {
    totals
        .iter()
        .map(|total| format!("{} {} {}", total.name, total.count, total.total_ns))
        .collect()
}

#[test]
fn attributes_backward_pass_to_module() {
    let totals = summarize_torch(&create_training_fixture()).unwrap();
    let operators = ["aten::mm 2 1000000", "aten::mul 2 400000", "launcher 2 200000"];
    assert_eq!(format_totals(&totals.operators), operators);
    assert_eq!(format_totals(&totals.modules), ["Linear 4 1400000"]);
    let peaks: Vec<_> = totals.memory.iter().map(|peak| peak.allocated_bytes).collect();
    assert_eq!(peaks, [8 << 20]);
}

#[test]
fn derives_tables_from_the_correct_msprof_columns() {
    let fixture = Fixture::write(|parent| {
        let mut capture = TorchCaptureWriter::create(parent, create_exact_setup(5))?;
        capture.dump.host.current_time = MS;
        record_kernel(&mut capture, &KernelSpec::cube("mm", "MatMul"), 2 * MS..2500 * US);
        let usage = NpuMemoryRecord {
            ddr_bytes: (1 << 20).into(),
            hbm_bytes: (2 << 20).into(),
            ..NpuMemoryRecord::default()
        };
        capture.dump.device().append_bytes("npu_mem.data", &usage);
        let time = capture.dump.host.convert_to_ticks(MS).into();
        let module_usage = ModuleMemoryRecord {
            time,
            reserved_bytes: (4 << 20).into(),
            ..ModuleMemoryRecord::default()
        };
        capture.dump.device().append_bytes("npu_module_mem.data", &module_usage);
        capture.finish()
    });
    let exported = fixture.export();
    let columns = ["Name", "Type", "Accelerator Core", "Duration(us)", "Wait Time(us)"];
    assert_eq!(
        read_rows(&exported, "kernel_details", &columns),
        ["mm|MatMul|AI_CORE|500.000|0.000"]
    );
    let columns = ["Component", "Total Reserved(MB)", "Device Type"];
    assert_eq!(read_rows(&exported, "memory_record", &columns), ["APP|3.0|NPU:0"]);
    assert_eq!(exported.column("npu_module_mem", "Total Reserved(MB)"), ["4.0"]);
}

#[test]
fn selects_profiler_step() {
    let mut selection = Selection::default();
    selection.steps = Some(8..=8);
    let exported = create_training_fixture().export_with(&Export::default(), &selection);
    assert_eq!(read_device_times(&exported), EXPECTED_STEP_DEVICE_TIMES);
    assert_eq!(exported.column("kernel_details", "Step Id"), ["8"; 3]);
    assert_eq!(exported.column("step_trace_time", "Step"), ["8"]);
    assert_eq!(exported.column("operator_memory", "Size(KB)"), ["8192.0"]);
    let events = exported.timeline("trace_view");
    let names = ["nn.Module: Linear_0", "ProfilerStep#7", "ProfilerStep#8"];
    assert_eq!(names.map(|name| count_events(&events, name)), [1, 0, 1]);
}

#[test]
fn export_replaces_only_files_of_previous_export() {
    let fixture = create_training_fixture();
    let profile = fixture.profile();
    let output_directory = fixture.path.join(ascprof_std::torch::OUTPUT_DIRECTORY);
    let mut sliced = Export::default();
    sliced.gzip = true;
    sliced.csv_rows = 2;
    sliced.write(&profile.view(), &fixture.path).unwrap();
    let last_slice = output_directory.join("kernel_details_slice_2.csv");
    assert_eq!(fs::read_to_string(&last_slice).unwrap().lines().count(), 3);
    fs::write(output_directory.join("notes.csv"), "user data").unwrap();
    let written = Export::default().write(&profile.view(), &fixture.path).unwrap();
    assert!(!last_slice.exists());
    assert_eq!(fs::read_to_string(output_directory.join("notes.csv")).unwrap(), "user data");
    assert_eq!(output_directory.read_dir().unwrap().count(), written.len() + 1);
}

#[test]
fn exports_capture_without_framework_directory() {
    let npu_only = create_training_fixture();
    fs::remove_dir_all(npu_only.path.join("FRAMEWORK")).unwrap();
    assert!(summarize_torch(&npu_only).is_none());
    let exported = npu_only.export();
    assert_eq!(exported.column("kernel_details", "Name").len(), 6);
    assert_eq!(read_rows(&exported, "step_trace_time", &["Step", "Computing"]), ["|1400.000"]);
}

#[test]
fn exports_capture_without_dump() {
    let complete = create_training_fixture().export();
    let cpu_only = create_training_fixture();
    let dump = cpu_only.profile().dump().primary_directory().path().parent().unwrap().to_owned();
    fs::remove_dir_all(dump).unwrap();
    let exported = cpu_only.export();
    assert_eq!(exported.read_csv("operator_memory"), complete.read_csv("operator_memory"));
    assert_eq!(read_device_times(&exported)[0], "aten::mm|0.000|0.000");
    let mut full_window = Selection::default();
    full_window.window = Some(std::time::Duration::ZERO..std::time::Duration::from_secs(60));
    let selected = cpu_only.export_with(&Export::default(), &full_window);
    assert_eq!(selected.read_csv("operator_details"), exported.read_csv("operator_details"));
}

#[test]
fn job_destination_is_capture_directory() {
    let fixture = create_training_fixture();
    let parent = fixture.path.parent().unwrap();
    let other =
        TorchCaptureWriter::create(parent, DumpConfig { rank: Some(4), ..create_exact_setup(5) })
            .unwrap();
    let other = other.finish().unwrap();
    let job = Job::open(parent, &Selection::default()).unwrap();
    let results = job.process_dumps(1.try_into().unwrap(), |dump| {
        Ok((dump.rank(), job.resolve_output_directory(dump, None)))
    });
    let destinations: Vec<_> = results.unwrap().into_iter().map(Result::unwrap).collect();
    assert_eq!(destinations, [(Some(3), fixture.path.clone()), (Some(4), other)]);
}

#[test]
fn skips_only_damaged_records() {
    let fixture = create_training_fixture();
    let path = fixture.path.join(RANGE_FILE);
    let mut bytes = fs::read(&path).unwrap();
    // The first record gets an invalid length, and the last is truncated.
    bytes[5] = 0xff;
    bytes.pop();
    fs::write(&path, bytes).unwrap();
    fs::write(fixture.path.join("profiler_info_3.json"), "{").unwrap();

    let profile = fixture.profile();
    let losses: Vec<_> =
        profile.damage().iter().map(|damage| (damage.loss, damage.count)).collect();
    assert_eq!(losses, [(Loss::SkippedBytes, 78 + 83), (Loss::SkippedBytes, 1)]);
    assert_eq!(profile.dump().rank(), Some(3));
    let times = read_device_times(&fixture.export());
    assert_eq!((times.len(), &*times[0]), (15, "aten::mm|500.000|500.000"));
}

#[test]
fn links_queue_records_in_reverse_order() {
    let fixture = Fixture::write(|parent| write_training_capture(parent, 1, QUEUE_THREAD));
    let expected = read_device_times(&fixture.export());
    let path = fixture.path.join("FRAMEWORK/torch.op_mark");
    let bytes = fs::read(&path).unwrap();
    let mut records = Vec::new();
    let mut rest = &bytes[..];
    while let FrameworkParseResult::Record(.., after) =
        parse_record::<OpMarkRecord>(rest, &OpMarkRecord::LAYOUTS[0])
    {
        records.insert(0, &rest[..rest.len() - after.len()]);
        rest = after;
    }
    assert_eq!(records.len(), 24);
    fs::write(&path, records.concat()).unwrap();
    let exported = fixture.export();
    assert_eq!(read_device_times(&exported), expected);
    let events = exported.timeline("trace_view");
    assert_eq!(events.iter().filter(|event| event["cat"] == "dequeue").count(), 6);
}

#[test]
fn reads_record_longer_than_read_size() {
    let stack = "frame".repeat(200_000);
    let fixture = Fixture::write(|parent| {
        let mut capture = TorchCaptureWriter::create(parent, create_exact_setup(5))?;
        let details = RangeAttributes {
            tagged_strings: &[(OpRangeRecord::STACK_TAG, &stack)],
            ..RangeAttributes::default()
        };
        for start in [MS, 2 * MS, 3 * MS] {
            capture.write_range_with_attributes("deep", start..start + US, details);
        }
        capture.finish()
    });
    assert_eq!(fixture.export().column("operator_details", "Call Stack"), [&*stack; 3]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn corrupted_framework_files_keep_kernels_and_valid_trace(
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..24),
    ) {
        let fixture = create_training_fixture();
        for entry in fixture.path.join("FRAMEWORK").read_dir().unwrap() {
            let path = entry.unwrap().path();
            let mut bytes = fs::read(&path).unwrap();
            for (index, byte) in &edits {
                *index.get_mut(&mut bytes) = *byte;
            }
            fs::write(path, bytes).unwrap();
        }
        let exported = fixture.export();
        prop_assert_eq!(exported.read_csv("kernel_details").len(), 6);
        prop_assert!(exported.timeline("trace_view").iter().any(|event| event["name"] == "mm"));
        prop_assert!(summarize_torch(&fixture).is_some());
    }
}

/// Returns the torch totals, the step times, and the counts of the host's tables.
fn describe_dataset(dataset: &dyn Dataset) -> impl PartialEq + std::fmt::Debug + use<> {
    let steps = dataset.list_devices()[0].steps().unwrap();
    let steps: Vec<_> = steps.iter().map(|step| (step.number, step.time_range)).collect();
    let row_counts = [
        dataset.torch_ops().unwrap().iter().count(),
        dataset.queue_requests().unwrap().iter().count(),
        dataset.garbage_collections().unwrap().iter().count(),
        dataset.allocations().unwrap().iter().count(),
    ];
    let torch = JobSummary::merge(vec![Summary::of(dataset)]).torch.unwrap();
    (serde_json::to_value([torch.operators, torch.modules]).unwrap(), steps, row_counts)
}

#[test]
fn imported_export_has_same_torch_rows_as_capture() {
    let directory = tempfile::tempdir().unwrap();
    let capture = write_training_capture(directory.path(), 1, QUEUE_THREAD).unwrap();
    let profile = Dump::open(capture).unwrap().profile().unwrap();
    let selection = Selection::default();
    for formats in [Format::DEFAULT, &[Format::Csv, Format::Timeline]] {
        let output = tempfile::tempdir().unwrap();
        let mut export = Export::default();
        export.formats = formats;
        export.write(&profile.view(), output.path()).unwrap();

        let job = Job::open(output.path(), &selection).unwrap();
        let [Ok(input)] = job.inputs() else { panic!("{job:?}") };
        assert_eq!(input.rank(), Some(3));
        let loaded = input.load(&selection).unwrap();
        let actual = loaded.with_dataset(&selection, describe_dataset).unwrap();
        assert_eq!(actual, describe_dataset(&profile.view()), "{formats:?}");
    }
}
