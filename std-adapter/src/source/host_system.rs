//! The sources of `--host-sys`.

use super::Source;

pub(super) const SOURCES: &[&Source] = &[&CPU, &MEMORY, &DISK, &NETWORK, &OS_CALLS];

/// The file of [`OS_CALLS`] that `perf trace` writes.
pub(crate) const SYSTEM_CALL_FILE: &str = "host_syscall.data";

/// Snapshots of the `stat` of each thread of the process.
pub(crate) const CPU: Source = Source {
    name: "host_cpu",
    file_patterns: &["host_cpu.data"],
    outputs: &["host_cpu_usage", "CPU Usage", "CPU_USAGE"],
    ..Source::HOST
};

/// Snapshots of the `statm` of the process.
pub(crate) const MEMORY: Source = Source {
    name: "host_mem",
    file_patterns: &["host_mem.data"],
    outputs: &["host_mem_usage", "Memory Usage", "HOST_MEM_USAGE"],
    ..Source::HOST
};

/// The output of `iotop`.
pub(crate) const DISK: Source = Source {
    name: "host_disk",
    file_patterns: &["host_disk.data"],
    outputs: &["host_disk_usage", "Disk Usage", "HOST_DISK_USAGE"],
    ..Source::HOST
};

/// Snapshots of `/proc/net/dev`.
pub(crate) const NETWORK: Source = Source {
    name: "host_network",
    file_patterns: &["host_network.data"],
    outputs: &["host_network_usage", "Network Usage", "HOST_NETWORK_USAGE"],
    ..Source::HOST
};

/// The outputs of `perf trace` and `ltrace`.
pub(crate) const OS_CALLS: Source = Source {
    name: "host_osrt",
    file_patterns: &[SYSTEM_CALL_FILE, "host_pthreadcall.data"],
    outputs: &["os_runtime_statistic", "OS Runtime API", "OSRT_API"],
    ..Source::HOST
};
