//! Finds the plausible timestamps of a file, from the collection period and its last records.

use std::cell::{Cell, OnceCell};
use std::path::Path;

use ascprof_core::frame::{Framer, Record, TimeScope};
use ascprof_core::record::hwts::FirmwareMessage;
use ascprof_core::time::{CounterClock, Ticks};

use super::period::{CollectionPeriod, PlausibleTicks, TAIL_LENGTH};
use super::{RawFile, ResultDirectory, Retention, SourceRecords};
use crate::base::damage::{DamageCollector, Loss};
use crate::source::Source;

/// The number of bytes that contain about [`TAIL_LENGTH`] firmware messages.
const MESSAGE_TAIL_SIZE: u64 = 4 << 10;

/// The inputs from which the plausible timestamps of a file are derived.
pub(crate) struct TimestampBasis<'a> {
    pub period: CollectionPeriod,
    pub clock: CounterClock,
    pub damage: &'a DamageCollector,
}

impl TimestampBasis<'_> {
    /// Returns the plausible timestamps of `file`, whose last records have the timestamps `tail`.
    /// Reports the file if those contradict the period.
    pub fn fit_ticks(&self, file: &Path, tail: &[[Ticks; 2]], has_history: bool) -> PlausibleTicks {
        let last_records = tail.iter().rev().take(TAIL_LENGTH);
        let times = last_records.map(|&[_, last]| self.clock.convert_timestamp(last)).collect();
        let window = self.period.fit_window(times, has_history);
        if window.has_clock_mismatch {
            self.damage.report_file(file, Loss::ClockMismatch);
        }
        window.to_ticks(&self.clock)
    }

    /// Returns the plausible timestamps of the `R`s in `file`.
    pub(super) fn fit_records<R: Record>(&self, file: &RawFile) -> PlausibleTicks {
        if R::TIME_SCOPE == TimeScope::Untimed {
            return PlausibleTicks::UNBOUNDED;
        }
        let mut tail = Vec::new();
        let bytes = file.read_tail((TAIL_LENGTH * size_of::<R>()) as u64, size_of::<R>() as u64);
        Framer::<R>::default().push(&bytes, |frame| {
            tail.extend(frame.records().iter().filter_map(R::timestamps));
        });
        let has_history =
            R::TIME_SCOPE == TimeScope::History || file.retention == Retention::Unaging;
        self.fit_ticks(&file.slices[0].path, &tail, has_history)
    }

    /// Returns the plausible timestamps of the firmware messages in `file`.
    fn fit_messages(&self, file: &RawFile) -> PlausibleTicks {
        let mut tail = Vec::new();
        let bytes = file.read_tail(MESSAGE_TAIL_SIZE, 1);
        let mut offset = 0;
        while offset < bytes.len() {
            let parsed = FirmwareMessage::parse(&bytes[offset..]).ok();
            tail.extend(parsed.and_then(|(message, _)| message.timestamps()));
            offset += parsed.map_or(1, |(_, size)| size);
        }
        self.fit_ticks(&file.slices[0].path, &tail, false)
    }
}

impl ResultDirectory {
    pub(crate) fn create_timestamp_basis<'a>(
        &self,
        damage: &'a DamageCollector,
    ) -> TimestampBasis<'a> {
        TimestampBasis { period: self.period, clock: self.clock, damage }
    }
}

/// Checks the timestamps of one chunk of a file that can still grow, and counts the rejected ones.
pub(crate) struct TimestampFilter<'a> {
    basis: TimestampBasis<'a>,
    file: &'a RawFile,
    /// Computed after the chunk was read, so that it covers the end of the chunk.
    window: OnceCell<PlausibleTicks>,
    rejected_count: Cell<u64>,
}

impl<'a> TimestampFilter<'a> {
    pub(super) fn new(basis: TimestampBasis<'a>, file: &'a RawFile) -> Self {
        Self { basis, file, window: OnceCell::new(), rejected_count: Cell::new(0) }
    }

    pub(super) fn accept_record<R: Record>(&self, record: &R) -> bool {
        let window = self.window.get_or_init(|| self.basis.fit_records::<R>(self.file));
        self.count_rejection(window.accepts(record.timestamps()))
    }

    pub(super) fn accept_message(&self, message: &FirmwareMessage<'_>) -> bool {
        let window = self.window.get_or_init(|| self.basis.fit_messages(self.file));
        self.count_rejection(window.accepts(message.timestamps()))
    }

    pub(super) fn rejected_count(&self) -> u64 {
        self.rejected_count.get()
    }

    fn count_rejection(&self, is_accepted: bool) -> bool {
        self.rejected_count.update(|count| count + u64::from(!is_accepted));
        is_accepted
    }
}

/// The plausible timestamps of the files of one source, indexed by [`Retention`].
#[derive(Clone, Copy, Debug)]
pub(super) struct SourceWindows([PlausibleTicks; 2]);

impl SourceWindows {
    pub const UNBOUNDED: Self = Self([PlausibleTicks::UNBOUNDED; 2]);

    /// Call this after loading the files, so that the windows cover the loaded records.
    pub fn fit<R: Record>(
        directory: &ResultDirectory,
        source: &Source,
        damage: &DamageCollector,
    ) -> Self {
        let basis = directory.create_timestamp_basis(damage);
        Self([Retention::Unaging, Retention::Aging].map(|retention| {
            let files = directory.iter_source_files(source);
            let files = files.filter(|file| file.retention == retention);
            let windows = files.map(|file| basis.fit_records::<R>(file));
            windows.reduce(PlausibleTicks::enclose).unwrap_or(PlausibleTicks::UNBOUNDED)
        }))
    }

    pub fn get(&self, retention: Retention) -> PlausibleTicks {
        self.0[retention as usize]
    }
}

impl<R: Record> SourceRecords<R> {
    /// Whether all `records`, which start at `first_index`, have plausible timestamps.
    pub(super) fn has_plausible_timestamps(&self, first_index: usize, records: &[R]) -> bool {
        let unaging_count = self.unaging_count().saturating_sub(first_index).min(records.len());
        let (unaging, aging) = records.split_at(unaging_count);
        [(unaging, Retention::Unaging), (aging, Retention::Aging)].iter().all(
            |&(part, retention)| {
                let window = self.windows.get(retention);
                part.iter().all(|record| window.accepts(record.timestamps()))
            },
        )
    }

    /// Lists the indices of the records whose timestamps are implausible.
    pub(super) fn find_implausible_records(&self) -> Vec<usize> {
        let mut indices = Vec::new();
        if R::TIME_SCOPE != TimeScope::Untimed {
            for (index, record) in self.iter().enumerate() {
                if !self.windows.get(self.get_retention(index)).accepts(record.timestamps()) {
                    indices.push(index);
                }
            }
        }
        indices
    }
}
