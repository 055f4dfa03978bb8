//! Reads the members of a zip file, with or without its central directory.

use std::io::{self, BufRead, Read, Seek};

use flate2::bufread::DeflateDecoder;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, IntoBytes};
use zip::ZipArchive;
use zip::result::ZipError;

use super::extractor::{ExtractionError, ExtractionResult, Extractor, MAX_PATH_LENGTH};

/// The signature of a local header.
pub(super) const MAGIC: &[u8] = b"PK\x03\x04";

const METHOD_STORED: u16 = 0;
const METHOD_DEFLATE: u16 = 8;
const FLAG_ENCRYPTED: u16 = 1;
const ZIP64_FIELD_ID: u16 = 1;

pub(super) fn extract_zip(
    reader: &mut (impl BufRead + Seek),
    extractor: &mut Extractor,
) -> ExtractionResult {
    // A directory with an offset is that of a zip file that is stored inside a truncated one.
    let Some(mut archive) = ZipArchive::new(&mut *reader).ok().filter(|zip| zip.offset() == 0)
    else {
        reader.rewind()?;
        extract_local_entries(reader, extractor)?;
        return Err(io::Error::other("the central directory is missing").into());
    };
    let mut result = Ok(());
    for index in 0..archive.len() {
        match extract_entry(&mut archive, index, extractor) {
            Err(error @ ExtractionError::Fatal(_)) => return Err(error),
            // Members are compressed separately, so the later ones can be intact.
            entry_result => result = result.and(entry_result),
        }
    }
    result
}

fn extract_entry(
    archive: &mut ZipArchive<impl Read + Seek>,
    index: usize,
    extractor: &mut Extractor,
) -> ExtractionResult {
    let mut entry = archive.by_index(index).map_err(classify_error)?;
    let name = entry.name_raw().to_vec();
    if entry.is_symlink() {
        let mut target = Vec::new();
        entry.take(MAX_PATH_LENGTH as u64).read_to_end(&mut target)?;
        return extractor.add_symbolic_link(&name, &target);
    }
    extractor.add_file(&name, entry.size(), &mut entry)
}

fn classify_error(error: ZipError) -> ExtractionError {
    match error {
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
            ExtractionError::Fatal(io::Error::other(format!("{error}; extract it first")))
        }
        _ => ExtractionError::Damaged(error.into()),
    }
}

/// The fields of a local header after its signature.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct LocalHeader {
    _version: U16,
    flags: U16,
    method: U16,
    _modification_time: U32,
    _checksum: U32,
    _compressed_size: U32,
    /// Zero if a data descriptor follows the contents, and all ones if the zip64 field has it.
    size: U32,
    name_length: U16,
    extra_length: U16,
}

/// Reads members by their local headers. The zip crate's stream reader rejects the data descriptors
/// that macOS and Java write, although a deflate stream marks its own end.
fn extract_local_entries(reader: &mut impl BufRead, extractor: &mut Extractor) -> ExtractionResult {
    while skip_past_signature(reader)? {
        let mut header = LocalHeader::new_zeroed();
        reader.read_exact(header.as_mut_bytes())?;
        let name = read_field(reader, header.name_length)?;
        let extra_fields = read_field(reader, header.extra_length)?;
        let size = find_zip64_size(&extra_fields).unwrap_or(header.size.get().into());
        match header.method.get() {
            _ if header.flags.get() & FLAG_ENCRYPTED != 0 => {}
            METHOD_STORED => extractor.add_file(&name, size, reader.take(size))?,
            METHOD_DEFLATE => extractor.add_file(&name, size, DeflateDecoder::new(&mut *reader))?,
            _ => {}
        }
    }
    Ok(())
}

/// Consumes bytes up to and including the next [`MAGIC`]. Returns false if there is none.
fn skip_past_signature(reader: &mut impl BufRead) -> io::Result<bool> {
    let mut window = [0; MAGIC.len()];
    for byte in reader.bytes() {
        window.rotate_left(1);
        window[MAGIC.len() - 1] = byte?;
        if window == MAGIC {
            return Ok(true);
        }
    }
    Ok(false)
}

fn read_field(reader: &mut impl Read, length: U16) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length.get().into()];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn find_zip64_size(mut extra_fields: &[u8]) -> Option<u64> {
    loop {
        let ([id, length], rest) = <[U16; 2]>::read_from_prefix(extra_fields).ok()?;
        if id.get() == ZIP64_FIELD_ID {
            return rest.first_chunk().copied().map(u64::from_le_bytes);
        }
        extra_fields = rest.get(length.get().into()..)?;
    }
}
