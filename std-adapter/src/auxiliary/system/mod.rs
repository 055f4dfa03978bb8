//! The device's samplers of memory, buses and networks.
//!
//! Each reader decodes its records or lines into a [`Sampler`](super::sampler::Sampler), and
//! declares its outputs as functions of one sample.

pub(super) mod dvpp;
pub(super) mod interconnect;
pub(super) mod llc;
pub(super) mod memory;
pub(super) mod memory_bandwidth;
pub(super) mod network;
pub(super) mod qos;
mod sio;
pub(super) mod soc;
pub(super) mod soc_pmu;
pub(super) mod voltage;

use ascprof_core::time::Nanos;

use crate::dump::ResultDirectory;

/// The sort indices of the timeline's processes. Those below 34 are msprof's.
mod sort_index {
    pub const FREQUENCY: u32 = 15;
    pub const MEMORY: u32 = 17;
    pub const DDR: u32 = 18;
    pub const ACCELERATORS: u32 = 19;
    pub const HCCS: u32 = 20;
    pub const NIC: u32 = 21;
    pub const ROCE: u32 = 22;
    pub const PCIE: u32 = 23;
    pub const HBM: u32 = 24;
    pub const SOC: u32 = 25;
    pub const TRANSFERS: u32 = 26;
    pub const LLC: u32 = 27;
    pub const SIO: u32 = 28;
    pub const QOS: u32 = 29;
    pub const UB: u32 = 33;
    pub const VOLTAGE: u32 = 61;
    pub const LLC_AI_CPU: u32 = 62;
    pub const LLC_CONTROL_CPU: u32 = 63;
    /// The first of 256 indices.
    pub const DVPP: u32 = 64;
}

/// Returns the time from which samplers with relative timestamps count.
fn get_time_origin(directory: &ResultDirectory) -> Nanos {
    directory.clock.convert_timestamp(directory.clock.anchor())
}

/// Returns whether `version` in `info.json` selects the second record layouts.
fn has_v2_layout(directory: &ResultDirectory) -> bool {
    directory.info.get_text("version").as_deref() == Some("2.0")
}
