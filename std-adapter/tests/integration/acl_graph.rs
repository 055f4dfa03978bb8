//! Tests captured graphs and the other records that describe the tasks of a graph.

use crate::common::{ExportedFiles, Fixture, create_exact_setup};
use ascprof_benches::synth::{
    self, CollectiveSpec, CommunicatorSpec, KernelSpec, SubmittedTask, TaskType, create_tensor,
};
use ascprof_core::code::{ReportLevel, TensorDataType};
use ascprof_core::record::NO_ID;
use ascprof_core::record::capture::CaptureStreamRecord;
use ascprof_core::record::host::NodeAttrRecord;
use ascprof_core::record::track::{BlockCountBody, Tag, track_type};
use ascprof_std::damage::Loss;

/// The user's stream, and the one that the runtime captures it into.
const ORIGINAL_STREAM: u16 = 2;
const GRAPH_STREAM: u16 = 40;

const MATMUL: KernelSpec<'_> = KernelSpec::cube("MatMul_1", "MatMul");

fn report_capture(dump: &mut synth::DumpWriter, status: u16, model: u16, time: u64) {
    dump.host.write_capture_stream(status, model, ORIGINAL_STREAM, GRAPH_STREAM, time);
}

/// Reports a kernel as the runtime does for a graph that was captured before collection began.
fn report_captured_kernel(
    dump: &mut synth::DumpWriter,
    kernel: &KernelSpec<'_>,
    model: u32,
    time: u64,
) -> SubmittedTask {
    let task = dump.enqueue_task(TaskType::CUBE, GRAPH_STREAM, "binary_0", time, time);
    dump.host.write_captured_operator(kernel, model, task, time);
    task
}

/// Returns `columns` of each `op_summary` row, joined with `|`.
fn read_summary_rows(output: &ExportedFiles, columns: &[&str]) -> Vec<String> {
    let mut rows = Vec::new();
    for row in output.read_csv("op_summary") {
        let values: Vec<_> = columns.iter().map(|&name| &*row[name]).collect();
        rows.push(values.join("|"));
    }
    rows
}

#[test]
fn exports_model_and_runtime_descriptions_of_replayed_graph() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let tensors = [create_tensor(TensorDataType::FLOAT16, &[8, 16]); 4];
        let short =
            KernelSpec { inputs: &tensors[..2], outputs: &tensors[..1], uses_hf32: true, ..MATMUL };
        let long = KernelSpec { name: "Concat_1", op_type: "Concat", inputs: &tensors, ..short };
        report_capture(dump, CaptureStreamRecord::STARTED, 7, 1_000);
        let tasks = [
            report_captured_kernel(dump, &short, 7, 2_000),
            report_captured_kernel(dump, &long, 7, 3_000),
        ];
        for start in [100_000, 200_000] {
            dump.run_kernel(&short, tasks[0], start..start + 10_000);
            dump.run_kernel(&long, tasks[1], start + 20_000..start + 25_000);
        }
        dump.add_kernel(&KernelSpec::vector("Add_1", "Add"), ORIGINAL_STREAM, 300_000..301_000);
    });
    let columns = ["Model ID", "Op Name", "OP Type", "Block Num", "HF32 Eligible", "Input Shapes"];
    let matmul = r#"7|MatMul_1|MatMul|8|YES|"8,16;8,16""#;
    let concat = r#"7|Concat_1|Concat|8|YES|"8,16;8,16;8,16;8,16""#;
    let eager = "4294967295|Add_1|Add|8|NO|N/A";
    assert_eq!(
        read_summary_rows(&fixture.export(), &columns),
        [matmul, concat, matmul, concat, eager]
    );
    assert_eq!(fixture.profile().damage(), []);
}

#[test]
fn distinguishes_graphs_that_reuse_task_ids() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        for (model, name, time) in [(7, "First", 100_000), (8, "Second", 200_000)] {
            report_capture(dump, CaptureStreamRecord::STARTED, model, time);
            let task = report_captured_kernel(
                dump,
                &KernelSpec { name, ..MATMUL },
                model.into(),
                time + 1_000,
            );
            dump.run_kernel(&MATMUL, task, time + 20_000..time + 30_000);
            report_capture(dump, CaptureStreamRecord::DESTROYED, model, time + 40_000);
            dump.destroy_stream(GRAPH_STREAM, time + 50_000);
        }
        // The stream id is reused outside any graph.
        let task = dump.enqueue_task(TaskType::CUBE, GRAPH_STREAM, "binary_1", 300_000, 310_000);
        dump.run_kernel(&MATMUL, task, 310_000..320_000);
    });
    assert_eq!(
        read_summary_rows(&fixture.export(), &["Model ID", "Task ID", "Op Name"]),
        ["7|1|First", "8|1|Second", "4294967295|1|binary_1"]
    );
}

#[test]
fn assigns_captured_collective_to_model_of_its_graph() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let group =
            CommunicatorSpec { name: "world", rank: 0, rank_count: 2, stream: GRAPH_STREAM };
        let collective =
            CollectiveSpec { uses_contexts: true, ..CollectiveSpec::all_reduce(group, 1_000) };
        for (model, time) in [(7, 100_000), (8, 200_000)] {
            report_capture(dump, CaptureStreamRecord::STARTED, model, time);
            let tasks = dump.launch_collective(&collective, time + 20_000..time + 30_000);
            for start in [time + 20_000, time + 40_000] {
                dump.run_collective(&collective, &tasks, start..start + 10_000);
            }
            report_capture(dump, CaptureStreamRecord::DESTROYED, model, time + 60_000);
            dump.destroy_stream(GRAPH_STREAM, time + 70_000);
        }
    });
    let output = fixture.export();
    assert_eq!(output.column("op_summary", "Model ID"), ["7", "7", "8", "8"]);
    let names = output.column("op_summary", "Op Name");
    let suffixes = Vec::from_iter(names.iter().map(|name| &name[name.len() - 3..]));
    assert_eq!(suffixes, ["0_1", "0_2", "1_1", "1_2"]);
}

#[test]
fn exports_captured_range_once_per_replay() {
    for (tag, version) in [(Tag::MSTX, "8.5.0"), (Tag::MSTX_RANGE, "9.1.0")] {
        let mut setup = create_exact_setup(5);
        setup.info_overrides.insert("cannVersion".into(), version.into());
        let fixture = Fixture::new(setup, |dump| {
            report_capture(dump, CaptureStreamRecord::STARTED, 7, 1_000);
            let edges = [10_000, 20_000].map(|time| dump.launch_step_mark(tag, GRAPH_STREAM, time));
            dump.host.write_mstx(1, "default", "attention", 4_000..15_000);
            for (start, duration) in [(100_000, 30_000), (200_000, 40_000)] {
                dump.run_step_mark(edges[0], tag, NO_ID.into(), 1, start);
                dump.run_step_mark(edges[1], tag, NO_ID.into(), 1, start + duration);
            }
        });
        let events = fixture.export().events("Ascend Hardware", "X");
        let ranges = events.iter().filter(|event| event["name"] == "attention");
        let micros = Vec::from_iter(ranges.map(|range| range["dur"].as_f64()));
        assert_eq!(micros, [Some(30.0), Some(40.0)], "{version}");
    }
}

#[test]
fn skips_only_damaged_bytes_among_variable_length_records() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        dump.host.retention = synth::Retention::Unaging;
        dump.host.append_bytes("variable.capture_op_info", &[0x5a_u8; 13]);
        let long =
            KernelSpec { inputs: &[create_tensor(TensorDataType::FLOAT, &[4]); 5], ..MATMUL };
        let task = report_captured_kernel(dump, &long, 7, 2_000);
        dump.run_kernel(&long, task, 100_000..110_000);
    });
    assert_eq!(read_summary_rows(&fixture.export(), &["Model ID", "Op Name"]), ["7|MatMul_1"]);
    let profile = fixture.profile();
    let losses = Vec::from_iter(profile.damage().iter().map(|damage| (damage.loss, damage.count)));
    assert_eq!(losses, [(Loss::SkippedBytes, 13)]);
}

#[test]
fn uses_block_counts_reported_by_device() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let task = dump.add_kernel(&MATMUL, ORIGINAL_STREAM, 100_000..110_000);
        let stream = task.stream.into();
        let task = (task.id as u16).into();
        let count = BlockCountBody {
            stream_id: stream,
            task_id: task,
            block_count: 20.into(),
            mix_ratio: 2.into(),
            reserved: [0; 16],
        };
        dump.device().write_track_record(
            track_type::BLOCK_COUNT,
            zerocopy::transmute!(count),
            99_000,
        );
        // The same operator under the same ids, in a later batch.
        dump.destroy_stream(ORIGINAL_STREAM, 150_000);
        dump.add_kernel(&MATMUL, ORIGINAL_STREAM, 200_000..210_000);
    });
    assert_eq!(
        read_summary_rows(&fixture.export(), &["Block Num", "Mix Block Num"]),
        ["20|40", "8|0"]
    );
}

#[test]
fn shows_physical_streams_of_logical_stream_in_one_row() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        dump.host.write_logic_stream(3, &[10, 11], 1_000);
        for (stream, start) in [(10, 100_000), (11, 200_000), (12, 300_000)] {
            dump.add_kernel(&MATMUL, stream, start..start + 10_000);
        }
    });
    let events = fixture.export().events("Ascend Hardware", "X");
    let rows =
        events.iter().map(|task| format!("{} {}", task["tid"], task["args"]["Physic Stream Id"]));
    assert_eq!(Vec::from_iter(rows), ["3 10", "3 11", "12 12"]);
}

#[cfg(feature = "sqlite")]
#[test]
fn exports_operator_attributes() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        dump.add_kernel(&MATMUL, ORIGINAL_STREAM, 100_000..110_000);
        let [name, attributes] =
            [MATMUL.name, "transpose:true"].map(|text| dump.host.dictionaries.intern_string(text));
        // The time at which the kernel's other descriptions are reported.
        let time = dump.host.current_time - 2_490;
        dump.host.write_record(ReportLevel::NODE, "node_attr_info", time, |header| {
            NodeAttrRecord {
                header,
                name_hash: name.into(),
                attributes_hash: attributes.into(),
                ..Default::default()
            }
        });
    });
    let sql = "SELECT value FROM COMPUTE_TASK_INFO JOIN STRING_IDS ON id = attrInfo";
    assert_eq!(fixture.export().query(sql), ["transpose:true"]);
}
