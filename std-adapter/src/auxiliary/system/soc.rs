//! The six types of sample that STARS takes of the whole chip, which share one file.

use std::array;
use std::sync::Arc;

use ascprof_core::record::system::soc::{
    DieTransferBody, DieValuesBody, SioBody, SocSample, UnitValuesBody, soc_type,
};
use ascprof_core::time::Ticks;
use zerocopy::transmute;

use super::qos::{ClassBandwidths, MAX_CLASS_COUNT, QosProvider};
use super::sio::{ChannelBytes, SioTraffic};
use super::sort_index;
use crate::auxiliary::sampler::{Sampler, SamplerReading, emit_counter, sample_table};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::base::damage::Loss;
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Column, ColumnKind, Table};
use crate::timeline::Track;

/// The bits of a record's unit field that contain the id of the link or die.
const UNIT_ID_MASK: u16 = 0x3f;
/// Only this many dies, starting from die 0, have cores.
const CORE_DIE_COUNT: u8 = 2;
/// With wide ids, this many leading values of a QoS sample belong to no class.
const WIDE_QOS_OFFSET: usize = 2;

struct SocProvider {
    /// The write and read bandwidth, then the outstanding writes and reads, of all accelerators.
    accelerators: Sampler<UnitValuesBody>,
    /// The bandwidth levels of the L2 buffer and of MATA.
    levels: Sampler<[u64; 2]>,
    transfers: Sampler<ChipTransfer>,
    /// The core frequency of each die, in MHz.
    frequencies: Sampler<u32>,
    sio: SioTraffic,
    qos: QosProvider,
}

/// Traffic between chips. The unit of a sample is the link or the die.
enum ChipTransfer {
    PaLink { received: u64, sent: u64 },
    Pcie { written: u64, read: u64 },
    Die { written: u64, read: u64 },
}

struct SocFile<'a> {
    context: &'a ReaderContext<'a>,
    records: Arc<SourceRecords<SocSample>>,
}

impl SocFile<'_> {
    /// Creates a sampler of the records of `sample_type`. `decode` returns their unit and value.
    fn create_sampler<V>(
        &self,
        sample_type: u8,
        decode: impl Fn(&SocSample) -> Option<(u16, V)> + Send + Sync + 'static,
    ) -> Sampler<V> {
        let clock = self.context.directory.clock;
        Sampler::from_records(self.context, self.records.clone(), move |record: &SocSample| {
            if record.header.record_type() != sample_type {
                return None;
            }
            let (unit, value) = decode(record)?;
            Some(SamplerReading::new(
                unit,
                clock.convert_timestamp(Ticks(record.time.get())),
                value,
            ))
        })
    }
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let file = SocFile { context, records: Arc::new(context.read_records()?) };
    for (index, record) in file.records.iter().enumerate() {
        if !soc_type::ALL.contains(&record.header.record_type()) {
            file.records.report_loss(context.damage, index, Loss::UnknownRecords);
        }
    }
    let has_wide_ids = context.directory.chip.has_wide_ids();
    let qos_offset = if has_wide_ids { WIDE_QOS_OFFSET } else { 0 };
    let qos = file.create_sampler(soc_type::QOS, move |record| {
        let DieValuesBody { values: mut megabytes, .. } = transmute!(record.body);
        megabytes.rotate_left(qos_offset);
        Some((0, ClassBandwidths { die: has_wide_ids.then(|| record.source_id()), megabytes }))
    });
    let accelerators =
        file.create_sampler(soc_type::ACCELERATOR, |record| Some((0, transmute!(record.body))));
    let decode_transfer = if has_wide_ids { decode_die_transfer } else { decode_link_transfer };
    let sio =
        file.create_sampler(soc_type::SIO, move |record| Some(decode_sio(record, has_wide_ids)));
    Ok(Box::new(SocProvider {
        accelerators: accelerators.group_by_time(),
        levels: file.create_sampler(soc_type::BANDWIDTH, decode_bandwidth_levels),
        transfers: file.create_sampler(soc_type::TRANSFER, decode_transfer),
        frequencies: file.create_sampler(soc_type::LOW_POWER, decode_frequency),
        sio: SioTraffic::new(context, sio),
        qos: QosProvider::new(context, qos, MAX_CLASS_COUNT - qos_offset),
    }))
}

fn decode_bandwidth_levels(record: &SocSample) -> Option<(u16, [u64; 2])> {
    let UnitValuesBody { values: [bits, ..], .. } = transmute!(record.body);
    // This follows msprof's export. Its decoder swaps the names of the two fields.
    let l2_buffer_level = bits.get() & 7;
    let mata_level = bits.get() >> 3 & 0xff;
    Some((0, [l2_buffer_level, mata_level]))
}

fn decode_frequency(record: &SocSample) -> Option<(u16, u32)> {
    let DieValuesBody { values, .. } = transmute!(record.body);
    let megahertz = values[5].get() >> 16;
    (record.source_id() < CORE_DIE_COUNT).then(|| (record.source_id().into(), megahertz))
}

fn decode_link_transfer(record: &SocSample) -> Option<(u16, ChipTransfer)> {
    let UnitValuesBody { unit_id: unit, values: [first, second, ..], .. } = transmute!(record.body);
    let transfer = match record.source_id() {
        SocSample::PA_LINK => ChipTransfer::PaLink { received: first.get(), sent: second.get() },
        SocSample::PCIE => ChipTransfer::Pcie { written: first.get(), read: second.get() },
        _ => return None,
    };
    Some((unit.get() & UNIT_ID_MASK, transfer))
}

fn decode_die_transfer(record: &SocSample) -> Option<(u16, ChipTransfer)> {
    let DieTransferBody { write_bandwidth: written, read_bandwidth: read, .. } =
        transmute!(record.body);
    if written == u64::MAX || read == u64::MAX {
        return None;
    }
    Some((
        record.source_id().into(),
        ChipTransfer::Die { written: written.get(), read: read.get() },
    ))
}

#[inline]
fn decode_sio(record: &SocSample, has_wide_ids: bool) -> (u16, ChannelBytes) {
    const WIDE_CHANNEL_INDICES: [usize; 8] = [1, 2, 3, 4, 6, 7, 8, 9];
    if has_wide_ids {
        let DieValuesBody { values, .. } = transmute!(record.body);
        return (record.source_id().into(), WIDE_CHANNEL_INDICES.map(|index| values[index].get()));
    }
    let SioBody { die_id: die, byte_counts: bytes, .. } = transmute!(record.body);
    (die.get() & UNIT_ID_MASK, bytes.map(|bytes| bytes.get()))
}

impl OutputProvider for SocProvider {
    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let levels = sample_table!("SOC_BANDWIDTH_LEVEL", sample in self.levels, view, {}
            "l2BufferBwLevel": Integer = sample.value[0],
            "mataBwLevel": Integer = sample.value[1],
            "timestampNs": Time = sample.time,
            "deviceId": Integer = self.levels.device,
        );
        let frequencies = sample_table!("AICORE_FREQ", sample in self.frequencies, view, {}
            "deviceId": Integer = self.frequencies.device,
            "timestampNs": Time = sample.time,
            "freq": Integer = sample.value,
            "dieId": Integer = sample.unit,
        );
        let accelerators = self.create_accelerator_table(view);
        let mut tables = vec![accelerators, levels, frequencies, self.sio.create_table(view)];
        tables.extend(self.qos.declare_database_tables(view));
        tables
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let mut tracks = vec![
            self.create_accelerator_track(view),
            self.create_level_track(view),
            self.create_frequency_track(view),
            self.create_transfer_track(view),
            self.sio.create_track(view),
        ];
        tracks.extend(self.qos.declare_tracks(view));
        tracks
    }
}

impl SocProvider {
    fn create_accelerator_table<'a>(&'a self, view: &'a LinkedView<'_>) -> Table<'a> {
        let names = ["accId", "readBwLevel", "writeBwLevel", "readOstLevel", "writeOstLevel"];
        let mut columns = Vec::from(names.map(|name| Column::new(name, ColumnKind::Integer)));
        columns.push(Column::new("timestampNs", ColumnKind::Time));
        columns.push(Column::new("deviceId", ColumnKind::Integer));
        self.accelerators.create_table(view, "ACC_PMU", columns, |sample, cells| {
            for UnitValuesBody { unit_id: unit, values, .. } in sample.iter_values() {
                cells.push(unit.get().into());
                // Records store each write level before the read level.
                cells.extend([1, 0, 3, 2].map(|index| Cell::from(values[index].get())));
                cells.extend([Cell::Time(sample.time), self.accelerators.device.into()]);
            }
        })
    }

    fn create_accelerator_track<'a>(&'a self, view: &'a LinkedView<'_>) -> Track<'a> {
        const NAMES: [&str; 4] = ["write_bandwidth", "read_bandwidth", "write_ost", "read_ost"];
        self.accelerators.create_track(view, "Acc PMU", sort_index::ACCELERATORS, |sample, sink| {
            let mut max_levels = [0; NAMES.len()];
            for UnitValuesBody { values, .. } in sample.iter_values() {
                max_levels = array::from_fn(|index| values[index].get().max(max_levels[index]));
            }
            for (name, level) in NAMES.into_iter().zip(max_levels) {
                emit_counter!(sink, sample.time, [name], "value" => level);
            }
        })
    }

    fn create_level_track<'a>(&'a self, view: &'a LinkedView<'_>) -> Track<'a> {
        const NAMES: [&str; 2] = ["L2 Buffer Bw Level", "Mata Bw Level"];
        self.levels.create_track(view, "Stars Soc Info", sort_index::SOC, |sample, sink| {
            for (name, level) in NAMES.into_iter().zip(sample.value) {
                emit_counter!(sink, sample.time, [name], name => level);
            }
        })
    }

    fn create_frequency_track<'a>(&'a self, view: &'a LinkedView<'_>) -> Track<'a> {
        self.frequencies.create_track(
            view,
            "AI Core Freq",
            sort_index::FREQUENCY,
            |sample, sink| {
                let die = sample.unit;
                emit_counter!(sink, sample.time, ["AI Core Freq Die ", die], "MHz" => sample.value);
            },
        )
    }

    fn create_transfer_track<'a>(&'a self, view: &'a LinkedView<'_>) -> Track<'a> {
        const PCIE_NAMES: [&str; 2] = ["PCIE Write Bandwidth", "PCIE Read Bandwidth"];
        const DIE_NAMES: [&str; 4] = ["U-Die0", "U-Die1", "U-Die2", "U-Die3"];
        let track_name = "Stars Chip Trans";
        self.transfers.create_track(view, track_name, sort_index::TRANSFERS, |sample, sink| {
            let (id_label, names, values) = match sample.value {
                ChipTransfer::PaLink { received, sent } => {
                    ("PA Link ID", ["PA Link Rx", "PA Link Tx"], [received, sent])
                }
                ChipTransfer::Pcie { written, read } => ("PCIE ID", PCIE_NAMES, [written, read]),
                ChipTransfer::Die { written, read } => {
                    let die = DIE_NAMES.get(sample.unit as usize).copied().unwrap_or("U-Die");
                    emit_counter!(sink, sample.time, [PCIE_NAMES[0]], die => written);
                    emit_counter!(sink, sample.time, [PCIE_NAMES[1]], die => read);
                    return;
                }
            };
            for (name, value) in names.into_iter().zip(values) {
                emit_counter!(sink, sample.time, [name], id_label => sample.unit, name => value);
            }
        })
    }
}
