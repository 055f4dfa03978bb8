//! Random access to the records of one source, without copying them out of their slices.

use std::ops::Range;
use std::path::Path;

use ascprof_core::frame::Record;
use zerocopy::{FromBytes, IntoBytes};

use super::Retention;
use super::excerpt::{SharedSegments, SourceExcerpt};
use super::framing::record_size;
use super::segment::{LoadedSlice, Segment};
use super::timestamps::SourceWindows;
use crate::base::damage::{DamageCollector, Loss};

/// The maximum number of records of one source in one directory, so that an index fits in 32 bits.
pub(crate) const MAX_RECORD_COUNT: usize = 1 << 30;

/// The bytes of records that share one entry of `SourceRecords::range_lookup`.
const LOOKUP_BLOCK_BYTES: usize = 16 << 10;

/// The intact records of a source, indexed from 0.
#[derive(Debug)]
pub(crate) struct SourceRecords<R> {
    segments: SharedSegments,
    /// Copies of the records that span slices.
    spanning_records: Vec<R>,
    ranges: Vec<RecordRange>,
    /// For each block of `LOOKUP_BLOCK_LENGTH` records, the index of the range of its first record.
    range_lookup: Vec<u32>,
    record_count: usize,
    /// The number of leading records that come from the `unaging` stream.
    unaging_count: usize,
    /// The index of each record that does not directly follow its predecessor in the file.
    break_indices: Vec<usize>,
    /// In an excerpt: the first index of each range, and the number of omitted records before it.
    omitted_counts: Vec<(u32, u32)>,
    /// The timestamps that validation accepts.
    pub(super) windows: SourceWindows,
}

/// Records that are contiguous in memory.
#[derive(Debug)]
struct RecordRange {
    first_index: usize,
    record_count: usize,
    segment_index: usize,
    slice_index: usize,
    storage: RecordStorage,
}

impl RecordRange {
    #[inline]
    fn get_end_index(&self) -> usize {
        self.first_index + self.record_count
    }
}

#[derive(Debug)]
enum RecordStorage {
    /// The records start at `offset` in the slice.
    InSlice { offset: usize },
    /// The only record ends in the slice, and is at `index` in `spanning_records`.
    Spanning { index: usize },
}

impl<R> Default for SourceRecords<R> {
    fn default() -> Self {
        Self {
            segments: SharedSegments::default(),
            spanning_records: Vec::new(),
            ranges: Vec::new(),
            range_lookup: Vec::new(),
            record_count: 0,
            unaging_count: 0,
            break_indices: Vec::new(),
            omitted_counts: Vec::new(),
            windows: SourceWindows::UNBOUNDED,
        }
    }
}

impl<R: Record> SourceRecords<R> {
    const LOOKUP_BLOCK_LENGTH: usize = (LOOKUP_BLOCK_BYTES / size_of::<R>()).next_power_of_two();

    /// Indexes the records in the byte ranges that `find_ranges` returns for each segment.
    pub(super) fn from_segments<I: IntoIterator<Item = Range<u64>>>(
        segments: SharedSegments,
        mut find_ranges: impl FnMut(&Segment) -> I,
    ) -> Self {
        let mut records = Self::default();
        for (segment_index, (retention, segment)) in segments.iter().enumerate() {
            for byte_range in find_ranges(segment) {
                if !byte_range.is_empty() {
                    records.break_indices.push(records.record_count);
                    records.append_range(segment_index, segment, byte_range);
                }
            }
            if *retention == Retention::Unaging {
                records.unaging_count = records.record_count;
            }
        }
        Self { segments, ..records }
    }

    /// Indexes the records of `excerpt` consecutively.
    pub(super) fn from_excerpt(excerpt: &SourceExcerpt) -> Self {
        let SourceExcerpt { segments, index_ranges } = excerpt;
        let size = record_size::<R>();
        let mut records = Self::default();
        records.ranges.reserve_exact(index_ranges.len());
        records.omitted_counts.reserve_exact(index_ranges.len());
        let mut segment_start = 0;
        for (segment_index, (retention, segment)) in segments.iter().enumerate() {
            let segment_end = segment_start + (segment.size / size) as u32;
            for range in index_ranges {
                let start = range.start.max(segment_start);
                let end = range.end.min(segment_end);
                if start < end {
                    let first_index = records.record_count as u32;
                    records.omitted_counts.push((first_index, start - first_index));
                    let bytes = u64::from(start - segment_start) * size
                        ..u64::from(end - segment_start) * size;
                    records.append_range(segment_index, segment, bytes);
                }
            }
            if *retention == Retention::Unaging {
                records.unaging_count = records.record_count;
            }
            segment_start = segment_end;
        }
        Self { segments: segments.clone(), ..records }
    }

    /// Returns the excerpt of the validated records in `index_ranges`, which are ascending and
    /// disjoint. `self` must be a result of [`load_unvalidated`](Self::load_unvalidated).
    pub fn into_excerpt(self, index_ranges: Vec<Range<u32>>) -> SourceExcerpt {
        SourceExcerpt { segments: self.segments, index_ranges }
    }

    /// Whether the records are an excerpt of their source.
    #[inline]
    pub fn is_excerpt(&self) -> bool {
        !self.omitted_counts.is_empty()
    }

    /// Returns the number of records before the one at `index` that an excerpt omits.
    pub fn count_omitted_before(&self, index: usize) -> usize {
        let range_count =
            self.omitted_counts.partition_point(|&(first, _)| first as usize <= index);
        self.omitted_counts[..range_count].last().map_or(0, |&(_, count)| count as usize)
    }

    fn append_range(&mut self, segment_index: usize, segment: &Segment, mut bytes: Range<u64>) {
        let size = record_size::<R>();
        while !bytes.is_empty() {
            // A record that spans slices belongs to the slice in which it ends.
            let slice_index = segment.find_slice_index(bytes.start + size - 1);
            let slice = &segment.slices[slice_index];
            let (storage, record_count) = match bytes.start.checked_sub(slice.offset) {
                Some(offset) => {
                    let end = bytes.end.min(slice.offset + slice.bytes.len() as u64);
                    let record_count = (end - bytes.start) / size;
                    (RecordStorage::InSlice { offset: offset as usize }, record_count as usize)
                }
                None => {
                    let index = self.spanning_records.len();
                    let record = segment.overwrite_record(R::new_zeroed(), bytes.start);
                    self.spanning_records.push(record);
                    (RecordStorage::Spanning { index }, 1)
                }
            };
            let first_index = self.record_count;
            self.record_count += record_count;
            let block_count = self.record_count.div_ceil(Self::LOOKUP_BLOCK_LENGTH);
            self.range_lookup.resize(block_count, self.ranges.len() as u32);
            self.ranges.push(RecordRange {
                first_index,
                record_count,
                segment_index,
                slice_index,
                storage,
            });
            bytes.start += record_count as u64 * size;
        }
    }

    pub(super) fn into_segments(self) -> SharedSegments {
        self.segments
    }

    /// Fills `buffer` with the records that start at `first_index`.
    pub(super) fn copy_to(&self, first_index: usize, buffer: &mut [R]) {
        let parts = self.iter_contiguous(first_index..first_index + buffer.len());
        let ranges = &self.ranges[self.find_range_index(first_index)..];
        for ((index, records), range) in parts.zip(ranges) {
            let destination = &mut buffer[index - first_index..][..records.len()];
            match range.storage {
                RecordStorage::InSlice { offset } => {
                    let offset = offset + (index - range.first_index) * size_of::<R>();
                    self.get_slice(range).bytes.copy_to(offset, destination.as_mut_bytes());
                }
                RecordStorage::Spanning { .. } => destination.copy_from_slice(records),
            }
        }
    }

    /// Returns the records at `indices` if they are contiguous in memory.
    pub(super) fn get_contiguous(&self, indices: Range<usize>) -> Option<&[R]> {
        let (_, records) = self.iter_contiguous(indices.clone()).next()?;
        (records.len() == indices.len()).then_some(records)
    }

    /// Splits `indices` wherever records may be missing. The flag of a part is true if it follows
    /// such a break.
    pub fn split_at_breaks(
        &self,
        indices: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, bool)> {
        let first_break = self.break_indices.partition_point(|&index| index < indices.start);
        let end_break = self.break_indices.partition_point(|&index| index < indices.end);
        let breaks = self.break_indices[first_break..end_break].iter().copied();
        let starts = std::iter::once(indices.start).chain(breaks.clone());
        let ends = breaks.chain([indices.end]);
        starts.zip(ends).enumerate().map(|(part_index, (start, end))| (start..end, part_index > 0))
    }

    pub fn len(&self) -> usize {
        self.record_count
    }

    pub fn is_empty(&self) -> bool {
        self.record_count == 0
    }

    /// The number of leading records that come from the `unaging` stream.
    pub fn unaging_count(&self) -> usize {
        self.unaging_count
    }

    /// Returns the stream that contains the record at `index`.
    pub fn get_retention(&self, index: usize) -> Retention {
        if index < self.unaging_count { Retention::Unaging } else { Retention::Aging }
    }

    pub fn iter(&self) -> impl Iterator<Item = &R> {
        self.ranges.iter().flat_map(|range| self.get_records(range))
    }

    /// Iterates over the records at `indices`, each with its index.
    pub fn iter_range(&self, indices: Range<usize>) -> impl Iterator<Item = (usize, &R)> {
        self.iter_contiguous(indices)
            .flat_map(|(first_index, records)| (first_index..).zip(records))
    }

    /// Iterates over the records at `indices` in non-empty contiguous parts, each with the index of
    /// its first record.
    #[inline]
    fn iter_contiguous(&self, indices: Range<usize>) -> impl Iterator<Item = (usize, &[R])> {
        let Range { start, end } = indices;
        let ranges = self.ranges[self.find_range_index(start)..].iter();
        ranges.take_while(move |range| range.first_index.max(start) < end).map(move |range| {
            let first_index = range.first_index.max(start);
            let local_end = range.record_count.min(end - range.first_index);
            (first_index, &self.get_records(range)[first_index - range.first_index..local_end])
        })
    }

    /// Iterates over the records from `index` to the end in non-empty contiguous parts.
    #[inline]
    pub fn iter_contiguous_from(&self, index: usize) -> impl Iterator<Item = &[R]> {
        self.iter_contiguous(index..self.record_count).map(|(_, records)| records)
    }

    /// Returns the file and offset of the record at `index`. For a record that spans slices, this
    /// is the start of the slice in which it ends.
    pub fn get_location(&self, index: usize) -> (&Path, u64) {
        let range = &self.ranges[self.find_range_index(index)];
        let offset = match range.storage {
            RecordStorage::InSlice { offset } => {
                offset + (index - range.first_index) * size_of::<R>()
            }
            RecordStorage::Spanning { .. } => 0,
        };
        (&self.get_slice(range).path, offset as u64)
    }

    /// Reports one occurrence of `loss` at the record at `index`.
    pub fn report_loss(&self, damage: &DamageCollector, index: usize, loss: Loss) {
        let (file, offset) = self.get_location(index);
        damage.report(file, offset, loss, 1);
    }

    #[inline]
    fn find_range_index(&self, record_index: usize) -> usize {
        let block_entry = self.range_lookup.get(record_index / Self::LOOKUP_BLOCK_LENGTH);
        let start = block_entry.map_or(self.ranges.len(), |&index| index as usize);
        // Only in an excerpt does a block have many ranges.
        let candidates = &self.ranges[start..];
        match candidates.first() {
            Some(range) if range.get_end_index() <= record_index => {
                start + candidates.partition_point(|range| range.get_end_index() <= record_index)
            }
            _ => start,
        }
    }

    #[inline]
    fn get_slice(&self, range: &RecordRange) -> &LoadedSlice {
        let (_, segment) = &self.segments[range.segment_index];
        &segment.slices[range.slice_index]
    }

    #[inline]
    fn get_records(&self, range: &RecordRange) -> &[R] {
        match range.storage {
            RecordStorage::InSlice { offset } => {
                let bytes = &self.get_slice(range).bytes[offset..];
                let records = <[R]>::ref_from_prefix_with_elems(bytes, range.record_count);
                records.map_or(&[], |(records, _)| records)
            }
            RecordStorage::Spanning { index } => &self.spanning_records[index..=index],
        }
    }
}

impl<R: Record> std::ops::Index<usize> for SourceRecords<R> {
    type Output = R;

    #[inline]
    fn index(&self, index: usize) -> &R {
        let range = &self.ranges[self.find_range_index(index)];
        &self.get_records(range)[index - range.first_index]
    }
}
