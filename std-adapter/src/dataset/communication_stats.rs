//! The times and traffic of collectives. Times are in nanoseconds.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::TransportType;
use crate::base::statistics::compute_bandwidth;

/// The times and traffic of one execution of a collective, or the sum of several.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CommunicationStats {
    /// The times of the main plane.
    pub times: CommunicationTimes,
    /// The traffic of all planes between ranks, for each transport type that was used.
    pub traffic: BTreeMap<TransportType, TransportTraffic>,
    /// The traffic of all planes by source and destination rank, including copies within a rank.
    pub routes: BTreeMap<(u32, u32), LinkTraffic>,
}

/// The time breakdown of a collective's main plane, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CommunicationTimes {
    /// The time from the start of the first task to the end of the last.
    pub elapsed: f64,
    /// The time spent transferring data between ranks.
    pub transit: f64,
    /// The time spent waiting for other ranks.
    pub wait: f64,
    /// The part of `wait` before the first transfer.
    pub synchronization: f64,
}

impl CommunicationTimes {
    /// `elapsed - transit - wait`.
    pub fn idle(&self) -> f64 {
        self.elapsed - self.transit - self.wait
    }

    /// `wait / (wait + transit)`.
    pub fn wait_ratio(&self) -> f64 {
        compute_fraction(self.wait, self.transit)
    }

    /// `synchronization / (synchronization + transit)`.
    pub fn synchronization_ratio(&self) -> f64 {
        compute_fraction(self.synchronization, self.transit)
    }
}

fn compute_fraction(part: f64, remainder: f64) -> f64 {
    if part > 0.0 { part / (part + remainder) } else { 0.0 }
}

/// The size and duration of transfers. Concurrent transfers each add their duration.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TransitInfo {
    /// The total size.
    pub bytes: u64,
    /// The total duration.
    pub duration_ns: f64,
}

impl TransitInfo {
    /// The bandwidth in GB/s.
    pub fn bandwidth(&self) -> f64 {
        compute_bandwidth(self.bytes, self.duration_ns)
    }
}

/// The traffic of one transport type.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TransportTraffic {
    /// The total.
    pub transit: TransitInfo,
    /// The packets by size in bytes. [`TransportType::Sdma`] lists only those of no other type.
    pub sizes: BTreeMap<u64, PacketStats>,
}

impl TransportTraffic {
    /// The fraction of packets that are large enough to use `transport_type` efficiently.
    pub fn large_packet_ratio(&self, transport_type: TransportType) -> f64 {
        let threshold_bytes = match transport_type {
            TransportType::Rdma => 500_000,
            TransportType::Hccs | TransportType::Pcie | TransportType::Sio => 32_000_000,
            TransportType::Sdma | TransportType::Local => u64::MAX,
        };
        let mut large_count = 0;
        let mut small_count = 0;
        for (&size_bytes, packets) in &self.sizes {
            if size_bytes > threshold_bytes {
                large_count += packets.count;
            } else {
                small_count += packets.count;
            }
        }
        compute_fraction(large_count as f64, small_count as f64)
    }
}

/// The packets of one size.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PacketStats {
    /// The number of packets.
    pub count: u64,
    /// Their total duration.
    pub duration_ns: f64,
}

/// The traffic from one rank to another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LinkTraffic {
    /// The transport type of the last transfer, if it is known.
    pub transport_type: Option<TransportType>,
    /// The total.
    pub transit: TransitInfo,
}

impl AddAssign for TransitInfo {
    fn add_assign(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.duration_ns += other.duration_ns;
    }
}

impl AddAssign for PacketStats {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.duration_ns += other.duration_ns;
    }
}

impl AddAssign for LinkTraffic {
    fn add_assign(&mut self, other: Self) {
        self.transport_type = other.transport_type;
        self.transit += other.transit;
    }
}

impl AddAssign<&Self> for CommunicationStats {
    fn add_assign(&mut self, other: &Self) {
        self.times.elapsed += other.times.elapsed;
        self.times.transit += other.times.transit;
        self.times.wait += other.times.wait;
        self.times.synchronization += other.times.synchronization;
        for (&transport_type, traffic) in &other.traffic {
            let total = self.traffic.entry(transport_type).or_default();
            total.transit += traffic.transit;
            // The sum for SDMA lists no sizes, since the list would be incomplete.
            if transport_type != TransportType::Sdma {
                for (&size_bytes, &packets) in &traffic.sizes {
                    *total.sizes.entry(size_bytes).or_default() += packets;
                }
            }
        }
        for (&ranks, &link) in &other.routes {
            *self.routes.entry(ranks).or_default() += link;
        }
    }
}
