//! Recoverable data loss, with its file, offset and count.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Serialize, Serializer};

/// A kind of loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Loss {
    /// Bytes that are not part of a valid record.
    SkippedBytes,
    /// Slices that are absent from a file's sequence, or empty.
    MissingSlices,
    /// Records of a type that is not known.
    UnknownRecords,
    /// Step marks that exceed the limits on models, open iterations or spans.
    ExcessMarks,
    /// Bytes by which a slice is shorter than the size in its `.done` marker.
    MissingBytes,
    /// Starts without an end and ends without a start, other than at the edges of the collection.
    UnpairedLogs,
    /// Kernels that counted more cycles than their duration allows. Their counters are omitted.
    ImpossibleCycles,
    /// A dictionary that the records need is absent, so hashes replace names.
    MissingDictionary,
    /// `end_info` is absent or unreadable: collection was interrupted, or is still in progress.
    MissingEnd,
    /// Gaps in the sequence numbers of a file's records: whole records are lost.
    SequenceBreaks,
    /// Kernels with the overflow flag in a PMU record. Their counters are omitted.
    OverflowedCounters,
    /// An exported file that is unreadable from the offset on: truncated, or not in its format.
    UnreadableExport,
    /// A file or directory that the settings or other files imply is absent or empty.
    MissingSource,
    /// A directory cannot be listed, or a raw file lacks read permission or is not a regular file.
    UnreadableInput,
    /// Records with a timestamp far outside the collection. They are dropped.
    ImplausibleTimestamps,
    /// Most of a file's last records are far outside the collection, so the metadata of the clock
    /// is suspect. The records are kept.
    ClockMismatch,
    /// Bytes by which a slice is longer than the size in its `.done` marker.
    ExcessBytes,
    /// Bytes of a `FRAMEWORK` file whose records have the layout of no known torch_npu release.
    UnknownLayout,
    /// An archive is truncated or corrupt, so members can be missing or incomplete.
    DamagedArchive,
}

impl Loss {
    /// Describes the unit of [`Damage::count`].
    pub fn description(self) -> &'static str {
        match self {
            Self::SkippedBytes => "bytes that make no record",
            Self::MissingSlices => "missing slices",
            Self::UnknownRecords => "records of an unknown type",
            Self::ExcessMarks => "step marks past the limits",
            Self::MissingBytes => "bytes missing from the size in the .done marker",
            Self::UnpairedLogs => "task starts and ends without a partner",
            Self::ImpossibleCycles => "kernels with more cycles than their duration allows",
            Self::MissingDictionary => "missing dictionaries of names",
            Self::MissingEnd => "collections without a recorded end",
            Self::SequenceBreaks => "places where whole records are missing",
            Self::OverflowedCounters => "kernels with overflowed counters",
            Self::UnreadableExport => "exported files that are truncated or invalid",
            Self::MissingSource => "expected inputs that are absent or empty",
            Self::UnreadableInput => "unreadable files or directories",
            Self::ImplausibleTimestamps => "records with a timestamp far outside the collection",
            Self::ClockMismatch => "files whose timestamps contradict the collection period",
            Self::ExcessBytes => "bytes beyond the size in the .done marker",
            Self::UnknownLayout => "bytes in an unknown layout of torch_npu",
            Self::DamagedArchive => "truncated or corrupt archives",
        }
    }

    /// Whether only the PMU counters of some kernels are lost, and all tasks and times are intact.
    pub fn is_counter_fault(self) -> bool {
        matches!(self, Self::ImpossibleCycles | Self::OverflowedCounters)
    }
}

/// All loss of one kind in one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Damage {
    /// The path of the damaged file.
    #[serde(serialize_with = "serialize_path_lossy")]
    pub file: PathBuf,
    /// The byte offset of the first occurrence.
    pub offset: u64,
    /// The kind of loss.
    pub loss: Loss,
    /// The amount lost, in the unit of [`Loss::description`].
    pub count: u64,
}

/// Replaces invalid UTF-8 in `path`, which would otherwise fail the serialization of a report.
fn serialize_path_lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, offset, loss, count } = self;
        write!(f, "{}: at byte {offset}: {}: {count}", file.display(), loss.description())?;
        if loss.is_counter_fault() {
            f.write_str(" (only the counters of these kernels are affected, and are omitted)")?;
        }
        Ok(())
    }
}

/// Collects damage from many threads, in memory that is bounded by the number of files.
#[derive(Debug, Default)]
pub(crate) struct DamageCollector(Mutex<BTreeMap<(PathBuf, Loss), (u64, u64)>>);

impl DamageCollector {
    #[cold]
    pub fn report(&self, file: &Path, offset: u64, loss: Loss, count: u64) {
        self.record_damage(Damage { file: file.into(), offset, loss, count }, u64::saturating_add);
    }

    /// Reports `loss` for `file` as a whole. Repeating the call has no effect.
    #[cold]
    pub fn report_file(&self, file: &Path, loss: Loss) {
        self.record_damage(Damage { file: file.into(), offset: 0, loss, count: 1 }, u64::max);
    }

    /// Merges the damage of one complete pass over some files. Several sources can read the same
    /// file, so counts are combined by maximum and not by sum.
    pub fn merge(&self, other: Self) {
        self.merge_entries(other.into_damage());
    }

    /// Like [`merge`](Self::merge), for a list of `entries`.
    pub fn merge_entries(&self, entries: Vec<Damage>) {
        for damage in entries {
            self.record_damage(damage, u64::max);
        }
    }

    fn record_damage(
        &self,
        Damage { file, offset, loss, count }: Damage,
        combine: fn(u64, u64) -> u64,
    ) {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (first_offset, total_count) = entries.entry((file, loss)).or_insert((offset, 0));
        *first_offset = offset.min(*first_offset);
        *total_count = combine(*total_count, count);
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    pub fn into_damage(self) -> Vec<Damage> {
        let entries = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        entries
            .into_iter()
            .map(|((file, loss), (offset, count))| Damage { file, offset, loss, count })
            .collect()
    }
}
