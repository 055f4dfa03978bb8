//! CPU and memory usage, from snapshots of files in `/proc`.
//!
//! Each snapshot starts with a line `TimeStamp:uptime` and, for a process, a line
//! `ProcessName:name`. An empty line terminates it.

use std::cmp::Reverse;
use std::hash::Hash;

use ascprof_core::time::Nanos;
use smallvec::SmallVec;

use super::aggregate::{
    Aggregate, AggregateProvider, CreateTableFn, KeyedSample, create_percent_cell,
};
use super::parse_core_ids;
use crate::auxiliary::arithmetic::add_elementwise;
use crate::auxiliary::text::{FieldParser, for_each_entry};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::grow::CompactGrowth;
use crate::base::{Result, StringId, Strings};
use crate::table::{Cell, Table, table};

/// The number of times in a `cpu` line of `/proc/stat`.
const CPU_TIME_COUNT: usize = 10;
/// The index of `utime` among the fields that follow the name in `/proc/PID/stat`.
const UTIME_INDEX: usize = 11;

#[rustfmt::skip]
const MEMINFO_LABELS: [&str; 9] = [
    "MemTotal", "MemFree", "Buffers", "Cached", "Shmem", "CommitLimit", "Committed_AS",
    "HugePages_Total", "HugePages_Free",
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ProcessKey {
    pid: u32,
    name: StringId,
}

/// One snapshot, and the destination of its samples.
struct ProcSnapshot<'a, K, const N: usize> {
    text: &'a str,
    time: Nanos,
    /// The process id in the file name.
    pid: Option<u32>,
    strings: &'a mut Strings,
    samples: &'a mut Vec<KeyedSample<K, N>>,
}

impl<'a, K, const N: usize> ProcSnapshot<'a, K, N> {
    /// Returns the process, and the line that was copied from its file.
    fn parse_process(&mut self) -> Option<(ProcessKey, &'a str)> {
        let name = find_value(self.text, "ProcessName:").unwrap_or_default().trim_ascii();
        let line = self.text.lines().find(|line| line.starts_with(|c: char| c.is_ascii_digit()))?;
        Some((ProcessKey { pid: self.pid?, name: self.strings.intern(name) }, line))
    }

    fn add_sample(&mut self, key: K, values: [f64; N]) {
        self.samples.push_compact(KeyedSample { time: self.time, key, values });
    }
}

/// Returns the remainder of the first line of `text` that starts with `label`.
fn find_value<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label))
}

fn parse_counts<const N: usize>(mut fields: FieldParser<'_>) -> Option<[f64; N]> {
    let counts = fields.parse_integers::<u64, N>()?;
    Some(counts.map(|count| count as f64))
}

/// Calls `parse` with each snapshot of the source. A snapshot is damage if it returns `None`.
fn read_snapshots<K: Copy + Hash + Eq + Send + Sync + 'static, const N: usize>(
    context: &mut ReaderContext<'_>,
    parse: impl Fn(ProcSnapshot<'_, K, N>) -> Option<()>,
    create_table: CreateTableFn<K, N>,
) -> Result<BoxedProvider> {
    let directory = context.directory;
    let strings = &mut context.linked.strings;
    let mut samples = Vec::new();
    for file in directory.iter_source_files(context.source) {
        let pid = file.kind.split('-').next().and_then(|pid| pid.parse().ok());
        for_each_entry(file, "\n\n", context.damage, |text| {
            let uptime = find_value(text, "TimeStamp:")?.trim_ascii().parse().ok()?;
            let time = directory.boot_time.saturating_add(uptime);
            parse(ProcSnapshot { text, time, pid, strings, samples: &mut samples })
        })?;
    }
    context.retain_plausible(&mut samples, |sample| sample.time);
    Ok(Box::new(AggregateProvider { device: directory.device_id, samples, create_table }))
}

/// The `Cpu Type` of a group of cores, and the sums of their times.
type CpuTypeTimes = (&'static str, [f64; CPU_TIME_COUNT]);

/// Maps cores to their `Cpu Type`.
struct CpuClassifier {
    is_host: bool,
    core_ids_by_type: [(&'static str, Vec<u32>); 2],
}

impl CpuClassifier {
    fn find_cpu_type(&self, core_id: &str) -> Option<&'static str> {
        if self.is_host {
            return Some("host");
        }
        let core_id = core_id.parse().ok()?;
        let (cpu_type, _) = self.core_ids_by_type.iter().find(|(_, ids)| ids.contains(&core_id))?;
        Some(cpu_type)
    }

    /// Adds the `cpu` lines of `text` to `sums`. Stops and returns `None` at an invalid line.
    fn sum_times(&self, text: &str, sums: &mut SmallVec<[CpuTypeTimes; 2]>) -> Option<()> {
        for line in text.lines().filter_map(|line| line.strip_prefix("cpu")) {
            let (core_id, times) = line.split_once(' ')?;
            let Some(cpu_type) = self.find_cpu_type(core_id) else { continue };
            let times = parse_counts(FieldParser::new(times))?;
            match sums.iter_mut().find(|(candidate, _)| *candidate == cpu_type) {
                Some((_, type_times)) => add_elementwise(type_times, times),
                None => sums.push((cpu_type, times)),
            }
        }
        Some(())
    }

    fn parse_snapshot(
        &self,
        mut snapshot: ProcSnapshot<'_, &'static str, CPU_TIME_COUNT>,
    ) -> Option<()> {
        // Only percentages are exported, so each CPU type needs only the sum of its cores.
        let mut sums = SmallVec::new();
        let result = self.sum_times(snapshot.text, &mut sums);
        for (cpu_type, times) in sums {
            snapshot.add_sample(cpu_type, times);
        }
        result
    }
}

pub(crate) fn read_system_cpu(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let classifier = CpuClassifier {
        is_host: context.directory.device_id.is_none(),
        core_ids_by_type: [
            ("ctrlcpu", parse_core_ids(context.directory, "ctrl_cpu")),
            ("aicpu", parse_core_ids(context.directory, "ai_cpu")),
        ],
    };
    read_snapshots(context, |snapshot| classifier.parse_snapshot(snapshot), create_system_cpu_table)
}

fn create_system_cpu_table<'a>(
    device: Cell<'a>,
    cpu_types: Vec<Aggregate<&'static str, CPU_TIME_COUNT>>,
) -> Table<'a> {
    table!("cpu_usage", cpu_type in cpu_types, {
        let total_time = cpu_type.sums.iter().sum();
        let [user, _nice, system, idle, io_wait, irq, soft_irq, ..] =
            cpu_type.sums.map(|time| create_percent_cell(time, total_time));
    }
        "Device_id": Text = device,
        "Cpu Type": Text = cpu_type.key,
        "User(%)": Real = user,
        "Sys(%)": Real = system,
        "IoWait(%)": Real = io_wait,
        "Irq(%)": Real = irq,
        "Soft(%)": Real = soft_irq,
        "Idle(%)": Real = idle,
    )
}

pub(crate) fn read_process_cpu(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    read_snapshots(context, parse_process_cpu, create_process_cpu_table)
}

fn parse_process_cpu(mut snapshot: ProcSnapshot<'_, ProcessKey, 1>) -> Option<()> {
    let (process, stat) = snapshot.parse_process()?;
    // The name in parentheses can contain any character.
    let (_, after_name) = stat.rsplit_once(')')?;
    let mut fields = FieldParser::new(after_name);
    fields.nth(UTIME_INDEX - 1)?;
    // The user and system times of the process and of its children.
    let process_times: [f64; 4] = parse_counts(fields)?;
    let system_times: [f64; CPU_TIME_COUNT] =
        parse_counts(FieldParser::new(find_value(snapshot.text, "cpu")?))?;
    let usage = process_times.iter().sum::<f64>() / system_times.iter().sum::<f64>().max(1.0);
    snapshot.add_sample(process, [usage]);
    Some(())
}

fn create_process_cpu_table(
    device: Cell<'_>,
    mut processes: Vec<Aggregate<ProcessKey, 1>>,
) -> Table<'_> {
    processes.sort_by(|a, b| (b.sums[0] / b.sample_count).total_cmp(&(a.sums[0] / a.sample_count)));
    table!("process_cpu_usage", process in processes, {}
        "Device_id": Text = device,
        "PID": Integer = process.key.pid,
        "Name": Text = process.key.name,
        "CPU(%)": Real = create_percent_cell(process.sums[0], process.sample_count),
    )
}

pub(crate) fn read_system_memory(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    read_snapshots(context, parse_system_memory, create_system_memory_table)
}

fn parse_system_memory(mut snapshot: ProcSnapshot<'_, (), { MEMINFO_LABELS.len() }>) -> Option<()> {
    // A kernel without huge pages omits their lines.
    let mut values = [0.0; MEMINFO_LABELS.len()];
    for (label, value) in snapshot.text.lines().filter_map(|line| line.split_once(':')) {
        if let Some(index) = MEMINFO_LABELS.iter().position(|&expected| expected == label) {
            [values[index]] = parse_counts(FieldParser::new(value))?;
        }
    }
    let [total_memory, ..] = values;
    if total_memory == 0.0 {
        return None;
    }
    snapshot.add_sample((), values);
    Some(())
}

fn create_system_memory_table(
    device: Cell<'_>,
    aggregates: Vec<Aggregate<(), { MEMINFO_LABELS.len() }>>,
) -> Table<'_> {
    table!("sys_mem", aggregate in aggregates, { let means = aggregate.compute_means(); }
        "Device_id": Text = device,
        "Memory Total(kB)": Integer = means[0],
        "Memory Free(kB)": Integer = means[1],
        "Buffers(kB)": Integer = means[2],
        "Cached(kB)": Integer = means[3],
        "Share Memory(kB)": Integer = means[4],
        "Commit Limit(kB)": Integer = means[5],
        "Committed AS(kB)": Integer = means[6],
        "Huge Pages Total(pages)": Integer = means[7],
        "Huge Pages Free(pages)": Integer = means[8],
    )
}

pub(crate) fn read_process_memory(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    read_snapshots(context, parse_process_memory, create_process_memory_table)
}

fn parse_process_memory(mut snapshot: ProcSnapshot<'_, ProcessKey, 3>) -> Option<()> {
    let (process, page_counts) = snapshot.parse_process()?;
    snapshot.add_sample(process, parse_counts(FieldParser::new(page_counts))?);
    Some(())
}

fn create_process_memory_table(
    device: Cell<'_>,
    mut processes: Vec<Aggregate<ProcessKey, 3>>,
) -> Table<'_> {
    processes.sort_by_key(|process| {
        let total_pages: u128 = process.compute_means().into_iter().map(u128::from).sum();
        Reverse(total_pages)
    });
    table!("process_mem", process in processes, {
        let [size, resident, shared] = process.compute_means();
    }
        "Device_id": Text = device,
        "PID": Integer = process.key.pid,
        "Name": Text = process.key.name,
        "Size(pages)": Integer = size,
        "Resident(pages)": Integer = resident,
        "Shared(pages)": Integer = shared,
    )
}
