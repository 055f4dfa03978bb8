//! The traffic between the dies of a chip, over SIO.

use smallvec::SmallVec;

use super::sort_index;
use crate::auxiliary::ReaderContext;
use crate::auxiliary::arithmetic::{BYTES_PER_MB, get_elapsed_seconds};
use crate::auxiliary::sampler::{Sample, Sampler, SamplerReading, sample_table};
use crate::base::StringId;
use crate::select::LinkedView;
use crate::table::{Cell, Table};
use crate::timeline::{Event, Track};

const CHANNEL_NAMES: [&str; 8] =
    ["req_rx", "rsp_rx", "snp_rx", "dat_rx", "req_tx", "rsp_tx", "snp_tx", "dat_tx"];

/// The bytes transferred on each channel in one interval.
pub(super) type ChannelBytes = [u32; CHANNEL_NAMES.len()];

/// The bytes per second on each channel.
type ChannelRates = [f64; CHANNEL_NAMES.len()];

pub(super) struct SioTraffic {
    /// A unit is a die.
    sampler: Sampler<ChannelBytes>,
    /// The id and name of each die that has samples.
    die_names: Vec<(u64, StringId)>,
}

impl SioTraffic {
    pub fn new(context: &mut ReaderContext<'_>, sampler: Sampler<ChannelBytes>) -> Self {
        let mut die_names = Vec::new();
        for &(die, _) in &sampler.units {
            let name = match (context.directory.chip.has_wide_ids(), die) {
                (false, _) => format!("die {die}"),
                (true, 0 | 1) => format!("D-DIE{die}"),
                (true, _) => format!("U-DIE{}", die - 2),
            };
            die_names.push((die, context.linked.strings.intern(&name)));
        }
        Self { sampler, die_names }
    }

    pub fn create_table<'a>(&'a self, view: &'a LinkedView<'_>) -> Table<'a> {
        sample_table!("SIO", sample in self.sampler, view, {
            let Some(rates) = self.compute_die_rates(sample, sample.unit) else { return };
            let die_name = self.die_names.iter().find(|(die, _)| *die == sample.unit);
        }
            "deviceId": Numeric = self.sampler.device,
            "name": Numeric = Cell::from_string_id(die_name.map(|&(_, name)| name)),
            "timestampNs": Time = sample.time,
            "rxReq": Numeric = rates[0],
            "rxRsp": Numeric = rates[1],
            "rxSnp": Numeric = rates[2],
            "rxDat": Numeric = rates[3],
            "txReq": Numeric = rates[4],
            "txRsp": Numeric = rates[5],
            "txSnp": Numeric = rates[6],
            "txDat": Numeric = rates[7],
        )
    }

    /// Dies that are sampled at the same time share their events, which the lowest die emits.
    pub fn create_track<'a>(&'a self, view: &'a LinkedView<'_>) -> Track<'a> {
        self.sampler.create_track(view, "SIO", sort_index::SIO, move |sample, sink| {
            let mut die_rates = SmallVec::<[_; 4]>::new();
            for &(die, name) in &self.die_names {
                match self.compute_die_rates(sample, die) {
                    Some(_) if die < sample.unit => return,
                    Some(rates) => die_rates.push((Cell::Interned(name), rates)),
                    None if die == sample.unit => return,
                    None => {}
                }
            }
            for (index, channel) in CHANNEL_NAMES.into_iter().enumerate() {
                let args: SmallVec<[_; 4]> = die_rates
                    .iter()
                    .map(|(name, rates)| (*name, Cell::Rounded(rates[index] / BYTES_PER_MB)))
                    .collect();
                sink.add_event(&Event::new_counter(&[channel.into()], sample.time, &args));
            }
        })
    }

    /// Returns the rates of `die` in the interval that ends at the time of `sample`, if it has one.
    #[inline]
    fn compute_die_rates(
        &self,
        sample: &Sample<'_, ChannelBytes>,
        die: u64,
    ) -> Option<ChannelRates> {
        if die == sample.unit {
            return compute_rates(sample.previous()?, sample);
        }
        let [previous, current] = self.sampler.find_concurrent_interval(sample, die)?;
        compute_rates(&previous, &current)
    }
}

fn compute_rates(
    previous: &SamplerReading<ChannelBytes>,
    current: &SamplerReading<ChannelBytes>,
) -> Option<ChannelRates> {
    let seconds = get_elapsed_seconds(previous.time, current.time);
    (seconds > 0.0).then(|| current.value.map(|bytes| f64::from(bytes) / seconds))
}
