//! The adapter from the caller's C callbacks to [`Sink`].

use core::ffi::c_void;

use ascprof_core::collector::{Channel, Kernel, Loss, Sink, Stats};
use ascprof_core::step::{Iteration, Spans};
use ascprof_core::task::TaskRun;
use bytemuck::Zeroable;

use crate::results::*;

/// One of the device's byte streams.
pub type ascprof_channel = u32;

/// Step marks: the bytes of ts_track.data.
pub const ASCPROF_CHANNEL_STEPS: ascprof_channel = 0;
/// Start and end logs: the bytes of stars_soc.data.
pub const ASCPROF_CHANNEL_TASKS: ascprof_channel = 1;
/// Task-based core counters: the bytes of ffts_profile.data.
pub const ASCPROF_CHANNEL_COUNTERS: ascprof_channel = 2;

/// A cause of missing or incorrect results.
pub type ascprof_loss = u32;

/// Bytes that contain no valid record.
pub const ASCPROF_LOSS_BYTES: ascprof_loss = 0;
/// Step marks that arrived after more than 16 later ones, and were processed out of order.
pub const ASCPROF_LOSS_LATE: ascprof_loss = 1;
/// Task logs without a matching log, and block sums without a kernel record.
pub const ASCPROF_LOSS_UNPAIRED: ascprof_loss = 2;
/// Entries that were dropped or evicted because a capacity was exceeded.
pub const ASCPROF_LOSS_CAPACITY: ascprof_loss = 3;

/// The callbacks that receive results. Any callback may be null. A callback must return normally,
/// without an exception or `longjmp`. Its pointer arguments are valid until it returns.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ascprof_sink {
    /// Passed to each callback.
    pub user: *mut c_void,
    /// Called when an iteration ends. `spans` is ordered by start time.
    pub iteration: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            iteration: *const ascprof_iteration,
            spans: *const ascprof_span,
            span_count: usize,
        ),
    >,
    /// Called when both logs of a task, or of one of its contexts, have arrived.
    pub task: Option<unsafe extern "C" fn(user: *mut c_void, task: *const ascprof_task)>,
    /// Called when a kernel's counters arrive. A mix kernel is reported once per core type.
    pub kernel: Option<unsafe extern "C" fn(user: *mut c_void, kernel: *const ascprof_kernel)>,
    /// Called when the count of `loss` on `channel` increases by `amount`.
    pub loss: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            channel: ascprof_channel,
            loss: ascprof_loss,
            amount: u64,
        ),
    >,
}

/// A [`Sink`] whose C callbacks are guaranteed to be safe to call.
pub(crate) struct CallbackSink {
    sink: ascprof_sink,
    pub(crate) has_loss: bool,
}

impl CallbackSink {
    /// # Safety
    ///
    /// Each callback must be null, or callable with `sink.user` as [`ascprof_sink`] specifies.
    pub(crate) unsafe fn new(sink: ascprof_sink) -> Self {
        Self { sink, has_loss: false }
    }
}

impl Sink for CallbackSink {
    fn iteration(&mut self, iteration: &Iteration, spans: Spans<'_>, earlier: &Stats) {
        let Some(callback) = self.sink.iteration else { return };
        // `ASCPROF_MAX_SPANS` is the per-model span capacity of the default `Collector`.
        let mut span_buffer = [ascprof_span::zeroed(); ASCPROF_MAX_SPANS];
        let mut span_count = 0;
        for (slot, span) in span_buffer.iter_mut().zip(spans) {
            *slot = span.into();
            span_count += 1;
        }
        let iteration = ascprof_iteration::new(iteration, *earlier);
        // SAFETY: see `new`; the pointers outlive the call.
        unsafe { callback(self.sink.user, &iteration, span_buffer.as_ptr(), span_count) }
    }

    fn task(&mut self, run: &TaskRun) {
        if let Some(callback) = self.sink.task {
            // SAFETY: see `new`; the pointer outlives the call.
            unsafe { callback(self.sink.user, &run.into()) }
        }
    }

    fn kernel(&mut self, kernel: &Kernel<'_>) {
        if let Some(callback) = self.sink.kernel {
            // SAFETY: see `new`; the pointer outlives the call.
            unsafe { callback(self.sink.user, &kernel.into()) }
        }
    }

    fn loss(&mut self, channel: Channel, loss: Loss, amount: u64) {
        self.has_loss = true;
        if let Some(callback) = self.sink.loss {
            // SAFETY: see `new`.
            unsafe { callback(self.sink.user, channel as u32, loss as u32, amount) }
        }
    }
}
