//! Changes of the voltage of the cores and of the bus.

use ascprof_core::record::power::PowerChangeBatch;
use ascprof_core::time::{CounterClock, Nanos, Ticks};

use super::sort_index;
use crate::auxiliary::sampler::{ReadingIndex, Sampler, SamplerReading, emit_counter};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::dump::{ResultDirectory, SourceRecords};
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::timeline::Track;

struct VoltageProvider {
    /// Millivolts. A unit is a value of [`PowerChangeBatch::quantity`].
    sampler: Sampler<u32>,
}

struct VoltageDecoder {
    batches: SourceRecords<PowerChangeBatch>,
    clock: CounterClock,
    start_time: Nanos,
}

impl VoltageDecoder {
    /// Decodes the change `id`. Each batch has [`PowerChangeBatch::CAPACITY`] consecutive ids.
    #[inline]
    fn decode_change(&self, id: usize) -> Option<SamplerReading<u32>> {
        let batch = &self.batches[id / PowerChangeBatch::CAPACITY];
        let change = batch.changes().get(id % PowerChangeBatch::CAPACITY)?;
        // The last change before the start of collection is the initial value.
        let time = self.clock.convert_timestamp(Ticks(change.time.get())).max(self.start_time);
        let quantity = batch.quantity.get();
        let is_voltage =
            matches!(quantity, PowerChangeBatch::CORE_VOLTAGE | PowerChangeBatch::BUS_VOLTAGE);
        is_voltage.then(|| SamplerReading::new(quantity, time, change.value.get()))
    }
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let batches =
        SourceRecords::<PowerChangeBatch>::read(context.directory, context.source, context.damage)?;
    let &ResultDirectory { clock, start_time, .. } = context.directory;
    let decoder = VoltageDecoder { batches, clock, start_time };
    let mut index = ReadingIndex::default();
    for (batch_index, batch) in decoder.batches.iter().enumerate() {
        let first_id = batch_index * PowerChangeBatch::CAPACITY;
        for id in first_id..first_id + batch.changes().len() {
            if let Some(reading) = decoder.decode_change(id) {
                index.add_reading(id, &reading);
            }
        }
    }
    // The batches with an implausible time were omitted when they were read.
    let sampler =
        Sampler::new(context.directory, index, |_| {}, move |id| decoder.decode_change(id));
    Ok(Box::new(VoltageProvider { sampler: sampler.group_by_time() }))
}

impl OutputProvider for VoltageProvider {
    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        vec![self.sampler.create_track(
            view,
            "Voltage Info",
            sort_index::VOLTAGE,
            |sample, sink| {
                let is_core_voltage = sample.unit == u64::from(PowerChangeBatch::CORE_VOLTAGE);
                let name = if is_core_voltage { "Aicore Voltage" } else { "Bus Voltage" };
                emit_counter!(sink, sample.time, [name], "mV" => sample.iter_values().last());
            },
        )]
    }
}
