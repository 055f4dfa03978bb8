//! Writers of the runtime's records from CANN 9.1 on, and of fusion task and block logs.

use std::ops::Range;

use ascprof_core::code::{CopyDirection, ReportLevel};
use ascprof_core::record::NO_ID;
use ascprof_core::record::runtime::{
    AllocationCallRecord, GraphStreamRecord, GraphTaskRecord, MemcpyCallRecord, MemsetCallRecord,
    StreamQueueRecord,
};
use ascprof_core::record::stars::{BlockLogBody, FusionLogBody, StarsLogV6, stars_type};
use zerocopy::transmute;

use super::device::SortedFile;
use super::{DeviceWriter, DumpWriter, KernelSpec, SubmittedTask, TaskType, get_sample_time};

/// The sources that [`write_source`] writes, each with a platform that has it.
pub const SOURCES: &[(&str, u8)] = &[
    ("stream_sq_info", 5),
    ("task_track_v2", 5),
    ("capture_stream_info_v2", 5),
    ("memcpy_ext_info", 5),
    ("memset_info", 5),
    ("memmng_info", 5),
    ("fusion_task", 15),
    ("block_log", 15),
];

const MATMUL: KernelSpec<'_> = KernelSpec::cube("MatMul_1", "MatMul");

/// Writes `count` samples of `source`, 10 µs apart.
///
/// # Panics
///
/// If `source` is not among [`SOURCES`].
pub fn write_source(dump: &mut DumpWriter, source: &str, count: u64) {
    for index in 0..count {
        match source {
            "fusion_task" => write_fusion_task(dump, get_sample_time(index + 1)),
            "block_log" => write_blocks(dump, get_sample_time(index + 1)),
            _ => write_host_record(dump, source, index),
        }
    }
}

fn write_host_record(dump: &mut DumpWriter, source: &str, index: u64) {
    let host = &mut dump.host;
    let level = ReportLevel::RUNTIME;
    let time = get_sample_time(index);
    let parity = (index % 2) as u8;
    let stream_id = [70_000, NO_ID][usize::from(parity)].into();
    let size = (512 * (index + 1)).into();
    match source {
        "stream_sq_info" => host.write_record(level, source, time, |header| StreamQueueRecord {
            header,
            status: u16::from(parity).into(),
            stream_id: 2.into(),
            queue_id: 9.into(),
            ..Default::default()
        }),
        "task_track_v2" => {
            host.dictionaries.define_type(level, TaskType::CUBE.code, TaskType::CUBE.name);
            let kernel_name_hash = host.dictionaries.intern_string(MATMUL.name).into();
            host.write_record(level, source, time, |header| GraphTaskRecord {
                header,
                stream_id: 70_000.into(),
                task_id: (index as u32).into(),
                task_type: TaskType::CUBE.code.into(),
                kernel_name_hash,
                ..Default::default()
            });
        }
        "capture_stream_info_v2" => {
            host.write_record(level, source, time, |header| GraphStreamRecord {
                header,
                status: parity,
                stream_id,
                original_stream_id: 2.into(),
                model_id: 7.into(),
                ..Default::default()
            })
        }
        "memcpy_ext_info" => host.write_record(level, source, time, |header| MemcpyCallRecord {
            header,
            size,
            direction: CopyDirection::HOST_TO_DEVICE.0.into(),
            stream_id,
            ..Default::default()
        }),
        "memset_info" => host.write_record(level, source, time, |header| MemsetCallRecord {
            header,
            size,
            value: (-1).into(),
            stream_id,
            ..Default::default()
        }),
        "memmng_info" => host.write_record(level, source, time, |header| AllocationCallRecord {
            header,
            address: 0x1000.into(),
            size,
            memory_kind: 2.into(),
            operation: u16::from(parity).into(),
            stream_id,
            ..Default::default()
        }),
        _ => panic!("unknown source `{source}`"),
    }
}

/// Writes a kernel that runs on the AI cores, and then as mission 3 on the second CCU die.
fn write_fusion_task(dump: &mut DumpWriter, start: u64) {
    let task = dump.add_kernel(&MATMUL, 2, start..start + 5_000);
    dump.device().run_fusion_subtask(task, 1 << 2, start + 1_000..start + 2_000);
    dump.device().run_fusion_subtask(task, 1 << 4 | 3 << 5, start + 3_000..start + 4_500);
}

/// Writes a kernel with 16 blocks, which alternate between cube and vector cores.
fn write_blocks(dump: &mut DumpWriter, start: u64) {
    let task = dump.add_kernel(&MATMUL, 2, start..start + 5_000);
    for block in 0..16 {
        let body = BlockLogBody {
            core_type: block % 2,
            core_id: block / 2,
            block_id: u16::from(block).into(),
            ..Default::default()
        };
        let block_start = start + 250 * u64::from(block + 1);
        let time_range = block_start..block_start + 200;
        dump.device().write_log_pair(task, stars_type::BLOCK_START, transmute!(body), time_range);
    }
}

impl DeviceWriter {
    /// Writes the logs of a subtask of the fusion task `task`. See [`FusionLogBody::unit_bits`].
    pub fn run_fusion_subtask(
        &mut self,
        task: SubmittedTask,
        unit_bits: u16,
        time_range: Range<u64>,
    ) {
        let body = FusionLogBody {
            unit_bits: unit_bits.into(),
            accelerator_id: 5.into(),
            ..Default::default()
        };
        self.write_log_pair(task, stars_type::FUSION_START, transmute!(body), time_range);
    }

    fn write_log_pair(
        &mut self,
        task: SubmittedTask,
        start_type: u8,
        body: [u8; 16],
        time_range: Range<u64>,
    ) {
        for (record_type, time) in
            [(start_type, time_range.start), (start_type + 1, time_range.end)]
        {
            let header = self.build_head(record_type, task);
            let record = StarsLogV6 { header, time: self.convert_to_ticks(time).into(), body };
            self.write_sorted_record(SortedFile::Logs, time, &record);
        }
    }
}
