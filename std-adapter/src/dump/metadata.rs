//! Reads the metadata of a `host` or `device_N` directory, and derives its clocks.

use std::num::NonZeroU64;

use ascprof_core::chip::Chip;
use ascprof_core::time::{CounterClock, Nanos, Ticks};

use super::{CollectionPeriod, MetadataDocument, RawFile, ResultDirectory};
use crate::base::Result;
use crate::input::InputPath;

const GIGAHERTZ: NonZeroU64 = NonZeroU64::new(1_000_000_000).unwrap();

/// Returns the clock of timestamps that are nanoseconds since `boot_time`.
pub(super) fn create_monotonic_clock(boot_time: Nanos) -> CounterClock {
    CounterClock::new(GIGAHERTZ, Ticks(0), boot_time)
}

/// Returns the path of the metadata file `name`. In a device directory this is `name.DEVICE`, unless
/// only `name` exists.
pub(super) fn find_metadata_file(
    directory: &InputPath,
    name: &str,
    device: Option<u16>,
) -> InputPath {
    let plain_path = directory.join(name);
    let suffixed_path = device.map(|id| directory.join(format!("{name}.{id}")));
    suffixed_path.filter(|path| path.exists() || !plain_path.exists()).unwrap_or(plain_path)
}

/// Reads the metadata of the directory `path`, whose raw files are `files`.
pub(super) fn read_metadata(
    path: InputPath,
    device: Option<u16>,
    files: Vec<RawFile>,
) -> Result<ResultDirectory> {
    let info = MetadataDocument::read_json(find_metadata_file(&path, "info.json", device))?;
    let chip = identify_chip(&info)?;
    let settings = MetadataDocument::read_json(path.join("sample.json"))?;

    let start_info = MetadataDocument::read_json(find_metadata_file(&path, "start_info", device))?;
    let start = start_info.get_required("collectionTimeBegin", parse_microseconds)?;
    let host_uptime = start_info.get_required("clockMonotonicRaw", MetadataDocument::get_number)?;
    let host_boot = Nanos(start.0.saturating_sub(host_uptime));
    let end_info = MetadataDocument::read_json(find_metadata_file(&path, "end_info", device));
    let end_info = end_info.unwrap_or_default();
    let end = parse_microseconds(&end_info, "collectionTimeEnd");
    // Records follow the monotonic clock, also if the wall clock is set back during collection.
    let monotonic_end =
        end_info.get_number("clockMonotonicRaw").map(|uptime| host_boot.saturating_add(uptime));

    // The host and device counters were sampled at the same instant of the host's monotonic clock,
    // offset by `cntvct_diff`.
    let host_log =
        MetadataDocument::read_key_values(find_metadata_file(&path, "host_start.log", device))?;
    let host_hertz = info.get_first_element("CPU").get_hertz("Frequency");
    let sampling_delay = CounterClock::new(host_hertz.unwrap_or(GIGAHERTZ), Ticks(0), Nanos(0))
        .convert_duration(host_log.get_number("cntvct_diff").unwrap_or(0));
    let anchor_time =
        host_boot.saturating_add(get_uptime(&host_log)?).saturating_add(sampling_delay);
    let host_clock = match host_hertz {
        Some(hertz) => CounterClock::new(hertz, get_counter(&host_log)?, anchor_time),
        // A host without a counter frequency takes its timestamps from the monotonic clock.
        None => create_monotonic_clock(host_boot),
    };

    let mut clock = host_clock;
    let mut boot = host_boot;
    if device.is_some() {
        let log =
            MetadataDocument::read_key_values(find_metadata_file(&path, "dev_start.log", device))?;
        let hertz = info
            .get_first_element("DeviceInfo")
            .get_required("hwts_frequency", MetadataDocument::get_hertz)?;
        clock = CounterClock::new(hertz, get_counter(&log)?, anchor_time);
        boot = Nanos(anchor_time.0.saturating_sub(get_uptime(&log)?));
    }
    Ok(ResultDirectory {
        path,
        device_id: device,
        chip,
        info,
        settings,
        start_time: start,
        end_time: end,
        period: CollectionPeriod {
            start: start.min(anchor_time),
            end: end.max(monotonic_end).filter(|&end| end >= start),
        },
        clock,
        host_clock,
        boot_time: boot,
        raw_files: files,
        excerpts: Default::default(),
    })
}

fn identify_chip(info: &MetadataDocument) -> Result<&'static Chip> {
    let platform = info.get_required("platform_version", MetadataDocument::get_number)?;
    Chip::from_platform(platform).ok_or_else(|| {
        let known: Vec<_> = Chip::ALL.iter().map(|chip| chip.platform.to_string()).collect();
        info.create_error(format!("unknown platform {platform} (known: {})", known.join(", ")))
    })
}

fn parse_microseconds(document: &MetadataDocument, key: &str) -> Option<Nanos> {
    document.get_number::<i64>(key)?.checked_mul(1000).map(Nanos)
}

fn get_counter(start_log: &MetadataDocument) -> Result<Ticks> {
    start_log.get_required("cntvct", MetadataDocument::get_number).map(Ticks)
}

/// Returns the value of the monotonic clock in nanoseconds.
fn get_uptime(start_log: &MetadataDocument) -> Result<i64> {
    start_log.get_required("clock_monotonic_raw", MetadataDocument::get_number)
}
