//! The sources about CPUs and processes, from bytes to exported values.

use ascprof_benches::synth::cpu::{SOURCES, write_source};
use ascprof_benches::synth::{DumpConfig, DumpWriter};
use ascprof_std::damage::Loss;

use crate::common::{ExportedFiles, Fixture, create_exact_setup};

fn export_source(source: &str, count: u64) -> ExportedFiles {
    Fixture::new(create_exact_setup(5), |dump| write_source(dump, source, count)).export()
}

/// Returns the lines of the CSV file `stem`, without the header.
fn read_csv_lines(output: &ExportedFiles, stem: &str) -> Vec<String> {
    let text = std::fs::read_to_string(output.file(stem, "csv").unwrap()).unwrap();
    text.lines().skip(1).map(String::from).collect()
}

#[test]
fn sums_perf_samples_by_cpu_type() {
    let output = export_source("ai_ctrl_cpu", 24);
    assert_eq!(
        read_csv_lines(&output, "ai_cpu_pmu_events"),
        ["0,0x8,Inst_retired,6078", "0,0x11,Cpu_cycles,6066"]
    );
    assert_eq!(output.column("ctrl_cpu_pmu_events", "Count"), ["6072", "6060"]);
    assert_eq!(
        read_csv_lines(&output, "ctrl_cpu_top_function"),
        [
            "0,unknown,/lib/libcpu.so,2028,33.465",
            "0,memcpy,/lib/libcpu.so,2020,33.333",
            "0,\"Run(int, char)\",/lib/libcpu.so,2012,33.201"
        ]
    );
    assert_eq!(output.column("ai_cpu_top_function", "Cycles"), ["2030", "2022", "2014"]);
}

#[test]
fn preserves_trailing_zero_of_event_code() {
    let text = "a 1/1 [002] 4000.5: 7 raw 0x10:\n\t1 f+0x1 (m)\n\n";
    let output = Fixture::new(create_exact_setup(5), |dump| {
        dump.device().append_bytes("ai_ctrl_cpu.data", text)
    })
    .export();
    assert_eq!(read_csv_lines(&output, "ai_cpu_pmu_events"), ["0,0x10,Br_mis_pred,7"]);
}

#[test]
fn exports_events_and_top_five_functions_for_both_ts_cpu_layouts() {
    for source in ["tscpu", "tscpu/32"] {
        let output = export_source(source, 24);
        assert_eq!(
            read_csv_lines(&output, "ts_cpu_pmu_events"),
            ["0,0x11,Cpu_cycles,9000", "0,0x8,Inst_retired,960"]
        );
        let functions = read_csv_lines(&output, "ts_cpu_top_function");
        assert_eq!(functions.len(), 5);
        assert_eq!(functions[0], "0,0x1060,2100,23.333");
        assert_eq!(export_source(source, 1).column("ts_cpu_top_function", "Cycles"), ["100"]);
    }
}

#[test]
fn exports_cpu_usage_for_host_and_each_cpu_type() {
    assert_eq!(
        read_csv_lines(&export_source("system_cpu", 24), "cpu_usage"),
        [
            "host,host,52.941,22.059,4.412,4.412,4.412,11.765",
            "0,aicpu,55.102,22.959,4.592,4.592,4.592,8.163",
            "0,ctrlcpu,50.000,20.833,4.167,4.167,4.167,16.667"
        ]
    );
    assert_eq!(
        read_csv_lines(&export_source("process_cpu", 24), "process_cpu_usage")[..3],
        ["host,42,worker42,33.280", "host,41,worker41,15.877", "0,42,worker42,33.280"]
    );
}

#[test]
fn exports_mean_memory_usage() {
    let system = read_csv_lines(&export_source("system_memory", 24), "sys_mem");
    assert_eq!(system, ["host", "0"].map(|id| format!("{id},8000,2011,30,400,50,6000,700,80,9")));
    assert_eq!(
        read_csv_lines(&export_source("process_memory", 24), "process_mem")[1..3],
        ["host,41,worker41,1011,200,30", "0,42,worker42,1012,200,30"]
    );
}

#[test]
fn exports_dequeues_in_every_format() {
    for (source, action) in
        [("aicpu_dp", "dequeue"), ("dp", "dequeue"), ("dp/text", "Last queue dequeue")]
    {
        let rows = read_csv_lines(&export_source(source, 3), "dp");
        assert_eq!(rows[2..], [format!("0,1767225600000030.000\t,{action},train,2")]);
    }
}

#[test]
#[cfg(feature = "sqlite")]
fn exports_host_queue_to_database() {
    let rows = export_source("host_queue", 2).query("SELECT * FROM HostQueue");
    assert_eq!(rows, ["0|0|2|1|5|1", "0|1|2|1|6|1"]);
}

#[test]
fn export_is_independent_of_slice_boundaries() {
    for &(source, platform) in SOURCES {
        let [unsliced, sliced] = [2 << 20, 97].map(|slice_bytes| {
            let setup =
                DumpConfig { slice_bytes, splits_records: true, ..create_exact_setup(platform) };
            let fixture = Fixture::new(setup, |dump| write_source(dump, source, 12));
            assert_eq!(fixture.profile().damage(), [], "{source}");
            fixture.export().contents()
        });
        assert_eq!(unsliced, sliced, "{source}");
    }
}

#[test]
fn reports_invalid_and_unterminated_snapshots_and_keeps_valid_ones() {
    let valid = "TimeStamp:1\nProcessName:a (b)\n10 20 30 0 0 0 0\n\n";
    let text = format!("{valid}TimeStamp:2\n10 2x\n\n{valid}TimeStamp:3\n10 20 3");
    let fixture = Fixture::new(create_exact_setup(5), |dump: &mut DumpWriter| {
        dump.device().append_bytes("7-Memory.data", &*text)
    });
    let profile = fixture.profile();
    let damage: Vec<_> =
        profile.damage().iter().map(|entry| (entry.loss, entry.offset, entry.count)).collect();
    assert_eq!(damage, [(Loss::SkippedBytes, valid.len() as u64, 17 + 19)]);
    assert_eq!(read_csv_lines(&fixture.export(), "process_mem"), ["0,7,a (b),10,20,30"]);
}

fn format_snapshot(page_count: u32) -> String {
    format!("TimeStamp:1\nProcessName:a\n{page_count} 20 30\n\n")
}

#[test]
fn does_not_join_snapshot_across_truncated_slice() {
    let setup = DumpConfig { slice_bytes: 1, ..create_exact_setup(5) };
    let fixture = Fixture::new(setup, |dump: &mut DumpWriter| {
        for size in [90, 10] {
            dump.device().append_bytes("7-Memory.data", &*format_snapshot(size));
        }
    });
    let first_slice = fixture.path.join("device_0/data/7-Memory.data.0.slice_0");
    std::fs::write(first_slice, format_snapshot(90).trim_end_matches("0\n\n")).unwrap();
    let profile = fixture.profile();
    let damage: Vec<_> = profile.damage().iter().map(|entry| (entry.loss, entry.count)).collect();
    assert_eq!(damage, [(Loss::SkippedBytes, 33), (Loss::MissingBytes, 3)]);
    assert_eq!(read_csv_lines(&fixture.export(), "process_mem"), ["0,7,a,10,20,30"]);
}
