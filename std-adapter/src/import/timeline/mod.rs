//! Reads the JSON timelines of msprof and torch_npu.

mod json;
mod metadata;
mod packing;
mod rows;
mod tracks;

pub(crate) use self::rows::read_timeline;
pub(crate) use self::tracks::PackedTimeline;
