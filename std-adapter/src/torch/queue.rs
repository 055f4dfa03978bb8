//! The task queue, which passes launches from PyTorch's threads to the thread that calls CANN.

use ascprof_core::record::torch::OpMarkRecord;
use ascprof_core::time::Nanos;

use super::operator_index::OperatorIndex;
use super::ranges::TorchRange;
use super::reader::FrameworkReader;
use crate::base::distinct::{DigestCache, compute_digest};
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::search::SearchCursor;
use crate::base::{Map, Result, StringId, Strings};

/// An enqueue or a dequeue.
#[derive(Debug)]
pub(super) struct QueueOperation {
    pub start: Nanos,
    pub end: Nanos,
    /// Equal for an enqueue and its dequeue.
    pub correlation_id: u64,
    pub thread_id: u32,
    pub name: StringId,
    /// The innermost range that contains the enqueue.
    pub issuing_range: Option<Id<TorchRange>>,
}

/// The operations of the task queue. Both lists are sorted by thread id and start time.
#[derive(Default)]
pub(super) struct TaskQueue {
    pub enqueues: Vec<QueueOperation>,
    pub dequeues: Vec<QueueOperation>,
}

impl TaskQueue {
    pub fn iter(&self) -> impl Iterator<Item = &QueueOperation> {
        self.enqueues.iter().chain(&self.dequeues)
    }

    /// Returns, for each dequeue, the last enqueue that has its correlation id.
    pub fn find_enqueues(&self) -> Vec<Option<Id<QueueOperation>>> {
        let mut keys: Vec<_> = Id::enumerate(&self.enqueues)
            .map(|(id, enqueue)| (enqueue.correlation_id, id))
            .collect();
        keys.sort();
        let mut cursor = SearchCursor::default();
        let enqueue_ids = self.dequeues.iter().map(|dequeue| {
            let matches = cursor.find_equal_range(&keys, dequeue.correlation_id, |&(key, _)| key);
            matches.last().map(|&(_, id)| id)
        });
        enqueue_ids.collect()
    }
}

/// The start or the end of a [`QueueOperation`].
struct QueueMark {
    time: Nanos,
    category: u64,
    correlation_id: u64,
    thread_id: u32,
    name: StringId,
}

/// A queue whose operations have no issuing range yet, and whose names are ids in `names`.
pub(super) struct UnlinkedTaskQueue {
    queue: TaskQueue,
    names: Strings,
    /// The enqueue of each dequeue.
    enqueue_ids: Vec<Option<Id<QueueOperation>>>,
}

impl UnlinkedTaskQueue {
    pub fn read(reader: &FrameworkReader<'_>) -> Result<Self> {
        let mut marks = Vec::with_capacity(reader.estimate_record_count::<OpMarkRecord>());
        let mut names = Strings::default();
        let mut name_cache = DigestCache::default();
        reader.visit_timed_records(|record: &OpMarkRecord, texts| {
            let text = texts.find_text();
            marks.push_compact(QueueMark {
                time: reader.convert_ticks(record.time),
                category: record.category.get(),
                correlation_id: record.correlation_id.get(),
                thread_id: record.thread_id.get() as u32,
                name: name_cache.get_or_insert_with(compute_digest(text), || {
                    names.intern(&String::from_utf8_lossy(text))
                }),
            });
        })?;
        marks.sort_by_key(|mark| mark.time);

        let mut queue = TaskQueue::default();
        // A request has four marks: the start and the end of its enqueue and of its dequeue.
        queue.enqueues.reserve_exact(marks.len() / 4);
        queue.dequeues.reserve_exact(marks.len() / 4);
        let mut start_times = Map::default();
        for QueueMark { time, category, correlation_id, thread_id, name } in marks {
            let is_dequeue = category & OpMarkRecord::DEQUEUE_FLAG != 0;
            let key = (is_dequeue, thread_id, name);
            if category & OpMarkRecord::END_FLAG == 0 {
                start_times.insert(key, time);
            } else if let Some(start) = start_times.remove(&key) {
                let operations = if is_dequeue { &mut queue.dequeues } else { &mut queue.enqueues };
                operations.push_compact(QueueOperation {
                    start,
                    end: time,
                    correlation_id,
                    thread_id,
                    name,
                    issuing_range: None,
                });
            }
        }
        for operations in [&mut queue.enqueues, &mut queue.dequeues] {
            operations.sort_by_key(|operation| (operation.thread_id, operation.start));
        }
        let enqueue_ids = queue.find_enqueues();
        Ok(Self { queue, names, enqueue_ids })
    }

    /// Sets the issuing range of each operation, and interns its output name in `strings`.
    pub fn link(self, operator_index: &OperatorIndex<'_>, strings: &mut Strings) -> TaskQueue {
        let Self { mut queue, names, enqueue_ids } = self;
        let enqueue_names = intern_prefixed_names("Enqueue", &names, strings);
        let dequeue_names = intern_prefixed_names("Dequeue", &names, strings);
        let mut finder = operator_index.create_finder();
        for enqueue in &mut queue.enqueues {
            enqueue.issuing_range =
                finder.select_thread(enqueue.thread_id).find_range(enqueue.start);
            enqueue.name = enqueue_names[enqueue.name.index()];
        }
        for (dequeue, enqueue_id) in queue.dequeues.iter_mut().zip(enqueue_ids) {
            if let Some(id) = enqueue_id {
                let enqueue = &mut queue.enqueues[id];
                // For some launches, only the dequeue records the final name.
                enqueue.name = enqueue_names[dequeue.name.index()];
                dequeue.issuing_range = enqueue.issuing_range;
            }
            dequeue.name = dequeue_names[dequeue.name.index()];
        }
        queue
    }
}

/// Interns `prefix@name` in `strings` for each of `names`.
fn intern_prefixed_names(prefix: &str, names: &Strings, strings: &mut Strings) -> Vec<StringId> {
    names.iter().map(|name| strings.intern_display(format_args!("{prefix}@{name}"))).collect()
}
