//! Writers of the graph engine's sources.

use ascprof_core::code::ReportLevel;
use ascprof_core::record::NO_ID;
use ascprof_core::record::graph::{
    FusionRecord, GraphIdRecord, MemoryApplicationRecord, OpMemoryRecord, StaticOpMemoryRecord,
};
use ascprof_core::record::track::Tag;
use serde_json::json;

use super::{
    CollectiveSpec, CommunicatorSpec, DumpWriter, HostWriter, KernelSpec, get_sample_time,
};

/// The sources that [`write_source`] writes, each with a platform that has it.
pub const SOURCES: &[(&str, u8)] = &[
    ("task_memory_info", 5),
    ("static_op_mem", 5),
    ("memory_application", 5),
    ("fusion_op_info", 5),
    ("graph_id_map", 5),
    ("parallel_strategy", 5),
];

/// The model that the records belong to.
const MODEL_ID: u32 = 7;

/// Writes `count` records of `source`, 10 µs apart. For `parallel_strategy` they are steps.
///
/// # Panics
///
/// If `source` is not among [`SOURCES`].
pub fn write_source(dump: &mut DumpWriter, source: &str, count: u64) {
    let host = &mut dump.host;
    let write_record = match source {
        "task_memory_info" => write_memory_event,
        "static_op_mem" => write_static_memory,
        "memory_application" => write_memory_request,
        "fusion_op_info" => return load_model(host, 1, count),
        "graph_id_map" => return load_model(host, count, 1),
        "parallel_strategy" => return write_parallel_steps(dump, count),
        _ => panic!("unknown source `{source}`"),
    };
    for index in 0..count {
        write_record(host, index);
    }
}

fn intern_operator_name(host: &mut HostWriter, index: u64) -> u64 {
    host.dictionaries.intern_string(&format!("Conv_{}", index % 1000))
}

/// An even `index` allocates a block, and the next releases it.
fn write_memory_event(host: &mut HostWriter, index: u64) {
    let operator = intern_operator_name(host, index / 2);
    let size = 1536 * (1 + index / 2 % 64) as i64;
    let is_release = index % 2 == 1;
    host.write_record(ReportLevel::NODE, "task_memory_info", get_sample_time(index), |header| {
        OpMemoryRecord {
            header,
            address: (0x1240_0000_0000 + index / 2 * 512).into(),
            size: if is_release { -size } else { size }.into(),
            operator_name_hash: operator.into(),
            total_allocated: (4096 + if is_release { 0 } else { size as u64 }).into(),
            total_reserved: (2 << 20).into(),
            ..Default::default()
        }
    });
}

/// The first record is the total.
fn write_static_memory(host: &mut HostWriter, index: u64) {
    let (operator, last_node) =
        if index == 0 { (0, 0xffff_fffe) } else { (intern_operator_name(host, index), index + 2) };
    let model = host.dictionaries.intern_string("resnet");
    host.write_record(ReportLevel::NODE, "static_op_mem", get_sample_time(index), |header| {
        StaticOpMemoryRecord {
            header,
            size: (1536 * (1 + index % 64) as i64).into(),
            operator_name_hash: operator.into(),
            first_node: index.into(),
            last_node: last_node.into(),
            model_name_hash: model.into(),
            graph_id: 3.into(),
            ..Default::default()
        }
    });
}

fn write_memory_request(host: &mut HostWriter, index: u64) {
    let operator = intern_operator_name(host, index);
    host.write_record(ReportLevel::NODE, "memory_application", get_sample_time(index), |header| {
        MemoryApplicationRecord {
            header,
            operator_name_hash: operator.into(),
            address: (4096 * (index + 1)).into(),
            size: 512.into(),
            total_size: (2 << 20).into(),
            used_size: (512 * (index + 1)).into(),
            device_id: 1,
            ..Default::default()
        }
    });
}

fn load_model(host: &mut HostWriter, name_count: u64, fusion_count: u64) {
    host.write_model_event("ModelLoad", MODEL_ID.into(), 0, 1_000);
    let name = host.dictionaries.intern_string("resnet").into();
    for index in 0..name_count {
        host.write_record(ReportLevel::MODEL, "graph_id_map", get_sample_time(index), |header| {
            GraphIdRecord {
                header,
                name_hash: name,
                graph_id: NO_ID.into(),
                model_id: MODEL_ID.into(),
                ..Default::default()
            }
        });
    }
    for index in 0..fusion_count {
        let name = host.dictionaries.intern_string(&format!("Fused_{}", index % 1000)).into();
        let originals =
            std::array::from_fn(|offset| intern_operator_name(host, index + offset as u64).into());
        host.write_record(ReportLevel::NODE, "fusion_op_info", get_sample_time(index), |header| {
            FusionRecord {
                header,
                name_hash: name,
                original_count: (2 + index as u32 % 7).into(),
                memory_sizes: [1024, 2048, 512, 256, 3840].map(Into::into),
                original_name_hashes: originals,
                ..Default::default()
            }
        });
    }
    host.write_model_event(
        "ModelLoad",
        MODEL_ID.into(),
        0,
        get_sample_time(name_count.max(fusion_count)),
    );
}

/// Writes steps of 100 µs that compute from 10 to 50 µs, and reduce from 40 to 70 µs.
fn write_parallel_steps(dump: &mut DumpWriter, count: u64) {
    let config = json!({ "config": {
        "ai_framework_type": "MindSpore", "stage_num": 2, "rankId": 3, "stageId": 1,
        "parallelType": "semi_auto_parallel", "stageDevices": [[0, 1], [2, 3]],
    }});
    dump.device().append_bytes("Framework.parallel_strategy", config.to_string().as_str());
    for step in 1..=count {
        let start = step * 200_000;
        dump.add_kernel(&KernelSpec::cube("MatMul_1", "MatMul"), 2, start + 10_000..start + 50_000);
        let group = CommunicatorSpec { name: "world", rank: 3, rank_count: 4, stream: 8 };
        dump.add_collective(&CollectiveSpec::all_reduce(group, 16), start + 41_000..start + 69_000);
        for (tag, offset_micros) in [(0, 0), (10_000, 40), (10_001, 70), (1, 100)] {
            dump.add_step_mark(Tag(tag), MODEL_ID.into(), step, 3, start + offset_micros * 1000);
        }
    }
}
