//! Decides which resource limits a run.

use serde::Serialize;

use super::RuleInput;
use crate::analysis::kernels::{KernelBound, KernelTotal};
use crate::base::statistics::{compute_ratio, sum_durations};

/// The fraction of the run from which waiting for the host or for collectives limits it.
const MIN_WAIT_SHARE: f64 = 0.25;
/// The share of the memory bandwidth from which it limits a kernel whose operations are unknown.
const MIN_BANDWIDTH_SHARE: f64 = 0.5;

/// The resource that limits a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The device waits for launches.
    Host,
    /// Most kernel time is limited by the cores, and not by data movement.
    Compute,
    /// Most kernel time is limited by data movement.
    Memory,
    /// The device waits for collectives.
    Communication,
}

impl Verdict {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        ["host", "compute", "memory", "communication"][self as usize]
    }

    pub(super) fn from_input(input: &RuleInput<'_>) -> Option<Self> {
        let split = input.split?;
        let queued_ns = input.measure_queued_time();
        let host_wait_ns = split.idle_ns.saturating_sub(queued_ns);
        let wait_ns = host_wait_ns.max(split.exposed_communication_ns);
        // Neither the host nor the kernels cause the waits of launched kernels.
        if compute_ratio(wait_ns, split.total_ns().saturating_sub(queued_ns)) >= MIN_WAIT_SHARE {
            return Some(if wait_ns == host_wait_ns { Self::Host } else { Self::Communication });
        }
        if queued_ns > split.computing_ns {
            return None;
        }
        Self::from_kernels(input.kernels)
    }

    /// Returns the limit of most kernel time, if the limits of over half of it are known.
    fn from_kernels(kernels: &[KernelTotal]) -> Option<Self> {
        let computing_kernels = kernels.iter().filter(|kernel| !kernel.properties.is_communication);
        let [compute_ns, memory_ns, unknown_ns] = [Some(Self::Compute), Some(Self::Memory), None]
            .map(|verdict| {
                let members =
                    computing_kernels.clone().filter(|kernel| Self::from_kernel(kernel) == verdict);
                sum_durations(members.map(|kernel| kernel.time.total_ns))
            });
        let verdict = if memory_ns > compute_ns { Self::Memory } else { Self::Compute };
        (memory_ns.saturating_add(compute_ns) > unknown_ns).then_some(verdict)
    }

    fn from_kernel(kernel: &KernelTotal) -> Option<Self> {
        let bound = kernel.busiest.map(|busiest| busiest.bound);
        let is_memory_bound = match (bound, kernel.work.compute_peak_shares()) {
            _ if kernel.key.is_ai_cpu => false,
            // The loads of a matrix multiplication are busy even when they come from L2.
            (Some(KernelBound::Memory) | None, [Some(compute_share), Some(bandwidth_share)]) => {
                bandwidth_share > compute_share
            }
            (Some(bound), _) => bound == KernelBound::Memory,
            (None, [_, Some(bandwidth_share)]) if bandwidth_share >= MIN_BANDWIDTH_SHARE => true,
            (None, _) => return None,
        };
        Some(if is_memory_bound { Self::Memory } else { Self::Compute })
    }
}
