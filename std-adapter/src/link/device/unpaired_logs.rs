//! Unbounded storage for task logs that are not paired yet.

use ascprof_core::task::{TaskEdge, TaskKey, UnpairedLog, UnpairedLogMap};
use ascprof_core::time::Ticks;

use crate::base::Map;

/// A small multiple of the number of tasks and contexts that run concurrently.
const SLOT_COUNT: usize = 256;

/// Nearly every log is paired within a few records. A direct-mapped table therefore stores the
/// recent logs, and a map stores those that were evicted from it.
pub(crate) struct UnpairedLogTable {
    slots: Box<[LogSlot; SLOT_COUNT]>,
    evicted_logs: Map<TaskKey, UnpairedLog>,
    /// The edge and time of the log that was removed last.
    pub last_removed: Option<(TaskEdge, Ticks)>,
}

#[derive(Clone, Copy, Default)]
struct LogSlot {
    entry: Option<(TaskKey, UnpairedLog)>,
    /// The number of evicted logs that map to this slot.
    evicted_count: u32,
}

impl Default for UnpairedLogTable {
    fn default() -> Self {
        let slots = Box::new([LogSlot::default(); SLOT_COUNT]);
        Self { slots, evicted_logs: Map::default(), last_removed: None }
    }
}

impl UnpairedLogTable {
    pub fn into_logs(self) -> impl Iterator<Item = (TaskKey, UnpairedLog)> {
        (*self.slots).into_iter().filter_map(|slot| slot.entry).chain(self.evicted_logs)
    }
}

#[inline]
fn compute_slot_index(key: &TaskKey) -> usize {
    const STREAM_STRIDE: usize = 37;
    const CONTEXT_STRIDE: usize = 5;
    let context = key.context.map_or(0, |id| usize::from(id) + 1);
    let stream = usize::from(key.stream);
    ((key.task & 0xff) as usize + STREAM_STRIDE * stream + CONTEXT_STRIDE * context) % SLOT_COUNT
}

impl UnpairedLogMap for UnpairedLogTable {
    #[inline(always)]
    fn remove_log(&mut self, key: &TaskKey) -> Option<UnpairedLog> {
        let slot = &mut self.slots[compute_slot_index(key)];
        let log = match slot.entry.take_if(|(slot_key, _)| slot_key == key) {
            Some((_, log)) => log,
            None if slot.evicted_count == 0 => return None,
            None => {
                let log = self.evicted_logs.remove(&{ *key })?;
                slot.evicted_count -= 1;
                log
            }
        };
        self.last_removed = Some((log.edge, log.time));
        Some(log)
    }

    #[inline(always)]
    fn insert_log(&mut self, key: TaskKey, log: UnpairedLog) -> bool {
        let slot = &mut self.slots[compute_slot_index(&key)];
        if let Some((evicted_key, evicted_log)) = slot.entry.replace((key, log)) {
            slot.evicted_count += 1;
            self.evicted_logs.insert(evicted_key, evicted_log);
        }
        true
    }
}
