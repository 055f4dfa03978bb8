//! Parquet files, read back and compared with the CSV files.

#![cfg(feature = "parquet")]

use std::fs::File;

use crate::common::{ExportedFiles, Fixture, Row};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::scenario::{GraphScenario, TrainingScenario};
use ascprof_std::{Export, Format, Selection};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

fn export_parquet(fixture: Fixture) -> ExportedFiles {
    let mut export = Export::default();
    export.formats = &[Format::Csv, Format::Parquet];
    fixture.export_with(&export, &Selection::default())
}

fn read_parquet(exported: &ExportedFiles, stem: &str) -> RecordBatch {
    let file = File::open(exported.file(stem, "parquet").unwrap()).unwrap();
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    builder.with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap()
}

fn collect_integers(table: &RecordBatch, column: &str) -> Vec<Option<i64>> {
    table[column].as_primitive::<Int64Type>().iter().collect()
}

/// Removing the decimal point converts microseconds to nanoseconds.
fn parse_integers(rows: &[Row], column: &str) -> Vec<Option<i64>> {
    rows.iter().map(|row| row[column].replace('.', "").parse().ok()).collect()
}

#[test]
fn matches_csv_rows_with_rank_and_nanoseconds() {
    // Enough rows for several record batches.
    let training =
        TrainingScenario { step_count: 10, layer_count: 100, ..TrainingScenario::default() };
    let setup = DumpConfig { rank: Some(1), ..DumpConfig::new(5) };
    let exported = export_parquet(Fixture::write(|parent| training.write_dump(parent, setup)));
    let table = read_parquet(&exported, "op_summary_rank_1");
    let rows = exported.read_csv("op_summary");
    assert_eq!((table.num_rows(), table.num_columns()), (rows.len(), rows[0].len() + 1));
    assert_eq!(collect_integers(&table, "rank"), vec![Some(1); rows.len()]);
    assert_eq!(
        collect_integers(&table, "Task Start Time(ns)"),
        parse_integers(&rows, "Task Start Time(us)")
    );
    assert_eq!(collect_integers(&table, "Task ID"), parse_integers(&rows, "Task ID"));
    assert!(table["Task ID"].null_count() > 0, "a collective has no task id");
    let names: Vec<_> = table["Op Name"].as_string::<i64>().iter().flatten().collect();
    assert_eq!(names, exported.column("op_summary", "Op Name"));
}

#[test]
fn writes_null_for_unknown_rank() {
    let fixture =
        Fixture::write(|parent| GraphScenario::default().write_dump(parent, DumpConfig::new(5)));
    let table = read_parquet(&export_parquet(fixture), "op_statistic_rank_none");
    assert_eq!(table["rank"].null_count(), table.num_rows());
}

#[test]
fn writes_common_tables() {
    let setup = DumpConfig { rank: Some(1), ..DumpConfig::new(5) };
    let fixture = Fixture::write(|parent| TrainingScenario::default().write_dump(parent, setup));
    let exported = export_parquet(fixture);
    let mut start_times = Vec::new();
    for stem in ["kernels_rank_1", "collectives_rank_1"] {
        start_times.extend(collect_integers(&read_parquet(&exported, stem), "start_ns"));
    }
    start_times.sort();
    let mut expected = parse_integers(&exported.read_csv("op_summary"), "Task Start Time(us)");
    expected.sort();
    assert_eq!(start_times, expected);
}
