//! The rules about single kernels. Each estimates the time that one kernel could save.

use std::cmp::Reverse;

use super::{Detection, Evidence, MAX_EVIDENCE_COUNT, Rule, RuleInput};
use crate::analysis::kernels::{KernelBound, KernelTotal};
use crate::base::DisplayValue::{self, Count, Duration, Share, Text};
use crate::base::statistics::{compute_ratio, sum_durations};
use crate::dataset::Pipe;

/// Start-up dominates a kernel with a shorter mean time, so tuning it gains little.
const MIN_TUNABLE_NS: i64 = 10_000;
/// The time from which an AI CPU kernel is reported.
const MIN_AI_CPU_NS: i64 = 20_000;
/// The fraction of the cores' time from which idle cores are reported.
const MIN_IDLE_CORE_SHARE: f64 = 0.25;
/// A kernel with an unaligned shape is reported below this fraction of its roofline.
const UNALIGNED_ROOFLINE_SHARE: f64 = 0.6;
/// Any other kernel is reported below this fraction of its roofline.
const LOW_ROOFLINE_SHARE: f64 = 0.3;
/// The share of a kernel's time from which the scalar unit is reported.
const MIN_SCALAR_SHARE: f64 = 0.8;

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "ai_cpu_operator",
        action: "Use an element type that the AI core supports, or an equivalent operator.",
        detect: detect_ai_cpu_operators,
    },
    Rule {
        id: "idle_cores",
        action: "Launch a multiple of the core count in blocks, or tune the tiling with AOE.",
        detect: detect_idle_cores,
    },
    Rule {
        id: "no_busy_pipe",
        action: "Overlap loads with arithmetic (double buffering), use larger tiles, or tune with AOE.",
        detect: detect_unused_pipes,
    },
    Rule {
        id: "scalar_bound",
        action: "Vectorize element-wise loops, hoist address arithmetic, and avoid polling.",
        detect: detect_scalar_kernels,
    },
    Rule {
        id: "unaligned_shape",
        action: "Pad matrix rows to 512 bytes or use NZ weights; pad attention sizes to multiples of 128.",
        detect: detect_unaligned_shapes,
    },
    Rule {
        id: "below_roofline",
        action: "Give each call more work, or try another layout or implementation of the operator.",
        detect: detect_slow_kernels,
    },
];

/// A kernel for which a rule fires.
struct KernelMatch {
    /// The sum over all devices.
    saving_ns: i64,
    /// What is wrong, as the end of a sentence whose subject is the kernel.
    predicate: String,
    values: Vec<(&'static str, DisplayValue)>,
}

/// Applies `match_kernel` to each kernel that computes.
fn detect_kernels(
    input: &RuleInput<'_>,
    match_kernel: impl Fn(&KernelTotal) -> Option<KernelMatch>,
) -> Option<Detection> {
    let kernels = input.kernels.iter().filter(|kernel| !kernel.properties.is_communication);
    let mut matches: Vec<_> =
        kernels.filter_map(|kernel| Some((kernel, match_kernel(kernel)?))).collect();
    matches.sort_by_key(|(_, found)| Reverse(found.saving_ns));
    let ((first_kernel, first_match), others) = matches.split_first()?;
    let subject = first_kernel.key.op_type_or_name();
    let summary = match others.len() {
        0 => format!("{subject} {}.", first_match.predicate),
        count => format!("{subject} {} (and {count} more).", first_match.predicate),
    };
    let saving_ns = sum_durations(matches.iter().map(|(_, found)| found.saving_ns));
    let evidence = matches.into_iter().take(MAX_EVIDENCE_COUNT).map(|(kernel, found)| {
        let common_values = [
            ("shapes", DisplayValue::from_text(&kernel.key.shapes)),
            ("count", Count(kernel.time.count)),
            ("total_ns", Duration(kernel.time.total_ns)),
            ("saving_ns", Duration(input.average_over_devices(found.saving_ns))),
        ];
        Evidence::new(&kernel.key.name, common_values.into_iter().chain(found.values))
    });
    let saving_ns = Some(input.average_over_devices(saving_ns));
    Some(Detection { summary, saving_ns, evidence: evidence.collect() })
}

/// Returns the time saved if `kernel` took `remaining_share` of its time, or what the roofline
/// allows if that is more.
fn compute_saving(kernel: &KernelTotal, remaining_share: f64) -> i64 {
    let peak_shares = kernel.work.compute_peak_shares().into_iter().flatten();
    let remaining_share = peak_shares.fold(remaining_share, f64::max).min(1.0);
    (kernel.time.total_ns as f64 * (1.0 - remaining_share)).round() as i64
}

fn is_tunable(kernel: &KernelTotal) -> bool {
    kernel.time.mean_ns() >= MIN_TUNABLE_NS
}

/// Returns the fraction of its roofline that `kernel` reaches, if both limits are known.
fn compute_roofline_share(kernel: &KernelTotal) -> Option<f64> {
    let [compute_share, bandwidth_share] = kernel.work.compute_peak_shares();
    Some(compute_share?.max(bandwidth_share?))
}

fn detect_ai_cpu_operators(input: &RuleInput<'_>) -> Option<Detection> {
    let mut detection = detect_kernels(input, |kernel| {
        let mean_ns = kernel.time.mean_ns();
        (kernel.key.is_ai_cpu && mean_ns >= MIN_AI_CPU_NS).then(|| KernelMatch {
            saving_ns: kernel.time.total_ns,
            predicate: format!("runs on the AI CPU, for {} a call", Duration(mean_ns)),
            values: vec![("data_types", DisplayValue::from_text(&kernel.key.data_types))],
        })
    })?;
    // AI CPU time that overlaps other work costs nothing.
    if let Some(exposed_ns) = input.exposed_ai_cpu_ns {
        detection.saving_ns = detection.saving_ns.min(Some(input.average_over_devices(exposed_ns)));
    }
    Some(detection)
}

fn detect_idle_cores(input: &RuleInput<'_>) -> Option<Detection> {
    detect_kernels(input, |kernel| {
        let (block_count, core_count) = kernel.properties.partial_wave?;
        let idle_share = compute_ratio(kernel.properties.idle_core_ns, kernel.time.total_ns);
        let saving_ns = compute_saving(kernel, 1.0 - idle_share);
        (is_tunable(kernel) && idle_share >= MIN_IDLE_CORE_SHARE && saving_ns > 0).then(|| {
            KernelMatch {
                saving_ns,
                predicate: format!("runs {block_count} block(s) on {core_count} cores"),
                values: vec![
                    ("block_count", Count(block_count.into())),
                    ("core_count", Count(core_count.into())),
                ],
            }
        })
    })
}

fn detect_unused_pipes(input: &RuleInput<'_>) -> Option<Detection> {
    detect_kernels(input, |kernel| {
        let busiest = kernel.busiest.filter(|busiest| busiest.bound == KernelBound::Latency)?;
        let pipe_name = busiest.pipe.name();
        let share = Share(busiest.share);
        let saving_ns = compute_saving(kernel, busiest.share);
        (is_tunable(kernel) && saving_ns > 0).then(|| KernelMatch {
            saving_ns,
            predicate: format!("keeps no pipe busy: {pipe_name} leads with {share}"),
            values: vec![("pipe", Text(pipe_name.into())), ("busy_share", share)],
        })
    })
}

fn detect_scalar_kernels(input: &RuleInput<'_>) -> Option<Detection> {
    detect_kernels(input, |kernel| {
        let busiest = kernel.busiest.filter(|busiest| busiest.bound == KernelBound::Scalar)?;
        let other_pipes = kernel.pipes_ns.iter().filter(|&(&pipe, _)| pipe != Pipe::Scalar);
        let next_busy_ns = other_pipes.map(|(_, &busy_ns)| busy_ns).max().unwrap_or(0);
        let next_share = compute_ratio(next_busy_ns, kernel.time.total_ns);
        let share = Share(busiest.share);
        (is_tunable(kernel) && busiest.share >= MIN_SCALAR_SHARE).then(|| KernelMatch {
            saving_ns: compute_saving(kernel, next_share),
            predicate: format!("keeps the scalar unit {share} busy"),
            values: vec![("busy_share", share), ("next_pipe_share", Share(next_share))],
        })
    })
}

fn detect_unaligned_shapes(input: &RuleInput<'_>) -> Option<Detection> {
    detect_kernels(input, |kernel| {
        let dimension = kernel.properties.unaligned_dimension?;
        let share = compute_roofline_share(kernel)?;
        (is_tunable(kernel) && share < UNALIGNED_ROOFLINE_SHARE).then(|| KernelMatch {
            saving_ns: compute_saving(kernel, share),
            predicate: format!(
                "has a dimension of {dimension} and reaches {} of its roofline",
                Share(share)
            ),
            values: vec![("dimension", Count(dimension)), ("roofline_share", Share(share))],
        })
    })
}

fn detect_slow_kernels(input: &RuleInput<'_>) -> Option<Detection> {
    detect_kernels(input, |kernel| {
        let share = compute_roofline_share(kernel)?;
        let is_explained = kernel.properties.unaligned_dimension.is_some();
        (is_tunable(kernel) && share < LOW_ROOFLINE_SHARE && !is_explained).then(|| KernelMatch {
            saving_ns: compute_saving(kernel, share),
            predicate: format!("reaches {} of its roofline", Share(share)),
            values: vec![("roofline_share", Share(share))],
        })
    })
}
