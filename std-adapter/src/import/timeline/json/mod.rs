//! A streaming, parallel reader of Chrome's JSON trace format.
//!
//! The text is split where an event probably ends, and the blocks are parsed in parallel. They are
//! committed in order, which shows whether each split was right: if a block ends inside an event,
//! the result of the next block is discarded, and that block is parsed again as its continuation.

mod blocks;
mod durations;
mod event;
mod token;

use std::convert::Infallible;
use std::ops::Range;
use std::path::Path;

use self::blocks::{BlockReader, Container, MAX_VALUE_SIZE, TextBlock, is_event_start};
use self::durations::{DurationMatcher, EventText};
pub(crate) use self::event::JsonEvent;
use self::event::is_end_of_input;
pub(crate) use self::token::{JsonToken, TokenTable};
use crate::base::damage::{DamageCollector, Loss};
use crate::base::error::PathContext;
use crate::base::parallel::{join, try_run_ordered};
use crate::base::timing::Counter;
use crate::base::{Error, Result};
use crate::input::InputPath;

/// The number of blocks for each thread that are read while the previous ones are parsed.
const BLOCKS_PER_THREAD: usize = 8;

/// Receives the events of one block, on any thread.
pub(crate) trait EventCollector: Default + Send {
    /// Returns `false` if the event is lost because its type is not supported.
    fn add_event(&mut self, event: &JsonEvent<'_>) -> bool;

    /// Runs after the last event of the block.
    fn finish_block(&mut self) {}
}

/// Parses `files`, the slices of one timeline, and passes a collector for each block to `commit`,
/// in file order. Reports text that is not a whole event to `damage`.
pub(crate) fn read_events<C: EventCollector>(
    files: &[InputPath],
    damage: &DamageCollector,
    mut commit: impl FnMut(C) + Send,
) -> Result<()> {
    let mut event_count = 0;
    let mut matcher = DurationMatcher::default();
    for file in files {
        match BlockReader::open(file) {
            Ok((reader, container)) => {
                let sequencer = BlockSequencer::new(file, container, damage, &mut matcher);
                event_count += sequencer.read_file(reader, &mut commit).with_path(file)?;
            }
            // An interrupted copy can leave the last slice without its header.
            Err(_) if event_count > 0 && file.open().is_ok() => {
                damage.report(file, 0, Loss::MissingSlices, 1);
            }
            Err(error) => return Err(error),
        }
    }
    if let (Some(file), count @ 1..) = (files.last(), matcher.count_unmatched_events()) {
        damage.report(file, 0, Loss::UnpairedLogs, count as u64);
    }
    match files.first() {
        Some(file) if event_count == 0 => Err(Error::new(file, "contains no timeline events")),
        _ => Ok(()),
    }
}

#[derive(Default)]
struct ParsedBlock<C> {
    collector: C,
    /// The begin and end events, which `collector` does not receive.
    duration_events: Vec<EventText>,
    event_count: u64,
    /// The number of objects that are no supported events, and the offset of the first.
    unknown_count: u64,
    first_unknown_offset: usize,
    invalid_ranges: Vec<Range<usize>>,
    /// The offset of an event that continues after the block.
    incomplete_offset: Option<usize>,
    /// Whether the last token closes the array. `None` if the block has only separators.
    is_closed: Option<bool>,
}

impl<C: EventCollector> ParsedBlock<C> {
    fn parse(text: &[u8], container: Container) -> Self {
        let mut block = Self::default();
        let mut event = JsonEvent::default();
        let mut offset = 0;
        // After invalid text, a bracket can belong to the arguments of the damaged event.
        let mut is_synchronized = true;
        while let Some(&byte) = text.get(offset) {
            match byte {
                b',' | b' ' | b'\n' | b'\r' | b'\t' => {}
                b'[' if block.is_closed == Some(true) => block.is_closed = Some(false),
                b']' if is_synchronized => {
                    block.is_closed = Some(true);
                    if container == Container::Object {
                        break;
                    }
                }
                _ => {
                    block.is_closed = Some(false);
                    match event.parse(&text[offset..]) {
                        Ok(object) if object.is_event && matches!(event.phase, b'B' | b'E') => {
                            is_synchronized = true;
                            block.duration_events.push(text[offset..][..object.length].into());
                            block.event_count += 1;
                            offset += object.length;
                        }
                        Ok(object) => {
                            is_synchronized |= object.is_event;
                            block.add_object(object.is_event.then_some(&event), offset);
                            offset += object.length;
                        }
                        Err(error) if is_end_of_input(&error) => {
                            block.incomplete_offset = Some(offset);
                            break;
                        }
                        Err(_) => {
                            is_synchronized = false;
                            offset = block.skip_invalid_text(text, offset);
                        }
                    }
                    continue;
                }
            }
            offset += 1;
        }
        block.collector.finish_block();
        block
    }

    #[inline]
    fn add_object(&mut self, event: Option<&JsonEvent<'_>>, offset: usize) {
        if event.is_some_and(|event| self.collector.add_event(event)) {
            self.event_count += 1;
            return;
        }
        if self.unknown_count == 0 {
            self.first_unknown_offset = offset;
        }
        self.unknown_count += 1;
    }

    /// Returns the offset of the first event after `start_offset`.
    #[cold]
    fn skip_invalid_text(&mut self, text: &[u8], start_offset: usize) -> usize {
        let rest = &text[start_offset..];
        let length = memchr::memchr_iter(b'{', rest).find(|&offset| is_event_start(rest, offset));
        let end_offset = start_offset + length.unwrap_or(rest.len());
        self.invalid_ranges.push(start_offset..end_offset);
        end_offset
    }
}

/// Commits the blocks of one file in order.
struct BlockSequencer<'a> {
    file: &'a Path,
    container: Container,
    damage: &'a DamageCollector,
    matcher: &'a mut DurationMatcher,
    /// The start of an event that continues in the next block.
    incomplete: Option<TextBlock>,
    is_closed: bool,
    end_offset: u64,
    event_count: u64,
}

impl<'a> BlockSequencer<'a> {
    fn new(
        file: &'a Path,
        container: Container,
        damage: &'a DamageCollector,
        matcher: &'a mut DurationMatcher,
    ) -> Self {
        let incomplete = None;
        Self {
            file,
            container,
            damage,
            matcher,
            incomplete,
            is_closed: false,
            end_offset: 0,
            event_count: 0,
        }
    }

    /// Returns the number of events.
    fn read_file<C: EventCollector>(
        mut self,
        mut reader: BlockReader,
        commit: &mut (impl FnMut(C) + Send),
    ) -> std::io::Result<u64> {
        let block_count = BLOCKS_PER_THREAD * rayon::current_num_threads();
        let mut blocks = Vec::new();
        let mut next_blocks = Vec::new();
        reader.read_blocks(&mut blocks, block_count)?;
        while !blocks.is_empty() {
            let (result, ()) = join(
                || reader.read_blocks(&mut next_blocks, block_count),
                || self.parse_blocks(&blocks, commit),
            );
            result?;
            std::mem::swap(&mut blocks, &mut next_blocks);
        }
        if let Some(block) = self.incomplete.take() {
            self.damage.report(self.file, block.offset, Loss::UnreadableExport, 1);
        } else if !self.is_closed || reader.is_stream_damaged {
            self.damage.report(self.file, self.end_offset, Loss::UnreadableExport, 1);
        }
        Ok(self.event_count)
    }

    fn parse_blocks<C: EventCollector>(
        &mut self,
        blocks: &[TextBlock],
        commit: &mut (impl FnMut(C) + Send),
    ) {
        let container = self.container;
        let Ok(()) = try_run_ordered(
            blocks,
            |block, parsed| *parsed = ParsedBlock::parse(&block.text, container),
            |block, parsed| {
                Counter::BytesRead.add(block.text.len());
                // The members after `traceEvents` are no events.
                if !(self.is_closed && container == Container::Object) {
                    let parsed = self.accept_block(block, std::mem::take(parsed));
                    commit(parsed.collector);
                    if !parsed.duration_events.is_empty() {
                        commit(self.matcher.match_events(parsed.duration_events));
                    }
                }
                Ok::<_, Infallible>(())
            },
        );
    }

    /// Returns the events of `block`. `parsed` assumes that it starts between two events.
    fn accept_block<C: EventCollector>(
        &mut self,
        block: &TextBlock,
        parsed: ParsedBlock<C>,
    ) -> ParsedBlock<C> {
        self.end_offset = block.offset + block.text.len() as u64;
        match self.incomplete.take() {
            Some(mut joined) if joined.text.len() < MAX_VALUE_SIZE => {
                joined.text.extend_from_slice(&block.text);
                return self
                    .record_block(&joined, ParsedBlock::parse(&joined.text, self.container));
            }
            Some(oversized) => {
                self.damage.report(
                    self.file,
                    oversized.offset,
                    Loss::SkippedBytes,
                    oversized.text.len() as u64,
                );
            }
            None => {}
        }
        self.record_block(block, parsed)
    }

    fn record_block<C>(&mut self, block: &TextBlock, parsed: ParsedBlock<C>) -> ParsedBlock<C> {
        for range in &parsed.invalid_ranges {
            let offset = block.offset + range.start as u64;
            self.damage.report(self.file, offset, Loss::SkippedBytes, range.len() as u64);
        }
        if parsed.unknown_count > 0 {
            let offset = block.offset + parsed.first_unknown_offset as u64;
            self.damage.report(self.file, offset, Loss::UnknownRecords, parsed.unknown_count);
        }
        self.incomplete = parsed.incomplete_offset.map(|offset| TextBlock {
            offset: block.offset + offset as u64,
            text: block.text[offset..].into(),
        });
        self.is_closed = parsed.is_closed.unwrap_or(self.is_closed);
        self.event_count += parsed.event_count;
        parsed
    }
}

#[cfg(test)]
mod tests;
