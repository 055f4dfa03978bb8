//! Reads lines by offset from text that stays in its slices.

use std::borrow::Cow;
use std::ops::Range;

use ascprof_core::record::system::TextByte;
use zerocopy::IntoBytes;

use super::FieldParser;
use crate::base::Result;
use crate::base::damage::{DamageCollector, Loss};
use crate::base::parallel::try_run_ordered;
use crate::dump::SourceRecords;

/// The approximate number of bytes that one thread scans at a time.
const CHUNK_SIZE: usize = 256 << 10;

pub(crate) struct LineReader {
    text: SourceRecords<TextByte>,
}

impl LineReader {
    pub fn new(text: SourceRecords<TextByte>) -> Self {
        Self { text }
    }

    /// Calls `visit` with the offset and value of each line that `parse` accepts, in order.
    ///
    /// Other lines are reported to `damage` unless `is_ignored` accepts them. A line without a
    /// terminator is never accepted, because its last number may be truncated.
    pub fn scan_lines<T: Send>(
        &self,
        damage: &DamageCollector,
        is_ignored: fn(&[u8]) -> bool,
        parse: impl Fn(FieldParser<'_>) -> Option<T> + Sync,
        mut visit: impl FnMut(usize, &T) + Send,
    ) -> Result<()> {
        try_run_ordered(
            &self.split_into_chunks(),
            |chunk, parsed_lines: &mut Vec<(usize, T)>| {
                self.parse_chunk(chunk, damage, is_ignored, &parse, parsed_lines);
            },
            |_, parsed_lines| {
                for (offset, value) in parsed_lines.iter() {
                    visit(*offset, value);
                }
                Ok(())
            },
        )
    }

    /// Replaces `parsed_lines` with the offset and value of each accepted line of `chunk`.
    fn parse_chunk<T>(
        &self,
        chunk: &Range<usize>,
        damage: &DamageCollector,
        is_ignored: fn(&[u8]) -> bool,
        parse: &impl Fn(FieldParser<'_>) -> Option<T>,
        parsed_lines: &mut Vec<(usize, T)>,
    ) {
        parsed_lines.clear();
        let text = self.read_bytes(chunk.clone());
        let is_ascii = text.is_ascii();
        let unterminated_end = (!text.ends_with(b"\n")).then_some(text.len());
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &text).chain(unterminated_end) {
            let line = &text[start..end];
            let offset = chunk.start + start;
            let is_valid = end < text.len() && (is_ascii || str::from_utf8(line).is_ok());
            match parse(FieldParser::new(line)) {
                Some(value) if is_valid => parsed_lines.push((offset, value)),
                _ if is_ignored(line) => {}
                _ => {
                    let (file, file_offset) = self.text.get_location(offset);
                    damage.report(file, file_offset, Loss::SkippedBytes, line.len() as u64);
                }
            }
            start = end + 1;
        }
    }

    /// Applies `parse` to the line at `offset`, which comes from [`Self::scan_lines`].
    #[inline]
    pub fn parse_line<T>(&self, offset: usize, parse: impl FnOnce(FieldParser<'_>) -> T) -> T {
        let contiguous =
            self.text.iter_contiguous_from(offset).next().unwrap_or_default().as_bytes();
        let joined;
        let line = match memchr::memchr(b'\n', contiguous) {
            Some(end) => &contiguous[..end],
            None => {
                joined = self.read_bytes(offset..self.find_line_end(offset..self.text.len()));
                &joined
            }
        };
        parse(FieldParser::new(line))
    }

    /// Reports one occurrence of `loss` for the line at `offset`.
    pub fn report_loss(&self, damage: &DamageCollector, offset: usize, loss: Loss) {
        self.text.report_loss(damage, offset, loss);
    }

    /// Splits the text at line ends, and at every offset where data may be missing.
    fn split_into_chunks(&self) -> Vec<Range<usize>> {
        let mut chunks = Vec::new();
        for (Range { mut start, end }, _) in self.text.split_at_breaks(0..self.text.len()) {
            while start < end {
                let chunk_end = self.find_line_end(end.min(start + CHUNK_SIZE)..end);
                chunks.push(start..chunk_end);
                start = chunk_end;
            }
        }
        chunks
    }

    /// Iterates over the parts of `range` that are contiguous in memory.
    fn iter_fragments(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        self.text.iter_contiguous_from(range.start).scan(range.len(), |remaining, contiguous| {
            if *remaining == 0 {
                return None;
            }
            let length = contiguous.len().min(*remaining);
            *remaining -= length;
            Some(&contiguous.as_bytes()[..length])
        })
    }

    /// Returns the offset after the first newline in `range`, or `range.end` if it has none.
    fn find_line_end(&self, range: Range<usize>) -> usize {
        let newline = self.iter_fragments(range.clone()).flatten().position(|&byte| byte == b'\n');
        newline.map_or(range.end, |index| range.start + index + 1)
    }

    fn read_bytes(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        let fragments: Vec<_> = self.iter_fragments(range).collect();
        match fragments[..] {
            [fragment] => fragment.into(),
            _ => fragments.concat().into(),
        }
    }
}
