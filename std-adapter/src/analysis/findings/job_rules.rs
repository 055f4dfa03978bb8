//! The rules about several ranks and their communication.

use super::{Detection, Evidence, MAX_EVIDENCE_COUNT, Rule, RuleInput};
use crate::analysis::job::{
    CollectiveGroup, CollectiveType, PipelineStage, StragglerCause, TransferLoss,
};
use crate::base::DisplayValue::{self, Bytes, Count, Duration, Real, Share, Text};
use crate::base::format_list;
use crate::base::statistics::{compute_mean, compute_ratio, sum_durations};

/// The busiest stage or expert rank is reported from this multiple of the mean.
const MIN_IMBALANCE_RATIO: f64 = 1.05;
/// Small transfers are reported from this fraction of all transfers.
const MIN_SMALL_TRANSFER_SHARE: f64 = 0.2;
/// Collectives are reported as not overlapped from this exposed fraction of their time.
const MIN_EXPOSED_SHARE: f64 = 0.75;

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "slow_kernels",
        action: "Check that chip's temperature, power limit and other processes, or replace its node.",
        detect: |input| detect_stragglers(input, StragglerCause::SlowKernels),
    },
    Rule {
        id: "slow_host",
        action: "Run summary with --rank for that rank; check its data loader, core binding and logging.",
        detect: |input| detect_stragglers(input, StragglerCause::Host),
    },
    Rule {
        id: "more_work",
        action: "Balance the batches by token count, or move that rank's extra work off the step.",
        detect: |input| detect_stragglers(input, StragglerCause::MoreWork),
    },
    Rule {
        id: "slow_link",
        action: "Check that link's port, cable and switch, and test it with hccl_test.",
        detect: |input| detect_stragglers(input, StragglerCause::SlowLink),
    },
    Rule {
        id: "wait_for_missing_ranks",
        action: "Profile all ranks and pass their common directory, to see which one is late.",
        detect: detect_waits_for_missing_ranks,
    },
    Rule {
        id: "pipeline_imbalance",
        action: "Move layers off the busiest stage; the last stage also computes the logits and the loss.",
        detect: detect_pipeline_imbalance,
    },
    Rule {
        id: "pipeline_bubble",
        action: "Use more micro-batches for each step, or an interleaved schedule.",
        detect: detect_pipeline_bubble,
    },
    Rule {
        id: "expert_imbalance",
        action: "Strengthen the router's balancing loss, or replicate or reassign the busiest experts.",
        detect: detect_expert_imbalance,
    },
    Rule {
        id: "exposed_collectives",
        action: "Overlap gradient reduction and parameter gathering with computing, or use fused (MC2) operators.",
        detect: detect_exposed_collectives,
    },
    Rule {
        id: "small_packets",
        action: "Use larger batches or buckets, gradient accumulation, or a lower ZeRO stage.",
        detect: detect_small_packets,
    },
    Rule {
        id: "unaligned_transfer",
        action: "Pad the communicated tensors so that each rank's part is a multiple of 512 bytes.",
        detect: |input| {
            detect_transfers(input, input.job.transfers.misaligned, "are no multiple of 512 bytes")
        },
    },
    Rule {
        id: "bandwidth_contention",
        action: "Compare with a run that does not overlap these collectives with kernels.",
        detect: |input| {
            detect_transfers(
                input,
                input.job.transfers.contended,
                "overlap kernels and reach under 14.4 GB/s",
            )
        },
    },
    Rule {
        id: "retransmission",
        action: "Check the switch's and the hosts' flow control, and HCCL_RDMA_TC and HCCL_RDMA_SL.",
        detect: |input| {
            detect_transfers(input, input.job.transfers.retransmitted, "over RDMA take 4 s or more")
        },
    },
];

fn detect_stragglers(input: &RuleInput<'_>, cause: StragglerCause) -> Option<Detection> {
    let stragglers: Vec<_> =
        input.job.stragglers.iter().filter(|straggler| straggler.cause == cause).collect();
    let (slowest, others) = stragglers.split_first()?;
    let mut summary = format!("On {}, {}.", slowest.origin, slowest.evidence);
    if !others.is_empty() {
        summary +=
            &format!(" Also {}.", format_list(others.iter().map(|straggler| &straggler.origin)));
    }
    let evidence = stragglers.iter().take(MAX_EVIDENCE_COUNT).map(|straggler| {
        Evidence::new(
            straggler.origin.to_string(),
            [
                ("delay_ns", Duration(straggler.delay_ns)),
                ("reason", Text(straggler.evidence.clone())),
            ],
        )
    });
    Some(Detection { summary, saving_ns: Some(slowest.delay_ns), evidence: evidence.collect() })
}

fn detect_waits_for_missing_ranks(input: &RuleInput<'_>) -> Option<Detection> {
    let TransferLoss { count, lost_ns } = input.job.transfers.waiting;
    let saving_ns = input.average_over_devices(lost_ns);
    let missing_count = input.job.missing_ranks.len();
    (missing_count > 0 && input.job.stragglers.is_empty()).then(|| Detection {
        summary: format!("Collectives spend {} without transferring data, probably waiting for one of {missing_count} missing rank(s).", Duration(saving_ns)),
        saving_ns: Some(saving_ns),
        evidence: vec![Evidence::new("collectives", [("count", Count(count)), ("lost_ns", Duration(lost_ns))])],
    })
}

fn describe_stages(stages: &[PipelineStage]) -> Vec<Evidence> {
    let evidence = stages.iter().map(|stage| {
        let times = [("computing_ns", stage.computing_ns), ("bubble_ns", stage.bubble_ns)];
        Evidence::new(
            format!("stage {}", stage.stage),
            times.map(|(key, time_ns)| (key, time_ns.map_or(DisplayValue::Absent, Duration))),
        )
    });
    evidence.collect()
}

fn detect_pipeline_imbalance(input: &RuleInput<'_>) -> Option<Detection> {
    let stages = &input.job.pipeline;
    let times = stages.iter().filter_map(|stage| Some((stage.computing_ns?, stage.stage)));
    let (max_ns, busiest) = times.clone().max()?;
    let (min_ns, lightest) = times.clone().min()?;
    let mean_ns = compute_mean(times.map(|(time_ns, _)| time_ns))?;
    (compute_ratio(max_ns, mean_ns) >= MIN_IMBALANCE_RATIO).then(|| Detection {
        summary: format!(
            "Pipeline stage {busiest} computes for {} and stage {lightest} for {}.",
            Duration(max_ns),
            Duration(min_ns)
        ),
        saving_ns: Some(max_ns.saturating_sub(mean_ns)),
        evidence: describe_stages(stages),
    })
}

/// The longer bubbles of other stages are due to imbalance.
fn detect_pipeline_bubble(input: &RuleInput<'_>) -> Option<Detection> {
    let busiest = input.job.pipeline.iter().max_by_key(|stage| stage.computing_ns)?;
    let bubble_ns = busiest.bubble_ns?;
    Some(Detection {
        summary: format!(
            "Even the busiest stage, {}, waits {} in sends and receives.",
            busiest.stage,
            Duration(bubble_ns)
        ),
        saving_ns: Some(bubble_ns),
        evidence: describe_stages(&input.job.pipeline),
    })
}

fn detect_expert_imbalance(input: &RuleInput<'_>) -> Option<Detection> {
    let imbalance = input
        .job
        .expert_imbalance
        .as_ref()
        .filter(|imbalance| imbalance.token_ratio >= MIN_IMBALANCE_RATIO)?;
    let values = [
        ("token_ratio", Real(imbalance.token_ratio)),
        ("excess_ns", Duration(imbalance.excess_ns)),
    ];
    Some(Detection {
        summary: format!(
            "The experts of {} get {} more tokens than the mean.",
            imbalance.origin,
            Share(imbalance.token_ratio - 1.0)
        ),
        saving_ns: Some(imbalance.excess_ns),
        evidence: vec![Evidence::new(imbalance.origin.to_string(), values)],
    })
}

/// Returns the exposed time of `group` without its waits for late peers, if computing could hide it.
fn measure_hideable_time(group: &CollectiveGroup) -> Option<i64> {
    use CollectiveType::{AllGather, AllReduce, ReduceScatter};
    let exposed_ns = group.exposed_ns.filter(|&exposed_ns| {
        compute_ratio(exposed_ns, group.time.total_ns) >= MIN_EXPOSED_SHARE
    })?;
    let is_hideable = matches!(group.collective_type, AllReduce | AllGather | ReduceScatter)
        && group.role.as_ref().is_none_or(|role| role.contains("dp") || role.contains("tp"));
    Some(exposed_ns.saturating_sub(group.peer_wait_ns?))
        .filter(|&time_ns| is_hideable && time_ns > 0)
}

fn detect_exposed_collectives(input: &RuleInput<'_>) -> Option<Detection> {
    let groups = input.job.collective_groups.iter();
    let mut groups: Vec<_> =
        groups.filter_map(|group| Some((measure_hideable_time(group)?, group))).collect();
    groups.sort_by_key(|&(time_ns, _)| std::cmp::Reverse(time_ns));
    let saving_ns =
        input.average_over_devices(sum_durations(groups.iter().map(|&(time_ns, _)| time_ns)));
    let evidence = groups.iter().take(MAX_EVIDENCE_COUNT).map(|&(time_ns, group)| {
        let name = format!(
            "{} in {}",
            group.collective_type.name(),
            group.role.as_ref().unwrap_or(&group.communicator)
        );
        Evidence::new(
            name,
            [
                ("exposed_ns", Duration(time_ns)),
                ("count", Count(group.time.count)),
                (
                    "size_bytes",
                    group
                        .size_bytes
                        .map_or(DisplayValue::Absent, |size_bytes| Bytes(size_bytes as i64)),
                ),
                ("bus_gbps", group.bus_gbps.map_or(DisplayValue::Absent, Real)),
            ],
        )
    });
    Some(Detection {
        summary: format!(
            "No kernel runs during {} of collectives after all members arrived, most of it in {}.",
            Duration(saving_ns),
            groups.first()?.1.collective_type.name()
        ),
        // Only computing can hide communication.
        saving_ns: Some(saving_ns.min(input.split?.computing_ns)),
        evidence: evidence.collect(),
    })
}

fn detect_small_packets(input: &RuleInput<'_>) -> Option<Detection> {
    let transfers = &input.job.transfers;
    let is_frequent =
        transfers.small.count as f64 > MIN_SMALL_TRANSFER_SHARE * transfers.count as f64;
    detect_transfers(input, transfers.small, "are under 16 MB, or 1 MB over RDMA")
        .filter(|_| is_frequent)
}

fn detect_transfers(
    input: &RuleInput<'_>,
    loss: TransferLoss,
    predicate: &str,
) -> Option<Detection> {
    let exposed_ns = input.split.map_or(i64::MAX, |split| split.exposed_communication_ns);
    let values = [("count", Count(loss.count)), ("lost_ns", Duration(loss.lost_ns))];
    (loss.count > 0).then(|| Detection {
        summary: format!("{} of {} transfers {predicate}.", loss.count, input.job.transfers.count),
        saving_ns: Some(input.average_over_devices(loss.lost_ns).min(exposed_ns)),
        evidence: vec![Evidence::new("transfers", values)],
    })
}
