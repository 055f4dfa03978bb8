//! The sources of the graph engine, from bytes to exported values.

use ascprof_benches::synth::graph::write_source;
use ascprof_core::code::ReportLevel;
use ascprof_core::record::graph::{FusionRecord, OpMemoryRecord};
use ascprof_std::damage::Loss;

use crate::common::{ExportedFiles, Fixture, create_exact_setup};

fn export_source(source: &str, count: u64) -> ExportedFiles {
    Fixture::new(create_exact_setup(5), |dump| write_source(dump, source, count)).export()
}

#[test]
fn pairs_allocation_with_release() {
    let output = export_source("task_memory_info", 3);
    assert_eq!(output.column("operator_memory", "Name"), ["Conv_0", "Conv_1"]);
    assert_eq!(output.column("operator_memory", "Size(KB)"), ["1.500", "3.000"]);
    assert_eq!(output.column("operator_memory", "Allocation Time(us)")[0], "1767225600000010.000");
    assert_eq!(output.column("operator_memory", "Duration(us)"), ["10.000", "0.000"]);
    assert_eq!(output.column("operator_memory", "Release Total Allocated(KB)"), ["4.000", "0.000"]);
    assert_eq!(output.column("memory_record", "Total Allocated(KB)"), ["5.500", "4.000", "7.000"]);
    #[cfg(feature = "sqlite")]
    assert_eq!(
        output.query("SELECT value, size FROM NPU_OP_MEM JOIN STRING_IDS ON id = type"),
        ["allocate|1536", "release|1536", "allocate|3072"]
    );
}

#[test]
fn does_not_pair_release_on_another_device() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        for (time, size, device) in [(1000, 8, 0), (2000, i64::MIN, 1), (5000, -8, 0)] {
            dump.host.write_record(ReportLevel::NODE, "task_memory_info", time, |header| {
                OpMemoryRecord {
                    header,
                    size: size.into(),
                    device_id: device.into(),
                    ..Default::default()
                }
            });
        }
    });
    let output = fixture.export();
    assert_eq!(output.column("operator_memory", "Duration(us)"), ["4.000"]);
    assert_eq!(output.column("memory_record", "Device"), ["NPU:0", "NPU:1", "NPU:0"]);
}

#[test]
fn static_memory_total_is_never_released() {
    let output = export_source("static_op_mem", 2);
    assert_eq!(output.column("static_op_mem", "Op Name"), ["TOTAL", "Conv_1"]);
    assert_eq!(output.column("static_op_mem", "Node Index End"), ["4294967295", "3"]);
    assert_eq!(output.column("static_op_mem", "Size(KB)"), ["1.5", "3.0"]);
}

#[test]
fn exports_model_and_original_operators_of_fusion() {
    let output = export_source("fusion_op_info", 2);
    assert_eq!(output.column("fusion_op", "Model Name"), ["resnet"; 2]);
    assert_eq!(output.column("fusion_op", "Model ID"), ["7"; 2]);
    assert_eq!(
        output.column("fusion_op", "Original Ops"),
        ["Conv_0;Conv_1", "Conv_1;Conv_2;Conv_3"]
    );
    assert_eq!(output.column("fusion_op", "Memory Workspace(KB)"), ["0.25"; 2]);
}

#[test]
fn keeps_fusion_without_model_and_with_out_of_range_count() {
    let fixture =
        Fixture::new(create_exact_setup(5), |dump| {
            dump.host.write_record(ReportLevel::NODE, "fusion_op_info", 1000, |header| {
                FusionRecord { header, original_count: u32::MAX.into(), ..Default::default() }
            })
        });
    let output = fixture.export();
    assert_eq!(output.column("fusion_op", "Model ID"), ["N/A"]);
    assert_eq!(output.column("fusion_op", "Original Ops"), ["0;0;0;0;0;0;0;0"]);
}

#[test]
#[cfg(feature = "sqlite")]
fn exports_memory_requests_to_database() {
    let output = export_source("memory_application", 2);
    let columns = "timestamp % 1000000, op_name, ptr, used_memory_size, device_id";
    assert_eq!(
        output.query(&format!("SELECT {columns} FROM MemoryApplication")),
        ["10000|Conv_0|4096|512|1", "20000|Conv_1|8192|1024|1"]
    );
}

#[test]
#[cfg(feature = "sqlite")]
fn exports_computation_overlap_of_steps_and_all_reduces() {
    let output = export_source("parallel_strategy", 2);
    assert_eq!(
        output.query("SELECT rankId, stageDevices, parallel_mode FROM ParallelStrategy"),
        ["3|[[0,1],[2,3]]|pipeline_parallel"]
    );
    assert_eq!(
        output.query("SELECT index_id, step_time, computation_time FROM ComputationTime"),
        ["1|100000|40000", "2|100000|40000"]
    );
    assert_eq!(
        output
            .query("SELECT op_type, end_time - start_time, overlap_time FROM HcclOperatorOverlap"),
        ["hcom_allReduce_|30000|10000"; 2]
    );
}

#[test]
fn reports_invalid_strategy_json_as_damage() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        dump.device().append_bytes("Framework.parallel_strategy", "{\"conf")
    });
    let profile = fixture.profile();
    let damage: Vec<_> = profile.damage().iter().map(|entry| (entry.loss, entry.count)).collect();
    assert_eq!(damage, [(Loss::SkippedBytes, 6)]);
}
