//! Decides how many dumps are processed at once, and with how many threads.

use std::cmp::Reverse;
use std::num::NonZeroUsize;

use super::JobInput;
use crate::dump::{Dump, Slice};

/// The heap of a dump is at most its size divided by this, plus `HEAP_BYTES_PER_DUMP`.
const INPUT_BYTES_PER_HEAP_BYTE: u64 = 3;
const HEAP_BYTES_PER_DUMP: u64 = 32 << 20;
/// A thread's stack and buffers, and the freed blocks that its allocator arena retains.
const HEAP_BYTES_PER_THREAD: u64 = 16 << 20;

/// A thread with less input than this has no range of records to work on.
const INPUT_BYTES_PER_THREAD: u64 = 256 << 10;

/// The resources that processing one dump needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct DumpDemand {
    input_size: u64,
    /// The size of the exported files, whose rows are copied to the heap.
    copied_size: u64,
}

impl DumpDemand {
    /// Lists the size of every file. The rows of an export are at most as large as its files.
    pub fn measure(input: &JobInput) -> Self {
        let export_size = input.get_export().map_or(0, |run| run.get_total_size());
        match input {
            JobInput::Dump(dump, _) if export_size == 0 => Self::measure_up_to(dump, u64::MAX),
            _ => Self { input_size: export_size, copied_size: export_size },
        }
    }

    /// Lists only the sizes that decide whether `dump` has work for `thread_count` threads.
    pub fn measure_for_threads(dump: &Dump, thread_count: usize) -> Self {
        Self::measure_up_to(dump, INPUT_BYTES_PER_THREAD.saturating_mul(thread_count as u64))
    }

    fn measure_up_to(dump: &Dump, max_input_size: u64) -> Self {
        let mut demand = Self { input_size: 0, copied_size: 0 };
        let files = dump.directories().iter().flat_map(|directory| &directory.raw_files);
        for slice in files.flat_map(|file| &file.slices) {
            demand.add_slice(slice);
            if demand.input_size >= max_input_size {
                return demand;
            }
        }
        if let Some(capture) = dump.capture() {
            for path in capture.framework_directory().iter_descendants() {
                demand.input_size = demand.input_size.saturating_add(path.get_size().unwrap_or(0));
            }
        }
        demand
    }

    fn add_slice(&mut self, slice: &Slice) {
        let size = slice.path.get_size().unwrap_or(0);
        self.input_size = self.input_size.saturating_add(size);
    }

    fn estimate_heap_size(&self) -> u64 {
        let model_size = self.input_size / INPUT_BYTES_PER_HEAP_BYTE + HEAP_BYTES_PER_DUMP;
        model_size.saturating_add(self.copied_size)
    }

    fn count_usable_threads(&self) -> usize {
        let thread_count = self.input_size.div_ceil(INPUT_BYTES_PER_THREAD).max(1);
        thread_count.try_into().unwrap_or(usize::MAX)
    }
}

impl Dump {
    /// Reduces `thread_count` to the number of threads that the dump has work for.
    pub fn limit_thread_count(&self, thread_count: NonZeroUsize) -> NonZeroUsize {
        let demand = DumpDemand::measure_for_threads(self, thread_count.get());
        let usable_count = NonZeroUsize::new(demand.count_usable_threads());
        thread_count.min(usable_count.unwrap_or(NonZeroUsize::MIN))
    }
}

/// What a job may use.
#[derive(Clone, Copy, Debug)]
pub(super) struct ResourceLimits {
    pub thread_count: usize,
    pub core_count: usize,
    /// In bytes; `None` if unknown.
    pub available_memory: Option<u64>,
}

/// Returns the thread count of each worker, which processes one dump at a time. There is always
/// one worker.
///
/// The largest dumps together fit in half of the available memory, and so do the threads' buffers.
/// More threads than cores would add memory and no speed.
pub(super) fn plan_workers(mut demands: Vec<DumpDemand>, limits: ResourceLimits) -> Vec<usize> {
    let budget = limits.available_memory.map_or(u64::MAX, |size| size / 2);
    let affordable_count = usize::try_from(budget / HEAP_BYTES_PER_THREAD).unwrap_or(usize::MAX);
    let thread_count = limits.thread_count.min(limits.core_count).min(affordable_count).max(1);

    demands.sort_by_key(|demand| Reverse(demand.estimate_heap_size()));
    let mut heap_size = 0u64;
    let mut worker_count = 0;
    for demand in demands.iter().take(thread_count) {
        heap_size = heap_size.saturating_add(demand.estimate_heap_size());
        worker_count += usize::from(heap_size <= budget);
    }
    let worker_count = worker_count.max(1);

    let usable_count = demands.iter().map(DumpDemand::count_usable_threads).max().unwrap_or(1);
    let shares = (0..worker_count).map(|index| (thread_count + index) / worker_count);
    shares.map(|share| share.min(usable_count)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const LIMITS: ResourceLimits =
        ResourceLimits { thread_count: 16, core_count: 192, available_memory: None };

    /// A dump of 288 MiB needs 128 MiB of heap.
    const LARGE_DUMP: DumpDemand = DumpDemand { input_size: 288 * MIB, copied_size: 0 };

    fn limit_memory(size: u64) -> ResourceLimits {
        ResourceLimits { available_memory: Some(size), ..LIMITS }
    }

    #[test]
    fn divides_threads_among_dumps() {
        assert_eq!(plan_workers(vec![LARGE_DUMP; 3], LIMITS), [5, 5, 6]);
        assert_eq!(plan_workers(vec![LARGE_DUMP; 40], LIMITS), [1; 16]);
        assert_eq!(plan_workers(Vec::new(), LIMITS), [1]);
    }

    #[test]
    fn limits_workers_to_available_memory() {
        assert_eq!(plan_workers(vec![LARGE_DUMP; 16], limit_memory(1024 * MIB)), [4; 4]);
        assert_eq!(plan_workers(vec![LARGE_DUMP; 16], limit_memory(1023 * MIB)), [5, 5, 6]);
        assert_eq!(plan_workers(vec![LARGE_DUMP; 16], limit_memory(64 * MIB)), [2]);
    }

    #[test]
    fn budgets_for_largest_dumps_and_copied_rows() {
        let export = DumpDemand { copied_size: 288 * MIB, ..LARGE_DUMP };
        let demands = vec![LARGE_DUMP, LARGE_DUMP, export];
        assert_eq!(plan_workers(demands, limit_memory(1024 * MIB)), [16]);
    }

    #[test]
    fn limits_threads_to_cores() {
        let limits = ResourceLimits { core_count: 2, ..LIMITS };
        assert_eq!(plan_workers(vec![LARGE_DUMP; 16], limits), [1, 1]);
    }

    #[test]
    fn limits_threads_to_input_size() {
        let small_dump = DumpDemand { input_size: MIB / 2, copied_size: 0 };
        assert_eq!(plan_workers(vec![small_dump], LIMITS), [2]);
    }
}
