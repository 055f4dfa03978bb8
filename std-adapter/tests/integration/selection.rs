//! Selecting a part of a run.

use std::time::Duration;

use crate::common::{Fixture, create_exact_setup};
use ascprof_benches::synth::scenario::TrainingScenario;
use ascprof_benches::synth::system::Sampler;
use ascprof_benches::synth::{DumpConfig, KernelSpec};
use ascprof_std::core::code::ReportLevel;
use ascprof_std::core::record::track::Tag;
use ascprof_std::{Export, Selection};

const MS: u64 = 1_000_000;

type ConfigureSelection = fn(&mut Selection);

fn create_selection(configure: impl FnOnce(&mut Selection)) -> Selection {
    let mut selection = Selection::default();
    configure(&mut selection);
    selection
}

/// Models 1 and 2 alternate, with one kernel in each 10 ms. The second kernel is in an mstx range.
fn write_two_models() -> Fixture {
    Fixture::new(
        DumpConfig { rank: Some(3), device_ids: vec![0, 1], ..create_exact_setup(5) },
        |dump| {
            for (index, name) in (0..).zip(["a1", "b1", "a2", "b2", "a3"]) {
                let model = 1 + index % 2;
                let start = (1 + 10 * index) * MS;
                dump.add_step_mark(Tag::MODEL_START, model, 0, 2, start);
                let range_start = (index == 1).then(|| dump.add_mstx_boundary(9, 2, start + MS));
                dump.add_kernel(&KernelSpec::cube(name, "Op"), 2, start + 2 * MS..start + 3 * MS);
                if let Some(range_start) = range_start {
                    let range_end = dump.add_mstx_boundary(9, 2, start + 4 * MS);
                    dump.host.write_mstx(9, "default", "eval", range_start..range_end);
                }
                dump.add_step_mark(Tag::MODEL_END, model, 0, 2, start + 5 * MS);
            }
            dump.select_device(1);
            dump.add_kernel(&KernelSpec::cube("other", "Op"), 2, 90 * MS..91 * MS);
        },
    )
}

#[test]
fn selects_kernels_that_match_conditions() {
    let profile = write_two_models().profile();
    let cases: [(ConfigureSelection, &str); 9] = [
        (|_| {}, "a1 b1 a2 b2 a3 other"),
        (|selection| selection.model = Some(2), "b1 b2"),
        (|selection| selection.steps = Some(2..=2), "a2 b2"),
        (
            |selection| {
                selection.model = Some(1);
                selection.steps = Some(2..=9);
            },
            "a2 a3",
        ),
        (
            |selection| {
                selection.window = Some(Duration::from_millis(20)..Duration::from_millis(40))
            },
            "a2 b2",
        ),
        (
            |selection| {
                selection.model = Some(1);
                selection.window = Some(Duration::ZERO..Duration::from_millis(20));
            },
            "a1",
        ),
        (|selection| selection.range = Some("eval".into()), "b1"),
        (|selection| selection.devices = vec![1], "other"),
        (|selection| selection.ranks = vec![3], "a1 b1 a2 b2 a3 other"),
    ];
    for (configure, expected) in cases {
        let view = profile.select(&create_selection(configure)).unwrap();
        let names: Vec<_> = view.kernels().filter_map(|kernel| kernel.name()).collect();
        assert_eq!(names.join(" "), expected);
    }
}

#[test]
fn lists_available_values_when_selection_is_empty() {
    let profile = write_two_models().profile();
    let cases: [ConfigureSelection; 6] = [
        |selection| selection.model = Some(7),
        |selection| selection.steps = Some(4..=4),
        |selection| selection.window = Some(Duration::from_secs(5)..Duration::MAX),
        |selection| selection.range = Some("train".into()),
        |selection| selection.devices = vec![4],
        |selection| selection.ranks = vec![0],
    ];
    for configure in cases {
        let message = profile.select(&create_selection(configure)).unwrap_err().to_string();
        let expected = "steps: 1 to 2 of model 2, 1 to 3 of model 1; mstx ranges: eval; devices: 0, 1; rank: 3";
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn exports_unchanged_rows_and_restricts_statistics_to_selection() {
    let fixture =
        Fixture::write(|parent| TrainingScenario::default().write_dump(parent, DumpConfig::new(5)));
    let full_export = fixture.export();
    let step_export = fixture.export_with(
        &Export::default(),
        &create_selection(|selection| selection.steps = Some(2..=2)),
    );
    for table in ["op_summary", "task_time", "step_trace"] {
        let all_rows = full_export.read_csv(table);
        let selected = step_export.read_csv(table);
        assert!(
            !selected.is_empty() && selected.len() <= all_rows.len().div_ceil(3) + 1,
            "{table}"
        );
        assert!(all_rows.windows(selected.len()).any(|rows| rows == selected), "{table}");
    }
    let mut total_count = 0;
    for table in ["op_statistic", "communication_statistic"] {
        for count in step_export.column(table, "Count") {
            total_count += count.parse::<usize>().unwrap();
        }
    }
    assert_eq!(total_count, step_export.read_csv("op_summary").len());
    let flow_starts = step_export.events("CANN", "s");
    let flow_ends = step_export
        .events("Ascend Hardware", "f")
        .into_iter()
        .filter(|flow_end| flow_end["cat"] == "HostToDevice");
    assert!(
        flow_ends.into_iter().all(|flow_end| flow_starts
            .iter()
            .any(|flow_start| flow_start["id"] == flow_end["id"]))
    );
}

#[test]
fn selects_calls_in_window_and_calls_that_launched_its_tasks() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let kernel = KernelSpec::cube("late", "Op");
        let task = dump.launch_kernel(&kernel, 2, MS);
        for start in (2..6000).map(|millis| millis * MS) {
            dump.host.write_api_call(ReportLevel::ACL, "aclrtMalloc", "", start..start + MS / 2);
        }
        dump.run_kernel(&kernel, task, 4500 * MS..4501 * MS);
    });
    let window = Duration::from_micros(4_000_100)..Duration::from_micros(5_100_100);
    let selection = create_selection(|selection| selection.window = Some(window));
    let rows = fixture.export_with(&Export::default(), &selection).read_csv("api_statistic");
    for (name, expected) in [("aclrtMalloc", "1100"), ("launch", "1")] {
        let row = rows.iter().find(|row| row["API Name"] == name).unwrap();
        assert_eq!(row["Count"], expected, "{name}");
    }
}

#[test]
fn accepts_window_that_contains_only_samples() {
    let hbm = Sampler::from_name("hbm").unwrap();
    let fixture = Fixture::write(|parent| hbm.write_dump(parent, 100));
    let [partial_count, total_count] =
        [Duration::from_millis(100), Duration::from_secs(3600)].map(|end| {
            let selection =
                create_selection(|selection| selection.window = Some(Duration::ZERO..end));
            fixture.export_with(&Export::default(), &selection).events("HBM", "C").len()
        });
    assert!(0 < partial_count && partial_count < total_count, "{partial_count} of {total_count}");
    let after_collection = create_selection(|selection| {
        selection.window = Some(Duration::from_secs(3600)..Duration::MAX)
    });
    assert!(fixture.profile().select(&after_collection).is_err());
}
