//! Bandwidth samples of PCIe, the unified bus and quality-of-service classes.

use zerocopy::little_endian::{U16, U32, U64};

use crate::frame::Record;

layout! {
    /// The statistics of the PCIe link (`pcie.data`).
    PcieRecord[96] {
        /// Nanoseconds since the device booted.
        uptime_nanos: U64,
        device_id: U32,
        /// The minimum, maximum and mean of seven quantities: transmitted posted, non-posted and
        /// completion traffic, non-posted request latency, and the same three kinds of received
        /// traffic. Traffic is in bytes per microsecond, and latency in nanoseconds.
        statistics: [[U32; 3]; 7],
    }
}

impl PcieRecord {
    /// The index of the latency in [`PcieRecord::statistics`].
    pub const LATENCY_INDEX: usize = 3;
    /// The initial value of a minimum, before any traffic.
    pub const INITIAL_MINIMUM: u32 = 0xf_ffff;

    /// Returns whether the record contains a measurement.
    #[inline]
    pub fn has_measurement(&self) -> bool {
        let [minimum, maximum, _] = self.statistics[0];
        minimum.get() <= maximum.get()
    }
}

impl Record for PcieRecord {}

layout! {
    /// The bandwidth of each class listed in `qosEvents` in `sample.json` (`qos.data`).
    QosRecord[64] {
        reserved: [U64; 2],
        time: U64,
        bandwidths: [U32; 10],
    }
}

impl Record for QosRecord {}

layout! {
    /// The bandwidth of one port of the unified bus, in MB/s (`ub.data`).
    UnifiedBusRecord[128] {
        reserved: U32,
        port_id: U16,
        reserved_2: U16,
        time_micros: U64,
        rx_bandwidth: U64,
        tx_bandwidth: U64,
        reserved_3: [U64; 12],
    }
}

impl Record for UnifiedBusRecord {}
