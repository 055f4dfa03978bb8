//! The logs of the parts of a task, on chips with wide ids: the subtasks of a fusion task, and the
//! blocks of a kernel.

use std::ops::Range;

use ascprof_core::record::stars::{DetailKey, StarsLogV6};
use ascprof_core::task::TaskEdge;
use ascprof_core::time::{CounterClock, Nanos, Ticks};

use super::blocks::create_block_process;
use super::task_finder::BlockTaskFinder;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::damage::Loss;
use crate::base::grow::CompactGrowth;
use crate::base::{Map, Result};
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::{DeviceView, LinkedView};
use crate::table::{Cell, Table, table};
use crate::timeline::{Event, Process, Thread, Track, args};

const FUSION_SORT_INDEX: u32 = 36;

/// The names of the core types.
const CORE_TYPE_NAMES: [&str; 2] = ["AIC", "AIV"];

/// The thread ids of each core type start at a multiple of this, above those of the block counters.
const THREAD_ID_STRIDE: u32 = 1000;

/// The record indices of a start log and its end log.
type LogPair = [u32; 2];

struct DetailLogProvider {
    device: Option<u16>,
    clock: CounterClock,
    records: SourceRecords<StarsLogV6>,
    fusion_pairs: Vec<LogPair>,
    block_pairs: Vec<LogPair>,
}

#[derive(Clone, Copy)]
struct PendingLog {
    index: u32,
    edge: TaskEdge,
    time: u64,
}

#[derive(Default)]
struct DetailLogPairer {
    pending_logs: Map<(u32, DetailKey), PendingLog>,
    fusion_pairs: Vec<LogPair>,
    block_pairs: Vec<LogPair>,
    /// The indices of the start logs whose key started again before it ended.
    unpaired_indices: Vec<u32>,
}

impl DetailLogPairer {
    #[inline]
    fn add_record(&mut self, index: usize, record: &StarsLogV6) {
        let Some(detail_key) = record.decode_detail_key() else { return };
        let key = (record.header.packed_ids.get(), detail_key);
        let edge = record.header.decode_edge();
        let log = PendingLog { index: index as u32, edge, time: record.time.get() };
        let Some(previous) = self.pending_logs.insert(key, log) else { return };
        let [start, end] = if edge == TaskEdge::End { [previous, log] } else { [log, previous] };
        if previous.edge != edge && start.time <= end.time {
            self.pending_logs.remove(&key);
            let pairs = match detail_key {
                DetailKey::Fusion(_) => &mut self.fusion_pairs,
                DetailKey::Block { .. } => &mut self.block_pairs,
            };
            pairs.push_compact([start.index, end.index]);
        } else if previous.edge == TaskEdge::Start {
            self.unpaired_indices.push(previous.index);
        }
    }
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let mut pairer = DetailLogPairer::default();
    let records =
        SourceRecords::read_batches(directory, context.source, context.damage, |batch| {
            for (index, record) in batch.iter_indexed() {
                pairer.add_record(index, record);
            }
        })?;
    for index in pairer.unpaired_indices {
        records.report_loss(context.damage, index as usize, Loss::UnpairedLogs);
    }
    Ok(Box::new(DetailLogProvider {
        device: directory.device_id,
        clock: directory.clock,
        records,
        fusion_pairs: pairer.fusion_pairs,
        block_pairs: pairer.block_pairs,
    }))
}

/// One execution of a subtask or of a block.
struct DetailRun<'a> {
    start_log: &'a StarsLogV6,
    task_id: u32,
    ticks: Range<Ticks>,
    times: Range<Nanos>,
}

fn get_core_type_index(log: &StarsLogV6) -> usize {
    log.as_block().decode_core_type() as usize
}

fn get_block_thread_id(log: &StarsLogV6) -> u32 {
    THREAD_ID_STRIDE * (1 + get_core_type_index(log) as u32) + u32::from(log.as_block().core_id)
}

impl DetailLogProvider {
    /// Returns the execution that `pair` delimits, if `view` selects its start.
    fn select_run(&self, view: &LinkedView<'_>, pair: LogPair) -> Option<DetailRun<'_>> {
        let [start_log, end_log] = pair.map(|index| &self.records[index as usize]);
        let ticks = Ticks(start_log.time.get())..Ticks(end_log.time.get());
        let times =
            self.clock.convert_timestamp(ticks.start)..self.clock.convert_timestamp(ticks.end);
        let task_id = start_log.header.packed_ids.get();
        view.contains_time(self.device, times.start).then_some(DetailRun {
            start_log,
            task_id,
            ticks,
            times,
        })
    }

    fn create_fusion_track<'a>(&'a self, view: &'a LinkedView<'_>) -> Track<'a> {
        let dump = &view.linked.dump;
        let chip = dump.primary_directory().chip;
        let process = Process::new(dump.pid(), "Fusion Task", FUSION_SORT_INDEX, self.device);
        let threads = vec![Thread::new(0, "Fusion Task")];
        Track::new(process, threads, &self.fusion_pairs, move |&pair, sink| {
            let Some(run) = self.select_run(view, pair) else { return };
            let fusion = run.start_log.as_fusion();
            let task_type = chip.map_task_type(run.start_log.header.task_type());
            let ccu_die = fusion.decode_ccu_die();
            let args = args! {
                "Task Id": run.task_id,
                "Acc Id": fusion.accelerator_id.get(),
                "Task Type": task_type.name(),
                "Fusion Task Type": fusion.decode_unit_name(),
                "Mission Id": fusion.decode_mission_id(),
                "Ccu Die Id": ccu_die,
            };
            let args = if ccu_die.is_some() { &args[..] } else { &args[..4] };
            let name = [Cell::Static("Fusion "), fusion.decode_unit_name().into()];
            sink.add_event(&Event::new_slice(0, &name, run.times, args));
        })
    }

    fn list_block_threads(&self, view: &LinkedView<'_>) -> Vec<Thread> {
        let runs = self.block_pairs.iter().filter_map(|&pair| self.select_run(view, pair));
        let mut threads = Thread::from_ids("", runs.map(|run| get_block_thread_id(run.start_log)));
        for thread in &mut threads {
            let core_type = CORE_TYPE_NAMES[(thread.id / THREAD_ID_STRIDE - 1) as usize];
            thread.name = format!("{core_type} Core {}", thread.id % THREAD_ID_STRIDE);
        }
        threads
    }

    fn create_block_track<'a>(
        &'a self,
        view: &'a LinkedView<'_>,
        device_view: &'a DeviceView<'_>,
    ) -> Track<'a> {
        let device = device_view.device;
        let finder = BlockTaskFinder::new(device);
        let process = create_block_process(view, self.device);
        Track::new(process, self.list_block_threads(view), &self.block_pairs, move |&pair, sink| {
            let Some(run) = self.select_run(view, pair) else { return };
            let task = finder.find_task(run.task_id, run.ticks).map(|index| &device.tasks[index]);
            let name = task.and_then(|task| view.linked.get_operator(task)?.name);
            let args = args! {
                "Physic Stream Id": task.map(|task| task.stream_id),
                "Task Id": run.task_id,
                "Block Id": run.start_log.as_block().block_id.get(),
            };
            let thread_id = get_block_thread_id(run.start_log);
            sink.add_event(&Event::new_slice(thread_id, &[name.into()], run.times, &args));
        })
    }
}

impl OutputProvider for DetailLogProvider {
    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let mut tables = Vec::new();
        if !self.fusion_pairs.is_empty() {
            tables.push(table!("FUSION_TASK", &pair in &self.fusion_pairs, {
                let Some(run) = self.select_run(view, pair) else { return };
                let fusion = run.start_log.as_fusion();
            }
                "startNs": Time = run.times.start,
                "endNs": Time = run.times.end,
                "deviceId": Integer = self.device,
                "taskId": Integer = run.task_id,
                "unit": Text = fusion.decode_unit_name(),
                "accId": Integer = fusion.accelerator_id.get(),
                "missionId": Integer = fusion.decode_ccu_die().map(|_| fusion.decode_mission_id()),
                "ccuDieId": Integer = fusion.decode_ccu_die(),
            ));
        }
        if !self.block_pairs.is_empty() {
            tables.push(table!("BLOCK_LOG", &pair in &self.block_pairs, {
                let Some(run) = self.select_run(view, pair) else { return };
                let block = run.start_log.as_block();
            }
                "startNs": Time = run.times.start,
                "endNs": Time = run.times.end,
                "deviceId": Integer = self.device,
                "taskId": Integer = run.task_id,
                "blockId": Integer = block.block_id.get(),
                "coreType": Text = CORE_TYPE_NAMES[get_core_type_index(run.start_log)],
                "coreId": Integer = block.core_id,
            ));
        }
        tables
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let mut tracks = vec![self.create_fusion_track(view)];
        if !self.block_pairs.is_empty()
            && let Some(device_view) = view.find_device(self.device)
        {
            tracks.push(self.create_block_track(view, device_view));
        }
        tracks
    }
}
