//! Fusion task logs, block logs, and the runtime's records from CANN 9.1 on.

use ascprof_benches::synth::{DumpConfig, KernelSpec, TaskType, runtime};
use ascprof_std::core::record::stars::stars_type;
use serde_json::json;

use crate::common::{ExportedFiles, Fixture, create_exact_setup};

fn export_samples(source: &str, platform: u8, count: u64) -> ExportedFiles {
    let fixture = Fixture::new(create_exact_setup(platform), |dump| {
        runtime::write_source(dump, source, count)
    });
    assert_eq!(fixture.profile().damage(), []);
    fixture.export()
}

#[test]
fn exports_subtasks_of_fusion_task() {
    let events = export_samples("fusion_task", 15, 1).events("Fusion Task", "X");
    let names: Vec<_> = events.iter().map(|event| &event["name"]).collect();
    assert_eq!(names, ["Fusion AICORE", "Fusion CCU"]);
    assert_eq!(events[0]["args"].get("Mission Id"), None);
    let expected = json!({
        "Task Id": 1, "Acc Id": 5, "Task Type": "AI_CORE", "Fusion Task Type": "CCU",
        "Mission Id": 3, "Ccu Die Id": 1,
    });
    assert_eq!(events[1]["args"], expected);
}

#[test]
fn pairs_overlapping_subtasks_by_unit() {
    let fixture =
        Fixture::new(DumpConfig { sort_by_time: true, ..create_exact_setup(15) }, |dump| {
            let task = dump.add_kernel(&KernelSpec::cube("mm", "MatMul"), 2, 10_000..20_000);
            dump.device().run_fusion_subtask(task, 1 << 2, 11_000..19_000);
            dump.device().run_fusion_subtask(task, 1 << 3, 12_000..13_000);
        });
    let events = fixture.export().events("Fusion Task", "X");
    let durations: Vec<_> = events.iter().map(|event| event["dur"].as_f64().unwrap()).collect();
    assert_eq!(durations, [1.0, 8.0]);
}

#[test]
fn exports_block_logs_by_core() {
    let exported = export_samples("block_log", 15, 1);
    let events = exported.events("Block Detail", "X");
    assert_eq!(events.len(), 16);
    assert_eq!(events[3]["name"], "MatMul_1");
    assert_eq!(events[3]["args"], json!({"Physic Stream Id": 2, "Task Id": 1, "Block Id": 3}));
    let metadata = exported.events("Block Detail", "M");
    let thread = metadata
        .iter()
        .find(|event| event["name"] == "thread_name" && event["tid"] == events[3]["tid"]);
    assert_eq!(thread.unwrap()["args"]["name"], "AIV Core 1");
}

#[test]
fn skips_block_logs_of_platform_5_without_damage() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        dump.add_kernel(&KernelSpec::cube("mm", "MatMul"), 2, 10_000..20_000);
        dump.add_task(TaskType::EVENT_RECORD, 2, 30_000..31_000);
    });
    let path = fixture.path.join("device_0/data/stars_soc.data.0.slice_0");
    let mut bytes = std::fs::read(&path).unwrap();
    for log in bytes.chunks_mut(64).skip(2) {
        log[0] |= stars_type::BLOCK_START;
    }
    std::fs::write(path, bytes).unwrap();
    assert_eq!(fixture.profile().damage(), []);
    assert_eq!(fixture.export().column("task_time", "kernel_name"), ["mm"]);
}

#[cfg(feature = "sqlite")]
#[test]
fn names_modules_by_driver_numbering() {
    use ascprof_std::core::record::system::memory::ModuleMemoryRecord;

    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        let time = dump.host.convert_to_ticks(10_000).into();
        for id in [75, 76] {
            let record = ModuleMemoryRecord { module_id: id.into(), time, ..Default::default() };
            dump.device().append_bytes("npu_module_mem.data", &record);
        }
    });
    let exported = fixture.export();
    assert_eq!(exported.column("npu_module_mem", "Component"), ["MBUFF", "CUSTOM_SCHE"]);
    let sql = "SELECT name FROM NPU_MODULE_MEM JOIN ENUM_MODULE ON id = moduleId ORDER BY id";
    assert_eq!(exported.query(sql), ["MBUFF", "CUSTOM"]);
}

#[cfg(feature = "sqlite")]
#[test]
fn exports_each_runtime_record_as_row() {
    let cases = [
        (
            "stream_sq_info",
            "streamId, event, queueId FROM STREAM_QUEUE",
            ["2|create|9", "2|destroy|9"],
        ),
        (
            "task_track_v2",
            "streamId, taskId, taskType, kernelName FROM CAPTURED_GRAPH_TASK",
            ["70000|0|KERNEL_AICORE|MatMul_1", "70000|1|KERNEL_AICORE|MatMul_1"],
        ),
        (
            "capture_stream_info_v2",
            "streamId, event, originalStreamId, modelId FROM CAPTURED_GRAPH_STREAM",
            ["70000|create|2|7", "NULL|destroy|2|7"],
        ),
        (
            "memcpy_ext_info",
            "streamId, size, operation FROM RUNTIME_MEMCPY",
            ["70000|512|host to device", "NULL|1024|host to device"],
        ),
        (
            "memset_info",
            "streamId, size, value FROM RUNTIME_MEMSET",
            ["70000|512|-1", "NULL|1024|-1"],
        ),
        (
            "memmng_info",
            "size, operation, memoryType, address FROM RUNTIME_ALLOCATION",
            ["512|allocate|device|4096", "NULL|free|device|4096"],
        ),
    ];
    for (source, sql, expected) in cases {
        assert_eq!(
            export_samples(source, 5, 2).query(&format!("SELECT {sql}")),
            expected,
            "{source}"
        );
    }
}
