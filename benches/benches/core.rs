//! The throughput of the core: decoding, the step machine and the PMU formulas.

mod input;

use std::hint::black_box;

use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::scenario;
use ascprof_core::frame::{Framer, Record};
use ascprof_core::pmu::{MetricPlan, PmuRecord};
use ascprof_core::record::stars::{LogRecord, StarsLog, StarsPmu};
use ascprof_core::record::track::TsTrackRecord;
use ascprof_core::step::Steps;
use ascprof_core::storage::Fixed;
use ascprof_core::task::IdPacking;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

use self::input::{CHUNK_BYTES, generate_device_file, generate_training_file};

fn visit_records<R: Record>(bytes: &[u8], mut visit: impl FnMut(&R)) {
    let mut framer = Framer::default();
    for chunk in bytes.chunks(CHUNK_BYTES) {
        framer.push(chunk, |frame| {
            for record in frame.records() {
                visit(record);
            }
        });
    }
}

fn bench_decoder<R: Record, T>(
    criterion: &mut Criterion,
    name: &str,
    bytes: &[u8],
    decode: impl Fn(&R, IdPacking) -> T,
) {
    let mut group = criterion.benchmark_group("decode");
    group.throughput(Throughput::Bytes(bytes.len() as u64));
    group.bench_function(name, |bencher| {
        let packing = black_box(IdPacking::Expanded);
        bencher.iter(|| visit_records(bytes, |record| drop(black_box(decode(record, packing)))));
    });
}

fn bench_decoders(criterion: &mut Criterion) {
    let logs = generate_training_file("stars_soc");
    bench_decoder(criterion, "logs", &logs, StarsLog::decode_log);
    bench_decoder(
        criterion,
        "counters",
        &generate_training_file("ffts_profile"),
        StarsPmu::decode_reading,
    );
    bench_decoder(criterion, "damage", &vec![0xff; logs.len()], StarsLog::decode_log);
}

fn bench_step_machine(criterion: &mut Criterion) {
    let scenario = scenario::StepMarkScenario { step_count: 10_000, seed: 0 };
    let bytes =
        generate_device_file("ts_track", |parent, setup| scenario.write_dump(parent, setup));
    let mut marks = Vec::new();
    visit_records(&bytes, |track: &TsTrackRecord| marks.extend(track.decode_step_mark(false)));

    let mut group = criterion.benchmark_group("steps");
    group.throughput(Throughput::Elements(marks.len() as u64));
    group.bench_function("marks", |bencher| {
        bencher.iter(|| {
            let mut steps = Steps::<Fixed>::default();
            for mark in &marks {
                steps.push(mark, |iteration, spans| {
                    black_box((iteration, spans.count()));
                });
            }
        });
    });
}

fn bench_formulas(criterion: &mut Criterion) {
    let mut readings = Vec::new();
    visit_records(&generate_training_file("ffts_profile"), |pmu: &StarsPmu| {
        readings.extend(pmu.decode_reading(IdPacking::Folded))
    });
    let DumpConfig { chip, metrics, .. } = DumpConfig::new(5);
    let (name, events) = metrics.unwrap().cube;
    let hertz = black_box(1_800_000_000);
    let plan = MetricPlan::new(chip.pmu, &name, &events, hertz);

    let mut group = criterion.benchmark_group("formulas");
    group.throughput(Throughput::Elements(readings.len() as u64));
    group.bench_function("pipe_utilization", |bencher| {
        bencher.iter(|| {
            for reading in &readings {
                black_box(reading.counters.compute_core_time(black_box(8), 24, hertz));
                for term in plan.terms() {
                    black_box(term.evaluate(&reading.counters));
                }
            }
        });
    });
}

criterion_group!(benches, bench_decoders, bench_step_machine, bench_formulas);
criterion_main!(benches);
