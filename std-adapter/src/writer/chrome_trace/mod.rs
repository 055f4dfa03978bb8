//! Writes tracks in Chrome's JSON trace format: one array, with one event per line.

mod events;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use self::events::{JsonEventEncoder, format_metadata_events};
use super::output::{OutputFileSet, SlicedFile};
use super::progress::Progress;
use super::text::{CellFormatter, escape_json};
use crate::base::parallel::try_run_ordered;
use crate::base::{IndexSet, Result, Strings};
use crate::timeline::Track;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ChromeTraceOptions {
    pub gzip: bool,
    /// The size in bytes, before compression, above which a trace is split into slices.
    pub max_slice_size: u64,
}

/// Writes all `tracks` to the file `main_stem`, and each also to the file that it names.
pub(crate) fn write_traces(
    tracks: &[Track<'_>],
    main_stem: &'static str,
    strings: &Strings,
    options: ChromeTraceOptions,
    progress: &Progress,
    output: &mut OutputFileSet,
) -> Result<()> {
    let formatter = CellFormatter::new(strings, escape_json);
    let stems: IndexSet<_> =
        tracks.iter().flat_map(|track| [Some(main_stem), track.also_in]).flatten().collect();
    let mut files = Vec::new();
    for stem in stems {
        let file_tracks = tracks.iter().filter(|track| is_in_file(track, stem, main_stem));
        files.push(TraceFile::new(stem, &format_metadata_events(file_tracks), options));
    }
    let batches: Vec<_> = tracks.iter().flat_map(Track::batches).collect();
    progress.add_jobs(batches.len());
    try_run_ordered(
        &batches,
        |batch, chunk: &mut TextChunk| {
            let process_id = batch.track.process.id;
            chunk.text.clear();
            batch.emit(&mut JsonEventEncoder::new(&mut chunk.text, &formatter, process_id));
            if options.gzip {
                chunk.compress_text();
            }
        },
        |batch, chunk| {
            progress.complete_job();
            for file in &mut files {
                if is_in_file(batch.track, file.stem, main_stem) {
                    file.append_chunk(chunk, output)?;
                }
            }
            Ok(())
        },
    )?;
    for mut file in files {
        file.slices.append(file.footer.as_bytes())?;
        output.stage_slices(file.stem, file.slices);
    }
    Ok(())
}

fn is_in_file(track: &Track<'_>, stem: &str, main_stem: &str) -> bool {
    stem == main_stem || track.also_in == Some(stem)
}

/// A part of a file. A gzip file is a sequence of members, so each chunk is compressed separately.
#[derive(Default)]
struct TextChunk {
    text: Vec<u8>,
    compressed: Option<Vec<u8>>,
}

impl TextChunk {
    fn new(text: String, gzip: bool) -> Self {
        let mut chunk = Self { text: text.into(), compressed: None };
        if gzip {
            chunk.compress_text();
        }
        chunk
    }

    fn compress_text(&mut self) {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let result = encoder.write_all(&self.text).and_then(|()| encoder.finish());
        self.compressed = Some(result.expect("writing to a `Vec` cannot fail"));
    }

    fn as_bytes(&self) -> &[u8] {
        self.compressed.as_ref().unwrap_or(&self.text)
    }
}

/// The output of one trace. Each slice has the header and the footer.
struct TraceFile {
    stem: &'static str,
    header: TextChunk,
    footer: TextChunk,
    slices: SlicedFile,
    /// The size of the open slice before compression, including its footer.
    slice_size: u64,
    max_slice_size: u64,
}

impl TraceFile {
    fn new(stem: &'static str, metadata_events: &str, options: ChromeTraceOptions) -> Self {
        Self {
            stem,
            header: TextChunk::new(format!("[{metadata_events}"), options.gzip),
            footer: TextChunk::new("]\n".into(), options.gzip),
            slices: SlicedFile::default(),
            slice_size: 0,
            max_slice_size: options.max_slice_size,
        }
    }

    fn append_chunk(&mut self, chunk: &TextChunk, output: &OutputFileSet) -> Result<()> {
        let chunk_size = chunk.text.len() as u64;
        if !self.slices.has_open_slice() || self.slice_size + chunk_size > self.max_slice_size {
            self.slices.append(self.footer.as_bytes())?;
            self.slices.start_slice(output, self.stem)?;
            self.slices.append(self.header.as_bytes())?;
            self.slice_size = (self.header.text.len() + self.footer.text.len()) as u64;
        }
        self.slice_size += chunk_size;
        self.slices.append(chunk.as_bytes())
    }
}
