//! Writers of individual device records.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ascprof_core::chip::Scheduler;
use ascprof_core::code::{ContextType, SqeType};
use ascprof_core::record::l2::L2CacheRecord;
use ascprof_core::record::power::{PowerChange, PowerChangeBatch};
use ascprof_core::record::stars::{
    DispatchInfo, MAGIC, StarsHeader, StarsLog, StarsLogV6, dispatch_mode, stars_type,
};
use ascprof_core::record::track::{
    FlipBody, StepMarkBody, StepMarkBodyV6, Tag, TsTrackRecord, track_type,
};
use ascprof_core::task::TaskEdge;
use zerocopy::{Immutable, IntoBytes, transmute};

use super::files::DataDirectory;
use super::host::fill_slots;
use super::metadata::TickCounter;
use super::{DumpConfig, IdEncoding, SubmittedTask, TaskType};

/// The time by which an FFTS+ task precedes its first context and outlasts its last.
pub(super) const CONTEXT_MARGIN_NANOS: u64 = 40;

/// Sequence numbers in record heads have four bits.
const SEQUENCE_MODULUS: u16 = 16;

/// The files whose records [`DumpConfig::sort_by_time`] sorts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SortedFile {
    Logs,
    Counters,
    Track,
}

/// A record that has not been flushed.
struct BufferedRecord {
    time: u64,
    file: SortedFile,
    /// Its range in [`DeviceWriter::buffer`].
    byte_range: Range<usize>,
}

/// Writer of a `device_N` directory.
pub struct DeviceWriter {
    pub(super) id: u16,
    pub(super) setup: DumpConfig,
    pub(super) files: DataDirectory,
    pub(super) latest_time: u64,
    pub(super) megahertz: u32,
    counter: TickCounter,
    file_suffix: String,
    /// The next task id of each stream. Chips with wide ids use only the entry 0.
    next_ids: BTreeMap<u16, u32>,
    /// The next sequence number of each [`SortedFile`].
    sequences: [u16; 3],
    buffered_records: Vec<BufferedRecord>,
    buffer: Vec<u8>,
}

impl DeviceWriter {
    pub(super) fn create(dump: &Path, setup: &DumpConfig, id: u16) -> io::Result<Self> {
        Ok(Self {
            id,
            setup: setup.clone(),
            files: DataDirectory::create(dump.join(format!("device_{id}")), setup)?,
            latest_time: 0,
            megahertz: setup.hardware.core_megahertz,
            counter: TickCounter::from_device(setup, id),
            file_suffix: id.to_string(),
            next_ids: BTreeMap::new(),
            sequences: [0; 3],
            buffered_records: Vec::new(),
            buffer: Vec::new(),
        })
    }

    /// Converts `time` to device ticks, and extends the collection to include it.
    pub fn convert_to_ticks(&mut self, time: u64) -> u64 {
        self.latest_time = self.latest_time.max(time);
        self.counter.convert_to_ticks(time)
    }

    /// Appends a record, bytes or text to a file such as `hbm.data`. `data` is split between
    /// slices only with [`DumpConfig::splits_records`].
    pub fn append_bytes(&mut self, file: &str, data: &(impl IntoBytes + Immutable + ?Sized)) {
        self.files.append([file, &self.file_suffix], data.as_bytes());
    }

    /// Sets the id of the next task on `stream`. Ids start at 1.
    pub fn set_next_task_id(&mut self, stream: u16, id: u32) {
        *self.next_id_mut(stream) = id;
    }

    /// Allocates a task on `stream`. If its id wrapped around, also returns the flip number.
    pub fn allocate_task(&mut self, kind: TaskType, stream: u16) -> (SubmittedTask, Option<u16>) {
        let has_narrow_ids = !self.setup.chip.has_wide_ids();
        let next = self.next_id_mut(stream);
        // Id 65535 is reserved, and the flip task has id 0.
        let wraps = has_narrow_ids && *next as u16 == u16::MAX;
        let id = next.wrapping_add(if wraps { 2 } else { 0 });
        *next = id.wrapping_add(1);
        (
            SubmittedTask { device: self.id, stream, id, task_type: kind },
            wraps.then_some((id >> 16) as u16),
        )
    }

    /// Writes the start and end logs of `task`.
    pub fn run_task(&mut self, task: SubmittedTask, time_range: Range<u64>) {
        self.write_task_log(task, TaskEdge::Start, time_range.start);
        self.write_task_log(task, TaskEdge::End, time_range.end);
    }

    /// Writes the start or end log of `task`.
    pub fn write_task_log(&mut self, task: SubmittedTask, edge: TaskEdge, time: u64) {
        let func =
            if edge == TaskEdge::Start { stars_type::TASK_START } else { stars_type::TASK_END };
        let head = self.build_head(func, task);
        let ticks = self.convert_to_ticks(time).into();
        match self.setup.chip.scheduler {
            Scheduler::Stars => {
                self.write_sorted_record(
                    SortedFile::Logs,
                    time,
                    &StarsLog { header: head, time: ticks, ..Default::default() },
                );
            }
            Scheduler::StarsV6 => {
                self.write_sorted_record(
                    SortedFile::Logs,
                    time,
                    &StarsLogV6 { header: head, time: ticks, ..Default::default() },
                );
            }
            Scheduler::Hwts | Scheduler::Firmware => self.write_pre_stars_log(task, edge, time),
            Scheduler::Nano => self.report_unsupported("task logs"),
        }
    }

    /// Writes the logs of an FFTS+ task and its `contexts`, with ids from 0. The task starts
    /// 40 ns before them and ends 40 ns after.
    pub fn run_contexts(
        &mut self,
        task: SubmittedTask,
        contexts: impl Iterator<Item = (ContextType, Range<u64>)> + Clone,
    ) {
        let start = contexts.clone().map(|(_, range)| range.start).min().unwrap_or(0);
        let end = contexts.clone().map(|(_, range)| range.end).max().unwrap_or(0);
        self.write_task_log(task, TaskEdge::Start, start.saturating_sub(CONTEXT_MARGIN_NANOS));
        for (id, (kind, time_range)) in (0..=u16::MAX).zip(contexts) {
            self.run_context(task, id, kind, time_range);
        }
        self.write_task_log(task, TaskEdge::End, end + CONTEXT_MARGIN_NANOS);
    }

    /// Writes the start and end logs of one context of an FFTS+ task.
    pub fn run_context(
        &mut self,
        task: SubmittedTask,
        context: u16,
        kind: ContextType,
        time_range: Range<u64>,
    ) {
        self.write_context_log(task, context, kind, TaskEdge::Start, time_range.start);
        self.write_context_log(task, context, kind, TaskEdge::End, time_range.end);
    }

    /// Writes the start or end log of a context.
    pub fn write_context_log(
        &mut self,
        task: SubmittedTask,
        context: u16,
        kind: ContextType,
        edge: TaskEdge,
        time: u64,
    ) {
        if self.setup.chip.scheduler != Scheduler::Stars {
            return self.report_unsupported("context logs");
        }
        let func = if edge == TaskEdge::Start {
            stars_type::CONTEXT_START
        } else {
            stars_type::CONTEXT_END
        };
        let record = StarsLog {
            header: self.build_head(func, task),
            time: self.convert_to_ticks(time).into(),
            dispatch: build_context_dispatch(context, kind),
            ..Default::default()
        };
        self.write_sorted_record(SortedFile::Logs, time, &record);
    }

    /// Writes a `ts_track` record of any [`track_type`].
    pub fn write_track_record(&mut self, kind: u8, body: [u8; 24], time: u64) {
        let size = (size_of::<TsTrackRecord>() as u16).into();
        let ticks = self.convert_to_ticks(time).into();
        let record = TsTrackRecord { mode: 1, kind, size, time: ticks, body, ..Default::default() };
        self.write_sorted_record(SortedFile::Track, time, &record);
    }

    /// Writes the step mark of `task`.
    pub fn write_step_mark(
        &mut self,
        task: SubmittedTask,
        tag: Tag,
        model: u64,
        index: u64,
        time: u64,
    ) {
        let index = index.into();
        let model = model.into();
        let stream = task.stream.into();
        let tag = tag.0.into();
        let body = if self.setup.chip.has_wide_ids() {
            transmute!(StepMarkBodyV6 {
                index,
                model_id: model,
                tag,
                stream_id: stream,
                task_id: task.id.into()
            })
        } else {
            let task = (task.id as u16).into();
            transmute!(StepMarkBody {
                index,
                model_id: model,
                stream_id: stream,
                task_id: task,
                tag,
                ..Default::default()
            })
        };
        self.write_track_record(track_type::STEP, body, time);
    }

    /// Writes the `number`th task id wraparound of `stream`, or with [`FlipBody::DESTROYED`] its
    /// destruction.
    pub fn write_flip(&mut self, stream: u16, number: u16, time: u64) {
        let flip = FlipBody {
            stream_id: stream.into(),
            flip_count: number.into(),
            task_type: (TaskType::FLIP.code as u16).into(),
            task_id: if number == FlipBody::DESTROYED { number } else { 0 }.into(),
            ..Default::default()
        };
        self.write_track_record(track_type::FLIP, transmute!(flip), time);
    }

    /// Changes the core frequency, which also scales the counters of later kernels. `file` is
    /// `lpmFreqConv.data` or, from newer collectors, `lpmInfoConv.data`.
    pub fn set_frequency(&mut self, file: &str, megahertz: u32, time: u64) {
        self.megahertz = megahertz;
        let mut record = PowerChangeBatch { change_count: 1.into(), ..Default::default() };
        let time = self.convert_to_ticks(time).into();
        record.changes[0] = PowerChange { time, value: megahertz.into(), ..Default::default() };
        self.append_bytes(file, &record);
    }

    /// Writes the L2 counters of a kernel. List their events under `l2CacheTaskProfilingEvents` in
    /// [`DumpConfig::sample_overrides`].
    pub fn write_l2_counters(&mut self, task: SubmittedTask, counts: &[u64]) {
        let mut record = L2CacheRecord {
            stream_id: task.stream.into(),
            task_id: (task.id as u16).into(),
            ..Default::default()
        };
        fill_slots(&mut record.event_counts, counts.iter().map(|&count| count.into()));
        self.append_bytes("l2_cache.data", &record);
    }

    /// Sorts and writes the records that [`DumpConfig::sort_by_time`] buffers. Call it between disjoint
    /// time ranges to bound memory use.
    pub fn flush(&mut self) {
        self.buffered_records.sort_by_key(|record| record.time);
        let scheduler = self.setup.chip.scheduler;
        let (names, shift) = if self.setup.chip.is_stars() {
            (["stars_soc.data", "ffts_profile.data", "ts_track.data"], 6)
        } else {
            (["hwts.data", "aicore.data", "ts_track.data"], 4)
        };
        for BufferedRecord { file, byte_range, .. } in self.buffered_records.drain(..) {
            let bytes = &mut self.buffer[byte_range];
            if file != SortedFile::Track && scheduler != Scheduler::Firmware {
                let sequence = &mut self.sequences[file as usize];
                let bits = u16::from_le_bytes([bytes[0], bytes[1]]) | *sequence << shift;
                bytes[..2].copy_from_slice(&bits.to_le_bytes());
                *sequence = (*sequence + 1) % SEQUENCE_MODULUS;
            }
            self.files.append([names[file as usize], &self.file_suffix], bytes);
        }
        self.buffer.clear();
    }

    pub(super) fn write_sorted_record(
        &mut self,
        file: SortedFile,
        time: u64,
        record: &(impl IntoBytes + Immutable),
    ) {
        let start = self.buffer.len();
        self.buffer.extend_from_slice(record.as_bytes());
        let byte_range = start..self.buffer.len();
        self.buffered_records.push(BufferedRecord { time, file, byte_range });
        if !self.setup.sort_by_time {
            self.flush();
        }
    }

    pub(super) fn build_head(&self, func: u8, task: SubmittedTask) -> StarsHeader {
        let sqe = task.task_type.sqe;
        let bits = u16::from(func) | u16::from(self.get_type_code(sqe)) << 10;
        let stream = u32::from(task.stream);
        let id = task.id & 0xffff;
        let ids = match (self.setup.id_encoding, sqe == SqeType::CORE) {
            _ if self.setup.chip.has_wide_ids() => task.id,
            (IdEncoding::Expanded, true) => 0x8000 | id & 0x7fff | (id & 0x8000 | stream) << 16,
            (IdEncoding::Folded, true) => 0x2000 | id & 0x0fff | (id & 0xf000 | stream) << 16,
            (IdEncoding::Folded, false) => 0x1000 | stream | id & 0xe000 | (id & 0x1fff) << 16,
            _ => stream | id << 16,
        };
        StarsHeader { bits: bits.into(), magic: MAGIC.into(), packed_ids: ids.into() }
    }

    /// Returns the chip's code for `sqe`, or for the most similar type that the chip has.
    pub(super) fn get_type_code(&self, sqe: SqeType) -> u8 {
        let fallback = match sqe {
            SqeType::AI_CPU => SqeType::DEVICE_AI_CPU,
            SqeType::EVENT_RECORD => SqeType::NOTIFY_RECORD,
            SqeType::EVENT_WAIT => SqeType::NOTIFY_WAIT,
            _ => SqeType::OTHER,
        };
        let task_types = self.setup.chip.task_type_table.unwrap_or_default();
        for candidate in [sqe, fallback] {
            if let Some(code) = task_types.iter().position(|&task_type| task_type == candidate) {
                return code as u8;
            }
        }
        sqe.0
    }

    pub(super) fn report_unsupported(&mut self, records: &str) {
        let message = format!("cannot write {records} for platform {}", self.setup.chip.platform);
        self.files.record_error(io::Error::new(io::ErrorKind::Unsupported, message));
    }

    fn next_id_mut(&mut self, stream: u16) -> &mut u32 {
        let sequence = if self.setup.chip.has_wide_ids() { 0 } else { stream };
        self.next_ids.entry(sequence).or_insert(1)
    }

    pub(super) fn finish(mut self) -> io::Result<PathBuf> {
        self.flush();
        self.files.finish()
    }
}

pub(super) fn build_context_dispatch(context: u16, kind: ContextType) -> DispatchInfo {
    let mode = dispatch_mode::FFTS_PLUS << 5;
    DispatchInfo { context_type: kind.0, context_id: context.into(), mode, ..Default::default() }
}
