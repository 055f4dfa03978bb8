//! Perfetto traces of one dump, or of several dumps in one file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use super::Format;
use super::replacement::{NamingScheme, Publication, RawInputs, format_selection_label};
use crate::base::Result;
use crate::base::error::PathContext;
use crate::base::timing::Stage;
use crate::profile::View;
use crate::writer::output::{OutputFile, create_directory};
use crate::writer::perfetto::{GroupPosition, TrackGroup, write_group};
use crate::writer::{OutputFileSet, Progress};

const MERGED_STEM: &str = "merged";

/// Passes to `append` the packets of `view`, as the group at `position` in its trace.
pub(super) fn write_view(
    view: &View<'_>,
    position: GroupPosition,
    progress: &Progress,
    append: impl FnMut(&[u8]) -> Result<()> + Send,
) -> Result<()> {
    let _timer = Stage::Timeline.start_timer();
    let dump = view.profile().dump();
    let title = match dump.rank() {
        Some(rank) => format!("Rank {rank}"),
        None => format!("Process {}", dump.pid()),
    };
    let tracks = view.timeline();
    let strings = view.profile().strings();
    let group =
        TrackGroup { title: &title, position, tracks: &tracks, strings, input_path: dump.path() };
    write_group(&group, progress, append)
}

/// Collects dumps, in any order and from any thread, into `merged.pftrace`.
#[derive(Debug)]
pub struct MergedTrace {
    directory: PathBuf,
    /// By the index of the dump.
    clock_offsets_ns: Vec<i64>,
    parts: Mutex<BTreeMap<usize, TracePart>>,
    /// An unlinked temporary file that all dumps append to, so that they need one descriptor.
    spill_file: Mutex<Option<File>>,
}

/// The trace of one dump.
#[derive(Debug)]
struct TracePart {
    /// The byte ranges of its packets in the spill file, in order.
    extents: Vec<Range<u64>>,
    raw_inputs: RawInputs,
    selection_label: Option<String>,
}

impl MergedTrace {
    /// Creates a trace that will be written into `directory`.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            clock_offsets_ns: Vec::new(),
            parts: Mutex::default(),
            spill_file: Mutex::default(),
        }
    }

    /// Subtracts `clock_offsets_ns[index]` from the times of the dump that is added with `index`. See
    /// [`estimate_clock_corrections`](crate::analysis::job::estimate_clock_corrections).
    #[must_use]
    pub fn with_clock_offsets(self, clock_offsets_ns: Vec<i64>) -> Self {
        Self { clock_offsets_ns, ..self }
    }

    pub(super) fn get_position(&self, index: usize) -> GroupPosition {
        GroupPosition {
            index,
            clock_offset_ns: self.clock_offsets_ns.get(index).copied().unwrap_or(0),
        }
    }

    /// Adds `view` as the dump with `index`. Indices need not be consecutive.
    pub fn add(&self, index: usize, view: &View<'_>, progress: &Progress) -> Result<()> {
        let raw_inputs = RawInputs::from_profile(view.profile())?;
        let selection_label = format_selection_label(&view.selected.selection);
        self.add_part(index, raw_inputs, selection_label, |append| {
            write_view(view, self.get_position(index), progress, append)
        })
    }

    /// Adds the packets that `write_packets` passes to its argument, as the part with `index`.
    pub(super) fn add_part(
        &self,
        index: usize,
        raw_inputs: RawInputs,
        selection_label: Option<String>,
        write_packets: impl FnOnce(&mut (dyn FnMut(&[u8]) -> Result<()> + Send)) -> Result<()>,
    ) -> Result<()> {
        let directory = &self.directory;
        create_directory(directory)?;
        let mut extents = Vec::new();
        write_packets(&mut |bytes| {
            extents.push(self.spill_bytes(bytes).with_path(directory)?);
            Ok(())
        })?;
        let part = TracePart { extents, raw_inputs, selection_label };
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).insert(index, part);
        Ok(())
    }

    /// Appends `bytes` to the spill file, and returns their range in it.
    fn spill_bytes(&self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let mut spill_file = self.spill_file.lock().unwrap_or_else(PoisonError::into_inner);
        let file = match &mut *spill_file {
            Some(file) => file,
            None => spill_file.insert(tempfile::tempfile_in(&self.directory)?),
        };
        let start = file.stream_position()?;
        file.write_all(bytes)?;
        Ok(start..start + bytes.len() as u64)
    }

    /// Writes the trace, unless no dump was added.
    pub fn finish(self) -> Result<Vec<OutputFile>> {
        let parts = self.parts.into_inner().unwrap_or_else(PoisonError::into_inner);
        let spill_file = self.spill_file.into_inner().unwrap_or_else(PoisonError::into_inner);
        let Some(mut spill_file) = spill_file.filter(|_| !parts.is_empty()) else {
            return Ok(Vec::new());
        };
        let mut output = OutputFileSet::new(&self.directory, ".pftrace".into());
        let mut file = output.create_file(MERGED_STEM)?;
        let mut publication = Publication {
            directory: &self.directory,
            formats: &[Format::Perfetto],
            schemes: vec![NamingScheme::Merged],
            selection_label: None,
            raw_inputs: RawInputs::default(),
            is_in_place: false,
            profile: None,
        };
        // A concatenation of traces is a valid trace.
        for part in parts.into_values() {
            publication.raw_inputs.merge(part.raw_inputs);
            publication.selection_label = part.selection_label;
            for extent in part.extents {
                file.append(&read_extent(&mut spill_file, extent).with_path(&self.directory)?)?;
            }
        }
        output.stage_file(MERGED_STEM, file);
        publication.publish([output])
    }
}

fn read_extent(file: &mut File, extent: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (extent.end - extent.start) as usize];
    file.seek(SeekFrom::Start(extent.start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
