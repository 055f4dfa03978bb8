//! Sample-based PMU records, which replace the task-based records in the same files.

use zerocopy::little_endian::{U16, U32, U64};

use crate::frame::Record;
use crate::pmu::PmuCounters;

/// The counter increments of one core since its previous sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreSample {
    /// The core id. On chips with split cores, vector core ids follow the cube core ids.
    pub core: u8,
    /// The device uptime in nanoseconds, or device ticks on chips with wide ids.
    pub time: u64,
    /// The cycle and event counts.
    pub counters: PmuCounters,
}

/// A record layout that contains a PMU sample.
pub trait SampleRecord: Record {
    /// Decodes the sample. Returns `None` for a padding record.
    fn decode_sample(&self) -> Option<CoreSample>;
}

/// Declares sample layouts as `Name[size] counter_count;`.
macro_rules! sample_layouts {
    ($($(#[$doc:meta])* $name:ident[$size:literal] $counter_count:literal;)*) => {$(
        layout! {
            $(#[$doc])*
            $name[$size] {
                /// 0 in a padding record.
                mode: u8,
                kind: u8,
                size: U16,
                reserved: U32,
                counts: [U64; $counter_count],
                cycles: U64,
                time: U64,
                /// The number of valid entries in `counts`.
                used: u8,
                core: u8,
                reserved_2: [u8; 6],
            }
        }

        impl Record for $name {}

        impl SampleRecord for $name {
            #[inline]
            fn decode_sample(&self) -> Option<CoreSample> {
                let counters = PmuCounters::from_wire(self.cycles, &self.counts);
                let sample = CoreSample { core: self.core, time: self.time.get(), counters };
                (self.mode != 0).then_some(sample)
            }
        }
    )*};
}

sample_layouts! {
    /// A sample of one core.
    PmuSample[96] 8;
    /// A sample of one core, on chips with wide ids.
    PmuSampleV6[112] 10;
}
