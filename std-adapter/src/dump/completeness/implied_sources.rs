//! Reports the sources that the settings and the other sources of a dump imply.
//!
//! A setting alone implies nothing, because the collector creates a file only for its first record.

use ascprof_core::chip::Scheduler;
use ascprof_core::pmu::Core;

use super::launches::{DeviceLaunches, count_launches};
use crate::base::damage::{DamageCollector, Loss};
use crate::dump::{Dump, ResultDirectory, is_sampled};
use crate::source::Source;
use crate::source::device::{
    CORE_COUNTERS, HWTS_LOGS, L2_CACHE, RUNTIME_TASKS, STARS_COUNTERS, STARS_LOGS, VECTOR_COUNTERS,
    VECTOR_LOGS,
};
use crate::source::host::{API_CALLS, CONTEXT_IDS, NODE_INFO, TASK_TRACK, TENSOR_INFO};

/// The host's descriptions of launched operators.
const OPERATOR_SOURCES: &[&Source] = &[&NODE_INFO, &TENSOR_INFO, &CONTEXT_IDS];

/// The number of core kernels that imply counters. A real capture of one kernel has none.
const MIN_COUNTED_KERNELS: usize = 2;

/// The platform on which a real capture shows that the L2 cache setting produces its own file.
const L2_PLATFORM: u8 = 5;

/// The files of a hardware scheduler. In each list, any source can stand in for the first.
struct SchedulerFiles {
    logs: &'static [&'static Source],
    counters: &'static [&'static Source],
    /// The key in `sample.json` that enables the logs.
    log_setting: &'static str,
}

const STARS_FILES: SchedulerFiles = SchedulerFiles {
    logs: &[&STARS_LOGS],
    counters: &[&STARS_COUNTERS],
    log_setting: "stars_acsq_task",
};

const HWTS_FILES: SchedulerFiles = SchedulerFiles {
    logs: &[&HWTS_LOGS, &VECTOR_LOGS],
    counters: &[&CORE_COUNTERS, &VECTOR_COUNTERS],
    log_setting: "hwts_log",
};

pub(super) fn report_missing_sources(dump: &Dump, damage: &DamageCollector) {
    let launches = dump.host().map(count_launches).unwrap_or_default();
    let has_operators = dump.host().is_some_and(|host| has_any_data(host, OPERATOR_SOURCES));
    let mut has_device_tasks = false;
    for directory in dump.devices() {
        let mut device_launches =
            directory.device_id.and_then(|id| launches.get(&id).copied()).unwrap_or_default();
        // Without `task_track`, the descriptions of operators show that a sole device had work.
        device_launches.has_work |= has_operators
            && dump.devices().len() == 1
            && dump.host().is_some_and(|host| !host.has_data(&TASK_TRACK));
        has_device_tasks |= check_device(directory, device_launches, damage);
    }

    let primary = dump.primary_directory();
    let Some(host) = dump.host() else {
        // The collectors that have this setting write a host directory.
        if has_device_tasks && is_enabled(primary, STARS_FILES.log_setting) {
            report_missing_sibling(primary, "host", damage);
        }
        return;
    };
    for (&id, device_launches) in &launches {
        let is_implied = device_launches.is_profiled || dump.devices().is_empty();
        if is_implied && device_launches.has_work && !dump.device_ids().any(|other| other == id) {
            report_missing_sibling(host, &format!("device_{id}"), damage);
        }
    }
    let has_work = launches.values().any(|device_launches| device_launches.has_work);
    let traces_api = host.get_setting("acl").is_none_or(|value| value != "off");
    let lacks_launches = !host.has_data(&TASK_TRACK) && !has_legacy_launches(dump);
    let requirements = [
        (&TASK_TRACK, lacks_launches && (has_device_tasks || has_operators)),
        (
            &API_CALLS,
            has_operators || (traces_api && (has_work || lacks_launches && has_device_tasks)),
        ),
        (&NODE_INFO, host.has_data(&TENSOR_INFO)),
    ];
    for (source, is_implied) in requirements {
        // The tasks of platform 9 are described by its models' files.
        if is_implied && host.chip.scheduler != Scheduler::Nano {
            report_if_empty(host, &[source], damage);
        }
    }
}

/// Reports the missing sources of a device. Returns whether its files show that it logged tasks.
fn check_device(
    directory: &ResultDirectory,
    launches: DeviceLaunches,
    damage: &DamageCollector,
) -> bool {
    let files = match directory.chip.scheduler {
        Scheduler::Stars | Scheduler::StarsV6 => STARS_FILES,
        Scheduler::Hwts => HWTS_FILES,
        Scheduler::Firmware | Scheduler::Nano => return false,
    };
    let counts_kernels =
        is_enabled(directory, "ai_core_profiling") && !is_sampled(directory, Core::Cube);
    if launches.core_kernel_count >= MIN_COUNTED_KERNELS {
        if counts_kernels {
            report_if_empty(directory, files.counters, damage);
        }
        if is_enabled(directory, "l2CacheTaskProfiling") && directory.chip.platform == L2_PLATFORM {
            report_if_empty(directory, &[&L2_CACHE], damage);
        }
    }
    let has_log_setting = directory.settings.root().get(files.log_setting).is_some();
    if !is_enabled(directory, if has_log_setting { files.log_setting } else { "taskTrace" }) {
        return false;
    }
    let has_counters = counts_kernels && has_any_data(directory, files.counters);
    if launches.has_work || has_counters {
        report_if_empty(directory, files.logs, damage);
    }
    has_counters || has_any_data(directory, files.logs)
}

/// Whether launches are recorded in another file than that of [`TASK_TRACK`].
fn has_legacy_launches(dump: &Dump) -> bool {
    dump.directories().iter().any(|directory| directory.has_source(&RUNTIME_TASKS))
}

fn is_enabled(directory: &ResultDirectory, key: &str) -> bool {
    directory.get_setting(key).is_some_and(|value| value == "on")
}

fn has_any_data(directory: &ResultDirectory, sources: &[&Source]) -> bool {
    sources.iter().any(|source| directory.has_data(source))
}

/// Reports the first slice of the first of `sources`, unless one of them has data.
fn report_if_empty(directory: &ResultDirectory, sources: &[&Source], damage: &DamageCollector) {
    if has_any_data(directory, sources) {
        return;
    }
    let kind = sources[0].file_patterns[0];
    let path = match (directory.iter_source_files(sources[0]).next(), directory.device_id) {
        (Some(file), _) => file.slices[0].path.clone(),
        (None, Some(id)) => directory.path.join("data").join(format!("{kind}.{id}.slice_0")),
        (None, None) => directory.path.join("data").join(format!("aging.{kind}.slice_0")),
    };
    damage.report_file(&path, Loss::MissingSource);
}

fn report_missing_sibling(directory: &ResultDirectory, name: &str, damage: &DamageCollector) {
    damage.report_file(&directory.path().with_file_name(name), Loss::MissingSource);
}
