//! Splits a byte stream, delivered in chunks of any length, into fixed-size records.
//!
//! The records and gaps do not depend on the chunk boundaries. Only a record that spans a boundary
//! is copied.

use core::slice;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::time::Ticks;

/// A fixed-size wire record that can be read in place.
pub trait Record:
    FromBytes + IntoBytes + Immutable + KnownLayout + Unaligned + Copy + Send + Sync
{
    /// When the events in [`timestamps`](Self::timestamps) can occur.
    const TIME_SCOPE: TimeScope = TimeScope::Untimed;

    /// Returns the first and the last timestamp of the record, or `None` if it has none.
    #[inline]
    fn timestamps(&self) -> Option<[Ticks; 2]> {
        None
    }

    /// Returns whether the record has the marker common to all records of its file. This is the
    /// only check on a record that follows a valid one, so unknown record types do not break the
    /// framing.
    #[inline]
    fn has_valid_marker(&self) -> bool {
        true
    }

    /// Returns whether the record passes the stricter check required to resynchronize after a gap.
    #[inline]
    fn is_plausible(&self) -> bool {
        self.has_valid_marker()
    }

    /// Returns the record's sequence number modulo [`SEQUENCE_MODULUS`], if its layout has one.
    #[inline]
    fn sequence_number(&self) -> Option<u8> {
        None
    }

    /// Returns the number of sequence numbers skipped between this record and `next`, modulo
    /// [`SEQUENCE_MODULUS`]. Returns 0 if the layout has no sequence number.
    #[inline]
    fn count_missing_records(&self, next: &Self) -> u8 {
        match (self.sequence_number(), next.sequence_number()) {
            (Some(current), Some(next)) => {
                next.wrapping_sub(current).wrapping_sub(1) % SEQUENCE_MODULUS
            }
            _ => 0,
        }
    }
}

/// The times at which the records of a layout can occur.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeScope {
    /// The layout has no timestamp in the ticks of its directory's counter.
    Untimed,
    /// During the collection.
    Collection,
    /// Also at any time before the collection, because the records describe its initial state.
    History,
}

/// The modulus of [`Record::sequence_number`].
pub const SEQUENCE_MODULUS: u8 = 16;

/// A byte range that contains no valid record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamGap {
    /// The start offset, relative to the first byte passed to the framer.
    pub offset: u64,
    /// The length in bytes.
    pub len: u64,
}

/// One output item of a [`Framer`].
#[derive(Debug)]
pub enum Frame<'a, R> {
    /// Consecutive records borrowed from the current chunk.
    InPlace {
        /// The byte offset of the first record in the chunk.
        offset: usize,
        /// The records.
        records: &'a [R],
    },
    /// A record that started in an earlier chunk and was reassembled.
    Reassembled(&'a R),
    /// Bytes that were skipped.
    Gap(StreamGap),
}

impl<'a, R> Frame<'a, R> {
    /// Returns the records of this frame. The slice is empty for a gap.
    pub fn records(&self) -> &'a [R] {
        match *self {
            Self::InPlace { records, .. } => records,
            Self::Reassembled(record) => slice::from_ref(record),
            Self::Gap(_) => &[],
        }
    }
}

/// Splits a stream into records of type `R`, and resynchronizes after invalid bytes.
#[derive(Clone, Debug)]
pub struct Framer<R> {
    /// Storage for a record that spans chunks.
    buffer: R,
    /// The number of valid bytes in `buffer`. Less than the record size between calls.
    buffered_len: usize,
    /// The stream offset of the first byte that is neither framed nor skipped.
    offset: u64,
    /// The length of the unreported gap that ends at `offset`.
    gap_len: u64,
}

impl<R: Record> Default for Framer<R> {
    fn default() -> Self {
        Self { buffer: R::new_zeroed(), buffered_len: 0, offset: 0, gap_len: 0 }
    }
}

impl<R: Record> Framer<R> {
    const RECORD_SIZE: usize = size_of::<R>();

    /// Processes the next `chunk` of the stream, and calls `on_frame` for each completed frame.
    pub fn push(&mut self, chunk: &[u8], mut on_frame: impl FnMut(Frame<'_, R>)) {
        let mut remaining = self.complete_buffered_record(chunk, &mut on_frame);
        while let Ok((records, _)) = <[R]>::ref_from_prefix(remaining) {
            let Some((first, following)) = records.split_first() else { break };
            let consumed_len = if self.is_acceptable(first) {
                let valid_count =
                    1 + following.iter().take_while(|record| record.has_valid_marker()).count();
                let records = records.get(..valid_count).unwrap_or_default();
                self.emit_gap(&mut on_frame);
                on_frame(Frame::InPlace { offset: chunk.len() - remaining.len(), records });
                size_of_val(records)
            } else {
                self.gap_len += 1;
                1
            };
            self.offset += consumed_len as u64;
            remaining = remaining.get(consumed_len..).unwrap_or_default();
        }
        self.append_to_buffer(remaining);
    }

    /// Ends the stream, or marks a point at which bytes are known to be missing. Returns the range
    /// of trailing bytes that do not form a record.
    pub fn finish(&mut self) -> Option<StreamGap> {
        let gap = StreamGap {
            offset: self.offset - self.gap_len,
            len: self.gap_len + self.buffered_len as u64,
        };
        *self = Self { offset: gap.offset + gap.len, ..Self::default() };
        (gap.len > 0).then_some(gap)
    }

    /// Returns whether the framer is skipping bytes to find the next record.
    pub fn is_resynchronizing(&self) -> bool {
        self.gap_len > 0
    }

    /// Tests each buffered byte as the start of a record that continues in `chunk`. Returns the
    /// unconsumed part of `chunk`.
    fn complete_buffered_record<'a>(
        &mut self,
        chunk: &'a [u8],
        on_frame: &mut impl FnMut(Frame<'_, R>),
    ) -> &'a [u8] {
        while self.buffered_len > 0 {
            let buffered_len = self.buffered_len;
            let missing_len = Self::RECORD_SIZE - buffered_len;
            let Some((record_tail, remaining)) = chunk.split_at_checked(missing_len) else { break };
            self.append_to_buffer(record_tail);
            if self.is_acceptable(&self.buffer) {
                self.emit_gap(on_frame);
                on_frame(Frame::Reassembled(&self.buffer));
                self.offset += Self::RECORD_SIZE as u64;
                self.buffered_len = 0;
                return remaining;
            }
            self.buffer.as_mut_bytes().copy_within(1.., 0);
            self.buffered_len = buffered_len - 1;
            self.offset += 1;
            self.gap_len += 1;
        }
        chunk
    }

    /// Appends `bytes`, whose length must not exceed the unused part of the buffer.
    fn append_to_buffer(&mut self, bytes: &[u8]) {
        let unused_bytes =
            self.buffer.as_mut_bytes().get_mut(self.buffered_len..).unwrap_or_default();
        if let Some(destination) = unused_bytes.get_mut(..bytes.len()) {
            destination.copy_from_slice(bytes);
        }
        self.buffered_len += bytes.len();
    }

    #[inline]
    fn is_acceptable(&self, record: &R) -> bool {
        if self.gap_len == 0 { record.has_valid_marker() } else { record.is_plausible() }
    }

    fn emit_gap(&mut self, on_frame: &mut impl FnMut(Frame<'_, R>)) {
        let len = core::mem::take(&mut self.gap_len);
        if len > 0 {
            on_frame(Frame::Gap(StreamGap { offset: self.offset - len, len }));
        }
    }
}
