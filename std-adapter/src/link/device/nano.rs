//! Reads the tasks of platform 9, whose records identify a task by model id and task id.

use ascprof_core::record::nano::Run;
use ascprof_core::task::{IdPacking, TaskRun};

use super::pmu::MatchedPmuRecords;
use super::{TasksAndPmuRecords, UNKNOWN_STREAM};
use crate::base::damage::Losses;
use crate::base::{Map, Result};
use crate::dump::{Dictionary, Dump, Records, Side};
use crate::link::host::read_model_tasks;
use crate::model::{KernelCounters, Task};
use crate::source::device::NANO_RUNS;

pub(super) fn read_tasks(
    dump: &Dump,
    directory: &Side,
    damage: &Losses,
) -> Result<TasksAndPmuRecords> {
    let dictionary = match dump.host() {
        Some(host_directory) => Dictionary::read_and_report(host_directory, damage)?,
        None => Dictionary::default(),
    };
    let model_tasks = read_model_tasks(dump, &dictionary, damage)?;
    let model_tasks_by_id: Map<_, _> =
        model_tasks.iter().map(|task| ((task.model, task.task_id), task)).collect();

    let records = Records::<Run>::read(directory, &NANO_RUNS, damage)?;
    let mut pairs = Vec::with_capacity(records.len());
    for (index, record) in records.range(0..records.len()) {
        let run = record.run();
        let model_task = model_tasks_by_id.get(&(record.model.into(), run.key.task));
        let mut task = Task::new(&TaskRun { kind: run.kind.on(directory.chip), ..run });
        task.stream = model_task.map_or(UNKNOWN_STREAM, |model_task| model_task.stream);
        task.batch = model_task.map_or(0, |model_task| model_task.batch);
        pairs.push((task, Some(KernelCounters::new(index))));
    }
    pairs.sort_by_key(|(task, _)| task.start);
    let (tasks, task_counters): (Vec<_>, _) = pairs.into_iter().unzip();
    let mut pmu_records =
        MatchedPmuRecords::new(records, IdPacking::default(), task_counters, Vec::new());
    if let Some(pmu_records) = &mut pmu_records {
        pmu_records.validate_counters(directory, &tasks, damage);
    }
    Ok((tasks, pmu_records))
}
