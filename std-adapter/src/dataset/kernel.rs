//! The rows of kernels.

use ascprof_core::code::EngineType;
use serde::{Deserialize, Serialize};

use super::KernelCounters;
use crate::base::StringId;

/// One execution of a kernel. Its start time and launch are in its [`OperationRow`](super::OperationRow).
#[derive(Clone, Debug, Default)]
pub struct KernelRow {
    /// The properties that repeat in every execution.
    pub description: KernelDescription,
    /// The execution time.
    pub duration_ns: i64,
    /// What its PMU counters show, if it has valid ones.
    pub counters: Option<KernelCounters>,
}

/// The host's description of a kernel. A field is `None` if it was not recorded, never `N/A`.
///
/// A list has `;` between tensors, and a shape has `,` between dimensions. A list of shapes may be
/// in double quotes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct KernelDescription {
    /// The operator's name.
    pub name: Option<StringId>,
    /// The operator's type.
    pub op_type: Option<StringId>,
    /// The engine that executes it.
    pub engine: Option<EngineType>,
    /// The block count on the primary core type.
    pub block_count: Option<u32>,
    /// Whether it may use HF32.
    pub is_hf32: bool,
    /// The shapes of the inputs.
    pub input_shapes: Option<StringId>,
    /// The element types of the inputs.
    pub input_data_types: Option<StringId>,
    /// The layouts of the inputs.
    pub input_formats: Option<StringId>,
    /// The shapes of the outputs.
    pub output_shapes: Option<StringId>,
    /// The element types of the outputs.
    pub output_data_types: Option<StringId>,
    /// The layouts of the outputs.
    pub output_formats: Option<StringId>,
}

impl KernelDescription {
    /// Whether the kernel runs on the AI CPU, and not on the AI cores.
    pub fn is_ai_cpu(&self) -> bool {
        matches!(self.engine, Some(EngineType::AI_CPU | EngineType::HCCL_AI_CPU))
    }
}

/// An execution unit of an AI core, which runs in parallel with the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pipe {
    /// Multiplies matrices. msprof calls it `mac`.
    Cube,
    /// Performs vector arithmetic.
    Vector,
    /// Computes addresses and branches.
    Scalar,
    /// Moves data from L1 to the cube unit.
    Mte1,
    /// Loads from global memory.
    Mte2,
    /// Stores to global memory.
    Mte3,
    /// Moves results out of the cube unit.
    Fixpipe,
}

impl Pipe {
    /// Every pipe.
    pub const ALL: [Self; 7] =
        [Self::Cube, Self::Vector, Self::Scalar, Self::Mte1, Self::Mte2, Self::Mte3, Self::Fixpipe];

    /// The display name.
    pub fn name(self) -> &'static str {
        ["cube", "vector", "scalar", "MTE1", "MTE2", "MTE3", "fixpipe"][self as usize]
    }
}
