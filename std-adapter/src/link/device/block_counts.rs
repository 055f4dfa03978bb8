//! Reads the block counts of kernels that are tiled on the device, which the host cannot report.

use ascprof_core::record::hwts::Message;
use ascprof_core::record::track::{STREAMS, Track};
use ascprof_core::time::Ticks;

use crate::base::damage::Losses;
use crate::base::id::Id;
use crate::base::{Map, Result};
use crate::dump::{Side, each_message};
use crate::link::batches::{BatchFields, StreamFlips, assign_batches};
use crate::model::{Host, Operator, Task};
use crate::source;

struct DeviceTiling {
    time: Ticks,
    stream: u16,
    task_id: u32,
    batch: u32,
    block_count: u32,
    mix_block_count: u32,
}

impl DeviceTiling {
    /// Returns `None` if `record` is not a block count.
    fn from_record(record: &Track, has_wide_ids: bool) -> Option<Self> {
        let body = record.block_count()?;
        let stream_field = body.stream.get();
        let task_field = u32::from(body.task.get());
        let (stream, task_id) = if has_wide_ids {
            (0, task_field << 16 | u32::from(stream_field))
        } else {
            (stream_field % STREAMS, task_field)
        };
        let block_count = u32::from(body.blocks.get());
        let mix_block_count = block_count * u32::from(body.ratio.get());
        Some(Self { time: record.time(), stream, task_id, batch: 0, block_count, mix_block_count })
    }
}

/// Sets the block counts that the device reported in the operators of `tasks`. A host task in a
/// graph has one operator for all replays, which gets the last reported count.
pub(crate) fn apply_block_counts(
    directory: &Side,
    flips: &StreamFlips,
    tasks: &[Task],
    host: &mut Host,
    damage: &Losses,
) -> Result<()> {
    if tasks.is_empty() || host.operators.is_empty() {
        return Ok(());
    }
    let has_wide_ids = directory.chip.has_wide_ids();
    let mut tilings = Vec::new();
    each_message(directory, &source::device::TRACK, damage, |message| {
        if let Message::Track(record) = message
            && let Some(tiling) = DeviceTiling::from_record(record, has_wide_ids)
        {
            tilings.push(tiling);
        }
    })?;
    if tilings.is_empty() {
        return Ok(());
    }
    tilings.sort_by_key(|tiling| tiling.time);
    if !has_wide_ids {
        assign_batches(&mut flips.clone(), &mut tilings, |_, tiling| {
            let DeviceTiling { stream, time, task_id, .. } = *tiling;
            Some(BatchFields { stream, time, task_id, batch: &mut tiling.batch })
        });
    }
    let tilings_by_task: Map<_, _> = tilings
        .iter()
        .map(|tiling| ((tiling.stream, tiling.task_id, tiling.batch), tiling))
        .collect();

    let mut operator_ids = Map::default();
    for task in tasks {
        let stream = if has_wide_ids { 0 } else { task.stream };
        if let Some(tiling) = tilings_by_task.get(&(stream, task.id, task.batch))
            && let Some(subtask) = task.part
            && let Some(operator_id) = &mut host.parts[subtask].operator
        {
            let operator = Operator {
                blocks: tiling.block_count,
                mix_blocks: tiling.mix_block_count,
                ..host.operators[*operator_id].clone()
            };
            *operator_id = *operator_ids
                .entry(operator)
                .or_insert_with_key(|operator| Id::push(&mut host.operators, operator.clone()));
        }
    }
    Ok(())
}
