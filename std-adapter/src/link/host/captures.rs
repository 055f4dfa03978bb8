//! Reads graphs that are captured from streams (ACL graphs).
//!
//! No model call encloses their host tasks, so a task belongs to a graph by its stream. If the graph
//! was captured before collection began, the runtime also describes its operators, by task id.

use std::cell::OnceCell;

use ascprof_core::frame::Record;
use ascprof_core::record::NO_ID;
use ascprof_core::record::capture::{CaptureStream, CapturedOp, PaddedOp};
use ascprof_core::record::host::{Header, Info, Tensor};
use ascprof_core::time::Ticks;
use zerocopy::{FromBytes, IntoBytes};

use crate::base::damage::{Loss, Losses};
use crate::base::{Map, Result};
use crate::dump::{RawFile, Records, Retention, Side};
use crate::link::nearest::find_nearest;
use crate::model::Operator;
use crate::source::host;

/// A `capture_op_info` record and its tensors.
pub(super) struct CapturedOperator {
    pub record: CapturedOp,
    pub tensors: Box<[Tensor]>,
    pub retention: Retention,
    /// Caches the formatted strings for all launches of the operator.
    pub formatted: OnceCell<Operator>,
}

/// A captured stream, and a stream of the graph that it was captured into.
pub(super) struct CapturedStreamPair {
    pub original_stream: u16,
    pub graph_stream: u16,
}

/// The time range in which a stream belonged to a graph.
struct CaptureInterval {
    start: Ticks,
    end: Ticks,
    model: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CapturedTaskKey {
    device: u16,
    stream: u16,
    task_id: u32,
    /// `None` if the stream has no capture interval.
    model: Option<u16>,
}

#[derive(Default)]
pub(super) struct GraphCaptures {
    /// By device and stream, sorted by start time.
    intervals: Map<(u16, u16), Vec<CaptureInterval>>,
    pub streams: Vec<CapturedStreamPair>,
    /// Sorted by key, then by time.
    operators: Vec<(CapturedTaskKey, CapturedOperator)>,
}

impl GraphCaptures {
    pub fn read(directory: &Side, damage: &Losses) -> Result<Self> {
        let mut captures = Self::default();
        captures.add_intervals(&Records::read(directory, &host::CAPTURES, damage)?);
        let padded_records =
            Records::<PaddedOp>::read(directory, &host::CAPTURED_OPERATORS, damage)?;
        for (index, record) in padded_records.range(0..padded_records.len()) {
            captures.add_operator(record.as_bytes(), padded_records.retention(index));
        }
        for file in directory.files_of(&host::LONG_CAPTURED_OPERATORS) {
            captures.parse_variable_length_records(file, damage)?;
        }
        captures.operators.sort_by_key(get_sort_key);
        Ok(captures)
    }

    fn add_intervals(&mut self, records: &Records<CaptureStream>) {
        let mut records: Vec<_> = records.iter().collect();
        records.sort_by_key(|record| record.time());
        let mut end_times = Map::default();
        for record in records.into_iter().rev() {
            let device = record.device.get();
            let model = record.model.get();
            if record.status == CaptureStream::ENDED {
                end_times.insert((device, model), record.time());
                continue;
            }
            let graph_stream = record.stream.get();
            let end = end_times.get(&(device, model)).copied().unwrap_or(Ticks(u64::MAX));
            let intervals = self.intervals.entry((device, graph_stream)).or_default();
            intervals.push(CaptureInterval { start: record.time(), end, model });
            let original_stream = record.original_stream.get();
            self.streams.push(CapturedStreamPair { original_stream, graph_stream });
        }
        for intervals in self.intervals.values_mut() {
            intervals.reverse();
        }
    }

    /// Parses the variable-length `capture_op_info` records of `file`. Reports invalid bytes to
    /// `damage`.
    fn parse_variable_length_records(&mut self, file: &RawFile, damage: &Losses) -> Result<()> {
        let mut bytes = Vec::new();
        let mut slice_offsets = Vec::new();
        for slice in &file.slices {
            slice_offsets.push(bytes.len());
            bytes.extend_from_slice(&slice.load()?);
        }
        let mut offset = 0;
        while offset < bytes.len() {
            if let Some(record) = get_leading_record(&bytes[offset..]) {
                self.add_operator(record, file.retention);
                offset += record.len();
            } else {
                let slice_index = slice_offsets.partition_point(|&start| start <= offset) - 1;
                let offset_in_slice = (offset - slice_offsets[slice_index]) as u64;
                damage.add(&file.slices[slice_index].path, offset_in_slice, Loss::SkippedBytes, 1);
                offset += 1;
            }
        }
        Ok(())
    }

    fn add_operator(&mut self, bytes: &[u8], retention: Retention) {
        let Ok((record, tensor_bytes)) = CapturedOp::read_from_prefix(bytes) else { return };
        let tensors = tensor_bytes
            .chunks_exact(size_of::<Tensor>())
            .take(record.tensor_count.get() as usize)
            .filter_map(|chunk| Tensor::read_from_bytes(chunk).ok())
            .collect();
        let device = record.device.get() as u16;
        let stream = record.stream.get() as u16;
        let key = self.create_key(device, stream, record.task.get(), record.model.get());
        let operator = CapturedOperator { record, tensors, retention, formatted: OnceCell::new() };
        self.operators.push((key, operator));
    }

    fn create_key(&self, device: u16, stream: u16, task_id: u32, model: u32) -> CapturedTaskKey {
        let model = self.intervals.contains_key(&(device, stream)).then_some(model as u16);
        CapturedTaskKey { device, stream, task_id: task_id & 0xffff, model }
    }

    /// Returns the model id of the graph that `stream` belonged to at `time`, or `NO_ID`.
    #[inline]
    pub fn find_model(&self, device: u16, stream: u16, time: Ticks) -> u32 {
        let Some(intervals) = self.intervals.get(&(device, stream)) else { return NO_ID };
        let started_count = intervals.partition_point(|interval| interval.start <= time);
        match intervals[..started_count].last() {
            Some(interval) if time <= interval.end => interval.model.into(),
            _ => NO_ID,
        }
    }

    /// Returns the operator of the task that was launched at `time`. Graphs reuse ids, so the
    /// record nearest in time is chosen.
    pub fn find_operator(
        &self,
        device: u16,
        stream: u16,
        task_id: u32,
        time: Ticks,
    ) -> Option<&CapturedOperator> {
        let model = self.find_model(device, stream, time);
        let key = self.create_key(device, stream, task_id, model);
        let (_, operator) = find_nearest(&self.operators, key, time, get_sort_key)?;
        Some(operator)
    }
}

fn get_sort_key((key, operator): &(CapturedTaskKey, CapturedOperator)) -> (CapturedTaskKey, Ticks) {
    (*key, operator.record.time())
}

/// Returns the variable-length record at the start of `bytes`, if it is valid and complete.
fn get_leading_record(bytes: &[u8]) -> Option<&[u8]> {
    let (record, _) = CapturedOp::ref_from_prefix(bytes).ok()?;
    let size = size_of::<Header>().checked_add(record.header.length.get() as usize)?;
    let tensors_size = size_of::<Tensor>() as u64 * u64::from(record.tensor_count.get());
    let min_size = size_of::<CapturedOp>() as u64 + tensors_size;
    if !record.is_marked() || (size as u64) < min_size {
        return None;
    }
    bytes.get(..size)
}
