//! Operator memory: allocations at run time, and the plan of a static graph.

use std::num::NonZeroU32;

use ascprof_core::record::graph::{MemoryApplicationRecord, OpMemoryRecord, StaticOpMemoryRecord};
use ascprof_core::record::host::InfoRecord;
use ascprof_core::time::Nanos;

use crate::auxiliary::arithmetic::{convert_to_kilobytes, create_unsigned_cell};
use crate::auxiliary::{BoxedProvider, NameTable, ReaderContext};
use crate::base::{Map, Result, StringId};
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::schema::database::encode_global_thread_id;
use crate::select::LinkedView;
use crate::table::{Cell, Table, table};

/// The record indices of an allocation and of its release.
struct AllocationLifetime {
    allocation_index: u32,
    release_index: Option<NonZeroU32>,
}

struct OperatorMemoryProvider {
    records: SourceRecords<OpMemoryRecord>,
    lifetimes: Vec<AllocationLifetime>,
    names: NameTable,
    device_names: Map<u32, StringId>,
    allocate_label: StringId,
    release_label: StringId,
    component_label: StringId,
}

pub(crate) fn read_events(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let records = context.read_records::<OpMemoryRecord>()?;
    let names = context.resolve_names(records.iter().map(|record| record.operator_name_hash.get()));
    let strings = &mut context.linked.strings;
    let mut lifetimes = Vec::new();
    let mut live_allocations = Map::default();
    let mut device_names = Map::default();
    for (index, record) in (0..).zip(records.iter()) {
        let device = record.device_id.get();
        device_names
            .entry(device)
            .or_insert_with(|| strings.intern_display(format_args!("NPU:{device}")));
        let key = (record.operator_name_hash, record.address, device);
        if record.size > 0 {
            live_allocations.insert(key, lifetimes.len());
            lifetimes.push(AllocationLifetime { allocation_index: index, release_index: None });
        } else if record.size < 0
            && let Some(lifetime_index) = live_allocations.remove(&key)
        {
            lifetimes[lifetime_index].release_index = NonZeroU32::new(index);
        }
    }
    Ok(Box::new(OperatorMemoryProvider {
        records,
        lifetimes,
        names,
        device_names,
        allocate_label: strings.intern("allocate"),
        release_label: strings.intern("release"),
        component_label: strings.intern("GE"),
    }))
}

/// Returns the time of the host record `record`, or `None` if `view` does not select it.
fn get_selected_time(view: &LinkedView<'_>, record: &impl InfoRecord) -> Option<Nanos> {
    let time = view.linked.dump.primary_directory().clock.convert_timestamp(record.time());
    view.contains_time(None, time).then_some(time)
}

fn create_size_cell(bytes: u64) -> Cell<'static> {
    Cell::Rounded(convert_to_kilobytes(bytes))
}

impl OperatorMemoryProvider {
    fn get_device_name(&self, record: &OpMemoryRecord) -> Option<StringId> {
        self.device_names.get(&record.device_id.get()).copied()
    }
}

impl OutputProvider for OperatorMemoryProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let clock = view.linked.dump.primary_directory().clock;
        let lifetimes = table!("operator_memory", lifetime in &self.lifetimes, {
            let allocation = &self.records[lifetime.allocation_index as usize];
            let Some(time) = get_selected_time(view, allocation) else { return };
            let release = lifetime.release_index.map(|index| &self.records[index.get() as usize]);
            let ticks = release.map_or(0, |release| release.time().duration_since(allocation.time()));
            let allocated_at_release = release.map_or(0, |release| release.total_allocated.get());
            let reserved_at_release = release.map_or(0, |release| release.total_reserved.get());
        }
            "Device_id": Integer = allocation.device_id.get(),
            "Name": Text = self.names.get(allocation.operator_name_hash),
            "Size(KB)": Real = create_size_cell(allocation.size.get().unsigned_abs()),
            "Allocation Time(us)": Time = time,
            "Duration(us)": Duration = Cell::Duration(clock.convert_duration(ticks)),
            "Allocation Total Allocated(KB)": Real = create_size_cell(allocation.total_allocated.get()),
            "Allocation Total Reserved(KB)": Real = create_size_cell(allocation.total_reserved.get()),
            "Release Total Allocated(KB)": Real = create_size_cell(allocated_at_release),
            "Release Total Reserved(KB)": Real = create_size_cell(reserved_at_release),
            "Device": Text = self.get_device_name(allocation),
        );
        let totals = table!("memory_record", record in &self.records, {
            let Some(time) = get_selected_time(view, record) else { return };
        }
            "Device_id": Integer = record.device_id.get(),
            "Component": Text = "GE",
            "Timestamp(us)": Time = time,
            "Total Allocated(KB)": Real = create_size_cell(record.total_allocated.get()),
            "Total Reserved(KB)": Real = create_size_cell(record.total_reserved.get()),
            "Device": Text = self.get_device_name(record),
        );
        vec![lifetimes, totals]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let pid = view.linked.dump.pid();
        let start_time = view.linked.dump.primary_directory().start_time;
        vec![table!("NPU_OP_MEM", record in &self.records, {
            let Some(time) = get_selected_time(view, record) else { return };
            if time < start_time {
                return;
            }
            let event_type = if record.size < 0 { self.release_label } else { self.allocate_label };
        }
            "operatorName": Integer = Cell::from_string_id(self.names.get(record.operator_name_hash)),
            "addr": Integer = record.address.get(),
            "type": Integer = Cell::from_string_id(event_type),
            "size": Integer = record.size.get().unsigned_abs(),
            "timestampNs": Time = time,
            "globalTid": Integer = encode_global_thread_id(pid, record.thread_id()),
            "totalAllocate": Numeric = create_unsigned_cell(record.total_allocated.get()),
            "totalReserve": Numeric = create_unsigned_cell(record.total_reserved.get()),
            "component": Integer = Cell::from_string_id(self.component_label),
            "deviceId": Integer = record.device_id.get(),
        )]
    }
}

struct StaticMemoryProvider {
    records: SourceRecords<StaticOpMemoryRecord>,
    names: NameTable,
}

pub(crate) fn read_static_plan(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let records = context.read_records::<StaticOpMemoryRecord>()?;
    let hashes = records
        .iter()
        .flat_map(|record| [record.operator_name_hash.get(), record.model_name_hash.get()]);
    let names = context.resolve_names(hashes);
    Ok(Box::new(StaticMemoryProvider { records, names }))
}

impl OutputProvider for StaticMemoryProvider {
    fn declare_summaries<'a>(&'a self, _: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        /// The exported end index of memory that is never released. Records store one less.
        const NEVER_RELEASED: u64 = u32::MAX as u64;
        vec![table!("static_op_mem", record in &self.records, {
            let name = Cell::from(self.names.get(record.operator_name_hash));
            let end_index = record.last_node.get();
        }
            "Device_id": Text = "host",
            "Op Name": Text = if record.operator_name_hash == 0 { Cell::Static("TOTAL") } else { name },
            "Model Name": Text = self.names.get(record.model_name_hash),
            "Graph ID": Integer = record.graph_id.get(),
            "Node Index Start": Integer = record.first_node.get(),
            "Node Index End": Integer = if end_index == NEVER_RELEASED - 1 { NEVER_RELEASED } else { end_index },
            "Size(KB)": Real = convert_to_kilobytes(record.size.get()),
        )]
    }
}

struct MemoryRequestProvider {
    records: SourceRecords<MemoryApplicationRecord>,
    names: NameTable,
}

pub(crate) fn read_requests(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let records = context.read_records::<MemoryApplicationRecord>()?;
    let names =
        context.resolve_names(records.iter().map(|request| request.operator_name_hash.get()));
    Ok(Box::new(MemoryRequestProvider { records, names }))
}

impl OutputProvider for MemoryRequestProvider {
    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![table!("MemoryApplication", request in &self.records, {
            let Some(time) = get_selected_time(view, request) else { return };
        }
            "thread_id": Integer = request.thread_id(),
            "timestamp": Time = time,
            "op_name": Text = self.names.get(request.operator_name_hash),
            "ptr": Integer = request.address.get(),
            "memory_size": Integer = request.size.get(),
            "total_memory_size": Integer = request.total_size.get(),
            "used_memory_size": Integer = request.used_size.get(),
            "device_type": Integer = request.device_type,
            "device_id": Integer = request.device_id,
        )]
    }
}
