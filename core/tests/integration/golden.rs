//! Tests on single records from real Ascend 910B and 310B captures. Unless stated otherwise, the
//! expected values are from msprof's export of the same capture.

use std::num::NonZeroU64;

use ascprof_core::chip::Chip;
use ascprof_core::code::{
    ContextType, EngineType, ReportLevel, SqeType, TensorDataType, TensorFormat,
};
use ascprof_core::frame::Record;
use ascprof_core::pmu::{Core, MetricPlan, PmuReading, PmuRecord, Scope};
use ascprof_core::record::host::{
    ContextIdsRecord, InfoRecord, NodeBasicRecord, TaskTrackRecord, TensorInfoRecord,
};
use ascprof_core::record::l2::L2CacheRecord;
use ascprof_core::record::power::PowerChangeBatch;
use ascprof_core::record::stars::{LogRecord, StarsLog, StarsPmu};
use ascprof_core::record::track::{FlipBody, TsTrackRecord};
use ascprof_core::task::{IdPacking, TaskEdge, TaskKey, TaskKind, TaskLog};
use ascprof_core::time::{CounterClock, Nanos, Ticks};

/// Parses a record from `hex`, padded with zeros to the record size.
fn parse_hex_record<R: Record>(hex: &str) -> R {
    let mut record = R::new_zeroed();
    for (offset, digits) in hex.as_bytes().chunks(2).enumerate() {
        let digits = str::from_utf8(digits).unwrap();
        record.as_mut_bytes()[offset] = u8::from_str_radix(digits, 16).unwrap();
    }
    assert!(record.is_plausible());
    record
}

fn parse_hex_log(hex: &str) -> TaskLog {
    parse_hex_record::<StarsLog>(hex).decode_log(IdPacking::Expanded).unwrap()
}

fn parse_hex_reading(hex: &str) -> PmuReading {
    parse_hex_record::<StarsPmu>(hex).decode_reading(IdPacking::Expanded).unwrap()
}

fn get_chip(platform: u64) -> &'static Chip {
    Chip::from_platform(platform).unwrap()
}

/// Formats the metrics of `group` with msprof's precision.
fn format_metrics(platform: u64, group: &str, events: &[u16], reading: &PmuReading) -> String {
    let plan = MetricPlan::new(get_chip(platform).pmu, group, events, 1);
    let mut cells = Vec::new();
    for term in plan.terms() {
        cells.push(format!("{}={:.3}", term.metric().name(), term.evaluate(&reading.counters)));
    }
    cells.join(" ")
}

#[test]
fn decodes_task_logs() {
    let start = parse_hex_log("0003d36b2200000095a877587803000000008016");
    let end = parse_hex_log("4103d36b2200000021f377587803000000008216");
    assert_eq!(start.key, TaskKey { stream: 34, task: 0, context: None });
    assert_eq!((start.kind, start.edge), (TaskKind::Task(SqeType::CORE), TaskEdge::Start));
    assert_eq!((end.key, end.edge), (start.key, TaskEdge::End));

    let hertz = NonZeroU64::new(49_999_001).unwrap();
    let clock =
        CounterClock::new(hertz, Ticks(3_815_411_022_853), Nanos(1_784_171_285_671_487_505));
    // msprof's two implementations differ by 1 ns.
    assert!(clock.convert_timestamp(start.time).0.abs_diff(1_784_171_285_754_948_052) <= 1);
    assert!(clock.convert_timestamp(end.time).0.abs_diff(1_784_171_285_755_329_740) <= 1);
    assert_eq!(clock.convert_duration(end.time.duration_since(start.time)), 381_687);
}

#[test]
fn decodes_placeholder_log() {
    let log = parse_hex_log("800ed36b27000300cde05b587803000000004015");
    assert_eq!(log.key, TaskKey { stream: 39, task: 3, context: None });
    assert_eq!(log.kind, TaskKind::Task(SqeType::PLACEHOLDER));
}

#[test]
fn decodes_context_logs_with_swapped_ids() {
    let start = parse_hex_log("2202d36b00802f00f420a64225210200060000000080");
    let end = parse_hex_log("6302d36b00802f003cbaa64225210200060000000080");
    assert_eq!(start.key, TaskKey { stream: 47, task: 0, context: Some(0) });
    assert_eq!(start.kind, TaskKind::Context(ContextType::MIX_AIC));
    assert_eq!((start.edge, end.edge, end.key), (TaskEdge::Start, TaskEdge::End, start.key));
    // 784.8 us at 50 MHz.
    assert_eq!(end.time.duration_since(start.time), 39_240);
}

#[test]
fn decodes_vector_kernel_counters() {
    let reading = parse_hex_reading(
        "2800d36b22000000000000000000000000000000002000000000000000000000352ebe0000000000\
         ffffffffffffffff30665000000000000000000000000000b8a3b600000000000000000000000000\
         54b0250000000000cc8e0e0000000000a017140000000000e50200000000000096a8775878030000\
         1af377587803",
    );
    assert_eq!(reading.key, TaskKey { stream: 34, task: 0, context: None });
    assert_eq!(
        (reading.scope, reading.core, reading.overflowed),
        (Scope::Main, Core::Vector, false)
    );
    assert_eq!(reading.counters.cycles, 12_463_669);
    assert_eq!(reading.counters.compute_core_time(20, 40, 1_650_000_000).round(), 377_687.0);
    // msprof has no columns for the cube unit's pipes on a vector core.
    assert_eq!(
        format_metrics(5, "PipeUtilization", &[0x8, 0xa, 0x9, 0xb, 0xc, 0xd, 0x54, 0x55], &reading),
        "vec_ratio=0.423 mac_ratio=0.000 scalar_ratio=0.960 mte1_ratio=0.000 mte2_ratio=0.198 \
         mte3_ratio=0.077 icache_miss_rate=0.001"
    );
}

#[test]
fn decodes_mix_kernel_counters() {
    let main = parse_hex_reading(
        "2802d36b00802f0000000000000000000600000000800000000000000000000009599a0100000000\
         ffffffffffffffffe02115000000000000000000000000004de94400000000005a6f1e0000000000\
         6acaa2000000000049827b000000000043a40700000000003114000000000000a520a64225210200\
         3cbaa642252102",
    );
    assert_eq!(main.key, TaskKey { stream: 47, task: 0, context: Some(0) });
    assert_eq!(
        (main.scope, main.core, main.counters.cycles),
        (Scope::Main, Core::Cube, 26_892_553)
    );
    assert_eq!(
        format_metrics(
            5,
            "PipeUtilizationExct",
            &[0x416, 0x417, 0x9, 0x302, 0xc, 0x303, 0x54, 0x55],
            &main
        ),
        "mac_ratio_extra=0.051 scalar_ratio=0.168 mte1_ratio_extra=0.074 mte2_ratio=0.397 \
         fixpipe_ratio=0.301 icache_miss_rate=0.010"
    );

    let block =
        parse_hex_reading("2900d36b00802f000000000000000000060000004b8000000000000000001300131913");
    assert_eq!((block.key, block.scope, block.core), (main.key, Scope::Block, Core::Vector));
}

#[test]
fn decodes_ascend_310b_counters() {
    let record: StarsPmu = parse_hex_record(
        "2800d36b0100000000000000000000000000000000a0000000000000000000009a6e070000000000\
         ffffffffffffffff470d00000000000000000000000000000000000000000000252a050000000000\
         04000000000000009f3402000000000079010000000000000100000000000000b8545c56aa010000\
         930b5d56aa01",
    );
    let reading = record.decode_reading(IdPacking::Folded).unwrap();
    assert_eq!(reading.key, TaskKey { stream: 1, task: 0, context: None });
    assert_eq!((reading.core, reading.counters.cycles), (Core::Cube, 487_066));
    assert_eq!((reading.counters.compute_core_time(1, 1, 1_250_000_000) / 10.0).round(), 38_965.0);
    let events = [0x12c, 0x49, 0x4a, 0x9, 0x302, 0xc, 0xd, 0x303];
    assert_eq!(
        format_metrics(7, "PipelineExecuteUtilization", &events, &reading),
        "vec_exe_ratio=0.007 mac_exe_ratio=0.000 scalar_exe_ratio=0.695 mte1_exe_ratio=0.000 \
         mte2_exe_ratio=0.297 mte3_exe_ratio=0.001 fixpipe_exe_ratio=0.000"
    );
}

#[test]
fn decodes_l2_cache_counters() {
    let record: L2CacheRecord = parse_hex_record(
        "00002f000100000084d60900000000003c4134000000000080992900000000004300000000000000\
         bbd03200000000003733210000000000cd61080000000000b77401",
    );
    assert_eq!((record.stream_id.get(), record.task_id.get()), (47, 1));
    let events = [0xf6, 0xfb, 0xfc, 0xbf, 0x90, 0x91, 0x9c, 0x9d];
    let rates = get_chip(5)
        .l2_events
        .unwrap()
        .compute_rates(&events, &record.event_counts.map(|count| count.get()));
    assert_eq!(rates.hit_rate, None);
    assert_eq!(format!("{:.6}", rates.victim_rate.unwrap()), "0.089309");
}

#[test]
fn decodes_task_track_and_node_basic_info() {
    let task: TaskTrackRecord = parse_hex_record(
        "5a5a881322030000ed6902001800000043fe64adf00600000000220001000000420000000000000053fcb23b8b07100e",
    );
    assert_eq!(task.header.origin.level(), ReportLevel::RUNTIME);
    assert_eq!((task.device_id.get(), task.stream_id.get(), task.task_id.get()), (0, 34, 1));
    assert_eq!(task.geometry(), None);

    let node: NodeBasicRecord = parse_hex_record(
        "5a5a102700000000ed69020000000000ad5464adf006000053fcb23b8b07100e0200000053fcb23b8b07100e14",
    );
    assert_eq!(
        (node.header.origin.level(), node.thread_id()),
        (ReportLevel::NODE, task.thread_id())
    );
    assert_eq!(EngineType(node.engine_type.get()), EngineType::AI_VECTOR_CORE);
    assert_eq!((node.block_count.get(), node.mix_ratio.get(), node.flags.get()), (20, 0, 0));
    // Name, type and kernel are all `div_kernel`.
    assert_eq!([node.name_hash, node.op_type_hash], [task.kernel_name_hash; 2]);
}

#[test]
fn decodes_tensor_info() {
    let info: TensorInfoRecord = parse_hex_record(
        "5a5a10270100000050a20300e8000000db745a56aa0100006c827dce40a836240200000000000000\
         02000000010000000300000004000000000400000000000000000000000000000000000000000000\
         01000000020000000100000001",
    );
    let [input, output] = info.tensors() else { panic!("expected two tensors") };
    assert_eq!((input.role.get(), input.shape().collect()), (0, vec![3, 4, 1024]));
    assert_eq!((output.role.get(), output.shape().collect()), (1, vec![1]));
    for tensor in [input, output] {
        assert_eq!(
            (tensor.data_type(), tensor.format()),
            (TensorDataType::FLOAT16, (TensorFormat::ND, 0))
        );
    }
}

#[test]
fn decodes_context_ids_with_invalid_header_length() {
    let contexts: ContextIdsRecord =
        parse_hex_record("5a5a102704000000f30b0300feff00009f12098a7b070000e01dba35e8a6ad9701");
    assert_eq!(contexts.ids(), [0]);
}

/// msprof exports no flips. The expected stream is the one that ran the capture's kernels.
#[test]
fn decodes_flip_of_destroyed_stream() {
    let track: TsTrackRecord = parse_hex_record("010e2800000000006bed6059780300002200ffff6200ffff");
    let flip = track.decode_flip().unwrap();
    assert_eq!(flip.stream_id, 34);
    assert_eq!([flip.flip_count, flip.task_id], [FlipBody::DESTROYED; 2]);
    assert_eq!(track.decode_step_mark(false), None);
}

/// The expected values are the chip's nominal and idle frequencies.
#[test]
fn decodes_frequency_changes() {
    let batch: PowerChangeBatch = parse_hex_record(
        "0300000000000000112121da242102000807000000000000ff70c0df242102002003000000000000\
         4f181d42252102000807",
    );
    let megahertz: Vec<_> = batch.changes().iter().map(|change| change.value.get()).collect();
    assert_eq!(megahertz, [1800, 800, 1800]);
    assert!(batch.changes().is_sorted_by_key(|change| change.time.get()));
}
