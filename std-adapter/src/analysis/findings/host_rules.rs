//! The rules about the host. Each saving comes from a replay of the critical path.

use super::{Detection, Evidence, Rule, RuleInput};
use crate::analysis::host::{HostActivity, HostOverhead, HostSummary, OverheadCost};
use crate::analysis::idle::IdleCause;
use crate::base::DisplayValue::{Count, Duration, Share};
use crate::base::format_list;
use crate::base::statistics::{compute_ratio, divide_duration};

/// The fraction of the run that a faster host must save, apart from its named overheads.
const MIN_HOST_BOUND_SHARE: f64 = 0.1;
/// The ordinary gaps between queued kernels stay under this fraction of the run.
const MIN_DEVICE_WAIT_SHARE: f64 = 0.25;
/// The number of occurrences on each device from which calls are a pattern.
const MIN_REPETITION_COUNT: u64 = 20;
/// The duration from which a single call must have run the compiler.
const MIN_COMPILATION_NS: i64 = 100_000_000;
const MIN_COLLECTION_NS: i64 = 1_000_000;
const MIN_SYNCHRONIZATION_COUNT: u64 = 5;
/// Synchronizations are frequent if a step has more than this many.
const MAX_SYNCHRONIZATIONS_PER_STEP: u64 = 2;
/// They are also frequent if there are at most this many operations for each.
const MAX_OPERATIONS_PER_SYNCHRONIZATION: u64 = 50;
const MAX_ACTIVITY_COUNT: usize = 5;

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "host_bound",
        action: "Launch fewer, larger kernels: capture a graph (torch.npu.graph, torchair), use \
                 fused operators or raise the batch size. Try TASK_QUEUE_ENABLE=2 and core binding.",
        detect: detect_host_bound,
    },
    Rule {
        id: "device_wait",
        action: "Look before the longest gaps in the timeline: overlap copies with kernels and drop \
                 needless event waits. Exclude a one-time wait with --time.",
        detect: detect_device_waits,
    },
    Rule {
        id: "host_pause",
        action: "If the pauses are warm-up or a benchmark's sleeps, exclude them with a selection. \
                 Otherwise profile with with_stack to see what the host does in them.",
        detect: detect_pauses,
    },
    Rule {
        id: "compilation",
        action: "Call torch_npu.npu.set_compile_mode(jit_compile=False) and set \
                 torch_npu.npu.config.allow_internal_format = False, or profile after warm-up.",
        detect: detect_compilation,
    },
    Rule {
        id: "blocking_launch",
        action: "Unset ASCEND_LAUNCH_BLOCKING, or synchronize once after many launches. \
                 A benchmark that times each launch needs no change.",
        detect: detect_blocking_launches,
    },
    Rule {
        id: "frequent_synchronization",
        action: "Keep values on the device: avoid .item(), .cpu(), printing and branching on \
                 tensors in the loop. A benchmark that times each run needs no change.",
        detect: detect_frequent_synchronization,
    },
    Rule {
        id: "garbage_collection",
        action: "Call gc.freeze() after start-up and raise gc.set_threshold(), or disable the \
                 collector and run it at the same step on all ranks.",
        detect: |input| {
            let cost = get_cost(input, HostOverhead::GarbageCollection)?;
            (cost.time.max_ns > MIN_COLLECTION_NS)
                .then(|| describe_cost(input, cost, "garbage collection(s)"))
        },
    },
    Rule {
        id: "data_loader",
        action: "Raise num_workers and prefetch_factor, set pin_memory and persistent_workers, \
                 or read from faster storage.",
        detect: |input| {
            let cost = get_cost(input, HostOverhead::DataLoader)?;
            Some(describe_cost(input, cost, "data loader fetch(es)"))
        },
    },
    Rule {
        id: "allocation_calls",
        action: "Set PYTORCH_NPU_ALLOC_CONF=expandable_segments:True, remove empty_cache() calls, \
                 and reuse buffers.",
        detect: |input| {
            let cost = get_cost(input, HostOverhead::Allocation)?;
            Some(describe_cost(input, cost, "call(s) that allocate or free device memory"))
        },
    },
    Rule {
        id: "sync_batch_norm",
        action: "Use BatchNorm where the batch of one rank is large enough, or freeze its statistics.",
        detect: |input| {
            let cost = get_cost(input, HostOverhead::SyncBatchNorm)?;
            (count_per_device(input, cost.time.count) >= MIN_REPETITION_COUNT)
                .then(|| describe_cost(input, cost, "SyncBatchNorm passes"))
        },
    },
    Rule {
        id: "unfused_optimizer",
        action: "Use a fused optimizer, such as torch_npu.optim.NpuFusedAdamW or NpuFusedSGD.",
        detect: |input| {
            let cost = get_cost(input, HostOverhead::Optimizer)?;
            Some(describe_cost(input, cost, "optimizer step(s)"))
        },
    },
    Rule {
        id: "unfused_gradient_clipping",
        action: "Pass foreach=True to clip_grad_norm_, or call clip_grad_norm_fused_ of a fused \
                 optimizer.",
        detect: |input| {
            let cost = get_cost(input, HostOverhead::GradientClipping)?;
            Some(describe_cost(input, cost, "sequence(s) of per-tensor norms"))
        },
    },
    Rule {
        id: "environment",
        action: "Set ASCEND_GLOBAL_LOG_LEVEL=3, and unset ASCEND_LAUNCH_BLOCKING and \
                 ACLNN_CACHE_LIMIT.",
        detect: detect_slow_settings,
    },
];

fn get_cost(input: &RuleInput<'_>, overhead: HostOverhead) -> Option<OverheadCost> {
    input.host?.overheads.get(&overhead).copied()
}

fn get_saving(input: &RuleInput<'_>, overhead: HostOverhead) -> i64 {
    get_cost(input, overhead).map_or(0, |cost| cost.saving_ns)
}

/// Converts a count over all devices to the mean of one device, rounded up.
fn count_per_device(input: &RuleInput<'_>, count: u64) -> u64 {
    count.div_ceil(input.device_count.max(1) as u64)
}

/// Returns the time that a host without any delay saves, apart from its pauses.
fn compute_launch_saving(input: &RuleInput<'_>) -> Option<i64> {
    let what_if = input.host?.what_if.as_ref()?;
    let saving_ns = what_if.measured.run_ns.saturating_sub(what_if.host_never_late?.run_ns);
    Some(saving_ns.saturating_sub(get_saving(input, HostOverhead::Pause)).max(0))
}

/// `subject` is the plural noun for the occurrences of `cost`.
fn describe_cost(input: &RuleInput<'_>, cost: OverheadCost, subject: &str) -> Detection {
    let count = count_per_device(input, cost.time.count);
    let total = Duration(input.average_over_devices(cost.time.total_ns));
    let max = Duration(cost.time.max_ns);
    Detection {
        summary: format!("{count} {subject} take {total} on the host, the longest {max}."),
        saving_ns: Some(cost.saving_ns),
        evidence: vec![Evidence::new(
            subject,
            [("count", Count(count)), ("total_ns", total), ("max_ns", max)],
        )],
    }
}

fn detect_host_bound(input: &RuleInput<'_>) -> Option<Detection> {
    let host = input.host?;
    let run_ns = input.measure_run();
    let saving_ns = compute_launch_saving(input)?;
    let named_costs = host.overheads.iter().filter(|&(&kind, _)| match kind {
        HostOverhead::Pause => false,
        HostOverhead::Synchronization => detect_synchronization(input).is_some(),
        _ => true,
    });
    let named_ns = named_costs.map(|(_, cost)| cost.saving_ns).max().unwrap_or(0);
    if compute_ratio(saving_ns.saturating_sub(named_ns), run_ns) < MIN_HOST_BOUND_SHARE {
        return None;
    }
    let operation_count = count_per_device(input, host.operation_count);
    let idle_causes = input.idle_causes?;
    let [late_ns, synchronized_ns] = [IdleCause::LateLaunch, IdleCause::AfterSynchronization]
        .map(|cause| idle_causes.get(&cause).copied().unwrap_or(0));
    let wait_ns = late_ns.saturating_add(synchronized_ns);
    let mean_wait = Duration(divide_duration(wait_ns, operation_count));
    let mean_computing = Duration(divide_duration(input.split?.computing_ns, operation_count));
    let mut values = vec![
        ("count", Count(operation_count)),
        ("mean_wait_ns", mean_wait.clone()),
        ("mean_computing_ns", mean_computing.clone()),
        ("late_launch_ns", Duration(late_ns)),
        ("after_synchronization_ns", Duration(synchronized_ns)),
    ];
    if let Some(latency) = host.launch_latency {
        values.push(("median_queue_ns", Duration(latency.queue.median_ns)));
    }
    let mut evidence = vec![Evidence::new("launches", values)];
    evidence.extend(list_activities(input, host));
    Some(Detection {
        summary: format!(
            "For each of {operation_count} launches, the device computes for {mean_computing} and \
             waits {mean_wait} for the host."
        ),
        saving_ns: Some(saving_ns),
        evidence,
    })
}

fn detect_device_waits(input: &RuleInput<'_>) -> Option<Detection> {
    let queued_ns = input.measure_queued_time();
    (compute_ratio(queued_ns, input.measure_run()) >= MIN_DEVICE_WAIT_SHARE).then(|| Detection {
        summary: format!(
            "For {} the device runs nothing although the next kernel is launched.",
            Duration(queued_ns)
        ),
        saving_ns: Some(queued_ns),
        evidence: vec![Evidence::new("gaps", [("queued_ns", Duration(queued_ns))])],
    })
}

/// Lists what the host did most while the devices waited for it.
fn list_activities(input: &RuleInput<'_>, host: &HostSummary) -> Vec<Evidence> {
    let mut evidence = Vec::new();
    for total in host.idle_by_host_activity.iter().take(MAX_ACTIVITY_COUNT) {
        let idle_ns = input.average_over_devices(total.time.total_ns);
        let share = Share(compute_ratio(idle_ns, input.measure_run()));
        evidence
            .push(Evidence::new(&total.name, [("idle_ns", Duration(idle_ns)), ("share", share)]));
    }
    evidence
}

fn detect_pauses(input: &RuleInput<'_>) -> Option<Detection> {
    let cost = get_cost(input, HostOverhead::Pause)?;
    let mut detection = describe_cost(input, cost, "pause(s) without launches");
    let activities = &input.host?.idle_by_host_activity;
    let longest = activities.iter().max_by_key(|total| total.time.max_ns)?;
    if longest.time.max_ns > cost.time.max_ns / 2 && longest.time.max_ns <= cost.time.max_ns {
        detection.summary.pop();
        detection.summary += &match longest.name.as_str() {
            HostActivity::UNRECORDED_NAME => " (a sleep, I/O or unrecorded code).".into(),
            name => format!(" (in {name})."),
        };
    }
    detection.evidence.extend(list_activities(input, input.host?));
    Some(detection)
}

fn detect_compilation(input: &RuleInput<'_>) -> Option<Detection> {
    let cost = get_cost(input, HostOverhead::Compilation)?;
    let is_repeated = count_per_device(input, cost.time.count) >= MIN_REPETITION_COUNT;
    (is_repeated || cost.time.max_ns >= MIN_COMPILATION_NS)
        .then(|| describe_cost(input, cost, "call(s) of the operator compiler"))
}

fn detect_synchronization(input: &RuleInput<'_>) -> Option<Detection> {
    detect_blocking_launches(input).or_else(|| detect_frequent_synchronization(input))
}

fn detect_blocking_launches(input: &RuleInput<'_>) -> Option<Detection> {
    let host = input.host?;
    let [count, operation_count] = [host.blocking_launch_count, host.operation_count]
        .map(|count| count_per_device(input, count));
    if count < MIN_REPETITION_COUNT || count <= operation_count / 2 {
        return None;
    }
    let cost = get_cost(input, HostOverhead::Synchronization)?;
    Some(Detection {
        summary: format!(
            "The host waits for the device after {count} of {operation_count} kernels."
        ),
        ..describe_cost(input, cost, "synchronizations")
    })
}

fn detect_frequent_synchronization(input: &RuleInput<'_>) -> Option<Detection> {
    let cost = get_cost(input, HostOverhead::Synchronization)?;
    let count = count_per_device(input, cost.time.count);
    let operations_per_call = input.host?.operation_count / cost.time.count.max(1);
    let has_many_per_step =
        input.step_count > 0 && count > MAX_SYNCHRONIZATIONS_PER_STEP * input.step_count as u64;
    let is_frequent =
        has_many_per_step || operations_per_call <= MAX_OPERATIONS_PER_SYNCHRONIZATION;
    if count < MIN_SYNCHRONIZATION_COUNT
        || !is_frequent
        || detect_blocking_launches(input).is_some()
    {
        return None;
    }
    Some(Detection {
        summary: format!(
            "The host waits for the device {count} times, once in {operations_per_call} kernels, \
             so it cannot launch ahead."
        ),
        ..describe_cost(input, cost, "synchronizations")
    })
}

fn detect_slow_settings(input: &RuleInput<'_>) -> Option<Detection> {
    let settings = &input.host?.slow_settings;
    settings.first()?;
    Some(Detection {
        summary: format!("Every launch is slowed by {}.", format_list(settings.iter())),
        saving_ns: compute_launch_saving(input),
        evidence: settings.iter().map(|setting| Evidence::new(setting, [])).collect(),
    })
}
