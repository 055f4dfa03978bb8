//! Samples of memory traffic, last-level cache traffic and memory usage.

use zerocopy::little_endian::{U32, U64};

use crate::frame::Record;

layout! {
    /// The event count of one HBM stack or LLC unit since its previous sample (`hbm.data`,
    /// `llc.data`).
    TrafficRecord[24] {
        time_micros: U64,
        event_count: U64,
        /// For HBM, 0 is a read and 1 a write. For the LLC, a PMU event code.
        event: U32,
        unit: U32,
    }
}

layout! {
    /// The version 2.0 layout of [`TrafficRecord`] in `hbm.data`.
    HbmRecordV2[32] {
        reserved: U64,
        event: U32,
        unit: U32,
        event_count: U64,
        /// Nanoseconds since the Unix epoch.
        time: U64,
    }
}

layout! {
    /// The version 2.0 layout of [`TrafficRecord`] in `llc.data`.
    LlcRecordV2[24] {
        reserved: U32,
        event_count: U32,
        event: U32,
        unit: U32,
        /// Nanoseconds since the Unix epoch.
        time: U64,
    }
}

layout! {
    /// The transfer count of one DDR controller since its previous sample (`ddr.data`).
    DdrRecord[20] {
        time_micros: U32,
        event_count: U32,
        /// 0 is a read and 1 a write.
        event: U32,
        unit: U32,
        /// The id of the counted bus master, or [`NO_ID`](crate::record::NO_ID) for all masters.
        master_id: U32,
    }
}

/// Implements [`Record`] for layouts without a magic number whose `event` and `unit` fit in 8 bits.
macro_rules! traffic_records {
    ($($name:ty),*) => {$(
        impl Record for $name {
            #[inline]
            fn has_valid_marker(&self) -> bool {
                self.event.get() | self.unit.get() <= 0xff
            }
        }
    )*};
}

traffic_records!(TrafficRecord, HbmRecordV2, LlcRecordV2, DdrRecord);

layout! {
    /// Memory usage in bytes (`npu_mem.data`, `npu_mem.app`).
    NpuMemoryRecord[32] {
        time_micros: U32,
        /// 0 is the application and 1 the whole device.
        scope: U32,
        /// Replaces `micros` in version 2.0.
        time_micros_v2: U64,
        ddr_bytes: U64,
        hbm_bytes: U64,
    }
}

impl Record for NpuMemoryRecord {
    #[inline]
    fn has_valid_marker(&self) -> bool {
        self.scope <= 1
    }
}

layout! {
    /// The bytes that one CANN module has reserved (`npu_module_mem.data`).
    ModuleMemoryRecord[24] {
        module_id: U32,
        reserved: U32,
        /// In host ticks, although the file is in the device directory.
        time: U64,
        reserved_bytes: U64,
    }
}

impl Record for ModuleMemoryRecord {
    #[inline]
    fn has_valid_marker(&self) -> bool {
        self.module_id <= 0xffff
    }
}
