//! Samples the footer and the time columns of a Parquet file.

use std::fs::File;

use parquet::basic::Encoding;
use parquet::column::reader::ColumnReader;
use parquet::errors::Result;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::{ContentSample, NANOS_PER_MICRO};

pub(super) fn sample_table(file: File, sample: &mut ContentSample) -> Result<()> {
    let reader = SerializedFileReader::new(file)?;
    let footer = reader.metadata();
    let column_count = footer.file_metadata().schema_descr().num_columns();
    sample.feature_counts.insert("columns".into(), column_count as u64);
    for (group_index, row_group) in footer.row_groups().iter().enumerate() {
        let row_count = row_group.num_rows().unsigned_abs();
        let remaining_count = sample.extent.max_record_count.saturating_sub(sample.record_count);
        sample.record_count = sample.record_count.saturating_add(row_count);
        sample.is_complete &= row_count <= remaining_count;
        for (column_index, column) in row_group.columns().iter().enumerate() {
            let null_count = column.statistics().and_then(|statistics| statistics.null_count_opt());
            let value_count = row_count.saturating_sub(null_count.unwrap_or(0));
            sample.add_column_values(column.column_descr().name(), value_count);
            // Only times have this encoding.
            if remaining_count > 0
                && column.encodings().any(|encoding| encoding == Encoding::DELTA_BINARY_PACKED)
            {
                let column = reader.get_row_group(group_index)?.get_column_reader(column_index)?;
                add_times(column, row_count.min(remaining_count) as usize, sample)?;
            }
        }
    }
    Ok(())
}

fn add_times(column: ColumnReader, row_count: usize, sample: &mut ContentSample) -> Result<()> {
    let mut times_ns = Vec::new();
    if let ColumnReader::Int64ColumnReader(mut column) = column {
        column.read_records(row_count, Some(&mut Vec::new()), None, &mut times_ns)?;
    }
    for time_ns in times_ns {
        sample.add_time(time_ns.unsigned_abs() / NANOS_PER_MICRO);
    }
    Ok(())
}
