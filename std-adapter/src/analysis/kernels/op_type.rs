//! Classifies op types, and finds the op type in the name of a kernel.

use std::sync::LazyLock;

use crate::base::Map;

/// A family of op types that the analyses treat alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OpClass {
    MatMul,
    BatchMatMul,
    GroupedMatMul,
    Convolution,
    Attention,
    AttentionGrad,
    /// Uses the cube unit, and has no formula.
    OtherCube,
    /// Uses the cube unit, and reads only part of a cache.
    CachedAttention,
    /// Only changes the order of the elements.
    Layout,
    /// Copies a contiguous tensor, or fills one.
    Copy,
    Slice,
    /// Accesses the elements that an index selects.
    Indexing,
    Concat,
    Cast,
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Power,
    Root,
    Exp,
    Erf,
    Tanh,
    Swish,
    Mask,
    Dropout,
    OtherElementwise,
    Mean,
    Sum,
    Max,
    Softmax,
    RmsNorm,
}

/// The op types of each class, separated by spaces.
const OP_CLASSES: &[(OpClass, &str)] = &[
    (OpClass::MatMul, "MatMul MatMulV2 MatMulV3 QuantBatchMatmulV3 WeightQuantBatchMatmulV2"),
    (OpClass::BatchMatMul, "BatchMatMul BatchMatMulV2 BatchMatMulV3"),
    (OpClass::GroupedMatMul, "GroupedMatmul"),
    (OpClass::Convolution, "Conv2D"),
    (OpClass::Attention, "FlashAttentionScore"),
    (OpClass::AttentionGrad, "FlashAttentionScoreGrad"),
    (OpClass::OtherCube, "Conv2DBackpropInput Conv2DBackpropFilter Conv2DTranspose Conv3D"),
    (OpClass::OtherCube, "DepthwiseConv2D PromptFlashAttention"),
    (OpClass::CachedAttention, "FusedInferAttentionScore IncreFlashAttention"),
    (OpClass::Layout, "Transpose TransposeD TransData TransDataRNN AsStrided ConfusionTransposeD"),
    (OpClass::Copy, "TensorMove BroadcastTo MemSet"),
    (OpClass::Slice, "Slice SliceD StridedSlice StridedSliceD Split SplitD SplitV SplitVD"),
    (OpClass::Indexing, "Gather GatherV2 GatherV3 GatherNd GatherElements Index IndexPutV2"),
    (OpClass::Indexing, "Scatter ScatterUpdate ScatterNdUpdate ScatterElements ViewCopy"),
    (OpClass::Concat, "Concat ConcatD ConcatV2 ConcatV2D Pack"),
    (OpClass::Cast, "Cast"),
    (OpClass::Add, "Add Adds AddV2 Axpy"),
    (OpClass::Sub, "Sub"),
    (OpClass::Mul, "Mul Muls"),
    (OpClass::Div, "Div RealDiv"),
    (OpClass::Neg, "Neg"),
    (OpClass::Power, "Pow Pows Power Square"),
    (OpClass::Root, "Rsqrt Sqrt"),
    (OpClass::Exp, "Exp"),
    (OpClass::Erf, "Erf"),
    (OpClass::Tanh, "Tanh"),
    (OpClass::Swish, "Swish Silu"),
    (OpClass::Mask, "MaskedFill Select SelectV2"),
    (OpClass::Dropout, "DropOutDoMask DropoutV3"),
    (OpClass::OtherElementwise, "Abs Addcdiv Addcmul ClipByValue ClipByValueV2 Cos Equal Gelu"),
    (OpClass::OtherElementwise, "GeluV2 Greater GreaterEqual LeakyRelu Lerp Less LessEqual Log"),
    (OpClass::OtherElementwise, "LogicalAnd LogicalNot LogicalOr Maximum Minimum NotEqual"),
    (OpClass::OtherElementwise, "Reciprocal Relu ReluGrad Sigmoid Sin"),
    (OpClass::Mean, "ReduceMean ReduceMeanD"),
    (OpClass::Sum, "ReduceSum ReduceSumD"),
    (OpClass::Max, "ReduceMax ReduceMaxD"),
    (OpClass::Softmax, "Softmax SoftmaxV2"),
    (OpClass::RmsNorm, "RmsNorm"),
];

static CLASSES_BY_OP_TYPE: LazyLock<Map<&str, OpClass>> = LazyLock::new(|| {
    let mut classes = Map::default();
    for &(class, op_types) in OP_CLASSES {
        classes.extend(op_types.split(' ').map(|op_type| (op_type, class)));
    }
    classes
});

impl OpClass {
    pub fn from_op_type(op_type: &str) -> Option<Self> {
        CLASSES_BY_OP_TYPE.get(op_type).copied()
    }

    pub fn uses_cube(self) -> bool {
        use OpClass::*;
        matches!(
            self,
            MatMul
                | BatchMatMul
                | GroupedMatMul
                | Convolution
                | Attention
                | AttentionGrad
                | OtherCube
                | CachedAttention
        )
    }
}

/// Returns the op type in `name`, if the name has one of the forms that CANN generates.
pub(crate) fn parse_op_type(name: &str) -> Option<&str> {
    // aclnn: `<API>_<implementation>_<type>`.
    if name.starts_with("aclnn") && name.matches('_').count() >= 2 {
        return name.rsplit('_').next().filter(|suffix| is_type_name(suffix));
    }
    // A binary kernel: `<type>_<hash or variant>_high_performance_<tiling key>`.
    if name.contains("_high_performance") || name.contains("_high_precision") {
        return name.split('_').next().filter(|prefix| is_type_name(prefix));
    }
    if name.ends_with("_MemSet") {
        return Some("MemSet");
    }
    // A graph node: a type and a counter, after a scope. Users choose such names too, so the type
    // must be a known one. It may itself end in a digit.
    let node = name.rsplit('/').next()?;
    let mut candidate = node.strip_prefix("trans_").unwrap_or(node).split("-op").next()?;
    while OpClass::from_op_type(candidate).is_none() {
        candidate = candidate.strip_suffix(|last: char| last.is_ascii_digit() || last == '_')?;
    }
    Some(candidate)
}

fn is_type_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::parse_op_type;

    #[test]
    fn parses_op_type_only_from_generated_names() {
        for (name, expected) in [
            ("aclnnMm_TransposeAiCore_Transpose", Some("Transpose")),
            ("Erfinv_0a1b2c_high_performance_210000000", Some("Erfinv")),
            ("Conv2D4", Some("Conv2D")),
            ("MatMulV217", Some("MatMulV2")),
            ("Conv2DBackpropFilter6_MemSet", Some("MemSet")),
            ("trans_TransData_12", Some("TransData")),
            ("Default/network/ReduceSum-op3", Some("ReduceSum")),
            ("aclnnAdd", None),
            ("aclnnAdd_kernel_7", None),
            ("div_kernel", None),
            ("AddCustom2", None),
            ("N/A", None),
            ("", None),
        ] {
            assert_eq!(parse_op_type(name), expected, "{name}");
        }
    }
}
