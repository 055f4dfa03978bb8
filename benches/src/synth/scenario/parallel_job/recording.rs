//! The simulated operations of one rank, and their dump.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ascprof_core::code::{HcclLinkType, ReportLevel, TensorDataType};
use ascprof_core::record::NO_ID;
use ascprof_core::record::track::Tag;

use crate::synth::{
    CollectiveSpec, CommunicatorSpec, DumpConfig, DumpWriter, KernelSpec, create_tensor,
};

pub(super) const RANKS_PER_HOST: u32 = 8;
const COMPUTE_STREAM: u16 = 2;

/// One rank's part of a ring all-reduce.
pub(super) struct RingTransfer {
    pub communicator: String,
    pub stream: u16,
    pub member_index: u32,
    pub member_count: u32,
    pub link: HcclLinkType,
    pub bytes: u64,
    pub bytes_per_micro: u64,
}

impl RingTransfer {
    pub fn to_collective(&self) -> CollectiveSpec<'_> {
        let group = CommunicatorSpec {
            name: &self.communicator,
            rank: self.member_index,
            rank_count: self.member_count,
            stream: self.stream,
        };
        CollectiveSpec {
            link: self.link,
            transfer_bytes: self.bytes,
            bytes_per_micro: self.bytes_per_micro,
            ..CollectiveSpec::all_reduce(group, self.bytes * u64::from(self.member_count) / 4)
        }
    }
}

pub(super) enum OperationKind {
    StepMark(Tag),
    Kernel { spec: &'static KernelSpec<'static>, shape: [u32; 2] },
    AllReduce(RingTransfer),
    Synchronization,
}

/// Times are nanoseconds from the start of the job.
pub(super) struct SimulatedOperation {
    pub kind: OperationKind,
    pub step: u32,
    pub launch_time: u64,
    /// The execution on the device, or the call of a synchronization.
    pub time_range: Range<u64>,
}

pub(super) struct RankRecording {
    pub rank: u32,
    /// The start of the job on the clock of its host.
    pub start_time: u64,
    /// The first step that is collected.
    pub first_step: u32,
    /// The nominal clock divided by the actual one.
    pub clock_divisor: f64,
    pub operations: Vec<SimulatedOperation>,
}

impl RankRecording {
    pub fn write_dump(&self, parent: &Path, setup: &DumpConfig) -> io::Result<PathBuf> {
        let mut setup = DumpConfig {
            rank: Some(self.rank),
            device_ids: vec![(self.rank % RANKS_PER_HOST) as u16],
            sort_by_time: true,
            ..setup.clone()
        };
        let host_name = format!("host-{}", self.rank / RANKS_PER_HOST);
        setup.info_overrides.insert("hostname".into(), host_name.into());
        let megahertz = f64::from(setup.hardware.core_megahertz) / self.clock_divisor;
        let mut dump = DumpWriter::create(parent, setup)?;
        if self.clock_divisor > 1.0 {
            dump.device().set_frequency("lpmFreqConv.data", megahertz as u32, self.start_time);
        }
        for operation in &self.operations {
            if operation.step >= self.first_step {
                self.write_operation(&mut dump, operation);
            }
        }
        dump.finish()
    }

    fn write_operation(&self, dump: &mut DumpWriter, operation: &SimulatedOperation) {
        let start = self.start_time + operation.time_range.start;
        let end = self.start_time + operation.time_range.end;
        let launch_time = self.start_time + operation.launch_time;
        dump.host.current_time = launch_time;
        match &operation.kind {
            &OperationKind::StepMark(tag) => {
                let task = dump.launch_step_mark(tag, COMPUTE_STREAM, launch_time);
                dump.run_step_mark(task, tag, NO_ID.into(), operation.step.into(), start);
            }
            OperationKind::Kernel { spec, shape } => {
                let inputs = &[create_tensor(TensorDataType(1), shape)];
                let kernel = KernelSpec { inputs, ..**spec };
                let task = dump.launch_kernel(&kernel, COMPUTE_STREAM, launch_time);
                dump.run_kernel(&kernel, task, start..end);
            }
            OperationKind::AllReduce(transfer) => {
                let collective = transfer.to_collective();
                let tasks = dump.launch_collective(&collective, launch_time..launch_time);
                dump.run_collective(&collective, &tasks, start..end);
            }
            OperationKind::Synchronization => {
                dump.host.write_api_call(
                    ReportLevel::ACL,
                    "aclrtSynchronizeDevice",
                    "",
                    start..end,
                );
            }
        }
    }
}
