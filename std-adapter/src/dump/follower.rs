//! Reads a raw file in chunks, while its slices can still appear, grow and vanish.

use super::timestamps::TimestampFilter;
use super::{RawFile, ResultDirectory, Slice};
use crate::base::Result;
use crate::base::damage::{DamageCollector, Loss};
use crate::input::InputPath;

const MAX_CHUNK_SIZE: u64 = 64 << 10;

/// The input of an incremental parser.
#[derive(Clone, Copy)]
pub(crate) struct Chunk<'a> {
    content: ChunkContent<'a>,
    pub(super) timestamp_filter: &'a TimestampFilter<'a>,
}

#[derive(Clone, Copy)]
enum ChunkContent<'a> {
    /// The next bytes. Never empty.
    Data(&'a [u8]),
    /// All bytes written so far have been read, and more can follow.
    Idle,
    /// The file ends, or slices are missing before the next bytes.
    End,
}

impl<'a> Chunk<'a> {
    /// The next bytes. Empty if all bytes written so far have been read.
    pub fn bytes(self) -> &'a [u8] {
        match self.content {
            ChunkContent::Data(bytes) => bytes,
            ChunkContent::Idle | ChunkContent::End => &[],
        }
    }

    /// Whether the file ends, or slices are missing before the next bytes.
    pub fn is_end(self) -> bool {
        matches!(self.content, ChunkContent::End)
    }
}

/// The read position in a raw file.
#[derive(Debug, Default)]
pub(crate) struct FileFollower {
    slice_number: u64,
    /// The path of the current slice, or `None` before the first one.
    slice_path: Option<InputPath>,
    offset: u64,
    last_chunk_offset: u64,
    /// Whether the current slice may have bytes after `offset`, which are lost if it vanishes.
    has_unread_bytes: bool,
    is_finished: bool,
}

/// The file of one call of [`FileFollower::read_chunk`], and the receivers of its results.
struct ChunkConsumer<'a, F> {
    directory: &'a ResultDirectory,
    file: &'a RawFile,
    damage: &'a DamageCollector,
    parse: F,
}

impl FileFollower {
    /// Passes the next chunk of `file` to `parse`, which returns the number of bytes that it skipped.
    /// Returns false if there is no new data. In that case, if `is_complete` is true, `parse`
    /// receives the end once.
    ///
    /// `file` was listed before this call, so a slice that has a successor in it is complete.
    pub fn read_chunk(
        &mut self,
        directory: &ResultDirectory,
        file: &RawFile,
        is_complete: bool,
        damage: &DamageCollector,
        parse: impl FnMut(Chunk<'_>) -> u64,
    ) -> Result<bool> {
        let consumer = &mut ChunkConsumer { directory, file, damage, parse };
        let first_index = file.slices.partition_point(|slice| slice.number < self.slice_number);
        for slice in &file.slices[first_index..] {
            self.advance_to(slice, consumer);
            let bytes = match slice.path.read_range(self.offset, MAX_CHUNK_SIZE) {
                Err(_) if !slice.path.exists() => {
                    self.report_vanished_slice(consumer);
                    continue;
                }
                Err(_) if slice.path.is_unreadable_file() => {
                    damage.report_file(&slice.path, Loss::UnreadableInput);
                    if std::mem::take(&mut self.has_unread_bytes) {
                        self.pass_chunk(ChunkContent::End, consumer);
                    }
                    continue;
                }
                result => result?,
            };
            self.has_unread_bytes = false;
            if !bytes.is_empty() {
                self.last_chunk_offset = self.offset;
                self.offset += bytes.len() as u64;
                self.has_unread_bytes = slice.get_size() != Some(self.offset);
                self.pass_chunk(ChunkContent::Data(&bytes), consumer);
                if !is_complete && !self.has_unread_bytes {
                    self.pass_chunk(ChunkContent::Idle, consumer);
                }
                return Ok(true);
            }
        }
        if is_complete && !self.is_finished {
            self.is_finished = true;
            self.report_vanished_slice(consumer);
            self.pass_chunk(ChunkContent::End, consumer);
        }
        Ok(false)
    }

    /// Makes `slice` the current slice, unless it already is.
    fn advance_to(
        &mut self,
        slice: &Slice,
        consumer: &mut ChunkConsumer<'_, impl FnMut(Chunk<'_>) -> u64>,
    ) {
        let previous_number = self.slice_path.as_ref().map(|_| self.slice_number);
        if previous_number >= Some(slice.number) {
            return;
        }
        self.report_vanished_slice(consumer);
        if slice.report_missing_predecessors(previous_number, consumer.damage) {
            self.pass_chunk(ChunkContent::End, consumer);
        }
        *self = Self {
            slice_number: slice.number,
            slice_path: Some(slice.path.clone()),
            has_unread_bytes: true,
            ..Self::default()
        };
    }

    /// Reports the current slice, which can no longer be read, if it has unread bytes.
    fn report_vanished_slice(
        &mut self,
        consumer: &mut ChunkConsumer<'_, impl FnMut(Chunk<'_>) -> u64>,
    ) {
        if std::mem::take(&mut self.has_unread_bytes)
            && let Some(path) = &self.slice_path
        {
            consumer.damage.report(path, self.offset, Loss::MissingSlices, 1);
            self.pass_chunk(ChunkContent::End, consumer);
        }
    }

    /// Passes `content` to the parser, and reports its losses at the offset of the last chunk.
    fn pass_chunk(
        &self,
        content: ChunkContent<'_>,
        consumer: &mut ChunkConsumer<'_, impl FnMut(Chunk<'_>) -> u64>,
    ) {
        let ChunkConsumer { directory, file, damage, parse } = consumer;
        let filter = TimestampFilter::new(directory.create_timestamp_basis(damage), file);
        let skipped_bytes = parse(Chunk { content, timestamp_filter: &filter });
        let losses = [
            (Loss::SkippedBytes, skipped_bytes),
            (Loss::ImplausibleTimestamps, filter.rejected_count()),
        ];
        for (loss, count) in losses {
            if count > 0
                && let Some(path) = &self.slice_path
            {
                damage.report(path, self.last_chunk_offset, loss, count);
            }
        }
    }
}
