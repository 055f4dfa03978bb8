//! Counts the launches in `task_track` that imply other files.

use std::collections::BTreeMap;

use ascprof_core::code::ReportLevel;
use ascprof_core::record::host::TaskTrackRecord;

use crate::base::Map;
use crate::base::damage::DamageCollector;
use crate::dump::{FileFollower, NameDictionary, RecordFramer, ResultDirectory, Retention};
use crate::source::host::TASK_TRACK;

/// What the launch of a task shows about its device.
#[derive(Clone, Copy)]
enum LaunchEvidence {
    /// The device was profiled.
    Profiling,
    /// It ran a kernel on its cores.
    CoreKernel,
    /// It ran tasks that its scheduler logs, which need not use the cores.
    OtherWork,
}

const TASK_TYPES: &[(&str, LaunchEvidence)] = &[
    ("PROFILING_ENABLE", LaunchEvidence::Profiling),
    ("KERNEL_AICORE", LaunchEvidence::CoreKernel),
    ("KERNEL_AIVEC", LaunchEvidence::CoreKernel),
    ("KERNEL_MIX_AIC", LaunchEvidence::CoreKernel),
    ("KERNEL_MIX_AIV", LaunchEvidence::CoreKernel),
    ("FFTS_PLUS", LaunchEvidence::OtherWork),
    ("MODEL_EXECUTE", LaunchEvidence::OtherWork),
];

/// The number of chunks that are read, so that the cost does not grow with the dump. They contain
/// about 4,000 launches.
const MAX_CHUNK_COUNT: usize = 4;

/// The first launches on one device.
#[derive(Clone, Copy, Default)]
pub(super) struct DeviceLaunches {
    pub is_profiled: bool,
    pub has_work: bool,
    pub core_kernel_count: usize,
}

/// Counts the first launches on each device. A static graph need not run, so its tasks are omitted.
pub(super) fn count_launches(host: &ResultDirectory) -> BTreeMap<u16, DeviceLaunches> {
    // The readers of these files report their damage and errors.
    let ignored_damage = DamageCollector::default();
    let mut type_counts = Map::<_, usize>::default();
    for file in
        host.iter_source_files(&TASK_TRACK).filter(|file| file.retention == Retention::Aging)
    {
        let mut follower = FileFollower::default();
        let mut framer = RecordFramer::<TaskTrackRecord>::default();
        for _ in 0..MAX_CHUNK_COUNT {
            _ = follower.read_chunk(host, file, true, &ignored_damage, |chunk| {
                framer.push(chunk, |launch| {
                    let key = (launch.device_id.get(), launch.task_type.get());
                    *type_counts.entry(key).or_default() += 1;
                })
            });
        }
    }
    let dictionary = NameDictionary::read_types(host, &ignored_damage).unwrap_or_default();
    let type_names: Map<_, _> = dictionary.iter_types(ReportLevel::RUNTIME).collect();
    let mut devices = BTreeMap::<_, DeviceLaunches>::new();
    for ((device_id, code), count) in type_counts {
        let entry = TASK_TYPES.iter().find(|(name, _)| type_names.get(&code) == Some(name));
        let Some((_, evidence)) = entry else { continue };
        let launches = devices.entry(device_id).or_default();
        match evidence {
            LaunchEvidence::Profiling => launches.is_profiled = true,
            LaunchEvidence::OtherWork => launches.has_work = true,
            LaunchEvidence::CoreKernel => {
                launches.has_work = true;
                launches.core_kernel_count += count;
            }
        }
    }
    devices
}
