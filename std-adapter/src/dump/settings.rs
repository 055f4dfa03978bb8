//! The settings that determine how device records are decoded.

use ascprof_core::pmu::Core;
use ascprof_core::record::host::StreamSpecRecord;
use ascprof_core::record::sample::CoreSample;
use ascprof_core::task::IdPacking;
use ascprof_core::time::{Nanos, Ticks};

use super::{Dump, ResultDirectory, SourceRecords};
use crate::base::Result;
use crate::base::damage::DamageCollector;
use crate::source;

/// Reads how the device packs stream and task ids. On some chips only a host record specifies it.
pub(crate) fn read_id_packing(dump: &Dump, damage: &DamageCollector) -> Result<IdPacking> {
    if dump.primary_directory().chip.has_wide_ids() {
        return Ok(IdPacking::Wide);
    }
    let specs = SourceRecords::<StreamSpecRecord>::read(
        dump.primary_directory(),
        &source::host::STREAM_SPEC,
        damage,
    )?;
    let is_expanded = specs.iter().any(|spec| spec.expanded == 1);
    Ok(if is_expanded { IdPacking::Expanded } else { IdPacking::Folded })
}

/// Returns the prefix of the `sample.json` keys for `core`.
pub(crate) fn get_setting_prefix(core: Core) -> &'static str {
    if core == Core::Cube { "ai_core" } else { "aiv" }
}

/// Whether the counters of `core` were collected in sample-based mode instead of task-based mode.
pub(crate) fn is_sampled(directory: &ResultDirectory, core: Core) -> bool {
    let mode = directory.settings.get_text(&format!("{}_profiling_mode", get_setting_prefix(core)));
    mode.as_deref() == Some("sample-based")
}

/// Converts the timestamp of `sample` to wall-clock time.
pub(crate) fn get_sample_time(directory: &ResultDirectory, sample: &CoreSample) -> Nanos {
    if directory.chip.has_wide_ids() {
        directory.clock.convert_timestamp(Ticks(sample.time))
    } else {
        directory.boot_time.saturating_add(sample.time.try_into().unwrap_or(i64::MAX))
    }
}
