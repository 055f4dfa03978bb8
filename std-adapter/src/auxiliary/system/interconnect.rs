//! The links to the host and to other devices: PCIe, HCCS and the unified bus.

use std::array;

use ascprof_core::record::system::bus::{PcieRecord, UnifiedBusRecord};

use super::{get_time_origin, sort_index};
use crate::auxiliary::arithmetic::{BYTES_PER_MB, add_micros, add_nanos, create_unsigned_cell};
use crate::auxiliary::sampler::{Sample, Sampler, SamplerReading, emit_counter, sample_table};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Column, ColumnKind, Table, round_to_thousandths, table};
use crate::timeline::Track;

/// The names of [`PcieRecord::statistics`] in the summary and in the database.
const PCIE_STATISTICS: [(&str, &str); 7] = [
    ("Tx_p_avg(MB/s)", "txPost"),
    ("Tx_np_avg(MB/s)", "txNonpost"),
    ("Tx_cpl_avg(MB/s)", "txCpl"),
    ("Tx_latency_avg(us)", "txNonpostLatency"),
    ("Rx_p_avg(MB/s)", "rxPost"),
    ("Rx_np_avg(MB/s)", "rxNonpost"),
    ("Rx_cpl_avg(MB/s)", "rxCpl"),
];
/// The counter names of the transmit statistics. The receive statistics follow in the same order,
/// without a latency.
const PCIE_COUNTERS: [&str; 4] = ["post", "nonpost", "cpl", "nonpost_latency"];

struct PcieProvider {
    sampler: Sampler<PcieRecord>,
    /// Whether the summary is the last record, as on the Ascend 910B, instead of the mean.
    summary_is_last_record: bool,
}

pub(crate) fn read_pcie(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let boot = directory.boot_time;
    let sampler =
        Sampler::from_records(context, context.read_records()?, move |record: &PcieRecord| {
            Some(SamplerReading::new(0u8, add_nanos(boot, record.uptime_nanos.get()), *record))
        });
    Ok(Box::new(PcieProvider { sampler, summary_is_last_record: directory.chip.platform == 5 }))
}

/// Converts a `value` of the statistic at `index` to MB/s or microseconds.
fn create_statistic_cell(index: usize, value: f64) -> Cell<'static> {
    Cell::Rounded(if index == PcieRecord::LATENCY_INDEX {
        value / 1e3
    } else {
        value * 1e6 / BYTES_PER_MB
    })
}

/// Creates a cell for the mean of the statistic at `index`, which is 0 if there is none.
fn create_mean_cell(record: &PcieRecord, index: usize) -> Cell<'static> {
    let mean = record.statistics.get(index).map_or(0.0, |[_, _, mean]| mean.get().into());
    create_statistic_cell(index, mean)
}

/// Returns the minimum, maximum and mean of each statistic.
fn flatten_statistics(record: &PcieRecord) -> [f64; 3 * PCIE_STATISTICS.len()] {
    array::from_fn(|index| record.statistics.as_flattened()[index].get().into())
}

impl OutputProvider for PcieProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let summary = if self.summary_is_last_record {
            let last = self.sampler.iter_selected(view, self.sampler.full_range()).next_back();
            last.map(|reading| flatten_statistics(&reading.value))
        } else {
            let mut unit_means = self.sampler.compute_unit_means(view, |sample| {
                sample.value.has_measurement().then(|| flatten_statistics(&sample.value))
            });
            unit_means.pop().map(|(_, means)| means)
        };
        let rows = summary.map_or(Vec::new(), |values| values.as_chunks().0.to_vec());
        vec![table!("pcie", &[min, max, mean] in rows, at index, {
            let min = if min == f64::from(PcieRecord::INITIAL_MINIMUM) { 0.0 } else { min };
        }
            "Device_id": Integer = self.sampler.device,
            "Mode": Text = PCIE_STATISTICS[index].0,
            "Min": Real = create_statistic_cell(index, min),
            "Max": Real = create_statistic_cell(index, max),
            "Avg": Real = create_statistic_cell(index, mean),
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let mut columns = vec![
            Column::new("deviceId", ColumnKind::Integer),
            Column::new("timestampNs", ColumnKind::Time),
        ];
        for (_, prefix) in PCIE_STATISTICS {
            for suffix in ["Min", "Max", "Avg"] {
                columns.push(Column::new(format!("{prefix}{suffix}"), ColumnKind::Numeric));
            }
        }
        vec![self.sampler.create_table(view, "PCIE", columns, |sample, cells| {
            if !sample.value.has_measurement() {
                return;
            }
            cells.extend([self.sampler.device.into(), Cell::Time(sample.time)]);
            for (index, values) in sample.value.statistics.iter().enumerate() {
                let scale = if index == PcieRecord::LATENCY_INDEX { 1 } else { 1_000_000 };
                cells.extend(values.map(|value| Cell::Integer(i64::from(value.get()) * scale)));
            }
        })]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        vec![self.sampler.create_track(view, "PCIe", sort_index::PCIE, |sample, sink| {
            if !sample.value.has_measurement() {
                return;
            }
            for (index, name) in PCIE_COUNTERS.into_iter().enumerate() {
                emit_counter!(sink, sample.time, ["PCIe_", name],
                    "Tx" => create_mean_cell(&sample.value, index),
                    "Rx" => create_mean_cell(&sample.value, index + PCIE_COUNTERS.len()),
                );
            }
        })]
    }
}

struct HccsProvider {
    /// The cumulative bytes sent and received.
    sampler: Sampler<[u64; 2]>,
}

pub(crate) fn read_hccs(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let sampler = Sampler::from_counter_lines(context, context.directory.boot_time)?;
    Ok(Box::new(HccsProvider { sampler }))
}

/// Returns the MB/s sent and received, or `None` for the first sample or if a counter wrapped.
fn compute_hccs_rates(sample: &Sample<'_, [u64; 2]>) -> Option<[f64; 2]> {
    let previous = sample.previous()?;
    let sent = sample.value[0].checked_sub(previous.value[0])?;
    let received = sample.value[1].checked_sub(previous.value[1])?;
    Some(
        [sent, received]
            .map(|bytes| round_to_thousandths(sample.compute_rate(bytes as f64 / BYTES_PER_MB))),
    )
}

impl OutputProvider for HccsProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let mut min_rates = [f64::INFINITY; 2];
        let mut max_rates = [0.0f64; 2];
        let mut unit_means = self.sampler.compute_unit_means(view, |sample| {
            let rates = compute_hccs_rates(sample)?;
            for (direction, rate) in rates.into_iter().enumerate() {
                min_rates[direction] = min_rates[direction].min(rate);
                max_rates[direction] = max_rates[direction].max(rate);
            }
            Some(rates)
        });
        let means = unit_means.pop().map_or(Vec::new(), |(_, means)| Vec::from(means));
        vec![table!("hccs", &mean in means, at direction, {}
            "Device_id": Integer = self.sampler.device,
            "Mode": Text = ["Tx (MB/s)", "Rx (MB/s)"][direction],
            "Max": Real = Cell::Rounded(max_rates[direction]),
            "Min": Real = Cell::Rounded(min_rates[direction]),
            "Average": Real = Cell::Rounded(mean),
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("HCCS", sample in self.sampler, view, {
            let Some([sent, received]) = compute_hccs_rates(sample) else { return };
        }
            "deviceId": Integer = self.sampler.device,
            "timestampNs": Time = sample.time,
            "txThroughput": Numeric = (sent * BYTES_PER_MB) as i64,
            "rxThroughput": Numeric = (received * BYTES_PER_MB) as i64,
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        vec![self.sampler.create_track(view, "HCCS", sort_index::HCCS, |sample, sink| {
            if let Some([sent, received]) = compute_hccs_rates(sample) {
                emit_counter!(sink, sample.time, ["Tx"], "Tx(MB/s)" => Cell::Rounded(sent));
                emit_counter!(sink, sample.time, ["Rx"], "Rx(MB/s)" => Cell::Rounded(received));
            }
        })]
    }
}

struct UnifiedBusProvider {
    /// The MB/s received and sent. A unit is a port.
    sampler: Sampler<[u64; 2]>,
}

pub(crate) fn read_ub(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let origin = get_time_origin(directory);
    let sampler = Sampler::from_records(
        context,
        context.read_records()?,
        move |record: &UnifiedBusRecord| {
            let time = add_micros(origin, record.time_micros.get());
            let rates = [record.rx_bandwidth.get(), record.tx_bandwidth.get()];
            Some(SamplerReading::new(record.port_id.get(), time, rates))
        },
    );
    Ok(Box::new(UnifiedBusProvider { sampler }))
}

impl OutputProvider for UnifiedBusProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("ub", sample in self.sampler, view, {
            let [received, sent] = sample.value;
        }
            "Device_id": Integer = self.sampler.device,
            "PortId": Integer = sample.unit,
            "TimeStamp": Time = sample.time,
            "UBRxPortBandWidth(MB/s)": Integer = received,
            "UBTxPortBandWidth(MB/s)": Integer = sent,
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("UB", sample in self.sampler, view, {
            let [received, sent] = sample.value;
        }
            "deviceId": Numeric = self.sampler.device,
            "portId": Numeric = sample.unit,
            "timestampNs": Time = sample.time,
            "rxUdmaBind": Numeric = create_unsigned_cell(received),
            "txUdmaBind": Numeric = create_unsigned_cell(sent),
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        vec![self.sampler.create_track(view, "Ub", sort_index::UB, |sample, sink| {
            let port = sample.unit;
            let [received, sent] = sample.value;
            emit_counter!(sink, sample.time, ["UB Port", port / 100, port / 10 % 10, port % 10],
                "bandwidth_rx(MB/s)" => received, "bandwidth_tx(MB/s)" => sent);
        })]
    }
}
