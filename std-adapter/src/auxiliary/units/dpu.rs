//! The kernels and HCCL tasks that DPUs executed.

use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::code::{HcclLinkType, HcclTransportType, RdmaSendType};
use ascprof_core::record::host::{InfoRecord, TaskTrackRecord};
use ascprof_core::record::units::dpu::{DEVICE_ID_MASK, DpuHcclRecord, DpuTaskRecord};
use ascprof_core::time::{CounterClock, Nanos, Ticks};

use super::event_args::{
    ArgList, ArgStrings, BandwidthUnit, create_data_type_cell, create_reduce_op_cell,
};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::strings::ABSENT;
use crate::base::{Map, Result, StringId};
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::source::host::TASK_TRACK;
use crate::table::{Cell, Table, table};
use crate::timeline::{Event, Process, Thread, Track, args};

const SORT_INDEX: u32 = 8;
/// Set in the `globalTaskId` of a DPU task, to make it greater than that of any NPU task.
const GLOBAL_TASK_ID_FLAG: u64 = 1 << 62;
const DATABASE_UNIT: BandwidthUnit = BandwidthUnit::new("Bandwidth(B/s)", 1.0);
const TIMELINE_UNIT: BandwidthUnit = BandwidthUnit::new("Bandwidth(GB/s)", 1e9);

struct DpuTaskIds {
    /// The raw field, of which the bits [`DEVICE_ID_MASK`] are the device id.
    device: u16,
    stream: u16,
    task: u32,
}

/// A record of a task that a DPU executed.
trait DpuRecord: InfoRecord + Send + Sync + 'static {
    fn ids(&self) -> DpuTaskIds;

    fn start(&self) -> Ticks;

    /// Appends the arguments of this record type. `label` is a string that its reader resolved.
    fn append_args(
        &self,
        args: &mut ArgList,
        label: StringId,
        clock: &CounterClock,
        unit: BandwidthUnit,
    );

    fn create_args(&self, label: StringId, clock: &CounterClock, unit: BandwidthUnit) -> ArgList {
        let DpuTaskIds { stream, task, .. } = self.ids();
        let common_args =
            args! { "Thread Id": self.thread_id(), "Physic Stream Id": stream, "Task Id": task };
        let mut args = ArgList::from_slice(&common_args);
        self.append_args(&mut args, label, clock, unit);
        args
    }
}

impl DpuRecord for DpuTaskRecord {
    fn ids(&self) -> DpuTaskIds {
        DpuTaskIds {
            device: self.device_id.get(),
            stream: self.stream_id.get(),
            task: self.task_id.get(),
        }
    }

    fn start(&self) -> Ticks {
        Ticks(self.start_time.get())
    }

    fn append_args(
        &self,
        args: &mut ArgList,
        task_type: StringId,
        _: &CounterClock,
        _: BandwidthUnit,
    ) {
        args.extend(args! { "Task Type": task_type });
    }
}

impl DpuRecord for DpuHcclRecord {
    fn ids(&self) -> DpuTaskIds {
        DpuTaskIds {
            device: self.device_id.get(),
            stream: self.stream_id.get(),
            task: self.task_id.get(),
        }
    }

    fn start(&self) -> Ticks {
        Ticks(self.start_time.get())
    }

    fn append_args(
        &self,
        args: &mut ArgList,
        group_name: StringId,
        clock: &CounterClock,
        unit: BandwidthUnit,
    ) {
        args.extend(args! {
            "OP Type": create_reduce_op_cell(self.reduce_op, "MUL"),
            "AI CPU Device Id": self.npu_device_id.get(),
            "AI CPU Task Id": self.ai_cpu_task_id.get(),
            "Group Name": group_name,
            "Plane Id": self.plane_id.get(),
            "Notify Id": Cell::Bits(self.notify_id.get()),
            "Duration Estimated(us)": self.estimated_duration_micros.get() as f64,
            "Rank Size": self.rank_count.get(),
            "Src Rank": self.local_rank.get(),
            "Dst Rank": self.remote_rank.get(),
            "Transport Type": Cell::from_code(HcclTransportType(self.transport_type.into()).name(), self.transport_type),
            "Size(Byte)": self.size.get(),
        });
        let duration = clock.convert_duration(self.time().duration_since(self.start()));
        args.push(unit.create_arg(self.size.get(), duration));
        args.extend(args! {
            "Data Type": create_data_type_cell(self.data_type),
            "Link Type": Cell::from_code(HcclLinkType(self.link_type.into()).name(), self.link_type),
            "Rdma Type": Cell::from_code(RdmaSendType(self.rdma_type.into()).name(), self.rdma_type),
        });
    }
}

pub(crate) fn read_tasks(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    // Only the launch record has the kernel name.
    let launches =
        SourceRecords::<TaskTrackRecord>::read(context.directory, &TASK_TRACK, context.damage)?;
    let names = context
        .resolve_names(iter_dpu_kernels(&launches).map(|launch| launch.kernel_name_hash.get()));
    let kernel_names: Map<_, _> = iter_dpu_kernels(&launches)
        .map(|launch| ((launch.device_id, launch.task_id), names.get(launch.kernel_name_hash)))
        .collect();
    let task_type = context.linked.strings.intern("AI_CPU");
    read_layout(context, |task: &DpuTaskRecord, _| {
        let name = kernel_names.get(&(task.device_id, task.task_id)).copied().flatten();
        (name, task_type)
    })
}

fn iter_dpu_kernels(
    launches: &SourceRecords<TaskTrackRecord>,
) -> impl Iterator<Item = &TaskTrackRecord> {
    launches
        .iter()
        .filter(|launch| launch.device_id > DEVICE_ID_MASK && launch.kernel_name_hash != 0)
}

pub(crate) fn read_hccl_tasks(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let mut cache = Map::default();
    read_layout(context, |task: &DpuHcclRecord, context| {
        let name_hash = task.name_hash.get();
        let group_hash = task.group_hash.get();
        *cache.entry((name_hash, group_hash)).or_insert_with(|| {
            let strings = &mut context.linked.strings;
            let name = context.dictionary.intern_name(name_hash, strings);
            let group = context.dictionary.get_name(group_hash).unwrap_or(ABSENT);
            (Some(name), strings.intern_display(format_args!("{group}({group_hash})")))
        })
    })
}

struct DpuEvent {
    record_index: u32,
    name: Option<StringId>,
}

struct DpuProvider<R> {
    records: SourceRecords<R>,
    /// The label of each element of `records`, for [`DpuRecord::append_args`].
    labels: Vec<StringId>,
    arg_strings: ArgStrings,
    events_by_device: BTreeMap<u16, Vec<DpuEvent>>,
}

/// Reads the tasks that started during collection. `resolve_names` returns the name and the label
/// of a record.
fn read_layout<R: DpuRecord>(
    context: &mut ReaderContext<'_>,
    mut resolve_names: impl FnMut(&R, &mut ReaderContext<'_>) -> (Option<StringId>, StringId),
) -> Result<BoxedProvider> {
    let directory = context.directory;
    let records = context.read_records::<R>()?;
    let mut events_by_device = BTreeMap::<_, Vec<_>>::new();
    let mut labels = Vec::with_capacity(records.len());
    for (record_index, record) in (0..).zip(records.iter()) {
        let (name, label) = resolve_names(record, context);
        labels.push(label);
        if directory.clock.convert_timestamp(record.start()) >= directory.start_time {
            let device = record.ids().device & DEVICE_ID_MASK;
            events_by_device.entry(device).or_default().push(DpuEvent { record_index, name });
        }
    }
    let arg_strings = ArgStrings::new(context);
    Ok(Box::new(DpuProvider { records, labels, arg_strings, events_by_device }))
}

/// Returns the times of `record`, or `None` if `view` does not select it.
fn get_selected_times(view: &LinkedView<'_>, record: &impl DpuRecord) -> Option<Range<Nanos>> {
    let clock = &view.linked.dump.primary_directory().clock;
    let times = clock.convert_timestamp(record.start())..clock.convert_timestamp(record.time());
    view.contains_time(None, times.start).then_some(times)
}

impl<R: DpuRecord> DpuProvider<R> {
    fn get_record(&self, event: &DpuEvent) -> &R {
        &self.records[event.record_index as usize]
    }
}

impl<R: DpuRecord> OutputProvider for DpuProvider<R> {
    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let mut tables = Vec::new();
        for (&device, events) in &self.events_by_device {
            tables.push(table!("DPU_TASK", event in events, {
                let record = self.get_record(event);
                let Some(times) = get_selected_times(view, record) else { return };
                let DpuTaskIds { stream, task, .. } = record.ids();
                let packed_ids = u64::from(device) << 48 | u64::from(stream) << 32 | u64::from(task);
            }
                "dpuDeviceId": Integer = device,
                "globalTid": Numeric = record.thread_id(),
                "startNs": Time = times.start,
                "endNs": Time = times.end,
                "globalTaskId": Numeric = GLOBAL_TASK_ID_FLAG | packed_ids,
                "streamId": Numeric = stream,
                "taskId": Numeric = task,
                "opName": Numeric = Cell::from_string_id(event.name),
                "args": Numeric = self.arg_strings.get_id(event.record_index),
            ));
        }
        let clock = &view.linked.dump.primary_directory().clock;
        let records = self.records.iter().zip(&self.labels);
        let args = records.map(|(record, &label)| record.create_args(label, clock, DATABASE_UNIT));
        tables.push(self.arg_strings.create_table(&view.linked.strings, args));
        tables
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let clock = &view.linked.dump.primary_directory().clock;
        let mut tracks = Vec::new();
        for (&device, events) in &self.events_by_device {
            let process = Process::new(view.linked.dump.pid(), "DPU", SORT_INDEX, Some(device));
            let streams = events.iter().map(|event| self.get_record(event).ids().stream.into());
            let threads = Thread::from_ids("Stream", streams);
            tracks.push(Track::new(process, threads, events, move |event: &DpuEvent, sink| {
                let record = self.get_record(event);
                let Some(times) = get_selected_times(view, record) else { return };
                let label = self.labels[event.record_index as usize];
                let args = record.create_args(label, clock, TIMELINE_UNIT);
                let thread_id = record.ids().stream.into();
                sink.add_event(&Event::new_slice(thread_id, &[event.name.into()], times, &args));
            }));
        }
        tracks
    }
}
