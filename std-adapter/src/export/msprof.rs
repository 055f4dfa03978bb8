//! Writes a dump's outputs under msprof's names, and the formats that torch_npu lacks.

use super::context::ExportContext;
use super::{Format, TEXT_DIRECTORY, perfetto};
use crate::base::Result;
use crate::base::timing::Stage;
use crate::writer::{CsvEncoder, JsonTableEncoder, OutputFileSet};

/// The stem of the main timeline, the Perfetto trace and the database.
pub(super) const MAIN_STEM: &str = "msprof";

/// Writes the requested formats of [`Format::DEFAULT`].
pub(super) fn write_default_formats(context: &ExportContext<'_, '_>) -> Result<Vec<OutputFileSet>> {
    context.write_in_parallel(|format| write_format(context, format), || Ok(Vec::new()))
}

/// Writes the requested formats that are not in [`Format::DEFAULT`].
pub(super) fn write_extra_formats(context: &ExportContext<'_, '_>) -> Result<Vec<OutputFileSet>> {
    let mut outputs = Vec::new();
    for &format in context.options.formats {
        if !Format::DEFAULT.contains(&format) {
            outputs.push(write_format(context, format)?);
        }
    }
    Ok(outputs)
}

fn write_format(context: &ExportContext<'_, '_>, format: Format) -> Result<OutputFileSet> {
    let view = context.view;
    let dump = view.profile().dump();
    let stamp = dump.format_timestamp();
    let text_directory = context.directory.join(TEXT_DIRECTORY);
    let max_slice_rows = context.options.csv_rows;
    match format {
        Format::Timeline => {
            let _timer = Stage::Timeline.start_timer();
            let suffix = format!("_{stamp}.{}", context.get_timeline_extension());
            let output = context.create_large_output(&text_directory, suffix)?;
            context.write_timelines(&context.select_tracks(), MAIN_STEM, output)
        }
        Format::Csv => {
            let _timer = Stage::Csv.start_timer();
            let output = context.create_large_output(&text_directory, format!("_{stamp}.csv"))?;
            context.write_tables::<CsvEncoder>(&view.summaries(), max_slice_rows, output)
        }
        Format::Json => {
            // `step_trace` is also a timeline. msprof distinguishes the two only by their stamps.
            let suffix = format!("_{}.json", dump.format_timestamp_with_offset(1));
            let output = context.create_large_output(&text_directory, suffix)?;
            context.write_tables::<JsonTableEncoder>(&view.summaries(), max_slice_rows, output)
        }
        #[cfg(feature = "sqlite")]
        Format::Database => {
            let output = context.create_large_output(context.directory, format!("_{stamp}.db"))?;
            context.write_database(MAIN_STEM, output)
        }
        Format::Perfetto => {
            let mut output = OutputFileSet::new(&text_directory, format!("_{stamp}.pftrace"));
            let mut file = output.create_file(MAIN_STEM)?;
            perfetto::write_view(view, Default::default(), context.progress, |bytes| {
                file.append(bytes)
            })?;
            output.stage_file(MAIN_STEM, file);
            Ok(output)
        }
        #[cfg(feature = "parquet")]
        Format::Parquet => write_parquet(context),
    }
}

#[cfg(feature = "parquet")]
fn write_parquet(context: &ExportContext<'_, '_>) -> Result<OutputFileSet> {
    use crate::analysis::selection::SelectedDataset;
    use crate::writer::parquet::write_tables;

    let dump = context.view.profile().dump();
    let rank_label = dump.rank().map_or("none".into(), |rank| rank.to_string());
    let suffix = format!("_rank_{rank_label}_{}.parquet", dump.format_timestamp());
    let mut output = OutputFileSet::new(&context.directory.join(super::PARQUET_DIRECTORY), suffix);
    let tables = context.view.summaries();
    write_tables(&tables, context.strings(), dump.rank(), context.progress, &mut output)?;
    let dataset = SelectedDataset::with_inferred_steps(context.view);
    write_common_tables(&dataset, dump.rank(), context.progress, &mut output)?;
    Ok(output)
}

/// Writes the common tables of `dataset` as Parquet files.
#[cfg(feature = "parquet")]
pub(super) fn write_common_tables(
    dataset: &dyn crate::dataset::Dataset,
    rank: Option<u32>,
    progress: &super::Progress,
    output: &mut OutputFileSet,
) -> Result<()> {
    let tables = crate::dataset_tables::DatasetTables::new(dataset);
    let tables = tables.declare_tables(|_| true);
    crate::writer::parquet::write_tables(&tables, dataset.strings(), rank, progress, output)
}
