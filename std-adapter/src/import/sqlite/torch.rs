//! Reads the tables that torch_npu adds, and links them with the tasks.

use ascprof_core::time::Nanos;

use super::tasks::{ExecutedTask, TaskRole};
use super::{DatabaseReader, parse_thread_id, parse_time_range};
use crate::base::{Map, StringId};
use crate::dataset::{AllocationRow, QueueRequestRow, TorchOpRow};
use crate::import::attribution::{
    HostSlice, IssuedTask, OpAttribution, ThreadIntervals, pair_queue_requests, parse_module_class,
};
use crate::import::csv::TENSOR_COMPONENT;
use crate::import::steps::StepExtents;

/// The values of `PYTORCH_API.type`.
const OP_API_TYPE: u32 = 50_001;
const QUEUE_API_TYPE: u32 = 50_002;
const TRACE_API_TYPE: u32 = 50_003;

/// The API calls whose tasks record an event, wait for one, or mark the start or end of a step.
const EVENT_CALLS: [&str; 3] = ["aclrtRecordEvent", "aclrtStreamWaitEvent", "step_info"];

/// The rows of `PYTORCH_API`.
#[derive(Default)]
struct TorchApiRows {
    ops: Vec<TorchOpRow>,
    autograd_ops: Vec<HostSlice<(u64, bool)>>,
    module_calls: Vec<HostSlice<StringId>>,
    enqueues: Vec<HostSlice<u64>>,
    dequeues: Vec<HostSlice<u64>>,
}

impl DatabaseReader<'_> {
    pub(super) fn read_torch_tables(&mut self, tasks: &[ExecutedTask]) {
        let mut rows = self.read_torch_api();
        let mut requests = pair_queue_requests(&rows.enqueues, &rows.dequeues);
        requests.sort_by_key(|request| (request.dequeue_thread_id, request.dequeue.start));
        if !rows.ops.is_empty() {
            let TorchApiRows { ops, module_calls, autograd_ops, .. } = &mut rows;
            let mut attribution =
                OpAttribution::new(ops, module_calls, autograd_ops, &self.dataset.strings);
            let issued_tasks = self.find_issued_tasks(tasks, &requests, &mut attribution);
            attribution.add_tasks(ops, issued_tasks, self.dataset);
        }
        self.dataset.torch_ops = rows.ops;
        self.dataset.queue_requests = requests;
        self.read_step_times(tasks);
        self.read_allocations();
        self.database.read_table("GC_RECORD", ["startNs", "endNs"], |[start, end]| {
            self.dataset.garbage_collections.push(parse_time_range(start, end)?);
            Some(())
        });
    }

    fn read_torch_api(&mut self) -> TorchApiRows {
        let mut correlation_ids = Map::<i64, Option<u64>>::default();
        self.database.read_table("CONNECTION_IDS", ["id", "connectionId"], |[key, id]| {
            correlation_ids.insert(key.to_integer()?, id.to_integer());
            Some(())
        });
        let strings = &mut self.dataset.strings;
        let mut rows = TorchApiRows::default();
        let columns = [
            "startNs",
            "endNs",
            "globalTid",
            "name",
            "type",
            "connectionId",
            "inputShapes",
            "sequenceNumber",
            "fwdThreadId",
        ];
        self.database.read_table("PYTORCH_API", columns, |values| {
            let [start, end, thread, name, api_type, key, shapes, sequence, forward_thread] =
                values;
            let Some(name) = self.strings.get(name) else { return Some(()) };
            let time_range = parse_time_range(start, end)?;
            let thread_id = parse_thread_id(thread);
            match api_type.to_integer().unwrap_or(OP_API_TYPE) {
                OP_API_TYPE => {
                    let std::ops::Range { start, end } = time_range;
                    let input_shapes = self.strings.get(shapes);
                    rows.ops.push(TorchOpRow { name, thread_id, start, end, input_shapes });
                    if let Some(number) = sequence.to_integer() {
                        let key = (number, forward_thread.to_integer().unwrap_or(0i64) != 0);
                        rows.autograd_ops.push(HostSlice { thread_id, time_range, key });
                    }
                }
                QUEUE_API_TYPE => {
                    let is_enqueue = strings[name].starts_with("Enqueue");
                    let slices = if is_enqueue { &mut rows.enqueues } else { &mut rows.dequeues };
                    let key = key.to_integer().and_then(|key: i64| *correlation_ids.get(&key)?);
                    slices.extend(key.map(|key| HostSlice { thread_id, time_range, key }));
                }
                TRACE_API_TYPE => {
                    if let Some(class) = parse_module_class(strings[name].as_bytes()) {
                        let class = String::from_utf8_lossy(class).into_owned();
                        let key = strings.intern(&class);
                        rows.module_calls.push(HostSlice { thread_id, time_range, key });
                    }
                }
                _ => {}
            }
            Some(())
        });
        rows
    }

    /// Returns the kernels, copies, events and collectives whose API call an op made, directly or
    /// through one of `requests`.
    fn find_issued_tasks(
        &self,
        tasks: &[ExecutedTask],
        requests: &[QueueRequestRow],
        attribution: &mut OpAttribution,
    ) -> Vec<IssuedTask> {
        let dequeues = requests.iter().map(|row| (row.dequeue_thread_id, row.dequeue.clone()));
        let (mut dequeues, _) = ThreadIntervals::<QueueRequestRow>::new(dequeues);
        let issued_tasks = tasks.iter().filter_map(|task| {
            let call = self.dataset.api_calls[self.find_call_index(task)?];
            let is_synchronization = EVENT_CALLS.contains(&&self.dataset.strings[call.name]);
            if !is_synchronization && !task.role.is_work() {
                return None;
            }
            let request = dequeues.find_innermost(call.thread_id, call.start);
            let (thread_id, time) = match request.map(|index| &requests[index]) {
                Some(request) => (request.enqueue_thread_id, request.enqueue.start),
                None => (call.thread_id, call.start),
            };
            Some(IssuedTask {
                op_index: attribution.op_intervals.find_innermost(thread_id, time)?,
                device_id: task.device_id,
                time_range: task.time_range.clone(),
                is_synchronization,
                is_in_graph: task.is_in_graph,
            })
        });
        issued_tasks.collect()
    }

    /// Gives each device without steps those of `STEP_TIME`, which has their host times.
    fn read_step_times(&mut self, tasks: &[ExecutedTask]) {
        let mut steps = Vec::<(Nanos, Nanos, u64)>::new();
        self.database.read_table("STEP_TIME", ["id", "startNs", "endNs"], |[id, start, end]| {
            let step = parse_time_range(start, end).zip(id.to_integer());
            steps.extend(step.map(|(range, number)| (range.start, range.end, number)));
            Some(())
        });
        steps.sort();
        let mut step_extents = StepExtents::default();
        for task in tasks.iter().filter(|task| task.role.is_work() && !task.is_in_graph) {
            let Some(call_index) = self.find_call_index(task) else { continue };
            let time = self.dataset.api_calls[call_index].start;
            let started_count = steps.partition_point(|&(start, ..)| start <= time);
            if let Some(&(_, end, number)) = steps[..started_count].last()
                && time <= end
            {
                step_extents.add_task(task.device_id, number, &task.time_range);
            }
        }
        step_extents.store_steps(self.dataset);
    }

    fn read_allocations(&mut self) {
        let component_id = self.dataset.strings.find(TENSOR_COMPONENT);
        let columns = [
            "component",
            "timestamp|time_stamp",
            "totalAllocated|total_allocated",
            "totalReserved|total_reserved",
            "deviceId|device_id",
        ];
        self.database.read_table("MEMORY_RECORD", columns, |values| {
            let [component, time, allocated, reserved, device_id] = values;
            if component_id.is_some() && self.strings.get(component) == component_id {
                self.dataset.allocations.push(AllocationRow {
                    time: time.to_time()?,
                    device_id: device_id.to_integer().unwrap_or(0),
                    allocated_bytes: allocated.to_real()? as i64,
                    reserved_bytes: reserved.to_real()? as i64,
                });
            }
            Some(())
        });
    }
}

impl TaskRole {
    /// Whether such a task counts as the device time of a torch op.
    fn is_work(self) -> bool {
        matches!(self, Self::Kernel | Self::Memcpy | Self::Collective)
    }
}
