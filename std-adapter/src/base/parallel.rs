//! Splits work by range, so that results do not depend on the number of threads.
//!
//! These functions report their tasks to [`work`](super::work). Direct use of rayon counts as serial.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use rayon::prelude::*;

use super::Map;
use super::grow::CompactGrowth;
use super::search::CachedKeyMap;
use super::work::ParallelSection;

/// The number of items in one unit of linking work. It is small for fuzzing, where dumps are tiny.
pub(crate) const CHUNK_LEN: usize = if cfg!(fuzzing) { 8 } else { 1 << 14 };

/// The number of items in one job of an ordered pipeline.
const ORDERED_CHUNK_LEN: usize = CHUNK_LEN / 4;

/// The maximum number of uncommitted jobs for each worker thread.
const BUFFERS_PER_WORKER: usize = 2;

/// The capacity that a buffer of [`group_by_key`] keeps for each key.
const RETAINED_GROUP_CAPACITY: usize = 64;

/// Splits `0..len` into ranges of at most `chunk_len` items.
pub(crate) fn split_range(len: usize, chunk_len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(chunk_len).map(move |start| start..len.min(start + chunk_len))
}

/// Runs `first` on this thread, and `second` on another thread if one is idle.
pub(crate) fn join<A: Send, B: Send>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let section = ParallelSection::begin();
    rayon::join(|| section.run_task(first), || section.run_task(second))
}

/// Runs `process_item` on `items` in parallel, each as a separate task. Returns the results in order.
pub(crate) fn map_items<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    process_item: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    let items: Vec<_> = items.into_iter().collect();
    let section = ParallelSection::begin();
    let tasks = items.into_par_iter().with_max_len(1);
    tasks.map(|item| section.run_task(|| process_item(item))).collect()
}

/// Runs [`map_items`], and returns the error of the first item that failed.
pub(crate) fn try_map_items<I: Send, T: Send, E: Send>(
    items: impl IntoIterator<Item = I>,
    process_item: impl Fn(I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    map_items(items, process_item).into_iter().collect()
}

/// Runs `process_chunk` on the chunks of `items` in parallel, with the start index of each chunk.
pub(crate) fn map_chunks_mut<I: Send, T: Send>(
    items: &mut [I],
    process_chunk: impl Fn(usize, &mut [I]) -> T + Sync,
) -> Vec<T> {
    let chunks = (0..).step_by(CHUNK_LEN).zip(items.chunks_mut(CHUNK_LEN));
    map_items(chunks, |(start_index, chunk)| process_chunk(start_index, chunk))
}

/// Sorts `items` in parallel and in place. Items with equal keys must be equal.
///
/// The subtasks of the sort are not visible to [`work`](super::work), so it counts as serial.
pub(crate) fn sort_by_key<T: Send, K: Ord>(items: &mut [T], get_key: impl Fn(&T) -> K + Sync) {
    items.par_sort_unstable_by_key(get_key);
}

/// Like [`OnceLock::get_or_init`], for a `compute` that uses the pool. Concurrent callers each run
/// `compute`: a thread that waits for the pool can start a task that needs `cell`, so holding its
/// lock would deadlock.
pub(crate) fn get_or_compute<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = compute();
        cell.get_or_init(|| value)
    })
}

/// Runs `process_range` on the chunks of `0..len` in parallel. Returns the results in order.
pub(crate) fn map_ranges<T: Send>(
    len: usize,
    process_range: impl Fn(Range<usize>) -> T + Sync + Send,
) -> Vec<T> {
    map_items(split_range(len, CHUNK_LEN), process_range)
}

/// Runs [`run_ordered`] on the chunks of `0..len`.
pub(crate) fn run_ordered_on_ranges<B: Default + Send>(
    len: usize,
    prepare: impl Fn(&Range<usize>, &mut B) + Sync,
    commit: impl FnMut(&mut B) + Send,
) {
    let jobs: Vec<_> = split_range(len, ORDERED_CHUNK_LEN).collect();
    run_ordered(&jobs, prepare, commit);
}

/// Groups the values that `get_entry` returns for `0..len` by their keys, in index order.
pub(crate) fn group_by_key<T: Send>(
    len: usize,
    get_entry: impl Fn(usize) -> Option<(u16, T)> + Sync,
) -> Map<u16, Vec<T>> {
    let mut groups = Map::<u16, Vec<T>>::default();
    run_ordered_on_ranges(
        len,
        |indices, chunk_groups: &mut CachedKeyMap<u16, Vec<T>>| {
            for (key, value) in indices.clone().filter_map(&get_entry) {
                chunk_groups.get_or_insert_with(key, Vec::new).push(value);
            }
        },
        |chunk_groups| {
            for (&key, values) in chunk_groups.iter_mut().filter(|(_, values)| !values.is_empty()) {
                groups.entry(key).or_default().append_compact(values);
                // A buffer that kept a full chunk's capacity for every key could exceed the input.
                values.shrink_to(RETAINED_GROUP_CAPACITY);
            }
        },
    );
    groups
}

/// Runs [`run_ordered`] on the chunks of `items`. `prepare` also receives the chunk's start index.
pub(crate) fn run_ordered_on_chunks<T: Send, B: Default + Send>(
    items: &mut [T],
    prepare: impl Fn(usize, &mut [T], &mut B) + Sync,
    commit: impl FnMut(&mut B) + Send,
) {
    let chunks = items.chunks_mut(ORDERED_CHUNK_LEN).map(Mutex::new);
    let jobs: Vec<_> = (0..).step_by(ORDERED_CHUNK_LEN).zip(chunks).collect();
    run_ordered(
        &jobs,
        |(start_index, chunk), buffer| prepare(*start_index, &mut lock_mutex(chunk), buffer),
        commit,
    );
}

/// Runs [`try_run_ordered`] with a `commit` that cannot fail.
pub(crate) fn run_ordered<J: Sync, B: Default + Send>(
    jobs: &[J],
    prepare: impl Fn(&J, &mut B) + Sync,
    mut commit: impl FnMut(&mut B) + Send,
) {
    let Ok(()) = try_run_ordered(jobs, prepare, |_, buffer| {
        commit(buffer);
        Ok::<_, Infallible>(())
    });
}

/// Runs `prepare` on `jobs` in parallel and `commit` on them in order, until `commit` fails.
///
/// Buffers are reused, and there are at most two for each thread. `prepare` must not wait on the
/// pool: jobs are claimed in order, so the one that others wait for is always running.
pub(crate) fn try_run_ordered<J: Sync, B: Default + Send, E: Send>(
    jobs: &[J],
    prepare: impl Fn(&J, &mut B) + Sync,
    mut commit: impl FnMut(&J, &mut B) -> Result<(), E> + Send,
) -> Result<(), E> {
    let section = ParallelSection::begin();
    let worker_count = rayon::current_num_threads().min(jobs.len());
    let queue = OrderedQueue::<B>::default();
    let commit =
        Mutex::new(|job: &J, buffer: &mut B| section.run_ordered_task(|| commit(job, buffer)));
    let workers = (0..worker_count).into_par_iter().with_max_len(1);
    workers.try_for_each(|_| {
        queue.run_worker(
            jobs,
            BUFFERS_PER_WORKER * worker_count,
            &|job, buffer| section.run_task(|| prepare(job, buffer)),
            &commit,
        )
    })
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The state that the workers of [`try_run_ordered`] share.
#[derive(Default)]
struct OrderedQueue<B> {
    state: Mutex<QueueState<B>>,
    job_committed: Condvar,
}

#[derive(Default)]
struct QueueState<B> {
    claimed_count: usize,
    committed_count: usize,
    /// Keyed by job index.
    prepared_buffers: BTreeMap<usize, B>,
    /// A stack, because the most recently used buffer is the most likely to be in a CPU cache.
    free_buffers: Vec<B>,
    has_waiters: bool,
    is_stopped: bool,
}

impl<B: Default> OrderedQueue<B> {
    /// Commits and prepares `jobs` until none is left, with at most `max_pending_count` uncommitted.
    fn run_worker<J, E>(
        &self,
        jobs: &[J],
        max_pending_count: usize,
        prepare: &impl Fn(&J, &mut B),
        commit: &Mutex<impl FnMut(&J, &mut B) -> Result<(), E>>,
    ) -> Result<(), E> {
        let _panic_guard = PanicGuard(self);
        let mut state = lock_mutex(&self.state);
        while !state.is_stopped {
            let commit_index = state.committed_count;
            let claim_index = state.claimed_count;
            // Removing the buffer prevents other threads from committing until this one has.
            if let Some(mut buffer) = state.prepared_buffers.remove(&commit_index) {
                drop(state);
                let result = lock_mutex(commit)(&jobs[commit_index], &mut buffer);
                state = lock_mutex(&self.state);
                state.committed_count = commit_index + 1;
                state.is_stopped |= result.is_err();
                state.free_buffers.push(buffer);
                // `notify_all` makes a system call even if no thread waits.
                if std::mem::take(&mut state.has_waiters) {
                    self.job_committed.notify_all();
                }
                result?;
            } else if claim_index == jobs.len() {
                break;
            } else if claim_index - commit_index < max_pending_count {
                state.claimed_count += 1;
                let mut buffer = state.free_buffers.pop().unwrap_or_default();
                drop(state);
                prepare(&jobs[claim_index], &mut buffer);
                state = lock_mutex(&self.state);
                state.prepared_buffers.insert(claim_index, buffer);
            } else {
                state.has_waiters = true;
                state = self.job_committed.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
        }
        Ok(())
    }
}

/// Stops the queue and wakes the waiting threads if its thread panics, to prevent a deadlock.
struct PanicGuard<'a, B>(&'a OrderedQueue<B>);

impl<B> Drop for PanicGuard<'_, B> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            lock_mutex(&self.0.state).is_stopped = true;
            self.0.job_committed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_values_in_index_order_across_chunks() {
        let len = 5 * CHUNK_LEN + 1;
        let groups =
            group_by_key(len, |index| (index % 4 != 3).then_some((index as u16 % 4, index)));
        assert_eq!(groups.len(), 3);
        for (key, values) in groups {
            assert_eq!(values, (key.into()..len).step_by(4).collect::<Vec<_>>());
        }
    }

    #[test]
    fn computes_cell_that_its_own_subtasks_request() {
        let cell = OnceLock::new();
        let value = get_or_compute(&cell, || join(|| *get_or_compute(&cell, || 7), || ()).0);
        assert_eq!(*value, 7);
    }

    #[test]
    fn commits_in_order_until_first_error() {
        let jobs: Vec<usize> = (0..5000).collect();
        for (thread_count, failing_job) in [(1, 5000), (3, 5000), (16, 5000), (3, 777), (16, 0)] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
            let mut committed_jobs = Vec::new();
            let result = pool.install(|| {
                try_run_ordered(
                    &jobs,
                    |job, buffer| *buffer = 2 * job,
                    |&job, buffer: &mut usize| {
                        committed_jobs.push(*buffer / 2);
                        if job == failing_job { Err(job) } else { Ok(()) }
                    },
                )
            });
            assert_eq!(result.err(), jobs.get(failing_job).copied());
            assert_eq!(committed_jobs, jobs[..jobs.len().min(failing_job + 1)]);
        }
    }
}
