//! The tables of a comparison, with a column for each run.

use std::cmp::Reverse;
use std::path::Path;

use super::sentences::format_count;
use crate::answer::{Diff, RunComparison, TimeChange};
use crate::base::DisplayValue::{self, Absent, Bytes, Duration, Growth, Text};
use crate::base::IndexMap;
use crate::report::DisplayTable;

/// The greatest width of a run's name in a heading, in characters.
const MAX_NAME_WIDTH: usize = 18;
/// The calls in one iteration are shown if they differ by at least this many.
const MIN_CALL_DIFFERENCE: f64 = 0.5;

type ChangeList = fn(&Diff) -> &Vec<TimeChange>;

/// The lists that explain the overall times, and the heading of each.
const DETAIL_LISTS: [(&str, ChangeList); 8] = [
    ("Step group", |diff| &diff.step_groups),
    ("Step", |diff| &diff.steps),
    ("Op type", |diff| &diff.op_types),
    ("Collective", |diff| &diff.collectives),
    ("Kernel", |diff| &diff.kernels),
    ("Torch op", |diff| &diff.torch_ops),
    ("Idle cause", |diff| &diff.idle_causes),
    ("Host call", |diff| &diff.host_calls),
];

/// One measurement in each diff.
struct ChangeRow<'a> {
    /// The change in any diff, for the name and the baseline.
    first: &'a TimeChange,
    changes: Vec<Option<&'a TimeChange>>,
}

impl ChangeRow<'_> {
    fn find_greatest_delta(&self) -> u64 {
        let deltas = self.changes.iter().flatten().map(|change| change.delta_ns().unsigned_abs());
        deltas.max().unwrap_or(0)
    }
}

type Cells = Vec<(String, DisplayValue)>;

/// Lists the overall times of `comparison`, and at most `row_limit` of the greatest non-zero changes
/// of each other list.
pub fn build_diff_tables(comparison: &RunComparison, row_limit: usize) -> Vec<DisplayTable> {
    let headings = list_run_headings(&comparison.paths);
    let mut overall = join_rows(&comparison.diffs, |diff| &diff.overall);
    overall.retain(|row| row.first.before_ns != Some(0) || row.find_greatest_delta() > 0);
    let mut tables = vec![build_change_table("Overall", &overall, usize::MAX, &headings)];
    for (title, get_list) in DETAIL_LISTS {
        let mut rows = join_rows(&comparison.diffs, get_list);
        rows.retain(|row| row.find_greatest_delta() > 0);
        rows.sort_by_key(|row| Reverse(row.find_greatest_delta()));
        tables.push(build_change_table(title, &rows, row_limit, &headings));
    }
    tables.push(build_memory_table(&comparison.diffs, &headings));
    tables.into_iter().flatten().collect()
}

fn list_run_headings(paths: &[String]) -> Vec<String> {
    if paths.len() == 2 {
        return vec!["Before".into(), "After".into()];
    }
    let headings = paths.iter().enumerate().map(|(index, path)| {
        let name = Path::new(path).file_name().unwrap_or(path.as_ref()).to_string_lossy();
        format!("{}: {}", index + 1, Text(name.into()).format_truncated(MAX_NAME_WIDTH))
    });
    headings.collect()
}

fn join_rows(diffs: &[Diff], get_list: ChangeList) -> Vec<ChangeRow<'_>> {
    let mut rows = IndexMap::default();
    for (index, diff) in diffs.iter().enumerate() {
        for change in get_list(diff) {
            let row = rows
                .entry((&change.name, &change.kernel))
                .or_insert_with(|| ChangeRow { first: change, changes: vec![None; diffs.len()] });
            row.changes[index] = Some(change);
        }
    }
    rows.into_values().collect()
}

fn build_change_table(
    title: &'static str,
    rows: &[ChangeRow<'_>],
    row_limit: usize,
    run_headings: &[String],
) -> Option<DisplayTable> {
    DisplayTable::new(title, rows, row_limit, |row| {
        let shapes = row.first.kernel.as_ref().map(|key| &key.shapes);
        let mut cells: Cells = vec![
            (title.into(), Text(row.first.name.clone())),
            ("Input shapes".into(), shapes.map_or(Absent, DisplayValue::from_text)),
            (run_headings[0].clone(), row.first.before_ns.map_or(Absent, Duration)),
        ];
        for (change, heading) in row.changes.iter().zip(&run_headings[1..]) {
            let after_ns = change.and_then(|change| change.after_ns);
            let growth = change.and_then(|change| change.growth);
            cells.push((heading.clone(), after_ns.map_or(Absent, Duration)));
            cells.push(("Change".into(), growth.map_or(Absent, Growth)));
        }
        if row.changes.len() == 1 {
            cells.extend(format_details(row.first));
        }
        cells
    })
}

/// Returns the cells that only a table of two runs has.
fn format_details(change: &TimeChange) -> Cells {
    let direction = match (change.before_ns, change.after_ns) {
        (None, _) => "new",
        (_, None) => "gone",
        (before, after) if before == after => "same",
        _ if change.is_within_spread() => "within spread",
        (before, after) if before < after => "slower",
        _ => "faster",
    };
    let counts = [change.before_count, change.after_count];
    let calls = [change.before_calls_per_iteration, change.after_calls_per_iteration];
    let has_changed_calls = calls[0]
        .zip(calls[1])
        .is_some_and(|(before, after)| (after - before).abs() >= MIN_CALL_DIFFERENCE);
    let calls = calls.map(|count| count.map(format_count));
    let medians = [change.before_median_ns, change.after_median_ns];
    let has_call_median = change.kernel.is_some();
    vec![
        ("Count".into(), format_pair(counts)),
        ("Per iteration".into(), if has_changed_calls { format_pair(calls) } else { Absent }),
        (
            "Median".into(),
            format_pair(medians.map(|time| time.filter(|_| has_call_median).map(Duration))),
        ),
        (String::new(), Text(direction.into())),
    ]
}

fn format_pair(values: [Option<impl ToString>; 2]) -> DisplayValue {
    if values.iter().all(Option::is_none) {
        return Absent;
    }
    let [before, after] = values.map(|value| value.map_or("-".into(), |value| value.to_string()));
    Text(format!("{before} → {after}"))
}

fn build_memory_table(diffs: &[Diff], run_headings: &[String]) -> Option<DisplayTable> {
    let measures = &diffs.iter().find(|diff| !diff.memory.is_empty())?.memory;
    DisplayTable::new("Memory", measures, usize::MAX, |measure| {
        let mut cells: Cells = vec![
            ("Memory".into(), Text(measure.name.into())),
            (run_headings[0].clone(), measure.before_bytes.map_or(Absent, Bytes)),
        ];
        for (diff, heading) in diffs.iter().zip(&run_headings[1..]) {
            let change = diff.memory.iter().find(|change| change.name == measure.name);
            let after_bytes = change.and_then(|change| change.after_bytes);
            let growth = change.and_then(|change| change.growth);
            cells.push((heading.clone(), after_bytes.map_or(Absent, Bytes)));
            cells.push(("Change".into(), growth.map_or(Absent, Growth)));
        }
        cells
    })
}
