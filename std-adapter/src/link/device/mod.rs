//! Reads the tasks, PMU records and `ts_track` of each device, and matches them with host tasks.

mod block_counts;
mod hwts;
mod log_pairing;
mod marks;
mod matching;
mod nano;
mod pmu;
mod track;
mod unpaired_logs;

use ascprof_core::chip::Scheduler;
use ascprof_core::record::power::PowerChangeBatch;
use ascprof_core::record::stars::{LogRecord, StarsLog, StarsLogV6, StarsPmu, StarsPmuV6};
use ascprof_core::task::IdPacking;
use ascprof_core::time::Ticks;

pub(super) use self::block_counts::apply_block_counts;
use self::log_pairing::DeviceTaskBuilder;
pub(super) use self::marks::pair_marks;
pub(super) use self::matching::TaskMatcher;
use self::pmu::MatchedPmuRecords;
use self::track::TrackContents;
pub(crate) use self::track::read_track;
pub(super) use self::unpaired_logs::UnpairedLogTable;
use crate::base::Result;
use crate::base::damage::DamageCollector;
use crate::base::parallel::{join, try_map_items};
use crate::dump::{Dump, ResultDirectory, SourceRecords};
use crate::model::{DeviceTask, FrequencyHistory};
use crate::source;

/// The stream id of a task whose logs contain none and that the host did not report.
const UNKNOWN_STREAM: u16 = u16::MAX;

/// The data of one device before its tasks are matched with host tasks.
pub(super) struct UnmatchedDevice {
    pub tasks: Vec<DeviceTask>,
    pub track: TrackContents,
    pub pmu_records: Option<MatchedPmuRecords>,
    pub frequency: FrequencyHistory,
}

/// Tasks sorted by start time, and their PMU records if those are read together with them.
type TasksAndPmuRecords = (Vec<DeviceTask>, Option<MatchedPmuRecords>);

/// Reads all devices of `dump` in parallel, except for the PMU records of STARS chips.
pub(super) fn read_devices(
    dump: &Dump,
    packing: IdPacking,
    damage: &DamageCollector,
) -> Result<Vec<UnmatchedDevice>> {
    try_map_items(dump.devices(), |directory| {
        UnmatchedDevice::read(dump, directory, packing, damage)
    })
}

impl UnmatchedDevice {
    fn read(
        dump: &Dump,
        directory: &ResultDirectory,
        packing: IdPacking,
        damage: &DamageCollector,
    ) -> Result<Self> {
        let scheduler = directory.chip.scheduler;
        let (tasks, track) = join(
            || match scheduler {
                Scheduler::Stars => read_stars_tasks::<StarsLog>(directory, packing, damage),
                Scheduler::StarsV6 => read_stars_tasks::<StarsLogV6>(directory, packing, damage),
                Scheduler::Nano => nano::read_tasks(dump, directory, damage),
                // These need the logs in `ts_track`, and are read below.
                Scheduler::Firmware | Scheduler::Hwts => Ok(Default::default()),
            },
            || read_track(directory, damage),
        );
        let mut track = track?;
        let (tasks, pmu_records) = match scheduler {
            Scheduler::Firmware | Scheduler::Hwts => {
                hwts::read_tasks(directory, std::mem::take(&mut track.firmware_logs), damage)?
            }
            _ => tasks?,
        };
        let frequency = read_frequency_history(directory, damage)?;
        Ok(Self { tasks, track, pmu_records, frequency })
    }

    /// Reads the PMU records of a STARS chip. Those of other chips are read with the tasks.
    pub fn read_pmu_records(
        &mut self,
        directory: &ResultDirectory,
        packing: IdPacking,
        damage: &DamageCollector,
    ) -> Result<()> {
        let tasks = &self.tasks;
        self.pmu_records = match directory.chip.scheduler {
            Scheduler::Stars => {
                pmu::read_stars_records::<StarsPmu>(directory, packing, tasks, damage)?
            }
            Scheduler::StarsV6 => {
                pmu::read_stars_records::<StarsPmuV6>(directory, packing, tasks, damage)?
            }
            Scheduler::Nano | Scheduler::Firmware | Scheduler::Hwts => return Ok(()),
        };
        Ok(())
    }
}

fn read_stars_tasks<L: LogRecord>(
    directory: &ResultDirectory,
    packing: IdPacking,
    damage: &DamageCollector,
) -> Result<TasksAndPmuRecords> {
    let mut builder = DeviceTaskBuilder::new(directory, packing, damage);
    let records = builder.read_logs::<L>(&source::device::STARS_LOGS)?;
    Ok((builder.build(&[records]), None))
}

fn read_frequency_history(
    directory: &ResultDirectory,
    damage: &DamageCollector,
) -> Result<FrequencyHistory> {
    let legacy_records =
        SourceRecords::<PowerChangeBatch>::read(directory, &source::device::LPM_FREQUENCY, damage)?;
    let power_records =
        SourceRecords::<PowerChangeBatch>::read(directory, &source::device::LPM_INFO, damage)?;
    let frequency_records =
        power_records.iter().filter(|record| record.quantity == PowerChangeBatch::FREQUENCY);
    let mut changes = Vec::new();
    for change in legacy_records.iter().chain(frequency_records).flat_map(PowerChangeBatch::changes)
    {
        let megahertz = change.value.get();
        if megahertz != 0 {
            changes.push((Ticks(change.time.get()), megahertz));
        }
    }
    changes.sort_by_key(|&(time, _)| time);
    Ok(FrequencyHistory { nominal_hertz: directory.core_hertz(), changes })
}
