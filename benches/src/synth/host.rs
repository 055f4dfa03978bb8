//! Writers of individual host records.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ascprof_core::code::{CopyDirection, ReportLevel};
use ascprof_core::record::capture::{
    CaptureOpRecord, CaptureStreamRecord, LogicStreamRecord, PaddedCaptureOpRecord,
};
use ascprof_core::record::host::{
    ApiRecord, ContextIdsRecord, HostHeader, MAGIC, MemcpyRecord, NodeBasicRecord, RecordOrigin,
    StreamSpecRecord, TaskTrackRecord, TensorEntry, TensorInfoRecord,
};
use ascprof_core::record::track::FlipBody;
use zerocopy::{Immutable, IntoBytes};

use super::files::DataDirectory;
use super::metadata::TickCounter;
use super::{Dictionaries, DumpConfig, IdEncoding, KernelSpec, SubmittedTask, TaskType};

const COMPACT_RECORD_BYTES: usize = 64;

/// The prefix of a host file's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// `aging`: records that are written on every execution.
    Aging,
    /// `unaging`: records that are written once, such as those of a static graph.
    Unaging,
}

/// Writer of the `host` directory. Records are written in call order.
pub struct HostWriter {
    /// The thread id of subsequent records.
    pub thread_id: u32,
    /// The file name prefix of subsequent records.
    pub retention: Retention,
    /// The dictionaries.
    pub dictionaries: Dictionaries,
    /// The earliest start time for the API calls of the next operation, such as
    /// [`DumpWriter::add_kernel`](super::DumpWriter::add_kernel). Each operation advances it to the end of its calls.
    pub current_time: u64,
    pub(super) files: DataDirectory,
    pub(super) pid: u32,
    pub(super) latest_time: u64,
}

impl HostWriter {
    pub(super) fn create(dump: &Path, setup: &DumpConfig) -> io::Result<Self> {
        let mut host = Self {
            thread_id: setup.pid(),
            retention: Retention::Unaging,
            dictionaries: Dictionaries::default(),
            current_time: 0,
            files: DataDirectory::create(dump.join("host"), setup)?,
            pid: setup.pid(),
            latest_time: 0,
        };
        if setup.id_encoding == IdEncoding::Expanded {
            host.write_record(ReportLevel::RUNTIME, "expand_stream_spec", 0, |header| {
                StreamSpecRecord { header, expanded: 1, ..Default::default() }
            });
        }
        host.retention = Retention::Aging;
        Ok(host)
    }

    /// Converts `time` to host ticks, and extends the collection to include it.
    pub fn convert_to_ticks(&mut self, time: u64) -> u64 {
        self.latest_time = self.latest_time.max(time);
        TickCounter::HOST.convert_to_ticks(time)
    }

    /// Appends a record, bytes or text to a file such as `api_event.data`, under the current
    /// [`HostWriter::retention`]. `data` is split between slices only with [`DumpConfig::splits_records`].
    pub fn append_bytes(&mut self, file: &str, data: &(impl IntoBytes + Immutable + ?Sized)) {
        let prefix = if self.retention == Retention::Aging { "aging" } else { "unaging" };
        self.files.append([prefix, file], data.as_bytes());
    }

    /// Builds the header of a record of the type `kind`, with a `length` of 0.
    pub fn build_header(&mut self, level: ReportLevel, kind: &str, time: u64) -> HostHeader {
        HostHeader {
            origin: self.build_origin(level, kind),
            body_len: 0.into(),
            time: self.convert_to_ticks(time).into(),
        }
    }

    /// Writes the record that `build` creates from a header: to `compact.KIND` if it has 64
    /// bytes, and otherwise to `additional.KIND`.
    pub fn write_record<R: IntoBytes + Immutable>(
        &mut self,
        level: ReportLevel,
        kind: &str,
        time: u64,
        build: impl FnOnce(HostHeader) -> R,
    ) {
        let length = size_of::<R>().saturating_sub(size_of::<HostHeader>()) as u32;
        let record =
            build(HostHeader { body_len: length.into(), ..self.build_header(level, kind, time) });
        let family =
            if size_of::<R>() == COMPACT_RECORD_BYTES { "compact." } else { "additional." };
        self.append_bytes(&[family, kind].concat(), &record);
    }

    /// Writes an API call of the function `name`. `item` names its operand, and may be empty.
    pub fn write_api_call(
        &mut self,
        level: ReportLevel,
        name: &str,
        item: &str,
        time_range: Range<u64>,
    ) {
        let item = self.dictionaries.intern_string(item);
        let end = self.convert_to_ticks(time_range.end);
        self.write_api_record(level, name, 0, time_range.start, end, item);
    }

    /// Writes the start or end event of a model-level call such as `ModelLoad` or `ModelExecute`.
    /// `request` is the iteration, or 0 for a static graph.
    pub fn write_model_event(&mut self, name: &str, model: u64, request: u32, time: u64) {
        self.write_api_record(
            ReportLevel::MODEL,
            name,
            request,
            time,
            ApiRecord::EVENT_SENTINEL,
            model,
        );
    }

    /// Writes the record that `task` was submitted to its stream. `kernel` may be empty.
    pub fn write_task_track(&mut self, task: SubmittedTask, kernel: &str, time: u64) {
        self.dictionaries.define_type(
            ReportLevel::RUNTIME,
            task.task_type.code,
            task.task_type.name,
        );
        let kernel = self.dictionaries.intern_string(kernel);
        self.write_record(ReportLevel::RUNTIME, "task_track", time, |header| TaskTrackRecord {
            header: HostHeader { body_len: 24.into(), ..header },
            device_id: task.device.into(),
            stream_id: task.stream.into(),
            task_id: task.id.into(),
            task_type: u64::from(task.task_type.code).into(),
            kernel_name_hash: kernel.into(),
            ..Default::default()
        });
    }

    /// Writes the `number`th task id wraparound of `stream`, or with [`FlipBody::DESTROYED`] its
    /// destruction.
    pub fn write_flip(&mut self, device: u16, stream: u16, number: u16, time: u64) {
        let id = if number == FlipBody::DESTROYED { u32::MAX } else { u32::from(number) << 16 };
        self.write_task_track(
            SubmittedTask { device, stream, id, task_type: TaskType::FLIP },
            "",
            time,
        );
    }

    /// Writes the `node_basic_info` record of `kernel`.
    pub fn write_node_info(&mut self, kernel: &KernelSpec<'_>, time: u64) {
        let name = self.dictionaries.intern_string(kernel.name);
        let op_type = self.dictionaries.intern_string(kernel.op_type);
        self.write_record(ReportLevel::NODE, "node_basic_info", time, |header| NodeBasicRecord {
            header,
            name_hash: name.into(),
            engine_type: kernel.engine.0.into(),
            op_type_hash: op_type.into(),
            block_count: kernel.block_count.into(),
            mix_ratio: kernel.block_ratio.into(),
            flags: u32::from(kernel.uses_hf32).into(),
            ..Default::default()
        });
    }

    /// Writes the tensors of the operator `name`, in as many `tensor_info` records as needed.
    pub fn write_tensor_info(
        &mut self,
        name: &str,
        inputs: &[TensorEntry],
        outputs: &[TensorEntry],
        time: u64,
    ) {
        let name = self.dictionaries.intern_string(name).into();
        let mut tensors = concat_tensors(inputs, outputs).peekable();
        while tensors.peek().is_some() {
            self.write_record(ReportLevel::NODE, "tensor_info", time, |header| {
                let mut record = TensorInfoRecord { header, name_hash: name, ..Default::default() };
                record.tensor_count = fill_slots(&mut record.tensors, &mut tensors).into();
                record
            });
        }
    }

    /// Writes the context ids of the operator `name`: all at node level, the first and last at
    /// HCCL level.
    pub fn write_context_ids(&mut self, level: ReportLevel, name: &str, ids: &[u32], time: u64) {
        let name = self.dictionaries.intern_string(name).into();
        let mut ids = ids.iter().map(|&id| id.into()).peekable();
        while ids.peek().is_some() {
            self.write_record(level, "context_id_info", time, |header| {
                let mut record = ContextIdsRecord { header, name_hash: name, ..Default::default() };
                record.id_count = fill_slots(&mut record.ids, &mut ids).into();
                record
            });
        }
    }

    /// Writes the `memcpy_info` record of the tasks submitted at exactly `time`, each of which
    /// copies up to `max_size` bytes.
    pub fn write_memcpy_info(
        &mut self,
        size: u64,
        max_size: u64,
        direction: CopyDirection,
        time: u64,
    ) {
        self.write_record(ReportLevel::RUNTIME, "memcpy_info", time, |header| MemcpyRecord {
            header,
            size: size.into(),
            max_size: max_size.into(),
            direction: direction.0.into(),
            ..Default::default()
        });
    }

    /// Writes the start or end of the graph capture of `stream` from `original`, on device 0.
    pub fn write_capture_stream(
        &mut self,
        status: u16,
        model: u16,
        original: u16,
        stream: u16,
        time: u64,
    ) {
        self.write_record(ReportLevel::RUNTIME, "capture_stream_info", time, |header| {
            CaptureStreamRecord {
                header,
                status: status.into(),
                stream_id: stream.into(),
                original_stream_id: original.into(),
                model_id: model.into(),
                ..Default::default()
            }
        });
    }

    /// Writes the `capture_op_info` record of `task` in a captured graph.
    pub fn write_captured_operator(
        &mut self,
        kernel: &KernelSpec<'_>,
        model: u32,
        task: SubmittedTask,
        time: u64,
    ) {
        let tensors: Vec<_> = concat_tensors(kernel.inputs, kernel.outputs).collect();
        let size = size_of::<CaptureOpRecord>() + tensors.as_bytes().len();
        let mut header = self.build_header(ReportLevel::RUNTIME, "capture_op_info", time);
        header.body_len = ((size - size_of::<HostHeader>()) as u32).into();
        let op = CaptureOpRecord {
            header,
            model_id: model.into(),
            device_id: u32::from(task.device).into(),
            stream_id: u32::from(task.stream).into(),
            task_id: task.id.into(),
            engine_type: kernel.engine.0.into(),
            block_count: kernel.block_count.into(),
            mix_ratio: kernel.block_ratio.into(),
            name_hash: self.dictionaries.intern_string(kernel.name).into(),
            op_type_hash: self.dictionaries.intern_string(kernel.op_type).into(),
            flags: u32::from(kernel.uses_hf32).into(),
            tensor_count: (tensors.len() as u32).into(),
            ..Default::default()
        };
        let mut bytes = [op.as_bytes(), tensors.as_bytes()].concat();
        if size <= size_of::<PaddedCaptureOpRecord>() {
            bytes.resize(size_of::<PaddedCaptureOpRecord>(), 0);
            self.append_bytes("additional.capture_op_info", &bytes[..]);
        } else {
            self.files.append(["unaging", "variable.capture_op_info"], &bytes);
        }
    }

    /// Writes the mapping of a model's `logical` stream to its `physical` streams.
    pub fn write_logic_stream(&mut self, logical: u32, physical: &[u32], time: u64) {
        self.write_record(ReportLevel::NODE, "logic_stream_info", time, |header| {
            let mut record = LogicStreamRecord {
                header,
                logical_stream_id: logical.into(),
                ..Default::default()
            };
            record.physical_count =
                fill_slots(&mut record.physical, physical.iter().map(|&id| id.into())).into();
            record
        });
    }

    /// Reserves `duration` nanoseconds for the API calls of a task that runs at `task_start`:
    /// shortly before it, but not before [`HostWriter::current_time`]. Returns the start of the reserved range.
    pub(super) fn reserve_call_time(&mut self, duration: u64, task_start: u64) -> u64 {
        const LAUNCH_LATENCY_NANOS: u64 = 5_000;
        let start_time =
            self.current_time.max(task_start.saturating_sub(duration + LAUNCH_LATENCY_NANOS));
        self.current_time = start_time + duration;
        start_time
    }

    pub(super) fn write_api_record(
        &mut self,
        level: ReportLevel,
        name: &str,
        request: u32,
        start_time: u64,
        end_ticks: u64,
        item: u64,
    ) {
        let record = ApiRecord {
            origin: self.build_origin(level, name),
            request_id: request.into(),
            start_time: self.convert_to_ticks(start_time).into(),
            end_time: end_ticks.into(),
            item_id: item.into(),
        };
        self.append_bytes("api_event.data", &record);
    }

    fn build_origin(&mut self, level: ReportLevel, kind: &str) -> RecordOrigin {
        let kind = self.dictionaries.intern_type(level, kind).into();
        RecordOrigin {
            magic: MAGIC.into(),
            level: level.0.into(),
            type_id: kind,
            thread_id: self.thread_id.into(),
        }
    }

    pub(super) fn finish(self) -> io::Result<PathBuf> {
        self.files.write_single_slice(
            "unaging.additional.hash_dic",
            &self.dictionaries.format_hash_dictionary(),
        )?;
        self.files.write_single_slice(
            "unaging.additional.type_info_dic",
            &self.dictionaries.format_type_dictionary(),
        )?;
        self.files.finish()
    }
}

/// Yields `inputs`, and then `outputs` with the output role.
fn concat_tensors(
    inputs: &[TensorEntry],
    outputs: &[TensorEntry],
) -> impl Iterator<Item = TensorEntry> {
    let outputs = outputs.iter().map(|&output| TensorEntry { role: 1.into(), ..output });
    inputs.iter().copied().chain(outputs)
}

/// Moves `items` into `slots` until either is exhausted, and returns the number moved.
pub(super) fn fill_slots<T>(slots: &mut [T], items: impl Iterator<Item = T>) -> u32 {
    let mut count = 0;
    for (slot, item) in slots.iter_mut().zip(items) {
        *slot = item;
        count += 1;
    }
    count
}
