//! Formats sentences and display tables for a terminal.

use std::io::{self, IsTerminal};

use ascprof_std::report::DisplayTable;
use comfy_table::{CellAlignment, Table, presets};
use textwrap::{Options, WordSplitter};

use crate::terminal::escape_control_characters;

/// Sentences are wrapped, and cells truncated, to keep a line within this many characters.
const MAX_LINE_WIDTH: usize = 120;
/// No cell is truncated to fewer characters than this.
const MIN_CELL_WIDTH: usize = 16;
/// The width of the column of topics, in characters.
const TOPIC_WIDTH: usize = 15;
/// The only column that is truncated if the output is no terminal, since it holds no name.
const SHAPE_HEADING: &str = "Input shapes";
const MIN_PIPED_SHAPE_WIDTH: usize = 32;

/// Returns the lines of `text`, beside `topic`.
pub fn format_sentence(topic: &str, text: &str) -> Vec<String> {
    let first_indent = format!("{topic:<TOPIC_WIDTH$}");
    let indent = " ".repeat(TOPIC_WIDTH);
    let options = Options::new(MAX_LINE_WIDTH)
        .initial_indent(&first_indent)
        .subsequent_indent(&indent)
        .word_splitter(WordSplitter::NoHyphenation)
        .break_words(false);
    let escaped_text = escape_control_characters(text);
    textwrap::wrap(&escaped_text, options).into_iter().map(String::from).collect()
}

/// Returns an empty line, followed by the lines of `table`.
pub fn format_table(table: &DisplayTable) -> Vec<String> {
    fit_table(table, !io::stdout().is_terminal())
}

fn fit_table(table: &DisplayTable, keeps_names: bool) -> Vec<String> {
    let min_cell_width = if keeps_names { MIN_PIPED_SHAPE_WIDTH } else { MIN_CELL_WIDTH };
    let mut layout = Table::new();
    for max_cell_width in (min_cell_width..=MAX_LINE_WIDTH / 2).rev().step_by(2) {
        layout = build_layout(table, max_cell_width, keeps_names);
        // The padding of the last column is trimmed.
        let content_widths = layout.column_max_content_widths();
        let padded_width: usize = content_widths.iter().map(|&width| usize::from(width) + 2).sum();
        if padded_width <= MAX_LINE_WIDTH + 2 {
            break;
        }
    }
    let mut lines = vec![String::new()];
    lines.extend(layout.lines().map(|line| line.trim_end().into()));
    lines
}

fn build_layout(table: &DisplayTable, max_cell_width: usize, keeps_names: bool) -> Table {
    let mut headings: Vec<_> =
        table.headings.iter().map(|heading| heading.to_uppercase()).collect();
    if let Some(heading) = headings.first_mut().filter(|_| table.omitted_row_count > 0) {
        let row_count = table.rows.len();
        *heading += &format!(" ({row_count} of {})", row_count + table.omitted_row_count);
    }
    let mut layout = Table::new();
    layout.load_style(presets::NOTHING);
    layout.set_header(headings);
    for row in &table.rows {
        layout.add_row(row.iter().zip(&table.headings).map(|(value, heading)| {
            let is_kept = keeps_names && heading != SHAPE_HEADING;
            let max_width = if is_kept { usize::MAX } else { max_cell_width };
            escape_control_characters(value.format_truncated(max_width))
        }));
    }
    for (index, column) in layout.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if table.is_numeric(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    layout
}

#[cfg(test)]
mod tests {
    use ascprof_benches::synth::{DumpConfig, DumpWriter, KernelSpec};
    use ascprof_std::Dump;
    use ascprof_std::answer::{JobSummary, Summary};
    use ascprof_std::report::tables;

    use super::*;

    #[test]
    fn truncates_names_only_for_terminal() {
        let name = "LongName".repeat(20);
        let root = tempfile::tempdir().unwrap();
        let mut writer = DumpWriter::create(root.path(), DumpConfig::new(5)).unwrap();
        writer.add_kernel(&KernelSpec::cube(&name, &name), 2, 1_000_000..2_000_000);
        let profile = Dump::open(writer.finish().unwrap()).unwrap().profile().unwrap();
        let job = JobSummary::merge(vec![Summary::of(&profile.view())]);
        let table = tables::build_op_type_table(&job, 1).unwrap();

        assert!(fit_table(&table, true)[2].starts_with(&name));
        for line in fit_table(&table, false) {
            assert!(line.chars().count() <= MAX_LINE_WIDTH, "{line}");
        }
    }
}
