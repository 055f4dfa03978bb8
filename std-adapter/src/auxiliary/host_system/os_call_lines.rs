//! Parses the lines that `perf trace` and `ltrace` write for calls.

use smallvec::SmallVec;

/// A system call is exported if its name contains one of these, as in msprof.
#[rustfmt::skip]
const SYSTEM_CALL_PATTERNS: &[&str] = &[
    "_sysctl", "accept", "acct", "alarm", "bind", "bpf", "brk", "chroot", "connect",
    "copy_file_range", "creat", "dup", "fallocate", "fcntl", "flock", "fork", "futex", "ioctl",
    "ioperm", "iopl", "kill", "listen", "membarrier", "mlock", "mmap", "mount", "move_pages",
    "mprotect", "mq_notify", "mq_receive", "mq_timedreceive", "mremap", "msgctl", "msgget",
    "msgrcv", "msgsnd", "munmap", "nanosleep", "nfsservctl", "open", "pause", "pipe", "pivot_root",
    "poll", "prctl", "ptrace", "read", "reboot", "recv", "rt_sigqueueinfo", "sched_yield",
    "seccomp", "select", "semctl", "semget", "semop", "semtimedop", "send", "shmat", "shmctl",
    "shmdt", "shmget", "shutdown", "sigaction", "sigsuspend", "socket", "splice", "swapoff",
    "swapon", "sync", "tee", "tgsigqueueinfo", "truncate", "unshare", "uselib", "vhangup", "wait",
    "write",
];

const MILLISECOND_DECIMALS: usize = 6;
const SECOND_DECIMALS: usize = 9;

/// A completed call.
pub(super) struct CallLine {
    /// The start in nanoseconds, on the tool's own clock.
    pub start_ns: i64,
    pub duration_ns: i64,
    /// `None` if the process has a single thread.
    pub thread_id: Option<u32>,
    pub name: SmallVec<[u8; 32]>,
}

/// Parses a decimal number, and multiplies it by 10 to the power of `decimal_count` without rounding.
fn parse_fixed_point(text: &str, decimal_count: usize) -> Option<i64> {
    let (integer, fraction) = text.trim_ascii().split_once('.')?;
    let decimals = fraction.bytes().chain(std::iter::repeat(b'0')).take(decimal_count);
    integer.bytes().chain(decimals).try_fold(0i64, |value, byte| {
        value.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    })
}

/// Parses `START ( DURATION ms): [COMMAND/TID ]NAME(ARGUMENTS) = RESULT`, in milliseconds.
pub(super) fn parse_system_call(line: &str) -> Option<CallLine> {
    let (start, rest) = line.split_once('(')?;
    let (duration, rest) = rest.split_once("ms):")?;
    let (head, _arguments) = rest.split_once('(')?;
    let (thread_id, name) = match head.rsplit_once('/') {
        Some((_command, tail)) => {
            let (thread_id, name) = tail.split_once(' ')?;
            (Some(thread_id.parse().ok()?), name)
        }
        None => (None, head),
    };
    // A call that another thread's line interrupted has `... [continued]: NAME`.
    let name = name.split_ascii_whitespace().next_back()?;
    Some(CallLine {
        start_ns: parse_fixed_point(start, MILLISECOND_DECIMALS)?,
        duration_ns: parse_fixed_point(duration, MILLISECOND_DECIMALS)?,
        thread_id,
        name: name.as_bytes().into(),
    })
}

pub(super) fn is_exported_system_call(name: &str) -> bool {
    SYSTEM_CALL_PATTERNS.iter().any(|pattern| name.contains(pattern))
}

/// Parses `[pid TID] TIME CALL = RESULT <DURATION>`, in seconds. `CALL` is `LIBRARY->NAME(ARGUMENTS)`,
/// or `<... NAME resumed> )` if another thread's line interrupted the call.
pub(super) fn parse_pthread_call(line: &str) -> Option<CallLine> {
    let (thread_id, rest) = line.strip_prefix("[pid")?.split_once(']')?;
    let mut fields = rest.split_ascii_whitespace();
    let start = fields.next()?;
    let duration = fields.next_back()?.strip_prefix('<')?.strip_suffix('>')?;
    let name = match fields.next()? {
        "<..." => fields.next()?,
        call => {
            let (function, _arguments) = call.split_once('(')?;
            function.rsplit('>').next()?
        }
    };
    Some(CallLine {
        start_ns: parse_fixed_point(start, SECOND_DECIMALS)?,
        duration_ns: parse_fixed_point(duration, SECOND_DECIMALS)?,
        thread_id: Some(thread_id.trim_ascii().parse().ok()?),
        name: name.as_bytes().into(),
    })
}

pub(super) fn is_exported_pthread_call(name: &str) -> bool {
    name != "pthread_once"
}
