//! The memory usage of the device, of the application, and of each CANN module.

use ascprof_core::record::system::memory::{ModuleMemoryRecord, NpuMemoryRecord};
use ascprof_core::time::Ticks;

use super::{get_time_origin, has_v2_layout, sort_index};
use crate::auxiliary::arithmetic::{add_micros, convert_to_kilobytes, create_unsigned_cell};
use crate::auxiliary::sampler::{Sampler, SamplerReading, emit_counter, sample_table};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Result, StringId};
use crate::schema::OutputProvider;
use crate::schema::database::constants::MODULES;
use crate::select::LinkedView;
use crate::table::{Cell, Table};
use crate::timeline::Track;

/// The names of [`NpuMemoryRecord::scope`] in the summary and the timeline.
const OWNER_NAMES: [&str; 2] = ["APP", "Device"];

struct MemoryUsageProvider {
    /// The bytes of DDR, of HBM, and their sum. A unit is an index in [`OWNER_NAMES`].
    sampler: Sampler<[u64; 3]>,
    /// The names of the owners in the database.
    owner_labels: [StringId; 2],
}

pub(crate) fn read_usage(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let origin = get_time_origin(context.directory);
    let is_v2 = has_v2_layout(context.directory);
    let records = context.read_records()?;
    let sampler = Sampler::from_records(context, records, move |record: &NpuMemoryRecord| {
        let micros =
            if is_v2 { record.time_micros_v2.get() } else { record.time_micros.get().into() };
        let ddr = record.ddr_bytes.get();
        let hbm = record.hbm_bytes.get();
        let bytes = [ddr, hbm, ddr.saturating_add(hbm)];
        Some(SamplerReading::new(record.scope != 0, add_micros(origin, micros), bytes))
    });
    let owner_labels = ["app", "device"].map(|name| context.linked.strings.intern(name));
    Ok(Box::new(MemoryUsageProvider { sampler, owner_labels }))
}

impl OutputProvider for MemoryUsageProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("npu_mem", sample in self.sampler, view, {
            let [ddr, hbm, total] = sample.value.map(|bytes| bytes / 1024);
        }
            "Device_id": Integer = self.sampler.device,
            "event": Text = OWNER_NAMES[sample.unit as usize],
            "ddr(KB)": Integer = ddr,
            "hbm(KB)": Integer = hbm,
            "memory(KB)": Integer = total,
            "timestamp(us)": Time = sample.time,
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("NPU_MEM", sample in self.sampler, view, {
            let [ddr, hbm, _] = sample.value;
        }
            "type": Integer = Cell::from_string_id(self.owner_labels[sample.unit as usize]),
            "ddr": Numeric = create_unsigned_cell(ddr),
            "hbm": Numeric = create_unsigned_cell(hbm),
            "timestampNs": Time = sample.time,
            "deviceId": Integer = self.sampler.device,
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        vec![self.sampler.create_track(view, "NPU MEM", sort_index::MEMORY, |sample, sink| {
            let owner = OWNER_NAMES[sample.unit as usize];
            for (name, bytes) in ["/DDR", "/HBM", "/Memory"].into_iter().zip(sample.value) {
                let kilobytes = Cell::Rounded(convert_to_kilobytes(bytes));
                emit_counter!(sink, sample.time, [owner, name], "KB" => kilobytes);
            }
        })]
    }
}

/// The modules that the driver numbers differently from `ENUM_MODULE`: the id in a record, the id in
/// that table, and the driver's name.
const RENUMBERED_MODULES: [(u32, u32, &str); 2] = [(75, 76, "MBUFF"), (76, 77, "CUSTOM_SCHE")];

/// Returns the id in `ENUM_MODULE` and the name of the module that a record calls `driver_id`.
fn identify_module(driver_id: u32) -> (u32, Option<&'static str>) {
    if let Some(&(_, enum_id, name)) = RENUMBERED_MODULES.iter().find(|(id, ..)| *id == driver_id) {
        return (enum_id, Some(name));
    }
    let index = MODULES.binary_search_by_key(&driver_id, |&(id, _)| id).ok();
    (driver_id, index.map(|index| MODULES[index].1))
}

struct ModuleMemoryProvider {
    /// The reserved bytes, or -1 if the counter underflowed. A unit is a module.
    sampler: Sampler<i64>,
    device_name: StringId,
}

pub(crate) fn read_module_usage(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let clock = context.directory.host_clock;
    let records = context.read_records()?;
    let sampler = Sampler::from_records(context, records, move |record: &ModuleMemoryRecord| {
        let bytes = record.reserved_bytes.get().try_into().unwrap_or(-1);
        Some(SamplerReading::new(
            record.module_id.get(),
            clock.convert_timestamp(Ticks(record.time.get())),
            bytes,
        ))
    });
    let device_id = context.directory.device_id.unwrap_or_default();
    let device_name = context.linked.strings.intern(&format!("NPU:{device_id}"));
    Ok(Box::new(ModuleMemoryProvider { sampler, device_name }))
}

impl OutputProvider for ModuleMemoryProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("npu_module_mem", sample in self.sampler, view, {
            let (module_id, name) = identify_module(sample.unit as u32);
        }
            "Device_id": Integer = self.sampler.device,
            "Component": Text = Cell::from_code(name, module_id),
            "Timestamp(us)": Time = sample.time,
            "Total Reserved(KB)": Integer = sample.value.div_euclid(1024),
            "Device": Text = self.device_name,
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![sample_table!("NPU_MODULE_MEM", sample in self.sampler, view, {
            let (module_id, _) = identify_module(sample.unit as u32);
        }
            "moduleId": Integer = module_id,
            "timestampNs": Time = sample.time,
            "totalReserved": Numeric = sample.value,
            "deviceId": Integer = self.sampler.device,
        )]
    }
}
