//! Parses the file of msprof's `--reports` option, which selects timeline layers.

use std::collections::BTreeSet;
use std::path::Path;

use crate::base::{Error, Result};
use crate::dump::MetadataDocument;
use crate::timeline::Track;

/// Each key of the file, with the name prefixes of its processes.
const LAYER_KEYS: &[(&str, &[&str])] = &[
    ("acc_pmu", &["Acc PMU"]),
    ("ascend", &["Ascend Hardware"]),
    ("biu_perf", &["Biu Perf", "biu_group", "aic_core", "aiv0_core", "aiv1_core"]),
    ("block_detail", &["Block Detail"]),
    ("cann", &["CANN"]),
    ("ccu", &["CCU"]),
    ("communication", &["Communication"]),
    ("cpu_usage", &["CPU Usage"]),
    ("ddr", &["DDR"]),
    ("disk_usage", &["Disk Usage"]),
    ("dpu", &["DPU"]),
    ("freq", &["AI Core Freq"]),
    ("fusion_task", &["Fusion Task"]),
    ("hbm", &["HBM"]),
    ("hccs", &["HCCS"]),
    ("llc", &["LLC"]),
    ("memory_usage", &["Memory Usage"]),
    ("network_usage", &["Network Usage"]),
    ("nic", &["NIC"]),
    ("npu_mem", &["NPU MEM"]),
    ("os_runtime_api", &["OS Runtime API"]),
    ("overlap_analyse", &["Overlap Analysis"]),
    ("pcie", &["PCIe"]),
    ("qos", &["QoS"]),
    ("roce", &["RoCE"]),
    ("sio", &["SIO"]),
    ("stars_chip_trans", &["Stars Chip Trans"]),
    ("stars_soc", &["Stars Soc Info"]),
    ("ub", &["Ub"]),
];

/// msprof's other keys. Those of the steps and marks select tracks, and the rest have no effect.
const OTHER_KEYS: &[&str] = &[
    "cpu_freq",
    "cpu_usage",
    "device_tx",
    "disk_usage",
    "dvpp",
    "fusion_task",
    "memory_usage",
    "msproftx",
    "network_usage",
    "os_runtime_api",
    "step_trace",
];

/// The top-level keys of msprof's file. Only the first has an effect.
const SECTION_KEYS: [&str; 3] = ["json_process", "csv_process", "db_process"];

/// The enabled layers of a JSON timeline. A layer that has no key is always enabled.
#[derive(Clone, Debug)]
pub struct Layers {
    enabled_keys: Vec<String>,
}

impl Layers {
    /// Reads a file such as `{"json_process": {"ascend": true, "cann": false}}`. As in msprof, a
    /// layer whose key is absent is disabled.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let document = MetadataDocument::read_json(path.into())?;
        let flags = document.root().get("json_process").and_then(|value| value.as_object());
        let flags = flags.ok_or_else(|| Error::new(path, "no `json_process` object"))?;
        let sections = document.root().as_object().into_iter().flat_map(|object| object.keys());
        check_keys(path, sections, SECTION_KEYS.into())?;
        let layer_keys = LAYER_KEYS.iter().map(|&(key, _)| key).chain(OTHER_KEYS.iter().copied());
        check_keys(path, flags.keys(), layer_keys.collect())?;
        let mut enabled_keys = Vec::new();
        for (key, flag) in flags {
            match flag.as_bool() {
                Some(true) => enabled_keys.push(key.clone()),
                Some(false) => {}
                None => return Err(Error::new(path, format!("`{key}` is neither true nor false"))),
            }
        }
        Ok(Self { enabled_keys })
    }

    /// Lists the keys of those of `tracks` that are disabled.
    pub(super) fn list_disabled_keys(&self, tracks: &[Track<'_>]) -> BTreeSet<&'static str> {
        tracks.iter().filter(|track| !self.is_enabled(track)).filter_map(find_layer_key).collect()
    }

    pub(super) fn is_enabled(&self, track: &Track<'_>) -> bool {
        find_layer_key(track).is_none_or(|key| self.enabled_keys.iter().any(|other| other == key))
    }
}

/// Fails if one of `keys` in the file `path` is not in `known_keys`.
fn check_keys<'a>(
    path: &Path,
    mut keys: impl Iterator<Item = &'a String>,
    known_keys: BTreeSet<&str>,
) -> Result<()> {
    let Some(key) = keys.find(|key| !known_keys.contains(key.as_str())) else { return Ok(()) };
    let list = Vec::from_iter(known_keys).join(", ");
    Err(Error::new(path, format!("unknown key `{key}` (known: {list})")))
}

fn find_layer_key(track: &Track<'_>) -> Option<&'static str> {
    // Steps and marks share their processes with other layers, but have separate files.
    match (track.also_in, track.process.device) {
        (Some("step_trace"), _) => Some("step_trace"),
        (Some(_), None) => Some("msproftx"),
        (Some(_), Some(_)) => Some("device_tx"),
        (None, _) => find_process_key(&track.process.name),
    }
}

fn find_process_key(process_name: &str) -> Option<&'static str> {
    for (key, prefixes) in LAYER_KEYS {
        if prefixes.iter().any(|prefix| process_name.starts_with(prefix)) {
            return Some(key);
        }
    }
    None
}
