//! Fills a dataset from the events of a timeline.

mod collectives;
mod launches;
mod records;
mod tasks;
mod torch;

use self::records::{RecordCollector, TimelineRecords};
use super::json::read_events;
use crate::base::Result;
use crate::base::damage::DamageCollector;
use crate::dataset::OwnedDataset;
use crate::import::attribution::pair_queue_requests;
use crate::input::InputPath;

/// Adds the rows of the timeline whose slices are `files` to `dataset`, which must have no API
/// calls or torch ops yet, and sorts them.
pub(crate) fn read_timeline(
    files: &[InputPath],
    dataset: &mut OwnedDataset,
    damage: &DamageCollector,
) -> Result<()> {
    let mut records = TimelineRecords::default();
    read_events(files, damage, |block: RecordCollector| {
        block.commit(&mut records, &mut dataset.strings);
    })?;
    records.retain_hardware_tasks();
    let mut calls = records.index_calls(dataset);
    records.add_kernels(dataset, &mut calls);
    records.add_collectives(dataset, &mut calls);
    records.add_iterations(dataset);
    records.add_frequencies(dataset);
    records.add_marks(dataset);
    dataset.queue_requests = pair_queue_requests(&records.enqueues, &records.dequeues);
    records.add_torch_tasks(dataset);
    dataset.api_calls = records.api_calls;
    dataset.torch_ops = records.torch_ops;
    dataset.garbage_collections = records.garbage_collections;
    dataset.sort_rows();
    Ok(())
}
