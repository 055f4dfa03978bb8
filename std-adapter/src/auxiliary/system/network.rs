//! The network ports of a device: NIC and RoCE traffic, and the statistics of the MAC.

use std::array;
use std::ops::Range;

use ascprof_core::time::Nanos;

use super::sort_index;
use crate::auxiliary::arithmetic::{
    BYTES_PER_MB, add_elementwise, add_nanos, create_unsigned_cell, divide_or_zero,
    get_elapsed_seconds,
};
use crate::auxiliary::sampler::{Sampler, SamplerReading, emit_counter, sample_table};
use crate::auxiliary::text::FieldParser;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::dump::MetadataDocument;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Table, table};
use crate::timeline::Track;

/// The traffic of a port in one direction.
#[derive(Clone, Copy)]
struct PortTraffic {
    packet_rate: u64,
    byte_rate: u64,
    /// The cumulative counts of packets, bytes, errors and drops.
    counters: [u64; 4],
}

impl PortTraffic {
    #[inline]
    fn parse(fields: &mut FieldParser<'_>) -> Option<Self> {
        let [packet_rate, byte_rate] = fields.parse_integers()?;
        Some(Self { packet_rate, byte_rate, counters: fields.parse_integers()? })
    }

    /// Returns the increase of each counter since `previous`, or `None` if any was reset.
    #[inline]
    fn compute_deltas(&self, previous: &Self) -> Option<[f64; 4]> {
        let mut deltas = [0.0; 4];
        for (index, delta) in deltas.iter_mut().enumerate() {
            *delta = self.counters[index].checked_sub(previous.counters[index])? as f64;
        }
        Some(deltas)
    }
}

#[derive(Clone, Copy)]
struct PortSample {
    /// The link speed, in units of 2^20 bits per second.
    link_megabits: u64,
    /// Received and sent.
    traffic: [PortTraffic; 2],
}

impl PortSample {
    /// Returns `byte_rate` as a fraction of the link speed.
    fn compute_efficiency(&self, byte_rate: f64) -> f64 {
        divide_or_zero(byte_rate * 8.0, self.link_megabits as f64 * BYTES_PER_MB)
    }
}

/// The rates of a port in one direction, over the selected samples.
struct TrafficSummary {
    efficiency_percent: f64,
    packet_rate: f64,
    error_percent: f64,
    drop_percent: f64,
}

/// The outputs of the NIC or of RoCE.
struct PortOutputs {
    summary_name: &'static str,
    table_name: &'static str,
    track_name: &'static str,
    sort_index: u32,
}

const NIC_OUTPUTS: PortOutputs = PortOutputs {
    summary_name: "nic",
    table_name: "NIC",
    track_name: "NIC",
    sort_index: sort_index::NIC,
};
const ROCE_OUTPUTS: PortOutputs = PortOutputs {
    summary_name: "roce",
    table_name: "ROCE",
    track_name: "RoCE",
    sort_index: sort_index::ROCE,
};

struct PortProvider {
    sampler: Sampler<PortSample>,
    outputs: PortOutputs,
}

pub(crate) fn read_nic(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    read_ports(context, NIC_OUTPUTS)
}

pub(crate) fn read_roce(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    read_ports(context, ROCE_OUTPUTS)
}

fn read_ports(context: &ReaderContext<'_>, outputs: PortOutputs) -> Result<BoxedProvider> {
    let boot = context.directory.boot_time;
    let sampler = Sampler::from_lines(context, move |mut fields| {
        let time = add_nanos(boot, fields.parse_nanos()?);
        let [link_megabits] = fields.parse_integers()?;
        let traffic = [PortTraffic::parse(&mut fields)?, PortTraffic::parse(&mut fields)?];
        // The Ascend 310 has one port, and omits its id.
        let [port_id]: [u64; 1] = fields.parse_integers().unwrap_or_default();
        Some(SamplerReading::new(port_id, time, PortSample { link_megabits, traffic }))
    })?;
    Ok(Box::new(PortProvider { sampler, outputs }))
}

impl PortProvider {
    /// Returns the first selected sample in `range`, and the rates received and sent since then.
    fn summarize_port(
        &self,
        view: &LinkedView<'_>,
        range: Range<usize>,
    ) -> Option<(SamplerReading<PortSample>, [TrafficSummary; 2])> {
        let first = self.sampler.iter_selected(view, range.clone()).next()?;
        let mut deltas = [[0.0; 4]; 2];
        let mut seconds = 0.0;
        let mut previous_time = first.time;
        let mut previous_traffic = first.value.traffic;
        self.sampler.for_each_sample(view, range, |sample| {
            let traffic = sample.value.traffic;
            // Skip an interval in which the counters were reset.
            if let Some(received) = traffic[0].compute_deltas(&previous_traffic[0])
                && let Some(sent) = traffic[1].compute_deltas(&previous_traffic[1])
            {
                add_elementwise(&mut deltas[0], received);
                add_elementwise(&mut deltas[1], sent);
                seconds += get_elapsed_seconds(previous_time, sample.time);
            }
            previous_time = sample.time;
            previous_traffic = traffic;
        });
        let summaries = array::from_fn(|direction| {
            let (packet_rate, byte_rate, counts) = if seconds > 0.0 {
                let [packets, bytes, ..] = deltas[direction];
                (packets / seconds, bytes / seconds, deltas[direction])
            } else {
                let PortTraffic { packet_rate, byte_rate, counters } =
                    first.value.traffic[direction];
                (packet_rate as f64, byte_rate as f64, counters.map(|count| count as f64))
            };
            let [packets, _, errors, drops] = counts;
            TrafficSummary {
                efficiency_percent: 100.0 * first.value.compute_efficiency(byte_rate),
                packet_rate,
                error_percent: 100.0 * divide_or_zero(errors, packets),
                drop_percent: 100.0 * divide_or_zero(drops, packets),
            }
        });
        Some((first, summaries))
    }
}

impl OutputProvider for PortProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let ports = self.sampler.units.iter();
        let rows: Vec<_> =
            ports.filter_map(|(_, range)| self.summarize_port(view, range.clone())).collect();
        vec![table!(self.outputs.summary_name, (first, [received, sent]) in rows, {}
            "Device_id": Integer = self.sampler.device,
            "Timestamp(us)": Time = first.time,
            "Bandwidth(MB/s)": Integer = first.value.link_megabits,
            "Rx Bandwidth efficiency(%)": Real = Cell::Rounded(received.efficiency_percent),
            "rxPacket/s": Real = Cell::Rounded(received.packet_rate),
            "rxError rate(%)": Real = Cell::Rounded(received.error_percent),
            "rxDropped rate(%)": Real = Cell::Rounded(received.drop_percent),
            "Tx Bandwidth efficiency(%)": Real = Cell::Rounded(sent.efficiency_percent),
            "txPacket/s": Real = Cell::Rounded(sent.packet_rate),
            "txError rate(%)": Real = Cell::Rounded(sent.error_percent),
            "txDropped rate(%)": Real = Cell::Rounded(sent.drop_percent),
            "funcId": Integer = first.unit,
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!(self.outputs.table_name, sample in self.sampler, view, {
            let [received, sent] = sample.value.traffic;
        }
            "deviceId": Integer = self.sampler.device,
            "timestampNs": Time = sample.time,
            "bandwidth": Integer = sample.value.link_megabits.saturating_mul(BYTES_PER_MB as u64),
            "rxPacketRate": Numeric = create_unsigned_cell(received.packet_rate),
            "rxByteRate": Numeric = create_unsigned_cell(received.byte_rate),
            "rxPackets": Integer = received.counters[0],
            "rxBytes": Integer = received.counters[1],
            "rxErrors": Integer = received.counters[2],
            "rxDropped": Integer = received.counters[3],
            "txPacketRate": Numeric = create_unsigned_cell(sent.packet_rate),
            "txByteRate": Numeric = create_unsigned_cell(sent.byte_rate),
            "txPackets": Integer = sent.counters[0],
            "txBytes": Integer = sent.counters[1],
            "txErrors": Integer = sent.counters[2],
            "txDropped": Integer = sent.counters[3],
            "funcId": Integer = sample.unit,
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        /// For each direction, the suffix of the counter name and the names of its series.
        const LABELS: [[&str; 5]; 2] = [
            ["/Rx", "Rx Bandwidth Efficiency", "Rx Packets", "Rx Error Rate", "Rx Dropped Rate"],
            ["/Tx", "Tx Bandwidth Efficiency", "Tx Packets", "Tx Error Rate", "Tx Dropped Rate"],
        ];
        let PortOutputs { track_name, sort_index, .. } = self.outputs;
        vec![self.sampler.create_track(view, track_name, sort_index, |sample, sink| {
            if sample.value.link_megabits == 0 {
                return;
            }
            for (labels, traffic) in LABELS.into_iter().zip(sample.value.traffic) {
                let [packets, _, errors, drops] = traffic.counters.map(|count| count as f64);
                let efficiency = sample.value.compute_efficiency(traffic.byte_rate as f64);
                emit_counter!(sink, sample.time, ["Port ", sample.unit, labels[0]],
                    labels[1] => Cell::Rounded(efficiency),
                    labels[2] => traffic.packet_rate,
                    labels[3] => divide_or_zero(errors, packets),
                    labels[4] => divide_or_zero(drops, packets),
                );
            }
        })]
    }
}

struct NetworkStatisticsProvider {
    /// Cumulative counters, in the order of their columns.
    sampler: Sampler<[u64; 15]>,
}

pub(crate) fn read_statistics(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    // The host takes these samples, and timestamps them with its monotonic clock.
    let sampler = Sampler::from_counter_lines(context, read_host_boot_time(context)?)?;
    Ok(Box::new(NetworkStatisticsProvider { sampler }))
}

fn read_host_boot_time(context: &ReaderContext<'_>) -> Result<Nanos> {
    if let Some(host) = context.linked.dump.host() {
        return Ok(host.boot_time);
    }
    let name = format!("start_info.{}", context.directory.device_id.unwrap_or_default());
    let uptime = MetadataDocument::read_json(context.directory.path.join(name))?
        .get_number("clockMonotonicRaw");
    Ok(Nanos(context.directory.start_time.0.saturating_sub(uptime.unwrap_or(0))))
}

impl OutputProvider for NetworkStatisticsProvider {
    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("NETDEV_STATS", sample in self.sampler, view, {
            let Some(previous) = sample.previous() else { return };
            let deltas: [u64; 15] =
                array::from_fn(|index| sample.value[index].saturating_sub(previous.value[index]));
        }
            "deviceId": Integer = self.sampler.device,
            "timestampNs": Time = sample.time,
            "macTxPfcPkt": Integer = deltas[0],
            "macRxPfcPkt": Integer = deltas[1],
            "macTxByte": Integer = deltas[2],
            "macTxBandwidth": Numeric = sample.compute_rate(deltas[2] as f64),
            "macRxByte": Integer = deltas[3],
            "macRxBandwidth": Numeric = sample.compute_rate(deltas[3] as f64),
            "macTxBadByte": Integer = deltas[4],
            "macRxBadByte": Integer = deltas[5],
            "roceTxPkt": Integer = deltas[6],
            "roceRxPkt": Integer = deltas[7],
            "roceTxErrPkt": Integer = deltas[8],
            "roceRxErrPkt": Integer = deltas[9],
            "roceTxCnpPkt": Integer = deltas[10],
            "roceRxCnpPkt": Integer = deltas[11],
            "roceNewPktRty": Integer = deltas[12],
            "nicTxByte": Integer = deltas[13],
            "nicTxBandwidth": Numeric = sample.compute_rate(deltas[13] as f64),
            "nicRxByte": Integer = deltas[14],
            "nicRxBandwidth": Numeric = sample.compute_rate(deltas[14] as f64),
        )]
    }
}
