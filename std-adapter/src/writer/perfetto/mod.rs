//! Writes tracks as Perfetto's protobuf trace.
//!
//! The events are computed twice, both times in parallel chunks. The first pass keeps only their
//! times, to plan lanes and flows. The second encodes and compresses each chunk independently.

mod chunk;
mod contents;
mod encode;
mod flows;
mod intern;
mod lanes;
mod plan;
mod proto;
mod runs;
mod scan;
mod wire;

use std::path::Path;

use self::chunk::split_track;
use self::encode::PacketEncoder;
use self::plan::TracePlan;
use super::progress::Progress;
use super::text::CellFormatter;
use crate::base::parallel::try_run_ordered;
use crate::base::{Error, Result, Strings};
use crate::timeline::Track;

/// The position of a group in a trace of several. The default is that of a trace's only group.
#[derive(Clone, Copy, Default)]
pub(crate) struct GroupPosition {
    /// Distinguishes the track and flow ids from those of the trace's other groups.
    pub index: usize,
    /// Subtracted from every point in time.
    pub clock_offset_ns: i64,
}

/// The tracks under one top-level track. Concatenated groups form a valid trace.
pub(crate) struct TrackGroup<'a> {
    /// The name of the top-level track.
    pub title: &'a str,
    pub position: GroupPosition,
    pub tracks: &'a [Track<'a>],
    pub strings: &'a Strings,
    /// The input that errors report.
    pub input_path: &'a Path,
}

/// Passes the encoded packets of `group` to `append`.
pub(crate) fn write_group(
    group: &TrackGroup<'_>,
    progress: &Progress,
    mut append: impl FnMut(&[u8]) -> Result<()> + Send,
) -> Result<()> {
    let GroupPosition { index, clock_offset_ns } = group.position;
    let formatter = &CellFormatter::without_escaping(group.strings);
    let track_batches: Vec<Vec<_>> =
        group.tracks.iter().map(|track| track.batches().collect()).collect();
    let chunks: Vec<_> = track_batches
        .iter()
        .flat_map(|batches| split_track(batches, formatter, clock_offset_ns))
        .collect();
    progress.add_jobs(2 * chunks.len());

    let Ok(mut plan) = TracePlan::new(group.title, index, group.tracks, &chunks, progress) else {
        let message = format!(
            "slice count exceeds the limit of {} for a Perfetto trace; select fewer steps",
            u32::MAX
        );
        return Err(Error::new(group.input_path, message));
    };
    let mut descriptor_encoder = PacketEncoder::default();
    descriptor_encoder.encode_descriptors(std::mem::take(&mut plan.descriptors));
    append(descriptor_encoder.output())?;
    let jobs: Vec<_> = chunks.iter().zip(&plan.first_slice_indices).collect();
    try_run_ordered(
        &jobs,
        |&(chunk, &first_slice_index), encoder: &mut PacketEncoder| {
            encoder.encode_chunk(chunk, first_slice_index, &plan);
        },
        |_, encoder| {
            progress.complete_job();
            append(encoder.output())
        },
    )
}
