//! Frames the variable-length messages that firmware writes.

use ascprof_core::chip::Scheduler;
use ascprof_core::record::hwts::{FirmwareMessage, MessageParseError};
use ascprof_core::record::track::TsTrackRecord;

use super::{Chunk, FileFollower, ResultDirectory, SourceRecords};
use crate::base::Result;
use crate::base::damage::DamageCollector;
use crate::source::Source;
use crate::source::device::VECTOR_TS_TRACK;

/// Frames a stream of chunks into variable-length messages.
#[derive(Default)]
pub(crate) struct MessageFramer {
    buffered: Vec<u8>,
}

impl MessageFramer {
    /// Passes the messages that `chunk` completes to `on_message`. Returns the number of skipped
    /// bytes.
    pub fn push(
        &mut self,
        chunk: Chunk<'_>,
        mut on_message: impl FnMut(FirmwareMessage<'_>),
    ) -> u64 {
        self.buffered.extend(chunk.bytes());
        let mut offset = 0;
        let mut skipped_bytes = 0;
        while offset < self.buffered.len() {
            match FirmwareMessage::parse(&self.buffered[offset..]) {
                Ok((message, size)) => {
                    if chunk.timestamp_filter.accept_message(&message) {
                        on_message(message);
                    }
                    offset += size;
                }
                Err(MessageParseError::Incomplete) if !chunk.is_end() => break,
                Err(_) => {
                    offset += 1;
                    skipped_bytes += 1;
                }
            }
        }
        self.buffered.drain(..offset);
        skipped_bytes
    }
}

/// Whether the messages of `source` vary in length. If not, each is a [`TsTrackRecord`].
pub(crate) fn has_variable_length_messages(directory: &ResultDirectory, source: &Source) -> bool {
    directory.chip.scheduler == Scheduler::Firmware || source.name == VECTOR_TS_TRACK.name
}

/// Passes each message of `source` to `on_message`. Reading it again adds nothing to `damage`.
pub(crate) fn for_each_message(
    directory: &ResultDirectory,
    source: &Source,
    damage: &DamageCollector,
    mut on_message: impl FnMut(FirmwareMessage<'_>),
) -> Result<()> {
    if !has_variable_length_messages(directory, source) {
        let records = SourceRecords::<TsTrackRecord>::read(directory, source, damage)?;
        records.iter().map(FirmwareMessage::Track).for_each(on_message);
        return Ok(());
    }
    let pass_damage = DamageCollector::default();
    for file in directory.iter_source_files(source) {
        let mut follower = FileFollower::default();
        let mut framer = MessageFramer::default();
        while follower.read_chunk(directory, file, true, &pass_damage, |chunk| {
            framer.push(chunk, &mut on_message)
        })? {}
    }
    damage.merge(pass_damage);
    Ok(())
}
