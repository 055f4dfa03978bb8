//! The sequences of kernels for which a fused operator exists.

use self::PatternElement::{Kept, Optional, Required};
use crate::analysis::kernels::op_type::OpClass::{self, *};

/// One kernel of a pattern, which may have any of the classes.
#[derive(Clone, Copy)]
pub(super) enum PatternElement {
    Required(&'static [OpClass]),
    Optional(&'static [OpClass]),
    /// Required, and still as long after the fusion.
    Kept(&'static [OpClass]),
}

impl PatternElement {
    #[inline]
    pub fn classes(self) -> &'static [OpClass] {
        let (Required(classes) | Optional(classes) | Kept(classes)) = self;
        classes
    }
}

pub(super) struct FusionPattern {
    pub name: &'static str,
    /// The fused operator.
    pub replacement: &'static str,
    /// The first is not optional. Kernels of [`AUXILIARY_CLASSES`] may precede each.
    pub elements: &'static [PatternElement],
}

/// The kernels that a framework inserts to prepare an operand, and that a fusion also removes.
pub(super) const AUXILIARY_CLASSES: &[OpClass] = &[Cast, Layout, Slice, Copy];

/// The classes of which a sequence outside the catalog consists.
pub(super) const FUSIBLE_CLASSES: &[OpClass] = &[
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
];

pub(super) const PATTERNS: &[FusionPattern] = &[
    FusionPattern {
        name: "LayerNorm",
        replacement: "torch.nn.functional.layer_norm",
        elements: &[
            Required(&[Mean]),
            Required(&[Sub]),
            Required(&[Power, Mul]),
            Required(&[Mean]),
            Required(&[Add]),
            Required(&[Root]),
            Required(&[Mul, Div]),
            Optional(&[Mul]),
            Optional(&[Add]),
        ],
    },
    FusionPattern {
        name: "RMSNorm",
        replacement: "torch_npu.npu_rms_norm",
        elements: &[
            Required(&[Power, Mul]),
            Required(&[Mean]),
            Required(&[Add]),
            Required(&[Root]),
            Required(&[Mul, Div]),
            Optional(&[Mul]),
        ],
    },
    FusionPattern {
        name: "Add and RMSNorm",
        replacement: "torch_npu.npu_add_rms_norm",
        elements: &[Required(&[Add]), Required(&[RmsNorm])],
    },
    FusionPattern {
        name: "rotary embedding",
        replacement: "torch_npu.npu_rotary_mul",
        elements: &[
            Required(&[Mul]),
            Required(&[Neg]),
            Required(&[Concat]),
            Required(&[Mul]),
            Required(&[Add]),
        ],
    },
    FusionPattern {
        name: "rotary embedding",
        replacement: "torch_npu.npu_rotary_mul",
        elements: &[
            Required(&[Neg]),
            Required(&[Concat]),
            Required(&[Mul]),
            Required(&[Mul]),
            Required(&[Add]),
        ],
    },
    FusionPattern {
        name: "SwiGLU",
        replacement: "torch_npu.npu_swiglu",
        elements: &[Required(&[Swish]), Kept(&[MatMul, BatchMatMul]), Required(&[Mul])],
    },
    FusionPattern {
        name: "SwiGLU",
        replacement: "torch_npu.npu_swiglu",
        elements: &[Required(&[Swish]), Required(&[Mul])],
    },
    FusionPattern {
        name: "GELU",
        replacement: "torch.nn.functional.gelu",
        elements: &[
            Required(&[Mul, Power]),
            Optional(&[Mul, Power]),
            Optional(&[Mul]),
            Required(&[Add]),
            Required(&[Mul]),
            Required(&[Tanh]),
            Required(&[Add]),
            Required(&[Mul]),
            Optional(&[Mul]),
        ],
    },
    FusionPattern {
        name: "GELU",
        replacement: "torch.nn.functional.gelu",
        elements: &[
            Required(&[Mul, Div]),
            Optional(&[Mul, Div]),
            Required(&[Erf]),
            Required(&[Add]),
            Required(&[Mul]),
            Optional(&[Mul]),
        ],
    },
    FusionPattern {
        name: "attention",
        replacement: "torch_npu.npu_fusion_attention",
        elements: &[
            Kept(&[BatchMatMul]),
            Optional(&[Mul, Div]),
            Optional(&[Add, Mask]),
            Required(&[Softmax]),
            Optional(&[Dropout]),
            Kept(&[BatchMatMul]),
        ],
    },
    FusionPattern {
        name: "masked softmax",
        replacement: "torch_npu.npu_scaled_masked_softmax",
        elements: &[Required(&[Mul, Div]), Required(&[Add, Mask]), Required(&[Softmax])],
    },
    FusionPattern {
        name: "softmax",
        replacement: "torch.softmax",
        elements: &[
            Required(&[Max]),
            Required(&[Sub]),
            Required(&[Exp]),
            Required(&[Sum]),
            Required(&[Div]),
        ],
    },
];
