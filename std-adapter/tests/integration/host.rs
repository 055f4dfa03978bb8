//! Planted cases for the attribution of idle time, the critical path and the host's rules.

use std::ops::Range;

use ascprof_core::time::Nanos;
use ascprof_std::analysis::critical_path::{CriticalPath, PathPart};
use ascprof_std::analysis::gaps::GapCause;
use ascprof_std::analysis::idle::IdleCause;
use ascprof_std::answer::{JobSummary, Summary};
use ascprof_std::dataset::{
    ApiCallRow, Dataset, KernelDescription, LaunchSource, OperationKind, OperationRow,
    OwnedDataset, OwnedOperation, QueueRequestRow, TorchOpRow,
};

const MAIN_THREAD: u32 = 1;
const QUEUE_THREAD: u32 = 2;
const NS_PER_MICRO: i64 = 1000;
const LAUNCH_MICROS: i64 = 4;
const LATENCY_MICROS: i64 = 5;

/// Simulates one host thread that feeds one stream. Durations are in microseconds.
#[derive(Default)]
struct RunBuilder {
    dataset: OwnedDataset,
    host_time: Nanos,
    stream_end: Nanos,
    /// Whether launches pass through torch_npu's queue.
    uses_queue: bool,
}

impl RunBuilder {
    fn advance_host(&mut self, micros: i64) -> Range<Nanos> {
        let start = self.host_time;
        self.host_time = start.saturating_add(micros * NS_PER_MICRO);
        start..self.host_time
    }

    fn push_call(&mut self, name: &str, thread_id: u32, Range { start, end }: Range<Nanos>) {
        let name = self.dataset.strings.intern(name);
        self.dataset.api_calls.push(ApiCallRow { name, thread_id, start, end });
    }

    fn call_api(&mut self, name: &str, micros: i64) {
        let range = self.advance_host(micros);
        self.push_call(name, MAIN_THREAD, range);
    }

    fn run_torch_op(&mut self, name: &str, run_body: impl FnOnce(&mut Self)) {
        let name = self.dataset.strings.intern(name);
        let start = self.host_time;
        let index = self.dataset.torch_ops.len();
        let op = TorchOpRow { name, thread_id: MAIN_THREAD, start, end: start, input_shapes: None };
        self.dataset.torch_ops.push(op);
        run_body(self);
        self.dataset.torch_ops[index].end = self.host_time;
    }

    fn spend_in_torch_op(&mut self, name: &str, micros: i64) {
        self.run_torch_op(name, |run| {
            run.advance_host(micros);
        });
    }

    fn collect_garbage(&mut self, micros: i64) {
        let range = self.advance_host(micros);
        self.dataset.garbage_collections.push(range);
    }

    fn synchronize(&mut self) {
        let wait_micros = self.stream_end.duration_since(self.host_time) / NS_PER_MICRO;
        self.call_api("aclrtSynchronizeStream", wait_micros + 10);
    }

    fn launch_kernel(&mut self, micros: i64) -> &mut OperationRow {
        let range = self.advance_host(LAUNCH_MICROS);
        if self.uses_queue {
            self.dataset.queue_requests.push(QueueRequestRow {
                enqueue_thread_id: MAIN_THREAD,
                enqueue: range.start..range.start,
                dequeue_thread_id: QUEUE_THREAD,
                dequeue: range.clone(),
            });
        }
        let call_index = self.dataset.api_calls.len();
        self.push_call("aclnnAdd", if self.uses_queue { QUEUE_THREAD } else { MAIN_THREAD }, range);
        let start =
            self.host_time.saturating_add(LATENCY_MICROS * NS_PER_MICRO).max(self.stream_end);
        self.stream_end = start.saturating_add(micros * NS_PER_MICRO);
        let name = Some(self.dataset.strings.intern("add"));
        let row = OperationRow {
            name,
            kind: OperationKind::Kernel,
            start,
            end: self.stream_end,
            stream_id: Some(0),
            launch: LaunchSource::ApiCall { call_index, time: self.host_time },
        };
        let description = KernelDescription { name, ..KernelDescription::default() };
        let operations = &mut self.dataset.get_or_insert_device(0).operations;
        operations.push(OwnedOperation { row, description, counters: None });
        &mut operations.last_mut().unwrap().row
    }

    fn finish(mut self) -> OwnedDataset {
        self.dataset.sort_rows();
        self.dataset
    }

    fn summarize(self) -> JobSummary {
        JobSummary::merge(vec![Summary::of(&self.finish())])
    }
}

/// Runs `run_host` before each of `kernel_count` kernels that take `kernel_micros`.
fn repeat_launches(
    kernel_count: usize,
    kernel_micros: i64,
    run_host: impl Fn(&mut RunBuilder),
) -> RunBuilder {
    let mut run = RunBuilder::default();
    for _ in 0..kernel_count {
        run_host(&mut run);
        run.launch_kernel(kernel_micros);
    }
    run
}

fn launch_at_interval(kernel_micros: i64, interval_micros: i64) -> RunBuilder {
    repeat_launches(50, kernel_micros, |run| {
        run.advance_host(interval_micros - LAUNCH_MICROS);
    })
}

fn list_finding_ids(run: RunBuilder) -> Vec<&'static str> {
    run.summarize().findings.iter().map(|finding| finding.id).collect()
}

/// Asserts that `id` is found in `planted`, and not in `near_miss`.
#[track_caller]
fn assert_rule(id: &str, planted: RunBuilder, near_miss: RunBuilder) {
    let ids = list_finding_ids(planted);
    assert!(ids.contains(&id), "{ids:?}");
    let ids = list_finding_ids(near_miss);
    assert!(!ids.contains(&id), "{ids:?}");
}

#[test]
fn long_gap_after_short_launch_delay_is_queued() {
    let mut run = launch_at_interval(10, 20);
    let row = run.launch_kernel(10);
    row.start = row.start.saturating_add(99_000_000);
    row.end = row.end.saturating_add(99_000_000);
    let job = run.summarize();
    assert_eq!(job.ranks[0].gaps[0].cause, GapCause::Queued);
    let causes = job.idle_causes_ns.unwrap();
    assert_eq!(causes[&IdleCause::LateLaunch], 49 * 10_000);
    assert_eq!(causes[&IdleCause::Queued], job.split.unwrap().idle_ns - 49 * 10_000);
}

#[test]
fn held_by_follows_queue_to_feeding_thread() {
    let loader = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__";
    let mut run = RunBuilder { uses_queue: true, ..RunBuilder::default() };
    run.run_torch_op("ProfilerStep#1", |run| {
        run.launch_kernel(1);
        run.run_torch_op(loader, |run| run.spend_in_torch_op("aten::stack", 4000));
        run.launch_kernel(1);
        run.run_torch_op("aten::empty", |run| run.collect_garbage(3000));
        run.launch_kernel(1);
        run.run_torch_op("aten::empty", |run| run.call_api("aclrtMalloc", 2000));
        run.launch_kernel(1);
        run.advance_host(1000);
        run.launch_kernel(1);
    });
    let job = run.summarize();
    let holders = job.ranks[0].gaps.iter().map(|gap| match &gap.cause {
        GapCause::LateLaunch { held_by, .. } => held_by.as_deref(),
        cause => panic!("{cause:?}"),
    });
    let expected = [Some(loader), Some("garbage collection"), Some("aclrtMalloc"), None];
    assert_eq!(holders.collect::<Vec<_>>(), expected);
    let activities = job.host.unwrap().idle_by_host_activity;
    let activity_ns: i64 = activities.iter().map(|total| total.time.total_ns).sum();
    assert_eq!(activity_ns, job.idle_causes_ns.unwrap()[&IdleCause::LateLaunch]);
}

#[test]
fn held_by_names_call_of_synchronizing_thread_without_queue_records() {
    let mut run = RunBuilder { uses_queue: true, ..RunBuilder::default() };
    run.launch_kernel(100);
    run.synchronize();
    run.call_api("aclnnAddGetWorkspaceSize", 5000);
    run.launch_kernel(100);
    run.dataset.queue_requests.clear();
    let job = run.summarize();
    let GapCause::LateLaunch { held_by, .. } = &job.ranks[0].gaps[0].cause else { panic!() };
    assert_eq!(held_by.as_deref(), Some("aclnnAddGetWorkspaceSize"));
}

#[test]
fn graph_gap_is_after_synchronization_only_if_one_returns_in_it() {
    let mut run = RunBuilder::default();
    for synchronizes in [true, false, false] {
        run.launch_kernel(100).launch = LaunchSource::Graph;
        if synchronizes {
            run.synchronize();
        }
        run.advance_host(300);
    }
    let job = run.summarize();
    let causes = job.idle_causes_ns.unwrap();
    assert_eq!(
        [causes[&IdleCause::AfterSynchronization], causes[&IdleCause::Graph]],
        [319_000, 204_000]
    );
}

#[test]
fn run_without_launch_records_has_no_host_estimates() {
    let mut run = launch_at_interval(10, 20);
    for operation in &mut run.dataset.devices[0].operations {
        operation.row.launch = LaunchSource::Unknown;
    }
    let job = run.summarize();
    assert_eq!(Vec::from_iter(job.idle_causes_ns.unwrap()), [(IdleCause::Unknown, 490_000)]);
    assert_eq!(job.ranks[0].clock_skew_ns, None);
    let host = job.host.unwrap();
    assert_eq!(host.launch_latency, None);
    assert_eq!(host.critical_path_ns.unwrap()[&PathPart::Unknown], 490_000);
    assert_eq!(host.what_if.unwrap().host_never_late, None);
}

#[test]
fn causes_sum_to_mean_idle_time_in_any_merge_order() {
    let mut summaries = Vec::new();
    for rank in 0..7 {
        let mut run = launch_at_interval(10, 20 + i64::from(rank * rank));
        run.synchronize();
        run.host_time = run.host_time.saturating_add(6);
        let row = run.launch_kernel(100);
        row.start = row.start.saturating_add(30_003 + i64::from(rank % 2));
        run.dataset.rank = Some(rank);
        let text = serde_json::to_string(&Summary::of(&run.finish())).unwrap();
        summaries.push(serde_json::from_str::<Summary>(&text).unwrap());
    }
    let job = JobSummary::merge(summaries.clone());
    summaries.reverse();
    assert_eq!(JobSummary::merge(summaries), job);
    assert_eq!(job.idle_causes_ns.unwrap().values().sum::<i64>(), job.split.unwrap().idle_ns);
}

#[test]
fn self_time_excludes_nested_calls_across_windows() {
    let kernel_count = 20_000;
    let mut run = repeat_launches(kernel_count, 1, |run| {
        let start = run.advance_host(3).start;
        run.call_api("inner", 2);
        run.push_call("outer", MAIN_THREAD, start..run.host_time);
    });
    run.push_call("whole", MAIN_THREAD, Nanos(0)..run.host_time);
    let calls = run.summarize().host.unwrap().calls;
    let rows =
        calls.iter().map(|call| (&*call.name, call.time.count, call.time.total_ns, call.self_ns));
    // The calls before the first launch are outside the run.
    let expected = [
        ("aclnnAdd", 20_000, 80_000_000, 80_000_000),
        ("outer", 19_999, 99_995_000, 59_997_000),
        ("inner", 19_999, 39_998_000, 39_998_000),
        ("whole", 1, 180_000_000, 5_000),
    ];
    assert_eq!(rows.collect::<Vec<_>>(), expected);
}

#[test]
fn reports_launch_latency_and_gap_sizes() {
    let host = launch_at_interval(10, 30).summarize().host.unwrap();
    let latency = host.launch_latency.unwrap();
    assert_eq!([latency.call.median_ns, latency.queue.median_ns], [4_000, 5_000]);
    let sizes = host.idle_by_gap_size.iter().map(|size| (size.min_ns, size.time.count));
    assert_eq!(sizes.collect::<Vec<_>>(), [(10_000, 49)]);
    assert_eq!(host.idle_by_next_kernel[0].time.total_ns, 49 * 20_000);
}

#[test]
fn path_passes_from_stream_to_threads_at_synchronization() {
    let mut run = RunBuilder { uses_queue: true, ..RunBuilder::default() };
    run.launch_kernel(100);
    run.synchronize();
    run.advance_host(50);
    run.launch_kernel(100);
    let dataset = run.finish();
    let path = CriticalPath::new(&dataset, dataset.list_devices()[0]);
    let time_range = Nanos(50_000)..Nanos(200_000);
    let segments = path.list_segments(time_range.clone());
    let rows =
        segments.iter().map(|segment| (segment.part, segment.thread_id, segment.time_range.end.0));
    let expected = [
        (PathPart::Kernel, None, 109_000),
        (PathPart::Host, Some(MAIN_THREAD), 169_000),
        (PathPart::Host, Some(QUEUE_THREAD), 178_000),
        (PathPart::Kernel, None, 200_000),
    ];
    assert_eq!(rows.collect::<Vec<_>>(), expected);
    assert_eq!(segments[0].time_range.start, time_range.start);
    let gaps = path.list_gaps(time_range);
    assert_eq!(gaps[0].after_synchronization.as_deref(), Some("aclrtSynchronizeStream"));
    assert_eq!(path.list_gaps(Nanos(0)..Nanos(109_000)), []);
}

#[test]
fn full_queue_does_not_limit_faster_kernels() {
    let mut run = RunBuilder::default();
    for index in 0..8000usize {
        if let Some(blocking_index) = index.checked_sub(1024) {
            run.host_time =
                run.dataset.devices[0].operations[blocking_index].row.end.max(run.host_time);
        }
        run.launch_kernel(100);
    }
    let what_if = run.summarize().host.unwrap().what_if.unwrap();
    assert_eq!(what_if.twice_as_fast[0].times.run_ns, what_if.measured.run_ns / 2);
}

#[test]
fn extreme_times_do_not_overflow() {
    let times = [i64::MIN, -1, 0, i64::MAX - 1, i64::MAX].map(Nanos);
    for shift in 0..times.len() {
        let mut run = RunBuilder::default();
        for (index, &start) in times.iter().enumerate() {
            let other_time = times[(index + shift) % times.len()];
            let row = run.launch_kernel(1);
            row.start = start;
            row.end = start.saturating_add(1);
            row.launch = LaunchSource::ApiCall { call_index: index, time: other_time };
            run.push_call("aclrtSynchronizeDevice", MAIN_THREAD, other_time..start);
        }
        let job = run.summarize();
        assert_eq!(job.host.unwrap().operation_count, 5);
    }
}

#[test]
fn finds_host_bound_run() {
    assert_rule("host_bound", launch_at_interval(20, 25), launch_at_interval(24, 25));
    assert_eq!(launch_at_interval(10, 30).summarize().findings[0].saving_ns, Some(49 * 20_000));
}

#[test]
fn sleeping_benchmark_has_pauses_and_is_not_host_bound() {
    let mut run = RunBuilder::default();
    for _ in 0..4 {
        for _ in 0..60 {
            run.launch_kernel(100);
        }
        run.synchronize();
        run.advance_host(20_000);
    }
    assert_eq!(list_finding_ids(run), ["host_pause"]);
    assert_rule("host_pause", launch_at_interval(100, 1200), launch_at_interval(100, 900));
}

#[test]
fn finds_compilation() {
    let [planted, near_miss] = [21, 20].map(|count| {
        repeat_launches(count, 100, |run| run.call_api("aclopCompileAndExecute", 500))
    });
    assert_rule("compilation", planted, near_miss);
}

#[test]
fn finds_blocking_launches() {
    let [planted, near_miss] = [1, 2].map(|period| {
        let mut run = RunBuilder::default();
        for index in 1..=60 {
            run.launch_kernel(50);
            if index % period == 0 {
                run.synchronize();
            }
        }
        run
    });
    assert_rule("blocking_launch", planted, near_miss);
}

#[test]
fn finds_frequent_synchronization() {
    let [planted, near_miss] = [50, 60].map(|period| {
        let mut run = RunBuilder::default();
        for index in 1..=600 {
            run.launch_kernel(10);
            if index % period == 0 {
                run.run_torch_op("aten::item", RunBuilder::synchronize);
                run.advance_host(50);
            }
        }
        run
    });
    assert_rule("frequent_synchronization", planted, near_miss);
}

#[test]
fn finds_garbage_collection() {
    let [planted, near_miss] =
        [1100, 900].map(|micros| repeat_launches(5, 100, |run| run.collect_garbage(micros)));
    assert_rule("garbage_collection", planted, near_miss);
}

#[test]
fn finds_data_loader_unless_kernels_hide_it() {
    let [planted, near_miss] = [15_000, 20_000].map(|kernel_micros| {
        repeat_launches(5, kernel_micros, |run| {
            run.spend_in_torch_op("enumerate(DataLoader)#", 20_000)
        })
    });
    let job = planted.summarize();
    assert_eq!(job.findings.iter().map(|finding| finding.id).collect::<Vec<_>>(), ["data_loader"]);
    assert_eq!(job.findings[0].saving_ns, Some(job.split.unwrap().idle_ns));
    assert_eq!(list_finding_ids(near_miss), [""; 0]);
}

#[test]
fn finds_allocation_calls() {
    let [planted, near_miss] = ["aclrtFree", "aclrtFreeHost"]
        .map(|name| repeat_launches(10, 100, |run| run.call_api(name, 2000)));
    assert_rule("allocation_calls", planted, near_miss);
}

#[test]
fn finds_sync_batch_norm() {
    let [planted, near_miss] = [21, 20].map(|count| {
        repeat_launches(count, 100, |run| run.spend_in_torch_op("SyncBatchNorm", 500))
    });
    assert_rule("sync_batch_norm", planted, near_miss);
}

#[test]
fn finds_unfused_optimizer() {
    let [planted, near_miss] = ["Optimizer.step#AdamW.step", "Optimizer.step#NpuFusedAdamW.step"]
        .map(|name| repeat_launches(5, 100, |run| run.spend_in_torch_op(name, 500)));
    assert_rule("unfused_optimizer", planted, near_miss);
}

#[test]
fn finds_unfused_gradient_clipping() {
    let [planted, near_miss] = [8, 7].map(|norm_count| {
        repeat_launches(5, 100, |run| {
            for _ in 0..norm_count {
                run.spend_in_torch_op("aten::linalg_vector_norm", 50);
                run.spend_in_torch_op("aten::to", 5);
            }
            run.spend_in_torch_op("aten::stack", 5);
        })
    });
    assert_rule("unfused_gradient_clipping", planted, near_miss);
}

#[test]
fn finds_verbose_logging() {
    let [planted, near_miss] = ["1", "3"].map(|level| {
        let mut run = launch_at_interval(10, 30);
        run.dataset.process.environment.insert("ASCEND_GLOBAL_LOG_LEVEL".into(), level.into());
        run
    });
    assert_rule("environment", planted, near_miss);
}

#[test]
fn does_not_blame_host_for_wait_of_launched_kernel() {
    for (wait_micros, is_reported) in [(20_000, true), (2_000, false)] {
        let mut run = RunBuilder::default();
        run.launch_kernel(5_000);
        run.stream_end = run.stream_end.saturating_add(wait_micros * NS_PER_MICRO);
        run.launch_kernel(5_000);
        let job = run.summarize();
        assert_eq!(job.verdict, None);
        assert_eq!(job.findings.iter().any(|finding| finding.id == "device_wait"), is_reported);
    }
}
