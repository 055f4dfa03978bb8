//! Checks that the C interface matches the Rust collector, and that invalid calls change no state.

#![no_main]

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};
use std::{mem, slice};

use ascprof_capi::*;
use ascprof_core::collector::{Channel, Collector, Config, Error, Loss};
use ascprof_core::pmu::Metric;
use ascprof_fuzz::script::{self, CollectorCall, EventRecorder, SinkEvent};

const GUARD: [u64; 32] = [0xa5a5_a5a5_a5a5_a5a5; 32];

/// A collector's storage between guard words that must not be written.
#[repr(C)]
struct GuardedMemory {
    leading_guard: [u64; 32],
    collector: [u64; ASCPROF_COLLECTOR_WORDS],
    trailing_guard: [u64; 32],
}

/// The `user` argument of the callbacks.
struct CallbackState {
    collector: *mut ascprof_collector,
    events: Vec<SinkEvent>,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((header, calls)) = script::parse_script(input) else { return };
    let mut memory = GuardedMemory {
        leading_guard: GUARD,
        collector: [GUARD[0]; ASCPROF_COLLECTOR_WORDS],
        trailing_guard: GUARD,
    };
    let collector = (&raw mut memory.collector).cast();
    // SAFETY: the words have the size and alignment of a collector, and outlive the call.
    unsafe { compare_with_reference(collector, &header.to_config(), &calls) };
    assert_eq!(memory.leading_guard, GUARD, "out-of-bounds write before the collector");
    assert_eq!(memory.trailing_guard, GUARD, "out-of-bounds write after the collector");
});

/// # Safety
///
/// `collector` points to writable memory with the size and alignment of a collector.
unsafe fn compare_with_reference(
    collector: *mut ascprof_collector,
    config: &Config<'_>,
    calls: &[CollectorCall<'_>],
) {
    let mut user = CallbackState { collector, events: Vec::new() };
    let user = &raw mut user;
    let sink = &ascprof_sink {
        user: user.cast(),
        iteration: Some(on_iteration),
        task: Some(on_task),
        kernel: Some(on_kernel),
        loss: Some(on_loss),
    };
    // SAFETY: every pointer is null, misaligned, or valid for the whole block.
    unsafe {
        let status = init_collector(collector, config);
        let mut reference: Collector = match Collector::new(config) {
            Ok(reference) => reference,
            Err(error) => {
                assert_eq!(status, convert_to_status(error));
                return assert_eq!(ascprof_flush(collector, sink), ASCPROF_ERROR_UNINITIALIZED);
            }
        };
        assert_eq!(status, ASCPROF_OK);

        for &call in calls {
            let status = match call {
                CollectorCall::Push(channel, bytes) => {
                    check_invalid_call(collector, bytes, sink);
                    push_bytes(collector, channel as u32, bytes, sink)
                }
                CollectorCall::Finish(channel) => ascprof_finish(collector, channel as u32, sink),
                CollectorCall::Flush => ascprof_flush(collector, sink),
            };
            let mut expected = EventRecorder::default();
            expected.execute_call(&mut reference, call, usize::MAX);
            assert_eq!(mem::take(&mut (*user).events), expected.events);
            let has_loss =
                expected.events.iter().any(|event| matches!(event, SinkEvent::Loss { .. }));
            assert_eq!(status, if has_loss { ASCPROF_LOST } else { ASCPROF_OK });
        }

        let mut stats: ascprof_stats = mem::zeroed();
        assert_eq!(ascprof_task_stats(collector, &mut stats), ASCPROF_OK);
        assert_eq!(stats.count, reference.task_stats().count);
        assert_eq!(stats.max, reference.task_stats().max);
        assert_eq!(ascprof_iteration_stats(collector, 1, &mut stats), ASCPROF_OK);
        assert_eq!(stats.count, reference.iteration_stats(1).count);
        for channel in Channel::ALL {
            for loss in Loss::ALL {
                let mut count = 0;
                let status = ascprof_loss_count(collector, channel as u32, loss as u32, &mut count);
                assert_eq!(status, ASCPROF_OK);
                assert_eq!(count, reference.losses().get(channel, loss));
            }
        }
    }
}

fn convert_to_status(error: Error) -> ascprof_status {
    match error {
        Error::Platform => ASCPROF_ERROR_PLATFORM,
        Error::Scheduler => ASCPROF_ERROR_SCHEDULER,
        Error::Group => ASCPROF_ERROR_GROUP,
        Error::Events => ASCPROF_ERROR_EVENTS,
    }
}

/// The configuration is freed on return, since the collector must not retain pointers into it.
unsafe fn init_collector(collector: *mut ascprof_collector, config: &Config<'_>) -> ascprof_status {
    let owned = [config.cube, config.vector]
        .map(|core| (CString::new(core.group).unwrap(), core.events.to_vec(), core.hertz));
    let [cube, vector] = owned.each_ref().map(|(group, events, hertz)| ascprof_counting {
        group: if group.is_empty() { null() } else { group.as_ptr() },
        events: events.as_ptr(),
        event_count: events.len(),
        hertz: *hertz,
    });
    let platform = config.platform as u32;
    let expanded_ids = config.expanded_ids.into();
    // SAFETY: see `compare_with_reference`; `owned` outlives the call.
    unsafe { ascprof_init(collector, &ascprof_config { platform, expanded_ids, cube, vector }) }
}

/// Pushes `bytes` contiguously if their length is even, and otherwise as two parts of a ring.
unsafe fn push_bytes(
    collector: *mut ascprof_collector,
    channel: ascprof_channel,
    bytes: &[u8],
    sink: &ascprof_sink,
) -> ascprof_status {
    let (first, second) = bytes.split_at(bytes.len() / 3);
    // SAFETY: see `compare_with_reference`; each length is that of its slice.
    unsafe {
        if bytes.len().is_multiple_of(2) {
            ascprof_push(collector, channel, bytes.as_ptr().cast(), bytes.len(), sink)
        } else {
            ascprof_push_ring(
                collector,
                channel,
                first.as_ptr().cast(),
                first.len(),
                second.as_ptr().cast(),
                second.len(),
                sink,
            )
        }
    }
}

/// Makes one invalid call with `bytes`. If it changes any state, subsequent results differ.
unsafe fn check_invalid_call(collector: *mut ascprof_collector, bytes: &[u8], sink: &ascprof_sink) {
    let &[selector, channel, ..] = bytes else { return };
    let data = bytes.as_ptr().cast();
    let len = bytes.len();
    let unknown = u32::from(channel) + 3;
    let channel = u32::from(channel) % 3;
    let misaligned = collector.wrapping_byte_add(1);
    // SAFETY: see `compare_with_reference`; the interface rejects each call before it reads.
    let (status, expected) = unsafe {
        match selector % 7 {
            0 => (ascprof_push(collector, unknown, data, len, sink), ASCPROF_ERROR_ARGUMENT),
            1 => (ascprof_push(collector, channel, data, !0, sink), ASCPROF_ERROR_ARGUMENT),
            2 => (ascprof_push(collector, channel, data, len, null()), ASCPROF_ERROR_NULL),
            3 => (ascprof_push(null_mut(), channel, data, len, sink), ASCPROF_ERROR_NULL),
            4 => (ascprof_push(misaligned, channel, data, len, sink), ASCPROF_ERROR_MISALIGNED),
            5 => (
                init_collector(collector, &Config { platform: 6, ..Config::default() }),
                convert_to_status(Error::Platform),
            ),
            _ => {
                let status = ascprof_push_ring(collector, channel, data, len, null(), 1, sink);
                (status, ASCPROF_ERROR_NULL)
            }
        }
    };
    assert_eq!(status, expected);
}

/// Records `event`, and checks that a reentrant call is rejected.
unsafe fn record_event(user: *mut c_void, event: SinkEvent) {
    // SAFETY: `user` is the `CallbackState` of the sink, which nothing else accesses during a call.
    unsafe {
        let user = &mut *user.cast::<CallbackState>();
        assert_eq!(ascprof_flush(user.collector, &mem::zeroed()), ASCPROF_ERROR_BUSY);
        user.events.push(event);
    }
}

unsafe extern "C" fn on_iteration(
    user: *mut c_void,
    iteration: *const ascprof_iteration,
    spans: *const ascprof_span,
    count: usize,
) {
    assert!(count <= ASCPROF_MAX_SPANS);
    // SAFETY: a callback's pointers are valid until it returns.
    unsafe {
        let ascprof_iteration { model, number, start, end, earlier, .. } = *iteration;
        let spans = slice::from_raw_parts(spans, count);
        let spans = spans.iter().map(|span| [span.start, span.end]).collect();
        let event = SinkEvent::Iteration {
            model,
            number,
            times: [start, end],
            earlier: earlier.count,
            spans,
        };
        record_event(user, event);
    }
}

unsafe extern "C" fn on_task(user: *mut c_void, task: *const ascprof_task) {
    // SAFETY: a callback's pointers are valid until it returns.
    unsafe {
        let ascprof_task { key, start, end, .. } = *task;
        record_event(
            user,
            SinkEvent::Task { stream: key.stream, task: key.task, times: [start, end] },
        );
    }
}

unsafe extern "C" fn on_kernel(user: *mut c_void, kernel: *const ascprof_kernel) {
    // SAFETY: a callback's pointers are valid until it returns, and `name` has the required size.
    unsafe {
        let ascprof_kernel { key, on_vector, cycles, metrics, values, metric_count, .. } = *kernel;
        let metrics: Vec<_> = metrics[..metric_count.into()].iter().copied().zip(values).collect();
        for &(code, _) in &metrics {
            let mut name = [0xff_u8; ASCPROF_NAME_SIZE];
            assert_eq!(ascprof_metric_name(code, name.as_mut_ptr().cast()), ASCPROF_OK);
            let name = CStr::from_bytes_until_nul(&name).unwrap();
            assert_eq!(name.to_bytes(), Metric::ALL[code as usize].name().as_bytes());
        }
        record_event(
            user,
            SinkEvent::Kernel { task: key.task, on_vector: on_vector == 1, cycles, metrics },
        );
    }
}

unsafe extern "C" fn on_loss(user: *mut c_void, channel: u32, loss: u32, amount: u64) {
    let channel = Channel::ALL[channel as usize];
    let loss = Loss::ALL[loss as usize];
    // SAFETY: `user` is the sink's.
    unsafe { record_event(user, SinkEvent::Loss { channel, loss, amount }) }
}
