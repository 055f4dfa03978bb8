//! `ascprof info`.

use std::fmt::Display;

use ascprof_std::core::record::NO_ID;
use ascprof_std::damage::Damage;
use ascprof_std::info::{DeviceInfo, DumpInfo, ExportInfo, FileSummary};
use ascprof_std::{Job, JobInput, Result, Selection};
use bytesize::ByteSize;
use clap::Args;
use serde::Serialize;

use crate::arguments::InputArgs;
use crate::status::{ExitStatus, report_failures};
use crate::terminal::{self, format_duration};

/// Show the chip, devices, iterations and sources of each dump or export, and what is absent or damaged
#[derive(Args)]
#[command(after_help = "Examples:
  ascprof info PROF_DIR
  ascprof info job/ --json")]
pub struct InfoCommand {
    #[command(flatten)]
    input: InputArgs,
    /// Print an array with an object for each dump or export
    #[arg(long)]
    json: bool,
    /// Read every record of a large input too, to find all damage
    #[arg(long)]
    check: bool,
}

impl InfoCommand {
    pub fn run(&self) -> Result<ExitStatus> {
        let job = Job::open(&self.input.path, &Selection::default())?;
        let thread_count = self.input.threads.thread_count();
        let results = job.process_inputs(thread_count, |input| self.describe_input(input))?;
        let (inputs, status) = report_failures(results, InputInfo::damage);
        if self.json {
            terminal::print_json(&inputs)?;
        } else {
            terminal::print_lines(inputs.iter().flat_map(InputInfo::format_lines))?;
        }
        Ok(status)
    }

    fn describe_input(&self, input: &JobInput) -> Result<InputInfo> {
        if let Some(run) = input.get_export() {
            let info = if self.check { run.read_checked_info() } else { run.info() };
            // A capture of only the CPU has no device in its export either.
            let has_devices =
                info.as_ref().is_ok_and(|info| !info.checked || !info.devices.is_empty());
            if has_devices || input.require_dump().is_err() {
                return info.map(InputInfo::Export);
            }
        }
        let dump = input.require_dump()?;
        if self.check { dump.read_checked_info() } else { dump.info() }.map(InputInfo::Dump)
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum InputInfo {
    Dump(DumpInfo),
    Export(ExportInfo),
}

impl InputInfo {
    fn damage(&self) -> &[Damage] {
        match self {
            Self::Dump(info) => &info.damage,
            Self::Export(info) => &info.damage,
        }
    }

    fn format_lines(&self) -> Vec<String> {
        match self {
            Self::Dump(info) => format_dump(info),
            Self::Export(info) => format_export(info),
        }
    }
}

fn format_export(info: &ExportInfo) -> Vec<String> {
    let mut lines = vec![info.path.clone()];
    let files = info.exported_files.iter();
    let files = files.map(|file| format!("{} {}", file.name, ByteSize(file.size).display().si()));
    append_list(&mut lines, "exported", files);
    lines.extend(info.chip.as_ref().map(|chip| format_field("chip", chip)));
    lines.push(format_rank(info.rank));
    lines.extend(info.start_ns.map(|start_ns| format_collection_time(start_ns, info.end_ns)));
    lines.extend(info.hostname.as_ref().map(|name| format_field("host", name)));
    for device in &info.devices {
        let counts = [
            ("kernels", device.kernel_count),
            ("collectives", device.collective_count),
            ("steps", device.step_count),
        ];
        lines.push(format!("  device {}", device.id));
        for (name, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
            lines.push(format_field(&format!("  {name}"), count));
        }
    }
    lines.extend(info.limitations.iter().map(|text| format_field("absent", text)));
    append_damage(&mut lines, &info.path, &info.damage, info.checked);
    lines
}

fn format_rank(rank: Option<u32>) -> String {
    format_field("rank", rank.map_or("not recorded".into(), |rank| rank.to_string()))
}

fn format_collection_time(start_ns: i64, end_ns: Option<i64>) -> String {
    let start_time = jiff::Timestamp::from_nanosecond(start_ns.into()).unwrap_or_default();
    let elapsed_time = match end_ns {
        Some(end_ns) => format_duration(end_ns.saturating_sub(start_ns)),
        None => "no recorded end".into(),
    };
    format_field("collected", format!("{start_time:.3}, {elapsed_time}"))
}

/// Appends each entry of `damage`, with its path relative to the directory `root`.
fn append_damage(lines: &mut Vec<String>, root: &str, damage: &[Damage], is_checked: bool) {
    for mut entry in damage.iter().cloned() {
        let relative_path = entry.file.strip_prefix(root).ok().filter(|path| *path != "");
        entry.file = relative_path.unwrap_or(&entry.file).into();
        lines.push(format_field("damage", entry));
    }
    if !is_checked {
        lines.push(format_field("not checked", "the records inside the files; --check reads them"));
    }
}

fn format_dump(info: &DumpInfo) -> Vec<String> {
    let chip = format!("{} (platform {})", info.chip.unwrap_or("unnamed"), info.platform);
    let mut lines = vec![
        info.path.clone(),
        format_field("chip", chip),
        format_rank(info.rank),
        format_collection_time(info.start_ns, info.end_ns),
    ];
    if let Some(files) = &info.host {
        lines.push(format!("  host {}", info.hostname.as_deref().unwrap_or_default()));
        append_files(&mut lines, files);
    }
    for device in &info.devices {
        append_device(&mut lines, device);
    }
    for data in &info.absent {
        lines.push(format_field("absent", format!("{}: {}", data.what, data.remedy)));
    }
    append_damage(&mut lines, &info.path, &info.damage, info.checked);
    lines
}

fn append_device(lines: &mut Vec<String>, device: &DeviceInfo) {
    lines.push(format!("  device {}", device.id));
    if let Some(group) = &device.metric_group {
        lines.push(format_field("  metrics", group));
    }
    let models = device
        .models
        .iter()
        .map(|model| format!("{}: {}", format_model(model.id), model.iterations));
    append_list(lines, "  iterations", models);
    let slowest = device.slowest.iter().map(|iteration| {
        let model = format_model(iteration.model);
        format!("{model} #{} {}", iteration.number, format_duration(iteration.duration_ns))
    });
    append_list(lines, "  slowest", slowest);
    append_files(lines, &device.files);
}

fn append_files(lines: &mut Vec<String>, files: &FileSummary) {
    let sources = files
        .sources
        .iter()
        .map(|(name, &size)| format!("{name} {}", ByteSize(size).display().si()));
    append_list(lines, "  sources", sources);
    append_list(lines, "  not read", files.unread.iter().cloned());
}

/// Appends a field with the comma-separated `items`, unless there are none.
fn append_list(lines: &mut Vec<String>, label: &str, items: impl Iterator<Item = String>) {
    let items: Vec<_> = items.collect();
    if !items.is_empty() {
        lines.push(format_field(label, items.join(", ")));
    }
}

fn format_model(model_id: u64) -> String {
    if model_id == u64::from(NO_ID) { "steps".into() } else { format!("model {model_id}") }
}

fn format_field(label: &str, value: impl Display) -> String {
    format!("  {label:<14}{value}")
}
