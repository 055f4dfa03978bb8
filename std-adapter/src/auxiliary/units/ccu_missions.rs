//! The loop groups and waits of the collective communication unit (CCU).

use std::ops::Range;

use ascprof_core::record::units::ccu::{CcuChannelRecord, CcuMissionRecord};
use ascprof_core::time::{CounterClock, Nanos, Ticks};

use super::ccu_channels::PeakDelayIndex;
use super::ccu_host::InstructionIndex;
use super::event_args::{
    ArgList, ArgStrings, BandwidthUnit, create_data_type_cell, create_reduce_op_cell,
};
use crate::auxiliary::arithmetic::BYTES_PER_MB;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{IndexMap, Map, Result, StringId};
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::source::units::{CCU_CHANNELS, CCU_GROUPS, CCU_WAITS};
use crate::table::{Cell, Table, table};
use crate::timeline::{Event, Process, Thread, Track, args};

const RANK_COUNT: usize = 16;
const SORT_INDEX: u32 = 30;
const DATABASE_UNIT: BandwidthUnit = BandwidthUnit::new("Bandwidth (B/s)", 1.0);
const TIMELINE_UNIT: BandwidthUnit = BandwidthUnit::new("Bandwidth (MB/s)", BYTES_PER_MB);

struct CcuTaskIds {
    stream: u16,
    global_task_id: u32,
}

struct MissionEvent {
    record_index: u32,
    name: StringId,
}

struct MissionProvider {
    device: Option<u16>,
    clock: CounterClock,
    records: SourceRecords<CcuMissionRecord>,
    /// The tasks that the host launched, by task id.
    host_tasks: Map<u32, CcuTaskIds>,
    loop_groups: InstructionIndex,
    waits: InstructionIndex,
    peak_delays: PeakDelayIndex,
    events: Vec<MissionEvent>,
    arg_strings: ArgStrings,
}

/// For a wait, returns the interval until its last signal and the rank that sent that signal. For
/// a loop, returns its interval and no rank.
fn get_interval(mission: &CcuMissionRecord) -> (Range<Ticks>, Option<u8>) {
    let start = mission.wait_start.get();
    match mission.iter_wait_durations().rev().max_by_key(|&(_, ticks)| ticks) {
        Some((rank, ticks)) if start != 0 => {
            (Ticks(start)..Ticks(start.saturating_add(ticks)), Some(rank))
        }
        _ => (Ticks(mission.loop_start.get())..Ticks(mission.loop_end.get()), None),
    }
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let records = context.read_records::<CcuMissionRecord>()?;
    let channels =
        SourceRecords::<CcuChannelRecord>::read(directory, &CCU_CHANNELS, context.damage)?;
    let mut host_tasks = Map::default();
    for task in context.iter_host_tasks() {
        let global_task_id = task.first_subtask.index() as u32;
        host_tasks.insert(task.task_id, CcuTaskIds { stream: task.stream_id, global_task_id });
    }
    let events = collect_events(context, &records);
    Ok(Box::new(MissionProvider {
        device: directory.device_id,
        clock: directory.clock,
        records,
        host_tasks,
        loop_groups: InstructionIndex::read_records(context, &CCU_GROUPS)?,
        waits: InstructionIndex::read_records(context, &CCU_WAITS)?,
        peak_delays: PeakDelayIndex::new(&channels),
        events,
        arg_strings: ArgStrings::new(context),
    }))
}

/// Returns an event for each instruction that started during collection. An instruction is
/// reported repeatedly while it executes, and its event is the record that ends last.
fn collect_events(
    context: &mut ReaderContext<'_>,
    records: &SourceRecords<CcuMissionRecord>,
) -> Vec<MissionEvent> {
    let mut last_records = IndexMap::default();
    for (record_index, mission) in (0u32..).zip(records.iter()) {
        let (ticks, last_rank) = get_interval(mission);
        let is_wait = last_rank.is_some();
        let instruction =
            if is_wait { mission.wait_instruction_id } else { mission.loop_instruction_id };
        if ticks.start != Ticks(0) {
            let key = (mission.task_id.get(), instruction.get(), is_wait);
            let last = last_records.entry(key).or_insert((ticks.end, record_index));
            *last = (ticks.end, record_index).max(*last);
        }
    }
    let loop_name = context.linked.strings.intern("LoopGroup");
    let wait_name = context.linked.strings.intern("Wait");
    let mut events = Vec::with_capacity(last_records.len());
    for ((_, _, is_wait), (_, record_index)) in last_records {
        let (ticks, _) = get_interval(&records[record_index as usize]);
        if context.directory.clock.convert_timestamp(ticks.start) >= context.directory.start_time {
            let name = if is_wait { wait_name } else { loop_name };
            events.push(MissionEvent { record_index, name });
        }
    }
    events
}

impl MissionProvider {
    fn get_stream(&self, mission: &CcuMissionRecord) -> u16 {
        self.host_tasks.get(&mission.task_id.get()).map_or(u16::MAX, |task| task.stream)
    }

    /// Returns the times of `mission`, or `None` if `view` does not select it.
    fn get_selected_times(
        &self,
        view: &LinkedView<'_>,
        mission: &CcuMissionRecord,
    ) -> Option<Range<Nanos>> {
        let (ticks, _) = get_interval(mission);
        let times = self.clock.convert_timestamp(ticks.start)
            ..self.clock.convert_timestamp(ticks.end.max(ticks.start));
        view.contains_time(self.device, times.start).then_some(times)
    }

    fn create_args(&self, mission: &CcuMissionRecord, unit: BandwidthUnit) -> ArgList {
        let stream = self.get_stream(mission);
        let task = mission.task_id.get();
        let mut args = ArgList::from_slice(&args! { "Physic Stream Id": stream, "Task Id": task });
        let (ticks, last_rank) = get_interval(mission);
        if let Some(rank) = last_rank {
            let instruction = mission.wait_instruction_id.get();
            args.extend(args! { "Notify Instruction ID": instruction, "Notify Rank ID": rank });
            let Some((wait, channel_mask)) = self.waits.get((stream, task, instruction)) else {
                return args;
            };
            args.extend(args! { "Die Id": wait.die_id, "Mask": wait.size_or_mask.get() >> 32 });
            if let Some((channel, delay)) = self.peak_delays.find_slowest(channel_mask, ticks.end) {
                args.extend(
                    args! { "Maximum Delay Channel": channel, "Maximum Channel Delay": delay },
                );
            }
            return args;
        }
        let instruction = mission.loop_instruction_id.get();
        args.extend(args! { "Instruction ID": instruction });
        let Some((group, _)) = self.loop_groups.get((stream, task, instruction)) else {
            return args;
        };
        let byte_count = group.size_or_mask.get();
        args.extend(args! { "Die Id": group.die_id, "Data Size": byte_count });
        let duration = self.clock.convert_duration(ticks.end.duration_since(ticks.start));
        if duration > 0 {
            args.push(unit.create_arg(byte_count, duration));
        }
        if group.reduce_op != u8::MAX {
            args.extend(args! {
                "Reduce Op Type": create_reduce_op_cell(group.reduce_op, "PROD"),
                "Input Data Type": create_data_type_cell(group.input_type),
                "Output Data Type": create_data_type_cell(group.output_type),
            });
        }
        args
    }
}

impl OutputProvider for MissionProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        // A wait has one row for each rank, and a loop has one row.
        vec![table!("ccu_mission", index < self.records.len() * RANK_COUNT, {
            let mission = &self.records[index / RANK_COUNT];
            let rank_index = index % RANK_COUNT;
            let is_wait = mission.wait_start != 0;
            if !is_wait && rank_index > 0 {
                return;
            }
            if !view.is_whole() && self.get_selected_times(view, mission).is_none() {
                return;
            }
            let wait = if is_wait { mission.iter_wait_durations().nth(rank_index) } else { None };
            let (rank, wait_ticks) = wait.unwrap_or((0, 0));
            let loop_start = Ticks(mission.loop_start.get());
            let loop_ticks = Ticks(mission.loop_end.get()).duration_since(loop_start);
        }
            "Device_id": Integer = self.device,
            "Stream ID": Integer = self.get_stream(mission),
            "Task Id": Integer = mission.task_id.get(),
            "Instruction ID": Integer = mission.loop_instruction_id.get(),
            "Instruction Start Time(us)": Time = (loop_start != Ticks(0)).then(|| self.clock.convert_timestamp(loop_start)),
            "Instruction Duration(us)": Duration = Cell::Duration(self.clock.convert_duration(loop_ticks)),
            "Notify Instruction ID": Integer = mission.wait_instruction_id.get(),
            "Notify Rank ID": Integer = rank,
            "Notify Duration(us)": Duration = Cell::Duration(self.clock.convert_duration(wait_ticks)),
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let events = table!("CCU", event in &self.events, at index, {
            let mission = &self.records[event.record_index as usize];
            let Some(times) = self.get_selected_times(view, mission) else { return };
            let host_task = self.host_tasks.get(&mission.task_id.get());
        }
            "deviceId": Numeric = self.device,
            "globalTaskId": Numeric = host_task.map(|task| task.global_task_id),
            "name": Numeric = Cell::from_string_id(event.name),
            "startNs": Time = times.start,
            "endNs": Time = times.end,
            "args": Numeric = self.arg_strings.get_id(index as u32),
        );
        let missions = self.events.iter().map(|event| &self.records[event.record_index as usize]);
        let event_args = missions.map(|mission| self.create_args(mission, DATABASE_UNIT));
        vec![events, self.arg_strings.create_table(&view.linked.strings, event_args)]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let process = Process::new(view.linked.dump.pid(), "CCU", SORT_INDEX, self.device);
        let threads = vec![Thread::new(0, "Communication")];
        vec![Track::new(process, threads, &self.events, move |event: &MissionEvent, sink| {
            let mission = &self.records[event.record_index as usize];
            if let Some(times) = self.get_selected_times(view, mission) {
                let args = self.create_args(mission, TIMELINE_UNIT);
                sink.add_event(&Event::new_slice(0, &[event.name.into()], times, &args));
            }
        })]
    }
}
