//! Computes the operations and bytes of one execution from its shapes.

use super::tensors::{KernelTensors, multiply_dimensions};
use crate::analysis::kernels::op_type::OpClass;

/// The ratio of the operations in attention's backward pass to those in its forward pass.
const ATTENTION_GRAD_FACTOR: f64 = 2.5;
/// The last dimension of attention's softmax statistics, whose shape is `[batch, heads, Sq, 8]`.
const STATISTICS_WIDTH: u64 = 8;
/// The size in bytes of which a matrix row must be a multiple to be loaded at full speed.
const ROW_ALIGNMENT_BYTES: u64 = 512;
/// The number of which attention's head size and lengths must be multiples to fill its tiles.
const ATTENTION_ALIGNMENT: u64 = 128;

/// Parts of the names of op types that access only some elements of their operands.
const PARTIAL_ACCESS_WORDS: [&str; 9] =
    ["Gather", "Scatter", "Index", "Slice", "Strided", "Embedding", "Cache", "Paged", "Grouped"];

pub(super) struct FlopFormula {
    class: OpClass,
    compute: fn(&KernelTensors<'_>) -> Option<f64>,
    /// Whether the true count depends on values or attributes that a profile lacks.
    pub is_estimate: bool,
}

const FORMULAS: &[FlopFormula] = &[
    FlopFormula { class: OpClass::MatMul, compute: count_matmul_flops, is_estimate: false },
    FlopFormula { class: OpClass::BatchMatMul, compute: count_matmul_flops, is_estimate: false },
    FlopFormula { class: OpClass::GroupedMatMul, compute: count_grouped_flops, is_estimate: true },
    FlopFormula { class: OpClass::Convolution, compute: count_conv_flops, is_estimate: true },
    FlopFormula { class: OpClass::Attention, compute: count_attention_flops, is_estimate: true },
    FlopFormula {
        class: OpClass::AttentionGrad,
        compute: count_attention_flops,
        is_estimate: true,
    },
];

impl KernelTensors<'_> {
    /// Returns the cube unit's operations, where a multiply-add counts as two, and their formula.
    pub(super) fn count_flops(&self) -> Option<(f64, &'static FlopFormula)> {
        let formula = FORMULAS.iter().find(|formula| Some(formula.class) == self.class)?;
        let flop_count = (formula.compute)(self)?;
        flop_count.is_normal().then_some((flop_count, formula))
    }

    /// Returns the size of all operands, unless the kernel accesses only part of one.
    pub(super) fn count_bytes(&self) -> Option<f64> {
        if self.inputs.is_empty()
            || matches!(self.class, Some(OpClass::Indexing | OpClass::CachedAttention))
            || PARTIAL_ACCESS_WORDS.iter().any(|word| self.op_type.contains(word))
        {
            return None;
        }
        let mut bit_count = 0.0;
        for tensor in self.inputs.iter().chain(&self.outputs) {
            if !tensor.dimensions.is_empty() {
                bit_count += tensor.count_elements() * f64::from(tensor.bit_count?);
            }
        }
        bit_count.is_normal().then_some(bit_count / 8.0)
    }

    /// Returns a dimension of a matrix multiplication or attention that does not fill its tiles.
    pub fn find_unaligned_dimension(&self) -> Option<u64> {
        match self.class? {
            OpClass::MatMul | OpClass::BatchMatMul => {
                self.inputs.iter().take(2).filter(|input| !input.is_tiled()).find_map(|input| {
                    let row_length = *input.dimensions.last()?;
                    let alignment = 8 * ROW_ALIGNMENT_BYTES / u64::from(input.bit_count?);
                    (row_length % alignment != 0).then_some(row_length)
                })
            }
            OpClass::Attention | OpClass::AttentionGrad => {
                let shape = AttentionShape::from_tensors(self)?;
                let sizes = [shape.head_size, shape.query_length, shape.key_length];
                sizes.into_iter().find(|size| size % ATTENTION_ALIGNMENT != 0)
            }
            _ => None,
        }
    }
}

/// 2 |C| K. The root gives K under any transposition and tiling of the operands.
fn count_matmul_flops(tensors: &KernelTensors<'_>) -> Option<f64> {
    let [left, right, ..] = &tensors.inputs[..] else { return None };
    let result = tensors.outputs.first()?;
    let operand_product = left.count_matrix_elements()? * right.count_matrix_elements()?;
    let inner_size = (operand_product / result.count_matrix_elements()?).sqrt();
    Some(2.0 * result.count_elements() * inner_size)
}

/// 2 T K N for an input `[T, K]` and weights `[E, K, N]`: each row meets one expert.
fn count_grouped_flops(tensors: &KernelTensors<'_>) -> Option<f64> {
    let [input, weights, ..] = &tensors.inputs[..] else { return None };
    let [row_count, _] = input.dimensions[..] else { return None };
    (weights.dimensions.len() > 2)
        .then_some(2.0 * row_count as f64 * weights.count_matrix_elements()?)
}

/// 2 |C| Cin kh kw / groups.
fn count_conv_flops(tensors: &KernelTensors<'_>) -> Option<f64> {
    let weights = tensors.inputs.get(1)?;
    let [first, second, third, fourth] = weights.dimensions[..] else { return None };
    let window_size = match weights.format.trim_start_matches("FORMAT_") {
        "FRACTAL_Z" => multiply_dimensions(&[first, fourth]),
        "NCHW" | "NHWC" => multiply_dimensions(&[second, third, fourth]),
        "HWCN" => multiply_dimensions(&[first, second, third]),
        _ => return None,
    };
    Some(2.0 * tensors.outputs.first()?.count_elements() * window_size)
}

/// 2 batch heads Sq Sk (Dq + Dv). A mask is taken to be causal, which halves that.
fn count_attention_flops(tensors: &KernelTensors<'_>) -> Option<f64> {
    let [query, key, value, options @ ..] = &tensors.inputs[..] else { return None };
    let shape = AttentionShape::from_tensors(tensors)?;
    let value_ratio = value.count_elements() / key.count_elements();
    let mut flop_count =
        2.0 * query.count_elements() * shape.key_length as f64 * (1.0 + value_ratio);
    if options.iter().any(|input| input.bit_count == Some(8) && input.dimensions.len() > 1) {
        flop_count /= 2.0;
    }
    if tensors.class == Some(OpClass::AttentionGrad) {
        flop_count *= ATTENTION_GRAD_FACTOR;
    }
    Some(flop_count)
}

struct AttentionShape {
    head_size: u64,
    query_length: u64,
    key_length: u64,
}

impl AttentionShape {
    /// Returns `None` for packed sequences, whose lengths are tensor values.
    fn from_tensors(tensors: &KernelTensors<'_>) -> Option<Self> {
        let [query, key, _, options @ ..] = &tensors.inputs[..] else { return None };
        // The statistics are an output of the forward pass and an input of the backward pass.
        let is_forward = tensors.class == Some(OpClass::Attention);
        let candidates = if is_forward { tensors.outputs.get(..1)? } else { options };
        let statistics = candidates.iter().find_map(|tensor| match tensor.dimensions[..] {
            [batch_size, head_count, length, STATISTICS_WIDTH] => {
                Some([batch_size, head_count, length])
            }
            _ => None,
        })?;
        let query_length = statistics[2];
        // The layout is not recorded. The key has its length on the axis of the query's length.
        let axes = query.dimensions.split_last()?.1.iter().zip(&key.dimensions);
        let key_lengths = axes.filter(|&(&size, _)| size == query_length).map(|(_, &size)| size);
        Some(Self {
            head_size: (query.count_elements() / multiply_dimensions(&statistics)) as u64,
            query_length,
            key_length: key_lengths.max()?,
        })
    }
}
