//! Writers of the BIU, CCU and DPU sources.

use ascprof_core::code::ReportLevel;
use ascprof_core::record::units::biu::{CubeSample, TraceWord, VectorSample};
use ascprof_core::record::units::ccu::{
    CcuChannelRecord, CcuCommonFields, CcuInstructionRecord, CcuMissionRecord, CcuTaskRecord,
};
use ascprof_core::record::units::dpu::{DpuHcclRecord, DpuTaskRecord};

use super::{DeviceWriter, DumpWriter, HostWriter, SubmittedTask, TaskType, get_sample_time};

/// The sources that [`write_source`] writes, each with a platform that has it.
pub const SOURCES: &[(&str, u8)] = &[
    ("biu_perf", 7),
    ("biu_trace", 15),
    ("ccu_mission", 15),
    ("ccu_channel", 15),
    ("ccu_task_info", 15),
    ("ccu_group_info", 15),
    ("ccu_wait_signal_info", 15),
    ("dpu_track", 15),
    ("dpu_hccl_info", 15),
];

const STREAM: u16 = 4;
/// The device field of DPU 1.
const DPU_DEVICE_ID: u16 = 0x1001;

/// Writes `count` records of `source`, 10 µs apart, and the other records that their export
/// requires. For `biu_trace`, `count` is the number of kernels, of ten words each.
///
/// # Panics
///
/// If `source` is not among [`SOURCES`].
pub fn write_source(dump: &mut DumpWriter, source: &str, count: u64) {
    let write_record: fn(&mut DumpWriter, u64) = match source {
        "biu_perf" => |dump, index| write_biu_sample(dump.device(), index),
        "biu_trace" => |dump, index| write_biu_trace(dump.device(), index),
        "ccu_mission" => |dump, index| _ = write_mission(dump, index, index % 2 == 1),
        "ccu_channel" => |dump, index| write_channels(dump.device(), index),
        "ccu_task_info" => |dump, index| write_ccu_task(&mut dump.host, index),
        "ccu_group_info" => |dump, index| write_mission_with_info(dump, index, false),
        "ccu_wait_signal_info" => |dump, index| write_mission_with_info(dump, index, true),
        "dpu_track" => |dump, index| write_dpu_task(&mut dump.host, index),
        "dpu_hccl_info" => |dump, index| write_dpu_hccl_task(&mut dump.host, index),
        _ => panic!("unknown source `{source}`"),
    };
    for index in 0..count {
        write_record(dump, index);
    }
}

/// Encodes a monitor whose `fields` have `width` bits each and start at `first_bit`.
fn encode_monitor(first_bit: usize, width: usize, fields: &[u64]) -> [[u8; 8]; 4] {
    let mut bits = 0;
    for (index, &value) in fields.iter().enumerate() {
        bits |= u128::from(value % (1 << width)) << (first_bit + index * width);
    }
    [bits as u64, (bits >> 64) as u64, 0, 0].map(u64::to_le_bytes)
}

/// In each sample the pipes are busy for 100, 200 and so on up to 600 cycles.
fn write_biu_sample(device: &mut DeviceWriter, index: u64) {
    let cycles =
        encode_monitor(0, 12, &[100, 200, 300, 400, 500, 600].map(|busy| busy * (index + 1)));
    let flow = encode_monitor(32, 24, &[11, 22, 70_000 + index, 44]);
    let monitors = std::array::from_fn(|slot| [flow[slot], cycles[slot]]);
    device.append_bytes("instr.group_1_aic", &CubeSample { monitors, ..Default::default() });
    device.append_bytes(
        "instr.group_1_aiv1",
        &VectorSample { monitor: cycles, ..Default::default() },
    );
}

fn encode_trace_word(kind: u8, value: u64, low_bits: u64) -> u32 {
    u32::from(kind) << 28 | (value as u32) << 16 | low_bits as u32
}

/// The scalar and cube pipes start together and end separately, and MTE2 records a checkpoint.
fn write_biu_trace(device: &mut DeviceWriter, index: u64) {
    let ticks = device.convert_to_ticks(get_sample_time(index));
    let block = 258 + index % 32;
    let mut words = Vec::new();
    for word_index in 0..4 {
        let block_bits = block >> (8 * word_index) & 0xff;
        let tick_bits = ticks >> (16 * word_index) & 0xffff;
        words.push(encode_trace_word(TraceWord::TIMESTAMP_KIND, block_bits, tick_bits));
    }
    for (kind, value) in [
        (TraceWord::PIPE_STATE_KIND, 0b101),
        (4, 9),
        (TraceWord::PIPE_STATE_KIND, 0b100),
        (TraceWord::PIPE_STATE_KIND, 0),
    ] {
        words.push(encode_trace_word(kind, value, 1650));
    }
    words.extend([TraceWord::END_WORD, TraceWord::PADDING_WORD]);
    let bytes: Vec<_> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    device.append_bytes("instr.biu_perf_group2_aic", &bytes[..]);
}

/// Writes a loop of 2000 ticks, or a wait in which rank 13 is the last to signal.
fn write_mission(dump: &mut DumpWriter, index: u64, is_wait: bool) -> SubmittedTask {
    let time = get_sample_time(index);
    let task = dump.add_task(TaskType::EVENT_RECORD, STREAM, time..time + 5_000);
    let start = dump.device().convert_to_ticks(time);
    let mut mission = CcuMissionRecord { task_id: task.id.into(), ..Default::default() };
    if is_wait {
        mission.wait_start = start.into();
        mission.wait_instruction_id = 6.into();
        mission.signal_times = std::array::from_fn(|slot| if slot == 2 { 750 } else { 25 }.into());
    } else {
        mission.loop_start = start.into();
        mission.loop_end = (start + 2000).into();
        mission.loop_instruction_id = 6.into();
    }
    dump.device().append_bytes("ccu0.instr", &mission);
    task
}

fn write_channels(device: &mut DeviceWriter, index: u64) {
    let ticks = device.convert_to_ticks(get_sample_time(index));
    let mut record = CcuChannelRecord::default();
    for channel in 0..CcuChannelRecord::CHANNEL_COUNT {
        let mean = 1000 + channel as u32 + index as u32 % 100;
        let words = [ticks as u32, (ticks >> 32) as u32, mean, 500, 2000].map(Into::into);
        record.words[CcuChannelRecord::compute_word_index(channel)..][..5].copy_from_slice(&words);
    }
    device.append_bytes("ccu0.stat", &record);
}

fn build_ccu_origin(host: &mut HostWriter) -> CcuCommonFields {
    let [name, group] =
        ["AllReduce", "world"].map(|text| host.dictionaries.intern_string(text).into());
    CcuCommonFields {
        name_hash: name,
        group_hash: group,
        rank: 1.into(),
        rank_count: 8.into(),
        ..Default::default()
    }
}

fn write_ccu_task(host: &mut HostWriter, index: u64) {
    let origin = build_ccu_origin(host);
    host.write_record(ReportLevel::HCCL, "ccu_task_info", get_sample_time(index), |header| {
        CcuTaskRecord {
            header,
            common: origin,
            stream_id: STREAM.into(),
            task_id: (index as u32 + 1).into(),
            die_id: 1,
            mission_id: 2,
            instruction_id: 6.into(),
            ..Default::default()
        }
    });
}

/// Waits use channels 3 and 121, which are sampled before every hundredth wait.
fn write_mission_with_info(dump: &mut DumpWriter, index: u64, is_wait: bool) {
    let task = write_mission(dump, index, is_wait);
    let origin = build_ccu_origin(&mut dump.host);
    if is_wait && index.is_multiple_of(100) {
        write_channels(dump.device(), index);
    }
    let (kind, detail) =
        if is_wait { ("ccu_wait_signal_info", 0xff << 32) } else { ("ccu_group_info", 1 << 20) };
    dump.host.write_record(ReportLevel::HCCL, kind, get_sample_time(index), |header| {
        CcuInstructionRecord {
            header,
            common: origin,
            stream_id: STREAM.into(),
            task_id: task.id.into(),
            die_id: 1,
            instruction_id: 6.into(),
            reduce_op: 1,
            input_type: 3,
            output_type: 4,
            size_or_mask: detail.into(),
            channel_ids: std::array::from_fn(|slot| {
                [3, 121].get(slot).copied().unwrap_or(u16::MAX).into()
            }),
            ..Default::default()
        }
    });
}

fn write_dpu_task(host: &mut HostWriter, index: u64) {
    let task = SubmittedTask {
        device: DPU_DEVICE_ID,
        stream: STREAM,
        id: index as u32 + 1,
        task_type: TaskType::AI_CPU,
    };
    host.write_task_track(task, "DpuKernel", get_sample_time(index) - 1_000);
    let start = host.convert_to_ticks(get_sample_time(index)).into();
    host.write_record(
        ReportLevel::RUNTIME,
        "dpu_track",
        get_sample_time(index) + 4_000,
        |header| DpuTaskRecord {
            header,
            device_id: DPU_DEVICE_ID.into(),
            stream_id: STREAM.into(),
            task_id: task.id.into(),
            task_type: task.task_type.code.into(),
            start_time: start,
            ..Default::default()
        },
    );
}

fn write_dpu_hccl_task(host: &mut HostWriter, index: u64) {
    let [name, group] =
        ["Write_With_Notify", "world"].map(|text| host.dictionaries.intern_string(text).into());
    let start = host.convert_to_ticks(get_sample_time(index)).into();
    host.write_record(
        ReportLevel::HCCL,
        "dpu_hccl_info",
        get_sample_time(index) + 4_000,
        |header| DpuHcclRecord {
            header,
            name_hash: name,
            group_hash: group,
            local_rank: 1.into(),
            remote_rank: 2.into(),
            rank_count: 8.into(),
            notify_id: 77.into(),
            start_time: start,
            estimated_duration_micros: 3.into(),
            size: 8000.into(),
            task_id: (index as u32 + 1).into(),
            ai_cpu_task_id: 9.into(),
            stream_id: STREAM.into(),
            plane_id: 5.into(),
            device_id: DPU_DEVICE_ID.into(),
            reduce_op: 1,
            data_type: 4,
            link_type: 3,
            transport_type: 1,
            rdma_type: 1,
            ..Default::default()
        },
    );
}
