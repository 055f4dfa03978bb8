//! Links memory events into blocks, and computes the rows of the memory tables.

use ascprof_core::record::torch::MemoryUsageRecord;
use ascprof_core::time::Nanos;

use super::memory_events::{
    COMPONENT_NAMES, MemoryComponent, MemoryEvent, MemoryRequester, MemoryTotals,
    UnlinkedMemoryEvent,
};
use super::operator_index::{OperatorFinder, OperatorIndex};
use super::ranges::{RangeTable, TorchRange};
use super::selection::TorchSelection;
use crate::base::id::Id;
use crate::base::{Map, StringId, Strings};
use crate::dataset::is_dispatcher_operator;
use crate::dump::Dump;
use crate::table::Cell;

/// Each event has a row for the totals of its component, and one for the combined totals.
const ROWS_PER_EVENT: usize = 2;

/// An allocated block and the events that refer to it.
#[derive(Debug)]
pub(super) struct MemoryBlock {
    /// The name of the operator or range that allocated the block.
    pub owner: Option<StringId>,
    pub size: i64,
    allocation: Id<MemoryEvent>,
    release: Option<Id<MemoryEvent>>,
    /// The event at which the block becomes reusable.
    active_release: Option<Id<MemoryEvent>>,
}

/// The resolved events of a [`MemoryBlock`].
pub(super) struct BlockLifetime {
    pub allocation_totals: MemoryTotals,
    pub release_time: Option<Nanos>,
    pub active_release_time: Option<Nanos>,
    /// The totals after the release, or else after the active release.
    pub release_totals: Option<MemoryTotals>,
}

impl BlockLifetime {
    /// Returns the duration from the allocation to `end_time`.
    #[inline]
    pub fn create_duration_cell(&self, end_time: Option<Nanos>) -> Option<Cell<'static>> {
        end_time
            .map(|end_time| Cell::Duration(end_time.duration_since(self.allocation_totals.time)))
    }
}

/// The NPU memory of PyTorch's allocators and of the graph engine.
#[derive(Debug)]
pub(super) struct TorchMemory {
    /// Sorted by time.
    pub events: Vec<MemoryEvent>,
    pub blocks: Vec<MemoryBlock>,
    /// Indexed by [`MemoryComponent`].
    pub component_names: [StringId; 4],
    pub device_names: Map<u16, StringId>,
}

impl TorchMemory {
    pub fn link(
        mut unlinked_events: Vec<UnlinkedMemoryEvent>,
        operator_index: &OperatorIndex<'_>,
        dump: &Dump,
        strings: &mut Strings,
    ) -> Self {
        if !unlinked_events.is_sorted_by_key(|unlinked| unlinked.event.time) {
            unlinked_events.sort_by_cached_key(|unlinked| unlinked.event.time);
        }
        let component_names = COMPONENT_NAMES.map(|name| strings.intern(name));
        let dump_device_ids = dump.devices().iter().filter_map(|directory| directory.device_id);
        let event_device_ids = unlinked_events.iter().map(|unlinked| unlinked.event.device_id);
        let mut device_names = Map::default();
        for device_id in dump_device_ids.chain(event_device_ids) {
            let entry = device_names.entry(device_id);
            entry.or_insert_with(|| strings.intern_display(format_args!("NPU:{device_id}")));
        }

        let mut tracker = BlockTracker::new(operator_index, strings);
        // `collect` reuses the buffer of `unlinked_events`, whose elements are larger.
        let mut events: Vec<_> = unlinked_events
            .into_iter()
            .enumerate()
            .map(|(index, unlinked)| tracker.link_event(Id::new(index), unlinked))
            .collect();
        events.shrink_to_fit();
        Self { events, blocks: tracker.blocks, component_names, device_names }
    }

    /// The number of row indices that [`Self::get_row_totals`] accepts.
    pub fn row_count(&self) -> usize {
        ROWS_PER_EVENT * self.events.len()
    }

    /// Returns the totals at `row_index`, if that row exists and is selected.
    #[inline]
    pub fn get_row_totals(
        &self,
        selection: &TorchSelection,
        row_index: usize,
    ) -> Option<MemoryTotals> {
        let event = &self.events[row_index / ROWS_PER_EVENT];
        if !selection.contains_time(event.time) {
            return None;
        }
        let mut totals = event.get_totals();
        if row_index.is_multiple_of(ROWS_PER_EVENT) {
            return Some(totals);
        }
        if event.component == MemoryComponent::Workspaces {
            return None;
        }
        totals.component = MemoryComponent::TensorsAndGraphs;
        let mut active_bytes = totals.active_bytes.unwrap_or(0);
        if let Some(counterpart) = event.counterpart {
            let other = self.events[counterpart].get_totals();
            totals.allocated_bytes = totals.allocated_bytes.saturating_add(other.allocated_bytes);
            totals.reserved_bytes = totals.reserved_bytes.saturating_add(other.reserved_bytes);
            totals.stream_pointer = totals.stream_pointer.or(other.stream_pointer);
            active_bytes = active_bytes.saturating_add(other.active_bytes.unwrap_or(0));
        }
        totals.active_bytes = Some(active_bytes);
        Some(totals)
    }

    /// Returns the lifetime of `block`, if its allocation is selected.
    #[inline]
    pub fn get_lifetime(
        &self,
        selection: &TorchSelection,
        block: &MemoryBlock,
    ) -> Option<BlockLifetime> {
        let allocation = &self.events[block.allocation];
        if !selection.contains_time(allocation.time) {
            return None;
        }
        let release = block.release.map(|id| &self.events[id]);
        let active_release = block.active_release.map(|id| &self.events[id]);
        Some(BlockLifetime {
            allocation_totals: allocation.get_totals(),
            release_time: release.map(|event| event.time),
            active_release_time: active_release.map(|event| event.time),
            release_totals: release.or(active_release).map(MemoryEvent::get_totals),
        })
    }
}

/// Matches releases to allocations. Events must be passed in order of time.
struct BlockTracker<'a> {
    ranges: &'a RangeTable,
    finder: OperatorFinder<'a>,
    /// For each range, the owner of a block that is allocated directly in it.
    direct_owners: Vec<Option<Id<TorchRange>>>,
    /// For each range, the owner of a block that is allocated in a dequeue that it issued.
    queued_owners: Vec<Option<Id<TorchRange>>>,
    blocks: Vec<MemoryBlock>,
    /// The latest event other than a workspace's, by `(device_id, is_graph)`.
    latest_events: Map<(u16, bool), Id<MemoryEvent>>,
    /// The latest block, by `(device_id, is_graph, address)`.
    latest_blocks: Map<(u16, bool, u64), Id<MemoryBlock>>,
}

impl<'a> BlockTracker<'a> {
    fn new(operator_index: &'a OperatorIndex<'a>, strings: &Strings) -> Self {
        let ranges = operator_index.ranges;
        Self {
            ranges,
            finder: operator_index.create_finder(),
            direct_owners: ranges.find_matching_ancestors(strings, |name| {
                !matches!(name, "empty_tensor" | "malloc_workspace")
            }),
            queued_owners: ranges.find_matching_ancestors(strings, is_dispatcher_operator),
            blocks: Vec::new(),
            latest_events: Map::default(),
            latest_blocks: Map::default(),
        }
    }

    /// Applies `unlinked` to its block, and returns the event with its counterpart set.
    #[inline]
    fn link_event(&mut self, id: Id<MemoryEvent>, unlinked: UnlinkedMemoryEvent) -> MemoryEvent {
        let UnlinkedMemoryEvent { mut event, size, address, requester, event_type } = unlinked;
        let is_graph = event.component == MemoryComponent::Graphs;
        if event.component != MemoryComponent::Workspaces {
            self.latest_events.insert((event.device_id, is_graph), id);
            event.counterpart = self.latest_events.get(&(event.device_id, !is_graph)).copied();
        }
        let block_key = (event.device_id, is_graph, address);
        if event_type == Some(MemoryUsageRecord::ALLOCATE) {
            let owner = self.find_owner(requester, event.time);
            let block =
                MemoryBlock { owner, size, allocation: id, release: None, active_release: None };
            let block_id = Id::push(&mut self.blocks, block);
            self.latest_blocks.insert(block_key, block_id);
        } else if let Some(&block_id) = self.latest_blocks.get(&block_key) {
            let block = &mut self.blocks[block_id];
            match event_type {
                Some(MemoryUsageRecord::FREE) => block.release = block.release.or(Some(id)),
                Some(MemoryUsageRecord::BLOCK_FREE) => {
                    block.active_release = block.active_release.or(Some(id))
                }
                _ => {}
            }
        }
        event
    }

    /// Returns the name of the owner of a block that `requester` allocated at `time`.
    fn find_owner(&mut self, requester: MemoryRequester, time: Nanos) -> Option<StringId> {
        let thread_id = match requester {
            MemoryRequester::GraphOperator(name) => return Some(name),
            MemoryRequester::Thread(thread_id) => thread_id,
        };
        let thread = self.finder.select_thread(thread_id);
        let owner = match thread.find_dequeue(time) {
            Some(dequeue) => self.queued_owners[dequeue.issuing_range?.index()],
            None => self.direct_owners[thread.find_range(time)?.index()],
        };
        Some(self.ranges.get_name(owner?))
    }
}
