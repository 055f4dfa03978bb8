//! Evicts output files from the page cache while they are written.
//!
//! Gigabytes of output would evict the input, and reusing pages is faster than allocating new ones.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};

/// The number of bytes that are flushed at a time, which bounds the delay at process exit.
const BLOCK_SIZE: u64 = 16 << 20;

/// How often each block is advised. `fadvise` starts the writeback of a dirty page, and evicts only
/// a clean one.
const ADVICE_COUNT: u64 = 8;

/// A handle to a thread that blocks on the disk so that the writers do not. The thread ignores a
/// file once it is renamed.
#[derive(Clone, Debug)]
pub(super) struct WriteBehind(Sender<(PathBuf, Range<u64>)>);

impl WriteBehind {
    pub fn new() -> io::Result<Self> {
        let (sender, receiver) = channel::<(PathBuf, _)>();
        std::thread::Builder::new().spawn(move || {
            for (path, byte_range) in receiver {
                // Eviction is optional, and a file system may reject it.
                _ = File::open(path).and_then(|file| evict_pages(&file, byte_range));
            }
        })?;
        Ok(Self(sender))
    }

    /// Schedules the eviction of the blocks that `appended_range` completes in the file at `path`.
    pub fn schedule_eviction(&self, path: &Path, appended_range: Range<u64>) {
        for block_count in appended_range.start / BLOCK_SIZE + 1..=appended_range.end / BLOCK_SIZE {
            let start_offset = block_count.saturating_sub(ADVICE_COUNT) * BLOCK_SIZE;
            _ = self.0.send((path.into(), start_offset..block_count * BLOCK_SIZE));
        }
    }
}

#[cfg(target_os = "linux")]
fn evict_pages(file: &File, byte_range: Range<u64>) -> io::Result<()> {
    let length = std::num::NonZeroU64::new(byte_range.end - byte_range.start);
    Ok(rustix::fs::fadvise(file, byte_range.start, length, rustix::fs::Advice::DontNeed)?)
}

#[cfg(not(target_os = "linux"))]
fn evict_pages(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}
