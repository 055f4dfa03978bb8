//! Tests of the push interface: chunking, ordering, capacities, statistics and invalid
//! configurations.

use ascprof_core::collector::{
    Channel, Collector, Config, Counting, Error, Kernel, Loss, Sink, Stats,
};
use ascprof_core::pmu::{Core, Metric, PmuReading, Scope};
use ascprof_core::record::NO_ID;
use ascprof_core::record::stars::{
    DispatchInfo, MAGIC, StarsHeader, StarsLog, StarsPmu, stars_type,
};
use ascprof_core::record::track::{StepMarkBody, Tag, TsTrackRecord, track_type};
use ascprof_core::step::{Iteration, Span, Spans};
use ascprof_core::storage::Fixed;
use ascprof_core::task::TaskRun;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use zerocopy::{IntoBytes, transmute};

use crate::split_into_chunks;

const WINDOW: usize = 16;
const PIPE_UTILIZATION: Counting<'_> = Counting {
    group: "PipeUtilization",
    events: &[0x8, 0xa, 0x9, 0xb, 0xc, 0xd, 0x54, 0x55],
    hertz: 1_800_000_000,
};
const CONFIG: Config<'_> =
    Config { platform: 5, expanded_ids: false, cube: PIPE_UTILIZATION, vector: PIPE_UTILIZATION };

#[derive(Debug, PartialEq)]
enum Event {
    Iteration(Iteration, Vec<Span>, Stats),
    Task(TaskRun),
    Kernel(PmuReading, Vec<(Metric, f64)>),
    Loss(Loss, u64),
}

#[derive(Default)]
struct RecordingSink {
    events: Vec<Event>,
}

impl Sink for RecordingSink {
    fn iteration(&mut self, iteration: &Iteration, spans: Spans<'_>, earlier: &Stats) {
        self.events.push(Event::Iteration(*iteration, spans.collect(), *earlier));
    }

    fn task(&mut self, run: &TaskRun) {
        self.events.push(Event::Task(*run));
    }

    fn kernel(&mut self, kernel: &Kernel<'_>) {
        self.events.push(Event::Kernel(*kernel.reading, kernel.metrics().collect()));
    }

    fn loss(&mut self, _: Channel, loss: Loss, amount: u64) {
        self.events.push(Event::Loss(loss, amount));
    }
}

/// Pushes `chunks` to a new collector and finishes `channel`. Asserts that the collector's loss
/// counts equal the amounts passed to the sink.
fn collect_chunks(
    config: &Config<'_>,
    channel: Channel,
    chunks: &[&[u8]],
) -> (Collector, Vec<Event>) {
    let mut collector: Collector = Collector::new(config).unwrap();
    let mut sink = RecordingSink::default();
    for pair in chunks.chunks(2) {
        match *pair {
            [first, second] => collector.push_ring(channel, [first, second], &mut sink),
            _ => collector.push(channel, pair[0], &mut sink),
        }
    }
    collector.finish(channel, &mut sink);
    for loss in Loss::ALL {
        let reported_amounts = sink.events.iter().map(|event| match *event {
            Event::Loss(kind, amount) if kind == loss => amount,
            _ => 0,
        });
        assert_eq!(collector.losses().get(channel, loss), reported_amounts.sum::<u64>());
    }
    (collector, sink.events)
}

fn collect_records(channel: Channel, records: &[Vec<u8>]) -> (Collector, Vec<Event>) {
    collect_chunks(&CONFIG, channel, &[&records.concat()])
}

fn encode_mark(model_id: u64, tag: Tag, time: u64) -> Vec<u8> {
    let body =
        StepMarkBody { model_id: model_id.into(), tag: tag.0.into(), ..StepMarkBody::default() };
    let record = TsTrackRecord {
        kind: track_type::STEP,
        size: (size_of::<TsTrackRecord>() as u16).into(),
        time: time.into(),
        body: transmute!(body),
        ..TsTrackRecord::default()
    };
    record.as_bytes().to_vec()
}

fn build_header(record_type: u8, task_id: u16) -> StarsHeader {
    let packed_ids = u32::from(task_id) << 16;
    StarsHeader {
        bits: u16::from(record_type).into(),
        magic: MAGIC.into(),
        packed_ids: packed_ids.into(),
    }
}

fn encode_log(record_type: u8, task_id: u16, time: u64) -> Vec<u8> {
    let record = StarsLog {
        header: build_header(record_type, task_id),
        time: time.into(),
        ..StarsLog::default()
    };
    record.as_bytes().to_vec()
}

/// Encodes the PMU record of a cube kernel, or of a block on `core`.
fn encode_pmu(record_type: u8, task_id: u16, core: Core, cycles: u64, event_count: u64) -> Vec<u8> {
    let record = StarsPmu {
        header: build_header(record_type, task_id),
        dispatch: DispatchInfo { core: (core == Core::Vector).into(), ..DispatchInfo::default() },
        cycles: cycles.into(),
        event_counts: [event_count.into(); 8],
        ..StarsPmu::default()
    };
    record.as_bytes().to_vec()
}

fn generate_tag() -> impl Strategy<Value = Tag> {
    select(&[0, 1, 2, 3, 4, 10000, 10001, 20000, 20001, 60000, 60001]).prop_map(Tag)
}

fn generate_u64() -> impl Strategy<Value = u64> {
    prop_oneof![0..1000u64, any::<u64>()]
}

/// Generates a stream of `record` values with occasional random bytes between them.
fn generate_stream(
    channel: Channel,
    record: BoxedStrategy<Vec<u8>>,
) -> impl Strategy<Value = (Channel, Vec<u8>)> {
    let segment = prop_oneof![20 => record, 1 => vec(any::<u8>(), 0..150)];
    vec(segment, 0..120).prop_map(move |segments| (channel, segments.concat()))
}

/// Generates the stream of any channel. It uses few distinct ids, so that records match each other.
fn generate_channel_stream() -> impl Strategy<Value = (Channel, Vec<u8>)> {
    let marks = (0..6u64, generate_tag(), generate_u64())
        .prop_map(|(model_id, tag, time)| encode_mark(model_id, tag, time));
    let logs = (0..2u8, 0..4u16, generate_u64())
        .prop_map(|(record_type, task_id, time)| encode_log(record_type, task_id, time));
    let record_types = select(&[stars_type::PMU, stars_type::BLOCK_PMU, stars_type::PMU_V6]);
    let cores = select(&[Core::Cube, Core::Vector]);
    let pmu_records = (record_types, 0..12u16, cores, generate_u64(), generate_u64()).prop_map(
        |(record_type, task_id, core, cycles, event_count)| {
            encode_pmu(record_type, task_id, core, cycles, event_count)
        },
    );
    prop_oneof![
        generate_stream(Channel::Steps, marks.boxed()),
        generate_stream(Channel::Tasks, logs.boxed()),
        generate_stream(Channel::Counters, pmu_records.boxed()),
    ]
}

proptest! {
    #[test]
    fn results_are_independent_of_chunk_boundaries(
        (channel, bytes) in generate_channel_stream(),
        boundaries in vec(any::<Index>(), 0..40),
        platform in select(&[5u64, 15]),
    ) {
        let config = if platform == 5 { CONFIG } else { Config { platform, ..Config::default() } };
        let (_, expected) = collect_chunks(&config, channel, &[&bytes]);
        for chunks in [split_into_chunks(&bytes, &boundaries), bytes.chunks(1).collect()] {
            let (_, events) = collect_chunks(&config, channel, &chunks);
            prop_assert_eq!(&events, &expected);
        }
    }

    #[test]
    fn results_are_independent_of_mark_order_within_window(
        marks in vec((0..3u64, generate_tag(), 0..=WINDOW), 0..200),
    ) {
        let mut sorted = Vec::new();
        let mut arrival_keys = Vec::new();
        for (index, &(model_id, tag, delay)) in marks.iter().enumerate() {
            sorted.push(encode_mark(model_id, tag, index as u64));
            arrival_keys.push(index + delay);
        }
        // Each mark arrives after at most `WINDOW` later ones.
        let mut arrival_order: Vec<_> = (0..marks.len()).rev().collect();
        arrival_order.sort_by_key(|&index| arrival_keys[index]);
        let shuffled: Vec<_> = arrival_order.iter().map(|&index| sorted[index].clone()).collect();
        let (_, expected) = collect_records(Channel::Steps, &sorted);
        let (_, events) = collect_records(Channel::Steps, &shuffled);
        prop_assert_eq!(events, expected);
    }
}

#[test]
fn counts_mark_that_is_too_late_for_window() {
    for (later_mark_count, expected) in [(WINDOW, 0), (WINDOW + 1, 1)] {
        let times = (1..=later_mark_count as u64).chain([0]);
        let marks: Vec<_> = times.map(|time| encode_mark(1, Tag::ITERATION_END, time)).collect();
        let (collector, _) = collect_records(Channel::Steps, &marks);
        assert_eq!(collector.losses().get(Channel::Steps, Loss::Late), expected);
    }
}

#[test]
fn ignores_duplicate_mark() {
    let ends = [10, 10].map(|time| encode_mark(1, Tag::ITERATION_END, time));
    let (collector, _) =
        collect_records(Channel::Steps, &[encode_mark(1, Tag::MODEL_START, 0), ends.concat()]);
    assert_eq!(collector.iteration_stats(1).count, 1);
}

#[test]
fn buffers_marks_until_flush_unless_window_is_zero() {
    let bytes = [encode_mark(1, Tag::MODEL_START, 10), encode_mark(1, Tag::MODEL_END, 30)].concat();
    let mut collector: Collector = Collector::new(&CONFIG).unwrap();
    let mut sink = RecordingSink::default();
    collector.push(Channel::Steps, &bytes, &mut sink);
    assert_eq!(sink.events, []);
    collector.flush(&mut sink);
    let [Event::Iteration(iteration, ..)] = sink.events[..] else { panic!("{:?}", sink.events) };
    assert_eq!(iteration.duration(), 20);

    let mut windowless_collector = Collector::<Fixed, 0>::new(&CONFIG).unwrap();
    let mut windowless_sink = RecordingSink::default();
    windowless_collector.push(Channel::Steps, &bytes, &mut windowless_sink);
    assert_eq!(windowless_sink.events, sink.events);
}

#[test]
fn accumulates_statistics_per_model() {
    let framework_id = u64::from(NO_ID);
    let mut marks =
        vec![encode_mark(framework_id, Tag::STEP_START, 0), encode_mark(1, Tag::MODEL_START, 0)];
    marks.extend([30, 40, 120].map(|time| encode_mark(1, Tag::ITERATION_END, time)));
    marks.push(encode_mark(framework_id, Tag::STEP_END, 125));
    let (collector, events) = collect_records(Channel::Steps, &marks);
    let Event::Iteration(_, _, earlier) = events[2] else { panic!("{events:?}") };
    assert_eq!(earlier, Stats { count: 2, min: 10, max: 30, total: 40 });
    assert_eq!(collector.iteration_stats(1), Stats { count: 3, min: 10, max: 80, total: 120 });
    assert_eq!(collector.iteration_stats(1).mean(), 40.0);
    assert_eq!(collector.iteration_stats(framework_id).max, 125);
    assert_eq!(collector.iteration_stats(2).mean(), 0.0);
    assert!(collector.losses().is_empty());
}

#[test]
fn reports_loss_when_model_capacity_is_exceeded() {
    let marks: Vec<_> = (0..5).map(|model| encode_mark(model, Tag::MODEL_START, model)).collect();
    let (_, events) = collect_records(Channel::Steps, &marks);
    assert_eq!(events, [Event::Loss(Loss::Capacity, 1)]);
}

#[test]
fn evicts_oldest_unpaired_logs_when_capacity_is_exceeded() {
    let mut logs: Vec<_> =
        (0..130).map(|task| encode_log(stars_type::TASK_START, task, 5)).collect();
    logs.extend([
        encode_log(stars_type::TASK_END, 129, 12),
        encode_log(stars_type::TASK_END, 2, 25),
        vec![0; 9],
    ]);
    let (collector, _) = collect_records(Channel::Tasks, &logs);
    assert_eq!(collector.task_stats(), Stats { count: 2, min: 7, max: 20, total: 27 });
    let counts = Loss::ALL.map(|loss| collector.losses().get(Channel::Tasks, loss));
    assert_eq!(counts, [9, 0, 126, 2]);
}

#[test]
fn sums_blocks_on_secondary_core_type() {
    let records = [
        encode_pmu(stars_type::BLOCK_PMU, 1, Core::Vector, 100, 10),
        encode_pmu(stars_type::BLOCK_PMU, 1, Core::Cube, 80, 40),
        encode_pmu(stars_type::BLOCK_PMU, 2, Core::Vector, 1, 1),
        encode_pmu(stars_type::BLOCK_PMU, 1, Core::Vector, 300, 90),
        encode_pmu(stars_type::PMU, 1, Core::Cube, 80, 40),
    ];
    let (_, events) = collect_records(Channel::Counters, &records);
    let [Event::Kernel(main, cube), Event::Kernel(other, vector), Event::Loss(Loss::Unpaired, 1)] =
        &events[..]
    else {
        panic!("{events:?}")
    };
    assert_eq!(
        (main.scope, other.scope, other.counters.cycles),
        (Scope::Main, Scope::Secondary, 400)
    );
    assert_eq!((cube[0], vector[0]), ((Metric::MacRatio, 0.5), (Metric::VecRatio, 0.25)));
}

#[test]
fn reports_loss_when_block_sum_capacity_is_exceeded() {
    let blocks: Vec<_> =
        (0..17).map(|id| encode_pmu(stars_type::BLOCK_PMU, id, Core::Vector, 1, 1)).collect();
    let (_, events) = collect_records(Channel::Counters, &blocks);
    assert_eq!(events, [Event::Loss(Loss::Capacity, 1), Event::Loss(Loss::Unpaired, 16)]);
}

#[test]
fn rejects_invalid_configurations() {
    for (config, expected) in [
        (Config { platform: 6, ..CONFIG }, Error::Platform),
        (Config { platform: 0, ..CONFIG }, Error::Scheduler),
        (Config { cube: Counting { group: "Pipes", ..PIPE_UTILIZATION }, ..CONFIG }, Error::Group),
        (
            Config { cube: Counting { group: "Memory", ..PIPE_UTILIZATION }, ..CONFIG },
            Error::Events,
        ),
        (
            Config { cube: Counting { events: &[0x9; 11], ..PIPE_UTILIZATION }, ..CONFIG },
            Error::Events,
        ),
    ] {
        assert_eq!(<Collector>::new(&config).err(), Some(expected));
    }
}

#[test]
fn default_collector_fits_in_16_kib() {
    assert!(size_of::<Collector>() <= 16 << 10, "{}", size_of::<Collector>());
}
