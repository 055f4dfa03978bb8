//! Counter ticks, wall-clock nanoseconds and the integer conversion between them.

use core::num::NonZeroU64;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// A value of a host or device counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticks(pub u64);

impl Ticks {
    /// Returns the ticks elapsed since `earlier`, saturating at 0.
    #[inline]
    pub fn duration_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// Nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub i64);

impl Nanos {
    /// Returns the nanoseconds elapsed since `earlier`, saturating at 0.
    #[inline]
    pub fn duration_since(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0).max(0)
    }

    /// Returns this time plus `nanos`, saturating at the bounds of `i64`.
    #[inline]
    pub fn saturating_add(self, nanos: i64) -> Self {
        Self(self.0.saturating_add(nanos))
    }
}

/// Converts the ticks of one counter to wall-clock time.
///
/// Results are rounded down. At 50 MHz they are exact within two hours of the anchor. The error is
/// at most 1 ns at any distance from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterClock {
    anchor: Ticks,
    anchor_time: Nanos,
    hertz: NonZeroU64,
    /// The tick period in nanoseconds is `period_nanos + period_fraction / 2^64`.
    period_nanos: u64,
    period_fraction: u64,
}

impl CounterClock {
    /// Creates a clock for a counter with the frequency `hertz`, whose value was `anchor` at
    /// `anchor_time`.
    pub fn new(hertz: NonZeroU64, anchor: Ticks, anchor_time: Nanos) -> Self {
        let period_nanos = NANOS_PER_SECOND / hertz;
        let scaled_remainder = u128::from(NANOS_PER_SECOND % hertz) << 64;
        let period_fraction = scaled_remainder.div_ceil(u128::from(hertz.get())) as u64;
        Self { anchor, anchor_time, hertz, period_nanos, period_fraction }
    }

    /// Returns the counter frequency in Hz.
    pub fn hertz(&self) -> u64 {
        self.hertz.get()
    }

    /// Returns the counter value at which the counter was synchronized with the wall clock.
    pub fn anchor(&self) -> Ticks {
        self.anchor
    }

    /// Converts the counter value `ticks` to wall-clock time.
    #[inline]
    pub fn convert_timestamp(&self, ticks: Ticks) -> Nanos {
        match ticks.0.checked_sub(self.anchor.0) {
            Some(elapsed_ticks) => {
                self.anchor_time.saturating_add(self.convert_duration(elapsed_ticks))
            }
            None => {
                self.anchor_time.saturating_add(-self.convert_duration(self.anchor.0 - ticks.0))
            }
        }
    }

    /// Converts a duration of `ticks` to nanoseconds, rounded down.
    #[inline]
    pub fn convert_duration(&self, ticks: u64) -> i64 {
        let ticks = u128::from(ticks);
        let whole_nanos = ticks * u128::from(self.period_nanos);
        let fraction_nanos = (ticks * u128::from(self.period_fraction)) >> 64;
        i64::try_from(whole_nanos + fraction_nanos).unwrap_or(i64::MAX)
    }

    /// Converts a duration of `ticks` to nanoseconds without rounding. Use it as the divisor of
    /// rates over short tasks.
    #[inline]
    pub fn convert_duration_f64(&self, ticks: u64) -> f64 {
        ticks as f64 * NANOS_PER_SECOND as f64 / self.hertz.get() as f64
    }
}
