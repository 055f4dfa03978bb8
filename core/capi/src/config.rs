//! The C representation of the collector configuration.

use core::ffi::{CStr, c_char};

use ascprof_core::collector::{Config, Counting};

use crate::pointer;
use crate::status::{ASCPROF_ERROR_GROUP, StatusResult};

/// The PMU configuration of one core type. If zeroed, only raw counts are reported.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ascprof_counting {
    /// The metric group, such as "PipeUtilization".
    pub group: *const c_char,
    /// The event codes, in counter order.
    pub events: *const u16,
    /// The number of codes in `events`.
    pub event_count: usize,
    /// The nominal core frequency in Hz. Only bandwidth metrics use it.
    pub hertz: u64,
}

/// The profiling configuration of a device.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ascprof_config {
    /// `platform_version` in info.json: 5 for Ascend 910B.
    pub platform: u32,
    /// Nonzero if the runtime reported `expand_stream_spec` as 1.
    pub expanded_ids: u32,
    /// The PMU configuration of cube cores, and of cores that contain both units.
    pub cube: ascprof_counting,
    /// The PMU configuration of vector cores.
    pub vector: ascprof_counting,
}

impl ascprof_config {
    /// Converts this struct to a [`Config`] that borrows its strings and event lists.
    ///
    /// # Safety
    ///
    /// Each `group` must be null or a C string, and each `events` must point to `event_count`
    /// codes.
    pub(crate) unsafe fn as_config(&self) -> StatusResult<Config<'_>> {
        Ok(Config {
            platform: self.platform.into(),
            expanded_ids: self.expanded_ids != 0,
            // SAFETY: the caller guarantees the pointers in `cube`.
            cube: unsafe { self.cube.as_counting()? },
            // SAFETY: the caller guarantees the pointers in `vector`.
            vector: unsafe { self.vector.as_counting()? },
        })
    }
}

impl ascprof_counting {
    /// # Safety
    ///
    /// `group` must be null or a C string, and `events` must point to `event_count` codes.
    unsafe fn as_counting(&self) -> StatusResult<Counting<'_>> {
        // SAFETY: the caller guarantees both pointers.
        unsafe {
            let group = if self.group.is_null() { c"" } else { CStr::from_ptr(self.group) };
            let group = group.to_str().map_err(|_| ASCPROF_ERROR_GROUP)?;
            let events = pointer::borrow_slice(self.events, self.event_count)?;
            Ok(Counting { group, events, hertz: self.hertz })
        }
    }
}
