//! Decides which timestamps are plausible for a collection.
//!
//! The metadata gives the period. The last records of a file give its end if the job was killed,
//! and show whether the metadata can be trusted.

use ascprof_core::time::{CounterClock, Nanos, Ticks};

use super::NANOS_PER_SECOND;

const NANOS_PER_MINUTE: i64 = 60 * NANOS_PER_SECOND;

/// The tolerance before the start. The records of a profiler's warm-up precede it.
const EARLY_MARGIN_NANOS: i64 = 10 * NANOS_PER_MINUTE;

/// The tolerance after the end. Real records are less than a second late.
const LATE_MARGIN_NANOS: i64 = NANOS_PER_MINUTE;

/// The duration divided by this is added to the late margin, for an inexact counter frequency.
const DRIFT_DIVISOR: i64 = 10;

/// The longest idle time before the last records of a collection without a recorded end. A job
/// that hangs writes a few records when it times out.
const MAX_IDLE_NANOS: i64 = 24 * 60 * NANOS_PER_MINUTE;

/// The number of a file's last timestamps that [`CollectionPeriod::fit_window`] needs.
pub(crate) const TAIL_LENGTH: usize = 32;

/// Fewer timestamps than this cannot contradict the metadata.
const MIN_CONTRADICTING_COUNT: usize = 8;

/// The time during which any directory of a dump was collected.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CollectionPeriod {
    pub start: Nanos,
    /// `None` if the end is not recorded.
    pub end: Option<Nanos>,
}

/// The plausible times of the records of a file. Both bounds are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PlausibleTimes {
    pub earliest: Nanos,
    pub latest: Nanos,
    /// Whether the records contradict the metadata, so that a bound of it was not applied.
    pub has_clock_mismatch: bool,
}

/// [`PlausibleTimes`] in the ticks of one counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlausibleTicks {
    earliest: u64,
    width: u64,
}

impl CollectionPeriod {
    /// Returns the plausible times of a file whose last records have the times `tail`. If
    /// `has_history` is true, its records can precede the collection by any time.
    pub fn fit_window(&self, tail: Vec<Nanos>, has_history: bool) -> PlausibleTimes {
        let can_contradict = tail.len() >= MIN_CONTRADICTING_COUNT;
        self.compute_window(tail, has_history, can_contradict)
    }

    /// Like [`fit_window`](Self::fit_window), for a sampler. No real capture confirms the clocks of
    /// samplers, so any number of samples can contradict the metadata.
    pub fn fit_sample_window(&self, tail: Vec<Nanos>) -> PlausibleTimes {
        let can_contradict = !tail.is_empty();
        self.compute_window(tail, false, can_contradict)
    }

    /// Returns the times that are plausible whatever the last records of a file are.
    pub fn get_certain_window(&self) -> PlausibleTimes {
        Self { end: self.end.or(Some(self.start)), ..*self }.fit_window(Vec::new(), false)
    }

    fn compute_window(
        &self,
        mut tail: Vec<Nanos>,
        has_history: bool,
        can_contradict: bool,
    ) -> PlausibleTimes {
        let unbounded_start = Nanos(i64::MIN);
        let mut earliest = self.start.saturating_add(-EARLY_MARGIN_NANOS);
        let mut end = self.end;
        let mut has_clock_mismatch = false;
        if has_history {
            earliest = unbounded_start;
        }
        tail.sort_unstable();
        if can_contradict {
            if tail[tail.len() / 2] < earliest {
                earliest = unbounded_start;
                has_clock_mismatch = true;
            }
            if end.is_some_and(|end| tail[(tail.len() - 1) / 2] > self.add_late_margin(end)) {
                end = None;
                has_clock_mismatch = true;
            }
        }
        let end = end.or_else(|| self.estimate_end(&tail));
        let latest = end.map_or(Nanos(i64::MAX), |end| self.add_late_margin(end));
        PlausibleTimes { earliest, latest, has_clock_mismatch }
    }

    /// Returns the last of the sorted times `tail` that is not far after their median.
    fn estimate_end(&self, tail: &[Nanos]) -> Option<Nanos> {
        let median = tail[tail.len().checked_sub(1)? / 2];
        let limit = median.max(self.start).saturating_add(MAX_IDLE_NANOS);
        let last_time = tail.iter().rfind(|&&time| time <= limit)?;
        Some(self.start.max(*last_time))
    }

    fn add_late_margin(&self, end: Nanos) -> Nanos {
        end.saturating_add(LATE_MARGIN_NANOS + end.duration_since(self.start) / DRIFT_DIVISOR)
    }
}

impl PlausibleTimes {
    pub fn contains(&self, time: Nanos) -> bool {
        (self.earliest..=self.latest).contains(&time)
    }

    pub fn to_ticks(self, clock: &CounterClock) -> PlausibleTicks {
        let earliest = convert_to_ticks(clock, self.earliest);
        let latest = convert_to_ticks(clock, self.latest);
        PlausibleTicks { earliest, width: latest.saturating_sub(earliest) }
    }
}

impl PlausibleTicks {
    pub const UNBOUNDED: Self = Self { earliest: 0, width: u64::MAX };

    /// Returns the smallest window that contains both.
    pub fn enclose(self, other: Self) -> Self {
        let earliest = self.earliest.min(other.earliest);
        let latest = (self.earliest + self.width).max(other.earliest + other.width);
        Self { earliest, width: latest - earliest }
    }

    /// Whether the `timestamps` of a record, if it has any, are plausible.
    #[inline]
    pub fn accepts(&self, timestamps: Option<[Ticks; 2]>) -> bool {
        timestamps.is_none_or(|[first, last]| self.contains(first) & self.contains(last))
    }

    #[inline]
    fn contains(&self, time: Ticks) -> bool {
        time.0.wrapping_sub(self.earliest) <= self.width
    }
}

/// Returns the value of the counter at `time`, saturating at the bounds of both types.
fn convert_to_ticks(clock: &CounterClock, time: Nanos) -> u64 {
    match time.0 {
        i64::MIN => return 0,
        i64::MAX => return u64::MAX,
        _ => {}
    }
    let elapsed_nanos = i128::from(time.0) - i128::from(clock.convert_timestamp(clock.anchor()).0);
    let elapsed_ticks =
        elapsed_nanos.saturating_mul(clock.hertz().into()) / i128::from(NANOS_PER_SECOND);
    (i128::from(clock.anchor().0) + elapsed_ticks).clamp(0, u64::MAX.into()) as u64
}
