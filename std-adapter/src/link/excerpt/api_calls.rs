//! Finds the API calls of an excerpt.

use std::ops::Range;

use ascprof_core::code::ReportLevel;
use ascprof_core::record::hccl::HcclOpRecord;
use ascprof_core::record::host::{ApiRecord, InfoRecord};
use ascprof_core::time::Ticks;

use super::is_overlapping;
use super::scanned_source::ScannedSource;
use crate::base::search::SearchCursor;
use crate::base::span::extend_interval;
use crate::dump::{RecordBatch, ResultDirectory, SourceExcerpt, SourceRecords};
use crate::source::host;

/// The field order is the sort order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CallEntry {
    thread_id: u32,
    start: Ticks,
    end: Ticks,
    record_index: u32,
}

/// The node-level calls that issue HCCL operators, sorted. Those of one thread do not overlap.
pub(super) struct CollectiveCalls(Vec<CallEntry>);

impl CollectiveCalls {
    /// Whether one of the calls encloses a record that `thread_id` reported at `time`.
    #[inline]
    pub fn encloses(&self, thread_id: u32, time: Ticks, cursor: &mut SearchCursor) -> bool {
        let started_count = cursor
            .partition_point(&self.0, |call| (call.thread_id, call.start) < (thread_id, time));
        self.0[..started_count]
            .last()
            .is_some_and(|call| call.thread_id == thread_id && time <= call.end)
    }
}

#[derive(Default)]
struct ClassifiedCalls {
    /// The records that every excerpt includes.
    required_indices: Vec<u32>,
    collective_calls: Vec<CallEntry>,
    hccl_level_calls: Vec<CallEntry>,
    /// Whether a node-level or HCCL-level call is reported as two events.
    has_launch_events: bool,
}

impl ClassifiedCalls {
    /// `operator_times` are the sorted threads and times of the `hccl_op_info` records.
    fn add_batch(&mut self, batch: RecordBatch<'_, ApiRecord>, operator_times: &[(u32, Ticks)]) {
        let mut cursor = SearchCursor::default();
        for (index, record) in batch.iter_indexed() {
            let level = record.origin.level();
            let thread_id = record.origin.thread_id.get();
            let Range { start, end } = get_call_interval(record);
            let call = CallEntry { thread_id, start, end, record_index: index as u32 };
            let is_event = record.end_time == ApiRecord::EVENT_SENTINEL;
            // Every omitted record must be exactly one call, so that connection ids are preserved.
            // Model-level calls also determine the models of auxiliary records.
            if is_event || start == Ticks(0) || level == ReportLevel::MODEL {
                self.required_indices.push(call.record_index);
                self.has_launch_events |=
                    is_event && matches!(level, ReportLevel::NODE | ReportLevel::HCCL);
            } else if level == ReportLevel::HCCL {
                self.hccl_level_calls.push(call);
            } else if level == ReportLevel::NODE {
                let next_index =
                    cursor.partition_point(operator_times, |&key| key <= (thread_id, start));
                if operator_times.get(next_index).is_some_and(|&key| key <= (thread_id, end)) {
                    self.collective_calls.push(call);
                }
            }
        }
    }

    /// Moves the calls of `other` that start no later than `max_start` into `self`.
    fn append_started(&mut self, other: &mut Self, max_start: Ticks) {
        self.required_indices.append(&mut other.required_indices);
        self.collective_calls
            .extend(other.collective_calls.drain(..).filter(|call| call.start <= max_start));
        self.hccl_level_calls
            .extend(other.hccl_level_calls.drain(..).filter(|call| call.start <= max_start));
        self.has_launch_events |= other.has_launch_events;
    }
}

pub(super) struct ApiCallScan {
    source: ScannedSource<ApiRecord>,
    /// The records that the excerpt includes regardless of their time.
    required_indices: Vec<u32>,
    pub collective_calls: CollectiveCalls,
}

impl ApiCallScan {
    /// Finds the calls of the HCCL operators that start no later than `max_start`.
    pub fn new(directory: &ResultDirectory, max_start: Ticks) -> Option<Self> {
        let operator_times = read_operator_times(directory)?;
        let mut calls = ClassifiedCalls::default();
        let source = ScannedSource::scan(
            directory,
            &host::API_CALLS,
            get_call_interval,
            |batch, batch_calls: &mut ClassifiedCalls| {
                batch_calls.add_batch(batch, &operator_times);
            },
            |batch_calls| calls.append_started(batch_calls, max_start),
        )?;

        calls.collective_calls.sort();
        let are_disjoint = calls.collective_calls.is_sorted_by(|previous, next| {
            (previous.thread_id, previous.end) <= (next.thread_id, next.start)
        });
        if calls.has_launch_events || !are_disjoint {
            return None;
        }
        let collective_calls = CollectiveCalls(calls.collective_calls);
        let mut required_indices = calls.required_indices;
        required_indices.extend(collective_calls.0.iter().map(|call| call.record_index));
        let mut cursor = SearchCursor::default();
        for call in calls.hccl_level_calls {
            // Without an `hccl_op_info` record, the group of the operator is unknown here.
            if !collective_calls.encloses(call.thread_id, call.end, &mut cursor) {
                return None;
            }
            required_indices.push(call.record_index);
        }
        Some(Self { source, required_indices, collective_calls })
    }

    /// Extends `interval` to the node-level calls that overlap it, and to the starts of ACL calls.
    pub fn extend_to_whole_calls(&self, interval: Range<Ticks>) -> Option<Range<Ticks>> {
        let mut extended = interval.clone();
        self.source.filter_records(
            |batch_interval| is_overlapping(batch_interval, &interval),
            |_, record| {
                let call = get_call_interval(record);
                if call.start == Ticks(0) || !is_overlapping(&call, &interval) {
                    return None;
                }
                match record.origin.level() {
                    ReportLevel::NODE => Some(call),
                    ReportLevel::ACL => Some(call.start..call.start),
                    _ => None,
                }
            },
            |call| extend_interval(&mut extended, &call),
        )?;
        Some(extended)
    }

    /// Returns the required calls and those that overlap `interval`.
    pub fn into_excerpt(self, interval: &Range<Ticks>) -> Option<SourceExcerpt> {
        let mut indices = self.required_indices;
        self.source.filter_records(
            |batch_interval| is_overlapping(batch_interval, interval),
            |index, record| is_overlapping(&get_call_interval(record), interval).then_some(index),
            |index| indices.push(index),
        )?;
        Some(self.source.into_excerpt(indices))
    }
}

/// Returns the sorted threads and times of the `hccl_op_info` records.
fn read_operator_times(directory: &ResultDirectory) -> Option<Vec<(u32, Ticks)>> {
    let source = &host::HCCL_OPERATORS;
    let records = SourceRecords::<HcclOpRecord>::load_unvalidated(directory, source)?;
    let mut times = Vec::with_capacity(records.len());
    records.scan_intact_ranges(
        source,
        std::iter::once(0..records.len()),
        |_, (): &mut ()| {},
        |batch, ()| {
            times.extend(batch.records.iter().map(|record| (record.thread_id(), record.time())));
        },
    )?;
    times.sort();
    Some(times)
}

/// Returns the interval of a call, or the instant of an event.
#[inline]
fn get_call_interval(record: &ApiRecord) -> Range<Ticks> {
    let start = Ticks(record.start_time.get());
    if record.end_time == ApiRecord::EVENT_SENTINEL {
        return start..start;
    }
    start..start.max(Ticks(record.end_time.get()))
}
