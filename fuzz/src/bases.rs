//! Small synthetic dumps of every platform and source, which the fuzzer edits.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ascprof_benches::synth::kfc::KfcServer;
use ascprof_benches::synth::scenario::{GraphScenario, TrainingScenario};
use ascprof_benches::synth::torch::{RangeAttributes, TorchCaptureWriter};
use ascprof_benches::synth::{
    CollectiveSpec, CommunicatorSpec, DumpConfig, DumpWriter, IdEncoding, KernelSpec, TaskType,
    cpu, create_tensor, graph, host_system, runtime, system, units,
};
use ascprof_core::chip::{Chip, Scheduler};
use ascprof_core::code::{CopyDirection, EngineType, ReportLevel, TensorDataType};
use ascprof_core::pmu::PmuCounters;
use ascprof_core::record::NO_ID;
use ascprof_core::record::aicpu::{
    AiCpuKernelStages, AiCpuRecord, LegacyKernelRecord, LegacyModelMarkRecord, ModelMark, QueueWait,
};
use ascprof_core::record::capture::CaptureStreamRecord;
use ascprof_core::record::hccl::WorkerThreadsRecord;
use ascprof_core::record::host::{MAGIC, NodeAttrRecord};
use ascprof_core::record::hwts::RuntimeTaskRecord;
use ascprof_core::record::torch::{OpRangeRecord, TorchRelease};
use ascprof_core::record::track::{BlockCountBody, Tag, track_type};
use walkdir::WalkDir;
use zerocopy::{IntoBytes, transmute};

/// The relative path and the contents of each file of a dump.
pub type DumpFiles = Vec<(PathBuf, Vec<u8>)>;

pub struct BaseDump {
    pub name: String,
    pub setup: DumpConfig,
    pub files: DumpFiles,
}

/// The number of samples of each source that needs no task linking.
const SAMPLE_COUNT: u64 = 3;
const MATMUL: KernelSpec<'_> = KernelSpec::cube("MatMul_1", "MatMul");
const COUNTERS: PmuCounters = PmuCounters { cycles: 9_000, counts: [1_000; 10] };

/// Builds every base dump, in a deterministic order.
pub fn build_all() -> Vec<BaseDump> {
    let mut bases = Vec::new();
    for chip in Chip::ALL {
        let write_records =
            if chip.scheduler == Scheduler::Nano { write_nano_model } else { write_kernels };
        bases.push(build_dump("kernels", DumpConfig::new(chip.platform), write_records));
    }
    for (platform, ids) in
        [(5, IdEncoding::Folded), (5, IdEncoding::Expanded), (15, IdEncoding::Plain)]
    {
        let setup = DumpConfig { id_encoding: ids, rank: Some(0), ..DumpConfig::new(platform) };
        let training =
            TrainingScenario { step_count: 1, layer_count: 1, ..TrainingScenario::default() };
        bases.push(build_scenario("training", setup.clone(), |parent, setup| {
            training.write_dump(parent, setup)
        }));
        let graph = GraphScenario { step_count: 2, kernel_count: 5, seed: 0 };
        bases.push(build_scenario("graph", setup.clone(), |parent, setup| {
            graph.write_dump(parent, setup)
        }));
        bases.push(build_dump("captured", setup.clone(), write_captured_graph));
        bases.push(build_dump("served", setup, write_kfc_collectives));
    }
    bases.push(build_dump(
        "hostless",
        DumpConfig { has_host_directory: false, ..DumpConfig::new(1) },
        |dump| {
            write_kernels(dump);
            dump.device().write_firmware_copy(2, 9, [350_000, 351_000, 353_500]);
        },
    ));
    bases.push(build_dump(
        "two_devices",
        DumpConfig { device_ids: vec![0, 1], ..DumpConfig::new(5) },
        |dump| {
            write_kernels(dump);
            dump.select_device(1);
            dump.add_kernel(&MATMUL, 2, 400_000..410_000);
        },
    ));
    for (platform, file) in
        [(4, "aicore.data"), (5, "ffts_profile.data"), (15, "ffts_profile.data")]
    {
        let mut setup = DumpConfig::new(platform);
        let keys = ["ai_core_profiling_mode", "aiv_profiling_mode"];
        setup.sample_overrides.extend(keys.map(|key| (key.into(), "sample-based".into())));
        bases.push(build_dump("sampled", setup, |dump| {
            for (core, time) in [(0, 10_000_000), (40, 10_000_000), (0, 20_000_000)] {
                dump.device().write_core_sample(file, core, &COUNTERS, time);
            }
        }));
    }
    for sampler in system::SAMPLERS {
        bases.push(build_dump(sampler.name, sampler.create_config(), |dump| {
            sampler.write_samples(dump, SAMPLE_COUNT)
        }));
    }
    type WriteSource = fn(&mut DumpWriter, &str, u64);
    let others: [(_, WriteSource); 5] = [
        (cpu::SOURCES, cpu::write_source),
        (graph::SOURCES, graph::write_source),
        (host_system::SOURCES, host_system::write_source),
        (runtime::SOURCES, runtime::write_source),
        (units::SOURCES, units::write_source),
    ];
    for (sources, write_records) in others {
        for &(name, platform) in sources {
            bases.push(build_dump(name, DumpConfig::new(platform), |dump| {
                write_records(dump, name, SAMPLE_COUNT)
            }));
        }
    }
    for platform in [1, 4, 5, 15] {
        let mut setup = DumpConfig::new(platform);
        let events = "0x59,0x5b,0x5c,0x78,0x79,0x6a,0x71,0xfb";
        setup.sample_overrides.insert("l2CacheTaskProfilingEvents".into(), events.into());
        bases.push(build_dump("detailed", setup.clone(), write_detail_records));
        bases.push(build_dump("ai_cpu", setup, write_ai_cpu_records));
    }
    bases.push(build_dump(
        "old_runtime",
        DumpConfig { has_host_directory: false, ..DumpConfig::new(4) },
        write_legacy_runtime_task,
    ));
    for level in [0, 1] {
        let setup =
            DumpConfig { level, rank: Some(0), has_done_markers: false, ..DumpConfig::new(5) };
        bases.push(build_scenario(&format!("torch_{level}"), setup, |parent, setup| {
            write_torch_capture(parent, setup, TorchRelease::V7_1)
        }));
    }
    for release in TorchRelease::ALL.into_iter().filter(|&release| release < TorchRelease::V7_1) {
        let setup = DumpConfig { has_done_markers: false, ..DumpConfig::new(5) };
        bases.push(build_scenario(&format!("torch_{release:?}"), setup, |parent, setup| {
            write_torch_capture(parent, setup, release)
        }));
    }
    bases
}

fn build_dump(
    name: &str,
    setup: DumpConfig,
    write_records: impl FnOnce(&mut DumpWriter),
) -> BaseDump {
    // Omitting `.done` markers halves the number of files to write for each input.
    build_scenario(name, DumpConfig { has_done_markers: false, ..setup }, |parent, setup| {
        let mut dump = DumpWriter::create(parent, setup)?;
        write_records(&mut dump);
        dump.finish()
    })
}

fn build_scenario(
    name: &str,
    setup: DumpConfig,
    write: impl FnOnce(&Path, DumpConfig) -> io::Result<PathBuf>,
) -> BaseDump {
    let parent = tempfile::tempdir().unwrap();
    let root = write(parent.path(), setup.clone()).unwrap();
    let mut files = DumpFiles::new();
    for entry in WalkDir::new(&root).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            files.push((path.strip_prefix(&root).unwrap().into(), fs::read(&path).unwrap()));
        }
    }
    let name = format!("{}-p{}", name.replace('/', "_"), setup.chip.platform);
    BaseDump { name, setup, files }
}

fn write_kernels(dump: &mut DumpWriter) {
    let inputs = [create_tensor(TensorDataType::FLOAT16, &[8, 16]); 2];
    dump.add_step_mark(Tag::STEP_START, NO_ID.into(), 1, 2, 90_000);
    dump.add_kernel(&KernelSpec { inputs: &inputs, ..MATMUL }, 2, 100_000..140_000);
    dump.add_kernel(&KernelSpec::vector("Add_1", "Add"), 2, 150_000..160_000);
    dump.add_kernel(&KernelSpec::ai_cpu("Unique_1", "Unique"), 3, 170_000..200_000);
    dump.add_task(TaskType::EVENT_RECORD, 2, 210_000..211_000);
    dump.add_mstx_range(1, "range", 2, 220_000..230_000);
    dump.add_step_mark(Tag::STEP_END, NO_ID.into(), 1, 2, 300_000);
}

fn write_nano_model(dump: &mut DumpWriter) {
    let inputs = [create_tensor(TensorDataType::FLOAT16, &[2, 3])];
    dump.load_nano_model(1, "model", 5, &[KernelSpec { inputs: &inputs, ..MATMUL }, MATMUL])
        .unwrap();
    dump.device().run_nano_task(1, 0, &COUNTERS, 100_000..130_000);
    dump.device().run_nano_task(1, 1, &COUNTERS, 200_000..204_000);
}

/// Writes a graph that is captured from a stream and replayed.
fn write_captured_graph(dump: &mut DumpWriter) {
    let inputs = [create_tensor(TensorDataType::FLOAT16, &[8, 16]); 4];
    let kernel = KernelSpec { inputs: &inputs, ..MATMUL };
    dump.host.write_capture_stream(CaptureStreamRecord::STARTED, 7, 2, 40, 1_000);
    let task = dump.enqueue_task(TaskType::CUBE, 40, "binary", 2_000, 2_000);
    dump.host.write_captured_operator(&kernel, 7, task, 2_000);
    dump.host.write_api_call(ReportLevel::ACL, "aclmdlRIExecuteAsync", "", 90_000..95_000);
    dump.run_kernel(&kernel, task, 100_000..110_000);
    dump.run_kernel(&kernel, task, 200_000..210_000);
    dump.host.write_capture_stream(CaptureStreamRecord::DESTROYED, 7, 2, 40, 300_000);
    dump.destroy_stream(40, 310_000);
}

/// Writes one collective that the AI CPU expands, and one fused (MC2) collective.
fn write_kfc_collectives(dump: &mut DumpWriter) {
    let group = CommunicatorSpec { name: "world", rank: 0, rank_count: 2, stream: 4 };
    let all_reduce = CollectiveSpec::all_reduce(group, 1_000);
    let server = KfcServer { kernel_stream: 20, main_stream: 30 };
    dump.host.write_communicator_info(&group, server, 1_000);
    let tasks = dump.launch_expanded_collective(&all_reduce, server, 100_000);
    dump.run_expanded_collective(&all_reduce, server, tasks, 100_000..130_000);
    let server_kernel =
        KernelSpec { name: "MatmulAllReduceServer", engine: EngineType::AI_CPU, ..MATMUL };
    let task = dump.launch_kernel(&server_kernel, server.kernel_stream, 200_000);
    dump.add_kernel(&MATMUL, 2, 200_000..210_000);
    dump.run_fused_collective(&all_reduce, server, task, 200_000..230_000);
}

/// Writes the optional records about a kernel, a stream and a thread.
fn write_detail_records(dump: &mut DumpWriter) {
    let task = dump.add_kernel(&MATMUL, 2, 100_000..110_000);
    let name = dump.host.dictionaries.intern_string(MATMUL.name).into();
    let time = dump.host.current_time - 2_490;
    dump.host.write_record(ReportLevel::NODE, "node_attr_info", time, |header| NodeAttrRecord {
        header,
        name_hash: name,
        attributes_hash: name,
        ..NodeAttrRecord::default()
    });
    dump.host.write_record(ReportLevel::HCCL, "Multi_Thread", 5_000, |header| {
        WorkerThreadsRecord { header, thread_count: 2.into(), ..WorkerThreadsRecord::default() }
    });
    dump.host.write_logic_stream(9, &[2, 3], 6_000);
    dump.add_memcpy(4_096, CopyDirection(1), 2, 120_000..125_000);
    let count = BlockCountBody {
        stream_id: task.stream.into(),
        task_id: (task.id as u16).into(),
        block_count: 20.into(),
        ..BlockCountBody::default()
    };
    dump.device().write_track_record(track_type::BLOCK_COUNT, transmute!(count), 99_000);
    dump.device().write_l2_counters(task, &[100; 8]);
}

/// Writes the AI CPU's records of a kernel and a model's queue, in the current and legacy formats.
fn write_ai_cpu_records(dump: &mut DumpWriter) {
    let task = dump.add_kernel(&KernelSpec::ai_cpu("Unique_1", "Unique"), 2, 100_000..200_000);
    let device = dump.device();
    let ids = device.pack_ids(task).into();
    let magic = MAGIC.into();
    let [start, end] = [110_000, 180_000].map(|time| device.convert_to_ticks(time).into());
    let stages = AiCpuKernelStages {
        packed_ids: ids,
        start_time: start,
        end_time: end,
        submit_time: start,
        after_run_time: end,
        ..AiCpuKernelStages::default()
    };
    let [first, last] = [Tag::MODEL_START, Tag::MODEL_END].map(|tag| ModelMark {
        model_id: 6.into(),
        tag: tag.0.into(),
        ..ModelMark::default()
    });
    let wait = QueueWait { node_type: QueueWait::DEQUEUE.into(), ..QueueWait::default() };
    for (kind, bytes) in [
        (AiCpuRecord::KERNEL, stages.as_bytes()),
        (AiCpuRecord::QUEUE_WAIT, wait.as_bytes()),
        (AiCpuRecord::MODEL_MARK, last.as_bytes()),
    ] {
        device.write_aicpu_record(kind, pad_with_zeros(bytes), 200_000);
    }
    let tag = LegacyKernelRecord::TAG.into();
    let stages = pad_with_zeros(&stages.as_bytes()[8..]);
    let kernel =
        LegacyKernelRecord { magic, tag, packed_ids: ids, stages, ..LegacyKernelRecord::default() };
    device.append_bytes("DATA_PREPROCESS.AICPU", &kernel);
    let mark = LegacyModelMarkRecord {
        magic,
        time: start,
        mark: first,
        ..LegacyModelMarkRecord::default()
    };
    device.append_bytes("DATA_PREPROCESS.AICPU_MODEL", &mark);
    let line = "Node:GetNext_dequeue_wait, queue size:3, Run start:70, Run end:75\0";
    device.append_bytes("DATA_PREPROCESS.AICPUMI", line);
}

/// Writes a task in the device directory, as older runtimes do.
fn write_legacy_runtime_task(dump: &mut DumpWriter) {
    let task = dump.add_kernel(&MATMUL, 2, 100_000..110_000);
    let record = RuntimeTaskRecord {
        magic: MAGIC.into(),
        task_type: pad_with_zeros(b"KERNEL_AICORE"),
        stream_id: task.stream.into(),
        task_id: (task.id as u16).into(),
        ..RuntimeTaskRecord::default()
    };
    dump.device().append_bytes("runtime.task_track", &record);
}

/// Writes one step of a PyTorch capture, with a record in each of its files.
fn write_torch_capture(
    parent: &Path,
    setup: DumpConfig,
    release: TorchRelease,
) -> io::Result<PathBuf> {
    let mut capture = TorchCaptureWriter::create(parent, setup)?;
    capture.release = release;
    capture.dump.host.thread_id += 1;
    let texts = [
        (OpRangeRecord::SHAPES_TAG, "2,3;3,4"),
        (OpRangeRecord::STACK_TAG, "a.py(1): f;b.py(2): g"),
    ];
    for (start, is_backward) in [(100_000, false), (400_000, true)] {
        let details =
            RangeAttributes { sequence_number: Some(1), is_backward, tagged_strings: &texts };
        capture.write_python_call("Linear######1", start - 10_000..start + 60_000);
        capture.write_range("aclnnMatmul", start + 10_000..start + 40_000);
        capture.write_range_with_attributes("aten::mm", start..start + 50_000, details);
        capture.write_queue_request(
            "aclnnMatmul",
            start + 20_000..start + 30_000,
            start + 100_000..start + 150_000,
        );
        capture.write_memory_event(0x1000, if is_backward { -512 } else { 512 }, start + 5_000);
        capture.dump.host.current_time = start + 110_000;
        let task = capture.dump.launch_kernel(&MATMUL, 2, start + 118_000);
        capture.dump.run_kernel(&MATMUL, task, start + 200_000..start + 250_000);
    }
    let world = CommunicatorSpec { name: "world", rank: 0, rank_count: 2, stream: 8 };
    capture.dump.add_collective(&CollectiveSpec::all_reduce(world, 1_024), 750_000..800_000);
    capture.write_garbage_collection(810_000..820_000);
    capture.write_range("ProfilerStep#1", 50_000..900_000);
    let path = capture.finish()?;
    fs::write(path.join("profiler_metadata.json"), r#"{"ENV_VARIABLES":{"RANK":"0"},"size":2}"#)?;
    Ok(path)
}

fn pad_with_zeros<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}
