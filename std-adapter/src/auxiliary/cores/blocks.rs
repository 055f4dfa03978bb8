//! The first and the last block of each kernel on each core type, on chips with wide ids.

use std::ops::Range;

use ascprof_core::pmu::{Core, PmuRecord};
use ascprof_core::record::stars::{StarsPmuV6, stars_type};
use ascprof_core::task::IdPacking;
use ascprof_core::time::Ticks;

use super::task_finder::BlockTaskFinder;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::id::Id;
use crate::base::{IndexMap, Result};
use crate::dump::{SourceRecords, is_sampled};
use crate::model::DeviceTask;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::Cell;
use crate::timeline::{Event, Process, Thread, Track, args};

const THREAD_NAMES: [&str; 4] = ["AIC Earliest", "AIC Latest", "AIV Earliest", "AIV Latest"];
const SORT_INDEX: u32 = 34;

#[derive(Clone)]
struct KernelBlock {
    ticks: Range<Ticks>,
    core_id: u8,
}

struct BlockProvider {
    device: Option<u16>,
    /// The blocks with the earliest and the latest start.
    boundary_blocks: IndexMap<(Id<DeviceTask>, Core), [KernelBlock; 2]>,
}

pub(super) fn create_block_process<'a>(view: &LinkedView<'_>, device: Option<u16>) -> Process<'a> {
    Process::new(view.linked.dump.pid(), "Block Detail", SORT_INDEX, device)
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let mut provider =
        BlockProvider { device: directory.device_id, boundary_blocks: IndexMap::default() };
    let device = match context.iter_devices().next() {
        Some(device) if !is_sampled(directory, Core::Cube) => device,
        _ => return Ok(Box::new(provider)),
    };
    let records = SourceRecords::<StarsPmuV6>::read(directory, context.source, context.damage)?;
    let mut finder = None;
    for record in
        records.iter().filter(|record| record.header.record_type() == stars_type::BLOCK_PMU)
    {
        let Some(reading) = record.decode_reading(IdPacking::Wide) else { continue };
        let block = KernelBlock { ticks: reading.start..reading.end, core_id: record.core_id };
        let finder = finder.get_or_insert_with(|| BlockTaskFinder::new(device));
        let Some(task_index) = finder.find_task(reading.key.task, block.ticks.clone()) else {
            continue;
        };
        let entry = provider.boundary_blocks.entry((task_index, reading.core));
        let [first, last] = entry.or_insert([block.clone(), block.clone()]);
        if block.ticks.start < first.ticks.start {
            *first = block;
        } else if block.ticks.start >= last.ticks.start {
            *last = block;
        }
    }
    Ok(Box::new(provider))
}

impl OutputProvider for BlockProvider {
    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let Some(device_view) = view.find_device(self.device) else { return Vec::new() };
        let device = device_view.device;
        let kernels = self.boundary_blocks.iter();
        let selected: Vec<_> =
            kernels.filter(|((task, _), _)| device_view.tasks.contains(*task)).collect();
        let process = create_block_process(view, self.device);
        let threads = (1..).zip(THREAD_NAMES).map(|(id, name)| Thread::new(id, name)).collect();
        vec![Track::new(process, threads, selected, move |&(&(task, core_type), blocks), sink| {
            let task: &DeviceTask = &device.tasks[task];
            let operator = view.linked.get_operator(task).and_then(|operator| operator.name);
            let name =
                [Cell::Static("Stream "), task.stream_id.into(), " ".into(), operator.into()];
            let first_thread_id = 1 + 2 * core_type as u32;
            for (thread_id, KernelBlock { ticks, core_id }) in (first_thread_id..).zip(blocks) {
                let args = args! {
                    "Physic Stream Id": task.stream_id,
                    "Task Id": task.id,
                    "Batch Id": task.batch_id,
                    "Subtask Id": task.context_id(),
                    "Core Id": *core_id,
                };
                let times = device.clock.convert_timestamp(ticks.start)
                    ..device.clock.convert_timestamp(ticks.end);
                sink.add_event(&Event::new_slice(thread_id, &name, times, &args));
            }
        })]
    }
}
