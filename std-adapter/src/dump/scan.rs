//! Validates and processes the records of a source in one pass over their bytes.
//!
//! The scan first assumes that the files are intact, which locates every record without reading
//! any. Each batch is then copied into a core's cache, validated, and processed while it is there.
//! At the first damage, record recovery frames the files and the scan resumes at the damaged batch.
//! Recovery does not change the records before that batch.
//!
//! A source that outputs read again is not copied, because its map is paged in anyway.
//!
//! Reading a source twice adds nothing to the damage of the first reading.

use std::iter::once;
use std::ops::Range;

use ascprof_core::frame::Record;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::excerpt::SharedSegments;
use super::framing::{exclude_records, find_aligned_range, record_size, recover_record_ranges};
use super::timestamps::SourceWindows;
use super::{MAX_RECORD_COUNT, RawFile, ResultDirectory, SourceRecords};
use crate::base::damage::{DamageCollector, Loss};
use crate::base::parallel::{split_range, try_run_ordered};
use crate::base::timing::{Counter, Stage};
use crate::base::{Error, Result};
use crate::source::Source;

/// The size of a batch: a fraction of a core's L2 cache, or less for a fuzzer's tiny files.
const BATCH_BYTES: usize = if cfg!(fuzzing) { 200 } else { 1 << 18 };

/// One batch of a scan.
#[derive(Clone, Copy)]
pub(crate) struct RecordBatch<'a, R> {
    /// All records of the source. Those after this batch may not be validated yet.
    pub source_records: &'a SourceRecords<R>,
    /// The index of `records[0]` in the source.
    pub first_index: usize,
    pub records: &'a [R],
}

impl<'a, R> RecordBatch<'a, R> {
    /// Iterates over the records, each with its index in the source.
    #[inline]
    pub fn iter_indexed(&self) -> impl Iterator<Item = (usize, &'a R)> + use<'a, R> {
        (self.first_index..).zip(self.records)
    }
}

/// The reason why a pass ended early.
enum ScanInterruption {
    /// The batch that starts at `first_index` is damaged.
    Damaged {
        first_index: usize,
    },
    Failed(Error),
}

/// Aligns the destination of a read. On AMD Zen, a copy takes four times as long if the destination
/// is 1 to 31 bytes further into its page than the source, as the start of a large `Vec` can be.
#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// The state of a batch between preparation and commit.
#[derive(Default)]
struct BatchBuffer<B> {
    /// The records of the batch and their successor, whose marker confirms the last one. Unused if
    /// the records are read in place.
    copies: Vec<CacheLine>,
    is_intact: bool,
    prepared: B,
}

/// Resizes `buffer` to contain `record_count` records, and returns them.
fn resize_to_records<R: Record>(buffer: &mut Vec<CacheLine>, record_count: usize) -> &mut [R] {
    let byte_count = record_count * size_of::<R>();
    buffer.resize(byte_count.div_ceil(size_of::<CacheLine>()), CacheLine::new_zeroed());
    let records = <[R]>::mut_from_bytes(&mut buffer.as_mut_bytes()[..byte_count]);
    records.expect("a record is not empty, and has no alignment")
}

/// One pass over records.
struct ScanPass<'a, R> {
    records: &'a SourceRecords<R>,
    source: &'a Source,
    needs_validation: bool,
}

impl<'a, R: Record> ScanPass<'a, R> {
    fn process_batches<B: Default + Send>(
        &self,
        index_ranges: impl Iterator<Item = Range<usize>>,
        prepare: &(impl Fn(RecordBatch<'_, R>, &mut B) + Sync),
        commit: &mut (impl FnMut(RecordBatch<'_, R>, &mut B) -> Result<()> + Send),
    ) -> std::result::Result<(), ScanInterruption> {
        let batch_length = BATCH_BYTES.div_ceil(size_of::<R>());
        let mut batches = Vec::new();
        for indices in index_ranges {
            let ranges = split_range(indices.len(), batch_length);
            batches
                .extend(ranges.map(|range| indices.start + range.start..indices.start + range.end));
        }
        try_run_ordered(
            &batches,
            |indices, BatchBuffer::<B> { copies, is_intact, prepared }| {
                let records = self.get_in_place(indices).unwrap_or_else(|| {
                    let records = resize_to_records(copies, self.include_successor(indices).len());
                    self.records.copy_to(indices.start, records);
                    records
                });
                *is_intact = !self.needs_validation
                    || (are_intact(records)
                        && self.records.has_plausible_timestamps(indices.start, records));
                if *is_intact {
                    prepare(self.create_batch(indices, records), prepared);
                }
            },
            |indices, BatchBuffer { copies, is_intact, prepared }| {
                if !*is_intact {
                    return Err(ScanInterruption::Damaged { first_index: indices.start });
                }
                let records = self.get_in_place(indices).unwrap_or_else(|| {
                    resize_to_records(copies, self.include_successor(indices).len())
                });
                commit(self.create_batch(indices, records), prepared)
                    .map_err(ScanInterruption::Failed)
            },
        )
    }

    fn include_successor(&self, indices: &Range<usize>) -> Range<usize> {
        indices.start..self.records.len().min(indices.end + 1)
    }

    /// Returns the records at `indices` and their successor, unless they have to be copied.
    fn get_in_place(&self, indices: &Range<usize>) -> Option<&'a [R]> {
        let records = self.records.get_contiguous(self.include_successor(indices));
        records.filter(|_| self.source.is_reread)
    }

    fn create_batch<'b>(&'b self, indices: &Range<usize>, records: &'b [R]) -> RecordBatch<'b, R> {
        RecordBatch {
            source_records: self.records,
            first_index: indices.start,
            records: &records[..indices.len()],
        }
    }
}

impl<R: Record> SourceRecords<R> {
    /// Loads and frames the files of `source`.
    pub fn read(
        directory: &ResultDirectory,
        source: &Source,
        damage: &DamageCollector,
    ) -> Result<Self> {
        // Records without a marker cannot be validated.
        if R::new_zeroed().has_valid_marker() {
            let segments = Self::load_segments(directory, source)?;
            let windows = SourceWindows::fit::<R>(directory, source, damage);
            return Self::recover_records(segments, windows, damage).finish_scan(Ok(()));
        }
        Self::read_batches(directory, source, damage, |_| {})
    }

    /// Splits the files of `source` into `R`s without a marker, to detect their format. Damage is
    /// defined only for the format's own records, so the reader of those reports it.
    pub fn read_for_detection(directory: &ResultDirectory, source: &Source) -> Result<Self> {
        let segments = Self::load_segments(directory, source)?;
        Ok(Self::from_segments(segments, |segment| [find_aligned_range::<R>(segment)]))
    }

    /// Like [`read`](Self::read), but also passes each batch to `on_batch` in order, while other
    /// threads read and validate the next batches.
    pub fn read_batches(
        directory: &ResultDirectory,
        source: &Source,
        damage: &DamageCollector,
        mut on_batch: impl FnMut(RecordBatch<'_, R>) + Send,
    ) -> Result<Self> {
        Self::scan_batches(
            directory,
            source,
            damage,
            |_, (): &mut ()| {},
            |batch, ()| {
                on_batch(batch);
                Ok(())
            },
        )
    }

    /// Like [`read`](Self::read), but also passes each batch to `prepare` in parallel, and then to
    /// `commit` in order. A prepared batch can be discarded and prepared again.
    pub fn scan_batches<B: Default + Send>(
        directory: &ResultDirectory,
        source: &Source,
        damage: &DamageCollector,
        prepare: impl Fn(RecordBatch<'_, R>, &mut B) + Sync,
        mut commit: impl FnMut(RecordBatch<'_, R>, &mut B) -> Result<()> + Send,
    ) -> Result<Self> {
        if let Some(excerpt) = directory.excerpts.get(source.name) {
            let records = Self::from_excerpt(excerpt);
            let pass = ScanPass { records: &records, source, needs_validation: false };
            let result = pass.process_batches(once(0..records.len()), &prepare, &mut commit);
            return records.finish_scan(result);
        }
        let mut segments = Self::load_segments(directory, source)?;
        let windows = SourceWindows::fit::<R>(directory, source, damage);
        let mut first_index = 0;
        if Self::has_whole_records(&segments) {
            let records = Self::from_whole_segments(segments, windows);
            let pass = ScanPass { records: &records, source, needs_validation: true };
            match pass.process_batches(once(first_index..records.len()), &prepare, &mut commit) {
                Err(ScanInterruption::Damaged { first_index: damaged_index }) => {
                    segments = records.into_segments();
                    first_index = damaged_index;
                }
                result => return records.finish_scan(result),
            }
        }
        let records = Self::recover_records(segments, windows, damage);
        let pass = ScanPass { records: &records, source, needs_validation: false };
        let result = pass.process_batches(once(first_index..records.len()), &prepare, &mut commit);
        records.finish_scan(result)
    }

    /// Locates the records of `source` without reading them. Returns `None` if a file cannot be
    /// loaded, or its size shows damage.
    pub fn load_unvalidated(directory: &ResultDirectory, source: &Source) -> Option<Self> {
        let segments = Self::load_segments(directory, source).ok()?;
        let damage = DamageCollector::default();
        let windows = SourceWindows::fit::<R>(directory, source, &damage);
        (Self::has_whole_records(&segments) && damage.into_damage().is_empty())
            .then(|| Self::from_whole_segments(segments, windows))
    }

    fn from_whole_segments(segments: SharedSegments, windows: SourceWindows) -> Self {
        let mut records = Self::from_segments(segments, |segment| once(0..segment.size));
        records.windows = windows;
        records
    }

    /// Like [`scan_batches`](Self::scan_batches), for the records in `index_ranges` and without
    /// recovery. Returns `None` at the first damage.
    pub fn scan_intact_ranges<B: Default + Send>(
        &self,
        source: &Source,
        index_ranges: impl Iterator<Item = Range<usize>>,
        prepare: impl Fn(RecordBatch<'_, R>, &mut B) + Sync,
        mut commit: impl FnMut(RecordBatch<'_, R>, &mut B) + Send,
    ) -> Option<()> {
        let pass = ScanPass { records: self, source, needs_validation: true };
        let result = pass.process_batches(index_ranges, &prepare, &mut |batch, prepared| {
            commit(batch, prepared);
            Ok(())
        });
        result.ok()
    }

    fn has_whole_records(segments: &SharedSegments) -> bool {
        segments.iter().all(|(_, segment)| segment.size % record_size::<R>() == 0)
    }

    fn load_segments(directory: &ResultDirectory, source: &Source) -> Result<SharedSegments> {
        let _timer = Stage::Map.start_timer();
        let mut segments = Vec::new();
        let mut remaining_bytes = MAX_RECORD_COUNT as u64 * record_size::<R>();
        for file in directory.iter_source_files(source) {
            if file.get_total_size() > remaining_bytes {
                return Err(create_record_limit_error(file));
            }
            for segment in file.load_segments()? {
                // The last slice may have grown since the size check.
                remaining_bytes = remaining_bytes
                    .checked_sub(segment.size)
                    .ok_or_else(|| create_record_limit_error(file))?;
                segments.push((file.retention, segment));
            }
        }
        Ok(segments.into())
    }

    /// Indexes the records of `segments` that are intact and have timestamps in `windows`.
    fn recover_records(
        segments: SharedSegments,
        windows: SourceWindows,
        damage: &DamageCollector,
    ) -> Self {
        let pass_damage = DamageCollector::default();
        let mut segment_ranges = Vec::new();
        let mut records = Self::from_segments(segments, |segment| {
            let ranges = recover_record_ranges::<R>(segment, &pass_damage);
            segment_ranges.push(ranges.clone());
            ranges
        });
        records.windows = windows;
        let implausible_indices = records.find_implausible_records();
        if !implausible_indices.is_empty() {
            for &index in &implausible_indices {
                records.report_loss(&pass_damage, index, Loss::ImplausibleTimestamps);
            }
            let mut retained =
                exclude_records::<R>(segment_ranges, &implausible_indices).into_iter();
            records = Self::from_segments(records.into_segments(), |_| {
                retained.next().unwrap_or_default()
            });
        }
        damage.merge(pass_damage);
        records
    }

    fn finish_scan(self, result: std::result::Result<(), ScanInterruption>) -> Result<Self> {
        Counter::Records.add(self.len());
        match result {
            Err(ScanInterruption::Failed(error)) => Err(error),
            _ => Ok(self),
        }
    }
}

fn create_record_limit_error(file: &RawFile) -> Error {
    Error::new(
        &file.slices[0].path,
        format!("record count exceeds the limit of {MAX_RECORD_COUNT}"),
    )
}

/// Whether each record has its marker and continues the sequence of its predecessor.
fn are_intact<R: Record>(records: &[R]) -> bool {
    let mut pairs = records.iter().zip(records.iter().skip(1));
    records.first().is_none_or(R::has_valid_marker)
        && pairs.all(|(previous, next)| {
            next.has_valid_marker() & (previous.count_missing_records(next) == 0)
        })
}
