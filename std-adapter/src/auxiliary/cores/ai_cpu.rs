//! The stages of AI CPU kernels, and their waits for input data.

use std::collections::BTreeMap;

use ascprof_core::code::{EngineType, SqeType};
use ascprof_core::frame::Record;
use ascprof_core::record::aicpu::{AiCpuKernelStages, AiCpuRecord, LegacyKernelRecord, QueueWait};
use ascprof_core::task::IdPacking;
use ascprof_core::time::{CounterClock, Nanos, Ticks};
use zerocopy::little_endian::U64;

use crate::auxiliary::arithmetic::{add_micros, convert_to_nanos};
use crate::auxiliary::text::for_each_entry;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Result, StringId};
use crate::dump::{ResultDirectory, SourceRecords};
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Table, table};

struct AiCpuKernel {
    start: Nanos,
    record_index: u32,
    name: Option<StringId>,
    stream: u16,
    task: u32,
}

/// Times are the device's uptime.
struct InputWait {
    node: StringId,
    start_micros: u64,
    end_micros: u64,
    queue_size: u64,
}

struct AiCpuProvider<R> {
    device: Option<u16>,
    boot: Nanos,
    clock: CounterClock,
    records: SourceRecords<R>,
    get_stages: fn(&R) -> Option<AiCpuKernelStages>,
    kernels: Vec<AiCpuKernel>,
    waits: Vec<InputWait>,
}

pub(crate) fn read_reports(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let reports = context.read_records::<AiCpuRecord>()?;
    let packing = context.linked.id_packing;
    let mut waits = Vec::new();
    for wait in reports.iter().filter_map(AiCpuRecord::decode_queue_wait) {
        let node = if wait.node_type == QueueWait::DEQUEUE { "GetNext_dequeue_wait" } else { "" };
        waits.push(InputWait {
            node: context.linked.strings.intern(node),
            start_micros: wait.start_micros.get(),
            end_micros: wait.end_micros.get(),
            queue_size: wait.queue_size.get(),
        });
    }
    Ok(create_provider(context, packing, reports, AiCpuRecord::decode_kernel_stages, waits))
}

pub(crate) fn read_legacy_kernels(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let records = context.read_records::<LegacyKernelRecord>()?;
    Ok(create_provider(context, IdPacking::Folded, records, |record| Some(record.stages()), vec![]))
}

/// Reads NUL-terminated entries of the form `Node:NAME, queue size:N, Run start:T, Run end:T`.
pub(crate) fn read_legacy_waits(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let mut waits = Vec::new();
    for file in context.directory.iter_source_files(context.source) {
        for_each_entry(file, "\0", context.damage, |entry| {
            let mut values =
                entry.split(',').filter_map(|field| Some(field.split_once(':')?.1.trim()));
            let node = values.next()?;
            waits.push(InputWait {
                queue_size: values.next()?.parse().ok()?,
                start_micros: values.next()?.parse().ok()?,
                end_micros: values.next()?.parse().ok()?,
                node: context.linked.strings.intern(node),
            });
            Some(())
        })?;
    }
    Ok(create_provider(
        context,
        IdPacking::Folded,
        SourceRecords::default(),
        AiCpuRecord::decode_kernel_stages,
        waits,
    ))
}

fn create_provider<R: Record + Send + Sync + 'static>(
    context: &ReaderContext<'_>,
    packing: IdPacking,
    records: SourceRecords<R>,
    get_stages: fn(&R) -> Option<AiCpuKernelStages>,
    waits: Vec<InputWait>,
) -> BoxedProvider {
    let kernels = match_kernels(context, packing, records.iter().map(get_stages));
    let &ResultDirectory { device_id: device, boot_time: boot, clock, .. } = context.directory;
    Box::new(AiCpuProvider { device, boot, clock, records, get_stages, kernels, waits })
}

/// Returns the kernels that completed during collection, sorted by start and named after their
/// tasks. `record_stages` has one element for each record.
fn match_kernels(
    context: &ReaderContext<'_>,
    packing: IdPacking,
    record_stages: impl Iterator<Item = Option<AiCpuKernelStages>>,
) -> Vec<AiCpuKernel> {
    let has_wide_ids = packing == IdPacking::Wide;
    let mut tasks = BTreeMap::new();
    for task in context.iter_devices().flat_map(|device| &device.tasks) {
        if let Some(operator) = context.linked.get_operator(task)
            && operator.engine == Some(EngineType::AI_CPU)
        {
            let key = create_task_key(has_wide_ids, task.stream_id, task.id);
            tasks.insert((key, task.start), (task, operator.name));
        }
    }
    let mut kernels = Vec::new();
    for (record_index, stages) in (0..).zip(record_stages) {
        let Some(stages) = stages else { continue };
        let start_ticks = Ticks(stages.start_time.get());
        let start = context.directory.clock.convert_timestamp(start_ticks);
        if stages.start_time == 0 || stages.end_time == 0 || start < context.directory.start_time {
            continue;
        }
        let packed_ids = stages.packed_ids.get();
        let (stream, task) = if has_wide_ids {
            (packed_ids as u16, packed_ids >> 16)
        } else {
            packing.unpack_ids(packed_ids, SqeType::AI_CPU)
        };
        let key = create_task_key(has_wide_ids, stream, task);
        let mut candidates = tasks.range((key, Ticks(0))..=(key, Ticks(stages.end_time.get())));
        kernels.push(match candidates.next_back() {
            Some((_, &(task, name))) if start_ticks <= task.end => {
                AiCpuKernel { start, record_index, name, stream: task.stream_id, task: task.id }
            }
            _ => AiCpuKernel { start, record_index, name: None, stream, task },
        });
    }
    kernels.sort_unstable_by_key(|kernel| (kernel.start, kernel.record_index));
    kernels
}

/// A record stores only the low 16 bits of a wide task id, and wide ids do not depend on `stream`.
fn create_task_key(has_wide_ids: bool, stream: u16, task: u32) -> (u16, u16) {
    (if has_wide_ids { 0 } else { stream }, task as u16)
}

fn get_elapsed(start: U64, end: U64) -> u64 {
    end.get().saturating_sub(start.get())
}

impl<R: Record + Send + Sync> OutputProvider for AiCpuProvider<R> {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let kernels = table!("aicpu", kernel in &self.kernels, {
            let record = &self.records[kernel.record_index as usize];
            let Some(stages) = (self.get_stages)(record) else { return };
            if !view.contains_time(self.device, kernel.start) {
                return;
            }
            let compute_micros = get_elapsed(stages.compute_start_micros, stages.copy_start_micros);
            let memcpy_micros = get_elapsed(stages.copy_start_micros, stages.copy_end_micros);
            let task_ticks = get_elapsed(stages.start_time, stages.end_time);
            let total_ticks = get_elapsed(stages.submit_time, stages.after_run_time);
        }
            "Device_id": Integer = self.device,
            "Timestamp(us)": Time = kernel.start,
            "Node": Text = kernel.name,
            "Compute_time(us)": Duration = Cell::Duration(convert_to_nanos(compute_micros)),
            "Memcpy_time(us)": Duration = Cell::Duration(convert_to_nanos(memcpy_micros)),
            "Task_time(us)": Duration = Cell::Duration(self.clock.convert_duration(task_ticks)),
            "Dispatch_time(us)": Duration = Cell::Duration(convert_to_nanos(stages.dispatch_micros.get().into())),
            "Total_time(us)": Duration = Cell::Duration(self.clock.convert_duration(total_ticks)),
            "Stream ID": Integer = kernel.stream,
            "Task ID": Integer = kernel.task,
        );
        let waits = table!("aicpu_mi", wait in &self.waits, {
            if !view.contains_time(self.device, add_micros(self.boot, wait.start_micros)) {
                return;
            }
        }
            "Device_id": Integer = self.device,
            "Node Name": Text = wait.node,
            "Start Time(us)": Integer = wait.start_micros,
            "End Time(us)": Integer = wait.end_micros,
            "Queue Size": Integer = wait.queue_size,
        );
        vec![kernels, waits]
    }
}
