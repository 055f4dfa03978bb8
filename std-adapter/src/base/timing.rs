//! Stage timers for the whole process, and the measurement of the serial share.

use std::sync::LazyLock;
use std::time::Instant;

use ascprof_core::timing::{NamedEvent, StageGuard};

pub use super::work::{WorkTimes, measure_work};

macro_rules! define_events {
    ($(#[$doc:meta])* $events:ident[$count:literal] { $($event:ident $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub enum $events {
            $(#[doc = $name] $event,)*
        }

        impl NamedEvent<$count> for $events {
            const NAMES: [&'static str; $count] = [$($name),*];

            fn index(self) -> usize {
                self as usize
            }
        }
    };
}

define_events! {
    /// A timed stage.
    Stage[16] {
        Open "open", Map "map", ApiCalls "host calls", HostTasks "host launches",
        Steps "steps", DeviceTasks "device tasks", Counters "counters", Match "match",
        Collectives "collectives", Auxiliary "other sources", Framework "framework",
        Select "select", Summary "summary", Csv "csv", Timeline "timeline", Database "database",
    }
}

define_events! {
/// A counter of processed data.
    Counter[5] {
        BytesRead "bytes read", Records "records", RowsInserted "rows inserted",
        BytesWritten "bytes written", FilesWritten "files written",
    }
}

/// The timers and counters. Their `Display` form is the report.
pub type Timings = ascprof_core::timing::StageTimings<Stage, Counter, 16, 5>;

/// The timings of all work since the first use of this crate.
pub fn timings() -> &'static Timings {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    static TIMINGS: LazyLock<Timings> =
        LazyLock::new(|| Timings::new(|| START.elapsed().as_nanos() as u64));
    &TIMINGS
}

impl Stage {
    pub(crate) fn start_timer(self) -> StageGuard<'static> {
        timings().start_stage(self)
    }
}

impl Counter {
    pub(crate) fn add(self, amount: usize) {
        timings().add_to_counter(self, amount as u64);
    }
}
