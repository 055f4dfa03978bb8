//! Writers of the sources for which the dump writer has no series of samples.

use ascprof_benches::synth::kfc::KfcServer;
use ascprof_benches::synth::{
    CollectiveSpec, CommunicatorSpec, DumpConfig, DumpWriter, KernelSpec,
};
use ascprof_core::code::{EngineType, ReportLevel};
use ascprof_core::pmu::Core;
use ascprof_core::record::aicpu::{AiCpuKernelStages, AiCpuRecord, LegacyKernelRecord};
use ascprof_core::record::hccl::WorkerThreadsRecord;
use ascprof_core::record::host::MAGIC;
use ascprof_core::record::kfc::{Mc2CommunicationBody, kfc_type};
use ascprof_core::record::power::PowerChangeBatch;
use zerocopy::{IntoBytes, transmute};

/// The source name, the constructor of its setup, and the writer of the sample at an index.
type Source = (&'static str, fn() -> DumpConfig, fn(&mut DumpWriter, u64));

pub const SOURCES: &[Source] = &[
    (
        "aicore",
        || create_sampling_setup(4),
        |dump, index| write_core_samples(dump, "aicore.data", 8, index),
    ),
    (
        "aiVectorCore",
        || create_sampling_setup(4),
        |dump, index| write_core_samples(dump, "aiVectorCore.data", 8, index),
    ),
    (
        "ffts_profile",
        || create_sampling_setup(5),
        |dump, index| write_core_samples(dump, "ffts_profile.data", 72, index),
    ),
    (
        "ffts_profile_v6",
        || create_sampling_setup(15),
        |dump, index| write_core_samples(dump, "ffts_profile.data", 96, index),
    ),
    ("block_pmu", || DumpConfig::new(15), write_block_counters),
    ("l2_cache", create_l2_setup, write_l2_cache),
    ("ts_memcpy", || DumpConfig::new(1), write_copy),
    ("aicpu", || DumpConfig::new(5), |dump, index| write_ai_cpu_kernels(dump, index, false)),
    (
        "DATA_PREPROCESS.AICPU",
        || DumpConfig::new(1),
        |dump, index| write_ai_cpu_kernels(dump, index, true),
    ),
    ("DATA_PREPROCESS.AICPUMI", || DumpConfig::new(1), write_queue_wait),
    ("kfc", || DumpConfig::new(5), write_fused_collective),
    ("Multi_Thread", || DumpConfig::new(5), write_worker_threads),
    ("voltage", || DumpConfig::new(5), write_voltages),
];

fn create_sampling_setup(platform: u8) -> DumpConfig {
    let mut setup = DumpConfig::new(platform);
    let keys = ["ai_core_profiling_mode", "aiv_profiling_mode"];
    setup.sample_overrides.extend(keys.map(|key| (key.into(), "sample-based".into())));
    setup
}

fn create_l2_setup() -> DumpConfig {
    let mut setup = DumpConfig::new(5);
    let events = "0xfc,0xfb,0x90,0x91,0x9c,0x9d";
    setup.sample_overrides.insert("l2CacheTaskProfilingEvents".into(), events.into());
    setup
}

const MATMUL: KernelSpec<'_> = KernelSpec::cube("MatMul_1", "MatMul");

fn get_sample_time(index: u64) -> u64 {
    100_000 * (index + 1)
}

/// Samples are 10 ms apart, which is the collector's default.
fn write_core_samples(dump: &mut DumpWriter, file: &str, count: u8, index: u64) {
    let counters =
        dump.device().generate_counters(Core::Cube, 1, get_sample_time(index % 97), index << 24);
    for core in 0..count {
        dump.device().write_core_sample(file, core, &counters, 100 * get_sample_time(index));
    }
}

fn write_block_counters(dump: &mut DumpWriter, index: u64) {
    let task = dump.add_kernel(&MATMUL, 2, get_sample_time(index)..get_sample_time(index) + 50_000);
    let counters = dump.device().generate_counters(Core::Vector, 1, 40_000, index << 24);
    for block in 0..32 {
        let start = get_sample_time(index) + 100 * u64::from(block + 1);
        dump.device().write_block_pmu(task, (block, 0), &counters, start..start + 40_000);
    }
}

/// Only one record in 100 has its kernel in the dump, so that this source dominates the size.
fn write_l2_cache(dump: &mut DumpWriter, index: u64) {
    let mut task =
        dump.add_kernel(&MATMUL, 2, get_sample_time(index)..get_sample_time(index) + 50_000);
    for _ in 0..100 {
        dump.device()
            .write_l2_counters(task, &[900, 800, 70, 60, 50, 40].map(|count| count + index));
        (task, _) = dump.device().allocate_task(task.task_type, task.stream);
    }
}

fn write_copy(dump: &mut DumpWriter, index: u64) {
    // msprof exports copies only if the dump also has a task.
    if index == 0 {
        dump.add_kernel(&MATMUL, 3, 50_000..60_000);
    }
    let times = [0, 1_000, 3_500].map(|offset| get_sample_time(index) + offset);
    dump.device().write_firmware_copy(2, (index % 60_000) as u16, times);
}

/// As in [`write_l2_cache`], only one record in 100 has its kernel in the dump.
fn write_ai_cpu_kernels(dump: &mut DumpWriter, index: u64, is_legacy_format: bool) {
    let first_time = get_sample_time(100 * index);
    let mut task = dump.add_kernel(
        &KernelSpec::ai_cpu("Unique_1", "Unique"),
        2,
        first_time..first_time + 90_000,
    );
    let device = dump.device();
    for base_time in (100 * index..).take(100).map(get_sample_time) {
        let [submitted, start, end, after_run] = [1_000, 10_000, 80_000, 89_000]
            .map(|offset| device.convert_to_ticks(base_time + offset).into());
        let ids = device.pack_ids(task).into();
        let stages = AiCpuKernelStages {
            packed_ids: ids,
            submit_time: submitted,
            start_time: start,
            end_time: end,
            after_run_time: after_run,
            ..AiCpuKernelStages::default()
        };
        if is_legacy_format {
            let mut kernel = LegacyKernelRecord {
                magic: MAGIC.into(),
                tag: LegacyKernelRecord::TAG.into(),
                packed_ids: ids,
                ..LegacyKernelRecord::default()
            };
            kernel.stages.copy_from_slice(&stages.as_bytes()[8..]);
            device.append_bytes("DATA_PREPROCESS.AICPU", &kernel);
        } else {
            let mut body = [0; 232];
            body[..size_of::<AiCpuKernelStages>()].copy_from_slice(stages.as_bytes());
            device.write_aicpu_record(AiCpuRecord::KERNEL, body, base_time);
        }
        (task, _) = device.allocate_task(task.task_type, task.stream);
    }
}

fn write_queue_wait(dump: &mut DumpWriter, index: u64) {
    // msprof exports waits only if the dump also has kernel stages.
    if index == 0 {
        write_ai_cpu_kernels(dump, 0, true);
    }
    let start = 4_000_000_000 + get_sample_time(index) / 1000;
    let size = index % 8;
    let end = start + 5;
    let entry =
        format!("Node:GetNext_dequeue_wait, queue size:{size}, Run start:{start}, Run end:{end}\0");
    dump.device().append_bytes("DATA_PREPROCESS.AICPUMI", entry.as_str());
}

/// Writes a fused (MC2) all-reduce of eight turns.
fn write_fused_collective(dump: &mut DumpWriter, index: u64) {
    let group = CommunicatorSpec { name: "world", rank: 0, rank_count: 2, stream: 4 };
    let server = KfcServer { kernel_stream: 20, main_stream: 30 };
    let start = get_sample_time(index);
    if index == 0 {
        dump.host.write_communicator_info(&group, server, 1_000);
    }
    let server_kernel =
        KernelSpec { name: "MatmulAllReduceServer", engine: EngineType::AI_CPU, ..MATMUL };
    let task = dump.launch_kernel(&server_kernel, server.kernel_stream, start);
    dump.add_kernel(&MATMUL, 2, start..start + 10_000);
    dump.run_fused_collective(
        &CollectiveSpec::all_reduce(group, 1_000),
        server,
        task,
        start..start + 80_000,
    );
    let device = dump.device();
    for turn in 0..8 {
        let base_time = start + 10_000 * u64::from(turn);
        let times = [0, 1, 2, 3, 4, 8, 9]
            .map(|micros| device.convert_to_ticks(base_time + micros * 1_000).into());
        let ids = device.pack_ids(task).into();
        let record = Mc2CommunicationBody {
            timestamps: times,
            packed_ids: ids,
            round_index: turn,
            round_count: 8,
            ..Default::default()
        };
        device.write_aicpu_record(
            kfc_type::MC2_COMMUNICATION,
            transmute!(record),
            base_time + 9_000,
        );
    }
}

fn write_worker_threads(dump: &mut DumpWriter, index: u64) {
    dump.host.write_record(ReportLevel::HCCL, "Multi_Thread", get_sample_time(index), |header| {
        WorkerThreadsRecord { header, thread_count: 2.into(), ..WorkerThreadsRecord::default() }
    });
}

/// Writes a batch that is filled to capacity.
fn write_voltages(dump: &mut DumpWriter, index: u64) {
    let quantity =
        [PowerChangeBatch::CORE_VOLTAGE, PowerChangeBatch::BUS_VOLTAGE][index as usize % 2].into();
    let count = PowerChangeBatch::CAPACITY as u32;
    let mut batch = PowerChangeBatch { change_count: count.into(), quantity, ..Default::default() };
    for (change, number) in batch.changes.iter_mut().zip(index / 2 * u64::from(count)..) {
        change.time = dump.device().convert_to_ticks(get_sample_time(number)).into();
        change.value = (800 + number as u32 % 7 * 10).into();
    }
    dump.device().append_bytes("lpmInfoConv.data", &batch);
}
