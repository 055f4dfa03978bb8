//! Computes the times and traffic of one execution of a collective from its tasks.

use crate::dataset::{
    CollectiveTaskKind, CollectiveTaskRow, CommunicationStats, CommunicationTimes, LinkTraffic,
    PacketStats, TransitGroup, TransitInfo, TransportType, iter_transit_groups,
};

/// Measures the collective `name`. `tasks` must be sorted by start time, and are reordered.
pub(super) fn measure_collective(
    name: &str,
    tasks: &mut [CollectiveTaskRow],
    main_plane: Option<u32>,
) -> CommunicationStats {
    tasks.sort_by_key(|task| task.plane);
    let mut stats = CommunicationStats::default();
    for plane_tasks in tasks.chunk_by(|left, right| left.plane == right.plane) {
        let times = measure_plane(name, plane_tasks, &mut stats);
        if plane_tasks[0].plane == main_plane {
            stats.times = times;
        }
    }
    stats
}

/// Adds the traffic of the non-empty `plane_tasks` to `stats`, and returns their times.
fn measure_plane(
    name: &str,
    plane_tasks: &[CollectiveTaskRow],
    stats: &mut CommunicationStats,
) -> CommunicationTimes {
    let mut times = CommunicationTimes::default();
    let mut wait_before_transit_ns = None;
    let groups =
        iter_transit_groups(name, plane_tasks, |task| task.kind == CollectiveTaskKind::RdmaPayload);
    for TransitGroup { task_indices, payload_count } in groups {
        let tasks = &plane_tasks[task_indices];
        let duration_ns = tasks[tasks.len() - 1].end.since(tasks[0].start);
        let transport_type = match tasks[0].kind {
            CollectiveTaskKind::RdmaPayload => Some(TransportType::Rdma),
            CollectiveTaskKind::Copy(transport_type) => transport_type,
            CollectiveTaskKind::Wait => {
                times.wait += duration_ns;
                continue;
            }
            CollectiveTaskKind::Other => continue,
        };
        let sizes = tasks[..payload_count.max(1)].iter().map(|task| task.size_bytes);
        let transit = TransitInfo { bytes: sizes.fold(0, u64::saturating_add), duration_ns };
        if let Some(ranks) = tasks[0].ranks {
            *stats.routes.entry(ranks).or_default() += LinkTraffic { transport_type, transit };
        }
        if transport_type != Some(TransportType::Local) {
            add_traffic(stats, transport_type.unwrap_or(TransportType::Sdma), transit);
            times.transit += duration_ns;
            wait_before_transit_ns.get_or_insert(times.wait);
        }
    }
    let end = plane_tasks.iter().map(|task| task.end).max();
    times.elapsed = end.map_or(0.0, |end| end.since(plane_tasks[0].start));
    times.synchronization = wait_before_transit_ns.unwrap_or(times.wait);
    times
}

fn add_traffic(
    stats: &mut CommunicationStats,
    transport_type: TransportType,
    transit: TransitInfo,
) {
    let traffic = stats.traffic.entry(transport_type).or_default();
    traffic.transit += transit;
    *traffic.sizes.entry(transit.bytes).or_default() +=
        PacketStats { count: 1, duration_ns: transit.duration_ns };
    if !matches!(transport_type, TransportType::Rdma | TransportType::Sdma) {
        stats.traffic.entry(TransportType::Sdma).or_default().transit += transit;
    }
}
