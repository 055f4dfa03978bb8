//! The result types of a collector, and the trait that receives them.

use crate::pmu::{Metric, MetricPlan, PmuReading};
use crate::step::{Iteration, Spans};
use crate::task::TaskRun;

/// One of the device's byte streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Step marks: the bytes of `ts_track.data`.
    Steps,
    /// Start and end logs: the bytes of `stars_soc.data` or `hwts.data`.
    Tasks,
    /// Task-based core counters: the bytes of `ffts_profile.data` or `aicore.data`.
    Counters,
}

impl Channel {
    /// All channels, in declaration order.
    pub const ALL: [Self; 3] = [Self::Steps, Self::Tasks, Self::Counters];
}

/// Receives results as they are completed. Times are in device ticks.
#[allow(unused_variables, reason = "the names document the arguments")]
pub trait Sink {
    /// Called when an iteration ends. `earlier` covers the preceding iterations of the same model.
    fn iteration(&mut self, iteration: &Iteration, spans: Spans<'_>, earlier: &Stats) {}

    /// Called when both logs of a task, or of one of its contexts, have arrived.
    fn task(&mut self, run: &TaskRun) {}

    /// Called when a kernel's counters arrive. A mix kernel is reported once per core type.
    fn kernel(&mut self, kernel: &Kernel<'_>) {}

    /// Called when the count of `loss` on `channel` increases by `amount`.
    fn loss(&mut self, channel: Channel, loss: Loss, amount: u64) {}
}

/// The PMU results of a kernel on one core type.
#[derive(Clone, Copy, Debug)]
pub struct Kernel<'a> {
    /// The counters, summed over blocks. The scope is [`Main`](crate::pmu::Scope::Main) or
    /// [`Other`](crate::pmu::Scope::Secondary).
    pub reading: &'a PmuReading,
    pub(super) plan: &'a MetricPlan,
}

impl Kernel<'_> {
    /// Returns the metrics of the configured group that are valid for this core type, with their
    /// values. The iterator is empty if `reading.overflowed` is set.
    #[inline]
    pub fn metrics(&self) -> impl Iterator<Item = (Metric, f64)> {
        let terms = if self.reading.overflowed { &[] } else { self.plan.terms() };
        terms.iter().map(|term| (term.metric(), term.evaluate(&self.reading.counters)))
    }

    /// Returns the formulas that [`Self::metrics`] evaluates.
    #[inline]
    pub fn plan(&self) -> &MetricPlan {
        self.plan
    }
}

/// A cause of missing or incorrect results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// Bytes that contain no valid record.
    Bytes,
    /// Step marks that arrived too late for the reorder window, and were processed out of order.
    Late,
    /// Task logs without a matching log, and block sums without a kernel record.
    Unpaired,
    /// Entries that were dropped or evicted because a capacity was exceeded.
    Capacity,
}

impl Loss {
    /// All kinds of loss, in declaration order.
    pub const ALL: [Self; 4] = [Self::Bytes, Self::Late, Self::Unpaired, Self::Capacity];
}

/// A count for each channel and kind of [`Loss`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LossCounts([[u64; Loss::ALL.len()]; Channel::ALL.len()]);

impl LossCounts {
    /// Returns the count of `loss` on `channel`.
    pub fn get(&self, channel: Channel, loss: Loss) -> u64 {
        self.0[channel as usize][loss as usize]
    }

    /// Returns whether all counts are 0.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Running statistics of durations, in device ticks. All fields are 0 if `count` is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// The number of durations.
    pub count: u64,
    /// The minimum duration.
    pub min: u64,
    /// The maximum duration.
    pub max: u64,
    /// The saturating sum of the durations.
    pub total: u64,
}

impl Stats {
    /// Returns the mean duration, or 0 if `count` is 0.
    #[inline]
    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count.max(1) as f64
    }

    #[inline]
    pub(super) fn add_duration(&mut self, duration: u64) {
        self.min = if self.count == 0 { duration } else { self.min.min(duration) };
        self.max = self.max.max(duration);
        self.total = self.total.saturating_add(duration);
        self.count += 1;
    }
}

/// Passes the results of one channel to a sink, and accumulates the loss counts.
pub(super) struct Reporter<'a, K> {
    pub(super) channel: Channel,
    pub(super) losses: &'a mut LossCounts,
    pub(super) sink: &'a mut K,
}

impl<K: Sink> Reporter<'_, K> {
    /// Counts a loss and passes it to the sink. Does nothing if `amount` is 0.
    #[inline]
    pub(super) fn report_loss(&mut self, loss: Loss, amount: u64) {
        if amount > 0 {
            self.report_nonzero_loss(loss, amount);
        }
    }

    #[cold]
    fn report_nonzero_loss(&mut self, loss: Loss, amount: u64) {
        self.losses.0[self.channel as usize][loss as usize] += amount;
        self.sink.loss(self.channel, loss, amount);
    }
}
