//! Writers of the text files of `--host-sys`.

use std::fmt::Write;

use serde_json::json;

use super::DumpWriter;
use super::metadata::HOST_UPTIME;

/// The sources that [`write_source`] writes, each with a platform that has it.
pub const SOURCES: &[(&str, u8)] = &[
    ("host_cpu", 5),
    ("host_mem", 5),
    ("host_disk", 5),
    ("host_network", 5),
    ("host_syscall", 5),
    ("host_pthreadcall", 5),
];

/// The collector's default sampling interval.
const INTERVAL_NANOS: u64 = 20_000_000;

/// Writes `count` samples of `source`, 20 ms apart.
///
/// # Panics
///
/// If `source` is not among [`SOURCES`].
pub fn write_source(dump: &mut DumpWriter, source: &str, count: u64) {
    let format_sample = match source {
        "host_cpu" => format_cpu_snapshot,
        "host_mem" => format_memory_line,
        "host_disk" => format_disk_line,
        "host_network" => format_network_snapshot,
        "host_syscall" => format_system_call,
        "host_pthreadcall" => format_pthread_call,
        _ => panic!("unknown source `{source}`"),
    };
    let cards = ["eth0", "eth1"].map(|name| json!({"netCardName": name, "speed": 1000}));
    dump.setup.info_overrides.insert("netCard".into(), json!(cards));
    dump.setup.sample_overrides.insert("host_disk_freq".into(), 50.into());
    for index in 0..count {
        write_text(dump, source, &format_sample(index));
    }
    if source == "host_disk" {
        write_text(dump, source, &format!("start_time {}\n", get_uptime(0)));
    }
    // The collection must not end before its last sample.
    dump.host.convert_to_ticks((count + 1) * INTERVAL_NANOS);
}

/// Appends `text` to the file of `source`.
pub fn write_text(dump: &mut DumpWriter, source: &str, text: &str) {
    dump.host.files.append([source, "data"], text.as_bytes());
}

fn get_uptime(index: u64) -> u64 {
    HOST_UPTIME + (index + 1) * INTERVAL_NANOS
}

/// Three threads: one always runs, one runs half of the time, and one sleeps.
fn format_cpu_snapshot(index: u64) -> String {
    let uptime = get_uptime(index);
    let mut text = format!("time {uptime}\n{:.2} 1.00\n", uptime as f64 / 1e9);
    let zeros = "0 ".repeat(23);
    for (cpu, ticks) in [index, index / 2, 0].into_iter().enumerate() {
        let id = 1000 + cpu;
        _ = writeln!(text, "{id} (python) R 1 1 1 0 -1 0 0 0 0 0 {ticks} {ticks} {zeros}{cpu} 0 0");
    }
    text
}

fn format_memory_line(index: u64) -> String {
    format!("{} 9000000 {} 1 1 0 1 0\n", get_uptime(index), (1 + index % 8) << 20)
}

fn format_disk_line(index: u64) -> String {
    let load = index % 8;
    format!("12:00:00  1000 be/4 root  {load}.50 M/s  512.00 B/s  0.00 %  {load}.25 % python\n")
}

fn format_network_snapshot(index: u64) -> String {
    let mut text = format!("time {}\n", get_uptime(index));
    for (name, bytes) in [("lo", 7 * index), ("eth0", 100_000 * index), ("eth1", 25_000 * index)] {
        _ = writeln!(text, "  {name}: {bytes} 1 0 0 0 0 0 0 {bytes} 1 0 0 0 0 0 0");
    }
    text
}

fn format_system_call(index: u64) -> String {
    let name = ["futex", "ioctl", "getpid"][index as usize % 3];
    let millis = 7000 + 20 * index;
    let thread_id = 1000 + index % 2;
    format!(
        "  {millis}.250 ( 0.{:03} ms): python/{thread_id} {name}(fd: 3, arg: 0x1) = 0\n",
        10 + index % 90
    )
}

fn format_pthread_call(index: u64) -> String {
    let micros = 20_000 * index;
    let time = format!("{}.{:06}", 1_767_225_600 + micros / 1_000_000, micros % 1_000_000);
    let call = ["libc10.so->pthread_mutex_lock(0x10, 0)", "<... pthread_cond_wait resumed> )"];
    format!("[pid 1002] {time} {} = 0 <0.{:06}>\n", call[index as usize % 2], 100 + index % 90)
}
