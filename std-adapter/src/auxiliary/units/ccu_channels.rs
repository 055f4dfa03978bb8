//! The delays of the CCU's channels.

use ascprof_core::record::units::ccu::CcuChannelRecord;
use ascprof_core::time::{CounterClock, Ticks};

use crate::auxiliary::arithmetic::{BYTES_PER_MB, divide_or_zero};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Table, table};

struct ChannelProvider {
    device: Option<u16>,
    clock: CounterClock,
    records: SourceRecords<CcuChannelRecord>,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    Ok(Box::new(ChannelProvider {
        device: context.directory.device_id,
        clock: context.directory.clock,
        records: context.read_records()?,
    }))
}

impl ChannelProvider {
    /// Creates a cell for the MB/s of one packet in `delay_ticks`, which is 0 if the delay is 0.
    fn create_bandwidth_cell(&self, delay_ticks: u32) -> Cell<'static> {
        let seconds = self.clock.convert_duration_f64(delay_ticks.into()) / 1e9;
        Cell::Rounded(divide_or_zero(
            f64::from(CcuChannelRecord::PACKET_SIZE) / BYTES_PER_MB,
            seconds,
        ))
    }
}

impl OutputProvider for ChannelProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![table!("ccu_channel", index < self.records.len() * CcuChannelRecord::CHANNEL_COUNT, {
            let record = &self.records[index / CcuChannelRecord::CHANNEL_COUNT];
            let channel = index % CcuChannelRecord::CHANNEL_COUNT;
            let Some(delays) = record.decode_latency(channel) else { return };
            let time = self.clock.convert_timestamp(delays.time);
            if !view.contains_time(self.device, time) {
                return;
            }
        }
            "Device_id": Integer = self.device,
            "Channel Id": Integer = channel as u8,
            "Timestamp(us)": Time = time,
            "Max Bandwidth(MB/s)": Real = self.create_bandwidth_cell(delays.min),
            "Min Bandwidth(MB/s)": Real = self.create_bandwidth_cell(delays.max),
            "Avg Bandwidth(MB/s)": Real = self.create_bandwidth_cell(delays.mean),
        )]
    }
}

/// The running maximum of the mean delay of each channel.
pub(super) struct PeakDelayIndex {
    /// For each channel, the time and value of every new maximum.
    peaks_by_channel: Vec<Vec<(Ticks, u32)>>,
}

impl PeakDelayIndex {
    pub fn new(records: &SourceRecords<CcuChannelRecord>) -> Self {
        let mut peaks_by_channel = Vec::with_capacity(CcuChannelRecord::CHANNEL_COUNT);
        for channel in 0..CcuChannelRecord::CHANNEL_COUNT {
            let delays = records.iter().filter_map(|record| record.decode_latency(channel));
            let mut peaks: Vec<_> = delays.map(|delays| (delays.time, delays.mean)).collect();
            peaks.sort_unstable();
            peaks.dedup_by(|(_, delay), (_, peak_delay)| delay <= peak_delay);
            peaks.shrink_to_fit();
            peaks_by_channel.push(peaks);
        }
        Self { peaks_by_channel }
    }

    /// Returns the channel of `channel_mask` with the highest delay before `time`, and that delay.
    pub fn find_slowest(&self, mut channel_mask: u128, time: Ticks) -> Option<(u8, u32)> {
        let mut slowest_channel = 0;
        let mut max_delay = 0;
        while let Some(peaks) = self.peaks_by_channel.get(channel_mask.trailing_zeros() as usize) {
            let end_index = peaks.partition_point(|&(peak_time, _)| peak_time < time);
            if let Some(&(_, delay)) = peaks[..end_index].last()
                && delay > max_delay
            {
                slowest_channel = channel_mask.trailing_zeros() as u8;
                max_delay = delay;
            }
            channel_mask &= channel_mask - 1;
        }
        (max_delay > 0).then_some((slowest_channel, max_delay))
    }
}
