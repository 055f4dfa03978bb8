//! Scans a source once, and then reads again only the batches that overlap a time interval.

use std::ops::Range;

use ascprof_core::frame::Record;
use ascprof_core::time::Ticks;

use crate::base::span::enclose_intervals;
use crate::dump::{RecordBatch, ResultDirectory, SourceExcerpt, SourceRecords};
use crate::source::Source;

/// The intact records of a source, with the time interval of each batch.
pub(super) struct ScannedSource<R> {
    source: Source,
    records: SourceRecords<R>,
    batches: Vec<BatchBounds>,
}

struct BatchBounds {
    indices: Range<usize>,
    interval: Range<Ticks>,
}

impl<R: Record> ScannedSource<R> {
    /// Passes each batch of `source` to `prepare` in parallel, and the results to `commit` in
    /// order. `commit` must leave its argument empty.
    pub fn scan<B: Default + Send>(
        directory: &ResultDirectory,
        source: &Source,
        get_interval: impl Fn(&R) -> Range<Ticks> + Sync,
        prepare: impl Fn(RecordBatch<'_, R>, &mut B) + Sync,
        mut commit: impl FnMut(&mut B) + Send,
    ) -> Option<Self> {
        // The records of earlier HCCL operators are spread over the file, so the linker pages in
        // most of the map.
        let source = Source { is_reread: true, ..*source };
        let records = SourceRecords::<R>::load_unvalidated(directory, &source)?;
        let mut batches = Vec::new();
        records.scan_intact_ranges(
            &source,
            std::iter::once(0..records.len()),
            |batch, (interval, prepared): &mut (Option<Range<Ticks>>, B)| {
                *interval = enclose_intervals(batch.records.iter().map(&get_interval));
                prepare(batch, prepared);
            },
            |batch, (interval, prepared)| {
                let indices = batch.first_index..batch.first_index + batch.records.len();
                batches
                    .push(BatchBounds { indices, interval: interval.take().unwrap_or_default() });
                commit(prepared);
            },
        )?;
        Some(Self { source, records, batches })
    }

    /// Applies `filter_record` to each record and its index in the batches whose time interval
    /// satisfies `batch_predicate`, and passes the results to `consume` in order.
    pub fn filter_records<T: Send>(
        &self,
        batch_predicate: impl Fn(&Range<Ticks>) -> bool,
        filter_record: impl Fn(u32, &R) -> Option<T> + Sync,
        mut consume: impl FnMut(T) + Send,
    ) -> Option<()> {
        let batches = self.batches.iter().filter(|batch| batch_predicate(&batch.interval));
        self.records.scan_intact_ranges(
            &self.source,
            batches.map(|batch| batch.indices.clone()),
            |batch, results: &mut Vec<T>| {
                let records = batch.iter_indexed();
                results.extend(
                    records.filter_map(|(index, record)| filter_record(index as u32, record)),
                );
            },
            |_, results| {
                for result in results.drain(..) {
                    consume(result);
                }
            },
        )
    }

    /// Returns the excerpt of the records at `indices`, which can be unsorted and repeated.
    pub fn into_excerpt(self, mut indices: Vec<u32>) -> SourceExcerpt {
        indices.sort();
        indices.dedup();
        let sequences = indices.chunk_by(|&previous, &next| previous + 1 == next);
        let ranges = sequences.map(|sequence| sequence[0]..sequence[0] + sequence.len() as u32);
        self.records.into_excerpt(ranges.collect())
    }
}
