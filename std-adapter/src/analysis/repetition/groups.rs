//! Groups steps by their structure.

use std::cmp::Reverse;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::layers::find_layer;
use super::sequence::KernelSequence;
use crate::analysis::steps::{StepTiming, compute_median};
use crate::base::Strings;
use crate::base::search::SearchCursor;
use crate::base::statistics::{find_median, sum_durations};
use crate::dataset::DeviceDataset;

/// Further steps join the most similar group.
const MAX_GROUP_COUNT: usize = 8;
/// The similarity of the steps of a group.
const MIN_SIMILARITY: f64 = 0.9;
/// Steps with the same kernels are unlike if one computes this many times as long as the other.
const MAX_WORK_RATIO: i64 = 2;
/// A sequence within a layer is not the layer unless it repeats this often.
const MIN_INNER_LAYER_COUNT: usize = 5;
/// The most kernel names that a layer lists.
const MAX_LISTED_KERNEL_COUNT: usize = 256;

/// Steps that have the same structure, such as the prefill or the decode passes of a server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepGroup {
    /// The numbers of the steps.
    pub steps: Vec<u64>,
    /// Their median duration.
    pub median_ns: i64,
    /// The sum of their durations.
    pub total_ns: i64,
    /// Their median number of kernels.
    pub kernel_count: usize,
    /// The sequence whose repeats cover most of the first.
    pub layer: Option<RepeatedLayer>,
}

/// A sequence of kernels that repeats within a step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RepeatedLayer {
    /// The number of repeats in one step.
    pub count: usize,
    /// The number of kernels in one repeat.
    pub kernel_count: usize,
    /// The sum of their durations in the first repeat.
    pub kernel_ns: i64,
    /// The names of the first 256 of them. The first need not be the start of the model's layer.
    pub kernels: Vec<String>,
}

struct GroupBuilder {
    positions: Range<usize>,
    computing_ns: i64,
    step_numbers: Vec<u64>,
    durations_ns: Vec<i64>,
    kernel_counts: Vec<i64>,
}

impl GroupBuilder {
    fn compute_similarity(&self, sequence: &KernelSequence<'_>, other: &Self) -> f64 {
        let shorter_ns = self.computing_ns.min(other.computing_ns);
        if self.computing_ns.max(other.computing_ns) / MAX_WORK_RATIO > shorter_ns {
            return 0.0;
        }
        // Concurrent streams can move a kernel across each boundary of a step.
        let kernel_counts = [self.positions.len(), other.positions.len()];
        let moved_count = kernel_counts[0].min(kernel_counts[1]).min(2);
        let kernel_share = moved_count as f64 / kernel_counts[0].max(kernel_counts[1]) as f64;
        sequence.compute_similarity(&other.positions, &self.positions) + kernel_share
    }

    fn build(mut self, sequence: &KernelSequence<'_>) -> Option<StepGroup> {
        self.durations_ns.sort_unstable();
        Some(StepGroup {
            steps: self.step_numbers,
            median_ns: compute_median(&self.durations_ns),
            total_ns: sum_durations(self.durations_ns),
            kernel_count: find_median(&mut self.kernel_counts)? as usize,
            layer: describe_layer(sequence, &self.positions),
        })
    }
}

/// Groups `steps`, which are the measured steps of the model `model_id`. Returns the groups by
/// descending total time, or none if the kernels have no names or start times.
pub(crate) fn group_steps(
    device: &dyn DeviceDataset,
    strings: &Strings,
    model_id: u64,
    steps: &[StepTiming],
) -> Vec<StepGroup> {
    let sequence = KernelSequence::new(device.operations().unwrap_or_default(), strings);
    let rows = device.steps().unwrap_or_default();
    let mut builders = Vec::<GroupBuilder>::new();
    let mut previous_end = 0;
    let mut cursor = SearchCursor::default();
    for (row, step) in rows.iter().filter(|row| row.model_id == model_id).zip(steps) {
        let Some(split) = step.split else { continue };
        let start = sequence.find_position(row.time_range.start, &mut cursor).max(previous_end);
        previous_end = sequence.find_position(row.time_range.end, &mut cursor).max(start);
        if start == previous_end {
            continue;
        }
        let positions = start..previous_end;
        let single = GroupBuilder {
            positions,
            computing_ns: split.computing_ns,
            step_numbers: Vec::new(),
            durations_ns: Vec::new(),
            kernel_counts: Vec::new(),
        };
        let similarities =
            builders.iter().map(|builder| builder.compute_similarity(&sequence, &single));
        let nearest = similarities.enumerate().max_by(|left, right| left.1.total_cmp(&right.1));
        let index = match nearest {
            Some((index, similarity))
                if similarity >= MIN_SIMILARITY || builders.len() == MAX_GROUP_COUNT =>
            {
                index
            }
            _ => {
                builders.push(single);
                builders.len() - 1
            }
        };
        builders[index].step_numbers.push(step.number);
        builders[index].durations_ns.push(step.duration_ns);
        builders[index].kernel_counts.push((previous_end - start) as i64);
    }
    let mut groups: Vec<_> =
        builders.into_iter().filter_map(|builder| builder.build(&sequence)).collect();
    groups.sort_by_key(|group| Reverse(group.total_ns));
    groups
}

/// Returns the groups of the first device that has any. The ranks of a job run the same schedule.
pub(crate) fn merge_step_groups<'a>(
    mut devices: impl Iterator<Item = &'a [StepGroup]>,
) -> Vec<StepGroup> {
    devices.find(|groups| !groups.is_empty()).unwrap_or_default().to_vec()
}

fn describe_layer(
    sequence: &KernelSequence<'_>,
    positions: &Range<usize>,
) -> Option<RepeatedLayer> {
    let mut layer = find_layer(sequence, positions)?;
    // A step of several micro-batches repeats a whole pass.
    if let Some(inner) = find_layer(sequence, &layer.positions)
        && inner.count >= MIN_INNER_LAYER_COUNT
    {
        layer.count *= inner.count;
        layer.positions = inner.positions;
    }
    let symbols = sequence.symbols[layer.positions.clone()].iter().take(MAX_LISTED_KERNEL_COUNT);
    Some(RepeatedLayer {
        count: layer.count,
        kernel_count: layer.positions.len(),
        kernels: symbols.map(|&symbol| sequence.names[symbol as usize].into()).collect(),
        kernel_ns: sequence.sum_durations(layer.positions),
    })
}
