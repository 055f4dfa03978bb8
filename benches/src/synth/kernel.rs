//! Complete kernels: API calls, operator information, logs and PMU records.

use std::ops::Range;

use ascprof_core::code::{ContextType, EngineType, ReportLevel, TensorDataType, TensorFormat};
use ascprof_core::pmu::PmuCounters;
use ascprof_core::record::host::TensorEntry;

use super::host::fill_slots;
use super::names::hash_fnv1a;
use super::pmu::{get_core_types, get_mix_subtask};
use super::{DumpWriter, SubmittedTask, TaskType};

/// An operator that runs as one task.
#[derive(Clone, Copy, Debug)]
pub struct KernelSpec<'a> {
    /// The operator's name.
    pub name: &'a str,
    /// The operator's type.
    pub op_type: &'a str,
    /// The ACL function that launches it. Empty in a graph.
    pub api_name: &'a str,
    /// The execution engine. On chips with unified cores, any core engine is written as `AI_CORE`.
    pub engine: EngineType,
    /// The number of blocks on the primary core type.
    pub block_count: u16,
    /// The number of blocks on the secondary core type for each primary block.
    pub block_ratio: u16,
    /// Whether HF32 is enabled.
    pub uses_hf32: bool,
    /// The input tensors: see [`create_tensor`].
    pub inputs: &'a [TensorEntry],
    /// The output tensors.
    pub outputs: &'a [TensorEntry],
    /// Overrides the generated counters of the primary core type.
    pub counters: Option<PmuCounters>,
    /// Overrides the generated counters of each block on the secondary core type.
    pub block_counters: Option<PmuCounters>,
}

impl<'a> KernelSpec<'a> {
    /// A kernel of 8 blocks on cube cores.
    pub const fn cube(name: &'a str, op_type: &'a str) -> Self {
        Self {
            name,
            op_type,
            api_name: "",
            engine: EngineType::AI_CORE,
            block_count: 8,
            block_ratio: 0,
            uses_hf32: false,
            inputs: &[],
            outputs: &[],
            counters: None,
            block_counters: None,
        }
    }

    /// A kernel of 8 blocks on vector cores.
    pub const fn vector(name: &'a str, op_type: &'a str) -> Self {
        Self { engine: EngineType::AI_VECTOR_CORE, ..Self::cube(name, op_type) }
    }

    /// A kernel of 8 blocks on cube cores and 16 on vector cores.
    pub const fn mix(name: &'a str, op_type: &'a str) -> Self {
        Self { engine: EngineType::MIX_AIC, block_ratio: 2, ..Self::cube(name, op_type) }
    }

    /// A kernel on the AI CPU.
    pub const fn ai_cpu(name: &'a str, op_type: &'a str) -> Self {
        Self { engine: EngineType::AI_CPU, block_count: 0, ..Self::cube(name, op_type) }
    }

    fn task_type(&self) -> TaskType {
        match self.engine {
            EngineType::AI_CPU => TaskType::AI_CPU,
            EngineType::AI_VECTOR_CORE => TaskType::VECTOR,
            EngineType::MIX_AIC => TaskType::MIX_AIC,
            EngineType::MIX_AIV => TaskType::MIX_AIV,
            _ => TaskType::CUBE,
        }
    }
}

/// Creates a tensor in the format `ND`. `shape` has up to eight dimensions.
pub fn create_tensor(data_type: TensorDataType, shape: &[u32]) -> TensorEntry {
    let mut tensor = TensorEntry {
        format: TensorFormat::ND.0.into(),
        data_type: data_type.0.into(),
        ..Default::default()
    };
    fill_slots(&mut tensor.dimensions, shape.iter().map(|&size| size.into()));
    tensor
}

impl DumpWriter {
    /// Launches and runs `kernel` on `stream`. The API calls take 3 µs and end 5 µs before the
    /// kernel starts, unless [`HostWriter::current_time`](super::HostWriter::current_time) is later than their start.
    pub fn add_kernel(
        &mut self,
        kernel: &KernelSpec<'_>,
        stream: u16,
        time_range: Range<u64>,
    ) -> SubmittedTask {
        let task = self.launch_kernel(kernel, stream, time_range.start);
        self.run_kernel(kernel, task, time_range);
        task
    }

    /// Writes the host records of [`DumpWriter::add_kernel`], for a kernel that runs at `start`.
    pub fn launch_kernel(
        &mut self,
        kernel: &KernelSpec<'_>,
        stream: u16,
        start: u64,
    ) -> SubmittedTask {
        let mut kernel = *kernel;
        if !self.setup.chip.has_split_cores && kernel.engine != EngineType::AI_CPU {
            kernel.engine = EngineType::AI_CORE;
            kernel.block_ratio = 0;
        }
        let host_time = self.host.reserve_call_time(3_000, start);
        let launch_range = host_time + 500..host_time + 2_500;
        let info_time = host_time + 510;
        let task =
            self.enqueue_task(kernel.task_type(), stream, kernel.name, host_time + 1_500, start);
        let has_context = self.get_mix_context(task).is_some();
        let host = &mut self.host;
        if self.setup.level > 0 {
            host.write_node_info(&kernel, info_time);
            host.write_tensor_info(kernel.name, kernel.inputs, kernel.outputs, info_time);
        }
        if has_context {
            host.write_context_ids(ReportLevel::NODE, kernel.name, &[0], info_time);
        }
        // Calls are recorded on return, so the inner call comes first.
        host.write_api_call(ReportLevel::NODE, "launch", kernel.name, launch_range);
        if !kernel.api_name.is_empty() {
            host.write_api_call(
                ReportLevel::ACL,
                kernel.api_name,
                "",
                host_time + 100..host_time + 2_900,
            );
        }
        task
    }

    /// Writes the device records of [`DumpWriter::add_kernel`]. Call it again to replay `task`. The context
    /// of a mix kernel spans `time_range`, and its task 40 ns more at each end.
    pub fn run_kernel(
        &mut self,
        kernel: &KernelSpec<'_>,
        task: SubmittedTask,
        time_range: Range<u64>,
    ) {
        match self.get_mix_context(task) {
            Some(kind) => {
                self.device().run_contexts(task, [(kind, time_range.clone())].into_iter())
            }
            None => self.device().run_task(task, time_range.clone()),
        }
        if self.setup.metrics.is_some() && task.task_type != TaskType::AI_CPU {
            self.write_kernel_counters(kernel, task, time_range);
        }
    }

    fn write_kernel_counters(
        &mut self,
        kernel: &KernelSpec<'_>,
        task: SubmittedTask,
        time_range: Range<u64>,
    ) {
        let has_context = self.get_mix_context(task).is_some();
        let device = self.device();
        let (primary_core, secondary_core) = get_core_types(task.task_type);
        let nanos = time_range.end.saturating_sub(time_range.start);
        let seed = hash_fnv1a(kernel.name);
        if get_mix_subtask(task.task_type).is_some() && kernel.block_ratio > 0 {
            let block_counters = kernel
                .block_counters
                .unwrap_or_else(|| device.generate_counters(secondary_core, 1, nanos, seed));
            let mut sum = PmuCounters::default();
            for block in 0..kernel.block_count {
                for sub_block in 0..kernel.block_ratio {
                    if has_context {
                        device.write_block_pmu(
                            task,
                            (block, sub_block),
                            &block_counters,
                            time_range.clone(),
                        );
                    } else {
                        sum.accumulate(&block_counters);
                    }
                }
            }
            if !has_context {
                device.write_secondary_pmu(task, &sum, time_range.clone());
            }
        }
        let counters = kernel.counters.unwrap_or_else(|| {
            device.generate_counters(primary_core, kernel.block_count.into(), nanos, seed)
        });
        device.write_primary_pmu(task, &counters, time_range);
    }

    /// Returns the context type of `task`, if it is a mix kernel on a chip with contexts.
    fn get_mix_context(&self, task: SubmittedTask) -> Option<ContextType> {
        if self.setup.chip.has_wide_ids() { None } else { get_mix_subtask(task.task_type) }
    }
}
