//! Compares runs with a baseline.
//!
//! Each run is first normalized to one iteration on one device, with the baseline's mix of work:
//! by step if all runs have comparable steps, and otherwise by call. Every time keeps its standard
//! error, so that a change within the runs' own spread is no regression.

mod change;
mod estimate;
mod lists;
mod normalized;
mod per_call;
mod per_step;
mod ranks;

use std::path::Path;

use serde::{Serialize, Serializer};

pub use self::change::{MemoryChange, TimeChange};
use self::lists::{ALL_KERNELS, MEDIAN_STEP, RunPair};
use self::normalized::{Metric, NormalizedRun};
pub use self::ranks::RankChange;
use super::JobSummary;
use crate::base::{Error, Result, format_list};

/// The differences between two runs. Lists are sorted by descending absolute change.
///
/// Times are for one step or iteration on one device, so that captures of different lengths and
/// rank counts can be compared.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// Whether steps are compared. Otherwise calls are.
    pub per_step: bool,
    /// The number of steps or iterations of one device in the first run.
    pub before_iterations: f64,
    /// The same in the second run.
    pub after_iterations: f64,
    /// The median step, the time breakdown, and the sums of kernels and collectives, in that order.
    pub overall: Vec<TimeChange>,
    /// The ranks that slowed down more than the others.
    pub slower_ranks: Vec<RankChange>,
    /// The exposed communication of the other ranks, if it grew because they wait for those.
    pub waiting: Option<TimeChange>,
    /// The median step of each group that both runs have, in the baseline's order, if several.
    pub step_groups: Vec<TimeChange>,
    /// The steps whose numbers occur in both runs.
    pub steps: Vec<TimeChange>,
    /// Each op type.
    pub op_types: Vec<TimeChange>,
    /// Each collective type.
    pub collectives: Vec<TimeChange>,
    /// Each kernel and shape.
    pub kernels: Vec<TimeChange>,
    /// The idle time of each cause.
    pub idle_causes: Vec<TimeChange>,
    /// The self time of each API on the host.
    pub host_calls: Vec<TimeChange>,
    /// The device time of each torch operator.
    pub torch_ops: Vec<TimeChange>,
    /// The peaks of PyTorch's allocator.
    pub memory: Vec<MemoryChange>,
    /// The number of the first run's steps that are warm-up or have no counterpart.
    pub before_omitted_steps: usize,
    /// The same in the second run.
    pub after_omitted_steps: usize,
}

impl Diff {
    /// Compares the run `after` with the baseline `before`.
    pub fn between(before: &JobSummary, after: &JobSummary) -> Self {
        let (runs, per_step) = normalize_runs(&[before, after]);
        Self::from_runs([&runs[0], &runs[1]], per_step)
    }

    fn from_runs(runs: RunPair<'_, '_>, per_step: bool) -> Self {
        let (slower_ranks, waiting) = ranks::compare_ranks(runs);
        let [before_omitted_steps, after_omitted_steps] = runs.map(|run| {
            let compared_count = run.step_groups.iter().map(Vec::len).sum();
            if per_step { run.job.steps.len().saturating_sub(compared_count) } else { 0 }
        });
        Self {
            per_step,
            before_iterations: runs[0].iteration_count,
            after_iterations: runs[1].iteration_count,
            overall: lists::compare_overall_times(runs),
            slower_ranks,
            waiting,
            step_groups: lists::compare_step_groups(runs),
            steps: lists::compare_steps(runs),
            op_types: lists::compare_op_types(runs),
            collectives: lists::compare_totals(runs, |job| {
                let totals = job.collectives.iter();
                Some(
                    totals
                        .map(|total| (&*total.name, total.time.total_ns, total.time.count))
                        .collect(),
                )
            }),
            kernels: lists::compare_kernels(runs),
            idle_causes: lists::compare_idle_causes(runs),
            host_calls: lists::compare_totals(runs, |job| {
                let calls = job.host.as_ref().filter(|host| !host.calls.is_empty())?.calls.iter();
                Some(calls.map(|call| (&*call.name, call.self_ns, call.time.count)).collect())
            }),
            torch_ops: lists::compare_totals(runs, |job| {
                let operators = job.torch.as_ref()?.operators.iter();
                Some(operators.map(|total| (&*total.name, total.total_ns, total.count)).collect())
            }),
            memory: lists::compare_memory(runs),
            before_omitted_steps,
            after_omitted_steps,
        }
    }

    /// Returns the changes whose [growth](TimeChange::gated_growth) exceeds the fraction
    /// `threshold` and the runs' own spread, among the median steps, the idle time, the sum of all
    /// kernels, the slower ranks, and the op types and kernels of both runs that added at least 1%
    /// to that sum. Returns `None` unless both runs have steps or both have kernels.
    pub fn find_regressions(&self, threshold: f64) -> Option<Vec<&TimeChange>> {
        self.overall.iter().find(|change| {
            [MEDIAN_STEP, ALL_KERNELS].contains(&change.name.as_str()) && change.growth.is_some()
        })?;
        let rank_times = self.slower_ranks.iter().map(|rank| &rank.time);
        let details = [&self.step_groups, &self.op_types, &self.kernels].into_iter().flatten();
        let candidates = self.overall.iter().chain(rank_times).chain(details);
        let regressions = candidates
            .filter(|change| change.gated_growth().is_some_and(|growth| growth > threshold));
        Some(regressions.collect())
    }
}

/// Normalizes each of `jobs` to the first. Also returns whether that is by step.
fn normalize_runs<'a>(jobs: &[&'a JobSummary]) -> (Vec<NormalizedRun<'a>>, bool) {
    let call_runs = per_call::normalize_calls(jobs);
    let Some(mut runs) = per_step::normalize_steps(jobs) else { return (call_runs, false) };
    // A kernel that all runs have, and none has in a compared step, is compared by call.
    for kernel in jobs.iter().take(1).flat_map(|baseline| &baseline.kernels) {
        let metric = Metric::Kernel(&kernel.key);
        if runs.iter().all(|run| !run.mean.contains_key(&metric))
            && call_runs.iter().all(|run| run.mean.contains_key(&metric))
        {
            for (run, call_run) in runs.iter_mut().zip(&call_runs) {
                run.mean.insert(metric, call_run.mean[&metric]);
            }
        }
    }
    (runs, true)
}

/// Two or more runs, each compared with the first on the same basis.
///
/// With two runs it is serialized as their [`Diff`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunComparison {
    /// The path of each run.
    pub paths: Vec<String>,
    /// The comparison of each later run with the first.
    pub diffs: Vec<Diff>,
}

impl RunComparison {
    /// Compares the `runs`, which are the path and the summary of each, with the first.
    ///
    /// # Errors
    ///
    /// Fails if a summary is of several runs.
    pub fn new(runs: &[(&Path, &JobSummary)]) -> Result<Self> {
        for (path, job) in runs {
            check_single_run(path, job)?;
        }
        let jobs: Vec<_> = runs.iter().map(|&(_, job)| job).collect();
        let (normalized, per_step) = normalize_runs(&jobs);
        let later_runs = normalized.iter().skip(1);
        Ok(Self {
            paths: runs.iter().map(|(path, _)| path.display().to_string()).collect(),
            diffs: later_runs.map(|run| Diff::from_runs([&normalized[0], run], per_step)).collect(),
        })
    }

    /// Returns the result of [`Diff::find_regressions`] for each of [`Self::diffs`].
    ///
    /// # Errors
    ///
    /// Fails if a run has nothing to compare with the first.
    pub fn find_regressions(&self, threshold: f64) -> Result<Vec<Vec<&TimeChange>>> {
        let results = self.diffs.iter().zip(self.paths.iter().skip(1)).map(|(diff, path)| {
            diff.find_regressions(threshold).ok_or_else(|| {
                let baseline = &self.paths[0];
                let message = format!("no steps or kernels to compare with those of {baseline}");
                Error::new(Path::new(path), message)
            })
        });
        results.collect()
    }
}

impl Serialize for RunComparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct DiffList<'a> {
            paths: &'a [String],
            diffs: &'a [Diff],
        }
        match &self.diffs[..] {
            [diff] => diff.serialize(serializer),
            diffs => DiffList { paths: &self.paths, diffs }.serialize(serializer),
        }
    }
}

fn check_single_run(path: &Path, job: &JobSummary) -> Result<()> {
    if job.runs.is_empty() {
        return Ok(());
    }
    let run_paths = job.runs.iter().map(|run| match run.find_common_path() {
        // The inputs of this run have no directory of their own.
        common_path if common_path == path => {
            format_list(run.ranks.iter().map(|rank| &rank.origin.path))
        }
        common_path => common_path.display().to_string(),
    });
    let list = run_paths.collect::<Vec<_>>().join("; ");
    Err(Error::new(path, format!("contains {} runs; pass one of them: {list}", job.runs.len())))
}
