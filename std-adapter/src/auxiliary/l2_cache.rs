//! The L2 cache hit and victim rates of each kernel.

use ascprof_core::pmu::l2::{L2Events, L2Rates};
use ascprof_core::record::l2::L2CacheRecord;
use ascprof_core::record::track::STREAM_ID_MODULUS;

use super::arithmetic::round_to_6_decimals;
use super::kernel_matcher::{KernelMatch, KernelMatcher, StreamTaskIds};
use super::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Table, table};

struct L2CacheProvider {
    device: Option<u16>,
    records: SourceRecords<L2CacheRecord>,
    /// The kernel of each element of `records`.
    kernels: Vec<KernelMatch>,
    chip_events: Option<&'static L2Events>,
    collected_events: Vec<u16>,
}

fn get_ids(record: &L2CacheRecord) -> StreamTaskIds {
    (record.stream_id.get() % STREAM_ID_MODULUS, record.task_id.get().into())
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let records = context.read_records()?;
    let mut matcher = KernelMatcher::<_, 1>::new(context, |(stream, task)| {
        (stream % STREAM_ID_MODULUS, task & 0xffff)
    });
    Ok(Box::new(L2CacheProvider {
        device: directory.device_id,
        kernels: records.iter().map(|record| matcher.match_record(0, get_ids(record))).collect(),
        records,
        chip_events: directory.chip.l2_events,
        collected_events: directory.settings.get_event_codes("l2CacheTaskProfilingEvents"),
    }))
}

impl OutputProvider for L2CacheProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![create_l2_table(view, self.device, &self.kernels, |index| {
            let record = &self.records[index];
            let counts = record.event_counts.map(u64::from);
            Some((
                get_ids(record),
                self.chip_events?.compute_rates(&self.collected_events, &counts),
            ))
        })]
    }
}

/// Creates the table `l2_cache`, with a row for each index of `kernels` that `get_rates` accepts.
pub(super) fn create_l2_table<'a>(
    view: &'a LinkedView<'_>,
    device: Option<u16>,
    kernels: &'a [KernelMatch],
    get_rates: impl Fn(usize) -> Option<(StreamTaskIds, L2Rates)> + Send + Sync + 'a,
) -> Table<'a> {
    table!("l2_cache", kernel in kernels, at index, {
        let Some(((stream, task), rates)) = get_rates(index) else { return };
        if !kernel.is_selected(view, device) {
            return;
        }
    }
        "Device_id": Integer = device,
        "Stream Id": Integer = stream,
        "Task Id": Integer = task,
        "Hit Rate": Real = rates.hit_rate.map(round_to_6_decimals),
        "Victim Rate": Real = rates.victim_rate.map(round_to_6_decimals),
        "Op Name": Text = kernel.name(),
    )
}
