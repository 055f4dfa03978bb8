//! The disk traffic of the process, from the output of `iotop`.
//!
//! Its lines have no usable time. They are `host_disk_freq` per second, and the collector appends a
//! line `start_time NANOSECONDS` after each run of `iotop`.

use std::num::NonZeroU32;

use ascprof_core::time::Nanos;

use super::{
    BYTES_PER_KB, UsageSeries, is_text, parse_labeled_time, scan_source_lines, sort_index,
};
use crate::auxiliary::text::FieldParser;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Table, table};
use crate::timeline::Track;

/// The collector's default for `host_disk_freq`.
const DEFAULT_HERTZ: u32 = 50;

/// The rate units of `iotop`. Each is 1024 times the preceding one.
const RATE_UNITS: [&[u8]; 4] = [b"B/s", b"K/s", b"M/s", b"G/s"];

#[derive(Clone, Copy)]
struct DiskUsage {
    read_bytes_per_second: f64,
    written_bytes_per_second: f64,
    /// The time spent waiting for I/O. `None` if the kernel has no delay accounting.
    percent: Option<f64>,
}

enum DiskLine {
    StartTime(Nanos),
    Usage(DiskUsage),
}

struct DiskUsageProvider {
    series: UsageSeries<DiskUsage>,
}

/// Parses `TIME PID PRIO USER READ UNIT WRITE UNIT SWAPIN % IO % COMMAND`.
fn parse_usage(mut fields: FieldParser<'_>) -> Option<DiskUsage> {
    fields.next()?;
    let [_pid]: [u32; 1] = fields.parse_integers()?;
    fields.nth(1)?;
    let read_bytes_per_second = parse_rate(&mut fields)?;
    let written_bytes_per_second = parse_rate(&mut fields)?;
    let percent = parse_percent(&mut fields).and_then(|_swap_in| parse_percent(&mut fields));
    Some(DiskUsage { read_bytes_per_second, written_bytes_per_second, percent })
}

fn parse_rate(fields: &mut FieldParser<'_>) -> Option<f64> {
    let value = fields.parse_float()?;
    let unit = fields.next()?;
    let exponent = RATE_UNITS.iter().position(|&known_unit| known_unit == unit)?;
    Some(value * BYTES_PER_KB.powi(exponent as i32)).filter(|rate| rate.is_finite())
}

fn parse_percent(fields: &mut FieldParser<'_>) -> Option<f64> {
    let percent = fields.parse_float()?;
    (fields.next()? == b"%").then_some(percent)
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let hertz = directory.settings.get_number("host_disk_freq");
    let interval_ns = 1e9 / f64::from(hertz.map_or(DEFAULT_HERTZ, NonZeroU32::get));
    let mut series = UsageSeries::new(context);
    // The usages since the last `start_time` line. Without another, they continue the last run.
    let mut run = Vec::new();
    let mut run_end = directory.start_time;
    scan_source_lines(
        context,
        is_text,
        |fields| match parse_labeled_time(fields.clone(), "start_time", directory.boot_time) {
            Some(time) => Some(DiskLine::StartTime(time)),
            None => parse_usage(fields).map(DiskLine::Usage),
        },
        |line| match *line {
            DiskLine::StartTime(time) => {
                run_end = add_run(&mut series, &mut run, time, interval_ns)
            }
            DiskLine::Usage(usage) => run.push(usage),
        },
    )?;
    add_run(&mut series, &mut run, run_end, interval_ns);
    Ok(Box::new(DiskUsageProvider { series }))
}

/// Moves `run` to `series`, as samples from `start` on. Returns the end of the last interval.
fn add_run(
    series: &mut UsageSeries<DiskUsage>,
    run: &mut Vec<DiskUsage>,
    start: Nanos,
    interval_ns: f64,
) -> Nanos {
    let mut time = start;
    for (index, usage) in run.drain(..).enumerate() {
        series.add_sample(time, usage);
        time = start.saturating_add(((index + 1) as f64 * interval_ns) as i64);
    }
    time
}

impl OutputProvider for DiskUsageProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let series = &self.series;
        let reads =
            series.compute_capacity(view, |usage| usage.read_bytes_per_second / BYTES_PER_KB);
        let writes =
            series.compute_capacity(view, |usage| usage.written_bytes_per_second / BYTES_PER_KB);
        vec![table!("host_disk_usage", (reads, writes) in Vec::from_iter(reads.zip(writes)), {}
            "Device_id": Text = "host",
            "Peak Disk Read(KB/s)": Real = Cell::Rounded(reads.peak),
            "Recommend Disk Read(KB/s)": Real = Cell::Rounded(reads.recommended),
            "Peak Disk Write(KB/s)": Real = Cell::Rounded(writes.peak),
            "Recommend Disk Write(KB/s)": Real = Cell::Rounded(writes.recommended),
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![table!("HOST_DISK_USAGE", sample in &self.series, {
            if !self.series.is_exported(view, sample) {
                return;
            }
        }
            "timestampNs": Time = sample.time,
            "readRate": Numeric = sample.value.read_bytes_per_second,
            "writeRate": Numeric = sample.value.written_bytes_per_second,
            "usage": Numeric = sample.value.percent,
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        const NAME: &str = "Disk Usage";
        vec![self.series.create_track(view, NAME, sort_index::DISK, |usage| {
            Some(([NAME.into()], usage.percent?))
        })]
    }
}
