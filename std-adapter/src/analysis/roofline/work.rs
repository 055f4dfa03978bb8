//! The operations and bytes of a kernel, and the least time that they need.

use serde::{Deserialize, Serialize};

use super::peaks::CUBE_FLOPS_PER_CYCLE;
use super::{DevicePeaks, KernelTensors};
use crate::analysis::kernels::KernelGroup;
use crate::dataset::KernelCounters;

const BYTES_PER_GIB: f64 = (1 << 30) as f64;
/// A share above this contradicts the peak or the count, and is not reported.
const MAX_SHARE: f64 = 1.02;

/// A sum of some quantity, and the duration of the executions that it covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct TimedAmount {
    #[serde(with = "crate::base::wide_integer")]
    amount: u128,
    duration_ns: i64,
}

impl TimedAmount {
    #[inline]
    fn new(amount: f64, duration_ns: i64) -> Self {
        Self { amount: (amount as u64).into(), duration_ns }
    }

    /// Returns the amount for `duration_ns` at the rate `amount_per_ns`, or an empty one.
    fn from_rate(amount_per_ns: Option<f64>, duration_ns: i64) -> Self {
        let Some(rate) = amount_per_ns.filter(|rate| rate.is_finite() && *rate > 0.0) else {
            return Self::default();
        };
        Self::new((rate * duration_ns as f64).round(), duration_ns)
    }

    #[inline]
    fn merge(&mut self, other: Self) {
        self.amount = self.amount.saturating_add(other.amount);
        self.duration_ns = self.duration_ns.saturating_add(other.duration_ns);
    }

    /// Returns the amount in a nanosecond, unless it is 0.
    fn compute_rate(self) -> Option<f64> {
        (self.amount > 0 && self.duration_ns > 0)
            .then(|| self.amount as f64 / self.duration_ns as f64)
    }
}

/// The sums of the counters that measure work.
#[derive(Default)]
pub(crate) struct CounterSums {
    cube_cycles: TimedAmount,
    cube_flops: TimedAmount,
    vector_flops: TimedAmount,
    memory_bytes: TimedAmount,
    /// See [`KernelCounters::bandwidth_cycles`].
    bandwidth_cycles: TimedAmount,
}

impl CounterSums {
    #[inline]
    pub fn add_execution(&mut self, counters: &KernelCounters, duration_ns: i64) {
        for (sum, value) in [
            (&mut self.cube_cycles, counters.cube_busy_cycles),
            (&mut self.cube_flops, counters.flop_counts.map(|counts| counts[0])),
            (&mut self.vector_flops, counters.flop_counts.map(|counts| counts[1])),
            (&mut self.memory_bytes, counters.memory_bytes),
            (&mut self.bandwidth_cycles, counters.bandwidth_cycles),
        ] {
            if let Some(value) = value {
                sum.merge(TimedAmount::new(value, duration_ns));
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.cube_cycles.merge(other.cube_cycles);
        self.cube_flops.merge(other.cube_flops);
        self.vector_flops.merge(other.vector_flops);
        self.memory_bytes.merge(other.memory_bytes);
        self.bandwidth_cycles.merge(other.bandwidth_cycles);
    }

    /// Returns the bytes in a nanosecond.
    fn compute_byte_rate(&self, peaks: &DevicePeaks) -> Option<f64> {
        self.memory_bytes.compute_rate().or_else(|| {
            let hertz = f64::from(peaks.megahertz()?) * 1e6;
            Some(self.bandwidth_cycles.compute_rate()? * BYTES_PER_GIB / hertz)
        })
    }
}

/// Where a count of operations or bytes comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkSource {
    /// A formula on the shapes of the operands.
    Shapes,
    /// The PMU counters, which include padding.
    Counters,
}

/// The position of a kernel on the roofline. What the input cannot show is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KernelThroughput {
    /// The operations in a second, in units of 10^12. A multiply-add counts as two.
    pub tflops: Option<f64>,
    /// The operations as a fraction of the peak for the element type.
    pub compute_share: Option<f64>,
    /// The source of both.
    pub flop_source: Option<WorkSource>,
    /// The bytes read and written in a second, in units of 10^9.
    pub gigabytes_per_second: Option<f64>,
    /// Those as a fraction of the memory bandwidth. `None` if they exceed it, as data in L2 can.
    pub bandwidth_share: Option<f64>,
    /// The source of both.
    pub byte_source: Option<WorkSource>,
}

/// The mergeable sums from which a [`KernelThroughput`] is computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct KernelWork {
    flops: TimedAmount,
    bytes: TimedAmount,
    /// The picoseconds that the operations need at the peak.
    compute_time: TimedAmount,
    /// The picoseconds that the bytes need at the peak.
    memory_time: TimedAmount,
    flop_source: Option<WorkSource>,
    byte_source: Option<WorkSource>,
}

/// The operations of a kernel in one nanosecond.
struct ComputeRate {
    flop_count: Option<f64>,
    /// The nanoseconds that they need at the peak.
    peak_ns: Option<f64>,
    source: WorkSource,
}

impl ComputeRate {
    fn new(tensors: &KernelTensors<'_>, group: &KernelGroup, peaks: &DevicePeaks) -> Option<Self> {
        let sums = &group.counter_sums;
        let speed = peaks.find_cube_speed(tensors);
        // The operations that the busy cycles would perform on FP16.
        let fp16_rate = sums.cube_cycles.compute_rate().map(|rate| rate * CUBE_FLOPS_PER_CYCLE);
        let issued_rate = sums.cube_flops.compute_rate().or_else(|| Some(fp16_rate? * speed?));
        let (cube_rate, source) = match tensors.count_flops() {
            Some((flop_count, formula)) => {
                let rate = flop_count * compute_execution_rate(group);
                match issued_rate.filter(|&issued| formula.is_estimate && issued < rate) {
                    Some(issued) => (Some(issued), WorkSource::Counters),
                    None => (Some(rate), WorkSource::Shapes),
                }
            }
            None => (issued_rate, WorkSource::Counters),
        };
        if cube_rate.is_none() && fp16_rate.is_none() {
            let rate = sums.vector_flops.compute_rate()?;
            let peak_ns = peaks.compute_vector_time(rate, tensors);
            return Some(Self { flop_count: Some(rate), peak_ns, source });
        }
        let peak_ns = match cube_rate {
            Some(rate) => speed.and_then(|speed| peaks.compute_cube_time(rate / speed)),
            None => fp16_rate.and_then(|rate| peaks.compute_cube_time(rate)),
        };
        Some(Self { flop_count: cube_rate, peak_ns, source })
    }
}

/// Returns the number of executions in a nanosecond.
fn compute_execution_rate(group: &KernelGroup) -> f64 {
    group.time.count as f64 / group.time.total_ns as f64
}

impl KernelWork {
    pub fn new(tensors: &KernelTensors<'_>, group: &KernelGroup, peaks: &DevicePeaks) -> Self {
        let total_ns = group.time.total_ns;
        let mut work = Self::default();
        if let Some(rate) = ComputeRate::new(tensors, group, peaks) {
            work.flops = TimedAmount::from_rate(rate.flop_count, total_ns);
            work.compute_time = TimedAmount::from_rate(rate.peak_ns.map(|ns| ns * 1e3), total_ns);
            work.flop_source = Some(rate.source);
        }
        let counted_rate = group.counter_sums.compute_byte_rate(peaks);
        let byte_rate =
            counted_rate.or_else(|| Some(tensors.count_bytes()? * compute_execution_rate(group)));
        if let Some(rate) = byte_rate {
            let peak_ns = peaks.compute_memory_time(rate);
            work.bytes = TimedAmount::from_rate(byte_rate, total_ns);
            work.memory_time = TimedAmount::from_rate(peak_ns.map(|ns| ns * 1e3), total_ns);
            work.byte_source =
                Some(counted_rate.map_or(WorkSource::Shapes, |_| WorkSource::Counters));
        }
        work
    }

    pub fn merge(&mut self, other: &Self) {
        self.flops.merge(other.flops);
        self.bytes.merge(other.bytes);
        self.compute_time.merge(other.compute_time);
        self.memory_time.merge(other.memory_time);
        self.flop_source = self.flop_source.max(other.flop_source);
        self.byte_source = self.byte_source.max(other.byte_source);
    }

    /// Returns the fractions of the kernel's time that its operations and its bytes need at the
    /// peaks. Either may exceed 1.
    pub fn compute_peak_shares(&self) -> [Option<f64>; 2] {
        [self.compute_time, self.memory_time].map(|time| Some(time.compute_rate()? / 1e3))
    }

    pub fn compute_throughput(&self) -> KernelThroughput {
        let [compute_share, bandwidth_share] =
            self.compute_peak_shares().map(|share| share.filter(|&share| share <= MAX_SHARE));
        KernelThroughput {
            tflops: self.flops.compute_rate().map(|rate| rate / 1e3),
            compute_share,
            flop_source: self.flop_source,
            gigabytes_per_second: self.bytes.compute_rate(),
            bandwidth_share,
            byte_source: self.byte_source,
        }
    }
}
