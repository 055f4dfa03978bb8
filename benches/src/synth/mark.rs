//! Step marks, and the user's mstx marks and ranges.

use std::ops::Range;

use ascprof_core::code::{MstxEventKind, ReportLevel};
use ascprof_core::record::NO_ID;
use ascprof_core::record::host::{MAGIC, MstxRecord};
use ascprof_core::record::track::Tag;

use super::host::fill_slots;
use super::{DumpWriter, HostWriter, SubmittedTask, TaskType};

/// The size of the message field without its NUL terminator.
const SEGMENT_BYTES: usize = 155;
const MSTX_DATA_TAG: u16 = 120;

impl HostWriter {
    /// Writes an mstx range, or a mark if `time_range` is empty. A long `message` is split into
    /// several records.
    pub fn write_mstx(&mut self, id: u64, domain: &str, message: &str, time_range: Range<u64>) {
        let kind = if time_range.is_empty() { MstxEventKind::MARK } else { MstxEventKind::RANGE };
        let template = MstxRecord {
            is_extended: 1.into(),
            inner_magic: MAGIC.into(),
            data_tag: MSTX_DATA_TAG.into(),
            pid: self.pid.into(),
            tid: self.thread_id.into(),
            kind: kind.0.into(),
            start_time: self.convert_to_ticks(time_range.start).into(),
            end_time: self.convert_to_ticks(time_range.end).into(),
            mark_id: id.into(),
            domain_hash: self.dictionaries.intern_string(domain).into(),
            ..Default::default()
        };
        let mut bytes = message.bytes();
        for segment in 0..message.len().div_ceil(SEGMENT_BYTES).max(1) as u16 {
            self.write_record(ReportLevel::TX, "msproftx", time_range.end, |header| {
                let mut record = MstxRecord { header, segment_index: segment.into(), ..template };
                fill_slots(&mut record.message[..SEGMENT_BYTES], &mut bytes);
                record
            });
        }
    }
}

impl DumpWriter {
    /// Enqueues and runs a task that records a step mark at `time`.
    pub fn add_step_mark(
        &mut self,
        tag: Tag,
        model: u64,
        index: u64,
        stream: u16,
        time: u64,
    ) -> SubmittedTask {
        let task = self.launch_step_mark(tag, stream, time);
        self.run_step_mark(task, tag, model, index, time);
        task
    }

    /// Writes the host records of [`DumpWriter::add_step_mark`].
    pub fn launch_step_mark(&mut self, tag: Tag, stream: u16, time: u64) -> SubmittedTask {
        let host_time = self.host.reserve_call_time(500, time);
        let task = self.enqueue_task(TaskType::MARK, stream, "", host_time + 200, time);
        if !matches!(tag, Tag::MSTX | Tag::MSTX_RANGE) {
            let end = self.host.convert_to_ticks(host_time + 400);
            self.host.write_api_record(
                ReportLevel::NODE,
                "step_info",
                0,
                host_time + 100,
                end,
                tag.0.into(),
            );
        }
        task
    }

    /// Writes the device records of [`DumpWriter::add_step_mark`]. Call it again to replay `task`.
    pub fn run_step_mark(
        &mut self,
        task: SubmittedTask,
        tag: Tag,
        model: u64,
        index: u64,
        time: u64,
    ) {
        self.device().write_step_mark(task, tag, model, index, time);
        self.device().run_task(task, time..time + 20);
    }

    /// Writes an mstx mark on the host, and its step mark on `stream` at `time`.
    pub fn add_mstx_mark(&mut self, id: u64, message: &str, stream: u16, time: u64) {
        let host_time = self.add_mstx_boundary(id, stream, time);
        self.host.write_mstx(id, "default", message, host_time..host_time);
    }

    /// Writes an mstx range on the host, and its step marks on `stream` around `time_range`. It
    /// advances [`HostWriter::current_time`] to its end, so use [`DumpWriter::add_mstx_boundary`] to enclose kernels.
    pub fn add_mstx_range(&mut self, id: u64, message: &str, stream: u16, time_range: Range<u64>) {
        let begin = self.add_mstx_boundary(id, stream, time_range.start);
        let end = self.add_mstx_boundary(id, stream, time_range.end);
        self.host.write_mstx(id, "default", message, begin..end);
    }

    /// Writes the step mark of an mstx range's start or end on `stream`. Returns the host time to
    /// pass to [`HostWriter::write_mstx`].
    pub fn add_mstx_boundary(&mut self, id: u64, stream: u16, time: u64) -> u64 {
        self.add_step_mark(Tag::MSTX, NO_ID.into(), id, stream, time);
        self.host.current_time - 400
    }
}
