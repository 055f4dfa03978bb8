//! The files of an export.

use std::collections::BTreeMap;
use std::io::Read;

use crate::common::{ExportedFiles, Fixture, create_exact_setup};
use ascprof_benches::synth::scenario::{GraphScenario, StepMarkScenario, TrainingScenario};
use ascprof_benches::synth::{DumpConfig, KernelSpec};
use ascprof_std::core::record::track::Tag;
use ascprof_std::{Export, Format, Selection};
use serde_json::Value;

fn create_training_dump(setup: DumpConfig) -> Fixture {
    Fixture::write(|parent| {
        TrainingScenario { step_count: 4, layer_count: 20, ..TrainingScenario::default() }
            .write_dump(parent, setup)
    })
}

fn export_with_options(
    fixture: &Fixture,
    configure: impl FnOnce(&mut Export<'_>),
) -> ExportedFiles {
    let mut export = Export::default();
    configure(&mut export);
    fixture.export_with(&export, &Selection::default())
}

fn export_on_threads(fixture: &Fixture, thread_count: usize) -> BTreeMap<String, Vec<u8>> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
    pool.install(|| fixture.export().contents())
}

fn is_data_event(event: &Value) -> bool {
    event["ph"] != "M"
}

fn parse_nanos(micros: &str) -> i64 {
    micros.replace('.', "").parse().unwrap()
}

#[test]
fn output_is_independent_of_thread_count_and_input_slicing() {
    let unsliced = create_training_dump(DumpConfig::new(5));
    let setup = DumpConfig {
        slice_bytes: 5001,
        splits_records: true,
        has_done_markers: false,
        ..DumpConfig::new(5)
    };
    let sliced = create_training_dump(setup);
    let expected = export_on_threads(&unsliced, 1);
    assert!(expected.contains_key("op_summary_20260101000000.csv"));
    // `assert_eq!` would print megabytes.
    assert!(export_on_threads(&unsliced, 7) == expected);
    assert!(export_on_threads(&sliced, 2) == expected);
}

#[test]
fn writes_only_requested_formats() {
    let exported = export_with_options(&create_training_dump(DumpConfig::new(5)), |export| {
        export.formats = &[Format::Timeline]
    });
    let names = [
        "msprof_20260101000000.json",
        "msprof_tx_20260101000000.json",
        "step_trace_20260101000000.json",
    ];
    assert_eq!(Vec::from_iter(exported.contents().into_keys()), names);
}

#[test]
fn step_trace_reports_missing_phases_as_absent() {
    let marks = [
        (0, 100),
        (2, 110),
        (10_000, 120),
        (10_001, 135),
        (3, 160),
        (4, 200),
        (1, 201),
        (0, 300),
        (2, 330),
        (4, 390),
    ];
    let exported = Fixture::new(create_exact_setup(5), |dump| {
        for (tag, micros) in marks {
            dump.add_step_mark(Tag(tag), 1, 0, 2, micros * 1000);
        }
    })
    .export();
    let columns = [
        "Iteration Time(us)",
        "FP to BP Time(us)",
        "Iteration Refresh(us)",
        "Data Aug Bound(us)",
        "Reduce Duration(us)",
    ];
    let rows = exported.read_csv("step_trace");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| columns.map(|column| &*row[column]))),
        [["100.000", "50.000", "40.000", "N/A", "15.000"], ["90.000", "N/A", "N/A", "130.000", ""]]
    );
    let slices = exported.timeline("step_trace").into_iter().filter(|event| event["ph"] == "X");
    let names: Vec<_> = slices.map(|event| event["name"].clone()).collect();
    assert_eq!(
        names,
        ["Iteration 1", "FP_BP Time 1", "Iteration Refresh 1", "Reduce_1_0", "Iteration 2"]
    );
}

#[test]
fn flow_connects_each_launch_to_its_kernel() {
    let exported =
        Fixture::write(|parent| GraphScenario::default().write_dump(parent, DumpConfig::new(5)))
            .export();
    let flow_starts = exported.events("CANN", "s");
    let kernels = exported.events("Ascend Hardware", "X");
    let flow_ends = exported.events("Ascend Hardware", "f");
    assert!(flow_ends.len() >= 4 * 20);
    for flow_end in flow_ends {
        assert_eq!(
            flow_starts.iter().filter(|flow_start| flow_start["id"] == flow_end["id"]).count(),
            1
        );
        assert!(
            kernels
                .iter()
                .any(|kernel| ["pid", "tid", "ts"].iter().all(|&key| kernel[key] == flow_end[key]))
        );
    }
}

#[test]
fn op_statistic_aggregates_op_summary_rows() {
    let exported = create_training_dump(create_exact_setup(5)).export();
    let rows = exported.read_csv("op_summary");
    let statistics = exported.read_csv("op_statistic");
    assert!(statistics.len() > 3);
    for statistic in statistics {
        let matching_rows = rows.iter().filter(|row| row["OP Type"] == statistic["OP Type"]);
        let durations: Vec<_> =
            matching_rows.map(|row| parse_nanos(&row["Task Duration(us)"])).collect();
        assert_eq!(statistic["Count"], durations.len().to_string());
        assert_eq!(parse_nanos(&statistic["Total Time(us)"]), durations.iter().sum::<i64>());
        assert_eq!(Some(&parse_nanos(&statistic["Max Time(us)"])), durations.iter().max());
    }
}

#[test]
fn splits_long_table_into_slices_with_headers() {
    let fixture = Fixture::write(|parent| {
        StepMarkScenario { step_count: 2500, seed: 0 }.write_dump(parent, DumpConfig::new(5))
    });
    let expected_rows = fixture.export().read_csv("step_trace");
    let split = export_with_options(&fixture, |export| export.csv_rows = 1000);
    let slices = Vec::from_iter(
        (0..expected_rows.len().div_ceil(1000))
            .map(|index| split.read_csv(&format!("step_trace_slice_{index}"))),
    );
    assert_eq!((slices[0].len(), split.file("step_trace", "csv")), (1000, None));
    assert_eq!(slices.concat(), expected_rows);
}

#[test]
fn json_tables_match_csv_cells() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        for (index, name) in (1..).zip(["plain", "a \"b\",\\\n\u{1}", "last"]) {
            dump.add_kernel(
                &KernelSpec::vector(name, "Op"),
                1,
                index * 10_000..index * 10_000 + 1_500,
            );
        }
    });
    let exported = export_with_options(&fixture, |export| {
        export.formats = &[Format::Csv, Format::Json];
        export.csv_rows = 2;
    });
    for (slice, row_count) in [("op_summary_slice_0", 2), ("op_summary_slice_1", 1)] {
        let objects = exported.timeline(slice);
        let rows = exported.read_csv(slice);
        assert_eq!((objects.len(), rows.len()), (row_count, row_count));
        for (object, row) in objects.iter().zip(rows) {
            assert_eq!(object.as_object().unwrap().len(), row.len());
            assert_eq!(object["Task Duration(us)"], 1.5);
            assert_eq!(object["Task Start Time(us)"], format!("{}\t", row["Task Start Time(us)"]));
            for (name, cell) in row {
                match &object[&name] {
                    Value::String(text) => assert_eq!(text.trim_end_matches('\t'), cell),
                    number => assert_eq!(number.as_f64(), Some(cell.parse().unwrap())),
                }
            }
        }
    }
}

#[test]
fn json_table_keeps_repeated_columns_and_does_not_overwrite_timeline() {
    let tags = [0, 2, 10_000, 10_001, 10_002, 10_003, 3, 4];
    let exported = export_with_options(
        &Fixture::new(create_exact_setup(5), |dump| {
            for (index, tag) in (1..).zip(tags) {
                dump.add_step_mark(Tag(tag), 1, 0, 2, index * index * 1000);
            }
        }),
        |export| export.formats = &[Format::Timeline, Format::Json],
    );
    let files = exported.contents();
    let rows: Value = serde_json::from_slice(&files["step_trace_20260101000001.json"]).unwrap();
    let events: Value = serde_json::from_slice(&files["step_trace_20260101000000.json"]).unwrap();
    let row = &rows[0];
    assert_eq!([&row["Reduce Duration(us)"], &row["Reduce Duration(us)_2"]], [7.0, 11.0]);
    assert_eq!(events[0]["ph"], "M");
}

#[test]
fn timeline_slices_are_complete_and_within_size_limit() {
    let fixture = create_training_dump(DumpConfig::new(5));
    let split = export_with_options(&fixture, |export| {
        export.timeline_bytes = Some(600_000);
        export.gzip = true;
    });
    let mut events = Vec::new();
    let slices: Vec<_> =
        (0..).map_while(|index| split.file(&format!("msprof_slice_{index}"), "json.gz")).collect();
    for path in &slices {
        let mut text = String::new();
        flate2::read::MultiGzDecoder::new(std::fs::File::open(path).unwrap())
            .read_to_string(&mut text)
            .unwrap();
        assert!(text.len() <= 600_000 && text.contains("Ascend Hardware"));
        events.extend(
            serde_json::from_str::<Vec<Value>>(&text).unwrap().into_iter().filter(is_data_event),
        );
    }
    assert!(slices.len() > 2);
    assert!(
        events
            == Vec::from_iter(
                fixture.export().timeline("msprof").into_iter().filter(is_data_event)
            )
    );
}

#[test]
fn replaces_previous_export_and_keeps_other_files() {
    let profile = create_training_dump(DumpConfig::new(5)).profile();
    let directory = tempfile::tempdir().unwrap();
    let mut split = Export::default();
    split.csv_rows = 100;
    split.write(&profile.view(), directory.path()).unwrap();
    let text_directory = directory.path().join("mindstudio_profiler_output");
    std::fs::write(text_directory.join("op_summary_20260102030405.csv"), "msprof's").unwrap();

    let files = Export::default().write(&profile.view(), directory.path()).unwrap();
    assert_eq!(
        text_directory.read_dir().unwrap().count(),
        1 + files.iter().filter(|file| file.path.starts_with(&text_directory)).count()
    );
    assert_eq!(
        std::fs::read(text_directory.join("op_summary_20260102030405.csv")).unwrap(),
        b"msprof's"
    );
}

#[test]
#[cfg(feature = "sqlite")]
fn failed_export_leaves_no_file() {
    let profile = create_training_dump(DumpConfig::new(5)).profile();
    let directory = tempfile::tempdir().unwrap();
    let conflicting_file = directory.path().join("mindstudio_profiler_output");
    std::fs::write(&conflicting_file, "").unwrap();
    assert_eq!(
        Export::default().write(&profile.view(), directory.path()).unwrap_err().path(),
        conflicting_file
    );
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
}

#[test]
#[cfg(feature = "sqlite")]
fn database_passes_integrity_check_and_matches_csv() {
    let exported = create_training_dump(DumpConfig::new(5)).export();
    assert_eq!(exported.query("PRAGMA integrity_check"), ["ok"]);
    let query = "SELECT value FROM TASK JOIN COMPUTE_TASK_INFO USING (globalTaskId) JOIN STRING_IDS ON id = name";
    let kernels = exported
        .read_csv("op_summary")
        .into_iter()
        .filter(|row| row["Task Type"] != "COMMUNICATION");
    assert_eq!(
        exported.query(&format!("{query} ORDER BY startNs")),
        Vec::from_iter(kernels.map(|row| row["Op Name"].clone()))
    );
}
