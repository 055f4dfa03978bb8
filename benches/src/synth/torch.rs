//! Writer of a torch_npu profiler capture: a dump and PyTorch's `FRAMEWORK` files.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ascprof_core::record::torch::{
    FrameworkRecord, GcRecord, LegacyModuleCallRecord, LegacyPythonEventRecord, MemoryUsageRecord,
    OpMarkRecord, OpRangeRecord, PythonEventRecord, PythonNameRecord, TEXT_TAG, TaggedHeader,
    TorchRelease,
};
use serde_json::json;
use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::metadata::{HOST_UPTIME, TickCounter};
use super::{Dictionaries, DumpConfig, DumpWriter, END_MARGIN_NANOS, START_TIME, files};

/// Writer of a `*_ascend_pt` directory. Records are written in call order.
pub struct TorchCaptureWriter {
    /// Writer of the enclosed dump.
    pub dump: DumpWriter,
    /// The thread id of subsequent records. The dump uses [`HostWriter::thread_id`](super::HostWriter::thread_id).
    pub thread_id: u32,
    /// The release of torch_npu in whose layouts subsequent records are written.
    pub release: TorchRelease,
    path: PathBuf,
    files: BTreeMap<&'static str, Vec<u8>>,
    correlation: u64,
    legacy_event_count: u64,
    allocated: i64,
    reserved_bytes: i64,
}

/// Optional attributes of an operator range.
#[derive(Clone, Copy, Debug, Default)]
pub struct RangeAttributes<'a> {
    /// The sequence number that a forward operator shares with its backward function.
    pub sequence_number: Option<i64>,
    /// Whether it is a backward function.
    pub is_backward: bool,
    /// Additional strings, with tags such as [`OpRangeRecord::SHAPES_TAG`].
    pub tagged_strings: &'a [(u16, &'a str)],
}

impl TorchCaptureWriter {
    /// Creates a capture directory under `parent`. Its name depends on the rank.
    pub fn create(parent: &Path, setup: DumpConfig) -> io::Result<Self> {
        let thread = setup.pid();
        let path = parent.join(format!("synthetic_{thread}_20260101000000000_ascend_pt"));
        let dump = DumpWriter::create(&path, setup)?;
        let files = BTreeMap::new();
        Ok(Self {
            dump,
            thread_id: thread,
            release: TorchRelease::V7_1,
            path,
            files,
            correlation: 0,
            legacy_event_count: 0,
            allocated: 0,
            reserved_bytes: 0,
        })
    }

    /// Writes a torch operator or a user-defined range.
    pub fn write_range(&mut self, name: &str, time_range: Range<u64>) {
        self.write_range_with_attributes(name, time_range, RangeAttributes::default());
    }

    /// Writes a range like [`TorchCaptureWriter::write_range`], with the attributes in `details`.
    pub fn write_range_with_attributes(
        &mut self,
        name: &str,
        time_range: Range<u64>,
        details: RangeAttributes<'_>,
    ) {
        let (pid, thread) = self.get_process_and_thread_id();
        let range = OpRangeRecord {
            start_time: self.convert_to_ticks(time_range.start),
            end_time: self.convert_to_ticks(time_range.end),
            sequence_number: details.sequence_number.unwrap_or(-1).into(),
            pid,
            thread_id: thread,
            end_thread_id: thread,
            forward_thread_id: u64::from(details.is_backward).into(),
            scope: details.is_backward.into(),
            is_async: 0,
        };
        self.append(&range, &[&[(OpRangeRecord::NAME_TAG, name)], details.tagged_strings].concat());
    }

    /// Writes a task queue request that [`TorchCaptureWriter::thread_id`] enqueues and the dump's thread dequeues.
    pub fn write_queue_request(&mut self, name: &str, enqueue: Range<u64>, dequeue: Range<u64>) {
        self.correlation += 1;
        let (pid, producer) = self.get_process_and_thread_id();
        let consumer = u64::from(self.dump.host.thread_id).into();
        for (edge, time) in (0..).zip([enqueue.start, enqueue.end, dequeue.start, dequeue.end]) {
            let record = OpMarkRecord {
                time: self.convert_to_ticks(time),
                category: edge.into(),
                correlation_id: if edge == 0 { 0 } else { self.correlation }.into(),
                thread_id: if edge & OpMarkRecord::DEQUEUE_FLAG == 0 { producer } else { consumer },
                pid,
            };
            self.append(&record, &[(TEXT_TAG, name)]);
        }
    }

    /// Writes the allocation of a tensor's block, or with a negative `size` its release.
    pub fn write_memory_event(&mut self, address: u64, size: i64, time: u64) {
        self.allocated += size;
        self.reserved_bytes = self.reserved_bytes.max(self.allocated);
        let (pid, thread) = self.get_process_and_thread_id();
        let usage = MemoryUsageRecord {
            address: address.into(),
            time: self.convert_to_ticks(time),
            size: size.into(),
            total_allocated: self.allocated.into(),
            total_reserved: self.reserved_bytes.into(),
            total_active: self.allocated.into(),
            device_type: MemoryUsageRecord::NPU,
            event_type: if size < 0 {
                MemoryUsageRecord::FREE
            } else {
                MemoryUsageRecord::ALLOCATE
            },
            thread_id: thread,
            pid,
            ..Default::default()
        };
        self.append(&usage, &[]);
    }

    /// Writes a call of a Python function, or of a module if `name` is `Class######address`.
    pub fn write_python_call(&mut self, name: &str, time_range: Range<u64>) {
        if self.release < TorchRelease::V6Rc3 {
            return self.write_legacy_python_call(name, time_range);
        }
        let (pid, thread) = self.get_process_and_thread_id();
        let key = Dictionaries::default().intern_string(name).into();
        self.append(&PythonNameRecord { key }, &[(TEXT_TAG, name)]);
        for (event, time) in [(0, time_range.start), (1, time_range.end)] {
            let record = PythonEventRecord {
                time: self.convert_to_ticks(time),
                thread_id: thread,
                pid,
                key,
                event_type: event,
            };
            self.append(&record, &[]);
        }
    }

    fn write_legacy_python_call(&mut self, name: &str, time_range: Range<u64>) {
        let (pid, thread_id) = self.get_process_and_thread_id();
        let mut function_name = name;
        if let Some((class, address)) = name.split_once("######") {
            let event_index = self.legacy_event_count.into();
            let module_name = [LegacyModuleCallRecord::NAME_PREFIX, class].concat();
            let texts = [
                (LegacyModuleCallRecord::ADDRESS_TAG, address),
                (LegacyModuleCallRecord::NAME_TAG, &module_name),
            ];
            self.append(&LegacyModuleCallRecord { event_index, thread_id, pid }, &texts);
            function_name = "module.py(1): _call_impl";
        }
        for (event_type, time) in [(0, time_range.start), (1, time_range.end)] {
            let time = self.convert_to_ticks(time);
            let record = LegacyPythonEventRecord { time, thread_id, pid, event_type };
            self.append(&record, &[(TEXT_TAG, function_name)]);
            self.legacy_event_count += 1;
        }
    }

    /// Writes a run of the garbage collector.
    pub fn write_garbage_collection(&mut self, time_range: Range<u64>) {
        let start = self.convert_to_ticks(time_range.start);
        let end = self.convert_to_ticks(time_range.end);
        let (pid, _) = self.get_process_and_thread_id();
        self.append(&GcRecord { pid, start_time: start, end_time: end }, &[]);
    }

    /// Finishes the dump, writes the other files, and returns the capture's directory. Without
    /// records there is no `FRAMEWORK`.
    pub fn finish(self) -> io::Result<PathBuf> {
        let rank = self.dump.setup.rank;
        let end = self.dump.host.latest_time + END_MARGIN_NANOS;
        self.dump.finish()?;
        let framework = self.path.join("FRAMEWORK");
        for (name, bytes) in self.files {
            files::create_directories(&framework)?;
            std::fs::write(framework.join(name), bytes)?;
        }
        let mut info = json!({
            "start_info": {
                "syscnt_enable": true, "freq": 100, "start_monotonic": HOST_UPTIME,
                "start_cnt": TickCounter::HOST.convert_to_ticks(0),
            },
            "end_info": {
                "collectionTimeEnd": START_TIME.0 as u64 + end, "MonotonicTimeEnd": HOST_UPTIME + end,
            },
        });
        let mut name = String::from("profiler_info");
        if let Some(rank) = rank {
            info["rank_id"] = rank.into();
            name = format!("{name}_{rank}");
        }
        files::write_text_file(&self.path.join(name + ".json"), &info.to_string(), false)?;
        Ok(self.path)
    }

    fn get_process_and_thread_id(&self) -> (U64, U64) {
        (u64::from(self.dump.setup.pid()).into(), u64::from(self.thread_id).into())
    }

    fn convert_to_ticks(&mut self, time: u64) -> U64 {
        self.dump.host.convert_to_ticks(time).into()
    }

    fn append<R: FrameworkRecord>(&mut self, record: &R, texts: &[(u16, &str)]) {
        let layout = R::LAYOUTS.iter().find(|layout| layout.first_release <= self.release);
        let layout = layout.expect("`release` should have a layout of the record");
        let mut body = record.as_bytes().to_vec();
        for &offset in layout.absent_offsets.iter().rev() {
            body.remove(offset);
        }
        for &(tag, text) in texts {
            let stored_tag = layout.encode_string_tag(tag);
            // Older releases lack some strings, and use their tags for others.
            if layout.decode_string_tag(stored_tag) == tag {
                append_entry(&mut body, Some(stored_tag), text.as_bytes());
            }
        }
        append_entry(self.files.entry(R::FILE).or_default(), layout.tag, &body);
    }
}

fn append_entry(output: &mut Vec<u8>, tag: Option<u16>, bytes: &[u8]) {
    if let Some(tag) = tag {
        output
            .extend(TaggedHeader { tag: tag.into(), len: (bytes.len() as u32).into() }.as_bytes());
    }
    output.extend(bytes);
}
