//! The ascprof core for C collectors. `include/ascprof.h` is generated from this crate.
//!
//! Build it with `cargo build -p ascprof-capi --profile device`. That profile aborts on panic,
//! which removes the dependency on `std`, and enables LTO, which removes all panic paths.

#![cfg_attr(panic = "abort", no_std)]
#![allow(unsafe_code, reason = "this crate is the C boundary")]
#![allow(non_camel_case_types, reason = "the names are those of the header")]

mod config;
mod pointer;
mod results;
mod sink;
mod state;
mod status;

use core::ffi::{c_char, c_void};

use ascprof_core::collector::{Channel, Collector, Loss};
use ascprof_core::pmu::Metric;

pub use self::config::*;
pub use self::results::*;
pub use self::sink::*;
pub use self::state::*;
pub use self::status::*;

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}

/// Initializes `collector`, discarding its previous state. On error, `collector` is unchanged.
///
/// # Safety
///
/// In all functions, a non-null, aligned pointer must be valid for its type and length, and only
/// one thread may use a collector at a time. This function must not be called from one of the
/// collector's callbacks: unlike the other functions, it cannot detect that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ascprof_init(
    collector: *mut ascprof_collector,
    config: *const ascprof_config,
) -> ascprof_status {
    // SAFETY: the caller guarantees that both pointers, and those in `config`, are valid.
    run_with_status(|| unsafe {
        let config = pointer::read_value(config)?;
        state::init_collector(collector, &config.as_config()?)
    })
}

/// Processes the next `len` bytes of `channel`. `bytes` may have any length and alignment.
///
/// # Safety
///
/// See `ascprof_init`. The bytes must not change during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ascprof_push(
    collector: *mut ascprof_collector,
    channel: ascprof_channel,
    bytes: *const c_void,
    len: usize,
    sink: *const ascprof_sink,
) -> ascprof_status {
    // SAFETY: both functions have the same contract, and an empty segment may be null.
    unsafe { ascprof_push_ring(collector, channel, bytes, len, core::ptr::null(), 0, sink) }
}

/// Processes the unread part of a ring buffer: `first` is the segment up to the end of the buffer,
/// and `second` is the segment from its start. An empty segment may be null.
///
/// # Safety
///
/// See `ascprof_push`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ascprof_push_ring(
    collector: *mut ascprof_collector,
    channel: ascprof_channel,
    first: *const c_void,
    first_len: usize,
    second: *const c_void,
    second_len: usize,
    sink: *const ascprof_sink,
) -> ascprof_status {
    // SAFETY: the caller guarantees that the pointers and lengths are valid.
    run_with_status(|| unsafe {
        let channel = decode_enum(&Channel::ALL, channel)?;
        let first = pointer::borrow_slice(first.cast(), first_len)?;
        let second = pointer::borrow_slice(second.cast(), second_len)?;
        run_with_sink(collector, sink, |collector, sink| {
            collector.push_ring(channel, [first, second], sink)
        })
    })
}

/// Processes all step marks buffered in the reorder window, and reports the iterations that they
/// complete. Call it when the device is idle.
///
/// # Safety
///
/// See `ascprof_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ascprof_flush(
    collector: *mut ascprof_collector,
    sink: *const ascprof_sink,
) -> ascprof_status {
    // SAFETY: the caller guarantees that the pointers are valid.
    run_with_status(|| unsafe { run_with_sink(collector, sink, Collector::flush) })
}

/// Ends `channel`, or marks a point at which bytes are known to be missing. Flushes buffered step
/// marks, and reports a partial record and unpaired records as losses.
///
/// # Safety
///
/// See `ascprof_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ascprof_finish(
    collector: *mut ascprof_collector,
    channel: ascprof_channel,
    sink: *const ascprof_sink,
) -> ascprof_status {
    run_with_status(|| {
        let channel = decode_enum(&Channel::ALL, channel)?;
        // SAFETY: the caller guarantees that the pointers are valid.
        unsafe { run_with_sink(collector, sink, |collector, sink| collector.finish(channel, sink)) }
    })
}

/// Writes the duration statistics of the completed iterations of `model` to `stats`.
///
/// # Safety
///
/// See `ascprof_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ascprof_iteration_stats(
    collector: *mut ascprof_collector,
    model: u64,
    stats: *mut ascprof_stats,
) -> ascprof_status {
    // SAFETY: the caller guarantees that the pointers are valid.
    run_with_status(|| unsafe {
        run_query(collector, stats, |state| state.iteration_stats(model).into())
    })
}

/// Writes the duration statistics of all completed tasks and contexts to `stats`.
///
/// # Safety
///
/// See `ascprof_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ascprof_task_stats(
    collector: *mut ascprof_collector,
    stats: *mut ascprof_stats,
) -> ascprof_status {
    // SAFETY: the caller guarantees that the pointers are valid.
    run_with_status(|| unsafe { run_query(collector, stats, |state| state.task_stats().into()) })
}

/// Writes the cumulative count of `loss` on `channel` to `count`.
///
/// # Safety
///
/// See `ascprof_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ascprof_loss_count(
    collector: *mut ascprof_collector,
    channel: ascprof_channel,
    loss: ascprof_loss,
    count: *mut u64,
) -> ascprof_status {
    run_with_status(|| {
        let channel = decode_enum(&Channel::ALL, channel)?;
        let loss = decode_enum(&Loss::ALL, loss)?;
        // SAFETY: the caller guarantees that the pointers are valid.
        unsafe { run_query(collector, count, |state| state.losses().get(channel, loss)) }
    })
}

/// Writes msprof's name for `metric`, a code from an `ascprof_kernel`, to `name`, a buffer of at
/// least `ASCPROF_NAME_SIZE` bytes. It may be called from a callback.
///
/// # Safety
///
/// See `ascprof_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ascprof_metric_name(metric: u32, name: *mut c_char) -> ascprof_status {
    run_with_status(|| {
        // Zeroing the buffer after the name lookup instead adds 1.5 KiB of code on x86-64.
        let mut buffer = [0; ASCPROF_NAME_SIZE];
        let name_bytes = decode_enum(Metric::ALL, metric)?.name().as_bytes();
        let name_bytes = name_bytes.get(..ASCPROF_NAME_SIZE - 1).unwrap_or(name_bytes);
        if let Some(destination) = buffer.get_mut(..name_bytes.len()) {
            destination.copy_from_slice(name_bytes);
        }
        // SAFETY: the caller guarantees that `name` is valid for `ASCPROF_NAME_SIZE` bytes.
        unsafe { pointer::write_value(name.cast(), buffer) }
    })
}

/// Returns `variants[code]`, or an error if `code` is out of range.
fn decode_enum<T: Copy>(variants: &[T], code: u32) -> StatusResult<T> {
    variants.get(code as usize).copied().ok_or(ASCPROF_ERROR_ARGUMENT)
}

/// Calls `operation` with the collector and the callbacks of `sink`. Returns `ASCPROF_LOST`
/// if it reports a loss.
///
/// # Safety
///
/// See [`ascprof_init`].
unsafe fn run_with_sink(
    collector: *mut ascprof_collector,
    sink: *const ascprof_sink,
    operation: impl FnOnce(&mut Collector, &mut CallbackSink),
) -> StatusResult {
    // SAFETY: the caller guarantees that the pointers and the callbacks in `sink` are
    // valid.
    unsafe {
        let mut sink = CallbackSink::new(pointer::read_value(sink)?);
        state::with_collector(collector, |collector| operation(collector, &mut sink))?;
        if sink.has_loss { Err(ASCPROF_LOST) } else { Ok(()) }
    }
}

/// Calls `query` with the collector, and writes its result to `output`.
///
/// # Safety
///
/// See [`ascprof_init`].
unsafe fn run_query<T>(
    collector: *mut ascprof_collector,
    output: *mut T,
    query: impl FnOnce(&mut Collector) -> T,
) -> StatusResult {
    // SAFETY: the caller guarantees that the pointers are valid.
    unsafe {
        let result = state::with_collector(collector, query)?;
        pointer::write_value(output, result)
    }
}
