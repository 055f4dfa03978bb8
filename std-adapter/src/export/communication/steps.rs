//! Groups collectives as torch_npu does: by step, with point-to-point transfers separate.

use std::collections::BTreeMap;

use super::{format_group, round_ratio};
use crate::analysis::communication::CollectiveExecution;
use crate::base::IndexMap;
use crate::dataset::{LinkTraffic, collective_name};
use crate::profile::View;
use crate::torch::TorchSelection;

/// torch_npu classifies a collective by the word that starts first in its name, so `reduceScatter`
/// is a `reduce`. Its readers expect that.
#[rustfmt::skip]
const OPERATION_WORDS: [&str; 10] = [
    "send", "reduce", "invalid", "broadcast", "allreduce", "receive", "allgather", "scatter",
    "alltoall", "batchsendrecv",
];

/// The collectives of one step.
pub(crate) struct StepCollectives<'p> {
    /// `step` followed by the step number, if there is one.
    pub(super) name: String,
    point_to_point: Vec<CollectiveExecution<'p>>,
    collectives: Vec<CollectiveExecution<'p>>,
}

impl<'p> StepCollectives<'p> {
    /// Groups the collectives of the first device that has any. Returns no steps at level 0.
    pub fn from_view(view: &View<'p>, selection: &TorchSelection) -> Vec<Self> {
        let device_index = view.devices().iter().position(|device| !device.hccl_tasks.is_empty());
        let Some(device_index) = device_index.filter(|_| !view.profile().dump().is_level_0())
        else {
            return Vec::new();
        };
        let mut steps: Vec<_> =
            selection.steps[device_index].iter().map(|step| Self::new(step.number)).collect();
        for execution in view.devices()[device_index].analysis().runs {
            let Some(step_index) = selection.find_step_index(device_index, execution.start) else {
                continue;
            };
            if collective_name::is_point_to_point(execution.name) {
                steps[step_index].point_to_point.push(execution);
            } else {
                steps[step_index].collectives.push(execution);
            }
        }
        steps
    }

    fn new(step_number: Option<u64>) -> Self {
        let name = step_number.map_or("step".into(), |number| format!("step{number}"));
        Self { name, point_to_point: Vec::new(), collectives: Vec::new() }
    }

    /// The name and the executions of each category.
    pub(super) fn categories(&self) -> [(&'static str, &[CollectiveExecution<'p>]); 2] {
        [("p2p", &self.point_to_point), ("collective", &self.collectives)]
    }
}

/// The traffic of one link in one representative execution, or in all executions.
#[derive(Clone, Copy)]
pub(super) struct LinkSample<'p> {
    pub ranks: (u32, u32),
    pub link: LinkTraffic,
    /// `None` for the sum of all executions.
    pub collective_name: Option<&'p str>,
}

impl LinkSample<'_> {
    fn rounded_bandwidth(&self) -> f64 {
        round_ratio(self.link.transit.bandwidth())
    }
}

/// The samples of each link, by `operation-statistic` and group name.
pub(super) type SampleMatrix<'p> = IndexMap<(String, String), Vec<LinkSample<'p>>>;

/// For each operation, group and link, selects the fastest execution, the median and the three
/// slowest, and adds the sum of all.
pub(super) fn build_sample_matrix<'p>(executions: &[CollectiveExecution<'p>]) -> SampleMatrix<'p> {
    let mut link_samples = BTreeMap::<_, Vec<LinkSample<'p>>>::new();
    for execution in executions {
        let operation = classify_operation(execution.name);
        for (&ranks, &link) in &execution.cost.routes {
            let sample = LinkSample { ranks, link, collective_name: Some(execution.name) };
            link_samples.entry((operation, execution.group, ranks)).or_default().push(sample);
        }
    }
    let mut matrix = SampleMatrix::default();
    for ((operation, group, ranks), mut samples) in link_samples {
        samples
            .sort_by(|left, right| right.rounded_bandwidth().total_cmp(&left.rounded_bandwidth()));
        let mut total = LinkSample { ranks, link: LinkTraffic::default(), collective_name: None };
        for sample in samples.iter().rev() {
            total.link += sample.link;
        }
        let statistics = [
            ("top1", samples.first()),
            ("middle", samples.get(samples.len() / 2)),
            ("bottom1", samples.last()),
            ("bottom2", samples.iter().nth_back(1)),
            ("bottom3", samples.iter().nth_back(2)),
            ("total", Some(&total)),
        ];
        for (statistic, sample) in statistics {
            let Some(&sample) = sample else { continue };
            let key = (format!("{operation}-{statistic}"), format_group(group));
            matrix.entry(key).or_default().push(sample);
        }
    }
    matrix
}

fn classify_operation(name: &str) -> &str {
    let lowercase_name = name.to_lowercase();
    let matches =
        OPERATION_WORDS.iter().filter_map(|&word| Some((lowercase_name.find(word)?, word)));
    match matches.min() {
        Some((_, word)) => word,
        None => name.split_once("__").map_or(name, |(prefix, _)| prefix),
    }
}
