//! Decodes the files of one kind in sequence, without joining their records.

use std::collections::BTreeMap;

use ascprof_core::task::IdPacking;

use super::formats::{ChunkParser, FileContext, create_parser, get_sources};
use super::{DecodeContext, Decoder, Kind};
use crate::base::Result;
use crate::dump::{FileFollower, Retention};
use crate::input::InputPath;

/// The directory, kind and retention of a raw file.
type FileKey = (InputPath, String, Retention);

pub(super) struct FileDecoder {
    kind: Kind,
    packing: IdPacking,
    /// `None` for a file that has no records of `kind`.
    files: BTreeMap<FileKey, Option<(FileFollower, ChunkParser)>>,
}

impl FileDecoder {
    pub fn new(kind: Kind, packing: IdPacking) -> Self {
        Self { kind, packing, files: BTreeMap::new() }
    }
}

impl Decoder for FileDecoder {
    fn decode_next(&mut self, context: &mut DecodeContext<'_>) -> Result<bool> {
        for directory in context.dump.directories() {
            for source in
                get_sources(self.kind).iter().filter(|source| directory.supports_source(source))
            {
                let file_context = FileContext::new(directory, source, self.packing);
                for file in directory.iter_source_files(source) {
                    let key = (directory.path.clone(), file.kind.clone(), file.retention);
                    let state = self.files.entry(key).or_insert_with(|| {
                        let parser = create_parser(self.kind, source, &file_context)?;
                        Some((FileFollower::default(), parser))
                    });
                    let Some((follower, parse)) = state else { continue };
                    if follower.read_chunk(
                        directory,
                        file,
                        context.is_complete,
                        context.damage,
                        |chunk| parse(chunk, &file_context, context.output),
                    )? {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }
}
