//! Throughput of the push interface, compared with a checksum over the same bytes.

mod input;

use std::hint::black_box;

use ascprof_benches::synth::scenario::StepMarkScenario;
use ascprof_benches::synth::{self, DumpConfig, DumpWriter, MetricConfig};
use ascprof_core::collector::{Channel, Collector, Config, Counting, Kernel, Sink, Stats};
use ascprof_core::step::{Iteration, Spans};
use ascprof_core::task::TaskRun;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

use self::input::{CHUNK_BYTES, generate_device_file, generate_training_file};

/// Consumes every span and every metric, so that none is optimized away.
struct BlackBoxSink;

impl Sink for BlackBoxSink {
    fn iteration(&mut self, iteration: &Iteration, spans: Spans<'_>, earlier: &Stats) {
        black_box((iteration, spans.map(black_box).count(), earlier));
    }

    fn task(&mut self, run: &TaskRun) {
        black_box(run);
    }

    fn kernel(&mut self, kernel: &Kernel<'_>) {
        black_box(kernel.reading);
        for (_, value) in kernel.metrics() {
            black_box(value);
        }
    }
}

fn bench_channel(criterion: &mut Criterion, name: &str, channel: Channel, bytes: &[u8]) {
    let MetricConfig { cube, vector } = DumpConfig::new(5).metrics.unwrap();
    let [cube, vector] =
        [&cube, &vector].map(|(group, events)| Counting { group, events, hertz: 1_800_000_000 });
    let config = Config { platform: 5, expanded_ids: false, cube, vector };

    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::BytesDecimal(bytes.len() as u64));
    group.bench_function("push", |bencher| {
        bencher.iter(|| {
            let mut collector: Collector = Collector::new(black_box(&config)).unwrap();
            for chunk in bytes.chunks(CHUNK_BYTES) {
                collector.push(black_box(channel), chunk, &mut BlackBoxSink);
            }
            collector.finish(channel, &mut BlackBoxSink);
            assert!(collector.losses().is_empty());
        });
    });
    group.bench_function("plain_pass", |bencher| {
        bencher.iter(|| {
            let words = black_box(bytes).as_chunks().0.iter();
            words.map(|word| u64::from_le_bytes(*word)).fold(0, u64::wrapping_add)
        });
    });
}

fn bench_collector(criterion: &mut Criterion) {
    let steps = StepMarkScenario { step_count: 10_000, seed: 0 };
    let marks = generate_device_file("ts_track", |parent, setup| steps.write_dump(parent, setup));
    bench_channel(criterion, "iterations", Channel::Steps, &marks);
    bench_channel(criterion, "tasks", Channel::Tasks, &generate_training_file("stars_soc"));

    // The worst case: there are no block records, so ratios are computed for every record.
    let counters = generate_device_file("ffts_profile", |parent, setup| {
        let mut dump = DumpWriter::create(parent, setup)?;
        let kernels =
            [synth::KernelSpec::cube("a", "MatMul"), synth::KernelSpec::vector("b", "Add")];
        for (kernel, slot) in kernels.iter().cycle().zip(1..30_000) {
            dump.add_kernel(kernel, 2, slot * 100_000..slot * 100_000 + 40_000);
        }
        dump.finish()
    });
    bench_channel(criterion, "ratios", Channel::Counters, &counters);
    bench_channel(
        criterion,
        "ratios_with_mix_kernels",
        Channel::Counters,
        &generate_training_file("ffts_profile"),
    );
}

criterion_group!(benches, bench_collector);
criterion_main!(benches);
