//! Renders a self-contained HTML page, whose size is bounded for any dump.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

use super::chart::{self, ChartFigure};
use super::{
    DisplayTable, DisplayValue, describe_devices, describe_run, describe_saving, describe_verdict,
    list_overview_lines, tables,
};
use crate::answer::JobSummary;

/// The row limit of the kernel and rank tables.
const LONG_ROW_LIMIT: usize = 500;
/// The row limit of the other tables.
const SHORT_ROW_LIMIT: usize = 50;
/// The maximum number of characters in a cell.
const MAX_CELL_WIDTH: usize = 160;
/// The maximum number of characters in the summary of a finding, which may contain names.
const MAX_SENTENCE_WIDTH: usize = 400;

/// Forbids all network requests.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// Returns the report of `job` as an HTML document named `title`.
pub fn render_html(job: &JobSummary, title: &str) -> String {
    let kernel_table = tables::build_kernel_table(job, LONG_ROW_LIMIT)
        .map(|table| table.without_columns(&["Min", "p90", "Deviation"]));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                title { (title) " - ascprof" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header { h1 { (title) } p { (describe_devices(job)) } }
                main {
                    (render_diagnosis(job))
                    @for run in job.runs.iter().take(SHORT_ROW_LIMIT) { (render_run(run)) }
                    section.wide {
                        dl { @for (topic, text) in list_overview_lines(job) { dt { (topic) } dd { (text) } } }
                        @for note in &job.notes { p.note { (note) } }
                    }
                    @for figure in chart::draw_figures(job) { (render_figure(&figure)) }
                    (render_table(kernel_table, true))
                    (render_table(tables::build_op_type_table(job, SHORT_ROW_LIMIT), false))
                    (render_table(tables::build_collective_table(job, SHORT_ROW_LIMIT), false))
                    @for table in tables::build_torch_tables(job, SHORT_ROW_LIMIT) {
                        (render_table(table, false))
                    }
                    (render_table(tables::build_rank_table(job, LONG_ROW_LIMIT), true))
                    (render_table(tables::build_collective_group_table(job, SHORT_ROW_LIMIT), true))
                    (render_table(tables::build_link_table(job, SHORT_ROW_LIMIT), false))
                    @for table in tables::build_host_tables(job, SHORT_ROW_LIMIT) {
                        (render_table(table, false))
                    }
                    (render_table(tables::build_gap_table(job, SHORT_ROW_LIMIT), true))
                }
                footer { "Made by ascprof " (env!("CARGO_PKG_VERSION")) }
                script { (PreEscaped(include_str!("sort.js"))) }
            }
        }
    };
    page.into_string()
}

/// Renders the main results of one of several runs.
fn render_run(run: &JobSummary) -> Markup {
    html! {
        section.wide {
            h2 { (describe_run(run)) }
            dl { @for (topic, text) in list_overview_lines(run) { dt { (topic) } dd { (text) } } }
        }
        (render_diagnosis(run))
    }
}

fn render_diagnosis(job: &JobSummary) -> Markup {
    let verdict = describe_verdict(job);
    html! {
        @if verdict.is_some() || !job.findings.is_empty() {
            section.wide { dl {
                @if let Some(verdict) = verdict { dt { "Verdict" } dd { (verdict) } }
                @for finding in &job.findings {
                    dt { (finding.id) }
                    dd {
                        (DisplayValue::from_text(&finding.summary).format_truncated(MAX_SENTENCE_WIDTH))
                        @if let Some(saving) = describe_saving(finding) { small { (saving) } }
                        br;
                        (finding.action)
                    }
                }
            } }
        }
    }
}

fn render_figure(figure: &ChartFigure) -> Markup {
    html! {
        section {
            h2 { (figure.title) small { (figure.caption) } }
            // The chart library escapes the text that it draws.
            div role="img" aria-label=(figure.title) { (PreEscaped(&figure.svg)) }
            p.legend {
                @for name in &figure.legend {
                    @let RGBColor(red, green, blue) = chart::get_part_color(name);
                    span { i style={ "background:rgb(" (red) "," (green) "," (blue) ")" } {} (name) }
                }
            }
        }
    }
}

fn render_table(table: Option<DisplayTable>, is_wide: bool) -> Markup {
    let Some(table) = table else { return Markup::default() };
    let numeric_flags: Vec<_> =
        (0..table.headings.len()).map(|index| table.is_numeric(index)).collect();
    let row_count = table.rows.len();
    html! {
        section.wide[is_wide] {
            h2 {
                (table.title)
                @if table.omitted_row_count > 0 {
                    small { "the top " (row_count) " of " (row_count + table.omitted_row_count) }
                }
            }
            div.scroll {
                table aria-label=(table.title) {
                    thead { tr {
                        @for (heading, &is_numeric) in table.headings.iter().zip(&numeric_flags) {
                            th.n[is_numeric] { @if !heading.is_empty() { button { (heading) } } }
                        }
                    } }
                    tbody {
                        @for row in &table.rows {
                            tr {
                                @for (value, &is_numeric) in row.iter().zip(&numeric_flags) {
                                    (render_cell(value, is_numeric))
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn render_cell(value: &DisplayValue, is_numeric: bool) -> Markup {
    let text = value.format_truncated(MAX_CELL_WIDTH);
    // The style sheet may truncate text further, so a tooltip contains all of it.
    let tooltip = (!is_numeric).then_some(&text);
    html! { td.n[is_numeric] data-n=[value.as_number()] title=[tooltip] { (text) } }
}
