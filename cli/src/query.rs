//! `ascprof query`.

use std::io::{self, Write};

use ascprof_std::query::{Query, QueryResult};
use ascprof_std::table::{Cell, ColumnKind};
use ascprof_std::{Job, Result, Strings, encode_csv};
use clap::{Args, ValueEnum};
use comfy_table::{CellAlignment, Table, presets};
use serde_json::Value;

use crate::arguments::{InputArgs, SelectionArgs};
use crate::status::{ExitStatus, report_failures};
use crate::terminal::{self, escape_control_characters};

/// Run a read-only SQL statement over a dump, an export or a whole job
#[derive(Args)]
#[command(after_help = "Every input has the tables kernels, collectives, steps, api_calls and \
torch_ops, beside its exported ones.

Examples:
  ascprof query job/ --schema
  ascprof query job/ 'SELECT op_type, sum(duration_ns) AS ns FROM kernels GROUP BY 1 ORDER BY ns DESC'
  ascprof query job/ 'SELECT * FROM steps' --rank 0,1 --format csv")]
pub struct QueryCommand {
    #[command(flatten)]
    input: InputArgs,
    /// One SELECT statement, in SQLite's dialect
    #[arg(required_unless_present = "schema")]
    sql: Option<String>,
    /// List the tables and their columns
    #[arg(long, conflicts_with = "sql")]
    schema: bool,
    /// The format of the result
    #[arg(long, default_value = "table")]
    format: ResultFormat,
    #[command(flatten)]
    selection: SelectionArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum ResultFormat {
    /// Aligned columns
    Table,
    /// A header and a line for each row; NULL is empty
    Csv,
    /// An array with an object for each row
    Json,
}

impl QueryCommand {
    pub fn run(&self) -> Result<ExitStatus> {
        let InputArgs { path, threads } = &self.input;
        let selection = self.selection.to_selection();
        let mut query = match &self.sql {
            Some(sql) => Query::new(path, sql)?,
            None => Query::new_schema(path)?,
        };
        let job = Job::open(path, &selection)?;
        let results = job.load_query(&mut query, &selection, threads.thread_count())?;
        let (_, status) = report_failures(results, Vec::as_slice);
        if status != ExitStatus::Failure {
            self.print_result(&query.run()?)?;
        }
        Ok(status)
    }

    fn print_result(&self, result: &QueryResult) -> Result<()> {
        match self.format {
            ResultFormat::Table if self.schema => terminal::print_lines(format_schema(result)),
            ResultFormat::Table => terminal::print_lines(format_table(result)),
            ResultFormat::Csv => {
                let bytes = encode_csv(&result.as_table(), result.strings());
                terminal::print_lines(String::from_utf8_lossy(&bytes).split_terminator('\n'))
            }
            ResultFormat::Json => terminal::write_stdout(|output| write_json(result, output)),
        }
    }
}

fn convert_cell(cell: Cell<'_>, strings: &Strings) -> Value {
    match cell {
        Cell::Integer(value) => value.into(),
        Cell::Real(value) => value.into(),
        Cell::Interned(id) => strings[id].into(),
        _ => Value::Null,
    }
}

fn format_cell(cell: Cell<'_>, strings: &Strings) -> String {
    match convert_cell(cell, strings) {
        Value::Null => "NULL".into(),
        Value::String(text) => escape_control_characters(text),
        number => number.to_string(),
    }
}

fn format_table(result: &QueryResult) -> Vec<String> {
    let columns = result.columns();
    let mut layout = Table::new();
    layout.load_style(presets::NOTHING);
    layout.set_header(columns.iter().map(|column| escape_control_characters(&column.name)));
    for row in result.iter_rows() {
        layout.add_row(row.iter().map(|&cell| format_cell(cell, result.strings())));
    }
    for (layout_column, column) in layout.column_iter_mut().zip(columns) {
        layout_column.set_padding((0, 2));
        if column.kind != ColumnKind::Text {
            layout_column.set_cell_alignment(CellAlignment::Right);
        }
    }
    layout.lines().map(|line| line.trim_end().into()).collect()
}

/// Returns a line for each table of `schema`, the result of [`Query::new_schema`].
fn format_schema(schema: &QueryResult) -> Vec<String> {
    let strings = schema.strings();
    let rows: Vec<_> = schema.iter_rows().collect();
    let mut lines = Vec::new();
    for table_rows in rows.chunk_by(|left, right| left[0] == right[0]) {
        let columns: Vec<_> = table_rows.iter().map(|row| format_cell(row[1], strings)).collect();
        lines.push(format!("{}: {}", format_cell(table_rows[0][0], strings), columns.join(", ")));
    }
    lines
}

/// Writes one row on each line, with its members in the order of the columns.
fn write_json(result: &QueryResult, output: &mut dyn Write) -> io::Result<()> {
    let keys: Vec<_> = result.columns().iter().map(|column| Value::from(&*column.name)).collect();
    writeln!(output, "[")?;
    let mut rows = result.iter_rows().peekable();
    while let Some(row) = rows.next() {
        let mut members = Vec::new();
        for (key, &cell) in keys.iter().zip(row) {
            members.push(format!("{key}:{}", convert_cell(cell, result.strings())));
        }
        let separator = if rows.peek().is_some() { "," } else { "" };
        terminal::write_json_line(output, &format!("{{{}}}{separator}", members.join(",")))?;
    }
    writeln!(output, "]")
}
