//! Infers steps from the repetition of kernels.
//!
//! A kernel that runs once in each step, the anchor, cuts the sequence into similar parts. Anchors
//! are tried from the rarest up, so the outermost loop is found before the layers in it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use ascprof_core::record::NO_ID;
use regex::Regex;

use super::layers::find_layer;
use super::sequence::KernelSequence;
use crate::base::{Map, Strings};
use crate::dataset::{DeviceDataset, OperationRow, RowSource, StepRow};

/// The number of anchors that are tried, which keeps the time linear.
const MAX_ANCHOR_COUNT: usize = 16;
/// The most executions of the anchor in one step.
const MAX_ANCHOR_STRIDE: usize = 64;
/// A period of the anchors may fail once in this many comparisons.
const PAIRS_PER_MISMATCH: usize = 50;
/// The number of steps from which typical values are taken.
const SAMPLE_COUNT: usize = 9;
/// The fraction of all kernels that must be in steps that resemble the typical one.
const MIN_COVERAGE: f64 = 0.6;
/// The similarity of a step to the typical one.
const MIN_SIMILARITY: f64 = 0.8;
/// The same for passes of a model, such as prefill and decode.
const MIN_PASS_SIMILARITY: f64 = 0.5;
/// The same for the first and the last step, which the capture may have cut.
const MIN_OUTER_SIMILARITY: f64 = 0.97;

const EMBEDDING_WORDS: &[&str] = &["Embedding"];
const BACKWARD_WORDS: &[&str] = &["Grad", "Backward", "Backprop"];
const OPTIMIZER_WORDS: &[&str] = &["Adam", "Momentum", "SGD", "Lamb", "Addcdiv"];

/// Returns the steps of `device`, or none if its kernels do not repeat.
pub(crate) fn infer_steps(device: &dyn DeviceDataset, strings: &Strings) -> Vec<StepRow> {
    let sequence = KernelSequence::new(device.operations().unwrap_or_default(), strings);
    let mut best = None::<Segmentation>;
    for symbol in list_anchors(&sequence) {
        let Some(candidate) = Segmentation::from_anchor(&sequence, symbol) else { continue };
        match &best {
            Some(outer) if !candidate.refines(outer, &sequence) => {}
            _ => best = Some(candidate),
        }
    }
    let Some(segmentation) = best else { return Vec::new() };
    let index_ranges = segmentation.parts.iter().map(|part| {
        sequence.get_operation_index(part.start)..sequence.get_operation_index(part.end)
    });
    create_steps(&sequence.operations, index_ranges)
}

/// Returns a step from each operation whose name matches `pattern` to the next such operation.
pub(crate) fn split_at_pattern(
    device: &dyn DeviceDataset,
    strings: &Strings,
    pattern: &Regex,
) -> Vec<StepRow> {
    let operations = device.operations().unwrap_or_default();
    let mut is_match_by_name = Map::default();
    let mut boundaries = Vec::new();
    for (index, row) in operations.iter().enumerate() {
        if let Some(name) = row.name
            && *is_match_by_name.entry(name).or_insert_with(|| pattern.is_match(&strings[name]))
        {
            boundaries.push(index);
        }
    }
    boundaries.push(operations.index_count());
    create_steps(&operations, boundaries.array_windows().map(|&[start, end]| start..end))
}

/// Converts consecutive `index_ranges` of `operations` to steps. A step lasts until the next one
/// starts, and the last step until its operations end.
fn create_steps(
    operations: &RowSource<'_, OperationRow>,
    index_ranges: impl Iterator<Item = Range<usize>>,
) -> Vec<StepRow> {
    let mut steps = Vec::new();
    let mut index_ranges = index_ranges.peekable();
    while let Some(indices) = index_ranges.next() {
        let start = operations.get(indices.start).map(|row| row.start);
        let end = match index_ranges.peek() {
            Some(next_indices) => operations.get(next_indices.start).map(|row| row.start),
            None => operations.iter_range(indices).map(|row| row.end).max(),
        };
        let (Some(start), Some(end)) = (start, end) else { continue };
        steps.push(StepRow {
            model_id: NO_ID.into(),
            number: steps.len() as u64 + 1,
            time_range: start..end,
            forward_to_backward_ns: None,
            refresh_ns: None,
            data_loading_ns: None,
        });
    }
    steps
}

/// Returns symbols that occur throughout `sequence`, one for each execution count, rarest first.
fn list_anchors(sequence: &KernelSequence<'_>) -> Vec<u32> {
    let mut occurrences = vec![(0usize, 0..0); sequence.names.len()];
    for (position, &symbol) in sequence.symbols.iter().enumerate() {
        let (count, span) = &mut occurrences[symbol as usize];
        *span = if *count == 0 { position } else { span.start }..position;
        *count += 1;
    }
    let mut widest_by_count = BTreeMap::new();
    for (symbol, (count, span)) in (0..).zip(occurrences) {
        let covered_count = span.len() * count / (count - 1).max(1);
        if covered_count as f64 >= MIN_COVERAGE * sequence.len() as f64 {
            let candidate = (span.len(), Reverse(symbol));
            let widest = widest_by_count.entry(count).or_insert(candidate);
            *widest = candidate.max(*widest);
        }
    }
    let symbols = widest_by_count.into_values().map(|(_, Reverse(symbol))| symbol);
    symbols.take(MAX_ANCHOR_COUNT).collect()
}

/// Consecutive parts of a sequence, one for each step.
struct Segmentation {
    parts: Vec<Range<usize>>,
    /// The part of median length.
    typical: Range<usize>,
    /// The number of layers in `typical`, if it is a pass of a layered model.
    layer_count: Option<usize>,
}

impl Segmentation {
    /// Cuts `sequence` at `symbol`. Returns `None` unless the parts are plausible steps.
    fn from_anchor(sequence: &KernelSequence<'_>, symbol: u32) -> Option<Self> {
        let anchors: Vec<_> =
            (0..sequence.len()).filter(|&position| sequence.symbols[position] == symbol).collect();
        let segmentation = Self::from_boundaries(sequence, &anchors)?;
        let stride = find_stride(&anchors);
        // Passes of a model are steps even if their lengths are periodic, as with prefill and decode.
        if (stride == 1 || segmentation.layer_count.is_some())
            && let Some(steps) = segmentation.into_steps(sequence)
        {
            return Some(steps);
        }
        let anchors: Vec<_> = anchors.into_iter().step_by(stride).collect();
        Self::from_boundaries(sequence, &anchors).filter(|_| stride > 1)?.into_steps(sequence)
    }

    /// Aligns the parts between anchors with the steps. Returns `None` unless those are plausible.
    fn into_steps(self, sequence: &KernelSequence<'_>) -> Option<Self> {
        if self.typical.len() < 2 {
            return None;
        }
        let mut steps = Self::from_boundaries(sequence, &self.align(sequence)).unwrap_or(self);
        steps.add_outer_parts(sequence);
        steps.is_plausible(sequence).then_some(steps)
    }

    fn from_boundaries(sequence: &KernelSequence<'_>, boundaries: &[usize]) -> Option<Self> {
        let parts: Vec<_> = boundaries.array_windows().map(|&[start, end]| start..end).collect();
        let mut sorted_parts: Vec<_> = parts.iter().collect();
        sorted_parts.sort_by_key(|part| part.len());
        let typical = (*sorted_parts.get(parts.len() / 2)?).clone();
        let layer_count = find_layer(sequence, &typical).map(|layer| layer.count);
        Some(Self { parts, typical, layer_count })
    }

    /// The positions from the start of the first part to the end of the last.
    fn span(&self) -> Range<usize> {
        self.parts[0].start..self.parts[self.parts.len() - 1].end
    }

    /// Moves the boundaries from the anchors to the first kernel of each step.
    fn align(&self, sequence: &KernelSequence<'_>) -> Vec<usize> {
        let period = self.typical.len();
        let offset = self.find_start_offset(sequence);
        let anchors = self.parts.iter().map(|part| part.start).chain([self.span().end]);
        // Steps can differ in length, so the boundary is taken from the nearer anchor.
        let backward_count = if offset > period / 2 { period } else { 0 };
        let boundaries = anchors.filter_map(|anchor| (anchor + offset).checked_sub(backward_count));
        boundaries.filter(|&boundary| boundary <= sequence.len()).collect()
    }

    /// Returns the number of kernels from an anchor to the start of the next step.
    fn find_start_offset(&self, sequence: &KernelSequence<'_>) -> usize {
        let span = self.span();
        let period = self.typical.len();
        let head = &sequence.symbols[..span.start];
        let tail = &sequence.symbols[span.end..];
        if head.len() + tail.len() == period {
            return tail.len() % period;
        }
        // The kernels before the first anchor and after the last show where the loop starts and ends.
        let cycle = &sequence.symbols[self.typical.clone()];
        let head_count = count_equal(head.iter().rev(), cycle.iter().rev());
        let entry_offset = (period - head_count) % period;
        let exit_offset = count_equal(tail.iter(), cycle.iter()) % period;
        if entry_offset == exit_offset {
            return entry_offset;
        }
        // Otherwise the host's work between steps shows as the longest gap, if the host is late.
        let mut gaps: Vec<_> =
            (0..period).map(|offset| self.measure_gap(sequence, offset)).collect();
        for offset in [entry_offset, exit_offset] {
            gaps[offset] = gaps[offset].max(1).saturating_mul(4);
        }
        (0..period).max_by_key(|&offset| (gaps[offset], offset == exit_offset)).unwrap_or(0)
    }

    /// Returns the median gap before the kernel at `offset` in parts of the typical length.
    fn measure_gap(&self, sequence: &KernelSequence<'_>, offset: usize) -> i64 {
        let parts = self.parts.iter().filter(|part| part.len() == self.typical.len());
        let gaps =
            parts.take(SAMPLE_COUNT).filter_map(|part| sequence.measure_gap(part.start + offset));
        let mut gaps: Vec<_> = gaps.collect();
        gaps.sort_unstable();
        gaps.get(gaps.len() / 2).copied().unwrap_or(0)
    }

    /// Adds the kernels before the first boundary and after the last, where they are whole steps.
    fn add_outer_parts(&mut self, sequence: &KernelSequence<'_>) {
        let Range { start, end } = self.span();
        let period = self.typical.len();
        let heads = [start.saturating_sub(period)..start, 0..start];
        let tails = [end..sequence.len().min(end + period), end..sequence.len()];
        if let Some(head) = self.find_whole_step(sequence, heads) {
            self.parts.insert(0, head);
        }
        self.parts.extend(self.find_whole_step(sequence, tails));
    }

    /// Returns `adjacent` if it equals the typical step, or `whole` if it has the same layers.
    fn find_whole_step(
        &self,
        sequence: &KernelSequence<'_>,
        [adjacent, whole]: [Range<usize>; 2],
    ) -> Option<Range<usize>> {
        if sequence.compute_similarity(&adjacent, &self.typical) >= MIN_OUTER_SIMILARITY {
            return Some(adjacent);
        }
        // A cut training step can still have all forward layers.
        let is_pass = !sequence.has_name_with(&self.typical, BACKWARD_WORDS)
            && sequence.compute_similarity(&whole, &self.typical) >= MIN_PASS_SIMILARITY
            && Some(find_layer(sequence, &whole)?.count) == self.layer_count;
        is_pass.then_some(whole)
    }

    fn is_plausible(&self, sequence: &KernelSequence<'_>) -> bool {
        let is_pass = self.layer_count.is_some();
        let min_similarity = if is_pass { MIN_PASS_SIMILARITY } else { MIN_SIMILARITY };
        let mut similar_parts = self.parts.clone();
        similar_parts
            .retain(|part| sequence.compute_similarity(part, &self.typical) >= min_similarity);
        let covered_count: usize = similar_parts.iter().map(Range::len).sum();
        similar_parts.len() >= 2
            && covered_count as f64 >= MIN_COVERAGE * sequence.len() as f64
            && !self.is_inside_step(sequence)
            && (is_pass || has_equal_work(sequence, &similar_parts))
    }

    /// Whether the parts are the layers or the micro-batches of a step, which lack its embedding
    /// or its optimizer.
    fn is_inside_step(&self, sequence: &KernelSequence<'_>) -> bool {
        self.lacks_kernel(sequence, EMBEDDING_WORDS)
            || sequence.has_name_with(&self.typical, BACKWARD_WORDS)
                && self.lacks_kernel(sequence, OPTIMIZER_WORDS)
    }

    fn lacks_kernel(&self, sequence: &KernelSequence<'_>, words: &[&str]) -> bool {
        sequence.names.iter().any(|name| words.iter().any(|word| name.contains(word)))
            && !self.has_kernel_in_each_part(sequence, words)
    }

    /// Whether over three quarters of some consecutive parts have a kernel with one of `words`.
    fn has_kernel_in_each_part(&self, sequence: &KernelSequence<'_>, words: &[&str]) -> bool {
        let samples = &self.parts[self.parts.len().saturating_sub(SAMPLE_COUNT)..];
        let match_count = samples.iter().filter(|part| sequence.has_name_with(part, words)).count();
        4 * match_count > 3 * samples.len()
    }

    /// Whether these parts are steps although each part of `outer` contains several, as with a
    /// request and its decode passes, or with logging after every tenth step.
    fn refines(&self, outer: &Self, sequence: &KernelSequence<'_>) -> bool {
        let is_training = sequence.has_name_with(&outer.typical, BACKWARD_WORDS);
        let is_step = match is_training {
            true => self.has_kernel_in_each_part(sequence, OPTIMIZER_WORDS),
            false => self.layer_count.is_some(),
        };
        is_step && self.typical.len() * 3 < outer.typical.len() * 2
    }
}

fn count_equal<'a>(
    left: impl Iterator<Item = &'a u32>,
    right: impl Iterator<Item = &'a u32>,
) -> usize {
    left.zip(right).take_while(|(left, right)| left == right).count()
}

/// Returns the least period of the distances between `anchors`, or 1 if they have none.
fn find_stride(anchors: &[usize]) -> usize {
    let middle = &anchors[anchors.len().saturating_sub(16 * MAX_ANCHOR_STRIDE) / 2..];
    let distances: Vec<_> = middle
        .array_windows()
        .take(16 * MAX_ANCHOR_STRIDE)
        .map(|[start, end]| end - start)
        .collect();
    let mut strides = 1..=MAX_ANCHOR_STRIDE.min(distances.len().div_ceil(2));
    let stride = strides.find(|&stride| {
        let pairs = distances.iter().zip(&distances[stride..]);
        let mismatch_count = pairs.filter(|(left, right)| left != right).count();
        mismatch_count * PAIRS_PER_MISMATCH <= distances.len() - stride
    });
    stride.unwrap_or(1)
}

/// Whether most sampled `parts` compute for about the same time. The blocks of a convolutional
/// network have the same kernels, but different shapes.
fn has_equal_work(sequence: &KernelSequence<'_>, parts: &[Range<usize>]) -> bool {
    let samples = parts.iter().step_by(parts.len().div_ceil(SAMPLE_COUNT));
    let mut durations: Vec<_> = samples.map(|part| sequence.sum_durations(part.clone())).collect();
    durations.sort_unstable();
    let quartile_index = durations.len() / 4;
    durations[durations.len() - 1 - quartile_index] / 2 <= durations[quartile_index]
}
