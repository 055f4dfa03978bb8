//! Timeline tracks whose single declaration serves every output format.
//!
//! Like a table, a track computes its events on demand, by range.

use std::borrow::Cow;
use std::ops::Range;

use ascprof_core::time::Nanos;

use crate::table::Cell;

/// The number of items in a batch of events.
const BATCH_LEN: usize = 1024;

/// The name and value of an event argument.
pub type EventArg<'a> = (Cell<'a>, Cell<'a>);

/// Builds an array of [`EventArg`]s whose names are string constants.
macro_rules! args {
    ($($key:literal: $value:expr),* $(,)?) => {
        [$(($crate::table::Cell::Static($key), $crate::table::Cell::from($value))),*]
    };
}
pub(crate) use args;

/// A timeline event. Its name and flow id are sequences of cells that a writer concatenates.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    /// The [`Thread::id`] of its thread.
    pub thread_id: u32,
    /// Its name.
    pub name: &'a [Cell<'a>],
    /// Its category.
    pub category: Option<&'a str>,
    /// The timestamp, or the start time of a slice.
    pub time: Nanos,
    /// The kind of event.
    pub kind: EventKind<'a>,
    /// Its arguments.
    pub args: &'a [EventArg<'a>],
}

/// The kind of an [`Event`].
#[derive(Clone, Copy, Debug)]
pub enum EventKind<'a> {
    /// A slice with this duration in nanoseconds.
    Slice(i64),
    /// A sample of the series that its arguments name.
    Counter,
    /// A flow event with this phase and id. The id is scoped to the category.
    Flow(FlowPhase, &'a [Cell<'a>]),
}

/// The phase of a flow event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowPhase {
    /// The start of the flow.
    Start,
    /// An intermediate step.
    Step,
    /// An end of the flow. One start can have many ends.
    End,
}

impl<'a> Event<'a> {
    #[inline]
    pub(crate) fn new_slice(
        thread: u32,
        name: &'a [Cell<'a>],
        times: Range<Nanos>,
        args: &'a [EventArg<'a>],
    ) -> Self {
        Self {
            thread_id: thread,
            name,
            category: None,
            time: times.start,
            kind: EventKind::Slice(times.end.duration_since(times.start)),
            args,
        }
    }

    #[inline]
    pub(crate) fn new_counter(name: &'a [Cell<'a>], time: Nanos, args: &'a [EventArg<'a>]) -> Self {
        Self { thread_id: 0, name, category: None, time, kind: EventKind::Counter, args }
    }
}

/// Receives events.
pub trait Sink {
    /// Receives the next event.
    fn add_event(&mut self, event: &Event<'_>);
}

impl dyn Sink + '_ {
    /// Adds a flow event whose name is the concatenation of `category`, `separator` and `id`.
    #[inline]
    pub(crate) fn add_flow(
        &mut self,
        phase: FlowPhase,
        category: &'static str,
        separator: &'static str,
        thread: u32,
        time: Nanos,
        id: u64,
    ) {
        let name = [Cell::Static(category), Cell::Static(separator), id.into()];
        let shape = EventKind::Flow(phase, &name[2..]);
        self.add_event(&Event {
            thread_id: thread,
            name: &name,
            category: Some(category),
            time,
            kind: shape,
            args: &[],
        });
    }
}

/// A group of threads: one layer of the host or of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process<'a> {
    /// msprof's id for it, which packs the process, the layer and the device.
    pub id: u64,
    /// Its name.
    pub name: Cow<'a, str>,
    /// The device; `None` for the host.
    pub device: Option<u16>,
    /// The sort index; lower values are displayed first.
    pub sort_index: u32,
}

impl<'a> Process<'a> {
    pub(crate) fn new(
        pid: u32,
        name: impl Into<Cow<'a, str>>,
        order: u32,
        device: Option<u16>,
    ) -> Self {
        // The sort index and the device have five bits each, and the host is device 31. Higher bits
        // are stored above the 32 bits that msprof uses, so that no two processes share an id.
        const HOST_SLOT: u64 = 31;
        let device_slot =
            device.map(u64::from).map_or(HOST_SLOT, |id| id + u64::from(id >= HOST_SLOT));
        let low_bits = u64::from(pid) << 10 | u64::from(order % 32) << 5 | (device_slot % 32);
        let high_bits = (device_slot / 32) << 36 | u64::from(order / 32) << 32;
        Self {
            id: high_bits | (low_bits & 0xffff_ffff),
            name: name.into(),
            device,
            sort_index: order,
        }
    }

    /// Returns `CPU` for the host, and otherwise `NPU` or `DPU` followed by the device id.
    pub fn label(&self) -> String {
        let kind = if self.name == "DPU" { "DPU" } else { "NPU" };
        self.device.map_or("CPU".into(), |id| format!("{kind} {id}"))
    }
}

/// A row of the timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    /// Its id within the process.
    pub id: u32,
    /// Its name.
    pub name: String,
    /// The sort index; lower values are displayed first.
    pub sort_index: u64,
}

impl Thread {
    pub(crate) fn new(id: u32, name: impl Into<String>) -> Self {
        Self { id, name: name.into(), sort_index: id.into() }
    }

    /// Creates a thread named `{prefix} {id}` for each distinct value of `ids`, in ascending order.
    pub(crate) fn from_ids(prefix: &str, ids: impl Iterator<Item = u32>) -> Vec<Self> {
        let mut previous_id = None;
        let changed_ids = ids.filter(|&id| previous_id.replace(id) != Some(id));
        let distinct_ids: foldhash::HashSet<u32> = changed_ids.collect();
        let mut sorted_ids: Vec<u32> = distinct_ids.into_iter().collect();
        sorted_ids.sort_unstable();
        sorted_ids.into_iter().map(|id| Self::new(id, format!("{prefix} {id}"))).collect()
    }
}

type EventGenerator<'a> = Box<dyn Fn(Range<usize>, &mut dyn Sink) + Send + Sync + 'a>;

/// The events of one kind in one process.
pub struct Track<'a> {
    /// The process.
    pub process: Process<'a>,
    /// The threads of its events. Counters need none.
    pub threads: Vec<Thread>,
    /// The stem of a file that contains the track in addition to the main timeline.
    pub also_in: Option<&'static str>,
    item_count: usize,
    /// The number of items in a batch.
    batch_len: usize,
    emit: EventGenerator<'a>,
}

/// A range of a track's events that can be computed independently.
pub struct EventBatch<'t, 'a> {
    /// The track.
    pub track: &'t Track<'a>,
    items: Range<usize>,
}

impl EventBatch<'_, '_> {
    /// Passes the events to `sink`.
    pub fn emit(&self, sink: &mut dyn Sink) {
        (self.track.emit)(self.items.clone(), sink);
    }
}

impl<'a> Track<'a> {
    /// Creates a track in which `emit_item` emits any number of events for each of `items`.
    pub(crate) fn new<T>(
        process: Process<'a>,
        threads: Vec<Thread>,
        items: impl AsRef<[T]> + Send + Sync + 'a,
        emit_item: impl Fn(&T, &mut dyn Sink) + Send + Sync + 'a,
    ) -> Self {
        let item_count = items.as_ref().len();
        Self::from_indices(process, threads, item_count, move |index, sink| {
            emit_item(&items.as_ref()[index], sink)
        })
    }

    /// Creates a track in which `emit_item` emits events for each index below `item_count`.
    pub(crate) fn from_indices(
        process: Process<'a>,
        threads: Vec<Thread>,
        item_count: usize,
        emit_item: impl Fn(usize, &mut dyn Sink) + Send + Sync + 'a,
    ) -> Self {
        let emit: EventGenerator<'a> = Box::new(move |items, sink| {
            for index in items {
                emit_item(index, sink);
            }
        });
        Self { process, threads, also_in: None, item_count, batch_len: BATCH_LEN, emit }
    }

    /// Like [`Self::new`], for items that each emit a whole batch of events.
    pub(crate) fn from_batches<T: Sync>(
        process: Process<'a>,
        threads: Vec<Thread>,
        batches: &'a [T],
        emit_batch: impl Fn(&T, &mut dyn Sink) + Send + Sync + 'a,
    ) -> Self {
        Self { batch_len: 1, ..Self::new(process, threads, batches, emit_batch) }
    }

    pub(crate) fn also_in(mut self, file: &'static str) -> Self {
        self.also_in = Some(file);
        self
    }

    /// Whether it has no items.
    pub(crate) fn is_empty(&self) -> bool {
        self.item_count == 0
    }

    /// Iterates over all events, in batches of a few hundred kilobytes of JSON.
    pub fn batches(&self) -> impl Iterator<Item = EventBatch<'_, 'a>> {
        crate::base::parallel::split_range(self.item_count, self.batch_len)
            .map(|items| EventBatch { track: self, items })
    }
}

impl std::fmt::Debug for Track<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Track").field("process", &self.process).finish_non_exhaustive()
    }
}
