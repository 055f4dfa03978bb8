//! Samples of the task scheduler's CPU.

use ascprof_core::frame::Record;
use ascprof_core::record::units::RawWord;
use ascprof_core::record::units::cpu::{TS_MAGIC, TsCpuSample, TsCpuSample32};
use ascprof_core::time::{CounterClock, Ticks};
use zerocopy::little_endian::U64;

use super::aggregate::{KeyedSample, aggregate_samples, create_percent_cell};
use super::events::{CYCLES_EVENT, create_event_table};
use super::{create_device_cell, read_words};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Map, Result, StringId};
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Table, table};

/// The number of functions that msprof lists.
const TOP_FUNCTION_COUNT: usize = 5;

/// Returns the program counter, the time, and the event and count pairs of either record layout.
type DecodeFn<R> = fn(&R) -> (u64, U64, &[[U64; 2]]);

#[derive(PartialEq, Eq, Hash)]
struct TsCpuKey {
    event: u64,
    address: u64,
}

struct TsCpuProvider<R> {
    device: Option<u16>,
    clock: CounterClock,
    records: SourceRecords<R>,
    decode: DecodeFn<R>,
    /// The events that were requested. The other counters of a record are unused.
    collected_events: Vec<u16>,
    /// The firmware has no symbols, so the name of a function is its address.
    function_names: Map<u64, StringId>,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    if has_32_bit_layout(context)? {
        read_layout(context, |record: &TsCpuSample32| {
            (record.program_counter.into(), record.time, &record.events)
        })
    } else {
        read_layout(context, |record: &TsCpuSample| {
            (record.program_counter.get(), record.time, &record.events)
        })
    }
}

/// Detects the layout from the distance between two marks, which is its only indication.
fn has_32_bit_layout(context: &ReaderContext<'_>) -> Result<bool> {
    const WORDS_PER_RECORD: usize = size_of::<TsCpuSample32>() / size_of::<RawWord>();
    let words = read_words(context)?;
    let next_mark = words.iter().skip_while(|word| word.value != TS_MAGIC).nth(WORDS_PER_RECORD);
    Ok(next_mark.is_none_or(|word| word.value == TS_MAGIC))
}

fn read_layout<R: Record + Send + Sync + 'static>(
    context: &mut ReaderContext<'_>,
    decode: DecodeFn<R>,
) -> Result<BoxedProvider> {
    let records = context.read_records::<R>()?;
    let strings = &mut context.linked.strings;
    let mut function_names = Map::default();
    for (address, ..) in records.iter().map(decode) {
        let entry = function_names.entry(address);
        entry.or_insert_with(|| strings.intern_display(format_args!("{address:#x}")));
    }
    Ok(Box::new(TsCpuProvider {
        device: context.directory.device_id,
        clock: context.directory.clock,
        records,
        decode,
        collected_events: context.directory.settings.get_event_codes("ts_cpu_profiling_events"),
        function_names,
    }))
}

impl<R: Record> TsCpuProvider<R> {
    /// Iterates over every counter of every record.
    fn iter_samples(&self) -> impl Iterator<Item = KeyedSample<TsCpuKey, 1>> {
        self.records.iter().map(self.decode).flat_map(|(address, ticks, counters)| {
            let time = self.clock.convert_timestamp(Ticks(ticks.get()));
            counters.iter().map(move |[event, count]| KeyedSample {
                time,
                key: TsCpuKey { event: event.get(), address },
                values: [count.get() as f64],
            })
        })
    }
}

impl<R: Record + Send + Sync> OutputProvider for TsCpuProvider<R> {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let event_samples = self.iter_samples().filter_map(|KeyedSample { time, key, values }| {
            Some(KeyedSample { time, key: u16::try_from(key.event).ok()?, values })
        });
        let mut events = aggregate_samples(view, self.device, event_samples);
        events.retain(|event| self.collected_events.contains(&event.key));

        let cycle_samples =
            self.iter_samples().filter(|sample| sample.key.event == u64::from(CYCLES_EVENT));
        let mut functions = aggregate_samples(view, self.device, cycle_samples);
        let total_cycles: f64 = functions.iter().map(|function| function.sums[0]).sum();
        functions.truncate(TOP_FUNCTION_COUNT);

        let device = create_device_cell(self.device);
        vec![
            create_event_table("ts_cpu_pmu_events", device, events),
            table!("ts_cpu_top_function", function in functions, {
                let [cycles] = function.sums;
            }
                "Device_id": Text = device,
                "Function": Text = self.function_names.get(&function.key.address).copied(),
                "Cycles": Integer = cycles as u64,
                "Cycles(%)": Real = create_percent_cell(cycles, total_cycles),
            ),
        ]
    }
}
