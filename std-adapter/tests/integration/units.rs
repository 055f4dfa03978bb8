//! The sources of the BIU, the CCU and the DPU, from bytes to exported values.

use ascprof_benches::synth::units::{SOURCES, write_source};
use ascprof_std::damage::Loss;
use ascprof_std::source::Source;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::common::{ExportedFiles, Fixture, create_exact_setup};

fn export_source(source: &str, count: u64) -> ExportedFiles {
    let &(_, platform) = SOURCES.iter().find(|(name, _)| *name == source).unwrap();
    Fixture::new(create_exact_setup(platform), |dump| write_source(dump, source, count)).export()
}

fn collect_values(events: &[Value], pointer: &str) -> Value {
    events.iter().map(|event| event.pointer(pointer).cloned()).collect()
}

#[test]
fn exports_biu_traffic_and_busy_cycles_across_counter_wrap() {
    let output = export_source("biu_perf", 7);
    // The last pipe's counter passes 4096 in the seventh sample.
    let cube = output.events("aic_core1_group1", "X");
    assert_eq!(collect_values(&cube[36..], "/args/cycle_num"), json!([0, 200, 300, 400, 500, 600]));
    assert_eq!(cube[41]["args"]["ratio"], 0.6);
    assert_eq!(cube[41]["ts"], "1767225600006000.000");
    let vector = output.events("aiv1_core28_group1", "X");
    assert_eq!(
        collect_values(&vector[..6], "/args/cycle_num"),
        json!([100, 200, 0, 400, 500, 600])
    );
    let flows = output.events("biu_group1", "C");
    assert_eq!(collect_values(&flows[4..8], "/args/flow"), json!([11, 22, 70_001, 44]));
}

#[test]
fn exports_busy_intervals_and_checkpoints_of_biu_trace() {
    let events = export_source("biu_trace", 1).events("Biu Perf", "X");
    assert_eq!(collect_values(&events, "/name"), json!(["MTE2", "SU", "CUBE"]));
    assert_eq!(collect_values(&events, "/dur"), json!([0.0, 2.0, 3.0]));
    assert_eq!(events[1]["ts"], "1767225600000011.000");
    assert_eq!(
        events[0]["args"],
        json!({"Core Type": "aic", "Block Id": 258, "Checkpoint Info": 9})
    );
}

#[test]
fn decodes_biu_trace_across_saved_states() {
    let events = export_source("biu_trace", 1000).events("Biu Perf", "X");
    assert_eq!(collect_values(&events, "/dur"), json!([0.0, 2.0, 3.0].repeat(1000)));
    let blocks = (0..1000).flat_map(|index| [258 + index % 32; 3]);
    assert_eq!(collect_values(&events, "/args/Block Id"), blocks.collect::<Value>());
}

#[test]
fn resumes_biu_trace_after_incomplete_timestamp() {
    let fixture = Fixture::new(create_exact_setup(15), |dump| {
        let words = [0xe000_0000u32, 0xf000_0000].map(u32::to_le_bytes);
        dump.device().append_bytes("instr.biu_perf_group2_aic", &words);
        write_source(dump, "biu_trace", 1);
    });
    assert_eq!(fixture.profile().damage()[0].loss, Loss::UnknownRecords);
    assert_eq!(fixture.export().events("Biu Perf", "X")[1]["ts"], "1767225600000011.000");
}

#[test]
fn exports_one_row_per_loop_and_per_rank_of_wait() {
    let rows = export_source("ccu_mission", 2).read_csv("ccu_mission");
    assert_eq!(rows.len(), 17);
    assert_eq!([&rows[0]["Stream ID"], &rows[0]["Instruction Duration(us)"]], ["4", "2.000"]);
    assert_eq!([&rows[3]["Notify Rank ID"], &rows[3]["Notify Duration(us)"]], ["13", "3.000"]);
}

#[test]
fn converts_channel_delays_to_bandwidths() {
    let rows = export_source("ccu_channel", 2).read_csv("ccu_channel");
    assert_eq!(rows.len(), 256);
    assert_eq!(rows[0]["Max Bandwidth(MB/s)"], "7812.500");
    assert_eq!(rows[0]["Min Bandwidth(MB/s)"], "1953.125");
    assert_eq!(rows[125]["Avg Bandwidth(MB/s)"], "3472.222");
}

#[test]
fn loop_event_has_args_from_host_record() {
    let output = export_source("ccu_group_info", 1);
    let args = json!({
        "Physic Stream Id": 4, "Task Id": 1, "Instruction ID": 6, "Die Id": 1,
        "Data Size": 1_048_576, "Bandwidth (MB/s)": 500_000.0, "Reduce Op Type": "PROD",
        "Input Data Type": "FP16", "Output Data Type": "FP32",
    });
    assert_eq!(collect_values(&output.events("CCU", "X"), "/args"), json!([args]));
    #[cfg(feature = "sqlite")]
    assert_eq!(
        output.query(
            "SELECT taskId, CCU.endNs - CCU.startNs, value ->> 11 \
             FROM CCU JOIN TASK USING (globalTaskId) JOIN STRING_IDS ON id = args"
        ),
        ["1|2000|524288000000"]
    );
}

#[test]
fn wait_event_has_last_rank_and_slowest_channel() {
    let events = export_source("ccu_wait_signal_info", 1).events("CCU", "X");
    let args = json!({
        "Physic Stream Id": 4, "Task Id": 1, "Notify Instruction ID": 6, "Notify Rank ID": 13,
        "Die Id": 1, "Mask": 255, "Maximum Delay Channel": 121, "Maximum Channel Delay": 1121,
    });
    assert_eq!(events[0]["dur"], json!(3.0));
    assert_eq!(events[0]["args"], args);
}

#[test]
#[cfg(feature = "sqlite")]
fn exports_ccu_tasks_to_database() {
    let rows = export_source("ccu_task_info", 1).query("SELECT * FROM CCUTaskInfo");
    assert_eq!(rows, ["AllReduce|world|1|8|4|1|1|2|6"]);
}

#[test]
fn dpu_kernel_has_name_from_launch_record() {
    let output = export_source("dpu_track", 2);
    let events = output.events("DPU", "X");
    assert_eq!(collect_values(&events, "/name"), json!(["DpuKernel", "DpuKernel"]));
    assert_eq!(collect_values(&events, "/dur"), json!([4.0, 4.0]));
    assert!(output.events("DPU", "M").iter().any(|event| event["args"]["labels"] == "DPU 1"));
    #[cfg(feature = "sqlite")]
    assert_eq!(
        output.query("SELECT dpuDeviceId, value FROM DPU_TASK JOIN STRING_IDS ON id = args")[1],
        r#"1|["Thread Id",1000,"Physic Stream Id",4,"Task Id",2,"Task Type","AI_CPU"]"#
    );
}

#[test]
fn dpu_hccl_task_has_transfer_args() {
    let events = export_source("dpu_hccl_info", 1).events("DPU", "X");
    let args = &events[0]["args"];
    assert_eq!(events[0]["name"], "Write_With_Notify");
    assert_eq!(args["Group Name"], "world(5717881983045765875)");
    assert_eq!(args["Bandwidth(GB/s)"], 2.0);
    assert_eq!([&args["OP Type"], &args["Link Type"], &args["Notify Id"]], ["MUL", "ROCE", "77"]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(8))]

    #[test]
    fn exports_records_with_arbitrary_bytes(
        mut bytes in prop::collection::vec(prop_oneof![any::<u8>(), Just(0xff)], 2816),
        platform in prop::sample::select(&[7u8, 15]),
    ) {
        for record in bytes.chunks_mut(64) {
            record[..2].fill(0x5a);
        }
        let fixture = Fixture::new(create_exact_setup(platform), |dump| {
            for source in Source::all() {
                if SOURCES.iter().all(|(name, _)| *name != source.name) {
                    continue;
                }
                dump.host.append_bytes(source.file_patterns[0], &bytes[..]);
                dump.device().append_bytes(source.file_patterns[0], &bytes[..]);
            }
        });
        let timeline = fixture.export().timeline("msprof");
        prop_assert!(timeline.iter().any(|event| event["ph"] == "X"));
    }
}
