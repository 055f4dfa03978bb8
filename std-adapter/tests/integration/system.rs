//! The device's samplers, from bytes to exported values.
//!
//! The writer samples every 1.024 ms, and its values are 1, 2, 3 and 4 times the first.

#![cfg(feature = "sqlite")]

use std::time::Duration;

use ascprof_benches::synth::system::{SAMPLERS, Sampler};
use ascprof_benches::synth::{DumpConfig, KernelSpec, START_TIME};
use ascprof_std::damage::Loss;
use ascprof_std::source::Source;
use ascprof_std::{Export, Selection};
use serde_json::{Value, json};

use crate::common::{ExportedFiles, Fixture};

fn create_fixture(name: &str, configure: impl FnOnce(&mut DumpConfig)) -> Fixture {
    let sampler = Sampler::from_name(name).unwrap();
    let mut setup = sampler.create_config();
    setup.hardware.counter_hertz = 1_000_000_000;
    configure(&mut setup);
    Fixture::new(setup, |dump| sampler.write_samples(dump, 4))
}

fn export_sampler(name: &str) -> ExportedFiles {
    create_fixture(name, |_| {}).export()
}

/// Returns the lines of the CSV file `stem`, without the header and without tabs.
fn read_csv_lines(output: &ExportedFiles, stem: &str) -> Vec<String> {
    let text = std::fs::read_to_string(output.file(stem, "csv").unwrap()).unwrap();
    text.lines().skip(1).map(|line| line.replace('\t', "")).collect()
}

/// Returns the arguments of the counter `name` at the second sample.
fn find_counter_args(output: &ExportedFiles, process: &str, name: &str) -> Value {
    let events = output.events(process, "C").into_iter();
    let mut matches =
        events.filter(|event| event["name"] == name && event["ts"] == "1767225600002048.000");
    matches.next().unwrap_or_else(|| panic!("no counter {name}"))["args"].clone()
}

/// Returns `columns` of the rows of `tables` at the second sample.
fn query_second_sample(output: &ExportedFiles, columns: &str, tables: &str) -> Vec<String> {
    output.query(&format!(
        "SELECT {columns} FROM {tables} WHERE timestampNs = {}",
        START_TIME.0 + 2_048_000
    ))
}

#[test]
fn exports_hbm_bandwidth_for_both_layouts() {
    for output in ["hbm", "hbm_v2"].map(export_sampler) {
        // 2 MB in 1.024 ms. The mean is of 0, 2, 3 and 4 MB.
        assert_eq!(
            find_counter_args(&output, "HBM", "HBM 0/Read"),
            json!({ "Read(MB/s)": 1953.125 })
        );
        assert_eq!(
            read_csv_lines(&output, "hbm")[..2],
            ["0,Average,5493.164,2746.582", "0,0,2197.266,1098.633"]
        );
        let rows = query_second_sample(
            &output,
            "hbmId, value, bandwidth",
            "HBM JOIN STRING_IDS ON id = type",
        );
        assert_eq!(rows[..2], ["0|read|2048000000", "0|write|1024000000"]);
    }
}

#[test]
fn sums_ddr_controllers_from_start_of_collection() {
    let output = export_sampler("ddr");
    assert_eq!(read_csv_lines(&output, "ddr"), ["0,Average,2441.406,1220.703"]);
    assert_eq!(find_counter_args(&output, "DDR", "DDR/Write"), json!({ "Write(MB/s)": 976.563 }));
    assert_eq!(query_second_sample(&output, "read, write", "DDR"), ["2048000000|1024000000"]);
}

#[test]
fn exports_llc_rates_for_both_layouts_and_modes() {
    for (name, mode, title) in [("llc", "read", "Read"), ("llc_v2", "write", "Write")] {
        let output = export_sampler(name);
        assert_eq!(
            read_csv_lines(&output, "llc_read_write")[0],
            format!("0,{mode},Average,50.000,3295.899")
        );
        let throughput = find_counter_args(&output, "LLC", &format!("LLC 0 {title}/Throughput"));
        assert_eq!(throughput, json!({ "Throughput(MB/s)": 1953.125 }));
        assert_eq!(
            query_second_sample(&output, "llcId, hitRate, throughput", "LLC"),
            ["0|50|2048000000", "1|50|4096000000"]
        );
    }
}

#[test]
fn exports_llc_bandwidth_and_capacity_of_ascend_310() {
    let output = export_sampler("llc_310");
    assert_eq!(
        read_csv_lines(&output, "llc_bandwidth")[..2],
        ["0,BandWidth(MB/s),813.802,406.901", "0,Hit_Rate(%),50.000,50.000"]
    );
    assert_eq!(find_counter_args(&output, "LLC Bandwidth", "LLC/Read")["BandWidth(MB/s)"], 488.281);

    let output = export_sampler("llc_310_capacity");
    assert_eq!(
        read_csv_lines(&output, "llc_aicpu"),
        ["0,Used Capacity of LLC,1920.000,2560.000,4480.000"]
    );
    assert_eq!(
        find_counter_args(&output, "LLC of Ctrl CPU", "Core 0"),
        json!({ "Capacity(MB)": 0.125 })
    );
}

#[test]
fn exports_memory_usage_for_both_layouts() {
    for output in ["npu_mem", "npu_mem_v2"].map(export_sampler) {
        assert_eq!(
            read_csv_lines(&output, "npu_mem")[0],
            "0,APP,1024,2048,3072,1767225600001024.000"
        );
        assert_eq!(
            find_counter_args(&output, "NPU MEM", "Device/Memory"),
            json!({ "KB": 12288.0 })
        );
        let rows =
            query_second_sample(&output, "value, ddr, hbm", "NPU_MEM JOIN STRING_IDS ON id = type");
        assert_eq!(rows, ["app|2097152|4194304", "device|4194304|8388608"]);
    }
}

#[test]
fn module_memory_uses_host_clock() {
    let output = export_sampler("npu_module_mem");
    assert_eq!(
        read_csv_lines(&output, "npu_module_mem")[4],
        "0,RUNTIME,1767225600001024.000,2048,NPU:0"
    );
    assert_eq!(
        query_second_sample(&output, "moduleId, totalReserved", "NPU_MODULE_MEM")[0],
        "3|2097152"
    );
}

#[test]
fn module_memory_uses_uptime_when_host_frequency_is_missing() {
    let mut setup = DumpConfig::new(5);
    setup.info_overrides.insert("CPU".into(), json!([{ "Frequency": "" }]));
    // Such a host uses its uptime, which is 5000 s at the start. The byte counter has underflowed.
    let record: [u64; 3] = [3, 5_000_000_007_000, u64::MAX - 4096];
    let fixture =
        Fixture::new(setup, |dump| dump.device().append_bytes("npu_module_mem.data", &record));
    assert_eq!(
        read_csv_lines(&fixture.export(), "npu_module_mem"),
        ["0,HCCL,1767225600000007.000,-1,NPU:0"]
    );
}

#[test]
fn pcie_summary_is_last_record_or_mean_by_platform() {
    assert_eq!(
        read_csv_lines(&export_sampler("pcie_910"), "pcie")[3],
        "0,Tx_latency_avg(us),0.500,2.000,1.000"
    );
    let output = export_sampler("pcie");
    assert_eq!(read_csv_lines(&output, "pcie")[0], "0,Tx_p_avg(MB/s),190.735,762.939,381.470");
    assert_eq!(
        find_counter_args(&output, "PCIe", "PCIe_post"),
        json!({ "Tx": 190.735, "Rx": 953.674 })
    );
    assert_eq!(
        query_second_sample(&output, "txPostMin, txNonpostLatencyAvg, rxCplMax", "PCIE"),
        ["100000000|800|2800000000"]
    );
}

#[test]
fn exports_every_hccs_interval() {
    let output = export_sampler("hccs");
    // 3, 5 and 7 MB are sent.
    assert_eq!(read_csv_lines(&output, "hccs")[0], "0,Tx (MB/s),6835.938,2929.688,4882.813");
    assert_eq!(find_counter_args(&output, "HCCS", "Rx"), json!({ "Rx(MB/s)": 1464.844 }));
    assert_eq!(output.query("SELECT count(*), min(txThroughput) FROM HCCS"), ["3|3072000524"]);
}

#[test]
fn exports_unified_bus_bandwidth_by_port() {
    let output = export_sampler("ub");
    assert_eq!(read_csv_lines(&output, "ub")[4], "0,12,1767225600001024.000,100,200");
    assert_eq!(find_counter_args(&output, "Ub", "UB Port012")["bandwidth_tx(MB/s)"], 400);
    assert_eq!(query_second_sample(&output, "portId, rxUdmaBind", "UB"), ["0|200", "12|200"]);
}

#[test]
fn network_summaries_have_wall_clock_times_and_rates() {
    for (name, process) in [("nic", "NIC"), ("roce", "RoCE")] {
        let output = export_sampler(name);
        // 1e6 packets of 8192 bits in a second, of 1e5 * 2^20; 1 in 128 has an error and 1 in 64 dropped.
        let row = "0,1767225600001024.000,100000,7.813,1000000.000,0.781,1.563,3.906,500000.000,0.781,1.563,0";
        assert_eq!(read_csv_lines(&output, name), [row]);
        let received = json!({
            "Rx Bandwidth Efficiency": 0.078, "Rx Packets": 1_000_000,
            "Rx Error Rate": 0.0078125, "Rx Dropped Rate": 0.015625,
        });
        assert_eq!(find_counter_args(&output, process, "Port 0/Rx"), received);
        assert_eq!(
            query_second_sample(&output, "bandwidth, rxPackets, txDropped", name),
            ["104857600000|2048|16"]
        );
    }
}

fn create_text_fixture(file: &str, text: &str) -> Fixture {
    Fixture::new(DumpConfig::new(5), |dump| dump.device().append_bytes(file, text))
}

#[test]
fn computes_network_rates_with_counter_reset_or_single_sample() {
    let fixture = create_text_fixture(
        "nic.data",
        "4001:0 8 0 0 100 0 0 0 0 0 0 0 0 0 0\n\
         4001:5 8 70 524288 50 0 5 0 0 0 0 0 0 0 1\n\
         4003:0 8 0 0 300 0 0 0 0 0 0 0 0 0 0\n\
         4004:0 8 0 0 0 0 0 0 0 0 0 0 0 0 0\n\
         4005:0 8 0 0 400 0 0 0 0 0 0 0 0 0 0\n",
    );
    let output = fixture.export();
    assert_eq!(
        output.column("nic", "Timestamp(us)"),
        ["1767225601000000.000", "1767225601000000.005"]
    );
    assert_eq!(output.column("nic", "rxPacket/s"), ["200.000", "70.000"]);
    assert_eq!(output.column("nic", "Rx Bandwidth efficiency(%)"), ["0.000", "50.000"]);
    assert_eq!(output.column("nic", "rxError rate(%)"), ["0.000", "10.000"]);
}

#[test]
fn exports_network_statistics_as_deltas() {
    for has_host in [true, false] {
        let output =
            create_fixture("netdev_stats", |setup| setup.has_host_directory = has_host).export();
        let rows = query_second_sample(
            &output,
            "macTxPfcPkt, macTxByte, round(macTxBandwidth), nicRxByte",
            "NETDEV_STATS",
        );
        assert_eq!(rows, ["1024|3072|3000000|15360"]);
    }
}

#[test]
fn exports_only_configured_qos_classes() {
    let output = export_sampler("qos");
    assert_eq!(
        find_counter_args(&output, "QoS", "QoS 1:AIC_DAT"),
        json!({ "bandwidth(MB/s)": 400 })
    );
    let rows = query_second_sample(
        &output,
        "value, bandwidth, dieId",
        "QOS JOIN STRING_IDS ON id = eventName",
    );
    assert_eq!(rows, ["QoS 0:OTHERS|209715200|-1", "QoS 1:AIC_DAT|419430400|-1"]);
}

#[test]
fn parses_dvpp_lines_with_and_without_id() {
    for (name, id) in [("dvpp", 1), ("dvpp_310", 0)] {
        let output = export_sampler(name);
        assert_eq!(read_csv_lines(&output, "dvpp"), [format!("0,{id},VPC,2,1500.0,9.0,40.0")]);
        let load = find_counter_args(&output, &format!("DVPP/{id}/VPC"), "Engine_2/utilization");
        assert_eq!(load, json!({ "proc_utilization": 40.0, "all_utilization": 20.0 }));
    }
}

#[test]
fn exports_each_soc_sample_type() {
    let output = export_sampler("stars_soc_profile");
    assert_eq!(find_counter_args(&output, "Acc PMU", "read_ost"), json!({ "value": 16 }));
    assert_eq!(
        query_second_sample(&output, "accId, readBwLevel, writeOstLevel", "ACC_PMU"),
        ["0|4|6", "1|8|12"]
    );
    assert_eq!(
        find_counter_args(&output, "Stars Soc Info", "Mata Bw Level"),
        json!({ "Mata Bw Level": 10 })
    );
    assert_eq!(
        query_second_sample(&output, "l2BufferBwLevel, mataBwLevel", "SOC_BANDWIDTH_LEVEL"),
        ["2|10"]
    );
    assert_eq!(
        find_counter_args(&output, "Stars Chip Trans", "PA Link Tx"),
        json!({ "PA Link ID": 3, "PA Link Tx": 400 })
    );
    assert_eq!(
        find_counter_args(&output, "Stars Chip Trans", "PCIE Write Bandwidth"),
        json!({ "PCIE ID": 5, "PCIE Write Bandwidth": 2000 })
    );
    assert_eq!(
        find_counter_args(&output, "SIO", "req_rx"),
        json!({ "die 0": 1953.125, "die 1": 3906.25 })
    );
    assert_eq!(output.events("SIO", "C").len(), 3 * 8);
    assert_eq!(query_second_sample(&output, "round(rxRsp)", "SIO"), ["4096000000", "8192000000"]);
}

#[test]
fn exports_soc_samples_by_die_with_wide_ids() {
    let output = export_sampler("stars_soc_profile_v6");
    assert_eq!(
        find_counter_args(&output, "QoS", "QoS 0:OTHERS"),
        json!({ "die 0": 600, "die 1": 1200 })
    );
    assert_eq!(
        find_counter_args(&output, "SIO", "req_rx"),
        json!({ "D-DIE0": 3906.25, "U-DIE0": 7812.5 })
    );
    assert_eq!(
        find_counter_args(&output, "AI Core Freq", "AI Core Freq Die 1"),
        json!({ "MHz": 600 })
    );
    assert_eq!(query_second_sample(&output, "dieId, freq", "AICORE_FREQ"), ["0|600", "1|600"]);
    assert_eq!(
        find_counter_args(&output, "Stars Chip Trans", "PCIE Read Bandwidth"),
        json!({ "U-Die1": 400 })
    );
}

#[test]
fn exports_soc_pmu_for_both_layouts() {
    for output in ["socpmu", "socpmu_v6"].map(export_sampler) {
        assert_eq!(
            read_csv_lines(&output, "soc_pmu")[..2],
            ["0,2,1,0.875,0.125,MatMul_1", "0,2,2,0.875,0.125,N/A"]
        );
        assert_eq!(read_csv_lines(&output, "page_fault")[0], "0,2,1,25,MatMul_1");
    }
    assert_eq!(export_sampler("socpmu_v6").column("l2_cache", "Victim Rate")[0], "1.2");
}

#[test]
fn exports_core_and_bus_voltage() {
    let output = export_sampler("voltage");
    assert_eq!(find_counter_args(&output, "Voltage Info", "Aicore Voltage"), json!({ "mV": 820 }));
    assert_eq!(find_counter_args(&output, "Voltage Info", "Bus Voltage"), json!({ "mV": 920 }));
}

#[test]
fn export_is_independent_of_slice_boundaries() {
    for Sampler { name, .. } in SAMPLERS {
        let ragged = create_fixture(name, |setup| {
            setup.slice_bytes = 61;
            setup.splits_records = true;
        });
        assert_eq!(ragged.profile().damage(), [], "{name}");
        assert_eq!(ragged.export().contents(), export_sampler(name).contents(), "{name}");
    }
}

#[test]
fn sorts_lines_and_reports_invalid_ones() {
    let fixture = create_text_fixture(
        "hccs.data",
        "time tx rx\n4002:0 3145728 0\n4001:0 1048576 0\n4003:0 x 0\n4004:0 9999999 1",
    );
    assert_eq!(fixture.export().column("hccs", "Max"), ["2.000", "0.000"]);
    let profile = fixture.profile();
    let [damage] = profile.damage() else {
        panic!("expected one damage entry: {:?}", profile.damage())
    };
    assert_eq!((damage.loss, damage.offset, damage.count), (Loss::SkippedBytes, 45, 26));
}

#[test]
fn keeps_every_interval_of_multi_chunk_text() {
    let hccs = Sampler::from_name("hccs").unwrap();
    let setup = DumpConfig { slice_bytes: 300_001, splits_records: true, ..hccs.create_config() };
    let output = Fixture::new(setup, |dump| hccs.write_samples(dump, 20_000)).export();
    // The total is n² MB at sample n, so each rate is 2 MB a period more than the one before.
    let query = "SELECT count(*), min(step), max(step) FROM (SELECT round((txThroughput - \
        lag(txThroughput) OVER (ORDER BY rowid)) / 1048576.0) AS step FROM HCCS)";
    assert_eq!(output.query(query), ["19999|1953|1953"]);
}

#[test]
fn does_not_join_line_across_missing_slice() {
    let fixture = Fixture::new(DumpConfig { slice_bytes: 1, ..DumpConfig::new(5) }, |dump| {
        for text in ["4001:0 0 0\n4002:0 10", "48576 0\n4003:0 20", "97152 0\n4004:0 3145728 0\n"] {
            dump.device().append_bytes("hccs.data", text);
        }
    });
    std::fs::remove_file(fixture.path.join("device_0/data/hccs.data.0.slice_1")).unwrap();
    assert_eq!(fixture.export().query("SELECT txThroughput FROM HCCS"), ["1048576"]);
    let profile = fixture.profile();
    let skipped = profile.damage().iter().filter(|entry| entry.loss == Loss::SkippedBytes);
    let byte_counts: Vec<_> = skipped.map(|entry| entry.count).collect();
    assert_eq!(byte_counts, [9, 7]);
}

#[test]
fn sums_sample_with_more_records_than_one_batch() {
    let records = [1000, 2000, 3000].map(|micros| [[micros, 1, 0, 0, u32::MAX]; 301]);
    let output =
        Fixture::new(DumpConfig::new(7), |dump| dump.device().append_bytes("ddr.data", &records))
            .export();
    assert_eq!(output.query("SELECT read FROM DDR"), ["4816000"; 3]);
}

#[test]
fn groups_unsorted_records_by_time() {
    // Microseconds, transfers of 16 bytes, direction, controller and master.
    let total = u32::MAX;
    let records = [
        [2000, 3, 0, 0, total],
        [1000, 1, 0, 0, total],
        [2000, 4, 0, 1, total],
        [2000, 2, 0, 1, 9],
    ];
    let output =
        Fixture::new(DumpConfig::new(7), |dump| dump.device().append_bytes("ddr.data", &records))
            .export();
    assert_eq!(output.query("SELECT read FROM DDR"), ["16000", "112000"]);
}

#[test]
fn summaries_cover_only_selected_samples() {
    let mut selection = Selection::default();
    selection.window = Some(Duration::from_micros(2000)..Duration::from_micros(3500));
    let hbm = Sampler::from_name("hbm").unwrap();
    let fixture = Fixture::new(hbm.create_config(), |dump| {
        dump.add_kernel(&KernelSpec::cube("MatMul_1", "MatMul"), 2, 2_100_000..2_200_000);
        hbm.write_samples(dump, 4);
    });
    let output = fixture.export_with(&Export::default(), &selection);
    // The mean of 2 and 3 MB: the first selected sample keeps its interval.
    assert_eq!(output.column("hbm", "Read(MB/s)")[1], "2441.406");
    assert_eq!(output.query("SELECT count(*) FROM HBM"), ["16"]);
}

#[test]
fn exports_valid_database_for_extreme_values() {
    let numbers = format!("{}\n", format!("{} ", u64::MAX).repeat(16)).repeat(3);
    for Sampler { name, .. } in SAMPLERS {
        let source = Source::all().filter(|source| name.starts_with(source.name));
        let file = source.max_by_key(|source| source.name.len()).unwrap().file_patterns[0];
        for extreme_bytes in [&[0; 2000][..], &[0xff; 2000], numbers.as_bytes()] {
            let sampler = Sampler::from_name(name).unwrap();
            let fixture = Fixture::new(sampler.create_config(), |dump| {
                sampler.write_samples(dump, 2);
                dump.device().append_bytes(file, extreme_bytes);
            });
            assert_eq!(fixture.export().query("PRAGMA integrity_check"), ["ok"], "{name}");
        }
    }
}
