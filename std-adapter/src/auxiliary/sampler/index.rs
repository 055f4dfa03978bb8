//! Sorts the readings of a sampler by unit and time, storing only their ids.

use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::time::Nanos;

use super::SamplerReading;
use crate::base::grow::CompactGrowth;
use crate::dump::{CollectionPeriod, TAIL_LENGTH};

/// Set in the id of a reading that has the same unit and time as the preceding reading.
pub(super) const SAME_TIME_FLAG: u32 = 1 << 31;

/// A unit, and the range of its readings in the sorted ids.
pub(super) type UnitRange = (u64, Range<usize>);

/// Groups reading ids by unit, and tracks whether each unit's are sorted by time.
#[derive(Default)]
pub(crate) struct ReadingIndex {
    series_by_unit: BTreeMap<u64, UnitSeries>,
}

#[derive(Default)]
struct UnitSeries {
    ids: Vec<u32>,
    last_time: Option<Nanos>,
    is_unsorted: bool,
}

impl ReadingIndex {
    #[inline]
    pub fn add_reading<V>(&mut self, id: usize, reading: &SamplerReading<V>) {
        let series = self.series_by_unit.entry(reading.unit).or_default();
        series.is_unsorted |= Some(reading.time) < series.last_time;
        series.push(id as u32, reading.time);
    }

    /// Returns the ids sorted by unit and then by `get_time`, and the range of each unit. Passes
    /// the ids whose time is implausible for `period` to `reject` instead.
    pub(super) fn into_sorted_ids(
        self,
        period: &CollectionPeriod,
        get_time: impl Fn(u32) -> Option<Nanos>,
        mut reject: impl FnMut(usize),
    ) -> (Vec<u32>, Vec<UnitRange>) {
        let last_ids = self
            .series_by_unit
            .values()
            .flat_map(|series| series.ids.iter().rev().take(TAIL_LENGTH));
        let tail = last_ids.filter_map(|&id| get_time(id & !SAME_TIME_FLAG)).collect();
        let window = period.fit_sample_window(tail);
        let mut sorted_ids = Vec::new();
        let mut units = Vec::new();
        for (unit, series) in self.series_by_unit {
            let start = sorted_ids.len();
            let mut ids = series.into_sorted_ids(&get_time);
            let start_index =
                ids.partition_point(|&id| get_time(id & !SAME_TIME_FLAG) < Some(window.earliest));
            let end_index =
                ids.partition_point(|&id| get_time(id & !SAME_TIME_FLAG) <= Some(window.latest));
            for &id in ids[..start_index].iter().chain(&ids[end_index..]) {
                reject((id & !SAME_TIME_FLAG) as usize);
            }
            ids.truncate(end_index);
            ids.drain(..start_index);
            if ids.is_empty() {
                continue;
            }
            units.push((unit, start..start + ids.len()));
            if sorted_ids.is_empty() {
                sorted_ids = ids
            } else {
                sorted_ids.append_compact(&mut ids)
            }
        }
        (sorted_ids, units)
    }
}

impl UnitSeries {
    #[inline]
    fn push(&mut self, id: u32, time: Nanos) {
        let is_same_time = self.last_time == Some(time);
        self.last_time = Some(time);
        self.ids.push_compact(if is_same_time { id | SAME_TIME_FLAG } else { id });
    }

    fn into_sorted_ids(self, get_time: impl Fn(u32) -> Option<Nanos>) -> Vec<u32> {
        if !self.is_unsorted {
            return self.ids;
        }
        let ids = self.ids.into_iter().map(|id| id & !SAME_TIME_FLAG);
        let mut timed_ids: Vec<_> = ids.filter_map(|id| Some((get_time(id)?, id))).collect();
        timed_ids.sort_unstable();
        let mut sorted = Self::default();
        for (time, id) in timed_ids {
            sorted.push(id, time);
        }
        sorted.ids
    }
}
