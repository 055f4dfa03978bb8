//! Links raw records into a [`LinkedDump`].
//!
//! [`host`] and [`device`] read their result directories in parallel. [`device`] then matches
//! device tasks with host tasks, and [`hccl`] groups the matched tasks into HCCL operators. Of
//! these three modules, each imports only the preceding ones. [`excerpt`] restricts their input to
//! a time interval.

mod batches;
mod device;
pub(crate) mod excerpt;
mod hccl;
mod host;
mod names;
mod nearest;

use ascprof_core::task::IdPacking;

pub(crate) use self::device::read_track;
use self::device::{TaskMatcher, UnmatchedDevice};
use self::hccl::HcclExecutions;
use self::host::{HostReader, HostRecords, MatchKeys};
use self::names::NameResolver;
use crate::base::Result;
use crate::base::damage::DamageCollector;
use crate::base::parallel::{join, map_items, try_map_items};
use crate::base::timing::Stage;
use crate::dump::{Dump, NameDictionary, read_id_packing};
use crate::model::{DeviceModel, HostModel, LinkedDump, PmuLayout, TaskKindNames};

/// The contents of all result directories before device tasks are matched with host tasks.
struct UnmatchedDump {
    host: HostModel,
    /// No longer needed, but slow to free.
    host_records: Option<HostRecords>,
    match_keys: MatchKeys,
    names: NameResolver,
    devices: Vec<UnmatchedDevice>,
}

/// Links the records of `dump`, and returns them with the host's dictionary.
pub(crate) fn link_dump(
    dump: &Dump,
    damage: &DamageCollector,
) -> Result<(LinkedDump, NameDictionary)> {
    let packing = read_id_packing(dump, damage)?;
    let UnmatchedDump { mut host, host_records, match_keys, mut names, mut devices } =
        read_directories(dump, packing, damage)?;

    let ((), device_executions) = join(
        || drop(host_records),
        || {
            map_items(dump.devices().iter().zip(&mut devices), |(directory, device)| {
                let _timer = Stage::Match.start_timer();
                let UnmatchedDevice { tasks, track, .. } = device;
                let matcher =
                    TaskMatcher::new(dump, directory, &host, &match_keys, tasks, &track.flips);
                HcclExecutions::match_and_group(&matcher, tasks)
            })
        },
    );
    drop(match_keys);

    let mut first_global_id = host.subtasks.len() as u64;
    let mut linked_devices = Vec::new();
    for (index, (device, mut executions)) in devices.into_iter().zip(device_executions).enumerate()
    {
        let directory = &dump.devices()[index];
        let UnmatchedDevice { tasks, track, pmu_records, frequency } = device;
        device::apply_block_counts(directory, &track.flips, &tasks, &mut host, damage)?;
        let kind_names = TaskKindNames::new(&tasks, &mut names.strings);
        let pmu = pmu_records
            .map(|records| records.into_pmu(PmuLayout::new(directory, &mut names.strings)));
        let mut device = DeviceModel {
            id: directory.device_id.unwrap_or_default(),
            directory_index: index,
            clock: directory.clock,
            tasks,
            kind_names,
            pmu,
            frequency,
            hccl_operators: Vec::new(),
            hccl_tasks: Vec::new(),
            payload_bandwidths: Default::default(),
            steps: track.steps,
            marks: device::pair_marks(track.user_marks, &host.marks),
            first_global_id,
        };
        let _timer = Stage::Collectives.start_timer();
        hccl::add_kfc_tasks(
            directory,
            packing,
            &mut host,
            &mut device.tasks,
            &mut executions,
            &mut names,
            damage,
        )?;
        executions.store_in_device(directory, &host, &mut device, &mut names.strings);
        first_global_id += (device.tasks.len() + device.marks.len()) as u64;
        linked_devices.push(device);
    }

    let NameResolver { dictionary, strings } = names;
    let linked_dump = LinkedDump {
        dump: dump.clone(),
        id_packing: packing,
        strings,
        host,
        devices: linked_devices,
    };
    Ok((linked_dump, dictionary))
}

/// Reads the host and each device independently.
///
/// Pairing task logs and linking host tasks are mostly sequential. Each therefore runs in a
/// separate phase, concurrently with work that can use the other threads.
fn read_directories(
    dump: &Dump,
    packing: IdPacking,
    damage: &DamageCollector,
) -> Result<UnmatchedDump> {
    let mut reader = HostReader::default();
    let (host_records, devices) =
        join(|| reader.read_calls(dump, damage), || device::read_devices(dump, packing, damage));
    let host_records = host_records?;
    let mut devices = devices?;

    let (match_keys, pmu_result) = join(
        || reader.read_tasks(dump, host_records.as_ref(), damage),
        || {
            let pairs = dump.devices().iter().zip(&mut devices);
            try_map_items(pairs, |(directory, device)| {
                device.read_pmu_records(directory, packing, damage)
            })
        },
    );
    let match_keys = match_keys?;
    pmu_result?;
    Ok(UnmatchedDump { host: reader.host, host_records, match_keys, names: reader.names, devices })
}
