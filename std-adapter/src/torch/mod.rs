//! Captures of torch_npu's profiler: a dump and the records of PyTorch in `FRAMEWORK`.
//!
//! A [`Dump`](crate::dump::Dump) that is opened at a `*_ascend_pt` directory includes the
//! [`TorchCapture`]. Its views have torch_npu's tables instead of msprof's, and additional tracks.
//! PyTorch's records are linked to the dump through this chain:
//!
//! ```text
//! range -> enqueue -> dequeue -> CANN call -> task or collective
//! ```

mod database;
mod durations;
mod memory;
mod memory_events;
mod operator_index;
mod python;
mod queue;
mod ranges;
mod reader;
mod rows;
mod selection;
mod steps;
mod summaries;
mod timestamps;
mod tracks;

use std::ops::Range;

use ascprof_core::record::torch::GcRecord;
use ascprof_core::time::Nanos;
use serde_json::value::RawValue;

use self::memory::TorchMemory;
use self::memory_events::{read_allocator_events, read_graph_events};
use self::operator_index::OperatorIndex;
use self::python::{PythonFrame, read_python_frames};
use self::queue::{TaskQueue, UnlinkedTaskQueue};
use self::ranges::{RangeTable, TorchRange};
use self::reader::FrameworkReader;
pub(crate) use self::selection::TorchSelection;
use crate::base::damage::DamageCollector;
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::parallel::join;
use crate::base::timing::Stage;
use crate::base::{Result, Strings};
use crate::dump::{NameDictionary, TorchCapture};
use crate::model::{ApiCall, LinkedDump};

/// The name of the output directory of a capture.
pub const OUTPUT_DIRECTORY: &str = crate::dump::TORCH_OUTPUT_DIRECTORY;

/// PyTorch's records, linked with the dump. Empty if the capture has no `FRAMEWORK` directory.
pub(crate) struct TorchRecords {
    /// Whether the capture has a `FRAMEWORK` directory.
    pub is_recorded: bool,
    pid: u32,
    ranges: RangeTable,
    queue: TaskQueue,
    python_frames: Vec<PythonFrame>,
    /// The intervals of Python's garbage collections.
    gc_intervals: Vec<Range<Nanos>>,
    memory: TorchMemory,
    /// The members of `profiler_metadata.json`.
    metadata: Vec<(String, Box<RawValue>)>,
    /// The innermost issuing range of each API call. `None` for a call that launched nothing.
    call_ranges: Vec<Option<Id<TorchRange>>>,
    /// The innermost issuing range of each host mark.
    mark_ranges: Vec<Option<Id<TorchRange>>>,
}

impl TorchRecords {
    /// Reads the `FRAMEWORK` files of `capture` and links them with its dump, `linked`.
    pub fn read(
        capture: &TorchCapture,
        linked: &mut LinkedDump,
        dictionary: &NameDictionary,
        damage: &DamageCollector,
    ) -> Result<Self> {
        let _timer = Stage::Framework.start_timer();
        let LinkedDump { dump, strings, host, .. } = linked;
        let reader = FrameworkReader::new(capture, dump.primary_directory(), damage);
        let (ranges_and_frames, queue) =
            join(|| read_ranges_and_frames(&reader, strings), || UnlinkedTaskQueue::read(&reader));
        let (mut ranges, python_frames) = ranges_and_frames?;
        let gc_intervals = read_gc_intervals(&reader)?;

        let (thread_ranges, memory_events) =
            join(|| ranges.assign_parents(), || read_allocator_events(&reader, dump));
        let mut index = OperatorIndex { ranges: &ranges, thread_ranges, dequeues: &[] };
        let queue = queue?.link(&index, strings);
        index.dequeues = &queue.dequeues;

        let metadata = capture.read_metadata(damage)?;
        let mut memory_events = memory_events?;
        memory_events.append_compact(&mut read_graph_events(dump, dictionary, strings, damage)?);
        let clock = dump.primary_directory().clock;
        let (memory, (call_ranges, mark_ranges)) = join(
            || TorchMemory::link(memory_events, &index, dump, strings),
            || (index.find_call_ranges(host, clock), index.find_mark_ranges(&host.marks)),
        );
        let framework = Self {
            is_recorded: capture.has_framework(),
            pid: ranges.pid.unwrap_or(dump.pid()),
            memory,
            call_ranges,
            mark_ranges,
            ranges,
            queue,
            python_frames,
            gc_intervals,
            metadata,
        };
        framework.synthesize_iterations(linked);
        Ok(framework)
    }

    /// Returns the innermost range that issued `call`.
    #[inline]
    fn get_call_range(&self, call: Id<ApiCall>) -> Option<Id<TorchRange>> {
        self.call_ranges[call.index()]
    }
}

/// Reads the files that intern into `strings`, in sequence.
fn read_ranges_and_frames(
    reader: &FrameworkReader<'_>,
    strings: &mut Strings,
) -> Result<(RangeTable, Vec<PythonFrame>)> {
    let ranges = RangeTable::read(reader, strings)?;
    let frames = read_python_frames(reader, strings)?;
    Ok((ranges, frames))
}

fn read_gc_intervals(reader: &FrameworkReader<'_>) -> Result<Vec<Range<Nanos>>> {
    let mut intervals = Vec::new();
    reader.visit_timed_records(|record: &GcRecord, _| {
        intervals
            .push(reader.convert_ticks(record.start_time)..reader.convert_ticks(record.end_time));
    })?;
    Ok(intervals)
}
