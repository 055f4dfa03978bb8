//! Finds the records that describe the operators of a node-level call.

use std::mem::offset_of;

use ascprof_core::code::Level;
use ascprof_core::record::host::{ContextIds, Info, NodeAttr, NodeBasic, TensorInfo};
use ascprof_core::time::Ticks;
use zerocopy::IntoBytes;

use super::call_index::IndexedCalls;
use super::record_index::{IndexEntry, RecordFinder, RecordIndex, RecordSummary};
use crate::base::Result;
use crate::base::damage::Losses;
use crate::base::distinct::digest;
use crate::base::id::Id;
use crate::base::search::Cursor;
use crate::dump::Side;
use crate::model::Call;
use crate::source::{Source, host};

/// The maximum number of tensors that are exported for one operator.
const MAX_TENSORS: usize = 1 << 16;
const TENSORS_PER_RECORD: usize = 5;

/// The fields of a node-level record that linking uses.
#[derive(Clone, Copy)]
pub(super) struct NodeSummary {
    pub name_hash: u64,
    pub time: Ticks,
    /// Identifies the contents, so that a record equal to an earlier one is not read again.
    pub digest: u64,
}

impl RecordSummary for NodeSummary {
    #[inline]
    fn key(&self) -> u64 {
        self.name_hash
    }
}

pub(super) type NodeEntry = IndexEntry<NodeSummary>;

/// A node-level record that refers to an operator by name.
trait NodeRecord: Info {
    fn name_hash(&self) -> u64;
    fn compute_content_digest(&self) -> u64;
}

impl NodeRecord for NodeBasic {
    fn name_hash(&self) -> u64 {
        self.name.get()
    }

    #[inline]
    fn compute_content_digest(&self) -> u64 {
        digest(&self.as_bytes()[offset_of!(Self, name)..offset_of!(Self, reserved)])
    }
}

impl NodeRecord for NodeAttr {
    fn name_hash(&self) -> u64 {
        self.name.get()
    }

    /// Returns the key of the attributes in `hash_dic`.
    fn compute_content_digest(&self) -> u64 {
        self.attributes.get()
    }
}

impl NodeRecord for TensorInfo {
    fn name_hash(&self) -> u64 {
        self.name.get()
    }

    #[inline]
    fn compute_content_digest(&self) -> u64 {
        digest(self.tensors().as_bytes())
    }
}

impl NodeRecord for ContextIds {
    fn name_hash(&self) -> u64 {
        self.name.get()
    }

    /// Returns the context count in the high 32 bits and the first id in the low 32 bits.
    #[inline]
    fn compute_content_digest(&self) -> u64 {
        (self.ids().len() as u64) << 32 | u64::from(self.ids[0].get())
    }
}

/// Returns the context count of an entry for a [`ContextIds`] record.
#[inline]
fn get_context_count(entry: &NodeEntry) -> usize {
    (entry.summary.digest >> 32) as usize
}

fn read_node_index<R: NodeRecord>(
    directory: &Side,
    source: &Source,
    calls: IndexedCalls<'_>,
    damage: &Losses,
) -> Result<RecordIndex<R, NodeSummary>> {
    RecordIndex::read(directory, source, calls, Level::NODE, summarize_record, damage)
}

#[inline]
fn summarize_record<R: NodeRecord>(record: &R, index: u32, _cache: &mut ()) -> (u32, NodeSummary) {
    let digest = record.compute_content_digest();
    (index, NodeSummary { name_hash: record.name_hash(), time: record.time(), digest })
}

/// The node-level records, indexed by call.
pub(super) struct NodeRecords {
    basic_infos: RecordIndex<NodeBasic, NodeSummary>,
    attributes: RecordIndex<NodeAttr, NodeSummary>,
    tensors: RecordIndex<TensorInfo, NodeSummary>,
    contexts: RecordIndex<ContextIds, NodeSummary>,
}

impl NodeRecords {
    pub fn read(directory: &Side, calls: IndexedCalls<'_>, damage: &Losses) -> Result<Self> {
        Ok(Self {
            basic_infos: read_node_index(directory, &host::NODES, calls, damage)?,
            attributes: read_node_index(directory, &host::ATTRIBUTES, calls, damage)?,
            tensors: read_node_index(directory, &host::TENSORS, calls, damage)?,
            contexts: read_node_index(directory, &host::CONTEXTS, calls, damage)?,
        })
    }

    /// Returns the total number of context ids in the records.
    pub fn count_contexts(&self) -> usize {
        self.contexts.entries.iter().map(get_context_count).sum()
    }

    pub fn create_finder(&self) -> NodeFinder<'_> {
        NodeFinder {
            basic_infos: self.basic_infos.create_finder(),
            attributes: self.attributes.create_finder(),
            tensors: self.tensors.create_finder(),
            contexts: self.contexts.create_finder(),
        }
    }
}

pub(super) struct NodeFinder<'a> {
    pub basic_infos: RecordFinder<'a, NodeBasic, NodeSummary>,
    attributes: RecordFinder<'a, NodeAttr, NodeSummary>,
    pub tensors: RecordFinder<'a, TensorInfo, NodeSummary>,
    pub contexts: RecordFinder<'a, ContextIds, NodeSummary>,
}

/// The attributes and tensors that accompany a [`NodeBasic`] record.
pub(super) struct NodeDetails<'a> {
    /// A key of `hash_dic`.
    pub attributes_hash: Option<u64>,
    pub tensor_entries: &'a [NodeEntry],
}

impl<'a> NodeFinder<'a> {
    /// Iterates over the context ids of `entry`. Reads the record only if it has several ids,
    /// which is rare.
    #[inline]
    pub fn iter_context_ids(&self, entry: &NodeEntry) -> impl Iterator<Item = u16> + use<'a> {
        let count = get_context_count(entry);
        let first_id = (count > 0).then_some(entry.summary.digest as u32);
        let other_ids =
            if count > 1 { &self.contexts.index.get_record(entry).ids()[1..] } else { &[] };
        let ids = first_id.into_iter().chain(other_ids.iter().map(|id| id.get()));
        ids.filter_map(|id| id.try_into().ok())
    }

    /// Returns the details of the operator `name_hash` that `node_call` reported at `time`.
    #[inline(always)]
    pub fn find_details(
        &mut self,
        node_call: Id<Call>,
        name_hash: u64,
        time: Ticks,
    ) -> NodeDetails<'a> {
        let attributes = self.attributes.find_by_name(node_call, name_hash, time).first();
        let tensors = self.tensors.find_by_name(node_call, name_hash, time);
        NodeDetails {
            attributes_hash: attributes.map(|entry| entry.summary.digest),
            tensor_entries: &tensors[..tensors.len().min(MAX_TENSORS / TENSORS_PER_RECORD)],
        }
    }

    /// Returns a digest of `basic_info`, its retention and its details.
    #[inline]
    pub fn compute_operator_digest(&mut self, node_call: Id<Call>, basic_info: &NodeEntry) -> u64 {
        let summary = &basic_info.summary;
        let details = self.find_details(node_call, summary.name_hash, summary.time);
        let retention = self.basic_infos.index.records.retention(basic_info.record_index as usize);
        let attributes_hash = details.attributes_hash.unwrap_or(0);
        let mut combined = digest((summary.digest ^ retention as u64, attributes_hash));
        for entry in details.tensor_entries {
            combined = digest((combined, entry.summary.digest));
        }
        combined
    }
}

impl<'a, R: Info> RecordFinder<'a, R, NodeSummary> {
    /// Returns the entries of `call` for the operator `name_hash`. If several operators of the call
    /// have that name, returns only the entries that were reported at `time`.
    #[inline(always)]
    pub fn find_by_name(&mut self, call: Id<Call>, name_hash: u64, time: Ticks) -> &'a [NodeEntry] {
        let entries = self.find_entries(call);
        let [first, ..] = entries else { return &[] };
        let last = &entries[entries.len() - 1];
        let matches = if first.summary.name_hash == name_hash && last.summary.name_hash == name_hash
        {
            entries
        } else {
            Cursor::default().equal(entries, name_hash, |entry| entry.summary.name_hash)
        };
        match matches {
            [first, .., last] if first.summary.time != last.summary.time => {
                Cursor::default().equal(matches, time, |entry| entry.summary.time)
            }
            _ => matches,
        }
    }
}
