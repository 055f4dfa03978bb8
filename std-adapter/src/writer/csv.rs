//! Encodes tables as CSV.

use super::text::{CellFormatter, EscapeFn};
use super::text_table::RowEncoder;
use crate::base::Strings;
use crate::table::{Cell, Column, Table};

pub(crate) struct CsvEncoder;

impl RowEncoder for CsvEncoder {
    const ESCAPE: EscapeFn = escape_csv;
    const SEPARATOR: &[u8] = b"";
    const FOOTER: &[u8] = b"";

    fn new(_: &[Column]) -> Self {
        Self
    }

    fn append_header(&self, buffer: &mut Vec<u8>, columns: &[Column], formatter: &CellFormatter) {
        let names: Vec<_> = columns.iter().map(|column| Cell::Text(&column.name)).collect();
        self.append_row(buffer, &names, formatter);
    }

    #[inline]
    fn append_row(&self, buffer: &mut Vec<u8>, cells: &[Cell<'_>], formatter: &CellFormatter) {
        for &cell in cells {
            formatter.append_cell(buffer, cell);
            match cell {
                // The tab prevents a spreadsheet from rounding a time's 19 digits to 15.
                Cell::Time(_) => buffer.extend_from_slice(b"\t,"),
                _ => buffer.push(b','),
            }
        }
        buffer.pop();
        buffer.push(b'\n');
    }
}

/// Returns `table` as a CSV file, with a header even if it has no rows.
pub fn encode_csv(table: &Table<'_>, strings: &Strings) -> Vec<u8> {
    let formatter = CellFormatter::new(strings, escape_csv);
    let mut buffer = Vec::new();
    CsvEncoder.append_header(&mut buffer, &table.columns, &formatter);
    let mut cells = Vec::new();
    for batch in table.batches() {
        cells.clear();
        batch.append_cells(&mut cells);
        for row in cells.chunks(table.columns.len()) {
            match row {
                // Readers skip an empty line.
                [Cell::Blank] => buffer.extend_from_slice(b"\"\"\n"),
                _ => CsvEncoder.append_row(&mut buffer, row, &formatter),
            }
        }
    }
    buffer
}

fn escape_csv(buffer: &mut Vec<u8>, text: &str) {
    // A spreadsheet evaluates such a cell as a formula, unless it starts with `'`.
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    let prefix = if is_formula && !text.parse().is_ok_and(f64::is_finite) { "'" } else { "" };
    // Some spreadsheets also split cells at `;` and at tabs.
    if text.contains([',', '"', '\n', '\r', '\t', '\0', '=', '+', '@']) {
        let escaped_text = text.replace('"', "\"\"").replace('\0', "\u{fffd}");
        buffer.extend_from_slice(format!("\"{prefix}{escaped_text}\"").as_bytes());
    } else {
        buffer.extend_from_slice(prefix.as_bytes());
        buffer.extend_from_slice(text.as_bytes());
    }
}
