//! Finds the intact records of a damaged segment.

use std::ops::Range;

use ascprof_core::frame::{Frame, Framer, Record, SEQUENCE_MODULUS};

use super::record_size;
use crate::base::damage::{DamageCollector, Loss};
use crate::dump::segment::Segment;

/// Returns the byte ranges of `segment` that contain only consecutive records. Reports all other
/// bytes, and missing records, to `damage`.
#[cold]
pub(crate) fn recover_record_ranges<R: Record>(
    segment: &Segment,
    damage: &DamageCollector,
) -> Vec<Range<u64>> {
    let mut recovery =
        RecordRecovery::<R> { segment, has_sequence: false, zeroed: R::new_zeroed() };
    let mut ranges = recovery.find_marked_ranges();
    recovery.has_sequence = recovery.is_mostly_sequential(&ranges);
    for index in 1..ranges.len() {
        let gap = recovery.adjust_gap(ranges[index - 1].clone(), ranges[index].clone());
        ranges[index - 1].end = gap.start;
        ranges[index].start = gap.end;
    }
    let mut previous_end = 0;
    let mut record_ranges = Vec::new();
    for range in ranges {
        segment.report_skipped(previous_end..range.start, damage);
        previous_end = range.end;
        record_ranges.extend(recovery.split_at_sequence_breaks(range, damage));
    }
    record_ranges
}

/// Returns the byte range of the whole records of `segment`, for a type without a marker.
///
/// Such records can be aligned only to the start or the end of the file. If the segment has neither
/// and its size is not a multiple of the record size, the range is empty.
pub(crate) fn find_aligned_range<R>(segment: &Segment) -> Range<u64> {
    let remainder = segment.size % record_size::<R>();
    if segment.has_start || remainder == 0 {
        0..segment.size - remainder
    } else if segment.has_end {
        remainder..segment.size
    } else {
        segment.size..segment.size
    }
}

/// Removes the records at the ascending `indices` from the byte ranges of each segment. An index
/// counts the records of all ranges.
pub(crate) fn exclude_records<R>(
    mut segment_ranges: Vec<Vec<Range<u64>>>,
    indices: &[usize],
) -> Vec<Vec<Range<u64>>> {
    let size = record_size::<R>();
    let mut indices = indices.iter().map(|&index| index as u64).peekable();
    let mut first_index = 0;
    for ranges in &mut segment_ranges {
        for range in std::mem::take(ranges) {
            let end_index = first_index + (range.end - range.start) / size;
            let mut start = range.start;
            while let Some(index) = indices.next_if(|&index| index < end_index) {
                let offset = range.start + (index - first_index) * size;
                ranges.push(start..offset);
                start = offset + size;
            }
            ranges.push(start..range.end);
            first_index = end_index;
        }
    }
    segment_ranges
}

struct RecordRecovery<'a, R> {
    segment: &'a Segment,
    /// Whether the sequence counter increments. It does in all known real captures.
    has_sequence: bool,
    zeroed: R,
}

/// A discontinuity of the sequence counter.
struct SequenceJump {
    /// The offset of the record after the jump.
    offset: u64,
    /// The number of missing records, modulo [`SEQUENCE_MODULUS`].
    missing_count: u8,
}

impl<R: Record> RecordRecovery<'_, R> {
    const RECORD_SIZE: u64 = record_size::<R>();

    /// Returns the ranges of marked records. Adjacent ranges are separated by a gap. The last
    /// range, which can be empty, ends at the end of the segment.
    fn find_marked_ranges(&self) -> Vec<Range<u64>> {
        let has_marker = !self.zeroed.has_valid_marker();
        let first_offset = if has_marker { 0 } else { find_aligned_range::<R>(self.segment).start };
        let mut framer = Framer::<R>::default();
        let mut gaps = Vec::new();
        for slice in &self.segment.slices {
            let start = slice.bytes.len().min(first_offset.saturating_sub(slice.offset) as usize);
            framer.push(&slice.bytes[start..], |frame| {
                if let Frame::Gap(gap) = frame {
                    gaps.push(gap);
                }
            });
        }
        if let Some(gap) = framer.finish() {
            gaps.push(gap);
        }

        let mut ranges = Vec::new();
        let mut start = first_offset;
        for gap in gaps {
            ranges.push(start..first_offset + gap.offset);
            start = first_offset + gap.offset + gap.len;
        }
        ranges.push(start..self.segment.size);
        ranges
    }

    /// Whether the counter increments between more than half of the adjacent records in `ranges`.
    fn is_mostly_sequential(&self, ranges: &[Range<u64>]) -> bool {
        let mut pair_count = 0;
        let mut jump_count = 0;
        for range in ranges {
            pair_count += ((range.end - range.start) / Self::RECORD_SIZE).saturating_sub(1);
            jump_count += self.iter_jumps(range.clone()).count() as u64;
        }
        2 * jump_count < pair_count
    }

    fn read_record(&self, offset: u64) -> R {
        self.segment.overwrite_record(self.zeroed, offset)
    }

    /// Returns how many records the counter skips after the record at `offset`.
    fn count_missing_after(&self, offset: u64) -> u8 {
        self.read_record(offset)
            .count_missing_records(&self.read_record(offset + Self::RECORD_SIZE))
    }

    fn is_out_of_sequence(&self, offset: u64) -> bool {
        self.has_sequence && self.count_missing_after(offset) > 0
    }

    fn iter_jumps(&self, range: Range<u64>) -> impl Iterator<Item = SequenceJump> {
        let has_counter = self.zeroed.sequence_number().is_some();
        let offsets = range.step_by(size_of::<R>()).skip(1).take_while(move |_| has_counter);
        offsets.filter_map(|offset| {
            let missing_count = self.count_missing_after(offset - Self::RECORD_SIZE);
            (missing_count > 0).then_some(SequenceJump { offset, missing_count })
        })
    }

    /// Returns the bytes to discard for the gap between the marked ranges `before` and `after`.
    fn adjust_gap(&self, mut before: Range<u64>, mut after: Range<u64>) -> Range<u64> {
        let size = Self::RECORD_SIZE;
        if !before.is_empty() && self.is_truncated_record(before.end) {
            return before.end..after.start;
        }
        // Noise can contain a marker, but it does not continue the sequence.
        while before.end - before.start > size && self.is_out_of_sequence(before.end - 2 * size) {
            before.end -= size;
        }
        while after.end - after.start > size && self.is_out_of_sequence(after.start) {
            after.start += size;
        }
        // The damage can start inside the record before the gap.
        before.end -= size.min(before.end - before.start);
        // If that record lost bytes, it was framed together with the head of an intact record.
        if let Some(offset) = after.start.checked_sub(size)
            && offset > before.end
            && self.read_record(offset).is_plausible()
            && (after.is_empty() || !self.is_out_of_sequence(offset))
        {
            after.start = offset;
        }
        before.end..after.start
    }

    /// Whether the segment ends with a prefix of a marked record at `offset`, which must follow a
    /// marked record.
    fn is_truncated_record(&self, offset: u64) -> bool {
        if self.segment.size - offset >= Self::RECORD_SIZE {
            return false;
        }
        let previous_record = self.read_record(offset - Self::RECORD_SIZE);
        self.segment.overwrite_record(previous_record, offset).has_valid_marker()
    }

    /// Splits `range` where the counter shows that whole records are missing, and reports that.
    fn split_at_sequence_breaks(
        &self,
        range: Range<u64>,
        damage: &DamageCollector,
    ) -> Vec<Range<u64>> {
        if !self.has_sequence {
            return vec![range];
        }
        let jumps: Vec<_> = self.iter_jumps(range.clone()).collect();
        let period_bytes = u64::from(SEQUENCE_MODULUS) * Self::RECORD_SIZE;
        let mut parts = Vec::new();
        let mut start = range.start;
        // Reordered records cause nearby jumps that cancel out.
        for cluster in jumps.chunk_by(|left, right| right.offset - left.offset < period_bytes) {
            let net_jump =
                cluster.iter().fold(0, |sum, jump| (sum + jump.missing_count) % SEQUENCE_MODULUS);
            let offset = cluster[0].offset;
            // All real PMU files start at 0, so restarting the collection may also reset the counter.
            if net_jump > 0 && self.read_record(offset).sequence_number() != Some(0) {
                self.segment.report_loss(offset, Loss::SequenceBreaks, 1, damage);
                parts.push(start..offset);
                start = offset;
            }
        }
        parts.push(start..range.end);
        parts
    }
}
