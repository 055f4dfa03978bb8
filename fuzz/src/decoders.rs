//! Checks of the framing and the accessors of every record type in the core.

use std::hint::black_box;

use ascprof_core::chip::Chip;
use ascprof_core::frame::{Frame, Framer, Record, StreamGap};
use ascprof_core::pmu::{MetricPlan, PmuRecord};
use ascprof_core::record::hwts::{FirmwareMessage, MessageParseError};
use ascprof_core::record::sample::SampleRecord;
use ascprof_core::record::stars::LogRecord;
use ascprof_core::record::system::{bus, memory, soc};
use ascprof_core::record::torch::{FrameworkParseResult, FrameworkRecord};
use ascprof_core::record::units::biu::CycleSample;
use ascprof_core::record::units::{biu, ccu, cpu, dpu};
use ascprof_core::record::*;
use ascprof_core::task::IdPacking;

/// Checks bytes as records of one type. The second parameter is the chunk size.
pub type DecoderCheck = fn(&[u8], usize);

macro_rules! decoder_checks {
    ($($($record:ty),+ => $check:expr;)*) => {
        &[
            |bytes, _| check_messages(bytes),
            $($(|bytes, chunk_size| check_framing::<$record>(bytes, chunk_size, $check),)+)*
            |bytes, _| check_torch_entries::<torch::OpRangeRecord>(bytes),
            |bytes, _| check_torch_entries::<torch::OpMarkRecord>(bytes),
            |bytes, _| check_torch_entries::<torch::MemoryUsageRecord>(bytes),
            |bytes, _| check_torch_entries::<torch::PythonNameRecord>(bytes),
            |bytes, _| check_torch_entries::<torch::PythonEventRecord>(bytes),
            |bytes, _| check_torch_entries::<torch::GcRecord>(bytes),
            |bytes, _| check_torch_entries::<torch::LegacyPythonEventRecord>(bytes),
            |bytes, _| check_torch_entries::<torch::LegacyModuleCallRecord>(bytes),
        ]
    };
}

pub const DECODER_CHECKS: &[DecoderCheck] = decoder_checks! {
    stars::StarsLog, hwts::HwtsLog => check_log;
    stars::StarsLogV6 => |record| {
        check_log(record);
        assert_at_most_one_type(&[record.decode_log(IdPacking::Wide).is_some(), record.decode_detail_key().is_some()]);
        let fusion = record.as_fusion();
        assert_eq!(fusion.decode_unit_name() == "CCU", fusion.decode_ccu_die().is_some());
    };
    stars::StarsPmu, stars::StarsPmuV6, hwts::HwtsPmu, hwts::FirmwarePmu => check_counters;
    nano::NanoTaskRecord => |run| {
        black_box(run.decode_task_run());
        check_counters(run);
    };
    sample::PmuSample, sample::PmuSampleV6 => |record| _ = black_box(record.decode_sample());
    track::TsTrackRecord => check_track;
    host::TaskTrackRecord => |record| _ = black_box(record.geometry());
    host::TensorInfoRecord => |record| {
        for tensor in check_bounds(record, record.tensors()) {
            black_box((tensor.format(), tensor.data_type()));
            assert!(tensor.shape().count() <= 8);
        }
    };
    host::ContextIdsRecord => |record| _ = check_bounds(record, record.ids());
    host::MstxRecord => |record| _ = check_bounds(record, record.message());
    hccl::WorkerThreadsRecord => |record| _ = check_bounds(record, record.threads());
    capture::LogicStreamRecord => |record| _ = check_bounds(record, record.physical());
    kfc::CommunicatorRecord => |record| _ = check_bounds(record, record.streams());
    power::PowerChangeBatch => |record| _ = check_bounds(record, record.changes());
    aicpu::LegacyKernelRecord => |record| _ = black_box(record.stages());
    aicpu::LegacyModelMarkRecord => |record| _ = black_box(record.decode_step_mark());
    aicpu::AiCpuRecord => |record| {
        let decoded_types = [
            record.decode_kernel_stages().is_some(),
            record.decode_step_mark().is_some(),
            record.decode_queue_wait().is_some(),
        ];
        assert_at_most_one_type(&decoded_types);
    };
    soc::SocSample => |record| _ = black_box(record.source_id());
    bus::PcieRecord => |record| _ = black_box(record.has_measurement());
    biu::CubeSample => |record| _ = black_box((record.decode_busy_cycles(), record.decode_flow()));
    biu::VectorSample => |record| _ = black_box(record.decode_busy_cycles());
    units::RawWord => |word| _ = black_box(biu::TraceWord::from(word));
    ccu::CcuMissionRecord => |record| assert_eq!(record.iter_wait_durations().count(), record.iter_wait_durations().rev().count());
    ccu::CcuChannelRecord => |record| {
        for channel in 0..256 {
            black_box(record.decode_latency(channel));
        }
    };
    host::ApiRecord, host::NodeBasicRecord, host::NodeAttrRecord, host::MemcpyRecord, host::StreamSpecRecord, hccl::HcclOpRecord,
    hccl::HcclInfoRecord, capture::CaptureStreamRecord, capture::CaptureOpRecord, capture::PaddedCaptureOpRecord, graph::OpMemoryRecord,
    graph::StaticOpMemoryRecord, graph::MemoryApplicationRecord, graph::FusionRecord, graph::GraphIdRecord, kfc::KfcRecord,
    nano::NanoModelRecord, hwts::RuntimeTaskRecord, l2::L2CacheRecord, soc::SocPmuRecord, soc::SocPmuRecordV6, bus::QosRecord, bus::UnifiedBusRecord,
    memory::TrafficRecord, memory::HbmRecordV2, memory::LlcRecordV2, memory::DdrRecord, memory::NpuMemoryRecord, memory::ModuleMemoryRecord,
    runtime::StreamQueueRecord, runtime::GraphTaskRecord, runtime::GraphStreamRecord, runtime::MemcpyCallRecord, runtime::MemsetCallRecord,
    runtime::AllocationCallRecord, system::TextByte, ccu::CcuTaskRecord, ccu::CcuInstructionRecord, cpu::TsCpuSample, cpu::TsCpuSample32,
    cpu::AiCpuDequeueRecord, cpu::DpDequeueRecord, dpu::DpuTaskRecord, dpu::DpuHcclRecord => |_| {};
};

fn check_framing<R: Record>(bytes: &[u8], chunk_size: usize, check: fn(&R)) {
    let gaps = check_coverage(bytes, usize::MAX, check);
    let chunked_gaps = check_coverage::<R>(bytes, chunk_size, |_| {});
    assert_eq!(gaps, chunked_gaps, "gaps differ at chunk size {chunk_size}");
}

/// Checks that records and gaps cover `bytes` once and in order, and returns the gaps.
fn check_coverage<R: Record>(bytes: &[u8], chunk_size: usize, check: fn(&R)) -> Vec<StreamGap> {
    let mut framer = Framer::<R>::default();
    let mut checker = FrameChecker { bytes, offset: 0, gaps: Vec::new() };
    for chunk in bytes.chunks(chunk_size) {
        framer.push(chunk, |frame| checker.check_frame(frame, check));
    }
    if let Some(gap) = framer.finish() {
        checker.check_frame(Frame::Gap(gap), check);
    }
    assert_eq!(checker.offset, bytes.len(), "bytes are neither framed nor reported");
    checker.gaps
}

struct FrameChecker<'a> {
    bytes: &'a [u8],
    /// The offset in `bytes` at which the next frame must start.
    offset: usize,
    gaps: Vec<StreamGap>,
}

impl FrameChecker<'_> {
    fn check_frame<R: Record>(&mut self, frame: Frame<'_, R>, check_record: fn(&R)) {
        if let Frame::Gap(gap) = frame {
            assert_eq!(gap.offset, self.offset as u64);
            assert_ne!(gap.len, 0, "empty gap at offset {}", self.offset);
            self.offset += gap.len as usize;
            self.gaps.push(gap);
        }
        for record in frame.records() {
            assert!(record.has_valid_marker());
            assert!(self.bytes[self.offset..].starts_with(record.as_bytes()));
            self.offset += size_of::<R>();
            check_record(record);
        }
    }
}

/// Checks that the variable-length `list` is within `record`, and returns it.
fn check_bounds<'a, R: Record, T>(record: &R, list: &'a [T]) -> &'a [T] {
    if !list.is_empty() {
        let record_range = record.as_bytes().as_ptr_range();
        let list_range = list.as_ptr_range();
        assert!(record_range.start <= list_range.start.cast());
        assert!(list_range.end.cast() <= record_range.end);
    }
    list
}

const PACKINGS: [IdPacking; 3] = [IdPacking::Folded, IdPacking::Expanded, IdPacking::Wide];

fn check_log<R: LogRecord>(record: &R) {
    let logs = PACKINGS.map(|packing| record.decode_log(packing).map(|log| (log.edge, log.time)));
    assert_eq!(logs, [logs[0]; 3], "the id packing changes the edge or the time");
    if let Some(log) = record.decode_log(IdPacking::Folded) {
        for chip in Chip::ALL {
            black_box(log.kind.normalize_for_chip(chip));
        }
        assert!(!log.kind.to_string().is_empty());
    }
}

fn check_counters<R: PmuRecord>(record: &R) {
    let counts =
        PACKINGS.map(|packing| record.decode_reading(packing).map(|reading| reading.counters));
    assert_eq!(counts, [counts[0]; 3], "the id packing changes the counters");
    let Some(counters) = counts[0] else { return };
    // The counter values also select a chip, a metric group, and events that the chip supports.
    let events = select_item(Chip::ALL, counters.cycles).pmu;
    let (group, metrics) = *select_item(&events.groups.concat(), counters.cycles >> 8);
    let bindings = events.bindings.iter().copied().flatten();
    let group_bindings = bindings.filter(|binding| metrics.contains(&binding.metric));
    let mut codes: Vec<_> = group_bindings.flat_map(|binding| binding.events).copied().collect();
    codes.push(0);
    let selected_codes = counters.counts.map(|count| *select_item(&codes, count));
    for term in MetricPlan::new(events, group, &selected_codes, counters.counts[0]).terms() {
        assert!(metrics.contains(&term.metric()));
        assert!(term.evaluate(&counters).is_finite());
    }
}

/// Returns the item at `index` modulo the number of `items`.
fn select_item<T>(items: &[T], index: u64) -> &T {
    &items[(index % items.len() as u64) as usize]
}

fn assert_at_most_one_type(decoded_types: &[bool]) {
    let type_count = decoded_types.iter().filter(|&&is_decoded| is_decoded).count();
    assert!(type_count <= 1, "a record decodes as {type_count} types");
}

fn check_track(record: &track::TsTrackRecord) {
    let decoded_types = [
        record.decode_step_mark(true).or(record.decode_step_mark(false)).is_some(),
        record.decode_flip().is_some(),
        record.decode_memcpy_state().is_some(),
        record.decode_block_count().is_some(),
        record.decode_ai_cpu_log().is_some(),
    ];
    assert_at_most_one_type(&decoded_types);
}

fn check_messages(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let Ok((message, size)) = FirmwareMessage::parse(bytes) else {
            bytes = &bytes[1..];
            continue;
        };
        assert_eq!(FirmwareMessage::parse(&bytes[..size]).map(|(_, size)| size), Ok(size));
        assert_eq!(
            FirmwareMessage::parse(&bytes[..size - 1]).err(),
            Some(MessageParseError::Incomplete)
        );
        match message {
            FirmwareMessage::Timeline(timeline) => _ = black_box(timeline.decode_log()),
            FirmwareMessage::Pmu(counts) => check_counters(counts),
            FirmwareMessage::Track(record) => check_track(record),
            FirmwareMessage::Status => {}
        }
        bytes = &bytes[size..];
    }
}

fn check_torch_entries<R: FrameworkRecord>(bytes: &[u8]) {
    black_box(torch::detect_layout::<R>(bytes));
    for layout in R::LAYOUTS {
        check_torch_layout::<R>(bytes, layout);
    }
}

fn check_torch_layout<R: FrameworkRecord>(mut bytes: &[u8], layout: &'static torch::RecordLayout) {
    while !bytes.is_empty() {
        let FrameworkParseResult::Record(record, strings, rest) =
            torch::parse_record::<R>(bytes, layout)
        else {
            bytes = &bytes[1..];
            continue;
        };
        let size = bytes.len() - rest.len();
        let head_size = size_of::<torch::TaggedHeader>();
        let strings_size: usize = strings.map(|(_, text)| head_size + text.len()).sum();
        let fixed_size = size_of::<R>() - layout.absent_offsets.len();
        assert_eq!(size, layout.tag.map_or(0, |_| head_size) + fixed_size + strings_size);
        assert!(record.is_plausible());
        assert!(matches!(
            torch::parse_record::<R>(&bytes[..size], layout),
            FrameworkParseResult::Record(_, _, [])
        ));
        assert!(matches!(
            torch::parse_record::<R>(&bytes[..size - 1], layout),
            FrameworkParseResult::Incomplete
        ));
        bytes = rest;
    }
}
