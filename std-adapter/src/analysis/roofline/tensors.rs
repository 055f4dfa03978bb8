//! Parses the shapes, element types and layouts of a kernel.

use smallvec::SmallVec;

use crate::analysis::kernels::op_type::OpClass;
use crate::base::{StringId, Strings};
use crate::dataset::KernelDescription;

/// The name of an element type without `DT_`, its width in bits, and the cube unit's throughput on
/// it relative to FP16. A name also stands for the longer names that no earlier row has.
const DATA_TYPES: &[(&str, u8, Option<f64>)] = &[
    ("FLOAT16", 16, Some(1.0)),
    ("BF16", 16, Some(1.0)),
    ("FLOAT8", 8, Some(2.0)),
    ("HIFLOAT8", 8, Some(2.0)),
    ("FLOAT6_", 6, None),
    ("FLOAT4", 4, Some(4.0)),
    ("FLOAT64", 64, None),
    ("FLOAT", 32, Some(FP32_CUBE_SPEED)),
    ("INT8", 8, Some(2.0)),
    ("INT4", 4, Some(4.0)),
    ("INT16", 16, None),
    ("INT32", 32, None),
    ("INT64", 64, None),
    ("UINT8", 8, None),
    ("UINT16", 16, None),
    ("UINT32", 32, None),
    ("UINT64", 64, None),
    ("BOOL", 8, None),
    ("DOUBLE", 64, None),
    ("COMPLEX64", 64, None),
    ("COMPLEX128", 128, None),
];

/// The cube unit's throughput on FP32 relative to FP16. HF32 doubles it.
pub(super) const FP32_CUBE_SPEED: f64 = 0.25;

/// One input or output of a kernel.
pub(super) struct Tensor<'a> {
    /// Empty for a scalar and for an optional operand that is absent.
    pub dimensions: SmallVec<[u64; 6]>,
    pub bit_count: Option<u8>,
    pub cube_speed: Option<f64>,
    pub format: &'a str,
}

impl Tensor<'_> {
    pub fn count_elements(&self) -> f64 {
        multiply_dimensions(&self.dimensions)
    }

    /// Whether the last four dimensions are tiles. A shorter shape may have that label and be plain.
    pub fn is_tiled(&self) -> bool {
        self.format.ends_with("FRACTAL_NZ") && self.dimensions.len() >= 4
    }

    /// Returns the number of elements in one matrix of a batch.
    pub fn count_matrix_elements(&self) -> Option<f64> {
        let batch_rank = self.dimensions.len().checked_sub(if self.is_tiled() { 4 } else { 2 })?;
        Some(multiply_dimensions(&self.dimensions[batch_rank..]))
    }
}

pub(super) fn multiply_dimensions(dimensions: &[u64]) -> f64 {
    dimensions.iter().map(|&size| size as f64).product()
}

/// The operands of a kernel. A list is empty if it is not recorded or has an unknown dimension.
pub(crate) struct KernelTensors<'a> {
    pub(super) op_type: &'a str,
    pub(super) class: Option<OpClass>,
    pub(super) is_hf32: bool,
    pub(super) inputs: Vec<Tensor<'a>>,
    pub(super) outputs: Vec<Tensor<'a>>,
}

impl<'a> KernelTensors<'a> {
    pub fn new(kernel: &KernelDescription, op_type: &'a str, strings: &'a Strings) -> Self {
        let inputs = [kernel.input_shapes, kernel.input_data_types, kernel.input_formats];
        let outputs = [kernel.output_shapes, kernel.output_data_types, kernel.output_formats];
        Self {
            op_type,
            class: OpClass::from_op_type(op_type),
            is_hf32: kernel.is_hf32,
            inputs: parse_tensors(inputs, strings).unwrap_or_default(),
            outputs: parse_tensors(outputs, strings).unwrap_or_default(),
        }
    }
}

fn parse_tensors(
    [shapes, data_types, formats]: [Option<StringId>; 3],
    strings: &Strings,
) -> Option<Vec<Tensor<'_>>> {
    let shapes = strings.get(shapes)?.trim_matches('"');
    let mut data_types = strings.get(data_types).unwrap_or_default().split(';');
    let mut formats = strings.get(formats).unwrap_or_default().split(';');
    let mut tensors = Vec::new();
    for shape in shapes.split(';') {
        let sizes = shape.split_terminator(',').map(|size| size.trim().parse().ok());
        let type_name = data_types.next().unwrap_or_default().trim_start_matches("DT_");
        let data_type = DATA_TYPES.iter().find(|(name, ..)| type_name.starts_with(name));
        tensors.push(Tensor {
            dimensions: sizes.collect::<Option<_>>()?,
            bit_count: data_type.map(|&(_, bit_count, _)| bit_count),
            cube_speed: data_type.and_then(|&(.., cube_speed)| cube_speed),
            format: formats.next().unwrap_or_default(),
        });
    }
    Some(tensors)
}
