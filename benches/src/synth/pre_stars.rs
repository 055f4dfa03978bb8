//! Writers of the records of chips without STARS, and of sample-based PMU records.

use std::io;
use std::ops::Range;

use ascprof_core::chip::Scheduler;
use ascprof_core::code::{ReportLevel, SqeType};
use ascprof_core::pmu::PmuCounters;
use ascprof_core::record::host::TensorEntry;
use ascprof_core::record::hwts::{
    FirmwareHeader, FirmwarePmu, FirmwareTimeline, HwtsHeader, HwtsLog, HwtsPmu, hwts_type,
};
use ascprof_core::record::nano::{
    DEBUG_MAGIC, DebugInput, DebugItemHeader, DebugOutput, DebugTask, NanoModelRecord,
    NanoTaskRecord, item_type,
};
use ascprof_core::record::sample::{PmuSample, PmuSampleV6};
use ascprof_core::record::stars::MAGIC;
use ascprof_core::record::track::{MemcpyStateBody, TaskStateBody, track_type};
use ascprof_core::task::TaskEdge;
use zerocopy::{IntoBytes, transmute};

use super::device::SortedFile;
use super::host::fill_slots;
use super::metadata::DEVICE_UPTIME;
use super::{DeviceWriter, DumpWriter, KernelSpec, Retention, SubmittedTask};

impl DeviceWriter {
    pub(super) fn write_pre_stars_log(&mut self, task: SubmittedTask, edge: TaskEdge, time: u64) {
        let stream = task.stream.into();
        let id = (task.id as u16).into();
        let ticks = self.convert_to_ticks(time).into();
        let task_type = u16::from(self.get_type_code(task.task_type.sqe)).into();
        if self.setup.chip.scheduler == Scheduler::Firmware {
            let head = build_message_head::<FirmwareTimeline>(FirmwareTimeline::KIND);
            let state = FirmwareTimeline::START_END_STATES[edge as usize].into();
            let record = FirmwareTimeline {
                header: head,
                task_type,
                state,
                stream_id: stream,
                task_id: id,
                time: ticks,
                ..Default::default()
            };
            self.write_sorted_record(SortedFile::Track, time, &record);
        } else if self.setup.chip.has_firmware_ai_cpu_logs && task.task_type.sqe == SqeType::AI_CPU
        {
            let state = [TaskStateBody::STARTED, TaskStateBody::ENDED][edge as usize];
            let body = TaskStateBody {
                stream_id: stream,
                task_id: id,
                task_type,
                state,
                ..Default::default()
            };
            self.write_track_record(track_type::TASK_STATE, transmute!(body), time);
        } else {
            let head = self
                .build_hwts_head([hwts_type::TASK_START, hwts_type::TASK_END][edge as usize], task);
            self.write_sorted_record(
                SortedFile::Logs,
                time,
                &HwtsLog { header: head, time: ticks, stream_id: stream, ..Default::default() },
            );
        }
    }

    pub(super) fn write_pre_stars_pmu(
        &mut self,
        task: SubmittedTask,
        counters: &PmuCounters,
        time: u64,
    ) {
        let stream = task.stream.into();
        let cycles = counters.cycles.into();
        let counts = std::array::from_fn(|slot| counters.counts[slot].into());
        if self.setup.chip.scheduler == Scheduler::Firmware {
            let record = FirmwarePmu {
                header: build_message_head::<FirmwarePmu>(FirmwarePmu::KIND),
                stream_id: stream,
                task_id: (task.id as u16).into(),
                event_counts: counts,
                cycles,
                time: self.convert_to_ticks(time).into(),
                ..Default::default()
            };
            self.write_sorted_record(SortedFile::Counters, time, &record);
        } else {
            let head = self.build_hwts_head(hwts_type::PMU, task);
            let record = HwtsPmu {
                header: head,
                cycles,
                event_counts: counts,
                stream_id: stream,
                ..Default::default()
            };
            self.write_sorted_record(SortedFile::Counters, time, &record);
        }
    }

    fn build_hwts_head(&self, bits: u8, task: SubmittedTask) -> HwtsHeader {
        let task_type = self.get_type_code(task.task_type.sqe);
        let task = (task.id as u16).into();
        HwtsHeader { bits, task_type, magic: MAGIC.into(), task_id: task, ..Default::default() }
    }

    /// Writes a copy that the firmware received, started and ended at `state_times`.
    pub fn write_firmware_copy(&mut self, stream: u16, task: u16, state_times: [u64; 3]) {
        for (state, time) in (TaskStateBody::RECEIVED..).zip(state_times) {
            let body = MemcpyStateBody {
                stream_id: stream.into(),
                task_id: task.into(),
                state,
                ..Default::default()
            };
            self.write_track_record(track_type::MEMCPY_STATE, transmute!(body), time);
        }
    }

    /// Writes a PMU sample of `core` to `file`. Set the cores' `profiling_mode` to `sample-based`
    /// in [`DumpConfig::sample_overrides`](super::DumpConfig::sample_overrides).
    pub fn write_core_sample(&mut self, file: &str, core: u8, counters: &PmuCounters, time: u64) {
        let used = self.setup.metrics.as_ref().map_or(0, |metrics| metrics.cube.1.len() as u8);
        let cycles = counters.cycles.into();
        let counts = counters.counts.map(From::from);
        let ticks = self.convert_to_ticks(time);
        if self.setup.chip.has_wide_ids() {
            let time = ticks.into();
            self.append_bytes(
                file,
                &PmuSampleV6 { mode: 1, counts, cycles, time, used, core, ..Default::default() },
            );
        } else {
            let time = (DEVICE_UPTIME + time).into();
            let mut sample = PmuSample { mode: 1, cycles, time, used, core, ..Default::default() };
            fill_slots(&mut sample.counts, counts.into_iter());
            self.append_bytes(file, &sample);
        }
    }

    /// Writes one execution of `task` on platform 9.
    pub fn run_nano_task(
        &mut self,
        model: u8,
        task: u16,
        counters: &PmuCounters,
        time_range: Range<u64>,
    ) {
        let start = self.convert_to_ticks(time_range.start);
        let end = self.convert_to_ticks(time_range.end);
        let record = NanoTaskRecord {
            model_id: model,
            task_id: task.into(),
            start_low: (start as u32).into(),
            start_middle: ((start >> 32) as u16).into(),
            start_high: (start >> 48) as u8,
            duration_ticks: ((end - start) as u32).into(),
            cycles_low: (counters.cycles as u32).into(),
            cycles_high: (counters.cycles >> 32) as u8,
            event_counts: counters.counts.map(|count| (count as u32).into()),
            ..Default::default()
        };
        self.append_bytes("nano_stars_profile.data", &record);
    }
}

fn build_message_head<R>(kind: u8) -> FirmwareHeader {
    FirmwareHeader { mode: 1, kind, size: (size_of::<R>() as u16).into(), ..Default::default() }
}

impl DumpWriter {
    /// Loads a model of platform 9, whose `kernels` get the task ids from 0 on `stream`.
    pub fn load_nano_model(
        &mut self,
        id: u8,
        name: &str,
        stream: u16,
        kernels: &[KernelSpec<'_>],
    ) -> io::Result<()> {
        let header = self.host.build_header(ReportLevel::MODEL, "model_exeom", 1_000);
        let model = NanoModelRecord {
            header,
            model_id: u64::from(id).into(),
            name_hash: self.host.dictionaries.intern_string(name).into(),
            ..Default::default()
        };
        let retention = std::mem::replace(&mut self.host.retention, Retention::Unaging);
        self.host.append_bytes("additional.model_exeom", &model);
        self.host.retention = retention;

        let mut tasks = (kernels.len() as u32).to_le_bytes().to_vec();
        for (task, kernel) in (0u32..).zip(kernels) {
            let inputs = encode_tensors(kernel.inputs, encode_input_head);
            let outputs = encode_tensors(kernel.outputs, encode_output_head);
            let items = [
                encode_item(item_type::NAME, kernel.name.as_bytes()),
                encode_item(item_type::OP_TYPE, kernel.op_type.as_bytes()),
                encode_item(item_type::INPUTS, &inputs),
                encode_item(item_type::OUTPUTS, &outputs),
            ]
            .concat();
            let head = DebugTask {
                task_id: task.into(),
                stream_id: u32::from(stream).into(),
                engine_type: kernel.engine.0.into(),
                block_count: u32::from(kernel.block_count).into(),
                length: (items.len() as u32).into(),
                ..Default::default()
            };
            tasks.extend([head.as_bytes(), &items].concat());
        }
        let file =
            [&[0; 4], &DEBUG_MAGIC.to_le_bytes()[..], &encode_item(item_type::TASKS, &tasks)]
                .concat();
        std::fs::write(self.path.join(format!("host/data/{name}.dbg")), file)
    }
}

/// Encodes an item of a `.dbg` file.
fn encode_item(kind: u32, body: &[u8]) -> Vec<u8> {
    [DebugItemHeader { kind: kind.into(), length: (body.len() as u32).into() }.as_bytes(), body]
        .concat()
}

fn encode_input_head(tensor: &TensorEntry, length: u32) -> Vec<u8> {
    let TensorEntry { data_type, format, .. } = *tensor;
    let head = DebugInput { data_type, format, length: length.into(), ..Default::default() };
    head.as_bytes().to_vec()
}

fn encode_output_head(tensor: &TensorEntry, length: u32) -> Vec<u8> {
    let TensorEntry { data_type, format, .. } = *tensor;
    let head = DebugOutput { data_type, format, length: length.into(), ..Default::default() };
    head.as_bytes().to_vec()
}

fn encode_tensors(
    tensors: &[TensorEntry],
    encode_head: fn(&TensorEntry, u32) -> Vec<u8>,
) -> Vec<u8> {
    let mut bytes = (tensors.len() as u32).to_le_bytes().to_vec();
    for tensor in tensors {
        let dimensions: Vec<_> =
            tensor.shape().flat_map(|size| u64::from(size).to_le_bytes()).collect();
        let shape = encode_item(item_type::SHAPE, &dimensions);
        bytes.extend(encode_head(tensor, shape.len() as u32));
        bytes.extend(shape);
    }
    bytes
}
