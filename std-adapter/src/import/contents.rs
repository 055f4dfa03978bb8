//! Reads an exported file, which may be compressed with gzip or encoded as UTF-16.

use std::io::Read;
use std::ops::Deref;

use flate2::read::MultiGzDecoder;

use crate::base::Result;
use crate::base::damage::{DamageCollector, Loss};
use crate::input::{InputBytes, InputPath};

pub(super) const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// The number of bytes by which a file is recognized.
const HEAD_LENGTH: u64 = 64 << 10;

/// The decompressed contents of a file.
pub(super) enum FileContents {
    Stored(InputBytes),
    Decoded(Vec<u8>),
}

impl FileContents {
    /// Reads `path`. Of a damaged gzip stream, returns the intact part.
    pub fn read(path: &InputPath, damage: &DamageCollector) -> Result<Self> {
        // An exporter writes a file once, and the next export has a new name or replaces it.
        let bytes = path.load()?;
        if !bytes.starts_with(GZIP_MAGIC) {
            return Ok(Self::Stored(bytes));
        }
        let mut decoded = Vec::new();
        if MultiGzDecoder::new(&*bytes).read_to_end(&mut decoded).is_err() {
            damage.report(path, decoded.len() as u64, Loss::UnreadableExport, 1);
        }
        Ok(Self::Decoded(decoded))
    }

    /// Reads `path` as UTF-8 without a byte order mark.
    pub fn read_text(path: &InputPath, damage: &DamageCollector) -> Result<Self> {
        let contents = Self::read(path, damage)?;
        Ok(match encoding_rs::Encoding::for_bom(&contents) {
            Some((encoding, _)) => Self::Decoded(encoding.decode(&contents).0.into_owned().into()),
            None => contents,
        })
    }
}

impl Deref for FileContents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Stored(bytes) => bytes,
            Self::Decoded(bytes) => bytes,
        }
    }
}

/// Reads the first decompressed bytes of `path`.
pub(super) fn read_head(path: &InputPath) -> Result<Vec<u8>> {
    let head = path.read_range(0, HEAD_LENGTH)?;
    if !head.starts_with(GZIP_MAGIC) {
        return Ok(head);
    }
    let mut decoded = Vec::new();
    // `head` ends inside the stream, so an error is expected.
    let _ = MultiGzDecoder::new(&*head).take(HEAD_LENGTH).read_to_end(&mut decoded);
    Ok(decoded)
}
