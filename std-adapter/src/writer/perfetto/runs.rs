//! Sorts records of integers in little memory, as delta-encoded runs that are merged on demand.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

use prost::encoding::decode_varint;

use super::wire::append_varint;

/// Records of `N` fields, in lexicographic order.
pub struct SortedRun<const N: usize> {
    /// The record from which the first delta is taken.
    base: [u64; N],
    /// For each field, a zigzag varint of its difference from the previous record's field.
    deltas: Box<[u8]>,
    /// The first field of the first and of the last record; `None` if there are no records.
    pub key_range: Option<RangeInclusive<u64>>,
}

impl<const N: usize> SortedRun<N> {
    pub fn new(mut records: Vec<[u64; N]>) -> Self {
        records.sort_unstable();
        let key_range = records.first().zip(records.last()).map(|(first, last)| first[0]..=last[0]);
        let mut deltas = Vec::with_capacity(size_of_val(&records[..]));
        let mut previous = [0; N];
        for record in records {
            for (field, previous_field) in record.into_iter().zip(previous) {
                let delta = field.wrapping_sub(previous_field).cast_signed();
                append_varint(&mut deltas, (delta << 1 ^ delta >> 63).cast_unsigned());
            }
            previous = record;
        }
        // A copy, because shrinking the vector would fragment the heap.
        Self { base: [0; N], deltas: deltas[..].into(), key_range }
    }

    pub fn get_size_in_bytes(&self) -> usize {
        self.deltas.len()
    }

    /// Adds `offset` to the field `field_index` of every record. It must not be the first field.
    pub fn add_offset(&mut self, field_index: usize, offset: u64) {
        self.base[field_index] += offset;
    }
}

/// Passes the records of all `runs` to `visit_record`, in lexicographic order.
#[inline]
pub fn merge_runs<const N: usize>(runs: &[SortedRun<N>], mut visit_record: impl FnMut([u64; N])) {
    let mut cursors = BinaryHeap::new();
    for run in runs {
        let mut deltas = &run.deltas[..];
        if let Some(record) = decode_record(run.base, &mut deltas) {
            cursors.push(Reverse((record, deltas)));
        }
    }
    while let Some(Reverse((mut record, mut deltas))) = cursors.pop() {
        // Runs rarely interleave, so most records need no update of the heap.
        let mut limit = cursors.peek().map_or([u64::MAX; N], |Reverse((record, _))| *record);
        loop {
            visit_record(record);
            let Some(next_record) = decode_record(record, &mut deltas) else { break };
            record = next_record;
            if record > limit {
                if let Some(mut cursor) = cursors.peek_mut() {
                    (record, deltas) = std::mem::replace(&mut cursor.0, (record, deltas));
                }
                limit = cursors.peek().map_or(limit, |Reverse((record, _))| *record);
            }
        }
    }
}

/// Decodes the record that follows `record`. Returns `None` at the end of `deltas`.
#[inline(always)]
fn decode_record<const N: usize>(mut record: [u64; N], deltas: &mut &[u8]) -> Option<[u64; N]> {
    if deltas.is_empty() {
        return None;
    }
    for field in &mut record {
        let zigzag = decode_varint(deltas).ok()?;
        *field = field.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg());
    }
    Some(record)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn merges_runs_like_sort(
            inputs in vec(vec((0..4u64, any::<u64>(), 0..300u64), 0..20), 0..6),
        ) {
            let mut runs = Vec::new();
            let mut expected = Vec::new();
            for (offset, input) in (0..).zip(inputs) {
                let records: Vec<[u64; 3]> = input.into_iter().map(Into::into).collect();
                for &[first, second, third] in &records {
                    expected.push([first, second, third + offset]);
                }
                let mut run = SortedRun::new(records);
                run.add_offset(2, offset);
                runs.push(run);
            }
            expected.sort();
            let mut actual = Vec::new();
            merge_runs(&runs, |record| actual.push(record));
            prop_assert_eq!(actual, expected);
        }
    }
}
