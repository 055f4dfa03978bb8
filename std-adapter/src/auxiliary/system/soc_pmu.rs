//! The counters of the chip's shared units for each kernel: TLB and L2 rates, and page faults.

use ascprof_core::frame::Record;
use ascprof_core::pmu::l2::L2Events;
use ascprof_core::record::system::soc::{SocPmuRecord, SocPmuRecordV6, unit_type};

use crate::auxiliary::arithmetic::{divide_or_zero, round_to_6_decimals};
use crate::auxiliary::kernel_matcher::{KernelMatch, KernelMatcher};
use crate::auxiliary::l2_cache::create_l2_table;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::base::damage::Loss;
use crate::dump::{ResultDirectory, SourceRecords};
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Table, table};

const TLB_REQUEST_EVENTS: &[u16] = &[0x8a];
const TLB_HIT_EVENTS: &[u16] = &[0x8c, 0x8d];
const TLB_MISS_EVENTS: &[u16] = &[0x2];

/// Each unit writes its own series of records.
const UNITS: [u16; 3] = [unit_type::HOME_AGENT, unit_type::SMMU, unit_type::PAGE_FAULTS];

/// The fields of a record in either layout.
struct SocPmuReading {
    unit: u16,
    stream: u16,
    task: u32,
    counts: [u64; 8],
}

struct SocPmuProvider<R> {
    device: Option<u16>,
    records: SourceRecords<R>,
    decode: fn(&R) -> SocPmuReading,
    /// The kernel of each element of `records`.
    kernels: Vec<KernelMatch>,
    chip_l2_events: Option<&'static L2Events>,
    collected_l2_events: Vec<u16>,
    collected_tlb_events: Vec<u16>,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    if context.directory.chip.has_wide_ids() {
        return read_layout(
            context,
            |&SocPmuRecordV6 {
                 unit,
                 stream_id: stream,
                 task_id: task,
                 event_counts: counts,
                 ..
             }| {
                SocPmuReading {
                    unit: unit.get(),
                    stream: stream.get(),
                    task: task.get(),
                    counts: counts.map(u64::from),
                }
            },
        );
    }
    read_layout(
        context,
        |&SocPmuRecord { unit, stream_id: stream, task_id: task, event_counts: counts, .. }| {
            SocPmuReading {
                unit: unit.get(),
                stream: stream.get(),
                task: task.get().into(),
                counts: counts.map(u64::from),
            }
        },
    )
}

fn read_layout<R: Record + Send + Sync + 'static>(
    context: &ReaderContext<'_>,
    decode: fn(&R) -> SocPmuReading,
) -> Result<BoxedProvider> {
    let directory = context.directory;
    let records = context.read_records::<R>()?;
    let mut matcher = KernelMatcher::<_, { UNITS.len() }>::new(context, |(stream, task)| {
        if directory.chip.has_wide_ids() { (0, task) } else { (stream, task & 0xffff) }
    });
    let mut kernels = Vec::with_capacity(records.len());
    for (index, record) in records.iter().enumerate() {
        let SocPmuReading { unit, stream, task, .. } = decode(record);
        if let Some(series_index) = UNITS.iter().position(|&candidate| candidate == unit) {
            kernels.push(matcher.match_record(series_index, (stream, task)));
        } else {
            records.report_loss(context.damage, index, Loss::UnknownRecords);
            kernels.push(KernelMatch::default());
        }
    }
    Ok(Box::new(SocPmuProvider {
        device: directory.device_id,
        records,
        decode,
        kernels,
        chip_l2_events: directory.chip.l2_events,
        collected_l2_events: directory.settings.get_event_codes("l2CacheTaskProfilingEvents"),
        collected_tlb_events: parse_tlb_events(directory),
    }))
}

/// Parses the SMMU events from `npuEvents`, which has the form `HA:0x00,0x81;SMMU:0x2,0x8a`.
fn parse_tlb_events(directory: &ResultDirectory) -> Vec<u16> {
    let setting = directory.settings.get_text("npuEvents").unwrap_or_default().to_ascii_uppercase();
    let mut lists = setting.split(';').filter_map(|list| list.split_once(':'));
    let (_, list) = lists.find(|(name, _)| name.trim() == "SMMU").unwrap_or_default();
    let codes = list.split(',').map(|code| code.trim().trim_start_matches("0X"));
    codes.map_while(|code| u16::from_str_radix(code, 16).ok()).collect()
}

impl<R: Record> SocPmuProvider<R> {
    /// Decodes the record at `index` if it belongs to `unit`.
    fn decode_record(&self, index: usize, unit: u16) -> Option<SocPmuReading> {
        let reading = (self.decode)(&self.records[index]);
        (reading.unit == unit).then_some(reading)
    }

    /// Returns the sum of the counts of `events`, or `None` unless all were collected.
    fn sum_tlb_events(&self, reading: &SocPmuReading, events: &[u16]) -> Option<f64> {
        let mut sum = 0.0;
        for event in events {
            let index =
                self.collected_tlb_events.iter().position(|collected| collected == event)?;
            sum += *reading.counts.get(index)? as f64;
        }
        Some(sum)
    }

    /// Returns the count of `events` as a fraction of the TLB requests.
    fn compute_tlb_rate(&self, reading: &SocPmuReading, events: &[u16]) -> Option<f64> {
        let event_count = self.sum_tlb_events(reading, events)?;
        let request_count = self.sum_tlb_events(reading, TLB_REQUEST_EVENTS)?;
        Some(round_to_6_decimals(divide_or_zero(event_count, request_count)))
    }
}

impl<R: Record + Send + Sync> OutputProvider for SocPmuProvider<R> {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let tlb = table!("soc_pmu", kernel in &self.kernels, at index, {
            let Some(reading) = self.decode_record(index, unit_type::SMMU) else { return };
            if !kernel.is_selected(view, self.device) {
                return;
            }
        }
            "Device_id": Integer = self.device,
            "Stream Id": Integer = reading.stream,
            "Task Id": Integer = reading.task,
            "TLB Hit Rate": Real = self.compute_tlb_rate(&reading, TLB_HIT_EVENTS),
            "TLB Miss Rate": Real = self.compute_tlb_rate(&reading, TLB_MISS_EVENTS),
            "Op Name": Text = kernel.name(),
        );
        let l2 = create_l2_table(view, self.device, &self.kernels, |index| {
            let reading = self.decode_record(index, unit_type::HOME_AGENT)?;
            let rates =
                self.chip_l2_events?.compute_rates(&self.collected_l2_events, &reading.counts);
            Some(((reading.stream, reading.task), rates))
        });
        let page_faults = table!("page_fault", kernel in &self.kernels, at index, {
            let Some(reading) = self.decode_record(index, unit_type::PAGE_FAULTS) else { return };
            if !kernel.is_selected(view, self.device) {
                return;
            }
        }
            "Device Id": Integer = self.device,
            "Stream Id": Integer = reading.stream,
            "Task Id": Integer = reading.task,
            "Page Fault Num": Integer = reading.counts[0],
            "Op Name": Text = kernel.name(),
        );
        vec![tlb, l2, page_faults]
    }
}
