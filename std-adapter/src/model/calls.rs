//! The API calls of the host, which are the longest list in most dumps.

use std::ops::Range;

use ascprof_core::code::ReportLevel;
use ascprof_core::record::host::ApiRecord;
use ascprof_core::time::Ticks;

use crate::base::StringId;
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::parallel::split_range;
use crate::base::span::extend_interval;
use crate::dump::SourceRecords;

/// The number of calls that share one entry of `block_intervals`.
const BLOCK_LEN: usize = if cfg!(fuzzing) { 4 } else { 1024 };

/// The API calls in order of return. Their times remain in the mapped records.
#[derive(Debug, Default)]
pub(crate) struct ApiCallTable {
    pub records: SourceRecords<ApiRecord>,
    pub types: Vec<ApiCallType>,
    /// The type of each call.
    type_ids: Vec<Id<ApiCallType>>,
    /// For each record that does not end a call, the id of the next call.
    skipped_records: Vec<Id<ApiCall>>,
    /// The start times of the calls that were reported as two events.
    event_start_times: Vec<(Id<ApiCall>, Ticks)>,
    /// The interval from the first start to the last end of each block.
    block_intervals: Vec<Range<Ticks>>,
}

impl ApiCallTable {
    pub fn reserve(&mut self, additional: usize) {
        self.type_ids.reserve_exact(additional);
    }

    /// Appends the call that `record` ends. `record_index` is its index in [`Self::records`].
    /// `event_start` is the time of the first event, if `record` is the second of two.
    #[inline]
    pub fn push(
        &mut self,
        (record_index, record): (usize, &ApiRecord),
        event_start: Option<Ticks>,
        kind: Id<ApiCallType>,
    ) -> (Id<ApiCall>, ApiCall) {
        let id = Id::new(self.len());
        let call = ApiCall::new(record, event_start, kind);
        for _ in self.len() + self.skipped_records.len()..record_index {
            self.skipped_records.push_compact(id);
        }
        self.type_ids.push(kind);
        if let Some(start) = event_start {
            self.event_start_times.push_compact((id, start));
        }
        match self.block_intervals.get_mut(id.index() / BLOCK_LEN) {
            Some(interval) => extend_interval(interval, &(call.start..call.end)),
            None => self.block_intervals.push(call.start..call.end),
        }
        (id, call)
    }

    pub fn len(&self) -> usize {
        self.type_ids.len()
    }

    #[inline]
    pub fn get(&self, id: Id<ApiCall>) -> ApiCall {
        let record = &self.records[self.find_record_index(id)];
        let event_start = if record.end_time == ApiRecord::EVENT_SENTINEL {
            self.find_event_start(id)
        } else {
            None
        };
        ApiCall::new(record, event_start, self.type_ids[id.index()])
    }

    /// Returns the id that associates a call with its tasks in outputs: its index among all calls
    /// of the dump plus 1. Each record that an excerpt omits is one call.
    #[inline]
    pub fn get_connection_id(&self, id: Id<ApiCall>) -> i64 {
        let mut index = id.index();
        if self.records.is_excerpt() {
            index += self.records.count_omitted_before(self.find_record_index(id));
        }
        index as i64 + 1
    }

    #[inline]
    fn find_record_index(&self, id: Id<ApiCall>) -> usize {
        id.index() + self.skipped_records.partition_point(|&next_id| next_id <= id)
    }

    fn find_event_start(&self, id: Id<ApiCall>) -> Option<Ticks> {
        let index = self.event_start_times.binary_search_by_key(&id, |&(call, _)| call).ok()?;
        Some(self.event_start_times[index].1)
    }

    /// Returns the type of call `id` without reading its record.
    #[inline]
    pub fn get_type(&self, id: Id<ApiCall>) -> &ApiCallType {
        &self.types[self.type_ids[id.index()]]
    }

    /// Iterates over blocks of calls with their time intervals, so that a search can skip blocks.
    pub fn iter_blocks(
        &self,
    ) -> impl Iterator<Item = (&Range<Ticks>, impl Iterator<Item = Id<ApiCall>>)> {
        self.block_intervals
            .iter()
            .zip(split_range(self.len(), BLOCK_LEN).map(|block| block.map(Id::new)))
    }

    /// Iterates over the calls whose type satisfies `predicate`.
    pub fn filter_by_type(
        &self,
        predicate: impl Fn(&ApiCallType) -> bool,
    ) -> impl Iterator<Item = ApiCall> {
        let scan_len = if self.types.iter().any(&predicate) { self.len() } else { 0 };
        let ids = (0..scan_len).map(Id::new);
        ids.filter(move |&id| predicate(self.get_type(id))).map(|id| self.get(id))
    }
}

/// One call of an API.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ApiCall {
    pub start: Ticks,
    pub end: Ticks,
    pub thread_id: u32,
    pub type_id: Id<ApiCallType>,
}

impl ApiCall {
    #[inline]
    fn new(record: &ApiRecord, event_start: Option<Ticks>, kind: Id<ApiCallType>) -> Self {
        let record_start = Ticks(record.start_time.get());
        let start = event_start.unwrap_or(record_start);
        let end = if event_start.is_some() { record_start } else { Ticks(record.end_time.get()) };
        Self { start, end: end.max(start), thread_id: record.origin.thread_id.get(), type_id: kind }
    }
}

/// The API and the item that many calls share.
#[derive(Debug)]
pub(crate) struct ApiCallType {
    pub level: ReportLevel,
    pub name: StringId,
    /// The family of an ACL call; otherwise the name of the type.
    pub mode: StringId,
    pub item: StringId,
    /// The item as recorded: a model id at model level.
    pub raw_item: u64,
    pub role: ApiCallRole,
}

/// The effect of a call on the tasks that are launched inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ApiCallRole {
    Plain,
    /// At node level, but not the launch of an operator.
    NoOperator,
    /// At HCCL level: its tasks determine the start and end of the HCCL operator.
    Master,
    /// Records or awaits an event.
    Event,
    /// Loads a model, possibly before collection began.
    ModelLoad,
}
