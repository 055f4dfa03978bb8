//! Builds the host model: API calls, host tasks, operators, HCCL calls and marks.

mod api_calls;
mod call_index;
mod captures;
mod hccl_calls;
mod marks;
mod match_keys;
mod nano;
mod node_records;
mod operator_format;
mod operators;
mod record_index;
mod streams;
mod task_candidates;
mod tasks;

use ascprof_core::chip::Scheduler;

pub(super) use self::match_keys::MatchKeys;
pub(super) use self::nano::read_model_tasks;
pub(super) use self::tasks::HostRecords;
use super::names::NameResolver;
use crate::base::Result;
use crate::base::damage::DamageCollector;
use crate::dump::{Dump, NameDictionary};
use crate::model::HostModel;

/// Reads the host directory in two phases: `read_calls`, then `read_tasks`.
#[derive(Default)]
pub(super) struct HostReader {
    pub host: HostModel,
    pub names: NameResolver,
}

impl HostReader {
    /// Reads the dictionary and the API calls, and indexes the records that describe the calls.
    /// Returns `None` if `dump` has no host directory.
    pub fn read_calls(
        &mut self,
        dump: &Dump,
        damage: &DamageCollector,
    ) -> Result<Option<HostRecords>> {
        let Self { host, names } = self;
        let Some(directory) = dump.host() else { return Ok(None) };
        names.dictionary = NameDictionary::read(directory, damage)?;
        let call_index = api_calls::read_api_calls(directory, &mut host.calls, names, damage)?;
        HostRecords::read(directory, &host.calls, call_index, damage).map(Some)
    }

    /// Reads the host tasks and marks. `records` is the result of `read_calls`.
    pub fn read_tasks(
        &mut self,
        dump: &Dump,
        records: Option<&HostRecords>,
        damage: &DamageCollector,
    ) -> Result<MatchKeys> {
        let Self { host, names } = self;
        let Some((directory, records)) = dump.host().zip(records) else {
            return Ok(MatchKeys::default());
        };
        let mut match_keys =
            tasks::read_host_tasks(directory, dump.is_level_0(), records, host, names, damage)?;
        NameDictionary::report_missing_files(directory, !host.operators.is_empty(), damage);
        host.marks = marks::read_marks(directory, names, damage)?;
        if directory.chip.scheduler == Scheduler::Nano {
            nano::add_host_tasks(dump, host, &mut match_keys, names, damage)?;
        }
        Ok(match_keys)
    }
}
