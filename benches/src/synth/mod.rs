//! Writes synthetic dumps, with the core's own record structs.
//!
//! | To write | Use |
//! | --- | --- |
//! | A complete profiling run, of any size | [`scenario`] |
//! | One operation, on host and device | [`DumpWriter::add_kernel`], [`DumpWriter::add_collective`], [`DumpWriter::add_memcpy`], [`DumpWriter::add_step_mark`], [`DumpWriter::add_mstx_range`] |
//! | One record | [`HostWriter`], [`DeviceWriter`] |
//! | Any bytes, to any file | [`HostWriter::append_bytes`], [`DeviceWriter::append_bytes`] |
//!
//! Every time is in nanoseconds from the start of the collection, which is [`START_TIME`] on the wall
//! clock. Times are rounded down to ticks: 10 ns on the host, and on the device one period of
//! [`HardwareConfig::counter_hertz`]. The same calls always give the same bytes.
//!
//! ```
//! use ascprof_benches::synth::{DumpConfig, DumpWriter, KernelSpec};
//!
//! let parent = tempfile::tempdir()?;
//! let mut dump = DumpWriter::create(parent.path(), DumpConfig::new(5))?;
//! dump.add_kernel(&KernelSpec::cube("MatMul_1", "MatMul"), 2, 100_000..140_000);
//! let path = dump.finish()?;
//! let logs = std::fs::read(path.join("device_0/data/stars_soc.data.0.slice_0"))?;
//! assert_eq!(logs.len(), 2 * 64);
//! # Ok::<(), std::io::Error>(())
//! ```

mod collective;
pub mod cpu;
mod device;
mod files;
pub mod graph;
mod host;
pub mod host_system;
mod kernel;
pub mod kfc;
mod mark;
mod metadata;
mod names;
mod pmu;
mod pre_stars;
pub mod runtime;
pub mod scenario;
mod setup;
pub mod system;
mod task;
pub mod torch;
pub mod units;

use std::io;
use std::path::{Path, PathBuf};

use ascprof_core::time::Nanos;

pub use self::collective::{CollectiveSpec, CommunicatorSpec};
pub use self::device::DeviceWriter;
pub use self::host::{HostWriter, Retention};
pub use self::kernel::{KernelSpec, create_tensor};
pub use self::names::Dictionaries;
pub use self::setup::{DumpConfig, HardwareConfig, IdEncoding, MetricConfig};
pub use self::task::{SubmittedTask, TaskType};

/// Wall-clock start time of every synthetic collection: 2026-01-01 00:00:00 UTC.
pub const START_TIME: Nanos = Nanos(1_767_225_600_000_000_000);

/// Default interval between the last record and the end of the collection.
const END_MARGIN_NANOS: u64 = 1_000_000;

/// Writer of one dump. [`DumpWriter::finish`] reports the first failed write.
pub struct DumpWriter {
    /// Writer of the host records.
    pub host: HostWriter,
    setup: DumpConfig,
    path: PathBuf,
    devices: Vec<DeviceWriter>,
    selected_index: usize,
}

impl DumpWriter {
    /// Creates a `PROF_*` directory under `parent`. Its name depends on the rank.
    pub fn create(parent: &Path, setup: DumpConfig) -> io::Result<Self> {
        if setup.device_ids.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "`Setup::devices` is empty"));
        }
        let path =
            parent.join(format!("PROF_000001_20260101000000000_{:08}SYNTHETIC", setup.pid()));
        files::create_directories(parent)?;
        files::create_directory(&path)?;
        let host = HostWriter::create(&path, &setup)?;
        let devices = setup.device_ids.iter().map(|&id| DeviceWriter::create(&path, &setup, id));
        let devices = devices.collect::<io::Result<_>>()?;
        Ok(Self { host, setup, path, devices, selected_index: 0 })
    }

    /// Returns the selected device, which is the first until [`DumpWriter::select_device`] is called.
    pub fn device(&mut self) -> &mut DeviceWriter {
        &mut self.devices[self.selected_index]
    }

    /// Selects device `id` as the target of subsequent operations.
    ///
    /// # Panics
    ///
    /// If `id` is not among [`DumpConfig::device_ids`].
    pub fn select_device(&mut self, id: u16) {
        let index = self.devices.iter().position(|device| device.id == id);
        self.selected_index = index.expect("`id` should be in `Setup::devices`");
    }

    /// Writes the dictionaries and the metadata, and returns the dump's directory.
    pub fn finish(self) -> io::Result<PathBuf> {
        let device_times = self.devices.iter().map(|device| device.latest_time);
        let latest_time = device_times.fold(self.host.latest_time, u64::max);
        let end_time = self.setup.end_time.unwrap_or(latest_time + END_MARGIN_NANOS);
        let host_directory = self.host.finish()?;
        if self.setup.has_host_directory {
            metadata::write_metadata(&host_directory, &self.setup, None, end_time)?;
        } else {
            std::fs::remove_dir_all(host_directory)?;
        }
        for device in self.devices {
            let id = device.id;
            metadata::write_metadata(&device.finish()?, &self.setup, Some(id), end_time)?;
        }
        Ok(self.path)
    }
}

/// Returns the time of record `index` in a series whose records are 10 µs apart.
fn get_sample_time(index: u64) -> u64 {
    10_000 * (index + 1)
}
