//! The times of a device of which only the exporter's totals are known.

use super::breakdown::TimeBreakdown;
use super::steps::StepTiming;
use crate::base::statistics::sum_durations;
use crate::dataset::{DeviceDataset, ReportedStepRow};

/// The contents of `step_trace_time.csv`.
pub(crate) struct ReportedTimes {
    pub steps: Vec<StepTiming>,
    pub split: TimeBreakdown,
    pub communication_ns: i64,
}

impl ReportedTimes {
    /// Returns `None` if `device` has no reported step.
    pub fn from_device(device: &dyn DeviceDataset) -> Option<Self> {
        let rows: Vec<_> = device.reported_steps()?.iter().collect();
        let steps = rows
            .iter()
            .filter_map(|row| Some(StepTiming::from_split(row.number?, sum_splits(&[*row]))));
        (!rows.is_empty()).then(|| Self {
            steps: steps.collect(),
            split: sum_splits(&rows),
            communication_ns: sum_durations(rows.iter().map(|row| row.communication_ns)),
        })
    }
}

fn sum_splits(rows: &[ReportedStepRow]) -> TimeBreakdown {
    TimeBreakdown {
        computing_ns: sum_durations(rows.iter().map(|row| row.computing_ns)),
        exposed_communication_ns: sum_durations(
            rows.iter().map(|row| row.exposed_communication_ns),
        ),
        idle_ns: sum_durations(rows.iter().map(|row| row.idle_ns)),
    }
}
