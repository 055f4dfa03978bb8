//! Finds the header and the dialect of a CSV file, and reads its rows.

use std::borrow::Cow;
use std::ops::Range;

use ascprof_core::time::Nanos;

use super::number::{Decimal, MICROSECOND_PLACES, detect_decimal_mark};
use super::record::{CsvRecord, for_each_record};
use crate::base::damage::{DamageCollector, Loss};
use crate::base::strings::ABSENT;
use crate::base::{Error, Result};
use crate::import::contents::FileContents;
use crate::input::InputPath;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// The number of lines that may precede the header.
const MAX_TITLE_LINE_COUNT: usize = 32;

/// The number of bytes that are searched for a number that shows the decimal mark.
const SAMPLE_SIZE: usize = 64 << 10;

/// The approximate size of the part of a file that one task parses.
const CHUNK_SIZE: usize = 512 << 10;

/// The names that a column has in different releases.
pub(super) type ColumnNames = &'static [&'static str];

/// The header line of a table.
pub(super) struct CsvHeader {
    /// The name of each column, as [`normalize_name`] returns it.
    names: Vec<String>,
    /// The name of each column, as the file spells it.
    pub titles: Vec<String>,
    delimiter: u8,
    /// The offset of the line after the header.
    end_offset: usize,
}

impl CsvHeader {
    /// Finds the first line of `text` that has all `required_columns`.
    pub fn find(text: &[u8], required_columns: &[ColumnNames]) -> Option<Self> {
        let mut end_offset = 0;
        for line in
            text.split_inclusive(|byte| b"\r\n".contains(byte)).take(2 * MAX_TITLE_LINE_COUNT)
        {
            end_offset += line.len();
            for delimiter in DELIMITERS {
                let mut titles = Vec::new();
                for_each_record(line, delimiter, |record| titles = decode_fields(record));
                let names = titles.iter().map(|title| normalize_name(title)).collect();
                let header = Self { names, titles, delimiter, end_offset };
                if required_columns.iter().all(|names| header.find_column(names).is_some()) {
                    return Some(header);
                }
            }
        }
        None
    }

    /// Returns the index of the first of `names` that is a column.
    pub fn find_column(&self, names: ColumnNames) -> Option<usize> {
        let mut names = names.iter().map(|name| normalize_name(name));
        names.find_map(|name| self.names.iter().position(|column| *column == name))
    }

    pub fn find_columns<const N: usize>(&self, columns: [ColumnNames; N]) -> [Option<usize>; N] {
        columns.map(|names| self.find_column(names))
    }

    pub fn iter_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }
}

/// Converts `name` to lower case, with one `_` between its words and none before its unit.
fn normalize_name(name: &str) -> String {
    let name = name.to_lowercase().replace(['µ', 'μ'], "u").replace('（', "(").replace('）', ")");
    let words = name.split(|c: char| c.is_whitespace() || c == '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").replace("_(", "(")
}

fn decode_fields(record: &CsvRecord) -> Vec<String> {
    record.iter_fields().map(|field| decode_text(field).trim().into()).collect()
}

fn normalize_fields(record: &CsvRecord) -> Vec<String> {
    decode_fields(record).iter().map(|title| normalize_name(title)).collect()
}

/// Decodes a field, without the `'` that keeps a spreadsheet from evaluating it as a formula.
pub(super) fn decode_text(field: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(match field {
        [b'\'', b'=' | b'+' | b'-' | b'@', ..] => &field[1..],
        _ => field,
    })
}

/// A CSV file whose header has been read.
pub(super) struct CsvTable<'a> {
    pub header: CsvHeader,
    /// Whether a row may have another number of fields than the header.
    pub is_ragged: bool,
    path: &'a InputPath,
    text: FileContents,
    decimal_mark: u8,
    damage: &'a DamageCollector,
}

impl<'a> CsvTable<'a> {
    /// Reads `path`. Fails if it has no header with all `required_columns`.
    pub fn open(
        path: &'a InputPath,
        required_columns: &[ColumnNames],
        damage: &'a DamageCollector,
    ) -> Result<Self> {
        let text = FileContents::read_text(path, damage)?;
        let Some(header) = CsvHeader::find(&text, required_columns) else {
            let names: Vec<_> = required_columns.iter().map(|names| names.join("` or `")).collect();
            let message = format!("has no header with the columns `{}`", names.join("`, `"));
            return Err(Error::new(path, message));
        };
        let decimal_mark = find_decimal_mark(&header, &text[header.end_offset..]);
        Ok(Self { header, is_ragged: false, path, text, decimal_mark, damage })
    }

    /// Splits the rows into byte ranges at line ends. No field may contain a line break.
    pub fn split_into_chunks(&self) -> Vec<Range<usize>> {
        let mut chunks = Vec::new();
        let mut start = self.header.end_offset;
        while start < self.text.len() {
            let min_end = self.text.len().min(start + CHUNK_SIZE);
            let line_length = memchr::memchr2(b'\n', b'\r', &self.text[min_end..]);
            let end = line_length.map_or(self.text.len(), |length| min_end + length + 1);
            chunks.push(start..end);
            start = end;
        }
        chunks
    }

    /// Calls [`Self::read_chunk`] for all rows.
    pub fn read_rows(&self, read_row: impl FnMut(&CsvRow<'_>) -> Option<()>) {
        self.read_chunk(self.header.end_offset..self.text.len(), read_row);
    }

    /// Calls `read_row` for each row in the byte range `chunk`. Reports a row as damage if it is
    /// incomplete or `read_row` returns `None`, unless it has no data.
    pub fn read_chunk(
        &self,
        chunk: Range<usize>,
        mut read_row: impl FnMut(&CsvRow<'_>) -> Option<()>,
    ) {
        for_each_record(&self.text[chunk.clone()], self.header.delimiter, |record| {
            let Range { start, end } = record.byte_range;
            let row = CsvRow { record, decimal_mark: self.decimal_mark };
            let is_valid = self.is_complete(record) && read_row(&row).is_some();
            if !is_valid && !self.is_decoration(record) {
                let size = (end - start) as u64;
                self.damage.report(
                    self.path,
                    (chunk.start + start) as u64,
                    Loss::SkippedBytes,
                    size,
                );
            }
        });
    }

    #[inline]
    fn is_complete(&self, record: &CsvRecord) -> bool {
        let names = &self.header.names;
        if let Some(missing_names) = names.get(record.field_count()..) {
            return record.has_line_end && self.is_ragged
                || missing_names.iter().all(String::is_empty);
        }
        self.is_ragged || record.iter_fields().skip(names.len()).all(<[u8]>::is_empty)
    }

    /// Whether `record` is empty, is a row of sums, or is the header of an appended file.
    #[cold]
    fn is_decoration(&self, record: &CsvRecord) -> bool {
        let fields = normalize_fields(record);
        fields.iter().all(String::is_empty) || fields[0] == "total" || fields == self.header.names
    }
}

/// Returns the decimal mark of the first duration in `rows` that shows it, or the usual one for the
/// delimiter.
fn find_decimal_mark(header: &CsvHeader, rows: &[u8]) -> u8 {
    let has_units = header.iter_names().any(|name| name.ends_with("(us)"));
    let mut decimal_mark = None;
    for_each_record(&rows[..rows.len().min(SAMPLE_SIZE)], header.delimiter, |record| {
        for (name, field) in header.iter_names().zip(record.iter_fields()) {
            let is_duration = name.ends_with("(us)") && find_timestamp_mark(field).is_none();
            if decimal_mark.is_none() && (is_duration || !has_units) {
                decimal_mark = detect_decimal_mark(field);
            }
        }
    });
    decimal_mark.unwrap_or(if header.delimiter == b';' { b',' } else { b'.' })
}

/// Returns the decimal mark of `field` if it is a Unix time in microseconds. Exporters append a tab
/// to such a time, so a spreadsheet keeps it as text, with its `.`, while it converts the durations.
#[inline]
fn find_timestamp_mark(field: &[u8]) -> Option<u8> {
    const MIN_DIGIT_COUNT: usize = 12;
    let index = field.iter().position(|byte| !byte.is_ascii_digit())?;
    (index >= MIN_DIGIT_COUNT && b".,".contains(&field[index])).then(|| field[index])
}

/// One row. A getter returns `None` if `column` is `None`, or the value is absent or invalid.
pub(super) struct CsvRow<'a> {
    record: &'a CsvRecord,
    decimal_mark: u8,
}

impl CsvRow<'_> {
    pub fn has_decimal_point(&self) -> bool {
        self.decimal_mark == b'.'
    }

    #[inline]
    pub fn get_bytes(&self, column: Option<usize>) -> Option<&[u8]> {
        let field = self.record.get_field(column?)?;
        (!field.is_empty() && !field.eq_ignore_ascii_case(ABSENT.as_bytes())).then_some(field)
    }

    pub fn get_text(&self, column: Option<usize>) -> Option<Cow<'_, str>> {
        self.get_bytes(column).map(decode_text)
    }

    #[inline]
    pub fn get_decimal(&self, column: Option<usize>) -> Option<Decimal> {
        Decimal::parse(self.record.get_field(column?)?, self.decimal_mark)
    }

    #[inline]
    pub fn get_integer<T: TryFrom<i64>>(&self, column: Option<usize>) -> Option<T> {
        self.get_decimal(column)?.to_scaled_integer(0)?.try_into().ok()
    }

    /// Converts a non-negative number of microseconds to nanoseconds.
    #[inline]
    pub fn get_duration(&self, column: Option<usize>) -> Option<i64> {
        self.get_decimal(column)?.to_scaled_integer(MICROSECOND_PLACES).filter(|&nanos| nanos >= 0)
    }

    /// Like [`Self::get_duration`], for a difference that rounding can make negative.
    pub fn get_clamped_duration(&self, column: Option<usize>) -> Option<i64> {
        Some(self.get_decimal(column)?.to_scaled_integer(MICROSECOND_PLACES)?.max(0))
    }

    #[inline]
    pub fn get_time(&self, column: Option<usize>) -> Option<Nanos> {
        let decimal_mark = find_timestamp_mark(self.record.get_field(column?)?);
        let row = Self { decimal_mark: decimal_mark.unwrap_or(self.decimal_mark), ..*self };
        row.get_duration(column).map(Nanos)
    }
}
