//! The damage rules for fixed-size records: which bytes of a file are still records.
//!
//! The core's `Framer` finds the gaps between marked records. A gap is detected only at the next
//! marker, so the damage can start inside the preceding record. That record is therefore discarded
//! with the gap, unless the file is only truncated.
//!
//! [`RecordFramer`] applies this rule to a stream, in constant memory. [`recover_record_ranges`] has
//! random access to a segment, and also uses the records' sequence counters.

mod incremental;
mod recovery;

pub(crate) use self::incremental::RecordFramer;
pub(super) use self::recovery::{exclude_records, find_aligned_range, recover_record_ranges};

/// The size of an `R` in bytes.
pub(super) const fn record_size<R>() -> u64 {
    size_of::<R>() as u64
}
