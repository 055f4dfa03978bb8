//! The bandwidth of HBM and DDR memory.

use ascprof_core::record::NO_ID;
use ascprof_core::record::system::memory::{DdrRecord, HbmRecordV2, TrafficRecord};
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
use crate::table::{Cell, Table, table};
use crate::timeline::Track;

/// The counter name suffix and the series name of reads and of writes.
const DIRECTIONS: [(&str, &str); 2] = [("/Read", "Read(MB/s)"), ("/Write", "Write(MB/s)")];
const BYTES_PER_HBM_TRANSFER: f64 = 32.0;

/// The `Metric` of a summary row, and its MB/s read and written.
type BandwidthRow<'a> = (Cell<'a>, [Option<f64>; 2]);

struct HbmProvider {
    /// Transfer counts. See [`pack_hbm_unit`].
    sampler: Sampler<u64>,
    direction_labels: [StringId; 2],
}

/// A unit is twice the stack id, plus 1 for writes.
fn pack_hbm_unit(stack: u32, event: u32) -> u64 {
    u64::from(stack) << 1 | u64::from(event != 0)
}

fn get_stack(unit: u64) -> u64 {
    unit >> 1
}

/// Returns the index of `unit` in [`DIRECTIONS`].
fn get_direction(unit: u64) -> usize {
    unit as usize & 1
}

pub(crate) fn read_hbm(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let origin = get_time_origin(directory);
    let sampler = if has_v2_layout(directory) {
        Sampler::from_records(context, context.read_records()?, |record: &HbmRecordV2| {
            let unit = pack_hbm_unit(record.unit.get(), record.event.get());
            let time = add_nanos(Nanos(0), record.time.get());
            Some(SamplerReading::new(unit, time, record.event_count.get()))
        })
    } else {
        Sampler::from_records(context, context.read_records()?, move |record: &TrafficRecord| {
            let unit = pack_hbm_unit(record.unit.get(), record.event.get());
            let time = add_micros(origin, record.time_micros.get());
            Some(SamplerReading::new(unit, time, record.event_count.get()))
        })
    };
    let direction_labels = ["read", "write"].map(|label| context.linked.strings.intern(label));
    Ok(Box::new(HbmProvider { sampler: sampler.group_by_time(), direction_labels }))
}

fn compute_hbm_byte_rate(sample: &Sample<'_, u64>) -> f64 {
    sample.compute_rate(sample.value as f64 * BYTES_PER_HBM_TRANSFER)
}

/// Returns the mean of the read units of `unit_means`, and the mean of its write units.
fn compute_direction_means(unit_means: &[(u64, [f64; 1])]) -> [Option<f64>; 2] {
    [0, 1].map(|direction| {
        let units = unit_means.iter().filter(|(unit, _)| get_direction(*unit) == direction);
        let [mean] = compute_means(units.map(|&(_, rate)| rate))?;
        Some(mean)
    })
}

impl OutputProvider for HbmProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let unit_means = self.sampler.compute_unit_means(view, |sample| {
            Some([compute_hbm_byte_rate(sample) / BYTES_PER_MB])
        });
        let mut rows = Vec::new();
        if !unit_means.is_empty() {
            rows.push((Cell::Static("Average"), compute_direction_means(&unit_means)));
        }
        for stack_means in unit_means.chunk_by(|(a, _), (b, _)| get_stack(*a) == get_stack(*b)) {
            let (unit, _) = stack_means[0];
            rows.push((get_stack(unit).into(), compute_direction_means(stack_means)));
        }
        vec![create_summary_table("hbm", self.sampler.device, rows)]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("HBM", sample in self.sampler, view, {}
            "deviceId": Integer = self.sampler.device,
            "timestampNs": Time = sample.time,
            "bandwidth": Numeric = compute_hbm_byte_rate(sample) as i64,
            "hbmId": Integer = get_stack(sample.unit),
            "type": Integer = Cell::from_string_id(self.direction_labels[get_direction(sample.unit)]),
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        vec![self.sampler.create_track(view, "HBM", sort_index::HBM, |sample, sink| {
            let (suffix, series) = DIRECTIONS[get_direction(sample.unit)];
            let rate = Cell::Rounded(compute_hbm_byte_rate(sample) / BYTES_PER_MB);
            emit_counter!(sink, sample.time, ["HBM ", get_stack(sample.unit), suffix], series => rate);
        })]
    }
}

/// The total traffic of all DDR controllers.
struct DdrProvider {
    sampler: Sampler<DdrRecord>,
    bytes_per_transfer: f64,
    origin: Nanos,
}

pub(crate) fn read_ddr(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let origin = get_time_origin(directory);
    let sampler =
        Sampler::from_records(context, context.read_records()?, move |record: &DdrRecord| {
            Some(SamplerReading::new(
                0u8,
                add_micros(origin, record.time_micros.get().into()),
                *record,
            ))
        });
    let bytes_per_transfer = if matches!(directory.chip.platform, 1..=4) { 32.0 } else { 16.0 };
    Ok(Box::new(DdrProvider { sampler: sampler.group_by_time(), bytes_per_transfer, origin }))
}

impl DdrProvider {
    /// Returns the bytes per second read and written.
    fn compute_byte_rates(&self, sample: &Sample<'_, DdrRecord>) -> [f64; 2] {
        let mut counts = [0.0; 2];
        // The total includes the transfers that are also recorded for a single master.
        for record in sample.iter_values().filter(|record| record.master_id == NO_ID) {
            counts[usize::from(record.event != 0)] += f64::from(record.event_count.get());
        }
        let seconds = sample.get_interval_seconds(self.origin);
        counts.map(|count| divide_or_zero(count * self.bytes_per_transfer, seconds))
    }
}

impl OutputProvider for DdrProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let unit_means =
            self.sampler.compute_unit_means(view, |sample| Some(self.compute_byte_rates(sample)));
        let mut rows = Vec::new();
        for (_, rates) in unit_means {
            rows.push((Cell::Static("Average"), rates.map(|rate| Some(rate / BYTES_PER_MB))));
        }
        vec![create_summary_table("ddr", self.sampler.device, rows)]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("DDR", sample in self.sampler, view, {
            let [read, written] = self.compute_byte_rates(sample);
        }
            "deviceId": Integer = self.sampler.device,
            "timestampNs": Time = sample.time,
            "read": Numeric = read as i64,
            "write": Numeric = written as i64,
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        vec![self.sampler.create_track(view, "DDR", sort_index::DDR, |sample, sink| {
            let byte_rates = self.compute_byte_rates(sample);
            for ((suffix, series), byte_rate) in DIRECTIONS.into_iter().zip(byte_rates) {
                let rate = Cell::Rounded(byte_rate / BYTES_PER_MB);
                emit_counter!(sink, sample.time, ["DDR", suffix], series => rate);
            }
        })]
    }
}

fn create_summary_table<'a>(
    name: &'static str,
    device: Option<u16>,
    rows: Vec<BandwidthRow<'a>>,
) -> Table<'a> {
    table!(name, &(metric, [read, written]) in rows, {}
        "Device_id": Integer = device,
        "Metric": Text = metric,
        "Read(MB/s)": Real = read.map(Cell::Rounded),
        "Write(MB/s)": Real = written.map(Cell::Rounded),
    )
}
