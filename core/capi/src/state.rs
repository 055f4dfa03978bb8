//! The collector state, stored in caller-provided memory.

use ascprof_core::collector::{Collector, Config};

use crate::pointer;
use crate::status::*;

/// The size of an `ascprof_collector` in 64-bit words.
pub const ASCPROF_COLLECTOR_WORDS: usize = 2048;

/// The decoding state of one device. It may be stored anywhere and needs no cleanup.
#[repr(C)]
pub struct ascprof_collector {
    opaque: [u64; ASCPROF_COLLECTOR_WORDS],
}

struct CollectorState {
    /// [`READY`] or [`BUSY`]. Any other value means that `collector` is uninitialized.
    phase: u64,
    collector: Collector,
}

const READY: u64 = u64::from_le_bytes(*b"ascprof.");
const BUSY: u64 = u64::from_le_bytes(*b"ascprof!");

const _: () = assert!(size_of::<CollectorState>() <= size_of::<ascprof_collector>());
const _: () = assert!(align_of::<CollectorState>() <= align_of::<ascprof_collector>());

/// # Safety
///
/// See [`ascprof_init`](crate::ascprof_init).
pub(crate) unsafe fn init_collector(
    memory: *mut ascprof_collector,
    config: &Config<'_>,
) -> StatusResult {
    pointer::validate_address(memory)?;
    let collector = Collector::new(config).map_err(convert_config_error)?;
    // SAFETY: the caller guarantees `memory`. The assertions above check size and alignment.
    unsafe { memory.cast::<CollectorState>().write(CollectorState { phase: READY, collector }) };
    Ok(())
}

/// Calls `operation` with exclusive access to the collector. A reentrant call returns
/// `ASCPROF_ERROR_BUSY`.
///
/// # Safety
///
/// See [`ascprof_init`](crate::ascprof_init).
pub(crate) unsafe fn with_collector<T>(
    memory: *mut ascprof_collector,
    operation: impl FnOnce(&mut Collector) -> T,
) -> StatusResult<T> {
    pointer::validate_address(memory)?;
    let state = memory.cast::<CollectorState>();
    // SAFETY: `READY` means that `init_collector` wrote a collector and that it is not borrowed.
    // The borrow excludes `phase`, the only field that a reentrant call accesses.
    unsafe {
        match (*state).phase {
            READY => (*state).phase = BUSY,
            BUSY => return Err(ASCPROF_ERROR_BUSY),
            _ => return Err(ASCPROF_ERROR_UNINITIALIZED),
        }
        let result = operation(&mut (*state).collector);
        (*state).phase = READY;
        Ok(result)
    }
}
