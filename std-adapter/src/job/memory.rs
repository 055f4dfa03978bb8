//! Finds how much memory this process can still use, on Linux.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

/// The files of one version of the cgroup memory controller.
struct CgroupLayout {
    /// The controller's name in `/proc/self/cgroup`, and its directory in `/sys/fs/cgroup`.
    controller: &'static str,
    /// The first is the hard limit, at which the kernel kills a process.
    limit_files: &'static [&'static str],
    /// The key in `memory.stat` of anonymous memory. The page cache is reclaimable.
    usage_key: &'static str,
}

const CGROUP_LAYOUTS: [CgroupLayout; 2] = [
    CgroupLayout { controller: "", limit_files: &["memory.max", "memory.high"], usage_key: "anon" },
    CgroupLayout {
        controller: "memory",
        limit_files: &["memory.limit_in_bytes"],
        usage_key: "total_rss",
    },
];

/// Version 1 shows the absence of a limit as a number just below 2^63.
const UNLIMITED_CGROUP_SIZE: u64 = 1 << 62;

struct ResourceLimitLayout {
    name: &'static str,
    /// The row in `/proc/self/limits`.
    limit_key: &'static str,
    /// The row in `/proc/self/status`.
    usage_key: &'static str,
}

const RESOURCE_LIMIT_LAYOUTS: [ResourceLimitLayout; 2] = [
    ResourceLimitLayout {
        name: "RLIMIT_DATA (ulimit -d)",
        limit_key: "Max data size",
        usage_key: "VmData:",
    },
    ResourceLimitLayout {
        name: "RLIMIT_AS (ulimit -v)",
        limit_key: "Max address space",
        usage_key: "VmSize:",
    },
];

/// A limit on the memory of this process, and its current use. It displays as its name and size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    /// The resource, or the file of the cgroup.
    pub name: String,
    /// The limit in bytes.
    pub size: u64,
    /// The bytes that are not in use.
    pub available_size: u64,
}

impl MemoryLimit {
    /// Reads the resource limits, above which allocations fail.
    pub fn read_resource_limits() -> Vec<Self> {
        read_resource_limits(Path::new("/"))
    }

    /// Reads the cgroup limit that is closest to making the kernel kill this process. Returns
    /// `None` if there is none, or if the process would be swapped out instead.
    pub fn read_fatal_cgroup_limit() -> Option<Self> {
        read_fatal_cgroup_limit(Path::new("/"))
    }

    fn new(name: String, size: u64, used_size: Option<u64>) -> Self {
        Self { name, size, available_size: size.saturating_sub(used_size.unwrap_or(0)) }
    }
}

impl fmt::Display for MemoryLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {:.1} MB", self.name, self.size as f64 / 1e6)
    }
}

/// Returns the fewest bytes that the machine, a resource limit or an enclosing cgroup has left, or
/// `None` if none of them is known. `root` is the directory that contains `proc` and `sys`.
pub(super) fn read_available_memory(root: &Path) -> Option<u64> {
    let mut limits = read_resource_limits(root);
    for layout in &CGROUP_LAYOUTS {
        for directory in layout.list_directories(root) {
            let names = layout.limit_files.iter();
            limits.extend(names.filter_map(|name| layout.read_limit(&directory, name)));
        }
    }
    let machine_size = read_kilobytes(&root.join("proc/meminfo"), "MemAvailable:");
    limits.iter().map(|limit| limit.available_size).chain(machine_size).min()
}

fn read_resource_limits(root: &Path) -> Vec<MemoryLimit> {
    let mut limits = Vec::new();
    for layout in &RESOURCE_LIMIT_LAYOUTS {
        if let Some(size) = read_number(&root.join("proc/self/limits"), layout.limit_key) {
            let used_size = read_kilobytes(&root.join("proc/self/status"), layout.usage_key);
            limits.push(MemoryLimit::new(layout.name.into(), size, used_size));
        }
    }
    limits
}

fn read_fatal_cgroup_limit(root: &Path) -> Option<MemoryLimit> {
    let mut can_swap = read_kilobytes(&root.join("proc/meminfo"), "SwapFree:") > Some(0);
    let mut limits = Vec::new();
    for layout in &CGROUP_LAYOUTS {
        for directory in layout.list_directories(root) {
            can_swap &= read_number(&directory.join("memory.swap.max"), "") != Some(0);
            limits.extend(layout.read_limit(&directory, layout.limit_files[0]));
        }
    }
    limits.into_iter().min_by_key(|limit| limit.available_size).filter(|_| !can_swap)
}

impl CgroupLayout {
    /// Lists the directories of the cgroup of this process and of its ancestors.
    fn list_directories(&self, root: &Path) -> Vec<PathBuf> {
        let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
        let Some(cgroup) = memberships.lines().find_map(|line| self.parse_membership(line)) else {
            return Vec::new();
        };
        let mount_point = root.join("sys/fs/cgroup").join(self.controller);
        let ancestors = Path::new(cgroup.trim_start_matches('/')).ancestors();
        ancestors.map(|path| mount_point.join(path)).collect()
    }

    /// Returns the path in a line `ID:CONTROLLERS:PATH`, if the line is about this controller.
    fn parse_membership<'a>(&self, line: &'a str) -> Option<&'a str> {
        let (_, fields) = line.split_once(':')?;
        let (controllers, path) = fields.split_once(':')?;
        controllers.split(',').any(|name| name == self.controller).then_some(path)
    }

    fn read_limit(&self, directory: &Path, file_name: &str) -> Option<MemoryLimit> {
        let path = directory.join(file_name);
        let size = read_number(&path, "").filter(|&size| size < UNLIMITED_CGROUP_SIZE)?;
        let used_size = read_number(&directory.join("memory.stat"), self.usage_key);
        Some(MemoryLimit::new(format!("cgroup {}", path.display()), size, used_size))
    }
}

/// Reads the first number that directly follows `key` at the start of a line.
fn read_number(path: &Path, key: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

/// The same for a number of KiB, which it converts to bytes.
fn read_kilobytes(path: &Path, key: &str) -> Option<u64> {
    read_number(path, key)?.checked_mul(1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMINFO: (&str, &str) = ("proc/meminfo", "MemFree: 1 kB\nMemAvailable:    8000 kB\n");

    fn read_from_files(files: &[(&str, &str)]) -> Option<u64> {
        read_available_memory(create_root(files).path())
    }

    fn create_root(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (relative_path, contents) in files {
            let path = root.path().join(relative_path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        root
    }

    #[test]
    fn treats_hard_cgroup_limit_as_fatal_only_without_swap() {
        let cases = [("0", "max", Some(4000)), ("8", "0", Some(4000)), ("8", "max", None)];
        for (free_swap, swap_limit, expected) in cases {
            let root = create_root(&[
                ("proc/meminfo", &format!("SwapFree: {free_swap} kB\n")),
                ("proc/self/cgroup", "0::/job\n"),
                ("sys/fs/cgroup/job/memory.max", "5000\n"),
                ("sys/fs/cgroup/job/memory.high", "2000\n"),
                ("sys/fs/cgroup/job/memory.swap.max", swap_limit),
                ("sys/fs/cgroup/job/memory.stat", "anon 1000\n"),
            ]);
            let limit = read_fatal_cgroup_limit(root.path());
            assert_eq!(limit.map(|limit| limit.available_size), expected);
        }
    }

    #[test]
    fn reads_machine_memory_without_limits() {
        assert_eq!(read_from_files(&[]), None);
        assert_eq!(read_from_files(&[MEMINFO]), Some(8_192_000));
    }

    #[test]
    fn applies_limit_of_parent_cgroup_without_its_page_cache() {
        let files = [
            MEMINFO,
            ("proc/self/cgroup", "0::/slurm/job/step\n"),
            ("sys/fs/cgroup/slurm/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/slurm/job/memory.max", "5000\n"),
            ("sys/fs/cgroup/slurm/job/memory.stat", "anon_thp 7\nanon 1000\nfile 4000\n"),
        ];
        assert_eq!(read_from_files(&files), Some(4000));
    }

    #[test]
    fn applies_version_1_limit_that_container_mounts_at_root() {
        let files = [
            MEMINFO,
            ("proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "6000\n"),
            ("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 500\n"),
        ];
        assert_eq!(read_from_files(&files), Some(5500));
    }

    #[test]
    fn applies_soft_resource_limit() {
        let limits =
            "Max data size  4096  unlimited  bytes\nMax address space  unlimited  unlimited";
        let files =
            [MEMINFO, ("proc/self/limits", limits), ("proc/self/status", "VmData:\t 1 kB\n")];
        assert_eq!(read_from_files(&files), Some(3072));
    }
}
