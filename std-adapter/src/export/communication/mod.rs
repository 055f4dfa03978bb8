//! The layouts of the communication analysis that msprof's and torch_npu's files share, and
//! torch_npu's grouping of it by step.

pub(crate) mod json;
mod steps;
#[cfg(feature = "sqlite")]
mod steps_database;
mod steps_json;
#[cfg(feature = "sqlite")]
pub(crate) mod tables;

pub(super) use self::steps::StepCollectives;
#[cfg(feature = "sqlite")]
pub(super) use self::steps_database::write_step_database;
pub(super) use self::steps_json::write_step_json;
use crate::analysis::communication::CollectiveExecution;
use crate::base::strings::ABSENT;

/// Formats a communicator's hash as text, since it can exceed `i64::MAX`.
fn format_group(group: Option<u64>) -> String {
    group.map_or_else(|| ABSENT.into(), |hash| hash.to_string())
}

/// Returns the start of `execution` in microseconds. The files store it as a double, whose
/// resolution is 0.25 at that magnitude.
pub(crate) fn get_start_micros(execution: &CollectiveExecution<'_>) -> f64 {
    let start_ns = execution.nearest_start.0;
    (start_ns / 1000) as f64 + (start_ns % 1000) as f64 / 1e3
}

fn to_megabytes(byte_count: u64) -> f64 {
    byte_count as f64 / 1e6
}

fn to_millis(duration_ns: f64) -> f64 {
    duration_ns / 1e6
}

/// Rounds a ratio or a bandwidth to four decimals.
fn round_ratio(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}
