//! The L2 cache counters of each kernel (`l2_cache.data`).

use zerocopy::little_endian::{U16, U64};

use crate::frame::Record;

layout! {
    /// The counters of one kernel, in the order of the events in `sample.json`.
    L2CacheRecord[72] {
        task_type: U16,
        stream_id: U16,
        task_id: U16,
        reserved: U16,
        event_counts: [U64; 8],
    }
}

impl Record for L2CacheRecord {}
