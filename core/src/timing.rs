//! Thread-safe stage timers and counters.

use core::fmt;
use core::marker::PhantomData;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// A fixed set of `N` named events.
pub trait NamedEvent<const N: usize>: Copy {
    /// The event names, ordered by [`Self::index`].
    const NAMES: [&'static str; N];

    /// Returns the index of this event in [`Self::NAMES`].
    fn index(self) -> usize;
}

/// The elapsed time and call count of each stage in `S`, and the value of each counter in `C`.
///
/// `Display` formats the report. Concurrent stages are each counted in full, so their shares can
/// sum to more than 100%.
#[derive(Debug)]
pub struct StageTimings<S, C, const STAGES: usize, const COUNTERS: usize> {
    read_clock: fn() -> u64,
    start_nanos: u64,
    stages: [StageTotals; STAGES],
    counters: [AtomicU64; COUNTERS],
    events: PhantomData<fn(S, C)>,
}

#[derive(Debug)]
struct StageTotals {
    elapsed_nanos: AtomicU64,
    call_count: AtomicU64,
}

impl StageTotals {
    const fn new() -> Self {
        Self { elapsed_nanos: AtomicU64::new(0), call_count: AtomicU64::new(0) }
    }
}

/// When dropped, adds the time since its creation to a stage and increments the stage's call count.
#[derive(Debug)]
#[must_use = "the stage is timed until the guard is dropped"]
pub struct StageGuard<'a> {
    totals: Option<&'a StageTotals>,
    read_clock: fn() -> u64,
    start_nanos: u64,
}

impl Drop for StageGuard<'_> {
    fn drop(&mut self) {
        if let Some(totals) = self.totals {
            let elapsed_nanos = (self.read_clock)().saturating_sub(self.start_nanos);
            totals.elapsed_nanos.fetch_add(elapsed_nanos, Relaxed);
            totals.call_count.fetch_add(1, Relaxed);
        }
    }
}

impl<S: NamedEvent<STAGES>, C: NamedEvent<COUNTERS>, const STAGES: usize, const COUNTERS: usize>
    StageTimings<S, C, STAGES, COUNTERS>
{
    /// Starts measuring the total time. `read_clock` returns monotonic nanoseconds.
    pub fn new(read_clock: fn() -> u64) -> Self {
        Self {
            read_clock,
            start_nanos: read_clock(),
            stages: [const { StageTotals::new() }; STAGES],
            counters: [const { AtomicU64::new(0) }; COUNTERS],
            events: PhantomData,
        }
    }

    /// Times `stage` until the returned guard is dropped.
    pub fn start_stage(&self, stage: S) -> StageGuard<'_> {
        StageGuard {
            totals: self.stages.get(stage.index()),
            read_clock: self.read_clock,
            start_nanos: (self.read_clock)(),
        }
    }

    /// Adds `amount` to `counter`.
    pub fn add_to_counter(&self, counter: C, amount: u64) {
        if let Some(value) = self.counters.get(counter.index()) {
            value.fetch_add(amount, Relaxed);
        }
    }

    /// Returns the current value of `counter`.
    pub fn get_counter(&self, counter: C) -> u64 {
        self.counters.get(counter.index()).map_or(0, |value| value.load(Relaxed))
    }
}

impl<S: NamedEvent<STAGES>, C: NamedEvent<COUNTERS>, const STAGES: usize, const COUNTERS: usize>
    fmt::Display for StageTimings<S, C, STAGES, COUNTERS>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total_nanos = (self.read_clock)().saturating_sub(self.start_nanos);
        let total_millis = convert_to_millis(total_nanos.max(1));
        writeln!(f, "{:<20}{:>12}{:>8}{:>8}{:>12}", "stage", "ms", "share", "calls", "ms/call")?;
        for (name, totals) in S::NAMES.iter().zip(&self.stages) {
            let millis = convert_to_millis(totals.elapsed_nanos.load(Relaxed));
            let call_count = totals.call_count.load(Relaxed);
            if call_count > 0 {
                let percent = 100.0 * millis / total_millis;
                let mean_millis = millis / call_count as f64;
                writeln!(
                    f,
                    "{name:<20}{millis:>12.3}{percent:>7.1}%{call_count:>8}{mean_millis:>12.3}"
                )?;
            }
        }
        writeln!(f, "{:<20}{total_millis:>12.3}", "total")?;
        for (name, value) in C::NAMES.iter().zip(&self.counters) {
            writeln!(f, "{name:<20}{:>12}", value.load(Relaxed))?;
        }
        Ok(())
    }
}

fn convert_to_millis(nanos: u64) -> f64 {
    nanos as f64 / 1e6
}
