//! A `host` or `device_N` directory.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use ascprof_core::chip::Chip;
use ascprof_core::time::{CounterClock, Nanos};

use super::SourceExcerpt;
use super::{CollectionPeriod, MetadataDocument, RawFile};
use crate::base::Map;
use crate::input::InputPath;
use crate::source::Source;

/// The `host` directory or a `device_N` directory of a dump.
#[derive(Clone, Debug)]
pub struct ResultDirectory {
    pub(crate) path: InputPath,
    /// The device id, or `None` for the host.
    pub(crate) device_id: Option<u16>,
    pub(crate) chip: &'static Chip,
    /// `info.json`, which describes the machine and the process.
    pub(crate) info: MetadataDocument,
    /// `sample.json`, which has the collection settings.
    pub(crate) settings: MetadataDocument,
    /// The start time of the collection.
    pub(crate) start_time: Nanos,
    /// The end time of the collection, or `None` if it was interrupted.
    pub(crate) end_time: Option<Nanos>,
    /// The period of the whole dump, against which timestamps are checked.
    pub(crate) period: CollectionPeriod,
    /// The clock of the counter of this host or device.
    pub(crate) clock: CounterClock,
    /// The clock of the host's counter.
    pub(crate) host_clock: CounterClock,
    /// The wall-clock time at which the monotonic clock of this host or device was 0.
    pub(crate) boot_time: Nanos,
    pub(crate) raw_files: Vec<RawFile>,
    /// The sources that are restricted to some of their records, by name.
    pub(crate) excerpts: Map<&'static str, Arc<SourceExcerpt>>,
}

impl ResultDirectory {
    /// The path of the directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The device id, or `None` for the host.
    pub fn device_id(&self) -> Option<u16> {
        self.device_id
    }

    /// The profiled chip.
    pub fn chip(&self) -> &'static Chip {
        self.chip
    }

    /// The clock that converts the ticks in this directory's records to wall-clock time.
    pub fn clock(&self) -> CounterClock {
        self.clock
    }

    /// The start time of the collection.
    pub fn start_time(&self) -> Nanos {
        self.start_time
    }

    /// The name of the machine.
    pub fn hostname(&self) -> Option<Cow<'_, str>> {
        self.info.get_text("hostname")
    }

    /// Returns the value of `key` in `sample.json`, or `None` if it is absent or empty.
    pub fn get_setting(&self, key: &str) -> Option<Cow<'_, str>> {
        self.settings.get_text(key)
    }

    /// The nominal core frequency in hertz, or 0 if it is unknown.
    pub fn core_hertz(&self) -> u64 {
        self.info.get_first_element("DeviceInfo").get_hertz("aic_frequency").map_or(0, u64::from)
    }

    /// Whether `source` is read from this directory on its platform.
    pub(crate) fn supports_source(&self, source: &Source) -> bool {
        source.applies_to(self.device_id, self.chip.platform)
    }

    /// Iterates over the raw files of `source`, unaging ones first.
    pub(crate) fn iter_source_files<'a>(
        &'a self,
        source: &'a Source,
    ) -> impl Iterator<Item = &'a RawFile> {
        self.raw_files.iter().filter(|file| source.matches_kind(&file.kind))
    }

    /// Whether the directory contains a file of `source`.
    pub(crate) fn has_source(&self, source: &Source) -> bool {
        self.iter_source_files(source).next().is_some()
    }

    /// Whether the directory contains a file of `source` that is not empty.
    pub(crate) fn has_data(&self, source: &Source) -> bool {
        let mut slices = self.iter_source_files(source).flat_map(|file| &file.slices);
        self.supports_source(source) && slices.any(|slice| slice.get_size() > Some(0))
    }

    /// Returns the first source that reads `file` in this directory.
    pub(crate) fn find_source(&self, file: &RawFile) -> Option<&'static Source> {
        Source::all().find(|source| self.supports_source(source) && source.matches_kind(&file.kind))
    }
}
