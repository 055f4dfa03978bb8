//! One large dump for each source that needs no task linking.

mod others;

use std::io;
use std::path::{Path, PathBuf};

use ascprof_benches::synth::scenario::EagerScenario;
use ascprof_benches::synth::{
    DumpConfig, DumpWriter, cpu, graph, host_system, runtime, system, units,
};
use ascprof_core::record::torch::TorchRelease;

use crate::baseline::measure_directory_size;
use crate::dumps::DumpGenerator;

/// msprof reads only one slice of these sources, so they are written as a single slice.
const SINGLE_SLICE_SOURCES: &[&str] = &["dp", "dvpp", "dvpp_310", "host_disk", "roce"];

/// The number of samples in the dump that calibrates the size of a sample.
const CALIBRATION_SAMPLE_COUNT: u64 = 2000;

/// The names of the PyTorch captures in the layouts of [`TorchRelease::ALL`].
const TORCH_NAMES: [&str; TorchRelease::ALL.len()] =
    ["torch/6.0.rc1", "torch/6.0.rc2", "torch/6.0.rc3", "torch/6.0.0", "torch/7.1.0"];

/// The approximate number of operators in a megabyte of such a capture.
const OPERATORS_PER_MEGABYTE: u64 = 650;

/// Writes the given number of samples of the named source.
type WriteSource = fn(&mut DumpWriter, &str, u64);

/// Lists the generators of one dump of about `megabytes` for each source.
pub fn list_generators(megabytes: u64) -> Vec<DumpGenerator> {
    let mut generators = Vec::new();
    // The voltage sampler writes one entry per batch, so `others` replaces it.
    for sampler in system::SAMPLERS.iter().filter(|sampler| sampler.name != "voltage") {
        generators.push(create_generator(
            sampler.name,
            megabytes,
            sampler.create_config(),
            |dump, count| sampler.write_samples(dump, count),
        ));
    }
    let families: [(_, WriteSource); 5] = [
        (cpu::SOURCES, cpu::write_source),
        (graph::SOURCES, graph::write_source),
        (host_system::SOURCES, host_system::write_source),
        (runtime::SOURCES, runtime::write_source),
        (units::SOURCES, units::write_source),
    ];
    for (sources, write_source) in families {
        for &(name, platform) in sources {
            let setup = DumpConfig::new(platform);
            generators.push(create_generator(name, megabytes, setup, move |dump, count| {
                write_source(dump, name, count)
            }));
        }
    }
    for &(name, create_setup, write_sample) in others::SOURCES {
        generators.push(create_generator(name, megabytes, create_setup(), move |dump, count| {
            for index in 0..count {
                write_sample(dump, index);
            }
        }));
    }
    for (name, release) in TORCH_NAMES.into_iter().zip(TorchRelease::ALL) {
        let scenario =
            EagerScenario { release, operator_count: 1 + megabytes * OPERATORS_PER_MEGABYTE };
        generators.push(DumpGenerator::new(name, move |parent| {
            scenario.write_capture(parent, DumpConfig::new(5))
        }));
    }
    generators
}

/// Creates a generator that scales its sample count, at least 1, to a dump of about `megabytes`.
fn create_generator(
    name: &'static str,
    megabytes: u64,
    mut setup: DumpConfig,
    write_samples: impl Fn(&mut DumpWriter, u64) + 'static,
) -> DumpGenerator {
    if SINGLE_SLICE_SOURCES.contains(&name) {
        setup.slice_bytes = usize::MAX;
    }
    DumpGenerator::new(name, move |parent| {
        let calibration_directory = tempfile::tempdir()?;
        write_dump(calibration_directory.path(), &setup, CALIBRATION_SAMPLE_COUNT, &write_samples)?;
        let calibration_size = measure_directory_size(calibration_directory.path())?;
        let sample_count = megabytes * 1_000_000 * CALIBRATION_SAMPLE_COUNT / calibration_size;
        write_dump(parent, &setup, sample_count.max(1), &write_samples)
    })
}

fn write_dump(
    parent: &Path,
    setup: &DumpConfig,
    sample_count: u64,
    write_samples: impl Fn(&mut DumpWriter, u64),
) -> io::Result<PathBuf> {
    let mut dump = DumpWriter::create(parent, setup.clone())?;
    write_samples(&mut dump, sample_count);
    dump.finish()
}
