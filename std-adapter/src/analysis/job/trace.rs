//! Records the collectives of one device in the compact form that is compared across ranks.

use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use super::CollectiveType;
use super::transfers::TransferStats;
use crate::analysis::communication::{CollectiveExecution, EXECUTIONS_PER_JOB, ExecutionSource};
use crate::analysis::reported::ReportedTimes;
use crate::base::parallel::{run_ordered, split_range};
use crate::base::search::SearchCursor;
use crate::base::span::CoverageIndex;
use crate::base::statistics::compute_ratio;
use crate::base::{DurationStats, Map, Strings};
use crate::dataset::{Activity, CommunicationStats, DeviceDataset, LinkTraffic, TransportType};

/// Further sizes of a communicator, as of all-to-alls that differ in each call, have no size.
const MAX_KIND_COUNT: usize = 64;
/// The bandwidth of a link is that of the collectives that send at least this much over it.
const MIN_LINK_BYTES: u64 = 1 << 20;

/// The trace of each communicator, by the decimal hash of its name or else the last digits of it.
pub(crate) type CommunicatorTraces = BTreeMap<String, CommunicatorTrace>;

/// One device's collectives in one communicator. The field names are part of the serialized format.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub(crate) struct CommunicatorTrace {
    /// The recorded number of members, or else the greatest rank of a transfer plus 1.
    pub(super) rank_count: Option<u32>,
    pub(super) kinds: Vec<KindTotal>,
    /// The ordinal in the name of the first synchronizing execution.
    pub(super) first_ordinal: u32,
    /// For each synchronizing execution in order of time, its index in `kinds`.
    pub(super) kind_indices: Vec<u8>,
    pub(super) durations_ns: Vec<i64>,
    /// Empty if the input has no start times.
    pub(super) ends_ns: Vec<i64>,
    pub(super) links: Vec<LinkTotal>,
}

/// The executions of one type and size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct KindTotal {
    pub collective_type: CollectiveType,
    pub size_bytes: Option<u64>,
    pub time: DurationStats,
    /// The part of the time in which no kernel ran, if kernels have start times.
    pub exposed_ns: Option<i64>,
    /// The times of the main plane, if its tasks were recorded.
    pub wait_ns: Option<i64>,
    pub transit_ns: Option<i64>,
}

/// The traffic of one collective type on one link.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct LinkTotal {
    pub key: LinkKey,
    pub bytes: u64,
    pub duration_ns: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct LinkKey {
    /// The source and destination rank within the communicator.
    pub ranks: (u32, u32),
    pub transport: TransportType,
    pub collective_type: CollectiveType,
}

impl Serialize for CommunicatorTrace {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for CommunicatorTrace {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum StoredTrace {
            /// Format 1: the name and duration of each synchronizing execution.
            Durations(Vec<(String, i64)>),
            Trace(#[serde(with = "CommunicatorTrace")] CommunicatorTrace),
        }
        Ok(match StoredTrace::deserialize(deserializer)? {
            StoredTrace::Trace(trace) => trace,
            StoredTrace::Durations(durations) => {
                let mut trace = Self::default();
                for (name, duration_ns) in &durations {
                    trace.add_execution(&Execution::new(
                        name,
                        CollectiveType::from_name(name),
                        *duration_ns,
                    ));
                }
                trace
            }
        })
    }
}

/// One execution of a collective, from whichever table has it.
pub(super) struct Execution<'a> {
    name: &'a str,
    pub collective_type: CollectiveType,
    pub duration_ns: i64,
    time_range: Option<Range<Nanos>>,
    group: Option<u64>,
    size_bytes: Option<u64>,
    rank_count: Option<u32>,
    pub exposed_ns: Option<i64>,
    pub cost: Option<CommunicationStats>,
}

impl<'a> Execution<'a> {
    fn new(name: &'a str, collective_type: CollectiveType, duration_ns: i64) -> Self {
        Self {
            name,
            collective_type,
            duration_ns: duration_ns.max(0),
            time_range: None,
            group: None,
            size_bytes: None,
            rank_count: None,
            exposed_ns: None,
            cost: None,
        }
    }

    /// `exposed_share` is the fraction of the device's communication that no kernel overlaps.
    fn from_measurement(measured: CollectiveExecution<'a>, exposed_share: Option<f64>) -> Self {
        let duration_ns = measured.cost.times.elapsed.round() as i64;
        Self {
            time_range: Some(measured.start..measured.start.saturating_add(duration_ns)),
            group: measured.group,
            exposed_ns: scale_duration(duration_ns, exposed_share),
            cost: Some(measured.cost),
            ..Self::new(measured.name, CollectiveType::from_name(measured.name), duration_ns)
        }
    }

    /// Returns a field of `{call}_{hash digits}_{ordinal}_{replay}`, counted from the end.
    fn get_name_field(&self, index: usize) -> Option<&'a str> {
        let field = self.name.rsplit('_').nth(index)?;
        field.bytes().all(|byte| byte.is_ascii_digit()).then_some(field)
    }
}

impl CommunicatorTrace {
    fn find_kind(&mut self, collective_type: CollectiveType, size_bytes: Option<u64>) -> usize {
        let key = (collective_type, size_bytes);
        match self.kinds.iter().position(|kind| (kind.collective_type, kind.size_bytes) == key) {
            Some(index) => index,
            None if size_bytes.is_some() && self.kinds.len() >= MAX_KIND_COUNT => {
                self.find_kind(collective_type, None)
            }
            None => {
                let time = DurationStats::default();
                self.kinds.push(KindTotal {
                    collective_type,
                    size_bytes,
                    time,
                    exposed_ns: None,
                    wait_ns: None,
                    transit_ns: None,
                });
                self.kinds.len() - 1
            }
        }
    }

    fn add_execution(&mut self, execution: &Execution<'_>) {
        let routes = execution.cost.iter().flat_map(|cost| cost.routes.keys());
        let rank_count =
            execution.rank_count.or_else(|| routes.filter_map(count_implied_ranks).max());
        self.rank_count = self.rank_count.max(rank_count);
        let kind_index = self.find_kind(execution.collective_type, execution.size_bytes);
        let kind = &mut self.kinds[kind_index];
        kind.time.merge(DurationStats::from_duration(execution.duration_ns));
        add_optional(&mut kind.exposed_ns, execution.exposed_ns);
        add_optional(
            &mut kind.wait_ns,
            execution.cost.as_ref().map(|cost| cost.times.wait.round() as i64),
        );
        add_optional(
            &mut kind.transit_ns,
            execution.cost.as_ref().map(|cost| cost.times.transit.round() as i64),
        );
        for (&ranks, traffic) in execution.cost.iter().flat_map(|cost| &cost.routes) {
            self.add_traffic(ranks, execution.collective_type, traffic);
        }
        if !execution.collective_type.is_synchronizing() {
            return;
        }
        if self.durations_ns.is_empty() {
            self.first_ordinal =
                execution.get_name_field(1).and_then(|text| text.parse().ok()).unwrap_or(0);
        }
        self.kind_indices.push(kind_index as u8);
        self.durations_ns.push(execution.duration_ns);
        self.ends_ns.extend(execution.time_range.as_ref().map(|range| range.end.0));
    }

    fn add_traffic(
        &mut self,
        ranks: (u32, u32),
        collective_type: CollectiveType,
        traffic: &LinkTraffic,
    ) {
        let transport = traffic.transport_type.unwrap_or(TransportType::Sdma);
        if ranks.0 == ranks.1
            || transport == TransportType::Local
            || traffic.transit.bytes < MIN_LINK_BYTES
        {
            return;
        }
        let key = LinkKey { ranks, transport, collective_type };
        let index = self.links.partition_point(|link| link.key < key);
        if self.links.get(index).is_none_or(|link| link.key != key) {
            self.links.insert(index, LinkTotal { key, bytes: 0, duration_ns: 0 });
        }
        let link = &mut self.links[index];
        link.bytes = link.bytes.saturating_add(traffic.transit.bytes);
        link.duration_ns =
            link.duration_ns.saturating_add(traffic.transit.duration_ns.round() as i64);
    }

    /// Returns the kind of the synchronizing execution at `index`.
    pub(super) fn get_kind(&self, index: usize) -> Option<&KindTotal> {
        self.kinds.get(usize::from(*self.kind_indices.get(index)?))
    }
}

fn scale_duration(duration_ns: i64, share: Option<f64>) -> Option<i64> {
    Some((share? * duration_ns as f64).round() as i64)
}

fn count_implied_ranks(&(source, destination): &(u32, u32)) -> Option<u32> {
    source.max(destination).checked_add(1)
}

pub(super) fn add_optional(total: &mut Option<i64>, value: Option<i64>) {
    if let Some(value) = value {
        *total = Some(total.unwrap_or(0).saturating_add(value));
    }
}

/// Records the collectives of `device`.
pub(crate) fn trace_collectives(
    device: &dyn DeviceDataset,
    strings: &Strings,
) -> (CommunicatorTraces, TransferStats) {
    let source = ExecutionSource::from_device(device);
    let mut traces = Map::<_, CommunicatorTrace>::default();
    let mut transfers = TransferStats::default();
    for_each_execution(device, strings, &source, |execution| {
        let digits = execution.get_name_field(2).filter(|_| execution.group.is_none());
        traces.entry((execution.group, digits)).or_default().add_execution(execution);
        transfers.add_execution(execution);
    });
    if matches!(source, ExecutionSource::Reported(_)) {
        for link in device.reported_links().unwrap_or_default().iter() {
            let trace = traces.entry((link.group, None)).or_default();
            trace.rank_count = trace.rank_count.max(count_implied_ranks(&link.ranks));
            trace.add_traffic(
                link.ranks,
                CollectiveType::from_name(&strings[link.op_type]),
                &link.traffic,
            );
        }
    }
    let named_traces = traces.into_iter().filter_map(|((group, digits), trace)| {
        Some((group.map(|hash| hash.to_string()).or(digits.map(String::from))?, trace))
    });
    (named_traces.collect(), transfers)
}

/// Joins the collectives of `device` with their measurements in `source`, and visits them in order.
/// Without collectives, the measurements are the executions.
fn for_each_execution<'a>(
    device: &dyn DeviceDataset,
    strings: &'a Strings,
    source: &ExecutionSource<'_>,
    mut visit_execution: impl FnMut(&Execution<'a>) + Send,
) {
    let exposed_share = ReportedTimes::from_device(device)
        .map(|times| compute_ratio(times.split.exposed_communication_ns, times.communication_ns));
    let Some(rows) = device.collectives() else {
        for index in 0..source.index_count() {
            if let Some(measured) = source.measure_execution(index, strings, &mut Vec::new()) {
                visit_execution(&Execution::from_measurement(measured, exposed_share));
            }
        }
        return;
    };
    let mut source_indices = Map::default();
    for index in 0..source.index_count() {
        let Some((name, group)) = source.get_key(index) else { continue };
        source_indices.insert((&strings[name], group), index);
        source_indices.insert((&strings[name], None), index);
    }
    let has_operations = device.operations().is_some();
    // Only a kernel table can have rounded start times.
    let has_times = has_operations || device.kernels().is_none();
    let computing = CoverageIndex::new(device.activity_ranges(Activity::Computing));
    let jobs: Vec<_> = split_range(rows.index_count(), EXECUTIONS_PER_JOB).collect();
    run_ordered(
        &jobs,
        |indices, (tasks, executions): &mut (Vec<_>, Vec<_>)| {
            executions.clear();
            let mut types = Map::default();
            let mut cursor = SearchCursor::default();
            for row in rows.iter_range(indices.clone()) {
                let name = &strings[row.name];
                let measured = source_indices
                    .get(&(name, row.group))
                    .and_then(|&index| source.measure_execution(index, strings, tasks));
                let collective_type = *types
                    .entry(row.op_type)
                    .or_insert_with(|| CollectiveType::from_name(&strings[row.op_type]));
                let exposed_ns = match has_operations {
                    true => Some(
                        row.duration_ns
                            - computing.measure_with_cursor(&row.time_range, &mut cursor),
                    ),
                    false => scale_duration(row.duration_ns, exposed_share),
                };
                executions.push(Execution {
                    exposed_ns: exposed_ns.map(|exposed_ns| exposed_ns.max(0)),
                    time_range: has_times.then_some(row.time_range),
                    group: row.group.or(measured.as_ref().and_then(|measured| measured.group)),
                    size_bytes: row.size_bytes,
                    rank_count: row.rank_count,
                    cost: measured.map(|measured| measured.cost),
                    ..Execution::new(name, collective_type, row.duration_ns)
                });
            }
        },
        |(_, executions)| executions.iter().for_each(&mut visit_execution),
    );
}
