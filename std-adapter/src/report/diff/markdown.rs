//! Renders a comparison as GitHub Flavored Markdown.
//!
//! Text from a dump or a path is put in code spans, where no markup, link or mention applies.

use super::build_diff_tables;
use super::sentences::{format_regression, list_lines};
use crate::answer::RunComparison;
use crate::base::{DisplayValue, Result, escape_control_characters};
use crate::report::DisplayTable;

/// Returns `comparison` as Markdown, with at most `row_limit` rows in each list. If there is a
/// `threshold`, which is a fraction, the regressions come first.
///
/// # Errors
///
/// Fails as [`RunComparison::find_regressions`] does.
pub fn render_markdown(
    comparison: &RunComparison,
    row_limit: usize,
    threshold: Option<f64>,
) -> Result<String> {
    let mut lines = vec!["### Profile comparison".into(), String::new()];
    for (index, path) in comparison.paths.iter().enumerate() {
        let role = if index == 0 { " (baseline)" } else { "" };
        lines.push(format!("{}. {}{role}", index + 1, format_code(path)));
    }
    if let Some(threshold) = threshold {
        lines.extend(list_regression_lines(comparison, row_limit, threshold)?);
    }
    for (topic, text) in list_lines(comparison, format_code) {
        lines.extend([String::new(), format!("**{topic}:** {text}")]);
    }
    for table in build_diff_tables(comparison, row_limit) {
        lines.extend(format_table(&table));
    }
    Ok(lines.join("\n") + "\n")
}

fn list_regression_lines(
    comparison: &RunComparison,
    row_limit: usize,
    threshold: f64,
) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    let limit = DisplayValue::Share(threshold);
    for (index, regressions) in comparison.find_regressions(threshold)?.iter().enumerate() {
        let count = regressions.len();
        lines.push(String::new());
        lines.push(format!("**Run {} has {count} regression(s) over {limit}.**", index + 2));
        for change in regressions.iter().take(row_limit) {
            lines.push(format!("- {}", format_regression(change, format_code)));
        }
    }
    Ok(lines)
}

fn format_table(table: &DisplayTable) -> Vec<String> {
    let headings = table.headings.iter().map(|heading| {
        let is_plain = heading.chars().all(|letter| letter.is_ascii_alphabetic() || letter == ' ');
        if is_plain { heading.clone() } else { format_code(heading) }
    });
    let alignments = (0..table.headings.len())
        .map(|index| if table.is_numeric(index) { "---:" } else { "---" }.to_owned());
    let mut lines = vec![String::new(), format_row(headings), format_row(alignments)];
    for row in &table.rows {
        lines.push(format_row(row.iter().zip(&table.headings).map(
            |(value, heading)| match value {
                DisplayValue::Text(text)
                    if [table.title, "Input shapes"].contains(&heading.as_str()) =>
                {
                    format_code(text)
                }
                _ => value.to_string(),
            },
        )));
    }
    if table.omitted_row_count > 0 {
        lines.extend([String::new(), format!("{} more not shown.", table.omitted_row_count)]);
    }
    lines
}

fn format_row(cells: impl Iterator<Item = String>) -> String {
    // A pipe ends a cell even in a code span. Parsers disagree on a backslash before an escaped one.
    let escaped: Vec<_> =
        cells.map(|cell| cell.replace("\\|", "\\ |").replace('|', "\\|")).collect();
    format!("| {} |", escaped.join(" | "))
}

/// Returns `text` as a code span on one line.
fn format_code(text: &str) -> String {
    let content = escape_control_characters(text);
    let longest_run = content.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || content.is_empty() { " " } else { "" };
    format!("{fence}{padding}{content}{padding}{fence}")
}
