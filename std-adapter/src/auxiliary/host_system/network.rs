//! The host's network traffic. A snapshot is a line `time NANOSECONDS` and the lines of `/proc/net/dev`.

use ascprof_core::time::Nanos;

use super::{
    BYTES_PER_KB, UsageSeries, is_blank, parse_labeled_time, scan_source_lines, sort_index,
};
use crate::auxiliary::arithmetic::{get_elapsed_seconds, round_to_6_decimals};
use crate::auxiliary::text::FieldParser;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::dump::ResultDirectory;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Table, table};
use crate::timeline::Track;

const BYTES_PER_MEGABIT: f64 = 125_000.0;

/// An interface whose link speed `info.json` has. Other interfaces are not counted.
struct NetworkInterface {
    name: String,
    bytes_per_second: f64,
}

/// The cumulative received and transmitted bytes.
type ByteCounts = [u64; 2];

enum NetworkLine {
    Time(Nanos),
    /// The index of a [`NetworkInterface`], if the line describes one, and its counters.
    Counters(Option<usize>, ByteCounts),
}

#[derive(Clone)]
struct NetworkSnapshot {
    time: Option<Nanos>,
    /// Indexed like the interfaces.
    byte_counts: Vec<Option<ByteCounts>>,
}

struct NetworkUsage {
    bytes_per_second: f64,
    percent: f64,
}

struct NetworkUsageProvider {
    series: UsageSeries<NetworkUsage>,
    /// The sum of the link speeds.
    total_bytes_per_second: f64,
}

fn list_interfaces(directory: &ResultDirectory) -> Vec<NetworkInterface> {
    let mut interfaces = Vec::new();
    for card in directory.info.root()["netCard"].as_array().into_iter().flatten() {
        let speed = &card["speed"];
        let megabits = speed.as_f64().or_else(|| speed.as_str()?.parse().ok());
        if let (Some(name), Some(megabits)) = (card["netCardName"].as_str(), megabits)
            && megabits > 0.0
        {
            let bytes_per_second = megabits * BYTES_PER_MEGABIT;
            interfaces.push(NetworkInterface { name: name.into(), bytes_per_second });
        }
    }
    interfaces
}

fn is_header(line: &[u8]) -> bool {
    is_blank(line) || line.contains(&b'|')
}

fn parse_line(
    fields: FieldParser<'_>,
    interfaces: &[NetworkInterface],
    boot_time: Nanos,
) -> Option<NetworkLine> {
    let line = fields.as_bytes();
    let Some(name_end) = memchr::memrchr(b':', line) else {
        return parse_labeled_time(fields, "time", boot_time).map(NetworkLine::Time);
    };
    let name = line[..name_end].trim_ascii();
    let index = interfaces.iter().position(|interface| interface.name.as_bytes() == name);
    let [received, .., transmitted] =
        FieldParser::new(&line[name_end + 1..]).parse_integers::<u64, 9>()?;
    Some(NetworkLine::Counters(index, [received, transmitted]))
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let interfaces = list_interfaces(context.directory);
    let boot_time = context.directory.boot_time;
    let mut series = UsageSeries::new(context);
    let mut current = NetworkSnapshot { time: None, byte_counts: vec![None; interfaces.len()] };
    let mut previous = current.clone();
    scan_source_lines(
        context,
        is_header,
        |fields| parse_line(fields, &interfaces, boot_time),
        |line| match *line {
            NetworkLine::Time(time) => {
                add_interval(&mut series, &interfaces, &previous, &current);
                std::mem::swap(&mut previous, &mut current);
                current.time = Some(time);
                current.byte_counts.fill(None);
            }
            NetworkLine::Counters(Some(index), counts) => {
                current.byte_counts[index].get_or_insert(counts);
            }
            NetworkLine::Counters(None, _) => {}
        },
    )?;
    add_interval(&mut series, &interfaces, &previous, &current);
    let total_bytes_per_second =
        interfaces.iter().map(|interface| interface.bytes_per_second).sum();
    Ok(Box::new(NetworkUsageProvider { series, total_bytes_per_second }))
}

/// Adds the traffic between two snapshots, of the interfaces whose counters were not reset.
fn add_interval(
    series: &mut UsageSeries<NetworkUsage>,
    interfaces: &[NetworkInterface],
    start: &NetworkSnapshot,
    end: &NetworkSnapshot,
) {
    let (Some(start_time), Some(end_time)) = (start.time, end.time) else { return };
    let mut byte_count = 0.0;
    let mut capacity = 0.0;
    for (index, interface) in interfaces.iter().enumerate() {
        if let (Some(first), Some(last)) = (start.byte_counts[index], end.byte_counts[index])
            && let Some(received) = last[0].checked_sub(first[0])
            && let Some(transmitted) = last[1].checked_sub(first[1])
        {
            byte_count += received as f64 + transmitted as f64;
            capacity += interface.bytes_per_second;
        }
    }
    if capacity > 0.0 && start_time < end_time {
        let bytes_per_second = byte_count / get_elapsed_seconds(start_time, end_time);
        let percent = round_to_6_decimals(100.0 * bytes_per_second / capacity);
        series.add_sample(start_time, NetworkUsage { bytes_per_second, percent });
    }
}

impl OutputProvider for NetworkUsageProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let estimate =
            self.series.compute_capacity(view, |usage| usage.bytes_per_second / BYTES_PER_KB);
        vec![table!("host_network_usage", estimate in Vec::from_iter(estimate), {}
            "Device_id": Text = "host",
            "Netcard Speed(KB/s)": Real = Cell::Rounded(self.total_bytes_per_second / BYTES_PER_KB),
            "Peak Used Speed(KB/s)": Real = Cell::Rounded(estimate.peak),
            "Recommend Speed(KB/s)": Real = Cell::Rounded(estimate.recommended),
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![table!("HOST_NETWORK_USAGE", sample in &self.series, {
            if !self.series.is_exported(view, sample) {
                return;
            }
        }
            "timestampNs": Time = sample.time,
            "usage": Numeric = sample.value.percent,
            "speed": Numeric = sample.value.bytes_per_second,
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        const NAME: &str = "Network Usage";
        vec![self.series.create_track(view, NAME, sort_index::NETWORK, |usage| {
            Some(([NAME.into()], usage.percent))
        })]
    }
}
