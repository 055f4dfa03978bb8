//! Pairs sources with their readers.

use super::{
    ReaderFn, cores, cpu, graph, hccl_workers, host_system, l2_cache, mc2_phases, runtime_records,
    system, units,
};
use crate::source::{self, Source};

const READERS: &[(&Source, ReaderFn)] = &[
    (&source::cpu::PERF_SAMPLES, cpu::perf::read_source),
    (&source::cpu::TS_CPU, cpu::ts_cpu::read_source),
    (&source::cpu::SYSTEM_CPU, cpu::procfs::read_system_cpu),
    (&source::cpu::PROCESS_CPU, cpu::procfs::read_process_cpu),
    (&source::cpu::SYSTEM_MEMORY, cpu::procfs::read_system_memory),
    (&source::cpu::PROCESS_MEMORY, cpu::procfs::read_process_memory),
    (&source::cpu::DEQUEUES, cpu::data_queues::read_dequeues),
    (&source::cpu::LEGACY_DEQUEUES, cpu::data_queues::read_legacy_dequeues),
    (&source::cpu::HOST_QUEUE, cpu::data_queues::read_host_queue),
    (&source::device::MEMCPY_STATES, cores::memcpy::read_source),
    (&source::device::CORE_COUNTERS, cores::samples::read_cube),
    (&source::device::VECTOR_COUNTERS, cores::samples::read_vector),
    (&source::device::STARS_COUNTERS, cores::samples::read_cube_and_vector),
    (&source::device::BLOCK_COUNTERS, cores::blocks::read_source),
    (&source::device::DETAIL_LOGS, cores::detail_logs::read_source),
    (&source::device::L2_CACHE, l2_cache::read_source),
    (&source::device::AI_CPU, cores::ai_cpu::read_reports),
    (&source::device::LEGACY_AI_CPU, cores::ai_cpu::read_legacy_kernels),
    (&source::device::QUEUE_WAITS, cores::ai_cpu::read_legacy_waits),
    (&source::graph::OP_MEMORY, graph::memory::read_events),
    (&source::graph::STATIC_MEMORY, graph::memory::read_static_plan),
    (&source::graph::MEMORY_APPLICATION, graph::memory::read_requests),
    (&source::graph::FUSIONS, graph::fusion::read_source),
    (&source::graph::PARALLEL_STRATEGY, graph::parallel::read_source),
    (&source::host::HCCL_WORKER_THREADS, hccl_workers::read_source),
    (&source::host_system::CPU, host_system::cpu::read_source),
    (&source::host_system::MEMORY, host_system::memory::read_source),
    (&source::host_system::DISK, host_system::disk::read_source),
    (&source::host_system::NETWORK, host_system::network::read_source),
    (&source::host_system::OS_CALLS, host_system::os_calls::read_source),
    (&source::runtime::STREAM_QUEUES, runtime_records::read_stream_queues),
    (&source::runtime::GRAPH_TASKS, runtime_records::read_graph_tasks),
    (&source::runtime::GRAPH_STREAMS, runtime_records::read_graph_streams),
    (&source::runtime::MEMCPY_CALLS, runtime_records::read_memcpy_calls),
    (&source::runtime::MEMSET_CALLS, runtime_records::read_memset_calls),
    (&source::runtime::ALLOCATION_CALLS, runtime_records::read_allocation_calls),
    (&source::kfc::KFC_RECORDS, mc2_phases::read_source),
    (&source::system::HBM, system::memory_bandwidth::read_hbm),
    (&source::system::DDR, system::memory_bandwidth::read_ddr),
    (&source::system::LLC, system::llc::read_source),
    (&source::system::MINI_LLC, system::llc::ascend_310::read_source),
    (&source::system::NPU_MEMORY, system::memory::read_usage),
    (&source::system::MODULE_MEMORY, system::memory::read_module_usage),
    (&source::system::PCIE, system::interconnect::read_pcie),
    (&source::system::HCCS, system::interconnect::read_hccs),
    (&source::system::UB, system::interconnect::read_ub),
    (&source::system::NIC, system::network::read_nic),
    (&source::system::ROCE, system::network::read_roce),
    (&source::system::NETWORK_STATISTICS, system::network::read_statistics),
    (&source::system::QOS, system::qos::read_source),
    (&source::system::DVPP, system::dvpp::read_source),
    (&source::system::SOC_SAMPLES, system::soc::read_source),
    (&source::system::SOC_PMU, system::soc_pmu::read_source),
    (&source::system::VOLTAGE, system::voltage::read_source),
    (&source::units::BIU_SAMPLES, units::biu_samples::read_source),
    (&source::units::BIU_TRACE, units::biu_trace::read_source),
    (&source::units::CCU_MISSIONS, units::ccu_missions::read_source),
    (&source::units::CCU_CHANNELS, units::ccu_channels::read_source),
    (&source::units::CCU_TASKS, units::ccu_host::read_tasks),
    (&source::units::DPU_TASKS, units::dpu::read_tasks),
    (&source::units::DPU_HCCL_TASKS, units::dpu::read_hccl_tasks),
];

/// The sources whose readers use the linked tasks or HCCL operators of the whole dump.
pub(super) const TASK_DEPENDENT_SOURCES: &[&Source] = &[
    &source::device::BLOCK_COUNTERS,
    &source::device::L2_CACHE,
    &source::device::AI_CPU,
    &source::device::LEGACY_AI_CPU,
    &source::graph::PARALLEL_STRATEGY,
    &source::kfc::KFC_RECORDS,
    &source::system::SOC_PMU,
    &source::units::CCU_MISSIONS,
];

/// Returns the reader of `source`, or `None` if it has no auxiliary outputs.
pub(super) fn find_reader(source: &Source) -> Option<ReaderFn> {
    READERS.iter().find(|(registered, _)| registered.name == source.name).map(|&(_, reader)| reader)
}
