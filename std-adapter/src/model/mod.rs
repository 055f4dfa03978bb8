//! The linked contents of a dump, as vectors of small values that refer to each other by index.

mod calls;
mod counters;
mod device;
mod flows;
mod host;
mod kernel;
mod transfer;

use ascprof_core::task::IdPacking;

pub(crate) use self::calls::{Call, CallLog, CallRole, CallType};
pub use self::counters::{CoreCounters, PmuColumn, PmuUnit};
pub(crate) use self::counters::{KernelCounters, OtherCore, Pmu, PmuLayout, PmuRecords};
pub(crate) use self::device::*;
pub(crate) use self::host::*;
pub use self::host::{Operator, Tensors};
pub use self::kernel::{Kernel, Step};
pub(crate) use self::transfer::Transfer;
use crate::base::{Strings, Sym};
use crate::dump::Dump;

// A dump has one of each per few hundred bytes of input, so these sizes determine heap usage.
const _: () = assert!(size_of::<Task>() + size_of::<Launch>() + size_of::<Part>() <= 84);

/// The linked calls, tasks and collectives of a dump.
pub(crate) struct LinkedDump {
    pub dump: Dump,
    pub id_packing: IdPacking,
    pub strings: Strings,
    pub host: Host,
    pub devices: Vec<Device>,
}

impl LinkedDump {
    #[inline]
    pub(crate) fn launch(&self, task: &Task) -> Option<&Launch> {
        task.launch.map(|id| &self.host.launches[id])
    }

    #[inline]
    pub(crate) fn operator(&self, task: &Task) -> Option<&Operator> {
        self.host.operator(task)
    }

    #[inline]
    pub(crate) fn collective_step(&self, hccl_task: &Transfer) -> Option<&CollectiveStep> {
        hccl_task.step.map(|id| &self.host.collective_steps[id])
    }

    #[inline]
    pub(crate) fn launch_type(&self, task: &Task) -> Option<&LaunchType> {
        task.launch.map(|id| self.host.launch_type(id))
    }

    /// The model of a task, or `NO_ID` as msprof prints it.
    #[inline]
    pub(crate) fn model(&self, task: &Task) -> u32 {
        self.launch_type(task).map_or(ascprof_core::record::NO_ID, |task_type| task_type.model)
    }

    /// Returns the host's type name for `task`, or the device's for an FFTS+ or unlinked task.
    #[inline]
    pub(crate) fn task_type(&self, device: &Device, task: &Task) -> Option<Sym> {
        match self.launch_type(task) {
            Some(task_type) if task_type.class != LaunchClass::Contexts => Some(task_type.name),
            _ => device.kind_name(task),
        }
    }

    /// Returns the engine name of the operator of `task` if known, and otherwise its type name.
    #[inline]
    pub(crate) fn engine_or_type(&self, device: &Device, task: &Task) -> Option<Sym> {
        let engine = self.operator(task).and_then(|operator| operator.engine_name);
        engine.or_else(|| self.task_type(device, task))
    }
}

impl std::fmt::Debug for LinkedDump {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LinkedDump").field("dump", &self.dump.path()).finish_non_exhaustive()
    }
}
