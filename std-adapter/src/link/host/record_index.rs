//! Indexes host records by the API call that encloses them.

use ascprof_core::code::Level;
use ascprof_core::record::host::Info;

use super::call_index::{CallFinder, IndexedCalls};
use crate::base::Result;
use crate::base::damage::Losses;
use crate::base::id::Id;
use crate::base::search::Cursor;
use crate::dump::{Records, Side};
use crate::model::Call;
use crate::source::Source;

/// The fields of a record that are copied into its [`IndexEntry`].
pub(super) trait RecordSummary: Copy + Send + Sync {
    /// Returns the key that distinguishes the record from the other records of its call.
    fn key(&self) -> u64;
}

impl RecordSummary for () {
    fn key(&self) -> u64 {
        0
    }
}

#[derive(Clone, Copy)]
pub(super) struct IndexEntry<S> {
    call: Id<Call>,
    pub record_index: u32,
    pub summary: S,
}

impl<S: RecordSummary> IndexEntry<S> {
    #[inline]
    fn sort_key(&self) -> (Id<Call>, u64) {
        (self.call, self.summary.key())
    }
}

/// The records of one source, indexed by call.
pub(super) struct RecordIndex<R, S> {
    pub records: Records<R>,
    /// Sorted by call, then by summary key, then in file order.
    pub entries: Vec<IndexEntry<S>>,
}

impl<R: Info, S: RecordSummary> RecordIndex<R, S> {
    /// Reads `source`, and assigns its records of `level` to the calls of that level.
    ///
    /// `summarize` receives a record, its index and a cache `C`. It returns the summary with either
    /// that index or the index of an equivalent earlier record from the cache.
    pub fn read<C: Default + Send>(
        directory: &Side,
        source: &Source,
        calls: IndexedCalls<'_>,
        level: Level,
        summarize: impl Fn(&R, u32, &mut C) -> (u32, S) + Sync,
        damage: &Losses,
    ) -> Result<Self> {
        let mut entries = Vec::new();
        if !directory.supports(source) {
            return Ok(Self { records: Records::default(), entries });
        }
        let mut is_sorted = true;
        let records = Records::<R>::scan(
            directory,
            source,
            damage,
            |chunk, (finder, cache, chunk_entries): &mut (Option<_>, C, Vec<IndexEntry<S>>)| {
                let finder = finder.get_or_insert_with(|| CallFinder::new(calls));
                chunk_entries.clear();
                for (index, record) in chunk.numbered() {
                    if record.header().origin.level() != level {
                        continue;
                    }
                    let thread = finder.select_thread(record.thread());
                    if let Some(call) = thread.find_call(level, record.time()) {
                        let (record_index, summary) = summarize(record, index as u32, cache);
                        chunk_entries.push(IndexEntry { call, record_index, summary });
                    }
                }
                chunk_entries.sort_by_key(IndexEntry::sort_key);
            },
            |chunk, (.., chunk_entries)| {
                entries.reserve_exact(chunk.all.len() - chunk.first);
                is_sorted &= merge_entries(&mut entries, chunk_entries);
                Ok(())
            },
        )?;
        if !is_sorted {
            entries.sort_by_key(IndexEntry::sort_key);
        }
        Ok(Self { records, entries })
    }

    #[inline]
    pub fn get_record(&self, entry: &IndexEntry<S>) -> &R {
        &self.records[entry.record_index as usize]
    }

    pub fn create_finder(&self) -> RecordFinder<'_, R, S> {
        RecordFinder { index: self, cursor: Cursor::default() }
    }
}

/// Moves the sorted `chunk_entries` to the end of `entries`, and sorts the overlap of the two. This
/// avoids a full sort when calls span two chunks. Returns `false` if a full sort is still needed.
fn merge_entries<S: RecordSummary>(
    entries: &mut Vec<IndexEntry<S>>,
    chunk_entries: &mut Vec<IndexEntry<S>>,
) -> bool {
    let tail = &entries[entries.len().saturating_sub(chunk_entries.len())..];
    let overlap_count = chunk_entries.first().map_or(0, |first| {
        tail.iter().rev().take_while(|entry| entry.sort_key() > first.sort_key()).count()
    });
    let merge_start = entries.len() - overlap_count;
    entries.append(chunk_entries);
    if overlap_count > 0 {
        entries[merge_start..].sort_by_key(IndexEntry::sort_key);
    }
    let boundary = entries[merge_start.saturating_sub(1)..].iter().take(2);
    boundary.is_sorted_by_key(IndexEntry::sort_key)
}

/// Looks up records. It is fastest when the calls are in ascending order.
pub(super) struct RecordFinder<'a, R, S> {
    pub index: &'a RecordIndex<R, S>,
    cursor: Cursor,
}

impl<'a, R: Info, S: RecordSummary> RecordFinder<'a, R, S> {
    #[inline(always)]
    pub fn find_entries(&mut self, call: Id<Call>) -> &'a [IndexEntry<S>] {
        self.cursor.equal(&self.index.entries, call, |entry| entry.call)
    }
}
