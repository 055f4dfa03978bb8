//! Samplers that write one line of text for each reading. A reading's id is its line's offset.

use std::sync::Arc;

use ascprof_core::time::Nanos;

use super::{ReadingIndex, Sampler, SamplerReading};
use crate::auxiliary::ReaderContext;
use crate::auxiliary::arithmetic::add_nanos;
use crate::auxiliary::text::{FieldParser, LineReader};
use crate::base::Result;
use crate::base::damage::Loss;

impl<V> Sampler<V> {
    /// Creates a sampler of the source's lines that `parse` accepts.
    pub fn from_lines(
        context: &ReaderContext<'_>,
        parse: impl Fn(FieldParser<'_>) -> Option<SamplerReading<V>> + Send + Sync + 'static,
    ) -> Result<Self> {
        let lines = Arc::new(LineReader::new(context.read_records()?));
        let mut index = ReadingIndex::default();
        lines.scan_lines(
            context.damage,
            is_header,
            |fields| {
                parse(fields).map(|reading| SamplerReading::new(reading.unit, reading.time, ()))
            },
            |offset, reading| index.add_reading(offset, reading),
        )?;
        let located_lines = Arc::clone(&lines);
        Ok(Self::new(
            context.directory,
            index,
            |offset| located_lines.report_loss(context.damage, offset, Loss::ImplausibleTimestamps),
            move |offset| lines.parse_line(offset, &parse),
        ))
    }
}

impl<const N: usize> Sampler<[u64; N]> {
    /// Creates a sampler of one unit from lines that have a time since `boot` and `N` counters.
    pub fn from_counter_lines(context: &ReaderContext<'_>, boot: Nanos) -> Result<Self> {
        Self::from_lines(context, move |mut fields| {
            let time = add_nanos(boot, fields.parse_nanos()?);
            Some(SamplerReading::new(0u8, time, fields.parse_integers()?))
        })
    }
}

/// Returns whether `line` is printable ASCII that does not start with a digit.
fn is_header(line: &[u8]) -> bool {
    let is_text = line.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    is_text && !line.trim_ascii_start().first().is_some_and(u8::is_ascii_digit)
}
