//! Read-only maps of files that another process can truncate.
//!
//! Reading a page past the end of a file raises SIGBUS. The handler here replaces the affected map
//! with zeros and sets its fault flag, so that the reader continues and its result is discarded.
//! Every other SIGBUS goes to the handler that the program had installed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memmap2::{Mmap, MmapOptions};

/// Set when a page of a map could not be read.
pub(super) type FaultFlag = Arc<AtomicBool>;

/// The length and the flag of each live map, by address. No map is read while this is locked.
static LIVE_MAPS: Mutex<BTreeMap<usize, (usize, FaultFlag)>> = Mutex::new(BTreeMap::new());

fn lock_live_maps() -> MutexGuard<'static, BTreeMap<usize, (usize, FaultFlag)>> {
    LIVE_MAPS.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug)]
pub(super) struct FileMap(Mmap);

impl FileMap {
    /// Maps `size` bytes of `file` at `offset`.
    #[allow(unsafe_code)]
    pub fn new(file: &File, offset: u64, size: u64, fault_flag: FaultFlag) -> io::Result<Self> {
        // Windows refuses to truncate a mapped file.
        #[cfg(unix)]
        bus_error::install_handler();
        let length = usize::try_from(size).map_err(io::Error::other)?;
        // SAFETY: a map is sound while its bytes do not change. This program never writes to input
        // files, and the collector only appends to a file or unlinks it. If another process
        // truncates the file, the address range stays readable through the SIGBUS handler. The
        // bytes then change to zeros, but they are only read with bounds checks, as plain data for
        // which every value is valid, and `LoadLog` rejects the result.
        let map = unsafe { MmapOptions::new().offset(offset).len(length).map(file) }?;
        lock_live_maps().insert(map.as_ptr().addr(), (length, fault_flag));
        Ok(Self(map))
    }
}

impl Drop for FileMap {
    fn drop(&mut self) {
        lock_live_maps().remove(&self.0.as_ptr().addr());
    }
}

impl Deref for FileMap {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
mod bus_error {
    use std::ffi::{c_int, c_void};
    use std::sync::OnceLock;
    use std::sync::atomic::Ordering;
    use std::{mem, ptr};

    type PlainHandler = extern "C" fn(c_int);
    type InfoHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

    static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

    pub fn install_handler() {
        // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that
        // `SA_SIGINFO` requires.
        PREVIOUS_ACTION.get_or_init(|| unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = handle_signal as InfoHandler as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
            let mut previous_action = mem::zeroed();
            libc::sigaction(libc::SIGBUS, &action, &mut previous_action);
            previous_action
        });
    }

    extern "C" fn handle_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel passes a valid `info`, which has an address for `BUS_ADRERR`.
        let is_handled =
            unsafe { (*info).si_code == libc::BUS_ADRERR && replace_map((*info).si_addr().addr()) };
        if is_handled {
            return;
        }
        let Some(previous) = PREVIOUS_ACTION.get() else { return };
        // SAFETY: `sa_sigaction` is a disposition, or a function of the type that `sa_flags`
        // declares. `sigaction` and `raise` are async-signal-safe.
        unsafe {
            match previous.sa_sigaction {
                libc::SIG_DFL | libc::SIG_IGN => {
                    libc::sigaction(signal, previous, ptr::null_mut());
                    libc::raise(signal);
                }
                handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                    mem::transmute::<usize, InfoHandler>(handler)(signal, info, context);
                }
                handler => mem::transmute::<usize, PlainHandler>(handler)(signal),
            }
        }
    }

    /// Replaces the live map that contains `address` with zeros. Returns false if there is none.
    ///
    /// Taking the lock cannot deadlock: the fault is synchronous, and its thread was reading a map.
    fn replace_map(address: usize) -> bool {
        let maps = super::lock_live_maps();
        let Some((&start, (length, fault_flag))) = maps.range(..=address).next_back() else {
            return false;
        };
        if address - start >= *length {
            return false;
        }
        fault_flag.store(true, Ordering::SeqCst);
        // SAFETY: `sysconf` has no precondition.
        let page_offset = start % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let first_page = ptr::without_provenance_mut(start - page_offset);
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: the pages belong to a `FileMap`, which cannot unmap them while the lock is held.
        unsafe {
            libc::mmap(first_page, page_offset + length, libc::PROT_READ, flags, -1, 0)
                == first_page
        }
    }
}
