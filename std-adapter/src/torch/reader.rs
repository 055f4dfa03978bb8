//! Reads the files of `FRAMEWORK` in chunks, because most of their bytes are repeated text.

use std::io::Read;

use ascprof_core::record::torch::{
    DetectedLayout, FrameworkParseResult, FrameworkRecord, TaggedStrings, detect_layout,
    parse_record,
};
use ascprof_core::time::{CounterClock, Nanos, Ticks};
use zerocopy::little_endian::U64;

use crate::base::damage::{DamageCollector, Loss};
use crate::base::error::PathContext;
use crate::base::timing::Counter;
use crate::base::{Error, Result};
use crate::dump::{CollectionPeriod, MAX_RECORD_COUNT, ResultDirectory, TorchCapture};
use crate::input::InputPath;

const MIN_READ_SIZE: usize = 256 << 10;

/// Bounds what a sparse or damaged file can reserve. Longer vectors grow as they are filled.
const MAX_ESTIMATED_COUNT: u64 = 1 << 22;

pub(super) struct FrameworkReader<'a> {
    pub directory: InputPath,
    pub clock: CounterClock,
    pub period: CollectionPeriod,
    pub damage: &'a DamageCollector,
}

impl<'a> FrameworkReader<'a> {
    pub fn new(
        capture: &TorchCapture,
        main_directory: &ResultDirectory,
        damage: &'a DamageCollector,
    ) -> Self {
        let clock = capture.get_framework_clock(main_directory);
        Self {
            directory: capture.framework_directory(),
            clock,
            period: main_directory.period,
            damage,
        }
    }

    /// Converts a record's timestamp to wall-clock time.
    #[inline]
    pub fn convert_ticks(&self, ticks: U64) -> Nanos {
        self.clock.convert_timestamp(Ticks(ticks.get()))
    }

    /// Estimates the number of records in the file of `R` from its first records, and adds an
    /// eighth. A vector of that capacity is rarely reallocated.
    pub fn estimate_record_count<R: FrameworkRecord>(&self) -> usize {
        let path = self.directory.join(R::FILE);
        let sample = path.read_range(0, MIN_READ_SIZE as u64).unwrap_or_default();
        let DetectedLayout::Known(layout) = detect_layout::<R>(&sample) else { return 0 };
        let mut unparsed = &sample[..];
        let mut sample_count = 0u64;
        while let FrameworkParseResult::Record(_, _, remainder) =
            parse_record::<R>(unparsed, layout)
        {
            sample_count += 1;
            unparsed = remainder;
        }
        let file_size = path.get_size().unwrap_or(0);
        let record_count = sample_count.saturating_mul(file_size) / sample.len().max(1) as u64;
        (record_count + record_count / 8).min(MAX_ESTIMATED_COUNT) as usize
    }

    /// Calls `visit` with each record of the file of `R`. An absent file has no records.
    ///
    /// Returns the number of records that precede the first damage.
    pub fn visit_records<R: FrameworkRecord>(
        &self,
        mut visit: impl FnMut(&R, TaggedStrings<'_>),
    ) -> Result<usize> {
        let path = self.directory.join(R::FILE);
        if !path.is_file() {
            return Ok(0);
        }
        let mut file = path.open()?;
        let mut buffer = Vec::new();
        let mut total_size = 0;
        let mut record_count = 0;
        let mut intact_count = 0;
        let mut known_layout = None;
        let mut first_skipped_offset = None;
        let mut skipped_size = 0;
        loop {
            // Doubling the buffer keeps the cost of a long record linear.
            let read_limit = MIN_READ_SIZE.max(buffer.len());
            buffer.reserve(read_limit);
            let mut chunk = (&mut file).take(read_limit as u64);
            let read_size = chunk.read_to_end(&mut buffer).with_path(&path)?;
            total_size += read_size;
            if known_layout.is_none() {
                match detect_layout::<R>(&buffer) {
                    DetectedLayout::Known(layout) => known_layout = Some(layout),
                    DetectedLayout::Undetermined => {}
                    DetectedLayout::Unknown => {
                        self.damage.report(&path, 0, Loss::UnknownLayout, path.get_size()?);
                        return Ok(0);
                    }
                }
            }
            // Until the layout is known the buffer has no record, so any layout skips its bytes.
            let layout = known_layout.unwrap_or(&R::LAYOUTS[0]);
            let mut unparsed = &buffer[..];
            while !unparsed.is_empty() {
                match parse_record::<R>(unparsed, layout) {
                    FrameworkParseResult::Record(record, strings, remainder) => {
                        visit(&record, strings);
                        intact_count += usize::from(skipped_size == 0);
                        record_count += 1;
                        unparsed = remainder;
                    }
                    FrameworkParseResult::Incomplete if read_size > 0 => break,
                    FrameworkParseResult::Incomplete | FrameworkParseResult::Invalid => {
                        first_skipped_offset.get_or_insert(total_size - unparsed.len());
                        skipped_size += 1;
                        unparsed = &unparsed[1..];
                    }
                }
            }
            if record_count > MAX_RECORD_COUNT {
                let message =
                    format!("record count {record_count} exceeds the limit of {MAX_RECORD_COUNT}");
                return Err(Error::new(&path, message));
            }
            if read_size == 0 {
                break;
            }
            buffer.drain(..buffer.len() - unparsed.len());
        }
        if let Some(offset) = first_skipped_offset {
            self.damage.report(&path, offset as u64, Loss::SkippedBytes, skipped_size);
        }
        Counter::BytesRead.add(total_size);
        Counter::Records.add(record_count);
        Ok(intact_count)
    }
}
