//! The CPU usage of the process, from snapshots of each of its threads' `/proc/PID/task/TID/stat`.
//!
//! A snapshot is a line `time NANOSECONDS`, the line of `/proc/uptime`, and a line for each thread.

use std::collections::BTreeMap;

use ascprof_core::time::Nanos;

use super::{UsageSeries, is_blank, parse_labeled_time, scan_source_lines, sort_index};
use crate::auxiliary::arithmetic::round_to_6_decimals;
use crate::auxiliary::text::FieldParser;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Map, Result};
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Table, table};
use crate::timeline::Track;

/// Linux's `USER_HZ`, for a dump whose `info.json` has no `sysClockFreq`.
const DEFAULT_TICKS_PER_SECOND: u32 = 100;

/// The numbers of fields between the name and `utime`, and between `stime` and `processor`.
const FIELDS_BEFORE_UTIME: usize = 11;
const FIELDS_BEFORE_PROCESSOR: usize = 23;

enum SnapshotLine {
    Time(Nanos),
    UptimeMicros(i64),
    Thread(u32, ThreadState),
}

#[derive(Clone, Copy)]
struct ThreadState {
    /// The sum of `utime` and `stime`.
    busy_ticks: u64,
    /// The CPU on which the thread ran last.
    cpu_id: u32,
}

#[derive(Default)]
struct CpuSnapshot {
    time: Option<Nanos>,
    uptime_micros: Option<i64>,
    threads: Map<u32, ThreadState>,
}

struct CpuUsage {
    /// `None` for the mean of all CPUs of the host.
    cpu_id: Option<u32>,
    percent: f64,
}

struct CpuUsageProvider {
    series: UsageSeries<CpuUsage>,
    cpu_count: Option<u32>,
    ticks_per_second: u32,
}

fn parse_line(mut fields: FieldParser<'_>, boot_time: Nanos) -> Option<SnapshotLine> {
    let line = fields.as_bytes();
    // The name in parentheses can contain any character.
    let Some(name_end) = memchr::memrchr(b')', line) else {
        if let Some(time) = parse_labeled_time(fields.clone(), "time", boot_time) {
            return Some(SnapshotLine::Time(time));
        }
        return Some(SnapshotLine::UptimeMicros((fields.parse_float()? * 1e6).round() as i64));
    };
    let [thread_id] = fields.parse_integers()?;
    let mut fields = FieldParser::new(&line[name_end + 1..]);
    fields.nth(FIELDS_BEFORE_UTIME - 1)?;
    let [user_ticks, system_ticks]: [u64; 2] = fields.parse_integers()?;
    fields.nth(FIELDS_BEFORE_PROCESSOR - 1)?;
    let [cpu_id] = fields.parse_integers()?;
    let busy_ticks = user_ticks.saturating_add(system_ticks);
    Some(SnapshotLine::Thread(thread_id, ThreadState { busy_ticks, cpu_id }))
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let info = &context.directory.info;
    let mut provider = CpuUsageProvider {
        series: UsageSeries::new(context),
        cpu_count: info.get_number("cpuNums").filter(|&count| count > 0),
        ticks_per_second: info.get_number("sysClockFreq").unwrap_or(DEFAULT_TICKS_PER_SECOND),
    };
    let boot_time = context.directory.boot_time;
    let mut previous = CpuSnapshot::default();
    let mut current = CpuSnapshot::default();
    scan_source_lines(
        context,
        is_blank,
        |fields| parse_line(fields, boot_time),
        |line| match *line {
            SnapshotLine::Time(time) => {
                provider.add_interval(&previous, &current);
                std::mem::swap(&mut previous, &mut current);
                current.time = Some(time);
                current.uptime_micros = None;
                current.threads.clear();
            }
            // If a `time` line is lost, the lines that follow it do not replace those of this snapshot.
            SnapshotLine::UptimeMicros(micros) => _ = current.uptime_micros.get_or_insert(micros),
            SnapshotLine::Thread(id, state) => _ = current.threads.entry(id).or_insert(state),
        },
    )?;
    if !current.threads.is_empty() {
        provider.add_interval(&previous, &current);
    }
    Ok(Box::new(provider))
}

impl CpuUsageProvider {
    /// Adds the usage between two snapshots. A thread's time counts for the CPU on which it ran last.
    fn add_interval(&mut self, start: &CpuSnapshot, end: &CpuSnapshot) {
        let (Some(time), Some(start_micros), Some(end_micros)) =
            (start.time, start.uptime_micros, end.uptime_micros)
        else {
            return;
        };
        let elapsed_micros = end_micros.saturating_sub(start_micros) as f64;
        let elapsed_ticks = elapsed_micros * f64::from(self.ticks_per_second) / 1e6;
        if elapsed_ticks <= 0.0 {
            return;
        }
        let mut ticks_by_cpu = BTreeMap::<u32, u64>::new();
        for (thread_id, state) in &end.threads {
            let Some(start_state) = start.threads.get(thread_id) else { continue };
            let busy_ticks = state.busy_ticks.saturating_sub(start_state.busy_ticks);
            let cpu_ticks = ticks_by_cpu.entry(state.cpu_id).or_default();
            *cpu_ticks = cpu_ticks.saturating_add(busy_ticks.min(elapsed_ticks.ceil() as u64));
        }
        let mut total_percent = 0.0;
        for (cpu_id, ticks) in ticks_by_cpu {
            let percent = 100.0 * ticks as f64 / elapsed_ticks;
            total_percent += percent;
            // Above 100, threads have migrated to this CPU, and its own usage is unknown.
            if percent <= 100.0 {
                let percent = round_to_6_decimals(percent);
                self.series.add_sample(time, CpuUsage { cpu_id: Some(cpu_id), percent });
            }
        }
        if let Some(cpu_count) = self.cpu_count {
            let percent = round_to_6_decimals(total_percent / f64::from(cpu_count));
            self.series.add_sample(time, CpuUsage { cpu_id: None, percent });
        }
    }
}

impl OutputProvider for CpuUsageProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let mut is_busy_by_cpu = Map::<u32, bool>::default();
        for usage in self.series.iter_selected(view) {
            if let Some(cpu_id) = usage.cpu_id {
                *is_busy_by_cpu.entry(cpu_id).or_default() |= usage.percent > 0.0;
            }
        }
        let occupied_count = is_busy_by_cpu.len();
        let busy_count = is_busy_by_cpu.into_values().filter(|&is_busy| is_busy).count();
        vec![table!("host_cpu_usage", _index < occupied_count.min(1), {}
            "Device_id": Text = "host",
            "Total Cpu Numbers": Integer = self.cpu_count,
            "Occupied Cpu Numbers": Integer = occupied_count as u64,
            "Recommend Cpu Numbers": Integer = busy_count as u64,
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![table!("CPU_USAGE", sample in &self.series, {
            if sample.value.cpu_id.is_none() || !self.series.is_exported(view, sample) {
                return;
            }
        }
            "timestampNs": Time = sample.time,
            "cpuId": Numeric = sample.value.cpu_id,
            "usage": Numeric = sample.value.percent,
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        vec![self.series.create_track(view, "CPU Usage", sort_index::CPU, |usage| {
            let label = usage.cpu_id.map_or(Cell::Static("Avg"), Cell::from);
            Some(([Cell::Static("CPU "), label], usage.percent))
        })]
    }
}
