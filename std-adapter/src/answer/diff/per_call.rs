//! Normalizes runs without comparable steps to one iteration, with the baseline's mix of calls.

use super::estimate::Estimate;
use super::normalized::{Estimates, Metric, NormalizedRun};
use crate::analysis::kernels::{KernelKey, KernelTotal};
use crate::analysis::workload::{DeviceWorkload, GapStats};
use crate::answer::{JobSummary, RankSummary};
use crate::base::statistics::{compute_ratio, sum_durations};
use crate::base::{DurationStats, Map};
use crate::dataset::StepSource;

type KernelIndex<'a> = Map<&'a KernelKey, &'a KernelTotal>;

fn index_kernels(job: &JobSummary) -> KernelIndex<'_> {
    job.kernels.iter().map(|kernel| (&kernel.key, kernel)).collect()
}

/// Normalizes `jobs`, of which the first is the baseline.
pub(super) fn normalize_calls<'a>(jobs: &[&'a JobSummary]) -> Vec<NormalizedRun<'a>> {
    let Some(baseline) = jobs.first() else { return Vec::new() };
    let has_marks = jobs.iter().all(|job| has_marked_steps(job));
    let mut runs = Vec::new();
    for job in jobs {
        let mut run = CallNormalizer::new(baseline, job).normalize_run();
        if has_marks {
            run.step_groups = vec![job.steps.iter().map(|step| step.number).collect()];
        }
        runs.push(run);
    }
    runs
}

fn has_marked_steps(job: &JobSummary) -> bool {
    !job.steps.is_empty() && job.step_source != Some(StepSource::Inferred)
}

/// Returns the number of steps of `job`. Without steps, returns the calls on one device of a kernel
/// that takes half of the kernel time, or else 1.
fn count_iterations(job: &JobSummary) -> f64 {
    match job.kernels.first() {
        _ if !job.steps.is_empty() => job.steps.len() as f64,
        Some(kernel) if kernel.time.total_ns >= job.kernel_ns() / 2 => {
            count_device_calls(job, kernel).max(1.0)
        }
        _ => 1.0,
    }
}

fn count_device_calls(job: &JobSummary, kernel: &KernelTotal) -> f64 {
    kernel.time.count.max(1) as f64 / job.ranks.len().max(1) as f64
}

struct CallNormalizer<'a> {
    baseline: &'a JobSummary,
    job: &'a JobSummary,
    baseline_kernels: KernelIndex<'a>,
    kernels: KernelIndex<'a>,
    iteration_count: f64,
    baseline_iteration_count: f64,
}

impl<'a> CallNormalizer<'a> {
    fn new(baseline: &'a JobSummary, job: &'a JobSummary) -> Self {
        let kernels = index_kernels(job);
        let baseline_iteration_count = count_iterations(baseline);
        let shared: Vec<_> =
            baseline.kernels.iter().filter(|kernel| kernels.contains_key(&kernel.key)).collect();
        let shared_ns = sum_durations(shared.iter().map(|kernel| kernel.time.total_ns));
        // If the runs mostly have the same kernels, the longest of those counts the iterations.
        let iteration_count = match shared.first() {
            Some(&kernel) if shared_ns >= baseline.kernel_ns() / 2 => {
                let call_ratio = count_device_calls(job, kernels[&kernel.key])
                    / count_device_calls(baseline, kernel);
                baseline_iteration_count * call_ratio
            }
            _ => count_iterations(job),
        };
        let baseline_kernels = index_kernels(baseline);
        Self { baseline, job, baseline_kernels, kernels, iteration_count, baseline_iteration_count }
    }

    fn normalize_run(&self) -> NormalizedRun<'a> {
        let devices = self.job.workload.devices.iter().zip(&self.job.ranks);
        let estimates = devices.map(|(device, rank)| self.normalize_device(device, rank));
        NormalizedRun::new(self.job, self.iteration_count, estimates.collect())
    }

    fn normalize_device(&self, device: &DeviceWorkload, rank: &RankSummary) -> Estimates<'a> {
        let mut estimates = Estimates::new();
        for &(key_index, time) in &device.kernels {
            let Some(&kernel) = self.kernels.get(&self.job.workload.keys[key_index]) else {
                continue;
            };
            let estimate = self.estimate_kernel(kernel, time);
            let op_type = Metric::OpType(kernel.key.op_type_or_name());
            for metric in [Metric::AllKernels, op_type, Metric::Kernel(&kernel.key)] {
                estimates.entry(metric).or_default().add_independent(estimate);
            }
        }
        let Some(split) = rank.split else { return estimates };
        let [mut computing, communication, mut idle] = split
            .parts()
            .map(|part_ns| Estimate::from_time(part_ns as f64 / self.iteration_count, 0.0));
        let kernel_ns = sum_durations(device.kernels.iter().map(|(_, time)| time.total_ns));
        if let Some(all_kernels) = estimates.get(&Metric::AllKernels).filter(|_| kernel_ns > 0) {
            // Kernels can overlap, so the device computes for a fraction of their sum.
            computing = all_kernels.scale(compute_ratio(split.computing_ns, kernel_ns).min(1.0));
            computing.call_count = 0.0;
        }
        if let Some(gaps) = device.gaps {
            let mean_gap = Estimate::from_moments(gaps.moments, gaps.count)
                .with_quantiles([gaps.median_ns, gaps.p90_ns]);
            idle = mean_gap.scale(self.count_iteration_gaps(gaps));
        }
        estimates.extend(Metric::PARTS.into_iter().zip([computing, communication, idle]));
        estimates
    }

    /// Returns the time of `kernel` in one iteration of a device on which it ran for `time`.
    fn estimate_kernel(&self, kernel: &KernelTotal, time: DurationStats) -> Estimate {
        let call_count = match self.baseline_kernels.get(&kernel.key) {
            Some(baseline_kernel) => {
                let device_share = time.count as f64 / count_device_calls(self.job, kernel);
                device_share * count_device_calls(self.baseline, baseline_kernel)
                    / self.baseline_iteration_count
            }
            None => time.count as f64 / self.iteration_count,
        };
        let mean_ns = time.total_ns as f64 / time.count.max(1) as f64;
        let call = match kernel.spread {
            Some(spread) => Estimate::from_mean(mean_ns, spread.deviation_ns as f64, time.count)
                .with_quantiles([spread.median_ns, spread.p90_ns]),
            None => Estimate::from_time(mean_ns, 1.0),
        };
        Estimate { call_count: 1.0, ..call }.scale(call_count)
    }

    /// Returns the gaps in one iteration of a device that has `gaps` in all.
    ///
    /// A run has one gap less than it has operations. That fraction is taken from the baseline, so
    /// that a longer loop does not appear to have more gaps in each iteration.
    fn count_iteration_gaps(&self, gaps: GapStats) -> f64 {
        let baseline_gaps = self.baseline.workload.devices.iter().find_map(|device| device.gaps);
        let baseline_count = baseline_gaps.unwrap_or(gaps).count as f64;
        gaps.operation_count as f64 / self.iteration_count * baseline_count / (baseline_count + 1.0)
    }
}
