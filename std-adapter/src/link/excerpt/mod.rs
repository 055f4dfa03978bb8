//! Finds the records that the linker needs for one time interval.
//!
//! The result is a [`Dump`] whose large sources are restricted, and which is linked like any other:
//!
//! - Task logs, `task_track` and API calls are scanned. The excerpt has the device tasks in the
//!   interval and just before it, and every host record from their first launch on.
//! - Earlier HCCL operators are included with their calls and tasks, but without contexts and
//!   descriptions. The linker derives ordinals and replay numbers from them.
//! - The sources that only describe calls and tasks are searched by time, and not scanned.
//!
//! Every function here returns `None` if it finds damage, or cannot show that the excerpt suffices.
//! The caller then links the whole dump, which also reports any error.

mod api_calls;
mod device_logs;
mod host_tasks;
mod keys;
mod scanned_source;
mod time_search;
mod verification;

use std::ops::Range;

use ascprof_core::chip::Scheduler;
use ascprof_core::pmu::PmuRecord;
use ascprof_core::record::hccl::HcclInfoRecord;
use ascprof_core::record::host::{
    ContextIdsRecord, NodeAttrRecord, NodeBasicRecord, TensorInfoRecord,
};
use ascprof_core::record::stars::StarsPmu;
use ascprof_core::task::IdPacking;
use ascprof_core::time::{CounterClock, Nanos, Ticks};

use self::api_calls::ApiCallScan;
use self::device_logs::DeviceLogScan;
use self::host_tasks::{HostTaskScan, LaunchSearch};
use self::time_search::{restrict_by_time, restrict_host_source};
pub(crate) use self::verification::ExcerptCoverage;
use crate::base::search::find_first_tick;
use crate::dump::{Dump, SourceExcerpt};
use crate::source::{Source, device, host};

/// The sources whose size is proportional to the task count.
const RESTRICTED_SOURCES: [&Source; 9] = [
    &host::API_CALLS,
    &host::TASK_TRACK,
    &host::NODE_INFO,
    &host::NODE_ATTRIBUTES,
    &host::TENSOR_INFO,
    &host::CONTEXT_IDS,
    &host::HCCL_TASKS,
    &device::STARS_LOGS,
    &device::STARS_COUNTERS,
];

/// The clock skew by which a launch can appear to follow the start of its task. A larger skew
/// fails the verification.
const LAUNCH_SKEW_NS: i64 = 1_000_000;

/// Whether the chip and the kinds of collective in `dump` allow excerpts.
pub(crate) fn supports_excerpts(dump: &Dump) -> bool {
    dump.host().is_some_and(|directory| !directory.has_source(&host::MC2_COMMUNICATORS))
        && dump.directories().iter().all(|directory| directory.chip.scheduler == Scheduler::Stars)
}

/// Returns `dump` without calls and tasks. It still has all iterations and marks.
pub(crate) fn create_empty_excerpt(dump: &Dump) -> Dump {
    let mut excerpt = dump.clone();
    for directory in excerpt.directories_mut() {
        for source in RESTRICTED_SOURCES {
            directory.restrict_source(source, SourceExcerpt::default());
        }
    }
    excerpt
}

/// Restricts `dump` to the records on which the calls and tasks that start in `interval` depend.
/// The linked excerpt is valid only if it passes [`ExcerptCoverage::verify_links`].
pub(crate) fn find_excerpt(
    dump: &Dump,
    packing: IdPacking,
    interval: &Range<Nanos>,
) -> Option<(Dump, ExcerptCoverage)> {
    let host_directory = dump.host()?;
    let host_window = convert_interval(
        &host_directory.clock,
        &(interval.start..interval.end.saturating_add(LAUNCH_SKEW_NS)),
    );
    let calls = ApiCallScan::new(host_directory, host_window.end)?;
    let host_tasks = HostTaskScan::new(host_directory, &calls.collective_calls)?;

    let mut launch_search = LaunchSearch::default();
    let mut device_scans = Vec::new();
    let collective_keys = host_tasks.collect_collective_keys(&(Ticks(0)..Ticks(u64::MAX)));
    for directory in dump.devices() {
        let scan = DeviceLogScan::new(directory, packing, interval, &collective_keys)?;
        for (key, start) in scan.iter_window_starts() {
            let deadline = directory.clock.convert_timestamp(start).saturating_add(LAUNCH_SKEW_NS);
            launch_search.add_task(key, find_first_tick(&host_directory.clock, deadline));
        }
        device_scans.push(scan);
    }
    let launches = host_tasks.find_launches(launch_search)?;
    let first_time = launches.first_time.min(host_window.start);
    let host_interval = calls.extend_to_whole_calls(first_time..host_window.end)?;
    let described_keys = host_tasks.collect_collective_keys(&host_interval);

    let mut excerpt = dump.clone();
    let (host_directory, device_directories) = excerpt.directories_mut().split_first_mut()?;
    host_directory.restrict_source(&host::API_CALLS, calls.into_excerpt(&host_interval)?);
    host_directory.restrict_source(&host::TASK_TRACK, host_tasks.into_excerpt(&host_interval)?);
    restrict_host_source::<NodeBasicRecord>(host_directory, &host::NODE_INFO, &host_interval);
    restrict_host_source::<NodeAttrRecord>(host_directory, &host::NODE_ATTRIBUTES, &host_interval);
    restrict_host_source::<TensorInfoRecord>(host_directory, &host::TENSOR_INFO, &host_interval);
    restrict_host_source::<ContextIdsRecord>(host_directory, &host::CONTEXT_IDS, &host_interval);
    restrict_host_source::<HcclInfoRecord>(host_directory, &host::HCCL_TASKS, &host_interval);

    let mut devices = Vec::new();
    for (directory, scan) in device_directories.iter_mut().zip(device_scans) {
        devices.push(scan.coverage.clone());
        let counter_interval = scan.compute_task_interval();
        directory.restrict_source(&device::STARS_LOGS, scan.into_excerpt(&described_keys)?);
        restrict_by_time(
            directory,
            &device::STARS_COUNTERS,
            &counter_interval,
            |record: &StarsPmu| Some(record.decode_reading(packing)?.end),
        );
    }
    let coverage = ExcerptCoverage { host_interval, launched_keys: launches.keys, devices };
    Some((excerpt, coverage))
}

fn convert_interval(clock: &CounterClock, interval: &Range<Nanos>) -> Range<Ticks> {
    find_first_tick(clock, interval.start)..find_first_tick(clock, interval.end)
}

/// Whether two intervals overlap. Their ends are included, here and in every excerpt.
#[inline]
fn is_overlapping(left: &Range<Ticks>, right: &Range<Ticks>) -> bool {
    left.start <= right.end && right.start <= left.end
}

/// Whether `time` is in `interval` or at its end.
#[inline]
fn is_within(time: Ticks, interval: &Range<Ticks>) -> bool {
    interval.start <= time && time <= interval.end
}
