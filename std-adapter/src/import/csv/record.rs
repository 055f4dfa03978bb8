//! Reads the records of CSV text, with their byte ranges.

use std::ops::Range;

/// The fields of one line, or of several if a quoted field has line breaks.
#[derive(Default)]
pub(super) struct CsvRecord {
    fields: csv::ByteRecord,
    /// The byte range in the text, with the first byte of the line end.
    pub byte_range: Range<usize>,
    pub has_line_end: bool,
}

impl CsvRecord {
    pub fn field_count(&self) -> usize {
        self.fields.len()
    }

    /// Returns a field without the space around it.
    #[inline]
    pub fn get_field(&self, index: usize) -> Option<&[u8]> {
        self.fields.get(index).map(<[u8]>::trim_ascii)
    }

    pub fn iter_fields(&self) -> impl Iterator<Item = &[u8]> {
        self.fields.iter().map(<[u8]>::trim_ascii)
    }
}

/// Calls `visit_record` for each record of `text` that is not an empty line.
#[inline]
pub(super) fn for_each_record(
    text: &[u8],
    delimiter: u8,
    mut visit_record: impl FnMut(&CsvRecord),
) {
    let mut builder = csv::ReaderBuilder::new();
    let mut reader =
        builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text);
    let mut record = CsvRecord::default();
    // A flexible reader of a slice returns no error.
    while let Ok(true) = reader.read_byte_record(&mut record.fields) {
        let previous_end = record.byte_range.end;
        let end = reader.position().byte() as usize;
        let consumed = &text[previous_end..end];
        let skipped_count = consumed.iter().take_while(|byte| is_line_end(byte)).count();
        record.byte_range = previous_end + skipped_count..end;
        record.has_line_end = consumed.last().is_some_and(is_line_end);
        visit_record(&record);
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn excludes_empty_lines_from_byte_ranges() {
        let mut records = Vec::new();
        for_each_record(b"a,b\r\n\r\n\"c\n\",d\ne", b',', |record| {
            records.push((record.byte_range.clone(), record.field_count(), record.has_line_end));
        });
        assert_eq!(records, [(0..4, 2, true), (7..14, 2, true), (14..15, 1, false)]);
    }
}
