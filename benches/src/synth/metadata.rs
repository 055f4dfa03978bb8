//! The JSON and text metadata files of a collection, and the clocks that they define.

use std::io;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::{DumpConfig, START_TIME, files};

/// The device id in the host's `sample.json`.
const HOST_DEVICE_ID: u16 = 64;

/// The host's monotonic time when the collection starts.
pub(super) const HOST_UPTIME: u64 = 5_000_000_000_000;
/// The device's monotonic time when the collection starts.
pub(super) const DEVICE_UPTIME: u64 = 4_000_000_000_000;

/// A hardware timestamp counter.
#[derive(Clone, Copy)]
pub(super) struct TickCounter {
    start_ticks: u64,
    hertz: u64,
}

impl TickCounter {
    pub(super) const HOST: Self = Self { start_ticks: 503_000_000_000, hertz: 100_000_000 };

    /// Each device has a different counter offset, as on real hardware.
    pub(super) fn from_device(setup: &DumpConfig, id: u16) -> Self {
        let start_ticks = 200_000_000_000 + 7_000_003 * (u64::from(id) + u64::from(setup.pid()));
        Self { start_ticks, hertz: setup.hardware.counter_hertz }
    }

    pub(super) fn convert_to_ticks(self, nanos: u64) -> u64 {
        const NANOS_PER_SECOND: u64 = 1_000_000_000;
        self.start_ticks
            + nanos / NANOS_PER_SECOND * self.hertz
            + nanos % NANOS_PER_SECOND * self.hertz / NANOS_PER_SECOND
    }

    fn format_megahertz(self) -> String {
        format!("{}.{:06}", self.hertz / 1_000_000, self.hertz % 1_000_000)
    }
}

/// Writes the metadata files of `device`, or of the host if it is `None`, into `directory`.
pub(super) fn write_metadata(
    directory: &Path,
    setup: &DumpConfig,
    device: Option<u16>,
    end_time: u64,
) -> io::Result<()> {
    let suffix = device.map(|id| format!(".{id}")).unwrap_or_default();
    let section = device.map_or("Host".into(), |id| format!("Device{id}"));
    let info = apply_overrides(build_info_json(setup, device), &setup.info_overrides);
    let sample = apply_overrides(build_sample_json(setup, device), &setup.sample_overrides);
    let host_anchor = format_clock_anchor(HOST_UPTIME, TickCounter::HOST);
    let mut contents = vec![
        (format!("info.json{suffix}"), info.to_string()),
        ("sample.json".into(), sample.to_string()),
        (format!("start_info{suffix}"), format_collection_time("Begin", 0)),
        (format!("end_info{suffix}"), format_collection_time("End", end_time)),
        (format!("host_start.log{suffix}"), format!("[{section}]\n{host_anchor}cntvct_diff: 0\n")),
    ];
    if let Some(id) = device {
        let anchor = format_clock_anchor(DEVICE_UPTIME, TickCounter::from_device(setup, id));
        contents.push((format!("dev_start.log{suffix}"), anchor));
    }
    for (name, text) in contents {
        files::write_text_file(&directory.join(name), &text, setup.has_done_markers)?;
    }
    Ok(())
}

fn format_clock_anchor(uptime: u64, counter: TickCounter) -> String {
    format!("clock_monotonic_raw: {uptime}\ncntvct: {}\n", counter.start_ticks)
}

fn apply_overrides(mut object: Value, overrides: &Map<String, Value>) -> Value {
    if let Value::Object(entries) = &mut object {
        entries.extend(overrides.clone());
        entries.retain(|_, value| !value.is_null());
    }
    object
}

/// Formats `start_info` or `end_info`, for a `key_suffix` of `Begin` or `End`.
fn format_collection_time(key_suffix: &str, nanos: u64) -> String {
    let mut object = json!({
        "collectionTimeBegin": "", "collectionTimeEnd": "",
        "collectionDateBegin": "", "collectionDateEnd": "",
        "clockMonotonicRaw": (HOST_UPTIME + nanos).to_string(),
    });
    let epoch_micros = START_TIME.saturating_add(nanos as i64).0 / 1000;
    object[format!("collectionDate{key_suffix}")] = format_date(nanos).into();
    object[format!("collectionTime{key_suffix}")] = epoch_micros.to_string().into();
    object.to_string()
}

fn format_date(nanos: u64) -> String {
    let total_seconds = nanos / 1_000_000_000;
    let day = 1 + total_seconds / 86_400;
    let hour = total_seconds / 3600 % 24;
    let minute = total_seconds / 60 % 60;
    let second = total_seconds % 60;
    let micros = nanos / 1000 % 1_000_000;
    format!("2026-01-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}")
}

fn build_info_json(setup: &DumpConfig, device: Option<u16>) -> Value {
    let hardware = setup.hardware;
    let device_info = device.map(|id| {
        json!({
            "id": id, "env_type": 3, "ctrl_cpu_id": "synthetic", "ctrl_cpu_core_num": 1,
            "ctrl_cpu_endian_little": 1, "ctrl_cpu": "0", "ts_cpu_core_num": 0,
            "ai_cpu_core_num": 2, "ai_cpu_core_id": 2, "ai_cpu": "2,3", "aicpu_occupy_bitmap": 12,
            "ai_core_id": 0, "ai_core_num": hardware.cube_core_count,
            "aiv_num": hardware.vector_core_count,
            "hwts_frequency": TickCounter::from_device(setup, id).format_megahertz(),
            "aic_frequency": hardware.core_megahertz.to_string(),
            "aiv_frequency": hardware.core_megahertz.to_string(),
        })
    });
    json!({
        "version": "1.0", "jobInfo": "NA", "OS": "Linux", "hwtype": "aarch64", "platform": "",
        "hostname": "synthetic", "pid": setup.pid().to_string(), "pid_name": "synthetic",
        "platform_version": setup.chip.platform.to_string(), "drvVersion": 467_992,
        "rank_id": setup.rank.map_or(-1, i64::from),
        "devices": device.map(|id| id.to_string()).unwrap_or_default(),
        "DeviceInfo": device_info.as_slice(),
        "CPU": [{
            "Id": 0, "Name": "synthetic", "Type": "", "Logical_CPU_Count": "8",
            "Frequency": TickCounter::HOST.format_megahertz(),
        }],
        "cpuCores": 1, "cpuNums": 8, "memoryTotal": 67_108_864, "sysClockFreq": 100,
        "upTime": "5000.00 5000.00", "netCardNums": 0, "netCard": [],
    })
}

fn build_sample_json(setup: &DumpConfig, device: Option<u16>) -> Value {
    let id = device.unwrap_or(HOST_DEVICE_ID).to_string();
    let mut sample = json!({
        "app": "synthetic", "devices": id, "job_id": id, "result_dir": "",
        "hostProfiling": device.is_none(), "profiling_mode": "",
        "prof_level": format!("level{}", setup.level), "taskTime": format!("l{}", setup.level),
        "acl": "on", "runtimeApi": "on", "runtimeTrace": "on", "taskTrace": "on",
        "ts_keypoint": "on", "ts_memcpy": "on", "msproftx": "on",
        "aicore_sampling_interval": 10, "aiv_sampling_interval": 10, "instrProfilingFreq": 1000,
        "llc_profiling": "", "l2CacheTaskProfilingEvents": "", "qosEvents": "",
    });
    let metrics = setup.metrics.as_ref();
    let cube_group = metrics.map(|metrics| &metrics.cube);
    let vector_group = metrics.map(|metrics| &metrics.vector);
    for (core, group) in [("ai_core", cube_group), ("aiv", vector_group)] {
        let (name, events) = group.cloned().unwrap_or_default();
        let events: Vec<_> = events.iter().map(|code| format!("{code:#x}")).collect();
        let (switch, mode) = if group.is_some() { ("on", "task-based") } else { ("off", "") };
        sample[format!("{core}_profiling")] = switch.into();
        sample[format!("{core}_profiling_mode")] = mode.into();
        sample[format!("{core}_metrics")] = name.into();
        sample[format!("{core}_profiling_events")] = events.join(",").into();
    }
    sample
}
