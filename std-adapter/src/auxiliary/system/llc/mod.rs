//! The hit rate and throughput of the last-level cache.

pub(crate) mod ascend_310;

use ascprof_core::record::system::memory::{LlcRecordV2, TrafficRecord};
use ascprof_core::time::Nanos;

use super::{get_time_origin, has_v2_layout, sort_index};
use crate::auxiliary::arithmetic::{BYTES_PER_MB, add_micros, add_nanos, divide_or_zero};
use crate::auxiliary::sampler::{
    Sample, Sampler, SamplerReading, compute_means, emit_counter, sample_table,
};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Result, StringId};
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Table, round_to_thousandths, table};
use crate::timeline::Track;

/// The events that count commands, in either mode.
const COMMAND_EVENTS: [u32; 2] = [0x00, 0x01];
/// The size of a command in msprof, which multiplies by the line size of 64 twice.
const BYTES_PER_COMMAND: f64 = 4096.0;

/// The direction that is counted, and its events.
struct LlcMode {
    name: &'static str,
    counter_label: &'static str,
    hit_events: [u32; 4],
    lookup_events: [u32; 2],
}

const READ_MODE: LlcMode = LlcMode {
    name: "read",
    counter_label: " Read",
    hit_events: [0x02, 0x13, 0x22, 0x36],
    lookup_events: [0x20, 0x34],
};
const WRITE_MODE: LlcMode = LlcMode {
    name: "write",
    counter_label: " Write",
    hit_events: [0x03, 0x14, 0x23, 0x37],
    lookup_events: [0x21, 0x35],
};

struct LlcProvider {
    /// Each value is an event and its count.
    sampler: Sampler<(u32, u64)>,
    mode: LlcMode,
    mode_name: StringId,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let origin = get_time_origin(directory);
    // Records of units that the chip does not have are omitted.
    let unit_count = match directory.chip.platform {
        5 => 2,
        7 | 8 | 11 => 1,
        _ => 4,
    };
    let sampler = if has_v2_layout(directory) {
        Sampler::from_records(context, context.read_records()?, move |record: &LlcRecordV2| {
            let unit = record.unit.get();
            let time = add_nanos(Nanos(0), record.time.get());
            let value = (record.event.get(), record.event_count.get().into());
            (unit < unit_count).then(|| SamplerReading::new(unit, time, value))
        })
    } else {
        Sampler::from_records(context, context.read_records()?, move |record: &TrafficRecord| {
            let unit = record.unit.get();
            let time = add_micros(origin, record.time_micros.get());
            let value = (record.event.get(), record.event_count.get());
            (unit < unit_count).then(|| SamplerReading::new(unit, time, value))
        })
    };
    let is_write = directory.settings.get_text("llc_profiling").as_deref() == Some(WRITE_MODE.name);
    let mode = if is_write { WRITE_MODE } else { READ_MODE };
    let mode_name = context.linked.strings.intern(mode.name);
    Ok(Box::new(LlcProvider { sampler: sampler.group_by_time(), mode, mode_name }))
}

impl LlcProvider {
    /// Returns the hit rate as a fraction and the MB/s, rounded to three decimals as in msprof.
    fn compute_rates(&self, sample: &Sample<'_, (u32, u64)>) -> [f64; 2] {
        let mut hit_count = 0.0;
        let mut lookup_count = 0.0;
        let mut command_count = 0.0;
        for (event, count) in sample.iter_values() {
            if self.mode.hit_events.contains(&event) {
                hit_count += count as f64;
            } else if self.mode.lookup_events.contains(&event) {
                lookup_count += count as f64;
            } else if COMMAND_EVENTS.contains(&event) {
                command_count += count as f64;
            }
        }
        let throughput = sample.compute_rate(command_count * BYTES_PER_COMMAND) / BYTES_PER_MB;
        [divide_or_zero(hit_count, lookup_count), throughput].map(round_to_thousandths)
    }
}

impl OutputProvider for LlcProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let unit_means =
            self.sampler.compute_unit_means(view, |sample| Some(self.compute_rates(sample)));
        let mut rows = Vec::new();
        if let Some(rates) = compute_means(unit_means.iter().map(|&(_, rates)| rates)) {
            rows.push((Cell::Static("Average"), rates));
        }
        rows.extend(unit_means.into_iter().map(|(unit, rates)| (unit.into(), rates)));
        vec![table!("llc_read_write", &(unit, [hit_rate, throughput]) in rows, {}
            "Device_id": Integer = self.sampler.device,
            "Mode": Text = self.mode.name,
            "Task": Text = unit,
            "Hit Rate(%)": Real = Cell::Rounded(hit_rate * 100.0),
            "Throughput(MB/s)": Real = Cell::Rounded(throughput),
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("LLC", sample in self.sampler, view, {
            let [hit_rate, throughput] = self.compute_rates(sample);
        }
            "deviceId": Integer = self.sampler.device,
            "llcId": Integer = sample.unit,
            "timestampNs": Time = sample.time,
            "hitRate": Real = hit_rate * 100.0,
            "throughput": Integer = (throughput * BYTES_PER_MB) as i64,
            "mode": Integer = Cell::from_string_id(self.mode_name),
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        /// The counter name suffix and the series name of each rate.
        const COUNTERS: [(&str, &str); 2] =
            [("/Hit Rate", "Hit Rate(%)"), ("/Throughput", "Throughput(MB/s)")];
        vec![self.sampler.create_track(view, "LLC", sort_index::LLC, |sample, sink| {
            for ((suffix, series), rate) in COUNTERS.into_iter().zip(self.compute_rates(sample)) {
                emit_counter!(sink, sample.time, ["LLC ", sample.unit, self.mode.counter_label, suffix],
                    series => Cell::Rounded(rate));
            }
        })]
    }
}
