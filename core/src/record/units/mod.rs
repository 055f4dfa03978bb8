//! Records of the units other than the AI cores: BIU, CCU, CPUs and DPU.

use zerocopy::little_endian::U32;

pub mod biu;
pub mod ccu;
pub mod cpu;
pub mod dpu;

layout! {
    /// A 32-bit word of a stream that has no larger fixed-size records.
    RawWord[4] {
        value: U32,
    }
}

impl crate::frame::Record for RawWord {}
