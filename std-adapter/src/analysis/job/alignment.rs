//! Matches the collectives of two members of a communicator.
//!
//! Ranks can start collection at different collectives, and their clocks can differ by more than the
//! time between two. But members finish a collective together, so only the right pairing gives end
//! times whose difference is steady.

use std::ops::Range;

use super::trace::CommunicatorTrace;
use crate::base::statistics::{find_median, select_percentile};

/// The number of pairs by which a pairing is judged.
const SAMPLE_COUNT: usize = 32;
/// Fewer pairs than this do not show whether a pairing is right.
const MIN_PAIR_COUNT: usize = 3;
/// A pairing with at most this jitter needs no search for a better one.
const MAX_STEADY_JITTER_NS: i64 = 5_000;
/// The search tries shifts up to this far from that of the ordinals.
const MAX_SEARCH_DISTANCE: isize = 2048;
/// Another pairing is preferred only if its jitter is less by this factor.
const MIN_JITTER_RATIO: i64 = 2;
/// The jitter is this percentile of the changes of the clock offset.
const JITTER_PERCENTILE: usize = 75;
/// A few changes can be small by chance, so the jitter of `n` is multiplied by `1 + (this / n)²`.
const SMALL_SAMPLE_COUNT: f64 = 4.0;
/// A pairing is rejected once its unsteady samples outnumber the steady ones by this count.
const REJECTING_MAJORITY: i32 = 5;

/// The pairing of a member's executions with those of a reference member.
#[derive(Clone, Copy, Debug)]
pub(super) struct Alignment {
    /// The member's index minus the reference's index of the same execution.
    pub shift: isize,
    /// The member's clock minus the reference's, if both have end times.
    pub clock_offset_ns: Option<i64>,
    /// The typical change of that offset between consecutive pairs, if there are enough pairs.
    pub jitter_ns: Option<i64>,
}

pub(super) struct TracePair<'a> {
    pub reference: &'a CommunicatorTrace,
    pub member: &'a CommunicatorTrace,
}

impl TracePair<'_> {
    pub fn align(&self) -> Alignment {
        let ordinal_shift =
            self.reference.first_ordinal as isize - self.member.first_ordinal as isize;
        let mut best = None;
        // The clocks decide between equally steady pairings, as of a perfectly periodic run.
        for shift in
            [self.find_simultaneous_shift(), Some(ordinal_shift), Some(0)].into_iter().flatten()
        {
            self.keep_steadier(shift, &mut best);
        }
        for distance in 1..=MAX_SEARCH_DISTANCE.min(self.reference.ends_ns.len() as isize) {
            if best.is_some_and(|(jitter_ns, _)| jitter_ns <= MAX_STEADY_JITTER_NS) {
                break;
            }
            self.keep_steadier(ordinal_shift + distance, &mut best);
            self.keep_steadier(ordinal_shift - distance, &mut best);
        }
        let shift = best.map_or(ordinal_shift, |(_, shift)| shift);
        let offsets =
            self.sample_indices(shift).filter_map(|index| self.compute_offset(index, shift));
        Alignment {
            shift,
            clock_offset_ns: find_median(&mut offsets.collect::<Vec<_>>()),
            jitter_ns: best.map(|(jitter_ns, _)| jitter_ns),
        }
    }

    fn keep_steadier(&self, shift: isize, best: &mut Option<(i64, isize)>) {
        let limit_ns = best.map_or(i64::MAX, |(best_ns, _)| best_ns / MIN_JITTER_RATIO);
        if !self.is_clearly_unsteady(shift, limit_ns)
            && let Some(jitter_ns) = self.measure_jitter(shift)
            && jitter_ns < limit_ns
        {
            *best = Some((jitter_ns, shift));
        }
    }

    /// A sequential sign test, which rejects most wrong pairings after a few samples.
    fn is_clearly_unsteady(&self, shift: isize, limit_ns: i64) -> bool {
        let changes =
            self.sample_indices(shift).filter_map(|index| self.compute_change(index, shift));
        let mut majority = 0;
        for change_ns in changes {
            majority += if change_ns < limit_ns { -1 } else { 1 };
            if majority == REJECTING_MAJORITY {
                return true;
            }
        }
        false
    }

    /// Returns the shift that pairs the executions that end at the same wall-clock time.
    fn find_simultaneous_shift(&self) -> Option<isize> {
        let [reference_ends, member_ends] = [&self.reference.ends_ns, &self.member.ends_ns];
        let time = *reference_ends.first()?.max(member_ends.first()?);
        Some(
            find_nearest_index(member_ends, time) as isize
                - find_nearest_index(reference_ends, time) as isize,
        )
    }

    /// The reference's indices of the executions that both have.
    fn find_overlap(&self, shift: isize) -> Range<usize> {
        let end = self.member.durations_ns.len().saturating_add_signed(-shift);
        0usize.saturating_add_signed(-shift)..end.min(self.reference.durations_ns.len())
    }

    fn sample_indices(&self, shift: isize) -> impl Iterator<Item = usize> + use<> {
        let overlap = self.find_overlap(shift);
        // An odd stride samples all positions of most periodic sequences.
        let stride = overlap.len().div_ceil(SAMPLE_COUNT) | 1;
        overlap.step_by(stride)
    }

    fn compute_offset(&self, index: usize, shift: isize) -> Option<i64> {
        let member_end = self.member.ends_ns.get(index.checked_add_signed(shift)?)?;
        Some(member_end.saturating_sub(*self.reference.ends_ns.get(index)?))
    }

    /// Returns the absolute change of the clock offset from the pair at `index` to the next.
    fn compute_change(&self, index: usize, shift: isize) -> Option<i64> {
        let next_offset = self.compute_offset(index + 1, shift)?;
        Some(next_offset.saturating_sub(self.compute_offset(index, shift)?).saturating_abs())
    }

    /// Returns the typical change of the clock offset between consecutive pairs, which ignores
    /// drift. Returns `None` if the types differ, or if there are too few pairs.
    fn measure_jitter(&self, shift: isize) -> Option<i64> {
        let shorter_count = self.reference.ends_ns.len().min(self.member.ends_ns.len());
        if self.find_overlap(shift).len() < MIN_PAIR_COUNT.max(shorter_count / 4) {
            return None;
        }
        let mut changes = Vec::new();
        for index in self.sample_indices(shift) {
            let member_kind = self.member.get_kind(index.checked_add_signed(shift)?)?;
            if member_kind.collective_type != self.reference.get_kind(index)?.collective_type {
                return None;
            }
            changes.extend(self.compute_change(index, shift));
        }
        let penalty = 1.0 + (SMALL_SAMPLE_COUNT / changes.len() as f64).powi(2);
        Some((select_percentile(&mut changes, JITTER_PERCENTILE)? as f64 * penalty) as i64)
    }
}

/// `times` must be sorted and not empty.
fn find_nearest_index(times: &[i64], time: i64) -> usize {
    let index = times.partition_point(|&other| other < time).min(times.len() - 1);
    let previous_index = index.saturating_sub(1);
    if times[previous_index].abs_diff(time) < times[index].abs_diff(time) {
        previous_index
    } else {
        index
    }
}
