//! Numeric codes on the wire, and the names that msprof prints for them.
//!
//! Codes are open newtypes, so an unknown value from a newer release is preserved and printed as a
//! number.

/// Declares a code type from `value "name" [CONSTANT]` entries. An entry has a constant if a
/// decoder compares against it.
macro_rules! codes {
    ($(#[$doc:meta])* $code:ident($repr:ty) { $($value:literal $name:literal $($constant:ident)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $code(pub $repr);

        impl $code {
            $($(#[doc = concat!("`", $name, "`")] pub const $constant: Self = Self($value);)?)*

            /// All known values and their names.
            pub const KNOWN: &[(Self, &str)] = &[$((Self($value), $name)),*];

            /// Returns msprof's name for this value, or `None` if the value is unknown.
            #[inline]
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($value => Some($name),)*
                    _ => None,
                }
            }
        }

        impl core::fmt::Display for $code {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(name),
                    None => self.0.fmt(f),
                }
            }
        }
    };
}

codes! {
    /// The software layer that reported a host record.
    ReportLevel(u16) {
        5000 "runtime" RUNTIME, 5500 "communication" HCCL, 10000 "node" NODE, 15000 "model" MODEL,
        20000 "acl" ACL, 20500 "msproftx" TX, 25000 "pta", 30000 "pytorch",
    }
}

codes! {
    /// The family of an ACL-level API call: the high 16 bits of its type id.
    AclFamily(u16) {
        1 "ACL_OP", 2 "ACL_MODEL", 3 "ACL_RTS", 4 "ACL_OTHERS", 5 "ACL_NN", 6 "ACL_ASCENDC",
        7 "HOST_HCCL", 9 "ACL_DVPP", 10 "ACL_GRAPH", 11 "ACL_ATB", 12 "HIXL",
    }
}

codes! {
    /// The execution engine of an operator, as reported by the host.
    EngineType(u32) {
        0 "AI_CORE" AI_CORE, 1 "AI_CPU" AI_CPU, 2 "AI_VECTOR_CORE" AI_VECTOR_CORE,
        3 "WRITE_BACK" WRITE_BACK, 4 "MIX_AIC" MIX_AIC, 5 "MIX_AIV" MIX_AIV, 6 "FFTS_PLUS" FFTS_PLUS,
        7 "DSA_SQE", 8 "DVPP", 9 "COMMUNICATION" COMMUNICATION, 10 "FUSION", 11 "INVALID" INVALID,
        256 "HCCL_AI_CPU" HCCL_AI_CPU,
    }
}

codes! {
    /// The type of a device task, in STARS numbering. Values from 64 do not occur in records: they
    /// represent types that only other schedulers have. See
    /// [`Chip::map_task_type`](crate::chip::Chip::map_task_type).
    SqeType(u8) {
        0 "AI_CORE" CORE, 1 "AI_CPU" AI_CPU, 2 "AIV_SQE" VECTOR, 3 "PLACE_HOLDER_SQE" PLACEHOLDER,
        4 "EVENT_RECORD_SQE" EVENT_RECORD, 5 "EVENT_WAIT_SQE" EVENT_WAIT,
        6 "NOTIFY_RECORD_SQE" NOTIFY_RECORD, 7 "NOTIFY_WAIT_SQE" NOTIFY_WAIT,
        8 "WRITE_VALUE_SQE" WRITE_VALUE, 9 "VQ6_SQE", 10 "TOF_SQE", 11 "SDMA_SQE" SDMA, 12 "VPC_SQE" VPC,
        13 "JPEGE_SQE" JPEG_ENCODE, 14 "JPEGD_SQE" JPEG_DECODE, 15 "DSA_SQE", 16 "ROCCE_SQE", 17 "PCIE_DMA_SQE",
        18 "HOST_CPU_SQE", 19 "CDQM_SQE", 20 "C_CORE_SQE",
        64 "Other" OTHER, 65 "FUSION" FUSION, 66 "AICPU_H" HOST_AI_CPU, 67 "AICPU_D" DEVICE_AI_CPU,
        68 "UBDMA" UB_DMA, 69 "ASYNCDMA" ASYNC_DMA, 70 "CMO_SQE" CACHE, 71 "CCU_SQE" CCU,
        72 "CONDITION_SQE" CONDITION, 73 "END_SQE" END,
    }
}

codes! {
    /// The type of one context of an FFTS+ task.
    ContextType(u8) {
        0 "AIC" CUBE, 1 "AIV" VECTOR, 3 "Notify Wait" NOTIFY_WAIT, 4 "Notify Record" NOTIFY_RECORD,
        5 "Write Value" WRITE_VALUE, 6 "MIX_AIC" MIX_AIC, 7 "MIX_AIV" MIX_AIV, 8 "SDMA" SDMA,
        9 "Data Context", 10 "Invalidate Data Context", 11 "Writeback Data Context", 12 "AI_CPU",
        13 "Load Context", 15 "DSA",
    }
}

codes! {
    /// The direction of a memory copy.
    CopyDirection(u16) {
        0 "host to host", 1 "host to device" HOST_TO_DEVICE, 2 "device to host", 3 "device to device",
        4 "managed memory", 5 "addr device to device", 6 "host to device ex", 7 "device to host ex",
        65535 "other" OTHER,
    }
}

codes! {
    /// The memory that a runtime call allocates or frees.
    MemoryKind(u32) { 0 "unknown", 1 "host", 2 "device", 3 "managed", }
}

codes! {
    /// What a runtime call does with a block of memory.
    AllocationOperation(u16) { 0 "allocate", 1 "free" FREE, }
}

codes! {
    /// The start or end of the lifetime of a stream, or of its use by a graph.
    LifetimeEvent(u16) { 0 "create", 1 "destroy", }
}

codes! {
    /// The kind of an mstx event.
    MstxEventKind(u32) { 0 "marker" MARK, 1 "push/pop", 2 "start/end" RANGE, 3 "marker_ex", }
}

codes! {
    /// The element type of an HCCL operator. Its numbering differs from that of [`TensorDataType`].
    HcclDataType(u16) {
        0 "INT8", 1 "INT16", 2 "INT32", 3 "FP16", 4 "FP32", 5 "INT64", 6 "UINT64", 7 "UINT8",
        8 "UINT16", 9 "UINT32", 10 "FP64", 11 "BFP16", 12 "INT128", 14 "HIF8", 15 "FP8E4M3",
        16 "FP8E5M2", 17 "FP8E8M0", 255 "RESERVED", 65534 "N/A" ABSENT, 65535 "INVALID_TYPE" INVALID,
    }
}

codes! {
    /// The link type of an HCCL task.
    HcclLinkType(u16) {
        0 "ON_CHIP" ON_CHIP, 1 "HCCS" HCCS, 2 "PCIE" PCIE, 3 "ROCE" ROCE, 4 "SIO" SIO,
        5 "HCCS_SW" HCCS_SW, 6 "STANDARD_ROCE" STANDARD_ROCE, 7 "UB" UB, 8 "UBoE" UBOE,
        255 "RESERVED", 65534 "N/A" ABSENT, 65535 "INVALID_TYPE" INVALID,
    }
}

codes! {
    /// The transport type of an HCCL task.
    HcclTransportType(u16) {
        0 "SDMA" SDMA, 1 "RDMA" RDMA, 2 "LOCAL" LOCAL, 3 "UB" UB, 4 "ROCE" ROCE, 255 "RESERVED",
        65534 "N/A" ABSENT, 65535 "INVALID_TYPE" INVALID,
    }
}

codes! {
    /// The payload type of an RDMA send.
    RdmaSendType(u16) {
        0 "RDMA_SEND_NOTIFY" NOTIFY, 1 "RDMA_SEND_PAYLOAD" PAYLOAD, 255 "RESERVED",
        65534 "N/A" ABSENT, 65535 "INVALID_TYPE" INVALID,
    }
}

codes! {
    /// The element type of a tensor. Values from 229 are MindSpore's.
    TensorDataType(u32) {
        0 "FLOAT" FLOAT, 1 "FLOAT16" FLOAT16, 2 "INT8", 3 "INT32", 4 "UINT8", 6 "INT16", 7 "UINT16",
        8 "UINT32", 9 "INT64", 10 "UINT64", 11 "DOUBLE", 12 "BOOL", 13 "STRING", 14 "DUAL_SUB_INT8",
        15 "DUAL_SUB_UINT8", 16 "COMPLEX64", 17 "COMPLEX128", 18 "QINT8", 19 "QINT16", 20 "QINT32",
        21 "QUINT8", 22 "QUINT16", 23 "RESOURCE", 24 "STRING_REF", 25 "DUAL", 26 "DT_VARIANT",
        27 "DT_BF16" BF16, 28 "DT_UNDEFINED", 29 "DT_INT4", 30 "DT_UINT1", 31 "DT_INT2", 32 "DT_UINT2",
        33 "DT_COMPLEX32", 34 "DT_HIFLOAT8", 35 "DT_FLOAT8_E5M2", 36 "DT_FLOAT8_E4M3FN",
        37 "DT_FLOAT8_E8M0", 38 "DT_FLOAT6_E3M2", 39 "DT_FLOAT6_E2M3", 40 "DT_FLOAT4_E2M1",
        41 "DT_FLOAT4_E1M2", 42 "DT_HIFLOAT4", 43 "DT_HIFLOAT4_SCALE", 44 "DT_MAX",
        229 "NUMBER_TYPE_BEGIN_", 230 "BOOL_", 231 "INT_",
        232 "INT8_", 233 "INT16_", 234 "INT32_", 235 "INT64_", 236 "UINT_", 237 "UINT8_",
        238 "UINT16_", 239 "UINT32_", 240 "UINT64_", 241 "FLOAT_", 242 "FLOAT16_", 243 "FLOAT32_",
        244 "FLOAT64_", 245 "COMPLEX_", 246 "NUMBER_TYPE_END_", 4294967295 "UNDEFINED",
    }
}

codes! {
    /// The memory layout of a tensor. Values from 200 to 221 are MindSpore's.
    TensorFormat(u32) {
        0 "NCHW", 1 "NHWC", 2 "ND" ND, 3 "NC1HWC0", 4 "FRACTAL_Z", 5 "NC1C0HWPAD", 6 "NHWC1C0",
        7 "FSR_NCHW", 8 "FRACTAL_DECONV", 9 "C1HWNC0", 10 "FRACTAL_DECONV_TRANSPOSE",
        11 "FRACTAL_DECONV_SP_STRIDE_TRANS", 12 "NC1HWC0_C04", 13 "FRACTAL_Z_C04", 14 "CHWN",
        15 "FRACTAL_DECONV_SP_STRIDE8_TRANS", 16 "HWCN", 17 "NC1KHKWHWC0", 18 "BN_WEIGHT",
        19 "FILTER_HWCK", 20 "HASHTABLE_LOOKUP_LOOKUPS", 21 "HASHTABLE_LOOKUP_KEYS",
        22 "HASHTABLE_LOOKUP_VALUE", 23 "HASHTABLE_LOOKUP_OUTPUT", 24 "HASHTABLE_LOOKUP_HITS",
        25 "C1HWNCoC0", 26 "MD", 27 "NDHWC", 28 "FRACTAL_ZZ", 29 "FRACTAL_NZ", 30 "NCDHW", 31 "DHWCN",
        32 "NDC1HWC0", 33 "FRACTAL_Z_3D", 34 "CN", 35 "NC", 36 "DHWNC", 37 "FRACTAL_Z_3D_TRANSPOSE",
        38 "FRACTAL_ZN_LSTM", 39 "FRACTAL_Z_G", 40 "RESERVED", 41 "ALL", 42 "NULL", 43 "ND_RNN_BIAS",
        44 "FRACTAL_ZN_RNN", 45 "NYUV", 46 "NYUV_A", 47 "NCL", 48 "FRACTAL_Z_WINO", 49 "C1HWC0",
        50 "FRACTAL_NZ_C0_16", 51 "FRACTAL_NZ_C0_32", 52 "FRACTAL_NZ_C0_2", 53 "FRACTAL_NZ_C0_4",
        54 "FRACTAL_NZ_C0_8", 55 "END", 200 "UNKNOWN_", 201 "DEFAULT_", 202 "NC1KHKWHWC0_", 203 "ND_",
        204 "NCHW_", 205 "NHWC_", 206 "HWCN_", 207 "NC1HWC0_", 208 "FRAC_Z_", 209 "C1HWNCOC0_",
        210 "FRAC_NZ_", 211 "NC1HWC0_C04_", 212 "FRACTAL_Z_C04_", 213 "NDHWC_", 214 "FRACTAL_ZN_LSTM_",
        215 "FRACTAL_ZN_RNN_", 216 "ND_RNN_BIAS_", 217 "NDC1HWC0_", 218 "NCDHW_", 219 "FRACTAL_Z_3D_",
        220 "DHWNC_", 221 "DHWCN_", 255 "MAX", 4294967295 "UNDEFINED" UNDEFINED,
    }
}
