//! Ends the command with a message, and without temporary files, when it reaches a memory limit.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use ascprof_std::MemoryLimit;
use ascprof_std::export::remove_temporary_files;

use crate::status::ExitStatus;
use crate::terminal::escape_control_characters;

/// The command exits when less than this, or an eighth of a smaller limit, is left in its cgroup.
const CGROUP_MARGIN: u64 = 16 << 20;

/// The polling interval is the time in which memory could run out at this many bytes per second.
const MAX_ALLOCATION_RATE: f64 = 8e9;
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Formatted in advance, because no allocation is possible when it is needed.
static RESOURCE_LIMIT_MESSAGE: OnceLock<String> = OnceLock::new();

/// Handles failed allocations under a resource limit, and polls the memory use of a limited cgroup.
pub fn watch_limits() {
    let resource_limits = MemoryLimit::read_resource_limits();
    if !resource_limits.is_empty() {
        RESOURCE_LIMIT_MESSAGE.get_or_init(|| format_message(&resource_limits));
        #[cfg(unix)]
        crate::signals::handle_abort(|| {
            exit_with_message(RESOURCE_LIMIT_MESSAGE.get().map_or("", String::as_str))
        });
    }
    if MemoryLimit::read_fatal_cgroup_limit().is_some() {
        // If this thread cannot be created, the command reports the same failure for its own.
        _ = thread::Builder::new().spawn(|| {
            if let Some(limit) = wait_for_exhaustion(MemoryLimit::read_fatal_cgroup_limit) {
                exit_with_message(&format_message(&[limit]));
            }
        });
    }
}

/// Names the resource limits and exits, if there are any. Call it after memory has run out.
pub fn exit_if_memory_is_limited() {
    if let Some(message) = RESOURCE_LIMIT_MESSAGE.get() {
        exit_with_message(message);
    }
}

/// Polls `read_limit` until little of the limit is left, or it is removed. A cgroup fails no
/// allocation: the kernel kills the process, which then cannot report anything.
fn wait_for_exhaustion(mut read_limit: impl FnMut() -> Option<MemoryLimit>) -> Option<MemoryLimit> {
    loop {
        let limit = read_limit()?;
        if limit.available_size < CGROUP_MARGIN.min(limit.size / 8) {
            return Some(limit);
        }
        let interval = Duration::from_secs_f64(limit.available_size as f64 / MAX_ALLOCATION_RATE);
        thread::sleep(interval.max(MIN_POLL_INTERVAL));
    }
}

fn format_message(limits: &[MemoryLimit]) -> String {
    let names: Vec<_> = limits.iter().map(escape_control_characters).collect();
    format!(
        "error: out of memory under the limit {}; raise the limit, lower -j, or select fewer --steps\n",
        names.join(" or ")
    )
}

/// Does not allocate. If several threads call it, all but the first block.
fn exit_with_message(message: &str) -> ! {
    remove_temporary_files();
    _ = io::stderr().write_all(message.as_bytes());
    // Exit handlers could allocate.
    #[cfg(unix)]
    signal_hook::low_level::exit(ExitStatus::Failure as i32);
    #[cfg(not(unix))]
    std::process::exit(ExitStatus::Failure as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polls_until_margin_is_reached() {
        let mut limits = [64, 17, 15, 1].into_iter().map(|mebibytes| MemoryLimit {
            name: "cgroup memory.max".into(),
            size: 1 << 30,
            available_size: mebibytes << 20,
        });
        let limit = wait_for_exhaustion(|| limits.next()).unwrap();
        assert_eq!(limit.available_size, 15 << 20);
        assert!(format_message(&[limit]).contains("limit cgroup memory.max of 1073.7 MB"));
    }
}
