//! The load of the DVPP engines, which decode, encode and scale images.

use ascprof_core::time::Nanos;

use super::sort_index;
use crate::auxiliary::arithmetic::add_nanos;
use crate::auxiliary::sampler::{Sampler, SamplerReading, emit_counter};
use crate::auxiliary::text::FieldParser;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Table, table};
use crate::timeline::{Process, Track};

const ENGINE_TYPES: [&str; 7] = ["VDEC", "JPEGD", "PNGD", "JPEGE", "VPC", "VENC", "SCD"];
/// Each DVPP has this many sort indices, of which each engine type uses one.
const SORT_INDICES_PER_DVPP: u32 = 8;
const MAX_DVPP_COUNT: u64 = 32;
const MAX_ENGINE_COUNT: u64 = 256;
/// The number of fields that follow the time and the optional DVPP id.
const FIELD_COUNT: usize = 10;

#[derive(Clone, Copy)]
struct EngineLoad {
    micros: f64,
    frame_count: f64,
    utilization_percent: f64,
}

impl EngineLoad {
    #[inline]
    fn parse(fields: &mut FieldParser<'_>) -> Option<Self> {
        Some(Self {
            micros: fields.parse_float()?,
            frame_count: fields.parse_float()?,
            utilization_percent: fields.parse_float()?,
        })
    }
}

struct EngineSample {
    /// The load since the engine started.
    total: EngineLoad,
    /// The load in this interval.
    current: EngineLoad,
    last_job_micros: f64,
    last_job_frame_count: f64,
}

struct DvppProvider {
    /// See [`unpack_unit`].
    sampler: Sampler<EngineSample>,
}

/// Returns the DVPP id, the engine type and the engine id, which are the low bytes of `unit`.
fn unpack_unit(unit: u64) -> (u8, u8, u8) {
    let [.., dvpp_id, engine_type, engine_id] = unit.to_be_bytes();
    (dvpp_id, engine_type, engine_id)
}

#[inline]
fn parse_line(mut fields: FieldParser<'_>, boot: Nanos) -> Option<SamplerReading<EngineSample>> {
    let time = add_nanos(boot, fields.parse_nanos()?);
    // The Ascend 310 has one DVPP, and omits its id.
    let has_dvpp_id = fields.clone().nth(FIELD_COUNT).is_some();
    let [dvpp_id] = if has_dvpp_id { fields.parse_integers()? } else { [0u64] };
    let [engine_type, engine_id]: [u64; 2] = fields.parse_integers()?;
    let value = EngineSample {
        total: EngineLoad::parse(&mut fields)?,
        current: EngineLoad::parse(&mut fields)?,
        last_job_micros: fields.parse_float()?,
        last_job_frame_count: fields.parse_float()?,
    };
    let is_valid = dvpp_id < MAX_DVPP_COUNT
        && engine_type < ENGINE_TYPES.len() as u64
        && engine_id < MAX_ENGINE_COUNT;
    is_valid.then(|| SamplerReading::new(dvpp_id << 16 | engine_type << 8 | engine_id, time, value))
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let boot = context.directory.boot_time;
    let sampler = Sampler::from_lines(context, move |fields| parse_line(fields, boot))?;
    Ok(Box::new(DvppProvider { sampler }))
}

impl OutputProvider for DvppProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let mut rows = Vec::new();
        for (unit, range) in &self.sampler.units {
            let readings = self.sampler.iter_selected(view, range.clone());
            let mut loads = readings.map(|reading| reading.value.total);
            if let Some(first) = loads.next() {
                rows.push((unpack_unit(*unit), first, loads.next_back().unwrap_or(first)));
            }
        }
        vec![table!("dvpp", &((dvpp_id, engine_type, engine_id), first, last) in rows, {}
            "Device_id": Integer = self.sampler.device,
            "Dvpp Id": Integer = dvpp_id,
            "Engine Type": Text = ENGINE_TYPES[usize::from(engine_type)],
            "Engine ID": Integer = engine_id,
            "All Time(us)": Real = last.micros - first.micros,
            "All Frame": Real = last.frame_count - first.frame_count,
            "All Utilization(%)": Real = last.utilization_percent,
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let mut tracks = Vec::new();
        for (unit, range) in &self.sampler.units {
            let (dvpp_id, engine_type, engine_id) = unpack_unit(*unit);
            let name = format!("DVPP/{dvpp_id}/{}", ENGINE_TYPES[usize::from(engine_type)]);
            let first_index = sort_index::DVPP + u32::from(dvpp_id) * SORT_INDICES_PER_DVPP;
            let index = first_index + u32::from(engine_type);
            let process = Process::new(view.linked.dump.pid(), name, index, self.sampler.device);
            let range = range.clone();
            tracks.push(self.sampler.create_range_track(
                view,
                process,
                range,
                move |sample, sink| {
                    let engine = &sample.value;
                    emit_counter!(sink, sample.time, ["Engine_", engine_id, "/frame"],
                        "proc_time" => engine.current.micros,
                        "last_time" => engine.last_job_micros,
                        "proc_frame" => engine.current.frame_count,
                        "last_frame" => engine.last_job_frame_count,
                    );
                    emit_counter!(sink, sample.time, ["Engine_", engine_id, "/utilization"],
                        "proc_utilization" => engine.current.utilization_percent,
                        "all_utilization" => engine.total.utilization_percent,
                    );
                },
            ));
        }
        tracks
    }
}
