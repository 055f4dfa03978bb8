//! Collector configuration: the settings that the device's records do not contain.

use core::fmt;

use crate::chip::Chip;
use crate::pmu::{Core, MAX_COUNTERS, MetricPlan};
use crate::task::IdPacking;

/// The profiling configuration of a device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Config<'a> {
    /// `platform_version` in `info.json`.
    pub platform: u64,
    /// Whether the runtime enabled [`IdPacking::Expanded`].
    pub expanded_ids: bool,
    /// The PMU configuration of cube cores, and of cores that contain both units.
    pub cube: Counting<'a>,
    /// The PMU configuration of vector cores.
    pub vector: Counting<'a>,
}

/// The PMU configuration of one core type.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counting<'a> {
    /// The metric group, such as `PipeUtilization`. If empty, only raw counts are reported.
    pub group: &'a str,
    /// The event codes, in counter order.
    pub events: &'a [u16],
    /// The nominal core frequency in Hz. Only bandwidth metrics use it.
    pub hertz: u64,
}

/// The reason why a [`Config`] is invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The platform number is unknown.
    Platform,
    /// The collector does not support the chip's task scheduler.
    Scheduler,
    /// The chip has no metric group with the given name.
    Group,
    /// There are more events than counters, or no metric of the group can be computed from the
    /// events.
    Events,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Platform => "unknown platform",
            Self::Scheduler => "the collector does not support this platform's task scheduler",
            Self::Group => "unknown metric group for this platform",
            Self::Events => "the events exceed the counter count or match no metric of the group",
        })
    }
}

impl core::error::Error for Error {}

impl Config<'_> {
    pub(super) fn select_id_packing(&self, chip: &Chip) -> IdPacking {
        match (chip.has_wide_ids(), self.expanded_ids) {
            (true, _) => IdPacking::Wide,
            (false, true) => IdPacking::Expanded,
            (false, false) => IdPacking::Folded,
        }
    }
}

impl Counting<'_> {
    /// Builds the plan of the group's metrics that are valid for `core` on `chip`.
    pub(super) fn build_plan(&self, chip: &Chip, core: Core) -> Result<MetricPlan, Error> {
        if self.group.is_empty() {
            return Ok(MetricPlan::default());
        }
        chip.pmu.find_group(self.group).ok_or(Error::Group)?;
        let mut plan = MetricPlan::new(chip.pmu, self.group, self.events, self.hertz);
        if self.events.len() > MAX_COUNTERS || plan.terms().is_empty() {
            return Err(Error::Events);
        }
        plan.retain(|metric| {
            metric.is_measured_on(core, chip.has_split_cores) && chip.pmu.is_meaningful(metric)
        });
        Ok(plan)
    }
}
