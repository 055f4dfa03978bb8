//! Determines the peak throughput of a device.

use std::collections::BTreeMap;

use ascprof_core::code::EngineType;
use serde::{Deserialize, Serialize};

use super::tensors::{FP32_CUBE_SPEED, KernelTensors};
use crate::analysis::AnalysisOptions;
use crate::analysis::kernels::KernelGroup;
use crate::base::IndexMap;
use crate::dataset::{DeviceSpec, KernelDescription};

/// The FP16 operations of one core in one cycle.
pub(super) const CUBE_FLOPS_PER_CYCLE: f64 = 8192.0;
const VECTOR_FLOPS_PER_CYCLE: f64 = 256.0;

const ASCEND_910: u8 = 1;
const ASCEND_310P: u8 = 4;
const ASCEND_910B: u8 = 5;
const ASCEND_310B: u8 = 7;
const ASCEND_950: u8 = 15;

/// The platform, the highest clock in MHz to which the row applies, and the memory bandwidth in
/// GB/s. A profile records no bandwidth. The first row that applies is used.
const MEMORY_BANDWIDTHS: &[(u8, u32, u64)] = &[
    (ASCEND_910, u32::MAX, 1200),
    (ASCEND_310P, u32::MAX, 200),
    (ASCEND_910B, 1650, 800),
    (ASCEND_910B, u32::MAX, 1800),
    (ASCEND_950, u32::MAX, 1600),
];

/// The clock of the 310B4, whose profiles record the clock of the faster models.
const SLOW_310B_MEGAHERTZ: u32 = 500;
/// The least cube core count of a 910B, and of a 950.
const MIN_910B_CORE_COUNT: u32 = 20;
const MIN_950_CORE_COUNT: u32 = 28;
/// Exported times are rounded to nanoseconds, so a shorter one gives too coarse a clock.
const MIN_SAMPLE_NS: f64 = 2_000.0;
/// An inferred clock is rounded to a multiple of this.
const MEGAHERTZ_RESOLUTION: f64 = 10.0;

type KernelGroups = IndexMap<KernelDescription, KernelGroup>;

/// The peaks that a device's shares refer to. An unknown value is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DevicePeaks {
    hardware: DeviceSpec,
    is_inferred: bool,
    /// The cube unit's FP16 operations in a microsecond.
    cube_megaflops: Option<u64>,
    /// The bytes in a microsecond.
    megabytes_per_second: Option<u64>,
}

/// The peaks that the shares of a job refer to. An unknown value is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AssumedPeaks {
    /// The FP16 throughput of all cube cores.
    pub tflops: Option<f64>,
    /// The memory bandwidth.
    pub gigabytes_per_second: Option<f64>,
    /// The number of cube cores.
    pub cube_core_count: Option<u32>,
    /// The clock of the cores.
    pub megahertz: Option<u32>,
    /// Whether the core count or the clock is inferred from counters, and not recorded.
    pub is_inferred: bool,
}

impl DevicePeaks {
    pub fn new(recorded: DeviceSpec, groups: &KernelGroups, options: &AnalysisOptions) -> Self {
        let mut hardware = recorded;
        if hardware.megahertz.is_none() || hardware.cube_core_count.is_none() {
            hardware = infer_hardware(recorded, groups);
        } else if hardware.platform == Some(ASCEND_310B) {
            hardware.megahertz = infer_310b_clock(recorded, groups);
        }
        let clock = hardware.cube_core_count.zip(hardware.megahertz);
        let cube_megaflops = match options.peak_tflops {
            Some(tflops) => Some(tflops.get() * 1e6),
            None => clock.map(|(core_count, megahertz)| {
                f64::from(core_count) * f64::from(megahertz) * CUBE_FLOPS_PER_CYCLE
            }),
        };
        let megabytes_per_second = match options.peak_gigabytes_per_second {
            Some(bandwidth) => Some((bandwidth.get() * 1e3) as u64),
            None => find_memory_bandwidth(hardware).map(|bandwidth| bandwidth * 1000),
        };
        Self {
            hardware,
            is_inferred: hardware != recorded,
            cube_megaflops: cube_megaflops.map(|megaflops| megaflops as u64),
            megabytes_per_second,
        }
    }

    pub(super) fn describe(&self) -> Option<AssumedPeaks> {
        self.cube_megaflops.or(self.megabytes_per_second)?;
        Some(AssumedPeaks {
            tflops: self.cube_megaflops.map(|megaflops| megaflops as f64 / 1e6),
            gigabytes_per_second: self.megabytes_per_second.map(|rate| rate as f64 / 1e3),
            cube_core_count: self.hardware.cube_core_count,
            megahertz: self.hardware.megahertz,
            is_inferred: self.is_inferred,
        })
    }

    /// Whether the vector units are cores of their own, apart from the cube cores.
    pub fn has_vector_cores(&self) -> bool {
        self.hardware.vector_core_count > self.hardware.cube_core_count
    }

    /// Returns the number of cores on which the blocks of a kernel for `engine` can run.
    pub fn count_cores(&self, engine: Option<EngineType>) -> Option<u32> {
        let core_count = match engine? {
            EngineType::AI_CORE | EngineType::MIX_AIC => self.hardware.cube_core_count,
            EngineType::AI_VECTOR_CORE | EngineType::MIX_AIV => self.hardware.vector_core_count,
            _ => None,
        };
        core_count.filter(|&count| count > 0)
    }

    pub(super) fn megahertz(&self) -> Option<u32> {
        self.hardware.megahertz
    }

    /// Returns the cube unit's throughput on the element type of `tensors`, relative to FP16.
    pub(super) fn find_cube_speed(&self, tensors: &KernelTensors<'_>) -> Option<f64> {
        let speed = tensors.inputs.iter().find_map(|input| input.cube_speed)?;
        let is_fast_fp32 = tensors.is_hf32 || self.hardware.platform == Some(ASCEND_950);
        Some(if speed == FP32_CUBE_SPEED && is_fast_fp32 { 2.0 * speed } else { speed })
    }

    /// Returns the nanoseconds that the cube cores need for `flop_count` FP16 operations.
    pub(super) fn compute_cube_time(&self, flop_count: f64) -> Option<f64> {
        Some(flop_count * 1e3 / self.cube_megaflops? as f64)
    }

    /// Returns the nanoseconds that the vector units need for `flop_count` operations on `tensors`.
    pub(super) fn compute_vector_time(
        &self,
        flop_count: f64,
        tensors: &KernelTensors<'_>,
    ) -> Option<f64> {
        let core_count = self.hardware.vector_core_count.max(self.hardware.cube_core_count)?;
        let bit_count = tensors.inputs.first()?.bit_count?.max(16);
        let flops_per_cycle = VECTOR_FLOPS_PER_CYCLE * 16.0 / f64::from(bit_count);
        let megaflops = f64::from(core_count) * f64::from(self.megahertz()?) * flops_per_cycle;
        Some(flop_count * 1e3 / megaflops)
    }

    /// Returns the nanoseconds that memory needs for `byte_count` bytes.
    pub(super) fn compute_memory_time(&self, byte_count: f64) -> Option<f64> {
        Some(byte_count * 1e3 / self.megabytes_per_second? as f64)
    }
}

fn find_memory_bandwidth(hardware: DeviceSpec) -> Option<u64> {
    let megahertz = hardware.megahertz?;
    let row = MEMORY_BANDWIDTHS.iter().find(|&&(platform, max_megahertz, _)| {
        hardware.platform == Some(platform) && megahertz <= max_megahertz
    });
    row.map(|&(.., bandwidth)| bandwidth)
}

/// Tells the clocks of the 310B apart by the cycles of its one core. `None` without counters.
fn infer_310b_clock(recorded: DeviceSpec, groups: &KernelGroups) -> Option<u32> {
    let samples = groups.values().filter_map(|group| group.counter_sample);
    let rates =
        samples.map(|(duration_ns, counters)| counters.cycles[0] * 1e3 / duration_ns as f64);
    let is_slow = rates.reduce(f64::max)? <= f64::from(SLOW_310B_MEGAHERTZ) + MEGAHERTZ_RESOLUTION;
    if is_slow { Some(SLOW_310B_MEGAHERTZ) } else { recorded.megahertz }
}

/// Completes `recorded` from the counters of an exported file.
///
/// msprof computes a kernel's core time as cycles x waves / (clock x blocks), and its cube
/// utilization as cycles / (clock x cores x duration).
fn infer_hardware(recorded: DeviceSpec, groups: &KernelGroups) -> DeviceSpec {
    let Some(megahertz) = recorded.megahertz.or_else(|| infer_clock(groups)) else {
        return recorded;
    };
    let cycles_per_ns = f64::from(megahertz) / 1e3;
    let mut has_split_cores = false;
    let mut exact_count = None;
    let mut min_count = 0.0f64;
    for (duration_ns, counters) in groups.values().filter_map(|group| group.counter_sample) {
        has_split_cores |= counters.has_split_cores;
        // There are two vector cores for each cube core.
        for (index, cores_per_cube) in [1.0, 2.0].into_iter().enumerate() {
            if counters.core_ns[index] >= MIN_SAMPLE_NS {
                let busy_count = counters.cycles[index] / (counters.core_ns[index] * cycles_per_ns);
                min_count = min_count.max(busy_count / cores_per_cube);
            }
        }
        if let Some(utilization) = counters.cube_utilization.filter(|&share| share > 0.01) {
            let core_count =
                counters.cycles[0] / (utilization * duration_ns as f64 * cycles_per_ns);
            exact_count = exact_count.max(Some(core_count.round() as u32));
        }
    }
    // The blocks show the core count only if a kernel used all cores of some model.
    let block_count = Some(min_count.round() as u32)
        .filter(|&count| has_split_cores && count >= MIN_910B_CORE_COUNT);
    let core_count =
        recorded.cube_core_count.or(exact_count.max(block_count)).filter(|&count| count > 0);
    let split_core_count = core_count.filter(|_| has_split_cores);
    let platform = split_core_count
        .map(|count| if count >= MIN_950_CORE_COUNT { ASCEND_950 } else { ASCEND_910B });
    DeviceSpec {
        platform: recorded.platform.or(platform),
        cube_core_count: core_count,
        vector_core_count: split_core_count.map(|count| count.saturating_mul(2)),
        megahertz: Some(megahertz),
    }
}

/// Returns the clock that most kernels give if their blocks are taken to run in one wave.
fn infer_clock(groups: &KernelGroups) -> Option<u32> {
    let mut vote_counts = BTreeMap::<u32, usize>::new();
    for (description, group) in groups {
        let Some(((_, counters), block_count)) = group.counter_sample.zip(description.block_count)
        else {
            continue;
        };
        let is_vector = counters.has_split_cores
            && matches!(description.engine, Some(EngineType::AI_VECTOR_CORE | EngineType::MIX_AIV));
        let core_ns = counters.core_ns[usize::from(is_vector)];
        if core_ns >= MIN_SAMPLE_NS {
            let block_cycles = counters.cycles[usize::from(is_vector)] / f64::from(block_count);
            let step_count = (block_cycles * 1e3 / core_ns / MEGAHERTZ_RESOLUTION).round();
            *vote_counts.entry((step_count * MEGAHERTZ_RESOLUTION) as u32).or_default() += 1;
        }
    }
    vote_counts.remove(&0);
    vote_counts.into_iter().max_by_key(|&(_, count)| count).map(|(megahertz, _)| megahertz)
}
