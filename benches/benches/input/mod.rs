//! The bytes that the core's benchmarks decode.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::scenario::TrainingScenario;

/// Not a multiple of any record size, so that records span chunk boundaries.
pub const CHUNK_BYTES: usize = 65_537;

/// Writes a scenario for Ascend 910B with `write`, and returns the bytes of the device file `name`.
pub fn generate_device_file(
    name: &str,
    write: impl FnOnce(&Path, DumpConfig) -> io::Result<PathBuf>,
) -> Vec<u8> {
    let parent = tempfile::tempdir().unwrap();
    let dump =
        write(parent.path(), DumpConfig { slice_bytes: usize::MAX, ..DumpConfig::new(5) }).unwrap();
    fs::read(dump.join(format!("device_0/data/{name}.data.0.slice_0"))).unwrap()
}

pub fn generate_training_file(name: &str) -> Vec<u8> {
    let training =
        TrainingScenario { step_count: 40, layer_count: 32, ..TrainingScenario::default() };
    generate_device_file(name, |parent, setup| training.write_dump(parent, setup))
}
