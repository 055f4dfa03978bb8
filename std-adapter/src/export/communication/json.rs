//! The objects of `communication.json` and `communication_matrix.json`.
//!
//! The files have one collective on each line, so their outer objects are written member by member.

use serde::{Serialize, Serializer};

use super::{format_group, round_ratio, to_megabytes, to_millis};
use crate::analysis::communication::CollectiveExecution;
use crate::dataset::{
    CommunicationStats, CommunicationTimes, LinkTraffic, TransitInfo, TransportTraffic,
    TransportType,
};

/// Serializes `value` to the end of `buffer`.
pub(crate) fn append_value(buffer: &mut Vec<u8>, value: impl Serialize) {
    // Writing to a `Vec` cannot fail, and every map key here is a string.
    let _ = serde_json::to_writer(buffer, &value);
}

/// Appends `prefix`, and then `key` as the key of an object member.
pub(crate) fn append_key(buffer: &mut Vec<u8>, prefix: &str, key: &str) {
    buffer.extend_from_slice(prefix.as_bytes());
    append_value(buffer, key);
    buffer.push(b':');
}

/// Returns `name@group`, the key of `execution` in the files.
pub(crate) fn format_execution_key(execution: &CollectiveExecution<'_>) -> String {
    [execution.name, &format_group(execution.group)].join("@")
}

/// Serializes the key-value pairs of an iterator as an object.
pub(super) struct MapJson<I>(pub I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for MapJson<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.clone())
    }
}

#[derive(Serialize)]
struct StatsJson<B> {
    #[serde(rename = "Communication Time Info")]
    times: TimesJson,
    #[serde(rename = "Communication Bandwidth Info")]
    traffic: B,
}

#[derive(Serialize)]
struct TimesJson {
    #[serde(rename = "Start Timestamp(us)", skip_serializing_if = "Option::is_none")]
    start_micros: Option<f64>,
    #[serde(rename = "Elapse Time(ms)")]
    elapsed_millis: f64,
    #[serde(rename = "Transit Time(ms)")]
    transit_millis: f64,
    #[serde(rename = "Wait Time(ms)")]
    wait_millis: f64,
    #[serde(rename = "Synchronization Time(ms)")]
    synchronization_millis: f64,
    #[serde(rename = "Idle Time(ms)")]
    idle_millis: f64,
    #[serde(rename = "Wait Time Ratio")]
    wait_ratio: f64,
    #[serde(rename = "Synchronization Time Ratio")]
    synchronization_ratio: f64,
}

impl TimesJson {
    fn new(start_micros: Option<f64>, times: &CommunicationTimes) -> Self {
        Self {
            start_micros,
            elapsed_millis: to_millis(times.elapsed),
            transit_millis: to_millis(times.transit),
            wait_millis: to_millis(times.wait),
            synchronization_millis: to_millis(times.synchronization),
            idle_millis: to_millis(times.idle()),
            wait_ratio: round_ratio(times.wait_ratio()),
            synchronization_ratio: round_ratio(times.synchronization_ratio()),
        }
    }
}

#[derive(Serialize)]
struct TransitJson {
    #[serde(rename = "Transit Size(MB)")]
    megabytes: f64,
    #[serde(rename = "Transit Time(ms)")]
    millis: f64,
    #[serde(rename = "Bandwidth(GB/s)")]
    bandwidth: f64,
}

impl From<TransitInfo> for TransitJson {
    fn from(transit: TransitInfo) -> Self {
        Self {
            megabytes: to_megabytes(transit.bytes),
            millis: to_millis(transit.duration_ns),
            bandwidth: round_ratio(transit.bandwidth()),
        }
    }
}

#[derive(Serialize)]
struct TrafficJson<D> {
    #[serde(flatten)]
    transit: TransitJson,
    #[serde(rename = "Large Packet Ratio")]
    large_packet_ratio: f64,
    #[serde(rename = "Size Distribution")]
    sizes: D,
}

/// The traffic in torch_npu's sum of a step.
#[derive(Serialize)]
struct StepTrafficJson<D> {
    #[serde(rename = "Transit Time(ms)")]
    millis: f64,
    #[serde(rename = "Transit Size(MB)")]
    megabytes: f64,
    #[serde(rename = "Size Distribution")]
    sizes: D,
}

#[derive(Serialize)]
struct LinkJson<'a> {
    #[serde(rename = "Transport Type")]
    transport_type: Option<&'static str>,
    #[serde(flatten)]
    transit: TransitJson,
    #[serde(rename = "Op Name", skip_serializing_if = "Option::is_none")]
    collective_name: Option<&'a str>,
}

/// Returns the times and traffic of a member of `communication.json`.
pub(crate) fn create_stats_json(start_micros: f64, stats: &CommunicationStats) -> impl Serialize {
    let members = iter_traffic(stats).map(|(transport_type, traffic)| {
        let value = TrafficJson {
            transit: traffic.transit.into(),
            large_packet_ratio: round_ratio(traffic.large_packet_ratio(transport_type)),
            sizes: create_size_distribution(traffic),
        };
        (transport_type.name(), value)
    });
    StatsJson { times: TimesJson::new(Some(start_micros), &stats.times), traffic: MapJson(members) }
}

/// Returns torch_npu's `Total Op Info`.
pub(super) fn create_step_total_json(total: &CommunicationStats) -> impl Serialize {
    let members = iter_traffic(total).map(|(transport_type, traffic)| {
        let value = StepTrafficJson {
            millis: to_millis(traffic.transit.duration_ns),
            megabytes: to_megabytes(traffic.transit.bytes),
            sizes: create_size_distribution(traffic),
        };
        (transport_type.name(), value)
    });
    StatsJson { times: TimesJson::new(None, &total.times), traffic: MapJson(members) }
}

/// Returns the links of a member of msprof's `communication_matrix.json`.
pub(crate) fn create_matrix_json(stats: &CommunicationStats) -> impl Serialize {
    MapJson(stats.routes.iter().map(|(&ranks, &link)| create_link_member(ranks, link, None)))
}

/// Returns the key and the value of one link of a matrix.
pub(super) fn create_link_member(
    (source_rank, destination_rank): (u32, u32),
    link: LinkTraffic,
    collective_name: Option<&str>,
) -> (String, impl Serialize) {
    let value = LinkJson {
        transport_type: link.transport_type.map(TransportType::name),
        transit: link.transit.into(),
        collective_name,
    };
    (format!("{source_rank}-{destination_rank}"), value)
}

/// Iterates over all transport types between ranks, including the unused ones.
fn iter_traffic(
    stats: &CommunicationStats,
) -> impl Iterator<Item = (TransportType, &TransportTraffic)> + Clone {
    static NO_TRAFFIC: TransportTraffic = TransportTraffic {
        transit: TransitInfo { bytes: 0, duration_ns: 0.0 },
        sizes: std::collections::BTreeMap::new(),
    };
    TransportType::BETWEEN_RANKS.into_iter().map(|transport_type| {
        (transport_type, stats.traffic.get(&transport_type).unwrap_or(&NO_TRAFFIC))
    })
}

/// Returns the count and time of the packets of each size.
fn create_size_distribution(traffic: &TransportTraffic) -> impl Serialize {
    MapJson(traffic.sizes.iter().map(|(&size_bytes, packets)| {
        (format_size_key(size_bytes), (packets.count, to_millis(packets.duration_ns)))
    }))
}

/// Formats megabytes as Python does, since readers compare these keys as text: 4 bytes are `4e-06`.
fn format_size_key(size_bytes: u64) -> String {
    format!("{:?}", to_megabytes(size_bytes)).replace("e-", "e-0")
}
