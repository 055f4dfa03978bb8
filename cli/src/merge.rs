//! The order and the clock offsets of the inputs of a merged trace.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use ascprof_std::analysis::job::{CollectiveHistory, estimate_clock_corrections};
use ascprof_std::report::DisplayValue;
use ascprof_std::{Job, JobInput, Result, Selection};

/// The default plan merges no input.
#[derive(Default)]
pub struct MergePlan {
    /// The sorted keys of the inputs that were opened successfully.
    keys: Vec<MergeKey>,
    /// The offset of the input with each of `keys`.
    pub clock_offsets_ns: Vec<i64>,
}

/// The sort key of a dump in a merged trace.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MergeKey {
    rank: Option<u32>,
    path: PathBuf,
}

impl MergeKey {
    fn new(input: &JobInput) -> Self {
        Self { rank: input.rank(), path: input.path().into() }
    }
}

impl MergePlan {
    /// Reads the selected collectives of each input of `job`, if it has several.
    pub fn new(job: &Job, selection: &Selection, thread_count: NonZeroUsize) -> Result<Self> {
        let mut plan = Self::default();
        plan.keys.extend(job.inputs().iter().flatten().map(MergeKey::new));
        plan.keys.sort();
        if plan.keys.len() < 2 {
            return Ok(plan);
        }
        let results = job.process_inputs(thread_count, |input| {
            let history =
                input.load(selection)?.with_dataset(selection, CollectiveHistory::from_dataset)?;
            Ok(plan.find_index(input).map(|index| (index, history)))
        })?;
        let mut histories = vec![CollectiveHistory::default(); plan.keys.len()];
        // The export of an input reports its errors.
        for (index, history) in results.into_iter().flatten().flatten() {
            histories[index] = history;
        }
        plan.clock_offsets_ns = estimate_clock_corrections(&histories);
        Ok(plan)
    }

    /// Returns the index of `input` in the trace.
    pub fn find_index(&self, input: &JobInput) -> Option<usize> {
        self.keys.binary_search(&MergeKey::new(input)).ok()
    }

    /// Returns `None` if no input is shifted.
    pub fn describe_alignment(&self) -> Option<String> {
        let offsets = self.clock_offsets_ns.iter().filter(|&&offset_ns| offset_ns != 0);
        let max_offset_ns = offsets.clone().map(|offset_ns| offset_ns.saturating_abs()).max()?;
        Some(format!(
            "Aligned the clocks of {} of {} dumps; the largest offset is {}",
            offsets.count(),
            self.keys.len(),
            DisplayValue::Duration(max_offset_ns)
        ))
    }
}
