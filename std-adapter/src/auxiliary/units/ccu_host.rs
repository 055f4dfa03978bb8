//! The host's records of the CCU's tasks and instructions.

use ascprof_core::record::host::InfoRecord;
use ascprof_core::record::units::ccu::{CcuInstructionRecord, CcuTaskRecord};

use crate::auxiliary::{BoxedProvider, NameTable, ReaderContext};
use crate::base::{Map, Result};
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::source::Source;
use crate::table::{Table, table};

/// A stream id, a task id and an instruction id.
type InstructionKey = (u16, u32, u16);

/// The records of loop groups or of waits, by instruction.
pub(super) struct InstructionIndex {
    records: SourceRecords<CcuInstructionRecord>,
    /// The index of each instruction's first record, and the mask of all its records' channels.
    entries: Map<InstructionKey, (usize, u128)>,
}

impl InstructionIndex {
    pub fn read_records(context: &ReaderContext<'_>, source: &Source) -> Result<Self> {
        let records = context.read_host_records::<CcuInstructionRecord>(source)?;
        let mut entries = Map::default();
        for (index, record) in records.iter_range(0..records.len()) {
            let key = (record.stream_id.get(), record.task_id.get(), record.instruction_id.get());
            let (_, channel_mask) = entries.entry(key).or_insert((index, 0));
            for (channel, rank) in record.channel_ids.iter().zip(record.remote_ranks) {
                let is_used = rank != u32::MAX;
                *channel_mask |= u128::from(is_used).unbounded_shl(channel.get().into());
            }
        }
        Ok(Self { records, entries })
    }

    /// Returns the first record and the channel mask of the instruction `key`.
    pub fn get(&self, key: InstructionKey) -> Option<(&CcuInstructionRecord, u128)> {
        let &(index, channel_mask) = self.entries.get(&key)?;
        Some((&self.records[index], channel_mask))
    }
}

struct CcuTaskProvider {
    records: SourceRecords<CcuTaskRecord>,
    names: NameTable,
}

pub(crate) fn read_tasks(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let records = context.read_records::<CcuTaskRecord>()?;
    let hashes = records.iter().flat_map(|task| [task.common.name_hash, task.common.group_hash]);
    let names = context.resolve_names(hashes.map(u64::from));
    Ok(Box::new(CcuTaskProvider { records, names }))
}

impl OutputProvider for CcuTaskProvider {
    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let clock = view.linked.dump.primary_directory().clock;
        vec![table!("CCUTaskInfo", task in &self.records, {
            if !view.contains_time(None, clock.convert_timestamp(task.time())) {
                return;
            }
        }
            "item_id": Text = self.names.get(task.common.name_hash),
            "group_name": Text = self.names.get(task.common.group_hash),
            "rank_id": Integer = task.common.rank.get(),
            "rank_size": Integer = task.common.rank_count.get(),
            "stream_id": Integer = task.stream_id.get(),
            "task_id": Integer = task.task_id.get(),
            "die_id": Integer = task.die_id,
            "mission_id": Integer = task.mission_id,
            "instr_id": Integer = task.instruction_id.get(),
        )]
    }
}
