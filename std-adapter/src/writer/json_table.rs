//! Encodes a table as a JSON array with one object per row, like msprof's `--summary-format=json`.

use super::text::{CellFormatter, EscapeFn, escape_json, try_append_number};
use super::text_table::RowEncoder;
use crate::table::{Cell, Column, deduplicate_names};

pub(crate) struct JsonTableEncoder {
    /// The quoted name and the colon for each column.
    keys: Vec<String>,
}

impl RowEncoder for JsonTableEncoder {
    const ESCAPE: EscapeFn = escape_json;
    const SEPARATOR: &[u8] = b",";
    const FOOTER: &[u8] = b"\n]\n";

    fn new(columns: &[Column]) -> Self {
        let names = deduplicate_names(columns.iter().map(|column| column.name.to_string()));
        Self { keys: names.map(|name| format!("{}:", serde_json::Value::from(name))).collect() }
    }

    fn append_header(&self, buffer: &mut Vec<u8>, _: &[Column], _: &CellFormatter) {
        buffer.push(b'[');
    }

    #[inline]
    fn append_row(&self, buffer: &mut Vec<u8>, cells: &[Cell<'_>], formatter: &CellFormatter) {
        buffer.extend_from_slice(b"\n{");
        for (key, &cell) in self.keys.iter().zip(cells) {
            if matches!(cell, Cell::Blank) {
                continue;
            }
            buffer.extend_from_slice(key.as_bytes());
            // A double cannot represent a time's 19 digits. msprof appends a tab, as in CSV.
            let is_time = matches!(cell, Cell::Time(_));
            if is_time || !try_append_number(buffer, cell) {
                buffer.push(b'"');
                formatter.append_cell(buffer, cell);
                buffer.extend_from_slice(if is_time { b"\\t\"" } else { b"\"" });
            }
            buffer.push(b',');
        }
        buffer.pop_if(|last_byte| *last_byte == b',');
        buffer.push(b'}');
    }
}
