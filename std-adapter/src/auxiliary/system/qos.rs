//! Bandwidth by quality-of-service class.

use ascprof_core::record::system::bus::QosRecord;
use ascprof_core::time::Ticks;
use smallvec::SmallVec;
use zerocopy::little_endian::U32;

use super::sort_index;
use crate::auxiliary::sampler::{Sampler, SamplerReading};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Result, StringId};
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Column, ColumnKind, Table};
use crate::timeline::{Event, Track};

pub(super) const MAX_CLASS_COUNT: usize = 10;

/// The series of the whole chip, and then of each die.
const SERIES_NAMES: [&str; 3] = ["bandwidth(MB/s)", "die 0", "die 1"];

/// The MB/s of each class, on one die or on the whole chip.
#[derive(Clone, Copy)]
pub(super) struct ClassBandwidths {
    pub die: Option<u8>,
    pub megabytes: [U32; MAX_CLASS_COUNT],
}

pub(super) struct QosProvider {
    sampler: Sampler<ClassBandwidths>,
    class_names: Vec<StringId>,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let clock = context.directory.clock;
    let records = context.read_records()?;
    let sampler = Sampler::from_records(context, records, move |record: &QosRecord| {
        let value = ClassBandwidths { die: None, megabytes: record.bandwidths };
        Some(SamplerReading::new(0u8, clock.convert_timestamp(Ticks(record.time.get())), value))
    });
    Ok(Box::new(QosProvider::new(context, sampler, MAX_CLASS_COUNT)))
}

impl QosProvider {
    /// Creates the outputs of the first `class_count` classes that `sample.json` names.
    pub fn new(
        context: &mut ReaderContext<'_>,
        sampler: Sampler<ClassBandwidths>,
        class_count: usize,
    ) -> Self {
        let mut class_names = Vec::new();
        if let Some(list) = context.directory.settings.get_text("qosEvents")
            && !sampler.is_empty()
        {
            for name in list.split(',').take(class_count) {
                class_names.push(context.linked.strings.intern(&format!("QoS {name}")));
            }
        }
        Self { sampler: sampler.group_by_time(), class_names }
    }
}

impl OutputProvider for QosProvider {
    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let columns = vec![
            Column::new("deviceId", ColumnKind::Integer),
            Column::new("eventName", ColumnKind::Numeric),
            Column::new("bandwidth", ColumnKind::Numeric),
            Column::new("timestampNs", ColumnKind::Time),
            Column::new("dieId", ColumnKind::Numeric),
        ];
        vec![self.sampler.create_table(view, "QOS", columns, |sample, cells| {
            for ClassBandwidths { die, megabytes } in sample.iter_values() {
                for (&name, megabytes) in self.class_names.iter().zip(megabytes) {
                    cells.extend([
                        self.sampler.device.into(),
                        Cell::from_string_id(name),
                        Cell::Integer(i64::from(megabytes.get()) << 20),
                        Cell::Time(sample.time),
                        Cell::Integer(die.map_or(-1, i64::from)),
                    ]);
                }
            }
        })]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        vec![self.sampler.create_track(view, "QoS", sort_index::QOS, |sample, sink| {
            let mut series = [None; SERIES_NAMES.len()];
            for ClassBandwidths { die, megabytes } in sample.iter_values() {
                let series_index = die.map_or(0, |die| usize::from(die) + 1);
                if let Some(values) = series.get_mut(series_index) {
                    *values = Some(megabytes);
                }
            }
            for (class_index, &name) in self.class_names.iter().enumerate() {
                let mut args = SmallVec::<[_; SERIES_NAMES.len()]>::new();
                for (series_name, values) in SERIES_NAMES.into_iter().zip(&series) {
                    if let Some(values) = values {
                        args.push((series_name.into(), values[class_index].get().into()));
                    }
                }
                sink.add_event(&Event::new_counter(&[name.into()], sample.time, &args));
            }
        })]
    }
}
