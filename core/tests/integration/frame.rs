//! Tests of framing: the output is independent of chunk boundaries, and invalid bytes affect only
//! the records that they overlap.

use ascprof_core::frame::{Frame, Framer, StreamGap};
use ascprof_core::record::track::{TsTrackRecord, track_type};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use zerocopy::IntoBytes;

use crate::split_into_chunks;

const RECORD_SIZE: usize = size_of::<TsTrackRecord>();

#[derive(Debug, PartialEq)]
enum FramedItem {
    Record(Vec<u8>),
    Gap(StreamGap),
}

fn encode_record(kind: u8, time: u64) -> Vec<u8> {
    let size = (RECORD_SIZE as u16).into();
    TsTrackRecord { mode: 1, kind, size, time: time.into(), ..TsTrackRecord::default() }
        .as_bytes()
        .to_vec()
}

/// Encodes step marks. `count` must not exceed 40, so that no timestamp looks like a record marker.
fn encode_records(count: usize) -> Vec<u8> {
    (0..count as u64).flat_map(|time| encode_record(track_type::STEP, time)).collect()
}

fn split_records(bytes: &[u8]) -> Vec<FramedItem> {
    bytes.chunks(RECORD_SIZE).map(|record| FramedItem::Record(record.to_vec())).collect()
}

fn build_gap(offset: usize, len: usize) -> FramedItem {
    FramedItem::Gap(StreamGap { offset: offset as u64, len: len as u64 })
}

/// Splits `bytes` at `boundaries`, and returns the output of a framer for those chunks.
fn run_framer(bytes: &[u8], boundaries: &[Index]) -> Vec<FramedItem> {
    let mut framer = Framer::<TsTrackRecord>::default();
    let mut items = Vec::new();
    for chunk in split_into_chunks(bytes, boundaries) {
        framer.push(chunk, |frame| {
            match frame {
                Frame::Gap(gap) => items.push(FramedItem::Gap(gap)),
                Frame::InPlace { offset, records } => {
                    assert_eq!(records.as_bytes().as_ptr(), chunk[offset..].as_ptr());
                }
                Frame::Reassembled(_) => {}
            }
            items.extend(split_records(frame.records().as_bytes()));
        });
    }
    if let Some(gap) = framer.finish() {
        items.push(FramedItem::Gap(gap));
    }
    items
}

/// Generates records, truncated records, and invalid bytes with many false markers.
fn generate_damaged_stream() -> impl Strategy<Value = Vec<u8>> {
    let segment = prop_oneof![
        (8..18u8, any::<u64>()).prop_map(|(kind, time)| encode_record(kind, time)),
        (0..RECORD_SIZE).prop_map(|len| encode_records(1)[..len].to_vec()),
        vec(prop::sample::select(&[0, 1, track_type::STEP, RECORD_SIZE as u8, 0xff]), 0..100),
    ];
    vec(segment, 0..20).prop_map(|segments| segments.concat())
}

fn generate_boundaries() -> impl Strategy<Value = Vec<Index>> {
    vec(any::<Index>(), 0..80)
}

proptest! {
#![proptest_config(ProptestConfig {
    rng_seed: RngSeed::Fixed(1),
    failure_persistence: None,
    ..ProptestConfig::default()
})]

#[test]
fn finds_all_valid_records(record_count in 0..30usize, boundaries in generate_boundaries()) {
    let bytes = encode_records(record_count);
    prop_assert_eq!(run_framer(&bytes, &boundaries), split_records(&bytes));
}

#[test]
fn output_is_independent_of_chunk_boundaries(
    bytes in generate_damaged_stream(),
    boundaries in generate_boundaries(),
) {
    prop_assert_eq!(run_framer(&bytes, &boundaries), run_framer(&bytes, &[]));
}

#[test]
fn records_and_gaps_partition_input(
    bytes in generate_damaged_stream(),
    boundaries in generate_boundaries(),
) {
    let mut offset = 0;
    for item in run_framer(&bytes, &boundaries) {
        match item {
            FramedItem::Record(record) => {
                prop_assert_eq!(&bytes[offset..offset + RECORD_SIZE], record);
                offset += RECORD_SIZE;
            }
            FramedItem::Gap(gap) => {
                prop_assert_eq!(gap.offset, offset as u64);
                prop_assert_ne!(gap.len, 0);
                offset += gap.len as usize;
            }
        }
    }
    prop_assert_eq!(offset, bytes.len());
}

#[test]
fn reports_contiguous_invalid_bytes_as_one_gap(
    prefix_count in 0..10usize,
    gap_len in 1..200usize,
    suffix_count in 0..10usize,
    boundaries in generate_boundaries(),
) {
    let prefix = encode_records(prefix_count);
    let suffix = encode_records(suffix_count);
    let bytes = [&prefix[..], &vec![0xff; gap_len], &suffix].concat();
    let mut expected = split_records(&prefix);
    expected.push(build_gap(prefix.len(), gap_len));
    expected.extend(split_records(&suffix));
    prop_assert_eq!(run_framer(&bytes, &boundaries), expected);
}

#[test]
fn reports_partial_first_and_last_records_as_gaps(
    head_len in 1..RECORD_SIZE,
    tail_len in 1..RECORD_SIZE,
    boundaries in generate_boundaries(),
) {
    let bytes = encode_records(5);
    let mut expected = vec![build_gap(0, head_len)];
    expected.extend(split_records(&bytes[RECORD_SIZE..4 * RECORD_SIZE]));
    expected.push(build_gap(head_len + 3 * RECORD_SIZE, tail_len));
    let truncated = &bytes[RECORD_SIZE - head_len..4 * RECORD_SIZE + tail_len];
    prop_assert_eq!(run_framer(truncated, &boundaries), expected);
}
}

#[test]
fn unknown_record_type_keeps_framing_but_does_not_end_gap() {
    let known = encode_record(track_type::STEP, 1);
    let unknown = encode_record(99, 2);
    let intact = [&known[..], &unknown, &known].concat();
    assert_eq!(run_framer(&intact, &[]), split_records(&intact));

    let damaged = [&[0xff; 3][..], &unknown, &known].concat();
    assert_eq!(
        run_framer(&damaged, &[]),
        [build_gap(0, 3 + RECORD_SIZE), FramedItem::Record(known)]
    );
}

#[test]
fn finish_drops_partial_record_and_preserves_offset() {
    let mut framer = Framer::<TsTrackRecord>::default();
    let mut record_count = 0;
    for offset in [40, 90] {
        framer.push(&encode_records(2)[..50], |frame| record_count += frame.records().len());
        assert_eq!(framer.finish(), Some(StreamGap { offset, len: 10 }));
    }
    assert_eq!(record_count, 2);
    assert_eq!(framer.finish(), None);
}
