//! The push interface, which converts driver bytes to iterations, tasks and kernel metrics.
//!
//! A [`Collector`] is a fixed-size value. Push the bytes of each [`Channel`] in chunks of any
//! length, and it passes each completed result to a [`Sink`]. The results do not depend on the
//! chunk boundaries. Invalid data and exceeded capacities are reported as a [`Loss`].
//!
//! ```
//! use ascprof_core::collector::{Channel, Collector, Config, Sink, Stats};
//! use ascprof_core::step::{Iteration, Spans};
//!
//! struct SlowIterationCounter(u64);
//!
//! impl Sink for SlowIterationCounter {
//!     fn iteration(&mut self, iteration: &Iteration, _: Spans<'_>, earlier: &Stats) {
//!         if earlier.count >= 10 && iteration.duration() as f64 > 2.0 * earlier.mean() {
//!             self.0 += 1;
//!         }
//!     }
//! }
//!
//! let mut collector: Collector = Collector::new(&Config { platform: 5, ..Config::default() })?;
//! let mut sink = SlowIterationCounter(0);
//! # let chunks: [&[u8]; 0] = [];
//! for chunk in chunks {
//!     collector.push(Channel::Steps, chunk, &mut sink);
//! }
//! collector.finish(Channel::Steps, &mut sink);
//! # Ok::<(), ascprof_core::collector::Error>(())
//! ```

mod config;
mod iterations;
mod kernels;
mod sink;
mod tasks;
mod window;

pub use self::config::{Config, Counting, Error};
use self::iterations::IterationTracker;
use self::kernels::KernelTracker;
use self::sink::Reporter;
pub use self::sink::{Channel, Kernel, Loss, LossCounts, Sink, Stats};
use self::tasks::TaskTracker;
use crate::chip::{Chip, Scheduler};
use crate::frame::{Frame, Framer, Record, StreamGap};
use crate::pmu::{Core, PmuRecord};
use crate::record::hwts;
use crate::record::stars::{LogRecord, StarsLog, StarsLogV6, StarsPmu, StarsPmuV6};
use crate::record::track::TsTrackRecord;
use crate::storage::{Fixed, StepStorage};
use crate::task::IdPacking;

/// The task log framer and the PMU record framer of each supported scheduler.
enum SchedulerFramers {
    Hwts(Framer<hwts::HwtsLog>, Framer<hwts::HwtsPmu>),
    Stars(Framer<StarsLog>, Framer<StarsPmu>),
    StarsV6(Framer<StarsLogV6>, Framer<StarsPmuV6>),
}

impl SchedulerFramers {
    fn new(scheduler: Scheduler) -> Option<Self> {
        match scheduler {
            Scheduler::Hwts => Some(Self::Hwts(Framer::default(), Framer::default())),
            Scheduler::Stars => Some(Self::Stars(Framer::default(), Framer::default())),
            Scheduler::StarsV6 => Some(Self::StarsV6(Framer::default(), Framer::default())),
            Scheduler::Firmware | Scheduler::Nano => None,
        }
    }
}

/// Evaluates `$body` with the two framers of any [`SchedulerFramers`] variant.
macro_rules! with_framers {
    ($framers:expr, |$log_framer:pat_param, $pmu_framer:pat_param| $body:expr) => {
        match $framers {
            SchedulerFramers::Hwts($log_framer, $pmu_framer) => $body,
            SchedulerFramers::Stars($log_framer, $pmu_framer) => $body,
            SchedulerFramers::StarsV6($log_framer, $pmu_framer) => $body,
        }
    };
}

/// The decoding state of one device.
///
/// - `S` stores the models and their in-progress iterations and spans.
/// - `WINDOW` is the maximum number of later step marks that may arrive before an earlier one.
/// - `TASKS` is the maximum number of unpaired task logs.
/// - `SUMS` is the maximum number of block sums, one per kernel and core type, whose kernel record
///   has not arrived.
pub struct Collector<
    S: StepStorage = Fixed,
    const WINDOW: usize = 16,
    const TASKS: usize = 128,
    const SUMS: usize = 16,
> {
    packing: IdPacking,
    track_framer: Framer<TsTrackRecord>,
    scheduler_framers: SchedulerFramers,
    iterations: IterationTracker<S, WINDOW>,
    tasks: TaskTracker<TASKS>,
    kernels: KernelTracker<SUMS>,
    losses: LossCounts,
}

impl<S: StepStorage, const WINDOW: usize, const TASKS: usize, const SUMS: usize>
    Collector<S, WINDOW, TASKS, SUMS>
{
    /// Creates a collector. Returns an error if `config` is invalid.
    #[inline]
    pub fn new(config: &Config<'_>) -> Result<Self, Error> {
        let chip = Chip::from_platform(config.platform).ok_or(Error::Platform)?;
        Ok(Self {
            packing: config.select_id_packing(chip),
            track_framer: Framer::default(),
            scheduler_framers: SchedulerFramers::new(chip.scheduler).ok_or(Error::Scheduler)?,
            kernels: KernelTracker::new(
                config.cube.build_plan(chip, Core::Cube)?,
                config.vector.build_plan(chip, Core::Vector)?,
            ),
            iterations: IterationTracker::default(),
            tasks: TaskTracker::default(),
            losses: LossCounts::default(),
        })
    }

    /// Processes the next `chunk` of `channel`, and passes the completed results to `sink`.
    pub fn push(&mut self, channel: Channel, chunk: &[u8], sink: &mut impl Sink) {
        let packing = self.packing;
        let Self { track_framer, scheduler_framers, iterations, tasks, kernels, losses, .. } = self;
        let reporter = &mut Reporter { channel, losses, sink };
        match channel {
            Channel::Steps => visit_records(track_framer, chunk, reporter, |record, reporter| {
                if let Some(mark) = record.decode_step_mark(packing == IdPacking::Wide) {
                    iterations.push(mark, reporter);
                }
            }),
            Channel::Tasks => with_framers!(scheduler_framers, |log_framer, _| {
                visit_records(log_framer, chunk, reporter, |record, reporter| {
                    if let Some(log) = record.decode_log(packing) {
                        tasks.push(&log, reporter);
                    }
                })
            }),
            Channel::Counters => with_framers!(scheduler_framers, |_, pmu_framer| {
                visit_records(pmu_framer, chunk, reporter, |record, reporter| {
                    if let Some(reading) = record.decode_reading(packing) {
                        kernels.push(&reading, reporter);
                    }
                })
            }),
        }
    }

    /// Processes the unread part of a ring buffer. `segments` contains the bytes up to the end of
    /// the buffer, then the bytes from its start.
    pub fn push_ring(&mut self, channel: Channel, segments: [&[u8]; 2], sink: &mut impl Sink) {
        for segment in segments {
            self.push(channel, segment, sink);
        }
    }

    /// Processes all step marks buffered in the reorder window, and reports the iterations that
    /// they complete. Call it when the device is idle.
    pub fn flush(&mut self, sink: &mut impl Sink) {
        let losses = &mut self.losses;
        self.iterations.flush(&mut Reporter { channel: Channel::Steps, losses, sink });
    }

    /// Ends `channel`, or marks a point at which bytes are known to be missing. Flushes buffered
    /// step marks, and reports a partial record and unpaired records as losses.
    pub fn finish(&mut self, channel: Channel, sink: &mut impl Sink) {
        let reporter = &mut Reporter { channel, losses: &mut self.losses, sink };
        let trailing_gap = match channel {
            Channel::Steps => {
                self.iterations.flush(reporter);
                self.track_framer.finish()
            }
            Channel::Tasks => {
                self.tasks.finish(reporter);
                with_framers!(&mut self.scheduler_framers, |log_framer, _| log_framer.finish())
            }
            Channel::Counters => {
                self.kernels.finish(reporter);
                with_framers!(&mut self.scheduler_framers, |_, pmu_framer| pmu_framer.finish())
            }
        };
        reporter.report_loss(Loss::Bytes, trailing_gap.map_or(0, |gap| gap.len));
    }

    /// Returns the duration statistics of the completed iterations of `model`.
    pub fn iteration_stats(&self, model: u64) -> Stats {
        self.iterations.get_stats(model)
    }

    /// Returns the duration statistics of all completed tasks and contexts.
    pub fn task_stats(&self) -> Stats {
        self.tasks.stats
    }

    /// Returns the cumulative loss counts.
    pub fn losses(&self) -> &LossCounts {
        &self.losses
    }
}

/// Pushes `chunk` to `framer`, calls `on_record` for each record, and reports gaps as losses.
#[inline]
fn visit_records<'a, R: Record, K: Sink>(
    framer: &mut Framer<R>,
    chunk: &[u8],
    reporter: &mut Reporter<'a, K>,
    mut on_record: impl FnMut(&R, &mut Reporter<'a, K>),
) {
    framer.push(chunk, |frame| match frame {
        Frame::Gap(StreamGap { len, .. }) => reporter.report_loss(Loss::Bytes, len),
        _ => {
            for record in frame.records() {
                on_record(record, reporter);
            }
        }
    });
}
