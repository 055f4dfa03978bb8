//! Operations on time intervals.

use std::ops::Range;

use ascprof_core::time::Nanos;

use super::grow::CompactGrowth;
use super::search::SearchCursor;

/// Extends `interval` to include `other`.
#[inline]
pub(crate) fn extend_interval<T: Ord + Copy>(interval: &mut Range<T>, other: &Range<T>) {
    *interval = interval.start.min(other.start)..interval.end.max(other.end);
}

/// Returns the smallest interval that contains all `intervals`, or `None` if there are none.
pub(crate) fn enclose_intervals<T: Ord + Copy>(
    intervals: impl Iterator<Item = Range<T>>,
) -> Option<Range<T>> {
    intervals.reduce(|mut enclosing, interval| {
        extend_interval(&mut enclosing, &interval);
        enclosing
    })
}

/// Merges overlapping or adjacent `ranges`, which must be sorted by start, and drops empty ones.
pub(crate) fn merge_intervals(ranges: impl IntoIterator<Item = Range<Nanos>>) -> Vec<Range<Nanos>> {
    let mut merged = Vec::new();
    for range in ranges {
        append_interval(&mut merged, range);
    }
    merged
}

/// Adds `range` to `merged`, a result of [`merge_intervals`] for ranges that start no later.
#[inline]
pub(crate) fn append_interval(merged: &mut Vec<Range<Nanos>>, range: Range<Nanos>) {
    match merged.last_mut() {
        _ if range.is_empty() => {}
        Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
        _ => merged.push_compact(range),
    }
}

/// Returns the parts of `ranges` outside `excluded`. Both are results of [`merge_intervals`].
pub(crate) fn subtract_intervals(
    ranges: &[Range<Nanos>],
    excluded: &[Range<Nanos>],
) -> Vec<Range<Nanos>> {
    let mut remainder = Vec::new();
    let mut cursor = SearchCursor::default();
    for range in ranges {
        let mut start = range.start;
        let first_index = cursor.partition_point(excluded, |gap| gap.end <= range.start);
        for gap in excluded[first_index..].iter().take_while(|gap| gap.start < range.end) {
            if start < gap.start {
                remainder.push_compact(start..gap.start);
            }
            start = gap.end;
        }
        if start < range.end {
            remainder.push_compact(start..range.end);
        }
    }
    remainder
}

/// Sorted time ranges that neither overlap nor are adjacent.
#[derive(Clone, Debug)]
pub(crate) struct TimeWindows(pub Vec<Range<Nanos>>);

impl TimeWindows {
    pub fn new(mut ranges: Vec<Range<Nanos>>) -> Self {
        ranges.sort_by_key(|range| range.start);
        Self(merge_intervals(ranges))
    }

    #[inline]
    pub fn contains(&self, time: Nanos) -> bool {
        self.find_index(time).is_some()
    }

    /// Returns the index of the window that contains `time`.
    #[inline]
    pub fn find_index(&self, time: Nanos) -> Option<usize> {
        let index = self.0.partition_point(|range| range.end <= time);
        (self.0.get(index)?.start <= time).then_some(index)
    }

    /// Iterates over the intersections of the windows with `range`.
    pub fn clip_to(&self, range: Range<Nanos>) -> impl Iterator<Item = Range<Nanos>> {
        let Range { start, end } = range;
        let remaining = &self.0[self.0.partition_point(|window| window.end <= start)..];
        remaining
            .iter()
            .take_while(move |window| window.start < end)
            .map(move |window| window.start.max(start)..window.end.min(end))
    }

    pub fn overlaps(&self, range: Range<Nanos>) -> bool {
        self.clip_to(range).next().is_some()
    }

    pub fn intersect(&self, other: &Self) -> Self {
        Self(other.0.iter().flat_map(|range| self.clip_to(range.clone())).collect())
    }
}

/// Sorted, disjoint time ranges with prefix sums, since any number of steps may overlap a range.
pub(crate) struct CoverageIndex<'a> {
    ranges: &'a [Range<Nanos>],
    /// For each entry of `ranges`, the total length of the preceding entries.
    prefix_sums_ns: Vec<i64>,
}

impl<'a> CoverageIndex<'a> {
    pub fn new(ranges: &'a [Range<Nanos>]) -> Self {
        let mut prefix_sums_ns = Vec::with_capacity(ranges.len());
        let mut total_ns = 0i64;
        for range in ranges {
            prefix_sums_ns.push(total_ns);
            total_ns = total_ns.saturating_add(range.end.duration_since(range.start));
        }
        Self { ranges, prefix_sums_ns }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// Returns the number of nanoseconds before `time` that the ranges cover.
    #[inline]
    pub fn measure_before(&self, time: Nanos, cursor: &mut SearchCursor) -> i64 {
        let started_count = cursor.partition_point(self.ranges, |range| range.start < time);
        let Some(last_index) = started_count.checked_sub(1) else { return 0 };
        let Range { start, end } = self.ranges[last_index];
        self.prefix_sums_ns[last_index].saturating_add(end.min(time).duration_since(start))
    }

    /// Returns the number of nanoseconds of `time_range` that the ranges cover.
    pub fn measure_within(&self, time_range: &Range<Nanos>) -> i64 {
        self.measure_with_cursor(time_range, &mut SearchCursor::default())
    }

    /// Like [`Self::measure_within`], and faster if `time_range` is near that of the previous call.
    #[inline]
    pub fn measure_with_cursor(&self, time_range: &Range<Nanos>, cursor: &mut SearchCursor) -> i64 {
        let before_ns = self.measure_before(time_range.start, cursor);
        (self.measure_before(time_range.end, cursor) - before_ns).max(0)
    }
}
