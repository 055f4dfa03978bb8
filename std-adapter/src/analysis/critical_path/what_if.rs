//! Estimates the run time and the step time after a change.

use std::ops::Range;

use ascprof_core::time::Nanos;
use serde::{Deserialize, Serialize};

use super::DependencyGraph;
use super::clock::SignedTime;
use super::replay::{Scenario, replay_graph};
use super::segments::{PathComposition, PathPart, trace_path};
use crate::base::Strings;
use crate::base::parallel::map_items;
use crate::base::search::SearchCursor;
use crate::base::span::{CoverageIndex, subtract_intervals};
use crate::base::statistics::{compute_mean, divide_duration, sum_durations};
use crate::dataset::{Activity, DeviceDataset};

/// The length of a run and of its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunTimes {
    /// The time from the start of the first operation to the end of the last.
    pub run_ns: i64,
    /// The mean duration of a step, if there are steps.
    pub step_ns: Option<i64>,
}

impl RunTimes {
    fn compute_mean(devices: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        Some(Self {
            run_ns: compute_mean(devices.clone().map(|times| times.run_ns))?,
            step_ns: compute_mean(devices.filter_map(|times| times.step_ns)),
        })
    }
}

/// The times if the kernels of one op type took half their time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpTypeEstimate {
    /// The op type.
    pub name: String,
    /// The estimated times.
    #[serde(flatten)]
    pub times: RunTimes,
}

/// The measured times, and the estimates after each change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WhatIf {
    /// The times without a change.
    pub measured: RunTimes,
    /// The times if the host took no time. `None` without launch records.
    pub host_never_late: Option<RunTimes>,
    /// The times if collectives took no time. `None` without collectives.
    pub collectives_free: Option<RunTimes>,
    /// The estimates for the op types with the most time, by ascending run time.
    pub twice_as_fast: Vec<OpTypeEstimate>,
}

impl WhatIf {
    /// Averages over `devices`. An estimate is kept only if every device has it.
    pub(crate) fn compute_mean(devices: &[&Self]) -> Option<Self> {
        let mut twice_as_fast = Vec::new();
        for OpTypeEstimate { name, .. } in &devices.first()?.twice_as_fast {
            let times = average_estimate(devices, |device| {
                Some(device.twice_as_fast.iter().find(|other| other.name == *name)?.times)
            });
            twice_as_fast.extend(times.map(|times| OpTypeEstimate { name: name.clone(), times }));
        }
        twice_as_fast.sort_by_key(|estimate| estimate.times);
        Some(Self {
            measured: average_estimate(devices, |device| Some(device.measured))?,
            host_never_late: average_estimate(devices, |device| device.host_never_late),
            collectives_free: average_estimate(devices, |device| device.collectives_free),
            twice_as_fast,
        })
    }
}

fn average_estimate(
    devices: &[&WhatIf],
    get_times: impl Fn(&WhatIf) -> Option<RunTimes>,
) -> Option<RunTimes> {
    let times: Option<Vec<_>> = devices.iter().map(|device| get_times(device)).collect();
    RunTimes::compute_mean(times?.into_iter())
}

/// The bounds of time ranges that may overlap.
struct SortedBounds {
    starts: Vec<Nanos>,
    ends: Vec<Nanos>,
    /// The total length of the ranges.
    total_ns: i64,
}

impl SortedBounds {
    fn from_ranges(ranges: &[Range<Nanos>]) -> Self {
        let lengths_ns = ranges.iter().map(|range| range.end.duration_since(range.start));
        let total_ns = sum_durations(lengths_ns);
        let (mut starts, mut ends): (Vec<_>, Vec<_>) =
            ranges.iter().map(|range| (range.start, range.end)).unzip();
        starts.sort_unstable();
        ends.sort_unstable();
        Self { starts, ends, total_ns }
    }

    /// Iterates over the bounds by time, each with -1 for a start and 1 for an end.
    fn iter(&self) -> impl Iterator<Item = (Nanos, i128)> {
        let mut starts = self.starts.iter().peekable();
        let mut ends = self.ends.iter().peekable();
        std::iter::from_fn(move || {
            match starts.next_if(|start| ends.peek().is_none_or(|end| start <= end)) {
                Some(&start) => Some((start, -1)),
                None => Some((*ends.next()?, 1)),
            }
        })
    }

    /// Returns the total length minus `saving_ns`. No change makes a run longer.
    fn compute_remainder(&self, saving_ns: i64) -> i64 {
        self.total_ns - saving_ns.clamp(0, self.total_ns)
    }
}

/// Replays the graph of one device, and measures its selected time and its steps.
pub(crate) struct WhatIfEstimator<'a> {
    graph: &'a DependencyGraph,
    /// The selected parts of the time from the first operation to the last.
    run: Vec<Range<Nanos>>,
    steps: SortedBounds,
    /// The advance of `run` and `steps` without a change, which is subtracted from each estimate.
    baseline_savings: [i64; 2],
}

impl<'a> WhatIfEstimator<'a> {
    /// The steps are those of the model `model_id`.
    pub fn new(
        graph: &'a DependencyGraph,
        device: &dyn DeviceDataset,
        model_id: Option<u64>,
    ) -> Self {
        let last_end = graph.nodes.iter().map(|node| node.end).max();
        let bounds = graph.nodes.first().zip(last_end).map(|(first, end)| first.start..end);
        let mut unselected = Vec::new();
        for range in device.activity_ranges(Activity::Free) {
            if !device.is_selected(Nanos(range.start.0.midpoint(range.end.0))) {
                unselected.push(range.clone());
            }
        }
        let mut steps = Vec::new();
        for step in device.steps().unwrap_or_default().iter() {
            let Range { start, end } = step.time_range;
            let is_selected =
                device.is_selected(start) && device.is_selected(end.saturating_sub(1));
            if Some(step.model_id) == model_id && is_selected {
                steps.push(start..end);
            }
        }
        let steps = SortedBounds::from_ranges(&steps);
        let run = subtract_intervals(bounds.as_slice(), &unselected);
        let mut estimator = Self { graph, run, steps, baseline_savings: [0; 2] };
        if !graph.backpressure.is_empty() {
            estimator.baseline_savings = estimator.compute_savings(Scenario::Unchanged);
        }
        estimator
    }

    /// Returns the selected time of each part of the critical path, if there are operations.
    pub fn measure_critical_path(&self) -> Option<PathComposition> {
        let run = CoverageIndex::new(&self.run);
        let mut parts_ns = [0i64; PathPart::ALL.len()];
        let mut cursor = SearchCursor::default();
        trace_path(self.graph, |part, _, range| {
            let total_ns = &mut parts_ns[part as usize];
            *total_ns = total_ns.saturating_add(run.measure_with_cursor(&range, &mut cursor));
        });
        let parts = PathPart::ALL.into_iter().zip(parts_ns);
        (!run.is_empty()).then(|| parts.filter(|&(_, total_ns)| total_ns > 0).collect())
    }

    /// Each of `op_types` has the names of its kernels. Returns `None` without operations.
    pub fn estimate_scenarios(
        &self,
        op_types: &[(String, Vec<&str>)],
        strings: &Strings,
    ) -> Option<WhatIf> {
        self.run.first()?;
        let has_collectives = self.graph.nodes.iter().any(|node| node.is_communication);
        let name_tables: Vec<_> =
            op_types.iter().map(|(_, names)| build_name_table(names, strings)).collect();
        let mut scenarios = vec![
            self.graph.has_launches().then_some(Scenario::HostNeverLate),
            has_collectives.then_some(Scenario::CollectivesFree),
        ];
        scenarios.extend(name_tables.iter().map(|table| Some(Scenario::TwiceAsFast(table))));
        let estimates = map_items(scenarios, |scenario| {
            Some(self.subtract_savings(self.compute_savings(scenario?)))
        });
        let named_estimates = op_types.iter().zip(estimates[2..].iter().flatten());
        Some(WhatIf {
            measured: self.subtract_savings([0; 2]),
            host_never_late: estimates[0],
            collectives_free: estimates[1],
            twice_as_fast: named_estimates
                .map(|((name, _), &times)| OpTypeEstimate { name: name.clone(), times })
                .collect(),
        })
    }

    /// Returns the time by which `scenario` shortens the run.
    pub fn estimate_saving(&self, scenario: Scenario<'_>) -> i64 {
        let saving_ns = self.measure_run_saving(scenario, &replay_graph(self.graph, scenario));
        saving_ns.max(0)
    }

    fn subtract_savings(&self, [run_saving_ns, step_saving_ns]: [i64; 2]) -> RunTimes {
        let step_count = self.steps.starts.len();
        let steps_ns = self.steps.compute_remainder(step_saving_ns);
        RunTimes {
            run_ns: SortedBounds::from_ranges(&self.run).compute_remainder(run_saving_ns),
            step_ns: (step_count > 0).then(|| divide_duration(steps_ns, step_count)),
        }
    }

    /// Returns the time by which `scenario` shortens `run`, and the sum of `steps`.
    fn compute_savings(&self, scenario: Scenario<'_>) -> [i64; 2] {
        let ends = replay_graph(self.graph, scenario);
        let step_saving_ns = self.sum_savings(&self.steps, scenario, &ends);
        [
            self.measure_run_saving(scenario, &ends),
            step_saving_ns.saturating_sub(self.baseline_savings[1]),
        ]
    }

    fn measure_run_saving(&self, scenario: Scenario<'_>, ends: &[Nanos]) -> i64 {
        let run = SortedBounds::from_ranges(&self.run);
        self.sum_savings(&run, scenario, ends).saturating_sub(self.baseline_savings[0])
    }

    /// Maps `bounds` to the replay in which the operations have `ends`, and returns the total time
    /// by which their ranges shrink.
    fn sum_savings(&self, bounds: &SortedBounds, scenario: Scenario<'_>, ends: &[Nanos]) -> i64 {
        let mut operations = self.graph.nodes.iter().zip(ends).peekable();
        // The measured and the replayed end of all operations that have started.
        let mut frontier = None::<(Nanos, Nanos)>;
        let mut saving_ns = 0i128;
        for (time, sign) in bounds.iter() {
            while let Some((node, &end)) = operations.next_if(|(node, _)| node.start < time) {
                let (measured, replayed) = frontier.unwrap_or((node.end, end));
                frontier = Some((measured.max(node.end), replayed.max(end)));
            }
            let next_start = operations.peek().map(|&(node, end)| {
                (node.start, end.saturating_sub(scenario.compute_duration(node)))
            });
            let replayed_time = match (frontier, next_start) {
                (Some(previous), Some(next)) if previous.0 < time => {
                    interpolate(previous, next, time)
                }
                // Only the host spends the time before the first operation and after the last.
                (Some((measured, replayed)), None) | (None, Some((measured, replayed)))
                    if matches!(scenario, Scenario::HostNeverLate)
                        && (frontier.is_none() || measured <= time) =>
                {
                    replayed
                }
                (Some((measured, replayed)), _) | (None, Some((measured, replayed))) => {
                    replayed.saturating_add(time.offset_from(measured))
                }
                (None, None) => time,
            };
            saving_ns += sign * i128::from(time.offset_from(replayed_time));
        }
        saving_ns.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

/// Maps `time` linearly. `previous` and `next` are each a measured time and its replayed time.
fn interpolate(previous: (Nanos, Nanos), next: (Nanos, Nanos), time: Nanos) -> Nanos {
    let elapsed_ns = i128::from(time.duration_since(previous.0));
    let replayed_ns = i128::from(next.1.duration_since(previous.1));
    let measured_ns = i128::from(next.0.duration_since(previous.0).max(1));
    previous.1.saturating_add((elapsed_ns * replayed_ns / measured_ns) as i64)
}

/// Returns a table that is true at the index of each of `names` in `strings`.
fn build_name_table(names: &[&str], strings: &Strings) -> Vec<bool> {
    let mut table = vec![false; strings.iter().len()];
    for id in names.iter().filter_map(|name| strings.find(name)) {
        table[id.index()] = true;
    }
    table
}
