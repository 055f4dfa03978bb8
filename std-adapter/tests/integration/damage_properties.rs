//! Properties that hold for any kernels, any slice size and any single damaged region.

use crate::common::{Fixture, create_exact_setup};
use ascprof_benches::synth::{DumpConfig, KernelSpec, create_tensor};
use ascprof_core::code::TensorDataType;
use ascprof_std::Profile;
use ascprof_std::damage::Loss;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// The files that contribute to an `op_summary` row: path, record size and records per kernel.
const FILES: &[(&str, usize, usize)] = &[
    ("device_0/data/stars_soc.data.0.slice_0", 64, 2),
    ("device_0/data/ffts_profile.data.0.slice_0", 128, 1),
    ("host/data/aging.compact.task_track.slice_0", 64, 1),
    ("host/data/aging.compact.node_basic_info.slice_0", 64, 1),
    ("host/data/aging.additional.tensor_info.slice_0", 256, 1),
    ("host/data/aging.api_event.data.slice_0", 40, 1),
];

#[derive(Clone, Copy, Debug, PartialEq)]
struct KernelParameters {
    stream: u16,
    blocks: u16,
    duration_ns: u64,
}

fn generate_kernels() -> impl Strategy<Value = Vec<KernelParameters>> {
    let kernel = (1..4u16, 1..48u16, 1_000..50_000u64)
        .prop_map(|(stream, blocks, duration_ns)| KernelParameters { stream, blocks, duration_ns });
    vec(kernel, 12..30)
}

fn write_dump(setup: DumpConfig, specs: &[KernelParameters]) -> Fixture {
    Fixture::new(setup, |dump| {
        for (number, &KernelParameters { stream, blocks, duration_ns }) in (1..).zip(specs) {
            let name = format!("Add_{number}");
            let start_time = 100_000 * u64::from(number);
            let inputs = [create_tensor(TensorDataType::FLOAT16, &[number, 8])];
            let kernel = KernelSpec {
                block_count: blocks,
                inputs: &inputs,
                ..KernelSpec::vector(&name, "Add")
            };
            dump.add_kernel(&kernel, stream, start_time..start_time + duration_ns);
        }
    })
}

/// Formats all fields of each kernel, at the index of its `KernelParameters`.
fn describe_kernels(profile: &Profile, kernel_count: usize) -> Vec<Option<String>> {
    let mut descriptions = vec![None; kernel_count];
    for kernel in profile.view().kernels() {
        let inputs = kernel.operator().and_then(|operator| operator.inputs);
        let shapes = inputs.map(|inputs| &profile.strings()[inputs.shapes]);
        let host = (kernel.name(), kernel.op_type(), kernel.launched());
        let device = (kernel.stream(), kernel.task_id(), kernel.times(), kernel.counters());
        let index =
            kernel.times().start.duration_since(ascprof_benches::synth::START_TIME) / 100_000 - 1;
        descriptions[index as usize] = Some(format!("{host:?} {shapes:?} {device:?}"));
    }
    descriptions
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 100,
        ..ProptestConfig::default()
    })]

    #[test]
    fn reads_written_kernels(specs in generate_kernels(), platform in select(&[1u8, 4, 5, 7, 15][..])) {
        let profile = write_dump(create_exact_setup(platform), &specs).profile();
        prop_assert_eq!(profile.damage(), []);
        let mut actual = Vec::new();
        for kernel in profile.view().kernels() {
            let spec = KernelParameters {
                stream: kernel.stream(),
                blocks: kernel.operator().unwrap().blocks as u16,
                duration_ns: kernel.duration() as u64,
            };
            actual.push((kernel.name().unwrap().to_owned(), spec));
        }
        let names = (1..).map(|number| format!("Add_{number}"));
        prop_assert_eq!(actual, names.zip(specs).collect::<Vec<_>>());
    }

    #[test]
    fn ignores_slice_boundaries(specs in generate_kernels(), slice_bytes in 30..2000usize, done_markers: bool) {
        let unsliced = write_dump(create_exact_setup(5), &specs).profile();
        let setup = DumpConfig { slice_bytes, splits_records: true, has_done_markers: done_markers, ..create_exact_setup(5) };
        let sliced = write_dump(setup, &specs).profile();
        prop_assert_eq!(sliced.damage(), []);
        prop_assert_eq!(
            describe_kernels(&sliced, specs.len()),
            describe_kernels(&unsliced, specs.len())
        );
    }

    /// Inserts, removes or overwrites bytes, in a way that moves or destroys a marker.
    #[test]
    fn loses_only_records_in_damaged_region(
        specs in generate_kernels(),
        (name, size, records_per_kernel) in select(FILES),
        position: Index,
        removed_length in prop_oneof![Just(0), 1..300usize],
        noise in prop_oneof![Just(Vec::new()), vec(any::<u8>(), 1..300)],
    ) {
        let fixture = write_dump(DumpConfig { has_done_markers: false, ..create_exact_setup(5) }, &specs);
        let expected = describe_kernels(&fixture.profile(), specs.len());
        let file = fixture.path.join(name);
        let mut bytes = std::fs::read(&file).unwrap();
        prop_assert_eq!(bytes.len(), specs.len() * size * records_per_kernel);
        // A change of a few bytes in the last record is indistinguishable from truncation.
        let start = position.index(bytes.len() - size);
        let region = start..bytes.len().min(start + removed_length);
        prop_assume!(noise.len() % size != region.len() % size || noise.len() >= size + 4);
        bytes.splice(region.clone(), noise);
        std::fs::write(&file, bytes).unwrap();

        let profile = fixture.profile();
        let skipped = profile.damage().iter().find(|damage| damage.loss == Loss::SkippedBytes);
        prop_assert_eq!(skipped.map(|damage| &damage.file), Some(&file));
        prop_assert!(skipped.unwrap().offset.abs_diff(start as u64) <= 2 * size as u64);
        // A record is kept only if the marker in the first 4 bytes of its successor is intact.
        let kernel_size = size * records_per_kernel;
        let affected = start.saturating_sub(4) / kernel_size..region.end.div_ceil(kernel_size);
        for (index, actual) in describe_kernels(&profile, specs.len()).iter().enumerate() {
            if !affected.contains(&index) {
                prop_assert_eq!(actual, &expected[index], "kernel {}", index);
            }
        }
    }
}
