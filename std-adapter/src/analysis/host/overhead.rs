//! Classifies the API calls and torch ops that are known causes of a late host.

use serde::{Deserialize, Serialize};

/// A kind of host work that can delay launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HostOverhead {
    /// The calls that compile an operator, or look it up in the compiler's cache.
    Compilation,
    /// The calls that allocate or release device memory.
    Allocation,
    /// The calls that wait for the device.
    Synchronization,
    /// The pauses of Python's garbage collector.
    GarbageCollection,
    /// The fetches from PyTorch's data loader.
    DataLoader,
    /// The steps of an optimizer that is not fused.
    Optimizer,
    /// The norms of gradients that are computed one tensor at a time.
    GradientClipping,
    /// The forward and backward passes of `SyncBatchNorm`.
    SyncBatchNorm,
    /// The long time ranges without a launch that no other kind explains.
    Pause,
}

/// The prefixes of the names of API calls and torch ops. The first match applies.
const NAME_PREFIXES: &[(&str, Option<HostOverhead>)] = &[
    ("aclopCompile", Some(HostOverhead::Compilation)),
    ("opCompile", Some(HostOverhead::Compilation)),
    ("aclrtMallocHost", None),
    ("aclrtFreeHost", None),
    ("aclrtMalloc", Some(HostOverhead::Allocation)),
    ("aclMallocMemInner", Some(HostOverhead::Allocation)),
    ("aclrtFree", Some(HostOverhead::Allocation)),
    ("aclrtMapMem", Some(HostOverhead::Allocation)),
    ("aclrtUnmapMem", Some(HostOverhead::Allocation)),
    ("aclrtSynchronize", Some(HostOverhead::Synchronization)),
    ("DeviceSynchronize", Some(HostOverhead::Synchronization)),
    ("StreamSynchronize", Some(HostOverhead::Synchronization)),
    ("EventSynchronize", Some(HostOverhead::Synchronization)),
    ("enumerate(DataLoader)", Some(HostOverhead::DataLoader)),
    ("enumerate(DataPipe)", Some(HostOverhead::DataLoader)),
    ("Optimizer.step#NpuFused", None),
    ("Optimizer.step#Fused", None),
    ("Optimizer.step#", Some(HostOverhead::Optimizer)),
    ("SyncBatchNorm", Some(HostOverhead::SyncBatchNorm)),
];

impl HostOverhead {
    /// Classifies the API call or torch op `name`.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        NAME_PREFIXES.iter().find(|(prefix, _)| name.starts_with(prefix))?.1
    }
}
