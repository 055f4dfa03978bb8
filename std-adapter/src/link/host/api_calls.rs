//! Reads API calls, and joins those that are reported as a pair of events.

use ascprof_core::code::{AclFamily, Level};
use ascprof_core::record::host::Api;
use ascprof_core::time::Ticks;

use super::call_index::{CallIndex, CallIndexBuilder};
use crate::base::damage::Losses;
use crate::base::id::Id;
use crate::base::timing::Stage;
use crate::base::{Map, Result};
use crate::dump::{Records, Side};
use crate::link::names::NameResolver;
use crate::model::{CallLog, CallRole, CallType};
use crate::source;

/// The record fields that determine the type of a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CallTypeKey {
    /// The level in the high 32 bits and the type code in the low 32 bits.
    level_and_code: u64,
    item: u64,
}

impl CallTypeKey {
    #[inline]
    fn new(record: &Api) -> Self {
        let level = u64::from(record.origin.level.get());
        let code = u64::from(record.origin.kind.get());
        Self { level_and_code: level << 32 | code, item: record.item.get() }
    }
}

/// The call types in one chunk of records.
#[derive(Default)]
struct ChunkCallTypes {
    /// The chunk-local index of each distinct type, from 0.
    indices_by_key: Map<CallTypeKey, u32>,
    /// The chunk-local type index of each record.
    type_indices: Vec<u32>,
}

impl ChunkCallTypes {
    fn index_records(&mut self, records: &[Api]) {
        let Self { indices_by_key, type_indices } = self;
        indices_by_key.clear();
        type_indices.clear();
        type_indices.extend(records.iter().map(CallTypeKey::new).map(|key| {
            if let Some(&index) = indices_by_key.get(&key) {
                return index;
            }
            let index = indices_by_key.len() as u32;
            indices_by_key.insert(key, index);
            index
        }));
    }
}

/// Reads the API calls of `directory` into `calls`, and returns their index by thread and time.
pub(super) fn read_api_calls(
    directory: &Side,
    calls: &mut CallLog,
    names: &mut NameResolver,
    damage: &Losses,
) -> Result<CallIndex> {
    let _timer = Stage::Calls.time();
    let mut type_ids = Map::<CallTypeKey, _>::default();
    let mut chunk_type_ids = Vec::new();
    let mut open_events = Map::default();
    let mut index_builder = CallIndexBuilder::default();
    calls.records = Records::<Api>::scan(
        directory,
        &source::host::CALLS,
        damage,
        |chunk, types: &mut ChunkCallTypes| types.index_records(chunk.records),
        |chunk, types| {
            calls.reserve(chunk.all.len() - chunk.first);
            chunk_type_ids.clear();
            chunk_type_ids.resize(types.indices_by_key.len(), None);
            for ((record_index, record), &type_index) in chunk.numbered().zip(&types.type_indices) {
                let begin_time = Ticks(record.begin.get());
                let mut event_start = None;
                if record.end == Api::EVENT {
                    let thread_id = record.origin.thread.get();
                    let event_key = (CallTypeKey::new(record), thread_id, record.request.get());
                    event_start = open_events.remove(&event_key);
                    if event_start.is_none() {
                        open_events.insert(event_key, begin_time);
                        continue;
                    }
                }
                // Real dumps contain calls that began before the clock was read.
                if event_start.unwrap_or(begin_time) == Ticks(0) {
                    continue;
                }
                let type_id = *chunk_type_ids[type_index as usize].get_or_insert_with(|| {
                    let entry = type_ids.entry(CallTypeKey::new(record));
                    *entry.or_insert_with(|| {
                        Id::push(&mut calls.types, create_call_type(record, names))
                    })
                });
                let (call_id, call) = calls.push((record_index, record), event_start, type_id);
                index_builder.add_call(call_id, &call, record.origin.level());
            }
            Ok(())
        },
    )?;
    Ok(index_builder.build(calls))
}

#[cold]
fn create_call_type(record: &Api, names: &mut NameResolver) -> CallType {
    let level = record.origin.level();
    let code = record.origin.kind.get();
    let raw_item = record.item.get();
    let type_name = names.dictionary.type_name(level, code.into(), &mut names.strings);
    let is_step_info = level == Level::NODE && &names.strings[type_name] == "step_info";
    let item = if level == Level::MODEL || is_step_info || raw_item == 0 {
        names.strings.display(raw_item)
    } else {
        names.resolve_hash(raw_item)
    };
    let role = match (level, &names.strings[type_name]) {
        (Level::NODE, _) if is_step_info || names.strings[item].starts_with("Lccl") => {
            CallRole::NoOperator
        }
        (Level::HCCL, "master") => CallRole::Master,
        (Level::ACL, "aclrtRecordEvent" | "aclrtStreamWaitEvent") => CallRole::Event,
        (_, "ModelLoad") => CallRole::ModelLoad,
        _ => CallRole::Plain,
    };
    let (name, mode) = match level {
        Level::ACL => (type_name, names.strings.display(AclFamily((code >> 16) as u16))),
        Level::HCCL => (item, type_name),
        _ => (type_name, type_name),
    };
    CallType { level, name, mode, item, raw_item, role }
}
