//! The readings of a periodic sampler, sorted by unit and time, and decoded on demand.
//!
//! Only one id is stored for each reading: the index of its record or the offset of its line.

mod index;
mod mean;
mod text;

use std::borrow::Cow;
use std::iter;
use std::ops::{Deref, Range};
use std::sync::Arc;

use ascprof_core::frame::Record;
use ascprof_core::time::Nanos;

pub(super) use self::index::ReadingIndex;
use self::index::{SAME_TIME_FLAG, UnitRange};
use self::mean::MeanAccumulator;
pub(super) use self::mean::compute_means;
use super::ReaderContext;
use super::arithmetic::{divide_or_zero, get_elapsed_seconds};
use crate::base::damage::Loss;
use crate::dump::{ResultDirectory, SourceRecords};
use crate::select::LinkedView;
use crate::table::{Cell, Column, Table};
use crate::timeline::{Process, Sink, Track};

/// The number of readings decoded together. A sample's neighbours are then already decoded, and
/// the cache misses of scattered records overlap.
const BATCH_SIZE: usize = 128;

/// The content of one record or line.
pub(super) struct SamplerReading<V> {
    /// The stack, port, die or module. The readings of a unit form one series.
    pub unit: u64,
    pub time: Nanos,
    pub value: V,
}

impl<V> SamplerReading<V> {
    pub fn new(unit: impl Into<u64>, time: Nanos, value: V) -> Self {
        Self { unit: unit.into(), time, value }
    }
}

/// Decodes readings by id.
trait ReadingDecoder<V>: Send + Sync {
    fn decode_reading(&self, id: u32) -> Option<SamplerReading<V>>;

    fn decode_batch(&self, ids: &[u32]) -> Vec<SamplerReading<V>> {
        let mut readings = Vec::with_capacity(ids.len());
        readings.extend(ids.iter().map_while(|&id| self.decode_reading(id)));
        readings
    }
}

impl<V, F: Fn(usize) -> Option<SamplerReading<V>> + Send + Sync> ReadingDecoder<V> for F {
    #[inline]
    fn decode_reading(&self, id: u32) -> Option<SamplerReading<V>> {
        self((id & !SAME_TIME_FLAG) as usize)
    }
}

/// The readings of one sampler on one device.
pub(super) struct Sampler<V> {
    pub device: Option<u16>,
    /// The range of each unit in `sorted_ids`.
    pub units: Vec<UnitRange>,
    /// The ids of the readings, sorted by unit and then by time.
    sorted_ids: Vec<u32>,
    /// Earlier samples are never selected.
    start_time: Nanos,
    is_grouped: bool,
    decoder: Box<dyn ReadingDecoder<V>>,
}

impl<V> Sampler<V> {
    /// Creates a sampler of the readings in `index`, which `decode` decodes by id. Omits those with
    /// an implausible time, and passes their ids to `report_implausible`.
    pub fn new(
        directory: &ResultDirectory,
        index: ReadingIndex,
        report_implausible: impl FnMut(usize),
        decode: impl Fn(usize) -> Option<SamplerReading<V>> + Send + Sync + 'static,
    ) -> Self {
        let (sorted_ids, units) = index.into_sorted_ids(
            &directory.period,
            |id| Some(decode(id as usize)?.time),
            report_implausible,
        );
        Self {
            device: directory.device_id,
            units,
            sorted_ids,
            start_time: directory.start_time,
            is_grouped: false,
            decoder: Box::new(decode),
        }
    }

    /// Creates a sampler of the `records` that `decode` accepts.
    pub fn from_records<R: Record + Send + Sync + 'static>(
        context: &ReaderContext<'_>,
        records: impl Into<Arc<SourceRecords<R>>>,
        decode: impl Fn(&R) -> Option<SamplerReading<V>> + Send + Sync + 'static,
    ) -> Self {
        let records = records.into();
        let mut index = ReadingIndex::default();
        // Internal iteration compiles to one tight loop for each slice; a `for` loop does not.
        records.iter().enumerate().for_each(|(id, record)| {
            if let Some(reading) = decode(record) {
                index.add_reading(id, &reading);
            }
        });
        let located_records = Arc::clone(&records);
        Self::new(
            context.directory,
            index,
            |id| located_records.report_loss(context.damage, id, Loss::ImplausibleTimestamps),
            move |id| decode(&records[id]),
        )
    }

    /// Merges readings with the same unit and time into one sample. See [`Sample::iter_values`].
    pub fn group_by_time(self) -> Self {
        Self { is_grouped: true, ..self }
    }

    /// Includes the samples that precede the start of collection.
    pub fn include_early_samples(self) -> Self {
        Self { start_time: Nanos(i64::MIN), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.sorted_ids.is_empty()
    }

    /// The range that covers the readings of all units.
    pub fn full_range(&self) -> Range<usize> {
        0..self.sorted_ids.len()
    }

    #[inline]
    fn is_sample_start(&self, id: u32) -> bool {
        !self.is_grouped || id & SAME_TIME_FLAG == 0
    }

    #[inline]
    fn is_selected(&self, view: &LinkedView<'_>, time: Nanos) -> bool {
        time >= self.start_time && view.contains_time(self.device, time)
    }

    /// Calls `visit` with each selected sample that starts in `range`.
    pub fn for_each_sample(
        &self,
        view: &LinkedView<'_>,
        range: Range<usize>,
        mut visit: impl FnMut(&Sample<'_, V>),
    ) {
        for start in range.clone().step_by(BATCH_SIZE) {
            // The batch includes the preceding reading, for `Sample::previous`.
            let batch_start = start.saturating_sub(1);
            let batch_end = range.end.min(start + BATCH_SIZE);
            let batch = self.decoder.decode_batch(&self.sorted_ids[batch_start..batch_end]);
            let ids = &self.sorted_ids[batch_start..];
            for index in start - batch_start..batch.len() {
                if self.is_sample_start(ids[index]) && self.is_selected(view, batch[index].time) {
                    visit(&Sample { decoder: &*self.decoder, ids, batch: &batch, index });
                }
            }
        }
    }

    /// Iterates over the first reading of each selected sample in `range`. It decodes one reading
    /// at a time, so use [`Self::for_each_sample`] to visit more than a few.
    pub fn iter_selected(
        &self,
        view: &LinkedView<'_>,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = SamplerReading<V>> {
        let ids = self.sorted_ids[range].iter().filter(|&&id| self.is_sample_start(id));
        let readings = ids.filter_map(|&id| self.decoder.decode_reading(id));
        readings.filter(|reading| self.is_selected(view, reading.time))
    }

    fn find_unit_range(&self, unit: u64) -> Option<Range<usize>> {
        let (_, range) = self.units.iter().find(|(candidate, _)| *candidate == unit)?;
        Some(range.clone())
    }

    /// Returns the two consecutive readings of `unit` whose interval ends at the time of `sample`.
    pub fn find_concurrent_interval(
        &self,
        sample: &Sample<'_, V>,
        unit: u64,
    ) -> Option<[SamplerReading<V>; 2]> {
        let ids = &self.sorted_ids[self.find_unit_range(unit)?];
        // Units that are sampled together have the reading at the same index of their ranges.
        let sorted_index = self.sorted_ids.len() - sample.ids.len() + sample.index;
        let likely_index = sorted_index - self.find_unit_range(sample.unit)?.start;
        self.decode_interval(ids, likely_index, sample.time).or_else(|| {
            let index = ids.partition_point(|&id| {
                self.decoder.decode_reading(id).is_some_and(|reading| reading.time < sample.time)
            });
            self.decode_interval(ids, index, sample.time)
        })
    }

    /// Decodes `ids[index - 1]` and `ids[index]` if they form an interval that ends at `end_time`.
    fn decode_interval(
        &self,
        ids: &[u32],
        index: usize,
        end_time: Nanos,
    ) -> Option<[SamplerReading<V>; 2]> {
        let previous = self.decoder.decode_reading(*ids.get(index.checked_sub(1)?)?)?;
        let current = self.decoder.decode_reading(*ids.get(index)?)?;
        (previous.time < current.time && current.time == end_time).then_some([previous, current])
    }

    /// Returns the means of `get_values` over the selected samples, for each unit that has values.
    pub fn compute_unit_means<const N: usize>(
        &self,
        view: &LinkedView<'_>,
        mut get_values: impl FnMut(&Sample<'_, V>) -> Option<[f64; N]>,
    ) -> Vec<(u64, [f64; N])> {
        let mut unit_means = Vec::new();
        for (unit, range) in &self.units {
            let mut accumulator = MeanAccumulator::EMPTY;
            self.for_each_sample(view, range.clone(), |sample| {
                if let Some(values) = get_values(sample) {
                    accumulator.add_row(values);
                }
            });
            if let Some(means) = accumulator.into_means() {
                unit_means.push((*unit, means));
            }
        }
        unit_means
    }

    /// Visits the batch of `range` that starts at `index`, if one does. Tables and tracks request
    /// one index at a time, and the first index of a batch produces the output of all of it.
    #[inline]
    fn visit_batch(
        &self,
        view: &LinkedView<'_>,
        index: usize,
        range: &Range<usize>,
        visit: impl FnMut(&Sample<'_, V>),
    ) {
        if (index - range.start).is_multiple_of(BATCH_SIZE) {
            self.for_each_sample(view, index..range.end.min(index + BATCH_SIZE), visit);
        }
    }

    /// Creates a table to which `append_rows` appends complete rows for each selected sample.
    pub fn create_table<'a>(
        &'a self,
        view: &'a LinkedView<'_>,
        name: impl Into<Cow<'static, str>>,
        columns: Vec<Column>,
        append_rows: impl Fn(&Sample<'_, V>, &mut Vec<Cell<'a>>) + Send + Sync + 'a,
    ) -> Table<'a> {
        Table::new(name, columns, self.sorted_ids.len(), move |index, cells| {
            self.visit_batch(view, index, &self.full_range(), |sample| append_rows(sample, cells))
        })
    }

    /// Creates a track of the counters that `emit_events` emits for each selected sample.
    pub fn create_track<'a>(
        &'a self,
        view: &'a LinkedView<'_>,
        name: &'static str,
        sort_index: u32,
        emit_events: impl Fn(&Sample<'_, V>, &mut dyn Sink) + Send + Sync + 'a,
    ) -> Track<'a> {
        let process = Process::new(view.linked.dump.pid(), name, sort_index, self.device);
        self.create_range_track(view, process, self.full_range(), emit_events)
    }

    /// Like [`Self::create_track`], for the samples in `range`.
    pub fn create_range_track<'a>(
        &'a self,
        view: &'a LinkedView<'_>,
        process: Process<'a>,
        range: Range<usize>,
        emit_events: impl Fn(&Sample<'_, V>, &mut dyn Sink) + Send + Sync + 'a,
    ) -> Track<'a> {
        Track::from_indices(process, Vec::new(), range.len(), move |index, sink| {
            self.visit_batch(view, range.start + index, &range, |sample| emit_events(sample, sink));
        })
    }
}

/// A reading with access to its neighbours.
pub(super) struct Sample<'a, V> {
    decoder: &'a dyn ReadingDecoder<V>,
    /// The sampler's sorted ids, from the first reading of `batch` to the end.
    ids: &'a [u32],
    batch: &'a [SamplerReading<V>],
    /// The index of the reading in `batch` and in `ids`.
    index: usize,
}

impl<V> Deref for Sample<'_, V> {
    type Target = SamplerReading<V>;

    #[inline]
    fn deref(&self) -> &SamplerReading<V> {
        &self.batch[self.index]
    }
}

impl<V> Sample<'_, V> {
    /// The preceding reading of the same unit, whether or not it is selected.
    #[inline]
    pub fn previous(&self) -> Option<&SamplerReading<V>> {
        self.batch[..self.index].last().filter(|previous| previous.unit == self.unit)
    }

    /// Returns the seconds since the unit's previous reading, or since `origin` if it has none.
    #[inline]
    pub fn get_interval_seconds(&self, origin: Nanos) -> f64 {
        get_elapsed_seconds(self.previous().map_or(origin, |previous| previous.time), self.time)
    }

    /// Divides `amount` by the seconds since the unit's previous reading. Returns 0 if it has none.
    #[inline]
    pub fn compute_rate(&self, amount: f64) -> f64 {
        divide_or_zero(amount, self.get_interval_seconds(self.time))
    }

    /// Iterates over the values of all readings of a [grouped](Sampler::group_by_time) sample.
    pub fn iter_values(&self) -> impl Iterator<Item = V>
    where
        V: Copy,
    {
        let next_index = self.index + 1;
        let ids = self.ids[next_index..].iter().take_while(|&id| id & SAME_TIME_FLAG != 0);
        let other_values =
            (next_index..).zip(ids).filter_map(|(index, &id)| match self.batch.get(index) {
                Some(reading) => Some(reading.value),
                None => Some(self.decoder.decode_reading(id)?.value),
            });
        iter::once(self.value).chain(other_values)
    }
}

/// Declares a table with one row for each selected sample, like `table!`.
macro_rules! sample_table {
    ($name:expr, $sample:ident in $sampler:expr, $view:expr, { $($setup:tt)* } $($column:literal: $kind:ident = $value:expr,)*) => {{
        let columns = vec![$($crate::table::Column::new($column, $crate::table::ColumnKind::$kind)),*];
        $sampler.create_table($view, $name, columns, move |$sample, cells| {
            $($setup)*
            cells.extend_from_slice(&[$($crate::table::Cell::from($value)),*]);
        })
    }};
}
pub(super) use sample_table;

/// Emits one counter event to `$sink`, given the parts of its name and the value of each series.
macro_rules! emit_counter {
    ($sink:expr, $time:expr, [$($name_part:expr),*], $($series:expr => $value:expr),* $(,)?) => {{
        use $crate::table::Cell;
        $sink.add_event(&$crate::timeline::Event::new_counter(
            &[$(Cell::from($name_part)),*],
            $time,
            &[$((Cell::from($series), Cell::from($value))),*],
        ))
    }};
}
pub(super) use emit_counter;
