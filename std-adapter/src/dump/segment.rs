//! Loads the slices of a raw file as gap-free byte sequences.

use std::ops::Range;

use zerocopy::{FromBytes, IntoBytes};

use super::{RawFile, Slice};
use crate::base::Result;
use crate::base::damage::{DamageCollector, Loss};
use crate::base::parallel::try_map_items;
use crate::input::{InputBytes, InputPath};

/// Consecutive slices with no data known to be missing between them.
#[derive(Debug, Default)]
pub(crate) struct Segment {
    pub slices: Vec<LoadedSlice>,
    /// The total size of `slices` in bytes.
    pub size: u64,
    /// Whether the segment starts at the first byte that the collector wrote.
    pub has_start: bool,
    /// Whether the segment ends at the last byte that the collector wrote.
    pub has_end: bool,
}

/// The contents of one slice of a [`Segment`].
#[derive(Debug)]
pub(crate) struct LoadedSlice {
    pub path: InputPath,
    /// The offset of `bytes` in the segment.
    pub offset: u64,
    pub bytes: InputBytes,
}

impl RawFile {
    /// Loads the slices, and starts a new segment after each missing or incomplete one.
    pub fn load_segments(&self) -> Result<Vec<Segment>> {
        let contents = try_map_items(&self.slices, load_and_check)?;
        let mut segments = Vec::<Segment>::new();
        // The number of the slice that would continue the last segment.
        let mut next_number = None;
        for (slice, (bytes, is_complete)) in self.slices.iter().zip(contents) {
            let mut segment = segments
                .pop_if(|_| next_number == Some(slice.number))
                .unwrap_or_else(|| Segment { has_start: slice.number == 0, ..Segment::default() });
            next_number = slice.number.checked_add(1).filter(|_| is_complete);
            let offset = segment.size;
            segment.size += bytes.len() as u64;
            segment.slices.push(LoadedSlice { path: slice.path.clone(), offset, bytes });
            segments.push(segment);
        }
        if let (Some(segment), Some(slice)) = (segments.last_mut(), self.slices.last()) {
            segment.has_end = slice.has_done_marker && next_number.is_some();
        }
        Ok(segments)
    }
}

/// Returns the contents of `slice`, and whether they are complete.
fn load_and_check(slice: &Slice) -> Result<(InputBytes, bool)> {
    let bytes = slice.load()?;
    let is_complete = slice.is_complete(bytes.len() as u64);
    Ok((bytes, is_complete))
}

impl Segment {
    /// Returns the index of the slice that contains the byte at `offset`.
    pub fn find_slice_index(&self, offset: u64) -> usize {
        self.slices.partition_point(|slice| slice.offset <= offset) - 1
    }

    /// Overwrites `record` with the bytes at `offset`. If the segment ends first, the remaining
    /// bytes of `record` are unchanged.
    pub fn overwrite_record<R: FromBytes + IntoBytes>(&self, mut record: R, offset: u64) -> R {
        let mut unfilled = record.as_mut_bytes();
        for slice in &self.slices[self.find_slice_index(offset)..] {
            let bytes = &slice.bytes[offset.saturating_sub(slice.offset) as usize..];
            let (destination, rest) = unfilled.split_at_mut(bytes.len().min(unfilled.len()));
            destination.copy_from_slice(&bytes[..destination.len()]);
            unfilled = rest;
            if unfilled.is_empty() {
                break;
            }
        }
        record
    }

    /// Reports `loss` for the slice that contains `offset`.
    pub fn report_loss(&self, offset: u64, loss: Loss, count: u64, damage: &DamageCollector) {
        let slice = &self.slices[self.find_slice_index(offset)];
        damage.report(&slice.path, offset - slice.offset, loss, count);
    }

    /// Reports the bytes in `range` as skipped.
    pub fn report_skipped(&self, range: Range<u64>, damage: &DamageCollector) {
        if !range.is_empty() {
            self.report_loss(range.start, Loss::SkippedBytes, range.end - range.start, damage);
        }
    }
}
