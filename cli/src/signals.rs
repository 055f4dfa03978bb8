//! Removes temporary files when a signal terminates the command.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ascprof_std::export::abort_exports;
use ascprof_std::{Error, Result};
use signal_hook::consts::{SIGABRT, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

const ABORT_TIMEOUT_SECONDS: u32 = 10;

/// Runs `command`. SIGINT, SIGTERM and SIGHUP remove its temporary files, and then terminate the
/// process by their default action. A signal that is ignored stays ignored.
pub fn run_with_cleanup<T>(command: impl FnOnce() -> Result<T>) -> Result<T> {
    let received_signal = Arc::new(AtomicUsize::new(0));
    install_handlers(&received_signal).map_err(|error| Error::new("signal handlers", error))?;
    let result = command();
    // The command may have ended before the handling thread ran.
    match received_signal.load(Ordering::SeqCst) {
        0 => result,
        signal => terminate_process(signal as c_int),
    }
}

fn install_handlers(received_signal: &Arc<AtomicUsize>) -> io::Result<()> {
    let mut handled_signals = vec![SIGINT, SIGTERM, SIGHUP];
    handled_signals.retain(|&signal| !is_ignored(signal));
    for &signal in &handled_signals {
        signal_hook::flag::register_usize(signal, Arc::clone(received_signal), signal as usize)?;
    }
    let mut signals = Signals::new(handled_signals)?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            terminate_process(signal);
        }
    })?;
    Ok(())
}

fn terminate_process(signal: c_int) -> ! {
    abort_exports();
    _ = signal_hook::low_level::emulate_default_handler(signal);
    unreachable!("the default action of signal {signal} terminates the process")
}

/// Makes an abort call `handler`, which must not allocate. A failed allocation aborts.
#[allow(unsafe_code, reason = "an abort does not return to a thread that could handle it")]
pub fn handle_abort(handler: fn() -> !) {
    // SAFETY: the signal is synchronous: `abort` is called after the allocator has returned, so the
    // handler interrupts no function of the C library. If it does block, SIGALRM ends the process.
    _ = unsafe {
        signal_hook::low_level::register(SIGABRT, move || {
            libc::alarm(ABORT_TIMEOUT_SECONDS);
            handler()
        })
    };
}

#[allow(unsafe_code, reason = "no safe interface reads the disposition of a signal")]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`. With a null second argument, the call changes no
    // disposition and only writes to `action`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
