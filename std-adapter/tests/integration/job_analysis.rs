//! The comparison of ranks, on datasets with planted faults.

use ascprof_std::analysis::job::{CollectiveType, StragglerCause};
use ascprof_std::answer::{JobSummary, Summary};
use ascprof_std::core::time::Nanos;
use ascprof_std::dataset::*;

const US: i64 = 1_000;
const MS: i64 = 1_000_000;
const MIB: u64 = 1 << 20;
const ROUND_COUNT: i64 = 12;

/// What one rank does in each round, before a collective with all ranks.
#[derive(Clone)]
struct RankPlan {
    idle_ns: i64,
    /// The op type, input shapes and duration of each kernel.
    kernels: Vec<(&'static str, &'static str, i64)>,
    /// The bandwidth of its link to the next rank, in GB/s.
    gbps: f64,
    clock_offset_ns: i64,
    first_round: i64,
}

impl Default for RankPlan {
    fn default() -> Self {
        let kernels = vec![("MatMulV2", "64,64", 6 * MS), ("Add", "64", 2 * MS)];
        Self { idle_ns: 100 * US, kernels, gbps: 20.0, clock_offset_ns: 0, first_round: 0 }
    }
}

impl RankPlan {
    fn measure_round(&self) -> i64 {
        self.idle_ns + self.kernels.iter().map(|kernel| kernel.2).sum::<i64>()
    }
}

struct JobPlan {
    ranks: Vec<RankPlan>,
    collective_name: &'static str,
    transport: TransportType,
    packet_bytes: u64,
}

impl JobPlan {
    fn new(rank_count: usize) -> Self {
        Self {
            ranks: vec![RankPlan::default(); rank_count],
            collective_name: "hcom_allReduce_",
            transport: TransportType::Hccs,
            packet_bytes: 32 * MIB,
        }
    }

    fn measure_transfer(&self, rank: &RankPlan) -> i64 {
        (self.packet_bytes as f64 / rank.gbps) as i64
    }

    fn create_dataset(&self, rank: usize) -> OwnedDataset {
        let plan = &self.ranks[rank];
        let mut dataset = OwnedDataset {
            rank: Some(rank as u32),
            path: format!("job/{rank}"),
            ..OwnedDataset::default()
        };
        let slowest_ns = self.ranks.iter().map(RankPlan::measure_round).max().unwrap();
        let transfer_ns = self.ranks.iter().map(|rank| self.measure_transfer(rank)).max().unwrap();
        let mut start = plan.clock_offset_ns;
        for round in 0..ROUND_COUNT {
            // Real rounds differ in length, which identifies each.
            let end = start + slowest_ns + transfer_ns + round * round % 7 * 20 * US;
            if round >= plan.first_round {
                let mut time = start + plan.idle_ns;
                for &(op_type, shapes, duration_ns) in &plan.kernels {
                    add_operation(
                        &mut dataset,
                        OperationKind::Kernel,
                        [op_type, shapes],
                        time..time + duration_ns,
                    );
                    time += duration_ns;
                }
                self.add_collective(&mut dataset, rank, round - plan.first_round, time..end);
            }
            start = end;
        }
        dataset
    }

    fn add_collective(
        &self,
        dataset: &mut OwnedDataset,
        rank: usize,
        ordinal: i64,
        time: std::ops::Range<i64>,
    ) {
        let text = format!("{}_777_{ordinal}_1", self.collective_name);
        let name = dataset.strings.intern(&text);
        let op_type = dataset.strings.intern(self.collective_name);
        add_operation(dataset, OperationKind::Collective, [&text, ""], time.clone());
        let device = &mut dataset.devices[0];
        device.collectives.push(CollectiveRow {
            name,
            op_type,
            group: Some(777),
            time_range: Nanos(time.start)..Nanos(time.end),
            duration_ns: time.end - time.start,
            size_bytes: Some(self.packet_bytes),
            rank_count: Some(self.ranks.len() as u32),
            is_fused: false,
        });
        let mut traffic = LinkTraffic::default();
        traffic.transport_type = Some(self.transport);
        traffic.transit.bytes = self.packet_bytes;
        traffic.transit.duration_ns = self.measure_transfer(&self.ranks[rank]) as f64;
        let mut cost = CommunicationStats::default();
        let transport_traffic = cost.traffic.entry(self.transport).or_default();
        transport_traffic.transit = traffic.transit;
        let packets = transport_traffic.sizes.entry(self.packet_bytes).or_default();
        packets.count = 1;
        packets.duration_ns = traffic.transit.duration_ns;
        let start = Nanos(time.start);
        device.reported_collectives.push(ReportedCollectiveRow {
            name,
            group: Some(777),
            step: None,
            start,
            cost,
        });
        let ranks = (rank as u32, ((rank + 1) % self.ranks.len()) as u32);
        device.reported_links.push(ReportedLinkRow {
            op_type,
            group: Some(777),
            step: None,
            ranks,
            traffic,
        });
    }

    fn create_datasets(&self) -> Vec<OwnedDataset> {
        (0..self.ranks.len()).map(|rank| self.create_dataset(rank)).collect()
    }

    fn summarize(&self) -> JobSummary {
        summarize(&self.create_datasets())
    }
}

fn add_operation(
    dataset: &mut OwnedDataset,
    kind: OperationKind,
    texts: [&str; 2],
    time: std::ops::Range<i64>,
) {
    let [name, input_shapes] = texts.map(|text| Some(dataset.strings.intern(text)));
    let launch = LaunchSource::Unknown;
    let row = OperationRow {
        name,
        kind,
        start: Nanos(time.start),
        end: Nanos(time.end),
        stream_id: Some(1),
        launch,
    };
    let description =
        KernelDescription { name, op_type: name, input_shapes, ..KernelDescription::default() };
    dataset.get_or_insert_device(0).operations.push(OwnedOperation {
        row,
        description,
        counters: None,
    });
}

fn summarize(datasets: &[OwnedDataset]) -> JobSummary {
    JobSummary::merge(datasets.iter().map(|dataset| Summary::of(dataset)).collect())
}

fn list_stragglers(job: &JobSummary) -> Vec<(u32, StragglerCause)> {
    job.job
        .stragglers
        .iter()
        .map(|straggler| (straggler.origin.rank.unwrap(), straggler.cause))
        .collect()
}

fn has_finding(job: &JobSummary, id: &str) -> bool {
    job.findings.iter().any(|finding| finding.id == id)
}

#[test]
fn finds_each_straggler_with_its_cause() {
    let mut plan = JobPlan::new(8);
    plan.ranks[1].kernels[0].2 += 2 * MS;
    plan.ranks[3].idle_ns += 1800 * US;
    plan.ranks[4].kernels.push(("Sort", "64", 1600 * US));
    plan.ranks[6].gbps = 12.0;
    let job = plan.summarize();
    use StragglerCause::*;
    assert_eq!(list_stragglers(&job), [(1, SlowKernels), (3, Host), (4, MoreWork), (6, SlowLink)]);
    assert_eq!(job.straggler.as_ref().unwrap().rank, Some(1));
    for id in ["slow_kernels", "slow_host", "more_work", "slow_link"] {
        assert!(has_finding(&job, id), "{id}");
    }
}

#[test]
fn ignores_small_differences_between_ranks() {
    let mut plan = JobPlan::new(8);
    plan.ranks[1].kernels[0].2 += 300 * US;
    plan.ranks[3].idle_ns += 300 * US;
    plan.ranks[4].kernels.push(("Sort", "64", 300 * US));
    plan.ranks[6].gbps = 17.0;
    assert_eq!(list_stragglers(&plan.summarize()), []);
}

#[test]
fn matches_collectives_despite_late_start_and_clock_offset() {
    let mut plan = JobPlan::new(3);
    plan.ranks[1].first_round = 3;
    plan.ranks[1].clock_offset_ns = -47 * MS;
    plan.ranks[2].clock_offset_ns = 2 * MS;
    let job = plan.summarize();
    let offsets: Vec<_> = job.ranks.iter().map(|rank| rank.clock_offset_ns).collect();
    assert_eq!(offsets, [0, -47 * MS, 2 * MS].map(Some));
    let lateness = job.ranks[1].lateness.unwrap();
    assert_eq!((lateness.collectives, lateness.total_ns), (9, 0));
    assert_eq!(list_stragglers(&job), []);
}

#[test]
fn compares_rank_that_has_only_totals_of_exporter() {
    let mut plan = JobPlan::new(2);
    plan.ranks[1].clock_offset_ns = MS;
    let mut datasets = plan.create_datasets();
    let expected = summarize(&datasets);
    let split = expected.ranks[1].split.unwrap();
    let device = &mut datasets[1].devices[0];
    device.operations.clear();
    device.reported_steps.push(ReportedStepRow {
        number: None,
        computing_ns: split.computing_ns,
        communication_ns: split.exposed_communication_ns,
        exposed_communication_ns: split.exposed_communication_ns,
        idle_ns: split.idle_ns,
    });
    datasets[1].sort_rows();
    let job = summarize(&datasets);
    assert_eq!((job.split, job.ranks[1].clock_offset_ns), (expected.split, Some(MS)));
    assert_eq!(job.job.collective_groups, expected.job.collective_groups);
    assert_eq!(job.idle_causes_ns.unwrap().values().sum::<i64>(), job.split.unwrap().idle_ns);
}

#[test]
fn prefers_exporter_times_to_those_of_tasks() {
    let mut dataset = JobPlan::new(2).create_dataset(0);
    let device = &mut dataset.devices[0];
    device.reported_collectives[0].cost.times.wait = 500.0;
    let CollectiveRow { name, group, time_range, .. } = device.collectives[0].clone();
    let start = time_range.start;
    device.task_groups.push(TaskGroupRow {
        name,
        group,
        start,
        nearest_start: start,
        main_plane: None,
        task_indices: 0..0,
    });
    assert_eq!(summarize(&[dataset]).job.collective_groups[0].wait_ns, Some(500));
}

#[test]
fn reports_missing_ranks() {
    let mut datasets = JobPlan::new(5).create_datasets();
    assert_eq!(summarize(&datasets).job.missing_ranks, [0; 0]);
    datasets.retain(|dataset| ![Some(1), Some(4)].contains(&dataset.rank));
    assert_eq!(summarize(&datasets).job.missing_ranks, [1, 4]);
    datasets[0].process.world_size = Some(6);
    assert_eq!(summarize(&datasets).job.missing_ranks, [1, 4, 5]);
}

#[test]
fn infers_missing_ranks_from_transfers_and_blames_no_collective() {
    for (idle_ns, is_waiting) in [(5 * MS, true), (100 * US, false)] {
        let mut plan = JobPlan::new(4);
        plan.ranks[3].idle_ns = idle_ns;
        let mut datasets = plan.create_datasets();
        datasets.pop();
        for collective in
            datasets.iter_mut().flat_map(|dataset| &mut dataset.devices[0].collectives)
        {
            collective.rank_count = None;
        }
        let job = summarize(&datasets);
        assert_eq!(job.job.missing_ranks, [3]);
        assert_eq!(job.job.collective_groups[0].bus_gbps, None);
        assert_eq!(job.job.links.len(), 3);
        assert!(!has_finding(&job, "exposed_collectives"));
        assert_eq!(has_finding(&job, "wait_for_missing_ranks"), is_waiting);
    }
}

#[test]
fn compares_ranks_within_their_pipeline_stage() {
    for (extra_ns, is_imbalanced) in [(4 * MS, true), (400 * US, false)] {
        let mut plan = JobPlan::new(4);
        plan.ranks[2].kernels[0].2 += extra_ns;
        plan.ranks[3].kernels[0].2 += extra_ns;
        let mut datasets = plan.create_datasets();
        for (rank, dataset) in (0..).zip(&mut datasets) {
            let group = ParallelGroup {
                group_name: "pp".into(),
                global_ranks: vec![rank % 2, rank % 2 + 2],
            };
            dataset.process.parallel_groups.insert("group_name_1".into(), group);
        }
        let job = summarize(&datasets);
        let stages: Vec<_> = job.job.pipeline.iter().map(|stage| stage.ranks.clone()).collect();
        assert_eq!(stages, [[0, 1], [2, 3]]);
        assert_eq!(list_stragglers(&job), []);
        assert_eq!(has_finding(&job, "pipeline_imbalance"), is_imbalanced);
        assert!(!has_finding(&job, "pipeline_bubble"));
    }
}

#[test]
fn infers_stages_and_bubbles_from_sends() {
    let job = JobPlan { collective_name: "hcom_batchSendRecv_", ..JobPlan::new(2) }.summarize();
    let bubbles: Vec<_> = job.job.pipeline.iter().map(|stage| stage.bubble_ns).collect();
    assert_eq!(bubbles, [Some(job.split.unwrap().exposed_communication_ns); 2]);
    assert!(has_finding(&job, "pipeline_bubble"));
}

#[test]
fn counts_wait_of_fused_kernel_as_communication() {
    let mut plan = JobPlan::new(2);
    plan.ranks[0].kernels.push(("MatmulAllReduce", "64,64", 3 * MS));
    plan.ranks[1].kernels.push(("MatmulAllReduce", "64,64", MS));
    plan.ranks[1].idle_ns += 2 * MS;
    let job = plan.summarize();
    assert_eq!(job.ranks[0].split.unwrap().computing_ns, 9 * MS * ROUND_COUNT);
    assert_eq!(list_stragglers(&job), [(1, StragglerCause::Host)]);
}

#[test]
fn finds_imbalance_of_experts() {
    for (shapes, duration_ns, is_imbalanced) in
        [("3000,64", 3 * MS, true), ("1040,64", 1040 * US, false)]
    {
        let mut plan = JobPlan::new(4);
        for rank in &mut plan.ranks {
            rank.kernels.push(("GroupedMatmul", "1000,64", MS));
        }
        plan.ranks[2].kernels[2] = ("GroupedMatmul", shapes, duration_ns);
        let job = plan.summarize();
        assert_eq!(job.job.expert_imbalance.as_ref().unwrap().origin.rank, Some(2));
        assert_eq!(has_finding(&job, "expert_imbalance"), is_imbalanced);
    }
}

#[test]
fn computes_bandwidths_from_least_duration() {
    let mut plan = JobPlan::new(4);
    plan.ranks[0].idle_ns += MS;
    let job = plan.summarize();
    let [group] = &job.job.collective_groups[..] else { panic!("{:?}", job.job.collective_groups) };
    assert_eq!(
        (group.collective_type, group.peer_wait_ns),
        (CollectiveType::AllReduce, Some(3 * MS * ROUND_COUNT))
    );
    assert!((19.0..20.0).contains(&group.algorithm_gbps.unwrap()), "{group:?}");
    assert_eq!(group.bus_gbps, Some(1.5 * group.algorithm_gbps.unwrap()));
    assert!(has_finding(&job, "exposed_collectives"));
}

#[test]
fn applies_rules_to_transfers() {
    use TransportType::{Hccs, Rdma};
    for (id, transport, [packet_bytes, other_bytes], [gbps, other_gbps]) in [
        ("small_packets", Hccs, [MIB, 16 * MIB], [2.0, 2.0]),
        ("unaligned_transfer", Hccs, [32 * MIB + 2, 32 * MIB + 512], [10.0, 10.0]),
        ("retransmission", Rdma, [32 * MIB; 2], [0.008, 0.009]),
    ] {
        for (packet_bytes, gbps, is_expected) in
            [(packet_bytes, gbps, true), (other_bytes, other_gbps, false)]
        {
            let ranks = vec![RankPlan { gbps, ..RankPlan::default() }; 2];
            let job = JobPlan { ranks, transport, packet_bytes, ..JobPlan::new(0) }.summarize();
            assert_eq!(has_finding(&job, id), is_expected, "{id}");
        }
    }
}

#[test]
fn finds_contention_only_if_kernels_overlap_slow_transfers() {
    for (gbps, is_overlapped, is_expected) in
        [(8.0, true, true), (8.0, false, false), (15.0, true, false)]
    {
        let ranks = vec![RankPlan { gbps, ..RankPlan::default() }; 2];
        let mut datasets = JobPlan { ranks, ..JobPlan::new(0) }.create_datasets();
        for dataset in datasets.iter_mut().filter(|_| is_overlapped) {
            for collective in dataset.devices[0].collectives.clone() {
                let start = collective.time_range.start.0;
                add_operation(
                    dataset,
                    OperationKind::Kernel,
                    ["Mul", "64"],
                    start..start + collective.duration_ns * 3 / 4,
                );
            }
            dataset.sort_rows();
        }
        assert_eq!(
            has_finding(&summarize(&datasets), "bandwidth_contention"),
            is_expected,
            "{gbps}"
        );
    }
}

#[test]
fn separates_runs_by_directory_and_by_time() {
    for (directory, clock_offset_ns) in [("other", 0), ("job/later", 5000 * MS)] {
        let ranks = vec![RankPlan { idle_ns: 5 * MS, clock_offset_ns, ..RankPlan::default() }; 2];
        let mut datasets = JobPlan { ranks, ..JobPlan::new(0) }.create_datasets();
        for dataset in &mut datasets {
            dataset.path = dataset.path.replace("job", directory);
        }
        let expected = [JobPlan::new(2).summarize(), summarize(&datasets)];
        datasets.extend(JobPlan::new(2).create_datasets());
        let job = summarize(&datasets);
        assert_eq!((job.step_time, job.split, job.verdict), (None, None, None));
        assert_eq!(job.runs, expected);
    }
}

#[test]
fn merges_serialized_summaries_in_any_order() {
    let mut plan = JobPlan::new(4);
    plan.ranks[2].idle_ns += 2 * MS;
    let texts = plan
        .create_datasets()
        .into_iter()
        .map(|dataset| serde_json::to_string(&Summary::of(&dataset)).unwrap());
    let summaries = texts.rev().map(|text| serde_json::from_str(&text).unwrap()).collect();
    assert_eq!(JobSummary::merge(summaries), plan.summarize());
}

#[test]
fn serializes_kernels_of_many_seconds_as_json_values() {
    let mut plan = JobPlan::new(2);
    plan.ranks[0].kernels[0].2 = 9_000 * MS;
    let summary = Summary::of(&plan.create_dataset(0));
    let value = serde_json::to_value(&summary).unwrap();
    assert_eq!(serde_json::from_value::<Summary>(value).unwrap(), summary);
}
