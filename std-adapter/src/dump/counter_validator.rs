//! Detects PMU counters from which no metric can be derived.

use ascprof_core::time::CounterClock;

use super::ResultDirectory;
use crate::base::damage::Loss;

/// Upper bound of a core's frequency. Real cores stay below 2 GHz.
const MAX_GIGAHERTZ: f64 = 4.0;

/// Maximum time by which a kernel's counting may exceed the duration in its logs.
const SLACK_NANOS: f64 = 10_000.0;

/// Checks the counters of one device's kernels.
pub(crate) struct CounterValidator {
    clock: CounterClock,
    /// Limit for all cores together. Infinite if the core count is unknown.
    max_cycles_per_nano: f64,
}

impl CounterValidator {
    pub fn new(directory: &ResultDirectory) -> Self {
        let core_count: f64 = directory.get_core_counts().map(f64::from).iter().sum();
        let max_cycles_per_nano =
            if core_count == 0.0 { f64::INFINITY } else { core_count * MAX_GIGAHERTZ };
        Self { clock: directory.clock, max_cycles_per_nano }
    }

    /// Returns why the counters of a kernel that ran for `duration_ticks` are invalid, if they are.
    #[inline]
    pub fn find_fault(&self, cycles: u64, overflowed: bool, duration_ticks: u64) -> Option<Loss> {
        let duration_nanos = self.clock.convert_duration(duration_ticks) as f64 + SLACK_NANOS;
        if cycles as f64 > self.max_cycles_per_nano * duration_nanos {
            return Some(Loss::ImpossibleCycles);
        }
        overflowed.then_some(Loss::OverflowedCounters)
    }
}

impl ResultDirectory {
    /// The number of cube cores and of vector cores; 0 if unknown.
    pub(crate) fn get_core_counts(&self) -> [u32; 2] {
        let hardware = self.info.get_first_element("DeviceInfo");
        ["ai_core_num", "aiv_num"].map(|key| hardware.get_number(key).unwrap_or(0))
    }
}
