//! Finds the layer that repeats within one step.

use std::cmp::Reverse;
use std::ops::Range;

use super::sequence::KernelSequence;
use crate::base::Map;

const MIN_LAYER_KERNEL_COUNT: usize = 5;
const MIN_LAYER_COUNT: usize = 3;
/// The layers of a step contain at least its kernel count divided by this value. Those of a
/// training step's forward pass are under half.
const MIN_COVERAGE_DIVISOR: usize = 4;
/// Only this many kernels of a step are searched, which bounds the memory.
const MAX_SEARCHED_KERNEL_COUNT: usize = 1 << 16;

/// Parts of a sequence that have the same kernels.
#[derive(Clone, Debug)]
pub(super) struct LayerMatch {
    /// The first part.
    pub positions: Range<usize>,
    pub count: usize,
}

impl LayerMatch {
    pub fn count_covered_kernels(&self) -> usize {
        self.count * self.positions.len()
    }
}

/// Returns the part between two kernels of one symbol whose repeats cover most of `positions`.
pub(super) fn find_layer(
    sequence: &KernelSequence<'_>,
    positions: &Range<usize>,
) -> Option<LayerMatch> {
    let searched = positions.start..positions.end.min(positions.start + MAX_SEARCHED_KERNEL_COUNT);
    let mut previous_positions = Map::default();
    let mut matches = Map::default();
    for position in searched.clone() {
        let symbol = sequence.symbols[position];
        let Some(previous) = previous_positions.insert(symbol, position) else { continue };
        let part = previous..position;
        if part.len() >= MIN_LAYER_KERNEL_COUNT {
            let entry = matches.entry((symbol, sequence.hash_part(&part)));
            // The last repeat ends at no kernel of the symbol, so the count starts at 1.
            entry.or_insert(LayerMatch { positions: part, count: 1 }).count += 1;
        }
    }
    let layers = matches.into_values().filter(|layer| layer.count >= MIN_LAYER_COUNT);
    let layer = layers.max_by_key(|layer| {
        let repeat_count = layer.count - 1;
        (repeat_count * layer.positions.len(), Reverse(layer.positions.start))
    })?;
    (layer.count_covered_kernels() >= searched.len() / MIN_COVERAGE_DIVISOR).then_some(layer)
}
