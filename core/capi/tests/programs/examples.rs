//! Compares the output of the example collectors with the offline parser.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ascprof_benches::synth::scenario::{GraphScenario, StepMarkScenario, TrainingScenario};
use ascprof_benches::synth::{DumpConfig, IdEncoding, MetricConfig};
use ascprof_core::frame::Framer;
use ascprof_core::pmu::Core;
use ascprof_core::record::host::StreamSpecRecord;
use ascprof_core::step::SpanKind;
use ascprof_core::time::{Nanos, Ticks};
use ascprof_std::Dump;
use ascprof_std::dump::ResultDirectory;
use ascprof_std::model::{Kernel, Step};

use crate::{STATIC_LIBRARY, compile_c_program, create_c_command, run_cargo_build, run_command};

const CHANNEL_FILES: [&str; 3] = ["ts_track.data", "stars_soc.data", "ffts_profile.data"];

#[test]
fn examples_match_offline_parser() {
    let temporary_directory = tempfile::tempdir().unwrap();
    let directory = temporary_directory.path();
    let c_program = compile_c_program("examples/collector.c", STATIC_LIBRARY, directory);
    let target_directory = run_cargo_build(&["-p", "ascprof-core", "--example", "collector"]);
    let rust_program = target_directory.join("debug/examples/collector");
    let mut dump_paths = generate_dumps(directory);
    let extra_dumps = env::var_os("ASCPROF_DUMPS").unwrap_or_default();
    dump_paths.extend(env::split_paths(&extra_dumps).filter(|path| path != Path::new("")));

    for dump_path in dump_paths {
        let dump = Dump::open(&dump_path).unwrap();
        let profile = dump.profile().unwrap();
        let view = profile.view();
        for device in dump.devices() {
            let arguments = prepare_arguments(&dump, device, directory);
            let c_output = run_command(create_c_command(&c_program).args(&arguments));
            let rust_output = run_command(Command::new(&rust_program).args(&arguments));
            assert_eq!(c_output, rust_output, "C and Rust differ on {}", device.path().display());

            let steps: Vec<_> =
                view.iterations().filter(|step| Some(step.device) == device.device_id()).collect();
            let kernels: Vec<_> = view
                .kernels()
                .filter(|kernel| Some(kernel.device()) == device.device_id())
                .collect();
            assert_output_matches(device, &c_output, &steps, &kernels);
        }
    }
}

/// Writes dumps that cover both record layouts, all id packings, mix kernels, bandwidth metrics and
/// overlapping models.
fn generate_dumps(directory: &Path) -> Vec<PathBuf> {
    let dump_paths = [
        GraphScenario::default().write_dump(&directory.join("graph_5"), create_memory_setup(5)),
        GraphScenario::default().write_dump(&directory.join("graph_7"), create_memory_setup(7)),
        GraphScenario::default()
            .write_dump(&directory.join("graph_15"), create_setup(15, IdEncoding::Plain)),
        TrainingScenario::default()
            .write_dump(&directory.join("folded"), create_setup(5, IdEncoding::Folded)),
        TrainingScenario::default()
            .write_dump(&directory.join("expanded"), create_setup(5, IdEncoding::Expanded)),
        StepMarkScenario { step_count: 200, seed: 1 }
            .write_dump(&directory.join("steps"), create_setup(5, IdEncoding::Plain)),
    ];
    dump_paths.map(Result::unwrap).into()
}

fn create_setup(platform: u8, ids: IdEncoding) -> DumpConfig {
    DumpConfig { id_encoding: ids, ..DumpConfig::new(platform) }
}

fn create_memory_setup(platform: u8) -> DumpConfig {
    let metrics = MetricConfig::new("Memory", &[0x15, 0x16, 0x31, 0x32, 0xf, 0x10, 0x12, 0x13]);
    DumpConfig { metrics: Some(metrics), ..DumpConfig::new(platform) }
}

/// Returns the concatenated slices of the files whose name contains `kind`.
fn read_slices(result_directory: &ResultDirectory, kind: &str) -> Vec<u8> {
    let mut slices = Vec::new();
    for entry in result_directory.path().join("data").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        if let Some((stem, number)) = name.split_once(".slice_")
            && stem.contains(kind)
            && let Ok(number) = number.parse::<u64>()
        {
            slices.push((number, fs::read(&path).unwrap()));
        }
    }
    slices.sort();
    slices.into_iter().flat_map(|(_, bytes)| bytes).collect()
}

/// Writes the channel files of `device` to `directory`, and returns the examples' arguments.
fn prepare_arguments(dump: &Dump, device: &ResultDirectory, directory: &Path) -> Vec<String> {
    let mut has_expanded_ids = false;
    Framer::<StreamSpecRecord>::default().push(
        &read_slices(dump.primary_directory(), "expand_stream_spec"),
        |frame| {
            has_expanded_ids |= frame.records().iter().any(|spec| spec.expanded == 1);
        },
    );
    let mut arguments = vec![
        device.chip().platform.to_string(),
        u8::from(has_expanded_ids).to_string(),
        device.core_hertz().to_string(),
    ];
    for key in
        ["ai_core_metrics", "ai_core_profiling_events", "aiv_metrics", "aiv_profiling_events"]
    {
        arguments.push(device.get_setting(key).unwrap_or_default().into_owned());
    }
    for file_name in CHANNEL_FILES {
        let path = directory.join(file_name);
        fs::write(&path, read_slices(device, file_name)).unwrap();
        arguments.push(path.display().to_string());
    }
    arguments
}

#[derive(Debug, PartialEq)]
struct IterationResult {
    model_and_number: String,
    time_range: Range<Nanos>,
    all_reduce_spans: Vec<Range<Nanos>>,
    get_next_spans: Vec<Range<Nanos>>,
}

impl IterationResult {
    fn from_step(step: &Step<'_>) -> Self {
        Self {
            model_and_number: format!("{} {}", step.model, step.number),
            time_range: step.start..step.end,
            all_reduce_spans: step.spans(SpanKind::AllReduce).collect(),
            get_next_spans: step.spans(SpanKind::GetNext).collect(),
        }
    }
}

/// The parsed output of an example collector.
#[derive(Default)]
struct CollectorOutput {
    iterations: Vec<IterationResult>,
    /// `"STREAM TASK"`, the start time and the end time of each task.
    tasks: BTreeSet<(String, Nanos, Nanos)>,
    /// Lines in the format of [`format_metrics`].
    metric_lines: Vec<String>,
}

/// Parses `text`, and panics on a loss line.
fn parse_output(device: &ResultDirectory, text: &str) -> CollectorOutput {
    let mut output = CollectorOutput::default();
    for line in text.lines() {
        let fields: Vec<_> = line.split(' ').collect();
        match fields[..] {
            ["iteration", model, number, start, end, ref spans @ ..] => {
                output.iterations.push(IterationResult {
                    model_and_number: format!("{model} {number}"),
                    time_range: parse_time(device, start)..parse_time(device, end),
                    all_reduce_spans: parse_spans(device, spans, "all_reduce"),
                    get_next_spans: parse_spans(device, spans, "get_next"),
                });
            }
            ["task", stream, task, _, start, end] => {
                output.tasks.insert((
                    format!("{stream} {task}"),
                    parse_time(device, start),
                    parse_time(device, end),
                ));
            }
            [core @ ("cube" | "vector"), _, task, _, _, ref values @ ..] => {
                output.metric_lines.push(format!("{core} {task} {}", values.join(" ")));
            }
            ["slow", ..] => {}
            _ => panic!("{}: unexpected line {line:?}", device.path().display()),
        }
    }
    output
}

fn parse_time(device: &ResultDirectory, ticks: &str) -> Nanos {
    device.clock().convert_timestamp(Ticks(ticks.parse().unwrap()))
}

/// Parses the `KIND START END` triples of `fields` whose kind is `kind`.
fn parse_spans(device: &ResultDirectory, fields: &[&str], kind: &str) -> Vec<Range<Nanos>> {
    let spans = fields.chunks(3).filter(|span| span[0] == kind);
    spans.map(|span| parse_time(device, span[1])..parse_time(device, span[2])).collect()
}

/// Asserts that `text` has the iterations of `steps`, the metrics of `kernels` and no loss. Its
/// tasks must include all `kernels`, but also include memory copies and waits.
fn assert_output_matches(
    device: &ResultDirectory,
    text: &str,
    steps: &[Step<'_>],
    kernels: &[Kernel<'_>],
) {
    let path = device.path().display();
    assert_ne!(steps.len() + kernels.len(), 0, "{path}: nothing to compare");
    let mut output = parse_output(device, text);

    let expected_iterations: Vec<_> = steps.iter().map(IterationResult::from_step).collect();
    assert_eq!(output.iterations, expected_iterations, "{path}");
    let mut expected_lines = Vec::new();
    for kernel in kernels {
        // Logs with wide ids have no stream id. The offline parser reads it from host records.
        let stream_id = if device.chip().has_wide_ids() { 0 } else { kernel.stream() };
        let Range { start, end } = kernel.times();
        let task = (format!("{stream_id} {}", kernel.task_id()), start, end);
        assert!(output.tasks.contains(&task), "{path}: missing task {task:?}");
        for core in [Core::Cube, Core::Vector] {
            if let Some(line) = format_metrics(kernel, core) {
                expected_lines.push(line);
            }
        }
    }
    output.metric_lines.sort();
    expected_lines.sort();
    assert_eq!(output.metric_lines, expected_lines, "{path}");
    println!(
        "{path}: {} iterations, {} kernels, {} sets of metrics",
        steps.len(),
        kernels.len(),
        expected_lines.len()
    );
}

/// Returns the expected output line of `kernel` on `core`, without the stream, context and scope.
/// Returns `None` if the kernel has no cycles on `core`.
fn format_metrics(kernel: &Kernel<'_>, core: Core) -> Option<String> {
    let cycles = kernel.counters()?[core as usize].counters.cycles;
    if cycles == 0 {
        return None;
    }
    let core_name = if core == Core::Cube { "cube" } else { "vector" };
    let mut line = format!("{core_name} {} {cycles}", kernel.task_id());
    for (column, value) in kernel.metrics() {
        if column.core == core
            && column.heading.is_some()
            && let Some(metric) = column.metric()
        {
            line += &format!(" {}={value:.6}", metric.name());
        }
    }
    Some(line)
}
