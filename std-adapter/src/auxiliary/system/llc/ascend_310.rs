//! The last-level cache of the Ascend 310, whose file is the output of `perf stat`.

use ascprof_core::time::Nanos;

use crate::auxiliary::arithmetic::{BYTES_PER_MB, add_nanos, divide_or_zero, get_elapsed_seconds};
use crate::auxiliary::sampler::{Sample, Sampler, SamplerReading, emit_counter};
use crate::auxiliary::system::{get_time_origin, sort_index};
use crate::auxiliary::text::FieldParser;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::dump::ResultDirectory;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Column, ColumnKind, Table, table};
use crate::timeline::Track;

const CACHE_LINE_SIZE: f64 = 64.0;

/// The accesses in each direction, and then the cache lines that each of the eight CPUs occupies.
#[rustfmt::skip]
const EVENT_NAMES: [&str; 14] = [
    "read_allocate", "read_noallocate", "read_hit", "write_allocate", "write_noallocate", "write_hit",
    "dsid0", "dsid1", "dsid2", "dsid3", "dsid4", "dsid5", "dsid6", "dsid7",
];
const FIRST_READ_EVENT: usize = 0;
const FIRST_WRITE_EVENT: usize = 3;
const FIRST_CPU_EVENT: usize = 6;

/// An index in [`EVENT_NAMES`], and the count of that event.
type EventCount = (usize, u64);

/// The count of each event, converted to bytes.
type EventBytes = [f64; EVENT_NAMES.len()];

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let origin = get_time_origin(directory);
    let sampler = Sampler::from_lines(context, move |fields| parse_line(fields, origin))?;
    let sampler = sampler.group_by_time();
    if directory.settings.get_text("llc_profiling").as_deref() != Some("capacity") {
        return Ok(Box::new(LlcBandwidthProvider { sampler, origin }));
    }
    let cpu_groups = ["ai_cpu", "ctrl_cpu"].map(|key| list_cpus(directory, key));
    Ok(Box::new(LlcCapacityProvider { sampler, cpu_groups }))
}

#[inline]
fn parse_line(mut fields: FieldParser<'_>, origin: Nanos) -> Option<SamplerReading<EventCount>> {
    let time = add_nanos(origin, (fields.parse_float()? * 1e9).round() as u64);
    let [count] = match fields.next()? {
        b"<not" => [0],
        count => FieldParser::new(count).parse_integers()?,
    };
    let event_name = fields.find_map(|field| field.split(|&byte| byte == b'/').nth(1))?;
    let event = EVENT_NAMES.iter().position(|name| name.as_bytes() == event_name)?;
    Some(SamplerReading::new(0u8, time, (event, count)))
}

/// Returns the CPUs that `key` in `info.json` lists and that have an event, in ascending order.
fn list_cpus(directory: &ResultDirectory, key: &str) -> Vec<usize> {
    let device_info = directory.info.get_first_element("DeviceInfo");
    let list = device_info.get_text(key).unwrap_or_default();
    let cpus = 0..EVENT_NAMES.len() - FIRST_CPU_EVENT;
    cpus.filter(|&cpu| list.split(',').any(|id| id.trim().parse() == Ok(cpu))).collect()
}

fn add_sample_bytes(bytes: &mut EventBytes, sample: &Sample<'_, EventCount>) {
    for (event, count) in sample.iter_values() {
        bytes[event] += count as f64 * CACHE_LINE_SIZE;
    }
}

fn sum_sample_bytes(sample: &Sample<'_, EventCount>) -> EventBytes {
    let mut bytes = EventBytes::default();
    add_sample_bytes(&mut bytes, sample);
    bytes
}

fn sum_selected_bytes(sampler: &Sampler<EventCount>, view: &LinkedView<'_>) -> EventBytes {
    let mut bytes = EventBytes::default();
    sampler.for_each_sample(view, sampler.full_range(), |sample| {
        add_sample_bytes(&mut bytes, sample);
    });
    bytes
}

struct LlcBandwidthProvider {
    sampler: Sampler<EventCount>,
    origin: Nanos,
}

/// Returns the bandwidth, the hit rate and the hit bandwidth, for reads and for writes.
fn compute_rates(bytes: EventBytes, seconds: f64) -> [[Cell<'static>; 3]; 2] {
    [FIRST_READ_EVENT, FIRST_WRITE_EVENT].map(|first_event| {
        let total_bytes = bytes[first_event] + bytes[first_event + 1];
        let hit_bytes = bytes[first_event + 2];
        let bandwidth = divide_or_zero(total_bytes / BYTES_PER_MB, seconds);
        let hit_percent = 100.0 * divide_or_zero(hit_bytes, total_bytes);
        let hit_bandwidth = divide_or_zero(hit_bytes / BYTES_PER_MB, seconds);
        [bandwidth, hit_percent, hit_bandwidth].map(Cell::Rounded)
    })
}

impl OutputProvider for LlcBandwidthProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let mut selected = self.sampler.iter_selected(view, self.sampler.full_range());
        let Some(first) = selected.next() else { return Vec::new() };
        let last_time = selected.next_back().map_or(first.time, |last| last.time);
        let seconds = get_elapsed_seconds(first.time, last_time);
        let [read, written] = compute_rates(sum_selected_bytes(&self.sampler, view), seconds);
        let metrics = ["BandWidth(MB/s)", "Hit_Rate(%)", "Hit_BandWidth(MB/s)"];
        vec![table!("llc_bandwidth", &metric in metrics, at index, {}
            "Device_id": Integer = self.sampler.device,
            "Metric": Text = metric,
            "l3c_rd": Real = read[index],
            "l3c_wr": Real = written[index],
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        vec![self.sampler.create_track(view, "LLC Bandwidth", sort_index::LLC, |sample, sink| {
            let seconds = sample.get_interval_seconds(self.origin);
            let directions = compute_rates(sum_sample_bytes(sample), seconds);
            for (name, rates) in ["LLC/Read", "LLC/Write"].into_iter().zip(directions) {
                let [bandwidth, hit_percent, hit_bandwidth] = rates;
                emit_counter!(sink, sample.time, [name],
                    "BandWidth(MB/s)" => bandwidth,
                    "Hit Rate(%)" => hit_percent,
                    "Hit BandWidth(MB/s)" => hit_bandwidth,
                );
            }
        })]
    }
}

struct LlcCapacityProvider {
    sampler: Sampler<EventCount>,
    /// The AI CPUs and the control CPUs.
    cpu_groups: [Vec<usize>; 2],
}

impl OutputProvider for LlcCapacityProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let bytes = sum_selected_bytes(&self.sampler, view);
        let first = self.sampler.iter_selected(view, self.sampler.full_range()).next();
        let row_count = usize::from(first.is_some());
        let mut tables = Vec::new();
        for (name, cpus) in ["llc_aicpu", "llc_ctrlcpu"].into_iter().zip(&self.cpu_groups) {
            let mut columns = vec![
                Column::new("Device_id", ColumnKind::Integer),
                Column::new("Metric", ColumnKind::Text),
            ];
            let mut kilobytes = Vec::new();
            for (index, cpu) in cpus.iter().enumerate() {
                columns.push(Column::new(format!("CPU{index}(KB)"), ColumnKind::Real));
                kilobytes.push(bytes[FIRST_CPU_EVENT + cpu] / 1024.0);
            }
            columns.push(Column::new("Total(KB)", ColumnKind::Real));
            kilobytes.push(kilobytes.iter().sum());
            tables.push(Table::new(name, columns, row_count, move |_, cells| {
                cells.extend([self.sampler.device.into(), Cell::Static("Used Capacity of LLC")]);
                cells.extend(kilobytes.iter().copied().map(Cell::Rounded));
            }));
        }
        tables
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        const PROCESSES: [(&str, u32); 2] = [
            ("LLC of AI CPU", sort_index::LLC_AI_CPU),
            ("LLC of Ctrl CPU", sort_index::LLC_CONTROL_CPU),
        ];
        let mut tracks = Vec::new();
        for ((name, sort_index), cpus) in PROCESSES.into_iter().zip(&self.cpu_groups) {
            tracks.push(self.sampler.create_track(view, name, sort_index, move |sample, sink| {
                let bytes = sum_sample_bytes(sample);
                for (index, cpu) in (0u8..).zip(cpus) {
                    let megabytes = bytes[FIRST_CPU_EVENT + cpu] / BYTES_PER_MB;
                    emit_counter!(sink, sample.time, ["Core ", index], "Capacity(MB)" => megabytes);
                }
            }));
        }
        tracks
    }
}
