//! Reads the allocations and releases of PyTorch's allocators and of the graph engine.

use ascprof_core::record::graph::OpMemoryRecord;
use ascprof_core::record::host::InfoRecord;
use ascprof_core::record::torch::MemoryUsageRecord;
use ascprof_core::time::Nanos;

use super::reader::FrameworkReader;
use crate::base::damage::DamageCollector;
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::{Result, StringId, Strings};
use crate::dump::{Dump, NameDictionary, SourceRecords};
use crate::source;

/// The allocator, or the sum of allocators, that a total refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MemoryComponent {
    Tensors,
    Workspaces,
    Graphs,
    TensorsAndGraphs,
}

/// torch_npu's name of each [`MemoryComponent`].
pub(super) const COMPONENT_NAMES: [&str; 4] = ["PTA", "WORKSPACE", "GE", "PTA+GE"];

/// The totals of a component after an allocation or a release.
#[derive(Clone, Copy, Debug)]
pub(super) struct MemoryTotals {
    pub time: Nanos,
    pub component: MemoryComponent,
    pub device_id: u16,
    pub allocated_bytes: i64,
    pub reserved_bytes: i64,
    pub active_bytes: Option<i64>,
    pub stream_pointer: Option<i64>,
}

/// An allocation or a release: the compact form of [`MemoryTotals`].
#[derive(Clone, Copy, Debug)]
pub(super) struct MemoryEvent {
    pub time: Nanos,
    pub component: MemoryComponent,
    pub device_id: u16,
    allocated_bytes: i64,
    reserved_bytes: i64,
    /// The graph engine reports neither this field nor `stream_pointer`.
    active_bytes: i64,
    stream_pointer: i64,
    /// The latest event of the other component of [`MemoryComponent::TensorsAndGraphs`].
    pub counterpart: Option<Id<MemoryEvent>>,
}

impl MemoryEvent {
    #[inline]
    pub fn get_totals(&self) -> MemoryTotals {
        let is_torch_allocator = self.component != MemoryComponent::Graphs;
        MemoryTotals {
            time: self.time,
            component: self.component,
            device_id: self.device_id,
            allocated_bytes: self.allocated_bytes,
            reserved_bytes: self.reserved_bytes,
            active_bytes: is_torch_allocator.then_some(self.active_bytes),
            stream_pointer: is_torch_allocator.then_some(self.stream_pointer),
        }
    }
}

/// A [`MemoryEvent`] with the fields that identify its block.
pub(super) struct UnlinkedMemoryEvent {
    pub event: MemoryEvent,
    pub size: i64,
    pub address: u64,
    pub requester: MemoryRequester,
    /// As in [`MemoryUsageRecord`]. `None` for a user-defined allocator, whose blocks are not tracked.
    pub event_type: Option<u8>,
}

#[derive(Clone, Copy)]
pub(super) enum MemoryRequester {
    Thread(u32),
    GraphOperator(StringId),
}

/// Reads the events of PyTorch's NPU allocators.
pub(super) fn read_allocator_events(
    reader: &FrameworkReader<'_>,
    dump: &Dump,
) -> Result<Vec<UnlinkedMemoryEvent>> {
    // PyTorch numbers only the devices that are visible to its process.
    let sole_device_id = if let [directory] = dump.devices() { directory.device_id } else { None };
    let mut events = Vec::with_capacity(reader.estimate_record_count::<MemoryUsageRecord>());
    reader.visit_timed_records(|record: &MemoryUsageRecord, _| {
        if record.device_type != MemoryUsageRecord::NPU {
            return;
        }
        let component = if record.component == MemoryUsageRecord::WORKSPACE {
            MemoryComponent::Workspaces
        } else {
            MemoryComponent::Tensors
        };
        events.push_compact(UnlinkedMemoryEvent {
            event: MemoryEvent {
                time: reader.convert_ticks(record.time),
                component,
                device_id: sole_device_id.unwrap_or(record.device_id.cast_unsigned().into()),
                allocated_bytes: record.total_allocated.get(),
                reserved_bytes: record.total_reserved.get(),
                active_bytes: record.total_active.get(),
                stream_pointer: record.stream_id.get(),
                counterpart: None,
            },
            size: record.size.get(),
            address: record.address.get(),
            requester: MemoryRequester::Thread(record.thread_id.get() as u32),
            event_type: (record.allocator == 0).then_some(record.event_type),
        });
    })?;
    Ok(events)
}

/// Reads the events of the graph engine from the host directory of `dump`.
pub(super) fn read_graph_events(
    dump: &Dump,
    dictionary: &NameDictionary,
    strings: &mut Strings,
    damage: &DamageCollector,
) -> Result<Vec<UnlinkedMemoryEvent>> {
    let source = &source::graph::OP_MEMORY;
    let Some(host) = dump.host().filter(|host| host.has_source(source)) else {
        return Ok(Vec::new());
    };
    let records = SourceRecords::<OpMemoryRecord>::read(host, source, damage)?;
    let mut events = Vec::new();
    for record in records.iter() {
        let name = dictionary.intern_name(record.operator_name_hash.get(), strings);
        let prefixed_name = strings.intern(&format!("cann::{}", &strings[name]));
        events.push(UnlinkedMemoryEvent {
            event: MemoryEvent {
                time: host.clock.convert_timestamp(record.time()),
                component: MemoryComponent::Graphs,
                device_id: record.device_id.get() as u16,
                allocated_bytes: record.total_allocated.get().cast_signed(),
                reserved_bytes: record.total_reserved.get().cast_signed(),
                active_bytes: 0,
                stream_pointer: 0,
                counterpart: None,
            },
            size: record.size.get(),
            address: record.address.get(),
            requester: MemoryRequester::GraphOperator(prefixed_name),
            event_type: Some(if record.size > 0 {
                MemoryUsageRecord::ALLOCATE
            } else {
                MemoryUsageRecord::FREE
            }),
        });
    }
    Ok(events)
}
