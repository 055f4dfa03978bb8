//! Extracts the fields that a dataset needs from the events of a timeline.
//!
//! The name of a process may follow its events, so an event is classified by its category and
//! arguments.

use std::ops::Range;

use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;

use super::super::json::{EventCollector, JsonEvent, JsonToken, TokenTable};
use super::super::metadata::TimelineMetadata;
use super::{collectives, tasks};
use crate::base::grow::CompactGrowth;
use crate::base::{StringId, Strings};
use crate::dataset::{ApiCallRow, CollectiveTaskRow, StepRow, TorchOpRow};
use crate::import::attribution::{HostSlice, parse_module_class};

/// A process id and a thread id.
pub(super) type TrackId = (u64, u32);

/// A slice on a device, with the fields of its kind.
pub(super) struct DeviceSlice<T> {
    pub track_id: TrackId,
    pub time_range: Range<Nanos>,
    pub details: T,
}

/// The host side of a task or collective.
#[derive(Clone, Copy)]
pub(super) struct LaunchInfo {
    pub name: StringId,
    /// The id that it shares with the API call that launched it, or 0.
    pub connection_id: u32,
    pub is_in_graph: bool,
}

pub(super) struct TaskInfo {
    pub launch: LaunchInfo,
    pub class: tasks::TaskClass,
    pub stream_id: u32,
}

pub(super) struct CollectiveInfo {
    pub launch: LaunchInfo,
    pub size_bytes: Option<u64>,
    pub rank_count: Option<u32>,
}

/// One end of a flow from a torch op or an API call to a task or collective.
pub(super) struct FlowPoint {
    pub flow_id: u64,
    pub track_id: TrackId,
    pub time: Nanos,
}

/// Declares [`TimelineRecords`] with a vector for each field, and the method that concatenates two.
macro_rules! declare_records {
    ($($(#[$doc:meta])* $field:ident: $record:ty,)*) => {
        /// The records of a block or of a whole timeline, in file order.
        #[derive(Default)]
        pub(super) struct TimelineRecords {
            pub metadata: TimelineMetadata,
            $($(#[$doc])* pub $field: Vec<$record>,)*
        }

        impl TimelineRecords {
            fn append(&mut self, mut later: Self) {
                self.metadata.merge(later.metadata);
                $(self.$field.append_compact(&mut later.$field);)*
            }
        }
    };
}

declare_records! {
    tasks: DeviceSlice<TaskInfo>,
    collectives: DeviceSlice<CollectiveInfo>,
    collective_tasks: DeviceSlice<CollectiveTaskRow>,
    iterations: DeviceSlice<StepRow>,
    device_marks: DeviceSlice<StringId>,
    /// The frequencies in MHz.
    frequencies: DeviceSlice<u32>,
    api_calls: ApiCallRow,
    /// The connection id of each of `api_calls`.
    connection_ids: u32,
    host_marks: HostSlice<StringId>,
    torch_ops: TorchOpRow,
    /// The sequence number of each of `torch_ops` that has one, and whether it is a backward op.
    autograd_ops: HostSlice<(u64, bool)>,
    /// The calls of modules, with their classes.
    modules: HostSlice<StringId>,
    /// The enqueues, with their correlation ids.
    enqueues: HostSlice<u64>,
    dequeues: HostSlice<u64>,
    garbage_collections: Range<Nanos>,
    flow_starts: FlowPoint,
    flow_ends: FlowPoint,
    /// The flows from API calls, and the dequeues as calls. They are kept only without `api_calls`.
    launch_starts: FlowPoint,
    launch_ends: FlowPoint,
    dequeue_calls: ApiCallRow,
}

/// The records of one block. Their string ids are indices in `tokens`.
#[derive(Default)]
pub(super) struct RecordCollector {
    tokens: TokenTable,
    records: TimelineRecords,
}

impl EventCollector for RecordCollector {
    #[inline]
    fn add_event(&mut self, event: &JsonEvent<'_>) -> bool {
        match (event.phase, event.name.as_bytes()) {
            (b'X', _) => self.add_slice(event),
            (b'M', _) => self.records.metadata.add_event(event),
            (b's', b"torch_to_npu") => self.records.flow_starts.push(create_flow_point(event)),
            (b'f', b"torch_to_npu") => self.records.flow_ends.push(create_flow_point(event)),
            (b's', _) if is_launch_flow(event) => {
                self.records.launch_starts.push(create_flow_point(event))
            }
            (b'f', _) if is_launch_flow(event) => {
                self.records.launch_ends.push(create_flow_point(event))
            }
            (b'C', b"AI Core Freq") => {
                if let Some(megahertz) = event.get_arg("MHz").parse_number::<f64>() {
                    self.records.frequencies.push(create_device_slice(event, megahertz as u32));
                }
            }
            _ => {}
        }
        true
    }
}

impl RecordCollector {
    /// Appends the records to `all_records`, with their text interned in `strings`.
    pub fn commit(self, all_records: &mut TimelineRecords, strings: &mut Strings) {
        let Self { tokens, mut records } = self;
        let string_ids: Vec<_> = tokens.iter_texts().map(|text| strings.intern(&text)).collect();
        let local_ids = (records.tasks.iter_mut().map(|task| &mut task.details.launch.name))
            .chain(records.collectives.iter_mut().map(|slice| &mut slice.details.launch.name))
            .chain(records.device_marks.iter_mut().map(|mark| &mut mark.details))
            .chain(records.api_calls.iter_mut().map(|call| &mut call.name))
            .chain(records.dequeue_calls.iter_mut().map(|call| &mut call.name))
            .chain(records.host_marks.iter_mut().map(|mark| &mut mark.key))
            .chain(records.modules.iter_mut().map(|module| &mut module.key))
            .chain(
                records
                    .torch_ops
                    .iter_mut()
                    .flat_map(|op| std::iter::once(&mut op.name).chain(&mut op.input_shapes)),
            );
        local_ids.for_each(|id| *id = string_ids[id.index() - 1]);
        all_records.append(records);
        if !all_records.api_calls.is_empty() {
            all_records.launch_starts = Vec::new();
            all_records.launch_ends = Vec::new();
            all_records.dequeue_calls = Vec::new();
        }
    }

    #[inline]
    fn intern(&mut self, token: JsonToken<'_>) -> StringId {
        StringId::from_offset(self.tokens.intern(token))
    }

    #[inline]
    fn add_slice(&mut self, event: &JsonEvent<'_>) {
        match event.category.as_bytes() {
            b"cpu_op" => self.add_torch_op(event),
            b"enqueue" => self.records.enqueues.push(create_queue_slice(event)),
            b"dequeue" => {
                let call = self.parse_call(event);
                self.records.dequeue_calls.push(call);
                self.records.dequeues.push(create_queue_slice(event));
            }
            b"GC" => self.records.garbage_collections.push(event.time..event.end_time()),
            b"python_function" => self.add_python_frame(event),
            b"Iteration Time" => {
                let step = tasks::parse_iteration(event);
                self.records.iterations.extend(step.map(|step| create_device_slice(event, step)));
            }
            _ => self.add_msprof_slice(event),
        }
    }

    #[inline]
    fn add_msprof_slice(&mut self, event: &JsonEvent<'_>) {
        for [key, value] in &event.args {
            match key.as_bytes() {
                b"Mode" => return self.add_api_call(event),
                b"Task Type" => return self.add_task(event, *value),
                b"transport type" => {
                    let task = create_device_slice(event, collectives::parse_task(event));
                    return self.records.collective_tasks.push(task);
                }
                b"event_type" => {
                    let name = self.intern(event.name);
                    return self.records.host_marks.push(create_host_slice(event, name));
                }
                _ => {}
            }
        }
        if event.get_arg("Physic Stream Id").is_present() {
            let name = self.intern(event.name);
            self.records.device_marks.push(create_device_slice(event, name));
        } else if event.get_arg("alg_type").is_present()
            || event.name.as_bytes().starts_with(b"hcom_")
        {
            let launch = self.parse_launch(event, "model id");
            let collective = collectives::parse_collective(event, launch);
            self.records.collectives.push(create_device_slice(event, collective));
        }
    }

    #[inline]
    fn add_api_call(&mut self, event: &JsonEvent<'_>) {
        let call = self.parse_call(event);
        self.records.api_calls.push(call);
        self.records.connection_ids.push(parse_connection_id(event));
    }

    #[inline]
    fn parse_call(&mut self, event: &JsonEvent<'_>) -> ApiCallRow {
        // A name has the form `AscendCL@aclrtMemcpy` or `Dequeue@aclnnAdd`.
        let name = match memchr::memchr(b'@', event.name.0) {
            Some(offset) => self.intern(JsonToken(&event.name.as_bytes()[offset..])),
            None => self.intern(event.name),
        };
        let thread_id = event.thread_id.to_id() as u32;
        ApiCallRow { name, thread_id, start: event.time, end: event.end_time() }
    }

    #[inline]
    fn add_task(&mut self, event: &JsonEvent<'_>, task_type: JsonToken<'_>) {
        let stream_id = event.get_arg("Physic Stream Id").parse_number();
        let task = TaskInfo {
            launch: self.parse_launch(event, "Model Id"),
            class: tasks::classify_task(event.name.as_bytes(), task_type.as_bytes()),
            stream_id: stream_id.unwrap_or_else(|| event.thread_id.to_id() as u32),
        };
        self.records.tasks.push(create_device_slice(event, task));
    }

    #[inline]
    fn parse_launch(&mut self, event: &JsonEvent<'_>, model_key: &str) -> LaunchInfo {
        let model_id = event.get_arg(model_key).parse_number::<u32>();
        LaunchInfo {
            name: self.intern(event.name),
            connection_id: parse_connection_id(event),
            is_in_graph: model_id.is_some_and(|id| id != NO_ID),
        }
    }

    fn add_torch_op(&mut self, event: &JsonEvent<'_>) {
        let shapes = event.get_arg("Input Dims");
        let op = TorchOpRow {
            name: self.intern(event.name),
            thread_id: event.thread_id.to_id() as u32,
            start: event.time,
            end: event.end_time(),
            input_shapes: shapes.is_present().then(|| self.intern(shapes)),
        };
        self.records.torch_ops.push(op);
        if let Some(sequence_number) = event.get_arg("Sequence number").parse_number() {
            let forward_thread_id = event.get_arg("Fwd thread id").parse_number::<u64>();
            let key = (sequence_number, forward_thread_id.is_some_and(|id| id != 0));
            self.records.autograd_ops.push(create_host_slice(event, key));
        }
    }

    fn add_python_frame(&mut self, event: &JsonEvent<'_>) {
        if let Some(class) = parse_module_class(event.name.as_bytes()) {
            let class = self.intern(JsonToken(class));
            self.records.modules.push(create_host_slice(event, class));
        }
    }
}

#[inline]
fn is_launch_flow(event: &JsonEvent<'_>) -> bool {
    event.category.as_bytes() == b"HostToDevice"
}

#[inline]
fn parse_connection_id(event: &JsonEvent<'_>) -> u32 {
    event.get_arg("connection_id").parse_number().unwrap_or(0)
}

#[inline]
fn parse_track_id(event: &JsonEvent<'_>) -> TrackId {
    (event.process_id.to_id(), event.thread_id.to_id() as u32)
}

#[inline]
fn create_device_slice<T>(event: &JsonEvent<'_>, details: T) -> DeviceSlice<T> {
    let time_range = event.time..event.end_time();
    DeviceSlice { track_id: parse_track_id(event), time_range, details }
}

fn create_host_slice<T>(event: &JsonEvent<'_>, key: T) -> HostSlice<T> {
    let time_range = event.time..event.end_time();
    HostSlice { thread_id: event.thread_id.to_id() as u32, time_range, key }
}

fn create_queue_slice(event: &JsonEvent<'_>) -> HostSlice<u64> {
    create_host_slice(event, event.get_arg("correlation_id").to_id())
}

fn create_flow_point(event: &JsonEvent<'_>) -> FlowPoint {
    FlowPoint { flow_id: event.flow_id.to_id(), track_id: parse_track_id(event), time: event.time }
}
