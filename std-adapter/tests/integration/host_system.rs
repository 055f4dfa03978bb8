//! The sources of `--host-sys`, from text to exported values.

use ascprof_benches::synth::{START_TIME, host_system};
use ascprof_std::damage::Loss;
use serde_json::json;

use crate::common::{ExportedFiles, Fixture, create_exact_setup};

fn export_samples(source: &str, count: u64) -> ExportedFiles {
    let fixture =
        Fixture::new(create_exact_setup(5), |dump| host_system::write_source(dump, source, count));
    assert_eq!(fixture.profile().damage(), []);
    fixture.export()
}

fn create_text_fixture(source: &str, text: &str) -> Fixture {
    Fixture::new(create_exact_setup(5), |dump| {
        host_system::write_source(dump, source, 0);
        host_system::write_text(dump, source, text);
    })
}

/// Returns the name and the percentage of each counter event of `process`.
fn list_counters(exported: &ExportedFiles, process: &str) -> Vec<(String, f64)> {
    let mut counters = Vec::new();
    for event in exported.events(process, "C") {
        let percent = event["args"]["Usage(%)"].as_f64().unwrap();
        counters.push((event["name"].as_str().unwrap().into(), percent));
    }
    counters
}

#[test]
fn computes_usage_of_each_cpu_and_their_mean() {
    let exported = export_samples("host_cpu", 2);
    let expected = [("CPU 0", 100.0), ("CPU 1", 0.0), ("CPU 2", 0.0), ("CPU Avg", 12.5)];
    assert_eq!(
        list_counters(&exported, "CPU Usage"),
        expected.map(|(name, usage)| (name.into(), usage))
    );
    assert_eq!(exported.column("host_cpu_usage", "Occupied Cpu Numbers"), ["3"]);
    assert_eq!(exported.column("host_cpu_usage", "Recommend Cpu Numbers"), ["1"]);
}

#[test]
fn parses_thread_name_with_spaces_and_parentheses() {
    let mut text = String::new();
    for index in 0..2 {
        let fields = format!("R{} {index} 0{} 6", " 0".repeat(10), " 0".repeat(23));
        text += &format!("time 900000000000{index}\n1.0{} 1.00\n7 (a) b c) {fields}\n", 4 * index);
    }
    let counters = list_counters(&create_text_fixture("host_cpu", &text).export(), "CPU Usage");
    assert_eq!(counters[0], ("CPU 6".into(), 25.0));
}

#[test]
fn recommends_memory_from_resident_pages() {
    let exported = export_samples("host_mem", 3);
    let expected = [12.5, 18.75].map(|usage| ("Memory Usage".into(), usage));
    assert_eq!(list_counters(&exported, "Memory Usage"), expected);
    assert_eq!(exported.column("host_mem_usage", "Peak Used Memory(KB)"), ["12582912.000"]);
    assert_eq!(exported.column("host_mem_usage", "Recommend Memory(KB)"), ["15728640.000"]);
}

#[test]
fn sums_traffic_of_interfaces_with_known_speed() {
    let exported = export_samples("host_network", 2);
    assert_eq!(list_counters(&exported, "Network Usage"), [("Network Usage".into(), 5.0)]);
    assert_eq!(exported.column("host_network_usage", "Peak Used Speed(KB/s)"), ["12207.031"]);
}

#[cfg(feature = "sqlite")]
#[test]
fn times_disk_samples_from_trailing_start_time() {
    let sql = format!(
        "SELECT timestampNs - {}, readRate, writeRate, usage FROM HOST_DISK_USAGE",
        START_TIME.0
    );
    let expected = ["20000000|524288|512|0.25", "40000000|1572864|512|1.25"];
    assert_eq!(export_samples("host_disk", 2).query(&sql), expected);
}

#[cfg(feature = "sqlite")]
#[test]
fn disk_usage_is_absent_without_delay_accounting() {
    let text =
        "Total DISK READ: 0.00 B/s\n12:00:00 7 be/4 root 1.00 K/s 2.00 K/s ?unavailable? python\n";
    let exported = create_text_fixture("host_disk", text).export();
    assert_eq!(exported.query("SELECT readRate, usage FROM HOST_DISK_USAGE"), ["1024|NULL"]);
}

#[test]
fn exports_listed_system_calls_by_thread() {
    let text = "         ? (         ): python/7  ... [continued]: futex()) = 0\n\
                 5.000 ( 0.001 ms): python/7 getpid() = 7\n\
                 6.000 (         ): python/7 futex(uaddr: 0x1, op: WAIT) ...\n\
                 6.500 ( 0.250 ms): pt worker/8 openat(filename: /a/b) = 3\n\
                 6.000 ( 0.750 ms): python/7  ... [continued]: futex()) = 0\n\
                 9.000 ( 0.000 ms): read(fd: 3</a/b>) = 1\n";
    let fixture = create_text_fixture("host_syscall", text);
    assert_eq!(fixture.profile().damage(), []);
    let exported = fixture.export();
    let columns =
        ["Name", "Thread ID", "Time(us)"].map(|name| exported.column("os_runtime_statistic", name));
    assert_eq!(
        columns,
        [["futex", "openat", "read"], ["7", "8", "1000"], ["750.000", "250.000", "0.000"]]
    );
}

#[test]
fn places_first_pthread_call_at_start_of_collection() {
    let events = export_samples("host_pthreadcall", 2).events("OS Runtime API", "X");
    let calls: Vec<_> =
        events.iter().map(|event| json!([event["name"], event["tid"], event["ts"]])).collect();
    let start_micros = START_TIME.0 / 1000;
    let expected = [
        json!(["pthread_mutex_lock", 1002, format!("{start_micros}.000")]),
        json!(["pthread_cond_wait", 1002, format!("{}.000", start_micros + 20_000)]),
    ];
    assert_eq!(calls, expected);
}

#[test]
fn reports_binary_line_of_each_source() {
    for &(source, _) in host_system::SOURCES {
        let profile = create_text_fixture(source, "\0\0\0\n").profile();
        let losses: Vec<_> =
            profile.damage().iter().map(|damage| (damage.loss, damage.count)).collect();
        assert_eq!(losses, [(Loss::SkippedBytes, 3)], "{source}");
    }
}
