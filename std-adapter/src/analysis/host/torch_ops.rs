//! Reduces the nested torch ops of each thread to disjoint, named intervals.

use std::ops::Range;

use ascprof_core::time::Nanos;

use super::HostOverhead;
use super::records::NamedInterval;
use crate::base::grow::CompactGrowth;
use crate::base::search::find_partition_index;
use crate::base::{Map, StringId, Strings};
use crate::dataset::{Dataset, TorchOpRow};

/// The number of ops before the time range that are searched for ops that extend into it.
const LOOKBACK_OP_COUNT: usize = 4096;

/// The number of consecutive norms from which they are taken for gradient clipping.
const MIN_CLIPPING_NORM_COUNT: usize = 8;

/// The results of [`scan_torch_ops`].
#[derive(Default)]
pub(super) struct TorchOpScan {
    /// The outermost operator, or else the innermost range, by thread id and start time.
    pub thread_intervals: Map<u32, Vec<NamedInterval>>,
    /// The time ranges of each [`HostOverhead`], in any order.
    pub overheads: Vec<(HostOverhead, Range<Nanos>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OpRole {
    /// A `ProfilerStep` range, which explains nothing.
    Step,
    /// A range that is named only outside the ops that it encloses.
    Scope,
    /// An op that stands for everything that it encloses.
    Operator,
    /// An operator that computes the norm of one tensor.
    Norm,
    /// An operator that clipping calls between norms.
    Conversion,
}

/// Returns the role and the overhead of the op `name`.
fn classify_op(name: &str) -> (OpRole, Option<HostOverhead>) {
    let overhead = HostOverhead::from_name(name);
    let role = match name {
        "aten::norm" | "aten::linalg_vector_norm" => OpRole::Norm,
        "aten::to" | "aten::detach" => OpRole::Conversion,
        _ if name.starts_with("ProfilerStep#") => OpRole::Step,
        _ if name.contains("::") || overhead == Some(HostOverhead::DataLoader) => OpRole::Operator,
        _ => OpRole::Scope,
    };
    (role, overhead)
}

/// Scans the ops that overlap `time_range` and satisfy `is_selected`.
pub(super) fn scan_torch_ops(
    dataset: &dyn Dataset,
    time_range: &Range<Nanos>,
    is_selected: impl Fn(Range<Nanos>) -> bool,
) -> TorchOpScan {
    let ops = dataset.torch_ops().unwrap_or_default();
    let strings: &Strings = dataset.strings();
    let first_index = find_partition_index(0..ops.index_count(), |index| {
        ops.get(index).is_some_and(|op| op.start < time_range.start)
    });
    let candidates =
        ops.iter_range(first_index.saturating_sub(LOOKBACK_OP_COUNT)..ops.index_count());
    let mut classes = Map::<StringId, _>::default();
    let mut threads = Map::<u32, ThreadOps>::default();
    let mut scan = TorchOpScan::default();
    for op in candidates.take_while(|op| op.start < time_range.end) {
        if time_range.start < op.end && is_selected(op.start..op.end) {
            let (role, overhead) =
                *classes.entry(op.name).or_insert_with(|| classify_op(&strings[op.name]));
            scan.overheads.extend(overhead.map(|overhead| (overhead, op.start..op.end)));
            threads
                .entry(op.thread_id)
                .or_insert_with(|| ThreadOps::new(op.start))
                .add_op(op, role);
        }
    }
    for (thread_id, mut thread) in threads {
        thread.advance_to(Nanos(i64::MAX));
        thread.end_norm_sequence();
        scan.thread_intervals.insert(thread_id, thread.intervals);
        let clipping_ranges = thread.clipping_ranges.into_iter();
        scan.overheads.extend(clipping_ranges.map(|range| (HostOverhead::GradientClipping, range)));
    }
    scan
}

/// The state of one thread while its ops are added by start time.
struct ThreadOps {
    intervals: Vec<NamedInterval>,
    /// The time up to which `intervals` is complete.
    current_time: Nanos,
    open_scopes: Vec<TorchOpRow>,
    norm_sequence: Vec<Range<Nanos>>,
    clipping_ranges: Vec<Range<Nanos>>,
}

impl ThreadOps {
    fn new(current_time: Nanos) -> Self {
        Self {
            intervals: Vec::new(),
            current_time,
            open_scopes: Vec::new(),
            norm_sequence: Vec::new(),
            clipping_ranges: Vec::new(),
        }
    }

    fn add_op(&mut self, op: TorchOpRow, role: OpRole) {
        if role == OpRole::Step || op.start < self.current_time {
            return;
        }
        self.advance_to(op.start);
        match role {
            OpRole::Norm => self.norm_sequence.push(op.start..op.end),
            OpRole::Conversion => {}
            _ => self.end_norm_sequence(),
        }
        if role == OpRole::Scope {
            self.open_scopes.push(op);
        } else {
            self.append_interval(op.name, op.end);
        }
    }

    /// Attributes the time until `time` to the open scopes.
    fn advance_to(&mut self, time: Nanos) {
        while let Some(&scope) = self.open_scopes.last() {
            self.append_interval(scope.name, scope.end.min(time));
            if time < scope.end {
                break;
            }
            self.open_scopes.pop();
        }
        self.current_time = time;
    }

    fn append_interval(&mut self, name: StringId, end: Nanos) {
        if self.current_time < end {
            self.intervals.push_compact(NamedInterval::new(name, self.current_time..end));
            self.current_time = end;
        }
    }

    fn end_norm_sequence(&mut self) {
        if let [first, .., last] = &self.norm_sequence[..]
            && self.norm_sequence.len() >= MIN_CLIPPING_NORM_COUNT
        {
            self.clipping_ranges.push(first.start..last.end);
        }
        self.norm_sequence.clear();
    }
}
