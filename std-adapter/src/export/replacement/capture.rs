//! Checks that the torch_npu files in a directory come from a capture and from its present data.

use std::fs;
use std::path::Path;

use ascprof_core::record::torch::{
    FrameworkRecord, GcRecord, LegacyPythonEventRecord, OpMarkRecord, OpRangeRecord,
    PythonEventRecord, PythonNameRecord,
};
use memchr::memmem;

use super::raw_inputs::FRAMEWORK;
use super::sample::{Encoding, SampleExtent, SlicedOutput, read_windows};
use super::{create_refusal, is_same_directory};
use crate::base::Result;
use crate::base::error::PathContext;
use crate::dump::{Dump, TorchCapture};
use crate::torch::OUTPUT_DIRECTORY;

/// The number and size of the evenly spaced ranges of `trace_view.json` that are searched.
const TRACE_WINDOW_COUNT: u64 = 64;
const TRACE_WINDOW_SIZE: u64 = 1 << 16;

/// A part of a capture, and the outputs that show that it existed.
struct CapturePart {
    name: &'static str,
    is_present: fn(&Dump) -> bool,
    /// `None` for an optional part, which adds only events.
    table_name: Option<&'static str>,
    /// Text that only events of this part put in `trace_view.json`.
    trace_marker: &'static str,
}

const CAPTURE_PARTS: [CapturePart; 7] = [
    CapturePart {
        name: "FRAMEWORK/torch.op_range",
        is_present: has_framework_file::<OpRangeRecord>,
        table_name: Some("operator_details.csv"),
        trace_marker: "\"cpu_op\"",
    },
    CapturePart {
        name: "PROF_*/device_*",
        is_present: |dump| dump.devices().iter().any(|device| !device.raw_files.is_empty()),
        table_name: Some("kernel_details.csv"),
        trace_marker: "\"Ascend Hardware\"",
    },
    CapturePart {
        name: "PROF_*/host",
        is_present: |dump| dump.host().is_some_and(|host| !host.raw_files.is_empty()),
        table_name: Some("api_statistic.csv"),
        trace_marker: "\"AscendCL@",
    },
    CapturePart {
        name: "FRAMEWORK/torch.op_mark",
        is_present: has_framework_file::<OpMarkRecord>,
        table_name: None,
        trace_marker: "\"enqueue\"",
    },
    CapturePart {
        name: "FRAMEWORK/torch.python_tracer_func",
        is_present: has_tracer_file::<PythonEventRecord>,
        table_name: None,
        trace_marker: "\"python_function\"",
    },
    CapturePart {
        name: "FRAMEWORK/torch.python_tracer_hash",
        is_present: has_tracer_file::<PythonNameRecord>,
        table_name: None,
        trace_marker: "\"python_function\"",
    },
    CapturePart {
        name: "FRAMEWORK/torch.gc_record",
        is_present: has_framework_file::<GcRecord>,
        table_name: None,
        trace_marker: "\"GC\"",
    },
];

fn has_framework_file<R: FrameworkRecord>(dump: &Dump) -> bool {
    dump.input_path().join(FRAMEWORK).join(R::FILE).is_file()
}

/// Before release 6.0.rc3, one file of the Python tracer has both the events and the names.
fn has_tracer_file<R: FrameworkRecord>(dump: &Dump) -> bool {
    has_framework_file::<R>(dump) || has_framework_file::<LegacyPythonEventRecord>(dump)
}

/// Names the parts with tables of their own that the capture `dump` lacks.
pub(super) fn list_absent_parts(dump: &Dump) -> Vec<&'static str> {
    let parts = CAPTURE_PARTS.iter().filter(|part| part.table_name.is_some());
    parts.filter(|part| !(part.is_present)(dump)).map(|part| part.name).collect()
}

/// Refuses, whichever formats are requested, to export `dump` over the outputs in `directory` of
/// another capture, or of a part of `capture` that is gone.
pub(in crate::export) fn check_capture_outputs(
    dump: &Dump,
    capture: &TorchCapture,
    directory: &Path,
) -> Result<()> {
    check_descriptions(capture, directory)?;
    let directory = directory.join(OUTPUT_DIRECTORY);
    let trace_path = directory.join("trace_view.json");
    let mut trace_text = Vec::new();
    if trace_path.is_file() {
        trace_text = read_windows(&trace_path, TRACE_WINDOW_COUNT, TRACE_WINDOW_SIZE)?;
    }
    for part in CAPTURE_PARTS.iter().filter(|part| !(part.is_present)(dump)) {
        let reason = format!("was exported from raw data that is gone ({})", part.name);
        if let Some(table_path) = part.table_name.map(|name| directory.join(name))
            && table_path.is_file()
        {
            let table = SlicedOutput { paths: vec![table_path.clone()], encoding: Encoding::Csv };
            if !table.read_sample(SampleExtent::LEADING_RECORDS)?.is_empty() {
                return Err(create_refusal(&table_path, &reason));
            }
        }
        if memmem::find(&trace_text, part.trace_marker.as_bytes()).is_some() {
            return Err(create_refusal(&trace_path, &reason));
        }
    }
    Ok(())
}

/// Each `profiler_info*.json` and `profiler_metadata.json` in `directory` must equal the capture's.
pub(super) fn check_descriptions(capture: &TorchCapture, directory: &Path) -> Result<()> {
    if !directory.is_dir() || is_same_directory(directory, capture.path()) {
        return Ok(());
    }
    let capture_path = capture.input_path();
    for entry in directory.read_dir().with_path(directory)? {
        let file_name = entry.with_path(directory)?.file_name();
        if !file_name.to_str().is_some_and(is_description_name) {
            continue;
        }
        let path = directory.join(&file_name);
        let original = capture_path.join(&file_name).read().ok();
        if !path.is_file() || original != Some(fs::read(&path).with_path(&path)?) {
            return Err(create_refusal(&path, "describes another PyTorch capture"));
        }
    }
    Ok(())
}

fn is_description_name(name: &str) -> bool {
    let rank = name.strip_prefix("profiler_info_").and_then(|name| name.strip_suffix(".json"));
    matches!(name, "profiler_info.json" | "profiler_metadata.json")
        || rank.is_some_and(|rank| rank.parse::<u32>().is_ok())
}
