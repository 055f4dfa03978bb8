//! Groups the inputs under a directory into runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::summary::Summary;
use crate::base::components::label_components;

/// The ranks of one run collect within this time of each other, by their own clocks.
const MAX_RANK_GAP_NS: i64 = 600_000_000_000;

type Splitter = fn(&[&Summary]) -> Vec<usize>;

/// Each function labels the inputs of a group, and inputs with different labels are different runs.
const SPLITTERS: [Splitter; 5] =
    [split_by_world_size, split_by_time, split_by_directory, split_by_identity, split_by_work];

/// Returns the index of the run of each of `summaries`. Runs are in the order of their paths.
pub(super) fn label_runs(summaries: &[Summary]) -> Vec<usize> {
    let mut indices: Vec<_> = (0..summaries.len()).collect();
    indices.sort_by_key(|&index| get_sort_key(&summaries[index]));
    let mut runs = vec![indices];
    for splitter in SPLITTERS {
        for run in std::mem::take(&mut runs) {
            let inputs: Vec<_> = run.iter().map(|&index| &summaries[index]).collect();
            runs.extend(partition(&run, splitter(&inputs)));
        }
    }
    runs.sort_by_key(|run| get_sort_key(&summaries[run[0]]));
    let mut labels = vec![0; summaries.len()];
    for (label, run) in runs.iter().enumerate() {
        for &index in run {
            labels[index] = label;
        }
    }
    labels
}

fn get_sort_key(summary: &Summary) -> (&Path, &Summary) {
    (get_path(summary), summary)
}

fn partition<T: Copy>(inputs: &[T], labels: Vec<usize>) -> Vec<Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (&input, label) in inputs.iter().zip(labels) {
        groups.entry(label).or_default().push(input);
    }
    groups.into_values().collect()
}

fn get_path(summary: &Summary) -> &Path {
    Path::new(summary.devices.first().map_or("", |device| &device.origin.path))
}

/// What a run has only once.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity<'a> {
    Rank(u32),
    Device(Option<&'a str>, u16),
}

fn get_identity(summary: &Summary) -> Option<Identity<'_>> {
    let origin = &summary.devices.first()?.origin;
    Some(origin.rank.map_or(
        Identity::Device(summary.process.host_name.as_deref(), origin.device),
        Identity::Rank,
    ))
}

fn has_duplicates(inputs: &[&Summary]) -> bool {
    split_by_identity(inputs).contains(&1)
}

/// An input that records no world size joins the only one that others record.
fn split_by_world_size(inputs: &[&Summary]) -> Vec<usize> {
    let sizes: BTreeSet<_> = inputs.iter().filter_map(|input| input.process.world_size).collect();
    let sizes_or_zero = inputs
        .iter()
        .map(|input| input.process.world_size.filter(|_| sizes.len() > 1).unwrap_or(0));
    sizes_or_zero.map(|size| size as usize).collect()
}

/// Inputs without ranks, or with the same rank, are one run only if their times overlap.
fn split_by_time(inputs: &[&Summary]) -> Vec<usize> {
    let has_ranks =
        inputs.iter().all(|input| !matches!(get_identity(input), Some(Identity::Device(..))));
    let max_gap_ns = if has_ranks && !has_duplicates(inputs) { MAX_RANK_GAP_NS } else { 0 };
    let periods =
        inputs.iter().enumerate().filter_map(|(index, input)| Some((input.find_period()?, index)));
    let mut periods: Vec<_> = periods.collect();
    periods.sort_unstable();
    let mut labels = vec![0; inputs.len()];
    let mut label = 0;
    let mut run_end_ns = None::<i64>;
    for ((start_ns, end_ns), index) in periods {
        label += usize::from(
            run_end_ns.is_some_and(|run_end_ns| start_ns > run_end_ns.saturating_add(max_gap_ns)),
        );
        run_end_ns = run_end_ns.max(Some(end_ns));
        labels[index] = label;
    }
    labels
}

/// Simultaneous runs with the same ranks, such as the roles of reinforcement learning, are in
/// different directories. Uses the shortest paths that separate them.
fn split_by_directory(inputs: &[&Summary]) -> Vec<usize> {
    let max_depth = inputs.iter().map(|input| get_path(input).iter().count()).max().unwrap_or(0);
    for depth in 0..max_depth {
        let mut labels_by_prefix = BTreeMap::new();
        let mut labels = Vec::new();
        for input in inputs {
            let prefix: Vec<_> = get_path(input).iter().take(depth).collect();
            let next_label = labels_by_prefix.len();
            labels.push(*labels_by_prefix.entry(prefix).or_insert(next_label));
        }
        // A directory for each input separates nothing.
        if labels_by_prefix.len() == inputs.len() {
            break;
        }
        if !partition(inputs, labels.clone()).iter().any(|run| has_duplicates(run)) {
            return labels;
        }
    }
    vec![0; inputs.len()]
}

/// The n-th input of each rank belongs to the n-th run.
fn split_by_identity(inputs: &[&Summary]) -> Vec<usize> {
    let mut indices: Vec<_> = (0..inputs.len()).collect();
    indices.sort_by_cached_key(|&index| inputs[index].find_period());
    let mut counts = BTreeMap::new();
    let mut labels = vec![0; inputs.len()];
    for index in indices {
        if let Some(identity) = get_identity(inputs[index]) {
            labels[index] = *counts.entry(identity).and_modify(|count| *count += 1).or_insert(0);
        }
    }
    labels
}

/// Inputs that share no communicator and under half of their op types are different runs.
fn split_by_work(inputs: &[&Summary]) -> Vec<usize> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for (index, input) in inputs.iter().enumerate() {
        for id in input.devices.iter().flat_map(|device| device.arrivals.keys()) {
            members.entry(id).or_default().push(index);
        }
    }
    let components = label_components(inputs.len(), members.into_values());
    // The parallel groups of a job can differ in any way.
    if !components.contains(&1) || inputs.iter().all(|input| input.process.world_size.is_some()) {
        return vec![0; inputs.len()];
    }
    let mut run_op_types = Vec::new();
    let mut component_labels = Vec::new();
    for component in partition(inputs, components.clone()) {
        let devices = component.into_iter().flat_map(|input| &input.devices);
        let op_types: BTreeSet<_> = devices
            .flat_map(|device| &device.kernels)
            .map(|(key, _)| key.op_type_or_name())
            .collect();
        let label = run_op_types.iter().position(|other: &BTreeSet<_>| {
            2 * op_types.intersection(other).count() >= op_types.len().min(other.len())
        });
        component_labels.push(label.unwrap_or(run_op_types.len()));
        run_op_types.extend(label.is_none().then_some(op_types));
    }
    components.into_iter().map(|component| component_labels[component]).collect()
}

impl Summary {
    /// Returns the start and end of collection, or else of the operations.
    fn find_period(&self) -> Option<(i64, i64)> {
        let profiles = self.devices.iter().filter_map(|device| device.idle_profile.as_ref());
        let start_ns =
            profiles.clone().map(|profile| profile.start_ns).chain(self.process.start_ns).min()?;
        Some((start_ns, profiles.map(|profile| profile.end_ns).chain(self.process.end_ns).max()?))
    }
}
