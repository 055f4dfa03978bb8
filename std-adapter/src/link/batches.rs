//! Assigns batch ids to tasks.
//!
//! Task ids wrap at 16 bits, and restart when the id of a destroyed stream is reused. The host and
//! the device each log a flip then. A task's batch is the number of earlier flips on its stream.

use ascprof_core::record::track;
use ascprof_core::time::Ticks;

use crate::base::Map;
use crate::base::parallel::map_chunks_mut;
use crate::base::search::{CachedKeyMap, SearchCursor};

#[derive(Clone, Copy, Debug)]
pub(crate) struct TaskIdFlip {
    pub time: Ticks,
    pub flip_number: u16,
    pub task_id: u16,
}

/// Flips by stream id.
pub(crate) type StreamFlips = Map<u16, Vec<TaskIdFlip>>;

/// The fields of a task that [`assign_batches`] reads and writes.
pub(super) struct BatchFields<'a> {
    pub stream: u16,
    pub time: Ticks,
    pub task_id: u32,
    pub batch: &'a mut u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BatchKey {
    stream: u16,
    batch: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TaskOrder {
    time: Ticks,
    index: usize,
}

/// Tasks that precede a flip.
///
/// Threads allocate ids concurrently, so a flip can be logged after the first tasks of the new
/// batch. Those tasks have ids below the flip's, and no task with a higher id follows them on the
/// stream before the flip.
#[derive(Default)]
struct FlipCandidates {
    /// Tasks whose id is below that of the next flip.
    low_id_tasks: Vec<(BatchKey, TaskOrder)>,
    /// The last other task in each consecutive sequence of a batch's tasks.
    high_id_tasks: Vec<(BatchKey, TaskOrder)>,
}

/// The search state of one stream within a chunk of tasks.
struct FlipSearch<'a> {
    flips: &'a [TaskIdFlip],
    cursor: SearchCursor,
    /// Index of the stream's last entry in `high_id_tasks`, or `usize::MAX`.
    high_id_index: usize,
}

pub(super) fn get_stream_flips(flips: &StreamFlips, stream: u16) -> &[TaskIdFlip] {
    flips.get(&stream).map_or(&[], Vec::as_slice)
}

/// Sorts `flips` by time and sets the batch of each of `tasks`. `get_fields` receives the index of
/// a task and the task, and returns `None` if `flips` belongs to another device.
pub(super) fn assign_batches<T: Send>(
    flips: &mut StreamFlips,
    tasks: &mut [T],
    get_fields: impl Fn(usize, &mut T) -> Option<BatchFields<'_>> + Sync,
) {
    if flips.is_empty() {
        return;
    }
    for stream_flips in flips.values_mut() {
        stream_flips.sort_by_key(|flip| flip.time);
    }
    let candidates = map_chunks_mut(tasks, |first_index, chunk| {
        assign_chunk_batches(flips, first_index, chunk, &get_fields)
    });

    let mut last_high_id_tasks = Map::<BatchKey, TaskOrder>::default();
    for &(key, order) in candidates.iter().flat_map(|chunk| &chunk.high_id_tasks) {
        let last_order = last_high_id_tasks.entry(key).or_insert(order);
        *last_order = order.max(*last_order);
    }
    for (key, order) in candidates.iter().flat_map(|chunk| &chunk.low_id_tasks) {
        if last_high_id_tasks.get(key) < Some(order)
            && let Some(fields) = get_fields(order.index, &mut tasks[order.index])
        {
            *fields.batch += 1;
        }
    }
}

/// Sets the batch of each of `tasks` to the number of earlier flips on its stream.
fn assign_chunk_batches<T>(
    flips: &StreamFlips,
    first_index: usize,
    tasks: &mut [T],
    get_fields: impl Fn(usize, &mut T) -> Option<BatchFields<'_>>,
) -> FlipCandidates {
    let mut candidates = FlipCandidates::default();
    let mut searches = CachedKeyMap::default();
    for (index, task) in (first_index..).zip(tasks) {
        let Some(BatchFields { stream, time, task_id, batch }) = get_fields(index, task) else {
            continue;
        };
        let search = searches.get_or_insert_with(stream, || FlipSearch {
            flips: get_stream_flips(flips, stream),
            cursor: SearchCursor::default(),
            high_id_index: usize::MAX,
        });
        let flip_count = search.cursor.partition_point(search.flips, |flip| flip.time < time);
        *batch = flip_count as u32;
        let Some(next_flip) = search.flips.get(flip_count) else { continue };
        if next_flip.flip_number == track::FlipBody::DESTROYED {
            continue;
        }
        let key = BatchKey { stream, batch: flip_count };
        let order = TaskOrder { time, index };
        if task_id < next_flip.task_id.into() {
            candidates.low_id_tasks.push((key, order));
        } else if let Some((last_key, last_order)) =
            candidates.high_id_tasks.get_mut(search.high_id_index)
            && *last_key == key
        {
            *last_order = order.max(*last_order);
        } else {
            search.high_id_index = candidates.high_id_tasks.len();
            candidates.high_id_tasks.push((key, order));
        }
    }
    candidates
}
