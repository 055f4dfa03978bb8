//! The metadata of a process and of its devices.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Identifies a device within a job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceOrigin {
    /// The rank, if the input records one.
    pub rank: Option<u32>,
    /// The device id.
    pub device: u16,
    /// The path of the input.
    pub path: String,
    /// The name of the chip.
    pub chip: Option<String>,
}

impl fmt::Display for DeviceOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rank {
            Some(rank) => write!(f, "rank {rank}"),
            None => write!(f, "device {}", self.device),
        }
    }
}

/// What an input records about its process. An unrecorded field is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessInfo {
    /// The name of the machine.
    pub host_name: Option<String>,
    /// The start of collection, in nanoseconds since the Unix epoch.
    pub start_ns: Option<i64>,
    /// The end of collection.
    pub end_ns: Option<i64>,
    /// The number of ranks in the job.
    pub world_size: Option<u32>,
    /// The communicators that the process belongs to, by name.
    pub parallel_groups: BTreeMap<String, ParallelGroup>,
    /// The names of communicators by the decimal hash in their rows, if the input has a dictionary.
    pub communicator_names: BTreeMap<String, String>,
    /// The environment variables that torch_npu recorded and that were set.
    pub environment: BTreeMap<String, String>,
}

/// A communicator, as `profiler_metadata.json` describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct ParallelGroup {
    /// Its role, such as `tp`, `pp` or `dp_cp`.
    pub group_name: String,
    /// The job-wide rank of each member, by its rank in the communicator.
    pub global_ranks: Vec<u32>,
}

/// Returns the hash by which CANN identifies the communicator `name`.
fn hash_communicator_name(name: &str) -> u64 {
    let [high, low] = [29u32, 131].map(|factor| {
        name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(factor).wrapping_add(byte.into()))
    });
    u64::from(high) << 32 | u64::from(low)
}

impl ProcessInfo {
    /// Returns the entry of `parallel_groups` whose name has the decimal `hash`.
    pub fn find_parallel_group(&self, hash: &str) -> Option<&ParallelGroup> {
        if let Some(name) = self.communicator_names.get(hash) {
            return self.parallel_groups.get(name);
        }
        let hash: u64 = hash.parse().ok()?;
        let mut groups = self.parallel_groups.iter();
        groups.find(|(name, _)| hash_communicator_name(name) == hash).map(|(_, group)| group)
    }

    /// Adds the member `name` of `profiler_metadata.json` or of the database's `META_DATA`.
    /// Ignores an unknown name and a `value` of another form.
    pub fn add_torch_metadata(&mut self, name: &str, value: &Value) {
        match name {
            "distributed_args" => {
                self.world_size = u32::deserialize(&value["world_size"]).ok();
            }
            "parallel_group_info" => {
                self.parallel_groups = BTreeMap::deserialize(value).unwrap_or_default();
            }
            "ENV_VARIABLES" => {
                self.environment = BTreeMap::deserialize(value).unwrap_or_default();
                self.environment.retain(|_, value| !value.is_empty());
            }
            _ => {}
        }
    }
}

/// What an input records about the hardware of a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceSpec {
    /// The `platform_version` of `info.json`.
    pub platform: Option<u8>,
    /// The number of cube cores.
    pub cube_core_count: Option<u32>,
    /// The number of vector cores.
    pub vector_core_count: Option<u32>,
    /// The nominal frequency of the cores.
    pub megahertz: Option<u32>,
}
