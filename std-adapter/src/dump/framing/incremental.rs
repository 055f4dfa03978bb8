//! Frames a stream of chunks into fixed-size records.

use ascprof_core::frame::{Frame, Framer, Record};

use super::record_size;
use crate::dump::Chunk;

/// Emits each record once the marker of its successor confirms that it is intact.
pub(crate) struct RecordFramer<R> {
    framer: Framer<R>,
    unconfirmed: Option<R>,
}

impl<R: Record> Default for RecordFramer<R> {
    fn default() -> Self {
        Self { framer: Framer::default(), unconfirmed: None }
    }
}

impl<R: Record> RecordFramer<R> {
    /// Passes the intact records of `chunk` to `on_record`. Returns the number of skipped bytes.
    pub fn push(&mut self, chunk: Chunk<'_>, mut on_record: impl FnMut(&R)) -> u64 {
        let Self { framer, unconfirmed } = self;
        let mut skipped_bytes = 0;
        framer.push(chunk.bytes(), |frame| {
            if let Frame::Gap(gap) = frame {
                skipped_bytes += gap.len + discard_record(unconfirmed);
                return;
            }
            for record in frame.records() {
                if let Some(confirmed) = unconfirmed.replace(*record)
                    && chunk.timestamp_filter.accept_record(&confirmed)
                {
                    on_record(&confirmed);
                }
            }
        });
        if framer.is_resynchronizing() {
            skipped_bytes += discard_record(unconfirmed);
        } else if chunk.bytes().is_empty()
            && let Some(last_record) = unconfirmed.take()
            && chunk.timestamp_filter.accept_record(&last_record)
        {
            on_record(&last_record);
        }
        if chunk.is_end()
            && let Some(gap) = framer.finish()
        {
            skipped_bytes += gap.len;
        }
        skipped_bytes
    }
}

/// Drops `record`, and returns the number of bytes that it had.
fn discard_record<R>(record: &mut Option<R>) -> u64 {
    record.take().map_or(0, |_| record_size::<R>())
}
