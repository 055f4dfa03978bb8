//! Opens a timeline file, and splits its array of events into blocks.

use std::io::{self, ErrorKind, Read};

use flate2::read::MultiGzDecoder;
use jiter::{Jiter, JiterResult, Peek};

use super::event::is_end_of_input;
use crate::base::error::PathContext;
use crate::base::{Error, Result};
use crate::import::contents::GZIP_MAGIC;
use crate::input::InputPath;

/// The number of bytes that are read for each block. A block fits in a core's cache.
pub(super) const BLOCK_SIZE: usize = if cfg!(any(test, fuzzing)) { 200 } else { 256 << 10 };

/// The limit on the size of one event, and of the members before `traceEvents`.
pub(super) const MAX_VALUE_SIZE: usize = 256 * BLOCK_SIZE;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// What contains the array of events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Container {
    File,
    /// The member `traceEvents` of an object.
    Object,
}

/// A part of the text that probably starts and ends between two events.
#[derive(Default)]
pub(super) struct TextBlock {
    /// The offset in the decompressed file.
    pub offset: u64,
    pub text: Vec<u8>,
}

pub(super) struct BlockReader {
    stream: Box<dyn Read + Send>,
    /// The text that was read and is in no block yet.
    pending: TextBlock,
    is_at_end: bool,
    /// Whether the compressed stream is truncated or corrupt.
    pub is_stream_damaged: bool,
}

impl BlockReader {
    /// Opens `file`, which may be compressed with gzip, and reads up to its first event.
    pub fn open(file: &InputPath) -> Result<(Self, Container)> {
        let stream: Box<dyn Read + Send> = if file.read_range(0, 2)? == GZIP_MAGIC {
            Box::new(MultiGzDecoder::new(file.open()?))
        } else {
            Box::new(file.open()?)
        };
        let pending = TextBlock::default();
        let mut reader = Self { stream, pending, is_at_end: false, is_stream_damaged: false };
        loop {
            let mut text = std::mem::take(&mut reader.pending.text);
            reader.append_text(&mut text).with_path(file)?;
            let can_continue = !reader.is_at_end && text.len() < MAX_VALUE_SIZE;
            let cause = match parse_header(&text) {
                Ok(Some((container, header_length))) => {
                    text.drain(..header_length);
                    reader.pending = TextBlock { offset: header_length as u64, text };
                    return Ok((reader, container));
                }
                Err(error) if can_continue && is_end_of_input(&error) => {
                    reader.pending.text = text;
                    continue;
                }
                Err(error) => error.to_string(),
                Ok(None) => "expected an array of events, or an object with `traceEvents`".into(),
            };
            return Err(Error::new(file, format!("not a JSON timeline: {cause}")));
        }
    }

    /// Replaces `blocks` with at most `max_count` next blocks. Reuses their buffers.
    pub fn read_blocks(&mut self, blocks: &mut Vec<TextBlock>, max_count: usize) -> io::Result<()> {
        let mut block_count = 0;
        while block_count < max_count && !(self.is_at_end && self.pending.text.is_empty()) {
            if blocks.len() == block_count {
                blocks.push(TextBlock::default());
            }
            self.read_block(&mut blocks[block_count])?;
            block_count += 1;
        }
        blocks.truncate(block_count);
        Ok(())
    }

    fn read_block(&mut self, block: &mut TextBlock) -> io::Result<()> {
        let TextBlock { offset, text } = block;
        text.clear();
        text.append(&mut self.pending.text);
        self.append_text(text)?;
        if !self.is_at_end {
            let mut braces = memchr::memrchr_iter(b'{', text);
            let split_offset = braces.find(|&offset| is_event_start(text, offset));
            self.pending.text.extend(text.drain(split_offset.unwrap_or(text.len())..));
        }
        *offset = self.pending.offset;
        self.pending.offset += text.len() as u64;
        Ok(())
    }

    /// Appends the next [`BLOCK_SIZE`] bytes, or those that remain, to `text`.
    fn append_text(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        let mut length = text.len();
        text.reserve_exact(BLOCK_SIZE);
        text.resize(length + BLOCK_SIZE, 0);
        while length < text.len() && !self.is_at_end {
            match self.stream.read(&mut text[length..]) {
                Ok(0) => self.is_at_end = true,
                Ok(byte_count) => length += byte_count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if is_stream_damage(&error) => {
                    self.is_stream_damaged = true;
                    self.is_at_end = true;
                }
                Err(error) => return Err(error),
            }
        }
        text.truncate(length);
        Ok(())
    }
}

fn is_stream_damage(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), UnexpectedEof | InvalidInput | InvalidData)
}

/// Whether the brace at `offset` follows `},`. That text can also be inside an event.
pub(super) fn is_event_start(text: &[u8], offset: usize) -> bool {
    let before_comma = text[..offset].trim_ascii_end().strip_suffix(b",");
    before_comma.is_some_and(|text| text.trim_ascii_end().ends_with(b"}"))
}

/// Returns the container of the array of events, and the offset after its opening bracket.
fn parse_header(text: &[u8]) -> JiterResult<Option<(Container, usize)>> {
    let json = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let mut parser = Jiter::new(json).with_allow_inf_nan();
    let mut container = Container::File;
    if parser.peek()? == Peek::Object {
        container = Container::Object;
        let mut next_key = parser.next_object_bytes()?;
        while next_key.is_some_and(|key| key != b"traceEvents") {
            parser.next_skip()?;
            next_key = parser.next_key_bytes()?;
        }
        if next_key.is_none() {
            return Ok(None);
        }
    }
    let is_array = parser.peek()? == Peek::Array;
    Ok(is_array.then_some((container, text.len() - json.len() + parser.current_index() + 1)))
}
