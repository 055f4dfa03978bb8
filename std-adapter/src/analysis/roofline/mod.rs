//! Compares the operations and bytes of kernels with the peaks of their device.

mod formulas;
mod peaks;
mod tensors;
mod work;

use std::collections::BTreeSet;

use serde::Serialize;

pub use self::peaks::AssumedPeaks;
pub(crate) use self::peaks::DevicePeaks;
pub(super) use self::tensors::KernelTensors;
pub(crate) use self::work::{CounterSums, KernelWork};
pub use self::work::{KernelThroughput, WorkSource};
use super::breakdown::TimeBreakdown;
use super::kernels::{KernelContext, KernelTotal};

/// The fraction of the cube kernels' time whose operations must be known for an MFU.
const MIN_COVERAGE: f64 = 0.95;

/// The use that a job makes of its devices' peaks.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Roofline {
    /// The model FLOPs utilization: the time that the cube operations need at the peak, as a
    /// fraction of the run. `None` unless nearly all cube kernels have a formula or counters.
    pub mfu: Option<f64>,
    /// The distinct peaks of the devices.
    pub peaks: Vec<AssumedPeaks>,
}

impl Roofline {
    /// `devices` has the context and the time breakdown of each device that ran `kernels`.
    pub(crate) fn new<'a>(
        kernels: &[KernelTotal],
        devices: impl Iterator<Item = (&'a KernelContext, Option<TimeBreakdown>)> + Clone,
    ) -> Self {
        let peaks: BTreeSet<_> = devices.clone().map(|(context, _)| context.peaks).collect();
        let run_ns: Option<f64> = devices
            .map(|(context, split)| Some(split.filter(|_| !context.is_subset)?.total_ns() as f64))
            .sum();
        Self {
            mfu: run_ns.and_then(|run_ns| compute_mfu(kernels, run_ns)),
            peaks: peaks.iter().filter_map(DevicePeaks::describe).collect(),
        }
    }
}

fn compute_mfu(kernels: &[KernelTotal], run_ns: f64) -> Option<f64> {
    let mut cube_ns = 0.0;
    let mut covered_ns = 0.0;
    let mut peak_ns = 0.0;
    for kernel in kernels.iter().filter(|kernel| kernel.properties.may_use_cube) {
        let total_ns = kernel.time.total_ns as f64;
        cube_ns += total_ns;
        if let Some(share) = kernel.throughput.compute_share {
            covered_ns += total_ns;
            peak_ns += share * total_ns;
        }
    }
    let mfu = peak_ns / run_ns;
    (mfu > 0.0 && mfu <= 1.0 && covered_ns >= MIN_COVERAGE * cube_ns).then_some(mfu)
}
