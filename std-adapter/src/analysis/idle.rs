//! Attributes all idle time of a device: by cause, by gap size, by next kernel and by host activity.

use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use super::critical_path::LaunchKind;
use super::gaps::GapAnalyzer;
use super::host::HostActivity;
use super::totals::{NamedTotal, group_by_name};
use crate::base::parallel::map_ranges;
use crate::base::search::SearchCursor;
use crate::base::statistics::sum_durations;
use crate::base::strings::ABSENT;
use crate::base::{DurationStats, Map, StringId};

/// The least duration of each class of gaps.
const GAP_SIZES_NS: [i64; 6] = [0, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// The number of names that are kept in each list of a device. The rest is summed as [`OTHER`].
const MAX_NAME_COUNT: usize = 32;
const OTHER: &str = "(other)";

/// A delay is a pause from this duration if most of it has no record.
const MIN_UNRECORDED_PAUSE_NS: i64 = 1_000_000;
/// A delay is a pause from this duration whatever the host did.
const MIN_PAUSE_NS: i64 = 10_000_000;

/// Why a device was idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IdleCause {
    /// The host had not yet launched the next operation.
    LateLaunch,
    /// The same, for the first launch after the host had waited for the device.
    AfterSynchronization,
    /// The next operation was launched, and waited on the device.
    Queued,
    /// The next operation is part of a graph, whose executions are not linked to API calls.
    Graph,
    /// No operation follows, or it has no launch record.
    Unknown,
}

impl IdleCause {
    const ALL: [Self; 5] =
        [Self::LateLaunch, Self::AfterSynchronization, Self::Queued, Self::Graph, Self::Unknown];

    /// The display name.
    pub fn name(self) -> &'static str {
        ["late launches", "after synchronization", "queued", "in graphs", "unknown"][self as usize]
    }
}

/// The idle time of each cause. The sum is the idle time.
pub type IdleCauses = BTreeMap<IdleCause, i64>;

/// The gaps from `min_ns` up to the `min_ns` of the next class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GapSizeTotal {
    /// The least duration of the class.
    pub min_ns: i64,
    /// The durations of its gaps.
    #[serde(flatten)]
    pub time: DurationStats,
}

/// The idle time of one device. The field names are part of the serialized format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct IdleAttribution {
    pub causes_ns: IdleCauses,
    /// In the order of [`GAP_SIZES_NS`].
    by_gap_size: [DurationStats; GAP_SIZES_NS.len()],
    pub by_next_kernel: Vec<NamedTotal>,
    pub by_host_activity: Vec<NamedTotal>,
}

impl IdleAttribution {
    /// Attributes `idle_ns`, the idle time of the device of `analyzer`. Also returns the host's
    /// pauses.
    pub(super) fn from_gaps(analyzer: &GapAnalyzer<'_>, idle_ns: i64) -> (Self, Vec<Range<Nanos>>) {
        let chunks = map_ranges(analyzer.ranges.len(), |indices| {
            let mut totals = IdleTotals::default();
            let mut cursor = SearchCursor::default();
            for range in &analyzer.ranges[indices] {
                totals.add_gap(analyzer, range, &mut cursor);
            }
            totals
        });
        let mut causes_ns = IdleCauses::new();
        for cause in IdleCause::ALL {
            let cause_ns = match cause {
                IdleCause::Unknown => {
                    idle_ns.saturating_sub(sum_durations(causes_ns.values().copied()))
                }
                _ => sum_durations(chunks.iter().map(|chunk| chunk.causes_ns[cause as usize])),
            };
            if cause_ns != 0 || (cause <= IdleCause::Queued && analyzer.graph.has_launches()) {
                causes_ns.insert(cause, cause_ns);
            }
        }
        let mut by_gap_size = [DurationStats::default(); GAP_SIZES_NS.len()];
        for chunk in &chunks {
            add_gap_sizes(&mut by_gap_size, &chunk.by_gap_size);
        }
        let strings = analyzer.strings;
        let kernels = chunks.iter().flat_map(|chunk| &chunk.by_next_kernel);
        let activities = chunks.iter().flat_map(|chunk| &chunk.by_host_activity);
        let attribution = Self {
            causes_ns,
            by_gap_size,
            by_next_kernel: group_top_names(kernels.map(|(&(name, is_collective), &time)| {
                let name = strings.get(name).unwrap_or(ABSENT);
                (if is_collective { strip_execution_numbers(name) } else { name }, time)
            })),
            by_host_activity: group_top_names(
                activities.map(|(activity, &time)| (activity.get_name(strings), time)),
            ),
        };
        (attribution, chunks.into_iter().flat_map(|chunk| chunk.pauses).collect())
    }
}

/// Returns the classes of gaps that occur on any of `devices`.
pub(super) fn merge_gap_sizes<'a>(
    devices: impl Iterator<Item = &'a IdleAttribution>,
) -> Vec<GapSizeTotal> {
    let mut times = [DurationStats::default(); GAP_SIZES_NS.len()];
    for device in devices {
        add_gap_sizes(&mut times, &device.by_gap_size);
    }
    let classes = GAP_SIZES_NS.into_iter().zip(times).filter(|(_, time)| time.count > 0);
    classes.map(|(min_ns, time)| GapSizeTotal { min_ns, time }).collect()
}

fn add_gap_sizes(totals: &mut [DurationStats], times: &[DurationStats]) {
    for (total, &time) in totals.iter_mut().zip(times) {
        total.merge(time);
    }
}

/// Returns `hcom_allReduce` for `hcom_allReduce__586_0_1`.
fn strip_execution_numbers(name: &str) -> &str {
    name.trim_end_matches(|character: char| character == '_' || character.is_ascii_digit())
}

fn group_top_names<'a>(entries: impl Iterator<Item = (&'a str, DurationStats)>) -> Vec<NamedTotal> {
    let totals = group_by_name(entries);
    group_by_name(totals.iter().enumerate().map(|(index, total)| {
        (if index < MAX_NAME_COUNT { total.name.as_str() } else { OTHER }, total.time)
    }))
}

/// The totals of consecutive gaps.
#[derive(Default)]
struct IdleTotals {
    /// In the order of [`IdleCause::ALL`].
    causes_ns: [i64; IdleCause::ALL.len()],
    by_gap_size: [DurationStats; GAP_SIZES_NS.len()],
    /// By the name of the operation, and whether it is a collective.
    by_next_kernel: Map<(Option<StringId>, bool), DurationStats>,
    by_host_activity: Map<HostActivity, DurationStats>,
    pauses: Vec<Range<Nanos>>,
}

impl IdleTotals {
    fn add_gap(
        &mut self,
        analyzer: &GapAnalyzer<'_>,
        gap: &Range<Nanos>,
        cursor: &mut SearchCursor,
    ) {
        let duration_ns = gap.end.duration_since(gap.start);
        let time = DurationStats::from_duration(duration_ns);
        let size_index = GAP_SIZES_NS[1..].partition_point(|&min_ns| min_ns <= duration_ns);
        self.by_gap_size[size_index].merge(time);
        let index = analyzer.find_next_operation(gap, cursor);
        let next = analyzer.graph.nodes.get(index);
        let key = next.map_or((None, false), |node| (node.name, node.is_communication));
        self.by_next_kernel.entry(key).or_default().merge(time);
        match next {
            Some(node) if node.has_launch() => {
                let delay = analyzer.compute_host_delay(gap, index);
                let late_ns = delay.end.duration_since(delay.start);
                let cause = match node.follows_synchronization {
                    true => IdleCause::AfterSynchronization,
                    false => IdleCause::LateLaunch,
                };
                self.add_cause(cause, late_ns);
                self.add_cause(IdleCause::Queued, duration_ns - late_ns);
                if late_ns > 0 {
                    self.add_host_delay(analyzer, index, delay);
                }
            }
            Some(node) if node.launch_kind == LaunchKind::Graph => {
                self.add_cause(IdleCause::Graph, duration_ns);
            }
            _ => {}
        }
    }

    fn add_cause(&mut self, cause: IdleCause, duration_ns: i64) {
        let total_ns = &mut self.causes_ns[cause as usize];
        *total_ns = total_ns.saturating_add(duration_ns);
    }

    fn add_host_delay(&mut self, analyzer: &GapAnalyzer<'_>, index: usize, delay: Range<Nanos>) {
        let mut unrecorded_ns = 0i64;
        analyzer.attribute_delay(index, delay.clone(), &mut |activity, duration_ns| {
            let time = DurationStats::from_duration(duration_ns);
            self.by_host_activity.entry(activity).or_default().merge(time);
            if activity == HostActivity::Unrecorded {
                unrecorded_ns = unrecorded_ns.saturating_add(duration_ns);
            }
        });
        let late_ns = delay.end.duration_since(delay.start);
        let is_unrecorded = unrecorded_ns > late_ns / 2;
        if late_ns >= if is_unrecorded { MIN_UNRECORDED_PAUSE_NS } else { MIN_PAUSE_NS } {
            self.pauses.push(delay);
        }
    }
}
