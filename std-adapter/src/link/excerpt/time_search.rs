//! Restricts a source to a time interval by binary search, without reading the rest of it.
//!
//! Records are written when they are reported, so an `aging` file is nearly in time order. A source
//! that is visibly out of order, or damaged, is not restricted.

use std::ops::Range;

use ascprof_core::frame::Record;
use ascprof_core::record::host::InfoRecord;
use ascprof_core::time::Ticks;

use super::is_within;
use crate::base::search::find_partition_index;
use crate::dump::{ResultDirectory, SourceExcerpt, SourceRecords};
use crate::source::Source;

/// The tolerated distance of a record from its position in time order. As many bytes again are read
/// on each side, to check that they contain no record of the interval.
const MAX_DISPLACEMENT_BYTES: usize = 256 << 10;

/// The number of evenly spaced records whose order is checked before the search.
const ORDER_SAMPLE_COUNT: usize = 32;

pub(super) fn restrict_host_source<R: InfoRecord>(
    directory: &mut ResultDirectory,
    source: &Source,
    interval: &Range<Ticks>,
) {
    restrict_by_time(directory, source, interval, |record: &R| Some(record.time()));
}

/// Restricts `source` to its `unaging` records and a superset of those in `interval`. `get_time`
/// returns `None` for a record of an unknown type.
pub(super) fn restrict_by_time<R: Record>(
    directory: &mut ResultDirectory,
    source: &Source,
    interval: &Range<Ticks>,
    get_time: impl Fn(&R) -> Option<Ticks> + Sync,
) {
    if let Some(excerpt) = search_source(directory, source, interval, get_time) {
        directory.restrict_source(source, excerpt);
    }
}

fn search_source<R: Record>(
    directory: &ResultDirectory,
    source: &Source,
    interval: &Range<Ticks>,
    get_time: impl Fn(&R) -> Option<Ticks> + Sync,
) -> Option<SourceExcerpt> {
    let records = SourceRecords::<R>::load_unvalidated(directory, source)?;
    let aging_indices = records.unaging_count()..records.len();
    let margin = MAX_DISPLACEMENT_BYTES / size_of::<R>();
    let sample_stride = margin.max(aging_indices.len() / ORDER_SAMPLE_COUNT);
    let samples = aging_indices.clone().step_by(sample_stride);
    if !samples.map(|index| get_time(&records[index])).is_sorted() {
        return None;
    }
    let start = find_partition_index(aging_indices.clone(), |index| {
        get_time(&records[index]) < Some(interval.start)
    });
    let end = find_partition_index(start..aging_indices.end, |index| {
        get_time(&records[index]) <= Some(interval.end)
    });
    let retained = widen_range(&(start..end), margin, &aging_indices);
    let checked = widen_range(&retained, margin, &aging_indices);

    let mut has_displaced_records = false;
    records.scan_intact_ranges(
        source,
        [0..aging_indices.start, checked].into_iter(),
        |batch, is_displaced: &mut bool| {
            *is_displaced = batch.iter_indexed().any(|(index, record)| {
                index >= aging_indices.start
                    && !retained.contains(&index)
                    && get_time(record).is_none_or(|time| is_within(time, interval))
            });
        },
        |_, is_displaced| has_displaced_records |= *is_displaced,
    )?;
    let ranges = vec![0..aging_indices.start as u32, retained.start as u32..retained.end as u32];
    (!has_displaced_records).then(|| records.into_excerpt(ranges))
}

fn widen_range(range: &Range<usize>, margin: usize, bounds: &Range<usize>) -> Range<usize> {
    range.start.saturating_sub(margin).max(bounds.start)..(range.end + margin).min(bounds.end)
}
