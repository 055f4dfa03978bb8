//! Comparisons of runs, on datasets with planted kernels and on generated dumps.

use std::path::Path;

use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::scenario::TrainingScenario;
use ascprof_std::answer::{AnalysisOptions, Diff, JobSummary, RunComparison, Summary};
use ascprof_std::core::time::Nanos;
use ascprof_std::dataset::{
    AllocationRow, ApiCallRow, KernelDescription, LaunchSource, OperationKind, OperationRow,
    OwnedDataset, OwnedOperation, StepRow, TorchTaskRow,
};
use ascprof_std::report::{self, build_diff_tables, render_markdown};

use crate::common::Fixture;

const NS_PER_US: i64 = 1_000;
const NO_REGRESSIONS: [&str; 0] = [];

/// The name, the duration and the preceding idle time of a kernel, in microseconds.
type KernelTiming<'a> = (&'a str, i64, i64);

#[derive(Default)]
struct RunBuilder {
    dataset: OwnedDataset,
    time_ns: i64,
}

impl RunBuilder {
    fn add_kernels(mut self, kernels: &[KernelTiming<'_>], repeat_count: usize) -> Self {
        for &(name, duration_us, idle_us) in &kernels.repeat(repeat_count) {
            let name = Some(self.dataset.strings.intern(name));
            let start = Nanos(self.time_ns + idle_us * NS_PER_US);
            self.time_ns = start.0 + duration_us * NS_PER_US;
            let row = OperationRow {
                name,
                kind: OperationKind::Kernel,
                start,
                end: Nanos(self.time_ns),
                stream_id: Some(0),
                launch: LaunchSource::Unknown,
            };
            let description = KernelDescription { name, ..KernelDescription::default() };
            let operation = OwnedOperation { row, description, counters: None };
            self.dataset.get_or_insert_device(0).operations.push(operation);
        }
        self
    }

    fn add_steps(mut self, kernels: &[KernelTiming<'_>], step_count: usize) -> Self {
        for _ in 0..step_count {
            let start = Nanos(self.time_ns);
            self = self.add_kernels(kernels, 1);
            let steps = &mut self.dataset.get_or_insert_device(0).steps;
            steps.push(StepRow {
                model_id: 0,
                number: steps.len() as u64 + 1,
                time_range: start..Nanos(self.time_ns),
                forward_to_backward_ns: None,
                refresh_ns: None,
                data_loading_ns: None,
            });
        }
        self
    }

    fn summarize_rank(mut self, rank: u32) -> Summary {
        self.dataset.rank = Some(rank);
        self.dataset.sort_rows();
        Summary::of(&self.dataset)
    }

    fn summarize_job(self) -> JobSummary {
        JobSummary::merge(vec![self.summarize_rank(0)])
    }
}

fn create_loop(kernels: &[KernelTiming<'_>], repeat_count: usize) -> JobSummary {
    RunBuilder::default().add_kernels(kernels, repeat_count).summarize_job()
}

fn create_steps(kernels: &[KernelTiming<'_>], step_count: usize) -> JobSummary {
    RunBuilder::default().add_steps(kernels, step_count).summarize_job()
}

fn create_training_job(scenario: TrainingScenario) -> JobSummary {
    let summaries = (0..scenario.rank_count).map(|rank| {
        let config = DumpConfig { rank: Some(rank), ..DumpConfig::new(5) };
        Summary::of(&Fixture::write(|parent| scenario.write_dump(parent, config)).profile().view())
    });
    JobSummary::merge(summaries.collect())
}

fn list_regressions(before: &JobSummary, after: &JobSummary, threshold: f64) -> Vec<String> {
    let runs = [(Path::new("before"), before), (Path::new("after"), after)];
    report::list_regressions(&RunComparison::new(&runs).unwrap(), threshold).unwrap()
}

#[test]
fn loop_count_neither_trips_nor_masks_gate() {
    let before = create_loop(&[("div", 100, 10)], 5);
    let longer = create_loop(&[("div", 100, 10)], 500);
    assert_eq!(list_regressions(&before, &longer, 0.0), NO_REGRESSIONS);
    assert_eq!(list_regressions(&longer, &before, 0.0), NO_REGRESSIONS);

    let slower = create_loop(&[("div", 120, 10)], 50);
    let expected = ["all kernels +20.0%", "div +20.0%", "div +20.0%"];
    assert_eq!(list_regressions(&longer, &slower, 0.1), expected);
    let kernel = &Diff::between(&longer, &slower).kernels[0];
    assert_eq!((kernel.before_count, kernel.after_count), (Some(500), Some(50)));
    assert_eq!((kernel.before_median_ns, kernel.after_median_ns), (Some(100_000), Some(120_000)));
}

#[test]
fn skipped_calls_do_not_make_loop_count_trip_gate() {
    let mut options = AnalysisOptions::default();
    options.skip_count = 2;
    let [short, long] = [5, 500].map(|repeat_count| {
        let mut dataset =
            RunBuilder::default().add_kernels(&[("div", 100, 10)], repeat_count).dataset;
        dataset.sort_rows();
        JobSummary::merge(vec![Summary::with_options(&dataset, &options)])
    });
    assert_eq!(list_regressions(&short, &long, 0.0), NO_REGRESSIONS);
    assert_eq!(list_regressions(&long, &short, 0.0), NO_REGRESSIONS);
}

#[test]
fn setup_and_warm_up_do_not_depend_on_step_count() {
    let [short, long] = [4, 40].map(|step_count| {
        RunBuilder::default()
            .add_kernels(&[("init", 5_000, 0), ("add", 900, 0)], 1)
            .add_steps(&[("add", 100, 3_000), ("mul", 100, 0)], 1)
            .add_steps(&[("add", 100, 10), ("mul", 100, 0)], step_count)
            .summarize_job()
    });
    let diff = Diff::between(&long, &short);
    assert_eq!((diff.before_omitted_steps, diff.after_omitted_steps), (1, 1));
    assert_eq!(diff.kernels.len(), 3);
    for change in diff.overall.iter().chain(&diff.kernels) {
        assert_eq!(change.delta_ns(), 0, "{change:?}");
    }
}

fn create_serving_run(prefill: (i64, usize), decode: (i64, usize)) -> JobSummary {
    let mut builder = RunBuilder::default();
    for (duration_us, step_count) in [prefill, decode] {
        builder = builder.add_steps(&[("matmul", duration_us, 5), ("norm", 10, 5)], step_count);
    }
    builder.summarize_job()
}

#[test]
fn mix_of_prefill_and_decode_neither_trips_nor_masks_gate() {
    let before = create_serving_run((1_000, 2), (100, 40));
    for after in [create_serving_run((1_000, 30), (100, 5)), create_serving_run((0, 0), (100, 9))] {
        assert_eq!(list_regressions(&before, &after, 0.0), NO_REGRESSIONS);
        assert_eq!(list_regressions(&after, &before, 0.0), NO_REGRESSIONS);
    }
    let slower_prefill = create_serving_run((1_204, 2), (100, 400));
    assert_eq!(list_regressions(&before, &slower_prefill, 0.15), ["steps like 1 +20.0%"]);
}

#[test]
fn matches_regular_steps_although_irregular_steps_have_closer_time() {
    let builder = RunBuilder::default().add_steps(&[("add", 100, 0); 3], 40);
    let before = builder.add_steps(&[("add", 450, 0)], 2).summarize_job();
    let diff = Diff::between(&before, &create_steps(&[("relu", 150, 0); 3], 10));
    assert_eq!((diff.before_omitted_steps, diff.overall[0].growth), (2, Some(0.5)));
}

#[test]
fn more_calls_in_each_step_are_regression() {
    let before = create_steps(&[("matmul", 900, 0), ("cast", 50, 0)], 10);
    let after = create_steps(&[("matmul", 900, 0), ("cast", 50, 0), ("cast", 50, 0)], 5);
    assert_eq!(list_regressions(&before, &after, 0.1), ["cast +100.0%", "cast +100.0%"]);
    assert_eq!(Diff::between(&before, &after).kernels[0].after_calls_per_iteration, Some(2.0));
}

#[test]
fn gate_covers_idle_time() {
    let before = create_loop(&[("add", 100, 20)], 50);
    let after = create_loop(&[("add", 100, 30)], 80);
    assert_eq!(list_regressions(&before, &after, 0.1), ["idle +50.0%"]);
    let faster_kernel = create_loop(&[("add", 90, 30)], 50);
    assert_eq!(list_regressions(&before, &faster_kernel, 0.0), NO_REGRESSIONS);
    let without_idle = create_steps(&[("add", 100, 0)], 5);
    let with_idle = create_steps(&[("add", 100, 5)], 5);
    assert_eq!(list_regressions(&without_idle, &with_idle, 0.1), ["idle +5.00 µs"]);
}

#[test]
fn shift_within_spread_trips_gate_only_over_many_samples() {
    for (repeat_count, is_regression) in [(1, false), (200, true)] {
        let [before, after] = [0, 8].map(|shift_us| {
            let kernels = [80, 100, 120].map(|duration_us| ("add", duration_us + shift_us, 0));
            create_loop(&kernels, repeat_count)
        });
        assert_eq!(!list_regressions(&before, &after, 0.05).is_empty(), is_regression);
        assert_eq!(Diff::between(&before, &after).kernels[0].is_within_spread(), !is_regression);
    }
}

#[test]
fn long_first_call_does_not_mask_slower_median() {
    let [before, after] = [100, 120].map(|duration_us| {
        let builder = RunBuilder::default().add_kernels(&[("add", 50_000, 0)], 1);
        builder.add_kernels(&[("add", duration_us, 0)], 50).summarize_job()
    });
    let regressions = list_regressions(&before, &after, 0.1);
    assert_eq!(regressions.last().unwrap(), "add +20.0% in the median");
}

#[test]
fn seeds_and_rank_counts_of_one_scenario_do_not_trip_gate() {
    let jobs = [0, 1, 2, 3, 4, 5].map(|seed| {
        create_training_job(TrainingScenario { seed, step_count: 4, ..Default::default() })
    });
    for before in &jobs {
        for after in &jobs {
            assert_eq!(list_regressions(before, after, 0.0), NO_REGRESSIONS);
        }
    }
    let [two_ranks, four_ranks] = [2, 4].map(|rank_count| {
        let steps = (0..rank_count).map(|rank| {
            RunBuilder::default().add_steps(&[("add", 100, 10)], 5).summarize_rank(rank)
        });
        JobSummary::merge(steps.collect())
    });
    assert_eq!(list_regressions(&two_ranks, &four_ranks, 0.0), NO_REGRESSIONS);
    assert_eq!(list_regressions(&four_ranks, &two_ranks, 0.0), NO_REGRESSIONS);
}

#[test]
fn names_slower_rank_and_explains_waiting() {
    let [before, after] = [None, Some(3)].map(|slow_rank| {
        create_training_job(TrainingScenario { rank_count: 4, slow_rank, ..Default::default() })
    });
    let diff = Diff::between(&before, &after);
    assert_eq!(diff.slower_ranks.len(), 1);
    assert_eq!(diff.slower_ranks[0].op_types[0].name, "MatMulV3");
    assert!(diff.waiting.unwrap().delta_ns() > 0);
    assert!(list_regressions(&before, &after, 0.2).contains(&"rank 3 computing +25.0%".into()));
    assert_eq!(Diff::between(&after, &before).slower_ranks, []);
}

#[test]
fn names_rank_whose_idle_time_grew_but_no_rank_if_all_slow_down() {
    let [before, one_late, all_slow] =
        [(100, 10), (100, 40), (150, 10)].map(|(kernel_us, idle_us)| {
            let summaries = (0..4).map(|rank| {
                let kernel = ("add", kernel_us, if rank == 1 { idle_us } else { 10 });
                RunBuilder::default().add_kernels(&[kernel], 30).summarize_rank(rank)
            });
            JobSummary::merge(summaries.collect())
        });
    assert_eq!(list_regressions(&before, &one_late, 1.0), ["rank 1 idle +300.0%"]);
    assert_eq!(Diff::between(&before, &all_slow).slower_ranks, []);
}

#[test]
fn compares_implementations_by_iteration() {
    let jobs = [
        create_loop(&[("aclnnAdd", 30, 0)], 200),
        create_loop(&[("add_custom", 20, 0)], 50),
        create_steps(&[("prepare", 15, 0), ("add_tile", 45, 0)], 7),
    ];
    let runs: Vec<_> =
        ["torch", "ascendc", "pypto"].map(Path::new).into_iter().zip(&jobs).collect();
    let comparison = RunComparison::new(&runs).unwrap();
    let overall = &build_diff_tables(&comparison, 5)[0];
    assert_eq!(
        overall.headings,
        ["Overall", "1: torch", "2: ascendc", "Change", "3: pypto", "Change"]
    );
    let cells: Vec<_> = overall.rows[0].iter().map(ToString::to_string).collect();
    assert_eq!(cells, ["computing", "30.00 µs", "20.00 µs", "-33.3%", "60.00 µs", "+100.0%"]);
    let regression_lists = comparison.find_regressions(0.1).unwrap();
    assert_eq!(regression_lists.iter().map(Vec::len).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn explains_change_by_host_call_torch_op_and_memory() {
    let [before, after] = [1, 3].map(|factor| {
        let mut builder = RunBuilder::default().add_steps(&[("add", 100, 100)], 2);
        let dataset = &mut builder.dataset;
        let [name, operator] =
            ["aclrtMalloc", "aten::add"].map(|text| dataset.strings.intern(text));
        let [start, end] = [200_000, 200_000 + factor * 20_000].map(Nanos);
        dataset.api_calls.push(ApiCallRow { name, thread_id: 1, start, end });
        let duration_ns = factor * 10_000;
        dataset.torch_tasks.push(TorchTaskRow { operator, module: None, start: None, duration_ns });
        dataset.allocations.push(AllocationRow {
            time: start,
            device_id: 0,
            allocated_bytes: factor << 20,
            reserved_bytes: 4 << 20,
        });
        builder.summarize_job()
    });
    let diff = Diff::between(&before, &after);
    assert_eq!((&*diff.host_calls[0].name, diff.host_calls[0].delta_ns()), ("aclrtMalloc", 20_000));
    assert_eq!((&*diff.torch_ops[0].name, diff.torch_ops[0].delta_ns()), ("aten::add", 10_000));
    let growths: Vec<_> = diff.memory.iter().map(|change| change.growth).collect();
    assert_eq!(growths, [Some(2.0), Some(0.0)]);
}

#[test]
fn markdown_keeps_names_as_text() {
    let name = "`a|b`\n<img src=x> @user";
    let jobs = [100, 200].map(|duration_us| create_loop(&[(name, duration_us, 0)], 3));
    let runs: Vec<_> = ["*old*", "new"].map(Path::new).into_iter().zip(&jobs).collect();
    let markdown = render_markdown(&RunComparison::new(&runs).unwrap(), 5, Some(0.1)).unwrap();
    for expected in [
        "1. `*old*` (baseline)\n",
        "\n- `` `a|b`\\n<img src=x> @user `` +100.0%\n",
        "\n| `` `a\\|b`\\n<img src=x> @user `` | 100.00 µs | 200.00 µs | +100.0% |",
    ] {
        assert!(markdown.contains(expected), "{markdown}");
    }
}
