//! Status codes.

use ascprof_core::collector::Error;

/// The result of a call. A negative value is an error, and means that the call changed no state.
pub type ascprof_status = i32;

/// The call succeeded.
pub const ASCPROF_OK: ascprof_status = 0;
/// The call succeeded, but a loss count increased.
pub const ASCPROF_LOST: ascprof_status = 1;
/// A pointer is null.
pub const ASCPROF_ERROR_NULL: ascprof_status = -1;
/// A pointer is not aligned for its type.
pub const ASCPROF_ERROR_MISALIGNED: ascprof_status = -2;
/// A channel, loss, metric or length is out of range.
pub const ASCPROF_ERROR_ARGUMENT: ascprof_status = -3;
/// The collector was not initialized with `ascprof_init`.
pub const ASCPROF_ERROR_UNINITIALIZED: ascprof_status = -4;
/// The call was made from one of the collector's callbacks.
pub const ASCPROF_ERROR_BUSY: ascprof_status = -5;
/// The platform number is unknown.
pub const ASCPROF_ERROR_PLATFORM: ascprof_status = -6;
/// The library does not support the chip's task scheduler.
pub const ASCPROF_ERROR_SCHEDULER: ascprof_status = -7;
/// The chip has no metric group with the given name.
pub const ASCPROF_ERROR_GROUP: ascprof_status = -8;
/// There are more events than counters, or no metric of the group can be computed from the events.
pub const ASCPROF_ERROR_EVENTS: ascprof_status = -9;

/// A value, or any status other than [`ASCPROF_OK`].
pub(crate) type StatusResult<T = ()> = Result<T, ascprof_status>;

/// Calls `operation`, and converts its result to a status code.
pub(crate) fn run_with_status(operation: impl FnOnce() -> StatusResult) -> ascprof_status {
    operation().err().unwrap_or(ASCPROF_OK)
}

pub(crate) fn convert_config_error(error: Error) -> ascprof_status {
    match error {
        Error::Platform => ASCPROF_ERROR_PLATFORM,
        Error::Scheduler => ASCPROF_ERROR_SCHEDULER,
        Error::Group => ASCPROF_ERROR_GROUP,
        Error::Events => ASCPROF_ERROR_EVENTS,
    }
}
