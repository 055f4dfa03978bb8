//! Measures the wait and transit time of each collective, and its traffic on each link.

mod measure;

use ascprof_core::time::Nanos;

use crate::base::parallel::{run_ordered, split_range};
use crate::base::{StringId, Strings};
use crate::dataset::{
    CollectiveTaskRow, CollectiveTaskTables, CommunicationStats, DeviceDataset,
    ReportedCollectiveRow, RowSource,
};

/// The number of executions that one parallel job measures.
pub(super) const EXECUTIONS_PER_JOB: usize = 256;

/// The collectives of one device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CommunicationAnalysis<'a> {
    /// The device id.
    pub device: u16,
    /// The executions of collectives, by start time.
    pub runs: Vec<CollectiveExecution<'a>>,
}

/// One execution of a collective.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CollectiveExecution<'a> {
    /// The name, which is the same on every rank.
    pub name: &'a str,
    /// The hash of the communicator's name.
    pub group: Option<u64>,
    /// The start of the first task on the main stream, rounded down.
    pub start: Nanos,
    /// The times and traffic.
    pub cost: CommunicationStats,
    /// [`Self::start`], rounded to the nearest nanosecond.
    pub(crate) nearest_start: Nanos,
}

impl<'a> CommunicationAnalysis<'a> {
    /// Measures the collectives of `device`, whose names are in `strings`.
    pub fn from_device(device: &dyn DeviceDataset, strings: &'a Strings) -> Self {
        let source = ExecutionSource::from_device(device);
        let mut runs = Vec::with_capacity(source.index_count());
        let jobs: Vec<_> = split_range(source.index_count(), EXECUTIONS_PER_JOB).collect();
        run_ordered(
            &jobs,
            |indices, (tasks, executions): &mut (Vec<_>, Vec<_>)| {
                let measured = indices
                    .clone()
                    .filter_map(|index| source.measure_execution(index, strings, tasks));
                executions.extend(measured);
            },
            |(_, executions)| runs.append(executions),
        );
        Self { device: device.device_id(), runs }
    }

    /// The sum over all executions.
    pub fn total(&self) -> CommunicationStats {
        sum_executions(&self.runs)
    }
}

/// The table from which the executions of a device are measured on demand.
pub(super) enum ExecutionSource<'d> {
    Tasks(CollectiveTaskTables<'d>),
    Reported(RowSource<'d, ReportedCollectiveRow>),
}

impl<'d> ExecutionSource<'d> {
    pub fn from_device(device: &'d dyn DeviceDataset) -> Self {
        let reported = device.reported_collectives();
        // Releases of msprof choose different main planes, so its own complete figures are preferred.
        let is_complete = reported.is_some()
            && device.reported_links().is_some_and(|links| links.iter().next().is_some());
        match device.collective_tasks() {
            Some(tables) if !is_complete => Self::Tasks(tables),
            _ => Self::Reported(reported.unwrap_or_default()),
        }
    }

    pub fn index_count(&self) -> usize {
        match self {
            Self::Tasks(tables) => tables.groups.index_count(),
            Self::Reported(rows) => rows.index_count(),
        }
    }

    /// Returns the name and the communicator of the execution at `index`.
    pub fn get_key(&self, index: usize) -> Option<(StringId, Option<u64>)> {
        match self {
            Self::Tasks(tables) => tables.groups.get(index).map(|row| (row.name, row.group)),
            Self::Reported(rows) => rows.get(index).map(|row| (row.name, row.group)),
        }
    }

    /// Measures the execution at `index`. `task_buffer` is overwritten.
    pub fn measure_execution<'a>(
        &self,
        index: usize,
        strings: &'a Strings,
        task_buffer: &mut Vec<CollectiveTaskRow>,
    ) -> Option<CollectiveExecution<'a>> {
        Some(match self {
            Self::Tasks(tables) => {
                let row = tables.groups.get(index)?;
                let name = &strings[row.name];
                task_buffer.clear();
                task_buffer.extend(tables.tasks.iter_range(row.task_indices));
                CollectiveExecution {
                    name,
                    group: row.group,
                    start: row.start,
                    cost: measure::measure_collective(name, task_buffer, row.main_plane),
                    nearest_start: row.nearest_start,
                }
            }
            Self::Reported(rows) => {
                let row = rows.get(index)?;
                CollectiveExecution {
                    name: &strings[row.name],
                    group: row.group,
                    start: row.start,
                    cost: row.cost,
                    nearest_start: row.start,
                }
            }
        })
    }
}

/// Sums the times and traffic of `executions`.
pub(crate) fn sum_executions(executions: &[CollectiveExecution<'_>]) -> CommunicationStats {
    let mut total = CommunicationStats::default();
    for execution in executions {
        total += &execution.cost;
    }
    total
}
