//! Samples a CSV or JSON file.

use std::io::{self, BufRead, BufReader, Read};

use memchr::memmem::{self, Finder};

use super::{ContentSample, is_compared_column};
use crate::base::strings::ABSENT;

/// The digits before the decimal point of a wall-clock time in microseconds.
const TIME_DIGIT_COUNT: usize = 16;
/// The vendor's JSON is one line, which is read in parts of this size.
const MAX_LINE_SIZE: u64 = 1 << 20;
/// A conservative size of one of the vendor's JSON records, in bytes.
const FOREIGN_RECORD_SIZE: u64 = 256;
/// The key of each link in `communication_matrix.json`.
const LINK_KEY: &str = "\"Transport Type\"";

pub(super) fn sample_csv(file: impl Read, sample: &mut ContentSample) -> csv::Result<()> {
    let mut reader = csv::ReaderBuilder::new().flexible(true).from_reader(file);
    let header = csv::StringRecord::from_byte_record_lossy(reader.byte_headers()?.clone());
    sample.feature_counts.insert("columns".into(), header.len() as u64);
    let mut value_counts: Vec<_> =
        header.iter().map(|name| is_compared_column(name).then_some(0)).collect();
    let mut row = csv::ByteRecord::new();
    while reader.read_byte_record(&mut row)? && sample.try_add_record() {
        for (cell, value_count) in row.iter().zip(&mut value_counts) {
            if let Some(value_count) = value_count {
                *value_count += u64::from(has_value(cell));
            } else if let Some(time_us) = parse_time(cell, TIME_DIGIT_COUNT) {
                sample.add_time(time_us);
            }
        }
    }
    for (name, value_count) in header.iter().zip(value_counts) {
        sample.add_column_values(name, value_count.unwrap_or(0));
    }
    Ok(())
}

/// The vendor writes 0 for some absent values.
fn has_value(cell: &[u8]) -> bool {
    cell != ABSENT.as_bytes() && !cell.iter().all(|byte| b"0.".contains(byte))
}

/// Our JSON has one event, row or collective on each line.
pub(super) fn sample_json(file: impl Read, sample: &mut ContentSample) -> io::Result<()> {
    let key_finder = Finder::new("\":");
    let absent_finder = Finder::new(ABSENT);
    let metadata_finder = Finder::new(r#""ph":"M""#);
    let link_finder = Finder::new(LINK_KEY);
    let mut reader = BufReader::new(file);
    let mut line = Vec::new();
    let mut has_key = false;
    loop {
        line.clear();
        if (&mut reader).take(MAX_LINE_SIZE).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        let Some(key_end) = key_finder.find(&line) else { continue };
        // The vendor's JSON has a space after the first key, or is an array on one line.
        let is_single_line = line.starts_with(b"[{") && !line.ends_with(b"\n");
        sample.is_foreign |= !has_key && (is_single_line || line.get(key_end + 2) == Some(&b' '));
        has_key = true;
        if sample.is_foreign {
            sample.record_count += line.len() as u64 / FOREIGN_RECORD_SIZE;
        } else if metadata_finder.find(&line).is_some() {
            // Each slice of a timeline repeats the metadata events.
            add_process(&line, sample);
            continue;
        }
        if link_finder.find(&line).is_some() {
            sample.feature_counts.insert(format!("values of {LINK_KEY}"), 1);
        }
        for offset in memchr::memchr_iter(b'.', &line) {
            if let Some(time_us) = parse_time(&line, offset) {
                sample.add_time(time_us);
            }
        }
        if !sample.try_add_record() {
            return Ok(());
        }
        let key_count = key_finder.find_iter(&line).count();
        let absent_count = absent_finder.find_iter(&line).count();
        sample.measurement_count += key_count.saturating_sub(absent_count) as u64;
    }
}

/// Adds the process that `metadata_event` names, if any.
fn add_process(metadata_event: &[u8], sample: &mut ContentSample) {
    if memmem::find(metadata_event, b"\"process_name\"").is_some()
        && let Some(name) = metadata_event.rsplit(|&byte| byte == b'"').nth(1)
    {
        let description = format!("the process `{}`", name.escape_ascii());
        sample.feature_counts.insert(description, 1);
    }
}

/// Parses the whole microseconds of a wall-clock time whose decimal point is at `point_offset`.
fn parse_time(text: &[u8], point_offset: usize) -> Option<u64> {
    if text.get(point_offset) != Some(&b'.') {
        return None;
    }
    lexical_core::parse(&text[point_offset.checked_sub(TIME_DIGIT_COUNT)?..point_offset]).ok()
}
