//! Integration tests of `ascprof-core`.

mod collector;
mod frame;
mod golden;
mod pmu;
mod step;
mod task;
mod time;
mod timing;

use proptest::sample::Index;

/// Splits `bytes` at `boundaries`. Duplicate boundaries produce empty chunks.
fn split_into_chunks<'a>(bytes: &'a [u8], boundaries: &[Index]) -> Vec<&'a [u8]> {
    let mut offsets: Vec<_> =
        boundaries.iter().map(|boundary| boundary.index(bytes.len() + 1)).collect();
    offsets.extend([0, bytes.len()]);
    offsets.sort_unstable();
    offsets.windows(2).map(|bounds| &bytes[bounds[0]..bounds[1]]).collect()
}
