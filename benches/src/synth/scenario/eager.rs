//! A PyTorch capture of eager operators, with a record of each kind for each operator.

use std::io;
use std::path::{Path, PathBuf};

use ascprof_core::record::torch::{OpRangeRecord, TorchRelease};

use crate::synth::torch::{RangeAttributes, TorchCaptureWriter};
use crate::synth::{DumpConfig, KernelSpec};

const MATMUL: KernelSpec<'_> = KernelSpec::cube("MatMul_1", "MatMul");

const OPERATOR_INTERVAL_NANOS: u64 = 300_000;

const RANGE_STRINGS: &[(u16, &str)] = &[
    (OpRangeRecord::DATA_TYPES_TAG, "float;float"),
    (OpRangeRecord::SHAPES_TAG, "2,3;3,4"),
    (OpRangeRecord::STACK_TAG, "a.py(1): f;b.py(2): g"),
    (OpRangeRecord::MODULES_TAG, "top(Net).Linear"),
];

/// One step of matrix products, in the layouts of a release of torch_npu.
#[derive(Clone, Copy, Debug)]
pub struct EagerScenario {
    /// The release whose layouts are written.
    pub release: TorchRelease,
    /// The number of operators. They alternate between two instances of a module.
    pub operator_count: u64,
}

impl EagerScenario {
    /// Writes the capture under `parent`, and returns its directory.
    pub fn write_capture(&self, parent: &Path, setup: DumpConfig) -> io::Result<PathBuf> {
        let mut capture = TorchCaptureWriter::create(parent, setup)?;
        capture.release = self.release;
        capture.dump.host.thread_id += 1;
        for index in 0..self.operator_count {
            write_operator(&mut capture, index);
        }
        let end = (self.operator_count + 1) * OPERATOR_INTERVAL_NANOS;
        capture.write_range("ProfilerStep#1", 50_000..end);
        capture.finish()
    }
}

fn write_operator(capture: &mut TorchCaptureWriter, index: u64) {
    let start = (index + 1) * OPERATOR_INTERVAL_NANOS;
    capture.write_python_call("a.py(1): f", start - 30_000..start - 20_000);
    let module = format!("Linear######{}", 4096 + index % 2);
    capture.write_python_call(&module, start - 10_000..start + 60_000);
    let attributes = RangeAttributes { tagged_strings: RANGE_STRINGS, ..Default::default() };
    capture.write_range_with_attributes("aten::mm", start..start + 50_000, attributes);
    let enqueue = start + 20_000..start + 30_000;
    capture.write_queue_request("aclnnMatmul", enqueue, start + 100_000..start + 150_000);
    capture.write_memory_event(0x1000, 2048, start + 5_000);
    capture.write_memory_event(0x1000, -2048, start + 70_000);
    capture.dump.host.current_time = start + 110_000;
    let task = capture.dump.launch_kernel(&MATMUL, 2, start + 118_000);
    capture.dump.run_kernel(&MATMUL, task, start + 200_000..start + 250_000);
}
