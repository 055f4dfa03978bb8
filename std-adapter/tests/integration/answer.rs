//! Summaries, reports and diffs.

use std::time::Duration;

use crate::common::{Fixture, Row, create_exact_setup};
use ascprof_benches::synth::scenario::{GraphScenario, StepMarkScenario, TrainingScenario};
use ascprof_benches::synth::torch::TorchCaptureWriter;
use ascprof_benches::synth::{DumpConfig, KernelSpec, create_tensor};
use ascprof_std::analysis::breakdown::TimeBreakdown;
use ascprof_std::analysis::gaps::GapCause;
use ascprof_std::analysis::kernels::KernelBound;
use ascprof_std::answer::{Diff, JobSummary, Summary};
use ascprof_std::core::code::{ReportLevel, TensorDataType};
use ascprof_std::core::record::NO_ID;
use ascprof_std::core::record::track::Tag;
use ascprof_std::core::time::Nanos;
use ascprof_std::dataset::{Dataset, DeviceDataset, DeviceOrigin, KernelRow, RowSource};
use ascprof_std::report::render_html;
use ascprof_std::{DurationStats, Selection, Strings};

const NS_PER_MS: u64 = 1_000_000;

fn summarize(dump: &Fixture) -> Summary {
    Summary::of(&dump.profile().view())
}

fn summarize_job(dump: &Fixture) -> JobSummary {
    JobSummary::merge(vec![summarize(dump)])
}

fn write_training_rank(training: TrainingScenario, rank: u32) -> Fixture {
    Fixture::write(|parent| {
        training.write_dump(parent, DumpConfig { rank: Some(rank), ..DumpConfig::new(5) })
    })
}

fn summarize_training_ranks(ranks: u32, slow_rank: Option<u32>) -> Vec<Summary> {
    let training = TrainingScenario { rank_count: ranks, slow_rank, ..TrainingScenario::default() };
    (0..ranks).map(|number| summarize(&write_training_rank(training, number))).collect()
}

/// Sums a `column` of microseconds, and returns nanoseconds.
fn sum_column_ns<'a>(rows: impl IntoIterator<Item = &'a Row>, column: &str) -> i64 {
    let micros = rows.into_iter().filter_map(|row| row[column].parse::<f64>().ok());
    micros.map(|micros| (micros * 1e3).round() as i64).sum()
}

fn has_note(job: &JobSummary, prefix: &str) -> bool {
    job.notes.iter().any(|note| note.starts_with(prefix))
}

#[test]
fn totals_equal_sums_over_exported_files() {
    let graph =
        Fixture::write(|parent| GraphScenario::default().write_dump(parent, DumpConfig::new(5)));
    for dump in [write_training_rank(TrainingScenario::default(), 0), graph] {
        let job = summarize_job(&dump);
        let exported = dump.export();
        let rows = exported.read_csv("op_summary");
        let (collectives, kernels): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| row["Task Type"] == "COMMUNICATION");
        assert_eq!(job.kernel_ns(), sum_column_ns(kernels.clone(), "Task Duration(us)"));
        let execution_count: u64 = job.kernels.iter().map(|kernel| kernel.time.count).sum();
        assert_eq!(execution_count, kernels.len() as u64);
        for kernel in &job.kernels {
            let kernel_rows = kernels.iter().copied().filter(|row| {
                row["Op Name"] == kernel.key.name
                    && row["Input Shapes"].trim_matches('"') == kernel.key.shapes
            });
            assert_eq!(kernel.time.total_ns, sum_column_ns(kernel_rows, "Task Duration(us)"));
        }
        let communication: i64 = job.collectives.iter().map(|total| total.time.total_ns).sum();
        assert_eq!(communication, sum_column_ns(collectives, "Task Duration(us)"));

        for (totals, file) in
            [(&job.op_types, "op_statistic"), (&job.collectives, "communication_statistic")]
        {
            let statistic_rows = exported.read_csv(file);
            assert_ne!(totals.len(), 0);
            assert_eq!(statistic_rows.len(), totals.len());
            for total in totals {
                let type_rows = rows.iter().filter(|row| row["OP Type"] == total.name);
                assert_eq!(total.time.total_ns, sum_column_ns(type_rows, "Task Duration(us)"));
                // These files round a sum of ticks once, while op_summary rounds each execution.
                let row = statistic_rows.iter().find(|row| row["OP Type"] == total.name).unwrap();
                assert!(
                    total.time.total_ns.abs_diff(sum_column_ns([row], "Total Time(us)"))
                        <= total.time.count
                );
                assert_eq!(total.time.count.to_string(), row["Count"]);
            }
        }

        let steps = exported.read_csv("step_trace");
        assert_eq!(job.step_time.unwrap().total_ns, sum_column_ns(&steps, "Iteration Time(us)"));
        for (step, row) in job.steps.iter().zip(&steps) {
            let phases = [step.forward_to_backward_ns, step.refresh_ns, step.data_loading_ns];
            let columns = ["FP to BP Time(us)", "Iteration Refresh(us)", "Data Aug Bound(us)"];
            assert_eq!(
                phases.map(|phase| phase.unwrap_or(0)),
                columns.map(|name| sum_column_ns([row], name))
            );
        }

        let events = exported.events("Overlap Analysis", "X");
        let parts = ["Computing", "Communication(Not Overlapped)", "Free"].map(|name| {
            let named_events = events.iter().filter(|event| event["name"] == name);
            named_events
                .map(|event| (event["dur"].as_f64().unwrap() * 1e3).round() as i64)
                .sum::<i64>()
        });
        let mut split = job.split.unwrap();
        split.idle_ns += job.outside.map_or(0, |time| time.startup_ns + time.shutdown_ns);
        assert_eq!(split.parts(), parts);
    }
}

#[test]
fn busiest_pipe_matches_op_summary() {
    let dump = write_training_rank(TrainingScenario::default(), 0);
    let job = summarize_job(&dump);
    let rows = dump.export().read_csv("op_summary");
    let bounds = [
        ("_mac_time", KernelBound::Cube),
        ("_vec_time", KernelBound::Vector),
        ("_scalar_time", KernelBound::Scalar),
        ("_mte", KernelBound::Memory),
        ("_fixpipe_time", KernelBound::Memory),
    ];
    for kernel in job.kernels.iter().filter(|kernel| kernel.key.op_type != "StatelessRandperm") {
        let kernel_rows = rows.iter().filter(|row| row["Op Name"] == kernel.key.name);
        let columns = rows[0].keys().filter(|column| column.ends_with("_time(us)"));
        let pipes = columns.filter_map(|column| {
            Some((
                sum_column_ns(kernel_rows.clone(), column),
                bounds.iter().find(|pipe| column.contains(pipe.0))?.1,
            ))
        });
        let (busy_ns, bound) = pipes.max().unwrap();
        let busiest = kernel.busiest.unwrap();
        assert_eq!(busiest.bound, bound, "{kernel:?}");
        assert!((busiest.share - busy_ns as f64 / kernel.time.total_ns as f64).abs() < 1e-3);
    }
    assert_eq!(job.bounds_ns.len(), 4);
}

#[test]
fn reports_straggler_only_when_rank_is_slow() {
    for (rank_count, slow_rank) in [(4, Some(2)), (4, None), (2, Some(0)), (2, None)] {
        let job = JobSummary::merge(summarize_training_ranks(rank_count, slow_rank));
        assert_eq!(job.straggler.map(|origin| origin.rank.unwrap()), slow_rank);
        for rank in &job.ranks {
            assert_eq!(rank.lateness.unwrap().collectives, 12);
        }
    }
}

#[test]
fn separates_runs_whose_ranks_are_duplicated() {
    let job = JobSummary::merge(
        [summarize_training_ranks(2, Some(1)), summarize_training_ranks(2, None)].concat(),
    );
    assert_eq!(job.straggler, None);
    assert_eq!(job.runs.iter().map(|run| run.ranks.len()).collect::<Vec<_>>(), [2, 2]);
}

#[test]
fn merge_is_independent_of_order_and_json_round_trip() {
    let summaries = summarize_training_ranks(4, Some(2));
    let serialized = serde_json::to_string(&summaries).unwrap();
    let mut deserialized: Vec<Summary> = serde_json::from_str(&serialized).unwrap();
    assert_eq!(deserialized, summaries);
    deserialized.reverse();
    assert_eq!(JobSummary::merge(deserialized), JobSummary::merge(summaries));
}

/// Writes steps of 10 ms. Each has kernels of 1 ms and of `second_kernel_ms`, and the host stalls
/// between them.
fn write_stalling_dump(step_count: u64, second_kernel_ms: u64) -> Fixture {
    Fixture::new(create_exact_setup(5), |dump| {
        let inputs = [8, 64].map(|size| [create_tensor(TensorDataType::BF16, &[size])]);
        let [small_kernel, large_kernel] = inputs.each_ref().map(|inputs| KernelSpec {
            api_name: "aclnnAdd",
            inputs,
            ..KernelSpec::vector("add", "Add")
        });
        for step in 1..=step_count {
            let [step_start, first_start, first_end, stall_end, second_start, step_end] =
                [0, 1, 2, 5, 6, 10].map(|offset_ms| (10 * step + offset_ms) * NS_PER_MS);
            dump.add_step_mark(Tag::STEP_START, NO_ID.into(), step, 2, step_start);
            let range_start = dump.add_mstx_boundary(step, 2, first_start - 1_000);
            dump.add_kernel(&small_kernel, 2, first_start..first_end);
            let range_end = dump.add_mstx_boundary(step, 2, first_end);
            dump.host.write_mstx(step, "default", "first", range_start..range_end);
            dump.host.write_api_call(ReportLevel::ACL, "aclrtMalloc", "", first_end..stall_end);
            dump.add_kernel(
                &large_kernel,
                2,
                second_start..second_start + second_kernel_ms * NS_PER_MS,
            );
            dump.add_step_mark(Tag::STEP_END, NO_ID.into(), step, 2, step_end);
        }
    })
}

#[test]
fn gap_reports_late_call_and_blocking_call() {
    let job = summarize_job(&write_stalling_dump(2, 2));
    let split =
        TimeBreakdown { computing_ns: 3_000_000, exposed_communication_ns: 0, idle_ns: 7_000_000 };
    assert_eq!(job.step_time.unwrap().mean.split, Some(split));
    let gap = &job.ranks[0].gaps[0];
    assert_eq!((gap.duration_ns, gap.next.as_deref()), (4_000_000, Some("add")));
    let GapCause::LateLaunch { call, late_ns, held_by } = &gap.cause else { panic!("{gap:?}") };
    assert_eq!((&**call, held_by.as_deref()), ("aclnnAdd", Some("aclrtMalloc")));
    assert!((3_990_000..4_000_000).contains(late_ns));
}

#[test]
fn finds_blocking_call_in_earlier_block_of_calls() {
    let dump = Fixture::new(create_exact_setup(5), |dump| {
        let kernel = KernelSpec::cube("a", "A");
        dump.add_kernel(&kernel, 2, NS_PER_MS..2 * NS_PER_MS);
        dump.host.write_api_call(ReportLevel::ACL, "aclrtMalloc", "", 2 * NS_PER_MS..8 * NS_PER_MS);
        for start in (8 * NS_PER_MS..).step_by(200).take(3000) {
            dump.host.write_api_call(ReportLevel::ACL, "aclrtGetDevice", "", start..start + 100);
        }
        dump.add_kernel(&kernel, 2, 10 * NS_PER_MS..11 * NS_PER_MS);
    });
    let gap = &summarize_job(&dump).ranks[0].gaps[0];
    let GapCause::LateLaunch { held_by, .. } = &gap.cause else { panic!("{gap:?}") };
    assert_eq!(held_by.as_deref(), Some("aclrtMalloc"));
}

#[test]
fn gap_cause_is_queued_when_launch_precedes_gap() {
    let dump = Fixture::new(create_exact_setup(5), |dump| {
        let kernel = KernelSpec::cube("a", "A");
        let tasks = [(); 2].map(|()| dump.launch_kernel(&kernel, 2, NS_PER_MS));
        dump.run_kernel(&kernel, tasks[0], 2 * NS_PER_MS..3 * NS_PER_MS);
        dump.run_kernel(&kernel, tasks[1], 5 * NS_PER_MS..6 * NS_PER_MS);
    });
    assert_eq!(summarize_job(&dump).ranks[0].gaps[0].cause, GapCause::Queued);
}

#[test]
fn unselected_time_does_not_count_as_idle() {
    let profile = write_stalling_dump(3, 2).profile();
    let mut range_selection = Selection::default();
    range_selection.range = Some("first".into());
    let mut window_selection = Selection::default();
    window_selection.window = Some(Duration::ZERO..Duration::from_millis(25));
    let [range_job, window_job] = [range_selection, window_selection].map(|selection| {
        JobSummary::merge(vec![Summary::of(&profile.select(&selection).unwrap())])
    });
    let split = range_job.split.unwrap();
    assert_eq!(split.computing_ns, 3_000_000);
    assert!(split.idle_ns < 10_000, "{split:?}");
    let has_split: Vec<_> = window_job.steps.iter().map(|step| step.split.is_some()).collect();
    assert_eq!(has_split, [true, false]);
}

#[test]
fn notes_list_unavailable_results() {
    let marks = summarize_job(&Fixture::write(|parent| {
        StepMarkScenario::default().write_dump(parent, DumpConfig::new(5))
    }));
    assert!(has_note(&marks, "No kernel times") && has_note(&marks, "No time split"));
    assert!(!has_note(&marks, "No FP/BP"));
    assert_eq!(marks.split, None);

    let level_0 = summarize_job(&Fixture::new(
        DumpConfig { level: 0, metrics: None, ..create_exact_setup(5) },
        |dump| {
            dump.add_kernel(&KernelSpec::cube("a", "A"), 2, NS_PER_MS..2 * NS_PER_MS);
        },
    ));
    for prefix in ["No step times", "No shapes", "No busiest pipes"] {
        assert!(has_note(&level_0, prefix), "{:?}", level_0.notes);
    }
    assert_eq!(level_0.op_types[0].name, "a");
    assert!(has_note(
        &summarize_job(&write_training_rank(TrainingScenario::default(), 0)),
        "No waits between ranks"
    ));
    assert!(render_html(&JobSummary::merge(Vec::new()), "empty").contains("No kernel times"));
}

fn list_regressions(diff: &Diff, threshold: f64) -> Vec<&str> {
    diff.find_regressions(threshold).unwrap().iter().map(|change| change.name.as_str()).collect()
}

#[test]
fn diff_finds_slower_shape_when_step_counts_differ() {
    let before = summarize_job(&write_stalling_dump(2, 2));
    let after = summarize_job(&write_stalling_dump(5, 3));
    let diff = Diff::between(&before, &after);
    let shapes: Vec<_> = diff
        .kernels
        .iter()
        .map(|change| (change.kernel.as_ref().unwrap().shapes.as_str(), change.growth))
        .collect();
    assert_eq!(shapes, [("64", Some(0.5)), ("8", Some(0.0))]);
    assert_eq!(diff.op_types[0].delta_ns(), 1_000_000);
    assert_eq!(diff.steps.len(), 2);

    assert_eq!(list_regressions(&diff, 0.3), ["all kernels", "Add", "add"]);
    assert_eq!(list_regressions(&diff, 0.4), ["add"]);
    assert_eq!(list_regressions(&diff, 0.5), [""; 0]);
    assert_eq!(list_regressions(&Diff::between(&after, &before), 0.0), [""; 0]);
    let empty_job = JobSummary::merge(Vec::new());
    assert_eq!(Diff::between(&before, &empty_job).find_regressions(0.1), None);
}

#[test]
fn report_size_is_bounded() {
    let dump = Fixture::new(create_exact_setup(5), |dump| {
        for step in 1..=3_000 {
            let name = format!("{step:0>2000}");
            let start = step * NS_PER_MS;
            dump.add_step_mark(Tag::STEP_START, NO_ID.into(), step, 2, start);
            dump.add_kernel(&KernelSpec::cube(&name, &name), 2, start + 100_000..start + 200_000);
            dump.add_step_mark(Tag::STEP_END, NO_ID.into(), step, 2, start + 300_000);
        }
    });
    let page = render_html(&summarize_job(&dump), "many");
    assert!(page.contains("the top 500 of 3000") && page.contains("the slowest of every 25"));
    assert!(page.len() < 500_000, "{} bytes", page.len());
}

/// Steps 7 and 8 of a PyTorch capture, each with a matrix multiplication of 2 ms in a module.
fn write_capture(rank: u32) -> Fixture {
    Fixture::write(|parent| {
        let mut capture = TorchCaptureWriter::create(
            parent,
            DumpConfig { rank: Some(rank), ..create_exact_setup(5) },
        )?;
        capture.dump.host.thread_id = capture.thread_id;
        for (step, start) in [(7, NS_PER_MS), (8, 11 * NS_PER_MS)] {
            capture.dump.add_kernel(
                &KernelSpec::cube("mm", "MatMul"),
                2,
                start + 3 * NS_PER_MS..start + 5 * NS_PER_MS,
            );
            capture.write_memory_event(step, i64::from(rank + 1) << 20, start + 3 * NS_PER_MS);
            capture.write_range("aten::mm", start + 2 * NS_PER_MS..start + 4 * NS_PER_MS);
            capture.write_python_call("Linear######1", start + NS_PER_MS..start + 5 * NS_PER_MS);
            capture.write_range(&format!("ProfilerStep#{step}"), start..start + 9 * NS_PER_MS);
        }
        capture.finish()
    })
}

#[test]
fn torch_captures_add_operators_modules_memory_and_steps() {
    let serialized =
        serde_json::to_string(&[0, 1].map(|rank| summarize(&write_capture(rank)))).unwrap();
    let job = JobSummary::merge(serde_json::from_str(&serialized).unwrap());
    let torch = job.torch.as_ref().unwrap();
    let times = [&torch.operators[0], &torch.modules[0]]
        .map(|time| (&*time.name, time.count, time.total_ns));
    assert_eq!(times, [("aten::mm", 4, 8_000_000), ("Linear", 4, 8_000_000)]);
    let peaks = torch.memory.iter().map(|peak| (peak.origin.rank, peak.allocated_bytes >> 20));
    assert_eq!(peaks.collect::<Vec<_>>(), [(Some(1), 4), (Some(0), 2)]);
    let steps = job.steps.iter().map(|step| (step.number, step.split.unwrap().computing_ns));
    assert_eq!(steps.collect::<Vec<_>>(), [(7, 2_000_000), (8, 2_000_000)]);
    let page = render_html(&job, "job");
    assert!(["aten::mm", "Linear", "4.0 MiB allocated"].iter().all(|text| page.contains(text)));
}

/// A `Summary` in the serialized format of the first release.
const RELEASED_SUMMARY: &str = r#"{
    "devices": [{
        "origin": {"rank": 3, "device": 1, "path": "job/3", "chip": "Ascend 910B"},
        "models": [7],
        "steps": [{"number": 1, "duration_ns": 900, "split": null,
            "forward_to_backward_ns": 500, "refresh_ns": 100, "data_loading_ns": null}],
        "split": {"computing_ns": 400, "exposed_communication_ns": 200, "idle_ns": 300},
        "communication_ns": 200,
        "kernels": [[
            {"name": "mm", "op_type": "MatMul", "shapes": "8,8", "data_types": "FLOAT"},
            {"time": {"count": 2, "total_ns": 400, "max_ns": 250}, "pipes_ns": [300, 0, 0, 0, 0, 0, 0]}
        ]],
        "collectives": [{"name": "hcom_allReduce_", "count": 1, "total_ns": 200, "max_ns": 200}],
        "arrivals": {"42": [["hcom_allReduce__042_0_1", 200]]},
        "gaps": [{"start_ns": 10, "duration_ns": 300, "next": "mm",
            "cause": "late_launch", "call": "aclnnMm", "late_ns": 280, "held_by": null}]
    }],
    "torch": {
        "operators": [{"name": "aten::mm", "count": 2, "total_ns": 400}],
        "modules": [],
        "memory": [{"rank": 3, "device": 1, "path": "job/3", "chip": null,
            "allocated_bytes": 512, "reserved_bytes": 1024}]
    },
    "is_damaged": false
}"#;

#[test]
fn deserializes_summary_of_first_release() {
    let job = JobSummary::merge(vec![serde_json::from_str(RELEASED_SUMMARY).unwrap()]);
    assert_eq!(job.kernel_ns(), 400);
    assert_eq!(job.kernels[0].busiest.unwrap().share, 0.75);
    assert_eq!(job.ranks[0].gaps[0].duration_ns, 300);
    assert_eq!(job.torch.unwrap().memory[0].reserved_bytes, 1024);
}

/// A dataset with only kernel durations, like a CSV file whose start times were rounded.
struct KernelDurations {
    strings: Strings,
    durations_ns: Vec<i64>,
}

impl Dataset for KernelDurations {
    fn strings(&self) -> &Strings {
        &self.strings
    }

    fn is_damaged(&self) -> bool {
        false
    }

    fn list_devices(&self) -> Vec<&dyn DeviceDataset> {
        vec![self]
    }

    fn describe_device(&self, device_id: u16) -> DeviceOrigin {
        DeviceOrigin { rank: None, device: device_id, path: "op_summary.csv".into(), chip: None }
    }
}

impl DeviceDataset for KernelDurations {
    fn device_id(&self) -> u16 {
        0
    }

    fn collection_start(&self) -> Nanos {
        Nanos(0)
    }

    fn kernels(&self) -> Option<RowSource<'_, KernelRow>> {
        Some(RowSource::new(self.durations_ns.len(), |index| {
            Some(KernelRow { duration_ns: self.durations_ns[index], ..KernelRow::default() })
        }))
    }
}

#[test]
fn summarizes_dataset_that_has_only_kernel_durations() {
    let dataset = KernelDurations { strings: Strings::default(), durations_ns: vec![30, 50, 10] };
    let job = JobSummary::merge(vec![Summary::of(&dataset)]);
    assert_eq!(job.kernels[0].time, DurationStats { count: 3, total_ns: 90, max_ns: 50 });
    assert_eq!(job.split, None);
    assert_eq!(job.step_time, None);
}
