//! Reads `communication.json` and `communication_matrix.json`.
//!
//! msprof lists the entries at the top level, and torch_npu by step and category.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use ascprof_core::time::Nanos;
use serde::Deserialize;
use serde::de::{DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::contents::FileContents;
use super::csv::number::{Decimal, MICROSECOND_PLACES};
use super::load::RunLoader;
use super::operations::strip_collective_suffix;
use crate::base::Result;
use crate::base::damage::DamageCollector;
use crate::base::error::PathContext;
use crate::dataset::{
    CommunicationStats, CommunicationTimes, LinkTraffic, PacketStats, ReportedCollectiveRow,
    ReportedLinkRow, TransitInfo, TransportType,
};
use crate::input::InputPath;

/// The files have megabytes and milliseconds.
const UNIT: f64 = 1e6;

/// The keys under which torch_npu lists the entries of a step.
const CATEGORIES: [&str; 2] = ["p2p", "collective"];

#[derive(Deserialize)]
struct CollectiveEntry {
    #[serde(rename = "Communication Time Info")]
    times: TimeEntry,
    #[serde(rename = "Communication Bandwidth Info", default)]
    traffic: BTreeMap<String, TrafficEntry>,
}

#[derive(Deserialize)]
struct TimeEntry {
    #[serde(rename = "Start Timestamp(us)")]
    start: Option<Box<RawValue>>,
    #[serde(rename = "Elapse Time(ms)", alias = "Elapse time(ms)")]
    elapsed: f64,
    #[serde(rename = "Transit Time(ms)")]
    transit: f64,
    #[serde(rename = "Wait Time(ms)")]
    wait: f64,
    #[serde(rename = "Synchronization Time(ms)")]
    synchronization: f64,
}

/// The traffic of one transport type, or of one link.
#[derive(Deserialize)]
struct TrafficEntry {
    #[serde(rename = "Transport Type", default)]
    transport_type: String,
    #[serde(rename = "Transit Size(MB)")]
    size: f64,
    #[serde(rename = "Transit Time(ms)")]
    duration: f64,
    /// The count and the total duration of the packets of each size.
    #[serde(rename = "Size Distribution", default)]
    packets: BTreeMap<String, [f64; 2]>,
}

/// Parses the name of a transport type.
pub(super) fn parse_transport_type(name: &str) -> Option<TransportType> {
    let mut types = TransportType::BETWEEN_RANKS.into_iter().chain([TransportType::Local]);
    types.find(|transport_type| transport_type.name().eq_ignore_ascii_case(name))
}

/// Converts the elapsed, transit, wait and synchronization time from milliseconds.
pub(super) fn convert_times(milliseconds: [f64; 4]) -> CommunicationTimes {
    let [elapsed, transit, wait, synchronization] = milliseconds.map(|time| time * UNIT);
    CommunicationTimes { elapsed, transit, wait, synchronization }
}

pub(super) fn convert_transit(megabytes: f64, milliseconds: f64) -> TransitInfo {
    TransitInfo { bytes: (megabytes * UNIT).round() as u64, duration_ns: milliseconds * UNIT }
}

/// Sets the traffic of `transport_type`, unless it is unused. Each of `packets` is a size in
/// megabytes, a count and a duration in milliseconds.
pub(super) fn set_traffic(
    cost: &mut CommunicationStats,
    transport_type: &str,
    transit: TransitInfo,
    packets: impl IntoIterator<Item = [f64; 3]>,
) {
    let Some(transport_type) = parse_transport_type(transport_type) else { return };
    if transit == TransitInfo::default() {
        return;
    }
    let traffic = cost.traffic.entry(transport_type).or_default();
    traffic.transit = transit;
    for [megabytes, count, milliseconds] in packets {
        let TransitInfo { bytes, duration_ns } = convert_transit(megabytes, milliseconds);
        if count > 0.0 {
            traffic.sizes.insert(bytes, PacketStats { count: (count as u32).into(), duration_ns });
        }
    }
}

/// Returns the type in lower case if `name` is a total such as `allreduce-total`, or one execution.
/// torch_npu's samples of executions, such as `allreduce-top1`, have none.
pub(super) fn parse_link_op_type(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    if let Some(call_name) = strip_collective_suffix(&name) {
        let type_name = call_name.rsplit('/').next()?.trim_start_matches("hcom");
        return type_name.split(['_', '-']).find(|word| !word.is_empty()).map(String::from);
    }
    name.strip_suffix("-total").map(String::from)
}

/// Parses a key such as `step13`.
pub(super) fn parse_step_key(key: &str) -> Option<u64> {
    key.strip_prefix("step")?.parse().ok()
}

/// Whether the entry `name` sums other entries.
pub(super) fn is_total_entry(name: &str) -> bool {
    name.starts_with("Total ")
}

/// The location of an entry `NAME@GROUP`.
struct EntryKey<'a> {
    name: &'a str,
    group: Option<u64>,
    step: Option<u64>,
}

/// Passes each entry to `add_entry` as soon as it is parsed, so that those before an error are kept.
struct EntryVisitor<'a, E, F> {
    step: Option<u64>,
    add_entry: &'a mut F,
    entry_type: PhantomData<E>,
}

impl<'de, E: DeserializeOwned, F: FnMut(EntryKey<'_>, E)> DeserializeSeed<'de>
    for EntryVisitor<'_, E, F>
{
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(
        self,
        input: D,
    ) -> std::result::Result<(), D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de, E: DeserializeOwned, F: FnMut(EntryKey<'_>, E)> Visitor<'de> for EntryVisitor<'_, E, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object of steps or collectives")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let step = parse_step_key(&key).or(self.step);
            if key == "step" || step != self.step || CATEGORIES.contains(&key.as_str()) {
                let add_entry = &mut *self.add_entry;
                map.next_value_seed(EntryVisitor { step, add_entry, entry_type: PhantomData })?;
            } else if is_total_entry(&key) {
                map.next_value::<IgnoredAny>()?;
            } else {
                let (name, group) = key.rsplit_once('@').unwrap_or((&key, ""));
                let key = EntryKey { name, group: group.parse().ok(), step };
                (self.add_entry)(key, map.next_value()?);
            }
        }
        Ok(())
    }
}

fn read_entries<E: DeserializeOwned>(
    path: &InputPath,
    damage: &DamageCollector,
    mut add_entry: impl FnMut(EntryKey<'_>, E),
) -> Result<()> {
    let text = FileContents::read_text(path, damage)?;
    let visitor = EntryVisitor { step: None, add_entry: &mut add_entry, entry_type: PhantomData };
    visitor.deserialize(&mut serde_json::Deserializer::from_slice(&text)).with_path(path)
}

fn parse_start(number: &RawValue) -> Option<Nanos> {
    let microseconds = Decimal::parse(number.get().trim_matches('"').as_bytes(), b'.')?;
    microseconds.to_scaled_integer(MICROSECOND_PLACES).map(Nanos)
}

impl RunLoader {
    /// Reads `communication.json`.
    pub(super) fn read_communication(&mut self, path: &InputPath) -> Result<()> {
        let device_id = self.get_default_device_id(path);
        read_entries(path, &self.damage, |key, entry: CollectiveEntry| {
            let TimeEntry { start, elapsed, transit, wait, synchronization } = entry.times;
            let times = convert_times([elapsed, transit, wait, synchronization]);
            let mut cost = CommunicationStats { times, ..CommunicationStats::default() };
            for (name, traffic) in &entry.traffic {
                let packets = traffic.packets.iter().filter_map(|(size, &[count, duration])| {
                    Some([size.parse().ok()?, count, duration])
                });
                set_traffic(
                    &mut cost,
                    name,
                    convert_transit(traffic.size, traffic.duration),
                    packets,
                );
            }
            let name = self.dataset.strings.intern(key.name);
            let start = start.as_deref().and_then(parse_start).unwrap_or(Nanos(0));
            let row = ReportedCollectiveRow { name, group: key.group, step: key.step, start, cost };
            self.dataset.get_or_insert_device(device_id).reported_collectives.push(row);
        })
    }

    /// Reads `communication_matrix.json`.
    pub(super) fn read_communication_matrix(&mut self, path: &InputPath) -> Result<()> {
        let device_id = self.get_default_device_id(path);
        read_entries(path, &self.damage, |key, links: BTreeMap<String, TrafficEntry>| {
            let Some(op_type) = parse_link_op_type(key.name) else { return };
            let op_type = self.dataset.strings.intern(&op_type);
            for (link, entry) in links {
                let Some(ranks) = parse_ranks(&link) else { continue };
                let traffic = LinkTraffic {
                    transport_type: parse_transport_type(&entry.transport_type),
                    transit: convert_transit(entry.size, entry.duration),
                };
                let EntryKey { group, step, .. } = key;
                let row = ReportedLinkRow { op_type, group, step, ranks, traffic };
                self.dataset.get_or_insert_device(device_id).reported_links.push(row);
            }
        })
    }
}

/// Parses `SOURCE-DESTINATION`.
fn parse_ranks(link: &str) -> Option<(u32, u32)> {
    let (source, destination) = link.split_once('-')?;
    Some((source.parse().ok()?, destination.parse().ok()?))
}
