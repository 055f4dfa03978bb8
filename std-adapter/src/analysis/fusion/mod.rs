//! Finds sequences of kernels that one fused kernel could replace.
//!
//! Each stream is scanned once, and every attempt to match has a bounded length. A profile does not
//! record data flow, so kernels that follow each other are only candidates.

mod catalog;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::catalog::{AUXILIARY_CLASSES, FUSIBLE_CLASSES, FusionPattern, PATTERNS, PatternElement};
use super::kernels::op_type::OpClass;
use super::kernels::{Execution, KernelKey};
use crate::base::statistics::sum_durations;
use crate::base::{IndexMap, IndexSet};

/// The number of occurrences on a device from which a sequence outside the catalog is reported.
const MIN_OCCURRENCE_COUNT: u64 = 6;
/// The length at which a sequence outside the catalog is split.
const MAX_SEQUENCE_LENGTH: usize = 10;
/// The greatest number of auxiliary kernels before one element of a pattern.
const MAX_AUXILIARY_COUNT: usize = 3;
/// The number of sequences that a device reports.
const MAX_SEQUENCE_COUNT: usize = 32;

/// The occurrences of one sequence.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct FusibleSequence {
    /// The name in the catalog, or the op types.
    pub name: String,
    /// The fused operator, if the sequence is in the catalog.
    pub replacement: Option<String>,
    pub totals: SequenceTotals,
}

/// The sums over the occurrences of a sequence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SequenceTotals {
    pub count: u64,
    pub kernel_count: u64,
    pub total_ns: i64,
    /// The time saved if each occurrence took as long as its longest kernel, or as its kept kernels.
    pub saving_ns: i64,
}

impl SequenceTotals {
    fn from_occurrence(kernels: &[StreamKernel], kept_ns: i64) -> Self {
        let durations_ns = kernels.iter().map(|kernel| kernel.duration_ns);
        let total_ns = sum_durations(durations_ns.clone());
        let saving_ns = total_ns.saturating_sub(durations_ns.fold(kept_ns, i64::max));
        Self { count: 1, kernel_count: kernels.len() as u64, total_ns, saving_ns }
    }

    fn merge(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.kernel_count = self.kernel_count.saturating_add(other.kernel_count);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.saving_ns = self.saving_ns.saturating_add(other.saving_ns);
    }
}

#[derive(Clone, Copy)]
struct StreamKernel {
    class: Option<OpClass>,
    /// The index of the op type, if `class` is set.
    type_index: u8,
    duration_ns: i64,
}

impl StreamKernel {
    #[inline]
    fn has_class(&self, classes: &[OpClass]) -> bool {
        self.class.is_some_and(|class| classes.contains(&class))
    }
}

#[derive(Default)]
struct SequenceCounter {
    /// In the order of [`PATTERNS`].
    pattern_totals: [SequenceTotals; PATTERNS.len()],
    /// By the indices of the op types.
    other_totals: IndexMap<smallvec::SmallVec<[u8; MAX_SEQUENCE_LENGTH]>, SequenceTotals>,
}

impl SequenceCounter {
    fn scan_stream(&mut self, kernels: &[StreamKernel]) {
        let mut unmatched_start = 0;
        let mut index = 0;
        while index < kernels.len() {
            let Some((pattern_index, length, kept_ns)) = match_catalog(&kernels[index..]) else {
                index += 1;
                continue;
            };
            // The conversion of the first operand belongs to the occurrence.
            let has_conversion =
                index > unmatched_start && kernels[index - 1].has_class(AUXILIARY_CLASSES);
            let start = index - usize::from(has_conversion);
            self.count_other_sequences(&kernels[unmatched_start..start]);
            index += length;
            self.pattern_totals[pattern_index]
                .merge(SequenceTotals::from_occurrence(&kernels[start..index], kept_ns));
            unmatched_start = index;
        }
        self.count_other_sequences(&kernels[unmatched_start..]);
    }

    fn count_other_sequences(&mut self, kernels: &[StreamKernel]) {
        let runs = kernels.split(|kernel| !kernel.has_class(FUSIBLE_CLASSES));
        for sequence in runs.flat_map(|run| run.chunks(MAX_SEQUENCE_LENGTH)) {
            if sequence.len() > 1 {
                let type_indices = sequence.iter().map(|kernel| kernel.type_index).collect();
                let totals = self.other_totals.entry(type_indices).or_default();
                totals.merge(SequenceTotals::from_occurrence(sequence, 0));
            }
        }
    }
}

/// Returns the index of the first pattern that `kernels` start with, and [`match_pattern`]'s result.
#[inline]
fn match_catalog(kernels: &[StreamKernel]) -> Option<(usize, usize, i64)> {
    let first_class = kernels.first()?.class?;
    for (pattern_index, pattern) in PATTERNS.iter().enumerate() {
        if pattern.elements[0].classes().contains(&first_class)
            && let Some((length, kept_ns)) = match_pattern(pattern, kernels)
        {
            return Some((pattern_index, length, kept_ns));
        }
    }
    None
}

/// Returns the number of leading `kernels` that match `pattern`, and the time of those that it keeps.
fn match_pattern(pattern: &FusionPattern, kernels: &[StreamKernel]) -> Option<(usize, i64)> {
    let mut length = 0;
    let mut kept_ns = 0i64;
    for &element in pattern.elements {
        let candidates = kernels[length..].iter().take(MAX_AUXILIARY_COUNT);
        let index =
            length + candidates.take_while(|next| next.has_class(AUXILIARY_CLASSES)).count();
        match (kernels.get(index).filter(|next| next.has_class(element.classes())), element) {
            (None, PatternElement::Optional(_)) => continue,
            (None, _) => return None,
            (Some(next), PatternElement::Kept(_)) => {
                kept_ns = kept_ns.saturating_add(next.duration_ns);
            }
            (Some(_), _) => {}
        }
        length = index + 1;
    }
    Some((length, kept_ns))
}

/// Returns the sequences in `executions` with the greatest savings. `group_keys` has the key of
/// each group, or `None` for a group that must be in no sequence.
pub(super) fn find_sequences(
    executions: &[Execution],
    group_keys: &[Option<&KernelKey>],
) -> Vec<FusibleSequence> {
    let mut op_types = IndexSet::default();
    let mut group_kernels = Vec::with_capacity(group_keys.len());
    for key in group_keys {
        let mut kernel = StreamKernel { class: None, type_index: 0, duration_ns: 0 };
        if let Some(key) = key.filter(|key| !key.is_ai_cpu)
            && let Some(class) = OpClass::from_op_type(&key.op_type)
        {
            // Fewer than 256 op types have a class.
            kernel.type_index = op_types.insert_full(key.op_type.as_str()).0 as u8;
            kernel.class = Some(class);
        }
        group_kernels.push(kernel);
    }
    let mut streams = IndexMap::<u32, Vec<StreamKernel>>::default();
    for run in executions.chunk_by(|left, right| left.stream_id == right.stream_id) {
        streams.entry(run[0].stream_id).or_default().extend(run.iter().map(|execution| {
            let kernel = group_kernels[execution.group_index as usize];
            StreamKernel { duration_ns: execution.duration_ns, ..kernel }
        }));
    }
    let mut counter = SequenceCounter::default();
    for kernels in streams.values() {
        counter.scan_stream(kernels);
    }

    let mut sequences = Vec::new();
    for (pattern, totals) in PATTERNS.iter().zip(counter.pattern_totals) {
        if totals.count > 0 {
            let replacement = Some(pattern.replacement.into());
            sequences.push(FusibleSequence { name: pattern.name.into(), replacement, totals });
        }
    }
    for (type_indices, totals) in counter.other_totals {
        if totals.count >= MIN_OCCURRENCE_COUNT {
            let names: Vec<_> =
                type_indices.iter().map(|&index| op_types[usize::from(index)]).collect();
            sequences.push(FusibleSequence { name: names.join("+"), replacement: None, totals });
        }
    }
    let mut sequences = merge_sequences(sequences.iter());
    sequences.truncate(MAX_SEQUENCE_COUNT);
    sequences
}

/// Merges the `sequences` that have the same name, and sorts them by descending saving.
pub(crate) fn merge_sequences<'a>(
    sequences: impl Iterator<Item = &'a FusibleSequence>,
) -> Vec<FusibleSequence> {
    let mut groups = BTreeMap::<&str, FusibleSequence>::new();
    for sequence in sequences {
        groups
            .entry(&sequence.name)
            .and_modify(|total| total.totals.merge(sequence.totals))
            .or_insert_with(|| sequence.clone());
    }
    let mut merged: Vec<_> = groups.into_values().collect();
    merged.sort_by_key(|sequence| Reverse(sequence.totals.saving_ns));
    merged
}
