//! Indexes the host's records, to find what a thread did at any time.

use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::time::Nanos;

use super::HostOverhead;
use super::calls::{CallScan, HostCallTotal, scan_calls};
use super::torch_ops::scan_torch_ops;
use crate::base::parallel::join;
use crate::base::span::{TimeWindows, enclose_intervals};
use crate::base::{Map, StringId, Strings};
use crate::dataset::{ApiCallRow, Dataset, DeviceDataset, LaunchSource, QueueRequestRow};

/// A time range in which a thread was in the API call or torch op `name`.
#[derive(Clone, Copy, Debug)]
pub(super) struct NamedInterval {
    start: Nanos,
    end: Nanos,
    name: StringId,
}

impl NamedInterval {
    pub fn new(name: StringId, Range { start, end }: Range<Nanos>) -> Self {
        Self { start, end, name }
    }
}

/// What a thread did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum HostActivity {
    /// An API call or a torch op.
    Call(StringId),
    GarbageCollection,
    /// Python, a sleep or anything else that the profiler does not record.
    Unrecorded,
}

impl HostActivity {
    pub const UNRECORDED_NAME: &str = "no recorded call";

    pub fn get_name(self, strings: &Strings) -> &str {
        match self {
            Self::Call(name) => &strings[name],
            Self::GarbageCollection => "garbage collection",
            Self::Unrecorded => Self::UNRECORDED_NAME,
        }
    }
}

/// The host's records from the first selected launch of a process to its last selected operation.
pub(crate) struct HostRecords {
    calls: CallScan,
    torch_intervals: Map<u32, Vec<NamedInterval>>,
    /// By dequeue thread and dequeue time.
    queue_requests: Vec<QueueRequestRow>,
    /// The thread that is assumed to feed the queue, if the requests were not recorded.
    feeding_thread_id: Option<u32>,
    overheads: BTreeMap<HostOverhead, TimeWindows>,
    /// The calls that wait for a device, by start time.
    pub synchronizations: Vec<ApiCallRow>,
}

impl HostRecords {
    pub fn from_dataset(dataset: &dyn Dataset) -> Self {
        let scope = HostScope::new(dataset);
        let ((torch_ops, queue_requests), mut calls) = join(
            || {
                let time_range = &scope.time_range;
                let ops = scan_torch_ops(dataset, time_range, |range| scope.overlaps(&range));
                let requests = dataset.queue_requests().unwrap_or_default();
                (ops, requests.iter().filter(|request| scope.overlaps(&request.dequeue)).collect())
            },
            || {
                scan_calls(dataset, &scope.time_range, |call| {
                    scope.overlaps(&(call.start..call.end))
                })
            },
        );
        let mut overhead_ranges = BTreeMap::<_, Vec<_>>::new();
        let mut synchronizations = Vec::new();
        for (overhead, call) in std::mem::take(&mut calls.overhead_calls) {
            match overhead {
                HostOverhead::Synchronization => synchronizations.push(call),
                _ => overhead_ranges.entry(overhead).or_default().push(call.start..call.end),
            }
        }
        synchronizations.sort_by_key(|call| (call.start, call.thread_id, call.end));
        for (overhead, range) in torch_ops.overheads {
            overhead_ranges.entry(overhead).or_default().push(range);
        }
        let collections = dataset.garbage_collections().unwrap_or_default();
        for range in collections.iter().filter(|range| scope.overlaps(range)) {
            overhead_ranges.entry(HostOverhead::GarbageCollection).or_default().push(range);
        }
        let overheads =
            overhead_ranges.into_iter().map(|(kind, ranges)| (kind, TimeWindows::new(ranges)));
        // The thread that waits for the results of the only device also issues its work.
        let longest_wait = synchronizations.iter().max_by_key(|call| call.duration_ns());
        let lacks_requests = Vec::is_empty(&queue_requests) && scope.devices.len() == 1;
        Self {
            calls,
            feeding_thread_id: longest_wait.filter(|_| lacks_requests).map(|call| call.thread_id),
            torch_intervals: torch_ops.thread_intervals,
            queue_requests,
            overheads: overheads.collect(),
            synchronizations,
        }
    }

    pub(super) fn list_call_totals(&self, strings: &Strings) -> Vec<HostCallTotal> {
        self.calls.list_totals(strings)
    }

    /// Iterates over the recorded overheads other than synchronizations, with their time ranges.
    pub fn iter_overheads(&self) -> impl Iterator<Item = (HostOverhead, &[Range<Nanos>])> {
        self.overheads.iter().map(|(&overhead, windows)| (overhead, &windows.0[..]))
    }

    /// Returns the name and the start time of the outermost call that encloses `call`.
    pub fn find_outermost_call(&self, call: &ApiCallRow) -> (StringId, Nanos) {
        let calls = get_thread_intervals(&self.calls.outermost_calls, call.thread_id);
        match calls.get(calls.partition_point(|other| other.end < call.end)) {
            Some(outer) if outer.start <= call.start => (outer.name, outer.start),
            _ => (call.name, call.start),
        }
    }

    /// Splits `delay`, which precedes the `launch` call, among the threads that the launch waited
    /// for: the one that enqueued it until it had done so, and then the one that made the call.
    pub fn split_by_thread(
        &self,
        launch: &ApiCallRow,
        delay: Range<Nanos>,
    ) -> impl Iterator<Item = (u32, Range<Nanos>)> {
        let request = QueueRequestRow::find_enclosing(&self.queue_requests, launch);
        let (producer_id, handover) = request.map_or((launch.thread_id, delay.start), |request| {
            let handover = request.enqueue.end.min(request.dequeue.start);
            (request.enqueue_thread_id, handover.max(delay.start).min(delay.end))
        });
        let parts = [(producer_id, delay.start..handover), (launch.thread_id, handover..delay.end)];
        parts.into_iter().filter(|(_, range)| !range.is_empty())
    }

    /// Calls `add_time` with the activities that fill `range` on the thread `thread_id`, and their
    /// durations. Garbage collection takes precedence over API calls, and those over torch ops.
    pub fn attribute_time(
        &self,
        thread_id: u32,
        range: Range<Nanos>,
        add_time: &mut impl FnMut(HostActivity, i64),
    ) {
        let feeding_thread_id = self.feeding_thread_id.filter(|&id| id != thread_id);
        let calls = &self.calls.outermost_calls;
        let layers = [
            get_thread_intervals(calls, thread_id),
            get_thread_intervals(&self.torch_intervals, thread_id),
            feeding_thread_id.map_or(&[], |id| get_thread_intervals(calls, id)),
        ];
        let mut start = range.start;
        if let Some(collections) = self.overheads.get(&HostOverhead::GarbageCollection) {
            for pause in collections.clip_to(range.clone()) {
                attribute_to_layers(&layers, start..pause.start, add_time);
                add_time(HostActivity::GarbageCollection, pause.end.duration_since(pause.start));
                start = pause.end;
            }
        }
        attribute_to_layers(&layers, start..range.end, add_time);
    }
}

fn get_thread_intervals(threads: &Map<u32, Vec<NamedInterval>>, id: u32) -> &[NamedInterval] {
    threads.get(&id).map_or(&[], Vec::as_slice)
}

/// Attributes each part of `range` to the first of `layers` that has an interval there.
fn attribute_to_layers(
    layers: &[&[NamedInterval]],
    range: Range<Nanos>,
    add_time: &mut impl FnMut(HostActivity, i64),
) {
    if range.is_empty() {
        return;
    }
    let Some((intervals, other_layers)) = layers.split_first() else {
        return add_time(HostActivity::Unrecorded, range.end.duration_since(range.start));
    };
    let mut time = range.start;
    let first_index = intervals.partition_point(|interval| interval.end <= range.start);
    for interval in intervals[first_index..].iter().take_while(|next| next.start < range.end) {
        let start = interval.start.max(time);
        attribute_to_layers(other_layers, time..start, add_time);
        time = interval.end.min(range.end).max(start);
        add_time(HostActivity::Call(interval.name), time.duration_since(start));
    }
    attribute_to_layers(other_layers, time..range.end, add_time);
}

/// The host time that belongs to the selected operations.
struct HostScope<'a> {
    time_range: Range<Nanos>,
    /// Each device that has operations, with the start of its first.
    devices: Vec<(&'a dyn DeviceDataset, Nanos)>,
}

impl<'a> HostScope<'a> {
    fn new(dataset: &'a dyn Dataset) -> Self {
        let mut devices = Vec::new();
        let mut times = Vec::new();
        for device in dataset.list_devices() {
            let operations = device.operations().unwrap_or_default();
            let Some(first) = operations.get(0) else { continue };
            devices.push((device, first.start));
            for operation in operations.get(operations.index_count() - 1).into_iter().chain([first])
            {
                times.extend([operation.start, operation.end]);
                if let LaunchSource::ApiCall { time, .. } = operation.launch {
                    times.push(time);
                }
            }
        }
        let ranges = times.into_iter().map(|time| time..time.saturating_add(1));
        Self { time_range: enclose_intervals(ranges).unwrap_or_default(), devices }
    }

    #[inline]
    fn overlaps(&self, range: &Range<Nanos>) -> bool {
        range.start < self.time_range.end
            && self.time_range.start <= range.end
            && self.devices.iter().any(|&(device, first_start)| {
                range.start <= first_start
                    || device.is_selected(range.start)
                    || device.is_selected(range.end)
            })
    }
}
