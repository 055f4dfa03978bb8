//! Omits the records of `FRAMEWORK` whose timestamps are far outside the collection.

use std::collections::VecDeque;

use ascprof_core::record::torch::{
    FrameworkRecord, GcRecord, MemoryUsageRecord, OpMarkRecord, OpRangeRecord, PythonEventRecord,
    TaggedStrings,
};
use ascprof_core::time::Ticks;

use super::reader::FrameworkReader;
use crate::base::Result;
use crate::base::damage::{DamageCollector, Loss};
use crate::dump::{TAIL_LENGTH, TimestampBasis};

/// A record with a start and an end time, which can be the same field.
pub(super) trait TimedRecord: FrameworkRecord {
    fn timestamps(&self) -> [Ticks; 2];
}

/// Implements [`TimedRecord`] from `Type: start field, end field;` rows.
macro_rules! timed_records {
    ($($type:ty: $start:ident, $end:ident;)*) => {$(
        impl TimedRecord for $type {
            #[inline]
            fn timestamps(&self) -> [Ticks; 2] {
                [Ticks(self.$start.get()), Ticks(self.$end.get())]
            }
        }
    )*};
}

timed_records! {
    OpRangeRecord: start_time, end_time;
    OpMarkRecord: time, time;
    MemoryUsageRecord: time, time;
    PythonEventRecord: time, time;
    GcRecord: start_time, end_time;
}

impl FrameworkReader<'_> {
    /// Like [`visit_records`](Self::visit_records), without the records whose time is implausible.
    pub fn visit_timed_records<R: TimedRecord>(
        &self,
        mut visit: impl FnMut(&R, TaggedStrings<'_>),
    ) -> Result<()> {
        let path = self.directory.join(R::FILE);
        let basis = TimestampBasis { period: self.period, clock: self.clock, damage: self.damage };
        // Finding the last records takes a pass, which only a time outside this window requires.
        let certain_window = self.period.get_certain_window().to_ticks(&self.clock);
        let mut fitted_window = None;
        self.visit_records(|record: &R, strings| {
            let timestamps = Some(record.timestamps());
            let is_plausible = certain_window.accepts(timestamps)
                || fitted_window
                    .get_or_insert_with(|| basis.fit_ticks(&path, &self.read_tail::<R>(), false))
                    .accepts(timestamps);
            if is_plausible {
                visit(record, strings);
            } else {
                self.damage.report(&path, 0, Loss::ImplausibleTimestamps, 1);
            }
        })?;
        Ok(())
    }

    /// Reads the timestamps of the last records. The caller's pass reports damage and errors.
    #[cold]
    fn read_tail<R: TimedRecord>(&self) -> Vec<[Ticks; 2]> {
        let damage = &DamageCollector::default();
        let reader = FrameworkReader { directory: self.directory.clone(), damage, ..*self };
        let mut tail = VecDeque::new();
        _ = reader.visit_records(|record: &R, _| {
            if tail.len() == TAIL_LENGTH {
                tail.pop_front();
            }
            tail.push_back(record.timestamps());
        });
        tail.into()
    }
}
