//! Records of the device's memory, bus and network samplers.
//!
//! A `micros` field counts microseconds from the start of collection. Layouts with the suffix `V2`
//! apply if `version` in `info.json` is `2.0`.

pub mod bus;
pub mod memory;
pub mod soc;

use crate::frame::Record;

layout! {
    /// One byte from a sampler whose output is lines of text.
    TextByte[1] {
        byte: u8,
    }
}

impl Record for TextByte {}
