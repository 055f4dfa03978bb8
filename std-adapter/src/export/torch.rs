//! Writes a PyTorch capture's outputs under torch_npu's names.

use std::path::Path;

use super::communication::{self, StepCollectives};
use super::context::ExportContext;
use super::replacement::is_same_directory;
use super::{DEFAULT_SLICE_ROWS, Format};
use crate::base::Result;
use crate::base::timing::Stage;
use crate::dump::TorchCapture;
use crate::torch::{OUTPUT_DIRECTORY, TorchSelection};
use crate::writer::{CsvEncoder, OutputFileSet};

/// The tables that torch_npu writes. The data of the others is in the database or the timeline.
#[rustfmt::skip]
pub(super) const TABLES: [&str; 16] = [
    "kernel_details", "operator_details", "step_trace_time", "memory_record", "operator_memory",
    "api_statistic", "op_statistic", "task_time", "npu_module_mem", "data_preprocess", "l2_cache",
    "soc_pmu", "nic", "roce", "pcie", "hccs",
];

/// The stem of the empty file whose existence tells tools that the export is complete.
const MARKER_STEM: &str = "analyse";

/// Writes the requested formats of [`Format::DEFAULT`]. Returns them in publication order.
pub(super) fn write_capture(
    context: &ExportContext<'_, '_>,
    capture: &TorchCapture,
) -> Result<Vec<OutputFileSet>> {
    // Computed before the parallel section, where every writer would block on it.
    let Some((_, selection)) = context.view.get_torch_selection() else { return Ok(Vec::new()) };
    let directory = context.directory.join(OUTPUT_DIRECTORY);
    let mut outputs = context.write_in_parallel(
        |format| match format {
            Format::Timeline => write_trace_view(context, &directory),
            #[cfg(feature = "sqlite")]
            Format::Database => write_database(context, capture, &directory),
            _ => write_csv_tables(context, &directory),
        },
        || write_communication(context, selection, &directory),
    )?;
    outputs.push(copy_descriptions(capture, context.directory)?);
    outputs.push(create_marker(&directory)?);
    Ok(outputs)
}

fn write_trace_view(context: &ExportContext<'_, '_>, directory: &Path) -> Result<OutputFileSet> {
    let _timer = Stage::Timeline.start_timer();
    let suffix = format!(".{}", context.get_timeline_extension());
    let output = context.create_large_output(directory, suffix)?;
    let mut tracks = context.select_tracks();
    for track in &mut tracks {
        track.also_in = None;
    }
    context.write_timelines(&tracks, "trace_view", output)
}

fn write_csv_tables(context: &ExportContext<'_, '_>, directory: &Path) -> Result<OutputFileSet> {
    let _timer = Stage::Csv.start_timer();
    let output = context.create_large_output(directory, ".csv".into())?;
    let mut tables = context.view.summaries();
    tables.retain(|table| TABLES.contains(&&*table.name));
    // Consumers of these files do not support slices, so tables are split only on request.
    let max_slice_rows = match context.options.csv_rows {
        DEFAULT_SLICE_ROWS => u64::MAX,
        row_count => row_count,
    };
    context.write_tables::<CsvEncoder>(&tables, max_slice_rows, output)
}

#[cfg(feature = "sqlite")]
fn write_database(
    context: &ExportContext<'_, '_>,
    capture: &TorchCapture,
    directory: &Path,
) -> Result<OutputFileSet> {
    let rank_suffix = capture.rank().map(|rank| format!("_{rank}")).unwrap_or_default();
    let output = context.create_large_output(directory, ".db".into())?;
    context.write_database(&format!("ascend_pytorch_profiler{rank_suffix}"), output)
}

/// Writes the communication analysis: JSON with the CSV format, and SQLite with the database.
fn write_communication(
    context: &ExportContext<'_, '_>,
    selection: &TorchSelection,
    directory: &Path,
) -> Result<Vec<OutputFileSet>> {
    let view = context.view;
    let steps = StepCollectives::from_view(view, selection);
    let mut outputs = Vec::new();
    if context.is_requested(Format::Csv) {
        let output = OutputFileSet::new(directory, ".json".into());
        outputs.push(communication::write_step_json(&steps, output)?);
    }
    #[cfg(feature = "sqlite")]
    if context.is_requested(Format::Database) && !view.devices().is_empty() {
        let output = OutputFileSet::new(directory, ".db".into());
        let progress = context.progress;
        outputs
            .push(communication::write_step_database(&steps, view, selection, progress, output)?);
    }
    Ok(outputs)
}

/// Copies the files with the rank and the settings, which tools expect beside the output directory.
fn copy_descriptions(capture: &TorchCapture, directory: &Path) -> Result<OutputFileSet> {
    let mut output = OutputFileSet::new(directory, ".json".into());
    if is_same_directory(directory, capture.path()) {
        return Ok(output);
    }
    for path in capture.iter_description_files() {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut file = output.create_file(&stem)?;
        file.append(&path.read()?)?;
        output.stage_file(&stem, file);
    }
    Ok(output)
}

fn create_marker(directory: &Path) -> Result<OutputFileSet> {
    let mut output = OutputFileSet::new(directory, ".done".into());
    let file = output.create_file(MARKER_STEM)?;
    output.stage_file(MARKER_STEM, file);
    Ok(output)
}
