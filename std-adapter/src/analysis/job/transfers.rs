//! Measures the transfers that use their link badly.

use serde::{Deserialize, Serialize};

use super::trace::Execution;
use crate::dataset::{PacketStats, TransportType};

/// A smaller transfer is dominated by its latency.
const SMALL_RDMA_BYTES: u64 = 1_000_000;
const SMALL_SDMA_BYTES: u64 = 16_000_000;
/// SDMA moves data fastest in multiples of this size.
const SDMA_ALIGNMENT_BYTES: u64 = 512;
/// The bandwidth in GB/s that large HCCS transfers reach on an idle chip.
const TYPICAL_HCCS_BANDWIDTH: f64 = 18.0;
/// Large HCCS transfers that overlap kernels contend with them below this bandwidth.
const CONTENDED_HCCS_BANDWIDTH: f64 = 14.4;
/// A collective takes up to this long beyond its transfers even if no peer is late.
const COLLECTIVE_LATENCY_NS: f64 = 200e3;
/// HCCL's default timeout, after which RDMA retransmits.
const RETRANSMISSION_NS: f64 = 4e9;

/// A number of transfers, and the time that they lose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TransferLoss {
    pub count: u64,
    pub lost_ns: i64,
}

impl TransferLoss {
    fn add(&mut self, count: u64, lost_ns: f64) {
        self.count = self.count.saturating_add(count);
        self.lost_ns = self.lost_ns.saturating_add(lost_ns.max(0.0) as i64);
    }
}

/// The transfers of one or more devices. The field names are part of the serialized format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TransferStats {
    pub count: u64,
    pub small: TransferLoss,
    pub misaligned: TransferLoss,
    pub contended: TransferLoss,
    pub retransmitted: TransferLoss,
    /// The synchronizing collectives that take longer than their transfers, by their exposed excess.
    pub waiting: TransferLoss,
}

impl TransferStats {
    pub(super) fn add_execution(&mut self, execution: &Execution<'_>) {
        let Some(cost) = &execution.cost else { return };
        let transports = cost.traffic.iter().filter(|(_, traffic)| !traffic.sizes.is_empty());
        let transit_ns: f64 =
            transports.clone().map(|(_, traffic)| traffic.transit.duration_ns).sum();
        let excess_ns =
            execution.exposed_ns.unwrap_or(0) as f64 - transit_ns - COLLECTIVE_LATENCY_NS;
        if execution.collective_type.is_synchronizing() && transit_ns > 0.0 && excess_ns > 0.0 {
            self.waiting.add(1, excess_ns);
        }
        // Planes transfer in parallel, so their sum can exceed the duration.
        let parallelism = (transit_ns / execution.duration_ns.max(1) as f64).max(1.0);
        let is_overlapped =
            execution.exposed_ns.is_some_and(|exposed_ns| exposed_ns < execution.duration_ns / 2);
        for (&transport, traffic) in transports {
            for (&size_bytes, packets) in &traffic.sizes {
                self.add_packets(transport, size_bytes, packets, parallelism, is_overlapped);
            }
        }
    }

    fn add_packets(
        &mut self,
        transport: TransportType,
        size_bytes: u64,
        packets: &PacketStats,
        parallelism: f64,
        is_overlapped: bool,
    ) {
        let &PacketStats { count, duration_ns } = packets;
        let is_rdma = transport == TransportType::Rdma;
        let total_bytes = size_bytes as f64 * count as f64;
        let excess_ns = (duration_ns - total_bytes / TYPICAL_HCCS_BANDWIDTH) / parallelism;
        let is_small = size_bytes < if is_rdma { SMALL_RDMA_BYTES } else { SMALL_SDMA_BYTES };
        self.count = self.count.saturating_add(count);
        if is_rdma && duration_ns >= RETRANSMISSION_NS {
            self.retransmitted
                .add((duration_ns / RETRANSMISSION_NS) as u64, duration_ns / parallelism);
        } else if !is_rdma
            && size_bytes > SDMA_ALIGNMENT_BYTES
            && !size_bytes.is_multiple_of(SDMA_ALIGNMENT_BYTES)
        {
            self.misaligned.add(count, excess_ns);
        } else if is_small {
            self.small.add(count, excess_ns);
        } else if transport == TransportType::Hccs
            && is_overlapped
            && total_bytes < CONTENDED_HCCS_BANDWIDTH * duration_ns
        {
            self.contended.add(count, excess_ns);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        for (total, loss) in [
            (&mut self.small, other.small),
            (&mut self.misaligned, other.misaligned),
            (&mut self.contended, other.contended),
            (&mut self.retransmitted, other.retransmitted),
            (&mut self.waiting, other.waiting),
        ] {
            total.add(loss.count, loss.lost_ns as f64);
        }
    }
}
