//! Writers of the CPU and process sources.

use ascprof_core::record::host::{HostHeader, MAGIC, RecordOrigin};
use ascprof_core::record::units::cpu::{
    AiCpuDequeueRecord, DequeueBody, DpDequeueRecord, TS_MAGIC, TsCpuSample, TsCpuSample32,
};

use super::kfc::AI_CPU_LEVEL;
use super::metadata::{DEVICE_UPTIME, HOST_UPTIME};
use super::{DumpWriter, get_sample_time};

/// The sources that [`write_source`] writes, each with a platform that has it. A suffix after `/` selects
/// an alternative format.
pub const SOURCES: &[(&str, u8)] = &[
    ("ai_ctrl_cpu", 5),
    ("tscpu", 5),
    ("tscpu/32", 4),
    ("system_cpu", 5),
    ("process_cpu", 5),
    ("system_memory", 5),
    ("process_memory", 5),
    ("aicpu_dp", 5),
    ("dp", 1),
    ("dp/text", 1),
    ("host_queue", 1),
];

/// Writes `count` samples of `source`, 10 µs apart. `/proc` snapshots go to host and device.
///
/// # Panics
///
/// If `source` is not among [`SOURCES`].
pub fn write_source(dump: &mut DumpWriter, source: &str, count: u64) {
    let write_sample = match source {
        "ai_ctrl_cpu" => write_perf_sample,
        "tscpu" => write_ts_sample,
        "tscpu/32" => write_ts_sample_32,
        "system_cpu" => write_system_cpu,
        "process_cpu" => write_process_cpu,
        "system_memory" => write_system_memory,
        "process_memory" => write_process_memory,
        "aicpu_dp" => write_aicpu_dequeue,
        "dp" => write_binary_dequeue,
        "dp/text" => write_text_dequeue,
        "host_queue" => write_host_queue,
        _ => panic!("unknown source `{source}`"),
    };
    for key in ["ai_ctrl_cpu_profiling_events", "ts_cpu_profiling_events"] {
        dump.setup.sample_overrides.insert(key.into(), "0x11,0x8".into());
    }
    for index in 0..count {
        write_sample(dump, index);
    }
    // The collection must not end before its last sample.
    dump.device().convert_to_ticks(get_sample_time(count));
}

fn write_ts_sample(dump: &mut DumpWriter, index: u64) {
    let sample = TsCpuSample {
        magic: TS_MAGIC.into(),
        program_counter: get_program_counter(index).into(),
        time: dump.device().convert_to_ticks(get_sample_time(index)).into(),
        events: build_ts_events(index),
        ..Default::default()
    };
    dump.device().append_bytes("tscpu.data", &sample);
}

fn write_ts_sample_32(dump: &mut DumpWriter, index: u64) {
    let sample = TsCpuSample32 {
        magic: TS_MAGIC.into(),
        program_counter: (get_program_counter(index) as u32).into(),
        time: dump.device().convert_to_ticks(get_sample_time(index)).into(),
        events: build_ts_events(index),
        ..Default::default()
    };
    dump.device().append_bytes("tscpu.data", &sample);
}

fn write_system_cpu(dump: &mut DumpWriter, index: u64) {
    let cores = ["", "0", "1", "2", "3"].iter().zip(1..);
    let text: String =
        cores.map(|(core, load)| format_cpu_times(core, load * (index + 1))).collect();
    write_snapshot(dump, "host_sys_cpu", "SystemCpuUsage", index, &text);
}

fn write_process_cpu(dump: &mut DumpWriter, index: u64) {
    let pid = 41 + index % 2;
    let system_ticks = (index + 1) * (1 + index % 2);
    let user_ticks = 4 * system_ticks;
    let stat =
        format!("{pid} (worker) S 1 1 1 0 -1 0 0 0 0 0 {user_ticks} {system_ticks} 0 0 20 0");
    let text = format!("ProcessName:worker{pid}\n{stat}\n{}", format_cpu_times("", index + 1));
    let file = format!("{pid}-CpuUsage");
    write_snapshot(dump, &file, &file, index, &text);
}

fn write_system_memory(dump: &mut DumpWriter, index: u64) {
    let text = format!(
        "MemTotal:  8000 kB\nMemFree:  {} kB\nBuffers:  30 kB\nCached:  400 kB\n\
         SwapCached:  9 kB\nShmem:  50 kB\nCommitLimit:  6000 kB\nCommitted_AS:  700 kB\n\
         HugePages_Total:  80\nHugePages_Free:  9\n",
        2000 + index % 100
    );
    write_snapshot(dump, "host_sys_mem", "Memory", index, &text);
}

fn write_process_memory(dump: &mut DumpWriter, index: u64) {
    let pid = 41 + index % 2;
    let text = format!("ProcessName:worker{pid}\n{} 200 30 4 0 60 0\n", 1000 + index % 100);
    let file = format!("{pid}-Memory");
    write_snapshot(dump, &file, &file, index, &text);
}

fn write_aicpu_dequeue(dump: &mut DumpWriter, index: u64) {
    let origin = RecordOrigin {
        magic: MAGIC.into(),
        level: AI_CPU_LEVEL.into(),
        type_id: AiCpuDequeueRecord::KIND.into(),
        thread_id: 1.into(),
    };
    let time = HOST_UPTIME + get_sample_time(index);
    let header = HostHeader { origin, body_len: 0.into(), time: time.into() };
    let record = AiCpuDequeueRecord { header, dequeue: build_dequeue(index), ..Default::default() };
    dump.device().append_bytes("aicpu.data", &record);
}

fn write_binary_dequeue(dump: &mut DumpWriter, index: u64) {
    let record = DpDequeueRecord {
        magic: DpDequeueRecord::TAGGED_MAGIC.into(),
        time: (HOST_UPTIME + get_sample_time(index)).into(),
        dequeue: build_dequeue(index),
        ..Default::default()
    };
    dump.device().append_bytes("DATA_PREPROCESS.DP", &record);
}

fn write_text_dequeue(dump: &mut DumpWriter, index: u64) {
    let time = HOST_UPTIME + get_sample_time(index);
    let size = index % 8;
    let line = format!("[{time}] Last queue dequeue, source:train, index:{index}, size:{size}\n\0");
    dump.device().append_bytes("DATA_PREPROCESS.DP", line.as_str());
}

fn write_host_queue(dump: &mut DumpWriter, index: u64) {
    let time = get_sample_time(index);
    let line = format!("{} 2 {} {} {time}\n", index % 2, index / 2 + 1, 5 + index % 8);
    dump.device().append_bytes("Framework.device_queue", line.as_str());
}

/// Samples alternate between a control CPU and an AI CPU, and pairs of them between two events.
fn write_perf_sample(dump: &mut DumpWriter, index: u64) {
    let core = index % 2 * 2;
    let event = ["r11", "r8"][index as usize / 2 % 2];
    let micros = (DEVICE_UPTIME + get_sample_time(index)) / 1000;
    let function = ["Run(int, char)+0x1c", "memcpy+0x8", "[unknown]"][index as usize / 4 % 3];
    let text = format!(
        "aicpu worker   100/101   [{core:03}] {}.{:06}:    {} {event}: \n\
         \t    ffff8a10 {function} (/lib/libcpu.so)\n\t    ffff9b20 main+0x40 (/bin/worker)\n\n",
        micros / 1_000_000,
        micros % 1_000_000,
        1000 + index % 100,
    );
    dump.device().append_bytes("ai_ctrl_cpu.data", text.as_str());
}

fn get_program_counter(index: u64) -> u64 {
    0x1000 + index % 7 * 16
}

/// Returns the cycle and instruction events, followed by unused slots.
fn build_ts_events<T: From<u64>, const N: usize>(index: u64) -> [[T; 2]; N] {
    let active_events = [[0x11, 100 * (1 + index % 7)], [0x8, 40]];
    std::array::from_fn(|slot| active_events.get(slot).unwrap_or(&[0; 2]).map(T::from))
}

/// Formats the line of `/proc/stat` for a `core` with 100 idle ticks.
fn format_cpu_times(core: &str, load: u64) -> String {
    format!("cpu{core}  {} 0 {} 100 {load} {load} {load} 0 0 0\n", 12 * load, 5 * load)
}

fn write_snapshot(
    dump: &mut DumpWriter,
    host_file: &str,
    device_file: &str,
    index: u64,
    text: &str,
) {
    let host_snapshot = format_snapshot(HOST_UPTIME, index, text);
    dump.host.files.append([host_file, "data"], host_snapshot.as_bytes());
    let device_snapshot = format_snapshot(DEVICE_UPTIME, index, text);
    dump.device().append_bytes(&format!("{device_file}.data"), device_snapshot.as_str());
}

fn format_snapshot(uptime: u64, index: u64, text: &str) -> String {
    format!("TimeStamp:{}\nIndex:{index}\n{text}\n", uptime + get_sample_time(index))
}

fn build_dequeue(index: u64) -> DequeueBody {
    let mut dequeue =
        DequeueBody { index: index.into(), queue_size: (index % 8).into(), ..Default::default() };
    dequeue.action[..7].copy_from_slice(b"dequeue");
    dequeue.source[..5].copy_from_slice(b"train");
    dequeue
}
