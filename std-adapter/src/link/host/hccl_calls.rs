//! Reads the host's records of HCCL operators and their tasks.

use std::mem::offset_of;

use ascprof_core::code::{HcclDataType, Level, Link, Rdma, Transport};
use ascprof_core::record::hccl::{HcclInfo, HcclOp};
use ascprof_core::record::host::NodeBasic;
use ascprof_core::time::Ticks;
use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

use super::call_index::IndexedCalls;
use super::node_records::NodeSummary;
use super::operators::NodeCall;
use super::record_index::{RecordFinder, RecordIndex, RecordSummary};
use crate::base::damage::Losses;
use crate::base::distinct::{Distinct, Recent, digest};
use crate::base::id::Id;
use crate::base::search::Memo;
use crate::base::{Result, Sym};
use crate::dump::{Records, Side};
use crate::link::names::NameResolver;
use crate::model::{Call, CollectiveCall, CollectiveStep, CollectiveType, Group};
use crate::source::host;

/// The host's HCCL records, indexed by call. Entries with equal exported values can share a record.
pub(super) struct HcclRecords {
    operators: RecordIndex<HcclOp, ()>,
    pub tasks: RecordIndex<HcclInfo, HcclTaskSummary>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct HcclTaskSummary {
    /// The context that runs the HCCL task. A value above `u16::MAX` denotes the whole task.
    pub context: u32,
}

impl RecordSummary for HcclTaskSummary {
    #[inline]
    fn key(&self) -> u64 {
        self.context.into()
    }
}

impl HcclRecords {
    pub fn read(directory: &Side, calls: IndexedCalls<'_>, damage: &Losses) -> Result<Self> {
        let operators = RecordIndex::read(
            directory,
            &host::COLLECTIVES,
            calls,
            Level::NODE,
            summarize_operator,
            damage,
        )?;
        let tasks = RecordIndex::read(
            directory,
            &host::COLLECTIVE_STEPS,
            calls,
            Level::HCCL,
            summarize_task,
            damage,
        )?;
        Ok(Self { operators, tasks })
    }
}

#[inline]
fn summarize_operator(record: &HcclOp, index: u32, cache: &mut Recent<u32>) -> (u32, ()) {
    let body = &record.as_bytes()[offset_of!(HcclOp, flags)..offset_of!(HcclOp, reserved)];
    (cache.get(digest(body), || index), ())
}

#[inline]
fn summarize_task(
    record: &HcclInfo,
    index: u32,
    cache: &mut Recent<u32>,
) -> (u32, HcclTaskSummary) {
    // The names are not interned yet, so the digest covers their hashes.
    let key = digest((record.name.get(), create_task_info(record, Sym::ANY, Sym::ANY)));
    (cache.get(key, || index), HcclTaskSummary { context: record.context.get() })
}

/// Collects the HCCL calls and task infos that host tasks refer to.
pub(super) struct HcclCallBuilder<'a> {
    operator_records: RecordFinder<'a, HcclOp, ()>,
    basic_infos: RecordFinder<'a, NodeBasic, NodeSummary>,
    task_records: &'a Records<HcclInfo>,
    task_infos: Distinct<CollectiveStep>,
    operator_infos: Distinct<CollectiveType>,
    calls: Vec<CollectiveCall>,
    ids_by_node_call: Memo<Id<Call>, Id<CollectiveCall>>,
}

pub(super) struct HostHcclTables {
    pub calls: Vec<CollectiveCall>,
    pub operator_infos: Vec<CollectiveType>,
    pub task_infos: Vec<CollectiveStep>,
}

impl<'a> HcclCallBuilder<'a> {
    pub fn new(
        records: &'a HcclRecords,
        basic_infos: RecordFinder<'a, NodeBasic, NodeSummary>,
    ) -> Self {
        Self {
            operator_records: records.operators.create_finder(),
            basic_infos,
            task_records: &records.tasks.records,
            task_infos: Distinct::default(),
            operator_infos: Distinct::default(),
            calls: Vec::new(),
            ids_by_node_call: Memo::default(),
        }
    }

    pub fn into_tables(self) -> HostHcclTables {
        HostHcclTables {
            calls: self.calls,
            operator_infos: self.operator_infos.into_vec(),
            task_infos: self.task_infos.into_vec(),
        }
    }

    /// Returns the id of the task info for the `hccl_info` record at `record_index`.
    #[inline]
    pub fn add_task_info(
        &mut self,
        record_index: u32,
        names: &mut NameResolver,
    ) -> Id<CollectiveStep> {
        self.task_infos.cached(record_index.into(), || {
            let record = &self.task_records[record_index as usize];
            let name = names.resolve_hash(record.name.get());
            let group_name = names.resolve_hash(record.group.get());
            create_task_info(record, name, group_name)
        })
    }

    /// Returns the id of the HCCL call for `node_call`, which began at `start`.
    pub fn add_call(
        &mut self,
        node_call: NodeCall,
        start: Ticks,
        model: u32,
        names: &mut NameResolver,
    ) -> Id<CollectiveCall> {
        let NodeCall { id: call, name } = node_call;
        *self.ids_by_node_call.get(call, || {
            let operator = self.operator_records.find_entries(call).first();
            let basic_info = self.basic_infos.find_entries(call).first();
            let operator_key = operator.map(|entry| entry.record_index);
            let basic_info_key = basic_info.map(|entry| entry.summary.digest);
            let key = digest((operator_key, basic_info_key, name, model));
            let info = self.operator_infos.cached(key, || {
                let operator = operator.map(|entry| self.operator_records.index.get_record(entry));
                let basic_info = basic_info.map(|entry| self.basic_infos.index.get_record(entry));
                create_operator_info(name, model, operator, basic_info, names)
            });
            Id::push(&mut self.calls, CollectiveCall { call, start, kind: info })
        })
    }
}

fn create_operator_info(
    name: Sym,
    model: u32,
    operator: Option<&HcclOp>,
    basic_info: Option<&NodeBasic>,
    names: &mut NameResolver,
) -> CollectiveType {
    let group_hash = operator.map(|record| record.group.get());
    CollectiveType {
        name,
        op_type: basic_info.map(|record| names.resolve_hash(record.op_type.get())),
        group: group_hash.map(|hash| Group { hash, name: names.resolve_hash(hash) }),
        algorithm: operator.map(|record| names.resolve_hash(record.algorithm.get())),
        data_type: operator
            .map_or(HcclDataType::ABSENT, |record| HcclDataType(record.data_type.into())),
        count: operator.map(|record| record.count.get()),
        flags: operator.map(|record| record.flags),
        model,
    }
}

#[inline]
fn create_task_info(record: &HcclInfo, name: Sym, group_name: Sym) -> CollectiveStep {
    CollectiveStep {
        name,
        group: Group { hash: record.group.get(), name: group_name },
        plane: record.plane.get(),
        local_rank: record.local_rank.get(),
        remote_rank: record.remote_rank.get(),
        rank_count: record.rank_count.get(),
        notify: record.notify.get(),
        size: record.size.get(),
        estimated_micros: record.estimated_micros.get().to_bits(),
        data_type: HcclDataType(narrow_code(record.data_type)),
        link: Link(narrow_code(record.link)),
        transport: Transport(narrow_code(record.transport)),
        rdma: Rdma(narrow_code(record.rdma)),
    }
}

/// Converts a record's 32-bit code to the database's 16 bits. "Invalid" is all ones in both.
#[inline]
fn narrow_code(code: U32) -> u16 {
    u16::try_from(code.get()).unwrap_or(u16::MAX)
}
