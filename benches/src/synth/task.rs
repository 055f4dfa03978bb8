//! Task types and ids, and tasks without operator information.

use std::ops::Range;

use ascprof_core::code::{CopyDirection, ReportLevel, SqeType};
use ascprof_core::record::host::TaskTrackRecord;
use ascprof_core::record::track::FlipBody;

use super::DumpWriter;

/// The type of a task, on the host and on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskType {
    /// The runtime's code.
    pub code: u32,
    /// The type's name in `type_info_dic`.
    pub name: &'static str,
    /// The type in the device's logs.
    pub sqe: SqeType,
}

macro_rules! task_types {
    ($($constant:ident $name:literal $code:expr, $sqe:ident;)*) => {
        impl TaskType {$(
            #[doc = concat!("`", $name, "`")]
            pub const $constant: Self = Self { code: $code, name: $name, sqe: SqeType::$sqe };
        )*}
    };
}

task_types! {
    CUBE "KERNEL_AICORE" 0, CORE;
    AI_CPU "KERNEL_AICPU" 1, AI_CPU;
    EVENT_RECORD "EVENT_RECORD" 2, EVENT_RECORD;
    EVENT_WAIT "EVENT_WAIT" 3, EVENT_WAIT;
    COPY "MEMCPY_ASYNC" 5, SDMA;
    MAINTENANCE "MAINTENANCE" TaskTrackRecord::MAINTENANCE as u32, PLACEHOLDER;
    MODEL_EXECUTE "MODEL_EXECUTE" 13, PLACEHOLDER;
    NOTIFY_WAIT "NOTIFY_WAIT" 14, NOTIFY_WAIT;
    NOTIFY_RECORD "NOTIFY_RECORD" 15, NOTIFY_RECORD;
    RDMA_SEND "RDMA_DB_SEND" 25, WRITE_VALUE;
    MARK "PROFILER_TRACE_EX" 26, PLACEHOLDER;
    FFTS_PLUS "FFTS_PLUS" 52, CORE;
    VECTOR "KERNEL_AIVEC" 66, CORE;
    FLIP "FLIP_TASK" TaskTrackRecord::FLIP as u32, PLACEHOLDER;
    MIX_AIC "KERNEL_MIX_AIC" 108, CORE;
    MIX_AIV "KERNEL_MIX_AIV" 109, CORE;
}

/// A task on a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubmittedTask {
    /// The device id.
    pub device: u16,
    /// The stream id.
    pub stream: u16,
    /// The task id. Its high 16 bits count wraparounds, except on chips with wide ids.
    pub id: u32,
    /// The task type.
    pub task_type: TaskType,
}

impl DumpWriter {
    /// Allocates a task id and writes its `task_track` record at `time`. If the id wraps around,
    /// also writes a flip on the host, and one on the device just before `start`.
    pub fn enqueue_task(
        &mut self,
        kind: TaskType,
        stream: u16,
        kernel: &str,
        time: u64,
        start: u64,
    ) -> SubmittedTask {
        let (task, flip_number) = self.device().allocate_task(kind, stream);
        if let Some(number) = flip_number {
            self.host.write_flip(task.device, stream, number, time.saturating_sub(20));
            self.device().write_flip(stream, number, start.saturating_sub(100));
        }
        self.host.write_task_track(task, kernel, time);
        task
    }

    /// Enqueues and runs a task without an API call or operator information, such as an event.
    pub fn add_task(
        &mut self,
        kind: TaskType,
        stream: u16,
        time_range: Range<u64>,
    ) -> SubmittedTask {
        let host_time = self.host.reserve_call_time(200, time_range.start);
        let task = self.enqueue_task(kind, stream, "", host_time + 100, time_range.start);
        self.device().run_task(task, time_range);
        task
    }

    /// Enqueues and runs an asynchronous copy of `size` bytes.
    pub fn add_memcpy(
        &mut self,
        size: u64,
        direction: CopyDirection,
        stream: u16,
        time_range: Range<u64>,
    ) -> SubmittedTask {
        let host_time = self.host.reserve_call_time(2_000, time_range.start);
        let task =
            self.enqueue_task(TaskType::COPY, stream, "", host_time + 1_000, time_range.start);
        self.host.write_memcpy_info(size, size.max(64 << 20), direction, host_time + 1_000);
        self.host.write_api_call(
            ReportLevel::RUNTIME,
            "MemcpyAsync",
            "",
            host_time + 400..host_time + 1_600,
        );
        self.host.write_api_call(
            ReportLevel::ACL,
            "aclrtMemcpyAsync",
            "",
            host_time + 100..host_time + 1_900,
        );
        self.device().run_task(task, time_range);
        task
    }

    /// Destroys `stream` at `time`, on the host and the device. Its task ids restart at 1.
    pub fn destroy_stream(&mut self, stream: u16, time: u64) {
        let host_time = self.host.reserve_call_time(200, time);
        let device = self.device().id;
        self.host.write_flip(device, stream, FlipBody::DESTROYED, host_time + 100);
        self.device().write_flip(stream, FlipBody::DESTROYED, time);
        self.device().set_next_task_id(stream, 1);
    }
}
